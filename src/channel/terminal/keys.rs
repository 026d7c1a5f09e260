//! From a terminal's bytes to keys.

use crate::text::is_hidden;

const ESCAPE: u8 = 0x1b;
/// Longer than any sequence that a key sends.
const SEQUENCE_BYTES_MAX: usize = 32;

/// What was pressed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key {
    /// A character that can be seen, or a space.
    Char(char),
    /// One character of a paste, in which a line's end is a space.
    Pasted(char),
    /// Enter.
    Enter,
    /// Backspace.
    Erase,
    /// Ctrl-W.
    EraseWord,
    /// Ctrl-U.
    EraseLine,
    /// Any other key. It does nothing, but shows that somebody is typing.
    Other,
}

/// Decodes input that can be cut anywhere between two reads.
#[derive(Debug, Default)]
pub(super) struct Decoder {
    /// The start of a character or of an escape sequence.
    partial: Vec<u8>,
    is_pasting: bool,
    follows_return: bool,
}

impl Decoder {
    pub(super) fn decode(&mut self, bytes: &[u8]) -> Vec<Key> {
        let mut keys: Vec<_> = bytes.iter().filter_map(|byte| self.byte(*byte)).collect();
        // With nothing after it, it was the Escape key, and must not swallow the next one.
        if self.partial == [ESCAPE] && !self.is_pasting {
            self.partial.clear();
            keys.push(Key::Other);
        }
        keys
    }

    fn byte(&mut self, byte: u8) -> Option<Key> {
        if std::mem::replace(&mut self.follows_return, byte == b'\r') && byte == b'\n' {
            return None;
        }
        if byte == ESCAPE {
            self.partial.clear();
        }
        self.partial.push(byte);
        let key = match self.partial[..] {
            [ESCAPE] | [ESCAPE, b'[' | b'O'] => return None,
            [ESCAPE, b'[', .., 0x20..=0x3f] if self.partial.len() < SEQUENCE_BYTES_MAX => {
                return None;
            }
            [ESCAPE, b'[', b'2', b'0', edge @ (b'0' | b'1'), b'~'] => {
                self.is_pasting = edge == b'0';
                Key::Other
            }
            [ESCAPE, ..] => Key::Other,
            _ => match std::str::from_utf8(&self.partial) {
                Ok(text) => text.chars().next().map_or(Key::Other, |c| self.character(c)),
                Err(cause) if cause.error_len().is_none() => return None,
                Err(_) => Key::Other,
            },
        };
        self.partial.clear();
        Some(key)
    }

    fn character(&self, c: char) -> Key {
        match c {
            _ if self.is_pasting => Key::Pasted(if is_hidden(c) { ' ' } else { c }),
            '\r' | '\n' => Key::Enter,
            '\x7f' | '\x08' => Key::Erase,
            '\x17' => Key::EraseWord,
            '\x15' => Key::EraseLine,
            _ if is_hidden(c) => Key::Other,
            _ => Key::Char(c),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Key::*;
    use super::*;

    #[test]
    fn bytes_become_keys_wherever_a_read_ends() {
        let cases: [(&[&[u8]], &[Key]); 6] = [
            (&[b"y\r", b"\n"], &[Char('y'), Enter]),
            (&[b"\xc3", b"\xa8\x7f"], &[Char('è'), Erase]),
            (&[b"\x1b[1;", b"5A\x1bOP\x1by"], &[Other, Other, Other]),
            (&[b"\x1b", b"y"], &[Other, Char('y')]),
            (&[b"\xffn"], &[Other, Char('n')]),
            (&[b"\x1b[200~y\r\x1b", b"[201~\r"], &[Other, Pasted('y'), Pasted(' '), Other, Enter]),
        ];
        for (reads, expected) in cases {
            let mut decoder = Decoder::default();
            let keys: Vec<_> = reads.iter().flat_map(|bytes| decoder.decode(bytes)).collect();
            assert_eq!(keys, expected, "{reads:?}");
        }
    }
}
