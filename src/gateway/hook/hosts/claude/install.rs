//! Claude Code's hooks and its shell prefix.
//!
//! The host takes one file name as its prefix, and also starts hooks and MCP servers through it.
//! So the prefix is a small script, which sends only the agent's commands to myclaw.

use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Claude;
use super::frame::{MARKER, PREFIX_VARIABLE, PROOF_VARIABLE};
use super::settings::{self, HostSettings};
use crate::approval::Host;
use crate::gateway::hook::install::{
    Advice, Document, FileChange, Installed, Installer, JsonHooks, Scope, folder_variable,
    read_text, reinstall, settings_in, unfit_for_all,
};
use crate::gateway::hook::wrapper::quote;
use crate::home::user_home;

const HOOKS: JsonHooks = JsonHooks {
    host: Host::Claude,
    matcher: "*",
    units_per_second: 1,
    default_timeout_seconds: 600,
    status_key: "statusMessage",
    can_block_on_failure: true,
};

const SCRIPT_NAME: &str = "myclaw-shell";
const PREFIX_PATH: [&str; 2] = ["env", PREFIX_VARIABLE];
/// The line of the script that remembers the user's own prefix begins like this.
const OWN_PREFIX_LINE: &str = "# Your own prefix: ";

/// The prefix that the user had before, which still runs around everything.
#[derive(Serialize, Deserialize)]
struct OwnPrefix {
    command: String,
    /// It was in the settings file that now names the script, and goes back there.
    was_replaced: bool,
}

fn is_ours(prefix: &str) -> bool {
    Path::new(prefix).ends_with(SCRIPT_NAME)
}

fn prefix_in(settings: &Value) -> Option<&str> {
    settings["env"][PREFIX_VARIABLE].as_str()
}

/// The user's prefix in `file`, or behind the script that it names.
fn own_prefix(file: &Path) -> Option<OwnPrefix> {
    match prefix_in(&settings_in(file))? {
        script if is_ours(script) => {
            let script = read_text(Path::new(script)).ok()??;
            let line = script.lines().find_map(|line| line.strip_prefix(OWN_PREFIX_LINE))?;
            serde_json::from_str(line).ok()
        }
        "" => None,
        command => Some(OwnPrefix { command: command.to_owned(), was_replaced: true }),
    }
}

