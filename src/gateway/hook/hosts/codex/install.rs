//! Codex's hooks.

use std::path::{Path, PathBuf};

use super::Codex;
use crate::approval::Host;
use crate::gateway::hook::hosts::rivals;
use crate::gateway::hook::install::{
    Advice, FileChange, Installed, Installer, JsonHooks, Scope, files_for, folder_variable,
    settings_in,
};
use crate::home::user_home;

const HOOKS: JsonHooks = JsonHooks {
    host: Host::Codex,
    matcher: "*",
    units_per_second: 1,
    default_timeout_seconds: 600,
    status_key: "statusMessage",
    can_block_on_failure: true,
};

/// The `config.toml` beside `file`, and what it holds.
fn config_beside(file: &Path) -> (PathBuf, toml::Table) {
    let path = file.with_file_name("config.toml");
    let table = std::fs::read_to_string(&path).ok().and_then(|text| text.parse().ok());
    (path, table.unwrap_or_default())
}

fn switched_off(file: &Path) -> Option<String> {
    let (path, config) = config_beside(file);
    let is_on = config.get("features")?.get("hooks")?.as_bool()?;
    (!is_on)
        .then(|| format!("`features.hooks` in {} turns the hook off: remove it", path.display()))
}

/// Codex notes in the user's configuration each hook that they have trusted, by file and position.
fn untrusted(file: &Path) -> Option<String> {
    let settings = settings_in(file);
    let gate = JsonHooks::find(&settings).find(|found| found.event == "PreToolUse")?;
    let key = format!("{}:pre_tool_use:{}:{}", file.display(), gate.group_index, gate.index);
    let (_, config) = config_beside(&Codex.settings_file(Scope::User).ok()?);
    let state = config.get("hooks").and_then(|hooks| hooks.get("state")?.get(&key));
    let is_trusted = state.is_some_and(|state| {
        state.get("trusted_hash").is_some() && state.get("enabled") != Some(&false.into())
    });
    (!is_trusted)
        .then(|| "Codex skips the hook until you trust it: type /hooks in Codex".to_owned())
}

/// The file of another hook for commands. Of several rewrites, Codex takes the one that ends last.
pub(super) fn other_hook(folder: &Path) -> Option<PathBuf> {
    let top = crate::git::work_tree_of(folder).unwrap_or(folder);
    let folders = folder.ancestors().take_while(|above| above.starts_with(top));
    let files = folders.flat_map(|folder| files_for(&Codex, folder));
    let hooks_in = |file: PathBuf| {
        let (beside, config) = config_beside(&file);
        let config = serde_json::to_value(config).unwrap_or_default();
        let both = [(settings_in(&file), file), (config, beside)].into_iter();
        both.flat_map(|(settings, file)| {
            rivals::shell_hooks(&file, &settings, "PreToolUse", &["Bash"])
        })
    };
    let mut hooks = files.chain(["/etc/codex/hooks.json".into()]).flat_map(hooks_in);
    hooks.find(|hook| !hook.is_ours).map(|hook| hook.file)
}

impl Installer for Codex {
    fn settings_file(&self, scope: Scope<'_>) -> anyhow::Result<PathBuf> {
        let folder = match (scope, folder_variable(Host::Codex.facts().folder_variable)) {
            (Scope::Project(project), _) => project.join(".codex"),
            (Scope::User, Some(folder)) => folder,
            (Scope::User, None) => user_home()?.join(".codex"),
        };
        Ok(folder.join("hooks.json"))
    }

    fn install(&self, file: &Path, program: &str) -> anyhow::Result<Vec<FileChange>> {
        Ok(vec![JsonHooks::edit(file, |document| HOOKS.add(document, program))?])
    }

    fn uninstall(&self, file: &Path) -> anyhow::Result<Vec<FileChange>> {
        Ok(vec![JsonHooks::edit(file, JsonHooks::remove)?])
    }

    fn check(&self, folder: &Path) -> Vec<Installed> {
        let files = files_for(self, folder);
        let mut all = HOOKS.check(&files);
        for Installed { file, problems, step_missing, notes, .. } in &mut all {
            problems.extend(files.iter().filter_map(|file| switched_off(file)));
            *step_missing = untrusted(file);
            notes.push(
                "its own sandbox holds commands; myclaw confines them only where that is off"
                    .to_owned(),
            );
            let mend = "that matters only with the sandbox off, and removing the hook mends it";
            notes.extend(other_hook(folder).map(|file| rivals::problem(&file, mend)));
        }
        all
    }

    fn advice(&self) -> Advice {
        Advice {
            steps: &[
                "Start Codex, type /hooks and trust the myclaw hooks. Until then Codex skips \
                      them, and `codex exec` does so without a warning.",
            ],
            gaps: &[
                "Input that the agent types into a shell or REPL that is already running.",
                "Hosted tools, such as web search.",
                "A way out of the sandbox for a command that an `allow` rule of yours matches.",
            ],
        }
    }
}
