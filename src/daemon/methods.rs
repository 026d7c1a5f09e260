//! Which socket has which method, and what each does. `request` is [`Broker::ask`].

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::broadcast::error::RecvError;

use super::{Broker, Caller, Role, undo};
use crate::approval::{BatchGrant, Channel, Command, Level, Refusal, Sender, Withdrawal};
use crate::channel::telegram;
use crate::protocol::{
    AutonomyParams, DecideParams, Notice, RequestParams, RevokeParams, RpcError, SenderParams,
    UnmuteParams, notification, params,
};

const APPROVER_METHODS: [&str; 9] = [
    "pending",
    "show",
    "decide",
    "watch",
    "status",
    "autonomy",
    "tutor_list",
    "tutor_unmute",
    "shutdown",
];

fn answer(result: Result<impl Serialize, RpcError>) -> Result<Value, RpcError> {
    serde_json::to_value(result?).map_err(RpcError::internal)
}

pub async fn call(
    broker: &Broker,
    caller: &Arc<Caller>,
    method: &str,
    value: Value,
) -> Result<Value, RpcError> {
    broker.check_welcome(caller)?;
    let is_approver = caller.role == Role::Approver;
    match method {
        "active_batches" => {
            let sender = named_sender(caller, params::<SenderParams>(value)?.sender)?;
            answer(broker.active_batches(sender).await)
        }
        "revoke_batch" => answer(revoke_batch(broker, caller, params(value)?).await),
        "withdraw" if !is_approver => answer(withdraw(broker, caller, params(value)?).await),
        "request" | "withdraw" => {
            Err(RpcError::no_method(format!("`{method}` is for agents: send it to agent.sock")))
        }
        _ if APPROVER_METHODS.contains(&method) && !is_approver => {
            Err(RpcError::no_method(format!(
                "`{method}` is for approvers, and an agent's socket can never decide: a person runs `myclaw watch`"
            )))
        }
        "pending" => {
            #[derive(Deserialize)]
            struct Params {
                #[serde(default)]
                brief: bool,
            }
            caller.watcher.get_or_init(|| broker.watcher());
            answer(broker.pending(params::<Params>(value)?.brief).await)
        }
        "show" => {
            answer(broker.show(caller.person(), params::<RequestParams>(value)?.request_id).await)
        }
        "decide" => answer(decide(broker, caller, params(value)?).await),
        "watch" => watch(broker, caller),
        "status" => answer(broker.status().await),
        "autonomy" => answer(autonomy(broker, caller, params(value)?).await),
        "tutor_list" => {
            broker.rules();
            answer(
                broker
                    .call(|engine| {
                        Ok(engine.state().tutor.counters(&engine.state().settings, engine.now()))
                    })
                    .await,
            )
        }
        "tutor_unmute" => answer(tutor_unmute(broker, caller, params(value)?).await),
        "shutdown" => {
            broker.stop();
            Ok(json!({ "pid": std::process::id() }))
        }
        _ if is_approver && method.starts_with("telegram_") => {
            telegram::call(broker, caller, method, value).await
        }
        _ => undo::call(broker, caller, method, value).await.unwrap_or_else(|| {
            Err(RpcError::no_method(format!(
                "unknown method {method:?}: docs/protocol.md lists those there are"
            )))
        }),
    }
}

/// The sender that a call is about. Only an approver can speak of all of them at once.
fn named_sender(caller: &Caller, sender: Option<Sender>) -> Result<Option<Sender>, RpcError> {
    if sender.is_none() && caller.role != Role::Approver {
        return Err(RpcError::invalid("missing field `sender`"));
    }
    Ok(sender.map(|sender| caller.scoped(sender)))
}

async fn revoke_batch(
    broker: &Broker,
    caller: &Caller,
    params: RevokeParams,
) -> Result<BatchGrant, RpcError> {
    let sender = named_sender(caller, params.sender)?;
    let by =
        sender.clone().filter(|_| caller.role != Role::Approver).unwrap_or_else(|| caller.person());
    broker.revoke_batch(params.batch_id, sender, by).await
}

async fn withdraw(
    broker: &Broker,
    caller: &Arc<Caller>,
    params: RequestParams,
) -> Result<impl Serialize, RpcError> {
    let (caller, request_id) = (caller.clone(), params.request_id);
    let job = move |engine: &mut super::Engine| {
        let case = engine.state().history.case(request_id);
        case.filter(|case| caller.may_see(case.sender())).ok_or(Refusal::Unknown(request_id))?;
        engine.run(&Command::Withdraw { request_id, cause: Withdrawal::Requester })?;
        engine.approval(request_id)
    };
    broker.call(job).await
}

async fn decide(
    broker: &Broker,
    caller: &Arc<Caller>,
    params: DecideParams,
) -> Result<impl Serialize, RpcError> {
    let channel = params.channel.unwrap_or(Channel::Cli);
    if channel == Channel::Telegram {
        return Err(RpcError::invalid("channel: a local answer is given on cli or voice"));
    }
    broker.decide(caller.person(), channel, Some(caller.clone()), params).await
}

fn watch(broker: &Broker, caller: &Arc<Caller>) -> Result<Value, RpcError> {
    if !caller.watcher.get_or_init(|| broker.watcher()).subscribe() {
        return Ok(json!({}));
    }
    let (mut notices, caller) = (broker.notices(), caller.clone());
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
            let _ = caller.outbox.send(notification("notice", notice)).await;
        }
    });
    Ok(json!({}))
}

async fn autonomy(
    broker: &Broker,
    caller: &Arc<Caller>,
    params: AutonomyParams,
) -> Result<impl Serialize, RpcError> {
    let (by, caller) = (caller.person(), caller.clone());
    let job = move |engine: &mut super::Engine| {
        if let Some(level) = params.level {
            if level != Level::ReadOnly {
                caller.check_not_an_agent(engine.state())?;
            }
            engine.run(&Command::SetAutonomy { level, sender: params.sender, by })?;
        }
        Ok(engine.state().autonomy.clone())
    };
    broker.call(job).await
}

async fn tutor_unmute(
    broker: &Broker,
    caller: &Caller,
    params: UnmuteParams,
) -> Result<usize, RpcError> {
    let command =
        Command::Unmute { sender: params.sender, class: params.effect_class, by: caller.person() };
    let job = move |engine: &mut super::Engine| {
        let before = engine.state().tutor.mutes().count();
        engine.run(&command)?;
        Ok(before - engine.state().tutor.mutes().count())
    };
    broker.call(job).await
}
