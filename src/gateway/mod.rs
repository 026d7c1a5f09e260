//! The ways in which an agent's action reaches the daemon.

pub mod call;
mod confinement;
mod desktop;
pub mod diff;
pub mod exec;
mod handover;
pub mod hook;
pub mod mcp;
pub mod run;

pub use confinement::Confiner;
