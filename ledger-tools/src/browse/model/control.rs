//! The two things that the browser can change, both through the daemon.

use myclaw::approval::{BatchGrant, BatchId};
use myclaw::client::{Client, ClientError, Side, Start};
use myclaw::home::Home;
use myclaw::protocol::{RevokeParams, UndoParams, UndoResult};

/// A call to the daemon.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum DaemonCall {
    Revoke(BatchId),
    Undo(Box<UndoParams>),
}

/// What came of a [`DaemonCall`].
#[derive(Debug)]
pub(crate) enum Reply {
    Revoked(BatchGrant),
    /// The undo waits for a yes, which this call gives.
    Question(UndoResult, DaemonCall),
    Undo(UndoResult),
    Failed(String),
}

impl DaemonCall {
    /// Whether it only asks.
    pub(crate) fn is_dry_run(&self) -> bool {
        matches!(self, Self::Undo(params) if params.dry_run)
    }

    /// Calls the daemon of `home`, which is started if none runs: a batch outlives its daemon.
    pub(crate) fn send(self, home: &Home) -> Reply {
        self.call(home).unwrap_or_else(|error| Reply::Failed(error.to_string()))
    }

    fn call(self, home: &Home) -> Result<Reply, ClientError> {
        let mut client = Client::connect(home, Side::Approver, Start::IfNeeded)?;
        match self {
            Self::Revoke(batch_id) => {
                let params = RevokeParams { sender: None, batch_id: batch_id.to_string() };
                client.call(&params).map(Reply::Revoked)
            }
            Self::Undo(params) => {
                let result: UndoResult = client.call(&*params)?;
                Ok(match params.confirming(&result) {
                    Some(yes) => Reply::Question(
                        result,
                        Self::Undo(UndoParams { dry_run: false, ..yes }.into()),
                    ),
                    None => Reply::Undo(result),
                })
            }
        }
    }
}
