//! Approval by voice, with nothing leaving the machine.
//!
//! `script` words a card, `utterances` finds speech in sound, and `phrase` says what it means: all
//! three are pure. `devices` runs the three commands, and `conversation` puts them together.

mod conversation;
mod devices;
mod phrase;
mod script;
mod utterances;

pub use conversation::converse;
pub use devices::Devices;
