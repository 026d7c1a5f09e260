//! Keys while a dialog is open.

use ratatui::crossterm::event::{KeyCode, KeyEvent};

use crate::browse::Browser;
use crate::browse::dialog::{Dialog, edit, insert};
use crate::browse::input::{Action, motion, typed};
use crate::browse::list::{Cursor, View};
use crate::index::Filter;

impl Browser {
    pub(super) fn press_in_dialog(&mut self, key: &KeyEvent) {
        let Some(mut dialog) = self.dialog.take() else { return };
        match (&mut dialog, key.code) {
            (Dialog::Search(before), KeyCode::Esc) => {
                return self.search_for(std::mem::take(before));
            }
            (Dialog::Calling { is_dry_run: true }, KeyCode::Esc) => return self.call = None,
            (Dialog::Calling { is_dry_run: false }, KeyCode::Esc) => {
                return self.say("The daemon goes on with it, and its answer will be shown");
            }
            (_, KeyCode::Esc) | (Dialog::Search(_), KeyCode::Enter) => return,
            (Dialog::Calling { .. }, _) => {}
            (Dialog::Search(_), _) => {
                let mut text = self.listing.filter.text.clone();
                if edit(&mut text, key) {
                    self.search_for(text);
                } else if let Some(motion) = motion(key) {
                    self.perform(Action::Move(motion));
                }
            }
            (Dialog::TravelTo(text, error), KeyCode::Enter) => match self.travel_to(text) {
                Ok(()) => return,
                Err(why) => *error = Some(why),
            },
            (Dialog::TravelTo(text, error), _) => {
                edit(text, key);
                *error = None;
            }
            (Dialog::Filter(form), KeyCode::Enter) => {
                if let Some(filter) = form.apply(&self.listing.filter) {
                    return self.narrow(filter);
                }
            }
            (Dialog::Filter(form), _) => form.press(key),
            (Dialog::Confirm(_, call), _) if matches!(typed(key), Some('y' | 'Y')) => {
                return self.send(call.clone());
            }
            (Dialog::Notice(pane) | Dialog::Verification(pane) | Dialog::Confirm(pane, _), _) => {
                match motion(key) {
                    Some(motion) => pane.scroll(motion),
                    None => return,
                }
            }
        }
        self.dialog = Some(dialog);
    }

    /// Pasted text goes into a line that is being typed, and nowhere else.
    pub(super) fn paste(&mut self, pasted: &str) {
        match &mut self.dialog {
            Some(Dialog::Search(_)) => {
                let mut text = self.listing.filter.text.clone();
                insert(&mut text, pasted);
                self.search_for(text);
            }
            Some(Dialog::TravelTo(text, _)) => insert(text, pasted),
            Some(Dialog::Filter(form)) => {
                form.line().into_iter().for_each(|line| insert(line, pasted))
            }
            _ => {}
        }
    }

    pub(super) fn search_for(&mut self, text: String) {
        self.narrow(Filter { text, ..self.listing.filter.clone() });
    }

    /// Changes the filter, and starts from its newest match.
    fn narrow(&mut self, filter: Filter) {
        if filter != self.listing.filter && !filter.is_empty() {
            self.cursors[View::Timeline as usize] = Cursor::default();
        }
        self.set_listing(filter, self.listing.is_raw);
    }
}
