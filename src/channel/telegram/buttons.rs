//! Buttons: what each means, and where it goes.

use std::fmt;

use serde_json::{Value, json};

use crate::approval::{BatchId, Choice, RequestId};
use crate::protocol::Shown;

/// What a phone shows of a target's name on a button half as wide as the chat.
const NAME_CHARS_MAX: usize = 16;

/// What a button sends back, in at most 64 bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Action {
    Wait(RequestId),
    Deny(RequestId),
    /// The handle is in no keyboard before the pause is over, so a press that was made early and
    /// arrives late cannot have it.
    Grant {
        request_id: RequestId,
        choice: Choice,
        handle: Handle,
    },
    Show(RequestId),
    Revoke(BatchId),
    Undo {
        handle: Handle,
        is_wanted: bool,
    },
}

/// Names one keyboard, and cannot be guessed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Handle(String);

impl Handle {
    pub(super) fn random() -> Self {
        Self(super::secret()[..20].to_owned())
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wait(id) => write!(f, "wait:{}", id.0.simple()),
            Self::Deny(id) => write!(f, "deny:{}", id.0.simple()),
            Self::Grant { request_id, choice, handle } => {
                write!(f, "{choice}:{}:{}", request_id.0.simple(), handle.0)
            }
            Self::Show(id) => write!(f, "show:{}", id.0.simple()),
            Self::Revoke(id) => write!(f, "revoke:{}", id.0.simple()),
            Self::Undo { handle, is_wanted: true } => write!(f, "undo:{}", handle.0),
            Self::Undo { handle, is_wanted: false } => write!(f, "leave:{}", handle.0),
        }
    }
}

impl Action {
    pub(super) fn parse(data: &str) -> Option<Self> {
        let handle = |text: &str| Handle(text.to_owned());
        Some(match data.split(':').collect::<Vec<_>>()[..] {
            ["wait", id] => Self::Wait(id.parse().ok()?),
            ["deny", id] => Self::Deny(id.parse().ok()?),
            ["show", id] => Self::Show(id.parse().ok()?),
            ["revoke", id] => Self::Revoke(id.parse().ok()?),
            ["undo", text] => Self::Undo { handle: handle(text), is_wanted: true },
            ["leave", text] => Self::Undo { handle: handle(text), is_wanted: false },
            [choice, id, text] => Self::Grant {
                request_id: id.parse().ok()?,
                choice: choice.parse().ok()?,
                handle: handle(text),
            },
            _ => return None,
        })
    }
}

pub(super) type Button = (String, Action);

/// Rows of buttons, from the top.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Keyboard(pub Vec<Vec<Button>>);

/// Where the approving button of a card that takes a word goes. Neither is where habit expects it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Below,
    Right,
}

impl Keyboard {
    /// As `reply_markup`. An empty one removes a message's buttons.
    pub(super) fn markup(&self) -> Value {
        let button =
            |(text, action): &Button| json!({ "text": text, "callback_data": action.to_string() });
        let rows: Vec<Vec<_>> = self.0.iter().map(|row| row.iter().map(button).collect()).collect();
        json!({ "inline_keyboard": rows })
    }

    /// For a card that cannot be approved here.
    pub(super) fn deny_only(shown: &Shown) -> Self {
        Self(vec![vec![deny(shown)]])
    }

    /// For the pause. A chat keeps its bottom edge still, and Deny is as far from that edge as it
    /// will be afterwards, so no approving button arrives under a finger that was going to deny.
    pub(super) fn waiting(shown: &Shown, place: Place) -> Self {
        let wait = (format!("Wait {}", shown.pause_ms), Action::Wait(shown.card.request_id));
        let has_more = approving(shown).len() > 1;
        Self(match (&shown.confirm_word, place) {
            (None, _) => vec![vec![wait], vec![deny(shown)]],
            (Some(_), Place::Right) if !has_more => vec![vec![deny(shown), wait]],
            (Some(_), _) => vec![vec![deny(shown)], vec![wait]],
        })
    }

    /// For after the pause. Where the card takes a word, every approving button has it.
    pub(super) fn armed(shown: &Shown, place: Place, handle: &Handle) -> Self {
        let button = |(choice, text)| {
            let (request_id, handle) = (shown.card.request_id, handle.clone());
            (text, Action::Grant { request_id, choice, handle })
        };
        let mut more: Vec<_> = approving(shown).into_iter().map(button).collect();
        let bottom = if shown.confirm_word.is_none() || more.is_empty() {
            // A phone has room for two labels in a row.
            let third = more.split_off(more.len().min(2));
            vec![std::mem::replace(&mut more, third), vec![deny(shown)]]
        } else {
            let approve = more.remove(0);
            match place {
                Place::Below => vec![vec![deny(shown)], vec![approve]],
                Place::Right => match more.pop() {
                    Some(other) => vec![vec![deny(shown)], vec![other, approve]],
                    None => vec![vec![deny(shown), approve]],
                },
            }
        };
        let unconfined = (shown.choices.contains(&Choice::Unconfined))
            .then(|| button((Choice::Unconfined, "Unconfined…".to_owned())));
        Self(unconfined.into_iter().chain(more).map(|button| vec![button]).chain(bottom).collect())
    }
}

/// The choices that one press grants, each with its label, the plainest first.
fn approving(shown: &Shown) -> Vec<(Choice, String)> {
    let word = target_name(shown).map(|name| format!(" “{name}”")).unwrap_or_default();
    let window = shown.card.batch.as_ref().map(|offer| offer.window_ms).unwrap_or_default();
    let allowed = shown.card.allowance.as_ref().map(|offer| offer.window_ms);
    let verb = if shown.choices.contains(&Choice::Approve) { "Approve" } else { "Open" };
    let all = [
        (Choice::Approve, format!("Approve{word}")),
        (Choice::Batch, format!("{verb}{word} for {window}")),
        (Choice::Allow, format!("Allow{word} for {}", allowed.unwrap_or_default())),
        (Choice::Routine, format!("Routine:{word}")),
    ];
    all.into_iter().filter(|(choice, _)| shown.choices.contains(choice)).collect()
}

/// The card's word, within the name that it was taken from if that fits a button: `a.txt` for `txt`.
fn target_name(shown: &Shown) -> Option<&str> {
    let (word, target) = (shown.confirm_word.as_deref()?, &shown.card.target);
    let lines = target.paths.iter().chain(target.command.iter().rev()).chain(&target.scope);
    let mut names = lines.flat_map(|line| line.rsplit([' ', '/', '\'', '"', ',']));
    let has_word =
        |name: &&str| name.split(|c: char| !c.is_ascii_alphanumeric()).any(|part| part == word);
    Some(names.find(has_word).filter(|name| name.chars().count() <= NAME_CHARS_MAX).unwrap_or(word))
}

fn deny(shown: &Shown) -> Button {
    ("Deny".to_owned(), Action::Deny(shown.card.request_id))
}
