//! What a table cannot say about git, and about Codex's `apply_patch`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::Run;
use crate::approval::Change;
use crate::git;
use crate::policy::Reading;
use crate::policy::disk::Disk;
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
        run.only_files &= !matches!(&*run.words, "git push" | "git send-pack");
        self.check_repository(run);
        if run.words == "git diff" && !run.parsed.has("--cached --staged --no-index") {
            self.read_edited_env_files(run);
        }
    }

    /// Git fails at a file that it cannot read, and a command that passes cannot ask for one.
    fn read_edited_env_files(&mut self, run: &Run<'_>) -> Option<()> {
        let disk = Some(self.analysis.disk()).filter(|disk| *disk == Disk::Local)?;
        let cwd = self.analysis.resolve(run.cwd()?).ok()?.real;
        let tree = git::work_tree_of(&cwd)?;
        let named = run.parsed.operands.iter().filter_map(|it| Some(cwd.join(it.as_exact()?)));
        let (named, commits): (Vec<_>, Vec<_>) = named.partition(|path| disk.exists(path));
        if commits.len() > 1 || commits.iter().any(|it| it.to_string_lossy().contains("..")) {
            return None;
        }
        let tracked = git::index::tracked_paths(tree)?;
        let tracked = tracked.iter().filter(|path| memchr::memmem::find(path, b".env").is_some());
        for path in tracked.map(|inner| tree.join(OsStr::from_bytes(inner))) {
            if (named.is_empty() || named.iter().any(|it| path.starts_with(it)))
                && disk.is_file(&path)
                && self.analysis.policy.reading(&path, self.analysis.folders())
                    == Reading::Environment
            {
                self.analysis.read(&path);
            }
        }
        Some(())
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
        let is_planned =
            self.analysis.effects.targets.keys().any(|target| target.path.ends_with("HEAD"));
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
}
