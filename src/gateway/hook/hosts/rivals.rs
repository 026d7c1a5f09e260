//! The person's other hooks that could rewrite a command in place of myclaw's.
//!
//! A host runs only one rewrite, and no hook can see what the others answer. So where another's
//! would win, the command does not count as confined.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::gateway::hook::install::JsonHooks;

/// A hook that runs before the host's shell tool.
pub(super) struct ShellHook {
    pub file: PathBuf,
    pub is_ours: bool,
}

/// The hooks for `event` in a file's `settings` that may match one of the `tools`, in their order.
pub(super) fn shell_hooks(
    file: &Path,
    settings: &Value,
    event: &str,
    tools: &[&str],
) -> Vec<ShellHook> {
    let ours: Vec<_> = JsonHooks::find(settings).map(|found| found.hook).collect();
    let groups = settings["hooks"][event].as_array().into_iter().flatten();
    let groups = groups.filter(|group| may_match(group["matcher"].as_str().unwrap_or(""), tools));
    let hooks = groups.filter_map(|group| group["hooks"].as_array()).flatten();
    hooks.map(|hook| ShellHook { file: file.to_owned(), is_ours: ours.contains(&hook) }).collect()
}

/// Only a regular expression that is a choice of plain names is known not to match.
fn may_match(matcher: &str, tools: &[&str]) -> bool {
    let mut names = matcher.trim_matches(['^', '$', '(', ')', ' ']).split('|');
    names.any(|name| {
        let name = name.trim_matches(['^', '$']).trim_end_matches(".*");
        !name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
            || tools.iter().any(|tool| tool.contains(name))
    })
}

/// What `myclaw doctor` says about a rival in `file`.
pub(super) fn problem(file: &Path, mend: &str) -> String {
    format!(
        "another hook in {} could rewrite a command in place of myclaw's, so no command counts as \
         confined: {mend}",
        file.display()
    )
}
