//! One session of an agent: who asks, where, and what will hold its commands.

use std::path::{Path, PathBuf};

use uuid::Uuid;

use super::Waits;
use super::event::derived_id;
use super::hosts::{Route, Runner, adapter};
use super::notes::SessionNotes;
use super::tool_call::ToolCall;
use crate::approval::{Confinement, Host, Millis, Sender, TraceId};
use crate::config::Config;
use crate::gateway::Confiner;
use crate::gateway::call::{asked, from_now, shrink_edit};
use crate::home::Home;
use crate::policy::{Context, Dialect, Judgement, Policy, Verdict};
use crate::protocol::{Asked, Call};

/// A longer path would not fit into a sender.
const PROJECT_BYTES_MAX: usize = 400;

pub(super) struct Session {
    pub home: Home,
    /// Stands for it among the daemon's open calls.
    pub key: Uuid,
    /// Where the agent started. An agent moves about, and its project must not move with it.
    pub started_in: PathBuf,
    /// How long a request waits for its verdict.
    pub deadline: Millis,
    pub policy: Policy,
    project: PathBuf,
    sender: Sender,
    host: Host,
    id: Option<String>,
    notes: SessionNotes,
    patience: Millis,
    confiner: Confiner,
}

/// A call, with what the policy makes of it here. That only decides whether the daemon is needed.
pub(super) struct Screened {
    pub call: Call,
    pub judgement: Judgement,
}

impl Screened {
    pub(super) fn passes(&self) -> bool {
        self.judgement.verdict == Verdict::Pass && self.call.no_batch.is_none()
    }

    /// What the daemon is sent.
    pub(super) fn asked(&self) -> Asked {
        asked(self.call.clone(), |_| self.judgement.clone())
    }
}

impl Session {
    /// The session whose agent is now in `folder`.
    pub(super) fn new(
        host: Host,
        id: Option<&str>,
        folder: &Path,
        waits: Waits,
    ) -> anyhow::Result<Self> {
        let home = Home::from_env()?;
        let config = Config::load(&home)?;
        let notes = SessionNotes::of(&home, host, id);
        let started_in = adapter(host).start_folder().unwrap_or_else(|| notes.folder(folder));
        let (policy, project) = (config.policy(&home)?, Context::at(&started_in).project);
        let sender = sender(host, &notes.read().project_of(&started_in), policy.home());
        Ok(Self {
            key: session_key(host, id),
            started_in,
            deadline: waits.deadline.min(config.settings().timeout_cli),
            id: id.map(str::to_owned),
            policy: policy.for_sender(&sender),
            project,
            sender,
            patience: waits.patience,
            confiner: Confiner::here(&config),
            host,
            home,
            notes,
        })
    }

    /// What will hold a command that `runner` runs.
    fn confinement(&self, runner: Runner) -> Confinement {
        match (runner.route, self.confiner) {
            (Route::Sandbox, _) if runner.leaves_sandbox => Confinement::Off,
            (Route::Sandbox, _) => Confinement::HostSandbox,
            (Route::Direct, Confiner::Kernel(_)) => Confinement::Unavailable,
            (_, confiner) => confiner.confinement(),
        }
    }

    /// Makes the call of the turn that the host names, or else of the latest, and screens it.
    pub(super) fn screen(
        &self,
        tool_call: &ToolCall,
        runner: Runner,
        turn_id: Option<&str>,
    ) -> Screened {
        let confinement = self.confinement(runner);
        let is_rewritten = (runner.route, confinement) == (Route::Rewrite, Confinement::Kernel);
        let context = Context::new(&tool_call.cwd, &self.project).read_by(if is_rewritten {
            Dialect::Bash
        } else {
            runner.shell
        });
        let sender = self.sender.clone();
        let notes = self.notes.read();
        let turn_id = turn_id.or(notes.turn_id.as_deref());
        let leaves_sandbox = runner.leaves_sandbox && runner.route == Route::Sandbox;
        let mut call = Call {
            confinement,
            trace_id: trace_id(&sender, self.id.as_deref(), turn_id),
            turn_label: notes.turn_label.clone().filter(|_| turn_id == notes.turn_id.as_deref()),
            unconfined: leaves_sandbox && tool_call.command().is_some(),
            session: self.id.clone(),
            host: Some(self.host.to_string()),
            timeout_at: Some(from_now(self.deadline)),
            unattended_ms: Some(self.patience),
            ..tool_call.to_call(sender, context)
        };
        let judgement = call.judge(&self.policy);
        if leaves_sandbox || runner.leaves_sandbox && judgement.verdict != Verdict::Pass {
            call.no_batch = Some("it asks to run outside the host's sandbox".to_owned());
        }
        shrink_edit(&mut call, &judgement);
        Screened { call, judgement }
    }
}

/// Stands for a host's session among the daemon's open calls.
pub(super) fn session_key(host: Host, session_id: Option<&str>) -> Uuid {
    derived_id((host, session_id))
}

/// One trace for each turn.
pub(super) fn trace_id(
    sender: &Sender,
    session_id: Option<&str>,
    turn_id: Option<&str>,
) -> Option<TraceId> {
    Some(TraceId(derived_id((sender, session_id, turn_id?))))
}

/// Who asks for `host` in `project`, such as `claude:~/code/shop`.
pub(crate) fn sender(host: Host, project: &Path, home: &Path) -> Sender {
    let short = project.strip_prefix(home).map(|rest| Path::new("~").join(rest));
    let name = short.as_deref().unwrap_or(project).to_string_lossy();
    let name = name.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(&name);
    if name.len() <= PROJECT_BYTES_MAX {
        return Sender::new(format!("{host}:{name}"));
    }
    let end = &name[name.ceil_char_boundary(name.len() - PROJECT_BYTES_MAX)..];
    Sender::new(format!("{host}:{:.16}…{end}", blake3::hash(name.as_bytes()).to_hex()))
}
