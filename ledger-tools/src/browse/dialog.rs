//! What opens over a view and takes its keys: a line to type, the filter form, or a page to read.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;

use super::input::typed;
use super::model::DaemonCall;
use super::page::Pane;
use crate::index::{Fate, Filter, NamePattern, Selection};
use crate::time::Bound;

/// More than any search, name or time needs. A paste can be of any length.
const INPUT_CHARS_MAX: usize = 500;

pub(crate) enum Dialog {
    /// The search is typed into the filter itself. This is what it was before.
    Search(String),
    /// A record number or a time to travel to, and what is wrong with it.
    TravelTo(String, Option<String>),
    Filter(Box<Form>),
    /// Something to read.
    Notice(Pane),
    /// The report of verification, which changes when a run ends.
    Verification(Pane),
    /// What `y` would do, and the call that does it.
    Confirm(Pane, DaemonCall),
    /// The daemon has not answered yet.
    Calling {
        is_dry_run: bool,
    },
}

/// Edits a line of text by a key, and says whether the key was one for that.
pub(crate) fn edit(line: &mut String, key: &KeyEvent) -> bool {
    let kept = match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
        (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => {
            line.grapheme_indices(true).next_back().map_or(0, |(start, _)| start)
        }
        (KeyCode::Char('u'), true) => 0,
        (KeyCode::Char('w'), true) => line.trim_end().rfind(' ').map_or(0, |space| space + 1),
        _ => return typed(key).map(|c| insert(line, c.encode_utf8(&mut [0; 4]))).is_some(),
    };
    line.truncate(kept);
    true
}

/// Adds typed or pasted text to a line.
pub(crate) fn insert(line: &mut String, text: &str) {
    let room = INPUT_CHARS_MAX.saturating_sub(line.chars().count());
    line.extend(text.chars().take(room).map(|c| if c.is_control() { ' ' } else { c }));
}

/// A field of the filter form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Field {
    Sender,
    Class,
    Outcome,
    Since,
    Until,
}

impl Field {
    pub(crate) const ALL: [Self; 5] =
        [Self::Sender, Self::Class, Self::Outcome, Self::Since, Self::Until];

    pub(crate) fn label(self) -> &'static str {
        ["Sender", "Class", "Outcome", "Since", "Until"][self as usize]
    }

    pub(crate) fn advice(self) -> &'static str {
        match self {
            Self::Sender => "A sender, or its start: cli:ada, telegram, cli:a*",
            Self::Class => "A class, or its start: fs_write, fs_write:~/notes",
            Self::Outcome => "Choose with ← and →, or type its first letter",
            Self::Since | Self::Until => "2h, 7d, today, 09:30, 2027-01-31, 2027-01-31 09:30",
        }
    }
}

/// The filter, while it is being filled in.
#[derive(Debug, Clone)]
pub(crate) struct Form {
    pub field: Field,
    /// The text of each field. That of the outcome stays empty.
    pub texts: [String; Field::ALL.len()],
    /// What the right arrow fills an empty field with.
    pub suggestions: [String; Field::ALL.len()],
    pub fate: Option<Fate>,
    pub error: Option<String>,
}

impl Form {
    /// The form for `filter`, which suggests this sender and class.
    pub(crate) fn new(filter: &Filter, sender: String, class: String) -> Self {
        let own = &filter.selection;
        let [since, until] = [&own.since, &own.until].map(|it| it.clone().map(|bound| bound.text));
        let names = [&own.sender, &own.class].map(|it| Some(it.first()?.text.clone()));
        let [own_sender, own_class] = names;
        let texts = [own_sender, own_class, None, since, until];
        let none = String::new;
        Self {
            field: Field::Sender,
            texts: texts.map(Option::unwrap_or_default),
            suggestions: [sender, class, none(), "today".to_owned(), none()],
            fate: filter.fate,
            error: None,
        }
    }

    /// The text of the field that has the cursor, unless that takes none.
    pub(crate) fn line(&mut self) -> Option<&mut String> {
        (self.field != Field::Outcome).then(|| &mut self.texts[self.field as usize])
    }

    /// Takes any key but Enter and Esc.
    pub(crate) fn press(&mut self, key: &KeyEvent) {
        self.error = None;
        let place = self.field as usize;
        let round = |steps: usize| Field::ALL[(place + steps) % Field::ALL.len()];
        match key.code {
            KeyCode::Tab | KeyCode::Down => self.field = round(1),
            KeyCode::BackTab | KeyCode::Up => self.field = round(Field::ALL.len() - 1),
            _ if self.field == Field::Outcome => self.choose(key),
            KeyCode::Right if self.texts[place].is_empty() => {
                self.texts[place].clone_from(&self.suggestions[place]);
            }
            _ => _ = edit(&mut self.texts[place], key),
        }
    }

    fn choose(&mut self, key: &KeyEvent) {
        let place = Fate::ALL.iter().position(|fate| Some(*fate) == self.fate);
        let at = |place: Option<usize>| Fate::ALL.get(place?).copied();
        self.fate = match (key.code, typed(key)) {
            (KeyCode::Right, _) | (_, Some(' ' | 'l')) => {
                at(Some(place.map_or(0, |place| place + 1)))
            }
            (KeyCode::Left, _) | (_, Some('h')) => {
                at(place.unwrap_or(Fate::ALL.len()).checked_sub(1))
            }
            (KeyCode::Backspace, _) | (_, Some('a')) => None,
            (_, Some(letter)) => {
                let is_meant = |fate: &Fate| fate.as_str().starts_with(letter.to_ascii_lowercase());
                Fate::ALL.into_iter().find(is_meant).or(self.fate)
            }
            _ => self.fate,
        };
    }

    /// `filter` with the form's fields. If a time cannot be read, the form says why.
    pub(crate) fn apply(&mut self, filter: &Filter) -> Option<Filter> {
        let [sender, class, _, since, until] = self
            .texts
            .clone()
            .map(|text| Some(text.trim().to_owned()).filter(|text| !text.is_empty()));
        let since = since.as_deref().map(Bound::start).transpose();
        let (field, error) = match (since, until.as_deref().map(Bound::end).transpose()) {
            (Err(why), _) => (Field::Since, why),
            (_, Err(why)) => (Field::Until, why),
            (Ok(Some(since)), Ok(Some(until))) if until.at < since.at => {
                (Field::Until, "that is before Since".to_owned())
            }
            (Ok(since), Ok(until)) => {
                let [sender, class] =
                    [sender, class].map(|it| Vec::from_iter(it.map(NamePattern::from)));
                let selection = Selection { since, until, sender, class };
                return Some(Filter { selection, fate: self.fate, ..filter.clone() });
            }
        };
        (self.field, self.error) = (field, Some(error));
        None
    }
}
