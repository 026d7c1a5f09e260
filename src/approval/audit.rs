//! The check of a recorded history against the rules.
//!
//! It says of each event whether the state before it allowed it. It does not call
//! [`decide`](super::decide), so that a fault there cannot vouch for itself.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::undo::ActionEvent;
use super::{
    Answer, Batch, BatchId, Choice, Class, CopyPlan, DenialRule, Denier, Event, Level, Millis,
    Moment, NoBatch, Pending, Reach, Request, RequestId, Reversibility, Revocation, Risk, Sender,
    Seq, State,
};

/// A rule that an event breaks. The wording follows "record 7".
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum Breach {
    #[error("sets the steady clock back")]
    ClockBack,
    #[error("reuses the id of an earlier request")]
    ReusedId,
    #[error("waits longer than its channel allows")]
    LongTimeout,
    #[error("decides a request that was never made")]
    UnknownRequest,
    #[error("is a second verdict on one request")]
    SecondVerdict,
    #[error("decides a request after its deadline")]
    Late,
    #[error("ends something before its time")]
    Premature,
    #[error("grants after {served}, before the reading pause of {pause} was over")]
    BeforePause { served: Millis, pause: Millis },
    #[error("grants on an ordinary card where a tutor card was due")]
    SkippedTutor,
    #[error("grants without the typed word that its card required")]
    Unconfirmed,
    #[error("grants by a choice that its card did not offer")]
    ChoiceNotOffered,
    #[error("grants a request that had to be refused ({0})")]
    Refusable(DenialRule),
    #[error("refuses by a rule that did not apply ({0})")]
    WrongRule(DenialRule),
    #[error("grants without the copy that its card promised")]
    NoCopy,
    #[error("batches a request although {}", .0.explain())]
    Unbatchable(NoBatch),
    #[error("auto-grants without a live batch that covers the request")]
    NoLiveBatch,
    #[error("opens a batch for longer than the settings allow")]
    LongWindow,
    #[error("opens a batch that nobody chose")]
    UnchosenBatch,
    #[error("ends a batch that is not active")]
    UnknownBatch,
    #[error("mutes the tutor although nobody chose that")]
    UnchosenMute,
    #[error("counts a catch that no denied tutor card stands behind")]
    FalseCatch,
    #[error("stands where a denied tutor card's `tutor_caught` belongs")]
    MissingCatch,
    #[error("leaves a batch active that a change of autonomy or a repair had to end")]
    SurvivingBatch,
    #[error("reports on an action that was never granted")]
    Ungranted,
    #[error("uses a token for the second time")]
    SecondRedemption,
    #[error("holds an effect that is not tied to a confined command of its trace")]
    Untied,
}

fn require(holds: bool, breach: Breach) -> Result<(), Breach> {
    holds.then_some(()).ok_or(breach)
}

/// What the latest decision allows or demands of the events that follow it at once.
#[derive(Debug, Clone, Default)]
enum Sequel {
    #[default]
    Nothing,
    /// A batch may open on each of these classes, for at most that risk.
    Batches { request: Arc<Request>, granter: Sender, window: Millis, classes: Vec<(Class, Risk)> },
    /// The tutor may be muted.
    Mute(Arc<Request>),
    /// The catch must be recorded.
    Catch(Arc<Request>),
    /// These batches must end.
    Revocations(Vec<BatchId>),
}

/// Replays a history, and judges each event by the settings that were recorded before it.
#[derive(Debug, Clone, Default)]
pub struct Audit {
    state: State,
    sequel: Sequel,
    /// For each command that was granted confined, what its held effects have to name.
    confined: HashMap<RequestId, u64>,
}

/// A digest of a trace and of the classes that name a command's programs.
fn tie<'a>(request: &Request, programs: impl Iterator<Item = &'a Class>) -> u64 {
    let mut hasher = DefaultHasher::new();
    (request.trace_id, &request.sender).hash(&mut hasher);
    programs.for_each(|class| class.key().hash(&mut hasher));
    hasher.finish()
}

