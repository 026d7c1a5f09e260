//! Hours, days, weeks and months, as the reader's clock has them.

use chrono::{Datelike, NaiveDate, NaiveDateTime};
use myclaw::approval::{Millis, Timestamp};
use serde::Serialize;

use crate::time::on_local_clock;

const HOUR_MS: i64 = 3_600_000;
const DAY_MS: i64 = 24 * HOUR_MS;
/// 1 January 1970 was this many days after a Monday.
const EPOCH_WEEKDAY: i64 = 3;

/// The length of the periods into which time is cut.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Grain {
    Hour,
    Day,
    Week,
    Month,
}

impl Grain {
    /// The one that cuts `span` into about as many periods as a chart can show.
    pub(super) fn fitting(span: Millis) -> Self {
        match span.0 / DAY_MS as u64 {
            0..2 => Self::Hour,
            2..60 => Self::Day,
            60..420 => Self::Week,
            _ => Self::Month,
        }
    }

    /// In a word.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
        }
    }

    /// The number of the period that holds `time`. Neighbours have neighbouring numbers.
    pub(super) fn number(self, time: NaiveDateTime) -> i64 {
        let millis = time.and_utc().timestamp_millis();
        match self {
            Self::Hour => millis.div_euclid(HOUR_MS),
            Self::Day => millis.div_euclid(DAY_MS),
            Self::Week => (millis.div_euclid(DAY_MS) + EPOCH_WEEKDAY).div_euclid(7),
            Self::Month => i64::from(time.year()) * 12 + i64::from(time.month0()),
        }
    }

    /// When the period with this number begins, on the clock that it was numbered by.
    pub(crate) fn start(self, number: i64) -> NaiveDateTime {
        let from_millis = |millis| Timestamp(millis).to_datetime().naive_utc();
        match self {
            Self::Hour => from_millis(number * HOUR_MS),
            Self::Day => from_millis(number * DAY_MS),
            Self::Week => from_millis((number * 7 - EPOCH_WEEKDAY) * DAY_MS),
            Self::Month => NaiveDate::from_ymd_opt(number as i32 / 12, number as u32 % 12 + 1, 1)
                .unwrap_or_default()
                .into(),
        }
    }

    /// The name of the period with this number. A week goes by its Monday.
    pub(crate) fn label(self, number: i64) -> String {
        let format = match self {
            Self::Hour => "%Y-%m-%d %H:00",
            Self::Day | Self::Week => "%Y-%m-%d",
            Self::Month => "%Y-%m",
        };
        self.start(number).format(format).to_string()
    }
}

/// The hour and the period in which something happened.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Slot {
    /// Tells apart the two hours that have one name when summer time ends.
    pub hour: i64,
    pub period: i64,
}

impl Slot {
    pub(super) fn of(at: Timestamp, grain: Grain) -> Self {
        let time = on_local_clock(at);
        let local = time.naive_local();
        let hour = Grain::Hour.number(local) * 3600 - i64::from(time.offset().local_minus_utc());
        Self { hour, period: grain.number(local) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_is_named_by_its_start_and_follows_the_one_before() {
        let sunday: NaiveDateTime = "2027-01-03T23:59:59".parse().unwrap();
        for (grain, label, next) in [
            (Grain::Hour, "2027-01-03 23:00", "2027-01-04 00:00"),
            (Grain::Day, "2027-01-03", "2027-01-04"),
            (Grain::Week, "2026-12-28", "2027-01-04"),
            (Grain::Month, "2027-01", "2027-02"),
        ] {
            let number = grain.number(sunday);
            assert_eq!([grain.label(number), grain.label(number + 1)], [label, next]);
        }
    }

    #[test]
    fn a_time_that_no_calendar_holds_still_has_a_slot() {
        let label = |millis| Grain::Month.label(Slot::of(Timestamp(millis), Grain::Month).period);
        // Which side of the new year they fall on depends on the time zone.
        assert!(["1969-12", "1970-01"].contains(&&*label(i64::MIN)));
        assert!(["9999-12", "+10000-01"].contains(&&*label(i64::MAX)));
    }
}