fn script(program: &str, own: Option<&OwnPrefix>) -> anyhow::Result<String> {
    let wrapper = format!("{} hook shell claude --", quote(program));
    let (memory, run_command, run_other) = match own {
        None => (String::new(), format!(r#"exec {wrapper} "$1""#), "/bin/sh -c".to_owned()),
        Some(own) => {
            // The host splits a prefix before its last option.
            let outer = match own.command.rfind(" -") {
                Some(at) => format!("{}{}", quote(&own.command[..at]), &own.command[at..]),
                None => quote(&own.command),
            };
            let quoted = r#"quoted=$(printf %s "$1" | sed "s/'/'\\\\''/g")"#;
            (
                format!("{OWN_PREFIX_LINE}{}\n", serde_json::to_string(own)?),
                format!("{quoted}\n    exec {outer} {}\" '$quoted'\"", quote(&wrapper)),
                outer,
            )
        }
    };
    Ok(format!(
        r#"#!/bin/sh
# Claude Code's shell prefix. `myclaw hook install claude` writes it, and `uninstall` removes it.
{memory}case $1 in
*' && pwd -P >| '* | *"'{MARKER}"*)
    {run_command}
    ;;
esac
# A hook or an MCP server.
export {PROOF_VARIABLE}="$0"
exec {run_other} "$1"
"#
    ))
}

fn set_prefix(document: &mut Document, prefix: &str) -> Option<()> {
    match document.value().get("env") {
        None => document.append(&[], Some("env"), &json!({ PREFIX_VARIABLE: prefix })),
        Some(env) if env.get(PREFIX_VARIABLE).is_none() => {
            document.append(&["env"], Some(PREFIX_VARIABLE), &json!(prefix))
        }
        Some(_) => document.replace(&PREFIX_PATH, prefix),
    }
}

impl Installer for Claude {
    fn settings_file(&self, scope: Scope<'_>) -> anyhow::Result<PathBuf> {
        let folder = match (scope, folder_variable(Host::Claude.facts().folder_variable)) {
            (Scope::Project(project), _) => project.join(".claude"),
            (Scope::User, Some(folder)) => folder,
            (Scope::User, None) => user_home()?.join(".claude"),
        };
        Ok(folder.join("settings.json"))
    }

    fn install(&self, file: &Path, program: &str) -> anyhow::Result<Vec<FileChange>> {
        let path = std::path::absolute(file.with_file_name(SCRIPT_NAME))?;
        let prefix = path.to_str().filter(|path| !path.contains(" -"));
        let prefix = prefix.context("Claude Code cannot start a shell prefix from that folder")?;
        let inherited = || {
            let users = self.settings_file(Scope::User).ok().and_then(|users| own_prefix(&users));
            let command = users.map(|own| own.command).or(std::env::var(PREFIX_VARIABLE).ok());
            let command = command.filter(|command| !command.is_empty() && !is_ours(command))?;
            Some(OwnPrefix { command, was_replaced: false })
        };
        // The prefix of whoever installs is not one for every user.
        let inherited = inherited().filter(|_| file != settings::managed_file());
        let script = script(program, own_prefix(file).or(inherited).as_ref())?;
        let settings = JsonHooks::edit(file, |document| {
            HOOKS.add(document, program)?;
            set_prefix(document, prefix).context("its `env` is not an object")
        })?;
        Ok(vec![FileChange::to(&path, Some(script))?, settings])
    }

    fn uninstall(&self, file: &Path) -> anyhow::Result<Vec<FileChange>> {
        let replaced = own_prefix(file).filter(|own| own.was_replaced);
        let settings = JsonHooks::edit(file, |document| {
            let settings = document.value();
            if prefix_in(&settings).is_some_and(is_ours) {
                let is_alone = settings["env"].as_object().is_some_and(|env| env.len() == 1);
                let restored = match replaced {
                    Some(own) => document.replace(&PREFIX_PATH, &own.command),
                    None => document.remove(&PREFIX_PATH[..if is_alone { 1 } else { 2 }]),
                };
                restored.context("its `env` cannot be edited")?;
            }
            JsonHooks::remove(document)
        })?;
        Ok(vec![settings, FileChange::to(&file.with_file_name(SCRIPT_NAME), None)?])
    }

    fn check(&self, folder: &Path) -> Vec<Installed> {
        let managed = settings::managed_files();
        let files = [settings::files(folder), managed.clone()].concat();
        let in_force = HostSettings::of(folder);
        let mut all = HOOKS.check(&files);
        let is_managed = all.iter().any(|found| managed.contains(&found.file));
        let keeps_out = |file: &&PathBuf| {
            // The host takes a value that it cannot read for `true`.
            !matches!(settings_in(file)["allowManagedHooksOnly"], Value::Null | Value::Bool(false))
        };
        let sets_it = |file: &&PathBuf| settings_in(file).get("allowManagedHooksOnly").is_some();
        let ban = managed.iter().rfind(sets_it).filter(keeps_out).filter(|_| !is_managed);
        for Installed { file, problems, notes, .. } in &mut all {
            let is_administrators = managed.contains(file);
            if is_administrators {
                let settings = settings_in(file);
                let program = JsonHooks::find(&settings).next().map(|hook| hook.words[0].clone());
                notes.extend(program.and_then(|program| unfit_for_all(program.as_ref())));
            } else if is_managed {
                notes.push(format!(
                    "your administrator has installed myclaw's hooks, so those in {} are not \
                     needed: `myclaw hook uninstall claude` removes yours",
                    file.display()
                ));
            }
            problems.extend(ban.map(|ban| {
                format!(
                    "`allowManagedHooksOnly` in {} turns the hook off: have your administrator \
                     run `sudo myclaw hook install claude --managed`",
                    ban.display()
                )
            }));
            // Only the administrator's settings can turn the administrator's hooks off.
            let switches = if is_administrators { &managed } else { &files };
            let switches =
                switches.iter().filter(|file| settings_in(file)["disableAllHooks"] == true);
            problems.extend(switches.map(|file| {
                format!("`disableAllHooks` in {} turns the hook off: remove it", file.display())
            }));
            let has_ours = |file: &Path| prefix_in(&settings_in(file)).map(is_ours);
            let prefix = in_force.strongest(&format!("/env/{PREFIX_VARIABLE}"));
            let mend = reinstall(Host::Claude, file);
            match prefix.and_then(Value::as_str).filter(|prefix| is_ours(prefix)) {
                Some(script) if which::which(script).is_err() => {
                    problems.push(format!("{script} is missing, so no command can run: {mend}"));
                }
                Some(_) => {}
                None if has_ours(file) == Some(true) => problems.push(format!(
                    "other settings replace {PREFIX_VARIABLE}, so commands are not confined: \
                     run `myclaw hook install claude --project`, or remove that setting"
                )),
                None => problems.push(format!("commands are not confined: {mend}")),
            }
            if let Some(key) = in_force.opens_files().filter(|_| in_force.is_sandboxed()) {
                problems.push(format!(
                    "with `{key}` its sandbox leaves your files open, and myclaw cannot confine a \
                     command inside it: remove that setting, or turn `sandbox.enabled` off"
                ));
            } else if in_force.is_sandboxed() {
                notes.push(
                    "its own sandbox is on and holds commands, so myclaw's confinement stands back"
                        .to_owned(),
                );
            }
            let rules: Vec<_> = in_force.all("/permissions/ask").collect();
            if !rules.is_empty() {
                notes.push(format!(
                    "you are asked twice about {}: take the rule out of `permissions.ask` to \
                     answer only the card",
                    rules.join(", ")
                ));
            }
        }
        all
    }

    fn managed_file(&self) -> Option<PathBuf> {
        Some(settings::managed_file())
    }

    fn advice(&self) -> Advice {
        Advice {
            steps: &[
                "Restart Claude Code, and trust the folder when it asks. It runs no hook until \
                      you do.",
            ],
            gaps: &[
                "Other hooks.",
                "File tools and MCP calls under `--bare` or `--safe-mode`, or once any settings \
                 file sets `disableAllHooks`. Commands are still gated there, and managed hooks \
                 hold under the last two.",
            ],
        }
    }
}
