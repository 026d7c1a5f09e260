//! A card as messages: while it waits, and once it has ended.

use chrono::Local;

use super::html::{Style, Text, brief};
use crate::approval::{Approval, Card, Line, Millis, Part, Reach, RequestId, Timestamp, Tone, Via};
use crate::text::escape;

/// A longer card would fill the chat, and nobody would read it there.
const PAGES_MAX: usize = 10;
const OUTCOME_UNITS_MAX: usize = 500;

/// A card, laid out.
pub(super) struct Pages {
    request_id: RequestId,
    bodies: Vec<String>,
    title: (&'static str, &'static str),
    routine: Option<Millis>,
    /// Whether all of the card is here. One that is not can only be denied.
    pub is_whole: bool,
}

impl Pages {
    pub(super) fn new(card: &Card, send_diffs: bool) -> Self {
        // What myclaw read from a file never leaves, and what the requester gave only if allowed.
        let fitting = |card: &Card| Some(body(card)).filter(|pages| pages.len() <= PAGES_MAX);
        let with_diff = send_diffs.then(|| fitting(&card.clone().without_local_text())).flatten();
        let whole = with_diff.or_else(|| fitting(&card.clone().without_file_text()));
        Self {
            request_id: card.request_id,
            title: match card.tutor {
                Some(_) => ("🔎", "Tutor card: read before you approve"),
                None if card.action.held.is_some() => ("✋", "A running command waits"),
                None => ("🟡", "Approval needed"),
            },
            routine: card.tutor.as_ref().map(|lesson| lesson.mute_ms),
            is_whole: whole.is_some(),
            bodies: whole.unwrap_or_else(|| too_long(card)),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.bodies.len()
    }

    /// One message of the card while it waits.
    pub(super) fn waiting(&self, index: usize, deadline: Timestamp, now: Timestamp) -> String {
        // Only the last message is edited at the end, so the others must stay true.
        let (emoji, title) =
            if index + 1 < self.len() { ("📄", "Long request") } else { self.title };
        let title = match self.len() {
            1 => title.to_owned(),
            all => format!("{title} ({}/{all})", index + 1),
        };
        let foot = if index + 1 < self.len() {
            "It goes on in the next message.".to_owned()
        } else {
            self.foot(deadline, now)
        };
        let heading = heading(emoji, &title, self.request_id).html();
        format!("{heading}\n{}\n\n{}", self.bodies[index], Text::of(Style::Italic, &foot).html())
    }

    fn foot(&self, deadline: Timestamp, now: Timestamp) -> String {
        let left = deadline.since(now).0;
        let step = if left > 120_000 { 60_000 } else { 1000 };
        let left = Millis((left + step / 2) / step * step);
        let routine = self.routine.filter(|_| self.is_whole).map(|mute| {
            format!("Routine approves, and mutes the tutor on this class for {mute}.\n")
        });
        format!(
            "{}Expires in {left}, at {}. A reply denies it, with your words as the reason.",
            routine.unwrap_or_default(),
            clock(deadline)
        )
    }

    /// The body of the message that has the buttons.
    pub(super) fn last_body(&self) -> &str {
        self.bodies.last().map_or("", String::as_str)
    }
}

/// A time of day on this machine, whose zone need not be the reader's.
pub(super) fn clock(time: Timestamp) -> String {
    time.to_datetime()
        .with_timezone(&Local)
        .format("%H:%M UTC%:z")
        .to_string()
        .replace("+00:00", "")
}

fn heading(emoji: &str, title: &str, request_id: RequestId) -> Text {
    let mut text = Text::of(Style::Plain, &format!("{emoji} "));
    text.push(Style::Bold, title).push(Style::Plain, " · ").push(Style::Code, &request_id.short());
    text
}

/// The start of the request's id, from the text of any message of its card.
pub(super) fn id_in(message: &str) -> Option<&str> {
    let (_, id) = message.lines().next()?.rsplit_once(" · ")?;
    (id.len() == 8 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id)
}

/// The last message of a card whose request has its verdict.
pub(super) fn ended(approval: &Approval, body: &str) -> String {
    let (emoji, title) = match (approval.via, approval.granted) {
        (Via::Explicit, true) if approval.reach == Some(Reach::Unconfined) => {
            ("✅", "Approved, unconfined")
        }
        (Via::Explicit, true) => ("✅", "Approved"),
        (Via::Batch, _) if approval.batch_window_expires_at.is_none() => {
            ("✅", "Granted by an allowance")
        }
        (Via::Batch, _) => ("✅", "Granted by a batch"),
        (Via::Explicit, false) => ("❌", "Denied"),
        (Via::NeverList, _) => ("❌", "Refused"),
        (Via::TimeoutDeny, _) => ("⌛", "Timed out"),
        (Via::Withdrawn, _) => ("⚪", "Withdrawn"),
    };
    let mut text = heading(emoji, title, approval.request_id);
    let outcome = brief(&escape(&approval.describe()), OUTCOME_UNITS_MAX);
    text.line().prose(Style::Italic, &outcome);
    if let Some(end) = approval.batch_window_expires_at {
        text.push(Style::Italic, &format!("; the batch lasts until {}", clock(end)));
    }
    format!("{}\n{body}", text.html())
}

/// What is left of a card that can no longer be answered in this message, although it still waits.
pub(super) fn retired(request_id: RequestId, why: &str) -> String {
    heading("⚪", "Closed", request_id).line().push(Style::Italic, why).html()
}

fn body(card: &Card) -> Vec<String> {
    let mut text = from(card);
    let mut previous = None;
    for Line { part, tone, text: line, .. } in card.lines() {
        if previous.replace(part) != Some(part) {
            text.line().line().push(Style::Bold, part.as_str());
        }
        match (tone, line.split_at(line.find('"').unwrap_or(0))) {
            (Tone::Literal, _) => text.whole_line(Style::Code, &line),
            (Tone::Diff, _) => text.whole_line(Style::Pre, &line),
            (Tone::Claim, (label, claim)) => {
                text.line().prose(Style::Italic, label).push(Style::Code, claim)
            }
            (Tone::Alert, _) if part != Part::Tutor => {
                text.line().push(Style::Plain, "⚠ ").prose(Style::Bold, &line)
            }
            (Tone::Alert, _) => text.line().prose(Style::Bold, &line),
            (Tone::Aside, _) => text.line().prose(Style::Italic, &line),
            (Tone::Plain, _) => text.line().prose(Style::Plain, &line),
        };
    }
    text.pages()
}

fn from(card: &Card) -> Text {
    let mut text = Text::of(Style::Plain, "From ");
    text.push(Style::Code, &card.asker());
    text
}

fn too_long(card: &Card) -> Vec<String> {
    let mut text = from(card);
    text.push(Style::Plain, ", with ").push(Style::Code, &card.action.tool).line().line();
    let why = "This card is too long for Telegram, and none is ever cut short. You can deny it \
               here. To read it and approve, run ";
    text.push(Style::Plain, why).push(Style::Code, "myclaw watch").push(Style::Plain, ".");
    text.pages()
}
