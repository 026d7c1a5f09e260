//! What a Redis command does to data.

use super::super::{Danger, shortened};
use super::lua;

/// The commands that can destroy more than the keys that they name.
const DANGEROUS: [&str; 19] = [
    "flushall",
    "flushdb",
    "sflush",
    "swapdb",
    "replicaof",
    "slaveof",
    "shutdown",
    "debug",
    "module",
    "config",
    "cluster",
    "function",
    "script",
    "eval",
    "evalsha",
    "fcall",
    "ft.drop",
    "ft.dropindex",
    "select",
];
/// Those that matter only for which database is meant.
const OF_SESSION: [&str; 4] = ["multi", "exec", "discard", "reset"];
/// Other settings can have keys evicted, or the files on disk replaced.
const HARMLESS_SETTINGS: [&str; 7] =
    ["notify-keyspace-events", "slowlog-", "latency-", "loglevel", "timeout", "tcp-", "maxclients"];

/// The longest of all these names.
pub(super) const NAME_BYTES_MAX: usize = 12;

/// Whether a command with this name needs a closer look.
pub(super) fn is_watched(name: &[u8]) -> bool {
    DANGEROUS.iter().chain(&OF_SESSION).any(|watched| watched.as_bytes().eq_ignore_ascii_case(name))
}

/// A command, as far as it was kept.
#[derive(Debug, Default)]
pub(super) struct Command {
    pub words: Vec<Vec<u8>>,
    pub is_cut: bool,
}

/// How far a command's danger reaches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    SelectedDatabase,
    Server,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Harm {
    pub danger: Danger,
    pub extent: Extent,
    /// The command as a card shows it: with no value that could be a password.
    pub shown: String,
}

impl Command {
    /// The word at `index` in lower case. It is empty if there is none.
    pub(super) fn word(&self, index: usize) -> String {
        let word = self.words.get(index).map_or(&[][..], |word| word);
        // The server compares subcommands and options as C strings.
        let word = word.split(|byte| *byte == 0).next().unwrap_or_default();
        String::from_utf8_lossy(&word[..word.len().min(100)]).to_ascii_lowercase()
    }

    /// What it does, unless it is a script.
    pub(super) fn harm(&self) -> Option<Harm> {
        let has = |option| (1..self.words.len()).any(|index| self.word(index) == option);
        let is_harmless =
            |index| HARMLESS_SETTINGS.iter().any(|it| self.word(index).starts_with(it));
        let (danger, words_shown) = match (&*self.word(0), &*self.word(1)) {
            ("flushall" | "flushdb" | "sflush" | "swapdb" | "ft.drop", _) => (Danger::Destroys, 3),
            ("replicaof" | "slaveof", "no") if self.word(2) == "one" => return None,
            ("replicaof" | "slaveof", _) => (Danger::Destroys, 3),
            ("shutdown", _) if !has("save") || has("nosave") => (Danger::Destroys, 3),
            ("ft.dropindex", _) if self.words.len() > 2 => (Danger::Destroys, 3),
            ("function", "flush" | "delete") => (Danger::Destroys, 3),
            ("function", "restore") => (Danger::Destroys, 2),
            ("cluster", "reset" | "flushslots" | "flushslot" | "replicate") => {
                (Danger::Destroys, 3)
            }
            ("config", "set")
                if self.is_cut || !(2..self.words.len()).step_by(2).all(is_harmless) =>
            {
                (Danger::Beyond, 3)
            }
            ("module", "load" | "loadex") => (Danger::Beyond, 3),
            ("debug", "object" | "sleep" | "help") => return None,
            ("debug" | "fcall", _) => (Danger::Unreadable, 2),
            _ => return None,
        };
        let words = self.words.iter().take(words_shown).map(|word| String::from_utf8_lossy(word));
        let more = (self.words.len() > words_shown).then_some("…".into());
        let extent =
            if self.word(0) == "flushdb" { Extent::SelectedDatabase } else { Extent::Server };
        Some(Harm {
            danger,
            extent,
            shown: shortened(&Vec::from_iter(words.chain(more)).join(" ")),
        })
    }
}

/// What a script does. One that was cut cannot be read.
pub(super) fn harm_of_script(script: &[u8], is_cut: bool) -> Option<Harm> {
    let script = String::from_utf8_lossy(script);
    let (danger, extent) = match lua::commands(&script).filter(|_| !is_cut) {
        None => (Danger::Unreadable, Extent::Server),
        Some(commands) => {
            let calls = |names: &[&str]| commands.iter().any(|it| names.contains(&&**it));
            let wipes =
                calls(&["flushdb"]) || calls(&["keys", "scan"]) && calls(&["del", "unlink"]);
            let is_dangerous = |name: &String| {
                DANGEROUS.contains(&&**name) && !matches!(&**name, "flushdb" | "select")
            };
            if commands.iter().any(is_dangerous) || wipes && calls(&["select"]) {
                (Danger::Destroys, Extent::Server)
            } else {
                wipes.then_some((Danger::Destroys, Extent::SelectedDatabase))?
            }
        }
    };
    Some(Harm { danger, extent, shown: shortened(&format!("EVAL {script}")) })
}

/// The words of an inline command, with its quotes and escapes read as the server reads them.
pub(super) fn split_inline(line: &[u8]) -> Vec<Vec<u8>> {
    let mut rest = line.split(|byte| *byte == 0).next().unwrap_or_default();
    let mut words = Vec::new();
    while let Some(start) = rest.iter().position(|byte| !is_space(*byte)) {
        rest = &rest[start..];
        let (mut word, mut quote) = (Vec::new(), None);
        loop {
            let mut hex = [0];
            let (byte, length) = match (quote, rest) {
                (_, []) | (None, [b' ' | b'\t' | b'\r' | b'\n', ..]) => break,
                (None, [byte @ (b'"' | b'\''), ..]) => {
                    quote = Some(*byte);
                    (None, 1)
                }
                (Some(b'"'), [b'\\', b'x', high, low, ..])
                    if hex::decode_to_slice([*high, *low], &mut hex).is_ok() =>
                {
                    (Some(hex[0]), 4)
                }
                (Some(b'"'), [b'\\', byte, ..]) => {
                    let known = b"nrtba".iter().position(|letter| letter == byte);
                    (Some(known.map_or(*byte, |index| b"\n\r\t\x08\x07"[index])), 2)
                }
                (Some(b'\''), [b'\\', b'\'', ..]) => (Some(b'\''), 2),
                (Some(open), [byte, after @ ..]) if open == *byte => {
                    if after.first().is_some_and(|next| is_space(*next)) {
                        rest = after;
                        break;
                    }
                    quote = None;
                    (None, 1)
                }
                (_, [byte, ..]) => (Some(*byte), 1),
            };
            word.extend(byte);
            rest = &rest[length..];
        }
        words.push(word);
    }
    words
}

pub(super) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}
