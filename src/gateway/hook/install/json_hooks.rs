//! Hooks in a JSON settings file, in the form that several hosts share.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::{Document, FileChange, Installed, read_text, reinstall};
use crate::approval::Host;
use crate::config::parse_span;
use crate::gateway::hook::event::Moment;
use crate::gateway::hook::hosts::adapter;

/// The host has to outwait the hook, which then ends with the daemon's timeout however that is set.
const DEADLINE: &str = "59m";
const WAITING_TIMEOUT_SECONDS: u64 = 3600;
const REPORT_TIMEOUT_SECONDS: u64 = 60;

/// Blocks the call if the hook cannot even start, or is killed.
const BACKSTOP: &str =
    "|| { echo 'The myclaw hook failed, so this call is blocked.' >&2; exit 2; }";

/// What the agent's window shows while a hook waits.
const WAITING: &str = "myclaw: if this waits, answer the card in `myclaw watch`";

/// How one host writes its hooks.
pub(crate) struct JsonHooks {
    pub host: Host,
    /// The matcher for every tool.
    pub matcher: &'static str,
    /// How many units of a hook's `timeout` make a second.
    pub units_per_second: u64,
    /// The timeout of a hook that gives none.
    pub default_timeout_seconds: u64,
    /// The key of the text that the host shows while a hook runs.
    pub status_key: &'static str,
    /// The host heeds `"onFailure": "block"`.
    pub can_block_on_failure: bool,
}

/// A hook that runs myclaw.
pub(crate) struct FoundHook<'a> {
    pub event: &'a str,
    pub group_index: usize,
    pub index: usize,
    pub hook: &'a Value,
    group: &'a Value,
    /// The words of its command, from the program on.
    pub words: Vec<String>,
}

/// The settings in `file`, or null if it holds none that can be read.
pub(crate) fn settings_in(file: &Path) -> Value {
    let text = read_text(file).ok().flatten();
    text.and_then(|text| Document::new(text).ok()).map(|found| found.value()).unwrap_or_default()
}

/// A missing or blank file holds no settings.
fn read(file: &Path) -> anyhow::Result<Document> {
    let text =
        read_text(file)?.filter(|text| !text.trim_start_matches('\u{feff}').trim().is_empty());
    let document = Document::new(text.unwrap_or("{}\n".to_owned())).context("it is not JSON")?;
    let settings = document.value();
    ensure!(settings.is_object(), "it is not a JSON object");
    ensure!(settings.get("hooks").is_none_or(Value::is_object), "its `hooks` is not an object");
    Ok(document)
}

impl JsonHooks {
    /// The change to `file` that `edit` makes.
    pub(crate) fn edit(
        file: &Path,
        edit: impl FnOnce(&mut Document) -> anyhow::Result<()>,
    ) -> anyhow::Result<FileChange> {
        let before = read_text(file)?;
        let mut document = read(file)?;
        let unedited = document.text().to_owned();
        edit(&mut document)?;
        let edited = Document::new(document.text().to_owned()).context("it cannot be edited")?;
        let after =
            if edited.text() == unedited { before.clone() } else { Some(edited.text().to_owned()) };
        Ok(FileChange { path: file.to_owned(), before, after })
    }

    fn group(&self, moment: Moment, program: &str) -> anyhow::Result<Value> {
        let run = format!("{} hook {}", shlex::try_quote(program)?, self.host);
        let (command, seconds) = match moment {
            Moment::Before => {
                (format!("{run} --deadline {DEADLINE} {BACKSTOP}"), WAITING_TIMEOUT_SECONDS)
            }
            Moment::Question => (format!("{run} --deadline {DEADLINE}"), WAITING_TIMEOUT_SECONDS),
            // A failure here would swallow the person's prompt, or keep the agent from stopping.
            Moment::TurnStart | Moment::TurnEnd => {
                (format!("{run} || true"), REPORT_TIMEOUT_SECONDS)
            }
            Moment::SessionStart | Moment::After => (run, REPORT_TIMEOUT_SECONDS),
        };
        let timeout = seconds * self.units_per_second;
        let mut hook = json!({ "type": "command", "command": command, "timeout": timeout });
        let waits = matches!(moment, Moment::Before | Moment::Question);
        hook[self.status_key] = json!(if waits { WAITING } else { "myclaw" });
        if moment == Moment::Before && self.can_block_on_failure {
            hook["onFailure"] = json!("block");
        }
        Ok(match moment {
            Moment::TurnStart | Moment::TurnEnd => json!({ "hooks": [hook] }),
            _ => json!({ "matcher": self.matcher, "hooks": [hook] }),
        })
    }

    /// Makes `document` run `program` for each of the host's events, and no older form of it.
    pub(crate) fn add(&self, document: &mut Document, program: &str) -> anyhow::Result<()> {
        let events = adapter(self.host).events().iter();
        let wanted: Vec<_> = events
            .map(|&(event, moment)| Ok((event, self.group(moment, program)?)))
            .collect::<anyhow::Result<_>>()?;
        let settings = document.value();
        let is_there = |(event, group): &(&str, Value)| {
            settings["hooks"][event].as_array().is_some_and(|groups| groups.contains(group))
        };
        if wanted.iter().all(is_there) && Self::find(&settings).count() == wanted.len() {
            return Ok(());
        }
        Self::remove(document)?;
        for (event, group) in &wanted {
            let added = match document.value().get("hooks") {
                None => document.append(&[], Some("hooks"), &json!({ *event: [group] })),
                Some(hooks) if hooks.get(event).is_none() => {
                    document.append(&["hooks"], Some(event), &json!([group]))
                }
                Some(_) => document.append(&["hooks", event], None, group),
            };
            added.context("an event under its `hooks` is not a list")?;
        }
        Ok(())
    }

