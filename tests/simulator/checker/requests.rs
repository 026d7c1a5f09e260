//! A request is recorded once, ends once and for a reason, and its client is told the truth.

use myclaw::approval::{Approval, Channel, Choice, Denier, Event, Refusal, RequestId, Sender, Via};

use super::{Checked, Checker, End, Request, Rule, Violation, require};
use crate::step::{Ask, Input, Seen, Told, is_strict};

const REGRANT_MS: u64 = 60_000;

impl Checker {
    pub(super) fn ask(&mut self, ask: &Ask, seen: &Seen) -> Checked {
        let Some(known) = self.requests.get(&ask.request_id) else {
            let is_recorded = seen.events.iter().any(|event| matches!(event, Event::Pending(_)));
            return require(is_recorded, Rule::OneVerdict, "a request is not recorded");
        };
        let is_stale = |end: &End| {
            end.is_spent
                || self.now.has_lasted(end.at, REGRANT_MS)
                || ask.action.facts(is_strict(&self.settings)).is_never
        };
        let is_right = match (&known.end, &seen.told) {
            (_, told) if known.ask != *ask => matches!(told, Told::Refused(Refusal::Conflict(_))),
            (Some(end), told) if end.is_grant && is_stale(end) => {
                matches!(told, Told::Refused(Refusal::Spent { .. }))
            }
            (Some(_), Told::Verdict(_)) | (None, Told::Nothing) => true,
            _ => false,
        };
        require(is_right, Rule::Retry, "asking again got the wrong answer")
    }

    pub(super) fn pending(&mut self, request_id: RequestId, input: &Input) -> Checked {
        let ask = match input {
            Input::Ask(ask) if ask.request_id == request_id => ask.clone(),
            _ => return require(false, Rule::OneVerdict, "nobody made this request"),
        };
        let longest = match ask.channel {
            Channel::Cli => self.settings.timeout_cli,
            Channel::Telegram => self.settings.timeout_telegram,
            Channel::Voice => self.settings.timeout_voice,
        };
        let request = Request {
            facts: ask.action.facts(is_strict(&self.settings)),
            asked: self.now,
            timeout_ms: ask.timeout_ms.min(longest.0),
            end: None,
            ask,
        };
        let earlier = self.requests.insert(request_id, request);
        require(earlier.is_none(), Rule::OneVerdict, "a request is recorded twice")
    }

    pub(super) fn verdict(&mut self, event: &Event, input: &Input) -> Checked {
        let request_id = event.settles().unwrap();
        let request = (self.requests.get(&request_id).filter(|request| request.end.is_none()))
            .ok_or(Violation(Rule::OneVerdict, "it ends a request that does not wait".into()))?;
        let is_grant = matches!(event, Event::Granted { .. } | Event::BatchAutoGranted { .. });
        if is_grant {
            require(!self.is_overdue(request), Rule::Deadline, "a grant after the deadline")?;
            require(!self.is_refused(request), Rule::Refusal, "a grant of what is refused")?;
            require(!has_moved(input), Rule::Claim, "a grant although its target has moved")?;
        }
        let (via, person) = match event {
            Event::Timeout { .. } => {
                require(self.is_overdue(request), Rule::Deadline, "a timeout before its time")?;
                (Via::TimeoutDeny, None)
            }
            Event::Denied { by: Denier::Rule(_), .. } => {
                require(self.is_refused(request), Rule::Refusal, "no rule refuses it")?;
                (Via::NeverList, None)
            }
            Event::Withdrawn { .. } => {
                require(self.withdraws(input, request), Rule::Progress, "nothing withdrew it")?;
                (Via::Withdrawn, None)
            }
            Event::BatchAutoGranted { batch_ids, .. } => {
                (Via::Batch, Some(self.auto_grant(request_id, batch_ids)?))
            }
            _ => (Via::Explicit, Some(self.person_behind(request_id, is_grant, input)?)),
        };
        let end = End { at: self.now, is_grant, via, person, is_spent: false };
        self.requests.get_mut(&request_id).unwrap().end = Some(end);
        Ok(())
    }

    /// Who gave this verdict. Whether they could has been judged with the input.
    fn person_behind(
        &self,
        request_id: RequestId,
        is_grant: bool,
        input: &Input,
    ) -> Result<Sender, Violation> {
        match input {
            Input::Answer(answer)
                if self.cards[answer.card].request_id == request_id
                    && is_grant == (answer.choice != Choice::Deny) =>
            {
                Ok(self.cards[answer.card].approver.clone())
            }
            _ => Err(Violation(Rule::OneVerdict, "nobody gave this answer".into())),
        }
    }

    fn withdraws(&self, input: &Input, request: &Request) -> bool {
        let own = request.ask.request_id;
        match input {
            Input::Withdraw(request_id) => *request_id == own,
            Input::Prepare { request_id, has_moved } => *request_id == own && *has_moved,
            Input::Answer(answer) => self.cards[answer.card].request_id == own && answer.has_moved,
            Input::Undo { .. } => self.is_refused(request),
            Input::Start(_, settings) | Input::Configure(settings) => is_strict(settings),
            Input::Distrust => true,
            _ => false,
        }
    }

    pub(super) fn told(&self, approval: &Approval) -> Checked {
        let end = self.requests.get(&approval.request_id).and_then(|it| it.end.as_ref());
        let is_true = end.is_some_and(|end| {
            (end.is_grant, end.via, &end.person, end.at.wall)
                == (approval.granted, approval.via, &approval.granter, approval.granted_at.0)
        });
        require(is_true, Rule::OneVerdict, "a client is told another verdict than was reached")
    }

    /// Whoever comes for a request that does not wait is told which of three things happened.
    pub(super) fn latecomer(&self, request_id: RequestId, told: &Told) -> Checked {
        let end = self.requests.get(&request_id).map(|request| &request.end);
        let is_right = match (end, told) {
            (Some(Some(_)), Told::Refused(Refusal::Decided(verdict))) => {
                self.told(verdict)?;
                verdict.via != Via::TimeoutDeny
            }
            (Some(Some(end)), Told::Refused(Refusal::Expired(_))) => end.via == Via::TimeoutDeny,
            (None, told) => matches!(told, Told::Refused(Refusal::Unknown(_))),
            (Some(None), told) => !matches!(told, Told::Refused(_)),
            _ => false,
        };
        require(is_right, Rule::OneVerdict, "it is not told how the request stands")
    }
}

fn has_moved(input: &Input) -> bool {
    match input {
        Input::Answer(answer) => answer.has_moved,
        Input::Prepare { has_moved, .. } => *has_moved,
        _ => false,
    }
}
