//! Judges the calls of one session, and makes their requests.

use std::path::{Path, PathBuf};

use anyhow::Context as _;

use super::Waits;
use super::event::derived_id;
use super::hosts::{Route, Runner, adapter};
use super::notes::SessionNotes;
use super::tool_call::ToolCall;
use crate::approval::{Confinement, EffectClass, Host, Millis, Sender, TraceId};
use crate::config::Config;
use crate::gateway::call::{from_now, request};
use crate::home::Home;
use crate::policy::{Assessment, Context, Dialect, Policy, Verdict};
use crate::protocol::ApprovalRequest;

/// A longer path would not fit into a sender.
const PROJECT_BYTES_MAX: usize = 400;

pub(super) struct Judge {
    pub home: Home,
    pub notes: SessionNotes,
    /// Where the agent started. An agent moves about, and its project must not move with it.
    pub started_in: PathBuf,
    /// How long a request waits for its verdict.
    pub deadline: Millis,
    pub policy: Policy,
    host: Host,
    session_id: Option<String>,
    patience: Millis,
    wants_confinement: bool,
}

/// A call as the policy judges it.
pub(super) struct Judgement {
    pub assessment: Assessment,
    pub context: Context,
    /// The host's sandbox is on, and a grant lets the command out of it.
    leaves_sandbox: bool,
}

impl Judgement {
    /// Makes the call take a card of its own, even if it passes.
    pub(super) fn demand_card(&mut self, call: &ToolCall, why: String) {
        let assessment = &mut self.assessment;
        if assessment.verdict == Verdict::Pass {
            assessment.verdict = Verdict::Ask;
            assessment.classes = vec![EffectClass::new(format!("tool_call:{}", call.tool))];
        }
        assessment.no_batch = Some(why);
    }
}

impl Judge {
    /// The judge of a session whose agent is now in `folder`.
    pub(super) fn new(
        host: Host,
        session_id: Option<&str>,
        folder: &Path,
        waits: Waits,
    ) -> anyhow::Result<Self> {
        let home = Home::from_env()?;
        let config = Config::load(&home)?;
        let notes = SessionNotes::of(&home, host, session_id);
        Ok(Self {
            started_in: adapter(host).start_folder().unwrap_or_else(|| notes.folder(folder)),
            deadline: waits.deadline.min(config.settings().timeout_cli),
            session_id: session_id.map(str::to_owned),
            policy: config.policy(&home)?,
            patience: waits.patience,
            wants_confinement: config.confine.enabled && !crate::client::is_guest(),
            host,
            home,
            notes,
        })
    }

    /// What will hold a command that `runner` runs.
    fn confinement(&self, runner: Runner) -> Confinement {
        match runner.route {
            Route::Sandbox if runner.leaves_sandbox => Confinement::Off,
            Route::Sandbox => Confinement::HostSandbox,
            _ if !self.wants_confinement => Confinement::Off,
            Route::Wrapper | Route::Rewrite if crate::confine::probe().is_ok() => {
                Confinement::Kernel
            }
            _ => Confinement::Unavailable,
        }
    }

    pub(super) fn judge(&self, call: &ToolCall, runner: Runner) -> Judgement {
        let confinement = self.confinement(runner);
        let is_rewritten = (runner.route, confinement) == (Route::Rewrite, Confinement::Kernel);
        let context = Context::new(call.cwd.clone(), Context::at(&self.started_in).project)
            .confined_by(confinement)
            .read_by(if is_rewritten { Dialect::Bash } else { runner.shell });
        let leaves_sandbox = runner.leaves_sandbox && runner.route == Route::Sandbox;
        let assessment = call.assess(&self.policy, &context);
        let mut judgement = Judgement { assessment, context, leaves_sandbox };
        let is_pass = judgement.assessment.verdict == Verdict::Pass;
        if leaves_sandbox || runner.leaves_sandbox && !is_pass {
            judgement.demand_card(call, "it asks to run outside the host's sandbox".to_owned());
        }
        judgement
    }

    /// The request for a call that does not pass, in the turn that the host names or else the latest.
    pub(super) fn request(
        &self,
        call: &ToolCall,
        Judgement { assessment, context, leaves_sandbox }: &Judgement,
        turn_id: Option<&str>,
    ) -> anyhow::Result<ApprovalRequest> {
        let sender = sender(self.host, &context.project, self.policy.home());
        let mut request =
            request(sender, &call.tool, call.arguments(), &call.summary(), assessment, context)
                .context("the policy gave the call no class")?;
        let latest = self.notes.read().map(|notes| (notes.turn_id, notes.turn_label));
        let (latest_id, label) = latest.unwrap_or_default();
        let turn_id = turn_id.or(latest_id.as_deref());
        request.trace_id = trace_id(&request.sender, self.session_id.as_deref(), turn_id);
        request.turn_label = label.filter(|_| turn_id == latest_id.as_deref());
        if call.command().is_some() {
            // The daemon finds a command's paths itself.
            request.changes.clear();
            request.unconfined = *leaves_sandbox;
        }
        request.session = self.session_id.clone();
        request.host = Some(self.host.to_string());
        request.timeout_at = Some(from_now(self.deadline));
        request.unattended_ms = Some(self.patience);
        Ok(request)
    }
}

/// One trace for each turn.
pub(super) fn trace_id(
    sender: &Sender,
    session_id: Option<&str>,
    turn_id: Option<&str>,
) -> Option<TraceId> {
    derived_id((sender, session_id, turn_id?)).ok().map(TraceId)
}

/// Who asks for `host` in `project`, such as `claude:~/code/shop`.
pub fn sender(host: Host, project: &Path, home: &Path) -> Sender {
    let short = project.strip_prefix(home).map(|rest| Path::new("~").join(rest));
    let name = short.as_deref().unwrap_or(project).to_string_lossy();
    let name = name.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(&name);
    if name.len() <= PROJECT_BYTES_MAX {
        return Sender::new(format!("{host}:{name}"));
    }
    let end = &name[name.ceil_char_boundary(name.len() - PROJECT_BYTES_MAX)..];
    Sender::new(format!("{host}:{:.16}…{end}", blake3::hash(name.as_bytes()).to_hex()))
}
