//! `myclaw voice` and the real daemon, with stand-ins for the three commands. Real audio goes
//! through the real recogniser in `tests/interop/voice`.

#[path = "../support/mod.rs"]
mod support;

mod answers;
mod cards;
mod room;
mod setup;
