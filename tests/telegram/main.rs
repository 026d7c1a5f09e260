//! The Telegram channel, through the real daemon and against a Bot API on the loopback interface.

#[path = "../support/mod.rs"]
mod support;

mod cards;
mod commands;
mod confinement;
mod content;
mod fake;
mod faults;
mod network;
mod pairing;
mod routing;
mod world;
