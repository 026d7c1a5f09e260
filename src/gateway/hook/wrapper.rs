//! `myclaw hook shell`, which stands between a host and its shell and runs each command confined.
//!
//! A command that was granted brings a token. Any other is judged here, so one that no hook saw is
//! gated like the rest.

use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::Context as _;

use super::event::HookEvent;
use super::hosts::{Answer, Route, Runner, adapter};
use super::session::Session;
use super::tool_call::ToolCall;
use super::{Waits, ask};
use crate::approval::{Host, Reach};
use crate::client::{Client, Side, Start, myclaw_program};
use crate::confine::Executable;
use crate::gateway::call::refusal;
use crate::gateway::exec::{self, Job};
use crate::home::Home;
use crate::policy::{Dialect, Verdict};
use crate::protocol::{CloseCalls, SessionEvent};

/// The status with which a shell says that a command could not be run.
const NOT_RUN: u8 = 126;

/// What `myclaw hook shell` is given.
#[derive(Debug, Clone)]
pub(crate) struct ShellArguments {
    /// The command, or the host's script around it.
    pub text: String,
    /// The token of its grant.
    pub token: Option<String>,
    /// The host's name for the agent's session.
    pub session_id: Option<String>,
}

/// A command on its way to the shell.
pub(super) struct Wrapped {
    pub job: Job,
    pub token: Option<String>,
    pub session_id: Option<String>,
    pub shell: Dialect,
    /// The host's own sandbox is in charge.
    pub stands_back: bool,
}

impl Wrapped {
    pub(super) fn in_bash(ShellArguments { text, token, session_id }: ShellArguments) -> Self {
        let shell = shell_running("bash", &text);
        let job = Job { shell, command: text, writable: Vec::new(), readable: Vec::new() };
        Self { job, token, session_id, shell: Dialect::Bash, stands_back: false }
    }
}

/// The shell `program`, with `script` to run.
pub(super) fn shell_running(program: &str, script: &str) -> Executable {
    Executable { program: program.into(), argv: [program, "-c", script].map(Into::into).into() }
}

/// Runs a host's command within its reach, and gives its exit status.
pub(crate) fn run_shell(host: Host, arguments: ShellArguments, waits: Waits) -> ExitCode {
    let result = adapter(host).wrapped(arguments).and_then(|wrapped| run(host, wrapped, waits));
    result.unwrap_or_else(|error| {
        super::say_not_run(&error);
        ExitCode::from(NOT_RUN)
    })
}

fn run(host: Host, wrapped: Wrapped, waits: Waits) -> anyhow::Result<ExitCode> {
    let Wrapped { job, token, session_id, shell, stands_back } = wrapped;
    if let Some(token) = token {
        return exec::run_granted(&Home::from_env()?, &token, job);
    } else if stands_back {
        return run_plainly(&job);
    }
    let cwd = std::env::current_dir().context("cannot tell which folder the command is in")?;
    let session = Session::new(host, session_id.as_deref(), &cwd, waits)?;
    let call = ToolCall::shell(&job.command, cwd);
    let runner = Runner { route: Route::Wrapper, shell, leaves_sandbox: false, asks_too: false };
    let mut screened = session.screen(&call, runner, None);
    if screened.passes() {
        // If the host asked about it, it has its answer. A pass does not wait for the daemon.
        let event = SessionEvent::PassStarted { content: call.content() };
        // Only `myclaw diff` needs one, and cannot start it once it is confined.
        let start =
            if job.command.contains("myclaw diff") { Start::IfNeeded } else { Start::Never };
        let _ = Client::connect(&session.home, Side::Agent, start)
            .and_then(|mut client| client.send(&CloseCalls { session: session.key, event }));
        return match screened.judgement.reach {
            Some(Reach::ReadOnly) => exec::run_read_only(
                session.policy,
                screened.call.sender,
                &screened.call.context.project,
                screened.judgement.extra_reach,
                job,
            ),
            _ => run_plainly(&job),
        };
    }
    (screened.call.wants_token, screened.call.is_unannounced) = (true, true);
    // Nobody has given an account of it, so the card quotes none.
    screened.call.summary.clone_from(&job.command);
    let approval = ask::wait(&session.home, &screened)?;
    match approval.token.as_deref().filter(|_| screened.judgement.verdict != Verdict::Never) {
        Some(token) if approval.granted => exec::run_granted(&session.home, token, job),
        _ => {
            eprintln!("{}", crate::text::escape(&crate::text::mask(&refusal(&approval))));
            Ok(ExitCode::from(NOT_RUN))
        }
    }
}

fn run_plainly(job: &Job) -> anyhow::Result<ExitCode> {
    Err(job.shell.command().exec()).context("cannot start the shell")
}

/// The event's command, changed to run through the wrapper, if `answer` needs that.
///
/// The first line takes the shell's place. The shell never gets to the command after it, but the
/// host reads that, so the user's own rules still apply.
pub(super) fn rewrite(
    host: Host,
    event: &HookEvent,
    answer: &Answer,
) -> anyhow::Result<Option<String>> {
    let token = match answer {
        Answer::Confine => None,
        Answer::Allow { token: Some(token), .. } => Some(format!("--token={token}")),
        _ => return Ok(None),
    };
    let command = event.tool_input["command"].as_str().context("the call has no command")?;
    let program = myclaw_program()?;
    let program = program.to_str().context("the path of myclaw is not UTF-8: move it")?;
    let session = event.session_id.as_ref().map(|id| format!("--session={id}"));
    // As JSON, it fits into one line.
    let json = serde_json::to_string(command)?;
    let words = [program, "hook", "shell", host.as_str()].into_iter();
    let words = words.chain(token.as_deref().or(session.as_deref())).chain(["--json", &json]);
    let words: Vec<_> = words.map(quote).collect();
    Ok(Some(format!("exec {}\n{command}", words.join(" "))))
}

/// A word that every shell, and every host's reader of commands, takes letter for letter.
pub(super) fn quote(word: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
    match !word.is_empty() && word.bytes().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r#"'"'"'"#)),
    }
}

/// The command that `rewrite` made this of. Only for events that come after the gate.
pub(super) fn before_rewrite(command: &str) -> &str {
    let is_ours = |line: &str| line.starts_with("exec ") && line.contains(" hook shell ");
    command.split_once('\n').filter(|(line, _)| is_ours(line)).map_or(command, |(_, rest)| rest)
}
