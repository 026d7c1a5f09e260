//! Which files a running command has finished with. Whatever changes one after that is somebody else.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use super::log::Placed;
use super::{Hasher, Open};
use crate::platform::files::birth;
use crate::platform::{inodes_open_in_descendants, lock};
use crate::undo::disk::{self, Entry};
use crate::undo::node::{Inode, Node, alike};
use crate::undo::path::RawPath;

/// A file is looked at once it has been left alone for between one and two of these.
pub(super) const LOOK_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug)]
enum Stage {
    /// The command has just come to it, and may not have opened it yet.
    Touched,
    /// The next look decides.
    Due,
    /// It was still open at its look, or is no ordinary file.
    Unknown,
    Finished(Box<Placed>),
    /// Nothing had the name at its look.
    Absent,
}

/// What a change can do to a file that is there already.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Alters {
    /// Change its content, mode, owner or times.
    Content,
    /// Give it this name, or take that away.
    Name,
    /// Leave it as it is.
    Nothing,
}

/// The paths that a command has changed, but for dependencies and build output.
#[derive(Debug, Default)]
pub(super) struct Finished {
    stages: HashMap<RawPath, Stage, Hasher>,
    /// Those that are touched or due.
    waiting: Vec<RawPath>,
    /// The file that the command's last change to a path concerned, as it was just before.
    expected: HashMap<RawPath, (Node, Alters), Hasher>,
    /// The files that the command may have written to, under any name.
    written: HashSet<Inode, Hasher>,
    /// When the command came to its first change, in nanoseconds.
    pub began_at: Option<i64>,
    /// The paths that something else changed while the command was at work on them.
    pub shared: Vec<RawPath>,
    /// Whether a thread is making the looks.
    pub has_thread: bool,
}

impl Finished {
    pub(super) fn add(&mut self, path: &RawPath) {
        // Any `git status` replaces the index, which undo compares by what it stages.
        if path.name() != b"index" {
            self.stages.insert(path.clone(), Stage::Touched);
            self.waiting.push(path.clone());
        }
    }

    /// The command is about to do no more than `alters` at `path`, to the file that is now at `source`.
    pub(super) fn expect(&mut self, path: &RawPath, source: &RawPath, alters: Alters) {
        if self.stages.contains_key(path)
            && let Ok(Some(node)) = Entry::at(source).glance()
            && let Some(file) = node.file()
        {
            // The command may still have open a file that it has made.
            let is_new = || birth(source.as_path()).map(disk::nanoseconds) > self.began_at;
            self.written.extend((alters == Alters::Content || is_new()).then_some(file.inode));
            self.expected.insert(path.clone(), (node, alters));
        }
    }

    /// The command is about to change the times or the mode of the file at `path`.
    pub(super) fn touch_attributes(&mut self, path: &RawPath) {
        // Unpacking does that three times for each file. The next check covers them all.
        if matches!(self.expected.get(path), Some((_, Alters::Content))) {
            return self.come_back(path);
        }
        self.touch(path);
        self.expect(path, path, Alters::Content);
    }

    /// Notes `path` as shared if the command's last change to it cannot have left what is there.
    /// Unlike a look, this needs no time to have passed.
    fn check(&mut self, path: &RawPath) {
        let Some((was, alters)) = self.expected.remove(path) else { return };
        let inode = |node: &Node| node.file().map(|file| file.inode);
        let is_own_doing = match Entry::at(path).glance().ok().flatten() {
            None => alters == Alters::Name,
            Some(now) => inode(&now).filter(|it| Some(*it) == inode(&was)).is_some_and(|inode| {
                self.written.contains(&inode) || alike(Some(&now), Some(&was))
            }),
        };
        self.shared.extend((!is_own_doing).then(|| path.clone()));
    }

    /// The command comes back to `path`.
    pub(super) fn touch(&mut self, path: &RawPath) {
        self.check(path);
        self.come_back(path);
    }

    fn come_back(&mut self, path: &RawPath) {
        let was = self.stages.get_mut(path).map(|stage| std::mem::replace(stage, Stage::Touched));
        let left = match was {
            None | Some(Stage::Touched | Stage::Due) => return,
            Some(Stage::Unknown) => return self.waiting.push(path.clone()),
            Some(Stage::Finished(placed)) => Some(placed.file),
            Some(Stage::Absent) => None,
        };
        self.waiting.push(path.clone());
        if Entry::at(path)
            .glance()
            .is_ok_and(|now| now.is_some() && !alike(now.as_ref(), left.as_ref()))
        {
            self.shared.push(path.clone());
        }
    }

    pub(super) fn needs_look(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Each file as the command left it.
    pub(super) fn take(&mut self) -> impl Iterator<Item = (RawPath, Placed)> + use<> {
        self.waiting.clear();
        Vec::from_iter(self.expected.keys().cloned()).iter().for_each(|path| self.check(path));
        std::mem::take(&mut self.stages).into_iter().filter_map(|(path, stage)| match stage {
            Stage::Finished(placed) => Some((path, *placed)),
            _ => None,
        })
    }

    /// The paths that were due already. The others are from now on.
    fn advance(&mut self) -> Vec<RawPath> {
        let was_due = |path: &&RawPath| {
            let was = self.stages.get_mut(*path).map(|stage| std::mem::replace(stage, Stage::Due));
            matches!(was, Some(Stage::Due))
        };
        self.waiting.iter().filter(was_due).cloned().collect()
    }
}

/// Notes the files that are due and that no process of the command has open. The command does not
/// wait for this.
pub(super) fn look(journal: &Mutex<Open>) {
    let due = lock(journal).finished.advance();
    let open = (!due.is_empty()).then(inodes_open_in_descendants).flatten();
    let as_left = |path: &RawPath| {
        let Some(node) = Entry::at(path).glance().ok()? else { return Some(Stage::Absent) };
        // A write under another name would not touch this one.
        let file = node.file().filter(|file| file.links == 1)?;
        let is_closed = !open.as_ref()?.contains(&file.inode.1);
        let (born, at_nanoseconds) = (birth(path.as_path()), disk::now());
        is_closed.then(|| Stage::Finished(Box::new(Placed { file: node, born, at_nanoseconds })))
    };
    let found: Vec<_> = due.iter().map(as_left).collect();
    let Finished { stages, waiting, .. } = &mut lock(journal).finished;
    for (path, next) in due.iter().zip(found) {
        if let Some(stage @ Stage::Due) = stages.get_mut(path) {
            *stage = next.unwrap_or(Stage::Unknown);
        }
    }
    waiting.retain(|path| matches!(stages.get(path), Some(Stage::Touched | Stage::Due)));
}
