//! The methods about requests, batches and the daemon itself.

use std::sync::Arc;

use tokio::sync::broadcast::error::RecvError;

use super::{Caller, DaemonHandle, Role, Router, embedded, execution, open_calls, undo};
use crate::approval::{
    Approval, Autonomy, BatchGrant, Channel, Command, Level, Refusal, Sender, TutorCounter,
    Withdrawal,
};
use crate::protocol::{
    ApprovalRequest, AutonomyParams, BatchesParams, Call, DecideParams, Empty, MissedParams,
    Notice, PendingParams, RevokeParams, RpcError, ShowParams, ShutdownParams, StatusParams,
    Stopping, TutorListParams, UnmuteParams, WatchParams, WithdrawParams, notification,
};

/// Every method of the daemon.
pub(super) fn router() -> Router {
    let mut router = Router::default();
    router.add(withdraw).add(decide).add(watch).add(autonomy).add(revoke_batch);
    router.add(tutor_list).add(tutor_unmute);
    router.add(read_by_connection::<ApprovalRequest>).add(read_by_connection::<Call>);
    router.add(async |daemon: DaemonHandle, caller: Arc<Caller>, params: PendingParams| {
        caller.watcher.get_or_init(|| daemon.watcher());
        daemon.pending(params.brief).await
    });
    router.add(async |daemon: DaemonHandle, caller: Arc<Caller>, params: ShowParams| {
        daemon.show(caller.person(), params.request_id).await
    });
    router.add(async |daemon: DaemonHandle, caller: Arc<Caller>, params: BatchesParams| {
        daemon.active_batches(named_sender(&caller, params.sender)?).await
    });
    router.add(async |daemon: DaemonHandle, _, _: StatusParams| daemon.status().await);
    router.add(async |daemon: DaemonHandle, _, _: MissedParams| daemon.missed().await);
    router.add(async |daemon: DaemonHandle, _, _: ShutdownParams| {
        daemon.stop();
        Ok(Stopping { pid: std::process::id() })
    });
    execution::add_methods(&mut router);
    open_calls::add_methods(&mut router);
    undo::add_methods(&mut router);
    embedded::add_methods(&mut router);
    router
}

/// The router only has to know such a method, to tell an approver that it is for agents.
async fn read_by_connection<M>(
    _: DaemonHandle,
    _: Arc<Caller>,
    _: M,
) -> Result<Approval, RpcError> {
    Err(RpcError::internal("a request is read by its connection, which keeps their order"))
}

async fn tutor_list(
    daemon: DaemonHandle,
    _: Arc<Caller>,
    _: TutorListParams,
) -> Result<Vec<TutorCounter>, RpcError> {
    daemon.config();
    let job = |engine: &mut super::Engine| {
        Ok(engine.state().tutor.counters(&engine.state().settings, engine.now()))
    };
    daemon.call(job).await
}

/// The sender that a call is about. Only an approver can speak of all of them at once.
fn named_sender(caller: &Caller, sender: Option<Sender>) -> Result<Option<Sender>, RpcError> {
    if sender.is_none() && caller.role != Role::Approver {
        return Err(RpcError::invalid("missing field `sender`"));
    }
    Ok(sender.map(|sender| caller.scoped(sender)))
}

async fn revoke_batch(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    params: RevokeParams,
) -> Result<BatchGrant, RpcError> {
    let sender = named_sender(&caller, params.sender)?;
    let by =
        sender.clone().filter(|_| caller.role != Role::Approver).unwrap_or_else(|| caller.person());
    daemon.revoke_batch(params.batch_id, sender, by).await
}

async fn withdraw(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    params: WithdrawParams,
) -> Result<Approval, RpcError> {
    let request_id = params.request_id;
    let job = move |engine: &mut super::Engine| {
        let case = engine.state().history.case(request_id);
        case.filter(|case| caller.may_see(case.sender())).ok_or(Refusal::Unknown(request_id))?;
        engine.run(&Command::Withdraw { request_id, cause: Withdrawal::Requester })?;
        engine.approval(request_id)
    };
    daemon.call(job).await
}

async fn decide(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    params: DecideParams,
) -> Result<Approval, RpcError> {
    let channel = match (&caller.embedded, params.channel) {
        (Some((_, channel)), _) => *channel,
        (None, Some(Channel::Telegram)) => {
            return Err(RpcError::invalid("channel: a local answer is given on cli or voice"));
        }
        (None, channel) => channel.unwrap_or(Channel::Cli),
    };
    daemon.decide(caller, channel, params).await
}

async fn watch(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    _: WatchParams,
) -> Result<Empty, RpcError> {
    if !caller.watcher.get_or_init(|| daemon.watcher()).subscribe() {
        return Ok(Empty {});
    }
    let mut notices = daemon.notices();
    tokio::spawn(async move {
        loop {
            let notice = tokio::select! {
                () = caller.gone() => return,
                received = notices.recv() => match received {
                    Ok(notice) => notice,
                    Err(RecvError::Lagged(count)) => Notice::Missed { count },
                    Err(RecvError::Closed) => return,
                },
            };
            let _ = caller.outbox.send(notification(&notice)).await;
        }
    });
    Ok(Empty {})
}

async fn autonomy(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    params: AutonomyParams,
) -> Result<Autonomy, RpcError> {
    let by = caller.person();
    let job = move |engine: &mut super::Engine| {
        if let Some(level) = params.level {
            if level != Level::ReadOnly {
                caller.check_not_an_agent(engine.state())?;
            }
            engine.run(&Command::SetAutonomy { level, sender: params.sender, by })?;
        }
        Ok(engine.state().autonomy.clone())
    };
    daemon.call(job).await
}

async fn tutor_unmute(
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    params: UnmuteParams,
) -> Result<usize, RpcError> {
    let command =
        Command::Unmute { sender: params.sender, class: params.effect_class, by: caller.person() };
    let job = move |engine: &mut super::Engine| {
        let before = engine.state().tutor.mutes().count();
        engine.run(&command)?;
        Ok(before - engine.state().tutor.mutes().count())
    };
    daemon.call(job).await
}
