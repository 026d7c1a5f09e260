//! Long polling. Nothing that can take long is done here, so that no update holds up the next.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use super::api::{Failure, backoff};
use super::bot::Bot;
use super::health::Link;
use super::update::Update;
use super::{commands, now, press};
use crate::approval::{Millis, Timestamp};
use crate::protocol::RpcError;

const POLL_WAIT: Duration = Duration::from_secs(25);
/// A poll that ends at once would not show that the other poller is still there.
const CONFLICT_PROBE: Duration = Duration::from_secs(3);
/// A server that answers at once with nothing new is not asked more often than this.
const EMPTY_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// After a quiet week Telegram numbers updates anew, and an old offset could pass over them.
const OFFSET_AGE_MAX: Millis = Millis::days(1);

/// What acknowledges the updates that have been dealt with. After a restart Telegram sends the
/// unacknowledged ones again, and the ledger says which of them were acted on.
#[derive(Default)]
struct Offset(Option<(i64, Timestamp)>);

impl Offset {
    fn at(&self, now: Timestamp) -> Option<i64> {
        self.0.filter(|(_, set)| now.since(*set) < OFFSET_AGE_MAX).map(|(offset, _)| offset)
    }

    /// Moves past `updates`, and says whether that was a move.
    fn pass(&mut self, updates: &[Value], now: Timestamp) -> bool {
        let last = updates.iter().filter_map(|update| update["update_id"].as_i64()).max();
        let next =
            last.map(|last| last.saturating_add(1)).filter(|next| Some(*next) != self.at(now));
        next.inspect(|next| self.0 = Some((*next, now))).is_some()
    }
}

pub(super) async fn run(bot: &Arc<Bot>) -> Result<Infallible, RpcError> {
    let (mut offset, mut failures, mut wait) = (Offset::default(), 0_u32, Duration::ZERO);
    loop {
        let started = Instant::now();
        match bot.api.updates(offset.at(now()), wait).await {
            Ok(updates) => {
                bot.health.set_link(Link::Connected(bot.username.clone()));
                if std::mem::take(&mut failures) > 0 {
                    bot.revive_chats();
                }
                take_in(bot, &updates).await?;
                if !offset.pass(&updates, now()) && !wait.is_zero() {
                    sleep_until(started + EMPTY_POLL_INTERVAL).await;
                }
                wait = POLL_WAIT;
            }
            Err(failure) => {
                let pause = backoff(&failure, failures);
                wait =
                    if failure == Failure::OtherPoller { CONFLICT_PROBE } else { Duration::ZERO };
                failures = failures.saturating_add(1);
                bot.health.set_link(Link::Failing(failure));
                sleep(pause).await;
            }
        }
    }
}

async fn take_in(bot: &Arc<Bot>, updates: &[Value]) -> Result<(), RpcError> {
    // Each is decoded by itself, so that one of an unknown shape stalls nothing.
    for update in updates.iter().filter_map(|update| Update::deserialize(update).ok()) {
        let find = |user_id| bot.person(user_id).inspect(|_| bot.chat(user_id).revive());
        if let Some(pressed) = update.callback_query {
            let origin = pressed.origin().and_then(|(user, message)| Some((find(user)?, message)));
            press::take(bot, origin, pressed);
        } else if let Some(message) = update.message.filter(|message| message.is_first_hand()) {
            commands::take(bot, find(message.from.id), message).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_offset_passes_what_was_seen_and_is_dropped_before_it_can_be_stale() {
        let (mut offset, start) = (Offset::default(), Timestamp(0));
        let updates = [json!({ "update_id": 7 }), json!("nonsense"), json!({ "update_id": 9 })];
        assert!(offset.pass(&updates, start));
        assert!(!offset.pass(&updates, start) && !offset.pass(&[], start));
        assert_eq!(offset.at(start + Millis::minutes(600)), Some(10));
        assert_eq!(offset.at(start + Millis::days(6)), None);
    }
}
