//! The page of a request: its verdict, its links, its card, and its records.

use myclaw::approval::undo::CopyState;
use myclaw::approval::{
    Answer, BatchId, Card, Choice, Denier, Details, Entry, Event, Facts, Folders, Millis, Outcome,
    Part, Request, RequestDetails, Sender, Tone, TraceId, Verdict,
};
use myclaw::ledger::with_content;
use myclaw::text::count;

use super::state::countdown;
use super::{Ink, Link, Page};
use crate::browse::Browser;
use crate::browse::list::View;
use crate::browse::model::{Scope, Step, Stored};
use crate::browse::ui::theme::fate_mark;
use crate::stats::{Fact, Fate};

impl Browser {
    pub(super) fn request_page(&self, fact: &Fact) -> Option<Page> {
        let asked = self.index().read(fact.asked)?;
        let Event::Pending(request) = &asked.entry.event else { return None };
        let ended = self.index().read(fact.ended);
        let (mark, ink) = fate_mark(fact.fate);
        let title =
            format!("{mark} {} · request {}", fact.fate.as_str(), request.request_id.short());
        let mut page = Page::new(&title, ink);
        for stored in [&asked].into_iter().chain(&ended) {
            self.add_problem(&mut page, stored.entry.seq);
        }
        let is_before_break = self.index().breaks.range(fact.asked..).next().is_some();
        match &ended {
            Some(ended) => add_verdict(&mut page, ended),
            None if fact.fate == Fate::Pending && is_before_break => {
                page.add("Verdict", Ink::Bad, "none is known: it may be lost in a later break");
            }
            None if fact.fate == Fate::Pending => self.add_wait(&mut page, &asked.entry, request),
            None => _ = page.add("Verdict", Ink::Bad, "its record can no longer be read"),
        }
        if !self.index().is_tail {
            self.add_batches(&mut page, fact, ended.as_ref().map(|ended| &ended.entry.event));
            self.add_trace(&mut page, request.trace_id, &request.sender);
        }
        self.add_card(&mut page, fact, &asked, ended.as_ref().map(|ended| &ended.entry));

        page.rule("On record");
        self.add_aftermath(&mut page, request);
        page.plain("Request id", request.request_id.to_string());
        page.plain("Trace id", request.trace_id.to_string());
        for (label, stored) in [("Asked", Some(&asked)), ("Ended", ended.as_ref())] {
            let Some(Stored { entry, hash, .. }) = stored else { continue };
            page.plain(label, format!("{}, record {}", self.stamp(entry.at.wall), entry.seq));
            page.hash("Hash", hash);
        }
        Some(page)
    }

    fn add_wait(&self, page: &mut Page, asked: &Entry, request: &Request) {
        let left = self.present().until(asked.at + request.timeout);
        let text = match (self.is_live, left) {
            (false, _) => "none where this copy ends".to_owned(),
            (true, Millis(0)) => "its time is up; the daemon records that when it runs".to_owned(),
            (true, left) => format!("none yet, {} left: answer in `myclaw watch`", countdown(left)),
        };
        page.add("Verdict", Ink::Warning, text);
        page.ticks = self.is_live;
    }

    fn add_aftermath(&self, page: &mut Page, request: &Request) {
        let state = &self.index().state;
        let Some(case) = state.history.case(request.request_id).filter(|case| case.is_granted())
        else {
            return;
        };
        let action = case.action();
        let is_running = state.undo.processes(request.request_id).is_some();
        let end = action.outcome.map(|outcome| match outcome {
            Outcome::NotRun => "its agent host never ran it".to_owned(),
            outcome => format!("finished: {outcome}"),
        });
        let copy = match action.copy {
            CopyState::Unsaved => None,
            CopyState::Held => Some("a copy is saved"),
            CopyState::Restored => Some("its files were restored"),
            CopyState::Expired => Some("its copy has expired"),
        };
        let reversed = action.executor_reversed.then_some("its executor reversed it");
        let parts = [end.as_deref().or(is_running.then_some("started")), copy, reversed];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        if !parts.is_empty() {
            page.plain("Afterwards", parts.join("; "));
        }
    }

    fn add_batches(&self, page: &mut Page, fact: &Fact, verdict: Option<&Event>) {
        let index = self.index();
        if let Some(Event::BatchAutoGranted { batch_ids, .. }) = verdict {
            for batch_id in batch_ids {
                self.add_batch(page, "By batch", *batch_id);
                self.add_opener(page, *batch_id);
            }
        } else if fact.opened_batch {
            let first = index.batches.partition_point(|_, life| life.opened < fact.ended);
            let is_own = |row| index.fact(row).is_some_and(|opener| opener.asked == fact.asked);
            for (batch_id, _) in
                index.batches[first..].iter().take_while(|(_, life)| is_own(life.opened))
            {
                self.add_batch(page, "Opened", *batch_id);
            }
        }
    }

