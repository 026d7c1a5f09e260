//! Keeps a caller and the supervisor on one processor. Waking an idle one costs several times as
//! much as a whole call.
//!
//! The kernel does that for a call and for its answer, but not for handing over a descriptor.

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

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
