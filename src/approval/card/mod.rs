//! The one card that every channel shows. Every string in it is already escaped.

mod edit;
mod facts;
mod headline;
mod target;
mod word;
mod wording;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

pub use edit::{Edit, FILE_TEXT_KEYS};
pub use facts::{Fact, Facts, Folders, ScriptText};
pub use target::CardTarget;
pub(super) use word::confirm_word;
pub use word::operands;
pub use wording::{ago, batch_in_words};

use self::target::command_lines;
use super::{
    BatchKind, Channel, Millis, Reach, Request, RequestDetails, RequestId, Reversibility, Risk,
    Settings, TraceId, Track,
};
use crate::text::{count, escape};

/// What a person reads before they answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    /// The request.
    pub request_id: RequestId,
    /// Its trace.
    pub trace_id: TraceId,
    /// Who asks.
    pub sender: String,
    /// Which of the sender's subagents, by the requester's account.
    #[serde(default)]
    pub subagent: Option<String>,
    /// From where.
    pub channel: Channel,
    /// How long there was to answer when the card was made.
    pub time_left_ms: Millis,
    /// What is asked.
    pub action: CardAction,
    /// What it is done to.
    pub target: CardTarget,
    /// What comes of it.
    pub effect: CardEffect,
    /// How far its command can go, where that is known.
    #[serde(default)]
    pub reach: Option<CardReach>,
    /// Whether it can be taken back.
    pub reversibility: CardReversibility,
    /// The batches that choosing one would open.
    pub batch: Option<BatchOffer>,
    /// Why there is no such choice.
    pub no_batch: Option<String>,
    /// The allowances that choosing `allow` would open.
    #[serde(default)]
    pub allowance: Option<AllowanceOffer>,
    /// What a tutor card adds.
    pub tutor: Option<Lesson>,
    /// The user's home folder, for which `~` can stand.
    #[serde(default)]
    pub home: Option<String>,
}

/// The tool, and the requester's account of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CardAction {
    /// What would happen, in one plain sentence of myclaw's.
    #[serde(default)]
    pub headline: String,
    /// Whether that sentence tells of something that undo cannot take back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_final: bool,
    /// The tool's name.
    pub tool: String,
    /// The requester's claim, which nothing has checked.
    pub summary: String,
    /// For an effect that a running command is held at, which command and what it is trying.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held: Option<HeldEffect>,
    /// Nothing runs: it only asks for the batch.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_opens_batch: bool,
    /// A rule of the person's own makes the agent host ask as well.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub host_asks_too: bool,
}

/// What a running command waits for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeldEffect {
    /// The lines of the command.
    pub command: Vec<String>,
    /// What it is trying, such as `connect to example.com:443`.
    pub trying: String,
    /// Why that is beyond its reach.
    pub why: Option<String>,
    /// The lines of what it would send to a database.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub statement: Vec<String>,
    /// It has changed guarded files already, and a denial puts them back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_done: bool,
}

/// How far a command can go.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CardReach {
    /// In a word, unless something other than myclaw holds it.
    pub level: Option<Reach>,
    /// In a sentence.
    pub text: String,
}

/// What the action brings about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CardEffect {
    /// Its classes, the main one first.
    pub classes: Vec<String>,
    /// Its risk.
    pub risk: Risk,
    /// What it would lose, send or delete, as things stand.
    #[serde(default)]
    pub facts: Vec<Fact>,
    /// What else myclaw found.
    pub notes: Vec<String>,
    /// The lines of a unified diff, for an edit.
    pub diff: Vec<String>,
    /// The diff by the requester's arguments alone, if `diff` has lines from the file too.
    #[serde(default)]
    pub requested_diff: Option<Vec<String>>,
    /// The scripts that it would run.
    #[serde(default)]
    pub scripts: Vec<ScriptText>,
}

/// Whether the action can be taken back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CardReversibility {
    /// In a word.
    pub level: Reversibility,
    /// What undo could restore.
    pub undo: String,
    /// Whether it runs confined, with each change to a file saved first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub saves_changes: bool,
}