    pub(super) fn add_batch(&self, page: &mut Page, label: &str, batch_id: BatchId) {
        let index = self.index();
        let Some(life) = index.batches.get(&batch_id) else {
            page.add(label, Ink::Bad, format!("{}, whose record is missing", batch_id.short()));
            return;
        };
        let summary = self.summaries.get(index, life.opened);
        let class = summary
            .as_ref()
            .and_then(|opened| opened.terms.as_ref())
            .map_or("?", |(_, class)| class);
        let uses = count(life.uses.len(), "use");
        page.link(
            label,
            'b',
            format!("{} {class}, {uses}", batch_id.short()),
            Link::Batch(batch_id),
        );
    }

    /// The approval that opened a batch.
    pub(super) fn add_opener(&self, page: &mut Page, batch_id: BatchId) {
        let index = self.index();
        let Some(opener) = index.batches.get(&batch_id).and_then(|life| index.fact(life.opened))
        else {
            return;
        };
        let (Some(verdict), Some(asked)) =
            (index.read(opener.ended), self.summaries.get(index, opener.asked))
        else {
            return;
        };
        let by = verdict.entry.event.answer().map_or("?", |answer| answer.approver.as_str());
        let text = format!("{by}, on the card of {}", self.brief_stamp(asked.at));
        page.link("Opened by", 'o', text, Link::Record(opener.asked));
    }

    /// A trace, and its latest undo.
    pub(super) fn add_trace(&self, page: &mut Page, trace_id: TraceId, sender: &Sender) {
        let index = self.index();
        let Some(trace) = index.state.history.trace(trace_id, sender) else { return };
        // The timeline stays whole, and the other views know nothing past the point in time.
        let stop = self.stop.filter(|_| self.view != View::Timeline);
        let cases =
            trace.cases().filter(|case| stop.is_none_or(|stop| case.asked_seq() <= stop.seq));
        let text = format!("{}, {}", trace_id.short(), count(cases.count(), "request"));
        page.link("Trace", 'r', text, Link::Requests(Scope::Trace(trace_id, sender.clone())));
        let key = index.facts.trace_key(trace_id, sender);
        let undos = index.facts.undos.iter().rev().filter(|undo| undo.trace == key);
        let undos = undos.filter(|undo| stop.is_none_or(|stop| undo.row <= stop.row));
        for undo in undos.filter(|undo| Some(Link::Record(undo.row)) != self.here()).take(2) {
            let text = format!("{}, {}", undo.status, self.brief_stamp(undo.at));
            page.link("Undo", 'z', text, Link::Record(undo.row));
        }
        if stop.is_none() && trace.undo().closed && trace.undo().status.is_none() {
            page.plain("Undo", "was begun and has not ended, or was taken back by a redo");
        }
    }

    fn here(&self) -> Option<Link> {
        self.selected_row().map(Link::Record)
    }

    fn add_card(&self, page: &mut Page, fact: &Fact, asked: &Stored, ended: Option<&Entry>) {
        let Event::Pending(request) = &asked.entry.event else { return };
        let answer = ended.and_then(|ended| Some((ended.event.answer()?, ended.at.steady)));
        let shown = answer.map(|(answer, at)| Millis(at.0.saturating_sub(answer.served.0)));
        let shown = shown.unwrap_or(asked.entry.at.steady);
        let waited = shown.0.saturating_sub(asked.entry.at.steady.0);
        let left = Millis(request.timeout.0.saturating_sub(waited));
        let (erased, settings) = (RequestDetails::default(), self.index().settings_at(shown));
        let details = asked.entry.details.as_ref().and_then(Details::request);
        let note = ended.and_then(|ended| ended.details.as_ref()?.note());
        let whole =
            details.zip(note).and_then(|(details, note)| with_content(details, &note.shown));
        let details = whole.as_ref().or(details.map(|details| &**details));
        let project = details.and_then(|details| details.project.as_deref());
        let facts = Facts {
            folders: self.folders(project),
            effects: note.map(|note| note.facts.clone()).unwrap_or_default(),
            ..Facts::default()
        };
        let mut card = Card::with_facts(
            request,
            details.unwrap_or(&erased),
            &facts,
            &settings.clone().unwrap_or_default(),
            answer.and_then(|(answer, _)| answer.tutor),
            left,
        );
        card.batch.take_if(|_| settings.is_none());

        page.rule(match fact.fate {
            _ if details.is_none() => "What is left of the card",
            Fate::Granted | Fate::Denied if fact.tutor => "The tutor card, as it was shown",
            Fate::Granted | Fate::Denied => "The card, as it was shown",
            Fate::Batch | Fate::Refused => "The card that nobody had to answer",
            Fate::Pending | Fate::Timeout | Fate::Withdrawn => "The card",
        });
        let mut tells_erasure = details.is_none();
        for line in card.lines() {
            if details.is_none() && (line.tone == Tone::Claim || line.part == Part::Target) {
                if std::mem::take(&mut tells_erasure) {
                    page.add("Target", Ink::Faint, self.erasure());
                }
            } else if line.tone == Tone::Diff {
                page.diff_line(line.part.as_str(), line.number, &line.text);
            } else {
                let (ink, is_literal) = (ink(line.part, line.tone), line.part == Part::Target);
                page.add(line.part.as_str(), ink, &line.text).is_literal = is_literal;
            }
        }
        let is_unseen = matches!(fact.fate, Fate::Batch | Fate::Refused);
        let left = if is_unseen { String::new() } else { format!(", with {left} to answer") };
        page.plain("From", format!("{} on {}{left}", card.asker(), card.channel));
        if let Some(details) = details {
            self.add_edit(page, request, details, &facts.folders);
        }
    }

