//! Keeps a caller and the supervisor on one processor. Waking an idle one costs several times as
//! much as a whole call.
//!
//! The kernel does that for a call and for its answer, but not for handing over a descriptor.

use std::cell::Cell;

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// How many descriptors are handed over between two looks at the load.
const CALLS_PER_LOOK: u32 = 32;

/// Whether a processor may be idle. With none, the kernel has nowhere to move the caller to.
pub(super) fn may_be_idle() -> bool {
    thread_local!(static LATEST: Cell<(u32, bool)> = const { Cell::new((0, true)) });
    let (calls, mut answer) = LATEST.get();
    if calls % CALLS_PER_LOOK == CALLS_PER_LOOK - 1 {
        let load = std::fs::read_to_string("/proc/loadavg").ok();
        let processors = sched_getaffinity(None).map_or(0, |set| set.count());
        // A caller that has just gone to sleep is often still counted.
        answer = load.as_deref().and_then(runnable).is_none_or(|count| count <= processors);
    }
    LATEST.set((calls.wrapping_add(1), answer));
    answer
}

/// How many threads run or wait to, by the line in `/proc/loadavg`.
fn runnable(line: &str) -> Option<u32> {
    line.split(' ').nth(3)?.split_once('/')?.0.parse().ok()
}

/// Has `thread` and this one stay on this processor during `work`. The thread must be waiting in a
/// trapped call until afterwards, so that it never sees that, or passes it on to a child.
pub(super) fn together<T>(thread: i32, work: impl FnOnce() -> T) -> T {
    let (processor, thread) = (sched_getcpu(), Pid::from_raw(thread));
    let (Ok(own), Ok(its)) = (sched_getaffinity(None), sched_getaffinity(thread)) else {
        return work();
    };
    if processor >= CpuSet::MAX_CPU || !its.is_set(processor) {
        return work();
    }
    let mut here = CpuSet::new();
    here.set(processor);
    // A failure costs only time.
    let keep = |thread, processors| sched_setaffinity(thread, processors).unwrap_or_default();
    keep(None, &here);
    keep(thread, &here);
    let result = work();
    keep(thread, &its);
    keep(None, &own);
    result
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_load_is_the_number_of_runnable_threads() {
        assert_eq!(super::runnable("0.79 0.35 0.32 3/412 8424\n"), Some(3));
    }
}
