//! Times as people type and read them.

use chrono::{DateTime, Days, Local, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, TimeZone};
use myclaw::approval::{Millis, Timestamp};

const FORMS: &str = "write 2027-01-31, \"2027-01-31 09:30\", 2027-01-31T09:30:00Z, 09:30, today, \
                     yesterday, or how long ago, such as 2h or 7d";

/// The instant that `text` names. A day stands for its start. Without a zone it is local time.
pub(crate) fn parse(text: &str) -> Result<Timestamp, String> {
    parse_at(text, Local::now(), false)
}

/// One end of a span of time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Bound {
    pub at: Timestamp,
    /// As it was typed.
    pub text: String,
}

impl Bound {
    /// A day stands for its start.
    pub(crate) fn start(text: &str) -> Result<Self, String> {
        Ok(Self { at: parse(text)?, text: text.to_owned() })
    }

    /// A day stands for its last moment.
    pub(crate) fn end(text: &str) -> Result<Self, String> {
        Ok(Self { at: parse_at(text, Local::now(), true)?, text: text.to_owned() })
    }
}

/// `at` in this machine's time zone. A forged record can hold any number, so it is kept to the
/// years 1970 to 9999.
pub(crate) fn on_local_clock(at: Timestamp) -> DateTime<Local> {
    const LATEST_MS: i64 = 253_402_300_799_999;
    Timestamp(at.0.clamp(0, LATEST_MS)).to_datetime().with_timezone(&Local)
}

/// `at` in local time, to the second.
pub(crate) fn local(at: Timestamp) -> impl std::fmt::Display {
    on_local_clock(at).format("%Y-%m-%d %H:%M:%S")
}

/// A time that is running out, as a clock shows it.
pub(crate) fn countdown(left: Millis) -> String {
    match left.0.div_ceil(1000) {
        seconds @ ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        seconds => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}

fn parse_at<Zone: TimeZone>(
    given: &str,
    now: DateTime<Zone>,
    is_end: bool,
) -> Result<Timestamp, String> {
    let words: Vec<_> = given.split_whitespace().collect();
    let text = words.join(" ").to_uppercase().replace('/', "-");
    let in_zone = |time: NaiveDateTime| {
        now.timezone().from_local_datetime(&time).single().map(Timestamp::from).ok_or_else(|| {
            format!("the clocks changed around {time}: add the zone, as in 02:30+01:00")
        })
    };
    // A day begins at its earliest instant, also where a change of the clocks skips midnight.
    let start_of = |day: NaiveDate| {
        let hours = (0..24).filter_map(|hour| day.and_hms_opt(hour, 0, 0));
        let mut starts = hours.filter_map(|t| now.timezone().from_local_datetime(&t).earliest());
        starts.next().map(Timestamp::from)
    };
    let today = now.date_naive();
    let has_year = text.bytes().take_while(u8::is_ascii_digit).count() == 4;
    let day = match &*text {
        "NOW" => return Ok(now.into()),
        "TODAY" => Some(today),
        "YESTERDAY" => today.checked_sub_days(Days::new(1)),
        _ => NaiveDate::parse_from_str(&text, "%Y-%m-%d").ok().filter(|_| has_year),
    };
    let edge = match is_end {
        true => day.and_then(|day| start_of(day.succ_opt()?)).map(|next| Timestamp(next.0 - 1)),
        false => day.and_then(start_of),
    };
    if let Some(edge) = edge {
        return Ok(edge);
    }
    let stamp = text.replace("UTC", "Z").replacen('T', " ", 1);
    for clock in ["%H:%M:%S%.f", "%H:%M"] {
        let form = format!("%Y-%m-%d {clock}");
        if has_year && let Ok(time) = DateTime::parse_from_str(&stamp, &format!("{form} %#z")) {
            return Ok(time.into());
        } else if has_year && let Ok(time) = NaiveDateTime::parse_from_str(&stamp, &form) {
            return in_zone(time);
        } else if let Ok(time) = NaiveTime::parse_from_str(&text, clock) {
            return in_zone(today.and_time(time));
        }
    }
    let span = text.to_lowercase();
    let span = humantime::parse_duration(span.trim_end_matches("ago").trim()).ok();
    let ago = span.filter(|_| text != "0").and_then(|span| TimeDelta::from_std(span).ok());
    let ago = ago.and_then(|span| now.clone().checked_sub_signed(span));
    ago.map(Timestamp::from).ok_or_else(|| match text.split(['-', '.']).count() {
        3 if !has_year => format!("{given:?} could be day or month first: {FORMS}"),
        _ => format!("{given:?} is not a time: {FORMS}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, is_end: bool) -> Result<String, String> {
        let now = DateTime::parse_from_rfc3339("2027-02-10T12:00:00+01:00").unwrap();
        parse_at(text, now, is_end).map(|at| at.to_string())
    }

    #[test]
    fn every_spelling_of_one_instant_reads_the_same() {
        for text in [
            "2027-02-10T08:30:00Z",
            "2027-02-10t08:30:00.000z",
            "2027-02-10 08:30 UTC",
            "2027-02-10T10:30:00+02:00",
            "2027-02-10 10:30 +0200",
            " 2027/2/10  9:30\r\n",
            "2027-02-10T09:30:00",
            "09:30",
            "150m",
            "2H 30M Ago",
        ] {
            assert_eq!(read(text, false).as_deref(), Ok("2027-02-10T08:30:00.000Z"), "{text:?}");
        }
    }

    #[test]
    fn a_day_is_its_start_or_its_end() {
        for text in ["2027-02-09", "Yesterday"] {
            assert_eq!(read(text, false).unwrap(), "2027-02-08T23:00:00.000Z");
            assert_eq!(read(text, true).unwrap(), "2027-02-09T22:59:59.999Z");
        }
    }

    #[test]
    fn what_is_ambiguous_or_no_time_is_refused() {
        for text in ["01/02/2027", "1.2.2027", "01-02-27", "01/02/27 09:30"] {
            assert!(read(text, false).unwrap_err().contains("day or month first"), "{text}");
        }
        for text in ["", "0", "17", "soon", "2027-02-30", "99999999999y"] {
            assert!(read(text, false).unwrap_err().contains("is not a time"), "{text}");
        }
    }
}
