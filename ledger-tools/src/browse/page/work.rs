//! The pages of the Work view: a session, a turn, and a file.

use myclaw::approval::{Change, Details, Folders, UndoStatus};
use myclaw::text::count;

use super::Phrase;
use crate::browse::Browser;
use crate::browse::model::{Session, SessionKey, Step, StepResult, Turn};
use crate::index::Scope;
use crate::story::{ChangedFile, Changes, Ink, Link, Page};
use crate::time;

/// How many steps or files a page lists under one heading.
const LISTED_MAX: usize = 50;

/// A result as a mark, in words, and with its colour.
pub(crate) fn step_status(result: StepResult) -> (char, &'static str, Ink) {
    match result {
        StepResult::Ran => ('✓', "ran", Ink::Good),
        StepResult::Unreported => ('✓', "granted", Ink::Plain),
        StepResult::Withdrawn => ('←', "withdrawn", Ink::Faint),
        StepResult::Failed => ('!', "failed", Ink::Warning),
        StepResult::Stopped => ('■', "stopped", Ink::Warning),
        StepResult::Waiting => ('●', "waiting", Ink::Warning),
        StepResult::NeverRan => ('∅', "never ran", Ink::Warning),
        StepResult::TimedOut => ('○', "timed out", Ink::Warning),
        StepResult::Denied => ('✗', "denied", Ink::Bad),
    }
}

/// How many steps had each result, the most worth a look first.
pub(crate) fn tally<'a>(steps: impl Iterator<Item = &'a Step>) -> Vec<(StepResult, usize)> {
    let mut counts = std::collections::BTreeMap::new();
    steps.for_each(|step| *counts.entry(step.result).or_insert(0) += 1);
    counts.into_iter().rev().collect()
}

/// A tally in words.
pub(crate) fn tally_text(tally: &[(StepResult, usize)]) -> String {
    let part = |(result, number): &(_, usize)| format!("{number} {}", step_status(*result).1);
    Vec::from_iter(tally.iter().map(part)).join(", ")
}

impl Browser {
    /// A session in a line: its project, its sender, and the start of its name.
    pub(in crate::browse) fn session_title(&self, session: &Session) -> String {
        let key = &session.key;
        let project = key.project.as_ref().map(|project| self.folders(None).with_tilde(project));
        // A hook's sender names its project already.
        let sender = key.sender.as_str();
        let host = project.as_ref().and_then(|project| sender.strip_suffix(&format!(":{project}")));
        let name = key.name.as_ref().map(|name| name.chars().take(8).collect::<String>());
        format!(
            "{} · {}{}",
            project.as_deref().unwrap_or("no project"),
            host.unwrap_or(sender),
            name.map(|name| format!(" · session {name}")).unwrap_or_default()
        )
    }

    /// What a step does, with its path relative to the project.
    pub(in crate::browse) fn step_phrase(&self, key: &SessionKey, step: &Step) -> Phrase {
        let summary = self.summaries.get(self.index(), step.row);
        match summary.as_ref().and_then(|summary| summary.file_action.as_ref()) {
            Some(action) => action.phrase(&self.folders(key.project.as_deref())),
            None => self.phrase(step.row),
        }
    }

    pub(super) fn session_page(&self, session: &Session) -> Page {
        let mut page = Page::new(&self.session_title(session), Ink::Strong);
        let steps = || session.turns.iter().flat_map(|turn| turn.steps.iter().rev());
        if let Some(first) = session.turns.last() {
            let turns = count(session.turns.len(), "turn");
            page.plain(
                "Turns",
                format!("{turns} since {}", time::local(self.index().time(first.steps[0].row))),
            );
        }
        page.plain("Requests", tally_text(&tally(steps())));
        page.plain("Sender", session.key.sender.as_str());
        session.key.name.iter().for_each(|name| page.plain("Session", name));
        self.add_steps(
            &mut page,
            "Did not happen",
            &session.key,
            steps().filter(|step| step.result.is_missed()),
        );
        page
    }

