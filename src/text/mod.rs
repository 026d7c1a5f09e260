//! Text for people: making that of others safe to show and to keep, and laying it out.

pub mod diff;
mod escape;
pub mod manual;
mod mask;
pub mod output;
pub mod wrap;

pub use escape::{escape, escape_lines, is_hidden};
pub use mask::*;

/// A count with its noun, such as `1 file` or `3 files`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number if noun.ends_with("ch") => format!("{number} {noun}es"),
        number => format!("{number} {noun}s"),
    }
}
