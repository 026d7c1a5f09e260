//! `myclaw run`: the request for a command, and running it as if myclaw were not there.

mod command;
mod supervisor;

pub use command::{Program, Unrunnable};
pub use supervisor::{Ending, Running};
