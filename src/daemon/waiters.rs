//! What the daemon knows about waiting requests that is not state: who waits, and who has looked.
//!
//! None of it is recorded. After a restart clients ask again and approvers are shown cards again.

use std::collections::{HashMap, VecDeque};

use uuid::Uuid;

use super::client::Client;
use crate::approval::{Millis, Moment, RequestId, Sender, Showing, Withdrawal};
use crate::protocol::{RpcError, Waiting};

/// How long a request waits with no client.
const CLIENT_GRACE: Millis = Millis::seconds(10);
const CLIENTS_MAX: usize = 64;
/// Showing a card more often than this makes its oldest ticket void.
const TICKETS_MAX: usize = 64;

struct Slot {
    /// Each client, and whether it has been told that the request waits.
    clients: Vec<(Client, bool)>,
    /// When it last had a client.
    client_seen: Moment,
    /// When an approver was last in reach.
    attended: Moment,
    is_announced: bool,
    tickets: VecDeque<(String, Showing)>,
}

#[derive(Default)]
pub(super) struct Waiters(HashMap<RequestId, Slot>);

/// The request that a ticket is for. A ticket names it so that a late answer can be told what
/// became of it, even after a restart.
pub(super) fn ticket_request(ticket: &str) -> Option<RequestId> {
    ticket.split_once('.')?.0.parse().ok()
}

impl Waiters {
    /// Makes a place for a pending request, if it has none.
    pub(super) fn open(&mut self, request_id: RequestId, now: Moment) {
        self.0.entry(request_id).or_insert_with(|| Slot {
            clients: Vec::new(),
            client_seen: now,
            attended: now,
            is_announced: false,
            tickets: VecDeque::new(),
        });
    }

    /// Adds a client to a request that has a place, or gives the client back if there are too many.
    pub(super) fn join(&mut self, request_id: RequestId, client: Client) -> Option<Client> {
        let Some(slot) = self.0.get_mut(&request_id) else { return Some(client) };
        slot.clients.retain(|(client, _)| !client.caller.is_gone());
        if slot.clients.len() >= CLIENTS_MAX {
            return Some(client);
        }
        slot.clients.push((client, false));
        None
    }

    /// Tells the clients that do not know yet. Says whether approvers have yet to be told.
    pub(super) fn announce(&mut self, waiting: &Waiting) -> bool {
        let Some(slot) = self.0.get_mut(&waiting.request_id) else { return false };
        for (client, is_told) in &mut slot.clients {
            if !std::mem::replace(is_told, true) {
                client.announce(waiting);
            }
        }
        !std::mem::replace(&mut slot.is_announced, true)
    }

    /// Takes back the announcement to approvers. Says whether there had been one.
    pub(super) fn retract(&mut self, request_id: RequestId) -> bool {
        self.0.get_mut(&request_id).is_some_and(|slot| std::mem::take(&mut slot.is_announced))
    }

    /// Forgets a request that has ended, and gives the clients that wait for its verdict.
    pub(super) fn settle(&mut self, request_id: RequestId) -> impl Iterator<Item = Client> + use<> {
        let clients = self.0.remove(&request_id).into_iter().flat_map(|slot| slot.clients);
        clients.map(|(client, _)| client)
    }

    /// Tells every client that no verdict will come.
    pub(super) fn fail(&mut self, error: &RpcError) {
        for (mut client, _) in self.0.drain().flat_map(|(_, slot)| slot.clients) {
            client.answer(Err(error.clone()));
        }
    }

    /// Keeps a showing, and gives the ticket for it.
    pub(super) fn issue(&mut self, showing: Showing) -> String {
        let ticket = format!("{}.{}", showing.request_id.0.simple(), Uuid::new_v4().simple());
        if let Some(slot) = self.0.get_mut(&showing.request_id) {
            slot.attended = showing.at;
            if slot.tickets.len() >= TICKETS_MAX {
                slot.tickets.pop_front();
            }
            slot.tickets.push_back((ticket.clone(), showing));
        }
        ticket
    }

    /// The showing behind a ticket, if it was issued to `approver`.
    pub(super) fn redeem(&self, ticket: &str, approver: &Sender) -> Option<&Showing> {
        let mut tickets = self.0.get(&ticket_request(ticket)?)?.tickets.iter();
        tickets
            .find(|(issued, showing)| issued == ticket && showing.approver == *approver)
            .map(|(_, showing)| showing)
    }

