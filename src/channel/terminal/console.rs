//! A terminal with at most one card on it, and a last row that is redrawn in place.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use anstyle::Style;

use super::card::Layout;
use super::keys::Decoder;
use super::prompt::QUIET;
use super::theme::{ALERT, BAD, BOLD, DIM, GOOD, PLAIN, Theme};
use super::tty::Tty;
use super::{Key, Prompt, Refused, Step};
use crate::approval::{Approval, Millis, RequestId};
use crate::client::{Client, ClientError};
use crate::platform::signals::Signals;
use crate::protocol::{DecideParams, Shown};
use crate::text::wrap::{columns, tail, wrap};
use crate::text::{count, escape};

/// Dragging a window's edge resizes it many times, and the card is drawn again only once.
const RESIZE_SETTLES: Millis = Millis(200);
/// The longest that typing can keep a terminal after its card has gone.
const LINGER_MAX: Duration = Duration::from_secs(5);
/// The columns that are kept for the answer before anything is put in front of the question.
const ANSWER_COLUMNS: usize = 12;

/// A card in front of the person.
struct OpenCard {
    shown: Shown,
    layout: Layout,
    prompt: Prompt,
    expires_at: Millis,
    redraw_at: Option<Millis>,
    /// While it is being read by pages, the first row that has not been shown.
    page: Option<usize>,
}

/// What came of an answer.
#[must_use]
pub(super) enum Submitted {
    /// The request has this verdict, and its card is gone.
    Decided(Approval),
    /// The request was over already, as this message says, and its card is gone.
    Late(String),
    /// The request still waits. Its card is gone if it has to be shown afresh.
    Waiting,
}

pub(super) struct Console {
    tty: Tty,
    decoder: Decoder,
    epoch: Instant,
    last_key: Option<Millis>,
    card: Option<OpenCard>,
    /// The last row as it was drawn, and its width.
    live: (String, usize),
}

impl Console {
    pub(super) fn open() -> io::Result<Self> {
        Ok(Self {
            tty: Tty::open()?,
            decoder: Decoder::default(),
            epoch: Instant::now(),
            last_key: None,
            card: None,
            live: Default::default(),
        })
    }

    fn now(&self) -> Millis {
        self.epoch.elapsed().into()
    }

    /// Takes the terminal if it can be had, and says whether it could. Without it there is no card.
    pub(super) fn take(&mut self) -> io::Result<bool> {
        let is_taken = self.tty.take()?;
        if !is_taken {
            self.card = None;
            self.live = Default::default();
        }
        Ok(is_taken)
    }

    /// How long a row can be.
    pub(super) fn width(&self) -> usize {
        self.tty.size().width()
    }

    pub(super) fn is_foreground(&self) -> bool {
        self.tty.is_foreground().unwrap_or(false)
    }

    /// Gives the terminal back. A card that is shown after this gets a new pause.
    pub(super) fn release(&mut self) {
        self.dismiss();
        self.tty.release();
        self.decoder = Decoder::default();
    }

    /// Starts afresh after the process was stopped, and follows a change of size.
    pub(super) fn follow(&mut self, signals: &Signals) {
        use crate::platform::signals::Signal::{SIGCONT, SIGWINCH};
        if signals.take(SIGCONT) {
            self.release();
        }
        let settled_at = Millis(self.now().0 + RESIZE_SETTLES.0);
        if let (true, Some(card)) = (signals.take(SIGWINCH), &mut self.card) {
            card.redraw_at = Some(settled_at);
        }
    }

