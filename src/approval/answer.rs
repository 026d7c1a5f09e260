//! Showing a card and answering it: the reading pause, the tutor, and opening batches.

use super::decide::{end_batch, release};
use super::{
    Answer, Batch, BatchId, BatchKind, Choice, Class, Denier, Details, Draft, Event, Fact,
    GivenAnswer, Millis, Moment, NoBatch, Note, PastBatch, Prepared, Reach, Refusal, Request,
    RequestDetails, RequestId, Revocation, Risk, Sender, State, Track, card,
};

/// The fact that a card was put before an approver, and on what terms. It is not recorded: after
/// a restart a card is shown again, with a new pause.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Showing {
    /// The card's request.
    pub request_id: RequestId,
    /// Who it was shown to.
    pub approver: Sender,
    /// When.
    pub at: Moment,
    /// How long an approval has to wait.
    pub pause: Millis,
    /// The history on it, if it is a tutor card.
    pub tutor: Option<Track>,
    /// The answers that it offers.
    pub choices: Vec<Choice>,
    /// The word that an approval has to give.
    pub confirm_word: Option<String>,
    /// The word that the choice `unconfined` has to give, where that is offered.
    pub unconfined_word: Option<String>,
    /// The batch that would have covered it, had it not run out.
    pub lapsed: Option<PastBatch>,
    /// The sender's other batches that choosing a batch renews.
    pub renews: Vec<Batch>,
    /// What the daemon found for the card. It is recorded with the answer.
    pub facts: Vec<Fact>,
}

impl Showing {
    /// The word that has to be typed for `choice`.
    pub fn word_for(&self, choice: Choice) -> Option<&String> {
        match choice {
            Choice::Unconfined => self.unconfined_word.as_ref(),
            _ => self.confirm_word.as_ref(),
        }
    }
}

impl State {
    /// The terms on which `approver` sees a request's card at `now`.
    pub fn show(
        &self,
        request_id: RequestId,
        details: &RequestDetails,
        approver: Sender,
        now: Moment,
    ) -> Result<Showing, Refusal> {
        let request = &self.waiting(request_id, now)?.request;
        let tutor = self.tutor.due(request, &self.settings, now);
        let has_action = request.found.opens_batch.is_none();
        let only_allows = request.opens() == Some(BatchKind::Allowance);
        let is_confined = request.found.reach == Some(Reach::Project);
        let is_offered = |choice: &Choice| match choice {
            Choice::Deny => true,
            Choice::Approve => has_action,
            Choice::Unconfined => is_confined,
            Choice::Batch => request.no_batch().is_none() && !only_allows,
            Choice::Allow => request.allowable().next().is_some() && (has_action || only_allows),
            Choice::Routine => tutor.is_some() && has_action,
        };
        Ok(Showing {
            request_id,
            approver,
            at: now,
            pause: self.settings.pause_for(tutor.is_some()),
            tutor,
            choices: Choice::ALL.iter().copied().filter(is_offered).collect(),
            confirm_word: (tutor.is_some() || request.is_grave())
                .then(|| card::confirm_word(request, details)),
            unconfined_word: is_confined.then(|| card::confirm_word(request, details)),
            facts: Vec::new(),
            lapsed: self.batches.lapsed(request, now),
            renews: self.batches.renewed_with(request, now).into_iter().cloned().collect(),
        })
    }
}

pub(super) fn answer(
    state: &State,
    showing: &Showing,
    reply: &GivenAnswer,
    prepared: &Prepared,
    now: Moment,
) -> Result<Vec<Draft>, Refusal> {
    let request_id = showing.request_id;
    let request = &state.waiting(request_id, now)?.request;
    let (sender, effect_class) = (request.sender.clone(), request.tutor_class().clone());
    // A card that only opens a batch has nothing else to say yes to.
    let choice = match (reply.choice, request.opens()) {
        (Choice::Approve, Some(BatchKind::Allowance)) => Choice::Allow,
        (Choice::Approve, Some(_)) => Choice::Batch,
        (chosen, _) => chosen,
    };
    let typed = reply.confirm.as_deref().map(|typed| typed.trim().to_lowercase());
    let answer = Answer {
        approver: showing.approver.clone(),
        channel: reply.channel,
        process: reply.process,
        // The settings may have asked for a longer pause since the card was shown.
        pause: showing.pause.max(state.settings.pause_for(showing.tutor.is_some())),
        served: now.since(showing.at),
        tutor: showing.tutor,
        confirmed: typed.is_some() && typed.as_ref() == showing.word_for(choice),
    };
    let noted = |event, files| {
        let (reason, facts) = (reply.reason.clone(), showing.facts.clone());
        let note = Note { reason, files, facts, ..Note::default() };
        Draft { event, details: (note != Note::default()).then_some(Details::Note(note)) }
    };
    if choice == Choice::Deny {
        let denied = Event::Denied { request_id, by: Denier::Person(answer) };
        let caught =
            showing.tutor.map(|_| Event::TutorCaught { request_id, sender, effect_class }.into());
        return Ok([noted(denied, None)].into_iter().chain(caught).collect());
    }

    let window = check_approval(state, request, showing, (choice, reply.minutes), &answer, now)?;
    let files = match release(state, &request.granted_by(choice), prepared) {
        Ok(files) => files,
        Err(ending) => return Ok(vec![*ending]),
    };
    let granted =
        Event::Granted { request_id, choice, answer, window, copy_saved: files.is_some() };
    let mut drafts = vec![noted(granted, files)];
    if let Some(window) = window {
        let kind = request.kind_opened_by(choice);
        let project = request.found.project.clone().filter(|_| kind == BatchKind::Allowance);
        for (class, risk) in classes_to_open(state, request, showing, (kind, window), now) {
            let terms = Batch {
                batch_id: batch_id(request_id, class),
                source_request_id: request_id,
                sender: sender.clone(),
                effect_class: class.clone(),
                risk,
                granter: showing.approver.clone(),
                window,
                kind,
                project: project.clone(),
            };
            drafts.extend(open_batch(state, terms, now));
        }
    }
    if choice == Choice::Routine {
        drafts.push(
            Event::TutorMuted {
                request_id,
                sender,
                effect_class,
                length: state.settings.tutor_mute,
            }
            .into(),
        );
    }
    Ok(drafts)
}

