//! opencode. It has plugins and no hooks, so a small plugin sends the events. The plugin also makes
//! a script the host's shell, which hands the agent's commands to the wrapper.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::{Adapter, Answer, Prompting, Route, Runner};
use crate::approval::{Host, Outcome};
use crate::gateway::hook::event::{HookEvent, Moment};
use crate::gateway::hook::install::{
    Advice, FileChange, Installed, Installer, Scope, files_for, folder_variable, read_text,
    reinstall, settings_in,
};
use crate::gateway::hook::tool_call::{BOOKKEEPING, ToolCall, join_as_text};
use crate::gateway::hook::wrapper::quote;
use crate::home::user_home;
use crate::policy::Dialect;
use crate::protocol::OpenCall;

const PLUGIN: &str = include_str!("plugin.js");

/// Tools that change nothing outside the host. A subagent's calls reach the hook one by one.
#[rustfmt::skip]
const BOOKKEEPING_TOOLS: &[&str] = &[
    "invalid", "list_mcp_resource_templates", "list_mcp_resources", "lsp", "plan_enter",
    "plan_exit", "question", "read_mcp_resource", "skill", "task", "todowrite",
];

/// The host's names for arguments, and Claude Code's.
const KEYS: [(&str, &str); 6] = [
    ("filePath", "file_path"),
    ("oldString", "old_string"),
    ("newString", "new_string"),
    ("replaceAll", "replace_all"),
    ("patchText", "command"),
    ("include", "glob"),
];

pub(super) struct Opencode;

impl Adapter for Opencode {
    fn events(&self) -> &'static [(&'static str, Moment)] {
        &[
            ("tool.execute.before", Moment::Before),
            ("permission.asked", Moment::Question),
            ("tool.execute.after", Moment::After),
            ("chat.message", Moment::TurnStart),
            ("session.idle", Moment::TurnEnd),
        ]
    }

    fn translate(&self, call: &mut ToolCall, _event: &HookEvent) -> anyhow::Result<()> {
        let judged_as = match call.tool.as_str() {
            "bash" => "Bash",
            "write" => "Write",
            "edit" => "Edit",
            "read" => "Read",
            "grep" => "Grep",
            "glob" => "Glob",
            "webfetch" => "WebFetch",
            "websearch" => "WebSearch",
            "apply_patch" => "apply_patch",
            tool if BOOKKEEPING_TOOLS.contains(&tool) => BOOKKEEPING,
            _ => return Ok(()),
        };
        call.judged_as = judged_as.to_owned();
        let fields = call.input.as_object_mut().context("the tool's input is not an object")?;
        for (theirs, ours) in KEYS {
            // The host would ignore it, so the policy must not go by it.
            ensure!(
                !fields.contains_key(ours) || ours == "command" && judged_as != "apply_patch",
                "this tool has no argument `{ours}`"
            );
            if let Some(value) = fields.shift_remove(theirs).filter(|_| judged_as != "Bash") {
                fields.insert(ours.into(), value);
            }
        }
        for key in ["file_path", "path"] {
            if let Some(path) = call.text(key).filter(|path| !path.starts_with('/')) {
                call.input[key] = json!(join_as_text(&call.cwd, path));
            }
        }
        match judged_as {
            "Bash" => {
                call.description = call.take_text("description");
                let folder = call.take_text("workdir").unwrap_or_default();
                call.cwd = join_as_text(&call.cwd, &folder);
            }
            "Grep" => call.input["output_mode"] = json!("content"),
            // The host drops `..` without looking at the disk, so a link could make the card wrong.
            "apply_patch" => ensure!(
                !(call.text("command").unwrap_or_default().lines())
                    .any(|line| line.starts_with("***") && line.contains("/../")),
                "a path in the patch has `..` inside it: give the file's absolute path"
            ),
            _ => {}
        }
        Ok(())
    }

    fn runner(&self, _call: &ToolCall, _event: &HookEvent, _started_in: &Path) -> Runner {
        // The plugin sets this while the host's shell is its script.
        let (route, shell) = match folder_variable("MYCLAW_SHELL_PREFIX") {
            Some(_) => (Route::Wrapper, Dialect::Bash),
            None => (Route::Direct, Dialect::Any),
        };
        Runner { route, shell, leaves_sandbox: false, asks_too: false }
    }

    fn may_rewrite(&self) -> bool {
        false
    }

    fn prompting(&self, _call: &ToolCall, event: &HookEvent) -> Prompting {
        Prompting::Race { takes_grant: event.permission_mode.as_deref() == Some("default") }
    }

    fn reply(
        &self,
        _moment: Moment,
        _event: &HookEvent,
        answer: &Answer,
    ) -> anyhow::Result<Option<Value>> {
        Ok(match answer {
            Answer::Abstain | Answer::Confine => None,
            Answer::Allow { token, .. } => Some(json!({ "decision": "allow", "token": token })),
            Answer::Deny { reason, ends_turn } => {
                Some(json!({ "decision": "deny", "reason": reason, "ends_turn": ends_turn }))
            }
        })
    }

    fn outcome(&self, event: &HookEvent) -> Outcome {
        let response = event.response();
        let is_refused = |error: &str| {
            ["The user has specified a rule", "The user rejected permission"]
                .iter()
                .any(|start| error.starts_with(start))
        };
        match (response["error"].as_str(), response["exit"].as_i64()) {
            (Some(error), _) if is_refused(error) => Outcome::NotRun,
            (None, None | Some(0)) => Outcome::Ok,
            _ => Outcome::Failed,
        }
    }

    /// The plugin reports a call that the host refuses as it happens.
    fn never_ran(&self, _call: &OpenCall, _turn_end: &HookEvent) -> bool {
        false
    }
}

