//! The projections as they stood at one record, so that a start replays only what came after.
//!
//! It is a cache. One that is missing, altered, or from another ledger or build is not used.
//!
//! ```text
//! file = pages of the history | head | length of the head, 8 bytes | keyed hash of the head
//! head = the projections without those pages, and the place and hash of each page
//! ```

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use bincode::config::legacy;
use serde::{Deserialize, Serialize};

use super::own_home::OwnHome;
use super::{
    Chain, Context, Damage, Hash, LedgerError, Mirror, Position, Record, Signer, Tip, files,
};
use crate::approval::telegram::Telegram;
use crate::approval::{Archive, History, PageId, State};
use crate::home::Home;

const TRAILER_LEN: u64 = 40;

/// All that the records before `position` add up to.
#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    /// After the last record that it covers.
    pub position: Position,
    /// The tree and the keys.
    pub chain: Chain,
    /// What the rules know.
    pub state: State,
    /// What the Telegram channel knows.
    pub telegram: Telegram,
}

/// The offset, length and hash of each page.
type PageTable = BTreeMap<PageId, (u64, usize, Hash)>;

/// Only a holder of the signing key can make a snapshot, and only for this build.
fn key(home: &Home) -> Option<Hash> {
    let secret = fs::read(Signer::key_path(home)).ok()?;
    let material = [env!("MYCLAW_PROJECTIONS").as_bytes(), &secret].concat();
    Some(blake3::derive_key("myclaw ledger snapshot", &material))
}

fn read(file: &File, offset: u64, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}

impl Snapshot {
    /// Where a home keeps it.
    pub fn path(home: &Home) -> PathBuf {
        home.state_dir().join("ledger.snapshot")
    }

    /// That of no record at all.
    pub(super) fn empty() -> Self {
        let (chain, state, telegram) = Default::default();
        Self { position: Position::START, chain, state, telegram }
    }

    /// Takes in the next record.
    pub(super) fn take(&mut self, record: &Record<'_>) -> ControlFlow<Option<Damage>> {
        let event = match self.chain.push(record) {
            Ok(event) => event,
            Err(damage) => return ControlFlow::Break(Some(damage)),
        };
        self.state.apply(record.seq(), record.at(), &event);
        self.telegram.apply(record.at(), &event);
        self.position = Position::after(record);
        ControlFlow::Continue(())
    }

    /// The home's snapshot, if it has one that is authentic and whose last record `mirror` has.
    pub fn load(home: &Home, mirror: &Mirror) -> Option<Self> {
        let file = File::open(Self::path(home)).ok()?;
        let end = file.metadata().ok()?.len().checked_sub(TRAILER_LEN)?;
        let trailer = read(&file, end, TRAILER_LEN as usize)?;
        let (length, tag) = trailer.split_first_chunk()?;
        let length = u64::from_le_bytes(*length);
        let head = read(&file, end.checked_sub(length)?, length as usize)?;
        (blake3::keyed_hash(&key(home)?, &head) == *tag).then_some(())?;
        let ((mut snapshot, pages), _): ((Self, PageTable), _) =
            bincode::serde::decode_from_slice(&head, legacy()).ok()?;

        let last = mirror.find_before(snapshot.position.offset).ok()??;
        (Position::after(&last) == snapshot.position).then_some(())?;
        let (home, tip) = (home.clone(), snapshot.position.tip);
        let archive = SavedPages { file, pages, home, tip, replayed: OnceLock::new() };
        snapshot.state.history.attach(Arc::new(archive));
        Some(snapshot)
    }

    /// Removes the home's snapshot, so that the next start reads every record.
    pub fn discard(home: &Home) -> Result<(), LedgerError> {
        let path = Self::path(home);
        files::optional(fs::remove_file(&path)).map(drop).cannot("remove", &path)
    }

    /// Makes it the home's snapshot. It is not synced: one that a power cut spoils is not used.
    pub(super) fn save(&self, own: &OwnHome) -> Result<(), LedgerError> {
        let Some(key) = key(&own.home) else { return Ok(()) };
        let path = Self::path(&own.home);
        let staged = path.with_added_extension("tmp");
        own.check()?;
        let mut file = BufWriter::with_capacity(1 << 18, files::create(&staged)?);
        let written = self.write(&key, &mut file).and_then(|()| file.flush());
        own.check()?;
        let saved = written.and_then(|()| fs::rename(&staged, &path));
        saved.inspect_err(|_| drop(fs::remove_file(&staged))).cannot("write", &path)
    }

    fn write(&self, key: &Hash, out: &mut impl Write) -> std::io::Result<()> {
        let (mut pages, mut offset) = (PageTable::new(), 0);
        for id in self.state.history.page_ids() {
            let bytes = self.state.history.page(id);
            pages.insert(id, (offset, bytes.len(), blake3::hash(&bytes).into()));
            offset += bytes.len() as u64;
            out.write_all(&bytes)?;
        }
        let head = bincode::serde::encode_to_vec((self, pages), legacy());
        let head = head.map_err(std::io::Error::other)?;
        out.write_all(&head)?;
        out.write_all(&(head.len() as u64).to_le_bytes())?;
        out.write_all(blake3::keyed_hash(key, &head).as_bytes())
    }
}

/// The pages of a snapshot's history.
struct SavedPages {
    file: File,
    pages: PageTable,
    home: Home,
    /// Where the snapshot was taken.
    tip: Tip,
    /// The same history from the log, once a page has proved to be altered.
    replayed: OnceLock<History>,
}

impl SavedPages {
    fn replay(&self) -> Result<History, LedgerError> {
        let (mirror, mut replayed) = (Mirror::open(&self.home.mirror())?, Snapshot::empty());
        mirror.scan(mirror.start(), |record| match record.seq() < self.tip.records {
            true => replayed.take(record),
            false => ControlFlow::Break(None),
        })?;
        if replayed.position.tip != self.tip {
            let seq = replayed.position.tip.records;
            return Err(LedgerError::Damaged(format!(
                "the mirror is unsound from record {seq} on"
            )));
        }
        Ok(replayed.state.history)
    }
}

impl Archive for SavedPages {
    fn page(&self, id: PageId) -> Vec<u8> {
        let saved = self.pages.get(&id).and_then(|(offset, length, hash)| {
            read(&self.file, *offset, *length).filter(|bytes| blake3::hash(bytes) == *hash)
        });
        saved.unwrap_or_else(|| {
            let replay = || self.replay().unwrap_or_else(|error| panic!("{error}"));
            self.replayed.get_or_init(replay).page(id)
        })
    }
}
