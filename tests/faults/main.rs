//! The real daemon under load, while it is killed, starved or flooded.
//!
//! The ignored tests mount file systems. `tests/root/run` runs them.

mod disk;
mod flood;
mod kills;
mod load;
mod mounts;
mod power;
#[path = "../support/mod.rs"]
mod support;
mod syncs;

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::resource::{Resource, setrlimit};

/// How many times to do something: `usual`, unless the environment asks for another number.
fn repeats(variable: &str, usual: u64) -> u64 {
    let parse = |text: String| text.trim().parse().expect("a count must be a whole number");
    std::env::var(variable).map_or(usual, parse)
}

/// Puts a limit on a command that it cannot raise.
fn limit(command: &mut Command, resource: Resource, most: u64) -> &mut Command {
    // SAFETY: `setrlimit` is one system call, and touches no memory but its arguments.
    unsafe { command.pre_exec(move || Ok(setrlimit(resource, most, most)?)) }
}
