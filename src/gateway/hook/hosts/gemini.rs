//! Gemini CLI. It has tools of its own and no ids, and its commands are rewritten to run confined.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::{Value, json};

use super::{Adapter, Answer, Route, Runner, rivals};
use crate::approval::{Host, Millis, Outcome};
use crate::gateway::hook::event::{HookEvent, Moment};
use crate::gateway::hook::install::{
    Advice, FileChange, Installed, Installer, JsonHooks, Scope, files_for, folder_variable,
    settings_in,
};
use crate::gateway::hook::tool_call::{BOOKKEEPING, ToolCall, join_as_text};
use crate::gateway::hook::wrapper::rewrite;
use crate::home::user_home;
use crate::policy::Dialect;
use crate::protocol::OpenCall;

const HOOKS: JsonHooks = JsonHooks {
    host: Host::Gemini,
    matcher: ".*",
    units_per_second: 1000,
    default_timeout_seconds: 60,
    status_key: "name",
    can_block_on_failure: false,
};

const MANAGED: &str = "/etc/gemini-cli/settings.json";

/// Tools that change nothing outside the host. A subagent's calls reach the hook one by one.
#[rustfmt::skip]
const BOOKKEEPING_TOOLS: &[&str] = &[
    "activate_skill", "ask_user", "complete_task", "enter_plan_mode", "exit_plan_mode",
    "get_internal_docs", "invoke_agent", "list_background_processes", "list_mcp_resources",
    "read_background_output", "tracker_add_dependency", "tracker_create_task", "tracker_get_task",
    "tracker_list_tasks", "tracker_update_task", "tracker_visualize", "update_topic", "write_todos",
];

pub(super) struct Gemini;

impl Adapter for Gemini {
    fn events(&self) -> &'static [(&'static str, Moment)] {
        &[
            ("BeforeTool", Moment::Before),
            ("AfterTool", Moment::After),
            ("BeforeAgent", Moment::TurnStart),
            ("AfterAgent", Moment::TurnEnd),
        ]
    }

    fn default_deadline(&self) -> Millis {
        Millis::seconds(45)
    }

    fn translate(&self, call: &mut ToolCall, event: &HookEvent) -> anyhow::Result<()> {
        translate(call, event)
    }

    fn runner(&self, call: &ToolCall, _event: &HookEvent, started_in: &Path) -> Runner {
        let route = match is_sandboxed(started_in) {
            true => Route::Sandbox,
            false if later_hook(started_in).is_some() => Route::Direct,
            false => Route::Rewrite,
        };
        let leaves_sandbox = call.input["additional_permissions"].is_object();
        Runner { route, shell: Dialect::Bash, leaves_sandbox, asks_too: false }
    }

    fn reply(
        &self,
        _moment: Moment,
        event: &HookEvent,
        answer: &Answer,
    ) -> anyhow::Result<Option<Value>> {
        let mut reply = match answer {
            Answer::Abstain => return Ok(None),
            Answer::Confine => json!({}),
            Answer::Allow { reason, .. } => json!({ "decision": "allow", "reason": reason }),
            Answer::Deny { reason, ends_turn: false } => {
                json!({ "decision": "deny", "reason": reason })
            }
            Answer::Deny { reason, ends_turn: true } => json!({
                "decision": "deny", "reason": reason, "continue": false, "stopReason": reason,
            }),
        };
        if let Some(command) = rewrite(Host::Gemini, event, answer)? {
            let mut input = event.tool_input.clone();
            input["command"] = json!(command);
            reply["hookSpecificOutput"] =
                json!({ "hookEventName": "BeforeTool", "tool_input": input });
        }
        Ok(Some(reply))
    }

    fn outcome(&self, event: &HookEvent) -> Outcome {
        let response = event.response();
        let has_status = event.tool_name == "run_shell_command"
            && response["llmContent"].as_str().is_some_and(|said| said.contains("\nExit Code: "));
        if has_status || !response["error"].is_null() { Outcome::Failed } else { Outcome::Ok }
    }

    /// Only a call that the host refuses is sure to get no after-event, and a cancelled one may
    /// look the same.
    fn never_ran(&self, _call: &OpenCall, _turn_end: &HookEvent) -> bool {
        false
    }
}