impl Audit {
    /// The state so far.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Judges the next event. It is applied either way, so that later ones are judged fairly.
    pub fn check(&mut self, seq: Seq, at: Moment, event: &Event) -> Result<(), Breach> {
        let clock = require(at.steady >= self.state.latest.steady, Breach::ClockBack);
        let sequel = self.follow(event);
        let own = self.judge(at, event);
        self.state.apply(seq, at, event);
        own.and(sequel).and(clock)
    }

    /// Judges the end of the history, which must leave nothing owed.
    pub fn finish(&self) -> Result<(), Breach> {
        self.sequel.settled()
    }

    /// Whether `event` is what the last decision called for, or that called for nothing more.
    fn follow(&mut self, event: &Event) -> Result<(), Breach> {
        match (event, &mut self.sequel) {
            (Event::BatchOpened(batch), _) => self.open(batch),
            (Event::BatchRevoked { cause: Revocation::Replaced, .. }, Sequel::Batches { .. }) => {
                Ok(())
            }
            (
                Event::BatchRevoked { batch_id, .. } | Event::BatchExpired { batch_id },
                Sequel::Revocations(owed),
            ) => {
                owed.retain(|other| other != batch_id);
                Ok(())
            }
            // After a repair, what fell due meanwhile ends first.
            (Event::Timeout { .. } | Event::TutorUnmuted { .. }, Sequel::Revocations(_)) => Ok(()),
            (Event::TutorMuted { request_id, sender, effect_class, length }, sequel) => {
                let is_chosen = matches!(std::mem::take(sequel), Sequel::Mute(request)
                    if is_about(&request, *request_id, sender, effect_class));
                require(
                    is_chosen && *length <= self.state.settings.tutor_mute,
                    Breach::UnchosenMute,
                )
            }
            (Event::TutorCaught { request_id, sender, effect_class }, sequel) => {
                let is_true = matches!(std::mem::take(sequel), Sequel::Catch(request)
                    if is_about(&request, *request_id, sender, effect_class));
                require(is_true, Breach::FalseCatch)
            }
            (_, sequel) => std::mem::take(sequel).settled(),
        }
    }

    fn open(&mut self, batch: &Batch) -> Result<(), Breach> {
        let Sequel::Batches { request, granter, window, classes } = &mut self.sequel else {
            return Err(Breach::UnchosenBatch);
        };
        let class = classes.iter().position(|(class, _)| *class == batch.effect_class);
        let (_, risk) = classes.swap_remove(class.ok_or(Breach::UnchosenBatch)?);
        let is_as_chosen = batch.source_request_id == request.request_id
            && batch.sender == request.sender
            && batch.risk <= risk
            && batch.granter == *granter
            && batch.window <= *window
            && self.state.batches.get(batch.batch_id).is_none();
        require(is_as_chosen, Breach::UnchosenBatch)
    }

