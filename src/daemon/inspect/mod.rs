//! Turns a call or a claim into what is recorded.
//!
//! A raw call is judged here, once ([`call`]). A requester's own account is held against the world
//! ([`claim`]). What the card, the grant and undo need of either goes into the details.

mod allowable;
mod call;
mod claim;
mod credentials;
mod edit;
pub(super) mod facts;
mod reach;
mod secrets;
mod targets;

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde_json::Value;
use uuid::Uuid;

pub(super) use claim::analyse_command;
pub(super) use secrets::masked_path;
pub(super) use targets::locate;

use super::{Caller, DaemonHandle, LoadedConfig, guard, undo};
use crate::approval::{
    Change, Confinement, CopyPlan, Findings, Fingerprint, Millis, NoBatch, Request, RequestDetails,
    Script, TargetPath, TraceId,
};
use crate::policy::{Judgement, Policy};
use crate::protocol::{ApprovalRequest, Asked, ErrorKind, RpcError};

const LABEL_CHARS_MAX: usize = 120;
/// How many programs of a command, and how many words of each, are kept for its card.
const INVOCATIONS_MAX: usize = 100;
const WORDS_MAX: usize = 200;

/// Where relative paths are taken to start when the request gives no `cwd`. Nothing in it can be
/// checked or saved.
pub(super) fn unknown_folder() -> PathBuf {
    PathBuf::from("/(unknown folder)")
}

/// A request on its way to being recorded.
struct Inspection<'a> {
    daemon: &'a DaemonHandle,
    policy: &'a Policy,
    request: Request,
    details: RequestDetails,
    /// The judgement of its command, if it has one.
    command: Option<Judgement>,
    /// Why its targets cannot be saved, if that is known without trying.
    no_copy: Option<String>,
    /// Whether the daemon judged it from a raw call.
    is_call: bool,
}

impl Inspection<'_> {
    /// Keeps batches away. Of several reasons, the card gives the one that tells the reader most.
    fn bar(&mut self, why: NoBatch, particulars: impl Into<Option<String>>) {
        if self.request.found.no_batch.is_none_or(|earlier| why < earlier) {
            self.request.found.no_batch = Some(why);
            self.details.no_batch = particulars.into();
        }
    }

    /// Whether the requester says that files are all that it touches.
    fn is_about_files(&self) -> bool {
        self.request.classes().all(|class| class.name.is_fs())
    }

    /// Keeps what later steps need of a command's judgement.
    fn adopt_command(&mut self, command: Judgement) {
        let Self { request, details, .. } = self;
        // Of a requester's own executor nothing is known.
        request.found.reach = command.reach.filter(|_| details.confinement.is_some());
        details.notes.extend(command.notes.iter().cloned());
        details.found_classes = command.classes.iter().chain(&command.programs).cloned().collect();
        if !request.found.guest {
            let key = self.daemon.key();
            let script = |path: &PathBuf| Script { path: path.clone(), digest: key.of_file(path) };
            details.scripts = command.scripts.iter().map(script).collect();
            details.globbed = command.globbed;
            details.changes_unnamed = command.changes_unnamed;
            details.other_trees.clone_from(&command.other_trees);
            let count = command.invocations.iter().rposition(|program| program.destroys);
            let count = count.map_or(0, |last| INVOCATIONS_MAX.min(last + 1));
            details.invocations = command.invocations[..count].to_vec();
            for program in &mut details.invocations {
                if program.words.len() > WORDS_MAX {
                    program.words.splice(WORDS_MAX.., [None]);
                }
            }
        }
        self.command = Some(command);
    }

    /// Applies what holds whoever has judged it: the never list, and the width of a batch.
    fn check_limits(&mut self) {
        let Self { policy, request, details, .. } = self;
        details.never =
            details.on_never_list(request, |classes, paths| policy.never(classes, paths));
        request.found.never |= details.never.is_some();
        let too_wide = request.batch_classes().find(|class| policy.is_too_wide(class));
        if let Some(class) = too_wide.map(|class| class.name.to_string()) {
            self.bar(NoBatch::TooWide, class);
        }
    }

    /// Notes where restoring the targets would not be the whole way back.
    fn find_what_undo_misses(&mut self, is_hosts: bool) {
        let Self { request, details, command, .. } = self;
        // A host reports the end of a call, and not of what the call left running.
        let asks_for_it = ["run_in_background", "is_background"]
            .iter()
            .any(|key| details.args.get(*key) == Some(&Value::Bool(true)));
        details.outlives =
            is_hosts && command.as_ref().is_some_and(|command| command.background || asks_for_it);
        let written: HashSet<_> = details
            .targets
            .iter()
            .filter(|target| target.change == Change::Write)
            .map(|target| &target.real)
            .collect();
        let leaves_more = |target: &TargetPath| match target.change {
            // `mkdir -p x/../y` makes `x` too.
            Change::Create => {
                target.given.ancestors().any(|path| path.ends_with("..") && !path.exists())
            }
            // A file that is written and then taken away stays written under its other names.
            Change::Move | Change::Remove if written.contains(&target.real) => {
                target.real.metadata().is_ok_and(|file| file.is_file() && file.nlink() > 1)
            }
            _ => false,
        };
        if details.outlives || !request.found.guest && details.targets.iter().any(leaves_more) {
            request.found.files_only = false;
        }
    }

    /// Finds out whether the targets can be saved. A change to files is reversible only if so.
    fn plan_copy(&mut self, config: &LoadedConfig) {
        let Self { daemon, request, details, .. } = self;
        let has_targets = !details.targets.is_empty() || !details.protect.is_empty();
        // The journal of its command saves what a held effect changes.
        if request.found.guest || request.found.never || request.found.held_by.is_some() {
            return;
        }
        request.found.recheck = has_targets || !details.scripts.is_empty() || details.globbed;
        let stays_in_project =
            self.command.as_ref().is_some_and(|command| command.stays_in_project);
        undo::plan_copy(daemon, config, request, details, self.no_copy.take(), stays_in_project);
        if request.found.copy == CopyPlan::Impossible {
            self.bar(NoBatch::AlwaysAsk, "no copy can be saved".to_owned());
        }
    }
}

