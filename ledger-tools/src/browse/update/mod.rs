//! What the browser does about a key or the mouse.

mod calls;
mod dialogs;
mod travel;

use ratatui::crossterm::event::{
    Event, KeyCode, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};

use super::Browser;
use super::browser::Bookmark;
use super::dialog::{Dialog, Form};
use super::input::{self, Action, Motion};
use super::list::{Cursor, Item, View};
use super::model::Listing;
use super::page::{self, Pane};
use crate::index::{Filter, Row, Scope};
use crate::story::Link;

const WHEEL_LINES: isize = 3;
const TRAIL_MAX: usize = 100;

/// What the terminal has to do after an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// Nothing.
    Ignored,
    /// Draw what changed.
    Draw,
    /// Draw everything afresh.
    Repaint,
    /// Stop, as a shell's job.
    Suspend,
    /// End.
    Quit,
}

impl Browser {
    /// Acts on an event of the terminal.
    pub fn handle(&mut self, event: &Event) -> Flow {
        let action = match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => {
                self.toast = None;
                match (key.code, key.modifiers == KeyModifiers::CONTROL) {
                    (KeyCode::Char('c'), true) => return Flow::Quit,
                    (KeyCode::Char('z'), true) => return Flow::Suspend,
                    (KeyCode::Char('l'), true) => return Flow::Repaint,
                    _ if self.dialog.is_some() => {
                        self.press_in_dialog(key);
                        None
                    }
                    _ => input::action(key),
                }
            }
            Event::Paste(text) => {
                self.paste(text);
                None
            }
            Event::Mouse(mouse) => match self.point_at(mouse) {
                None => return Flow::Ignored,
                action => action,
            },
            Event::Resize(..) => return Flow::Draw,
            _ => return Flow::Ignored,
        };
        match action {
            Some(Action::Quit) => return Flow::Quit,
            Some(action) => self.perform(action),
            None => {}
        }
        self.relist();
        if self.detail.as_ref().map(|(item, _)| item) != self.selected().as_ref() {
            self.rewrite_detail();
        }
        self.start_work();
        Flow::Draw
    }

    fn point_at(&self, mouse: &MouseEvent) -> Option<Action> {
        let spot = (mouse.column, mouse.row).into();
        let lines = match mouse.kind {
            MouseEventKind::ScrollDown => WHEEL_LINES,
            MouseEventKind::ScrollUp => -WHEEL_LINES,
            MouseEventKind::Down(MouseButton::Left) if self.dialog.is_none() => {
                return self
                    .targets
                    .iter()
                    .rfind(|(area, _)| area.contains(spot))
                    .map(|(_, action)| *action);
            }
            _ => return None,
        };
        let is_over_page = self.dialog.is_some() || self.detail_area.contains(spot);
        let action = if is_over_page { Action::ScrollDetail } else { Action::Move };
        Some(action(Motion::Lines(lines)))
    }

    fn perform(&mut self, action: Action) {
        match action {
            Action::Move(motion) if self.is_zoomed => self.scroll_page(motion),
            Action::Move(motion) => {
                let (place, last) = (self.cursor().place, self.len().saturating_sub(1));
                self.select(motion.from(place, last, self.list_height));
            }
            Action::ScrollDetail(motion) => self.scroll_page(motion),
            Action::Select(place) if place == self.cursor().place => self.open_selected(),
            Action::Select(place) => self.select(place),
            Action::Show(view) => self.show(view),
            Action::ShowBeside(steps) => self.show(self.view.beside(steps)),
            Action::Open => self.open_selected(),
            Action::Back => self.back(),
            Action::Link(key) => self.follow(|_, own| own == Some(key)),
            Action::LinkAt(wanted) => self.follow(|place, _| place == wanted),
            Action::Search => {
                self.show(View::Timeline);
                self.dialog = Some(Dialog::Search(self.listing.filter.text.clone()));
                self.search_for(String::new());
            }
            Action::Filter => self.open_filter(),
            Action::ToggleEvents => self.toggle_events(),
            Action::Travel => self.travel_to_selected(),
            Action::TravelBy(steps) => self.travel_by(steps),
            Action::TravelTo => self.dialog = Some(Dialog::TravelTo(String::new(), None)),
            Action::Revoke => self.ask_to_revoke(),
            Action::Undo => self.ask_to_undo(false),
            Action::UndoStep => self.ask_to_undo(true),
            Action::Verify => {
                if self.index().mirror.is_some() {
                    self.check.start(&self.feed.index, &self.spare_state);
                }
                self.dialog = Some(Dialog::Verification(page::verification(&self.check).into()));
            }
            Action::Help => self.dialog = Some(Dialog::Notice(page::help().into())),
            Action::Quit => {}
        }
    }

    /// Writes the detail pane anew, and the report of verification if that is open.
    pub(super) fn rewrite_detail(&mut self) {
        let old = self.detail.take();
        self.detail = self.selected().and_then(|item| {
            let mut pane = Pane::from(self.page(&item)?);
            pane.top = old.filter(|(old, _)| old.is(&item)).map_or(0, |(_, old)| old.top);
            Some((item, pane))
        });
        self.is_zoomed &= self.detail.is_some() || self.is_waiting();
        if let Some(Dialog::Verification(pane)) = &mut self.dialog {
            *pane = Pane { top: pane.top, ..page::verification(&self.check).into() };
        }
    }

    /// At the top the cursor is free, so that the timeline follows new requests.
    fn select(&mut self, place: usize) {
        let pinned = self.item(place).filter(|_| place > 0);
        let cursor = self.cursor();
        (cursor.pinned, cursor.place) = (pinned, place);
    }

    fn pin(&mut self) {
        self.cursor().pinned = self.selected();
    }

    fn scroll_page(&mut self, motion: Motion) {
        if let Some(Dialog::Notice(pane) | Dialog::Verification(pane) | Dialog::Confirm(pane, _)) =
            &mut self.dialog
        {
            pane.scroll(motion);
        } else if let (None, Some((_, pane))) = (&self.dialog, &mut self.detail) {
            pane.scroll(motion);
            self.pin();
        }
    }

    pub(super) fn show(&mut self, view: View) {
        (self.view, self.is_zoomed, self.detail) = (view, false, None);
    }

    fn open_selected(&mut self) {
        match self.selected() {
            Some(Item::Class(Some(class))) => self.go(Link::Requests(Scope::Class(class, None))),
            Some(Item::Class(None)) => self.show(View::Timeline),
            Some(Item::Turn(turn)) if !self.is_zoomed && !self.work.is_unfolded(&turn) => {
                self.pin();
                self.work.unfold(Some(turn));
            }
            Some(_) if self.is_zoomed => self.back(),
            Some(_) => {
                self.pin();
                self.is_zoomed = true;
            }
            None => {}
        }
    }

    /// Undoes one step: the zoom, then a link, then the filter, then time travel.
    fn back(&mut self) {
        let is_filtered = matches!(self.view, View::Timeline | View::Oversight)
            && !self.listing.filter.is_empty();
        if self.is_zoomed {
            self.is_zoomed = false;
            let place = self.cursor().place;
            self.select(place);
        } else if let Some(turn) = self.unfolded_turn() {
            self.cursor().pinned = Some(Item::Turn(turn));
            self.work.unfold(None);
        } else if let Some(Bookmark { view, cursors, filter, is_raw, is_zoomed }) = self.trail.pop()
        {
            self.set_listing(filter, is_raw);
            (self.view, self.cursors, self.is_zoomed, self.detail) =
                (view, cursors, is_zoomed, None);
        } else if is_filtered {
            self.set_listing(Filter::default(), self.listing.is_raw);
        } else {
            self.set_past(None);
        }
    }

    fn follow(&mut self, is_wanted: impl Fn(usize, Option<char>) -> bool) {
        let links = self.detail.iter().flat_map(|(_, pane)| &pane.page.links);
        let found = links.enumerate().find(|(place, (key, _))| is_wanted(*place, *key));
        if let Some((_, (_, link))) = found {
            self.go(link.clone());
        }
    }

    fn go(&mut self, link: Link) {
        if self.trail.len() == TRAIL_MAX {
            self.trail.remove(0);
        }
        self.pin();
        self.trail.push(Bookmark {
            view: self.view,
            cursors: self.cursors.clone(),
            filter: self.listing.filter.clone(),
            is_raw: self.listing.is_raw,
            is_zoomed: self.is_zoomed,
        });
        let selection =
            (self.view == View::Oversight).then(|| self.listing.filter.selection.clone());
        match link {
            Link::Record(row) => self.reveal(row),
            Link::Batch(batch_id) => {
                let opened = self.index().batches.get(&batch_id).map(|life| life.opened);
                if opened > Some(self.last_row()) {
                    self.set_past(None);
                    self.say("Back in the present: that batch was opened later");
                }
                self.show(View::Batches);
                self.cursor().pinned = Some(Item::Batch(batch_id));
            }
            Link::Requests(scope) => {
                let selection = selection.unwrap_or_default();
                self.show(View::Timeline);
                let filter = Filter { scope: Some(scope), selection, ..Filter::default() };
                self.set_listing(filter, false);
                *self.cursor() = Cursor::default();
            }
        }
    }

    /// Shows a row in the timeline, among all the others.
    fn reveal(&mut self, row: Row) {
        self.show(View::Timeline);
        let is_raw = self.index().headings.binary_search(&row).is_err();
        self.set_listing(Filter::default(), is_raw);
        self.cursor().pinned = Some(Item::Record(row));
    }

    fn set_listing(&mut self, filter: Filter, is_raw: bool) {
        if (&filter, is_raw) != (&self.listing.filter, self.listing.is_raw) {
            self.listing = Listing::new(self.index(), filter, is_raw);
            self.listing.poll(&self.feed.index);
            self.detail = None;
        }
    }

    fn toggle_events(&mut self) {
        let is_raw = !self.listing.is_raw || self.view != View::Timeline;
        self.show(View::Timeline);
        if let (false, Some(Item::Record(row))) = (is_raw, self.cursor().pinned.clone()) {
            let asked = self.index().request_of(row).map_or(row, |request| request.asked);
            self.cursor().pinned = Some(Item::Record(asked));
        }
        self.set_listing(self.listing.filter.clone(), is_raw);
    }

    fn open_filter(&mut self) {
        let index = self.index();
        let (sender, class) = match self.selected() {
            Some(Item::Counter(counter)) => {
                (counter.sender.to_string(), counter.effect_class.to_string())
            }
            Some(Item::Class(Some(class))) => (String::new(), class.to_string()),
            _ => (self.selected_row().and_then(|row| index.request_of(row)))
                .map(|it| {
                    (index.subject(it.asked).sender_name().into(), index.main_class(it).to_string())
                })
                .unwrap_or_default(),
        };
        self.show(if self.view == View::Oversight { View::Oversight } else { View::Timeline });
        self.dialog = Some(Dialog::Filter(Form::new(&self.listing.filter, sender, class).into()));
    }

    /// The record that the selected line stands for.
    pub(super) fn selected_row(&self) -> Option<Row> {
        match self.selected()? {
            Item::Record(row) => Some(row),
            Item::Batch(batch_id) => Some(self.index().batches.get(&batch_id)?.opened),
            Item::Target(target) => self.index().row_of(target.seq),
            Item::Step(_, step) => Some(step.row),
            Item::Turn(turn) | Item::File(turn, _) => Some(turn.steps.last()?.row),
            Item::Counter(_) | Item::Class(_) | Item::Session(_) => None,
        }
    }
}
