//! The part of a card that says what the action is done to.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Folders, shown};
use crate::approval::{Change, Reach, Request, RequestDetails, TargetPath};

/// What the action is done to. Nothing here is cut short.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CardTarget {
    /// The lines of the command.
    pub command: Vec<String>,
    /// The folder that the command runs in.
    pub cwd: Option<String>,
    /// Each path as it resolves, with what is done to it.
    pub paths: Vec<String>,
    /// The same, relative to the project or with `~`.
    #[serde(default)]
    pub short_paths: Vec<String>,
    /// Where the command runs, and the project that short paths start from.
    #[serde(default)]
    pub place: Option<String>,
    /// The recipient or other scope of the class, where there is no command or path.
    pub scope: Option<String>,
    /// The arguments that nothing else on the card shows.
    pub arguments: Vec<String>,
}

impl CardTarget {
    pub(super) fn new(request: &Request, details: &RequestDetails, folders: &Folders) -> Self {
        let command = details.command();
        let has_text = details.args.get("command").is_some_and(Value::is_string);
        let command_key = if has_text { "command" } else { "argv" };
        let is_shown_elsewhere = |key: &str, value: &Value| {
            let text = value.as_str();
            command.is_some() && key == command_key
                || details.diffed.iter().any(|name| name == key)
                || request.found.held_by.is_some() && matches!(key, "why" | "statement") && text.is_some()
                || text == Some(&details.summary) && key == "description"
                // Among several paths, the argument's name says which is which.
                || matches!(&details.targets[..], [only] if text.is_some() && only.given.to_str() == text)
        };
        let arguments = details.args.iter().filter(|(key, value)| !is_shown_elsewhere(key, value));
        let scope = request.effect_class.name.scope();
        let names_nothing = command.is_none() && details.targets.is_empty();
        let cwd = details.cwd.as_deref().filter(|_| command.is_some());
        // Protecting a folder puts it within a confined command's reach.
        let reached =
            details.protect.iter().filter(|_| request.found.reach == Some(Reach::Project));
        let paths = |spell: &dyn Fn(&Path) -> String| {
            let text = |verb, target| path_text(verb, target, request.found.guest, spell);
            let targets = details.targets.iter().map(|target| match target.change {
                Change::Remove => text("delete", target),
                change => text(change.as_str(), target),
            });
            targets
                .chain(reached.clone().map(|folder| text("change anything in", folder)))
                .collect()
        };
        let is_reading = request.effect_class.name.verb() == "fs_read" && !request.found.guest;
        let argument = |(key, value): (&String, &Value)| match value.as_str().map(Path::new) {
            Some(path) if is_reading && key.ends_with("path") && path.is_absolute() => {
                shown(&format!("{key}: {}", Value::from(folders.with_tilde(path))))
            }
            _ => shown(&format!("{key}: {value}")),
        };
        Self {
            command: command.as_deref().map(command_lines).unwrap_or_default(),
            cwd: cwd.map(|cwd| shown(&cwd.to_string_lossy())),
            paths: paths(&|path| path.display().to_string()),
            short_paths: paths(&|path| folders.short(path)),
            place: place(cwd, details, folders).map(|place| shown(&place)),
            scope: names_nothing
                .then(|| if scope.is_empty() { "none is named".to_owned() } else { shown(scope) }),
            arguments: arguments.map(argument).collect(),
        }
    }
}

/// A line for each line of the command. After one empty line, further ones are escapes on that
/// line, where they cannot scroll the command away.
pub(super) fn command_lines(command: &str) -> Vec<String> {
    let is_blank = |line: &&str| line.trim().is_empty();
    let lines: Vec<_> = command.split('\n').collect();
    let runs = lines.chunk_by(|above, below| is_blank(above) && is_blank(below));
    runs.map(|run| shown(&run.join("\n"))).collect()
}

fn place(cwd: Option<&Path>, details: &RequestDetails, folders: &Folders) -> Option<String> {
    let is_used = |project: &&Path| {
        details.targets.iter().flat_map(TargetPath::places).any(|path| path.starts_with(project))
    };
    match (cwd, folders.project.as_deref().filter(is_used)) {
        (Some(cwd), Some(project)) if cwd != project => Some(format!(
            "{}; paths start from {}",
            folders.with_tilde(cwd),
            folders.with_tilde(project)
        )),
        (cwd, project) => cwd.or(project).map(|folder| folders.with_tilde(folder)),
    }
}

fn path_text(
    verb: &str,
    path: &TargetPath,
    is_guest: bool,
    spell: &dyn Fn(&Path) -> String,
) -> String {
    let mut text = format!("{verb} {}", spell(&path.location));
    if path.real != path.location {
        text += &format!(", a link to {}", spell(&path.real));
    }
    if is_guest {
        // The guest's own home is not known here, and stands as `/~`.
        text = text.replacen(" /~", " ~", 1);
        text += " (the guest's own claim)";
    }
    shown(&text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_line_break_starts_a_line_and_empty_lines_take_one() {
        assert_eq!(command_lines("a\\nb\n\nc\n\n\n\nd\r"), [r"a\nb", "", "c", r"\n\n", r"d\r"]);
    }
}
