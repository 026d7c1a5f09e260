//! The ledger: its bytes, its two copies, and the audit of its history.

#[path = "../support/mod.rs"]
mod support;

mod audit;
mod content;
mod daemon;
mod forge;
mod keep_details;
mod reading;
mod sample;
mod snapshot;
mod storage;
