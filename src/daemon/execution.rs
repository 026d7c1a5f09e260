//! From a grant to its executor: one-time tokens, and the effects that a running command is held at.

use std::path::PathBuf;
use std::sync::Arc;

use super::inspect::unknown_folder;
use super::{Caller, DaemonHandle, Engine, Router, undo};
use crate::approval::{
    Command, Details, Event, NoBatch, Reach, Refusal, Request, RequestDetails, RequestId, Seq,
    TargetPath,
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
        Ok((seq, approval, reach))
    };
    let (seq, approval, reach) = daemon.call(job).await?;
    undo::granted(&daemon, &approval, &caller);
    let describe = move |daemon: &DaemonHandle| {
        let (request, details) = recorded(daemon, seq)?;
        let places = |target: &TargetPath| -> Vec<_> {
            target.places().map(|path| (PathBuf::from(path), target.change)).collect()
        };
        let cwd = details.real_cwd.clone().or(details.cwd.clone()).unwrap_or_else(unknown_folder);
        Ok(Grant {
            request_id,
            trace_id: request.trace_id,
            sender: request.sender.clone(),
            channel: request.channel,
            project: details.project.clone().unwrap_or_else(|| cwd.clone()),
            cwd,
            journal: (reach == Reach::Project)
                .then(|| undo::journal_plan(daemon, &request, &details))
                .transpose()?,
            extra_reach: details.extra_reach.clone(),
            reach,
            targets: details.targets.iter().flat_map(places).collect(),
            protect: details.protect.iter().flat_map(places).map(|(path, _)| path).collect(),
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
    request: Arc<Request>,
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
        let (request, details) = daemon.blocking(move |daemon| recorded(daemon, seq)).await?;
        Ok(Self { request, details })
    }

    /// Ties an effect's request to this command, so that a batch has to cover both.
    pub(super) fn tie(&self, effect: &mut Request, details: &mut RequestDetails) {
        let own = effect.classes().cloned();
        effect.found.batch_classes = own.chain(self.request.program_classes()).collect();
        details.held_command = self.details.command();
        details.project.clone_from(&self.details.project);
        details.subagent.clone_from(&self.details.subagent);
        details.session.clone_from(&self.details.session);
        details.turn_label.clone_from(&self.details.turn_label);
        let is_named = self.request.no_batch().is_none() && self.details.is_named_by_classes;
        if effect.found.no_batch.is_none() && !is_named {
            effect.found.no_batch = Some(NoBatch::AlwaysAsk);
            details.no_batch = Some("the next such command could be any code".to_owned());
        }
    }
}
