//! The daemon's own files are saved, deleted and outgrown while it runs.

mod config;
mod deleted;
#[path = "../support/mod.rs"]
mod support;
mod upgrade;
