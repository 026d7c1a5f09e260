//! The check of the daemon's start-up snapshot against a replay of every record.

use myclaw::approval::telegram::Telegram;
use myclaw::approval::{Event, State};
use myclaw::ledger::{Chain, Mirror, Position, Record, Snapshot};
use myclaw::text::count;

use super::{Check, Report};
use crate::source::Source;

/// Follows a replay up to the record at which a snapshot was taken.
#[derive(Default)]
pub(super) struct Comparison {
    saved: Option<Snapshot>,
    telegram: Telegram,
    /// How many records the snapshot covers, and whether it is what they add up to.
    outcome: Option<(u64, bool)>,
}

impl Comparison {
    pub(crate) fn new(source: &Source, mirror: &Mirror) -> Self {
        let saved = match source {
            Source::Home(home) => Snapshot::load(home, mirror),
            Source::File(_) | Source::Server(_) => None,
        };
        Self { saved, ..Self::default() }
    }

    /// Takes in the next record, which `chain` and `state` have just taken in.
    pub(crate) fn take(
        &mut self,
        record: &Record<'_>,
        event: &Event,
        chain: &Chain,
        state: &State,
    ) {
        if self.saved.is_some() {
            self.telegram.apply(record.at(), event);
        }
        if let Some(saved) = self.saved.take_if(|saved| saved.position == Position::after(record)) {
            let agrees = (saved.chain.root(), saved.chain.keys()) == (chain.root(), chain.keys())
                && (&saved.state, &saved.telegram) == (state, &self.telegram);
            self.outcome = Some((chain.size(), agrees));
        }
    }

    pub(crate) fn judge(&self, source: &Source, report: &mut Report) {
        let Source::Home(home) = source else { return };
        let path = Snapshot::path(home);
        match self.outcome.map(|(records, agrees)| (count(records, "record"), agrees)) {
            Some((records, true)) => {
                report.pass(Check::Snapshot, format!("it is what the first {records} add up to"));
            }
            Some((records, false)) => {
                let why = format!("is not what the first {records} add up to: delete it");
                report.fail(Check::Snapshot, None, format!("{} {why}", path.display()));
            }
            None if path.exists() && report.is_sound() => {
                let why = "which is altered or out of date, so the daemon will not use it";
                report.not_covered.push(format!("{}, {why}", path.display()));
            }
            None => {}
        }
    }
}
