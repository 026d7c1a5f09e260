//! The commands of `myclaw-ledger`, through the real program.

#[path = "../../../tests/ledger/forge.rs"]
mod forge;
#[path = "../../../tests/ledger/sample.rs"]
mod sample;
#[path = "../../../tests/support/mod.rs"]
mod support;

mod backup;
mod fixture;
mod independent;
mod log;
mod newer;
mod redact;
mod repair;
mod replay;
mod scene;
mod verify;
