//! Taking turns at an action, a trace or the files.

use std::collections::HashSet;

use tokio::sync::watch;

use crate::approval::RequestId;

/// What can be claimed. Whoever holds several takes them in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    /// The reversal of the trace with this first request.
    Trace(RequestId),
    /// The end of an action, from stopping it until its state after is noted and recorded.
    End(RequestId),
    /// Changing the user's files.
    Files,
}

#[derive(Default)]
pub struct Claims(watch::Sender<HashSet<Subject>>);

/// A turn, which lasts until this is dropped.
#[must_use]
pub struct Claim<'a>(&'a Claims, Subject);

impl Claims {
    pub async fn claim(&self, subject: Subject) -> Claim<'_> {
        let mut news = self.0.subscribe();
        while !self.0.send_if_modified(|held| held.insert(subject)) {
            // The sender is in `self`, so this cannot fail.
            drop(news.wait_for(|held| !held.contains(&subject)).await);
        }
        Claim(self, subject)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.0.send_if_modified(|held| held.remove(&self.1));
    }
}
