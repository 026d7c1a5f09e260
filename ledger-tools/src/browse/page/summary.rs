//! A record in one line, kept so that a frame reads only the rows that are new to the screen.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use myclaw::approval::{
    Change, Details, Entry, Event, Request, RequestDetails, Revocation, Sender, Seq, Timestamp,
    TraceId,
};
use myclaw::text::escape;

use crate::browse::model::Index;
use crate::event::describe;
use crate::stats::{Fate, Row};

const KEPT_MAX: usize = 2000;
/// More than the widest screen shows.
const CHARS_MAX: usize = 400;

/// What a list shows of a record. Its texts are escaped.
#[derive(Debug)]
pub struct Summary {
    pub seq: Seq,
    pub at: Timestamp,
    pub kind: &'static str,
    /// For a verdict, which.
    pub fate: Option<Fate>,
    /// For a request, what myclaw found that it does. Else what happened.
    pub what: String,
    /// `what` ends in a path, whose end matters most.
    pub is_path: bool,
    /// What follows it where there is room: the requester's account, or that this is erased.
    pub aside: String,
    /// For a batch's opening, the batch's sender and class.
    pub terms: Option<(Sender, String)>,
    /// For a batch's early end, why.
    pub revocation: Option<Revocation>,
    /// For an undo, its trace.
    pub trace_id: Option<TraceId>,
}

/// Summaries by their record's offset.
#[derive(Debug, Default)]
pub struct Summaries(RefCell<HashMap<u64, Rc<Summary>>>);

impl Summaries {
    /// The summary of `row`, unless it cannot be read.
    pub fn get(&self, index: &Index, row: Row) -> Option<Rc<Summary>> {
        let mut kept = self.0.borrow_mut();
        let offset = (!index.breaks.contains_key(&row)).then(|| index.offset(row))?;
        if let Some(summary) = kept.get(&offset) {
            return Some(summary.clone());
        }
        if kept.len() >= KEPT_MAX {
            kept.clear();
        }
        let summary = Rc::new(summarize(&index.read(row)?.entry));
        kept.insert(offset, summary.clone());
        Some(summary)
    }
}

fn short(text: &str) -> String {
    match text.char_indices().nth(CHARS_MAX) {
        Some((end, _)) => format!("{}…", escape(&text[..end])),
        None => escape(text).into_owned(),
    }
}

fn summarize(entry: &Entry) -> Summary {
    let details = entry.details.as_ref().and_then(Details::request);
    let (what, is_path) = match (&entry.event, details) {
        (Event::Pending(request), Some(details)) => deed(request, details),
        (Event::Pending(request), None) => {
            let class = &request.effect_class.name;
            (class.to_string(), class.is_fs())
        }
        // The account of an undo has several lines, and is for the detail pane.
        (Event::Action(_), _) => (describe(&Entry { details: None, ..entry.clone() }), false),
        _ => (describe(entry), false),
    };
    let aside = match details.map(|details| &details.summary) {
        Some(claim) if !what.ends_with(claim) => format!("  \"{}\"", short(claim)),
        None if matches!(entry.event, Event::Pending(_)) => "  (erased)".to_owned(),
        _ => String::new(),
    };
    Summary {
        seq: entry.seq,
        at: entry.at.wall,
        kind: entry.event.kind(),
        fate: Fate::of(&entry.event),
        what: short(&what),
        is_path,
        aside,
        revocation: match &entry.event {
            Event::BatchRevoked { cause, .. } => Some(*cause),
            _ => None,
        },
        trace_id: match &entry.event {
            Event::Action(action) => action.attempt().map(|attempt| attempt.trace_id),
            _ => None,
        },
        terms: match &entry.event {
            Event::BatchOpened(batch) => {
                Some((batch.sender.clone(), short(batch.effect_class.name.as_str())))
            }
            _ => None,
        },
    }
}

/// The command, else the first target, else the tool and its recipient.
fn deed(request: &Request, details: &RequestDetails) -> (String, bool) {
    if let Some(command) = details.command() {
        return (format!("$ {command}"), false);
    }
    let Some(first) = details.targets.first() else {
        return (format!("{} {}", request.tool_name, request.effect_class.name.scope()), false);
    };
    let verb = if first.change == Change::Remove { "delete" } else { first.change.as_str() };
    let more = match details.targets.len() - 1 {
        0 => String::new(),
        others => format!(" +{others}"),
    };
    (format!("{verb} {}{more}", first.real.display()), true)
}
