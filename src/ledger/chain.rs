//! What a run of records adds up to as a log: its tree, its origins and its erasures.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tlog_tiles::{node_hash, record_hash};

use super::{Checkpoint, Damage, Fault, Hash, Mismatch, Record, VerifierKey};
use crate::approval::upkeep::UpkeepEvent;
use crate::approval::{Event, Seq};

/// The right edge of an RFC 6962 tree, which is all that appending and the root need.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Tree {
    size: u64,
    /// The roots of the full subtrees, largest first.
    peaks: Vec<Hash>,
}

impl Tree {
    fn push(&mut self, leaf: &Hash) {
        let kept = self.peaks.len() - self.size.trailing_ones() as usize;
        let merged = self.peaks.drain(kept..).rev().map(tlog_tiles::Hash);
        let peak = merged.fold(record_hash(leaf), |right, left| node_hash(left, right));
        self.peaks.push(peak.0);
        self.size += 1;
    }

    fn root(&self) -> Hash {
        let peaks = self.peaks.iter().rev().copied().map(tlog_tiles::Hash);
        let root = peaks.reduce(|right, left| node_hash(left, right));
        root.map_or_else(|| <sha2::Sha256 as sha2::Digest>::digest([]).into(), |root| root.0)
    }
}

/// Takes in a log from its first record, and then judges checkpoints by it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Chain {
    tree: Tree,
    /// The root at each size that a checkpoint will ask for.
    #[serde(skip)]
    roots: BTreeMap<u64, Option<Hash>>,
    /// Each key that the ledger has had, with the record that brought it.
    keys: Vec<(Seq, VerifierKey)>,
    /// The position and offset of each erased record that no `redacted` event has named yet.
    erased: BTreeMap<Seq, u64>,
    allows_erasure: bool,
}

impl Chain {
    /// An empty chain that will be able to judge these checkpoints.
    pub fn expecting<'a>(checkpoints: impl IntoIterator<Item = &'a Checkpoint>) -> Self {
        let mut chain = Self::default();
        chain.expect(checkpoints);
        chain
    }

    /// Makes it able to judge these checkpoints, unless it has gone past their size.
    pub(super) fn expect<'a>(&mut self, checkpoints: impl IntoIterator<Item = &'a Checkpoint>) {
        let sizes = checkpoints.into_iter().map(|checkpoint| checkpoint.size);
        self.roots = sizes.map(|size| (size, (size == self.size()).then(|| self.root()))).collect();
    }

    /// For a copy that says that its details were left out.
    pub fn without_details(self) -> Self {
        Self { allows_erasure: true, ..self }
    }

    /// Takes in the next record, and decodes its event.
    pub fn push(&mut self, record: &Record<'_>) -> Result<Event, Damage> {
        let event = record.event()?;
        self.take(record, &event).map(|()| event)
    }

    /// Takes in the next record, whose event is known.
    pub(super) fn take(&mut self, record: &Record<'_>, event: &Event) -> Result<(), Damage> {
        let is_creation = matches!(event, Event::Upkeep(UpkeepEvent::LedgerCreated(_)));
        if is_creation != (self.tree.size == 0) {
            return Err(record.damage(Fault::Origin));
        }
        if let Event::Upkeep(upkeep) = event {
            self.upkeep(record.seq(), upkeep).map_err(|fault| record.damage(fault))?;
        }
        if record.is_erased() && !self.allows_erasure {
            self.erased.insert(record.seq(), record.offset());
        }
        self.tree.push(&record.hash());
        if let Some(root) = self.roots.get_mut(&self.tree.size) {
            *root = Some(self.tree.root());
        }
        Ok(())
    }

    fn upkeep(&mut self, seq: Seq, event: &UpkeepEvent) -> Result<(), Fault> {
        if let Some(identity) = event.identity() {
            let key: VerifierKey = identity.key.parse().map_err(|_| Fault::Origin)?;
            let is_new = self.keys.iter().all(|(_, earlier)| earlier.origin() != key.origin());
            if key.origin() != identity.origin || !is_new {
                return Err(Fault::Origin);
            }
            self.keys.push((seq, key));
        }
        if let UpkeepEvent::Redacted { records } = event {
            for &(first, last) in records.iter().filter(|(first, last)| first <= last) {
                self.erased.extract_if(first..=last, |_, _| true).for_each(drop);
            }
        }
        Ok(())
    }

    /// How many records it has taken in.
    pub fn size(&self) -> u64 {
        self.tree.size
    }

    /// The root of the tree over them.
    pub fn root(&self) -> Hash {
        self.tree.root()
    }

    /// Each key that the ledger has had, with the position of the record that brought it.
    pub fn keys(&self) -> &[(Seq, VerifierKey)] {
        &self.keys
    }

    /// The key that it has now.
    pub fn key(&self) -> Option<&VerifierKey> {
        self.keys.last().map(|(_, key)| key)
    }

    /// The records whose details are gone although no `redacted` event names them.
    pub fn unlawful_erasures(&self) -> impl Iterator<Item = Damage> {
        self.erased.iter().map(|(&seq, &offset)| Damage { seq, offset, fault: Fault::Erased })
    }

    /// Whether the log extends a checkpoint that it was [`expecting`](Self::expecting).
    pub fn extends(&self, checkpoint: &Checkpoint) -> Result<(), Mismatch> {
        let index = (self.keys.iter().position(|(_, key)| key.origin() == checkpoint.origin))
            .ok_or_else(|| Mismatch::Origin(checkpoint.origin.clone()))?;
        let present = self.keys.get(index + 1).map_or(self.tree.size, |(seq, _)| *seq);
        if !checkpoint.is_signed_by(&self.keys[index].1) {
            Err(Mismatch::Signature)
        } else if checkpoint.size > present {
            Err(Mismatch::Longer { signed: checkpoint.size, present })
        } else if self.roots.get(&checkpoint.size) != Some(&Some(checkpoint.root)) {
            Err(Mismatch::Root(checkpoint.size))
        } else {
            Ok(())
        }
    }
}
