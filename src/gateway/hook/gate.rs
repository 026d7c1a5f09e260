//! The two events that can wait for a person: a call is about to run, or the host is about to ask.

use super::displaced::Displaced;
use super::event::HookEvent;
use super::hosts::{Adapter, Answer, Prompting, Route, Runner, adapter};
use super::judge::{Judge, Judgement};
use super::notes::{OpenCall, Stage};
use super::tool_call::ToolCall;
use super::{Waits, ask, turn};
use crate::approval::{Approval, Confinement, Host, Millis, Outcome, Reach, RequestId, Via};
use crate::gateway::call::refusal;
use crate::gateway::handover;
use crate::platform::watchdog;
use crate::policy::Verdict;
use crate::protocol::ApprovalRequest;

/// With nobody watching, a host's own question should not be kept back for long.
const QUESTION_PATIENCE: Millis = Millis::seconds(5);

pub(super) struct Gate<'a> {
    host: Host,
    adapter: &'static dyn Adapter,
    event: &'a HookEvent,
    judge: Judge,
    call: ToolCall,
    runner: Runner,
}

impl<'a> Gate<'a> {
    pub(super) fn new(host: Host, event: &'a HookEvent, waits: Waits) -> anyhow::Result<Self> {
        let adapter = adapter(host);
        let folder = event.workspace_cwd.as_deref().unwrap_or(event.folder()?);
        let judge = Judge::new(host, event.session_id.as_deref(), folder, waits)?;
        watchdog::reset(judge.deadline);
        let call = ToolCall::of(adapter, event)?;
        let mut runner = adapter.runner(&call, event, &judge.started_in);
        if runner.route == Route::Rewrite && Displaced::of(&judge.home, host).is_set() {
            runner.route = Route::Direct;
        }
        Ok(Self { host, adapter, event, judge, call, runner })
    }

    fn request(&self, judgement: &Judgement) -> anyhow::Result<ApprovalRequest> {
        let request = self.judge.request(&self.call, judgement, self.event.turn_id.as_deref())?;
        Ok(ApprovalRequest { subagent: self.event.subagent(), ..request })
    }

    /// The request that the call makes before it runs.
    fn first_request(&self, judgement: &Judgement) -> anyhow::Result<ApprovalRequest> {
        let is_wrapped = match self.runner.route {
            Route::Wrapper => true,
            Route::Rewrite => judgement.context.confinement == Confinement::Kernel,
            Route::Sandbox | Route::Direct => false,
        };
        Ok(ApprovalRequest {
            wants_token: is_wrapped && self.call.command().is_some(),
            host_asks_too: self.runner.asks_too,
            ..self.request(judgement)?
        })
    }

    fn note(&self, request_id: RequestId, stage: Stage) -> anyhow::Result<OpenCall> {
        Ok(OpenCall {
            request_id,
            stage,
            call_id: self.event.call_id().map(str::to_owned),
            content_id: self.call.content_id()?,
            turn_id: self.event.turn_id.clone(),
            is_command: self.call.command().is_some(),
            is_subagents: self.event.agent_id.is_some(),
            may_go_anywhere: false,
            was_seen: false,
        })
    }

    /// Without the note the host may ask again, and undo asks first.
    fn keep(&self, note: OpenCall) {
        let _ = self.judge.notes.add(&note);
    }

