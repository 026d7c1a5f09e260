//! What one hook leaves for the later hooks of its session.
//!
//! It is a hint and never a grant. Without it a host may ask a second time, and undo asks before
//! it restores a file.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Host;
use super::event::Event;
use crate::approval::RequestId;
use crate::home::Home;

/// A call that the host itself refuses never ends, so old ones have to go.
const OPEN_MAX: usize = 128;
const IDLE_MAX: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Default, Serialize, Deserialize)]
struct Notes {
    /// Where the agent started.
    folder: Option<PathBuf>,
    /// The calls that were granted and have not ended, oldest first.
    open: Vec<Open>,
}

#[derive(Serialize, Deserialize)]
struct Open {
    request_id: RequestId,
    call_id: Option<String>,
    content_id: Uuid,
}

pub(super) struct Session {
    home: Home,
    path: PathBuf,
    is_named: bool,
}

impl Session {
    pub(super) fn of(home: &Home, host: Host, event: &Event) -> Self {
        let name = blake3::hash(event.session_id.as_deref().unwrap_or_default().as_bytes());
        let path = home.state_dir().join(format!("sessions/{host}-{:.32}", name.to_hex()));
        Self { home: home.clone(), path, is_named: event.session_id.is_some() }
    }

    /// Notes where the agent starts.
    pub(super) fn begin(&self, folder: &Path) -> io::Result<()> {
        self.change(true, |notes| notes.folder = Some(folder.to_owned()))
    }

    /// Where the agent started. If nobody noted that, it is where it is first seen.
    pub(super) fn folder(&self, now: &Path) -> PathBuf {
        let first = |notes: &mut Notes| notes.folder.get_or_insert_with(|| now.into()).clone();
        let noted = self.is_named.then(|| self.change(true, first));
        noted.and_then(Result::ok).unwrap_or_else(|| now.to_owned())
    }

    /// Notes that the event's call was granted.
    pub(super) fn open(&self, request_id: RequestId, event: &Event) -> io::Result<()> {
        let (call_id, content_id) = (event.call_id().map(str::to_owned), event.content_id()?);
        self.change(true, |notes| {
            notes.open.retain(|open| open.request_id != request_id);
            notes.open.push(Open { request_id, call_id, content_id });
            notes.open.drain(..notes.open.len().saturating_sub(OPEN_MAX));
        })
    }

    /// The latest open grant for a call with the event's content.
    pub(super) fn granted(&self, event: &Event) -> io::Result<Option<RequestId>> {
        let content_id = event.content_id()?;
        self.change(false, |notes| {
            notes.open.iter().rfind(|open| open.content_id == content_id).map(|it| it.request_id)
        })
    }

    /// Takes out the grants that end with the event's call.
    pub(super) fn close(&self, event: &Event) -> io::Result<Vec<RequestId>> {
        let content_id = event.content_id()?;
        let is_call = |open: &Open| open.call_id.as_deref() == event.call_id();
        self.change(false, |notes| {
            // The command around a patch gets no event of its own.
            if event.parent_tool_use_id.is_some() {
                return notes
                    .open
                    .extract_if(.., |it| is_call(it))
                    .map(|it| it.request_id)
                    .collect();
            }
            let open = &notes.open;
            let exact = open.iter().rposition(|it| is_call(it) && it.content_id == content_id);
            // Another hook may have rewritten the input.
            let index = exact.or_else(|| event.call_id().and(open.iter().rposition(is_call)));
            Vec::from_iter(index.map(|index| notes.open.remove(index).request_id))
        })
    }

    /// Runs `change` on the notes while no other hook can.
    fn change<T>(&self, may_create: bool, change: impl FnOnce(&mut Notes) -> T) -> io::Result<T> {
        let mut file = match File::options().read(true).write(true).open(&self.path) {
            Err(_) if may_create => self.create()?,
            opened => opened?,
        };
        file.lock()?;
        let mut before = Vec::new();
        file.read_to_end(&mut before)?;
        let mut notes = serde_json::from_slice(&before).unwrap_or_default();
        let result = change(&mut notes);
        let after = serde_json::to_vec(&notes)?;
        if after != before {
            // Emptying the file first would make some file systems wait for the disk.
            file.write_all_at(&after, 0)?;
            file.set_len(after.len() as u64)?;
        }
        Ok(result)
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