impl Request {
    /// The kind of batch that `choice` opens, given that it opens one.
    fn kind_opened_by(&self, choice: Choice) -> BatchKind {
        match choice {
            Choice::Allow => BatchKind::Allowance,
            _ => self.opens().unwrap_or_default(),
        }
    }
}

/// The classes on which an answer opens a batch of this kind and length, each with its risk.
fn classes_to_open<'a>(
    state: &'a State,
    request: &'a Request,
    showing: &'a Showing,
    (kind, window): (BatchKind, Millis),
    now: Moment,
) -> Vec<(&'a Class, Risk)> {
    if kind == BatchKind::Allowance {
        return request.allowable().map(|own| (&own.class, request.risk)).collect();
    }
    // What was revoked since the card was shown stays revoked.
    let renewable = state.batches.renewed_with(request, now);
    let outlasts = |old: &Batch| {
        state.batches.get(old.batch_id).is_some_and(|old| now.until(old.deadline()) > window)
    };
    let renewed = showing.renews.iter().filter(|old| renewable.contains(old) && !outlasts(old));
    let own = request.batchable_classes().map(|class| (class, request.risk));
    own.chain(renewed.map(|old| (&old.effect_class, old.risk))).collect()
}

/// Whether an approval stands, and the length of the batch if it opens one.
fn check_approval(
    state: &State,
    request: &Request,
    showing: &Showing,
    (choice, minutes): (Choice, Option<u64>),
    answer: &Answer,
    now: Moment,
) -> Result<Option<Millis>, Refusal> {
    let settings = &state.settings;
    if answer.served < answer.pause {
        return Err(Refusal::TooEarly(Millis(answer.pause.0 - answer.served.0)));
    }
    if showing.tutor.is_none() && state.tutor.due(request, settings, now).is_some() {
        return Err(Refusal::CardChanged);
    }
    let is_offered = showing.choices.contains(&choice);
    let window = match (choice, request.no_batch()) {
        (Choice::Batch, Some(why)) => return Err(Refusal::NoBatch(why)),
        (Choice::Batch, None) if !is_offered => return Err(Refusal::NoBatch(NoBatch::AlwaysAsk)),
        (Choice::Allow, _) if !is_offered => return Err(Refusal::NoAllowance),
        (Choice::Routine, _) if !is_offered => return Err(Refusal::NotTutor),
        (Choice::Unconfined, _) if !is_offered => return Err(Refusal::NotConfined),
        (Choice::Batch | Choice::Allow, _) => {
            let (usual, longest) = settings.lengths(request.kind_opened_by(choice));
            let chosen =
                minutes.map(Millis::minutes).or(request.found.opens_batch).unwrap_or(usual);
            if chosen == Millis(0) || chosen > longest {
                return Err(Refusal::BadWindow(longest));
            }
            Some(chosen)
        }
        _ => None,
    };
    match showing.word_for(choice) {
        Some(word) if !answer.confirmed => Err(Refusal::NotConfirmed(word.clone())),
        _ => Ok(window),
    }
}

/// Opens a batch in place of those on the same class that it makes needless, so that revoking the
/// one that a person sees ends what they think it ends.
fn open_batch(state: &State, terms: Batch, now: Moment) -> Vec<Draft> {
    let replaced = state.batches.iter().filter(|old| {
        old.terms.sender == terms.sender
            && old.terms.project == terms.project
            && old.terms.effect_class.key() == terms.effect_class.key()
            && (old.is_allowance()
                || old.terms.risk <= terms.risk && now.until(old.deadline()) <= terms.window)
    });
    let mut drafts: Vec<_> =
        replaced.map(|old| end_batch(old, Revocation::Replaced, Some(&terms.granter))).collect();
    drafts.push(Event::BatchOpened(Box::new(terms)).into());
    drafts
}

/// A request ends once, so its id and a class name a batch with no need for chance.
fn batch_id(request_id: RequestId, class: &Class) -> BatchId {
    let mut bytes = [0; 16];
    let mut hasher = blake3::Hasher::new_derive_key("myclaw batch id");
    hasher
        .update(request_id.0.as_bytes())
        .update(class.key().as_str().as_bytes())
        .finalize_xof()
        .fill(&mut bytes);
    BatchId(uuid::Builder::from_random_bytes(bytes).into_uuid())
}
