//! Questions to git about a repository as it would be if some of its files were others.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use super::refs::{self, Refs};
use super::runner::Output;
use super::stand_in::StandIn;
use super::{Failure, Git, Setting, layout, read_small};

/// The folder in the stand-in for the objects that the repository does not have.
const MORE_OBJECTS: &str = "more-objects";
/// Walks all that some tips lead to, and fails at the first object that is missing.
const WALK: [&str; 4] = ["rev-list", "--objects", "--quiet", "--single-worktree"];

/// A repository with its linked worktrees, whose files can be exchanged without touching it.
/// Paths are given from its git folder down.
pub(crate) struct Preview<'a> {
    git: &'a Git,
    stand_in: StandIn,
    /// Whether it is a partial clone, which may lack what its remote has promised.
    is_partial: bool,
}

/// A line in the log of a ref.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct LogEntry {
    /// The ref's full name.
    pub name: String,
    /// Whether it is the ref's latest.
    pub is_latest: bool,
    /// The commit that the ref was set to.
    pub commit: String,
    /// What git noted, such as `update by push`.
    pub message: String,
}

impl Git {
    /// The repository whose git folder is `repository`, with `config` in place of its own settings
    /// if that is given.
    pub(crate) fn preview(
        &self,
        repository: &Path,
        config: Option<Vec<u8>>,
    ) -> io::Result<Preview<'_>> {
        let config = config.or_else(|| read_small(&repository.join("config")));
        let settings = config.and_then(|text| Setting::parse(&text)).unwrap_or_default();
        let stand_in = StandIn::new(self, repository, settings.iter())?;
        for record in layout::records(repository) {
            stand_in.add_worktree(&record)?;
        }
        let is_partial = settings.iter().any(|setting| {
            matches!(setting.parts(), ("remote", _, "promisor") | ("extensions", _, "partialclone"))
        });
        Ok(Preview { git: self, stand_in, is_partial })
    }
}

