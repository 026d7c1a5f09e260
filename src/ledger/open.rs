//! Starting up: check both copies, rebuild the state, and complete the copy that is behind.

use std::fs::OpenOptions;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use super::writer::Progress;
use super::{
    Chain, Checkpoint, Context, Damage, End, Header, Ledger, LedgerError, Mirror, Position, Reader,
    Record, Signer, Store, files, scan,
};
use crate::approval::upkeep::{Replica, UpkeepEvent};
use crate::approval::{Draft, Event, State};
use crate::home::Home;

/// About how much goes into one batch when sled is filled from the mirror.
const BATCH_LEN: usize = 128 << 10;

/// A ledger that is ready for its next record.
pub struct Opened {
    /// The writer.
    pub ledger: Ledger,
    /// What its records add up to.
    pub state: State,
    /// What opening it did. The caller records these before anything else.
    pub upkeep: Vec<Draft>,
}

fn damaged<T>(why: impl Into<String>) -> Result<T, LedgerError> {
    Err(LedgerError::Damaged(why.into()))
}

impl Ledger {
    /// Opens the ledger of `home`, or begins one if there never was one. The caller holds the
    /// home's lock. It refuses any doubt that completing one copy from the other does not remove.
    pub fn open(home: &Home) -> Result<Opened, LedgerError> {
        let checkpoints = read_checkpoints(home)?;
        let has_signed = !checkpoints.is_empty() || Signer::key_path(home).exists();
        // The mirror is made first, so sled without it is never the mark of a first start.
        if !has_signed && !home.mirror().exists() && !home.ledger().exists() {
            files::replace(&home.mirror(), &Header::default().encode())?;
        }
        let mirror = open_mirror(&home.mirror())?;
        let store = Store::open(&home.ledger())?;
        let chain = Chain::expecting(checkpoints.iter().map(|(_, checkpoint)| checkpoint));
        let mut survey = Survey::new(chain);
        survey.read(&store, mirror.as_ref())?;

        let signer = match survey.chain.key() {
            Some(key) => Signer::load(home, key)?.map_or_else(
                || damaged(format!("{} is not its key", Signer::key_path(home).display())),
                Ok,
            )?,
            None if has_signed || mirror.is_none() || survey.is_torn => {
                return damaged("neither sled nor the mirror holds its records");
            }
            None => Signer::stage(home)?,
        };
        // A staged key has signed nothing that anybody could rely on.
        if !signer.is_staged() {
            check_checkpoints(home, &survey.chain, &checkpoints)?;
        }
        let upkeep = match survey.chain.size() {
            0 => vec![UpkeepEvent::LedgerCreated(signer.identity().clone())],
            _ => survey.complete(home, &store, mirror.as_ref())?,
        };

        let mirror_path = home.mirror();
        let tip = std::cmp::max_by_key(survey.sled, survey.mirror, |end| end.offset).tip;
        let mut ledger = Self {
            reader: Reader::new(store, tip.records),
            mirror: OpenOptions::new()
                .append(true)
                .open(&mirror_path)
                .cannot("open", &mirror_path)?,
            mirror_path,
            tip,
            tree: survey.chain.tree,
            signer,
            progress: Progress::default(),
        };
        let is_signed = checkpoints.len() == 2
            && checkpoints.iter().all(|(_, checkpoint)| checkpoint.size == tip.records);
        if tip.records > 0 && (!is_signed || ledger.signer.is_staged()) {
            ledger.checkpoint()?;
        }
        let upkeep = upkeep.into_iter().map(|event| Event::Upkeep(event).into()).collect();
        Ok(Opened { ledger, state: survey.state, upkeep })
    }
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

/// What the two copies hold.
struct Survey {
    chain: Chain,
    state: State,
    /// The end of sled's records.
    sled: Position,
    /// The end of the mirror's last whole commit.
    mirror: Position,
    /// Whether bytes follow that commit.
    is_torn: bool,
}

impl Survey {
    fn new(chain: Chain) -> Self {
        let start = Position::START;
        Self { chain, state: State::default(), sled: start, mirror: start, is_torn: false }
    }

    fn take(&mut self, record: &Record<'_>) -> ControlFlow<Option<Damage>> {
        match self.chain.push(record) {
            Ok(event) => {
                self.state.apply(record.seq(), record.at(), &event);
                ControlFlow::Continue(())
            }
            Err(damage) => ControlFlow::Break(Some(damage)),
        }
    }

