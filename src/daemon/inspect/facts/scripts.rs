//! The text of the scripts that a command runs, and who wrote them.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;

use super::Finder;
use crate::approval::{Change, Details, Event, Fact, Millis, ScriptText, ago};
use crate::platform::files::stamp;
use crate::policy::Generated;
use crate::text::{count, diff, mask_unparsed};

const SCRIPTS_MAX: usize = 3;
const LINES_MAX: usize = 60;
/// A script that changed longer ago is no news.
const RECENT: Millis = Millis::minutes(60);
/// How far back the ledger is searched for the request that wrote a script.
const RECORDS_MAX: usize = 600;

impl Finder<'_> {
    /// `words` are those of the command, which name the tasks that it runs from a build file.
    pub(super) fn scripts(&mut self, words: &[&str]) {
        // What an installer put there is no script of the project's.
        let is_installed =
            |name: &std::ffi::OsStr| Generated::by_name(name) == Some(Generated::Dependencies);
        let is_own = |path: &Path| !path.iter().any(is_installed);
        let scripts = self.details.scripts.iter().filter_map(|script| {
            Some((script.path.canonicalize().ok().filter(|path| is_own(path))?, script.digest))
        });
        for (path, digest) in scripts.take(SCRIPTS_MAX) {
            let name = self.facts.folders.short(&path);
            // Only the text that was asked about can run, so no other may be shown.
            let stamp = || path.metadata().ok().map(|file| stamp(&file));
            let (before, text) = (stamp(), self.text(&path));
            if self.daemon.key().of_file(&path) != digest || stamp() != before {
                let text = format!("{name} has changed since this was asked, so it is not shown.");
                self.add(Fact::alert(text));
                continue;
            }
            if let Some(fact) = self.last_change(&path, &name) {
                self.add(fact);
            }
            // A mask must not cover anything that would run.
            let text = text.filter(|text| !text.contains('\0'));
            let text = text.as_deref().map(mask_unparsed);
            let quoted = text.and_then(|text| match path.file_name()?.to_str()? {
                "package.json" => package_scripts(&name, &text, words),
                "Makefile" | "makefile" | "justfile" => recipe(&name, &text, words),
                _ => Some(excerpt(&name, 1, &Vec::from_iter(text.lines()))),
            });
            self.facts.scripts.extend(quoted);
        }
    }

    fn last_change(&self, path: &Path, name: &str) -> Option<Fact> {
        let age = path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
        let age = Some(Millis::seconds(age.as_secs())).filter(|age| *age <= RECENT)?;
        let ago = ago(age);
        Some(match self.was_written_unseen(path) {
            true => Fact::alert(format!("The agent wrote {name} unseen, under a batch, {ago}.")),
            false => Fact::plain(format!("{name} was changed {ago}.")),
        })
    }

    /// Whether the latest grant to write `path` was a batch's.
    fn was_written_unseen(&self, path: &Path) -> bool {
        let (mut unseen, mut seen) = (HashSet::new(), HashSet::new());
        let earlier = (0..self.seq).rev().take(RECORDS_MAX);
        for entry in earlier.map_while(|seq| self.daemon.entry(seq).ok()) {
            match &entry.event {
                Event::BatchAutoGranted { request_id, .. } => drop(unseen.insert(*request_id)),
                Event::Granted { request_id, .. } => drop(seen.insert(*request_id)),
                Event::Pending(request) => {
                    let details = entry.details.as_ref().and_then(Details::request);
                    let mut targets = details.iter().flat_map(|details| &details.targets);
                    let id = &request.request_id;
                    if targets.any(|target| target.change == Change::Write && target.real == path)
                        && (unseen.contains(id) || seen.contains(id))
                    {
                        return unseen.contains(id);
                    }
                }
                _ => {}
            }
        }
        false
    }
}

fn excerpt(name: &str, first_line: usize, lines: &[&str]) -> ScriptText {
    let extent = match lines.len() {
        total if total > LINES_MAX => format!("the first {LINES_MAX} of {total} lines"),
        total => count(total, "line"),
    };
    ScriptText {
        heading: format!("{name}, {extent}:"),
        first_line: u32::try_from(first_line).ok(),
        lines: lines.iter().take(LINES_MAX).map(|line| diff::bounded_line(line)).collect(),
    }
}

/// The scripts of a `package.json` that the command names, with those that run before and after.
fn package_scripts(name: &str, text: &str, words: &[&str]) -> Option<ScriptText> {
    let manifest: Value = serde_json::from_str(text).ok()?;
    let is_run = |task: &str| {
        let main = task.strip_prefix("pre").or(task.strip_prefix("post"));
        words.contains(&task) || main.is_some_and(|main| words.contains(&main))
    };
    let scripts = manifest["scripts"].as_object()?.iter().filter(|(task, _)| is_run(task));
    let line = |(task, body): (&String, &Value)| {
        Some(diff::bounded_line(&format!("{task}: {}", body.as_str()?)))
    };
    let lines: Vec<_> = scripts.filter_map(line).take(LINES_MAX).collect();
    (!lines.is_empty()).then(|| ScriptText { heading: format!("{name}:"), first_line: None, lines })
}

/// The first rule of a makefile that the command names.
fn recipe(name: &str, text: &str, words: &[&str]) -> Option<ScriptText> {
    let lines: Vec<_> = text.lines().collect();
    let is_named =
        |line: &&str| line.split_once(':').is_some_and(|(task, _)| words.contains(&task));
    let start = lines.iter().position(is_named)?;
    let length = lines[start + 1..].iter().take_while(|line| line.starts_with(['\t', ' '])).count();
    Some(excerpt(&format!("a rule of {name}"), start + 1, &lines[start..=start + length]))
}
