//! `cp`, `mv` and `ln`: where each source ends up.

use std::path::{Path, PathBuf};

use super::Run;
use crate::approval::Change;
use crate::policy::resolve::tidy;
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
            if !goes_inside
                && self.analysis.effects.targets.keys().any(|target| target.path == path)
            {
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
        let disk = self.analysis.disk();
        let is_folder = disk.is_folder(&start) || self.has_made_folder(&start);
        // Inside a folder that is there, a link may lead anywhere.
        if is_folder && disk.is_folder(&end) {
            let class = format!("shell_run:{}{}", self.class_prefix(Effect::Change), run.name);
            self.changes_unseen(
                &class,
                format!("it merges a folder into {}", tidy(&end).display()),
            );
        } else if is_folder {
            self.analysis.card_unless_confined(
                "it copies or moves a folder, which may hold links, build files or credentials",
            );
        }
        let ends = match merges.then(|| self.names_in(&start)).flatten() {
            Some(names) if !names.is_empty() => names.iter().map(|name| end.join(name)).collect(),
            _ if end == Path::new("/dev/null") && run.rule.operands == Some(Operands::Copy) => {
                Vec::new()
            }
            _ => vec![end.clone()],
        };
        ends.into_iter().for_each(|end| self.analysis.touch(end, Change::Write));
        if disk.is_link(&start) {
            self.new_links.extend(end.file_name().map(ToOwned::to_owned));
        } else if is_folder {
            self.new_folders.push(tidy(&end));
        }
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
