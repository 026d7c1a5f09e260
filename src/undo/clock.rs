//! Telling by a file's times whether it was made before a certain moment or after.
//!
//! The kernel stamps files by a clock that lags the precise one by up to a tick, so a file that is
//! made just after a moment can look older than that.

use std::io::Write;
use std::time::Duration;

use super::disk;

const PAUSE: Duration = Duration::from_micros(500);
/// Several ticks of any kernel. It takes longer only if the clock has been set back.
const PAUSES_MAX: usize = 100;

/// Returns once every further change to a file gets a later time than `mark`, which is past.
pub(super) fn pass(mark: i64) {
    // Since Linux 6.13, a write to a file whose time was just read gets the precise time, and no
    // file gets an earlier one after that. There, this takes no wait.
    let probe = crate::platform::files::file_in_memory();
    let stamp = || {
        let mut file = probe.as_ref().ok()?;
        file.write_all(b".").ok()?;
        Some(disk::nanoseconds(file.metadata().ok()?.modified().ok()?))
    };
    for _ in 0..PAUSES_MAX {
        if disk::file_clock() > mark || stamp().max(stamp()) > Some(mark) {
            return;
        }
        std::thread::sleep(PAUSE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_lies_between_the_files_made_before_it_and_those_made_once_it_is_passed() {
        let made = || {
            let file = tempfile::tempfile().unwrap();
            disk::nanoseconds(file.metadata().unwrap().modified().unwrap())
        };
        for _ in 0..20 {
            let (earlier, mark) = (made(), disk::now());
            pass(mark);
            assert!(earlier <= mark && mark < made());
        }
    }
}
