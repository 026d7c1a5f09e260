//! The one driver of the rules for all tests: as the daemon drives them, on virtual time, over a
//! log that is kept in memory.

#![allow(dead_code, reason = "each test program uses its own part")]

use myclaw::approval::{
    Boot, Command, Draft, Entry, Event, Machine, Moment, Refusal, State, Timestamp,
};

/// The rules, the time that they are told, and what they have recorded.
#[derive(Default)]
pub struct Driver {
    pub machine: Machine,
    pub now: Moment,
    /// Each holds the entries of one command.
    pub commits: Vec<Vec<Entry>>,
}

impl Driver {
    /// An empty log, with the wall clock at `wall`.
    pub fn at(wall: Timestamp) -> Self {
        Self { now: Moment { wall, ..Moment::default() }, ..Self::default() }
    }

    pub fn state(&self) -> &State {
        self.machine.state()
    }

    /// Carries out a command as one commit.
    pub fn run(&mut self, command: Command) -> Result<(), Refusal> {
        let result = self.machine.run(&command, self.now);
        self.commit();
        result
    }

    /// Records an event as one commit, whether or not the rules would.
    pub fn record(&mut self, draft: impl Into<Draft>) {
        self.machine.record(draft, self.now);
        self.commit();
    }

    /// Starts a daemon on `state`, as it was rebuilt from the log, with the wall clock at `wall`.
    pub fn start(&mut self, state: State, wall: Timestamp, boot: Boot) {
        self.now = state.resume(wall, boot);
        self.machine = Machine::new(state);
        self.record(Event::DaemonStarted(boot));
    }

    fn commit(&mut self) {
        self.commits.extend(Some(self.machine.take()).filter(|entries| !entries.is_empty()));
    }
}
