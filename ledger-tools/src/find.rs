//! Finding the requests that an id, or the start of one, stands for.

use std::collections::BTreeSet;

use anyhow::{bail, ensure};
use myclaw::approval::{Event, RequestId, TraceId};

/// What an id names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Named {
    Trace(TraceId),
    Request(RequestId),
}

/// Looks through a log for the request or trace whose id begins with some text.
pub struct Finder {
    start: String,
    found: BTreeSet<Named>,
    requests: Vec<RequestId>,
}

impl Finder {
    pub fn new(start: &str) -> anyhow::Result<Self> {
        let start = start.trim();
        // A whole id can be spelled with braces, or with no hyphens.
        let start = start.parse().map_or(start.to_owned(), |id: uuid::Uuid| id.to_string());
        let is_id = !start.is_empty() && start.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        ensure!(is_id, "{start:?} is not an id or the start of one: `myclaw-ledger log` shows ids");
        Ok(Self { start, found: BTreeSet::new(), requests: Vec::new() })
    }

    /// Takes in the next event.
    pub fn take(&mut self, event: &Event) {
        let Event::Pending(request) = event else { return };
        let named = if request.trace_id.starts_with(&self.start) {
            Named::Trace(request.trace_id)
        } else if request.request_id.starts_with(&self.start) {
            Named::Request(request.request_id)
        } else {
            return;
        };
        self.found.insert(named);
        self.requests.push(request.request_id);
    }

    /// The one thing that was named, and its requests, oldest first.
    pub fn finish(self) -> anyhow::Result<(Named, Vec<RequestId>)> {
        let start = self.start;
        match (self.found.first(), self.found.len()) {
            (Some(named), 1) => Ok((*named, self.requests)),
            (None, _) => bail!(
                "no request or trace has an id that begins with {start}: `myclaw-ledger log` \
                 shows ids"
            ),
            (_, count) => bail!("{count} ids begin with {start}: give more of it"),
        }
    }
}