    /// Answers a call that is about to run.
    pub(super) fn before(&self) -> anyhow::Result<Answer> {
        let judgement = self.judge.judge(&self.call, self.runner);
        let verdict = judgement.assessment.verdict;
        if verdict == Verdict::Pass {
            let is_confined = judgement.assessment.reach == Some(Reach::ReadOnly);
            let needs_rewrite = is_confined && self.runner.route == Route::Rewrite;
            return Ok(if needs_rewrite { Answer::Confine } else { Answer::Abstain });
        }
        let mut request = self.first_request(&judgement)?;
        request.request_id = self.event.request_id(&request)?;
        let approval = match (ask::ask(&self.judge.home, &mut request), verdict) {
            (Ok(approval), _) if !approval.granted => return Ok(denial(&approval)),
            (_, Verdict::Never) => {
                let reason = "Not run. myclaw: it is on the never list.".to_owned();
                return Ok(Answer::Deny { reason, ends_turn: false });
            }
            (result, _) => result?,
        };
        anyhow::ensure!(
            approval.token.is_some() == request.wants_token,
            "the daemon gave no token to run it with: `myclaw daemon stop` lets a new one start"
        );
        let stage = if request.wants_token { Stage::Wrapped } else { Stage::Granted };
        let was_seen = approval.via == Via::Explicit;
        let may_go_anywhere = was_seen && judgement.context.confinement != Confinement::HostSandbox;
        self.keep(OpenCall { was_seen, may_go_anywhere, ..self.note(approval.request_id, stage)? });
        if self.call.judged_as.starts_with("mcp__") {
            handover::offer(&self.judge.home, &self.call.judged_as, &self.call.input, request);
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
        let Judgement { assessment, context, .. } = self.judge.judge(&self.call, self.runner);
        if context.confinement == Confinement::Kernel
            && (assessment.verdict != Verdict::Pass || assessment.reach == Some(Reach::ReadOnly))
        {
            self.judge.home.create()?;
            Displaced::of(&self.judge.home, self.host).set(&self.judge.started_in)?;
        }
        Ok(())
    }

    /// Answers the question that the host is about to ask the person, or leaves it to the host.
    pub(super) fn question(&self) -> anyhow::Result<Answer> {
        let content_id = self.call.content_id()?;
        let is_same = |open: &&OpenCall| {
            open.content_id == content_id
                && open.turn_id == self.event.turn_id
                && open.stage != Stage::Racing
        };
        let granted = self.judge.notes.change(|notes| notes.open.iter().rfind(is_same).cloned());
        let granted = granted.unwrap_or_default();
        let judgement = self.judge.judge(&self.call, self.runner);
        match (self.adapter.prompting(&self.call, self.event), granted) {
            (Prompting::Race { .. }, None) if judgement.assessment.verdict == Verdict::Pass => {
                self.race(judgement)
            }
            (Prompting::Race { takes_grant: true }, Some(open))
                if (open.was_seen || !open.is_command) && self.still_holds(&open, &judgement) =>
            {
                Ok(allowed())
            }
            (Prompting::Leave | Prompting::Race { .. }, _) => Ok(Answer::Abstain),
            (Prompting::Replace { widens_reach }, granted) => {
                // A batch on a tool's call says exactly what may happen. One on a command does not.
                let goes_far_enough = |open: &&OpenCall| {
                    !open.is_command
                        || if widens_reach { open.may_go_anywhere } else { open.was_seen }
                };
                match granted.as_ref().filter(goes_far_enough) {
                    Some(open) if self.still_holds(open, &judgement) => Ok(allowed()),
                    _ => self.ask_instead(granted, widens_reach),
                }
            }
        }
    }

    /// The note only says which grant is meant. Whether that still holds is for the daemon to say.
    fn still_holds(&self, open: &OpenCall, judgement: &Judgement) -> bool {
        self.first_request(judgement).is_ok_and(|request| {
            let request = ApprovalRequest { request_id: Some(open.request_id), ..request };
            ask::wait(&self.judge.home, &request).is_ok_and(|approval| approval.granted)
        })
    }

    fn question_request(&self, mut judgement: Judgement) -> anyhow::Result<ApprovalRequest> {
        if judgement.assessment.no_batch.is_none() {
            let why = format!("{} asks about it itself", self.host.facts().title);
            judgement.demand_card(&self.call, why);
        }
        let request = self.request(&judgement)?;
        let unattended_ms = request.unattended_ms.min(Some(QUESTION_PATIENCE));
        Ok(ApprovalRequest { unattended_ms, ..request })
    }

    /// Puts a card beside the host's question. The host does not say when it has an answer of its
    /// own, so the card goes once a later hook has taken its note.
    fn race(&self, judgement: Judgement) -> anyhow::Result<Answer> {
        let request_id = RequestId(uuid::Uuid::new_v4());
        let request =
            ApprovalRequest { request_id: Some(request_id), ..self.question_request(judgement)? };
        self.keep(self.note(request_id, Stage::Racing)?);
        let is_own = |open: &OpenCall| open.request_id == request_id;
        let is_wanted =
            || self.judge.notes.change(|notes| notes.open.iter().any(is_own)).unwrap_or(false);
        let approval = ask::wait_quietly(&self.judge.home, &request, is_wanted);
        let _ = self.judge.notes.change(|notes| notes.take(is_own));
        self.conclude(&approval?, None)
    }

    /// Asks with a card in place of the host's question.
    fn ask_instead(&self, earlier: Option<OpenCall>, widens_reach: bool) -> anyhow::Result<Answer> {
        let is_leaving = widens_reach && self.runner.route == Route::Sandbox;
        let runner =
            Runner { leaves_sandbox: self.runner.leaves_sandbox || is_leaving, ..self.runner };
        let request = self.question_request(self.judge.judge(&self.call, runner))?;
        let approval = ask::wait(&self.judge.home, &request)?;
        let call_id = earlier.as_ref().and_then(|earlier| earlier.call_id.clone());
        // The new request stands for the call from here on, unless a token runs it.
        if let Some(earlier) = earlier.filter(|earlier| earlier.stage == Stage::Granted)
            && approval.via == Via::Explicit
        {
            let _ = self.judge.notes.change(|notes| {
                notes.take(|open| open.request_id == earlier.request_id);
            });
            let _ = turn::finish(&self.judge.home, earlier.request_id, Outcome::NotRun);
        }
        self.conclude(&approval, call_id)
    }

    /// Only a person's answer takes a question from the host.
    fn conclude(&self, approval: &Approval, call_id: Option<String>) -> anyhow::Result<Answer> {
        Ok(match (approval.via, approval.granted) {
            (Via::Explicit, true) => {
                self.keep(OpenCall { call_id, ..self.note(approval.request_id, Stage::Granted)? });
                allowed()
            }
            (Via::Explicit, false) => denial(approval),
            _ => Answer::Abstain,
        })
    }
}

fn allowed() -> Answer {
    Answer::Allow { reason: String::new(), token: None }
}

fn denial(approval: &Approval) -> Answer {
    let ends_turn = approval.via == Via::TimeoutDeny || approval.is_unattended();
    Answer::Deny { reason: refusal(approval), ends_turn }
}
