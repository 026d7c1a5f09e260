//! The one writer. A commit waits for one sync, of the mirror. All else is a chore, which is done
//! behind it on a thread of its own.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::background::Background;
use super::own_home::OwnHome;
use super::{Chain, Context, LedgerError, Position, Reader, Record, Signer, Snapshot};
use crate::approval::telegram::Telegram;
use crate::approval::{Entry, RequestId, State};

/// Leaves sled the rest of a second to get a commit on disk.
const COPY_DELAY: Duration = Duration::from_millis(500);
const CHECKPOINT_DELAY: Duration = Duration::from_millis(2400);
/// Replaying fewer records than this takes no longer than reading a snapshot.
const SNAPSHOT_RECORDS_MIN: u64 = 1000;
const SNAPSHOT_INTERVAL: Duration = Duration::from_secs(30);
/// With this much for sled, the copy does not wait for its time.
const BACKLOG_LEN_DUE: usize = 2 << 20;
/// With this much, commits wait for it.
const BACKLOG_LEN_MAX: usize = 16 << 20;

/// The ledger, open for writing.
///
/// [`commit`](Self::commit) entries, call [`do_chores`](Self::do_chores) when
/// [`next_chore`](Self::next_chore) comes, and [`close`](Self::close) it at the end. After any
/// error it refuses everything, and has to be opened again.
pub struct Ledger {
    pub(super) own: OwnHome,
    pub(super) reader: Reader,
    pub(super) mirror: File,
    /// After the last commit.
    pub(super) end: Position,
    pub(super) chain: Chain,
    pub(super) telegram: Telegram,
    pub(super) signer: Arc<Signer>,
    pub(super) chores: Chores,
    pub(super) has_failed: bool,
}

/// What is owed, and what is under way.
#[derive(Default)]
pub(super) struct Chores {
    pub copy_due: Option<Instant>,
    pub checkpoint_due: Option<Instant>,
    /// How many records the latest snapshot covers.
    pub snapshot_records: u64,
    /// When this writer last took one.
    pub snapshot_taken: Option<Instant>,
    /// One that is to be saved after the next checkpoint.
    pub snapshot: Option<Snapshot>,
    /// Copies to sled, and then perhaps signs and saves a snapshot.
    pub copy: Background<()>,
    /// Checks the records that the start did not read.
    pub check: Background<()>,
}

impl Ledger {
    /// Stores `entries` as they are, and as one. When this returns they are on disk in the mirror.
    pub fn commit(&mut self, entries: &[Entry]) -> Result<(), LedgerError> {
        self.attempt(|ledger| ledger.append(entries))
    }

    /// Like [`commit`](Self::commit), but a request's content is left out of its record. It is
    /// kept apart while the request waits, and goes with the verdict if the card `was_shown`.
    pub fn commit_decisions(
        &mut self,
        entries: &[Entry],
        was_shown: impl Fn(RequestId) -> bool,
    ) -> Result<(), LedgerError> {
        self.attempt(|ledger| {
            let waiting = ledger.reader.waiting.clone();
            waiting.note_shown(was_shown)?;
            ledger.append(&waiting.take_content(entries)?)?;
            waiting.release(entries)
        })
    }

    fn append(&mut self, entries: &[Entry]) -> Result<(), LedgerError> {
        if entries.is_empty() {
            return Ok(());
        }
        let (mut tip, mut frames) = (self.end.tip, Vec::new());
        tip.encode(entries, &mut frames)?;
        if let Err(cause) = self.mirror.write_all(&frames).and_then(|()| self.mirror.sync_data()) {
            // After a failed sync the next start would read records that are not on the disk.
            let _ = self.mirror.set_len(self.end.offset);
            return Err(cause).cannot("write", &self.own.home.mirror());
        }
        self.own.check()?;
        self.end = Position { offset: self.end.offset + frames.len() as u64, tip };
        let backlog_len = self.reader.push(&frames, tip.records);
        for (record, entry) in Record::split(&frames, 0).zip(entries) {
            let refuse =
                |damage: super::Damage| LedgerError::Unstorable(entry.seq, damage.to_string());
            self.chain.take(&record, &entry.event).map_err(refuse)?;
            self.telegram.apply(entry.at, &entry.event);
        }

        let now = Instant::now();
        self.chores.copy_due.get_or_insert(now + COPY_DELAY);
        self.chores.checkpoint_due.get_or_insert(now + CHECKPOINT_DELAY);
        if backlog_len >= BACKLOG_LEN_DUE {
            self.chores.copy_due = Some(now);
        }
        if backlog_len >= BACKLOG_LEN_MAX {
            self.chores.copy.wait()?;
            self.start_copy(false)?;
        }
        if self.signer.is_staged() { self.checkpoint() } else { Ok(()) }
    }

