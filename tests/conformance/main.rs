//! One test for each rule of the contract, named as the rule.
//!
//! A rule that needs no world runs on virtual time, through [`rules::Rules`]. The others drive the
//! real binaries, through [`live::Live`] and a pty.

#[path = "../support/mod.rs"]
mod support;

mod live;
mod rules;

mod allowance;
mod bad_input;
mod batch;
mod batch_scope;
mod card;
mod commands;
mod credentials;
mod daemon;
#[path = "../support/driver.rs"]
mod driver;
mod durability;
mod life;
mod pause;
mod reach;
mod renewal;
mod request;
mod screen;
mod terminal;
mod tutor;
