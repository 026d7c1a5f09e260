//! More threads for a command whose calls come faster than one can answer, as a parallel build's do.
//!
//! Only the first thread waits for calls, since the kernel would wake every one that did. The
//! others take only reads: for anything else they would just queue for the supervisor's lock.

use std::cell::LazyCell;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use rustix::fs::OFlags;

use super::call::only_reads_a_file;
use super::caller::{Caller, Listener};
use super::supervisor::{Shared, spawn};
use crate::platform::readable;

const THREADS_MAX: usize = 8;

pub(super) struct Workers {
    shared: Arc<Shared>,
    listener: Listener,
    /// Each takes a call only while its thread is idle.
    threads: Vec<SyncSender<Arc<Caller>>>,
    threads_max: LazyCell<usize>,
    latest_caller: i32,
}

/// The other half of the processors is for the command.
fn threads_max() -> usize {
    let processors = rustix::thread::sched_getaffinity(None).map_or(0, |set| set.count() as usize);
    (processors / 2).min(THREADS_MAX)
}

fn is_read(caller: &Caller) -> bool {
    libc::c_long::from(caller.number) == libc::SYS_openat
        && only_reads_a_file(OFlags::from_bits_retain(caller.arguments[2] as u32))
}

impl Workers {
    pub(super) fn new(shared: &Arc<Shared>, listener: &Listener) -> Self {
        let (shared, listener) = (shared.clone(), listener.clone());
        let threads_max = LazyCell::new(threads_max as _);
        Self { shared, listener, threads: Vec::new(), threads_max, latest_caller: 0 }
    }

    /// Takes the call that has come. If it is a read with more waiting behind it, another thread answers it.
    pub(super) fn serve_next(&mut self) {
        let Some(caller) = self.listener.receive().map(Arc::new) else { return };
        let is_another = std::mem::replace(&mut self.latest_caller, caller.thread) != caller.thread;
        if !(is_another && is_read(&caller) && self.has_backlog() && self.hand_over(&caller)) {
            self.shared.serve(caller);
        }
    }

    fn has_backlog(&self) -> bool {
        readable([self.listener.as_fd()], Some(Duration::ZERO)).is_ok_and(|ready| ready[0])
    }

    /// Says whether a thread has taken the call.
    fn hand_over(&mut self, caller: &Arc<Caller>) -> bool {
        if self.threads.iter().any(|thread| thread.try_send(caller.clone()).is_ok()) {
            return true;
        }
        if self.threads.len() < *self.threads_max {
            let ((thread, calls), shared) = (sync_channel(0), self.shared.clone());
            if spawn(move || calls.into_iter().for_each(|caller| shared.serve(caller))).is_ok() {
                self.threads.push(thread);
            }
        }
        false
    }
}
