//! What `watch` shows between cards: what was missed, the active batches, and a faulty config.

use std::io;
use std::time::{Duration, Instant};

use super::console::Console;
use super::theme::{ALERT, BOLD, DIM, PLAIN};
use crate::approval::{BatchGrant, BatchKind, Millis, Timestamp, batch_in_words};
use crate::client::Client;
use crate::home::short_paths;
use crate::protocol::{BatchesParams, MissedParams, Settled, StatusParams};
use crate::text::wrap::columns;
use crate::text::{count, escape};

/// How often the daemon is asked. No notice tells of a revocation or an edit to the config.
const LOOK_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Overview {
    batches: Vec<BatchGrant>,
    config_error: Option<String>,
    looked: Option<Instant>,
}

/// Lists the requests that ended for want of an answer while nobody was here.
pub(super) fn tell_missed(client: &mut Client, console: &mut Console) -> anyhow::Result<()> {
    let missed = client.call(&MissedParams {})?;
    if missed.total == 0 {
        return Ok(());
    }
    let requests = count(missed.total, "request");
    console.say(BOLD, &format!("Since your last answer, {requests} got none and did not run:"))?;
    if missed.total > missed.requests.len() {
        console.say(DIM, "These are the latest. `myclaw-ledger browse` has them all.")?;
    }
    for Settled { approval, sender, what, .. } in &missed.requests {
        console.say_verdict(approval, &format!("missed ({sender}): {what}"))?;
    }
    Ok(())
}

impl Overview {
    /// The time until the daemon is next to be asked.
    pub(super) fn next_look(&self) -> Duration {
        self.looked.map_or(Duration::ZERO, |at| LOOK_INTERVAL.saturating_sub(at.elapsed()))
    }

    /// Has the next [`update`](Self::update) ask, however soon that is.
    pub(super) fn expire(&mut self) {
        self.looked = None;
    }

    /// Asks the daemon if that is due, and prints what has changed. Says whether it asked.
    pub(super) fn update(
        &mut self,
        client: &mut Client,
        console: &mut Console,
    ) -> anyhow::Result<bool> {
        if !self.next_look().is_zero() {
            return Ok(false);
        }
        self.looked = Some(Instant::now());
        self.tell_config(client.call(&StatusParams {})?.config_error, console)?;
        self.tell_batches(client.call(&BatchesParams { sender: None })?, console)?;
        Ok(true)
    }

    fn tell_config(&mut self, error: Option<String>, console: &mut Console) -> io::Result<()> {
        match &error {
            _ if error == self.config_error => {}
            Some(error) => {
                console.ring()?;
                console.say(ALERT, "Every request is refused until the config is mended:")?;
                error.lines().try_for_each(|line| console.say(PLAIN, line))?;
            }
            None => console.say(PLAIN, "The config is sound again.")?,
        }
        self.config_error = error;
        Ok(())
    }

    fn tell_batches(&mut self, batches: Vec<BatchGrant>, console: &mut Console) -> io::Result<()> {
        let is_among = |batch: &BatchGrant, others: &[BatchGrant]| {
            others.iter().any(|other| other.batch_id == batch.batch_id)
        };
        let is_renewed = |old: &BatchGrant| {
            batches.iter().any(|new| {
                (&new.sender, &new.effect_class, &new.project)
                    == (&old.sender, &old.effect_class, &old.project)
            })
        };
        for old in self.batches.iter().filter(|old| !is_renewed(old)) {
            console.say(DIM, &format!("{} has ended: {}", old.title(), covers(old)))?;
        }
        for new in batches.iter().filter(|new| !is_among(new, &self.batches)) {
            let (title, left) = (new.title(), time_left(new));
            let text = format!("{title}, {left} left, for {}: {}", new.sender, covers(new));
            console.say(DIM, &text)?;
        }
        self.batches = batches;
        Ok(())
    }

    /// The last row while no card is up, within `width` columns where that can be done.
    pub(super) fn row(&self, width: usize) -> String {
        const WATCHING: &str = "Watching for requests.";
        if self.config_error.is_some() {
            return format!("{WATCHING} All are refused: the config has a fault.");
        }
        let mut batches: Vec<_> =
            self.batches.iter().filter(|batch| batch.kind != BatchKind::Allowance).collect();
        batches.sort_by_key(|batch| batch.expires_at);
        let Some(first) = batches.first() else { return format!("{WATCHING} Ctrl-C quits.") };
        let is_one_senders = batches.iter().all(|batch| batch.sender == first.sender);
        let named = batches.iter().map(|batch| match is_one_senders {
            true => format!("{} ({})", covers(batch), time_left(batch)),
            false => format!("{} ({}, {})", covers(batch), batch.sender, time_left(batch)),
        });
        let named = escape(&format!("{WATCHING} Batches: {}", Vec::from_iter(named).join(", ")))
            .into_owned();
        if columns(&named) <= width {
            return named;
        }
        let times = Vec::from_iter(batches.iter().map(|batch| time_left(batch))).join(", ");
        let timed = format!("{WATCHING} {}: {times} left", count(batches.len(), "batch"));
        match timed.len() <= width {
            true => timed,
            false => format!(
                "{WATCHING} {}, {} or more left",
                count(batches.len(), "batch"),
                time_left(first)
            ),
        }
    }
}

fn covers(batch: &BatchGrant) -> String {
    short_paths(batch_in_words(batch.effect_class.as_str()))
}

/// In whole minutes, because some terminals scroll back down whenever something is written.
fn time_left(batch: &BatchGrant) -> String {
    let left = batch.expires_at.since(Timestamp::from(chrono::Utc::now()));
    Millis::minutes(left.0.div_ceil(60_000).max(1)).to_string()
}