    fn judge(&mut self, at: Moment, event: &Event) -> Result<(), Breach> {
        let state = &self.state;
        let active = |batch_id| state.batches.get(batch_id).ok_or(Breach::UnknownBatch);
        let all_of = |sender: Option<&Sender>| {
            let concerned = (state.batches.iter())
                .filter(|batch| sender.is_none_or(|sender| *sender == batch.terms.sender));
            Sequel::Revocations(concerned.map(|batch| batch.terms.batch_id).collect())
        };
        match event {
            Event::Pending(request) => {
                require(state.history.case(request.request_id).is_none(), Breach::ReusedId)?;
                if let Some(command) = &request.found.held_by {
                    let (all, own) = (&request.found.batch_classes, request.classes().count());
                    let is_tied = all.iter().take(own).eq(request.classes())
                        && self.confined.get(command) == Some(&tie(request, all.iter().skip(own)));
                    require(is_tied, Breach::Untied)?;
                }
                let longest = state.settings.timeout(request.channel);
                return require(request.timeout <= longest, Breach::LongTimeout);
            }
            Event::BatchRevoked { batch_id, .. } => return active(*batch_id).map(drop),
            Event::BatchExpired { batch_id } => {
                return require(at.reached(active(*batch_id)?.deadline()), Breach::Premature);
            }
            Event::Action(
                ActionEvent::Started { request_id, .. }
                | ActionEvent::Finished { request_id, .. }
                | ActionEvent::ExecutorReversed { request_id },
            ) => {
                let case = state.history.case(*request_id);
                return require(case.is_some_and(|case| case.is_granted()), Breach::Ungranted);
            }
            Event::Action(ActionEvent::Redeemed { request_id }) => {
                let case = state.history.case(*request_id).filter(|case| case.is_granted());
                let action = case.ok_or(Breach::Ungranted)?.action();
                return require(!action.is_redeemed, Breach::SecondRedemption);
            }
            Event::AutonomyChanged { sender, .. } => self.sequel = all_of(sender.as_ref()),
            Event::Upkeep(upkeep) if upkeep.identity().is_some() => self.sequel = all_of(None),
            _ => {}
        }
        let Some(request_id) = event.settles() else { return Ok(()) };
        let Some(pending) = state.pending.get(&request_id) else {
            let is_known = state.history.case(request_id).is_some();
            return Err(if is_known { Breach::SecondVerdict } else { Breach::UnknownRequest });
        };
        let request = &pending.request;
        if let Some(sequel) = Sequel::of(state, request, at, event) {
            self.sequel = sequel;
        }
        let is_granted_as_asked = matches!(event, Event::BatchAutoGranted { .. })
            || matches!(event, Event::Granted { choice, .. } if *choice != Choice::Unconfined);
        if is_granted_as_asked
            && request.found.reach.is_some_and(|reach| reach != Reach::Unconfined)
        {
            self.confined.insert(request_id, tie(request, request.program_classes().iter()));
        }
        verdict(state, pending, at, event)
    }
}

impl Sequel {
    fn of(state: &State, request: &Arc<Request>, at: Moment, verdict: &Event) -> Option<Self> {
        Some(match verdict {
            Event::Granted { choice: Choice::Batch, window: Some(window), answer, .. } => {
                let own = request.batch_classes().map(|class| (class.clone(), request.risk));
                let renewed = state.batches.renewed_with(request, at).into_iter();
                Self::Batches {
                    request: request.clone(),
                    granter: answer.approver.clone(),
                    window: *window,
                    classes: own
                        .chain(renewed.map(|old| (old.effect_class.clone(), old.risk)))
                        .collect(),
                }
            }
            Event::Granted { choice: Choice::Routine, .. } => Self::Mute(request.clone()),
            Event::Denied { by: Denier::Person(Answer { tutor: Some(_), .. }), .. } => {
                Self::Catch(request.clone())
            }
            _ => return None,
        })
    }

    fn settled(&self) -> Result<(), Breach> {
        match self {
            Self::Catch(_) => Err(Breach::MissingCatch),
            Self::Revocations(owed) => require(owed.is_empty(), Breach::SurvivingBatch),
            Self::Nothing | Self::Batches { .. } | Self::Mute(_) => Ok(()),
        }
    }
}

fn is_about(request: &Request, request_id: RequestId, sender: &Sender, class: &Class) -> bool {
    request.request_id == request_id && request.sender == *sender && request.tutor_class() == class
}

