//! The one dispatcher: from a method's name to its handler, for the sockets that have it.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use super::{Caller, DaemonHandle, Role};
use crate::protocol::{Audience, ErrorKind, Method, RpcError, params};

type Answering = Pin<Box<dyn Future<Output = Result<Value, RpcError>> + Send>>;
type Handler = Box<dyn Fn(DaemonHandle, Arc<Caller>, &RawValue) -> Answering + Send + Sync>;

/// Every method of the daemon.
#[derive(Default)]
pub(super) struct Router(HashMap<&'static str, (Audience, Handler)>);

impl Router {
    /// Has `handler` answer the method whose parameters it takes.
    pub(super) fn add<M: Method, F>(
        &mut self,
        handler: impl Fn(DaemonHandle, Arc<Caller>, M) -> F + Send + Sync + 'static,
    ) -> &mut Self
    where
        F: Future<Output = Result<M::Output, RpcError>> + Send + 'static,
    {
        let untyped: Handler = Box::new(move |daemon, caller, value| {
            let answering = params(value).map(|params| handler(daemon, caller, params));
            Box::pin(async { serde_json::to_value(answering?.await?).map_err(RpcError::internal) })
        });
        let earlier = self.0.insert(M::NAME, (M::AUDIENCE, untyped));
        assert!(earlier.is_none(), "the method {} has two handlers", M::NAME);
        self
    }

    /// Carries out a call, if `caller`'s socket has the method.
    pub(super) async fn call(
        &self,
        daemon: &DaemonHandle,
        caller: &Arc<Caller>,
        method: &str,
        value: Box<RawValue>,
    ) -> Result<Value, RpcError> {
        daemon.check_welcome(caller)?;
        let refusal = match (self.0.get(method), caller.role == Role::Approver) {
            (None, _) => {
                format!("unknown method {method:?}: docs/protocol.md lists those there are")
            }
            (Some((Audience::Agents, _)), true) => {
                format!("`{method}` is for agents: send it to agent.sock")
            }
            (Some((Audience::Approvers, _)), false) => format!(
                "`{method}` is for approvers, and an agent's socket can never decide: a person \
                 runs `myclaw watch`, which uses approver.sock"
            ),
            (Some((_, handler)), _) => {
                let answering = handler(daemon.clone(), caller.clone(), &value);
                drop(value);
                return answering.await;
            }
        };
        Err(RpcError::new(ErrorKind::NoMethod, refusal))
    }
}