/// A request as it is to be recorded, and as it was stated.
pub(super) struct Inspected {
    pub request: Request,
    pub details: RequestDetails,
    /// It no longer has its arguments and summary.
    pub stated: ApprovalRequest,
    /// What goes with a grant, if the requester wants that.
    pub token: Option<String>,
}

/// What is recorded of `asked`. This reads the disk, unless the caller is a guest.
pub(super) fn inspect(
    daemon: &DaemonHandle,
    config: &LoadedConfig,
    caller: &Caller,
    mut asked: Asked,
) -> Result<Inspected, RpcError> {
    let request_id = asked.ensure_id();
    let agents_policy;
    let (mut inspection, mut stated) = match asked {
        Asked::Call(_) if caller.is_guest() => {
            let message = "the daemon cannot see a guest's files to judge a call: send `request`";
            return Err(RpcError::new(ErrorKind::NoMethod, message));
        }
        Asked::Call(call) => {
            let places = config.file.confine.passing(call.places.clone());
            agents_policy = config.policy.for_agent(&places).for_sender(&call.sender);
            let fingerprint = daemon.key().of_call(&call).map_err(RpcError::invalid)?;
            let (judgement, context) = (call.judge(&agents_policy), call.context.clone());
            let (is_unannounced, only_reads) = (call.is_unannounced, call.only_reads(&judgement));
            let stated = call.into_request(&judgement);
            stated.validate()?;
            let mut inspection =
                Inspection::new(daemon, &agents_policy, caller, &stated, fingerprint)?;
            inspection.is_call = true;
            inspection.take_judgement(judgement, &stated, &context, only_reads)?;
            inspection
                .details
                .notes
                .splice(..0, is_unannounced.then(|| call::UNANNOUNCED.to_owned()));
            (inspection, stated)
        }
        Asked::Claim(mut stated) => {
            stated.validate()?;
            stated.sender = caller.scoped(stated.sender);
            let policy =
                if caller.is_guest() { config.guest_policy() } else { Some(&config.policy) };
            let policy = policy.ok_or_else(|| {
                RpcError::new(ErrorKind::Config, "the daemon's policy has a fault: tell its owner")
            })?;
            let fingerprint = daemon.key().of_request(&stated).map_err(RpcError::invalid)?;
            let mut inspection = Inspection::new(daemon, policy, caller, &stated, fingerprint)?;
            inspection.check_claim(&stated)?;
            (inspection, stated)
        }
    };
    let command = stated.command().filter(|_| stated.wants_token);
    let token = command.map(|command| daemon.key().token(request_id, &command));
    inspection.complete(config, &mut stated);
    Ok(Inspected { request: inspection.request, details: inspection.details, stated, token })
}

