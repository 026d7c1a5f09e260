//! The approval broker for AI agents.
//!
//! An agent's action comes in through a `gateway`, is judged by the [`policy`], and waits in the
//! `daemon` until a person answers on a `channel`. The rules are in [`approval`], and every
//! transition goes into the [`ledger`]. This library serves the two programs: `myclaw` needs
//! [`main`], and `myclaw-ledger` the public modules. The stable interfaces are theirs and the
//! socket protocol, not these items.

#![warn(unreachable_pub)]
#![cfg_attr(
    any(not(target_os = "linux"), myclaw_portable),
    allow(
        dead_code,
        unused_imports,
        reason = "only confinement uses some of the policy and of undo"
    )
)]

pub mod approval;
mod channel;
mod cli;
pub mod client;
pub mod config;
#[cfg_attr(any(not(target_os = "linux"), myclaw_portable), path = "confine/absent.rs")]
mod confine;
mod daemon;
mod gateway;
mod git;
pub mod home;
pub mod ledger;
pub mod platform;
pub mod policy;
pub mod protocol;
pub mod text;
pub mod undo;

pub use cli::main;

/// What tests need of the private modules.
#[doc(hidden)]
pub mod testing {
    pub use crate::channel::terminal::{Key, Prompt, Step};
    pub use crate::confine::probe;
    #[cfg(all(target_os = "linux", not(myclaw_portable)))]
    pub use crate::confine::{Conversation, Guarded};
    pub use crate::daemon::run as run_daemon;
}
