//! What Claude Code's settings say about its sandbox and its own questions.

use std::path::{Path, PathBuf};

use serde_json::Value;
use wildmatch::WildMatch;

use super::Claude;
use crate::gateway::hook::install::{files_for, settings_in};
use crate::gateway::hook::tool_call::ToolCall;
use crate::home::user_home;
use crate::platform::Process;
use crate::policy::expand_home;

const MANAGED: &str = match cfg!(target_os = "macos") {
    true => "/Library/Application Support/ClaudeCode",
    false => "/etc/claude-code",
};

/// The settings of each file, from the weakest to the strongest.
pub(super) struct HostSettings(Vec<Value>);

/// The files that the user can change, from the weakest to the strongest.
pub(super) fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files = files_for(&Claude, folder);
    files.push(folder.join(".claude/settings.local.json"));
    files
}

/// The administrator's main file.
pub(super) fn managed_file() -> PathBuf {
    Path::new(MANAGED).join("managed-settings.json")
}

/// The administrator's files, from the weakest to the strongest.
pub(super) fn managed_files() -> Vec<PathBuf> {
    let parts = Path::new(MANAGED).join("managed-settings.d").read_dir().into_iter().flatten();
    let is_read = |name: &str| name.ends_with(".json") && !name.starts_with('.');
    let parts = parts.flatten().filter(|part| is_read(&part.file_name().to_string_lossy()));
    let mut files: Vec<_> = parts.map(|part| part.path()).collect();
    files.sort();
    files.insert(0, managed_file());
    files
}

impl HostSettings {
    pub(super) fn of(folder: &Path) -> Self {
        let mut all: Vec<_> = files(folder).iter().map(|file| settings_in(file)).collect();
        all.extend(from_command_line(folder));
        all.extend(managed_files().iter().map(|file| settings_in(file)));
        Self(all)
    }

    pub(super) fn strongest(&self, pointer: &str) -> Option<&Value> {
        self.0.iter().rev().find_map(|settings| settings.pointer(pointer))
    }

    /// The texts in a list, which the host joins from all files.
    pub(super) fn all<'a>(&'a self, pointer: &'a str) -> impl Iterator<Item = &'a str> {
        let lists = self.0.iter().filter_map(move |settings| settings.pointer(pointer)?.as_array());
        lists.flatten().filter_map(Value::as_str)
    }

    /// On Linux, without its two helpers, the host warns and runs commands with no sandbox.
    pub(super) fn is_sandboxed(&self) -> bool {
        self.strongest("/sandbox/enabled").is_some_and(|enabled| *enabled == true)
            && (cfg!(target_os = "macos")
                || ["bwrap", "socat"].iter().all(|helper| which::which(helper).is_ok()))
    }

    /// The setting that lets a sandboxed command write anywhere, if there is one. The host heeds
    /// only some files on this, and here any counts.
    pub(super) fn opens_files(&self) -> Option<&'static str> {
        let is_off = |settings: &Value| settings["sandbox"]["filesystem"]["disabled"] == true;
        let home = user_home().unwrap_or_default();
        let holds_home = |folder: &str| {
            let folder = folder.trim_end_matches('*');
            !folder.is_empty() && home.starts_with(expand_home(Path::new(folder), &home))
        };
        if self.0.iter().any(is_off) {
            return Some("sandbox.filesystem.disabled");
        }
        let is_wide = self.all("/sandbox/filesystem/allowWrite").any(holds_home);
        is_wide.then_some("sandbox.filesystem.allowWrite")
    }

    /// Whether the user may have asked for `command` to run outside the sandbox.
    pub(super) fn excludes(&self, command: &str) -> bool {
        let program_of =
            |pattern: &'_ str| pattern.split([' ', ':', '*']).next().map(str::to_owned);
        let mut programs = self.all("/sandbox/excludedCommands").filter_map(program_of);
        programs.any(|program| command.contains(&program))
    }

    /// Whether an `ask` rule matches. This only warns the person, so it need not be exact.
    pub(super) fn asks_about(&self, call: &ToolCall) -> bool {
        self.all("/permissions/ask").any(|rule| {
            let (tool, pattern) = rule.split_once('(').unwrap_or((rule, "*)"));
            let is_edit = tool == "Edit" && matches!(call.tool.as_str(), "Write" | "NotebookEdit");
            let is_server =
                tool.starts_with("mcp__") && call.tool.starts_with(&format!("{tool}__"));
            (is_edit || is_server || WildMatch::new(tool).matches(&call.tool))
                && matches_input(pattern.strip_suffix(')').unwrap_or(pattern), call)
        })
    }
}

/// What the host was given with `--settings`, which takes JSON or a file.
fn from_command_line(folder: &Path) -> Option<Value> {
    let host = Process::of(std::env::var("CLAUDE_PID").ok()?.parse().ok()?).ok()?;
    let arguments = host.arguments().ok()?;
    let given = arguments.windows(2).rev().find_map(|pair| match pair[0].as_str() {
        "--settings" => Some(pair[1].as_str()),
        _ => pair[1].strip_prefix("--settings="),
    })?;
    Some(serde_json::from_str(given).unwrap_or_else(|_| settings_in(&folder.join(given))))
}

fn matches_input(pattern: &str, call: &ToolCall) -> bool {
    if let Some(command) = call.command() {
        let start = pattern.strip_suffix(":*").or(pattern.strip_suffix(" *"));
        let whole = WildMatch::new(&start.map_or(pattern.to_owned(), |start| format!("{start} *")));
        let mut parts = command.split(['&', '|', ';', '\n']).map(str::trim);
        parts.any(|part| whole.matches(part) || Some(part) == start)
    } else if let Some(domain) = pattern.strip_prefix("domain:") {
        call.text("url").is_some_and(|url| WildMatch::new(&format!("*://{domain}*")).matches(url))
    } else {
        let end = pattern.trim_start_matches("./").trim_start_matches(['~', '/']);
        WildMatch::new(&format!("*{end}")).matches(call.text("file_path").unwrap_or_default())
    }
}
