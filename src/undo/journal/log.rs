//! The files of a journal: a log of records, a numbered file for each large content, and a folder
//! of hard links to installed dependencies.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use crate::undo::gap::Gap;
use crate::undo::node::Node;
use crate::undo::path::RawPath;

pub(super) const LOG: &str = "log";
pub(super) const LINKS: &str = "links";
const SYNC_INTERVAL: Duration = Duration::from_millis(500);
/// A path that is changed again gets another record after this long.
pub(super) const AGAIN_SECONDS: i64 = 30;
/// A record's length and checksum.
const FRAME_BYTES: usize = 8;
/// For more files than this, syncing their whole file system is quicker than syncing each.
const SINGLE_SYNCS_MAX: usize = 32;

/// The order of variants and fields is a stored format.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Record {
    /// Store 2's form of [`Self::Saved`].
    SavedToTheSecond {
        path: RawPath,
        before: Option<Node>,
        content: Content,
        at_seconds: i64,
    },
    /// The command changes a path again, a good while after the last record of it.
    Again {
        path: RawPath,
        at_seconds: i64,
    },
    /// A folder of build output that the command changed.
    Generated(RawPath),
    /// A path as it was when the command first came to change it, and when that had been read.
    Saved {
        path: RawPath,
        before: Option<Node>,
        content: Content,
        at_nanoseconds: i64,
    },
    /// A folder of installed dependencies that the command changed, and whether its card promised
    /// to restore them.
    Dependencies {
        folder: RawPath,
        is_promised: bool,
    },
    Gap(Gap),
    /// No process of the command is left, and no record is missing.
    Closed,
    /// The command renames something that was there before it.
    Moved {
        from: RawPath,
        to: RawPath,
    },
    /// The command's last change to a path was a rename.
    Left {
        path: RawPath,
        placed: Placed,
    },
    /// The command comes to its first change. All that it writes gets a later time. A second such
    /// record puts that earlier, for a file that it had made in scratch space.
    Began {
        at_nanoseconds: i64,
    },
    /// The command's last change to a file was over by then, and it had closed the file.
    Finished {
        path: RawPath,
        placed: Placed,
    },
    /// Something else changed a path while the command was at work on it.
    Shared(RawPath),
    /// The command made a file that looks like a copy of one that it did not change.
    Copied {
        from: RawPath,
        to: RawPath,
    },
}

/// A file that a command left at a path. Its field order is a stored format.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Placed {
    pub file: Node,
    /// When the file was made.
    pub born: Option<SystemTime>,
    pub at_nanoseconds: i64,
}

/// Where a file's content is. The order of variants is a stored format.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) enum Content {
    /// It is no file, or there was no room.
    None,
    /// In the bytes that follow the record.
    Follows,
    /// In the file with this number.
    File(u64),
    /// Where an earlier record has it, for another name of the same file.
    Earlier,
    /// Behind the hard link with this number, for as long as that has the record's size and mtime.
    Link(u64),
}

pub(super) fn content_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(number.to_string())
}

pub(super) fn link_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(LINKS).join(number.to_string())
}

pub(super) fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

/// The writing end. It holds the log's lock for as long as it lives.
#[derive(Debug)]
pub(super) struct Log {
    shared: Arc<Shared>,
    length: u64,
    /// Takes each new content file to the thread that syncs, which ends when this is dropped.
    syncer: Option<(mpsc::Sender<u64>, JoinHandle<io::Result<()>>)>,
}

#[derive(Debug)]
struct Shared {
    folder: PathBuf,
    file: File,
    is_dirty: AtomicBool,
}

impl Log {
    pub(super) fn create(folder: &Path) -> io::Result<Self> {
        let file = create_private(&folder.join(LOG))?;
        file.lock()?;
        let shared = Shared { folder: folder.to_owned(), file, is_dirty: AtomicBool::new(false) };
        Ok(Self { shared: Arc::new(shared), length: 0, syncer: None })
    }

    /// Writes a record and the bytes that follow it. A kill after this loses neither.
    pub(super) fn append(&mut self, record: &Record, bytes: &[u8]) -> io::Result<()> {
        let mut frame = vec![0; FRAME_BYTES];
        bincode::serde::encode_into_std_write(record, &mut frame, bincode::config::standard())
            .map_err(io::Error::other)?;
        frame.write_all(bytes)?;
        let (length, checksum) =
            (frame.len() - FRAME_BYTES, crc32fast::hash(&frame[FRAME_BYTES..]));
        frame[..4].copy_from_slice(&(length as u32).to_le_bytes());
        frame[4..FRAME_BYTES].copy_from_slice(&checksum.to_le_bytes());
        // What a failed write leaves is written over by the next.
        self.shared.file.write_all_at(&frame, self.length)?;
        self.length += frame.len() as u64;
        self.sync_soon(match record {
            Record::Saved { content: Content::File(number), .. } => Some(*number),
            _ => None,
        })
    }

