//! Taking turns at an action, a trace or the files.

use std::collections::HashSet;

use tokio::sync::watch;

use crate::approval::RequestId;

/// What can be locked. Whoever holds several takes them in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    /// The reversal of the trace with this first request.
    Trace(RequestId),
    /// The end of an action, from stopping it until its state after is noted and recorded.
    End(RequestId),
    /// Changing the user's files.
    Files,
}

#[derive(Default)]
pub(super) struct Locks(watch::Sender<HashSet<Subject>>);

/// A turn, which lasts until this is dropped.
#[must_use]
pub(super) struct Lock<'a>(&'a Locks, Subject);

impl Locks {
    pub(super) async fn lock(&self, subject: Subject) -> Lock<'_> {
        let mut news = self.0.subscribe();
        while !self.0.send_if_modified(|held| held.insert(subject)) {
            // The sender is in `self`, so this cannot fail.
            drop(news.wait_for(|held| !held.contains(&subject)).await);
        }
        Lock(self, subject)
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        self.0.0.send_if_modified(|held| held.remove(&self.1));
    }
}