    pub(super) fn turn_page(&self, turn: &Turn) -> Page {
        let mut page = Page::new(&format!("turn {}", turn.trace_id.short()), Ink::Strong);
        turn.label.iter().for_each(|label| _ = page.add("Prompt", Ink::Strong, label));
        let extent = if turn.is_cut { "; earlier ones are left out" } else { "" };
        let requests = format!("{}{extent}", tally_text(&tally(turn.steps.iter())));
        let scope = Scope::Trace(turn.trace_id, turn.session.sender.clone());
        page.link("Requests", 'r', requests, Link::Requests(scope));
        match turn.undone {
            Some(UndoStatus::Undone) => page.plain("Undo", "it was undone"),
            Some(status) => page.plain("Undo", format!("the latest ended {status}")),
            None => {}
        }
        let folders = self.folders(turn.session.project.as_deref());
        let changes = self.store_answer().or_explain(&mut page);
        match changes {
            Some(changes) => self.add_files(&mut page, turn, changes, &folders),
            None if !self.is_live => self.add_named_files(&mut page, &turn.steps, &folders),
            None => {}
        }
        let steps = turn.steps.iter();
        self.add_steps(
            &mut page,
            "Did not happen",
            &turn.session,
            steps.clone().filter(|step| step.result.is_missed()),
        );
        let is_command = |step: &&Step| {
            let summary = self.summaries.get(self.index(), step.row);
            summary.is_some_and(|summary| summary.what.path_from.is_none())
        };
        let done = steps.filter(|step| step.result.may_have_run()).take(4 * LISTED_MAX);
        self.add_steps(
            &mut page,
            "Commands and other actions",
            &turn.session,
            done.filter(is_command),
        );
        changes.into_iter().for_each(|changes| changes.add_diffs(&mut page, &folders));
        page
    }

    pub(super) fn file_page(&self, turn: &Turn, file: &ChangedFile) -> Page {
        let path = self.folders(turn.session.project.as_deref()).short(&file.path);
        let title = format!("{path} · {}, {}", file.kind.as_str(), file.stat());
        let mut page = Page::new(&title, Ink::Strong);
        file.add_diff(&mut page);
        page
    }

    fn add_files(&self, page: &mut Page, turn: &Turn, changes: &Changes, folders: &Folders) {
        for file in changes.files.iter().take(LISTED_MAX) {
            let (path, kind) = (folders.short(&file.path), file.kind.as_str());
            page.plain("Changed", format!("{path} ({kind}, {})", file.stat()));
        }
        let more = changes.files.len().saturating_sub(LISTED_MAX) + changes.more_files;
        if more > 0 {
            page.plain("Changed", format!("and {}", count(more, "more file")));
        }
        changes.git.iter().for_each(|part| page.plain("Changed", format!("in git: {part}")));
        let is_lost = |step: &&Step| changes.not_kept.contains(&step.request_id);
        let lost: Vec<_> = turn.steps.iter().filter(is_lost).copied().collect();
        if changes.files.is_empty() && changes.git.is_empty() && lost.is_empty() {
            page.plain("Changed", "no file");
        }
        self.add_named_files(page, &lost, folders);
    }

    /// The files that `steps` named, for which there is no diff.
    fn add_named_files(&self, page: &mut Page, steps: &[Step], folders: &Folders) {
        let done = steps.iter().filter(|step| step.result.may_have_run()).take(4 * LISTED_MAX);
        let mut paths = indexmap::IndexSet::new();
        for stored in done.filter_map(|step| self.index().read(step.row).ok()) {
            let details = stored.entry.details.as_ref().and_then(Details::request);
            let targets = details.iter().flat_map(|details| &details.targets).take(LISTED_MAX);
            let changed = targets.filter(|target| target.change != Change::Read);
            paths.extend(changed.map(|target| folders.short(&target.location)));
        }
        if paths.is_empty() {
            return;
        }
        paths.iter().take(LISTED_MAX).for_each(|path| page.plain("No diff for", path));
        if self.is_live {
            page.add("No diff for", Ink::Faint, "(their copies have expired, or were never made)");
        }
    }

    fn add_steps<'a>(
        &self,
        page: &mut Page,
        heading: &str,
        key: &SessionKey,
        steps: impl Iterator<Item = &'a Step>,
    ) {
        for (place, step) in steps.take(LISTED_MAX + 1).enumerate() {
            match place {
                0 => page.rule(heading),
                LISTED_MAX => return page.plain("", "and more"),
                _ => {}
            }
            let (mark, words, _) = step_status(step.result);
            page.plain(&format!("{mark} {words}"), "");
            self.mention(page, step.row, &self.step_phrase(key, step));
            page.repeat_label();
        }
    }
}
