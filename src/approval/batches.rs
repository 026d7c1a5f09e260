//! The projection of active batches and allowances, and what they cover.

use std::path::Path;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{
    Batch, BatchId, BatchKind, Class, EffectClass, Millis, Moment, Request, RequestId, Risk,
    Sender, Timestamp,
};
use crate::text::count;

/// How long after a batch ran out a card still offers to renew it.
const RENEWABLE: Millis = Millis::minutes(60);
const TOOLS_MAX: usize = 8;

/// A batch that has been opened and has not ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ActiveBatch {
    /// Its terms.
    pub terms: Batch,
    /// When it began.
    pub opened: Moment,
    /// How many requests it has granted unseen.
    pub uses: u64,
    /// How many of those came from each tool, for the first few tools.
    pub tools: Vec<(SmolStr, u64)>,
}

/// What a batch did before it ran out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PastBatch {
    /// What it covered.
    pub effect_class: EffectClass,
    /// How many requests it granted unseen.
    pub uses: u64,
    /// How many of those came from each tool, for the first few tools.
    pub tools: Vec<(SmolStr, u64)>,
    /// How long ago it ran out.
    pub ended: Millis,
}

/// A batch as clients get it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchGrant {
    /// Names the batch.
    pub batch_id: BatchId,
    /// The one sender that it serves.
    pub sender: Sender,
    /// What it covers.
    pub effect_class: EffectClass,
    /// When it began.
    pub created_at: Timestamp,
    /// When it ends.
    pub expires_at: Timestamp,
    /// How many requests it has granted unseen.
    pub approval_counter: u64,
    /// The request whose card opened it.
    pub source_request_id: RequestId,
    /// Who opened it.
    pub granter: Sender,
    /// The highest risk that it covers.
    pub risk: Risk,
    /// Whether it is an ordinary batch or an allowance.
    #[serde(default)]
    pub kind: BatchKind,
    /// The root of the project in which an allowance holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
}

impl BatchGrant {
    /// What it is and its short id, to begin a sentence with.
    pub fn title(&self) -> String {
        let noun = if self.kind == BatchKind::Allowance { "Allowance" } else { "Batch" };
        format!("{noun} {}", self.batch_id.short())
    }
}

/// How many batches and allowances there are among `kinds`, in words.
pub fn count_batches(kinds: impl Iterator<Item = BatchKind>) -> String {
    let (allowances, batches): (Vec<_>, Vec<_>) =
        kinds.partition(|kind| *kind == BatchKind::Allowance);
    match (count(batches.len(), "active batch"), allowances.len()) {
        (batches, 0) => batches,
        (batches, allowances) => format!("{batches}, {}", count(allowances, "allowance")),
    }
}

impl ActiveBatch {
    /// When it ends. Use does not move this.
    pub fn deadline(&self) -> Moment {
        self.opened + self.terms.window
    }

    /// Whether it reaches one of a request's classes at `now`.
    pub fn covers(&self, request: &Request, class: &Class, now: Moment) -> bool {
        self.terms.sender == request.sender
            && !now.reached(self.deadline())
            && self.terms.effect_class.covers(class)
            && match (self.is_allowance(), request.is_exclusive(class)) {
                (true, true) if self.terms.effect_class.key() != class.key() => false,
                (true, _) => {
                    request.is_in(self.terms.project.as_deref())
                        && request.allowable().any(|own| own.class.key() == class.key())
                }
                (false, true) => false,
                (false, false) => self.terms.risk >= request.risk && request.no_batch().is_none(),
            }
    }

    /// Whether it is an allowance.
    pub fn is_allowance(&self) -> bool {
        self.terms.kind == BatchKind::Allowance
    }

    /// As clients get it.
    pub fn grant(&self) -> BatchGrant {
        BatchGrant {
            batch_id: self.terms.batch_id,
            sender: self.terms.sender.clone(),
            effect_class: self.terms.effect_class.name.clone(),
            created_at: self.opened.wall,
            expires_at: self.deadline().wall,
            approval_counter: self.uses,
            source_request_id: self.terms.source_request_id,
            granter: self.terms.granter.clone(),
            risk: self.terms.risk,
            kind: self.terms.kind,
            project: self.terms.project.clone(),
        }
    }
}

/// The batches, oldest first. A person opens each by hand, so they are few.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batches {
    active: Vec<ActiveBatch>,
    /// Those that ran out lately, and that nothing has replaced or cut off since.
    lapsed: Vec<ActiveBatch>,
}