    /// What to poll for keys.
    pub(super) fn input(&self) -> Option<BorrowedFd<'_>> {
        self.tty.is_taken().then(|| self.tty.as_fd())
    }

    /// The request whose card is up.
    pub(super) fn showing(&self) -> Option<RequestId> {
        self.card.as_ref().map(|card| card.shown.card.request_id)
    }

    /// Puts a card up. Its pause starts once all of it has been written.
    pub(super) fn present(&mut self, shown: Shown) -> io::Result<()> {
        self.dismiss();
        let expires_at = Millis(self.now().0 + shown.card.time_left_ms.0);
        let layout = Layout::new(&shown, self.tty.theme, self.tty.size());
        self.print_card(&layout)?;
        self.keys()?;
        let prompt = Prompt::new(&shown, self.now(), self.last_key);
        self.card =
            Some(OpenCard { shown, layout, prompt, expires_at, redraw_at: None, page: None });
        Ok(())
    }

    /// Takes the card's prompt away, with whatever was typed at it.
    pub(super) fn dismiss(&mut self) {
        self.card = None;
        let _ = self.draw(String::new(), 0);
    }

    /// Swallows the rest of a line that was being typed when its card went away, which would
    /// otherwise go to the shell or to the command.
    pub(super) fn linger(&mut self, signals: &Signals) -> io::Result<()> {
        let start = Instant::now();
        while let Some(key_at) = self.last_key.filter(|_| self.tty.is_taken()) {
            let left = (key_at.0 + QUIET.0).saturating_sub(self.now().0);
            if left == 0 || start.elapsed() > LINGER_MAX || signals.ending().is_some() {
                break;
            }
            signals.wait(self.input(), Some(Millis(left).into()))?;
            if self.keys()?.last() == Some(&Key::Enter) {
                break;
            }
        }
        Ok(())
    }

    fn keys(&mut self) -> io::Result<Vec<Key>> {
        let bytes = self.tty.read()?;
        if !bytes.is_empty() {
            self.last_key = Some(self.now());
        }
        Ok(self.decoder.decode(&bytes))
    }

    /// Takes the keys that have come, and gives the answer if they finish one.
    pub(super) fn read(&mut self) -> io::Result<Option<DecideParams>> {
        // The time is taken first: no key that came before it can then be left unread.
        let before = self.now();
        let keys = self.keys()?;
        let Some(mut card) = self.card.take() else { return Ok(None) };
        let mut answer = None;
        for key in keys {
            if card.page.is_some() {
                self.turn_page(&mut card, key == Key::Char('q'))?;
                continue;
            }
            match card.prompt.key(key, self.now()) {
                Some(Step::Decide(params)) => answer = Some(params),
                Some(Step::Page) => self.turn_page(&mut card, false)?,
                None => {}
            }
        }
        card.prompt.tick(before);
        if card.redraw_at.take_if(|at| *at <= before).is_some() {
            let layout = Layout::new(&card.shown, self.tty.theme, self.tty.size());
            if layout != card.layout {
                self.print_card(&layout)?;
                (card.layout, card.page) = (layout, None);
            }
        }
        self.card = Some(card);
        Ok(answer)
    }

    fn turn_page(&mut self, card: &mut OpenCard, is_quitting: bool) -> io::Result<()> {
        let Layout { whole, recap, legend } = &card.layout;
        let start = card.page.take().unwrap_or(0);
        let end = whole.len().min(start + self.tty.size().rows.saturating_sub(1).max(1));
        if is_quitting || start == end {
            card.prompt.hold(self.now(), QUIET);
            self.print(if recap.is_empty() { whole } else { recap })?;
            self.print(legend)
        } else {
            card.page = Some(end);
            self.print(&whole[start..end])
        }
    }

    /// Sends an answer, and does what the daemon's reply calls for.
    pub(super) fn submit(
        &mut self,
        client: &mut Client,
        answer: &DecideParams,
    ) -> anyhow::Result<Submitted> {
        let error = match client.call(answer) {
            Ok(approval) => {
                self.dismiss();
                return Ok(Submitted::Decided(approval));
            }
            Err(ClientError::Rpc(error)) => error,
            Err(error) => return Err(error.into()),
        };
        let now = self.now();
        match (Refused::from(&error), &mut self.card) {
            (Refused::Over, _) => {
                self.dismiss();
                return Ok(Submitted::Late(error.message));
            }
            (Refused::Approver, _) => return Err(ClientError::Rpc(error).into()),
            (Refused::Early(wait), Some(card)) => card.prompt.hold(now, wait),
            (Refused::Stale | Refused::Early(_), _) => self.dismiss(),
            (Refused::Answer, _) => {}
        }
        self.say(ALERT, &error.message)?;
        Ok(Submitted::Waiting)
    }

    /// Draws the last row: the card's prompt with `aside` before it, or else `aside` alone. Gives
    /// the time until it next changes by itself.
    pub(super) fn refresh(&mut self, aside: &[String]) -> io::Result<Option<Duration>> {
        let (now, width) = (self.now(), self.tty.size().width());
        let Some(card) = &self.card else {
            self.draw_parts(&[(DIM, wrap(&aside.join(", "), width)[0])])?;
            return Ok(None);
        };
        let (left, left_changes) = time_left(Millis(card.expires_at.0.saturating_sub(now.0)));
        let redraw = card.redraw_at.map(|at| Millis(at.0.saturating_sub(now.0)));
        let next = [left_changes, redraw, card.prompt.next_tick(now)].into_iter().flatten().min();
        if let Some(shown) = card.page {
            let text = match card.layout.whole.len() - shown {
                0 => "End of the card: Space goes back".to_owned(),
                more => format!("{}: Space goes on, q ends", count(more, "more line")),
            };
            self.draw_parts(&[(BOLD, wrap(&text, width)[0])])?;
            return Ok(next.map(Into::into));
        }

        let view = card.prompt.view(now);
        let question = format!("{} ", tail(&view.text, width - 2));
        let (style, mut before) = match view.remark {
            Some(remark) => (ALERT, format!("{remark}. ")),
            None => (DIM, format!("({}) ", [&[left], aside].concat().join(", "))),
        };
        let spare = if view.remark.is_some() { 1 } else { ANSWER_COLUMNS };
        if columns(&before) + question.len() + spare > width {
            before.clear();
        }
        let room = width - columns(&before) - question.len();
        let typed = tail(view.typed.unwrap_or_default(), room).to_owned();
        let question_style = if view.typed.is_some() { BOLD } else { DIM };
        self.draw_parts(&[(style, &before), (question_style, &question), (PLAIN, &typed)])?;
        Ok(next.map(Into::into))
    }

    /// Prints a message above the last row, escaped and wrapped.
    pub(super) fn say(&mut self, style: Style, message: &str) -> io::Result<()> {
        let (theme, message) = (self.tty.theme, escape(message));
        let rows = wrap(&message, self.tty.size().width() - 3).into_iter().enumerate();
        let rows = rows.map(|(index, row)| match index {
            0 => theme.paint(style, row),
            _ => format!("  {}{}", theme.paint(DIM, theme.continuation()), theme.paint(style, row)),
        });
        self.print(&rows.collect::<Vec<_>>())
    }

    /// Prints a verdict, with the time and a mark that says whether it is a grant.
    pub(super) fn say_verdict(&mut self, approval: &Approval, text: &str) -> io::Result<()> {
        let time = approval.granted_at.to_datetime().with_timezone(&chrono::Local).format("%T");
        let (style, mark) = match approval.granted {
            true => (GOOD, self.tty.theme.either("✓", "+")),
            false => (BAD, self.tty.theme.either("✗", "x")),
        };
        self.say(style, &format!("{mark} {time} {text}"))
    }

    pub(super) fn ring(&self) -> io::Result<()> {
        self.tty.write("\x07")
    }

    fn print_card(&mut self, layout: &Layout) -> io::Result<()> {
        self.print(&[String::new()])?;
        [&layout.whole, &layout.recap, &layout.legend].iter().try_for_each(|rows| self.print(rows))
    }

    fn print(&mut self, rows: &[String]) -> io::Result<()> {
        self.draw(String::new(), 0)?;
        self.tty.write(&rows.iter().flat_map(|row| [row, "\n"]).collect::<String>())
    }

    fn draw_parts(&mut self, parts: &[(Style, &str)]) -> io::Result<()> {
        let row = parts.iter().map(|(style, text)| self.tty.theme.paint(*style, text)).collect();
        self.draw(row, parts.iter().map(|(_, text)| columns(text)).sum())
    }

    fn draw(&mut self, row: String, width: usize) -> io::Result<()> {
        let (drawn, drawn_width) = std::mem::replace(&mut self.live, (row, width));
        let row = &self.live.0;
        match (row.strip_prefix(&drawn), self.tty.theme) {
            (Some(added), _) => self.tty.write(added),
            (None, Theme::Dumb) => self.tty.write(&format!("\r{:drawn_width$}\r{row}", "")),
            (None, _) => self.tty.write(&format!("\r\x1b[K{row}")),
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.release();
    }
}

/// The time left in words, and how long those hold. They are coarse, because some terminals
/// scroll back down whenever something is written.
fn time_left(left: Millis) -> (String, Option<Millis>) {
    let step = if left > Millis::minutes(1) { Millis::minutes(1) } else { Millis::seconds(10) };
    let rounded = Millis(left.0.next_multiple_of(step.0).max(step.0));
    let holds = (left > step).then(|| Millis((left.0 - 1) % step.0 + 1));
    (format!("under {rounded} left"), holds)
}