    /// Removes each hook of myclaw's, with whatever held nothing else.
    pub(crate) fn remove(document: &mut Document) -> anyhow::Result<()> {
        loop {
            let settings = document.value();
            let Some(found) = Self::find(&settings).next() else { return Ok(()) };
            let (group, index) = (found.group_index.to_string(), found.index.to_string());
            let path = ["hooks", found.event, &group, "hooks", &index];
            let is_single = |list: &Value| list.as_array().is_some_and(|items| items.len() == 1);
            let depth = if !is_single(&found.group["hooks"]) {
                5
            } else if !is_single(&settings["hooks"][found.event]) {
                3
            } else if settings["hooks"].as_object().is_some_and(|events| events.len() > 1) {
                2
            } else {
                1
            };
            document.remove(&path[..depth]).context("its `hooks` cannot be edited")?;
        }
    }

    /// Every hook in `settings` that runs myclaw, wherever that is installed.
    pub(crate) fn find(settings: &Value) -> impl Iterator<Item = FoundHook<'_>> {
        fn items(list: &Value) -> impl Iterator<Item = (usize, &Value)> {
            list.as_array().into_iter().flatten().enumerate()
        }
        let events = settings["hooks"].as_object().into_iter().flatten();
        events.flat_map(|(event, groups)| {
            items(groups).flat_map(move |(group_index, group)| {
                items(&group["hooks"]).filter_map(move |(index, hook)| {
                    let words = shlex::split(hook["command"].as_str()?)?;
                    let is_program = |word: &String| !word.contains('=') || word.starts_with('/');
                    let words = words[words.iter().position(is_program)?..].to_vec();
                    let [program, verb, host, ..] = &words[..] else { return None };
                    let is_ours = Path::new(program).file_name()?.to_str()?.starts_with("myclaw")
                        && verb == "hook"
                        && host.parse::<Host>().is_ok();
                    is_ours.then_some(FoundHook { event, group_index, group, index, hook, words })
                })
            })
        })
    }

    /// Those of `files` that name myclaw, with the faults of their hooks.
    pub(crate) fn check(&self, files: &[PathBuf]) -> Vec<Installed> {
        let check = |file: &PathBuf| {
            let problems = match read(file).map(|document| document.value()) {
                Ok(settings) => {
                    Self::find(&settings).next()?;
                    let mend = reinstall(self.host, file);
                    self.faults(&settings).iter().map(|fault| format!("{fault}: {mend}")).collect()
                }
                Err(error) => {
                    read_text(file).ok()?.filter(|text| text.contains("myclaw"))?;
                    vec![format!("{error:#}, so no hook in it runs: correct the file")]
                }
            };
            Some(Installed {
                host: self.host,
                file: file.clone(),
                problems,
                step_missing: None,
                notes: Vec::new(),
            })
        };
        files.iter().filter_map(check).collect()
    }

    fn faults(&self, settings: &Value) -> Vec<String> {
        let found: Vec<_> = Self::find(settings).collect();
        let (mut faults, mut absent) = (Vec::new(), Vec::new());
        for (event, moment) in adapter(self.host).events() {
            match found.iter().find(|found| found.event == *event) {
                None => absent.push(*event),
                Some(gate) if *moment == Moment::Before => faults.extend(self.gate_faults(gate)),
                Some(_) => {}
            }
        }
        if !absent.is_empty() {
            faults.push(format!("there is no hook for {}", absent.join(", ")));
        }
        let mut programs = found.iter().map(|found| &found.words[0]);
        let missing = programs.find(|program| which::which(program).is_err());
        faults.extend(missing.map(|program| format!("{program} is missing or cannot be run")));
        faults
    }

    fn gate_faults(&self, gate: &FoundHook<'_>) -> Vec<String> {
        let deadline = gate.words.iter().skip_while(|word| *word != "--deadline").nth(1);
        let deadline = deadline.and_then(|span| parse_span(span).ok());
        let deadline = deadline.unwrap_or(adapter(self.host).default_deadline());
        let timeout = gate.hook["timeout"].as_u64().map(|units| units / self.units_per_second);
        let timeout = timeout.unwrap_or(self.default_timeout_seconds);
        let matches_all = matches!(gate.group["matcher"].as_str(), None | Some("" | "*" | ".*"));
        let fails_closed = gate.words.iter().any(|word| word == "||")
            || self.can_block_on_failure && gate.hook["onFailure"] == "block";
        let faults = [
            (
                gate.words[2] != self.host.as_str(),
                "the hook answers as another host would be answered",
            ),
            (!matches_all, "the hook's matcher lets some tools past"),
            (
                timeout <= deadline.0 / 1000,
                "the host can time the hook out, and then runs the call",
            ),
            (!fails_closed, "a call runs unasked if the hook cannot start"),
        ];
        faults.into_iter().filter(|(holds, _)| *holds).map(|(_, fault)| fault.to_owned()).collect()
    }
}