impl Batches {
    /// The active ones, oldest first.
    pub fn iter(&self) -> std::slice::Iter<'_, ActiveBatch> {
        self.active.iter()
    }

    /// The one with this id.
    pub fn get(&self, batch_id: BatchId) -> Option<&ActiveBatch> {
        self.iter().find(|batch| batch.terms.batch_id == batch_id)
    }

    /// The batches that together grant `request` at `now`, the one for its main class first.
    pub fn covering(&self, request: &Request, now: Moment) -> Option<Vec<BatchId>> {
        if self.active.is_empty() || request.found.opens_batch.is_some() {
            return None;
        }
        let mut batch_ids = Vec::new();
        for class in request.batch_classes() {
            let batch_id =
                self.iter().rfind(|batch| batch.covers(request, class, now))?.terms.batch_id;
            if !batch_ids.contains(&batch_id) {
                batch_ids.push(batch_id);
            }
        }
        Some(batch_ids)
    }

    /// The allowances that hold for `sender` in `project` at `now`.
    pub fn allowances<'a>(
        &'a self,
        sender: &'a Sender,
        project: &'a Path,
        now: Moment,
    ) -> impl Iterator<Item = &'a Class> {
        let holds = move |batch: &&ActiveBatch| {
            batch.is_allowance()
                && batch.terms.sender == *sender
                && batch.terms.project.as_ref().is_some_and(|root| project.starts_with(root))
                && !now.reached(batch.deadline())
        };
        self.iter().filter(holds).map(|batch| &batch.terms.effect_class)
    }

    /// Whether `request` would wait for a person who has said that they are away.
    pub(crate) fn finds_nobody(&self, request: &Request, now: Moment) -> bool {
        let is_away = |batch: &ActiveBatch| {
            batch.terms.kind == BatchKind::Away
                && batch.terms.sender == request.sender
                && !now.reached(batch.deadline())
        };
        // Whoever asks to open a batch is there to answer.
        self.iter().any(is_away)
            && request.opens().is_none()
            && self.covering(request, now).is_none()
    }

    /// The batch that would have covered one of the classes of `request`, had it not run out.
    pub fn lapsed(&self, request: &Request, now: Moment) -> Option<PastBatch> {
        let is_missing =
            |class: &&Class| !self.iter().any(|batch| batch.covers(request, class, now));
        let batch = request.batchable_classes().filter(is_missing).find_map(|class| {
            self.lapsed_of(&request.sender, now)
                .rfind(|batch| batch.terms.effect_class.covers(class))
        })?;
        let offers_batch =
            request.no_batch().is_none() && request.opens() != Some(BatchKind::Allowance);
        offers_batch.then(|| PastBatch {
            effect_class: batch.terms.effect_class.name.clone(),
            uses: batch.uses,
            tools: batch.tools.clone(),
            ended: now.since(batch.deadline()),
        })
    }

    /// The sender's other batches that were in use, which renew together with a lapsed one.
    pub(crate) fn renewed_with<'a>(&'a self, request: &'a Request, now: Moment) -> Vec<&'a Batch> {
        if self.lapsed(request, now).is_none() {
            return Vec::new();
        }
        let mut keys: Vec<_> = request.batch_classes().map(Class::key).collect();
        let active = self
            .iter()
            .filter(|batch| batch.terms.sender == request.sender && !batch.is_allowance());
        let used =
            active.chain(self.lapsed_of(&request.sender, now)).filter(|batch| batch.uses > 0);
        let is_new = |terms: &&'a Batch| {
            let is_new = !keys.contains(&terms.effect_class.key());
            keys.push(terms.effect_class.key());
            is_new
        };
        used.map(|batch| &batch.terms).filter(is_new).collect()
    }

    fn lapsed_of<'a>(
        &'a self,
        sender: &Sender,
        now: Moment,
    ) -> impl DoubleEndedIterator<Item = &'a ActiveBatch> {
        (self.lapsed.iter()).filter(move |batch| {
            batch.terms.sender == *sender && !now.reached(batch.deadline() + RENEWABLE)
        })
    }

    pub(super) fn expire(&mut self, batch_id: BatchId, at: Moment) {
        self.lapsed.retain(|old| !at.reached(old.deadline() + RENEWABLE));
        let expired = self.close(batch_id);
        self.lapsed.extend(expired.filter(|batch| !batch.is_allowance()));
    }

    /// Trust in `sender`, or in all, was cut, so no card offers to bring their batches back.
    pub(super) fn forget_lapsed(&mut self, sender: Option<&Sender>) {
        self.lapsed.retain(|old| sender.is_some_and(|sender| old.terms.sender != *sender));
    }

    pub(super) fn open(&mut self, terms: &Batch, at: Moment) {
        self.lapsed.retain(|old| {
            old.terms.sender != terms.sender
                || old.terms.effect_class.key() != terms.effect_class.key()
        });
        self.active.push(ActiveBatch { terms: terms.clone(), opened: at, uses: 0, tools: vec![] });
    }

    pub(super) fn count_use(&mut self, batch_ids: &[BatchId], tool: &SmolStr) {
        for batch in
            self.active.iter_mut().filter(|batch| batch_ids.contains(&batch.terms.batch_id))
        {
            batch.uses += 1;
            match batch.tools.iter().position(|(name, _)| name == tool) {
                Some(index) => batch.tools[index].1 += 1,
                None if batch.tools.len() < TOOLS_MAX => batch.tools.push((tool.clone(), 1)),
                None => {}
            }
        }
    }

    pub(super) fn close(&mut self, batch_id: BatchId) -> Option<ActiveBatch> {
        let index = self.iter().position(|batch| batch.terms.batch_id == batch_id)?;
        Some(self.active.remove(index))
    }
}
