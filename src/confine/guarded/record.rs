//! The guarded files that one command has changed, as they were before.
//!
//! The record is a file that its supervisor keeps locked. So the daemon can put the files back if
//! the supervisor dies, and another command learns that their present content is unseen.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufReader, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::seen::Seen;
use super::state::State;
use crate::policy::{Policy, Project};

const ENTRIES_MAX: usize = 2000;
const RECORD_BYTES_MAX: u64 = 64 << 20;
/// A process that is killed gives up its connections and its locks at about the same time.
const LOCK_RELEASE: Duration = Duration::from_millis(100);

/// A path, the top of the work tree that it lay in, and what was there.
type Stored = (OsString, Option<OsString>, State);

/// One path of a record.
#[derive(Debug, Clone)]
pub(super) struct Entry {
    /// The work tree that it lay in.
    pub tree: Option<PathBuf>,
    /// The last state that needs no card.
    pub before: State,
}

/// A path whose state nobody has seen.
#[derive(Debug)]
pub(super) struct Unseen {
    pub path: PathBuf,
    pub before: State,
    /// `None` if it cannot be read, and so cannot be shown.
    pub now: Option<State>,
}

#[derive(Debug)]
pub(super) struct Record {
    path: PathBuf,
    file: File,
    entries: BTreeMap<PathBuf, Entry>,
}

/// A folder for guarded files in myclaw's state, which no confined command can reach.
pub(super) fn folder(policy: &Policy, name: &str) -> PathBuf {
    policy.state_folder().join("guarded").join(name)
}

pub(super) fn make_folder(policy: &Policy, name: &str) -> io::Result<PathBuf> {
    let folder = folder(policy, name);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).map(|()| folder)
}

fn record_files(policy: &Policy) -> Vec<PathBuf> {
    let entries = folder(policy, "open").read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.extension().is_none()).collect()
}

/// An entry that was cut off is of a change that was never made.
fn entries_of(file: &File) -> BTreeMap<PathBuf, Entry> {
    let (mut reader, format) = (BufReader::new(file), bincode::config::standard());
    let next = || bincode::serde::decode_from_std_read::<Stored, _, _>(&mut reader, format).ok();
    let entry = |(path, tree, before): Stored| {
        (path.into(), Entry { tree: tree.map(PathBuf::from), before })
    };
    std::iter::from_fn(next).map(entry).collect()
}

/// The entries of the commands whose card is still to come.
pub(super) fn all_pending(policy: &Policy) -> impl Iterator<Item = (PathBuf, Entry)> + use<> {
    record_files(policy).into_iter().flat_map(File::open).flat_map(|file| entries_of(&file))
}

pub(super) fn pending(policy: &Policy, path: &Path) -> Option<Entry> {
    all_pending(policy).find(|(changed, _)| changed == path).map(|(_, entry)| entry)
}

impl Record {
    pub(super) fn create(policy: &Policy) -> io::Result<Self> {
        let path = make_folder(policy, "open")?.join(uuid::Uuid::new_v4().to_string());
        // It gets its name only once it is locked, or it would count as abandoned.
        let draft = path.with_extension("new");
        let file = File::options().append(true).create_new(true).open(&draft)?;
        file.lock()?;
        fs::rename(draft, &path)?;
        Ok(Self { path, file, entries: BTreeMap::new() })
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.entries.contains_key(path)
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.entries.keys().map(PathBuf::as_path)
    }

