//! Reading committed entries, and copying the newest of them into sled.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use super::waiting::Waiting;
use super::{Damage, Fault, LedgerError, Record, Store};
use crate::approval::{Entry, Seq};
use crate::platform;

/// Reads committed entries, from any thread.
#[derive(Debug, Clone)]
pub struct Reader {
    log: Arc<Mutex<Log>>,
    pub(super) waiting: Arc<Waiting>,
}

/// Every committed record is in `store` or in `backlog`.
#[derive(Debug)]
struct Log {
    store: Arc<Store>,
    /// The commits that sled does not have yet: the position of the first record, and the frames.
    backlog: VecDeque<(Seq, Arc<[u8]>)>,
    backlog_len: usize,
    committed: u64,
}

impl Reader {
    pub(super) fn new(store: Store, committed: u64, waiting: Waiting) -> Self {
        let log = Log { store: store.into(), backlog: VecDeque::new(), backlog_len: 0, committed };
        Self { log: Arc::new(log.into()), waiting: waiting.into() }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        platform::lock(&self.log)
    }

    /// The entry at `seq`, with its details unless they are erased. A request that waits has all
    /// its arguments, also those that its record omits.
    pub fn entry(&self, seq: Seq) -> Result<Entry, LedgerError> {
        let frame = self.frame(seq)?;
        let damage = |fault| Damage { seq, offset: 0, fault };
        let entry =
            Record::parse(&frame, 0).map_err(damage).and_then(|record| match record.seq() {
                found if found == seq => record.entry(),
                found => Err(damage(Fault::Sequence(found))),
            });
        let entry = entry.map_err(|damage| LedgerError::Damaged(format!("in sled, {damage}")))?;
        self.waiting.complete(entry)
    }

    fn frame(&self, seq: Seq) -> Result<Vec<u8>, LedgerError> {
        let log = self.log();
        if seq >= log.committed {
            return Err(LedgerError::NoRecord(seq));
        }
        let later = log.backlog.partition_point(|(first, _)| *first <= seq);
        let commit = later.checked_sub(1).map(|index| log.backlog[index].1.clone());
        let store = log.store.clone();
        drop(log);
        let Some(frames) = commit else { return store.frame(seq) };
        let record = Record::split(&frames, 0).find(|record| record.seq() == seq);
        Ok(record.ok_or(LedgerError::NoRecord(seq))?.frame().to_vec())
    }

    /// Takes a commit that is on disk in the mirror, after which there are `committed` records.
    /// Gives the number of bytes that sled now lacks.
    pub(super) fn push(&self, frames: &[u8], committed: u64) -> usize {
        let (frames, mut log) = (Arc::<[u8]>::from(frames), self.log());
        let first = std::mem::replace(&mut log.committed, committed);
        log.backlog_len += frames.len();
        log.backlog.push_back((first, frames));
        log.backlog_len
    }

    /// Puts all that is committed on disk in sled. One thread at a time may do this.
    pub(super) fn copy_to_sled(&self) -> Result<(), LedgerError> {
        let (store, commits) = {
            let log = self.log();
            (log.store.clone(), log.backlog.clone())
        };
        if commits.is_empty() {
            return Ok(());
        }
        let mut filler = store.filler();
        commits.iter().try_for_each(|(_, frames)| filler.add(frames, true))?;
        filler.finish()?;
        let mut log = self.log();
        log.backlog.drain(..commits.len());
        log.backlog_len -= commits.iter().map(|(_, frames)| frames.len()).sum::<usize>();
        Ok(())
    }

    pub(super) fn store(&self) -> Arc<Store> {
        self.log().store.clone()
    }

    /// Goes on with another sled, which holds all that is committed.
    pub(super) fn replace_store(&self, store: Store) {
        let mut log = self.log();
        (log.backlog, log.backlog_len) = Default::default();
        let old = std::mem::replace(&mut log.store, store.into());
        drop(log);
        drop(old);
    }
}
