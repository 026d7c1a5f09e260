//! Approval by voice, with nothing leaving the machine.
//!
//! `script` words a card, `utterances` finds speech in sound, and `phrase` says what it means: all
//! three are pure. `devices` runs the three commands, and `conversation` puts them together.
//! `whisper` is the default for the third command.

mod conversation;
mod devices;
mod phrase;
mod script;
mod utterances;
mod whisper;

pub(crate) use conversation::converse;
pub(crate) use devices::Devices;
pub(crate) use whisper::Whisper;
