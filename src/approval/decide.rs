//! The life cycle of a request: which events a command gives rise to.

use std::sync::Arc;

use super::undo::ActionEvent;
use super::{
    ActiveBatch, BatchKind, Case, Command, CopyPlan, DenialRule, Denier, Details, Draft,
    EffectClass, Event, Level, Millis, Moment, Pending, Prepared, Reach, Refusal, Request,
    RequestDetails, RequestId, Revocation, Sender, Seq, Settings, State, Withdrawal, answer,
};

/// How many requests one sender can have waiting.
pub(crate) const PENDING_PER_SENDER_MAX: usize = 100;
const PENDING_PER_GUEST_MAX: usize = 200;
/// The other half stays for the owner's agents.
const PENDING_FOR_GUESTS_MAX: usize = PENDING_MAX / 2;
/// How many requests can be waiting in all.
pub(crate) const PENDING_MAX: usize = 1000;
/// How long a grant is handed out again to a client that missed it.
pub(crate) const REGRANT_WINDOW: Millis = Millis::seconds(60);

/// How long a token works. It has to outlast an agent host's own prompt.
const REDEEM_WINDOW: Millis = Millis::minutes(60);

/// The events that `command` gives rise to at `now`, to be applied in order and stored as one.
pub fn decide(state: &State, command: &Command, now: Moment) -> Result<Vec<Draft>, Refusal> {
    match command {
        Command::Tick => Ok(tick(state, now)),
        Command::Configure(settings) => Ok(configure(state, settings)),
        Command::Request { request, details } => ask(state, request, details, now),
        Command::Decide { showing, reply, prepared } => {
            answer::answer(state, showing, reply, prepared, now)
        }
        Command::AutoGrant { request_id, prepared } => {
            Ok(auto_grant(state, &state.waiting(*request_id, now)?.request, prepared, now)
                .into_iter()
                .collect())
        }
        Command::Undo(command) => super::undo::decide(state, command),
        Command::Redeem { request_id } => redeem(state, *request_id, now),
        Command::Withdraw { request_id, cause } => {
            state.waiting(*request_id, now)?;
            Ok(vec![Event::Withdrawn { request_id: *request_id, cause: *cause }.into()])
        }
        Command::Revoke { prefix, sender, by } => Ok(vec![end_batch(
            state.find_batch(prefix, sender.as_ref())?,
            Revocation::Revoked,
            Some(by),
        )]),
        Command::SetAutonomy { level, sender, by } => {
            Ok(set_autonomy(state, *level, sender.as_ref(), by))
        }
        Command::Unmute { sender, class, by } => unmute(state, sender.as_ref(), class.as_ref(), by),
        Command::Distrust => {
            let batches =
                state.batches.iter().map(|batch| end_batch(batch, Revocation::Repair, None));
            Ok(batches.chain(withdraw_all(state, Withdrawal::Repair)).collect())
        }
    }
}

impl State {
    /// The one active batch whose id begins with `prefix`, among those of `sender` if one is given.
    pub fn find_batch(
        &self,
        prefix: &str,
        sender: Option<&Sender>,
    ) -> Result<&ActiveBatch, Refusal> {
        let mut matches = self.batches.iter().filter(|batch| {
            batch.terms.batch_id.starts_with(prefix.trim())
                && sender.is_none_or(|own| batch.terms.sender == *own)
        });
        let shown = || prefix.chars().take(40).collect();
        match (matches.next(), matches.next()) {
            (Some(batch), None) => Ok(batch),
            (Some(_), Some(_)) => Err(Refusal::AmbiguousBatch(shown())),
            (None, _) => Err(Refusal::UnknownBatch(shown())),
        }
    }

