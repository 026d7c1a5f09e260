//! What the kernel lets a confined command do, tried through the real binaries on files, sockets
//! and processes that each test makes.

#[path = "../support/mod.rs"]
mod support;
#[path = "../telegram/fake/tls.rs"]
mod tls;

mod closed;
mod files;
mod git;
mod git_keys;
mod held;
mod lookups;
mod network;
mod processes;
mod random;
mod refusals;
mod room;
mod saving;
mod scene;
mod secrets;
mod sharing;
mod waiting;
