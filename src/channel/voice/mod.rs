//! Approval by voice, with nothing leaving the machine.
//!
//! `script` words a card, `ear` finds utterances in sound, and `phrase` says what one means: all
//! three are pure. `devices` runs the three commands, and `session` holds the conversation.

mod config;
mod devices;
mod ear;
mod phrase;
mod script;
mod session;

pub use config::VoiceConfig;
pub use devices::Devices;
pub use session::converse;
