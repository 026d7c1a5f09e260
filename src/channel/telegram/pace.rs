//! Whose turn it is to write to a chat, which takes about one message a second.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::platform::lock;

const INTERVAL: Duration = Duration::from_secs(1);
/// How many calls can go with no wait between them, after a quiet time.
const BURST: u32 = 15;

/// What a call is for. The earlier goes first, so that a flood delays only itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    /// The answer to a command.
    Reply,
    /// One of the first few cards of the person's own sender.
    Own,
    /// One of the first few cards of another sender, which came behind this many like it.
    Front(usize),
    /// The outcome of a card of the backlog, which makes room for another.
    Close,
    /// A card that came behind this many like it.
    Backlog(usize),
}

struct Queue {
    waiting: BTreeSet<(Priority, u64)>,
    arrivals: u64,
    is_taken: bool,
    /// When the calls so far would have ended, had each waited its interval.
    paid_until: Instant,
    held_until: Instant,
}

/// Lets one call through at a time.
pub(super) struct Pace {
    queue: Mutex<Queue>,
    changed: Notify,
}

/// A place in the queue and then the right to make one call, until it is dropped.
pub(super) struct Turn<'a> {
    pace: &'a Pace,
    place: (Priority, u64),
}

impl Default for Pace {
    fn default() -> Self {
        let now = Instant::now();
        let waiting = BTreeSet::new();
        let queue =
            Queue { waiting, arrivals: 0, is_taken: false, paid_until: now, held_until: now };
        Self { queue: Mutex::new(queue), changed: Notify::new() }
    }
}

impl Pace {
    pub(super) async fn turn(&self, priority: Priority) -> Turn<'_> {
        let turn = {
            let mut queue = lock(&self.queue);
            queue.arrivals += 1;
            let place = (priority, queue.arrivals);
            queue.waiting.insert(place);
            Turn { pace: self, place }
        };
        loop {
            let changed = self.changed.notified();
            match self.take(turn.place) {
                Ok(()) => return turn,
                Err(None) => changed.await,
                Err(Some(due)) => tokio::select! {
                    () = changed => {}
                    () = sleep_until(due) => {}
                },
            }
        }
    }

    /// Gives `place` its turn. Otherwise, if only time is in the way, says until when.
    fn take(&self, place: (Priority, u64)) -> Result<(), Option<Instant>> {
        let (mut queue, now) = (lock(&self.queue), Instant::now());
        if queue.is_taken || queue.waiting.first() != Some(&place) {
            return Err(None);
        }
        let owed = queue.paid_until.duration_since(now).saturating_sub(INTERVAL * (BURST - 1));
        let due = queue.held_until.max(now + owed);
        if due > now {
            return Err(Some(due));
        }
        queue.waiting.remove(&place);
        queue.is_taken = true;
        queue.paid_until = queue.paid_until.max(now) + INTERVAL;
        Ok(())
    }

    /// Lets nothing through for `time` from now, in place of any earlier hold.
    pub(super) fn hold(&self, time: Duration) {
        lock(&self.queue).held_until = Instant::now() + time;
        self.changed.notify_waiters();
    }

    /// Waits for the end of the call that is under way, if one is.
    pub(super) async fn call_ended(&self) {
        let paid_until = lock(&self.queue).paid_until;
        let is_same_call = |queue: &Queue| queue.is_taken && queue.paid_until == paid_until;
        loop {
            let changed = self.changed.notified();
            if !is_same_call(&lock(&self.queue)) {
                return;
            }
            changed.await;
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut queue = lock(&self.pace.queue);
        if !queue.waiting.remove(&self.place) {
            queue.is_taken = false;
        }
        self.pace.changed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn after_a_burst_calls_go_a_second_apart_and_a_hold_stops_them() {
        let (pace, start) = (Pace::default(), Instant::now());
        for _ in 0..BURST + 3 {
            drop(pace.turn(Priority::Backlog(9)).await);
        }
        assert_eq!(start.elapsed(), Duration::from_secs(3));
        pace.hold(Duration::from_secs(7));
        drop(pace.turn(Priority::Reply).await);
        assert_eq!(start.elapsed(), Duration::from_secs(10));
    }

    #[tokio::test(start_paused = true)]
    async fn a_reply_waits_for_one_turn_however_long_the_backlog() {
        let pace = Arc::new(Pace::default());
        for _ in 0..100 {
            let pace = pace.clone();
            tokio::spawn(async move { drop(pace.turn(Priority::Backlog(9)).await) });
        }
        tokio::time::sleep(Duration::from_millis(2500)).await;
        let start = Instant::now();
        drop(pace.turn(Priority::Reply).await);
        assert_eq!(start.elapsed(), Duration::from_millis(500));
    }

    #[tokio::test(start_paused = true)]
    async fn one_who_stops_waiting_holds_nobody_up() {
        let pace = Pace::default();
        let first = pace.turn(Priority::Close).await;
        assert!(tokio::time::timeout(INTERVAL, pace.turn(Priority::Reply)).await.is_err());
        drop(first);
        assert!(tokio::time::timeout(INTERVAL, pace.turn(Priority::Backlog(9))).await.is_ok());
    }
}
