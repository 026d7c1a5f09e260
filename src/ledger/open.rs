//! Starting up: check both copies, rebuild the state, and complete the copy that is behind.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::own_home::OwnHome;
use super::survey::{Survey, check_up_to, damaged};
use super::waiting::Waiting;
use super::writer::Chores;
use super::{
    Chain, Checkpoint, Context, Header, Ledger, LedgerError, Mirror, Reader, Signer, Snapshot,
    Store, erasure, files,
};
use crate::approval::telegram::Telegram;
use crate::approval::upkeep::{Replica, UpkeepEvent};
use crate::approval::{Draft, Event, State};
use crate::home::Home;

/// The request that started the daemon is served before the old records are checked.
const CHECK_DELAY: Duration = Duration::from_millis(500);

/// A ledger that is ready for its next record.
pub struct Opened {
    /// The writer.
    pub ledger: Ledger,
    /// What its records add up to for the rules.
    pub state: State,
    /// What they add up to for the Telegram channel.
    pub telegram: Telegram,
    /// What opening it did. The caller records these before anything else.
    pub upkeep: Vec<Draft>,
}

impl Ledger {
    /// Opens the ledger of `home`, or begins one if there never was one. The caller holds the
    /// home's lock. It refuses any doubt that completing one copy from the other does not remove.
    ///
    /// The records that a [`Snapshot`] covers are checked afterwards, as a chore.
    pub fn open(home: &Home) -> Result<Opened, LedgerError> {
        let checkpoints = read_checkpoints(home)?;
        let has_signed = !checkpoints.is_empty() || Signer::key_path(home).exists();
        // The mirror is made first, so sled without it is never the mark of a first start.
        if !has_signed && !home.mirror().exists() && !home.ledger().exists() {
            files::replace(&home.mirror(), &Header::default().encode())?;
        }
        let mirror = open_mirror(&home.mirror())?;
        let store = Store::open(&home.ledger())?;
        let survey = survey(home, &store, mirror.as_ref(), &checkpoints)?;
        let chain = &survey.sum.chain;

        let signer = match chain.key() {
            Some(key) => Signer::load(home, key)?.map_or_else(
                || damaged(format!("{} is not its key", Signer::key_path(home).display())),
                Ok,
            )?,
            // Only a first start that stopped in its first commit leaves a staged key and a tear.
            None if has_signed
                || mirror.is_none()
                || survey.is_torn && !Signer::staged_path(home).exists() =>
            {
                return damaged("neither sled nor the mirror holds its records");
            }
            None => Signer::stage(home)?,
        };
        // A staged key has signed nothing that anybody could rely on.
        if !signer.is_staged() {
            check_checkpoints(home, chain, &checkpoints)?;
        }
        let completions = complete(&survey, home, &store, mirror.as_ref())?;
        let upkeep = match chain.size() {
            0 => vec![UpkeepEvent::LedgerCreated(signer.identity().clone())],
            _ => completions,
        };
        erasure::remove_leftovers(home)?;

        let Snapshot { position: end, chain, state, telegram } = survey.sum;
        let appender = append_to(&home.mirror())?;
        let own = OwnHome::new(home, &appender)?;
        let mut ledger = Self {
            reader: Reader::new(store, end.tip.records, Waiting::open(&own, &state)?),
            own,
            mirror: appender,
            end,
            chain,
            telegram: telegram.clone(),
            signer: signer.into(),
            chores: Chores { snapshot_records: survey.start.tip.records, ..Chores::default() },
            has_failed: false,
        };
        let is_signed = checkpoints.len() == 2
            && checkpoints.iter().all(|(_, checkpoint)| checkpoint.size == end.tip.records);
        if end.tip.records > 0 && (!is_signed || ledger.signer.is_staged()) {
            // What a killed writer left may still be only in the page cache.
            ledger.mirror.sync_data().cannot("sync", &home.mirror())?;
            ledger.checkpoint()?;
        }
        if let Some(mirror) = mirror.filter(|_| survey.start.tip.records > 0) {
            ledger.start_check(mirror)?;
        }
        let upkeep = upkeep.into_iter().map(|event| Event::Upkeep(event).into()).collect();
        Ok(Opened { ledger, state, telegram, upkeep })
    }

    fn start_check(&mut self, mirror: Mirror) -> Result<(), LedgerError> {
        let (own, store, end) = (self.own.clone(), self.reader.store(), self.end);
        self.chores.check.start("ledger-check", Duration::from_millis(250), move |cancel| {
            cancel.sleep(CHECK_DELAY);
            // Without its snapshot the next start meets the damage, and serves nothing.
            check_up_to(end, &store, &mirror, &cancel).inspect_err(|_| {
                let _ = own.check().and_then(|()| Snapshot::discard(&own.home));
            })
        })
    }
}