fn verdict(state: &State, pending: &Pending, at: Moment, event: &Event) -> Result<(), Breach> {
    let request = &pending.request;
    let is_late = at.reached(pending.deadline());
    match event {
        Event::Granted { choice, answer, window, copy_saved, .. } => {
            require(!is_late, Breach::Late)?;
            release(state, request, *copy_saved)?;
            reading(state, pending, at, answer)?;
            match (choice, window) {
                (Choice::Batch, Some(window)) => {
                    batchable(request)?;
                    require(*window <= state.settings.batch_longest, Breach::LongWindow)
                }
                (Choice::Approve, None) => Ok(()),
                (Choice::Unconfined, None) if request.found.reach == Some(Reach::Project) => {
                    require(answer.confirmed, Breach::Unconfirmed)
                }
                (Choice::Routine, None) if answer.tutor.is_some() => Ok(()),
                _ => Err(Breach::ChoiceNotOffered),
            }
        }
        Event::BatchAutoGranted { batch_ids, copy_saved, .. } => {
            require(!is_late, Breach::Late)?;
            release(state, request, *copy_saved)?;
            batchable(request)?;
            let usable = |batch_id: &BatchId| {
                let batch = state.batches.get(*batch_id)?;
                let is_usable = batch.terms.sender == request.sender
                    && batch.terms.risk >= request.risk
                    && !at.reached(batch.opened + batch.terms.window);
                is_usable.then_some(&batch.terms.effect_class)
            };
            let is_covered =
                |class| batch_ids.iter().filter_map(usable).any(|wide| wide.covers(class));
            let are_usable = batch_ids.iter().all(|batch_id| usable(batch_id).is_some());
            let is_action = request.found.opens_batch.is_none();
            require(
                is_action && are_usable && request.batch_classes().all(is_covered),
                Breach::NoLiveBatch,
            )
        }
        Event::Denied { by: Denier::Person(_), .. } => require(!is_late, Breach::Late),
        Event::Denied { by: Denier::Rule(rule), .. } => {
            require(applies(state, request, *rule), Breach::WrongRule(*rule))
        }
        Event::Timeout { .. } => require(is_late, Breach::Premature),
        _ => Ok(()),
    }
}

fn applies(state: &State, request: &Request, rule: DenialRule) -> bool {
    match rule {
        DenialRule::NeverList => request.found.never,
        DenialRule::ReadOnly => state.autonomy.of(&request.sender) == Level::ReadOnly,
        DenialRule::DeniedBefore => state.denied_effects.contains(request),
        DenialRule::TraceUndone => (state.history.trace(request.trace_id, &request.sender))
            .is_some_and(|trace| trace.undo().closed),
    }
}

/// What holds for a grant of either kind.
fn release(state: &State, request: &Request, copy_saved: bool) -> Result<(), Breach> {
    match DenialRule::ALL.iter().find(|rule| applies(state, request, **rule)) {
        Some(rule) => Err(Breach::Refusable(*rule)),
        None => require(copy_saved || request.found.copy != CopyPlan::Planned, Breach::NoCopy),
    }
}

/// Whether the person had the right card before them for long enough.
fn reading(state: &State, pending: &Pending, at: Moment, answer: &Answer) -> Result<(), Breach> {
    let (request, settings) = (&pending.request, &state.settings);
    let is_tutor = answer.tutor.is_some();
    require(is_tutor || state.tutor.due(request, settings, at).is_none(), Breach::SkippedTutor)?;
    let pause = answer.pause.max(if is_tutor { settings.tutor_pause } else { settings.pause });
    // No card is shown before its request is made, whatever the answer claims.
    let served = answer.served.min(at.since(pending.asked));
    require(served >= pause, Breach::BeforePause { served, pause })?;
    let is_grave = request.reversibility == Reversibility::Irreversible
        && request.risk == Risk::High
        || request.found.leaves_confinement;
    require(answer.confirmed || !(is_tutor || is_grave), Breach::Unconfirmed)
}

fn batchable(request: &Request) -> Result<(), Breach> {
    let found = &request.found;
    let is_confined = found.opens_batch.is_some()
        || !found.batch_classes.is_empty()
            && !found.guest
            && found.reach != Some(Reach::Unconfined);
    if request.reversibility == Reversibility::Irreversible {
        Err(Breach::Unbatchable(NoBatch::Irreversible))
    } else if let Some(why) = request.found.no_batch {
        Err(Breach::Unbatchable(why))
    } else if request.found.leaves_confinement {
        Err(Breach::Unbatchable(NoBatch::AlwaysAsk))
    } else if request.batch_classes().any(|class| class.name.is_confined()) && !is_confined {
        Err(Breach::Unbatchable(NoBatch::NotBorneOut))
    } else {
        let is_bounded = request.batch_classes().all(|class| !class.key().is_unbounded());
        require(is_bounded, Breach::Unbatchable(NoBatch::TooWide))
    }
}
