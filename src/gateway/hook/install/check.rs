//! Finds the hooks that are installed, and what would keep them from working.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::entries::{self, Found};
use super::{Host, Scope, read, settings_file};
use crate::config::parse_span;

/// A settings file that names myclaw.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Installed {
    /// Whose it is.
    pub host: Host,
    /// The file.
    pub file: PathBuf,
    /// What is wrong, each with its next step. They are not escaped.
    pub problems: Vec<String>,
}

/// The hooks that hold for the user, and for an agent that starts in `folder`.
pub fn installed(folder: &Path) -> Vec<Installed> {
    let mut all = Vec::new();
    for host in [Host::Claude, Host::Codex, Host::Gemini] {
        let user = settings_file(host, Scope::User).ok();
        let project = settings_file(host, Scope::Project(folder)).ok();
        let local = (host == Host::Claude).then(|| folder.join(".claude/settings.local.json"));
        let mut files: Vec<_> = user.iter().cloned().chain(project).chain(local).collect();
        files.dedup();
        let switches: Vec<_> = files.iter().filter_map(|file| switched_off(host, file)).collect();
        for file in files {
            let flag = if Some(&file) == user.as_ref() { "" } else { " --project" };
            let mend = format!("run `myclaw hook install {host}{flag}`");
            let problems = match settings(&file) {
                Ok(settings) if entries::find(&settings).next().is_none() => continue,
                Ok(settings) => {
                    let faults = faults(host, &settings).into_iter();
                    let faults = faults.map(|fault| format!("{fault}: {mend}"));
                    let untrusted = user.as_deref().and_then(|user| untrusted(host, user, &file));
                    faults.chain(switches.iter().cloned()).chain(untrusted).collect()
                }
                Err(_) if !std::fs::read_to_string(&file).is_ok_and(|it| it.contains("myclaw")) => {
                    continue;
                }
                Err(error) => vec![format!("{error:#}, so no hook in it runs: correct the file")],
            };
            all.push(Installed { host, file, problems });
        }
    }
    all
}

fn settings(file: &Path) -> anyhow::Result<Value> {
    Ok(read(file)?.value()?)
}

fn faults(host: Host, settings: &Value) -> Vec<String> {
    let found: Vec<_> = entries::find(settings).collect();
    let mut faults = Vec::new();
    for (index, event) in entries::events(host).iter().enumerate() {
        match found.iter().find(|found| found.event == *event) {
            None => faults.push(format!("there is no hook for {event}")),
            Some(gate) if index == 0 => faults.extend(gate_faults(host, gate)),
            Some(_) => {}
        }
    }
    let missing =
        found.iter().map(|it| &it.words[0]).find(|program| which::which(program).is_err());
    faults.extend(missing.map(|program| format!("{program} is missing or cannot be run")));
    faults
}

fn gate_faults(host: Host, gate: &Found<'_>) -> Vec<String> {
    let deadline = gate.words.iter().skip_while(|word| *word != "--deadline").nth(1);
    let deadline = deadline.and_then(|it| parse_span(it).ok()).unwrap_or(host.default_deadline());
    let timeout = gate.hook["timeout"].as_u64().map(|it| it / entries::units_per_second(host));
    let timeout = timeout.unwrap_or(if host == Host::Gemini { 60 } else { 600 });
    let matches_all = matches!(gate.group["matcher"].as_str(), None | Some("" | "*" | ".*"));
    let fails_closed = gate.words.iter().any(|word| word == "||")
        || host != Host::Gemini && gate.hook["onFailure"] == "block";
    let faults = [
        (gate.words[2] != host.as_str(), "the hook answers as another host would be answered"),
        (!matches_all, "the hook's matcher lets some tools past"),
        (timeout <= deadline.0 / 1000, "the host can time the hook out, and then runs the call"),
        (!fails_closed, "a call runs unasked if the hook cannot start"),
    ];
    faults.into_iter().filter(|(holds, _)| *holds).map(|(_, fault)| fault.to_owned()).collect()
}

fn toml_at(file: &Path) -> Option<toml::Table> {
    std::fs::read_to_string(file).ok()?.parse().ok()
}

/// The setting in or beside `file` that turns the hooks off, if there is one.
fn switched_off(host: Host, file: &Path) -> Option<String> {
    let (file, key) = match host {
        Host::Claude => (settings(file).ok()?["disableAllHooks"] == true)
            .then(|| (file.to_owned(), "disableAllHooks"))?,
        Host::Codex => {
            let config = file.with_file_name("config.toml");
            let is_on = toml_at(&config)?.get("features")?.get("hooks")?.as_bool()?;
            (!is_on).then_some((config, "features.hooks"))?
        }
        Host::Gemini => {
            let switches = settings(file).ok()?["hooksConfig"].take();
            let is_listed =
                switches["disabled"].as_array().is_some_and(|it| it.contains(&"myclaw".into()));
            (switches["enabled"] == false || is_listed).then(|| (file.to_owned(), "hooksConfig"))?
        }
    };
    Some(format!("`{key}` in {} turns the hook off: remove that setting", file.display()))
}

/// Codex notes in the user's configuration each hook that they have trusted, by file and position.
fn untrusted(host: Host, user_file: &Path, file: &Path) -> Option<String> {
    let settings = settings(file).ok().filter(|_| host == Host::Codex)?;
    let gate = entries::find(&settings).find(|found| found.event == "PreToolUse")?;
    let key = format!("{}:pre_tool_use:{}:{}", file.display(), gate.group_index, gate.index);
    let config = toml_at(&user_file.with_file_name("config.toml")).unwrap_or_default();
    let state = config.get("hooks").and_then(|hooks| hooks.get("state")?.get(&key));
    let is_trusted = state.is_some_and(|state| {
        state.get("trusted_hash").is_some() && state.get("enabled") != Some(&false.into())
    });
    (!is_trusted)
        .then(|| "Codex skips the hook until you trust it: type /hooks in Codex".to_owned())
}