/// Whether the host puts each tool into a sandbox of its own.
fn is_sandboxed(folder: &Path) -> bool {
    let files = files_for(&Gemini, folder);
    let setting = |file: &PathBuf| settings_in(file)["security"]["toolSandboxing"].as_bool();
    files.iter().rev().find_map(setting) == Some(true)
}

/// The file of a hook that comes after myclaw's. Of several rewrites, the host takes the last in the
/// order of its settings, which end with the administrator's and the extensions'.
fn later_hook(folder: &Path) -> Option<PathBuf> {
    let mut files = files_for(&Gemini, folder);
    let extensions = files.iter().flat_map(|file| file.with_file_name("extensions").read_dir());
    let extensions = extensions.flatten().flatten().map(|it| it.path().join("hooks/hooks.json"));
    let managed = folder_variable("GEMINI_CLI_SYSTEM_SETTINGS_PATH").unwrap_or(MANAGED.into());
    files.extend([managed].into_iter().chain(extensions).collect::<Vec<_>>());
    let hooks_in = |file: &PathBuf| {
        rivals::shell_hooks(file, &settings_in(file), "BeforeTool", &["run_shell_command"])
    };
    let hooks: Vec<_> = files.iter().flat_map(hooks_in).collect();
    // The host runs a hook that two files name only in its first place.
    let first = hooks.iter().position(|hook| hook.is_ours).unwrap_or(0);
    hooks.into_iter().skip(first).find(|hook| !hook.is_ours).map(|hook| hook.file)
}

impl Installer for Gemini {
    fn settings_file(&self, scope: Scope<'_>) -> anyhow::Result<PathBuf> {
        let folder = match scope {
            Scope::Project(project) => project.to_owned(),
            Scope::User => {
                folder_variable(Host::Gemini.facts().folder_variable).map_or_else(user_home, Ok)?
            }
        };
        Ok(folder.join(".gemini/settings.json"))
    }

    fn install(&self, file: &Path, program: &str) -> anyhow::Result<Vec<FileChange>> {
        Ok(vec![JsonHooks::edit(file, |document| HOOKS.add(document, program))?])
    }

    fn uninstall(&self, file: &Path) -> anyhow::Result<Vec<FileChange>> {
        Ok(vec![JsonHooks::edit(file, JsonHooks::remove)?])
    }

    fn check(&self, folder: &Path) -> Vec<Installed> {
        let files = files_for(self, folder);
        let switched_off = |file: &PathBuf| {
            let switches = settings_in(file)["hooksConfig"].take();
            let mut disabled = switches["disabled"].as_array().into_iter().flatten();
            let is_listed =
                disabled.any(|name| name.as_str().is_some_and(|name| name.starts_with("myclaw")));
            (switches["enabled"] == false || is_listed).then(|| {
                format!("`hooksConfig` in {} turns the hook off: remove it", file.display())
            })
        };
        let mut all = HOOKS.check(&files);
        for Installed { problems, notes, .. } in &mut all {
            problems.extend(files.iter().filter_map(switched_off));
            let mend = "remove it, or move it before myclaw's in the settings";
            let rival = later_hook(folder).filter(|_| !is_sandboxed(folder));
            problems.extend(rival.map(|file| rivals::problem(&file, mend)));
            notes.push(
                "you are asked twice, unless you start it with `--approval-mode yolo`".to_owned(),
            );
        }
        all
    }

    fn advice(&self) -> Advice {
        Advice {
            steps: &[
                "Trust the folder when Gemini CLI asks. It runs no hook until you do.",
                "A hook cannot skip Gemini CLI's own prompt. To be asked only once, start it with \
                 `--approval-mode yolo`. myclaw still gates every call.",
            ],
            gaps: &[
                "Commands that you type yourself after `!`, and other hooks.",
                "Everything, once its settings turn hooks off or list myclaw's as disabled.",
            ],
        }
    }
}

