//! The two events that can wait for a person: a call is about to run, or the host is about to ask.

use super::event::HookEvent;
use super::hosts::{Adapter, Answer, Prompting, Route, Runner, adapter};
use super::overridden::Overridden;
use super::session::{Screened, Session};
use super::tool_call::ToolCall;
use super::turn::{self, tell_daemon};
use super::{Waits, ask};
use crate::approval::{Approval, Confinement, Host, Millis, Outcome, Reach, RequestId, Via};
use crate::confine::claim_targets;
use crate::gateway::call::refusal;
use crate::gateway::handover;
use crate::platform::watchdog;
use crate::policy::Verdict;
use crate::protocol::{FindCall, OpenCall, Stage};

/// With nobody watching, a host's own question should not be kept back for long.
const QUESTION_PATIENCE: Millis = Millis::seconds(5);

pub(super) struct Gate<'a> {
    host: Host,
    adapter: &'static dyn Adapter,
    event: &'a HookEvent,
    session: Session,
    call: ToolCall,
    runner: Runner,
}

impl<'a> Gate<'a> {
    pub(super) fn new(host: Host, event: &'a HookEvent, waits: Waits) -> anyhow::Result<Self> {
        let adapter = adapter(host);
        let folder = event.workspace_cwd.as_deref().unwrap_or(event.folder()?);
        let session = Session::new(host, event.session_id.as_deref(), folder, waits)?;
        watchdog::reset(session.deadline);
        let call = ToolCall::of(adapter, event)?;
        let mut runner = adapter.runner(&call, event, &session.started_in);
        if runner.route == Route::Rewrite && Overridden::of(&session.home, host).is_set() {
            runner.route = Route::Direct;
        }
        Ok(Self { host, adapter, event, session, call, runner })
    }

    fn screen(&self, runner: Runner) -> Screened {
        let mut screened = self.session.screen(&self.call, runner, self.event.turn_id.as_deref());
        screened.call.subagent = self.event.subagent();
        screened
    }

    /// The call as it is asked about before it runs.
    fn screen_before(&self) -> Screened {
        let mut screened = self.screen(self.runner);
        let is_wrapped = match self.runner.route {
            Route::Wrapper => true,
            Route::Rewrite => screened.call.confinement == Confinement::Kernel,
            Route::Sandbox | Route::Direct => false,
        };
        screened.call.wants_token = is_wrapped && self.call.command().is_some();
        screened.call.host_asks_too = self.runner.asks_too;
        screened
    }

    /// The call as it is asked about in answer to the host's own question.
    fn screen_question(&self, runner: Runner) -> Screened {
        let mut screened = self.screen(runner);
        let Screened { call, judgement } = &mut screened;
        if call.no_batch.is_none() && judgement.no_batch.is_none() {
            call.no_batch = Some(format!("{} asks about it itself", self.host.facts().title));
        }
        call.unattended_ms = call.unattended_ms.min(Some(QUESTION_PATIENCE));
        screened
    }

    fn open_call(&self, request_id: RequestId, stage: Stage) -> OpenCall {
        OpenCall {
            session: self.session.key,
            turn: self.event.turn(),
            content: self.call.content(),
            call_id: self.event.call_id().map(str::to_owned),
            request_id,
            stage,
            is_subagents: self.event.agent_id.is_some(),
            was_seen: false,
            may_go_anywhere: false,
        }
    }

    /// If this fails, the host may ask again, and undo asks first.
    fn note(&self, open: OpenCall) {
        let _ = tell_daemon(&self.session.home, &open);
    }

    /// Answers a call that is about to run.
    pub(super) fn before(&self) -> anyhow::Result<Answer> {
        let mut screened = self.screen_before();
        if screened.passes() {
            let is_confined = screened.judgement.reach == Some(Reach::ReadOnly);
            let needs_rewrite = is_confined && self.runner.route == Route::Rewrite;
            return Ok(if needs_rewrite { Answer::Confine } else { Answer::Abstain });
        }
        screened.call.request_id = self.event.request_id(&screened.call);
        let asked = ask::ask(&self.session.home, &mut screened);
        let Screened { call, judgement } = screened;
        let approval = match (asked, judgement.verdict) {
            (Ok(approval), _) if !approval.granted => return Ok(denial(&approval)),
            (_, Verdict::Never) => {
                let reason = "Not run. myclaw: it is on the never list.".to_owned();
                return Ok(Answer::Deny { reason, ends_turn: false });
            }
            (result, _) => result?,
        };
        anyhow::ensure!(
            approval.token.is_some() == call.wants_token,
            "the daemon gave no token to run it with: `myclaw daemon stop` lets a new one start"
        );
        if judgement.reach.is_none_or(|reach| reach == Reach::Unconfined) {
            let targets = judgement.targets.into_iter().map(|target| target.path);
            claim_targets(&self.session.policy, &call.context.project, targets);
        }
        let stage = if call.wants_token { Stage::Wrapped } else { Stage::Granted };
        let was_seen = approval.via == Via::Explicit;
        let is_sandboxed = self.runner.route == Route::Sandbox && !self.runner.leaves_sandbox;
        let may_go_anywhere = was_seen && !is_sandboxed;
        self.note(OpenCall {
            was_seen,
            may_go_anywhere,
            ..self.open_call(approval.request_id, stage)
        });
        if self.call.judged_as.starts_with("mcp__") {
            handover::offer(&self.session.home, &self.call.input, call);
        }
        Ok(Answer::Allow {
            reason: format!("myclaw: {}", approval.describe()),
            token: approval.token,
        })
    }

