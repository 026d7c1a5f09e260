//! Keeping the index up with the file: its tail first, then all of it, then whatever is appended.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use myclaw::ledger::{LedgerError, Mirror, Position};

use super::Job;
use crate::index::{Index, Row};

/// How much of the file is read at a time on the thread that takes keys.
const STEP_BYTES: u64 = 512 << 10;
/// How often the file is looked at. Each new record has the figures added up again.
const LOOK_INTERVAL: Duration = Duration::from_millis(150);

/// What became of the index.
#[derive(Debug)]
pub(crate) enum Change {
    /// The rows from this one on may be new.
    Grew(Row),
    /// The index of the whole file took the place of this one of its tail.
    Loaded(Arc<Index>),
    /// A file has been opened at the path: the first, or one that took another's place.
    Opened { is_replacement: bool },
}

/// The ledger at one path.
#[derive(Debug)]
pub(crate) struct Feed {
    pub path: PathBuf,
    pub index: Arc<Index>,
    /// Why the file cannot be read just now.
    pub trouble: Option<String>,
    loading: Option<Job<Result<Index, LedgerError>>>,
    /// The size of the file when its end was last reached.
    size_read: Option<u64>,
    looked: Instant,
}

impl Feed {
    /// Reads the file's tail, and starts on the rest. A missing file is waited for.
    pub(crate) fn open(path: PathBuf) -> Result<Self, LedgerError> {
        let (index, looked) = (Arc::default(), Instant::now());
        let mut feed = Self { path, index, trouble: None, loading: None, size_read: None, looked };
        feed.reopen()?;
        Ok(feed)
    }

    /// How far the whole file has been read, while that is under way.
    pub(crate) fn percent(&self) -> Option<u8> {
        self.loading.as_ref().map(Job::percent)
    }

    /// Whether there are records that it knows of and has not taken in.
    pub(crate) fn is_behind(&self) -> bool {
        let is_unread = self.index.mirror.is_some() && self.size_read.is_none();
        (is_unread || self.index.is_tail) && self.trouble.is_none()
    }

    /// Whether the open file is the one at `path`, by whatever name.
    pub(crate) fn is_at(&self, path: &Path) -> bool {
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let is_current = self.index.mirror.as_ref().is_none_or(|mirror| !mirror.is_replaced());
        is_current && identity(path).is_some_and(|file| Some(file) == identity(&self.path))
    }

    /// Does a bounded amount of catching up.
    pub(crate) fn poll(&mut self) -> Option<Change> {
        if !self.is_behind() && self.looked.elapsed() < LOOK_INTERVAL {
            return None;
        }
        self.looked = Instant::now();
        let result = self.advance();
        self.trouble = result.as_ref().err().map(LedgerError::to_string);
        result.ok()?
    }

    fn advance(&mut self) -> Result<Option<Change>, LedgerError> {
        let Some(mirror) = self.index.mirror.clone() else {
            return Ok(self.reopen()?.then_some(Change::Opened { is_replacement: false }));
        };
        let size = mirror.size()?;
        if mirror.is_replaced() || self.index.len() > 0 && size < self.index.end_offset() {
            return Ok(self.reopen()?.then_some(Change::Opened { is_replacement: true }));
        }
        if let Some(loaded) = Job::finish(&mut self.loading) {
            self.size_read = None;
            return Ok(Some(Change::Loaded(std::mem::replace(&mut self.index, loaded?.into()))));
        }
        if self.index.is_tail && self.loading.is_none() {
            self.load(mirror);
        }
        if self.size_read == Some(size) {
            return Ok(None);
        }
        self.size_read = None;
        let Some(index) = Arc::get_mut(&mut self.index) else { return Ok(None) };
        let first = index.last();
        if index.extend_by(STEP_BYTES)? {
            self.size_read = Some(size);
        }
        Ok(Some(Change::Grew(first)))
    }

    /// Starts afresh with what is at the path, and says whether anything is.
    fn reopen(&mut self) -> Result<bool, LedgerError> {
        let mirror = match Mirror::open(&self.path) {
            Err(LedgerError::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => {
                return Ok(false);
            }
            opened => Arc::new(opened?),
        };
        let size = mirror.size()?;
        let tail = mirror.find_before(size.saturating_sub(STEP_BYTES))?;
        let from = tail.map_or(mirror.start(), |record| Position::before(&record));
        let mut index = Index::new(mirror, from);
        let is_at_end = index.extend(|offset| offset < size)?;
        (self.index, self.loading) = (index.into(), None);
        self.size_read = is_at_end.then_some(size);
        Ok(true)
    }

    fn load(&mut self, mirror: Arc<Mirror>) {
        self.loading = Some(Job::spawn(move |progress| {
            let (size, mut index) = (mirror.size()?, Index::from_start(mirror));
            index.extend(|offset| progress.report(offset, size))?;
            Ok(index)
        }));
    }
}
