//! The agent hosts: a module for each, and what the rest of the hook needs from one.

mod claude;
mod codex;
mod gemini;
mod opencode;
mod rivals;

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::event::{HookEvent, Moment};
use super::install::Installer;
use super::tool_call::ToolCall;
use super::wrapper::{ShellArguments, Wrapped, before_rewrite};
use crate::approval::{Host, Millis, Outcome};
use crate::policy::Dialect;
use crate::protocol::OpenCall;

/// The module of `host`.
pub(super) fn adapter(host: Host) -> &'static dyn Adapter {
    match host {
        Host::Claude => &claude::Claude,
        Host::Codex => &codex::Codex,
        Host::Gemini => &gemini::Gemini,
        Host::Opencode => &opencode::Opencode,
    }
}

/// All that is particular to one host.
pub(super) trait Adapter: Installer {
    /// The host's names for the events that the hook takes.
    fn events(&self) -> &'static [(&'static str, Moment)];

    /// A deadline that ends before the timeout of a hook whose settings give none.
    fn default_deadline(&self) -> Millis {
        Millis::seconds(570)
    }

    /// The folder in which the agent started, if the host says.
    fn start_folder(&self) -> Option<PathBuf> {
        None
    }

    /// What to call the turn that this prompt begins.
    fn turn_label<'a>(&self, prompt: &'a str) -> &'a str {
        prompt
    }

    /// Puts a call into the spelling that the policy reads, which is Claude Code's.
    fn translate(&self, call: &mut ToolCall, event: &HookEvent) -> anyhow::Result<()>;

    /// How the host runs commands, and this call if it is one.
    fn runner(&self, call: &ToolCall, event: &HookEvent, started_in: &Path) -> Runner;

    /// Whether its route can ever be [`Route::Rewrite`].
    fn may_rewrite(&self) -> bool {
        true
    }

    /// What to do when the host is about to ask the person about a call.
    fn prompting(&self, _call: &ToolCall, _event: &HookEvent) -> Prompting {
        Prompting::Leave
    }

    /// What to print, if anything.
    fn reply(
        &self,
        moment: Moment,
        event: &HookEvent,
        answer: &Answer,
    ) -> anyhow::Result<Option<Value>>;

    /// How the call of an after-event ended.
    fn outcome(&self, event: &HookEvent) -> Outcome;

    /// Whether it is certain that a granted call never ran, when its turn ends with no after-event.
    fn never_ran(&self, call: &OpenCall, turn_end: &HookEvent) -> bool;

    /// The command as the model wrote it, given the one in an event that follows `reply`.
    fn original_command<'a>(&self, command: &'a str) -> &'a str {
        before_rewrite(command)
    }

    /// Reads what the host gave to `myclaw hook shell`.
    fn wrapped(&self, arguments: ShellArguments) -> anyhow::Result<Wrapped> {
        Ok(Wrapped::in_bash(arguments))
    }
}

/// How a host runs a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Runner {
    pub route: Route,
    /// The shell that reads it, unless the hook rewrites it.
    pub shell: Dialect,
    /// The command asks to run outside the host's sandbox.
    pub leaves_sandbox: bool,
    /// A rule of the user's makes the host ask about the call, whatever the hook says.
    pub asks_too: bool,
}

/// The way from a host to the shell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    /// Through `myclaw hook shell`, always.
    Wrapper,
    /// Through `myclaw hook shell`, if the hook rewrites the command.
    Rewrite,
    /// Into the host's own sandbox.
    Sandbox,
    /// Past myclaw, and into no sandbox that is known of.
    Direct,
}

/// What becomes of a host's own question about a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Prompting {
    /// It stays with the host.
    Leave,
    /// The host's question is on screen already. A call that passed gets a card beside it.
    Race {
        /// A person's grant answers it, since no rule of the user's demands the question.
        takes_grant: bool,
    },
    /// The host waits for the hook. A grant that goes far enough answers, or else a new card does.
    Replace {
        /// A yes may let the call do more than it could before.
        widens_reach: bool,
    },
}

/// What a hook says about a call.
#[must_use]
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Answer {
    /// The host's own rules decide.
    Abstain,
    /// The command passes, and has to be rewritten to run confined.
    Confine,
    /// It was granted. With a token, it has to run through `myclaw hook shell`.
    Allow { reason: String, token: Option<String> },
    /// It must not run, and the model is told this.
    Deny {
        reason: String,
        /// Nobody answered, so the agent should wait for the person and not go on without the step.
        ends_turn: bool,
    },
}
