//! From a grant to its executor: one-time tokens, and the effects that a running command is held at.

use std::path::PathBuf;
use std::sync::Arc;

use super::inspect::unknown_folder;
use super::{Caller, DaemonHandle, Engine, Router, undo};
use crate::approval::{
    Class, Command, Details, Event, Reach, Refusal, Request, RequestDetails, RequestId, Seq,
    TargetPath, Via,
};
use crate::protocol::{AttachParams, ErrorKind, Grant, RedeemParams, RpcError, Standing};

/// Adds the methods of executors.
pub(super) fn add_methods(router: &mut Router) {
    router.add(redeem).add(attach);
}

/// The request that was recorded at `seq`. This reads the disk.
fn recorded(
    daemon: &DaemonHandle,
    seq: Seq,
) -> Result<(Arc<Request>, Arc<RequestDetails>), RpcError> {
    let entry = daemon.entry(seq)?;
    match (entry.event, entry.details) {
        (Event::Pending(request), Some(Details::Request(details))) => Ok((request, details)),
        _ => {
            Err(RpcError::new(ErrorKind::Erased, "the command's details were erased: run it again"))
        }
    }
}

async fn redeem(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    params: RedeemParams,
) -> Result<Grant, RpcError> {
    let request_id = daemon.key().redeem(&params.token, &params.command).ok_or_else(|| {
        let message =
            "this token was not issued for this command: have the command asked for again";
        RpcError::new(ErrorKind::Token, message)
    })?;
    let executor = caller.clone();
    let job = move |engine: &mut Engine| {
        let seq = undo::granted_case(engine.state(), &executor, request_id)?.asked_seq();
        let approval = engine.approval(request_id)?;
        // A guest's own boundary holds its commands.
        let reach = approval.reach.or(executor.is_guest().then_some(Reach::Unconfined));
        let reach = reach.ok_or_else(|| {
            let message = "this token's card did not say how far a command can go, so it runs \
                           none: ask again, with the command and its `confinement`";
            RpcError::new(ErrorKind::Token, message)
        })?;
        engine.run(&Command::Redeem { request_id })?;
        Ok((seq, approval, reach, engine.state().batches.clone(), engine.now()))
    };
    let (seq, approval, reach, batches, now) = daemon.call(job).await?;
    undo::granted(&daemon, &approval, &caller);
    let is_seen = approval.via == Via::Explicit;
    let describe = move |daemon: &DaemonHandle| {
        let (request, details) = recorded(daemon, seq)?;
        let places = |target: &TargetPath| -> Vec<_> {
            target.places().map(|path| (PathBuf::from(path), target.change)).collect()
        };
        let cwd = details.real_cwd.clone().or(details.cwd.clone()).unwrap_or_else(unknown_folder);
        let project = details.project.clone().unwrap_or_else(|| cwd.clone());
        let is_gits = |class: &&Class| {
            class.name.verb().starts_with("git_") && details.found_classes.contains(&class.name)
        };
        let shown = request.found.allowable.iter().map(|own| &own.class);
        let shown = shown.chain(request.classes().filter(is_gits));
        let policy = &daemon.config().policy;
        let allowed = (batches.allowances(&request.sender, &project, now).chain(shown))
            .filter(|class| policy.never(std::slice::from_ref(class), &[]).is_none());
        Ok(Grant {
            allowed: allowed.map(|class| class.key().clone()).collect(),
            request_id,
            trace_id: request.trace_id,
            sender: request.sender.clone(),
            channel: request.channel,
            project,
            cwd,
            journal: (reach == Reach::Project)
                .then(|| undo::journal_plan(daemon, &request, &details))
                .transpose()?,
            extra_reach: details.extra_reach.clone(),
            reach,
            is_seen,
            targets: details.targets.iter().flat_map(places).collect(),
            protect: (details.protect.iter().flat_map(places).map(|(path, _)| path))
                .chain(details.other_trees.iter().cloned())
                .collect(),
        })
    };
    daemon.blocking(describe).await
}

async fn attach(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    AttachParams { request_id }: AttachParams,
) -> Result<Standing, RpcError> {
    let executor = caller.clone();
    let job = move |engine: &mut Engine| {
        let case = undo::granted_case(engine.state(), &executor, request_id)?;
        if case.action().is_over() {
            return Err(Refusal::Spent { request_id, why: "the action has finished" }.into());
        }
        Ok((case.trace().undo().closed, engine.approval(request_id)?))
    };
    let (stop, approval) = daemon.call(job).await?;
    undo::granted(&daemon, &approval, &caller);
    Ok(Standing { stop })
}

/// The running command behind a held effect.
pub(super) struct HeldCommand {
    details: Arc<RequestDetails>,
}

impl HeldCommand {
    /// Looks up the granted command with this id.
    pub(super) async fn find(
        daemon: &DaemonHandle,
        caller: &Arc<Caller>,
        request_id: RequestId,
    ) -> Result<Self, RpcError> {
        let caller = caller.clone();
        let seq = daemon
            .call(move |engine| {
                Ok(undo::granted_case(engine.state(), &caller, request_id)?.asked_seq())
            })
            .await?;
        let (_, details) = daemon.blocking(move |daemon| recorded(daemon, seq)).await?;
        Ok(Self { details })
    }

    /// Gives an effect's request what it shares with this command.
    pub(super) fn tie(&self, effect: &mut Request, details: &mut RequestDetails) {
        if effect.found.project.is_some() {
            effect.found.project =
                self.details.project.as_ref().map(|root| root.to_string_lossy().into_owned());
        }
        details.patience = self.details.patience;
        details.held_command = self.details.command();
        details.project.clone_from(&self.details.project);
        details.subagent.clone_from(&self.details.subagent);
        details.session.clone_from(&self.details.session);
        details.turn_label.clone_from(&self.details.turn_label);
    }
}
