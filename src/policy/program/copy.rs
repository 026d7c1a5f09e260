//! `cp`, `mv` and `ln`: where each source ends up.

use std::path::{Path, PathBuf};

use super::Run;
use crate::approval::Change;
use crate::policy::build_files::defines_build;
use crate::policy::guarded::may_be_guarded;
use crate::policy::rule::{Effect, Operands};
use crate::policy::shell::{Arg, Shell};

impl Shell<'_, '_> {
    pub(super) fn copy(&mut self, run: &mut Run<'_>) {
        let mut sources = run.parsed.operands.clone();
        let folder = run.parsed.values("-t --target-directory").last().cloned();
        let destination = folder.clone().or_else(|| sources.pop());
        let Some(destination) =
            destination.filter(|arg| arg.as_exact().is_some() && !sources.is_empty())
        else {
            self.check_mentions(sources.iter(), run.cwd(), Effect::Unknown);
            return run.raise(Effect::Unknown, "no destination that is known before it runs");
        };
        let Some(path) = self.path(&destination, run.cwd()) else {
            return run.raise(Effect::Unknown, "no destination that is known before it runs");
        };
        let disk = self.analysis.disk();
        let is_link = disk.is_link(&path) && run.rule.operands == Some(Operands::Link);
        let replaces =
            run.parsed.has("-T --no-target-directory") || is_link && run.parsed.has("-n");
        let must_be_folder =
            folder.is_some() || sources.len() > 1 || destination.text.ends_with("/.");
        // `mv a b/` renames a folder `a` to `b` where there is no `b`.
        let renames = sources.len() == 1
            && run.cwd().is_some_and(|cwd| disk.is_folder(&cwd.join(&sources[0].text)));
        let may_be_folder = disk.is_folder(&path)
            || self.has_made_folder(&path)
            || destination.text.ends_with('/') && !renames;
        let goes_inside = !replaces && (must_be_folder || may_be_folder);
        if goes_inside && !must_be_folder && !self.is_surely_folder(&path) {
            self.check_arrival(&path);
        }
        for source in &sources {
            let name = source.text.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            let end = if goes_inside { path.join(name) } else { path.clone() };
            // What the text has written there may be a folder.
            if !goes_inside && self.analysis.targets.keys().any(|target| target.path == path) {
                self.check_arrival(&path.join(name));
            }
            match run.rule.operands {
                _ if name == ".." => run.raise(Effect::Unknown, "a source that ends with .."),
                Some(Operands::Link) => self.link(run, source, end),
                _ => self.transfer(run, source, end, name == "."),
            }
        }
    }

    /// One source of `cp` or `mv`. With `merges`, its contents go into `end`.
    fn transfer(&mut self, run: &mut Run<'_>, source: &Arg, end: PathBuf, merges: bool) {
        let Some(start) = self.path(source, run.cwd()) else {
            return run.raise(Effect::Unknown, "a source that is not known before it runs");
        };
        if run.rule.operands == Some(Operands::Move) {
            self.analysis.touch(start.clone(), Change::Move);
        } else {
            self.read(source, run.cwd());
        }
        let names =
            merges.then(|| self.names_in(&start)).flatten().filter(|names| !names.is_empty());
        match names {
            Some(names) => {
                names.iter().for_each(|name| self.analysis.touch(end.join(name), Change::Write))
            }
            None if end == Path::new("/dev/null") && run.rule.operands == Some(Operands::Copy) => {}
            None => self.analysis.touch(end.clone(), Change::Write),
        }
        if self.analysis.disk().is_link(&start) {
            self.new_links.extend(end.file_name().map(ToOwned::to_owned));
        }
        // What the text itself has put in the source is not on the disk yet.
        let planned =
            self.analysis.targets.keys().filter_map(|target| target.path.strip_prefix(&start).ok());
        let planned: Vec<_> =
            planned.filter(|below| *below != Path::new("")).map(|below| end.join(below)).collect();
        self.spend_bytes(self.analysis.targets.len() * 8 + planned.len() * 1024);
        planned.iter().for_each(|path| self.check_arrival(path));
        if self.analysis.disk().is_folder(&start) && self.check_tree(&start, &end).is_none() {
            run.raise(Effect::Unknown, "a folder that could not be looked through in full");
        }
    }

    /// Checks each file of a folder under the name that it will have.
    fn check_tree(&mut self, start: &Path, end: &Path) -> Option<()> {
        let overlays = self.analysis.disk().exists(end);
        for entry in self.analysis.disk().walk(start)?.min_depth(1) {
            self.analysis.spend_entry().then_some(())?;
            let entry = entry.ok()?;
            let arrival = end.join(entry.path().strip_prefix(start).ok()?);
            let is_guarded = may_be_guarded(entry.path(), &entry.file_name().to_string_lossy());
            if is_guarded && self.analysis.policy.is_credential(entry.path()) {
                self.analysis.read_credential(entry.path());
            }
            if entry.path_is_symlink() {
                self.new_links.push(entry.file_name().to_owned());
            }
            if overlays && self.analysis.disk().is_link(&arrival) {
                self.analysis.touch(arrival, Change::Write);
            } else if is_guarded || overlays || entry.depth() < 3 || defines_build(&arrival) {
                self.check_arrival(&arrival);
            }
        }
        Some(())
    }

    fn check_arrival(&mut self, path: &Path) {
        match self.analysis.resolve(path) {
            Ok(resolved) => self.analysis.check_place(&resolved.real),
            Err(_) => self.analysis.not_understood("a destination cannot be resolved"),
        }
    }

    fn link(&mut self, run: &mut Run<'_>, source: &Arg, end: PathBuf) {
        let is_symbolic = run.parsed.has("-s --symbolic");
        let base =
            if is_symbolic && !run.parsed.has("-r --relative") { end.parent() } else { run.cwd() };
        let original = self.path(source, base).and_then(|path| self.analysis.resolve(&path).ok());
        match original.map(|resolved| resolved.real) {
            // Nothing shows afterwards that two names are one file.
            Some(_) if !is_symbolic => self.analysis.card_unless_confined("it makes a hard link"),
            Some(real) if self.analysis.is_in_project(&real) => self.analysis.check_place(&real),
            Some(real) => {
                self.analysis.card_unless_confined(format!(
                    "it links to {}, outside the project",
                    real.display()
                ));
            }
            None => run.raise(Effect::Unknown, "a source that is not known before it runs"),
        }
        if !is_symbolic {
            self.read(source, run.cwd());
        }
        self.new_links.extend(end.file_name().map(ToOwned::to_owned));
        self.analysis.touch(end, Change::Write);
    }
}
