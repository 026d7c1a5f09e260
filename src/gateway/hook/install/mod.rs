//! Puts the hook into a host's settings, takes it out again, and checks it.

mod check;
mod entries;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

pub use check::{Installed, installed};
pub use entries::advice;

use super::Host;
use super::jsonc::Document;
use crate::client::myclaw_program;
use crate::home::user_home;

const FILE_BYTES_MAX: u64 = 8 << 20;

/// Whose settings are meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope<'a> {
    /// The user's, which hold in every project.
    User,
    /// Those of the project in this folder.
    Project(&'a Path),
}

/// The file from which `host` reads its hooks.
pub fn settings_file(host: Host, scope: Scope<'_>) -> anyhow::Result<PathBuf> {
    let (variable, folder, name) = match host {
        Host::Claude => ("CLAUDE_CONFIG_DIR", ".claude", "settings.json"),
        Host::Codex => ("CODEX_HOME", ".codex", "hooks.json"),
        Host::Gemini => ("GEMINI_CLI_HOME", ".gemini", "settings.json"),
    };
    let moved = std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = match (scope, moved) {
        (Scope::Project(project), _) => project.join(folder),
        (Scope::User, None) => user_home()?.join(folder),
        (Scope::User, Some(home)) if host == Host::Gemini => home.join(folder),
        (Scope::User, Some(folder)) => folder,
    };
    Ok(folder.join(name))
}

/// Makes `file` run this program's hooks, and no older form of them. Says whether it changed.
pub fn install(host: Host, file: &Path) -> anyhow::Result<bool> {
    let wanted = entries::groups(host, &myclaw_program()?)?;
    edit(file, |document| {
        let settings = document.value().ok()?;
        let is_there = |(event, group): &(&str, Value)| {
            settings["hooks"][event].as_array().is_some_and(|groups| groups.contains(group))
        };
        if wanted.iter().all(is_there) && entries::find(&settings).count() == wanted.len() {
            return Some(());
        }
        remove_all(document)?;
        for (event, group) in &wanted {
            match document.value().ok()?.get("hooks") {
                None => document.append(&[], Some("hooks"), &json!({ *event: [group] }))?,
                Some(hooks) if hooks.get(event).is_none() => {
                    document.append(&["hooks"], Some(event), &json!([group]))?;
                }
                Some(_) => document.append(&["hooks", event], None, group)?,
            }
        }
        Some(())
    })
}

/// Takes myclaw's hooks out of `file`. Says whether it had any.
pub fn uninstall(file: &Path) -> anyhow::Result<bool> {
    edit(file, remove_all)
}

/// Removes each hook of myclaw's, with whatever held nothing else.
fn remove_all(document: &mut Document) -> Option<()> {
    loop {
        let settings = document.value().ok()?;
        let Some(found) = entries::find(&settings).next() else { return Some(()) };
        let (group, index) = (found.group_index.to_string(), found.index.to_string());
        let path = ["hooks", found.event, &group, "hooks", &index];
        let is_single = |list: &Value| list.as_array().is_some_and(|items| items.len() == 1);
        let depth = if !is_single(&found.group["hooks"]) {
            5
        } else if !is_single(&settings["hooks"][found.event]) {
            3
        } else if settings["hooks"].as_object()?.len() > 1 {
            2
        } else {
            1
        };
        document.remove(&path[..depth])?;
    }
}

/// The settings in `file`. One that is missing or blank holds none.
fn read(file: &Path) -> anyhow::Result<Document> {
    let text = match fs::metadata(file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => String::new(),
        found => {
            ensure!(found?.len() <= FILE_BYTES_MAX, "it is larger than 8 MiB");
            fs::read_to_string(file)?
        }
    };
    let is_blank = text.trim_start_matches('\u{feff}').trim().is_empty();
    let document = Document::new(if is_blank { "{}\n".to_owned() } else { text });
    let settings = document.value().context("it is not JSON")?;
    ensure!(settings.is_object(), "it is not a JSON object");
    ensure!(settings.get("hooks").is_none_or(Value::is_object), "its `hooks` is not an object");
    Ok(document)
}

fn edit(file: &Path, change: impl FnOnce(&mut Document) -> Option<()>) -> anyhow::Result<bool> {
    let unusable = || format!("{} was left as it is; correct it and try again", file.display());
    let mut document = read(file).with_context(unusable)?;
    let before = document.text().to_owned();
    change(&mut document)
        .filter(|()| Document::new(document.text().to_owned()).value().is_ok())
        .context("an event under its `hooks` is not a list")
        .with_context(unusable)?;
    let is_changed = document.text() != before;
    if is_changed {
        write(file, document.text()).with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(is_changed)
}

/// Replaces the file in one step, since a running host reads it at any time. A link stays a link.
fn write(file: &Path, text: &str) -> anyhow::Result<()> {
    let file = crate::policy::resolve(file, &std::env::current_dir()?, &user_home()?)?.real;
    let folder = file.parent().context("it has no folder")?;
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    if let Ok(found) = file.metadata() {
        draft.as_file().set_permissions(found.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    Ok(())
}
