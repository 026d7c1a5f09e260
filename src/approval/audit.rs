//! The check of a recorded history against the rules.
//!
//! It says of each event whether the state before it allowed it. It does not call
//! [`decide`](super::decide), so that a fault there cannot vouch for itself.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::undo::ActionEvent;
use super::{
    ActiveBatch, Answer, Batch, BatchId, BatchKind, Choice, Class, CopyPlan, DenialRule, Denier,
    Event, Level, Millis, Moment, NoBatch, Pending, Reach, Request, RequestId, Reversibility,
    Revocation, Risk, Sender, Seq, State,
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
    #[error("gives an allowance where there can be none")]
    Unallowable,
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
    Batches {
        request: Arc<Request>,
        granter: Sender,
        window: Millis,
        kind: BatchKind,
        classes: Vec<(Class, Risk)>,
    },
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
    confined: HashMap<RequestId, Tie>,
}

/// Digests of what ties a held effect to its command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Tie {
    trace: u64,
    /// The classes that name the command's programs, which counted up to [`LAST_TIED_FORMAT`].
    programs: u64,
}

/// The last format in which a batch on a held effect held only with batches on its command's
/// programs.
const LAST_TIED_FORMAT: u8 = 2;

impl Tie {
    fn of<'a>(request: &Request, programs: impl Iterator<Item = &'a Class>) -> Self {
        let mut hasher = DefaultHasher::new();
        (request.trace_id, &request.sender).hash(&mut hasher);
        let trace = hasher.finish();
        programs.for_each(|class| class.key().hash(&mut hasher));
        Self { trace, programs: hasher.finish() }
    }
}

/// The classes that name a command's programs, or all of them if none does.
fn program_classes(command: &Request) -> impl Iterator<Item = &Class> {
    let is_program = |class: &Class| class.name.verb() == "shell_run";
    let has_programs = command.classes().any(is_program);
    command.classes().filter(move |class| !has_programs || is_program(class))
}

impl Audit {
    /// The state so far.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Judges the next event, which a record of `format` holds. It is applied either way, so that later ones are judged fairly.
    pub fn check(&mut self, format: u8, seq: Seq, at: Moment, event: &Event) -> Result<(), Breach> {
        let clock = require(at.steady >= self.state.latest.steady, Breach::ClockBack);
        let sequel = self.follow(event);
        let own = self.judge(format, at, event);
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
        let Sequel::Batches { request, granter, window, kind, classes } = &mut self.sequel else {
            return Err(Breach::UnchosenBatch);
        };
        let class = classes.iter().position(|(class, _)| *class == batch.effect_class);
        let (_, risk) = classes.swap_remove(class.ok_or(Breach::UnchosenBatch)?);
        let is_as_chosen = batch.source_request_id == request.request_id
            && batch.sender == request.sender
            && batch.risk <= risk
            && batch.granter == *granter
            && batch.window <= *window
            && batch.kind == *kind
            && batch.project
                == request.found.project.clone().filter(|_| *kind == BatchKind::Allowance)
            && self.state.batches.get(batch.batch_id).is_none();
        require(is_as_chosen, Breach::UnchosenBatch)
    }

    fn judge(&mut self, format: u8, at: Moment, event: &Event) -> Result<(), Breach> {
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
                    let named = Tie::of(request, all.iter().skip(own));
                    let is_tied = self.confined.get(command).is_some_and(|tie| match format {
                        ..=LAST_TIED_FORMAT => {
                            *tie == named && all.iter().take(own).eq(request.classes())
                        }
                        _ => tie.trace == named.trace && all.is_empty(),
                    });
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
            self.confined.insert(request_id, Tie::of(request, program_classes(request)));
        }
        verdict(state, pending, at, event)
    }
}

