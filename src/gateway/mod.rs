//! The ways in which an agent's action reaches the daemon.

pub(crate) mod call;
mod confinement;
mod desktop;
pub(crate) mod diff;
pub(crate) mod exec;
mod handover;
pub(crate) mod hook;
pub(crate) mod mcp;
pub(crate) mod run;

pub(crate) use confinement::Confiner;
