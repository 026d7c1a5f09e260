//! The projection of active batches, and what they cover.

use serde::{Deserialize, Serialize};

use super::{
    Batch, BatchId, Class, EffectClass, Moment, Request, RequestId, Risk, Sender, Timestamp,
};

/// A batch that has been opened and has not ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ActiveBatch {
    /// Its terms.
    pub terms: Batch,
    /// When it began.
    pub opened: Moment,
    /// How many requests it has granted unseen.
    pub uses: u64,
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
}

impl ActiveBatch {
    /// When it ends. Use does not move this.
    pub fn deadline(&self) -> Moment {
        self.opened + self.terms.window
    }

    /// Whether it reaches one of a request's classes at `now`.
    pub fn covers(&self, request: &Request, class: &Class, now: Moment) -> bool {
        self.terms.sender == request.sender
            && self.terms.risk >= request.risk
            && self.terms.effect_class.covers(class)
            && !now.reached(self.deadline())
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
        }
    }
}

/// The active batches, oldest first. A person opens each by hand, so they are few.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Batches(Vec<ActiveBatch>);

impl Batches {
    /// All of them, oldest first.
    pub fn iter(&self) -> std::slice::Iter<'_, ActiveBatch> {
        self.0.iter()
    }

    /// The one with this id.
    pub fn get(&self, batch_id: BatchId) -> Option<&ActiveBatch> {
        self.iter().find(|batch| batch.terms.batch_id == batch_id)
    }

    /// The batches that together grant `request` at `now`, the one for its main class first.
    pub fn covering(&self, request: &Request, now: Moment) -> Option<Vec<BatchId>> {
        if self.0.is_empty() || request.no_batch().is_some() {
            return None;
        }
        let mut batch_ids = Vec::new();
        for class in request.classes() {
            let batch_id =
                self.iter().rfind(|batch| batch.covers(request, class, now))?.terms.batch_id;
            if !batch_ids.contains(&batch_id) {
                batch_ids.push(batch_id);
            }
        }
        Some(batch_ids)
    }

    pub(super) fn open(&mut self, terms: &Batch, at: Moment) {
        self.0.push(ActiveBatch { terms: terms.clone(), opened: at, uses: 0 });
    }

    pub(super) fn count_use(&mut self, batch_ids: &[BatchId]) {
        for batch in self.0.iter_mut().filter(|batch| batch_ids.contains(&batch.terms.batch_id)) {
            batch.uses += 1;
        }
    }

    pub(super) fn close(&mut self, batch_id: BatchId) -> Option<ActiveBatch> {
        let index = self.iter().position(|batch| batch.terms.batch_id == batch_id)?;
        Some(self.0.remove(index))
    }
}
