//! The rules put to work: decide, apply, and keep the entries for whoever stores them.

use super::{Command, Draft, Entry, Event, Moment, Pending, Prepared, Refusal, State, decide};

/// A state and the entries that led to it since they were last taken.
///
/// Call [`run`](Self::run) for each input, [`take`](Self::take) the entries and store them as
/// one, and only then tell anybody what came of it. Run [`Command::Tick`] when a deadline comes.
#[derive(Debug, Clone, Default)]
pub struct Machine {
    state: State,
    entries: Vec<Entry>,
}

impl Machine {
    /// Goes on from a state that was rebuilt from the log.
    pub fn new(state: State) -> Self {
        Self { state, entries: Vec::new() }
    }

    /// The state, with every entry applied.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Ends what is due, then carries out `command`. What was due stays ended if it is refused.
    pub fn run(&mut self, command: &Command, now: Moment) -> Result<(), Refusal> {
        self.step(&Command::Tick, now)?;
        let start = self.entries.len();
        self.step(command, now)?;
        let changes_batches = |entry: &Entry| {
            matches!(entry.event, Event::BatchOpened(_) | Event::BatchRevoked { .. })
        };
        if self.entries[start..].iter().any(changes_batches) {
            let ready = self.covered(now).filter(|pending| !pending.request.needs_preparing());
            for request_id in ready.map(|pending| pending.request.request_id).collect::<Vec<_>>() {
                self.step(
                    &Command::AutoGrant { request_id, prepared: Prepared::Ready(None) },
                    now,
                )?;
            }
            // What no batch covers now is denied, if the person is away.
            self.step(&Command::Tick, now)?;
        }
        Ok(())
    }

    /// The waiting requests that batches cover. Each is granted by [`Command::AutoGrant`] once it
    /// has been prepared.
    pub fn covered(&self, now: Moment) -> impl Iterator<Item = &Pending> {
        let batches = &self.state.batches;
        self.state
            .pending
            .values()
            .filter(move |pending| batches.covering(&pending.request, now).is_some())
    }

    /// Records a fact that is not for the life cycle's rules to decide.
    pub fn record(&mut self, draft: impl Into<Draft>, at: Moment) {
        let Draft { event, details } = draft.into();
        let seq = self.state.next_seq;
        self.state.apply(seq, at, &event);
        self.entries.push(Entry { seq, at, event, details });
    }

    /// The entries that have not been taken yet, oldest first.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Hands over the entries for storing.
    pub fn take(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.entries)
    }

    fn step(&mut self, command: &Command, now: Moment) -> Result<(), Refusal> {
        for draft in decide(&self.state, command, now)? {
            self.record(draft, now);
        }
        Ok(())
    }
}