    /// The request, if it can still be answered at `now`, and otherwise why not.
    pub fn waiting(&self, request_id: RequestId, now: Moment) -> Result<&Pending, Refusal> {
        match self.pending.get(&request_id) {
            Some(pending) if now.reached(pending.deadline()) => Err(Refusal::Expired(request_id)),
            Some(pending) => Ok(pending),
            None => {
                let approval = self.history.case(request_id).and_then(|case| case.approval(None));
                Err(approval.map_or(Refusal::Unknown(request_id), Refusal::after))
            }
        }
    }
}

fn tick(state: &State, now: Moment) -> Vec<Draft> {
    let requests = state.pending.values().filter(|pending| now.reached(pending.deadline()));
    let unanswerable = state.pending.values().filter(|pending| {
        !now.reached(pending.deadline()) && state.batches.finds_nobody(&pending.request, now)
    });
    let batches = state.batches.iter().filter(|batch| now.reached(batch.deadline()));
    let mutes = state.tutor.mutes().filter(|(_, _, until)| now.reached(*until));
    requests
        .map(|pending| Event::Timeout { request_id: pending.request.request_id })
        .chain(unanswerable.map(|pending| denied_as_away(pending.request.request_id)))
        .chain(batches.map(|batch| Event::BatchExpired { batch_id: batch.terms.batch_id }))
        .chain(mutes.map(|(sender, class, _)| Event::TutorUnmuted {
            sender: sender.clone(),
            effect_class: class.clone(),
            by: None,
        }))
        .map(Draft::from)
        .collect()
}

fn denied_as_away(request_id: RequestId) -> Event {
    Event::Denied { request_id, by: Denier::Rule(DenialRule::Away) }
}

fn configure(state: &State, settings: &Settings) -> Vec<Draft> {
    if state.settings == *settings {
        return Vec::new();
    }
    let mut drafts = vec![Event::SettingsChanged(Box::new(settings.clone())).into()];
    // What waits was judged by the old lists, and its card may offer what the new ones forbid.
    if settings.is_stricter_than(&state.settings) {
        drafts.extend(withdraw_all(state, Withdrawal::RulesChanged));
    }
    // A lower limit, such as an administrator's new floor, holds for what is open too.
    let is_too_long = |batch: &&ActiveBatch| {
        let [old, new] = [&state.settings, settings].map(|it| it.lengths(batch.terms.kind).1);
        new < old && new < batch.terms.window
    };
    let too_long = state.batches.iter().filter(is_too_long);
    drafts.extend(too_long.map(|batch| end_batch(batch, Revocation::Revoked, None)));
    drafts
}

fn withdraw_all(state: &State, cause: Withdrawal) -> impl Iterator<Item = Draft> {
    state.pending.keys().map(move |&request_id| Event::Withdrawn { request_id, cause }.into())
}

fn ask(
    state: &State,
    request: &Arc<Request>,
    details: &Arc<RequestDetails>,
    now: Moment,
) -> Result<Vec<Draft>, Refusal> {
    let request_id = request.request_id;
    if state.history.case(request_id).is_some() {
        return ask_again(state, request, now).map(|()| Vec::new());
    }
    check_purpose(state, request)?;
    let mut request = request.clone();
    let timeout = state.settings.timeout(request.channel);
    if request.timeout > timeout {
        Arc::make_mut(&mut request).timeout = timeout;
    }
    let verdict = if let Some(rule) = state.refusing_rule(&request) {
        let pattern = details.never.as_ref().filter(|_| rule == DenialRule::NeverList);
        let reason = pattern.map(|pattern| format!("it is on the never list ({pattern})"));
        Some(Draft::noted(Event::Denied { request_id, by: Denier::Rule(rule) }, reason, None))
    } else if request.timeout == Millis(0) {
        Some(Event::Timeout { request_id }.into())
    } else if state.batches.finds_nobody(&request, now) {
        Some(denied_as_away(request_id).into())
    } else if request.needs_preparing() {
        None
    } else {
        auto_grant(state, &request, &Prepared::Ready(None), now)
    };
    if verdict.is_none() {
        check_room(state.pending.values(), &request)?;
    }
    let pending =
        Draft { event: Event::Pending(request), details: Some(Details::Request(details.clone())) };
    Ok([pending].into_iter().chain(verdict).collect())
}

