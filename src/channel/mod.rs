//! The ways in which a card reaches a person.

pub mod telegram;
pub mod terminal;
pub mod voice;
