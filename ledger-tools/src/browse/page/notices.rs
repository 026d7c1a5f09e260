//! The pages of dialogs: help, verification, and the questions and answers of the daemon.

use myclaw::approval::{ActiveBatch, Moment, UndoStatus};
use myclaw::protocol::UndoResult;
use myclaw::text::count;

use crate::browse::model::{Check, CheckStatus};
use crate::story::{Ink, Page};
use crate::time::countdown;

const KEYS: [(&str, &[(&str, &str)]); 4] = [
    (
        "Move",
        &[
            ("↑ ↓  k j", "a line; PgUp PgDn a screen; g G newest, oldest"),
            ("← →  h l  1-6", "between views"),
            ("Enter  J K", "the details on the whole screen; scroll them in place"),
            ("b o r z c", "follow the link that the details show with that key"),
            ("Esc", "back from details, a link, a filter, the past"),
        ],
    ),
    (
        "Find",
        &[
            ("/", "search commands, paths, names, reasons and ids"),
            ("f", "filter by sender, class, outcome and time"),
            ("e", "list raw events, or requests again"),
        ],
    ),
    (
        "Travel in time",
        &[
            ("t  T", "to the selected row; to a record number or a time"),
            ("[  ]", "one record back, or on"),
        ],
    ),
    (
        "Act",
        &[
            ("x  u  s", "revoke a batch; undo a turn or file; one action. All ask"),
            ("v", "verify again, and show the report"),
            ("q", "quit"),
        ],
    ),
];

pub(crate) fn help() -> Page {
    let mut page = Page::new("Keys", Ink::Accent);
    page.has_key_labels = true;
    for (heading, keys) in KEYS {
        page.rule(heading);
        keys.iter().for_each(|(key, meaning)| page.plain(key, meaning));
    }
    page
}

pub(crate) fn verification(check: &Check) -> Page {
    let mut page = Page::new("Verification", Ink::Accent);
    match check.status() {
        CheckStatus::Idle => page.plain("", "There is nothing to verify yet."),
        CheckStatus::Running(_) => page.plain("", "Verifying…"),
        CheckStatus::Failed(why) => _ = page.add("Not checked", Ink::Bad, why),
        CheckStatus::Done(report) => {
            page.ink = if report.is_sound() { Ink::Good } else { Ink::Bad };
            report.origin.iter().for_each(|origin| page.plain("Ledger", origin));
            let name = |mark, check| format!("{mark} {check:?}").to_lowercase();
            for problem in &report.problems {
                page.add(&name('✗', problem.check), Ink::Bad, &problem.message);
            }
            report.passed.iter().for_each(|(check, text)| page.plain(&name('✓', *check), text));
            for text in &report.not_covered {
                page.plain("Not covered", format!("· {text}"));
            }
            page.add("More", Ink::Faint, "`myclaw-ledger verify --help`");
        }
    }
    page
}

pub(crate) fn revocation(batch: &ActiveBatch, now: Moment) -> Page {
    let terms = &batch.terms;
    let mut page = Page::new(
        &format!("Revoke {} {}?", terms.kind.noun(), terms.batch_id.short()),
        Ink::Warning,
    );
    page.add("Covers", Ink::Strong, terms.effect_class.name.as_str());
    page.plain("For", terms.sender.as_str());
    let left = countdown(now.until(batch.deadline()));
    page.plain("So far", format!("{} granted unseen, {left} left", count(batch.uses, "request")));
    page.plain("Then", "such requests get a card again; what has run stays as it is");
    page
}

/// The daemon's account of an undo, or of what one would do.
pub(crate) fn undo(result: &UndoResult) -> Page {
    let what = match result.request_id {
        Some(request_id) => format!("action {}", request_id.short()),
        None => format!("turn {}", result.trace_id.map(|id| id.short()).unwrap_or_default()),
    };
    let mut page = match (&result.question, result.status) {
        (Some(_), _) => Page::new(&format!("Undo {what}?"), Ink::Warning),
        (None, status) => {
            let ink = if status == UndoStatus::Undone { Ink::Good } else { Ink::Warning };
            Page::new(&format!("Undo of {what}: {status}"), ink)
        }
    };
    page.message("", &result.message);
    if let Some(question) = &result.question {
        page.plain("", "");
        page.add("", Ink::Strong, &question.text);
    }
    page
}

pub(crate) fn failure(why: &str) -> Page {
    let mut page = Page::new("That did not work", Ink::Bad);
    page.message("", why);
    page
}
