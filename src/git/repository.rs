//! Questions to git about a work tree as it is now.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::stand_in::StandIn;
use super::{Git, Layout, Settings, Tracked, work_tree_of};

/// A work tree that git can be asked about.
pub(crate) struct Repository<'a> {
    git: &'a Git,
    home: &'a Path,
    /// Where the questions are asked.
    pub cwd: PathBuf,
    /// The top of the work tree.
    pub worktree: PathBuf,
    /// Its real settings. Git is shown only a few of them.
    pub settings: Settings,
    stand_in: StandIn,
    /// The work tree's own git folder in the stand-in.
    own: PathBuf,
}

impl Git {
    /// The repository that git would use in `cwd`, for the user whose home folder is `home`.
    pub(crate) fn open<'a>(&'a self, cwd: &Path, home: &'a Path) -> Option<Repository<'a>> {
        let layout = Layout::around(cwd)?;
        let settings = Settings::read(&layout, home);
        let is_linked = layout.own != layout.common;
        if settings.is_true("core.bare") && !is_linked {
            return None;
        }
        let worktree = match settings.last("core.worktree").filter(|_| !is_linked) {
            Some(setting) => setting.path(&layout.own, home)?.canonicalize().ok()?,
            None => layout.tree,
        };
        let stand_in = StandIn::new(self, &layout.common, settings.in_force()).ok()?;
        let own = match is_linked {
            true => stand_in.add_worktree(&layout.own).ok()?,
            false => stand_in.path().to_owned(),
        };
        Some(Repository { git: self, home, cwd: cwd.to_owned(), worktree, settings, stand_in, own })
    }

    /// Those of the resolved `paths` that git ignores, each by the rules of the nearest work tree
    /// above it. They need not exist. Where git cannot tell, none is ignored.
    pub(crate) fn ignored<'p>(
        &self,
        paths: impl IntoIterator<Item = &'p Path>,
        home: &Path,
    ) -> BTreeSet<PathBuf> {
        let (mut trees, mut lists) = (BTreeMap::new(), BTreeMap::<_, Vec<u8>>::new());
        for (path, folder) in paths.into_iter().filter_map(|path| Some((path, path.parent()?))) {
            let Some(tree) = *trees.entry(folder).or_insert_with(|| work_tree_of(folder)) else {
                continue;
            };
            // Without the dot, a name that starts with a colon would have a meaning.
            let inner = Path::new(".").join(path.strip_prefix(tree).unwrap_or(path));
            lists.entry(tree).or_default().extend(inner.as_os_str().as_bytes().iter().chain(b"\0"));
        }
        let (mut ignored, tracked) = (BTreeSet::new(), Tracked::default());
        for (tree, list) in lists {
            let args = ["check-ignore", "--no-index", "--stdin", "-z"];
            let answer = self.open(tree, home).and_then(|open| open.run(&args, &list, 1));
            let names = answer.iter().flat_map(|answer| answer.split(|byte| *byte == 0));
            let names = names.filter_map(|name| name.strip_prefix(b"./"));
            let paths = names.map(|name| tree.join(OsStr::from_bytes(name)));
            ignored.extend(paths.filter(|path| !tracked.includes(path)));
        }
        ignored
    }
}

impl Repository<'_> {
    fn run(&self, args: &[&str], input: &[u8], code_max: i32) -> Option<Vec<u8>> {
        let mut command = self.stand_in.command(self.git, &self.own).ok()?;
        command.current_dir(&self.cwd).env("GIT_WORK_TREE", &self.worktree).env("HOME", self.home);
        Some(self.git.run(command.args(args), input, code_max).ok()?.answer)
    }

    /// What git prints for `args`, which must only read, and must not descend into submodules.
    pub(crate) fn ask(&self, args: &[&str]) -> Option<String> {
        Some(String::from_utf8_lossy(&self.run(args, &[], 0)?).into_owned())
    }

    /// The id that a blob with these bytes has.
    pub(crate) fn blob_id(&self, bytes: &[u8]) -> Option<String> {
        let id = self.run(&["hash-object", "--no-filters", "--stdin"], bytes, 0)?;
        Some(String::from_utf8_lossy(&id).trim().to_owned())
    }

    /// The id of the commit that `name` stands for.
    pub(crate) fn commit(&self, name: &str) -> Option<String> {
        let name =
            Some(format!("{name}^{{commit}}")).filter(|name| !name.starts_with(['-', '^']))?;
        Some(self.ask(&["rev-parse", "--verify", "--quiet", &name])?.trim().to_owned())
    }

    /// The branch that is checked out.
    pub(crate) fn branch(&self) -> Option<String> {
        let name = self.ask(&["symbolic-ref", "--quiet", "HEAD"])?;
        Some(name.trim().strip_prefix("refs/heads/")?.to_owned())
    }

    /// How many commits `range` has, and the newest of them, each as its short id and subject.
    pub(crate) fn commits(&self, range: &[&str]) -> Option<(usize, Vec<String>)> {
        let list = |options: &[&str]| self.ask(&[&["rev-list"], options, range, &["--"]].concat());
        let total = list(&["--count"])?.trim().parse().ok()?;
        Some((total, list(&["--oneline", "--max-count=10"])?.lines().map(str::to_owned).collect()))
    }
}
