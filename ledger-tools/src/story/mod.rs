//! The story of one request: its verdict, its card, and what it changed. `show` prints these parts,
//! and the browser puts its links between them.

mod changes;
mod page;

use std::path::Path;
use std::sync::Arc;

use myclaw::approval::undo::CopyState;
use myclaw::approval::{
    Answer, Card, Case, Choice, Denier, Details, Entry, Event, Facts, Folders, Millis, Moment,
    Outcome, Part, Request, RequestDetails, Tone, Verdict,
};
use myclaw::ledger::{Damage, Fault, with_content};
use myclaw::text::count;

pub(crate) use self::changes::{ChangedFile, Changes, Limits, StoreAnswer};
pub(crate) use self::page::{Fit, Ink, Link, Page, fate_mark};
use crate::index::{Fate, Index, IndexedRequest, Stored};
use crate::time::countdown;

pub(crate) struct Story<'a> {
    index: &'a Index,
    indexed: &'a IndexedRequest,
    pub request: Arc<Request>,
    pub asked: Stored,
    /// Its verdict, if it has one that can be read.
    pub ended: Option<Stored>,
    /// With the content that a person was shown, unless they are erased.
    details: Option<RequestDetails>,
    folders: Folders,
}

/// What paths are shortened by. The home folder is known only for the user's own ledger.
pub(crate) fn folders(is_own: bool, project: Option<&Path>) -> Folders {
    let home = is_own.then(myclaw::home::user_home).and_then(Result::ok);
    let is_project = |project: &&Path| {
        project.parent().is_some() && home.as_ref().is_none_or(|home| !home.starts_with(project))
    };
    Folders { project: project.filter(is_project).map(Path::to_owned), home }
}

/// Whether undo saved a copy for a request, and it may have run.
pub(crate) fn has_changes(case: Case<'_>) -> bool {
    case.action().copy != CopyState::Unsaved && case.action().outcome != Some(Outcome::NotRun)
}

impl<'a> Story<'a> {
    /// Reads a request's records. `is_own` says whether the ledger is the user's own.
    pub(crate) fn read(
        index: &'a Index,
        indexed: &'a IndexedRequest,
        is_own: bool,
    ) -> Result<Self, Damage> {
        let (asked, ended) = (index.read(indexed.asked)?, index.read(indexed.ended).ok());
        let Event::Pending(request) = asked.entry.event.clone() else {
            let offset = index.offset(indexed.asked);
            return Err(Damage { seq: asked.entry.seq, offset, fault: Fault::Event });
        };
        let note = ended.as_ref().and_then(|ended| ended.entry.details.as_ref()?.note());
        let details = asked.entry.details.as_ref().and_then(Details::request).map(|details| {
            let shown = note.and_then(|note| with_content(details, &note.shown));
            shown.unwrap_or_else(|| RequestDetails::clone(details))
        });
        let project = details.as_ref().and_then(|details| details.project.as_deref());
        let folders = folders(is_own, project);
        Ok(Self { index, indexed, request, asked, ended, details, folders })
    }

    /// A page with only its title.
    pub(crate) fn page(&self) -> Page {
        let (fate, id) = (self.indexed.fate, self.request.request_id.short());
        let (mark, ink) = fate_mark(fate);
        Page::new(&format!("{mark} {} · request {id}", fate.as_str()), ink)
    }

    /// Who decided, and how fast. With the time `now`, a pending request counts down.
    pub(crate) fn add_verdict(&self, page: &mut Page, now: Option<Moment>) {
        let left = now.map(|now| now.until(self.asked.entry.at + self.request.timeout));
        let is_before_break = self.index.breaks.range(self.indexed.asked..).next().is_some();
        let (ink, text) = match (&self.ended, left) {
            (Some(ended), _) => return add_answer(page, &ended.entry),
            _ if self.indexed.fate != Fate::Pending => {
                (Ink::Bad, "its record can no longer be read".to_owned())
            }
            _ if is_before_break => {
                (Ink::Bad, "none is known: it may be lost in a later break".to_owned())
            }
            (_, None) => (Ink::Warning, "none where the ledger ends".to_owned()),
            (_, Some(Millis(0))) => {
                (Ink::Warning, "its time is up; the daemon records that when it runs".to_owned())
            }
            (_, Some(left)) => {
                page.ticks = true;
                let left = countdown(left);
                (Ink::Warning, format!("none yet, {left} left: answer in `myclaw watch`"))
            }
        };
        page.add("Verdict", ink, text);
    }

    /// The card as it was shown, or would have been.
    fn card(&self) -> Card {
        let (asked_at, ended) =
            (self.asked.entry.at.steady, self.ended.as_ref().map(|it| &it.entry));
        let answer = ended.and_then(|ended| Some((ended.event.answer()?, ended.at.steady)));
        let shown_at = answer.map(|(answer, at)| Millis(at.0.saturating_sub(answer.served.0)));
        let shown_at = shown_at.unwrap_or(asked_at);
        let waited = shown_at.0.saturating_sub(asked_at.0);
        let note = ended.and_then(|ended| ended.details.as_ref()?.note());
        let facts = Facts {
            folders: self.folders.clone(),
            effects: note.map(|note| note.facts.clone()).unwrap_or_default(),
            ..Facts::default()
        };
        let settings = self.index.settings_at(shown_at);
        let mut card = Card::with_facts(
            &self.request,
            self.details.as_ref().unwrap_or(&RequestDetails::default()),
            &facts,
            &settings.clone().unwrap_or_default(),
            answer.and_then(|(answer, _)| answer.tutor),
            Millis(self.request.timeout.0.saturating_sub(waited)),
        );
        card.batch.take_if(|_| settings.is_none());
        card
    }

