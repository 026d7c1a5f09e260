//! Whether moving a ref back would take it off commits that were pushed.

use crate::git::refs::Refs;
use crate::git::{Failure, Preview};
use crate::undo::path::RawPath;

/// How git's log of a remote branch marks a push.
const PUSH: &str = "update by push";
const REMOTES: &str = "refs/remotes/";

/// What a repository's logs say was pushed from it.
pub(super) struct Pushes<'a> {
    now: &'a Preview<'a>,
    pushes: Vec<Push>,
}

struct Push {
    /// The remote branch's full name.
    name: String,
    commit: String,
    /// Whether the remote branch is still where this put it.
    is_latest: bool,
}

impl<'a> Pushes<'a> {
    pub(super) fn read(
        now: &'a Preview<'a>,
        repository: &RawPath,
        refs: &Refs,
    ) -> Result<Self, Failure> {
        let remotes = || refs.iter().filter(|(name, _)| name.starts_with(REMOTES.as_bytes()));
        let logs = now.logs(remotes().map(|(name, _)| &name[..]))?.into_iter();
        let logged = logs.filter(|entry| entry.message == PUSH).map(|entry| Push {
            name: entry.name,
            commit: entry.commit,
            is_latest: entry.is_latest,
        });
        // With no log to tell a fetch from a push, one that has moved since the clone counts.
        let is_unlogged = |name: &[u8]| {
            repository.join(name).as_path().exists()
                && !repository.join(b"logs").join(name).as_path().exists()
        };
        let unlogged = remotes().filter(|(name, _)| is_unlogged(name)).map(|(name, commit)| Push {
            name: String::from_utf8_lossy(name).into_owned(),
            commit: commit.clone(),
            is_latest: false,
        });
        Ok(Self { now, pushes: logged.chain(unlogged).collect() })
    }

    /// Whether a ref has to stay at `tip`, and cannot go back to `then`. A remote branch does if a
    /// push put it there. A branch does if it would lose a commit that was pushed under its name,
    /// or its newest commit where that was pushed under any.
    pub(super) fn hold(&self, name: &[u8], tip: &str, then: Option<&str>) -> Result<bool, Failure> {
        let full_name = String::from_utf8_lossy(name);
        let Some(branch) =
            full_name.strip_prefix("refs/heads/").filter(|_| !self.pushes.is_empty())
        else {
            return Ok(self.pushes.iter().any(|push| push.is_latest && push.name == full_name));
        };
        let first = if then.is_none() { self.now.logs([name].into_iter())?.pop() } else { None };
        let start = first.filter(|entry| entry.message.starts_with("branch: "));
        let kept = then.or(start.as_ref().map(|entry| entry.commit.as_str()));
        let leaving = |counts: &dyn Fn(&Push) -> bool| {
            let pushed = self.pushes.iter().filter(|push| counts(push));
            self.now.count(tip, kept.into_iter().chain(pushed.map(|push| push.commit.as_str())))
        };
        let is_namesake = |push: &Push| {
            let short = push.name.strip_prefix(REMOTES).and_then(|name| name.split_once('/'));
            short.is_some_and(|(_, rest)| rest == branch)
        };
        let all = leaving(&|_| false)?;
        Ok(all > 0 && (leaving(&is_namesake)? != all || leaving(&|_| true)? == 0))
    }
}
