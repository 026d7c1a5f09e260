//! The approval broker for AI agents.
//!
//! An agent's action comes in through a [`gateway`], is judged by the [`policy`], and waits in the
//! [`daemon`] until a person answers on a [`channel`]. The rules are in [`approval`], and every
//! transition goes into the `ledger`. This library serves the two programs, `myclaw` and
//! `myclaw-ledger`. The stable interfaces are theirs and the socket protocol, not these items.

pub mod approval;
pub mod channel;
pub mod cli;
pub mod client;
pub mod config;
pub mod confine;
pub mod daemon;
pub mod gateway;
pub mod git;
pub mod home;
pub mod ledger;
pub mod platform;
pub mod policy;
pub mod protocol;
pub mod text;
pub mod undo;