impl Preview<'_> {
    /// Puts an empty file at `inner`, to be filled. It has to be data, and no setting or pointer.
    pub(crate) fn create(&self, inner: &Path) -> io::Result<File> {
        self.remove(inner)?;
        self.create_folder(inner.parent().unwrap_or(inner))?;
        File::create_new(self.stand_in.path().join(inner))
    }

    /// Like [`create`](Self::create), for a file below `objects`.
    pub(crate) fn create_object(&self, inner: &Path) -> io::Result<File> {
        let more = Path::new(MORE_OBJECTS);
        if !self.stand_in.path().join(more).exists() {
            io::Write::write_all(
                &mut self.create(&more.join("info/alternates"))?,
                b"../objects\n",
            )?;
        }
        self.create(&more.join(inner.strip_prefix("objects").map_err(io::Error::other)?))
    }

    /// Makes `inner` and the folders above it the preview's own, so that no change goes through a
    /// link. A link to a folder becomes a folder of links.
    pub(crate) fn create_folder(&self, inner: &Path) -> io::Result<()> {
        let mut folder = self.stand_in.path().to_owned();
        let worktrees = folder.join("worktrees");
        for name in inner {
            folder.push(name);
            if folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                continue;
            }
            let real = folder.read_link().ok();
            remove(&folder)?;
            fs::create_dir(&folder)?;
            for entry in real.iter().flat_map(|real| real.read_dir()).flatten() {
                let entry = entry?;
                symlink(entry.path(), folder.join(entry.file_name()))?;
            }
            if folder.parent() == Some(&worktrees) {
                fs::write(folder.join("commondir"), "../..\n")?;
            }
        }
        Ok(())
    }

    /// Takes away whatever is at `inner`.
    pub(crate) fn remove(&self, inner: &Path) -> io::Result<()> {
        let path = self.stand_in.path().join(inner);
        if path.symlink_metadata().is_ok() {
            self.create_folder(inner.parent().unwrap_or(inner))?;
            remove(&path)?;
        }
        Ok(())
    }

    fn command(&self, folder: &Path) -> Result<Command, Failure> {
        let mut command = self.stand_in.command(self.git, &self.stand_in.path().join(folder))?;
        let more = self.stand_in.path().join(MORE_OBJECTS);
        command.envs(more.exists().then_some(("GIT_OBJECT_DIRECTORY", more)));
        Ok(command)
    }

    fn walk(&self, folder: &Path) -> Result<Command, Failure> {
        let mut command = self.command(folder)?;
        match self.is_partial {
            true => command
                .args(["-c", "remote.any.promisor=true"])
                .args(WALK)
                .arg("--missing=allow-promisor"),
            false => command.args(WALK),
        };
        Ok(command)
    }

    fn run(&self, args: &[&str], input: &[u8]) -> Result<Output, Failure> {
        self.git.run(self.command(Path::new(""))?.args(args), input, 0)
    }

    /// Every ref. Each `HEAD` that leads to a commit is among them, named by its path.
    pub(crate) fn refs(&self) -> Result<Refs, Failure> {
        let format = "--format=%(if)%(symref)%(then)%(else)%(objectname) %(refname)%(end)";
        let mut found = refs::parse(&self.run(&["for-each-ref", format], &[])?.answer);
        let root = self.stand_in.path();
        for folder in layout::worktree_folders(root) {
            let folder = folder.strip_prefix(root).unwrap_or(&folder);
            let mut command = self.command(folder)?;
            match self.git.run(command.args(["rev-parse", "--quiet", "--verify", "HEAD"]), &[], 0) {
                Ok(head) => found.extend(refs::object_id(&head.answer).map(|id| {
                    (folder.join("HEAD").as_os_str().as_bytes().to_vec(), id.to_owned())
                })),
                Err(Failure::Rejected(_)) => {}
                Err(failure) => return Err(failure),
            }
        }
        Ok(found)
    }

    /// Those of the objects `ids` that are not there, or are tags of something that is not.
    pub(crate) fn missing<'i>(
        &self,
        ids: impl Iterator<Item = &'i str>,
    ) -> Result<Vec<String>, Failure> {
        let list: String = ids.map(|id| format!("{id}^{{}}\n")).collect();
        let answer = self.run(&["cat-file", "--batch-check=found"], list.as_bytes())?.answer;
        let id = |line: &str| Some(line.strip_suffix("^{} missing")?.to_owned());
        Ok(String::from_utf8_lossy(&answer).lines().filter_map(id).collect())
    }

    /// Whether the repositories that it borrows objects from are there.
    pub(crate) fn has_alternates(&self) -> Result<bool, Failure> {
        Ok(!self.run(&["count-objects", "-v"], &[])?.warnings.contains("alternate"))
    }

    /// Whether all is there that `tips` lead to. What `whole` lead to is taken to be.
    pub(crate) fn has_history(&self, tips: &[&str], whole: &[&str]) -> Result<bool, Failure> {
        // In a partial clone, the walk passes over a tip that is missing.
        if !self.missing(tips.iter().copied())?.is_empty() {
            return Ok(false);
        }
        let list = [lines("", tips.iter().copied()), lines("^", whole.iter().copied())].concat();
        Ok(succeeded(self.git.run(self.walk(Path::new(""))?.arg("--stdin"), &list, 0))?.is_some())
    }

    /// Like [`has_history`](Self::has_history), for the commits in the logs of the worktree whose
    /// git folder is `folder`. Git may pass over the logs that were not exchanged.
    pub(crate) fn has_logged_history(
        &self,
        folder: &Path,
        whole: &[&str],
    ) -> Result<bool, Failure> {
        // Git prunes nothing that a commit needs while it keeps the commit. So the long walk is
        // needed only where objects were added.
        let (mut command, list) = if self.stand_in.path().join(MORE_OBJECTS).exists() {
            (self.walk(folder)?, lines("^", whole.iter().copied()))
        } else {
            let mut command = self.command(folder)?;
            command.args(["rev-list", "--quiet", "--single-worktree", "--no-walk=unsorted"]);
            (command, Vec::new())
        };
        let walk = succeeded(self.git.run(command.args(["--reflog", "--stdin"]), &list, 0))?;
        // Of a logged commit that is gone, git only warns.
        Ok(walk.is_some_and(|walk| !walk.warnings.contains("pruned commits")))
    }

    /// Whether git can read the index in the git folder `folder`, and has all that it stages.
    pub(crate) fn has_staged(&self, folder: &Path) -> Result<bool, Failure> {
        Ok(succeeded(self.git.run(self.walk(folder)?.arg("--indexed-objects"), &[], 0))?.is_some())
    }

    /// The number of commits that lead to `tip` and to none of `others`.
    pub(crate) fn count<'i>(
        &self,
        tip: &str,
        others: impl Iterator<Item = &'i str>,
    ) -> Result<u64, Failure> {
        let args = ["rev-list", "--count", "--ignore-missing", tip, "--stdin"];
        let answer = self.run(&args, &lines("^", others))?.answer;
        Ok(String::from_utf8_lossy(&answer).trim().parse().map_err(io::Error::other)?)
    }

    /// The ids of the latest such commits.
    pub(crate) fn commits<'i>(
        &self,
        tip: &str,
        others: impl Iterator<Item = &'i str>,
    ) -> Result<Vec<String>, Failure> {
        let args = ["rev-list", "--max-count=1000", "--ignore-missing", tip, "--stdin"];
        let answer = self.run(&args, &lines("^", others))?.answer;
        Ok(String::from_utf8_lossy(&answer).lines().map(str::to_owned).collect())
    }

    /// The logs of the refs with these full names, the latest entries first.
    pub(crate) fn logs<'n>(
        &self,
        names: impl Iterator<Item = &'n [u8]>,
    ) -> Result<Vec<LogEntry>, Failure> {
        let list: Vec<_> = names.flat_map(|name| [name, b"\n"].concat()).collect();
        let args = ["log", "--walk-reflogs", "--ignore-missing", "--format=%gD %H %gs", "--stdin"];
        let answer = if list.is_empty() { Vec::new() } else { self.run(&args, &list)?.answer };
        let entry = |line: &str| {
            let (name, rest) = line.split_once("@{")?;
            let (position, rest) = rest.split_once("} ")?;
            let (commit, message) = rest.split_once(' ')?;
            let (name, commit, message) = (name.into(), commit.into(), message.into());
            Some(LogEntry { name, is_latest: position == "0", commit, message })
        };
        Ok(String::from_utf8_lossy(&answer).lines().filter_map(entry).collect())
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

fn lines<'a>(prefix: &str, ids: impl Iterator<Item = &'a str>) -> Vec<u8> {
    ids.flat_map(|id| format!("{prefix}{id}\n").into_bytes()).collect()
}

/// What git printed, or `None` if it ran and failed.
fn succeeded(result: Result<Output, Failure>) -> Result<Option<Output>, Failure> {
    match result {
        Err(Failure::Rejected(_)) => Ok(None),
        result => result.map(Some),
    }
}
