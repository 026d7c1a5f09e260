//! What a table cannot say about git, and the programs that apply patches.

use std::collections::BTreeSet;

use super::Run;
use crate::approval::{Change, Confinement};
use crate::policy::pattern::is_listed;
use crate::policy::rule::Effect;
use crate::policy::shell::{Arg, Shell, Stream};
use crate::policy::tool;

/// The settings of `git -c` that name no program and no file.
const PLAIN_SETTINGS: &str = "\
    color.* advice.* column.* user.name=* user.email=* core.quotepath=* core.pager=cat \
    core.editor=true core.abbrev=* log.date=* log.decorate=* diff.renames=* diff.algorithm=* \
    diff.noprefix=* commit.gpgsign=false tag.gpgsign=false init.defaultbranch=*";

impl Shell<'_, '_> {
    pub(super) fn check_git(&mut self, run: &mut Run<'_>) {
        // A look at git's own files costs about as much as copying this much text.
        self.spend_bytes(4096);
        let is_plain =
            |setting: &Arg| setting.as_exact().is_some_and(|text| is_listed(text, PLAIN_SETTINGS));
        if !run.earlier.values("-c").all(is_plain) {
            run.raise(Effect::Unknown, "a setting with -c, which can name a program to run");
        }
        // Every subcommand that walks history takes the options of `git diff`, listed or not.
        let is_shared = |name: &str| {
            name.len() > 3
                && ["--output", "--ext-diff"].iter().any(|shared| shared.starts_with(name))
        };
        let listed = |name: &str| {
            run.parsed.options.iter().any(|option| option.name == name && option.is_listed())
        };
        let mut names = run.args.iter().filter_map(|arg| arg.text.split('=').next());
        if let Some(name) = names.find(|name| is_shared(name) && !listed(name)).map(str::to_owned) {
            run.raise(Effect::Unknown, format!("{name}, whose effect is not followed"));
        }
        let is_unsigned = run.args.iter().any(|arg| arg.text == "--no-gpg-sign")
            || run
                .earlier
                .values("-c")
                .any(|setting| is_listed(&setting.text, "commit.gpgsign=false"));
        run.outside |= self.analysis.context.confinement == Confinement::Kernel
            && run.rule.hooks.contains("commit-msg")
            && !is_unsigned
            && run.cwd().is_some_and(|cwd| self.analysis.policy.git_signs(cwd));
        self.check_repository(run);
    }

    /// With no folder named, git makes one after the address.
    pub(super) fn clone_repository(&mut self, run: &mut Run<'_>) {
        let folder = match run.parsed.operands.as_slice() {
            [address] => address.as_exact().and_then(|address| {
                let path =
                    address.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
                path.rsplit(['/', ':']).next().map(Arg::exact)
            }),
            [_, folder] => Some(folder.clone()),
            _ => None,
        };
        match folder {
            Some(folder) => self.touch(&folder, run.cwd(), Change::Create),
            None => run.raise(Effect::Unknown, "no folder that is known before it runs"),
        }
    }

    /// Git takes any folder with a `HEAD` in it for a bare repository, and runs what its `config`
    /// says even for `git log`. Unlike `.git`, such a folder can be written under a batch.
    fn check_repository(&mut self, run: &mut Run<'_>) {
        let Some(cwd) = run.cwd().and_then(|cwd| self.analysis.resolve(cwd).ok()) else {
            return run.raise(Effect::Unknown, "a folder that is only known once it runs");
        };
        let is_planned = self.analysis.targets.keys().any(|target| target.path.ends_with("HEAD"));
        let mut folders = cwd
            .real
            .ancestors()
            .take_while(|folder| !self.analysis.disk().exists(&folder.join(".git")));
        if is_planned
            || folders.any(|folder| {
                !folder.ends_with(".git") && self.analysis.disk().is_file(&folder.join("HEAD"))
            })
        {
            run.raise(Effect::Unknown, "a bare repository, whose settings can run commands");
        }
    }

    /// `git checkout NAME` switches branches, or throws away the changes to a file of that name.
    pub(super) fn checkout(&mut self, run: &mut Run<'_>) {
        let operands = &run.parsed.operands;
        let may_be_path = |operand: &Arg| {
            let path = operand.as_exact().zip(run.cwd()).map(|(text, cwd)| cwd.join(text));
            let is_pattern = operand.text.contains(['*', '?', '[', '\\'])
                || operand.text.starts_with([':', '.']);
            is_pattern
                || operand.text.ends_with('/')
                || path.is_none_or(|path| self.analysis.disk().exists(&path))
        };
        let branches = run.parsed.has("-b --orphan");
        let has_paths = run.parsed.before_dashes.is_some_and(|count| count < operands.len())
            || operands.len() > 1
            || !branches && operands.iter().any(may_be_path);
        if has_paths {
            run.raise(Effect::Destroy, "paths");
        }
    }

