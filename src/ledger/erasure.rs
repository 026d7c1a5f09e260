//! Erasing old details while the ledger is in use.
//!
//! Neither copy can forget bytes in place, so both are written anew in the background. The writer
//! then records `redacted`, adds what was committed meanwhile, and puts the new copies in place.

use std::fs;
use std::io::{self, BufWriter, Read, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::background::{Background, Cancel};
use super::open::append_to;
use super::own_home::OwnHome;
use super::survey::damaged;
use super::{
    Context, Header, Ledger, LedgerError, Mirror, Position, Record, Snapshot, Store, files,
};
use crate::approval::undo::CopyState;
use crate::approval::upkeep::UpkeepEvent;
use crate::approval::{Event, Millis, Moment, Seq, State};
use crate::home::Home;

/// Keeps a `redacted` event far below the limit on a record.
const RUNS_PER_EVENT_MAX: usize = 50_000;

/// The records whose details are erased, as `redacted` events name them.
#[derive(Debug, Default)]
pub struct Runs {
    runs: Vec<(Seq, Seq)>,
    is_in_run: bool,
}

impl Runs {
    /// Takes in the next record. A run goes on across records that have nothing to erase.
    pub fn take(&mut self, record: &Record<'_>, is_erased: bool) {
        match self.runs.last_mut() {
            Some((_, last)) if is_erased && self.is_in_run => *last = record.seq(),
            _ if is_erased => self.runs.push((record.seq(), record.seq())),
            _ => {}
        }
        self.is_in_run = is_erased || self.is_in_run && record.details_json().is_none();
    }

    /// The events that record the erasure.
    pub fn events(&self) -> impl Iterator<Item = Event> {
        let event = |runs: &[_]| Event::Upkeep(UpkeepEvent::Redacted { records: runs.to_vec() });
        self.runs.chunks(RUNS_PER_EVENT_MAX).map(event)
    }
}

impl FromIterator<(Seq, Seq)> for Runs {
    fn from_iter<Pairs: IntoIterator<Item = (Seq, Seq)>>(runs: Pairs) -> Self {
        Self { runs: runs.into_iter().collect(), is_in_run: false }
    }
}

/// The new mirror and the new sled before they are in place, and the old sled afterwards.
fn staged_paths(home: &Home) -> [PathBuf; 3] {
    let [new_sled, old_sled] =
        ["new", "discarded"].map(|end| home.ledger().with_added_extension(end));
    [home.mirror().with_added_extension("new"), new_sled, old_sled]
}

/// Removes what an interrupted erasure left.
pub(super) fn remove_leftovers(home: &Home) -> Result<(), LedgerError> {
    for path in staged_paths(home) {
        let removed =
            if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
        files::optional(removed).cannot("remove", &path)?;
    }
    Ok(())
}

/// Both copies, written anew up to some record.
pub struct Erasure {
    /// What they lack. Commit its events, and then call [`Ledger::put_in_place`].
    pub runs: Runs,
    store: Store,
    /// Where that record ends in the old mirror.
    old_offset: u64,
    /// And in the new one.
    end: Position,
}

/// Looks for old details from time to time, and has them erased.
#[derive(Default)]
pub struct Eraser {
    /// It gives nothing if no details are overdue.
    work: Background<Option<Erasure>>,
    /// The setting at the last look, and when that was.
    looked: Option<(Millis, Instant)>,
}

/// How long details may outstay `keep`, so that the ledger is not written anew for each record.
fn slack(keep: Millis) -> Millis {
    Millis(keep.0 / 10).clamp(Millis::seconds(1), Millis::minutes(12 * 60))
}

impl Eraser {
    /// When to call [`do_chores`](Self::do_chores), if details are kept for `keep`.
    pub fn next_chore(&self, keep: Option<Millis>) -> Option<Instant> {
        self.work.next_look().or_else(|| {
            let (keep, interval) = keep.map(|keep| (keep, slack(keep).min(Millis::minutes(60))))?;
            let looked = self.looked.filter(|(setting, _)| *setting == keep);
            Some(looked.map_or_else(Instant::now, |(_, at)| at + Duration::from(interval)))
        })
    }

    /// Starts a look at the ledger, or gives what the last one has made ready. A failure costs
    /// nothing but that attempt.
    pub fn do_chores(
        &mut self,
        ledger: &Ledger,
        keep: Option<Millis>,
        state: &State,
        now: Moment,
    ) -> Result<Option<Erasure>, LedgerError> {
        if let Some(keep) = keep.filter(|_| !self.work.is_running()) {
            self.looked = Some((keep, Instant::now()));
            let task =
                Task { own: ledger.own.clone(), end: ledger.end, keep, state: state.clone(), now };
            self.work.start("ledger-erase", Duration::from_millis(100), move |cancel| {
                task.run(&cancel)
            })?;
        }
        Ok(self.work.poll()?.flatten())
    }
}

/// One look at the records before `end`.
struct Task {
    own: OwnHome,
    end: Position,
    keep: Millis,
    state: State,
    now: Moment,
}

impl Task {
    /// By the slower clock, so that setting one erases nothing early.
    fn age(&self, record: &Record<'_>) -> Millis {
        self.now.since(record.at()).min(self.now.wall.since(record.at().wall))
    }

    /// A card and an undo need their details, however old those are.
    fn is_erasable(&self, record: &Record<'_>) -> bool {
        let is_needed = |request_id| {
            let case = self.state.history.case(request_id);
            case.is_some_and(|case| {
                case.ending().is_none() || case.action().copy == CopyState::Held
            }) || self.state.undo.processes(request_id).is_some()
        };
        record.details_json().is_some()
            && self.age(record) >= self.keep
            && record.event().is_ok_and(|event| !event.request_id().is_some_and(is_needed))
    }

    fn run(&self, cancel: &Cancel) -> Result<Option<Erasure>, LedgerError> {
        let mirror = Mirror::open(&self.own.home.mirror())?;
        let overdue = Millis(self.keep.0.saturating_add(slack(self.keep).0));
        let mut is_due = false;
        mirror.scan(mirror.start(), |record| {
            if record.offset() >= self.end.offset || self.age(record) < overdue || cancel.is_set() {
                return ControlFlow::Break(None);
            }
            is_due = self.is_erasable(record);
            if is_due { ControlFlow::Break(None) } else { ControlFlow::Continue(()) }
        })?;
        if !is_due {
            return Ok(None);
        }
        self.check_room()?;
        let erasure = self.rewrite(&mirror, cancel).inspect_err(|_| {
            let _ = self.own.check().and_then(|()| remove_leftovers(&self.own.home));
        })?;
        Ok(Some(erasure))
    }

    /// Filling the disk would end the daemon.
    fn check_room(&self) -> Result<(), LedgerError> {
        let folder = self.own.home.state_dir();
        let disk = rustix::fs::statvfs(folder).map_err(io::Error::from).cannot("read", folder)?;
        if disk.f_bavail.saturating_mul(disk.f_frsize) < self.end.offset * 4 {
            return Err(io::ErrorKind::StorageFull.into())
                .cannot("write the ledger anew in", folder);
        }
        Ok(())
    }

    fn rewrite(&self, mirror: &Mirror, cancel: &Cancel) -> Result<Erasure, LedgerError> {
        let [path, sled, _] = staged_paths(&self.own.home);
        self.own.check()?;
        remove_leftovers(&self.own.home)?;
        let mut file = BufWriter::with_capacity(1 << 18, files::create(&path)?);
        let store = Store::open(&sled)?;
        let mut filler = store.filler();
        let (mut runs, mut frame, mut offset) = (Runs::default(), Vec::new(), Header::LIVE_LEN);
        let mut result = file.write_all(&Header::default().encode()).cannot("write", &path);
        let end = mirror.scan(mirror.start(), |record| {
            if record.offset() >= self.end.offset || cancel.is_set() || result.is_err() {
                return ControlFlow::Break(None);
            }
            let is_erased = self.is_erasable(record);
            runs.take(record, is_erased);
            frame.clear();
            if is_erased {
                record.write_erased(&mut frame)
            } else {
                frame.extend(record.frame())
            }
            offset += frame.len() as u64;
            result = file
                .write_all(&frame)
                .cannot("write", &path)
                .and_then(|()| filler.add(&frame, record.ends_commit()));
            ControlFlow::Continue(())
        })?;
        result?;
        if end.position != self.end {
            return damaged(format!(
                "the mirror cannot be read past record {}",
                end.position.tip.records
            ));
        }
        file.flush().and_then(|()| file.get_ref().sync_all()).cannot("write", &path)?;
        filler.finish()?;
        Ok(Erasure {
            runs,
            store,
            old_offset: self.end.offset,
            end: Position { offset, ..self.end },
        })
    }
}

impl Ledger {
    /// Goes on with the copies of `erasure`, whose events have been committed, and deletes the old.
    pub fn put_in_place(&mut self, erasure: Erasure) -> Result<(), LedgerError> {
        self.attempt(|ledger| {
            let Erasure { store, old_offset, end, .. } = erasure;
            let own = ledger.own.clone();
            let [path, new_sled, old_sled] = staged_paths(&own.home);
            ledger.chores.copy.wait()?;
            own.check()?;
            let (old, mut file) = (Mirror::open(&own.home.mirror())?, append_to(&path)?);
            let added = ledger.end.offset - old_offset;
            io::copy(&mut old.bytes_from(old_offset).take(added), &mut file)
                .cannot("write", &path)?;
            file.sync_data().cannot("sync", &path)?;
            store.fill(&Mirror::open(&path)?, end)?;

            // A crash in between leaves a whole mirror and no sled, which the next start fills.
            Snapshot::discard(&own.home)?;
            own.rename(&own.home.ledger(), &old_sled)?;
            own.replace_mirror(&path, &file)?;
            own.rename(&new_sled, &own.home.ledger())?;
            ledger.reader.replace_store(store.moved(own.home.ledger()));
            (ledger.mirror, ledger.end.offset) = (file, end.offset + added);
            let chores = &mut ledger.chores;
            (chores.snapshot, chores.snapshot_records, chores.snapshot_taken) = Default::default();
            remove_leftovers(&own.home)
        })
    }
}
