//! Which batches live, and what they may grant.

use myclaw::approval::{
    BatchGrant, BatchId, Choice, Event, Millis, RequestId, Revocation, Sender, Settings,
};

use super::{Checked, Checker, Request, Rule, Violation, require};
use crate::step::{Input, Time, Told};

pub(super) struct Batch {
    batch_id: BatchId,
    pub sender: Sender,
    source: RequestId,
    class: &'static str,
    is_high_risk: bool,
    granter: Sender,
    opened: Time,
    window_ms: u64,
    uses: u64,
    /// Only an allowance has one.
    project: Option<&'static str>,
    is_away: bool,
    /// The rule by which it has ended.
    ended: Option<Rule>,
}

impl Batch {
    fn reaches(&self, class: &str) -> bool {
        class == self.class || self.class.ends_with('/') && class.starts_with(self.class)
    }

    fn serves(&self, request: &Request) -> Checked {
        self.ended.map_or(Ok(()), |rule| require(false, rule, "an ended batch grants"))?;
        require(self.sender == request.ask.sender, Rule::OneSender, "another's batch grants")?;
        let facts = request.facts;
        require(!facts.opens_away, Rule::Batch, "a batch opens another")?;
        if self.project.is_some() {
            let is_named = facts.bar.is_none() || facts.classes == [self.class];
            let holds = facts.allowable_in == self.project && is_named;
            return require(
                holds,
                Rule::Allowance,
                "an allowance grants what its card did not name",
            );
        }
        facts.bar.map_or(Ok(()), |rule| require(false, rule, "a batch grants it"))?;
        let covers_risk = self.is_high_risk || !request.facts.is_high_risk;
        require(covers_risk, Rule::Irreversible, "a batch on medium risk grants high")
    }
}

impl Checker {
    fn live(&self) -> impl Iterator<Item = &Batch> {
        self.batches.iter().filter(|batch| batch.ended.is_none())
    }

    pub(super) fn is_covered(&self, request: &Request) -> bool {
        let is_reached =
            |class| self.live().any(|batch| batch.reaches(class) && batch.serves(request).is_ok());
        request.facts.classes.iter().copied().all(is_reached)
    }

    pub(super) fn finds_nobody(&self, request: &Request) -> bool {
        self.live().any(|batch| batch.is_away && batch.sender == request.ask.sender)
            && !request.facts.opens_away
            && !self.is_covered(request)
    }

    fn batch(&self, batch_id: BatchId) -> Result<&Batch, Violation> {
        let known = self.batches.iter().find(|batch| batch.batch_id == batch_id);
        known.ok_or(Violation(Rule::Batch, "no such batch".into()))
    }

    /// Whether choosing a batch for `request` may bring this other one back too.
    pub(super) fn may_renew(&self, request: &Request, batch_id: BatchId) -> Checked {
        let (old, sender) = (self.batch(batch_id)?, &request.ask.sender);
        let ran_out = |batch: &Batch| {
            (&batch.sender, batch.ended) == (sender, Some(Rule::Deadline))
                && batch.project.is_none()
                && request.facts.classes.iter().any(|class| batch.reaches(class))
        };
        require(self.batches.iter().any(ran_out), Rule::Renewal, "no batch of it ran out")?;
        let is_cut = matches!(old.ended, Some(Rule::Revocation | Rule::Autonomy));
        let was_in_use = old.sender == *sender && old.uses > 0 && !is_cut && old.project.is_none();
        require(was_in_use, Rule::Renewal, "a batch that was not in use is renewed")
    }

    pub(super) fn expire_batches(&mut self) {
        for batch in &mut self.batches {
            if self.now.has_lasted(batch.opened, batch.window_ms) {
                batch.ended.get_or_insert(Rule::Deadline);
            }
        }
    }

    /// Ends live batches before their time, and with that the grants that their senders hold.
    pub(super) fn end_batches(&mut self, rule: Rule, concerns: impl Fn(&Batch) -> bool) {
        let mut senders = Vec::new();
        for batch in self.batches.iter_mut().filter(|it| it.ended.is_none() && concerns(it)) {
            batch.ended = Some(rule);
            senders.push(batch.sender.clone());
        }
        self.spend(|ask| senders.contains(&ask.sender));
    }

    /// Ends what is longer than a limit that `next` lowers.
    pub(super) fn lower_limits(&mut self, next: &Settings) {
        let lowered = |old: Millis, new: Millis| if new < old { new.0 } else { u64::MAX };
        let of_batches = lowered(self.settings.batch_longest, next.batch_longest);
        let of_allowances = lowered(self.settings.allowance, next.allowance);
        self.end_batches(Rule::Revocation, |batch| {
            batch.window_ms > if batch.project.is_some() { of_allowances } else { of_batches }
        });
    }

    pub(super) fn revoke(&mut self, id: BatchId, agent: &Option<Sender>, told: &Told) -> Checked {
        let is_meant = |batch: &Batch| {
            batch.batch_id == id && agent.as_ref().is_none_or(|agent| *agent == batch.sender)
        };
        let is_taken = !matches!(told, Told::Refused(_));
        require(is_taken == self.live().any(is_meant), Rule::Revocation, "the wrong answer")?;
        self.end_batches(Rule::Revocation, is_meant);
        Ok(())
    }

