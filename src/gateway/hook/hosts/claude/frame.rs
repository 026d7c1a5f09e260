//! The script that Claude Code hands to its shell prefix, and the marker in it.
//!
//! The script is `source SNAPSHOT ... && eval 'COMMAND' [< /dev/null] && pwd -P >| FILE`. The host
//! does not promise that form, so a script that differs is refused.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde_json::Value;

use super::settings::HostSettings;
use crate::approval::Host;
use crate::gateway::exec::Job;
use crate::gateway::hook::notes::SessionNotes;
use crate::gateway::hook::wrapper::{Wrapped, shell_running};
use crate::home::Home;
use crate::policy::Dialect;

/// The host's setting for a program that runs each of its shell commands.
pub(super) const PREFIX_VARIABLE: &str = "CLAUDE_CODE_SHELL_PREFIX";
/// In this, the prefix tells a hook its own path.
pub(super) const PROOF_VARIABLE: &str = "MYCLAW_SHELL_PREFIX";
/// How the comment that carries a token begins.
pub(super) const MARKER: &str = "# myclaw ";

/// Whether myclaw's prefix is in force. A project's settings can put another in its place.
pub(super) fn started_this_hook() -> bool {
    let proof = std::env::var_os(PROOF_VARIABLE).filter(|path| !path.is_empty());
    proof.is_some() && proof == std::env::var_os(PREFIX_VARIABLE)
}

/// A tool's input, with `token` in a comment before its command.
pub(super) fn marked(input: &Value, token: &str) -> Value {
    let mut marked = input.clone();
    let command = input["command"].as_str().unwrap_or_default();
    marked["command"] = format!("{MARKER}{token}\n{command}").into();
    marked
}

/// The token in a command's first line, and the rest.
pub(super) fn split_marker(command: &str) -> (Option<&str>, &str) {
    let marked = command.strip_prefix(MARKER).and_then(|rest| rest.split_once('\n'));
    let marked = marked.filter(|(token, _)| token.len() >= 16 && !token.contains(' '));
    marked.map_or((None, command), |(token, rest)| (Some(token), rest))
}

#[derive(Debug, PartialEq, Eq)]
struct Frame {
    snapshot: Option<PathBuf>,
    command: String,
    cwd_file: PathBuf,
}

fn parse(script: &str) -> Option<Frame> {
    let words = shlex::split(script)?;
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let [before @ .., "&&", "pwd", "-P", ">|", cwd_file] = &words[..] else { return None };
    let [.., "eval", command] = before.strip_suffix(&["<", "/dev/null"]).unwrap_or(before) else {
        return None;
    };
    let snapshot = if let ["source", snapshot, ..] = before { Some(snapshot.into()) } else { None };
    Some(Frame { snapshot, command: (*command).to_owned(), cwd_file: cwd_file.into() })
}

pub(super) fn read(script: String) -> anyhow::Result<Wrapped> {
    let Some(Frame { snapshot, command, cwd_file }) = parse(&script) else {
        bail!(
            "this version of Claude Code starts commands in a way that myclaw does not know: \
             upgrade myclaw, or take {PREFIX_VARIABLE} out of the host's settings"
        );
    };
    let shell = std::env::var("SHELL").context("Claude Code did not say which shell it uses")?;
    let session_id = std::env::var("CLAUDE_CODE_SESSION_ID").ok();
    let (token, command) = split_marker(&command);
    let stands_back = token.is_none() && is_sandboxed(session_id.as_deref(), Path::new("."))?;
    Ok(Wrapped {
        shell: Dialect::of_program(&shell),
        token: token.map(str::to_owned),
        job: Job {
            shell: shell_running(&shell, &script),
            command: command.to_owned(),
            writable: vec![cwd_file],
            readable: Vec::from_iter(snapshot),
        },
        session_id,
        stands_back,
    })
}

/// Inside the sandbox the notes cannot be opened, but the sandbox names itself.
fn is_sandboxed(session_id: Option<&str>, cwd: &Path) -> anyhow::Result<bool> {
    if std::env::var_os("SANDBOX_RUNTIME").is_some() {
        return Ok(true);
    }
    let notes = SessionNotes::of(&Home::from_env()?, Host::Claude, session_id);
    Ok(HostSettings::of(&notes.folder(&std::path::absolute(cwd)?)).is_sandboxed())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_is_the_last_thing_that_the_script_evaluates() {
        let start = "source /s.sh 2>/dev/null || true && { 'eval' 'x=1' || :; } && eval";
        for (quoted, command) in [
            ("'ls' < /dev/null", "ls"),
            (r#"'echo '"'"'a!'"'"' # b'"#, "echo 'a!' # b"),
            ("'a && eval b && pwd -P >| /x\n'", "a && eval b && pwd -P >| /x\n"),
        ] {
            let expected = Frame {
                snapshot: Some("/s.sh".into()),
                command: command.to_owned(),
                cwd_file: "/t/c".into(),
            };
            assert_eq!(parse(&format!("{start} {quoted} && pwd -P >| /t/c")), Some(expected));
        }
        assert_eq!(parse("eval 'ls' && rm x && pwd -P >| /t/c"), None);
        assert_eq!(parse("eval 'ls'"), None);
    }
}