/// The host tells the model the name of its shell.
fn script_beside(plugin: &Path) -> PathBuf {
    plugin.with_file_name("myclaw-bash")
}

fn script(program: &str) -> String {
    format!(
        r#"#!/bin/sh
# opencode's shell. `myclaw hook install opencode` writes it, and `uninstall` removes it.
session=$MYCLAW_AGENT_SESSION token=$MYCLAW_TOKEN own=${{MYCLAW_OWN_SHELL:-${{SHELL:-/bin/sh}}}}
unset MYCLAW_AGENT_SESSION MYCLAW_TOKEN MYCLAW_OWN_SHELL
# What you type yourself goes to your own shell.
[ -n "$session" ] || exec "$own" "$@"
exec {} hook shell opencode --session="$session" ${{token:+"--token=$token"}} -- "$2"
"#,
        quote(program)
    )
}

/// Whether any permission in `rules` is `ask`.
fn asks(rules: &Value) -> bool {
    *rules == "ask" || rules.as_object().is_some_and(|rules| rules.values().any(asks))
}

impl Installer for Opencode {
    fn settings_file(&self, scope: Scope<'_>) -> anyhow::Result<PathBuf> {
        let folder = match (scope, folder_variable(Host::Opencode.facts().folder_variable)) {
            (Scope::Project(project), _) => project.join(".opencode"),
            (Scope::User, Some(config)) => config.join("opencode"),
            (Scope::User, None) => user_home()?.join(".config/opencode"),
        };
        Ok(folder.join("plugins/myclaw.js"))
    }

    fn install(&self, file: &Path, program: &str) -> anyhow::Result<Vec<FileChange>> {
        let shell = std::path::absolute(script_beside(file))?;
        let plugin = (PLUGIN.replace("__SHELL__", &serde_json::to_string(&shell)?))
            .replace("__PROGRAM__", &serde_json::to_string(program)?);
        Ok(vec![
            FileChange::to(&shell, Some(script(program)))?,
            FileChange::to(file, Some(plugin))?,
        ])
    }

    fn uninstall(&self, file: &Path) -> anyhow::Result<Vec<FileChange>> {
        Ok(vec![FileChange::to(file, None)?, FileChange::to(&script_beside(file), None)?])
    }

    fn check(&self, folder: &Path) -> Vec<Installed> {
        let check = |file: PathBuf| {
            let plugin = read_text(&file).ok()??;
            let line = plugin.lines().find_map(|line| line.strip_prefix("const PROGRAM = "));
            let program: String = line
                .and_then(|line| serde_json::from_str(line.strip_suffix(';')?).ok())
                .unwrap_or_default();
            let changes = self.install(&file, &program).unwrap_or_default();
            let fault = if changes.iter().any(|change| change.before != change.after) {
                Some("the plugin or its shell script is changed or out of date".to_owned())
            } else {
                which::which(&program)
                    .err()
                    .map(|_| format!("{program} is missing or cannot be run"))
            };
            let mend = reinstall(Host::Opencode, &file);
            let folders = file.ancestors().nth(2).into_iter().chain([folder]);
            let configs = folders.flat_map(|folder| {
                ["opencode.json", "opencode.jsonc"].map(|name| folder.join(name))
            });
            let notes = configs.filter(|config| asks(&settings_in(config)["permission"])).map(|config| {
                format!(
                    "you are asked twice where `permission` in {} says `ask`: make that `allow`",
                    config.display()
                )
            });
            Some(Installed {
                host: Host::Opencode,
                problems: Vec::from_iter(fault.map(|fault| format!("{fault}: {mend}"))),
                step_missing: None,
                notes: notes.collect(),
                file,
            })
        };
        files_for(self, folder).into_iter().filter_map(check).collect()
    }

    fn advice(&self) -> Advice {
        Advice {
            steps: &["Restart opencode."],
            gaps: &[
                "Commands that you type yourself after `!`, other plugins, formatters and language \
                 servers.",
                "Everything under `opencode --pure`.",
            ],
        }
    }
}
