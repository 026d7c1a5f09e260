//! All that a channel inside the daemon can ask of it.
//!
//! Every channel answers cards with the same [`Method`]s. One in its own process sends them to
//! `approver.sock`, where the kernel says who calls. One inside the daemon has an [`Approver`], and
//! names the person whom it has identified. Either way the daemon applies the rules.

use std::pin::Pin;

use serde_json::Value;
use tokio::sync::{broadcast, watch};

use super::{ChannelStatus, Invitation, Method, Notice, PairParams, RpcError};
use crate::approval::telegram::{Telegram, TelegramEvent};
use crate::approval::{Approval, Card, Channel, Millis, Moment, RequestId, Sender};

/// A result that is on its way.
pub type Later<T> = Pin<Box<dyn Future<Output = Result<T, RpcError>> + Send>>;

/// The daemon, as one channel inside it sees it.
pub trait Approver: Send + Sync {
    /// Calls a method of `approver.sock` for `person`. Channels use the typed `call`.
    fn call_by_name(&self, person: &Sender, method: &'static str, params: Value) -> Later<Value>;

    /// The pending requests. Unlike the method `pending`, this does not count as watching.
    fn queue(&self) -> Later<Queue>;

    /// Whose a request is, and how it ended.
    fn outcome(&self, request_id: RequestId) -> Later<RequestOutcome>;

    /// What a request asked for, even if it has ended. This starts no pause and gives no ticket.
    fn preview(&self, request_id: RequestId) -> Later<Preview>;

    /// The notices from here on.
    fn notices(&self) -> broadcast::Receiver<Notice>;

    /// Says how the channel is doing, and whether a card would reach anybody through it.
    fn set_status(&self, status: ChannelStatus);
}

impl dyn Approver {
    /// Calls a method of `approver.sock` for `person`.
    pub async fn call<M: Method>(&self, person: &Sender, params: M) -> Result<M::Output, RpcError> {
        let params = serde_json::to_value(params).map_err(RpcError::internal)?;
        serde_json::from_value(self.call_by_name(person, M::NAME, params).await?)
            .map_err(RpcError::internal)
    }
}

/// Telegram's own part of the ledger. No other event can be recorded through it.
pub trait TelegramRecords: Send + Sync {
    /// What the committed events say. It signals a change when somebody is paired or unpaired.
    fn projection(&self) -> watch::Receiver<Telegram>;

    /// Queues `events` for one commit. The result need not be awaited: it comes once they are on
    /// disk and in the projection.
    fn record(&self, events: Vec<TelegramEvent>) -> Later<()>;
}

/// The one method that the daemon hands on to Telegram, since it takes the Bot API.
pub trait Pairing: Send + Sync {
    /// Carries out `telegram_pair` for `by`, whom the daemon has found to be a person.
    fn invite(self: std::sync::Arc<Self>, by: Sender, params: PairParams) -> Later<Invitation>;
}

/// The pending requests at one moment.
#[derive(Debug, Clone)]
pub struct Queue {
    /// That moment, by the daemon's clocks.
    pub now: Moment,
    /// Oldest first.
    pub requests: Vec<Queued>,
    /// Whether an approver on this machine is watching for cards.
    pub is_watched: bool,
}

/// A pending request.
#[derive(Debug, Clone)]
pub struct Queued {
    /// Its id.
    pub request_id: RequestId,
    /// Who asks.
    pub sender: Sender,
    /// From where.
    pub channel: Channel,
    /// How long it has waited.
    pub age: Millis,
    /// How long it can still wait.
    pub time_left: Millis,
    /// False if a batch is about to grant it.
    pub needs_person: bool,
    /// Whether an approver outside this channel has been shown its card.
    pub is_shown_elsewhere: bool,
}

/// Whose a request is, and how it ended.
#[derive(Debug, Clone)]
pub struct RequestOutcome {
    /// Who asked.
    pub sender: Sender,
    /// Its verdict, unless it is still pending.
    pub approval: Option<Approval>,
}

/// What a request asked for.
#[derive(Debug, Clone)]
pub struct Preview {
    /// In one line, escaped.
    pub headline: String,
    /// Its card, from the ledger alone.
    pub card: Card,
}