/// Reads on from the home's snapshot. If that leaves any doubt, it reads every record.
fn survey(
    home: &Home,
    store: &Store,
    mirror: Option<&Mirror>,
    checkpoints: &[(PathBuf, Checkpoint)],
) -> Result<Survey, LedgerError> {
    let read = |mut sum: Snapshot| {
        sum.chain.expect(checkpoints.iter().map(|(_, checkpoint)| checkpoint));
        Survey::read(sum, store, mirror)
    };
    let from_snapshot = || {
        let snapshot = Snapshot::load(home, mirror?)?;
        let last = mirror?.find_before(snapshot.position.offset).ok()??;
        (store.frame(last.seq()).ok()? == last.frame()).then_some(())?;
        let survey = read(snapshot).ok()?;
        check_checkpoints(home, &survey.sum.chain, checkpoints).ok().map(|()| survey)
    };
    from_snapshot().map_or_else(|| read(Snapshot::empty()), Ok)
}

pub(super) fn append_to(path: &Path) -> Result<File, LedgerError> {
    OpenOptions::new().append(true).open(path).cannot("open", path)
}

fn read_checkpoints(home: &Home) -> Result<Vec<(PathBuf, Checkpoint)>, LedgerError> {
    let mut checkpoints = Vec::new();
    for path in Signer::checkpoint_paths(home) {
        match files::read_text(&path)?.map(|text| Checkpoint::parse(&text)) {
            Some(Some(checkpoint)) => checkpoints.push((path, checkpoint)),
            Some(None) => return damaged(format!("{} is not a checkpoint", path.display())),
            None => {}
        }
    }
    Ok(checkpoints)
}

fn check_checkpoints(
    home: &Home,
    chain: &Chain,
    checkpoints: &[(PathBuf, Checkpoint)],
) -> Result<(), LedgerError> {
    for (path, checkpoint) in checkpoints {
        if let Err(mismatch) = chain.extends(checkpoint) {
            return damaged(format!("the checkpoint in {} {mismatch}", path.display()));
        }
    }
    let origin = chain.key().map(|key| key.origin());
    if checkpoints.iter().any(|(_, checkpoint)| Some(&*checkpoint.origin) == origin) {
        return Ok(());
    }
    let path = home.checkpoint();
    damaged(format!("its checkpoint is gone from {}, so its end is in doubt", path.display()))
}

/// The home's mirror. One that ends inside its header holds nothing, and counts as missing.
fn open_mirror(path: &Path) -> Result<Option<Mirror>, LedgerError> {
    if !path.try_exists().cannot("open", path)? {
        return Ok(None);
    }
    let mirror = Mirror::open(path)?;
    match mirror.header() {
        Some(header) if *header == Header::default() => Ok(Some(mirror)),
        Some(_) => damaged(format!("{} is an export, not the home's own mirror", path.display())),
        None if Header::default().encode().starts_with(&mirror.read(0, 64)?) => Ok(None),
        None => damaged(format!("{} does not begin as a mirror does", path.display())),
    }
}

/// Makes the copies equal, and says what that took.
fn complete(
    survey: &Survey,
    home: &Home,
    store: &Store,
    mirror: Option<&Mirror>,
) -> Result<Vec<UpkeepEvent>, LedgerError> {
    let path = home.mirror();
    let (in_sled, in_mirror) = (survey.sled.tip.records, survey.mirror.tip.records);
    let mut events = Vec::new();
    let mut torn_bytes = 0;
    match mirror {
        None => files::replace(&path, &Header::default().encode())?,
        Some(mirror) if survey.is_torn => torn_bytes = cut_off(home, mirror, survey.mirror.offset)?,
        Some(_) => {}
    }
    if in_mirror < in_sled || torn_bytes > 0 {
        let mut file = append_to(&path)?;
        let mut missing = io::BufReader::with_capacity(1 << 17, store.bytes_from(in_mirror));
        io::copy(&mut missing, &mut file).cannot("write", &path)?;
        file.sync_data().cannot("sync", &path)?;
        let records = in_sled.saturating_sub(in_mirror);
        events.push(UpkeepEvent::CopyCompleted { copy: Replica::Mirror, records, torn_bytes });
    }
    if let Some(mirror) = mirror.filter(|_| in_sled < in_mirror) {
        store.fill(mirror, survey.sled)?;
        let records = in_mirror - in_sled;
        events.push(UpkeepEvent::CopyCompleted { copy: Replica::Sled, records, torn_bytes: 0 });
    }
    Ok(events)
}

/// Moves what the mirror holds from `offset` on into a file of its own, and gives its length.
fn cut_off(home: &Home, mirror: &Mirror, offset: u64) -> Result<u64, LedgerError> {
    let aside = files::new_set_aside(home, "torn")?.join("ledger.mirror.end");
    let mut file = files::create(&aside)?;
    let length = io::copy(&mut mirror.bytes_from(offset), &mut file).cannot("write", &aside)?;
    files::sync(&aside)?;
    files::sync_parent(&aside)?;
    let file = OpenOptions::new().write(true).open(mirror.path());
    file.and_then(|file| file.set_len(offset)).cannot("shorten", mirror.path())?;
    Ok(length)
}
