//! Time as a value. The rules are told what time it is and never look.

use std::fmt;
use std::ops::Add;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A length of time in milliseconds.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Millis(pub u64);

impl Millis {
    /// This many seconds.
    pub const fn seconds(count: u64) -> Self {
        Self(count.saturating_mul(1000))
    }

    /// This many minutes.
    pub const fn minutes(count: u64) -> Self {
        Self(count.saturating_mul(60_000))
    }

    /// This many days.
    pub const fn days(count: u64) -> Self {
        Self(count.saturating_mul(86_400_000))
    }
}

impl From<Millis> for Duration {
    fn from(span: Millis) -> Self {
        Self::from_millis(span.0)
    }
}

impl From<Duration> for Millis {
    fn from(span: Duration) -> Self {
        Self(span.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

/// For people: the largest unit and, if it is not zero, the next one, such as `4 min 30 s`.
impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [(u64, &str); 4] = [(86_400, "d"), (3600, "h"), (60, "min"), (1, "s")];
        if self.0 < 10_000 {
            return f.pad(&format!("{} s", (self.0 / 100) as f64 / 10.0));
        }
        let seconds = self.0 / 1000;
        let index = UNITS.iter().position(|(size, _)| seconds >= *size).unwrap_or(3);
        let (size, unit) = UNITS[index];
        let mut text = format!("{} {unit}", seconds / size);
        if let Some((next_size, next_unit)) = UNITS.get(index + 1)
            && seconds % size >= *next_size
        {
            text += &format!(" {} {next_unit}", seconds % size / next_size);
        }
        f.pad(&text)
    }
}

/// Wall-clock time, in milliseconds since 1970 UTC. In JSON it is RFC 3339.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// As a calendar date. A value that no calendar holds gives the start of 1970.
    pub fn to_datetime(self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(self.0).unwrap_or_default()
    }

    /// The time since `earlier`, or zero if that is in fact later.
    pub fn since(self, earlier: Self) -> Millis {
        Millis(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }
}

impl<Zone: chrono::TimeZone> From<DateTime<Zone>> for Timestamp {
    fn from(time: DateTime<Zone>) -> Self {
        Self(time.timestamp_millis())
    }
}

impl Add<Millis> for Timestamp {
    type Output = Self;

    fn add(self, span: Millis) -> Self {
        Self(self.0.saturating_add_unsigned(span.0))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.to_datetime().to_rfc3339_opts(SecondsFormat::Millis, true))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.collect_str(self) } else { to.serialize_i64(self.0) }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if !from.is_human_readable() {
            return i64::deserialize(from).map(Self);
        }
        DateTime::parse_from_rfc3339(String::deserialize(from)?.trim()).map(Self::from).map_err(
            |_| {
                de::Error::custom(
                    "not an RFC 3339 time: give the zone too, as in 2027-01-31T09:30:00Z",
                )
            },
        )
    }
}

/// One instant on two clocks. A deadline is a `Moment` too, and ends when either clock gets there.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    /// The wall clock, which can be set.
    pub wall: Timestamp,
    /// A clock that nobody can set. It counts through suspend and goes on across restarts.
    pub steady: Millis,
}

impl Moment {
    /// The time left until `deadline`, on whichever clock is nearer to it.
    pub fn until(self, deadline: Self) -> Millis {
        deadline.wall.since(self.wall).min(deadline.since(self))
    }

    /// Whether `deadline` has come.
    pub fn reached(self, deadline: Self) -> bool {
        self.until(deadline) == Millis(0)
    }

    /// The time that has really passed since `earlier`, whatever was done to the wall clock.
    pub fn since(self, earlier: Self) -> Millis {
        Millis(self.steady.0.saturating_sub(earlier.steady.0))
    }
}

impl Add<Millis> for Moment {
    type Output = Self;

    fn add(self, span: Millis) -> Self {
        Self { wall: self.wall + span, steady: Millis(self.steady.0.saturating_add(span.0)) }
    }
}