/// A retry joins the wait or gets the same verdict, but a grant does not keep.
fn ask_again(state: &State, request: &Request, now: Moment) -> Result<(), Refusal> {
    let request_id = request.request_id;
    let case = state.history.case(request_id).ok_or(Refusal::Unknown(request_id))?;
    if case.fingerprint() != request.fingerprint || *case.sender() != request.sender {
        return Err(Refusal::Conflict(request_id));
    }
    let Some(ending) = case.ending().filter(|ending| ending.verdict.is_grant()) else {
        return Ok(());
    };
    let why = (why_spent(state, case, ending.seq))
        .or(request.found.never.then_some("it is now on the never list"))
        .or(now.reached(ending.at + REGRANT_WINDOW).then_some("it is more than 60 s old"));
    why.map_or(Ok(()), |why| Err(Refusal::Spent { request_id, why }))
}

fn redeem(state: &State, request_id: RequestId, now: Moment) -> Result<Vec<Draft>, Refusal> {
    let case = state.history.case(request_id).filter(|case| case.is_granted());
    let (case, ending) =
        case.and_then(|case| Some((case, case.ending()?))).ok_or(Refusal::Unknown(request_id))?;
    let why = (case.action().is_redeemed.then_some("its token was used"))
        .or(why_spent(state, case, ending.seq))
        .or(now.reached(ending.at + REDEEM_WINDOW).then_some("it is more than an hour old"));
    match why {
        Some(why) => Err(Refusal::Spent { request_id, why }),
        None => Ok(vec![Event::Action(ActionEvent::Redeemed { request_id }).into()]),
    }
}

/// What has ended the grant that was recorded at `granted`, its age aside.
fn why_spent(state: &State, case: Case<'_>, granted: Seq) -> Option<&'static str> {
    if case.action().is_over() || case.trace().undo().closed {
        Some("the action has finished or was undone")
    } else {
        let is_cut = state.trust_was_cut_since(case.sender(), granted);
        is_cut.then_some("a batch was revoked or autonomy changed since")
    }
}

/// Refuses a held effect with no command behind it, and a card that could open no batch.
fn check_purpose(state: &State, request: &Request) -> Result<(), Refusal> {
    if let Some(command) = request.found.held_by {
        let is_confined = state.history.case(command).is_some_and(|case| {
            (case.trace().trace_id(), case.sender()) == (request.trace_id, &request.sender)
                && case.action().reach.is_some_and(|reach| reach != Reach::Unconfined)
        });
        if !is_confined {
            return Err(Refusal::NotHeld(command));
        }
    }
    let Some((kind, window)) = request.opens().zip(request.found.opens_batch) else {
        return Ok(());
    };
    let (_, longest) = state.settings.lengths(kind);
    match (kind, request.no_batch()) {
        (BatchKind::Allowance, _)
            if request.allowable().count() < request.batch_classes().count() =>
        {
            Err(Refusal::NoAllowance)
        }
        (BatchKind::Batch | BatchKind::Away, Some(why)) => Err(Refusal::NoBatch(why)),
        _ if window == Millis(0) || window > longest => Err(Refusal::BadWindow(longest)),
        _ => Ok(()),
    }
}

/// Whether `request` can join those that are `pending`.
pub(crate) fn check_room<'a>(
    pending: impl Iterator<Item = &'a Pending> + Clone,
    request: &Request,
) -> Result<(), Refusal> {
    let check = |limit, whose: &str, counts: &dyn Fn(&Request) -> bool| {
        let is_full = pending.clone().filter(|other| counts(&other.request)).count() >= limit;
        if is_full {
            Err(Refusal::TooManyPending { limit, whose: whose.to_owned() })
        } else {
            Ok(())
        }
    };
    check(PENDING_PER_SENDER_MAX, "for this sender", &|other| other.sender == request.sender)?;
    if let Some(guest) = request.guest() {
        let whose = format!("for the guest {guest}");
        check(PENDING_PER_GUEST_MAX, &whose, &|other| other.guest() == Some(guest))?;
        let whose = format!("for {guest} and the other guests");
        check(PENDING_FOR_GUESTS_MAX, &whose, &|other| other.found.guest)?;
    }
    check(PENDING_MAX, "in all", &|_| true)
}