    pub(crate) fn add_card(&self, page: &mut Page) {
        let (card, is_erased) = (self.card(), self.details.is_none());
        page.rule(match self.indexed.fate {
            _ if is_erased => "What is left of the card",
            Fate::Granted | Fate::Denied if self.indexed.tutor => "The tutor card, as it was shown",
            Fate::Granted | Fate::Denied => "The card, as it was shown",
            Fate::Batch | Fate::Refused => "The card that nobody had to answer",
            Fate::Pending | Fate::Timeout | Fate::Withdrawn => "The card",
        });
        let mut why_no_details = Some(self.index.why_no_details());
        for line in card.lines() {
            if is_erased && (line.tone == Tone::Claim || line.part == Part::Target) {
                if let Some(why) = why_no_details.take() {
                    page.add("Target", Ink::Faint, why);
                }
            } else if line.tone == Tone::Diff {
                page.diff_line(line.part.as_str(), line.number, &line.text);
            } else {
                let fit = if line.part == Part::Target { Fit::WrapLiterally } else { Fit::Wrap };
                page.add(line.part.as_str(), ink(line.part, line.tone), &line.text).fit = fit;
            }
        }
        let left = match self.indexed.fate {
            Fate::Batch | Fate::Refused => String::new(),
            _ => format!(", with {} to answer", card.time_left_ms),
        };
        page.plain("From", format!("{} on {}{left}", card.asker(), card.channel));
    }

    /// Its place in the rules' history, if it was granted.
    fn granted_case(&self) -> Option<Case<'a>> {
        self.index.state.history.case(self.request.request_id).filter(|case| case.is_granted())
    }

    pub(crate) fn has_changes(&self) -> bool {
        self.granted_case().is_some_and(has_changes)
    }

    /// What it did to files, if it [has changes](Self::has_changes).
    pub(crate) fn add_changes(&self, page: &mut Page, answer: StoreAnswer<'_>) {
        page.rule("What it changed, from the undo store");
        let Some(changes) = answer.or_explain(page) else { return };
        changes.git.iter().for_each(|part| page.plain("In git", part));
        changes.add_diffs(page, &self.folders);
        let has_ended = self.granted_case().is_some_and(|case| case.action().outcome.is_some());
        let why = match (changes.not_kept.is_empty(), has_ended) {
            _ if !changes.files.is_empty() => return,
            (true, _) => "it changed no file",
            (false, true) => "the copy for undo has expired or was erased",
            (false, false) => "the action's end was not reported",
        };
        page.add("No diff", Ink::Faint, why);
    }

    /// The content that an edit was given, as far as the ledger has it.
    pub(crate) fn add_content(&self, page: &mut Page) {
        let Some(details) = &self.details else { return };
        if let Some(omitted) = &details.omitted {
            page.rule("Arguments that nobody saw");
            for (name, bytes) in &omitted.bytes {
                page.plain("Not recorded", format!("{name} ({})", count(*bytes, "byte")));
            }
            page.hash("Salted digest", &omitted.digest);
        } else if !details.diffed.is_empty() {
            page.rule("The arguments behind the diff");
            let is_diffed = |key: &str| details.diffed.iter().any(|name| name == key);
            for (key, value) in details.args.iter().filter(|(key, _)| is_diffed(key)) {
                page.literal("Argument", format!("{key}: {value}"));
            }
        }
    }

    /// What became of the action and its copy, and the ids.
    pub(crate) fn add_aftermath(&self, page: &mut Page) {
        page.rule("On record");
        if let Some(action) = self.granted_case().map(Case::action) {
            let is_running = self.index.state.undo.processes(self.request.request_id).is_some();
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
        page.plain("Request id", self.request.request_id.to_string());
        page.plain("Turn id", self.request.trace_id.to_string());
    }
}

fn ink(part: Part, tone: Tone) -> Ink {
    match tone {
        Tone::Alert if part == Part::Tutor => Ink::Special,
        Tone::Alert => Ink::Bad,
        Tone::Claim => Ink::Claim,
        Tone::Literal => Ink::Strong,
        Tone::Aside => Ink::Faint,
        Tone::Plain | Tone::Diff => Ink::Plain,
    }
}

fn add_answer(page: &mut Page, Entry { event, details, .. }: &Entry) {
    let why = |verdict: Verdict| verdict.reason().unwrap_or_default();
    let by = |answer: &Answer| format!("by {} on {}", answer.approver, answer.channel);
    let text = match event {
        Event::Granted { choice: Choice::Routine, answer, .. } => {
            format!("granted {}, who called the class routine", by(answer))
        }
        Event::Granted { choice: Choice::Unconfined, answer, .. } => {
            format!("granted {}, to run unconfined", by(answer))
        }
        Event::Granted { choice: Choice::Allow, answer, window: Some(window), .. } => {
            format!("granted {}, with an allowance for {window}", by(answer))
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
