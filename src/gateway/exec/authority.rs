//! Whom the supervisor of a command asks.

use std::collections::HashSet;
use std::process::ExitStatus;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::json;

use super::child::outcome;
use crate::approval::{BatchId, BatchKind, GUARDED_FILES, RequestId, Reversibility, Risk};
use crate::client::{Asking, Client, ClientError, Side, Start};
use crate::confine::{Authority, Effect, Held, HeldVerdict};
use crate::home::Home;
use crate::platform::{has_hung_up, lock};
use crate::policy::GitUse;
use crate::protocol::{ApprovalRequest, BatchesParams, FinishParams, Grant, WithdrawParams};

/// An undo that stops a command waits for its supervisor, so the supervisor cannot wait for long.
const LAST_WORD_WAIT: Duration = Duration::from_millis(500);

/// Sends or joins the request for a held effect of a granted command.
pub(crate) fn ask_about(
    home: &Home,
    grant: &Grant,
    held: &Held,
    start: Start,
) -> Result<Asking, ClientError> {
    let send = |start| Asking::send_with(home, held_request(grant, held), start);
    match held.review {
        // The changes are made already, so they must not stay while nobody can answer.
        Some(_) => send(Start::Never).map(Asking::without_reconnecting),
        None => send(start),
    }
}

fn held_request(grant: &Grant, held: &Held) -> ApprovalRequest {
    let is_grave = matches!(held.effect, Effect::Git(GitUse::Push(_)) | Effect::Destroy { .. });
    let reversibility = match held.effect {
        _ if held.can_be_undone => Reversibility::Reversible,
        Effect::Write(_) | Effect::Delete(_) | Effect::Destroy { .. } => {
            Reversibility::Irreversible
        }
        _ if is_grave => Reversibility::Irreversible,
        Effect::Read(_)
        | Effect::Connect(_)
        | Effect::Socket(_)
        | Effect::Token(_)
        | Effect::Unread(_)
        | Effect::Git(_) => Reversibility::ReversibleWithCost,
    };
    let mut request = ApprovalRequest::new(
        grant.sender.clone(),
        "held_effect",
        held.class(),
        held.summary(),
        reversibility,
        if is_grave { Risk::High } else { Risk::Medium },
    );
    if let Effect::Destroy { statement, .. } = &held.effect {
        request.args.insert("statement".to_owned(), json!(statement));
    }
    request.args.insert("why".to_owned(), json!(held.why));
    request.targets.extend(held.effect.file().map(|path| path.to_string_lossy().as_ref().into()));
    if held.is_guarded && matches!(held.effect, Effect::Write(_) | Effect::Delete(_)) {
        request.no_batch = Some("other programs run or obey such a file".to_owned());
    }
    if let Some(review) = &held.review {
        request.tool_name = GUARDED_FILES.into();
        request.targets.clone_from(&review.paths);
        request.args.insert("diff".to_owned(), json!(review.diff));
    }
    request.request_id = Some(held.request_id);
    request.trace_id = Some(grant.trace_id);
    request.held_by = Some(grant.request_id);
    request.channel = grant.channel;
    request.cwd = Some(grant.cwd.clone());
    request.project = Some(grant.project.clone());
    request
}

/// The daemon that granted the command.
pub(super) struct Daemon {
    home: Home,
    grant: Grant,
    /// It closes when the daemon ends.
    connection: Mutex<Option<Client>>,
    allowances: Mutex<Allowances>,
}

/// The sender's allowances that were active when an effect was granted.
#[derive(Default)]
struct Allowances {
    ids: HashSet<BatchId>,
    /// The size of the mirror when they were last checked.
    ledger_size: Option<u64>,
}

impl Daemon {
    pub(super) fn new(home: Home, grant: Grant) -> Self {
        Self { home, grant, connection: Mutex::default(), allowances: Mutex::default() }
    }

    fn connect(&self) -> Option<Client> {
        Client::connect(&self.home, Side::Agent, Start::Never).ok()
    }

    /// With no answer from the daemon, there is none.
    fn active_allowances(&self) -> Vec<BatchId> {
        let params = BatchesParams { sender: Some(self.grant.sender.clone()) };
        let batches = self.connect().and_then(|mut client| client.call(&params).ok());
        let allowances = batches.into_iter().flatten().filter(|it| it.kind == BatchKind::Allowance);
        allowances.map(|it| it.batch_id).collect()
    }
}

impl Authority for Daemon {
    fn ask(&self, held: &Held, waiting: &dyn Fn(bool)) -> HeldVerdict {
        // A daemon that a supervisor started would be as restricted, and part of its command.
        let asking = ask_about(&self.home, &self.grant, held, Start::Never);
        let mut is_told = false;
        let tell = |news: &crate::protocol::Waiting| {
            if !std::mem::replace(&mut is_told, true) {
                waiting(news.attended);
            }
        };
        match asking.and_then(|mut asking| asking.wait(tell)) {
            Ok(approval) if approval.granted => {
                let active = self.active_allowances();
                lock(&self.allowances).ids.extend(active);
                HeldVerdict::Granted
            }
            Ok(approval) => HeldVerdict::Denied(approval.describe()),
            Err(error) => HeldVerdict::Denied(error.to_string()),
        }
    }

    fn daemon_is_running(&self) -> bool {
        let mut connection = lock(&self.connection);
        if connection.as_ref().is_none_or(has_hung_up) {
            *connection = self.connect();
        }
        connection.is_some()
    }

    fn has_lost_allowance(&self) -> bool {
        let known = &mut lock(&self.allowances);
        // Its end is an event, so nothing is to be asked until the ledger grows.
        let size = self.home.mirror().metadata().ok().map(|mirror| mirror.len());
        if known.ids.is_empty() || std::mem::replace(&mut known.ledger_size, size) == size {
            return false;
        }
        let (active, count) = (self.active_allowances(), known.ids.len());
        known.ids.retain(|id| active.contains(id));
        known.ids.len() < count
    }

    fn withdraw(&self, request_id: RequestId) {
        if let Some(mut client) = self.connect() {
            let _ = client.send(&WithdrawParams { request_id });
            let _ = client.receive(Some(LAST_WORD_WAIT));
        }
    }

    fn report_end(&self, status: ExitStatus) {
        if let Some(mut client) = self.connect() {
            let _ = client.send(&FinishParams::new(self.grant.request_id, outcome(status)));
            let _ = client.receive(Some(LAST_WORD_WAIT));
        }
    }
}

/// For a command that passes, and so has no grant.
pub(super) struct Nobody;

impl Authority for Nobody {
    fn ask(&self, _: &Held, _: &dyn Fn(bool)) -> HeldVerdict {
        HeldVerdict::Denied("the command runs with no card".to_owned())
    }

    fn daemon_is_running(&self) -> bool {
        false
    }

    fn has_lost_allowance(&self) -> bool {
        false
    }

    fn withdraw(&self, _: RequestId) {}

    fn report_end(&self, _: ExitStatus) {}
}