    /// Everybody who has been shown a request's card.
    pub(super) fn viewers(&self, request_id: RequestId) -> impl Iterator<Item = &Sender> {
        self.0
            .get(&request_id)
            .into_iter()
            .flat_map(|slot| &slot.tickets)
            .map(|(_, showing)| &showing.approver)
    }

    /// Notes that an approver is in reach of every request.
    pub(super) fn attend(&mut self, now: Moment) {
        self.0.values_mut().for_each(|slot| slot.attended = now);
    }

    /// The requests that have gone too long with no client or no approver. This has to be called
    /// often while any is pending, since it is also how a client is seen to be still there.
    pub(super) fn abandoned(&mut self, now: Moment) -> Vec<(RequestId, Withdrawal)> {
        let abandoned = self.0.iter_mut().filter_map(|(request_id, slot)| {
            if !slot.clients.is_empty() {
                slot.client_seen = now;
            }
            slot.clients.retain(|(client, _)| !client.caller.is_gone());
            let unattended = now.since(slot.attended);
            let has_given_up = |(client, _): &(Client, bool)| {
                client.patience.is_some_and(|most| unattended >= most)
            };
            if slot.clients.is_empty() {
                (now.since(slot.client_seen) >= CLIENT_GRACE)
                    .then_some((*request_id, Withdrawal::ClientGone))
            } else {
                slot.clients
                    .iter()
                    .all(has_given_up)
                    .then_some((*request_id, Withdrawal::Unattended))
            }
        });
        abandoned.collect()
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;
    use crate::daemon::{Caller, Role};

    fn desk_with_client(patience: Option<Millis>) -> (Waiters, RequestId, mpsc::Receiver<String>) {
        let (mut waiters, request_id) = (Waiters::default(), RequestId(Uuid::from_u128(1)));
        let (outbox, receiver) = mpsc::channel(1);
        let client = Client {
            caller: Caller::new(Role::Agent, 0, None, outbox).into(),
            call: Some(7.into()),
            notify: true,
            patience,
            token: None,
            place: None,
            runtime: tokio::runtime::Handle::current(),
        };
        waiters.open(request_id, at(0));
        assert!(waiters.join(request_id, client).is_none());
        (waiters, request_id, receiver)
    }

    fn at(millis: u64) -> Moment {
        Moment::default() + Millis(millis)
    }

    #[tokio::test]
    async fn a_request_is_abandoned_ten_seconds_after_its_client_left() {
        let (mut waiters, request_id, receiver) = desk_with_client(None);
        assert_eq!(waiters.abandoned(at(60_000)), []);
        drop(receiver);
        assert_eq!(waiters.abandoned(at(61_000)), []);
        assert_eq!(waiters.abandoned(at(70_999)), []);
        assert_eq!(waiters.abandoned(at(71_000)), [(request_id, Withdrawal::ClientGone)]);
    }

    #[tokio::test]
    async fn a_request_that_a_batch_hid_for_a_while_is_announced_again() {
        let (mut waiters, request_id, _receiver) = desk_with_client(None);
        let trace_id = crate::approval::TraceId(Uuid::nil());
        let waiting = Waiting { request_id, trace_id, timeout_at: at(1).wall, attended: true };
        assert_eq!([waiters.announce(&waiting), waiters.announce(&waiting)], [true, false]);
        assert_eq!([waiters.retract(request_id), waiters.retract(request_id)], [true, false]);
        assert!(waiters.announce(&waiting));
    }

    #[tokio::test]
    async fn a_client_whose_outbox_is_full_is_still_told_once_that_the_daemon_stops() {
        let (mut waiters, request_id, mut lines) = desk_with_client(None);
        let trace_id = crate::approval::TraceId(Uuid::nil());
        waiters.announce(&Waiting { request_id, trace_id, timeout_at: at(1).wall, attended: true });
        drop(waiters);
        assert!(lines.recv().await.unwrap().contains(r#""method":"waiting""#));
        assert!(lines.recv().await.unwrap().contains(r#""kind":"stopping""#));
        assert_eq!(lines.recv().await, None);
    }

    #[tokio::test]
    async fn patience_counts_from_when_an_approver_was_last_in_reach() {
        let (mut waiters, request_id, _receiver) = desk_with_client(Some(Millis::seconds(20)));
        waiters.attend(at(15_000));
        assert_eq!(waiters.abandoned(at(34_999)), []);
        assert_eq!(waiters.abandoned(at(35_000)), [(request_id, Withdrawal::Unattended)]);
    }
}