    /// Keeps the state of `path`, which is about to change. The `former_trees` have lost their `.git`.
    pub(super) fn add(
        &mut self,
        policy: &Policy,
        path: &Path,
        former_trees: &[PathBuf],
    ) -> io::Result<()> {
        if self.entries.len() >= ENTRIES_MAX || self.file.metadata()?.len() > RECORD_BYTES_MAX {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let entry = match pending(policy, path) {
            Some(entry) => entry,
            None => {
                let former = former_trees.iter().filter(|tree| path.starts_with(tree)).cloned();
                let tree = path.parent().and_then(crate::git::work_tree_of).map(Path::to_owned);
                let tree = former.chain(tree).max();
                let before = State::of(path)?;
                Seen::new(policy).accept(path, &before);
                Entry { tree, before }
            }
        };
        self.store(path, entry)
    }

    /// Takes `state` as the one that `path` goes back to from now on.
    pub(super) fn settle(&mut self, path: &Path, state: State) {
        let tree = path.parent().and_then(crate::git::work_tree_of).map(Path::to_owned);
        // If this fails, the older state stays, which at worst costs another card.
        let _ = self.store(path, Entry { tree, before: state });
    }

    fn store(&mut self, path: &Path, entry: Entry) -> io::Result<()> {
        let stored: Stored =
            (path.into(), entry.tree.clone().map(Into::into), entry.before.clone());
        let bytes = bincode::serde::encode_to_vec(stored, bincode::config::standard());
        self.file.write_all(&bytes.map_err(io::Error::other)?)?;
        self.entries.insert(path.to_owned(), entry);
        Ok(())
    }

    /// The paths whose state needs a card.
    pub(super) fn unseen(&self, policy: &Policy, project: &Project) -> Vec<Unseen> {
        let mut seen = Seen::new(policy);
        let changed = self.entries.iter().filter_map(|(path, entry)| {
            let now = State::of(path).ok();
            let is_same = now.as_ref().is_some_and(|now| now.as_blob() == entry.before.as_blob());
            (!is_same).then_some((path, entry, now))
        });
        let changed: Vec<_> = changed.collect();
        let paths: Vec<_> = changed.iter().map(|(path, ..)| path.as_path()).collect();
        let unseen = changed.iter().filter(|(path, entry, now)| {
            !now.as_ref().is_some_and(|now| seen.includes(project, path, entry, now, &paths))
        });
        let describe = |(path, entry, now): &(&PathBuf, &Entry, Option<State>)| Unseen {
            path: (*path).clone(),
            before: entry.before.clone(),
            now: now.clone(),
        };
        unseen.map(describe).collect()
    }

    /// Gives `files` their earlier state, and says what else the person should know. Content that
    /// no card showed may be the person's own, so it is kept.
    pub(super) fn put_back(
        &self,
        policy: &Policy,
        files: &[Unseen],
        was_shown: bool,
    ) -> Vec<String> {
        let mut notes = Vec::new();
        for Unseen { path, before, now } in files {
            let present = State::of(path).ok().filter(|it| !was_shown || Some(it) != now.as_ref());
            if let Some(State::File { bytes, .. }) = present
                && let Ok(copy) = keep(policy, path, &bytes)
                && was_shown
            {
                let (path, copy) = (path.display(), copy.display());
                notes
                    .push(format!("{path} changed after its card: that version is kept as {copy}"));
            }
            if let Err(cause) = before.put_at(path) {
                notes.push(format!("could not put {} back: {cause}; check it", path.display()));
            }
        }
        // The folders that were made for those files, innermost first.
        let is_made = |(path, entry): &(&PathBuf, &Entry)| {
            entry.before == State::Absent && files.iter().any(|file| file.path.starts_with(path))
        };
        for (path, _) in self.entries.iter().rev().filter(is_made) {
            let _ = State::Absent.put_at(path);
        }
        notes
    }

    /// Nothing in it is left to ask about.
    pub(super) fn close(self) {
        let _ = fs::remove_file(self.path);
    }
}

/// Each path has one such copy, the latest.
fn keep(policy: &Policy, path: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
    let mut name = OsString::from(format!(
        "{:.16}-",
        blake3::hash(path.as_os_str().as_encoded_bytes()).to_hex()
    ));
    name.push(path.file_name().unwrap_or_default());
    let copy = make_folder(policy, "replaced")?.join(name);
    fs::write(&copy, bytes).map(|()| copy)
}

/// Whether some command has changed guarded files, and their card is still to come.
pub(crate) fn has_unreviewed(policy: &Policy) -> bool {
    !record_files(policy).is_empty()
}

/// Puts back the unseen changes of the commands whose supervisors have died, and gives the paths.
pub(crate) fn put_back_abandoned(policy: &Policy) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for path in record_files(policy) {
        let Ok(file) = File::open(&path) else { continue };
        let locked = file.try_lock().or_else(|_| {
            std::thread::sleep(LOCK_RELEASE);
            file.try_lock()
        });
        // A supervisor that has ended well has removed its record before giving the lock up.
        if locked.is_ok() && path.exists() {
            let record = Record { entries: entries_of(&file), path, file };
            let unseen = record.unseen(policy, &Project::default());
            record.put_back(policy, &unseen, false);
            paths.extend(unseen.into_iter().map(|file| file.path));
            record.close();
        }
    }
    paths
}
