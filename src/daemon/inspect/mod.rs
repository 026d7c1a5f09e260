//! Checks a requester's claims against the world, and turns its request into what is recorded.

mod claim;
mod credentials;
mod edit;
pub mod facts;
mod reach;
mod secrets;
mod targets;

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde_json::{Map, Value};

pub use secrets::masked_path;
pub use targets::locate;

use super::{Caller, DaemonHandle, LoadedConfig, guard, undo};
use crate::approval::{
    Change, Class, Confinement, CopyPlan, EffectClass, Findings, Millis, NoBatch, Request,
    RequestDetails, Reversibility, Risk, Script, TargetPath, TraceId,
};
use crate::policy::{Assessment, Context, Dialect, Policy};
use crate::protocol::{ApprovalRequest, ErrorKind, RpcError};

const LABEL_CHARS_MAX: usize = 120;

/// Where relative paths are taken to start when the request gives no `cwd`. Nothing in it can be
/// checked or saved.
pub fn unknown_folder() -> PathBuf {
    PathBuf::from("/(unknown folder)")
}

/// The policy's account of the command in `args`, if they hold one.
pub fn assess(policy: &Policy, args: &Map<String, Value>, context: &Context) -> Option<Assessment> {
    if let Some(Value::String(command)) = args.get("command") {
        return Some(policy.assess_command(command, context));
    }
    let argv: Vec<String> = serde::Deserialize::deserialize(args.get("argv")?).ok()?;
    Some(policy.assess_argv(&argv, context))
}

