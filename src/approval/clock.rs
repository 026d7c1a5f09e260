//! How the steady clock goes on from the last record when a daemon starts.

use super::{Boot, Millis, Moment, State, Timestamp};

impl State {
    /// The moment at which a daemon starts, given the wall clock and the machine's boot.
    ///
    /// Within one boot, uptime says exactly how long it has been. Across boots only the wall clock
    /// does, and if that shows less than the machine has been up it was set back. Nobody then
    /// knows how long it has been, so it counts as long enough to end every deadline.
    pub fn resume(&self, wall: Timestamp, boot: Boot) -> Moment {
        let Some((earlier, started)) = self.boot else {
            return Moment { wall, steady: self.latest.steady };
        };
        let by_wall = wall.since(self.latest.wall);
        let steady = if earlier.boot_id == boot.boot_id {
            (started + Millis(boot.uptime.0.saturating_sub(earlier.uptime.0))).steady
        } else if by_wall >= boot.uptime {
            (self.latest + by_wall).steady
        } else {
            let past_regrants = self.latest + super::REGRANT_WINDOW;
            self.deadlines()
                .fold(past_regrants.steady, |latest, deadline| latest.max(deadline.steady))
        };
        Moment { wall, steady: steady.max(self.latest.steady) }
    }
}
