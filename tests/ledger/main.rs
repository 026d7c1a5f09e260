//! The ledger: its bytes, its two copies, and the audit of its history.

#[path = "../support/mod.rs"]
mod support;

mod audit;
mod daemon;
mod forge;
mod reading;
mod sample;
mod storage;
