//! Revoking a batch and undoing: the question, the call, and its answer.

use myclaw::approval::BatchId;
use myclaw::protocol::UndoParams;

use crate::browse::Browser;
use crate::browse::dialog::Dialog;
use crate::browse::list::Item;
use crate::browse::model::{DaemonCall, Job, Reply};
use crate::browse::page;
use crate::story::Link;

const NOT_OWN: &str = "This file is not your live ledger, so nothing can be changed from it";

impl Browser {
    /// Why nothing can be changed just now, if that is so.
    fn obstacle(&self) -> Option<&'static str> {
        if self.own_home().is_none() {
            Some(NOT_OWN)
        } else if self.past.is_some() {
            Some("This is the past: go back to the present with Esc first")
        } else {
            self.call.as_ref().map(|_| "The daemon has not answered the last call yet")
        }
    }

    /// The active batch that is selected, or that granted the selected request.
    pub(in crate::browse) fn revocable(&self) -> Option<BatchId> {
        let links = self.detail.iter().flat_map(|(_, pane)| &pane.page.links);
        let linked =
            links.filter_map(|(_, it)| if let Link::Batch(id) = it { Some(*id) } else { None });
        let selected = if let Item::Batch(id) = self.selected()? { Some(id) } else { None };
        let is_active = |id: &BatchId| self.index().state.batches.get(*id).is_some();
        selected.into_iter().chain(linked).find(is_active)
    }

    pub(super) fn ask_to_revoke(&mut self) {
        let batch = self.revocable().and_then(|id| self.index().state.batches.get(id));
        match (self.obstacle(), batch) {
            (Some(obstacle), _) => self.say(obstacle),
            (None, None) => self.say("Select an active batch to revoke it"),
            (None, Some(batch)) => {
                let (page, id) = (page::revocation(batch, self.present()), batch.terms.batch_id);
                self.dialog = Some(Dialog::Confirm(page.into(), DaemonCall::Revoke(id)));
            }
        }
    }

    /// Asks the daemon what it would do to undo the selected turn or file. With `is_step`, that is
    /// for the selected request alone, or for the turn's latest one that changed a file.
    pub(super) fn ask_to_undo(&mut self, is_step: bool) {
        let (index, selected) = (self.index(), self.selected());
        let row = self.selected_row().filter(|_| !matches!(selected, Some(Item::Batch(_))));
        let request = row.and_then(|row| index.request_of(row));
        let request = match (self.obstacle(), request) {
            (Some(obstacle), _) => return self.say(obstacle),
            (None, None) => return self.say("Select a request, a turn or a file to undo it"),
            (None, Some(request)) => request,
        };
        let mut params = UndoParams {
            sender: index.subject(request.asked).sender.clone(),
            trace_id: Some(request.trace_id.to_string()),
            dry_run: true,
            ask: true,
            step: is_step,
            ..UndoParams::default()
        };
        match (selected, is_step) {
            (Some(Item::File(_, file)), false) => params.only.push(file.path.clone()),
            (Some(Item::File(..)), true) => {
                return self.say("Select a request or a turn, then press s");
            }
            (Some(Item::Step(..) | Item::Record(_)), true) => {
                (params.trace_id, params.request_id) = (None, Some(request.request_id.to_string()));
            }
            _ => {}
        }
        self.send(DaemonCall::Undo(params.into()));
    }

    /// The file is compared with the home's again, since it may have changed during the question.
    pub(super) fn send(&mut self, call: DaemonCall) {
        let Some(home) = self.own_home().cloned() else { return self.say(NOT_OWN) };
        self.dialog = Some(Dialog::Calling { is_dry_run: call.is_dry_run() });
        self.call = Some(Job::spawn(move |_| call.send(&home)));
    }

    pub(in crate::browse) fn receive(&mut self, reply: Reply) {
        let was_awaited = matches!(self.dialog, Some(Dialog::Calling { .. }));
        self.dialog = Some(match reply {
            Reply::Revoked(batch) => {
                self.dialog.take_if(|_| was_awaited);
                let (id, class) = (batch.batch_id.short(), batch.effect_class);
                return self.say(format!("Revoked {} {id} on {class}", batch.kind.noun()));
            }
            // A question that came unawaited could take a `y` that was typed for something else.
            Reply::Question(..) if !was_awaited => {
                return self.say("The files have changed, so nothing was reversed: ask again");
            }
            Reply::Question(result, call) => Dialog::Confirm(page::undo(&result).into(), call),
            Reply::Undo(result) => Dialog::Notice(page::undo(&result).into()),
            Reply::Failed(why) => Dialog::Notice(page::failure(&why).into()),
        });
    }
}
