//! The approver's terminal: every card in turn, and a line for every other verdict.

use std::collections::HashSet;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::Context;

use super::console::{Console, Submitted};
use super::overview::{Overview, tell_missed};
use super::theme::{ALERT, DIM};
use super::{Feed, News, Refused};
use crate::approval::{Approval, RequestId, Via};
use crate::client::{ClientError, Start};
use crate::home::Home;
use crate::home::short_paths;
use crate::platform::signals::{Signal, Signals, undergo};
use crate::protocol::{Settled, ShowParams};
use crate::text::count;

/// How many verdicts are kept to be printed once the card that is up has gone.
const DEFERRED_MAX: usize = 1000;
/// How much news is taken before the keyboard gets its turn.
const NEWS_PER_TURN: usize = 256;
/// A new batch grants the waiting requests only once their files are saved. Their cards would
/// flash by meanwhile.
const BATCH_SETTLES: Duration = Duration::from_millis(300);

/// Shows cards and takes answers until a signal ends it, and gives that signal.
pub(crate) fn watch(home: &Home) -> anyhow::Result<Signal> {
    let console = Console::open().context(
        "`myclaw watch` needs a terminal, and this process has none: run it in one (`ssh -t`, `docker exec -it`)",
    )?;
    let feed = Feed::open(home, Start::IfNeeded)?;
    let mut signals = Signals::catch_for_prompt(super::tty::restore_modes)?;
    let mut watcher = Watcher {
        console,
        must_ring: !feed.queue.is_empty(),
        feed: Some(feed),
        deferred: Vec::new(),
        unlisted: 0,
        reported: HashSet::new(),
        next_card_at: Instant::now(),
        overview: Overview::default(),
        has_told_missed: false,
    };
    let result = watcher.run(home, &signals);
    let has_terminal = watcher.console.is_foreground();
    drop(watcher);
    match (signals.release(), result) {
        (Some(signal), _) | (None, Ok(signal)) => Ok(signal),
        (None, Err(error)) if error.is::<std::io::Error>() && !has_terminal => Ok(Signal::SIGHUP),
        (None, Err(error)) => Err(error),
    }
}

/// A verdict in words, with the end of the batch if it opened one.
pub(super) fn outcome(approval: &Approval) -> String {
    match approval.batch_window_expires_at.filter(|_| approval.via == Via::Explicit) {
        Some(end) => {
            let end = end.to_datetime().with_timezone(&chrono::Local).format("%R");
            format!("{}, with a batch until {end}", approval.describe())
        }
        None => approval.describe(),
    }
}

struct Watcher {
    console: Console,
    /// There is none while the daemon is away, or nobody can see this terminal.
    feed: Option<Feed>,
    must_ring: bool,
    /// Verdicts that would scroll the card away, and put others' text above its prompt.
    deferred: Vec<Settled>,
    /// How many more there were.
    unlisted: u64,
    /// Requests whose verdict was printed before its notice came.
    reported: HashSet<RequestId>,
    next_card_at: Instant,
    overview: Overview,
    has_told_missed: bool,
}

impl Watcher {
    fn run(&mut self, home: &Home, signals: &Signals) -> anyhow::Result<Signal> {
        loop {
            if let Some(signal) = signals.ending() {
                return Ok(signal);
            }
            if signals.take(Signal::SIGTSTP) {
                self.feed = None;
                self.console.release();
                undergo(Signal::SIGTSTP);
                continue;
            }
            self.console.follow(signals);
            let timeout = match self.turn(home) {
                Err(error) if matches!(error.downcast_ref(), Some(ClientError::Lost)) => {
                    self.feed = None;
                    self.console.dismiss();
                    self.console.say(ALERT, "The daemon went away.")?;
                    continue;
                }
                result => result?,
            };
            let notices = self.feed.as_ref().map(AsFd::as_fd);
            signals.wait(notices.into_iter().chain(self.console.input()), timeout)?;
        }
    }

    /// Does all that is due, and gives the time until more is.
    fn turn(&mut self, home: &Home) -> anyhow::Result<Option<Duration>> {
        if !self.console.take()? {
            self.feed = None;
            return Ok(Some(Feed::RETRY_INTERVAL));
        }
        if self.feed.is_none() {
            self.feed = Feed::reopen(home)?;
            self.reported.clear();
            self.overview.expire();
            self.must_ring = self.feed.as_ref().is_some_and(|feed| !feed.queue.is_empty());
        }
        // A call can leave notices behind that a poll would not see, so one more turn follows it.
        let is_busy = self.take_answer()? | self.take_news()?;
        if std::mem::take(&mut self.must_ring) {
            self.console.ring()?;
        }
        if self.console.showing().is_none() {
            self.print_deferred()?;
        }
        if is_busy || self.update_overview()? || self.show_next()? {
            return Ok(Some(Duration::ZERO));
        }
        let redraw = self.console.refresh(&self.aside())?;
        let retry = self.feed.is_none().then_some(Feed::RETRY_INTERVAL);
        let is_due = self.console.showing().is_none() && self.next_request().is_some();
        let next_card = is_due.then(|| self.next_card_at.saturating_duration_since(Instant::now()));
        let is_idle = self.console.showing().is_none() && self.feed.is_some() && !is_due;
        let next_look = is_idle.then(|| self.overview.next_look());
        Ok([redraw, retry, next_card, next_look].into_iter().flatten().min())
    }

