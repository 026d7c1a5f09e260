//! Finds the agent host behind a hook, so that its descendants can be kept from deciding.
//!
//! This stops an agent that takes a shortcut. It does not stop code that sets out to get round it.

use std::path::Path;

use crate::approval::{Host, ProcessId};
use crate::platform::Process;

const SHELLS: [&str; 9] = ["sh", "bash", "dash", "zsh", "fish", "ksh", "ash", "busybox", "env"];
const INTERPRETERS: [&str; 4] = ["node", "bun", "deno", "python"];

/// The nearest ancestor of `hook` that is not a shell, if it is the host called `name`.
pub(super) fn host_of(hook: &Process, name: &str) -> Option<ProcessId> {
    let ancestor =
        hook.clone().lineage().skip(1).find(|process| !SHELLS.contains(&process.name.as_str()))?;
    is_host(name, &ancestor.name, &ancestor.arguments().unwrap_or_default())
        .then_some(ancestor.id())
}

fn is_host(name: &str, process_name: &str, arguments: &[String]) -> bool {
    let file_name =
        |path: &str| Path::new(path).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let names_host = |path: &str| {
        file_name(path) == name
            || name.parse().is_ok_and(|host: Host| path.contains(host.facts().package))
            // Codex ships as `codex-<target triple>`.
            || file_name(path).strip_prefix(name).is_some_and(|rest| rest.starts_with('-') && (rest.contains("-linux") || rest.ends_with("-darwin")))
    };
    let program = arguments.first().map_or("", String::as_str);
    let is_interpreter =
        INTERPRETERS.iter().any(|interpreter| file_name(program).starts_with(interpreter));
    let script =
        arguments.iter().skip(1).find(|word| !word.starts_with('-')).filter(|_| is_interpreter);
    !name.is_empty()
        && (process_name == name
            || names_host(program)
            || script.is_some_and(|script| names_host(script)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_known_by_its_program_and_not_by_its_arguments() {
        for (name, command, expected) in [
            ("claude", "/opt/bin/claude -p go", true),
            ("claude", "node /n/@anthropic-ai/claude-code/cli.js", true),
            ("codex", "/opt/codex-x86_64-unknown-linux-musl exec", true),
            ("gemini", "/usr/bin/node --max-old-space-size=8192 /n/.bin/gemini", true),
            ("claude", "/opt/bin/codex", false),
            ("claude", "python3 -m pytest test_claude.py", false),
            ("claude", "tmux new -s claude", false),
            ("", "", false),
        ] {
            let arguments: Vec<_> = command.split(' ').map(str::to_owned).collect();
            assert_eq!(is_host(name, "main", &arguments), expected, "{name}: {command}");
        }
    }
}
