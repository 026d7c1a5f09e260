//! What each key means.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::list::View;

/// A move through a list or a page.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Motion {
    Lines(isize),
    HalfScreens(isize),
    First,
    Last,
}

impl Motion {
    /// Where it leads from `place`, up to `last`, on a screen of `height` lines.
    pub(crate) fn from(self, place: usize, last: usize, height: usize) -> usize {
        match self {
            Self::Lines(lines) => place.saturating_add_signed(lines),
            Self::HalfScreens(halves) => {
                place.saturating_add_signed(halves * (height / 2).max(1) as isize)
            }
            Self::First => 0,
            Self::Last => last,
        }
        .min(last)
    }
}

/// Something that the user asks for, by key or by mouse.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Move(Motion),
    ScrollDetail(Motion),
    /// Put the cursor on this line of the list.
    Select(usize),
    Show(View),
    ShowBeside(isize),
    Open,
    Back,
    /// Follow the detail pane's link with this key.
    Link(char),
    /// Follow the detail pane's link at this place among its links.
    LinkAt(usize),
    Search,
    Filter,
    ToggleEvents,
    Travel,
    TravelBy(i32),
    TravelTo,
    Revoke,
    Undo,
    /// Take back one action, and leave the rest of its turn.
    UndoStep,
    Verify,
    Help,
    Quit,
}

/// The move that a key asks for, in a list or in any pane that scrolls.
pub(crate) fn motion(key: &KeyEvent) -> Option<Motion> {
    Some(match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
        (KeyCode::Down, _) | (KeyCode::Char('j'), false) | (KeyCode::Char('n'), true) => {
            Motion::Lines(1)
        }
        (KeyCode::Up, _) | (KeyCode::Char('k'), false) | (KeyCode::Char('p'), true) => {
            Motion::Lines(-1)
        }
        (KeyCode::Char('d'), true) => Motion::HalfScreens(1),
        (KeyCode::Char('u'), true) => Motion::HalfScreens(-1),
        (KeyCode::PageDown | KeyCode::Char(' '), _) | (KeyCode::Char('f'), true) => {
            Motion::HalfScreens(2)
        }
        (KeyCode::PageUp, _) | (KeyCode::Char('b'), true) => Motion::HalfScreens(-2),
        (KeyCode::Home, _) | (KeyCode::Char('g'), false) => Motion::First,
        (KeyCode::End, _) | (KeyCode::Char('G'), false) => Motion::Last,
        _ => return None,
    })
}

/// The character that a key types, unless it is held with Ctrl or Alt.
pub(crate) fn typed(key: &KeyEvent) -> Option<char> {
    let is_chord = key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
    key.code.as_char().filter(|_| !is_chord)
}

/// What a key asks for when no dialog is open.
pub(crate) fn action(key: &KeyEvent) -> Option<Action> {
    if let Some(motion) = motion(key) {
        return Some(Action::Move(motion));
    }
    Some(match (key.code, typed(key)) {
        (KeyCode::Right | KeyCode::Tab, _) | (_, Some('l')) => Action::ShowBeside(1),
        (KeyCode::Left | KeyCode::BackTab, _) | (_, Some('h')) => Action::ShowBeside(-1),
        (KeyCode::Enter, _) => Action::Open,
        (KeyCode::Esc | KeyCode::Backspace, _) => Action::Back,
        (KeyCode::F(1), _) | (_, Some('?')) => Action::Help,
        (_, Some(digit @ '1'..='6')) => Action::Show(View::ALL[digit as usize - '1' as usize]),
        (_, Some('J')) => Action::ScrollDetail(Motion::Lines(1)),
        (_, Some('K')) => Action::ScrollDetail(Motion::Lines(-1)),
        (_, Some('/')) => Action::Search,
        (_, Some('f')) => Action::Filter,
        (_, Some('e')) => Action::ToggleEvents,
        (_, Some('t')) => Action::Travel,
        (_, Some('T')) => Action::TravelTo,
        (_, Some('[')) => Action::TravelBy(-1),
        (_, Some(']')) => Action::TravelBy(1),
        (_, Some('x')) => Action::Revoke,
        (_, Some('u')) => Action::Undo,
        (_, Some('s')) => Action::UndoStep,
        (_, Some('v')) => Action::Verify,
        (_, Some('q')) => Action::Quit,
        (_, Some(other)) => Action::Link(other),
        _ => return None,
    })
}
