//! What tests of the real binaries share. Include it with `#[path = ".../support/mod.rs"]`.
//!
//! A [`Sandbox`] is one installation in a temporary folder. Every wait here ends on a signal, and
//! panics with what it saw once [`DEADLINE`] has passed.

#![allow(dead_code, unused_imports, reason = "each test binary uses its own part")]

mod connection;
mod process;
mod pty;
mod sandbox;

use std::time::{Duration, Instant};

pub use connection::{Asked, Connection, Reply, RpcFailure, request, with};
pub use process::{Finished, Running, binary, is_alive, run, run_with_input, send_signal};
pub use pty::Pty;
pub use sandbox::{Daemon, NO_PAUSE, Sandbox, own_sender};

/// How long anything may take on a heavily loaded machine. No passing test waits this long.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// Whether this kernel confines. Tests that need it pass without it, unless `MYCLAW_MUST_CONFINE`
/// is set, as it is in CI.
#[track_caller]
pub fn can_confine() -> bool {
    let Some(cause) = myclaw::testing::probe().err() else { return true };
    assert!(std::env::var_os("MYCLAW_MUST_CONFINE").is_none(), "nothing confines here: {cause}");
    eprintln!("skipped: {cause}");
    false
}

/// Looks until `probe` finds something, for changes that send no signal of their own.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + DEADLINE;
    let mut interval = Duration::from_millis(2);
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(interval);
        interval = Duration::from_millis(100).min(interval * 2);
    }
}

/// Asserts that `text` holds `part`, and shows all of it if not.
#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, part: &str) {
    let text = text.as_ref();
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
