//! The one card that every channel shows. Every string in it is already escaped.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Change, Channel, CopyPlan, Millis, NoBatch, Request, RequestDetails, RequestId, Reversibility,
    Risk, Settings, TargetPath, TraceId, Track,
};
use crate::text::{count, escape, escape_lines};

/// What a person reads before they answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    /// The request.
    pub request_id: RequestId,
    /// Its trace.
    pub trace_id: TraceId,
    /// Who asks.
    pub sender: String,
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
    /// Whether it can be taken back.
    pub reversibility: CardReversibility,
    /// The batches that choosing one would open.
    pub batch: Option<BatchOffer>,
    /// Why there is no such choice.
    pub no_batch: Option<String>,
    /// What a tutor card adds.
    pub tutor: Option<Lesson>,
}

/// The tool, and the requester's account of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CardAction {
    /// The tool's name.
    pub tool: String,
    /// The requester's claim, which nothing has checked.
    pub summary: String,
}

/// What the action is done to. Nothing here is cut short.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CardTarget {
    /// The lines of the command.
    pub command: Vec<String>,
    /// The folder that the command runs in.
    pub cwd: Option<String>,
    /// Each path as it resolves, with what is done to it.
    pub paths: Vec<String>,
    /// The recipient or other scope of the class, where there is no command or path.
    pub scope: Option<String>,
    /// The arguments that nothing else on the card shows.
    pub arguments: Vec<String>,
}

/// What the action brings about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CardEffect {
    /// Its classes, the main one first.
    pub classes: Vec<String>,
    /// Its risk.
    pub risk: Risk,
    /// What myclaw found.
    pub notes: Vec<String>,
    /// The lines of a unified diff, for an edit.
    pub diff: Vec<String>,
}

/// Whether the action can be taken back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CardReversibility {
    /// In a word.
    pub level: Reversibility,
    /// What undo could restore.
    pub undo: String,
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
    /// The card for a request. With `tutor`, it is a tutor card.
    pub fn new(
        request: &Request,
        details: &RequestDetails,
        settings: &Settings,
        tutor: Option<Track>,
        time_left: Millis,
    ) -> Self {
        let no_batch = request.no_batch();
        Self {
            request_id: request.request_id,
            trace_id: request.trace_id,
            sender: shown(request.sender.as_str()),
            channel: request.channel,
            time_left_ms: time_left,
            action: CardAction {
                tool: shown(&request.tool_name),
                summary: shown(&details.summary),
            },
            target: target(request, details),
            effect: CardEffect {
                classes: request.batch_classes().map(|class| shown(class.name.as_str())).collect(),
                risk: request.risk,
                notes: details.notes.iter().map(|note| shown(note)).collect(),
                diff: details.diff.iter().map(|line| shown(line)).collect(),
            },
            reversibility: CardReversibility {
                level: request.reversibility,
                undo: undo(request, details),
            },
            batch: no_batch.is_none().then(|| BatchOffer {
                classes: request.batch_classes().map(|class| shown(class.key().as_str())).collect(),
                window_ms: settings.batch_window,
                longest_ms: settings.batch_longest,
            }),
            no_batch: no_batch.map(|why| no_batch_text(why, request, details)),
            tutor: tutor.map(|track| lesson(request, track, settings)),
        }
    }
}

fn shown(text: &str) -> String {
    escape(text).into_owned()
}

fn target(request: &Request, details: &RequestDetails) -> CardTarget {
    let command = details.command();
    let command_key =
        if details.args.get("command").is_some_and(Value::is_string) { "command" } else { "argv" };
    let is_shown_elsewhere = |key: &str, value: &Value| {
        let text = value.as_str();
        command.is_some() && key == command_key
            || details.diffed.iter().any(|name| name == key)
            || text == Some(&details.summary) && key == "description"
            // Among several paths, the argument's name says which is which.
            || matches!(&details.targets[..], [only] if text.is_some() && only.given.to_str() == text)
    };
    let arguments = details.args.iter().filter(|(key, value)| !is_shown_elsewhere(key, value));
    let scope = request.effect_class.name.scope();
    let names_nothing = command.is_none() && details.targets.is_empty();
    CardTarget {
        command: command.as_deref().map(escape_lines).unwrap_or_default(),
        cwd: details
            .cwd
            .as_ref()
            .filter(|_| command.is_some())
            .map(|cwd| shown(&cwd.to_string_lossy())),
        paths: details.targets.iter().map(|path| path_text(path, request.found.guest)).collect(),
        scope: names_nothing
            .then(|| if scope.is_empty() { "none is named".to_owned() } else { shown(scope) }),
        arguments: arguments.map(|(key, value)| shown(&format!("{key}: {value}"))).collect(),
    }
}

