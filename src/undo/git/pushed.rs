//! Whether moving a branch back would take it off commits that were pushed.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// How git's log of a remote branch marks a push.
const PUSH: &str = "update by push";

/// What this repository's logs say was pushed from it.
pub(super) struct Pushes {
    folder: PathBuf,
    /// The remote branch, such as `origin/main`, and the commit that it was set to.
    tips: Vec<(String, String)>,
}

impl Pushes {
    pub fn read(folder: &Path) -> Self {
        let (logs, refs) = (folder.join("logs/refs/remotes"), folder.join("refs/remotes"));
        let mut tips = Vec::new();
        for (name, log) in files(&logs) {
            let pushes = entries(&log).filter(|(_, message)| *message == PUSH);
            tips.extend(pushes.map(|(commit, _)| (name.clone(), commit.to_owned())));
        }
        // With no log to tell a fetch from a push, it counts as a push.
        let unlogged = files(&refs).filter(|(name, _)| !logs.join(name).exists());
        tips.extend(unlogged.map(|(name, commit)| (name, commit.trim().to_owned())));
        tips.retain(|(_, commit)| is_commit_id(commit));
        Self { folder: folder.to_owned(), tips }
    }

    /// Whether a remote branch is where a push put it.
    pub fn set(&self, remote_branch: &str) -> bool {
        let log = self.log(&format!("remotes/{remote_branch}"));
        entries(&log).last().is_some_and(|(_, message)| message == PUSH)
    }

    /// Whether `branch`, in going from `now` back to `then`, would lose a commit that was pushed
    /// under its name, or its newest commit where that was pushed under any. If git cannot tell,
    /// it would.
    pub fn would_lose(&self, branch: &str, now: &str, then: Option<&str>) -> bool {
        if self.tips.is_empty() {
            return false;
        }
        let log = self.log(&format!("heads/{branch}"));
        let start = entries(&log).next().filter(|(_, message)| message.starts_with("branch: "));
        let kept = then.or(start.map(|(commit, _)| commit));
        let leaving = |pushed_as: &dyn Fn(&str) -> bool| {
            let tips = self.tips.iter().filter(|(name, _)| pushed_as(name));
            self.count(now, kept.into_iter().chain(tips.map(|(_, commit)| commit.as_str())))
        };
        let is_namesake = |name: &str| name.split_once('/').is_some_and(|(_, rest)| rest == branch);
        match leaving(&|_| false) {
            Some(0) => false,
            Some(all) => {
                leaving(&is_namesake) != Some(all)
                    || leaving(&|_| true).is_none_or(|left| left == 0)
            }
            None => true,
        }
    }

    fn log(&self, name: &str) -> String {
        text(&self.folder.join("logs/refs").join(name)).unwrap_or_default()
    }

    /// The number of commits that lead to `tip` and to none of `others`.
    fn count<'a>(&self, tip: &str, others: impl Iterator<Item = &'a str>) -> Option<u64> {
        let list = tempfile::tempfile().ok()?;
        let others = others.filter(|commit| is_commit_id(commit));
        let lines: String = others.map(|commit| format!("^{commit}\n")).collect();
        list.write_all_at(lines.as_bytes(), 0).ok()?;
        // The repository's settings are the agent's to write, so git gets no way to run anything.
        let output = Command::new("git")
            .env_clear()
            .envs([("PATH", "/usr/local/bin:/usr/bin:/bin"), ("GIT_ALLOW_PROTOCOL", "none")])
            .envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_NO_REPLACE_OBJECTS", "1")])
            .env("GIT_DIR", &self.folder)
            .args(["-c", "core.fsmonitor=false", "rev-list", "--count", "--ignore-missing"])
            .args([is_commit_id(tip).then_some(tip)?, "--stdin"])
            .stdin(list)
            .stderr(Stdio::null())
            .output()
            .ok()?;
        str::from_utf8(&output.stdout).ok().filter(|_| output.status.success())?.trim().parse().ok()
    }
}

/// The text of a plain file. Anything else, such as a pipe, is never opened.
pub(super) fn text(path: &Path) -> Option<String> {
    path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

/// The files below `folder`, by their names from there, with their text.
fn files(folder: &Path) -> impl Iterator<Item = (String, String)> {
    walkdir::WalkDir::new(folder).into_iter().flatten().filter_map(move |entry| {
        let name = entry.path().strip_prefix(folder).ok()?.to_string_lossy().into_owned();
        Some((name, text(entry.path())?))
    })
}

/// The new value and the message of each line of a ref's log.
fn entries(log: &str) -> impl Iterator<Item = (&str, &str)> {
    log.lines().filter_map(|line| Some((line.split(' ').nth(1)?, line.split_once('\t')?.1)))
}

fn is_commit_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
