//! The log of record: frames in sled, with the care that sled 0.34 needs not to lose them.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::{ControlFlow, Range};
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, Instant};

use super::values::{self, Cursor};
use super::{Context, LedgerError, Mirror, Position, files};
use crate::approval::Seq;

/// Another version of sled would open this folder as an empty database.
const FORMAT: &str = "myclaw-ledger 2 sled 0.34\n";
/// It has one frame in each value, so it needs only the new name.
const FORMAT_1: &str = "myclaw-ledger 1 sled 0.34\n";
/// The log is read once, from end to end, and after that only near its end.
const CACHE_BYTES: u64 = 1 << 20;
/// About how much goes into one atomic batch.
const BATCH_LEN: usize = 128 << 10;
/// sled's threads can hold its lock for a moment after the last handle is dropped.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

/// An open sled folder. Opening writes to it, so a tool that only reads opens a copy.
#[derive(Debug)]
pub struct Store {
    db: sled::Db,
    /// sled's own flush does not reach the disk; syncing this file does.
    file: File,
    path: PathBuf,
    /// The folder that any damage is in: this one, or the one that it is a copy of.
    original: PathBuf,
}

impl Store {
    /// Opens the folder or makes it. The caller keeps other processes away from it.
    pub fn open(path: &Path) -> Result<Self, LedgerError> {
        Self::open_copy(path, path)
    }

    /// Opens a copy of the folder `original`, which is what errors about its content name.
    pub fn open_copy(path: &Path, original: &Path) -> Result<Self, LedgerError> {
        files::create_dir(path)?;
        let (marker, db_path) = (path.join("format"), path.join("db"));
        match files::read_text(&marker)? {
            Some(format) if format == FORMAT => {}
            Some(format) if format == FORMAT_1 => files::replace(&marker, FORMAT.as_bytes())?,
            None if !db_path.exists() => files::replace(&marker, FORMAT.as_bytes())?,
            other => {
                let marker = original.join("format");
                super::mirror::refuse_newer(other.unwrap_or_default().as_bytes(), &marker)?;
                let why = format!("{} does not say {:?}", marker.display(), FORMAT.trim());
                return Err(LedgerError::Damaged(why));
            }
        }
        // A snapshot that was being written blocks every open, and any snapshot can be done
        // without.
        remove_snapshots(path, ".generating")?;
        let db = match open_db(path, original) {
            Err(LedgerError::Damaged(_)) if remove_snapshots(path, "")? => open_db(path, original),
            other => other,
        }?;
        let file = File::open(&db_path).cannot("open", &db_path)?;
        let store = Self { db, file, path: path.to_owned(), original: original.to_owned() };
        // What a killed writer left may still be only in the page cache.
        store.sync()?;
        files::sync(&path.join("conf"))?;
        files::sync(path)?;
        Ok(store)
    }

    /// Something to add records with.
    pub(super) fn filler(&self) -> Filler<'_> {
        Filler { store: self, batch: Vec::new() }
    }

    /// Adds the mirror's records from `from` on, and puts them on the disk.
    pub(super) fn fill(&self, mirror: &Mirror, from: Position) -> Result<(), LedgerError> {
        let (mut filler, mut result) = (self.filler(), Ok(()));
        let end = mirror.scan(from, |record| {
            result = filler.add(record.frame(), record.ends_commit());
            if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(None) }
        })?;
        result?;
        match end.damage {
            Some(damage) => Err(LedgerError::Damaged(format!("in the mirror, {damage}"))),
            None => filler.finish(),
        }
    }

    /// Notes that its folder was moved to `path`. An open sled uses only the files that it holds.
    pub(super) fn moved(self, path: PathBuf) -> Self {
        Self { original: path.clone(), path, ..self }
    }

    /// Adds whole commits as one atomic batch. They are not durable until [`sync`](Self::sync).
    fn write(&self, frames: &[u8]) -> Result<(), LedgerError> {
        guarded(|| values::write(&self.db, frames)).map_err(|error| self.explain("write", error))
    }

    /// Puts everything written so far on the disk.
    fn sync(&self) -> Result<(), LedgerError> {
        guarded(|| self.db.flush()).map_err(|error| self.explain("write", error))?;
        self.file.sync_data().cannot("sync", &self.path)
    }

    /// The frame of one record, unchecked. It is empty if there is none.
    pub(super) fn frame(&self, seq: Seq) -> Result<Vec<u8>, LedgerError> {
        let mut frame = Vec::new();
        let read = self.bytes_of(seq..seq + 1).read_to_end(&mut frame);
        read.map_err(|error| self.explain("read", error))?;
        Ok(frame)
    }

    /// The frames from record `seq` on, byte for byte as the mirror holds them.
    pub fn bytes_from(&self, seq: Seq) -> impl Read + Send + use<> {
        self.bytes_of(seq..Seq::MAX)
    }

    /// The frames of these records. Later ones may be written meanwhile.
    pub(super) fn bytes_of(&self, records: Range<Seq>) -> impl Read + Send + use<> {
        Bytes { db: self.db.clone(), cursor: Cursor::new(records), buffer: Vec::new(), used: 0 }
    }

    /// Its folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// An error from reading or writing sled, as damage or as the system's refusal.
    pub fn explain(&self, action: &'static str, cause: io::Error) -> LedgerError {
        explain(action, &self.path, &self.original, cause)
    }
}