fn translate(call: &mut ToolCall, event: &HookEvent) -> anyhow::Result<()> {
    let folder = |call: &ToolCall| locate(call.text("dir_path").unwrap_or("."), &call.cwd);
    let judged_as = match event.tool_name.as_str() {
        "run_shell_command" => {
            call.cwd = folder(call)?;
            call.take_text("dir_path");
            call.description = call.take_text("description");
            "Bash"
        }
        "write_file" => locate_file(call).map(|()| "Write")?,
        "read_file" => locate_file(call).map(|()| "Read")?,
        "replace" => {
            call.description = call.take_text("instruction");
            locate_file(call).map(|()| "Edit")?
        }
        "grep_search" | "search_file_content" => {
            let glob = call.text("include_pattern").or(call.text("include"));
            let pattern = call.text("pattern");
            let path = folder(call)?;
            let mode =
                if call.input["names_only"] == true { "files_with_matches" } else { "content" };
            call.equivalent = Some(json!({
                "path": path, "glob": glob, "pattern": pattern, "output_mode": mode,
                "no_ignore": call.input["no_ignore"] == true,
            }));
            "Grep"
        }
        "read_many_files" => {
            let patterns = call.input["include"].as_array().into_iter().flatten();
            let reads =
                patterns.map(|pattern| many_files(pattern.as_str().unwrap_or("**"), &call.cwd));
            call.equivalent = Some(reads.collect::<anyhow::Result<_>>()?);
            "Grep"
        }
        "web_fetch" => {
            // The host fetches every word of the prompt that has a scheme.
            let words = call.text("prompt").unwrap_or_default().split_whitespace();
            let urls = words.filter(|word| word.contains("://")).chain(call.text("url"));
            call.equivalent = Some(urls.map(|url| json!({ "url": url })).collect());
            "WebFetch"
        }
        "glob" => "Glob",
        "list_directory" => "LS",
        "google_web_search" => "WebSearch",
        name if BOOKKEEPING_TOOLS.contains(&name) => BOOKKEEPING,
        name => name,
    };
    call.judged_as = judged_as.to_owned();
    Ok(())
}

/// A search that reads what `pattern` matches: the folder before its first wildcard, and the rest.
fn many_files(pattern: &str, cwd: &Path) -> anyhow::Result<Value> {
    let (folder, glob) = match pattern.find(['*', '?', '[', '{', '(']) {
        Some(wildcard) => pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |at| at + 1)),
        None => (pattern, ""),
    };
    let glob = Some(glob).filter(|glob| !glob.is_empty());
    Ok(json!({ "path": locate(folder, cwd)?, "glob": glob, "output_mode": "content" }))
}

fn locate_file(call: &mut ToolCall) -> anyhow::Result<()> {
    let Some(given) = call.text("file_path") else { return Ok(()) };
    let path = locate(given, &call.cwd)?;
    // The host would search the workspace for a file whose path ends like this, and edit that.
    let is_edit = call.text("old_string").is_some_and(|old| !old.is_empty());
    ensure!(
        !is_edit || given.starts_with('/') || path.exists(),
        "there is no file {}: give the file's absolute path",
        path.display()
    );
    call.input["file_path"] = json!(path);
    Ok(())
}

/// The path that the host makes of `given`. Spellings that it goes on to rewrite are refused, since
/// the card would be wrong.
fn locate(given: &str, cwd: &Path) -> anyhow::Result<PathBuf> {
    let path = join_as_text(cwd, given);
    let is_escape = |three: &[u8]| three[0] == b'%' && three[1..].iter().all(u8::is_ascii_hexdigit);
    let is_rewritten = given.contains('\0')
        || given.starts_with("file:")
        || given.starts_with('@') && !path.exists()
        || given.as_bytes().windows(3).any(is_escape);
    ensure!(
        !is_rewritten,
        "Gemini CLI would rewrite the path {given:?}: give an absolute path with no percent escapes"
    );
    Ok(path)
}
