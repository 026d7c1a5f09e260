//! Runs a command within a reach.
//!
//! Landlock leaves the command no right to change a file, and a seccomp filter hands each call that
//! would, and each connection, to a supervisor. That reads the call (`call`), finds what it names
//! (`resolve`), judges it (`bounds`), has undo save a copy, and makes the call itself (`open`,
//! `names`, `network`, `signals`).

mod bounds;
mod call;
mod caller;
mod database;
mod diff;
mod effect;
mod environment;
mod errand;
mod executable;
mod filter;
mod git;
mod guarded;
mod inferred;
mod launch;
mod names;
mod network;
mod news;
mod open;
mod peers;
mod placement;
mod probe;
mod processes;
mod proxy;
mod refusal;
mod registry;
mod resolve;
mod restrict;
mod scratch;
mod signals;
mod spawn;
mod supervisor;
mod terminal;
mod thread_handles;
mod waiting;
mod workers;

pub(crate) use bounds::Bounds;
pub use database::{Conversation, Guarded};
pub(crate) use diff::Visible;
pub(crate) use effect::{Authority, Effect, Held, HeldVerdict};
pub(crate) use errand::{Errands, Prompt, Runner, connect_to_diff_server, run_as_named};
pub(crate) use executable::Executable;
pub(crate) use guarded::{has_unreviewed, put_back_abandoned};
pub(crate) use launch::{Confined, Plan, kill_descendants};
pub(crate) use news::News;
pub(crate) use peers::SenderGroup;
pub use probe::probe;
pub(crate) use probe::{Support, Unsupported};
pub(crate) use processes::LeftRunning;
pub(crate) use refusal::Refusals;
pub(crate) use scratch::claim_targets;