    /// When to call [`do_chores`](Self::do_chores). `None` means that nothing is owed.
    pub fn next_chore(&self) -> Option<Instant> {
        let Chores { copy_due, checkpoint_due, copy, check, .. } = &self.chores;
        let due = copy.next_look().or([*copy_due, *checkpoint_due].into_iter().flatten().min());
        [due, check.next_look()].into_iter().flatten().min().filter(|_| !self.has_failed)
    }

    /// Starts the chores whose time has come, and fails if an earlier one has.
    pub fn do_chores(&mut self) -> Result<(), LedgerError> {
        let is_due = |due: Option<Instant>| due.is_some_and(|due| due <= Instant::now());
        self.attempt(|ledger| {
            ledger.chores.check.poll()?;
            ledger.chores.copy.poll()?;
            let signs = is_due(ledger.chores.checkpoint_due);
            if ledger.chores.copy.is_running() || !signs && !is_due(ledger.chores.copy_due) {
                return Ok(());
            }
            ledger.start_copy(signs)
        })
    }

    /// Takes a snapshot of `state` if one is due. It is saved with the next checkpoint.
    pub(crate) fn offer_state(&mut self, state: &State) {
        let Chores { snapshot_taken, checkpoint_due, .. } = self.chores;
        if snapshot_taken.is_none_or(|taken| taken.elapsed() >= SNAPSHOT_INTERVAL)
            && checkpoint_due.is_some_and(|due| due <= Instant::now())
        {
            self.take_snapshot(state);
        }
    }

    fn take_snapshot(&mut self, state: &State) {
        let records = self.end.tip.records;
        if state.next_seq == records
            && records >= self.chores.snapshot_records + SNAPSHOT_RECORDS_MIN
        {
            self.chores.snapshot = Some(Snapshot {
                position: self.end,
                chain: self.chain.clone(),
                state: state.clone(),
                telegram: self.telegram.clone(),
            });
            (self.chores.snapshot_records, self.chores.snapshot_taken) =
                (records, Some(Instant::now()));
        }
    }

    /// Gets everything into sled, and signs whatever is not signed yet.
    pub fn close(mut self) -> Result<(), LedgerError> {
        self.attempt(|ledger| {
            ledger.chores.check.poll()?;
            ledger.chores.copy.wait()?;
            let Chores { checkpoint_due, snapshot, .. } = &ledger.chores;
            if checkpoint_due.is_some() || snapshot.is_some() {
                ledger.checkpoint()
            } else {
                Ok(())
            }
        })
    }

    /// Like [`close`](Self::close), and the next start need not replay what `state` stands for.
    pub fn close_with(mut self, state: &State) -> Result<(), LedgerError> {
        self.take_snapshot(state);
        self.close()
    }

    /// A reader for other threads. sled stays open until the last of them is dropped.
    pub fn reader(&self) -> Reader {
        self.reader.clone()
    }

    /// Signs all that is committed, and waits for that.
    pub(super) fn checkpoint(&mut self) -> Result<(), LedgerError> {
        self.chores.copy.wait()?;
        self.start_copy(true)?;
        self.chores.copy.wait().map(drop)
    }

    fn start_copy(&mut self, signs: bool) -> Result<(), LedgerError> {
        let (own, reader, signer) = (self.own.clone(), self.reader.clone(), self.signer.clone());
        let head = signs.then(|| (self.chain.size(), self.chain.root()));
        let snapshot = self.chores.snapshot.take_if(|_| signs);
        self.chores.copy_due = None;
        self.chores.checkpoint_due.take_if(|_| signs);
        self.chores.copy.start("ledger-copy", Duration::from_millis(20), move |_| {
            reader.copy_to_sled()?;
            reader.waiting.sync()?;
            head.map_or(Ok(()), |(size, root)| signer.publish(&own, size, root))?;
            if let Some(Err(error)) = snapshot.map(|snapshot| snapshot.save(&own)) {
                tracing::warn!("the next start will be slower: {error}");
            }
            Ok(())
        })
    }

    pub(super) fn attempt<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, LedgerError>,
    ) -> Result<T, LedgerError> {
        if std::mem::replace(&mut self.has_failed, true) {
            return Err(LedgerError::Failed);
        }
        let result = work(self)?;
        self.has_failed = false;
        Ok(result)
    }
}

impl Drop for Ledger {
    /// What is committed is safe in the mirror, and sled gets it too if it can.
    fn drop(&mut self) {
        if self.chores.copy.wait().is_ok() && !self.chores.copy.has_failed() {
            let _ = self.reader.copy_to_sled();
        }
    }
}
