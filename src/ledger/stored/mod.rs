//! How each version of the format stores an event, apart from the live types that the rules use.
//!
//! A *layout* is a type that stands for the bytes of one value, and converts them to and from a
//! live type. [`v3`] is also written, the earlier ones only read, and [`shared`] has what is the same in
//! all. Every tag is spelled out, so the order of a live type's fields and variants means nothing
//! here. `docs/ledger-format.md` says how to add a field or a kind.

pub(super) mod details;
#[macro_use]
mod layout;
mod shared;
mod v1;
mod v2;
mod v3;

use self::layout::{Read, Write};
use crate::approval::Event;

/// The version of the records that this release writes. It reads every earlier one too.
pub const VERSION: u8 = 3;

/// The event that a record of `version` stores as exactly these bytes.
pub(super) fn decode(version: u8, mut bytes: &[u8]) -> Option<Event> {
    let event = match version {
        1 => v1::Event::read(&mut bytes),
        2 => v2::Event::read(&mut bytes),
        3 => v3::Event::read(&mut bytes),
        _ => None,
    };
    event.filter(|_| bytes.is_empty())
}

/// Appends `event` as [`VERSION`] stores it.
pub(super) fn encode(event: &Event, out: &mut Vec<u8>) {
    v3::Event::write(event, out);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The row of the format page's table of words that the layout `L` calls for.
    fn row<L: Read<Word>, Word: ToString>(name: &str) -> String {
        let words = (0..=u8::MAX).map_while(|tag| L::read(&mut &[tag][..]));
        let words: Vec<_> = words.map(|word| word.to_string()).collect();
        format!("| {name} | `{}` |", words.join("`, `"))
    }

    #[test]
    fn the_page_lists_every_word_in_its_stored_order() {
        use super::{shared::*, v3::*};
        macro_rules! rows {
            ($($name:ident)*) => { [$(row::<$name, _>(stringify!($name))),*] };
        }
        let page = include_str!("../../../docs/ledger-format.md");
        for row in rows!(
            Channel Reversibility Risk Choice BatchKind Reach Level NoBatch CopyPlan DenialRule Withdrawal
            Revocation Outcome UndoStatus Replica BotCommand
        ) {
            assert!(page.contains(&row), "{row}");
        }
    }
}
