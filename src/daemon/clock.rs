//! The daemon's two clocks.

use std::io;

use crate::approval::{Boot, Millis, Moment, State};
use crate::{home, platform};

/// Reads the wall clock, and a steady clock that goes on from the ledger's last record.
#[derive(Debug, Clone, Copy)]
pub(super) struct Clock {
    /// The machine's boot, with its uptime when the daemon started.
    pub boot: Boot,
    /// When the daemon started.
    pub started: Moment,
}

impl Clock {
    pub(super) fn resume(state: &State) -> io::Result<Self> {
        let boot = home::boot()?;
        Ok(Self { boot, started: state.resume(chrono::Utc::now().into(), boot) })
    }

    pub(super) fn now(&self) -> Moment {
        let running = Millis(Millis::from(platform::uptime()).0.saturating_sub(self.boot.uptime.0));
        Moment { wall: chrono::Utc::now().into(), steady: (self.started + running).steady }
    }
}
