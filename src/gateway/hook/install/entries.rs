//! What goes into each host's settings, and how it is known again.

use std::path::Path;

use anyhow::Context;
use serde_json::{Value, json};

use super::Host;

/// The host has to outwait the hook, which then ends with the daemon's timeout however that is set.
const DEADLINE: &str = "59m";
const GATE_TIMEOUT_SECONDS: u64 = 3600;
const REPORT_TIMEOUT_SECONDS: u64 = 60;

/// Blocks the call if the hook cannot even start, or is killed.
const BACKSTOP: &str =
    "|| { echo 'The myclaw hook failed, so this call is blocked.' >&2; exit 2; }";

/// The events that `host` has to send. The first is the gate.
pub(super) fn events(host: Host) -> &'static [&'static str] {
    match host {
        Host::Claude => &["PreToolUse", "PostToolUse", "PostToolUseFailure"],
        Host::Codex => &["PreToolUse", "PermissionRequest", "PostToolUse", "SessionStart"],
        Host::Gemini => &["BeforeTool", "AfterTool"],
    }
}

/// How many units of a hook's `timeout` make a second.
pub(super) fn units_per_second(host: Host) -> u64 {
    if host == Host::Gemini { 1000 } else { 1 }
}

/// Each event, with the group of hooks that runs `program` for it.
pub(super) fn groups(host: Host, program: &Path) -> anyhow::Result<Vec<(&'static str, Value)>> {
    let program = program.to_str().context("the path of myclaw is not UTF-8: move it")?;
    let run = format!("{} hook {host}", shlex::try_quote(program)?);
    let group = |(index, event): (usize, &&'static str)| {
        let (command, seconds) = match index {
            0 => (format!("{run} --deadline {DEADLINE} {BACKSTOP}"), GATE_TIMEOUT_SECONDS),
            _ => (run.clone(), REPORT_TIMEOUT_SECONDS),
        };
        let timeout = seconds * units_per_second(host);
        let mut hook = json!({ "type": "command", "command": command, "timeout": timeout });
        if host == Host::Gemini {
            hook["name"] = json!("myclaw");
        } else if index == 0 {
            hook["onFailure"] = json!("block");
        }
        let matcher = if host == Host::Gemini { ".*" } else { "*" };
        (*event, json!({ "matcher": matcher, "hooks": [hook] }))
    };
    Ok(events(host).iter().enumerate().map(group).collect())
}

/// A hook that runs myclaw.
pub(super) struct Found<'a> {
    pub event: &'a str,
    pub group_index: usize,
    pub group: &'a Value,
    pub index: usize,
    pub hook: &'a Value,
    /// The words of its command, from the program on.
    pub words: Vec<String>,
}

/// Every hook in `settings` that runs myclaw, wherever that is installed.
pub(super) fn find(settings: &Value) -> impl Iterator<Item = Found<'_>> {
    fn items(list: &Value) -> impl Iterator<Item = (usize, &Value)> {
        list.as_array().into_iter().flatten().enumerate()
    }
    let events = settings["hooks"].as_object().into_iter().flatten();
    events.flat_map(|(event, groups)| {
        items(groups).flat_map(move |(group_index, group)| {
            items(&group["hooks"]).filter_map(move |(index, hook)| {
                let words = shlex::split(hook["command"].as_str()?)?;
                let start = words.iter().position(|it| !it.contains('=') || it.starts_with('/'))?;
                let words = words[start..].to_vec();
                let [program, verb, host, ..] = &words[..] else { return None };
                let is_ours = Path::new(program).file_name()?.to_str()?.starts_with("myclaw")
                    && verb == "hook"
                    && host.parse::<Host>().is_ok();
                is_ours.then_some(Found { event, group_index, group, index, hook, words })
            })
        })
    })
}

/// What remains to do after installing, and what the host lets past hooks.
pub fn advice(host: Host) -> (&'static [&'static str], &'static [&'static str]) {
    match host {
        Host::Claude => (
            &["Trust the folder when Claude Code asks. It runs no hook until you do."],
            &[
                "Commands that you type yourself after `!`, and other hooks.",
                "Everything, once any settings file sets `disableAllHooks`.",
            ],
        ),
        Host::Codex => (
            &["Start Codex, type /hooks and trust the myclaw hooks. Until then Codex skips them, \
               and `codex exec` does so without a warning."],
            &[
                "Input that the agent types into a shell or REPL that is already running.",
                "Hosted tools, such as web search.",
                "A wish to leave the sandbox: no card shows it, and a grant allows it.",
            ],
        ),
        Host::Gemini => (
            &[
                "Trust the folder when Gemini CLI asks. It runs no hook until you do.",
                "A hook cannot skip Gemini CLI's own prompt. To be asked only once, start it with \
                 `--approval-mode yolo`. myclaw still gates every call.",
            ],
            &[
                "Commands that you type yourself after `!`, and other hooks.",
                "Everything, once its settings turn hooks off or list `myclaw` as disabled.",
            ],
        ),
    }
}
