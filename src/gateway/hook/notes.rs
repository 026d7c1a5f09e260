//! What a session's hooks have to know with no daemon: where it started, and which turn it is in.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::approval::Host;
use crate::home::Home;
use crate::policy::Context;

const IDLE_MAX: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Notes {
    /// Where the agent started.
    pub folder: Option<PathBuf>,
    /// The latest turn.
    pub turn_id: Option<String>,
    /// The first line of its prompt, masked. It is kept only while the turn lasts.
    pub turn_label: Option<String>,
    /// The agent's folder at the start of that turn, and the project that it lay in then.
    pub turn_project: Option<(PathBuf, PathBuf)>,
}

impl Notes {
    /// The project after which an agent that started in `folder` is named. To make or remove a
    /// `.git` must not rename it within a turn, or an undo would take back only half of that.
    pub(super) fn project_of(&self, folder: &Path) -> PathBuf {
        let noted = self.turn_project.clone().filter(|(then, _)| then == folder);
        noted.map_or_else(|| Context::at(folder).project, |(_, project)| project)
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

    pub(super) fn read(&self) -> Notes {
        File::open(&self.path).and_then(|mut file| read_locked(&mut file)).unwrap_or_default()
    }

    /// Where the agent started. If nobody noted that, it is where it is first seen.
    pub(super) fn folder(&self, now: &Path) -> PathBuf {
        let first = |notes: &mut Notes| notes.folder.get_or_insert_with(|| now.into()).clone();
        let noted = || self.read().folder.or_else(|| self.change(first).ok());
        self.is_named.then(noted).flatten().unwrap_or_else(|| now.to_owned())
    }

    /// Runs `change` on the notes while no other hook can.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Notes) -> T) -> io::Result<T> {
        if !self.path.exists() {
            self.make_room()?;
        }
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false).mode(0o600);
        let mut file = options.open(&self.path)?;
        let mut notes = read_locked(&mut file)?;
        let result = change(&mut notes);
        let bytes = serde_json::to_vec(&notes)?;
        // Emptying the file first would make some file systems wait for the disk.
        file.write_all_at(&bytes, 0)?;
        file.set_len(bytes.len() as u64)?;
        Ok(result)
    }

    /// Makes the folder, and clears away the sessions that are long over.
    fn make_room(&self) -> io::Result<()> {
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
        Ok(())
    }
}

fn read_locked(file: &mut File) -> io::Result<Notes> {
    file.lock()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(serde_json::from_slice(&bytes).unwrap_or_default())
}