/// Gathers whole commits into batches.
pub(super) struct Filler<'a> {
    store: &'a Store,
    batch: Vec<u8>,
}

impl Filler<'_> {
    pub(super) fn add(&mut self, frames: &[u8], ends_commit: bool) -> Result<(), LedgerError> {
        self.batch.extend_from_slice(frames);
        if ends_commit && self.batch.len() >= BATCH_LEN {
            self.store.write(&self.batch)?;
            self.batch.clear();
        }
        Ok(())
    }

    /// Puts all that was added on the disk.
    pub(super) fn finish(self) -> Result<(), LedgerError> {
        self.store.write(&self.batch)?;
        self.store.sync()
    }
}

fn explain(action: &'static str, path: &Path, original: &Path, cause: io::Error) -> LedgerError {
    // An error that crosses sled's threads arrives as its debug text: `Os { code: 28, ... }`.
    let text = cause.to_string();
    let code =
        text.split_once("Os { code: ").and_then(|(_, rest)| rest.split_once(',')?.0.parse().ok());
    let cause = code.map_or(cause, io::Error::from_raw_os_error);
    match cause.kind() {
        io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => {
            LedgerError::Damaged(format!("sled cannot {action} {} ({cause})", original.display()))
        }
        _ => LedgerError::Io { action, path: path.to_owned(), cause },
    }
}

fn open_db(path: &Path, original: &Path) -> Result<sled::Db, LedgerError> {
    let deadline = Instant::now() + LOCK_PATIENCE;
    let config = || sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
    loop {
        match guarded(|| config().open()) {
            Err(error)
                if error.to_string().contains("could not acquire lock")
                    && Instant::now() < deadline =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            result => return result.map_err(|error| explain("open", path, original, error)),
        }
    }
}

/// Removes the snapshots whose names end with `suffix`, and says whether there were any.
fn remove_snapshots(folder: &Path, suffix: &str) -> Result<bool, LedgerError> {
    let mut found = false;
    for entry in fs::read_dir(folder).cannot("read", folder)? {
        let entry = entry.cannot("read", folder)?;
        let name = entry.file_name();
        if name.to_str().is_some_and(|name| name.starts_with("snap.") && name.ends_with(suffix)) {
            fs::remove_file(entry.path()).cannot("remove", &entry.path())?;
            found = true;
        }
    }
    Ok(found)
}

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Calls sled, which meets some damage with a panic. That becomes an error, and is not printed.
fn guarded<T>(call: impl FnOnce() -> sled::Result<T>) -> io::Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                report(panic);
            }
        }));
    });
    IS_GUARDED.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(call));
    IS_GUARDED.set(false);
    match result {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sled::Error::Io(error))) => Err(error),
        _ => Err(io::Error::new(io::ErrorKind::InvalidData, "its files are corrupt")),
    }
}

/// Frames, as a stream of bytes.
struct Bytes {
    db: sled::Db,
    cursor: Cursor,
    buffer: Vec<u8>,
    used: usize,
}

impl Read for Bytes {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.used == self.buffer.len() {
            self.buffer.clear();
            self.used = 0;
            guarded(|| self.cursor.read(&self.db, &mut self.buffer))?;
        }
        let count = (&self.buffer[self.used..]).read(into)?;
        self.used += count;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_reads_the_same_after_sled_has_cloned_it() {
        let error = sled::Error::Io(io::Error::from(rustix::io::Errno::NOSPC));
        let path = Path::new("ledger");
        let told = |error: sled::Error| explain("write", path, path, error.into()).to_string();
        assert_eq!(told(error.clone().clone()), told(error));
    }
}