impl Sequel {
    fn of(state: &State, request: &Arc<Request>, at: Moment, verdict: &Event) -> Option<Self> {
        Some(match verdict {
            Event::Granted { choice: Choice::Batch, window: Some(window), answer, .. } => {
                let own = request.batch_classes().filter(|class| !is_exclusive(request, class));
                let own = own.map(|class| (class.clone(), request.risk));
                let renewed = state.batches.renewed_with(request, at).into_iter();
                Self::Batches {
                    request: request.clone(),
                    granter: answer.approver.clone(),
                    window: *window,
                    kind: request.opens().unwrap_or_default(),
                    classes: own
                        .chain(renewed.map(|old| (old.effect_class.clone(), old.risk)))
                        .collect(),
                }
            }
            Event::Granted { choice: Choice::Allow, window: Some(window), answer, .. } => {
                let own = request.batch_classes().filter(|class| is_allowable(request, class));
                Self::Batches {
                    request: request.clone(),
                    granter: answer.approver.clone(),
                    window: *window,
                    kind: BatchKind::Allowance,
                    classes: own.map(|class| (class.clone(), request.risk)).collect(),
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
            release(state, request, *copy_saved, at)?;
            reading(state, pending, at, answer)?;
            match (choice, window) {
                (Choice::Allow, Some(window)) => {
                    let is_offered = request.batch_classes().any(|own| is_allowable(request, own));
                    require(is_offered, Breach::Unallowable)?;
                    require(*window <= state.settings.allowance, Breach::LongWindow)
                }
                (Choice::Batch, Some(window)) if request.opens() != Some(BatchKind::Allowance) => {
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
            release(state, request, *copy_saved, at)?;
            covered(state, request, batch_ids, at)
        }
        Event::Denied { by: Denier::Person(_), .. } => require(!is_late, Breach::Late),
        Event::Denied { by: Denier::Rule(rule), .. } => {
            require(applies(state, request, *rule, at), Breach::WrongRule(*rule))
        }
        Event::Timeout { .. } => require(is_late, Breach::Premature),
        _ => Ok(()),
    }
}

/// Whether these batches and allowances together grant `request`.
fn covered(
    state: &State,
    request: &Request,
    batch_ids: &[BatchId],
    at: Moment,
) -> Result<(), Breach> {
    let named: Vec<_> = batch_ids.iter().map(|batch_id| state.batches.get(*batch_id)).collect();
    if named.is_empty()
        || !named.iter().all(|batch| batch.is_some_and(|batch| batch.is_allowance()))
    {
        batchable(request)?;
    }
    let mut usable = Vec::new();
    for batch in named {
        let ActiveBatch { terms, opened, .. } = batch.ok_or(Breach::NoLiveBatch)?;
        let suits = match terms.kind {
            BatchKind::Allowance => request.is_in(terms.project.as_deref()),
            BatchKind::Batch | BatchKind::Away => terms.risk >= request.risk,
        };
        let is_live = !at.reached(*opened + terms.window);
        require(suits && is_live && terms.sender == request.sender, Breach::NoLiveBatch)?;
        usable.push(terms);
    }
    let covers = |terms: &Batch, class| match (terms.kind, is_exclusive(request, class)) {
        (BatchKind::Allowance, _) if !is_allowable(request, class) => false,
        (BatchKind::Allowance, true) => terms.effect_class.key() == class.key(),
        (_, true) => false,
        (_, false) => terms.effect_class.covers(class),
    };
    let is_covered = |class| usable.iter().any(|terms| covers(terms, class));
    let is_action = request.found.opens_batch.is_none();
    require(is_action && request.batch_classes().all(is_covered), Breach::NoLiveBatch)
}

fn is_exclusive(request: &Request, class: &Class) -> bool {
    request.found.allowable.iter().any(|own| own.is_exclusive && own.class.key() == class.key())
}

/// Whether there may be an allowance on this class of `request`.
fn is_allowable(request: &Request, class: &Class) -> bool {
    let found = &request.found;
    let is_disposal = (found.held_by.is_some() || found.opens_batch.is_some())
        && found.no_batch.is_none()
        && request.batch_classes().all(|class| class.key().destroys_data());
    found.allowable.iter().any(|own| own.class.key() == class.key())
        && class.key().admits_allowance()
        && found.project.is_some()
        && !found.guest
        && (is_disposal || batchable(request).is_ok())
}

fn applies(state: &State, request: &Request, rule: DenialRule, at: Moment) -> bool {
    match rule {
        DenialRule::NeverList => request.found.never,
        DenialRule::ReadOnly => state.autonomy.of(&request.sender) == Level::ReadOnly,
        DenialRule::Away => state.batches.iter().any(|batch| {
            (batch.terms.kind, &batch.terms.sender) == (BatchKind::Away, &request.sender)
                && !at.reached(batch.opened + batch.terms.window)
        }),
        DenialRule::DeniedBefore => state.denied_effects.contains(request),
        DenialRule::TraceUndone => (state.history.trace(request.trace_id, &request.sender))
            .is_some_and(|trace| trace.undo().closed),
    }
}

/// What holds for a grant of either kind.
fn release(state: &State, request: &Request, copy_saved: bool, at: Moment) -> Result<(), Breach> {
    // Being away forbids nothing: it only says that no answer will come.
    let mut rules = DenialRule::ALL.iter().filter(|rule| **rule != DenialRule::Away);
    match rules.find(|rule| applies(state, request, **rule, at)) {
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
        || request.found.leaves_confinement
        || request.found.allowable.iter().any(|own| own.class.key().destroys_data());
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