/// What choosing a batch would do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchOffer {
    /// One batch opens for each of these.
    pub classes: Vec<String>,
    /// How long they last by default.
    pub window_ms: Millis,
    /// The longest that can be chosen.
    pub longest_ms: Millis,
    /// What the batch did that would have covered this, had it not run out.
    #[serde(default)]
    pub lapsed: Option<String>,
    /// The sender's other batches that are renewed with these.
    #[serde(default)]
    pub renews: Vec<String>,
    /// While they last, what they do not cover is denied at once.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_away: bool,
}

/// What choosing `allow` would do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllowanceOffer {
    /// One allowance opens for each of these.
    pub classes: Vec<String>,
    /// The project in which they hold.
    pub project: String,
    /// How long they last.
    pub window_ms: Millis,
}

/// What a tutor card adds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lesson {
    /// How often this class was approved.
    pub history: String,
    /// The effect and the reversibility, spelled out.
    pub explanation: String,
    /// How long calling the class routine mutes the tutor.
    pub mute_ms: Millis,
}

impl Card {
    /// The card for a request, from its record alone. With `tutor`, it is a tutor card.
    pub fn new(
        request: &Request,
        details: &RequestDetails,
        settings: &Settings,
        tutor: Option<Track>,
        time_left: Millis,
    ) -> Self {
        Self::with_facts(request, details, &Facts::default(), settings, tutor, time_left)
    }

    /// The card for a request, with what was found out for it.
    pub fn with_facts(
        request: &Request,
        details: &RequestDetails,
        facts: &Facts,
        settings: &Settings,
        tutor: Option<Track>,
        time_left: Millis,
    ) -> Self {
        let (no_batch, opens) = (request.no_batch(), request.opens());
        let only_allows = opens == Some(BatchKind::Allowance);
        let allowable = request.allowable().filter(|_| opens.is_none() || only_allows);
        let allowable: Vec<_> = allowable.map(|own| shown(own.class.key().as_str())).collect();
        let (headline, is_final) = headline::headline(request, details, &facts.folders);
        let text = |key| details.args.get(key).and_then(|value| value.as_str());
        Self {
            request_id: request.request_id,
            trace_id: request.trace_id,
            sender: shown(request.sender.as_str()),
            subagent: details.subagent.as_deref().map(shown),
            channel: request.channel,
            time_left_ms: time_left,
            action: CardAction {
                headline,
                is_final,
                tool: shown(&request.tool_name),
                summary: shown(&details.summary),
                held: request.found.held_by.map(|_| HeldEffect {
                    command: details.held_command.as_deref().map(command_lines).unwrap_or_default(),
                    trying: wording::trying(request, details, &facts.folders),
                    why: text("why").map(shown),
                    statement: text("statement").map(command_lines).unwrap_or_default(),
                    is_done: request.tool_name == super::GUARDED_FILES,
                }),
                only_opens_batch: request.found.opens_batch.is_some(),
                host_asks_too: details.host_asks_too,
            },
            target: CardTarget::new(request, details, &facts.folders),
            effect: CardEffect::new(request, details, facts),
            reach: wording::reach(request, details, facts),
            reversibility: CardReversibility {
                level: request.reversibility,
                undo: wording::undo(request, details),
                saves_changes: !is_final
                    && request.found.reach == Some(super::Reach::Project)
                    && request.found.copy != super::CopyPlan::Impossible,
            },
            batch: (no_batch.is_none() && !only_allows).then(|| BatchOffer {
                classes: request
                    .batchable_classes()
                    .map(|class| shown(class.key().as_str()))
                    .collect(),
                window_ms: request.found.opens_batch.unwrap_or(settings.batch_window),
                longest_ms: settings.batch_longest,
                lapsed: facts.lapsed.as_ref().map(wording::lapsed),
                renews: facts.renews.iter().map(|class| shown(class.as_str())).collect(),
                is_away: opens == Some(BatchKind::Away),
            }),
            no_batch: no_batch
                .filter(|_| !only_allows)
                .map(|why| wording::no_batch(why, request, details)),
            allowance: (!allowable.is_empty()).then(|| AllowanceOffer {
                classes: allowable,
                project: shown(
                    &facts
                        .folders
                        .with_tilde(request.found.project.as_deref().unwrap_or_default().as_ref()),
                ),
                window_ms: request.found.opens_batch.unwrap_or(settings.allowance),
            }),
            tutor: tutor.map(|track| wording::lesson(request, track, settings)),
            home: facts.folders.home.as_ref().map(|home| shown(&home.to_string_lossy())),
        }
    }