fn path_text(path: &TargetPath, guest: bool) -> String {
    let verb = match path.change {
        Change::Remove => "delete",
        change => change.as_str(),
    };
    let mut text = format!("{verb} {}", path.location.display());
    if path.real != path.location {
        text += &format!(", a link to {}", path.real.display());
    }
    if guest {
        // The guest's own home is not known here, and stands as `/~`.
        text = text.replacen(" /~", " ~", 1);
        text += " (the guest's own claim)";
    }
    shown(&text)
}

fn undo(request: &Request, details: &RequestDetails) -> String {
    let found = &request.found;
    let copy = shown(details.copy.as_deref().unwrap_or("its targets"));
    let others = match (found.files_only, found.executor_reverses) {
        (true, _) => "",
        (false, true) => "; the requester says that it can reverse the rest",
        (false, false) => "; any other effect stays",
    };
    match found.copy {
        CopyPlan::Planned => format!("undo would restore {copy}{others}"),
        CopyPlan::Impossible => format!("no copy can be saved, so undo restores nothing: {copy}"),
        CopyPlan::Nothing if found.executor_reverses => {
            "myclaw saves nothing; the requester says that it can reverse this".to_owned()
        }
        CopyPlan::Nothing if found.guest => {
            "a guest's files are not saved, so undo restores nothing".to_owned()
        }
        CopyPlan::Nothing => "no files are saved, so undo restores nothing".to_owned(),
    }
}

fn no_batch_text(why: NoBatch, request: &Request, details: &RequestDetails) -> String {
    match details.no_batch.as_ref().filter(|_| request.found.no_batch == Some(why)) {
        Some(particulars) => format!("{}: {}", why.explain(), escape(particulars)),
        None => why.explain().to_owned(),
    }
}

fn lesson(request: &Request, track: Track, settings: &Settings) -> Lesson {
    let period = match track.span {
        span if span > Millis::days(1) => count(span.0.div_ceil(Millis::days(1).0), "day"),
        span if span > Millis::minutes(60) => count(span.0.div_ceil(Millis::minutes(60).0), "hour"),
        span if span > Millis::minutes(1) => count(span.0.div_ceil(Millis::minutes(1).0), "minute"),
        _ => "minute".to_owned(),
    };
    let history = if track.approvals >= track.streak {
        format!("This class was approved {} in the last {period}.", count(track.approvals, "time"))
    } else {
        format!("This class was approved {} in a row.", count(track.streak, "time"))
    };
    let class = &request.effect_class.name;
    let scope = escape(class.scope());
    let effect = match class.verb() {
        "fs_write" => format!("It creates or overwrites files in {scope}."),
        "fs_delete" => format!("It deletes files in {scope}."),
        "shell_run" => "It runs the command with all the rights of the requester.".to_owned(),
        verb => format!("It lets {} do {} on {scope}.", escape(&request.tool_name), escape(verb)),
    };
    let way_back = match request.reversibility {
        Reversibility::Reversible => "It can be taken back, if you notice in time.",
        Reversibility::ReversibleWithCost => {
            "Taking it back is work for you, and may not be complete."
        }
        Reversibility::Irreversible => "Once it has run, it cannot be taken back.",
    };
    Lesson { history, explanation: format!("{effect} {way_back}"), mute_ms: settings.tutor_mute }
}

/// A short word from the target, in lower case: the file's name where there is one, else the end
/// of the command, else the recipient.
pub(super) fn confirm_word(request: &Request, details: &RequestDetails) -> String {
    let words = |text: &str| -> Vec<String> {
        let is_typable = |word: &&str| {
            (3..=12).contains(&word.len())
                && word.starts_with(|c: char| c.is_ascii_alphabetic())
                && !["yes", "masked"].iter().any(|reflex| word.eq_ignore_ascii_case(reflex))
        };
        text.split(|c: char| !c.is_ascii_alphanumeric())
            .filter(is_typable)
            .map(str::to_lowercase)
            .collect()
    };
    let paths = details.targets.iter().flat_map(|target| target.real.iter().rev());
    let from_paths = paths.flat_map(|name| words(&name.to_string_lossy()).into_iter().next());
    let from_command = details.command().into_iter().flat_map(|command| words(&command).pop());
    let names =
        [request.effect_class.name.scope(), &request.tool_name, request.effect_class.name.verb()];
    let mut candidates =
        from_paths.chain(from_command).chain(names.into_iter().flat_map(|name| words(name).pop()));
    candidates.next().unwrap_or_else(|| request.request_id.short())
}
