//! Running the recorded requests and answers through the real rules, under other settings.

use std::sync::Arc;

use foldhash::HashMap;
use myclaw::approval::undo::ActionEvent;
use myclaw::approval::{
    BatchId, BatchKind, Choice, Command, CopyPlan, Denier, Details, Event, GivenAnswer, Machine,
    Millis, Moment, Prepared, Request, RequestDetails, RequestId, Revocation, Sender, Settings,
    State, Verdict, Withdrawal,
};
use myclaw::config::Config;
use myclaw::ledger::{Mirror, Record};

use super::comparison::{ASSUMPTIONS, Changed, Comparison, Counts, changes};
use super::rejudge::Rejudge;
use crate::event::describe;
use crate::source::Unsound;

/// How a request was dealt with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Handling {
    Card,
    AutoGranted,
    Refused,
}

impl Handling {
    fn of(verdict: Verdict) -> Self {
        match verdict {
            Verdict::AutoGranted => Self::AutoGranted,
            Verdict::Refused(_) => Self::Refused,
            _ => Self::Card,
        }
    }

    fn count(self, counts: &mut Counts) {
        match self {
            Self::Card => counts.cards += 1,
            Self::AutoGranted => counts.auto_granted += 1,
            Self::Refused => counts.refused += 1,
        }
    }
}

pub(crate) struct WhatIf {
    settings: Settings,
    rejudge: Rejudge,
    recorded: State,
    machine: Machine,
    /// Where the record of each request is that is pending in the recorded history.
    offsets: HashMap<RequestId, u64>,
    /// The recorded verdict, and the offsets of the request and of that verdict, of each request
    /// that would have run and did not, or the reverse.
    changed: Vec<(Verdict, u64, u64)>,
    comparison: Comparison,
}

impl WhatIf {
    pub(crate) fn new(config: &Config) -> anyhow::Result<Self> {
        let settings = config.settings();
        // Answers come at their recorded times, and each request keeps its recorded timeout.
        let tried = Settings {
            pause: Millis(0),
            tutor_pause: Millis(0),
            timeout_cli: Millis(u64::MAX),
            timeout_telegram: Millis(u64::MAX),
            timeout_voice: Millis(u64::MAX),
            ..settings.clone()
        };
        let mut machine = Machine::default();
        machine.run(&Command::Configure(tried), Moment::default())?;
        Ok(Self {
            rejudge: Rejudge::new(&settings)?,
            settings,
            recorded: State::default(),
            machine,
            offsets: HashMap::default(),
            changed: Vec::new(),
            comparison: Comparison { assumptions: ASSUMPTIONS, ..Comparison::default() },
        })
    }

    /// What the other history refuses, such as an answer to what a batch has granted there, just
    /// does not happen in it.
    fn run(&mut self, command: Command, now: Moment) {
        let _ = self.machine.run(&command, now);
        self.machine.take();
    }

    /// Takes in the next record.
    pub(crate) fn take(&mut self, record: &Record<'_>, event: &Event) -> anyhow::Result<()> {
        let now = record.at();
        match event.clone() {
            Event::SettingsChanged(settings) => self.rejudge.recorded(&settings)?,
            Event::Pending(request) => self.ask(record, Arc::unwrap_or_clone(request))?,
            Event::BatchRevoked { batch_id, cause: Revocation::Revoked, by: Some(by) } => {
                self.revoke(batch_id, &by, now);
            }
            Event::AutonomyChanged { level, sender, by } => {
                self.run(Command::SetAutonomy { level, sender, by }, now);
            }
            Event::TutorUnmuted { sender, effect_class, by: Some(by) } => {
                let class = Some(effect_class.key().clone());
                self.run(Command::Unmute { sender: Some(sender), class, by }, now);
            }
            Event::Upkeep(it) if it.identity().is_some() => self.run(Command::Distrust, now),
            Event::Action(ActionEvent::UndoBegan(_)) => self.machine.record(event.clone(), now),
            _ => {}
        }
        let settled = event.settles().and_then(|id| self.recorded.pending.get(&id));
        let settled = settled.map(|pending| pending.request.clone());
        self.recorded.apply(record.seq(), now, event);
        if let Some(request) = settled {
            self.settle(record, &request, event);
        }
        Ok(())
    }

    fn ask(&mut self, record: &Record<'_>, mut request: Request) -> anyhow::Result<()> {
        if self.rejudge.is_needed() {
            let details = record.details().map_err(Unsound::from)?;
            let details = details.as_ref().and_then(Details::request).cloned();
            self.rejudge.apply(&mut request, &details.unwrap_or_default());
        }
        (request.found.copy, request.found.recheck) = (CopyPlan::Nothing, false);
        self.offsets.insert(request.request_id, record.offset());
        self.run(
            Command::Request { request: request.into(), details: Arc::default() },
            record.at(),
        );
        Ok(())
    }

