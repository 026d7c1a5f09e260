//! The page of one raw event, and of a break in the ledger.

use myclaw::approval::{Details, Entry, Event, Seq};
use myclaw::text::count;
use serde_json::Value;

use super::{Ink, Link, Page};
use crate::browse::Browser;
use crate::event::{describe, fields};
use crate::stats::Row;

impl Browser {
    pub(super) fn record_page(&self, row: Row) -> Page {
        let index = self.index();
        let Some(stored) = index.read(row) else { return self.break_page(row) };
        let Entry { seq, at, event, details } = &stored.entry;
        let mut page = Page::new(&format!("{} · record {seq}", event.kind()), Ink::Strong);
        self.add_problem(&mut page, *seq);
        page.plain("When", self.stamp(at.wall));
        if !matches!(event, Event::Pending(_)) {
            page.plain("What", describe(&Entry { details: None, ..stored.entry.clone() }));
        }
        let note = details.as_ref().and_then(Details::note);
        let reason = note.and_then(|note| note.reason.as_deref());
        let attempt = if let Event::Action(action) = event { action.attempt() } else { None };
        match reason {
            Some(message) if attempt.is_some() => page.account("Account", message),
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
        let beside = match details {
            Some(Details::Request(details)) => serde_json::to_value(details).ok(),
            Some(Details::Note(note)) => serde_json::to_value(note).ok(),
            None => None,
        };
        if beside.is_some() || stored.is_erased {
            page.rule("Beside the chain");
        }
        if let Some(beside) = beside {
            add_values(&mut page, "Details", "", &beside);
        } else if stored.is_erased {
            page.add("Details", Ink::Faint, self.erasure());
        }
        page
    }

    fn add_subject(&self, page: &mut Page, row: Row, event: &Event) {
        match self.index().fact(row) {
            Some(fact) => {
                page.link("Request", 'o', "", Link::Record(fact.asked));
                page.mention(self, fact.asked);
            }
            None if event.request_id().is_some() => {
                page.add("Request", Ink::Bad, "its record is missing");
            }
            None => {}
        }
        let batch_ids = match event {
            Event::BatchAutoGranted { batch_ids, .. } => batch_ids.clone(),
            Event::BatchOpened(batch) => vec![batch.batch_id],
            Event::BatchRevoked { batch_id, .. } | Event::BatchExpired { batch_id } => {
                vec![*batch_id]
            }
            _ => Vec::new(),
        };
        batch_ids.into_iter().for_each(|batch_id| self.add_batch(page, "Batch", batch_id));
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
