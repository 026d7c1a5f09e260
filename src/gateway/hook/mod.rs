//! The hook that an agent host runs before and after each tool call.
//!
//! The hosts run a call whose hook fails, so every failure here has to end as a block. The
//! process is started for every call, so it uses no runtime and no thread, and a call that passes
//! needs no daemon.

mod ask;
mod event;
mod gate;
mod hosts;
pub(crate) mod install;
mod notes;
mod overridden;
mod session;
mod tool_call;
mod turn;
mod wrapper;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context as _, bail};
use serde_json::json;

pub(crate) use overridden::Overridden;
pub(crate) use session::sender;
pub(crate) use wrapper::{ShellArguments, run_shell};

use crate::approval::{Host, Millis};
use crate::gateway::call::failure;
use crate::home::Home;
use crate::platform::watchdog;
use crate::text::{escape, mask};
use event::{HookEvent, Moment};
use gate::Gate;
use hosts::{Answer, adapter};

/// How long a hook that has nobody to wait for can take.
const REPORT_DEADLINE: Millis = Millis::seconds(20);

/// How long a hook waits.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Waits {
    /// For a verdict. It has to end before the host's own timeout does.
    pub deadline: Millis,
    /// For an approver to be reachable.
    pub patience: Millis,
}

/// A deadline that ends before the timeout of a hook of `host` whose settings give none.
pub(crate) fn default_deadline(host: Host) -> Millis {
    adapter(host).default_deadline()
}

/// Answers the event on standard input.
pub(crate) fn run(host: Host, waits: Waits) -> ExitCode {
    watchdog::arm(waits.deadline);
    // This is the one way to block a call that every host takes, whatever the event.
    answer_event(host, waits).map_or_else(
        |error| {
            say_not_run(&error);
            ExitCode::from(watchdog::BLOCK)
        },
        |()| ExitCode::SUCCESS,
    )
}

fn say_not_run(error: &anyhow::Error) {
    let _ = writeln!(io::stderr(), "Not run. myclaw: {}", escape(&mask(&format!("{error:#}"))));
}

fn answer_event(host: Host, waits: Waits) -> anyhow::Result<()> {
    let adapter = adapter(host);
    let mut event = HookEvent::read(io::stdin().lock())?;
    let Some(&(_, moment)) =
        adapter.events().iter().find(|(name, _)| *name == event.hook_event_name)
    else {
        // There is no call to block, and blocking the end of a subagent would keep it going.
        if event.tool_name.is_empty() && event.tool_input.is_null() {
            return Ok(());
        }
        bail!(
            "the event {:?} is not one for this hook: run `myclaw hook install {host}`",
            event.hook_event_name
        );
    };
    if moment != Moment::Before
        && let Some(command) = event.tool_input["command"].as_str()
    {
        let original = adapter.original_command(command);
        if moment == Moment::After && adapter.may_rewrite() && original == command {
            let _ = Gate::new(host, &event, waits).and_then(|gate| gate.note_missing_rewrite());
        }
        event.tool_input["command"] = original.into();
    }
    let report = match moment {
        Moment::SessionStart => turn::start_session,
        Moment::TurnStart => turn::start_turn,
        Moment::After => turn::end_call,
        Moment::TurnEnd => turn::end_turn,
        Moment::Before | Moment::Question => {
            let reply = adapter.reply(moment, &event, &decide(host, moment, &event, waits))?;
            let written = reply.map_or(Ok(()), |reply| writeln!(io::stdout(), "{reply}"));
            return written.context("cannot answer the host");
        }
    };
    watchdog::reset(REPORT_DEADLINE);
    // Nothing is left to block, and undo asks first about an action whose end it missed.
    let Ok(home) = Home::from_env() else { return Ok(()) };
    let _ = report(&home, host, &event);
    if matches!(moment, Moment::TurnStart | Moment::After)
        && let Some(news) = turn::undo_news(&home, host, &event)
    {
        // Every host gives this to the model.
        let output = json!({ "hookEventName": event.hook_event_name, "additionalContext": news });
        let _ = writeln!(io::stdout(), "{}", json!({ "hookSpecificOutput": output }));
    }
    Ok(())
}

fn decide(host: Host, moment: Moment, event: &HookEvent, waits: Waits) -> Answer {
    let gate = Gate::new(host, event, waits);
    let answer = match moment {
        // With no answer, the host asks the person itself.
        Moment::Question => gate.and_then(|gate| gate.question()).unwrap_or(Answer::Abstain),
        _ => (gate.and_then(|gate| gate.before()))
            .unwrap_or_else(|error| Answer::Deny { reason: failure(&error), ends_turn: false }),
    };
    match answer {
        Answer::Deny { reason, ends_turn } => {
            let mut reason = mask(&reason).into_owned();
            // A denied call gets no later event, and an undo may be why it is denied.
            let home = Home::from_env().ok().filter(|_| !ends_turn);
            if let Some(news) = home.and_then(|home| turn::undo_news(&home, host, event)) {
                reason = format!("{reason}\n{news}");
            }
            Answer::Deny { reason, ends_turn }
        }
        answer => answer,
    }
}