fn auto_grant(state: &State, request: &Request, prepared: &Prepared, now: Moment) -> Option<Draft> {
    let batch_ids = state.batches.covering(request, now)?;
    let request_id = request.request_id;
    Some(match release(state, request, prepared) {
        Ok(files) => {
            let event =
                Event::BatchAutoGranted { request_id, batch_ids, copy_saved: files.is_some() };
            Draft::noted(event, None, files)
        }
        Err(ending) => *ending,
    })
}

/// The last check before any grant: the saved files to record with it, or the verdict that takes
/// its place.
pub(super) fn release(
    state: &State,
    request: &Request,
    prepared: &Prepared,
) -> Result<Option<serde_json::Value>, Box<Draft>> {
    let request_id = request.request_id;
    let withdraw = |cause, reason| {
        Box::new(Draft::noted(Event::Withdrawn { request_id, cause }, reason, None))
    };
    if let Some(rule) = state.refusing_rule(request) {
        return Err(Box::new(Event::Denied { request_id, by: Denier::Rule(rule) }.into()));
    }
    match prepared {
        Prepared::Failed(cause, reason) => Err(withdraw(*cause, Some(reason.clone()))),
        Prepared::Ready(None) if request.found.copy == CopyPlan::Planned => {
            Err(withdraw(Withdrawal::CopyFailed, None))
        }
        Prepared::Ready(files) => Ok(files.clone()),
    }
}

pub(super) fn end_batch(batch: &ActiveBatch, cause: Revocation, by: Option<&Sender>) -> Draft {
    Event::BatchRevoked { batch_id: batch.terms.batch_id, cause, by: by.cloned() }.into()
}

fn set_autonomy(state: &State, level: Level, sender: Option<&Sender>, by: &Sender) -> Vec<Draft> {
    let concerns = |other: &Sender| sender.is_none_or(|sender| sender == other);
    let mut drafts =
        vec![Event::AutonomyChanged { level, sender: sender.cloned(), by: by.clone() }.into()];
    let batches = state.batches.iter().filter(|batch| concerns(&batch.terms.sender));
    drafts.extend(batches.map(|batch| end_batch(batch, Revocation::Autonomy, Some(by))));
    if level == Level::ReadOnly {
        let waiting = state.pending.iter().filter(|(_, pending)| concerns(&pending.request.sender));
        drafts.extend(waiting.map(|(&request_id, _)| {
            Draft::from(Event::Denied { request_id, by: Denier::Rule(DenialRule::ReadOnly) })
        }));
    }
    drafts
}

fn unmute(
    state: &State,
    sender: Option<&Sender>,
    class: Option<&EffectClass>,
    by: &Sender,
) -> Result<Vec<Draft>, Refusal> {
    let drafts: Vec<Draft> = (state.tutor.mutes())
        .filter(|(muted, _, _)| sender.is_none_or(|sender| sender == *muted))
        .filter(|(_, muted, _)| {
            class.is_none_or(|class| *class == muted.name || class == muted.key())
        })
        .map(|(sender, class, _)| {
            Event::TutorUnmuted {
                sender: sender.clone(),
                effect_class: class.clone(),
                by: Some(by.clone()),
            }
            .into()
        })
        .collect();
    if drafts.is_empty() { Err(Refusal::NotMuted) } else { Ok(drafts) }
}