    /// Revokes whatever stands in the other history for a recorded batch.
    fn revoke(&mut self, batch_id: BatchId, by: &Sender, now: Moment) {
        let Some(revoked) = self.recorded.batches.get(batch_id) else { return };
        let terms = |state: &State| -> Vec<_> {
            let alike = state.batches.iter().map(|batch| &batch.terms).filter(|terms| {
                terms.sender == revoked.terms.sender
                    && terms.effect_class.key() == revoked.terms.effect_class.key()
            });
            alike.map(|terms| terms.batch_id).collect()
        };
        let kept = terms(&self.recorded);
        for id in terms(self.machine.state()) {
            if id == batch_id || !kept.contains(&id) {
                let prefix = id.to_string();
                self.run(Command::Revoke { prefix, sender: None, by: by.clone() }, now);
            }
        }
    }

    /// Gives the request its recorded answer in the other history, and compares the two ends.
    fn settle(&mut self, record: &Record<'_>, request: &Request, event: &Event) {
        let (request_id, now) = (request.request_id, record.at());
        let reply = match event {
            Event::Granted { choice, window, .. } => {
                let kind =
                    if *choice == Choice::Allow { BatchKind::Allowance } else { BatchKind::Batch };
                let (usual, _) = self.recorded.settings.lengths(kind);
                let (_, longest) = self.settings.lengths(kind);
                let chosen = window.filter(|window| *window != usual);
                let minutes = chosen.map(|window| window.min(longest).0 / 60_000);
                Some(GivenAnswer {
                    minutes: minutes.filter(|minutes| *minutes > 0),
                    ..GivenAnswer::from(*choice)
                })
            }
            Event::BatchAutoGranted { .. } => Some(Choice::Batch.into()),
            Event::Denied { by: Denier::Person(_), .. } => Some(Choice::Deny.into()),
            _ => None,
        };
        match reply {
            Some(reply) => self.answer(request_id, reply, now),
            None => self.run(Command::Withdraw { request_id, cause: Withdrawal::Requester }, now),
        }

        let verdict = |state: &State| Some(state.history.case(request_id)?.ending()?.verdict);
        let (Some(old), Some(offset)) = (verdict(&self.recorded), self.offsets.remove(&request_id))
        else {
            return;
        };
        let new = verdict(self.machine.state()).map_or(Handling::Card, Handling::of);
        // A batch had covered it, and it ended while its files were being looked at.
        let was_covered = matches!(old, Verdict::Withdrawn(_) | Verdict::Timeout)
            && self.recorded.batches.covering(request, now).is_some();
        let recorded = if was_covered { Handling::AutoGranted } else { Handling::of(old) };
        let comparison = &mut self.comparison;
        comparison.requests += 1;
        recorded.count(&mut comparison.recorded);
        new.count(&mut comparison.what_if);
        comparison.recorded.tutor_cards +=
            u64::from(event.answer().is_some_and(|answer| answer.tutor.is_some()));
        comparison.cards_saved += u64::from(recorded == Handling::Card && new != Handling::Card);
        comparison.cards_added += u64::from(recorded != Handling::Card && new == Handling::Card);
        if new != recorded
            && new == if old.is_grant() { Handling::Refused } else { Handling::AutoGranted }
        {
            self.changed.push((old, offset, record.offset()));
        }
    }

    fn answer(&mut self, request_id: RequestId, mut reply: GivenAnswer, now: Moment) {
        let details = RequestDetails::default();
        let Ok(showing) = self.machine.state().show(request_id, &details, "".into(), now) else {
            return;
        };
        self.comparison.what_if.tutor_cards += u64::from(showing.tutor.is_some());
        if !showing.choices.contains(&reply.choice) {
            reply.choice = Choice::Approve;
        }
        reply.confirm.clone_from(&showing.confirm_word);
        self.run(Command::Decide { showing, reply, prepared: Prepared::Ready(None) }, now);
    }

    /// The comparison over every request that has a recorded verdict.
    pub(crate) fn finish(self, mirror: &Mirror) -> anyhow::Result<Comparison> {
        let mut comparison = self.comparison;
        comparison.changes = changes(&self.recorded.settings, &self.settings);
        let entry = |offset| anyhow::Ok(mirror.record_at(offset)??.entry().map_err(Unsound::from)?);
        for (verdict, asked, ended) in self.changed {
            let (asked, ended) = (entry(asked)?, entry(ended)?);
            let Event::Pending(request) = &asked.event else { continue };
            let list = match verdict {
                Verdict::Denied => &mut comparison.denied_but_auto_granted,
                Verdict::Granted | Verdict::AutoGranted => &mut comparison.granted_but_refused,
                _ => &mut comparison.unanswered_but_auto_granted,
            };
            list.push(Changed {
                request_id: request.request_id,
                seq: asked.seq,
                at: asked.at.wall,
                sender: request.sender.clone(),
                effect_class: request.effect_class.name.clone(),
                what: describe(&asked),
                verdict: format!("{} {}", ended.event.kind(), describe(&ended)),
            });
        }
        Ok(comparison)
    }
}
