//! The pages of a batch, a tutor counter and an undo target, as they stood at the point shown.

use myclaw::approval::undo::UndoTarget;
use myclaw::approval::{BatchId, Event, Millis, Revocation, TutorCounter};
use myclaw::text::count;

use crate::browse::Browser;
use crate::index::{BatchLife, Row, Scope};
use crate::story::{Ink, Link, Page, fate_mark};
use crate::time::{self, countdown};

/// How many requests a page lists. Its link leads to all of them.
const LISTED_MAX: usize = 20;

/// Where a batch stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum BatchStatus {
    /// It has this long left, which is this many thousandths of its window.
    Active(Millis, u64),
    /// Its time is up, and no record says so yet.
    Overdue,
    /// This record ended it.
    Ended(Row),
}

/// What the tutor does about a counter's next card.
pub(crate) fn counter_status(counter: &TutorCounter) -> (&'static str, Ink) {
    match counter {
        TutorCounter { muted_until: Some(_), .. } => ("○ muted", Ink::Faint),
        TutorCounter { due: true, .. } => ("◆ tutor next", Ink::Special),
        _ => ("· counting", Ink::Plain),
    }
}

/// What undo could do about a trace, in a few words.
pub(crate) fn target_status(target: &UndoTarget) -> (&'static str, Ink) {
    match target {
        UndoTarget { running: 1.., .. } => ("▶ running", Ink::Warning),
        UndoTarget { copies: 0, pending: 1.., .. } => ("● pending", Ink::Warning),
        UndoTarget { copies: 1.., lasting: 0, .. } => ("↶ restorable", Ink::Good),
        UndoTarget { copies: 1.., .. } => ("↶ in part", Ink::Warning),
        _ => ("↶ by executor", Ink::Accent),
    }
}

impl Browser {
    pub(in crate::browse) fn batch_status(&self, life: &BatchLife) -> BatchStatus {
        match (life.ended_by(self.last_row()), self.now().until(life.deadline)) {
            (Some(ended), _) => BatchStatus::Ended(ended),
            (None, Millis(0)) => BatchStatus::Overdue,
            (None, left) => {
                BatchStatus::Active(left, left.0.saturating_mul(1000) / life.window.0.max(1))
            }
        }
    }

    pub(super) fn batch_page(&self, batch_id: BatchId) -> Option<Page> {
        let index = self.index();
        let life = index.batches.get(&batch_id)?;
        let Ok(opened) = index.read(life.opened) else {
            return Some(self.record_page(life.opened));
        };
        let Event::BatchOpened(terms) = &opened.entry.event else { return None };
        let status = self.batch_status(life);
        let (state, ink) = match status {
            BatchStatus::Active(left, _) => {
                (format!("active, {} left", countdown(left)), Ink::Good)
            }
            BatchStatus::Overdue => ("its time is up, and it grants nothing".into(), Ink::Plain),
            BatchStatus::Ended(row) => (self.batch_end(row), Ink::Plain),
        };
        let mut page =
            Page::new(&format!("{} {}", terms.kind.noun(), batch_id.short()), Ink::Strong);
        page.ticks = matches!(status, BatchStatus::Active(..));
        page.add("State", ink, state);
        let class = &terms.effect_class;
        page.add("Covers", Ink::Strong, format!("{}, up to {} risk", class.name, terms.risk));
        class.resolved.iter().for_each(|real| page.plain("Covers", format!("that is, {real}")));
        page.plain("For", terms.sender.as_str());
        terms.project.iter().for_each(|project| page.plain("In", project));
        if terms.kind == myclaw::approval::BatchKind::Away {
            page.plain("Away", "while it lasts, what no batch covers is denied at once");
        }
        page.plain(
            "Window",
            format!("{} from {}", terms.window, time::local(opened.entry.at.wall)),
        );
        self.add_opener(&mut page, batch_id);
        let uses = &life.uses[..life.uses_by(self.last_row())];
        let granted = format!("{} unseen", count(uses.len(), "request"));
        page.link("Granted", 'r', granted, Link::Requests(Scope::Batch(batch_id)));
        page.add("Batch id", Ink::Faint, batch_id.to_string());
        let requests = uses.iter().rev().filter_map(|row| Some(index.request_of(*row)?.asked));
        self.add_requests(&mut page, "What it granted, newest first", requests);
        Some(page)
    }

