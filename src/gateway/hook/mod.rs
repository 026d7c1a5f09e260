//! The hook that an agent host runs before and after each tool call.
//!
//! The hosts run a call whose hook fails, so every failure here has to end as a block. The
//! process is started for every call, so it uses no runtime and no thread, and a call that passes
//! never reaches the daemon.

mod ask;
mod call;
mod event;
mod gemini;
mod host;
pub mod install;
mod jsonc;
mod session;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context as _;

pub use host::Host;

use crate::approval::Millis;
use crate::client::{Client, Side, Start};
use crate::config::Config;
use crate::gateway::call::{failure, from_now, refusal};
use crate::home::Home;
use crate::platform::watchdog;
use crate::policy::{Context, Verdict};
use crate::protocol::FinishParams;
use crate::text::{escape, mask};
use call::Call;
use event::{Event, Moment};
use host::Answer;
use session::Session;

/// How long a hook that has nobody to wait for can take.
const REPORT_DEADLINE: Millis = Millis::seconds(20);

/// How long a hook waits.
#[derive(Debug, Clone, Copy)]
pub struct Waits {
    /// For a verdict. It has to end before the host's own timeout does.
    pub deadline: Millis,
    /// For an approver to be reachable.
    pub patience: Millis,
}

/// Answers the event on standard input.
pub fn run(host: Host, waits: Waits) -> ExitCode {
    watchdog::arm(waits.deadline);
    let event = match Event::read(io::stdin().lock()) {
        Ok(event) => event,
        Err(error) => return block(&error),
    };
    let Some(moment) = event.moment() else {
        // There is no call to block, and blocking an event such as `Stop` keeps the agent going.
        if event.tool_name.is_empty() && event.tool_input.is_null() {
            return ExitCode::SUCCESS;
        }
        return block(&anyhow::anyhow!(
            "the event {:?} is not one for this hook: run `myclaw hook install {host}`",
            event.hook_event_name
        ));
    };
    let answer = match moment {
        Moment::Before => {
            before(host, &event, waits).unwrap_or_else(|error| Answer::Deny(failure(&error)))
        }
        // With no answer, the host asks the person itself.
        Moment::Prompt => prompt(host, &event, waits).unwrap_or(Answer::Abstain),
        Moment::Start | Moment::After => {
            watchdog::reset(REPORT_DEADLINE);
            // Nothing is left to block, and undo asks first about an action whose end it missed.
            let _ = if moment == Moment::Start { start(host, &event) } else { after(host, &event) };
            Answer::Abstain
        }
    };
    let written = host.reply(moment, &answer).map_or(Ok(()), |it| writeln!(io::stdout(), "{it}"));
    written.context("cannot answer the host").map_or_else(|it| block(&it), |()| ExitCode::SUCCESS)
}

/// Blocks the call in the one way that every host takes, whatever the event.
fn block(error: &anyhow::Error) -> ExitCode {
    let message = format!("{error:#}");
    let _ = writeln!(io::stderr(), "Not run. myclaw: {}", escape(&mask(&message)));
    ExitCode::from(watchdog::BLOCK)
}

fn start(host: Host, event: &Event) -> anyhow::Result<()> {
    Ok(Session::of(&Home::from_env()?, host, event).begin(event.folder()?)?)
}

/// A call as the policy judges it.
struct Judged {
    home: Home,
    session: Session,
    verdict: Verdict,
    /// What to ask, unless it passes.
    request: Option<crate::protocol::ApprovalRequest>,
}

fn judge(host: Host, event: &Event, waits: Waits) -> anyhow::Result<Judged> {
    let home = Home::from_env()?;
    let config = Config::load(&home)?;
    let policy = config.policy(&home)?;
    let deadline = waits.deadline.min(config.settings().timeout_cli);
    watchdog::reset(deadline);

    // An agent moves about, and its project must not move with it.
    let session = Session::of(&home, host, event);
    let started_in = match host.project_variable() {
        Some(folder) => folder,
        None => session.folder(event.workspace_cwd.as_deref().unwrap_or(event.folder()?)),
    };
    let call = Call::of(host, event)?;
    let context = Context::new(call.cwd.clone(), Context::at(started_in).project);
    let assessment = call.assess(&policy, &context);
    let request = match assessment.verdict {
        Verdict::Pass => None,
        Verdict::Ask | Verdict::Never => {
            let sender = host.sender(&context.project, policy.home());
            let mut request = call.into_request(sender, &assessment, &context)?;
            request.trace_id = event.trace_id(&request.sender);
            request.host = Some(host.to_string());
            request.timeout_at = Some(from_now(deadline));
            request.unattended_ms = Some(waits.patience);
            Some(request)
        }
    };
    Ok(Judged { home, session, verdict: assessment.verdict, request })
}

fn before(host: Host, event: &Event, waits: Waits) -> anyhow::Result<Answer> {
    let Judged { home, session, verdict, request } = judge(host, event, waits)?;
    let Some(mut request) = request else { return Ok(Answer::Abstain) };
    request.request_id = event.request_id(&request)?;
    Ok(match (ask::ask(&home, request), verdict) {
        (Ok(approval), _) if !approval.granted => Answer::Deny(refusal(&approval)),
        (_, Verdict::Never) => Answer::Deny("Not run. myclaw: it is on the never list.".into()),
        (Err(error), _) => return Err(error),
        (Ok(approval), _) => {
            // Without the note the host may ask again, and undo asks first.
            let _ = session.open(approval.request_id, event);
            match event.permission_mode.as_deref() {
                // A grant says that the call may run, not that planning is over.
                Some("plan") => Answer::Abstain,
                _ => Answer::Allow(format!("myclaw: {}", approval.describe())),
            }
        }
    })
}

/// The host is about to ask the person, which is needless if they have just granted this call.
fn prompt(host: Host, event: &Event, waits: Waits) -> anyhow::Result<Answer> {
    let Judged { home, session, request, .. } = judge(host, event, waits)?;
    let (Some(mut request), Some(request_id)) = (request, session.granted(event)?) else {
        return Ok(Answer::Abstain);
    };
    // The note only says which grant is meant. Whether that still holds is for the daemon to say.
    request.request_id = Some(request_id);
    let approval = ask::wait(&home, request)?;
    Ok(if approval.granted {
        Answer::Allow(String::new())
    } else {
        Answer::Deny(refusal(&approval))
    })
}

fn after(host: Host, event: &Event) -> anyhow::Result<()> {
    let home = Home::from_env()?;
    for request_id in Session::of(&home, host, event).close(event)? {
        let mut client = Client::connect(&home, Side::Agent, Start::IfNeeded)?;
        client.call(&FinishParams::new(request_id, event.outcome()))?;
    }
    Ok(())
}
