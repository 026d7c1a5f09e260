//! Writing a home's mirror anew, with events of the tool's own at its end.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use myclaw::approval::{Command, Event, Machine, Moment, State};
use myclaw::home::Home;
use myclaw::ledger::{
    Context, Header, Ledger, LedgerError, Opened, Position, Record, Signer, Snapshot, Tip, files,
};
use myclaw::text::count;

use crate::progress::Progress;
use crate::sled_copy::SCRATCH_PREFIX;

/// A new mirror that is not in place yet.
pub(crate) struct Rewrite<'a> {
    home: &'a Home,
    path: PathBuf,
    file: BufWriter<File>,
    tip: Tip,
    state: State,
    buffer: Vec<u8>,
}

/// Where sled goes for the moment in which it is being deleted.
pub(crate) fn discarded_sled(home: &Home) -> PathBuf {
    home.ledger().with_added_extension("discarded")
}

impl<'a> Rewrite<'a> {
    /// Begins one, and clears away what an interrupted tool left.
    pub(crate) fn begin(home: &'a Home) -> Result<Self, LedgerError> {
        let folder = home.state_dir();
        for entry in fs::read_dir(folder).cannot("read", folder)? {
            let entry = entry.cannot("read", folder)?;
            let is_scratch = entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX);
            if is_scratch || entry.path() == discarded_sled(home) {
                fs::remove_dir_all(entry.path()).cannot("remove", &entry.path())?;
            }
        }
        let path = home.mirror().with_added_extension("new");
        let mut file = BufWriter::with_capacity(1 << 18, files::create(&path)?);
        file.write_all(&Header::default().encode()).cannot("write", &path)?;
        Ok(Self {
            home,
            path,
            file,
            tip: Tip::default(),
            state: State::default(),
            buffer: Vec::new(),
        })
    }

    /// Adds the next record, with its details or without.
    pub(crate) fn push(
        &mut self,
        record: &Record<'_>,
        event: &Event,
        erase: bool,
    ) -> anyhow::Result<()> {
        anyhow::ensure!(Position::before(record).tip == self.tip, "its records changed meanwhile");
        self.state.apply(record.seq(), record.at(), event);
        self.tip = Position::after(record).tip;
        self.buffer.clear();
        if erase {
            record.write_erased(&mut self.buffer);
        }
        let frame = if erase { &self.buffer } else { record.frame() };
        Ok(self.file.write_all(frame).cannot("write", &self.path)?)
    }

    /// Adds the events that `conclude` records, as one commit, and syncs the file.
    pub(crate) fn finish(
        mut self,
        conclude: impl FnOnce(&mut Machine, Moment) -> anyhow::Result<()>,
    ) -> anyhow::Result<Written<'a>> {
        let boot = myclaw::home::boot()?;
        let state = std::mem::take(&mut self.state);
        let now = state.resume(chrono::Utc::now().into(), boot);
        let is_new_boot = state.boot.is_some_and(|(last, _)| last.boot_id != boot.boot_id);
        let mut machine = Machine::new(state);
        conclude(&mut machine, now)?;
        // Without it, the next daemon would take this record's time for a clock that was set back.
        if is_new_boot {
            machine.record(Event::DaemonStarted(boot), now);
        }
        self.buffer.clear();
        self.tip.encode(&machine.take(), &mut self.buffer)?;
        let written = self.file.write_all(&self.buffer).and_then(|()| self.file.flush());
        written.and_then(|()| self.file.get_ref().sync_all()).cannot("write", &self.path)?;
        Ok(Written { home: self.home, path: std::mem::take(&mut self.path) })
    }
}

impl Drop for Rewrite<'_> {
    fn drop(&mut self) {
        // Once it is finished, the path is empty.
        let _ = fs::remove_file(&self.path);
    }
}

/// A whole new mirror that is on disk beside the old one.
#[must_use]
pub(crate) struct Written<'a> {
    home: &'a Home,
    path: PathBuf,
}

impl Written<'_> {
    /// Makes it the home's mirror.
    pub(crate) fn put_in_place(self) -> Result<(), LedgerError> {
        files::rename(&self.path, &self.home.mirror())
    }

    /// Makes it the home's mirror, and moves `damaged` into a new folder, which it returns. Those
    /// files stay in place until the new mirror is, since it may have been made from them.
    pub(crate) fn replace(
        self,
        damaged: &[PathBuf],
        occasion: &str,
    ) -> anyhow::Result<Option<PathBuf>> {
        let mirror = self.home.mirror();
        let present: Vec<_> =
            damaged.iter().filter(|path| path.symlink_metadata().is_ok()).collect();
        if present.is_empty() {
            return Ok(self.put_in_place().map(|()| None)?);
        }
        let folder = files::new_set_aside(self.home, occasion)?;
        let aside = |path: &Path| folder.join(path.file_name().unwrap_or_default());
        if present.contains(&&mirror) {
            fs::hard_link(&mirror, aside(&mirror))
                .or_else(|_| fs::copy(&mirror, aside(&mirror)).map(drop))
                .cannot("set aside", &mirror)?;
            files::sync(&aside(&mirror))?;
            files::sync(&folder)?;
        }
        self.put_in_place()?;
        for path in present.into_iter().filter(|path| **path != mirror) {
            files::rename(path, &aside(path))?;
        }
        Ok(Some(folder))
    }
}

/// Fills sled from the mirror, signs, and takes a new snapshot.
pub(crate) fn reopen(home: &Home) -> Result<(), LedgerError> {
    let _spinner = Progress::spinner("Writing sled");
    Snapshot::discard(home)?;
    let Opened { ledger, state, .. } = Ledger::open(home)?;
    ledger.close_with(&state)
}

/// The key and what it signed.
pub(crate) fn signing_files(home: &Home) -> Vec<PathBuf> {
    Signer::checkpoint_paths(home).into_iter().chain([Signer::key_path(home)]).collect()
}

/// Ends every batch and pending request, since what ended them may be lost, and says so.
pub(crate) fn distrust(machine: &mut Machine, now: Moment) -> anyhow::Result<String> {
    machine.run(&Command::Tick, now)?;
    let state = machine.state();
    let batches = count(state.batches.iter().len(), "batch");
    let requests = count(state.pending.len(), "pending request");
    machine.run(&Command::Distrust, now)?;
    Ok(format!(
        "A revocation or a denial may be missing, so what was open has ended: {batches} and \
         {requests}. Check `myclaw autonomy`, and pair again if you use Telegram."
    ))
}

/// What an owner has to know about a new origin.
pub(crate) fn announce(signer: &Signer) -> [String; 2] {
    [
        "The ledger goes on under a new origin with a new signing key, so that no key signs two \
         histories. Give whoever verifies it the new key:"
            .to_owned(),
        signer.identity().key.clone(),
    ]
}
