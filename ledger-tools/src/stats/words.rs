//! Figures as a person reads them, the same in a chart and in a table.

use myclaw::approval::Millis;

/// What stands in the place of a figure that there is nothing to base on.
pub(crate) const NONE: &str = "-";

/// A count with commas, such as `12,345`.
pub(crate) fn number(count: impl TryInto<u64>) -> String {
    let digits = count.try_into().unwrap_or(u64::MAX).to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// A share in percent. It says 0 or 100 only where that is exact.
pub(crate) fn percent(share: Option<f64>) -> String {
    match share {
        Some(share) if share > 0.0 && share < 1.0 => {
            format!("{:.0}%", (share * 100.0).clamp(1.0, 99.0))
        }
        Some(share) => format!("{:.0}%", share * 100.0),
        None => NONE.to_owned(),
    }
}

/// A rate, to one decimal.
pub(crate) fn rate(value: Option<f64>) -> String {
    value.map_or_else(|| NONE.to_owned(), |value| format!("{value:.1}"))
}

/// The time from arming to an answer, in at most six columns.
pub(crate) fn reaction(millis: Option<i32>) -> String {
    match millis {
        None => NONE.to_owned(),
        Some(..0) => "early".to_owned(),
        Some(millis @ ..10_000) => format!("{}.{} s", millis / 1000, millis % 1000 / 100),
        Some(millis @ ..120_000) => format!("{} s", millis / 1000),
        Some(millis @ ..6_000_000) => format!("{} min", millis / 60_000),
        Some(millis) => Millis(millis as u64 / 3_600_000 * 3_600_000).to_string(),
    }
}

/// A bar that takes `share` of `width` columns. One that is not empty always shows.
pub(crate) fn bar(share: f64, width: usize) -> String {
    const ENDS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (share.clamp(0.0, 1.0) * (width * 8) as f64).ceil() as usize;
    "█".repeat(eighths / 8) + ENDS[eighths % 8]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_hides_a_rare_answer() {
        let shares = [Some(0.0), Some(0.001), Some(0.426), Some(0.999), Some(1.0), None];
        assert_eq!(shares.map(percent), ["0%", "1%", "43%", "99%", "100%", "-"]);
        assert_eq!([bar(0.0, 4), bar(0.001, 4), bar(0.5, 3), bar(1.0, 2)], ["", "▏", "█▌", "██"]);
    }

    #[test]
    fn counts_and_times_read_well() {
        assert_eq!([0, 999, 1000, 1_234_567].map(number), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!(
            [-1, 999, 1000, 59_999, 600_000, 7_300_000].map(Some).map(reaction),
            ["early", "0.9 s", "1.0 s", "59 s", "10 min", "2 h"]
        );
    }
}