    /// Who asks: the sender, and its subagent if one does.
    pub fn asker(&self) -> String {
        match &self.subagent {
            Some(subagent) => format!("{}, subagent {subagent}", self.sender),
            None => self.sender.clone(),
        }
    }

    /// For a channel that must carry nothing that was read from a file: the requester's own text
    /// stays.
    #[must_use]
    pub fn without_local_text(mut self) -> Self {
        let effect = &mut self.effect;
        if let Some(diff) = effect.requested_diff.take() {
            effect.diff = diff;
        }
        if !std::mem::take(&mut effect.scripts).is_empty() {
            effect.notes.push("The script's text is not sent.".to_owned());
        }
        self
    }

    /// For a channel that must carry no text of a file, whoever gave it. A note says so.
    #[must_use]
    pub(crate) fn without_file_text(mut self) -> Self {
        let diff = std::mem::take(&mut self.effect.diff);
        let arguments = &mut self.target.arguments;
        let before = arguments.len();
        if self.effect.classes.iter().any(|class| class.starts_with("fs_")) {
            arguments
                .retain(|line| !FILE_TEXT_KEYS.contains(&line.split(':').next().unwrap_or(line)));
        }
        let lines = |sign| count(diff.iter().filter(|line| line.starts_with(sign)).count(), "line");
        let is_cut = diff.last().is_some_and(|line| line.starts_with('…'));
        let cut = if is_cut { "at least " } else { "" };
        if !diff.is_empty() {
            let (added, removed) = (lines('+'), lines('-'));
            let note =
                format!("The diff is not sent: it adds {cut}{added} and removes {cut}{removed}.");
            self.effect.notes.push(note);
        } else if arguments.len() < before {
            self.effect.notes.push("The file's text is not sent.".to_owned());
        }
        self.effect.requested_diff = None;
        self.without_local_text()
    }

    /// For a channel with little room: each fact keeps its sentence, and no script is quoted.
    #[must_use]
    pub(crate) fn without_samples(mut self) -> Self {
        self.effect.facts.iter_mut().for_each(|fact| fact.samples.clear());
        self.effect.scripts.clear();
        self
    }
}

impl CardEffect {
    fn new(request: &Request, details: &RequestDetails, facts: &Facts) -> Self {
        // A record holds remarks on its diff. One of format 1 holds all of the diff.
        let is_whole = details.diff.iter().any(|line| !line.starts_with('…'));
        let edit = Edit::of(&details.args).filter(|_| !is_whole && !details.diffed.is_empty());
        let remarked = |lines: &[String]| all_shown(details.diff.iter().chain(lines));
        let requested = remarked(&edit.map(|(edit, _)| edit.diff()).unwrap_or_default());
        let (diff, requested_diff) = match facts.diff.as_ref().filter(|_| !is_whole) {
            Some(placed) => (remarked(placed), Some(requested)),
            None => (requested, None),
        };
        let fact = |fact: &Fact| Fact {
            text: shown(&fact.text),
            is_alert: fact.is_alert,
            samples: all_shown(&fact.samples),
        };
        let script = |script: &ScriptText| ScriptText {
            heading: shown(&script.heading),
            first_line: script.first_line,
            lines: all_shown(&script.lines),
        };
        let classes: IndexSet<_> = request.classes().map(|class| &class.name).collect();
        Self {
            classes: classes.into_iter().map(|class| shown(class.as_str())).collect(),
            risk: request.risk,
            facts: facts.effects.iter().map(fact).collect(),
            notes: all_shown(&details.notes)
                .into_iter()
                .chain(wording::connection_note(request).map(shown))
                .collect(),
            diff,
            requested_diff,
            scripts: facts.scripts.iter().map(script).collect(),
        }
    }
}

fn shown(text: &str) -> String {
    escape(text).into_owned()
}

fn all_shown<'a>(texts: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    texts.into_iter().map(|text| shown(text)).collect()
}
