//! The database guard, with real servers on loopback and real clients. `tests/databases/run`
//! installs them, and runs this.

#[path = "../support/mod.rs"]
mod support;

mod cards;
mod postgres;
mod redis;
mod scene;
mod servers;
