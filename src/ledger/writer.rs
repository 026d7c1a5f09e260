//! The one writer, and the readers that it hands out.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::chain::Tree;
use super::{Context, Damage, Fault, LedgerError, Record, Signer, Store, Tip};
use crate::approval::{Entry, Seq};

const MIRROR_SYNC_DELAY: Duration = Duration::from_millis(800);
const CHECKPOINT_DELAY: Duration = Duration::from_millis(2400);
/// The buffer that a rare large commit needed is not kept.
const BUFFER_LEN_KEPT: usize = 256 << 10;

/// The ledger, open for writing.
///
/// [`commit`](Self::commit) entries, call [`do_chores`](Self::do_chores) when
/// [`next_chore`](Self::next_chore) comes, and [`close`](Self::close) it at the end. After any
/// error it refuses everything, and has to be opened again.
pub struct Ledger {
    pub(super) reader: Reader,
    pub(super) mirror: File,
    pub(super) mirror_path: PathBuf,
    pub(super) tip: Tip,
    pub(super) tree: Tree,
    pub(super) signer: Signer,
    pub(super) progress: Progress,
}

/// What a ledger that was just opened starts without.
#[derive(Default)]
pub(super) struct Progress {
    buffer: Vec<u8>,
    sync_due: Option<Instant>,
    checkpoint_due: Option<Instant>,
    has_failed: bool,
}

impl Ledger {
    /// Stores `entries` as one. When this returns they are on disk in sled, and in the mirror.
    pub fn commit(&mut self, entries: &[Entry]) -> Result<(), LedgerError> {
        self.attempt(|ledger| if entries.is_empty() { Ok(()) } else { ledger.append(entries) })
    }

    fn append(&mut self, entries: &[Entry]) -> Result<(), LedgerError> {
        let Progress { buffer, sync_due, checkpoint_due, .. } = &mut self.progress;
        self.tip.encode(entries, buffer)?;
        let store = &self.reader.0.store;
        store.write(buffer)?;
        store.sync()?;
        self.mirror.write_all(buffer).cannot("write", &self.mirror_path)?;
        self.reader.0.committed.store(self.tip.records, Ordering::Release);
        Record::split(buffer, 0).for_each(|record| self.tree.push(&record.hash()));
        buffer.clear();
        buffer.shrink_to(BUFFER_LEN_KEPT);
        sync_due.get_or_insert_with(|| Instant::now() + MIRROR_SYNC_DELAY);
        checkpoint_due.get_or_insert_with(|| Instant::now() + CHECKPOINT_DELAY);
        if self.signer.is_staged() { self.checkpoint() } else { Ok(()) }
    }

    /// When the mirror has to be synced or a checkpoint signed. `None` means that nothing is owed.
    pub fn next_chore(&self) -> Option<Instant> {
        let Progress { sync_due, checkpoint_due, has_failed, .. } = self.progress;
        [sync_due, checkpoint_due].into_iter().flatten().min().filter(|_| !has_failed)
    }

    /// Does the chores whose time has come.
    pub fn do_chores(&mut self) -> Result<(), LedgerError> {
        let is_due = |due: Option<Instant>| due.is_some_and(|due| due <= Instant::now());
        self.attempt(|ledger| match ledger.progress {
            Progress { checkpoint_due, .. } if is_due(checkpoint_due) => ledger.checkpoint(),
            Progress { sync_due, .. } if is_due(sync_due) => ledger.sync_mirror(),
            _ => Ok(()),
        })
    }

    /// Syncs the mirror and signs whatever is not signed yet.
    pub fn close(mut self) -> Result<(), LedgerError> {
        self.attempt(|ledger| {
            ledger.progress.checkpoint_due.map_or(Ok(()), |_| ledger.checkpoint())
        })
    }

    /// A reader for other threads. sled stays open until the last of them is dropped.
    pub fn reader(&self) -> Reader {
        self.reader.clone()
    }

    fn sync_mirror(&mut self) -> Result<(), LedgerError> {
        self.progress.sync_due = None;
        self.mirror.sync_data().cannot("sync", &self.mirror_path)
    }

    pub(super) fn checkpoint(&mut self) -> Result<(), LedgerError> {
        self.sync_mirror()?;
        self.progress.checkpoint_due = None;
        self.signer.publish(self.tip.records, self.tree.root())
    }

    fn attempt(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<(), LedgerError>,
    ) -> Result<(), LedgerError> {
        if std::mem::replace(&mut self.progress.has_failed, true) {
            return Err(LedgerError::Failed);
        }
        work(self)?;
        self.progress.has_failed = false;
        Ok(())
    }
}

/// Reads committed entries, from any thread.
#[derive(Debug, Clone)]
pub struct Reader(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    store: Store,
    /// After a failed write, sled still returns records that are not on disk.
    committed: AtomicU64,
}

impl Reader {
    pub(super) fn new(store: Store, committed: u64) -> Self {
        Self(Arc::new(Shared { store, committed: committed.into() }))
    }

    /// The entry at `seq`, with its details unless they are erased.
    pub fn entry(&self, seq: Seq) -> Result<Entry, LedgerError> {
        if seq >= self.0.committed.load(Ordering::Acquire) {
            return Err(LedgerError::NoRecord(seq));
        }
        let frame = self.0.store.frame(seq)?;
        let damage = |fault| Damage { seq, offset: 0, fault };
        let entry =
            Record::parse(&frame, 0).map_err(damage).and_then(|record| match record.seq() {
                found if found == seq => record.entry(),
                found => Err(damage(Fault::Sequence(found))),
            });
        entry.map_err(|damage| LedgerError::Damaged(format!("in sled, {damage}")))
    }
}