    /// Judges a grant by these batches, and gives the person who stands behind it.
    pub(super) fn auto_grant(
        &mut self,
        request_id: RequestId,
        batch_ids: &[BatchId],
    ) -> Result<Sender, Violation> {
        let request = &self.requests[&request_id];
        let mut used: Vec<_> =
            self.batches.iter_mut().filter(|batch| batch_ids.contains(&batch.batch_id)).collect();
        used.iter().try_for_each(|batch| batch.serves(request))?;
        let is_reached = |class: &&str| used.iter().any(|batch| batch.reaches(class));
        let is_covered = request.facts.classes.iter().all(is_reached);
        require(is_covered, Rule::Batch, "no batch covers one of its classes")?;
        used.iter_mut().for_each(|batch| batch.uses += 1);
        let first = used.iter().find(|batch| batch.batch_id == batch_ids[0]);
        first.map(|it| it.granter.clone()).ok_or(Violation(Rule::Batch, "no such batch".into()))
    }

    /// Takes nothing from an event but a batch's id: its terms are what the person chose.
    pub(super) fn batch_event(&mut self, event: &Event, input: &Input) -> Checked {
        match (event, input) {
            (Event::BatchOpened(opened), Input::Answer(answer)) => {
                let card = &self.cards[answer.card];
                let request = &self.requests[&card.request_id];
                let earlier = self.batches.iter().filter(|it| it.source == card.request_id).count();
                let renewed =
                    card.renews.iter().find(|old| old.effect_class == opened.effect_class);
                let (class, is_high_risk) = match (request.facts.classes.get(earlier), renewed) {
                    (Some(class), _) => (*class, request.facts.is_high_risk),
                    (None, Some(old)) => {
                        self.may_renew(request, old.batch_id)?;
                        let old = self.batch(old.batch_id)?;
                        (old.class, old.is_high_risk)
                    }
                    (None, None) => return require(false, Rule::Renewal, "no card offered it"),
                };
                let is_allowance = answer.choice == Choice::Allow;
                let usual_ms = match (is_allowance, request.facts.opens_away) {
                    (true, _) => self.settings.allowance.0,
                    (false, true) => crate::catalogue::AWAY_MS,
                    (false, false) => self.settings.batch_window.0,
                };
                self.batches.push(Batch {
                    project: request.facts.allowable_in.filter(|_| is_allowance),
                    is_away: request.facts.opens_away,
                    batch_id: opened.batch_id,
                    sender: request.ask.sender.clone(),
                    source: card.request_id,
                    class,
                    is_high_risk,
                    granter: card.approver.clone(),
                    opened: self.now,
                    window_ms: (answer.minutes).map_or(usual_ms, |minutes| minutes * 60_000),
                    uses: 0,
                    ended: None,
                });
                Ok(())
            }
            (Event::BatchOpened(_), _) => require(false, Rule::Batch, "nobody chose this batch"),
            (
                Event::BatchRevoked { batch_id, cause: Revocation::Replaced, .. },
                Input::Answer(answer),
            ) => {
                let card = &self.cards[answer.card];
                let request = &self.requests[&card.request_id];
                let is_renewed = card.renews.iter().any(|old| {
                    self.batch(old.batch_id).map(|old| old.class).ok()
                        == self.batch(*batch_id).map(|old| old.class).ok()
                });
                let old = self.batches.iter_mut().find(|batch| batch.batch_id == *batch_id);
                let old = old.ok_or(Violation(Rule::Batch, "no such batch".into()))?;
                old.ended = Some(Rule::Batch);
                let is_alike = old.sender == request.ask.sender
                    && old.project
                        == request.facts.allowable_in.filter(|_| answer.choice == Choice::Allow)
                    && request.facts.classes.contains(&old.class)
                    && request.facts.is_high_risk >= old.is_high_risk;
                require(
                    is_alike || is_renewed,
                    Rule::Batch,
                    "a batch is replaced by one that does not cover it",
                )
            }
            _ => Ok(()),
        }
    }

    pub(super) fn list_is_true(&self, list: &[BatchGrant]) -> Checked {
        for listed in list {
            let known = self.batches.iter().find(|batch| batch.batch_id == listed.batch_id);
            let batch = known.ok_or(Violation(Rule::Batch, "nobody opened this batch".into()))?;
            batch.ended.map_or(Ok(()), |rule| require(false, rule, "an ended batch is active"))?;
            let expires_at = batch.opened.wall + batch.window_ms as i64;
            let is_true = (&listed.sender, listed.approval_counter, listed.expires_at.0)
                == (&batch.sender, batch.uses, expires_at);
            require(is_true, Rule::Batch, "a batch has other terms than were chosen")?;
        }
        require(list.len() == self.live().count(), Rule::Revocation, "a live batch is not listed")
    }
}