    /// Prints nothing while a card is up, and little before one. Says whether it called the daemon.
    fn update_overview(&mut self) -> anyhow::Result<bool> {
        let (Some(feed), None) = (&mut self.feed, self.console.showing()) else { return Ok(false) };
        if !std::mem::replace(&mut self.has_told_missed, true) {
            tell_missed(&mut feed.client, &mut self.console)?;
        }
        Ok(feed.queue.is_empty() && self.overview.update(&mut feed.client, &mut self.console)?)
    }

    fn take_answer(&mut self) -> anyhow::Result<bool> {
        let request_id = self.console.showing();
        let (Some(answer), Some(request_id), Some(feed)) =
            (self.console.read()?, request_id, &mut self.feed)
        else {
            return Ok(false);
        };
        match self.console.submit(&mut feed.client, &answer)? {
            Submitted::Waiting => return Ok(true),
            Submitted::Late(message) => self.console.say(ALERT, &format!("Too late: {message}"))?,
            Submitted::Decided(approval) => {
                if approval.batch_window_expires_at.is_some() {
                    self.next_card_at = Instant::now() + BATCH_SETTLES;
                    self.overview.expire();
                }
                self.console.say_verdict(&approval, &outcome(&approval))?;
            }
        }
        feed.queue.shift_remove(&request_id);
        self.reported.insert(request_id);
        Ok(true)
    }

    /// Says whether more news may be waiting.
    fn take_news(&mut self) -> anyhow::Result<bool> {
        let Some(feed) = &mut self.feed else { return Ok(false) };
        for _ in 0..NEWS_PER_TURN {
            let showing = self.console.showing();
            match feed.news()? {
                None => return Ok(false),
                Some(News::Arrived) => self.must_ring = true,
                Some(News::Missed(count)) => {
                    self.unlisted += count;
                    if showing.is_some_and(|request_id| !feed.queue.contains(&request_id)) {
                        self.console.dismiss();
                        self.console.say(ALERT, "This request no longer waits.")?;
                    }
                }
                Some(News::Settled(settled)) => match settled.approval.request_id {
                    request_id if self.reported.remove(&request_id) => {}
                    request_id if showing == Some(request_id) => {
                        self.console.dismiss();
                        self.console.say_verdict(&settled.approval, &outcome(&settled.approval))?;
                    }
                    _ if self.deferred.len() < DEFERRED_MAX => self.deferred.push(*settled),
                    _ => self.unlisted += 1,
                },
            }
        }
        Ok(true)
    }

    fn print_deferred(&mut self) -> std::io::Result<()> {
        for Settled { approval, sender, effect_class, what } in self.deferred.drain(..) {
            let text = match approval.via {
                Via::Batch if approval.batch_window_expires_at.is_none() => {
                    format!("granted by an allowance ({sender}): {what}")
                }
                Via::Batch => format!("auto-granted by batch ({sender}, {effect_class}): {what}"),
                _ => format!("{} ({sender}): {what}", outcome(&approval)),
            };
            self.console.say_verdict(&approval, &short_paths(text))?;
        }
        if self.unlisted > 0 {
            let more = count(std::mem::take(&mut self.unlisted), "more event");
            self.console.say(DIM, &format!("{more} went by: `myclaw-ledger log` has them all."))?;
        }
        Ok(())
    }

    fn next_request(&self) -> Option<RequestId> {
        self.feed.as_ref()?.queue.first().copied()
    }

    /// Puts the oldest request's card up if none is, and says whether it tried.
    fn show_next(&mut self) -> anyhow::Result<bool> {
        let is_free = self.console.showing().is_none() && Instant::now() >= self.next_card_at;
        let (true, Some(request_id), Some(feed)) = (is_free, self.next_request(), &mut self.feed)
        else {
            return Ok(false);
        };
        match feed.client.call(&ShowParams { request_id }) {
            Ok(shown) => self.console.present(shown)?,
            Err(ClientError::Rpc(error)) if Refused::from(&error) == Refused::Over => {
                feed.queue.shift_remove(&request_id);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }

    /// What the last row says besides the prompt.
    fn aside(&self) -> Vec<String> {
        let Some(feed) = &self.feed else {
            return vec!["Waiting for the daemon to come back. Ctrl-C quits.".to_owned()];
        };
        if self.console.showing().is_none() {
            return vec![self.overview.row(self.console.width())];
        }
        let unseen =
            self.deferred.iter().filter(|settled| settled.approval.via == Via::Batch).count();
        let counts =
            [(feed.queue.len().saturating_sub(1), "more waiting"), (unseen, "auto-granted")];
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{count} {what}"))
            .collect()
    }
}
