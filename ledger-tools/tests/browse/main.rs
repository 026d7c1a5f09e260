//! `myclaw-ledger browse` and `myclaw-ledger stats`.

#[path = "../../../tests/ledger/sample.rs"]
mod sample;
#[path = "../../../tests/support/mod.rs"]
mod support;

mod damage;
mod following;
mod navigation;
mod orders;
mod stats;
mod story;
mod terminal;
mod travel;
mod viewer;
mod views;
mod work;
