//! The page of a request: its story, with links to its batches, its trace and its undos.

use myclaw::approval::{BatchId, Sender, TraceId};
use myclaw::text::count;

use crate::browse::Browser;
use crate::browse::list::View;
use crate::event::batch_ids;
use crate::index::{IndexedRequest, Row, Scope, Stored};
use crate::story::{Ink, Link, Page, Story};
use crate::time;

impl Browser {
    pub(super) fn request_page(&self, request: &IndexedRequest) -> Option<Page> {
        let story = Story::read(self.index(), request, self.is_live).ok()?;
        let mut page = story.page();
        for stored in [&story.asked].into_iter().chain(&story.ended) {
            self.add_problem(&mut page, stored.entry.seq);
        }
        story.add_verdict(&mut page, self.is_live.then(|| self.present()));
        if !self.index().is_tail {
            for &batch_id in story.ended.iter().flat_map(|ended| batch_ids(&ended.entry.event)) {
                self.add_batch(&mut page, "By batch", batch_id);
                self.add_opener(&mut page, batch_id);
            }
            self.add_opened_batches(&mut page, request);
            self.add_trace(&mut page, request.trace_id, &story.request.sender);
        }
        story.add_card(&mut page);
        if story.has_changes() {
            story.add_changes(&mut page, self.store_answer());
        }
        story.add_content(&mut page);
        story.add_aftermath(&mut page);
        for (label, stored) in [("Asked", Some(&story.asked)), ("Ended", story.ended.as_ref())] {
            let Some(Stored { entry, hash, .. }) = stored else { continue };
            page.plain(label, format!("{}, record {}", time::local(entry.at.wall), entry.seq));
            page.hash("Hash", hash);
        }
        Some(page)
    }

    fn add_opened_batches(&self, page: &mut Page, request: &IndexedRequest) {
        let index = self.index();
        let first = index.batches.partition_point(|_, life| life.opened < request.ended);
        let later = index.batches[first..].iter();
        let own = later.take_while(|(_, life)| index.request_of(life.opened) == Some(request));
        own.for_each(|(batch_id, _)| self.add_batch(page, "Opened", *batch_id));
    }

    pub(super) fn add_batch(&self, page: &mut Page, label: &str, batch_id: BatchId) {
        let Some(life) = self.index().batches.get(&batch_id) else {
            page.add(label, Ink::Bad, format!("{}, whose record is missing", batch_id.short()));
            return;
        };
        let class = &self.index().subject(life.opened).classes[0];
        let text = format!(
            "{} {class}, {}{}",
            batch_id.short(),
            count(life.uses.len(), "use"),
            life.remark()
        );
        page.link(label, 'b', text, Link::Batch(batch_id));
    }

    /// The approval that opened a batch.
    pub(super) fn add_opener(&self, page: &mut Page, batch_id: BatchId) {
        let index = self.index();
        let Some(opener) = index.opener_of(batch_id) else { return };
        let granter = index.state.history.case(opener.request_id).and_then(|case| case.granter());
        let (by, at) = (granter.map_or("?", Sender::as_str), self.brief_stamp(opener.asked));
        page.link(
            "Opened by",
            'o',
            format!("{by}, on the card of {at}"),
            Link::Record(opener.asked),
        );
    }

    /// A trace, and its latest undos.
    pub(super) fn add_trace(&self, page: &mut Page, trace_id: TraceId, sender: &Sender) {
        let index = self.index();
        let Some(trace) = index.state.history.trace(trace_id, sender) else { return };
        // The timeline stays whole, and the other views know nothing past the point in time.
        let past = self.past.filter(|_| self.view != View::Timeline);
        let cases =
            trace.cases().filter(|case| past.is_none_or(|past| case.asked_seq() <= past.seq));
        let text = format!("{}, {}", trace_id.short(), count(cases.count(), "request"));
        page.link("Turn", 'r', text, Link::Requests(Scope::Trace(trace_id, sender.clone())));
        let last = past.map_or(Row::MAX, |past| past.row);
        let undos = index.undos_of((trace_id, sender.as_str()), last);
        for (row, status) in undos.filter(|(row, _)| Some(*row) != self.selected_row()).take(2) {
            let text = format!("{status}, {}", self.brief_stamp(row));
            page.link("Undo", 'z', text, Link::Record(row));
        }
        if past.is_none() && trace.undo().closed && trace.undo().status.is_none() {
            page.plain("Undo", "was begun and has not ended, or was taken back by a redo");
        }
    }
}