    pub(super) fn apply_patch(&mut self, run: &mut Run<'_>) {
        let text = match (run.args.as_slice(), run.input) {
            ([], Stream::Text(text)) => Some(&**text),
            ([only], _) => only.as_exact(),
            _ => None,
        };
        match text.zip(run.cwd()) {
            Some((text, cwd)) => {
                let added = text.lines().filter_map(|line| line.strip_prefix(['+', '-', ' ']));
                self.literals.extend(added.map(str::to_owned));
                tool::apply_patch(self.analysis, text, cwd);
            }
            None => run.raise(Effect::Unknown, "a patch that is only known once it runs"),
        }
    }

    /// `git apply` and `patch -p1`, on a plain unified diff.
    pub(super) fn apply_diff(&mut self, run: &mut Run<'_>) {
        let text = match (run.parsed.operands.as_slice(), run.input) {
            ([], Stream::Text(text)) => Some(text.to_string()),
            // What the text has done so far may have changed the file.
            ([file], _) if self.analysis.files_only && self.analysis.targets.is_empty() => {
                let path = self.path(file, run.cwd()).filter(|_| file.as_exact().is_some());
                self.analysis.scripts.extend(path.clone());
                path.and_then(|path| {
                    String::from_utf8(self.analysis.disk().small_file(&path)?).ok()
                })
            }
            _ => None,
        };
        let levels: Vec<_> = run.parsed.values("-p --strip").map(Arg::as_exact).collect();
        let is_git = run.words.starts_with("git");
        // Git takes some paths from the top of the repository, and others from where it runs.
        let is_placed = !is_git
            || run
                .cwd()
                .and_then(|cwd| self.analysis.resolve(cwd).ok())
                .is_some_and(|cwd| cwd.real == self.analysis.project);
        let strips_one = levels == [Some("1")] || is_git && levels.is_empty();
        match text.as_deref().and_then(changed_files).filter(|_| strips_one && is_placed) {
            Some(files) => {
                for (file, touch) in files {
                    self.touch(&Arg::exact(file), run.cwd(), touch);
                }
                // `patch` may leave backups and rejects beside them.
                self.analysis.files_only &= is_git;
            }
            None => run.raise(Effect::Unknown, "a diff whose files cannot be told beforehand"),
        }
    }
}

/// The files of a diff that has nothing in it but hunks and `a/` and `b/` headers.
fn changed_files(diff: &str) -> Option<BTreeSet<(&str, Change)>> {
    let (mut files, mut old) = (BTreeSet::new(), None);
    let (mut lines, mut named) = (diff.lines(), None);
    while let Some(line) = lines.next() {
        let (marker, rest) = line.split_once(' ').unwrap_or((line, ""));
        let path = rest.split('\t').next().unwrap_or(rest);
        let is_plain = !path.contains([' ', '"', '\\']) && !path.contains("//");
        match marker {
            "diff" => named.replace(rest.strip_prefix("--git a/")?).is_none().then_some(())?,
            "---" if is_plain => old = Some(path),
            "+++" if is_plain => {
                let file = match (old.take()?, path) {
                    ("/dev/null", new) => (new.strip_prefix("b/")?, Change::Write),
                    (old, "/dev/null") => (old.strip_prefix("a/")?, Change::Remove),
                    (old, new) => (
                        old.strip_prefix("a/")
                            .filter(|old| Some(*old) == new.strip_prefix("b/"))?,
                        Change::Write,
                    ),
                };
                named
                    .take()
                    .is_none_or(|header| header == format!("{0} b/{0}", file.0))
                    .then_some(())?;
                files.insert(file);
            }
            "@@" => skip_hunk(rest, &mut lines)?,
            "index" | "new" | "deleted" if !rest.contains("120000") => {}
            "" if rest.is_empty() => {}
            "\\" => {}
            _ => return None,
        }
    }
    Some(files).filter(|files| !files.is_empty() && named.is_none())
}

fn skip_hunk<'d>(header: &str, lines: &mut impl Iterator<Item = &'d str>) -> Option<()> {
    let count = |range: &str| {
        range.split_once(',').map_or(Some(1), |(_, count)| count.parse::<usize>().ok())
    };
    let mut ranges = header.split(' ');
    let (mut old, mut new) = (count(ranges.next()?)?, count(ranges.next()?)?);
    while old > 0 || new > 0 {
        let first = lines.next()?.chars().next().unwrap_or(' ');
        " +-\\".contains(first).then_some(())?;
        old = old.checked_sub(usize::from(matches!(first, ' ' | '-')))?;
        new = new.checked_sub(usize::from(matches!(first, ' ' | '+')))?;
    }
    Some(())
}
