//! What other settings would have changed.

use std::fmt;

use myclaw::approval::{EffectClass, RequestId, Sender, Seq, Settings, Timestamp};
use myclaw::text::{count, escape};
use serde::Serialize;

use crate::time::local;

/// How many requests are listed as text under a heading that is not about a person's denial.
const LISTED_MAX: usize = 10;

pub(crate) const ASSUMPTIONS: [&str; 6] = [
    "The same requests come at the same times, whatever became of earlier ones.",
    "The person gives each card the answer that they gave, at the same time. On a card in place \
     of an auto-grant they choose a batch at once. A card in place of a refusal gets no answer.",
    "A batch has the new window, unless the person chose its length. Revocations, changes of \
     autonomy and undos happen as recorded.",
    "The file stands for the whole configuration: what it leaves out has its default. Pauses, \
     timeouts and rules for tools are not tried.",
    "Changed path lists are matched against the recorded paths, with this user's home folder and \
     this machine's files as they are now.",
    "Where details are erased, only the classes of a request are judged anew.",
];

/// How often each thing happened in one history.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub(crate) struct Counts {
    pub cards: u64,
    pub tutor_cards: u64,
    pub auto_granted: u64,
    pub refused: u64,
}

/// A request that would have ended otherwise.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Changed {
    pub request_id: RequestId,
    pub seq: Seq,
    pub at: Timestamp,
    pub sender: Sender,
    pub effect_class: EffectClass,
    /// The request in a line.
    pub what: String,
    /// Its recorded verdict in a line.
    pub verdict: String,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Comparison {
    /// How the settings differ from those that were recorded last.
    pub changes: Vec<String>,
    pub requests: u64,
    pub recorded: Counts,
    pub what_if: Counts,
    pub cards_saved: u64,
    pub cards_added: u64,
    /// A person denied these, and a batch would have granted them unseen.
    pub denied_but_auto_granted: Vec<Changed>,
    /// Nobody approved or denied these, and a batch would have granted them unseen.
    pub unanswered_but_auto_granted: Vec<Changed>,
    /// These ran, and would have been refused.
    pub granted_but_refused: Vec<Changed>,
    pub assumptions: [&'static str; 6],
}

/// The settings that a replay tries, where they differ.
pub(crate) fn changes(old: &Settings, new: &Settings) -> Vec<String> {
    let listed = |settings: &Settings| {
        [
            ("batch.window", settings.batch_window.to_string()),
            ("batch.longest", settings.batch_longest.to_string()),
            ("batch.allow", settings.allowance.to_string()),
            ("tutor.after", settings.tutor_after.to_string()),
            ("tutor.mute", settings.tutor_mute.to_string()),
            ("policy.forbidden_paths", format!("{:?}", settings.forbidden_paths)),
            ("policy.never", format!("{:?}", settings.never)),
        ]
    };
    let pairs = listed(old).into_iter().zip(listed(new)).filter(|(old, new)| old != new);
    // Settings from before there were allowances give them no length.
    let pairs = pairs.filter(|((key, _), _)| *key != "batch.allow" || old.allowance.0 > 0);
    pairs.map(|((key, old), (_, new))| format!("{key}: {old} -> {new}")).collect()
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let other =
            if self.changes.is_empty() { "the latest settings." } else { "other settings:" };
        writeln!(f, "{} replayed under {other}", count(self.requests, "request"))?;
        self.changes.iter().try_for_each(|change| writeln!(f, "  {}", escape(change)))?;

        if self.denied_but_auto_granted.is_empty() {
            writeln!(f, "\nNo request that a person denied would have been auto-granted.")?;
        }
        let title = "DENIED by a person, but would have been AUTO-GRANTED";
        list(f, title, &self.denied_but_auto_granted, usize::MAX)?;
        let title = "Never approved, but would have been auto-granted";
        list(f, title, &self.unanswered_but_auto_granted, LISTED_MAX)?;
        list(f, "Granted, but would have been refused", &self.granted_but_refused, LISTED_MAX)?;

        writeln!(f, "\n{:16}{:>10}{:>10}", "", "recorded", "what if")?;
        let (old, new) = (self.recorded, self.what_if);
        for (name, old, new) in [
            ("Cards", old.cards, new.cards),
            ("  tutor cards", old.tutor_cards, new.tutor_cards),
            ("Auto-granted", old.auto_granted, new.auto_granted),
            ("Refused by rule", old.refused, new.refused),
        ] {
            writeln!(f, "{name:16}{old:>10}{new:>10}")?;
        }
        writeln!(f, "\n{} saved, {} added.", count(self.cards_saved, "card"), self.cards_added)?;
        writeln!(f, "\nAssumptions:")?;
        let layout = textwrap::Options::new(80).initial_indent("  - ").subsequent_indent("    ");
        self.assumptions
            .iter()
            .try_for_each(|assumption| writeln!(f, "{}", textwrap::fill(assumption, &layout)))
    }
}

fn list(f: &mut fmt::Formatter<'_>, title: &str, all: &[Changed], limit: usize) -> fmt::Result {
    if !all.is_empty() {
        writeln!(f, "\n{title}: {}", count(all.len(), "request"))?;
    }
    for Changed { request_id, at, sender, effect_class, what, verdict, .. } in
        all.iter().take(limit)
    {
        let line = format!("{request_id}  {}  {sender}  {effect_class}", local(*at));
        writeln!(f, "  {}\n      {}\n      {}", escape(&line), escape(what), escape(verdict))?;
    }
    match all.len().saturating_sub(limit) {
        0 => Ok(()),
        more => writeln!(f, "  and {more} more, which --json lists"),
    }
}
