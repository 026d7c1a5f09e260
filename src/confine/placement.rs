//! On which processor the supervisor is woken for a call.
//!
//! While every processor is busy, the caller's own is best: on another the supervisor waits its
//! turn. With one idle it is worst, because an answer with a descriptor then moves the caller there.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::caller::Listener;

/// How many calls go by between two looks at the load. A short command never comes to the first.
const CALLS_PER_LOOK: u32 = 16;

#[derive(Default)]
pub(super) struct Placement {
    calls: u32,
    /// `/proc/loadavg`, and the number of processors.
    machine: Option<(File, u32)>,
}

impl Placement {
    /// Counts a call that has come, and now and then chooses anew.
    pub(super) fn note_call(&mut self, listener: &Listener) {
        self.calls = (self.calls + 1) % CALLS_PER_LOOK;
        if self.calls == 0 {
            listener.wake_on_callers_processor(self.is_machine_busy() == Some(true));
        }
    }

    fn is_machine_busy(&mut self) -> Option<bool> {
        if self.machine.is_none() {
            let processors = rustix::thread::sched_getaffinity(None).ok()?.count();
            self.machine = Some((File::open("/proc/loadavg").ok()?, processors));
        }
        let (load, processors) = self.machine.as_ref()?;
        let mut line = [0; 128];
        let length = load.read_at(&mut line, 0).ok()?;
        Some(runnable(str::from_utf8(&line[..length]).ok()?)? >= *processors)
    }
}

/// How many threads run or wait to, by the line in `/proc/loadavg`.
fn runnable(line: &str) -> Option<u32> {
    line.split(' ').nth(3)?.split_once('/')?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_load_is_the_number_of_runnable_threads() {
        assert_eq!(runnable("0.79 0.35 0.32 3/412 8424\n"), Some(3));
        assert!(Placement::default().is_machine_busy().is_some());
    }
}
