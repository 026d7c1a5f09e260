//! The ways in which a card reaches a person.

pub(crate) mod telegram;
pub(crate) mod terminal;
pub(crate) mod voice;