    /// Replays sled, and then whatever the mirror has beyond it.
    fn read(&mut self, store: &Store, mirror: Option<&Mirror>) -> Result<(), LedgerError> {
        let mut bytes = Compared::new(store.bytes_from(0), mirror);
        let end = scan(&mut bytes, Position::START, |record| self.take(record))
            .map_err(|error| store.explain("read", error))?
            .refuse_newer(store.path())?;
        if let Some(damage) = end.damage {
            return damaged(format!("in sled, {damage}"));
        }
        self.sled = end.position;
        if let Some(mirror) = mirror {
            let agreed = bytes.agreed();
            let End { position, damage } = if agreed == self.sled.offset {
                mirror.scan(self.sled, |record| self.take(record))?
            } else {
                mirror.scan(mirror.start(), |_| ControlFlow::Continue(()))?
            };
            if agreed < self.sled.offset && agreed < position.offset {
                let seq = mirror.find_before(agreed)?.map_or(0, |record| record.seq() + 1);
                return damaged(format!("sled and the mirror differ at record {seq}"));
            }
            // A power cut leaves no sound record after the tear, and none that sled lacks before it.
            if let Some(damage) = damage
                && (damage.seq > self.chain.size() || mirror.find_from(damage.offset)?.is_some())
            {
                return damaged(format!("in the mirror, {damage}"));
            }
            (self.mirror, self.is_torn) = (position, damage.is_some());
        }
        self.chain.unlawful_erasures().next().map_or(Ok(()), |damage| damaged(damage.to_string()))
    }

    /// Makes the copies equal, and says what that took.
    fn complete(
        &self,
        home: &Home,
        store: &Store,
        mirror: Option<&Mirror>,
    ) -> Result<Vec<UpkeepEvent>, LedgerError> {
        let path = home.mirror();
        let (in_sled, in_mirror) = (self.sled.tip.records, self.mirror.tip.records);
        let mut events = Vec::new();
        let mut torn_bytes = 0;
        match mirror {
            None => files::replace(&path, &Header::default().encode())?,
            Some(mirror) if self.is_torn => torn_bytes = cut_off(home, mirror, self.mirror.offset)?,
            Some(_) => {}
        }
        if in_mirror < in_sled || torn_bytes > 0 {
            let mut file = OpenOptions::new().append(true).open(&path).cannot("open", &path)?;
            let mut missing = io::BufReader::with_capacity(BATCH_LEN, store.bytes_from(in_mirror));
            io::copy(&mut missing, &mut file).cannot("write", &path)?;
            file.sync_data().cannot("sync", &path)?;
            let records = in_sled.saturating_sub(in_mirror);
            events.push(UpkeepEvent::CopyCompleted { copy: Replica::Mirror, records, torn_bytes });
        }
        if let Some(mirror) = mirror.filter(|_| in_sled < in_mirror) {
            fill(store, mirror, self.sled)?;
            let records = in_mirror - in_sled;
            events.push(UpkeepEvent::CopyCompleted { copy: Replica::Sled, records, torn_bytes: 0 });
        }
        Ok(events)
    }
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

/// Copies the mirror's records from `from` on into sled.
fn fill(store: &Store, mirror: &Mirror, from: Position) -> Result<(), LedgerError> {
    let mut batch = Vec::new();
    let mut result = Ok(());
    let end = mirror.scan(from, |record| {
        batch.extend_from_slice(record.frame());
        if record.ends_commit() && batch.len() >= BATCH_LEN {
            result = store.write(&batch);
            batch.clear();
        }
        if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(None) }
    })?;
    result?;
    if let Some(damage) = end.damage {
        return damaged(format!("in the mirror, {damage}"));
    }
    store.write(&batch)?;
    store.sync()
}

/// Passes on sled's bytes, and notes how far the mirror holds the same.
pub struct Compared<'a, R> {
    source: R,
    /// The rest of the mirror, until it differs or ends.
    other: Option<Box<dyn Read + Send + 'a>>,
    buffer: Vec<u8>,
    agreed: u64,
}

impl<'a, R: Read> Compared<'a, R> {
    /// Compares `source` with the mirror, from the first record of each.
    pub fn new(source: R, mirror: Option<&'a Mirror>) -> Self {
        let other = mirror.map(|mirror| Box::new(mirror.bytes_from(mirror.start().offset)) as _);
        Self { source, other, buffer: Vec::new(), agreed: Position::START.offset }
    }

    /// The offset up to which the bytes read so far are the mirror's too.
    pub fn agreed(&self) -> u64 {
        self.agreed
    }
}

impl<R: Read> Read for Compared<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(into)?;
        if let Some(other) = &mut self.other {
            self.buffer.clear();
            other.take(count as u64).read_to_end(&mut self.buffer)?;
            if self.buffer == into[..count] {
                self.agreed += count as u64;
            } else {
                let same = self.buffer.iter().zip(&*into).take_while(|(a, b)| a == b).count();
                self.agreed += same as u64;
                self.other = None;
            }
        }
        Ok(count)
    }
}