impl<'a> Inspection<'a> {
    /// The request as its requester states it.
    fn new(
        daemon: &'a DaemonHandle,
        policy: &'a Policy,
        caller: &Caller,
        stated: &ApprovalRequest,
        fingerprint: Fingerprint,
    ) -> Result<Self, RpcError> {
        let place = |folder: &PathBuf| crate::policy::expand_home(folder, policy.home());
        let cwd = stated.cwd.as_ref().map(place);
        let real_cwd = cwd.as_ref().and_then(|cwd| Some(policy.resolve(cwd, cwd).ok()?.real));
        let details = RequestDetails {
            real_cwd: real_cwd.filter(|real| Some(real) != cwd.as_ref() && !caller.is_guest()),
            cwd,
            project: stated.project.as_ref().map(place),
            confinement: caller
                .is_guest()
                .then_some(Confinement::HostSandbox)
                .or(stated.confinement),
            turn_label: label(&stated.turn_label),
            session: label(&stated.session),
            subagent: label(&stated.subagent),
            host_asks_too: stated.host_asks_too,
            patience: stated.unattended_ms.filter(|_| stated.wants_token),
            ..RequestDetails::default()
        };
        let cwd = details.cwd.clone().unwrap_or_else(unknown_folder);
        let resolve = |class| allowable::resolve_class(policy, class, &cwd);
        let host = caller.process.as_ref().zip(stated.host.as_ref());
        let request = Request {
            request_id: stated.request_id.ok_or_else(|| RpcError::internal("it has no id"))?,
            trace_id: stated.trace_id.unwrap_or_else(|| TraceId(Uuid::new_v4())),
            sender: stated.sender.clone(),
            channel: stated.channel,
            tool_name: stated.tool_name.as_str().into(),
            effect_class: resolve(&stated.effect_class),
            extra_classes: stated.extra_classes.iter().map(resolve).collect(),
            reversibility: stated.reversibility,
            risk: stated.risk,
            timeout: Millis(0),
            fingerprint,
            found: Findings {
                executor_reverses: stated.executor_reverses,
                guest: caller.is_guest(),
                held_by: stated.held_by,
                leaves_confinement: stated.unconfined,
                opens_batch: stated.opens_batch_ms,
                opens_kind: stated.opens_kind.unwrap_or_default(),
                host: host.and_then(|(hook, name)| guard::host_of(hook, name)),
                ..Findings::default()
            },
        };
        Ok(Self { daemon, policy, request, details, command: None, no_copy: None, is_call: false })
    }

    /// The steps that are the same for a call and a claim. They take `stated`'s text.
    fn complete(&mut self, config: &LoadedConfig, stated: &mut ApprovalRequest) {
        self.details.summary = std::mem::take(&mut stated.summary);
        self.details.args = std::mem::take(&mut stated.args);
        let of_command = self.command.as_ref().and_then(|command| command.no_batch.clone());
        if let Some(why) = stated.no_batch.take().or(of_command) {
            self.bar(NoBatch::AlwaysAsk, why);
        }
        self.request.found.files_only =
            self.command.as_ref().map_or(self.is_about_files(), |command| command.files_only);
        self.widen_reach();
        self.check_limits();
        self.find_what_undo_misses(stated.host.is_some());
        let cwd = self.details.cwd.clone().unwrap_or_else(unknown_folder);
        let touches_credential = self.withhold_credentials(&cwd);
        self.find_diff(touches_credential);
        self.mask_paths();
        self.find_allowable();
        self.plan_copy(config);
        self.mask_text();
    }
}

/// The first line of a name that the requester gives, masked and cut to fit a list.
fn label(text: &Option<String>) -> Option<String> {
    let masked = crate::text::mask(text.as_deref()?.trim());
    Some(masked.lines().next()?.chars().take(LABEL_CHARS_MAX).collect())
}