    /// What an edit was given, as far as the ledger has it, and what came of it, from the store.
    fn add_edit(
        &self,
        page: &mut Page,
        request: &Request,
        details: &RequestDetails,
        folders: &Folders,
    ) {
        if details.diffed.is_empty() && details.omitted.is_none() {
            return;
        }
        let case = self.index().state.history.case(request.request_id);
        let step = case.and_then(|case| Step::of(self.index(), case, self.index().last()));
        if let Some(step) = step.filter(|step| step.result.may_have_run()) {
            page.rule("What it changed, from the undo store");
            let is_expired = case.is_some_and(|case| case.action().copy == CopyState::Expired);
            let absence = match self.changes_for(page, &[step]) {
                Some(changes) if !changes.files.is_empty() => {
                    page.diffs(changes, folders);
                    None
                }
                Some(changes) if changes.not_kept.is_empty() => Some("it changed nothing"),
                Some(_) if is_expired => Some("its copy has expired, so the diff is gone"),
                Some(_) => Some("the store has none: it has not ended, or no copy was kept"),
                None => (!self.is_live).then_some("a copy of a ledger has no undo store"),
            };
            absence.into_iter().for_each(|why| _ = page.add("No diff", Ink::Faint, why));
        }
        if let Some(omitted) = &details.omitted {
            page.rule("Arguments that nobody saw, and that are not recorded");
            for (name, bytes) in &omitted.bytes {
                page.plain("Argument", format!("{name}: {}", count(*bytes, "byte")));
            }
            page.hash("Salted digest", &omitted.digest);
            return;
        }
        page.rule("The arguments behind the diff");
        let is_diffed = |key: &str| details.diffed.iter().any(|name| name == key);
        for (key, value) in details.args.iter().filter(|(key, _)| is_diffed(key)) {
            page.literal("Argument", format!("{key}: {value}"));
        }
    }

    /// Why a record has no details.
    pub(super) fn erasure(&self) -> &'static str {
        let header = self.index().mirror.as_ref().and_then(|mirror| mirror.header());
        match header.is_some_and(|header| header.without_details) {
            true => "(details were left out of this export)",
            false => "(details were erased)",
        }
    }
}

fn ink(part: Part, tone: Tone) -> Ink {
    match tone {
        Tone::Alert if part == Part::Tutor => Ink::Special,
        Tone::Alert => Ink::Bad,
        Tone::Claim => Ink::Claim,
        Tone::Literal => Ink::Strong,
        Tone::Plain | Tone::Diff => Ink::Plain,
    }
}

fn add_verdict(page: &mut Page, ended: &Stored) {
    let Entry { event, details, .. } = &ended.entry;
    let why = |verdict: Verdict| verdict.reason().unwrap_or_default();
    let by = |answer: &Answer| format!("by {} on {}", answer.approver, answer.channel);
    let text = match event {
        Event::Granted { choice: Choice::Routine, answer, .. } => {
            format!("granted {}, who called the class routine", by(answer))
        }
        Event::Granted { choice: Choice::Unconfined, answer, .. } => {
            format!("granted {}, to run unconfined", by(answer))
        }
        Event::Granted { answer, window: Some(window), .. } => {
            format!("granted {}, with a batch for {window}", by(answer))
        }
        Event::Granted { answer, .. } => format!("granted {}", by(answer)),
        Event::Denied { by: Denier::Person(answer), .. } if answer.tutor.is_some() => {
            format!("denied {}: the tutor caught it", by(answer))
        }
        Event::Denied { by: Denier::Person(answer), .. } => format!("denied {}", by(answer)),
        Event::Denied { by: Denier::Rule(rule), .. } => {
            format!("refused: {}", why(Verdict::Refused(*rule)))
        }
        Event::Withdrawn { cause, .. } => format!("withdrawn: {}", why(Verdict::Withdrawn(*cause))),
        Event::BatchAutoGranted { .. } => "granted unseen".to_owned(),
        _ => why(Verdict::Timeout).to_owned(),
    };
    page.add("Verdict", page.ink, text);
    if let Some(reason) =
        details.as_ref().and_then(Details::note).and_then(|note| note.reason.as_ref())
    {
        page.plain("Reason", reason);
    }
    if let Some(Answer { pause, served, confirmed, process, .. }) = event.answer() {
        let armed = match served.0.checked_sub(pause.0) {
            Some(after) => format!("{} after arming", Millis(after)),
            None => "before arming".to_owned(),
        };
        let word = if *confirmed { ", with the typed word" } else { "" };
        let process =
            process.map(|process| format!(", from process {}", process.pid)).unwrap_or_default();
        page.plain("Took", format!("{served} in all, {armed}{word}{process}"));
    }
}
