//! What the index keeps of each request. There is one for every request ever made, so it is small.

use myclaw::approval::{Class, Denier, EffectClass, Event, RequestId, Sender, TraceId};

use super::Row;

/// What became of a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    /// It has no verdict yet.
    Pending,
    /// A person approved.
    Granted,
    /// A batch granted it unseen.
    Batch,
    /// A person refused.
    Denied,
    /// A rule refused.
    Refused,
    /// Nobody answered.
    Timeout,
    /// It ended before anybody answered.
    Withdrawn,
}

impl Fate {
    /// Every fate, in the order in which they are offered as a filter.
    pub(crate) const ALL: [Self; 7] = [
        Self::Pending,
        Self::Granted,
        Self::Batch,
        Self::Denied,
        Self::Refused,
        Self::Timeout,
        Self::Withdrawn,
    ];

    /// What `event` makes of its request, if it is a verdict.
    pub(crate) fn of(event: &Event) -> Option<Self> {
        Some(match event {
            Event::Granted { .. } => Self::Granted,
            Event::BatchAutoGranted { .. } => Self::Batch,
            Event::Denied { by: Denier::Person(_), .. } => Self::Denied,
            Event::Denied { by: Denier::Rule(_), .. } => Self::Refused,
            Event::Timeout { .. } => Self::Timeout,
            Event::Withdrawn { .. } => Self::Withdrawn,
            _ => return None,
        })
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Granted => "granted",
            Self::Batch => "by batch",
            Self::Denied => "denied",
            Self::Refused => "refused",
            Self::Timeout => "timeout",
            Self::Withdrawn => "withdrawn",
        }
    }
}

/// Whom and which classes a record is about. Most events do not say so themselves.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Subject {
    pub sender: Option<Sender>,
    /// The main one comes first.
    pub classes: Vec<EffectClass>,
    /// What else they go by: their resolved spellings, and the classes that batches have to cover.
    pub other_names: Vec<EffectClass>,
}

impl Subject {
    pub(super) fn new<'a>(
        sender: &Sender,
        classes: impl IntoIterator<Item = &'a Class>,
        batch_classes: &'a [Class],
    ) -> Self {
        let classes: Vec<_> = classes.into_iter().collect();
        let resolved = classes.iter().copied().chain(batch_classes).flat_map(|it| &it.resolved);
        let other_names = batch_classes.iter().map(|class| &class.name).chain(resolved);
        Self {
            sender: Some(sender.clone()),
            other_names: other_names.cloned().collect(),
            classes: classes.iter().map(|class| class.name.clone()).collect(),
        }
    }

    /// Every name of each of its classes.
    pub(crate) fn class_names(&self) -> impl Iterator<Item = &EffectClass> {
        self.classes.iter().chain(&self.other_names)
    }

    /// Whether it is about this sender, and about this class by any name.
    pub(crate) fn is_about(&self, sender: &Sender, class: &EffectClass) -> bool {
        self.sender.as_ref() == Some(sender) && self.class_names().any(|name| name == class)
    }

    /// The sender's name, or nothing.
    pub(crate) fn sender_name(&self) -> &str {
        self.sender.as_ref().map_or("", Sender::as_str)
    }
}

/// One request, from the chain alone: erasing details changes nothing here.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct IndexedRequest {
    pub request_id: RequestId,
    pub trace_id: TraceId,
    /// Its `pending` record.
    pub asked: Row,
    /// Its verdict's record. While it is pending, a row that does not exist.
    pub ended: Row,
    /// For a person's answer, the milliseconds since the card was armed. A denial can be earlier.
    pub reaction_ms: i32,
    pub fate: Fate,
    /// Whether it was answered on a tutor card.
    pub tutor: bool,
    /// Whether the answer opened a batch.
    pub opened_batch: bool,
}

impl IndexedRequest {
    pub(super) fn pending(request_id: RequestId, trace_id: TraceId, asked: Row) -> Self {
        Self {
            request_id,
            trace_id,
            asked,
            ended: Row::MAX,
            reaction_ms: 0,
            fate: Fate::Pending,
            tutor: false,
            opened_batch: false,
        }
    }

    /// Takes in `event`, which is at `row`, and says whether it was the request's one verdict.
    pub(super) fn end(&mut self, row: Row, event: &Event) -> bool {
        let (Fate::Pending, Some(fate)) = (self.fate, Fate::of(event)) else { return false };
        (self.ended, self.fate) = (row, fate);
        self.opened_batch = matches!(event, Event::Granted { window: Some(_), .. });
        if let Some(answer) = event.answer() {
            let reaction = i128::from(answer.served.0) - i128::from(answer.pause.0);
            self.reaction_ms = reaction.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
            self.tutor = answer.tutor.is_some();
        }
        true
    }

    /// Its fate as it was known once the record at `row` was written.
    pub(crate) fn fate_at(&self, row: Row) -> Fate {
        if self.ended <= row { self.fate } else { Fate::Pending }
    }
}