    /// Takes in that the command has run with no rewrite. If it had to have one, another hook's won.
    pub(super) fn note_missing_rewrite(&self) -> anyhow::Result<()> {
        if self.runner.route != Route::Rewrite || self.call.command().is_none() {
            return Ok(());
        }
        let Screened { call, judgement } = self.screen(self.runner);
        if call.confinement == Confinement::Kernel
            && (judgement.verdict != Verdict::Pass || judgement.reach == Some(Reach::ReadOnly))
        {
            self.session.home.create()?;
            Overridden::of(&self.session.home, self.host).set(&self.session.started_in)?;
        }
        Ok(())
    }

    /// Answers the question that the host is about to ask the person, or leaves it to the host.
    pub(super) fn question(&self) -> anyhow::Result<Answer> {
        let (session, turn, content) = (self.session.key, self.event.turn(), self.call.content());
        let granted = tell_daemon(&self.session.home, &FindCall { session, turn, content });
        // A batch on a tool's call says exactly what may happen. One on a command does not.
        let is_tool = self.call.command().is_none();
        match (self.adapter.prompting(&self.call, self.event), granted.unwrap_or_default()) {
            (Prompting::Race { .. }, None) if self.screen(self.runner).passes() => self.race(),
            (Prompting::Race { takes_grant: true }, Some(open))
                if (is_tool || open.was_seen) && self.still_holds(&open) =>
            {
                Ok(allowed())
            }
            (Prompting::Race { .. }, Some(open))
                if open.was_seen && self.is_guarded_by_both() && self.still_holds(&open) =>
            {
                Ok(allowed())
            }
            (Prompting::Leave | Prompting::Race { .. }, _) => Ok(Answer::Abstain),
            (Prompting::Replace { widens_reach }, granted) => {
                let goes_far_enough = |open: &&OpenCall| {
                    is_tool || if widens_reach { open.may_go_anywhere } else { open.was_seen }
                };
                match granted.as_ref().filter(goes_far_enough) {
                    Some(open) if self.still_holds(open) => Ok(allowed()),
                    _ => self.ask_instead(granted, widens_reach),
                }
            }
        }
    }

    /// Whether the host asks only because a file tool changes a guarded file, as the card said.
    fn is_guarded_by_both(&self) -> bool {
        let judgement = self.screen(self.runner).judgement;
        let is_guarded = judgement.forbidden.is_some() || judgement.no_batch.is_some();
        let is_planning = self.event.permission_mode.as_deref() == Some("plan");
        let is_edit = !judgement.is_command && !judgement.targets.is_empty();
        is_edit && is_guarded && !is_planning && !self.runner.asks_too
    }

    /// An open call only says which grant is meant. Asking again shows whether that still holds.
    fn still_holds(&self, open: &OpenCall) -> bool {
        let mut screened = self.screen_before();
        screened.call.request_id = Some(open.request_id);
        ask::wait(&self.session.home, &screened).is_ok_and(|approval| approval.granted)
    }

    /// Puts a card beside the host's question. The host does not say when it has an answer of its
    /// own, so the card goes once a later hook closes the call.
    fn race(&self) -> anyhow::Result<Answer> {
        let mut screened = self.screen_question(self.runner);
        // Only the host would ask about it, and no rule of the person's says that it should.
        let is_harmless = self.runner.route == Route::Wrapper
            && screened.call.only_reads(&screened.judgement)
            && self.event.permission_mode.as_deref() != Some("plan")
            && !(self.runner.asks_too || self.runner.leaves_sandbox);
        screened.call.no_batch.take_if(|_| is_harmless);
        let approval = ask::wait_and(&self.session.home, &screened, |waiting| {
            self.note(self.open_call(waiting.request_id, Stage::Racing));
        })?;
        Ok(self.conclude(&approval, None))
    }

    /// Asks with a card in place of the host's question.
    fn ask_instead(&self, earlier: Option<OpenCall>, widens_reach: bool) -> anyhow::Result<Answer> {
        let is_leaving = widens_reach && self.runner.route == Route::Sandbox;
        let runner =
            Runner { leaves_sandbox: self.runner.leaves_sandbox || is_leaving, ..self.runner };
        let approval = ask::wait(&self.session.home, &self.screen_question(runner))?;
        let call_id = earlier.as_ref().and_then(|earlier| earlier.call_id.clone());
        // The new request stands for the call from here on, unless a token runs it.
        if let Some(earlier) = earlier.filter(|earlier| earlier.stage == Stage::Granted)
            && approval.via == Via::Explicit
        {
            let _ = turn::finish(&self.session.home, earlier.request_id, Outcome::NotRun);
        }
        Ok(self.conclude(&approval, call_id))
    }

    /// Only a person's answer, or their batch, takes a question from the host.
    fn conclude(&self, approval: &Approval, call_id: Option<String>) -> Answer {
        match (approval.via, approval.granted) {
            (Via::Explicit | Via::Batch, true) => {
                self.note(OpenCall {
                    call_id,
                    ..self.open_call(approval.request_id, Stage::Granted)
                });
                allowed()
            }
            (Via::Explicit, false) => denial(approval),
            _ => Answer::Abstain,
        }
    }
}

fn allowed() -> Answer {
    Answer::Allow { reason: String::new(), token: None }
}

fn denial(approval: &Approval) -> Answer {
    let ends_turn = approval.via == Via::TimeoutDeny || approval.is_unattended();
    Answer::Deny { reason: refusal(approval), ends_turn }
}
