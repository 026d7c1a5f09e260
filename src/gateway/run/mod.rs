//! `myclaw run`: the request for a command that a person typed.

mod command;

pub use command::{Program, Unrunnable};
