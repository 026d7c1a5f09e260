//! What one hook leaves for the later hooks of its session.
//!
//! It is a hint and never a grant. Without it a host may ask a second time, and undo asks before
//! it restores a file.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use uuid::Uuid;

use crate::approval::{Host, RequestId};
use crate::home::Home;

/// A call whose turn is interrupted never ends, so old ones have to go.
const OPEN_MAX: usize = 64;
const IDLE_MAX: Duration = Duration::from_secs(30 * 24 * 3600);

/// Where the open calls do not matter they stay text, since reading them would be most of the time
/// that a hook takes.
#[derive(Serialize, Deserialize)]
pub(super) struct Notes<Call = OpenCall> {
    /// Where the agent started.
    pub folder: Option<PathBuf>,
    /// The latest turn.
    pub turn_id: Option<String>,
    /// The first line of its prompt, masked. It is kept only while the turn lasts.
    pub turn_label: Option<String>,
    /// The calls that have not ended, oldest first.
    pub open: Vec<Call>,
}

/// A call that has a request and has not ended.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OpenCall {
    pub request_id: RequestId,
    pub call_id: Option<String>,
    pub content_id: Uuid,
    pub turn_id: Option<String>,
    pub stage: Stage,
    pub is_command: bool,
    pub is_subagents: bool,
    /// A person granted it by a card that promised no sandbox.
    pub may_go_anywhere: bool,
    /// A person granted it by a card, and no batch did.
    pub was_seen: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Stage {
    /// Its card waits beside the host's own question, for as long as this note is there.
    Racing,
    /// It is granted, and the after-event reports its end.
    Granted,
    /// It is granted with a token, and the executor reports its end.
    Wrapped,
}

impl Notes {
    /// Takes out the calls that are `chosen`.
    pub(super) fn take(&mut self, chosen: impl Fn(&OpenCall) -> bool) -> Vec<OpenCall> {
        self.open.extract_if(.., |open| chosen(open)).collect()
    }
}

/// The file of one session's notes.
pub(super) struct SessionNotes {
    home: Home,
    path: PathBuf,
    is_named: bool,
}

impl SessionNotes {
    pub(super) fn of(home: &Home, host: Host, session_id: Option<&str>) -> Self {
        let name = blake3::hash(session_id.unwrap_or_default().as_bytes());
        let path = home.state_dir().join(format!("sessions/{host}-{:.32}", name.to_hex()));
        Self { home: home.clone(), path, is_named: session_id.is_some() }
    }

    /// The notes, less their open calls.
    pub(super) fn read(&self) -> Option<Notes<IgnoredAny>> {
        serde_json::from_slice(&read_locked(&mut self.open().ok()?).ok()?).ok()
    }

    /// Where the agent started. If nobody noted that, it is where it is first seen.
    pub(super) fn folder(&self, now: &Path) -> PathBuf {
        let first = |notes: &mut Notes| notes.folder.get_or_insert_with(|| now.into()).clone();
        let noted = || {
            self.read().and_then(|notes| notes.folder).or_else(|| self.change_or_create(first).ok())
        };
        self.is_named.then(noted).flatten().unwrap_or_else(|| now.to_owned())
    }

    /// Notes a call, in place of any earlier note on its request.
    pub(super) fn add(&self, call: &OpenCall) -> io::Result<()> {
        let (text, request_id) = (to_raw_value(call)?, call.request_id.0.to_string());
        rewrite(self.open().or_else(|_| self.create())?, |notes: &mut Notes<Box<RawValue>>| {
            notes.open.retain(|open| !open.get().contains(&request_id));
            notes.open.push(text);
            notes.open.drain(..notes.open.len().saturating_sub(OPEN_MAX));
        })
    }

    /// Runs `change` on the notes while no other hook can. It fails if there are none.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Notes) -> T) -> io::Result<T> {
        rewrite(self.open()?, change)
    }

    pub(super) fn change_or_create<T>(
        &self,
        change: impl FnOnce(&mut Notes) -> T,
    ) -> io::Result<T> {
        rewrite(self.open().or_else(|_| self.create())?, change)
    }

    fn open(&self) -> io::Result<File> {
        File::options().read(true).write(true).open(&self.path)
    }

    /// Makes the file of a new session, and clears away those that are long over.
    fn create(&self) -> io::Result<File> {
        let folder = self.path.with_file_name("");
        self.home.create().map_err(io::Error::other)?;
        fs::create_dir_all(&folder)?;
        for entry in fs::read_dir(&folder)?.flatten() {
            let idle =
                entry.metadata().ok().and_then(|found| found.modified().ok()?.elapsed().ok());
            if idle.is_some_and(|idle| idle > IDLE_MAX) {
                let _ = fs::remove_file(entry.path());
            }
        }
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false).mode(0o600).open(&self.path)
    }
}

fn read_locked(file: &mut File) -> io::Result<Vec<u8>> {
    file.lock()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map(|_| bytes)
}

fn rewrite<Call: Serialize + DeserializeOwned, T>(
    mut file: File,
    change: impl FnOnce(&mut Notes<Call>) -> T,
) -> io::Result<T> {
    let before = read_locked(&mut file)?;
    let empty = Notes { folder: None, turn_id: None, turn_label: None, open: Vec::new() };
    let mut notes = serde_json::from_slice(&before).unwrap_or(empty);
    let result = change(&mut notes);
    let after = serde_json::to_vec(&notes)?;
    if after != before {
        // Emptying the file first would make some file systems wait for the disk.
        file.write_all_at(&after, 0)?;
        if after.len() < before.len() {
            file.set_len(after.len() as u64)?;
        }
    }
    Ok(result)
}