    fn batch_end(&self, row: Row) -> String {
        let Ok(ended) = self.index().read(row) else { return "ended".to_owned() };
        let how = match &ended.entry.event {
            Event::BatchRevoked { cause, by, .. } => {
                let by = by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
                match cause {
                    Revocation::Revoked if by.is_empty() => "ended by a lower limit".to_owned(),
                    Revocation::Revoked => format!("revoked{by}"),
                    Revocation::Autonomy => format!("ended by a change of autonomy{by}"),
                    Revocation::Replaced => "replaced by a new batch".to_owned(),
                    Revocation::Repair => "ended by a repair".to_owned(),
                }
            }
            _ => "expired".to_owned(),
        };
        format!("{how}, {}", time::local(ended.entry.at.wall))
    }

    pub(super) fn counter_page(&self, counter: &TutorCounter) -> Page {
        let TutorCounter { sender, effect_class, count: streak, .. } = counter;
        let after = self
            .projection()
            .and_then(|known| known.as_ref().ok())
            .map_or(0, |known| known.tutor_after);
        let mut page = Page::new("tutor counter", Ink::Strong);
        page.add("Class", Ink::Strong, effect_class.as_str());
        page.plain("Sender", sender.as_str());
        page.plain("In a row", count(*streak, "approval"));
        let next = match (counter.muted_until, after.saturating_sub(*streak)) {
            (Some(until), _) => format!("muted as routine until {}", time::local(until)),
            (None, 0) => "the next card is a tutor card".to_owned(),
            (None, left) => format!("a tutor card comes after {} more", count(left, "approval")),
        };
        page.add("Tutor", counter_status(counter).1, next);
        if counter.muted_until.is_some() {
            page.add("Tutor", Ink::Faint, "`myclaw tutor unmute` ends a mute");
        }
        let scope = Scope::Class(effect_class.clone(), Some(sender.clone()));
        page.link("Requests", 'r', "all of this sender and class", Link::Requests(scope));

        let index = self.index();
        let catches = index.catches.iter().rev().filter_map(|row| index.request_of(*row));
        let own = catches.filter(|request| {
            request.ended < self.last_row()
                && index.subject(request.asked).is_about(sender, effect_class)
        });
        match own.clone().next() {
            Some(latest) => {
                let text = format!("{} denied; the latest", count(counter.catches, "tutor card"));
                page.link("Catches", 'c', text, Link::Record(latest.asked));
            }
            None => page.plain("Catches", counter.catches.to_string()),
        }
        self.add_requests(
            &mut page,
            "What was caught, newest first",
            own.map(|request| request.asked),
        );
        page
    }

    pub(super) fn target_page(&self, target: &UndoTarget) -> Page {
        let index = self.index();
        let mut page = Page::new(&format!("turn {}", target.trace_id.short()), Ink::Strong);
        page.plain("Sender", target.sender.as_str());
        target.granter.iter().for_each(|granter| page.plain("Granted by", granter.as_str()));
        for (number, verb, noun) in [
            (target.pending, "withdraw", "pending request"),
            (target.running, "stop", "running command"),
            (target.copies, "restore the files of", "action"),
        ] {
            if number > 0 {
                page.add("Undo would", Ink::Good, format!("{verb} {}", count(number, noun)));
            }
        }
        if target.lasting > 0 {
            let actions = count(target.lasting, "action");
            page.add("Beyond files", Ink::Warning, format!("{actions}, which no copy can reverse"));
        }
        self.add_trace(&mut page, target.trace_id, &target.sender);
        page.add("Turn id", Ink::Faint, target.trace_id.to_string());
        let trace = index.state.history.trace(target.trace_id, &target.sender);
        let cases = trace.into_iter().flat_map(|trace| trace.cases());
        let rows = cases.filter_map(|case| index.row_of(case.asked_seq()));
        let known = rows.filter(|row| *row <= self.last_row());
        self.add_requests(&mut page, "Its requests, newest first", known);
        page
    }

    fn add_requests(&self, page: &mut Page, heading: &str, rows: impl Iterator<Item = Row>) {
        for (place, row) in rows.take(LISTED_MAX + 1).enumerate() {
            let Some(request) = self.index().request_of(row) else { continue };
            let fate = request.fate_at(self.last_row());
            match place {
                0 => page.rule(heading),
                LISTED_MAX => return page.plain("", "and earlier ones"),
                _ => {}
            }
            let label = format!("{} {}", fate_mark(fate).0, fate.as_str());
            page.plain(&label, "");
            self.mention(page, row, &self.phrase(row));
            page.repeat_label();
        }
    }
}
