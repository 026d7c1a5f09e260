//! A record in one line, kept so that a frame reads only the rows that are new to the screen.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use foldhash::HashMap;
use myclaw::approval::upkeep::UpkeepEvent;
use myclaw::approval::{Change, Details, EffectClass, Entry, Event, Folders, RequestDetails, Seq};
use myclaw::text::escape;

use crate::browse::Browser;
use crate::event::{batch_ids, describe, describe_event, undo_attempt};
use crate::index::{Fate, Index, Row};
use crate::story::{Ink, fate_mark};

const KEPT_MAX: usize = 2000;
/// More than the widest screen shows.
const CHARS_MAX: usize = 400;

/// Escaped text for one line.
#[derive(Debug, Clone, Default)]
pub(crate) struct Phrase {
    pub text: String,
    /// The byte at which a path begins. The end of a path matters most.
    pub path_from: Option<usize>,
}

impl Phrase {
    fn plain(text: &str) -> Self {
        Self { text: shorten(text), path_from: None }
    }

    fn with_path(lead: &str, path: &str) -> Self {
        let lead = shorten(lead);
        Self { path_from: Some(lead.len()), text: lead + &shorten(path) }
    }

    pub(crate) fn of_class(class: &EffectClass) -> Self {
        match class.scope().contains('/') {
            true => Self::with_path(&format!("{}:", class.verb()), class.scope()),
            false => Self::plain(class.as_str()),
        }
    }
}

/// What a request that is no command does to its first target.
#[derive(Debug)]
pub(crate) struct FileAction {
    verb: &'static str,
    path: PathBuf,
    more_targets: usize,
}

impl FileAction {
    fn of(details: &RequestDetails) -> Option<Self> {
        let (first, rest) =
            details.targets.split_first().filter(|_| details.command().is_none())?;
        let verb = if first.change == Change::Remove { "delete" } else { first.change.as_str() };
        Some(Self { verb, path: first.real.clone(), more_targets: rest.len() })
    }

    pub(crate) fn phrase(&self, folders: &Folders) -> Phrase {
        let more =
            if self.more_targets > 0 { format!(" +{}", self.more_targets) } else { "".into() };
        Phrase::with_path(&format!("{} ", self.verb), &(folders.short(&self.path) + &more))
    }
}

/// What a list shows of a record. Its texts are escaped.
#[derive(Debug)]
pub(crate) struct Summary {
    pub seq: Seq,
    pub kind: &'static str,
    pub kind_ink: Ink,
    /// For a verdict, which.
    pub fate: Option<Fate>,
    /// For a request, what myclaw found that it does. Else what happened.
    pub what: Phrase,
    pub file_action: Option<FileAction>,
    /// What follows `what` where there is room: the requester's account, or that this is erased.
    pub aside: String,
}

/// Summaries by their record's offset.
#[derive(Debug, Default)]
pub(crate) struct Summaries(RefCell<HashMap<u64, Rc<Summary>>>);

impl Summaries {
    /// The summary of `row`, unless it cannot be read.
    pub(crate) fn get(&self, index: &Index, row: Row) -> Option<Rc<Summary>> {
        let mut kept = self.0.borrow_mut();
        let offset = (!index.breaks.contains_key(&row)).then(|| index.offset(row))?;
        if let Some(summary) = kept.get(&offset) {
            return Some(summary.clone());
        }
        if kept.len() >= KEPT_MAX {
            kept.clear();
        }
        let summary = Rc::new(summarize(&index.read(row).ok()?.entry));
        kept.insert(offset, summary.clone());
        Some(summary)
    }
}

impl Browser {
    /// The record at `row` in a few words.
    pub(in crate::browse) fn phrase(&self, row: Row) -> Phrase {
        let summary = self.summaries.get(self.index(), row);
        summary.map_or_else(|| Phrase::plain("a record that cannot be read"), |it| it.what.clone())
    }
}

fn shorten(text: &str) -> String {
    match text.char_indices().nth(CHARS_MAX) {
        Some((end, _)) => format!("{}…", escape(&text[..end])),
        None => escape(text).into_owned(),
    }
}

fn summarize(entry: &Entry) -> Summary {
    let details = entry.details.as_ref().and_then(Details::request);
    let file_action = details.and_then(|details| FileAction::of(details));
    let what = match (&entry.event, details, &file_action) {
        (_, _, Some(action)) => action.phrase(&Folders::default()),
        (Event::Pending(request), Some(details), _) => Phrase::plain(&match details.command() {
            Some(command) => format!("$ {command}"),
            None => format!("{} {}", request.tool_name, request.effect_class.name.scope()),
        }),
        (Event::Pending(request), None, _) => Phrase::of_class(&request.effect_class.name),
        // The report of an undo has several lines, and is for the detail pane.
        (event @ Event::Action(_), ..) => Phrase::plain(&describe_event(event)),
        _ => Phrase::plain(&describe(entry)),
    };
    let aside = match details.map(|details| shorten(&details.summary)) {
        Some(claim) if !what.text.ends_with(&claim) => format!("  \"{claim}\""),
        None if matches!(entry.event, Event::Pending(_)) => "  (erased)".to_owned(),
        _ => String::new(),
    };
    let (kind, fate) = (entry.event.kind(), Fate::of(&entry.event));
    let kind_ink = fate.map_or(kind_ink(&entry.event), |fate| fate_mark(fate).1);
    Summary { seq: entry.seq, kind, kind_ink, fate, what, file_action, aside }
}

fn kind_ink(event: &Event) -> Ink {
    match event {
        Event::Pending(_) => Ink::Plain,
        Event::TutorCaught { .. } | Event::TutorMuted { .. } | Event::TutorUnmuted { .. } => {
            Ink::Special
        }
        Event::Upkeep(UpkeepEvent::LedgerCreated(_) | UpkeepEvent::CopyCompleted { .. }) => {
            Ink::Faint
        }
        Event::Upkeep(_) | Event::AutonomyChanged { .. } => Ink::Warning,
        _ if undo_attempt(event).is_some() => Ink::Warning,
        _ if !batch_ids(event).is_empty() => Ink::Accent,
        _ => Ink::Faint,
    }
}
