//! The page of one raw event, and of a break in the ledger.

use myclaw::approval::{Details, Entry, Event, Seq};
use myclaw::text::count;
use serde_json::Value;

use crate::browse::Browser;
use crate::event::{batch_ids, describe_event, detail_fields, fields, undo_attempt};
use crate::index::Row;
use crate::story::{Ink, Link, Page};
use crate::time;

impl Browser {
    pub(super) fn record_page(&self, row: Row) -> Page {
        let index = self.index();
        let Ok(stored) = index.read(row) else { return self.break_page(row) };
        let Entry { seq, at, event, details } = &stored.entry;
        let mut page = Page::new(&format!("{} · record {seq}", event.kind()), Ink::Strong);
        self.add_problem(&mut page, *seq);
        page.plain("When", time::local(at.wall).to_string());
        if !matches!(event, Event::Pending(_)) {
            page.plain("What", describe_event(event));
        }
        let note = details.as_ref().and_then(Details::note);
        let reason = note.and_then(|note| note.reason.as_deref());
        let attempt = undo_attempt(event);
        match reason {
            Some(message) if attempt.is_some() => page.message("Account", message),
            Some(reason) => page.plain("Reason", reason),
            None => {}
        }
        if !index.is_tail {
            match attempt {
                Some(attempt) => self.add_trace(&mut page, attempt.trace_id, &attempt.sender),
                None => self.add_subject(&mut page, row, event),
            }
        }

        page.rule("In the chain");
        page.hash("Hash", &stored.hash);
        page.hash("Previous", &stored.previous);
        add_values(&mut page, "Event", "", &fields(event));
        let beside = details.as_ref().map(detail_fields);
        if beside.is_some() || stored.is_erased {
            page.rule("Beside the chain");
        }
        if let Some(beside) = beside {
            add_values(&mut page, "Details", "", &beside);
        } else if stored.is_erased {
            page.add("Details", Ink::Faint, index.why_no_details());
        }
        page
    }

    fn add_subject(&self, page: &mut Page, row: Row, event: &Event) {
        match self.index().request_of(row) {
            Some(request) => {
                page.link("Request", 'o', "", Link::Record(request.asked));
                self.mention(page, request.asked, &self.phrase(request.asked));
            }
            None if event.request_id().is_some() => {
                page.add("Request", Ink::Bad, "its record is missing");
            }
            None => {}
        }
        batch_ids(event).iter().for_each(|batch_id| self.add_batch(page, "Batch", *batch_id));
    }

    /// What verification has against a record.
    pub(super) fn add_problem(&self, page: &mut Page, seq: Seq) {
        if let Some(problem) = self.check.problem(seq) {
            page.add("UNSOUND", Ink::Bad, &problem.message);
        }
    }

    fn break_page(&self, row: Row) -> Page {
        let index = self.index();
        let mut page = Page::new("‼ the ledger is broken here", Ink::Bad);
        match index.breaks.get(&row) {
            Some(damage) => {
                page.add("Damage", Ink::Bad, damage.to_string());
                let lost = index.offset(row + 1).saturating_sub(damage.offset);
                let lost =
                    (lost > 0).then(|| format!(", and {} cannot be read", count(lost, "byte")));
                page.plain(
                    "Where",
                    format!("at byte {}{}", damage.offset, lost.unwrap_or_default()),
                );
            }
            None => _ = page.add("Damage", Ink::Bad, "this record cannot be read from the file"),
        }
        page.plain(
            "Meaning",
            "Later records are shown, but nothing proves that they follow from the earlier ones. \
             The other views may lack what was lost here.",
        );
        if self.is_live {
            page.plain("Next", "stop the daemon with `myclaw daemon stop`,");
            page.plain("Next", "then run `myclaw-ledger repair`");
        } else {
            page.plain("Next", "get a fresh copy from the ledger's owner");
        }
        page
    }
}

/// Adds each leaf of `value` on a line of its own, under its path.
fn add_values(page: &mut Page, label: &str, path: &str, value: &Value) {
    match value {
        Value::Object(fields) if !fields.is_empty() || path.is_empty() => {
            let dot = if path.is_empty() { "" } else { "." };
            for (key, field) in fields {
                add_values(page, label, &format!("{path}{dot}{key}"), field);
            }
        }
        _ => page.literal(label, format!("{path}: {value}")),
    }
}