/// A request on its way to being recorded.
struct Inspection<'a> {
    policy: &'a Policy,
    request: Request,
    details: RequestDetails,
    /// The policy's account of its command, if it has one.
    command: Option<Assessment>,
    /// Whether its arguments are meant to hold a command, readable or not.
    has_command: bool,
    /// Why its targets cannot be saved, if that is known without trying.
    no_copy: Option<String>,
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

    /// Takes over what the policy found in the command. A requester's own policy may know a
    /// program that ours does not, but cannot make light of what ours finds in those that it knows.
    fn adopt_command(&mut self, daemon: &DaemonHandle) {
        let Some(command) = &self.command else { return };
        self.request.risk = self.request.risk.max(command.risk);
        let is_irreversible = command.reversibility == Reversibility::Irreversible;
        if is_irreversible && (command.risk == Risk::High || !command.unknown_programs_only) {
            self.request.reversibility = Reversibility::Irreversible;
        }
        self.details.notes.extend(command.notes.iter().cloned());
        self.details.found_classes =
            command.classes.iter().chain(&command.programs).cloned().collect();
        if !self.request.found.guest {
            let script =
                |path: &PathBuf| Script { path: path.clone(), digest: daemon.key().of_file(path) };
            self.details.scripts = command.scripts.iter().map(script).collect();
            self.details.globbed = command.globbed;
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
    fn plan_copy(&mut self, daemon: &DaemonHandle, config: &LoadedConfig) {
        let Self { request, details, .. } = self;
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

/// Whether inspecting `asked` is sure not to wait for the disk: it names no path and no command.
pub fn is_diskless(asked: &ApprovalRequest) -> bool {
    let paths = [&asked.targets, &asked.deletes, &asked.protect];
    let names_no_place = asked.cwd.is_none() && asked.changes.is_empty() && asked.held_by.is_none();
    names_no_place
        && paths.iter().all(|paths| paths.is_empty())
        && !asked.classes().any(may_run_commands)
}

/// For other classes, an argument called `command` is not known to be a shell's.
fn may_run_commands(class: &EffectClass) -> bool {
    class.is_fs() || ["shell_run", "web_fetch", "web_send"].contains(&class.verb())
}

/// What is recorded of `asked`, which has its id. This reads the disk, unless the caller is a guest.
pub fn inspect(
    daemon: &DaemonHandle,
    config: &LoadedConfig,
    caller: &Caller,
    asked: ApprovalRequest,
) -> Result<(Request, RequestDetails), RpcError> {
    let policy = if caller.is_guest() { config.guest_policy() } else { Some(&config.policy) };
    let policy = policy.ok_or_else(|| {
        RpcError::new(ErrorKind::Config, "the daemon's policy has a fault: tell its owner")
    })?;
    let place = |dir: &PathBuf| crate::policy::expand_home(dir, policy.home());
    let cwd = asked.cwd.as_ref().map_or_else(unknown_folder, place);

    let may_run = asked.classes().any(may_run_commands);
    let has_command =
        may_run && ["command", "argv"].iter().any(|key| asked.args.contains_key(*key));
    let confinement =
        if caller.is_guest() { Some(Confinement::HostSandbox) } else { asked.confinement };
    let judged_as = confinement.filter(|_| !asked.unconfined).unwrap_or(Confinement::Off);
    let context = (has_command || asked.cwd.is_some()).then(|| {
        let given = asked.project.as_ref().map(|project| Context::new(cwd.clone(), place(project)));
        let context = given.unwrap_or_else(|| policy.context(cwd.clone()));
        context.confined_by(judged_as).read_by(asked.shell.unwrap_or(Dialect::Bash))
    });
    let mut inspection = Inspection {
        policy,
        request: claimed(daemon, caller, &asked, |class| policy.resolve_class(class, &cwd))?,
        details: RequestDetails {
            cwd: asked.cwd.as_ref().map(place),
            confinement,
            turn_label: label(&asked.turn_label),
            session: label(&asked.session),
            subagent: label(&asked.subagent),
            host_asks_too: asked.host_asks_too,
            ..RequestDetails::default()
        },
        command: context
            .as_ref()
            .filter(|_| has_command)
            .and_then(|context| assess(policy, &asked.args, context)),
        has_command,
        no_copy: None,
    };
    inspection.details.project = context.as_ref().map(|context| context.project.clone());
    inspection.find_targets(&asked, &cwd)?;
    inspection.adopt_command(daemon);
    if let Some(why) = asked.no_batch {
        inspection.bar(NoBatch::AlwaysAsk, why);
    }
    (inspection.details.summary, inspection.details.args) = (asked.summary, asked.args);
    inspection.request.found.files_only = inspection
        .command
        .as_ref()
        .map_or_else(|| inspection.is_about_files(), |command| command.files_only);
    context.iter().for_each(|context| inspection.find_reach(context));
    inspection.check_claim();
    inspection.find_what_undo_misses(asked.host.is_some());
    let touches_credential = inspection.withhold_credentials(&cwd);
    inspection.find_diff(touches_credential);
    inspection.mask_paths();
    inspection.plan_copy(daemon, config);
    inspection.mask_text();
    Ok((inspection.request, inspection.details))
}

/// The first line of a name that the requester gives, masked and cut to fit a list.
fn label(text: &Option<String>) -> Option<String> {
    let masked = crate::text::mask(text.as_deref()?.trim());
    Some(masked.lines().next()?.chars().take(LABEL_CHARS_MAX).collect())
}

/// The request as its requester states it.
fn claimed(
    daemon: &DaemonHandle,
    caller: &Caller,
    asked: &ApprovalRequest,
    resolve: impl Fn(&EffectClass) -> Class,
) -> Result<Request, RpcError> {
    Ok(Request {
        request_id: asked.request_id.ok_or_else(|| RpcError::internal("the request has no id"))?,
        trace_id: asked.trace_id.unwrap_or_else(|| TraceId(daemon.new_id())),
        sender: asked.sender.clone(),
        channel: asked.channel,
        tool_name: asked.tool_name.as_str().into(),
        effect_class: resolve(&asked.effect_class),
        extra_classes: asked.extra_classes.iter().map(resolve).collect(),
        reversibility: asked.reversibility,
        risk: asked.risk,
        timeout: Millis(0),
        fingerprint: daemon.key().of_request(asked).map_err(RpcError::invalid)?,
        found: Findings {
            executor_reverses: asked.executor_reverses,
            guest: caller.is_guest(),
            held_by: asked.held_by,
            leaves_confinement: asked.unconfined,
            opens_batch: asked.opens_batch_ms,
            host: caller
                .process
                .as_ref()
                .zip(asked.host.as_ref())
                .and_then(|(hook, name)| guard::host_of(hook, name)),
            ..Findings::default()
        },
    })
}