    /// Has the log, and the content file with this number, synced within a second.
    pub(crate) fn sync_soon(&mut self, number: Option<u64>) -> io::Result<()> {
        if self.syncer.is_none() {
            let ((sender, numbers), shared) = (mpsc::channel(), self.shared.clone());
            let thread = std::thread::Builder::new().spawn(move || shared.keep_synced(&numbers))?;
            self.syncer = Some((sender, thread));
        }
        self.shared.is_dirty.store(true, Ordering::Release);
        let Some((sender, thread)) = &self.syncer else { return Ok(()) };
        if thread.is_finished() || number.is_some_and(|number| sender.send(number).is_err()) {
            return Err(io::Error::other("earlier copies could not be synced"));
        }
        Ok(())
    }

    /// Syncs all that was written, and lets go of the lock.
    pub(super) fn close(&mut self) -> io::Result<()> {
        let synced = self.syncer.take().map_or(Ok(()), |(sender, thread)| {
            drop(sender);
            thread.join().unwrap_or_else(|_| Err(io::Error::other("the sync broke off")))
        });
        synced.and(self.shared.file.unlock())
    }
}

impl Shared {
    fn keep_synced(&self, numbers: &mpsc::Receiver<u64>) -> io::Result<()> {
        let (mut is_new, mut is_open) = (true, true);
        while is_open {
            let (due, mut files) = (Instant::now() + SYNC_INTERVAL, Vec::new());
            loop {
                match numbers.recv_timeout(due.saturating_duration_since(Instant::now())) {
                    Ok(number) => files.push(number),
                    Err(ended) => {
                        is_open = ended == RecvTimeoutError::Timeout;
                        break;
                    }
                }
            }
            if self.is_dirty.swap(false, Ordering::Acquire) || !files.is_empty() {
                self.sync(&files, std::mem::take(&mut is_new))?;
            }
        }
        Ok(())
    }

    fn sync(&self, files: &[u64], is_new: bool) -> io::Result<()> {
        if files.len() > SINGLE_SYNCS_MAX {
            return crate::platform::sync_file_system(&self.file);
        }
        let contents = files.iter().map(|number| content_path(&self.folder, *number));
        let folder = (is_new || !files.is_empty()).then(|| self.folder.clone());
        let above = self.folder.parent().filter(|_| is_new).map(Path::to_owned);
        let links = Some(self.folder.join(LINKS)).filter(|links| links.exists());
        let mut others = contents.chain(links).chain(folder).chain(above);
        others.try_for_each(|path| File::open(path)?.sync_all())?;
        self.file.sync_data()
    }
}

/// The reading end.
pub(super) struct Records {
    pub file: File,
    /// Whether the executor may write more.
    pub is_live: bool,
}

impl Records {
    /// It is `None` if the journal in `folder` has no log.
    pub(super) fn open(folder: &Path) -> io::Result<Option<Self>> {
        let file = match File::open(folder.join(LOG)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let is_live = match file.try_lock_shared() {
            Ok(()) => false,
            Err(fs::TryLockError::WouldBlock) => true,
            Err(fs::TryLockError::Error(cause)) => return Err(cause),
        };
        Ok(Some(Self { file, is_live }))
    }

    /// Gives `visit` each whole record, with the bytes that follow it and where those start.
    pub(super) fn each(&self, mut visit: impl FnMut(Record, &[u8], u64)) -> io::Result<()> {
        let (mut reader, mut frame, mut position) = (BufReader::new(&self.file), Vec::new(), 0);
        reader.rewind()?;
        loop {
            frame.clear();
            reader.by_ref().take(FRAME_BYTES as u64).read_to_end(&mut frame)?;
            let (&[length, checksum], []) = frame.as_chunks::<4>() else { return Ok(()) };
            frame.clear();
            reader.by_ref().take(u32::from_le_bytes(length).into()).read_to_end(&mut frame)?;
            if crc32fast::hash(&frame) != u32::from_le_bytes(checksum) {
                return Ok(());
            }
            let encoding = bincode::config::standard().with_limit::<{ 1 << 30 }>();
            let Ok((record, end)) = bincode::serde::decode_from_slice(&frame, encoding) else {
                return Ok(());
            };
            position += FRAME_BYTES as u64;
            visit(record, &frame[end..], position + end as u64);
            position += frame.len() as u64;
        }
    }
}
