//! What an utterance means. The keyword has to be all of it, never a word within it.

use crate::config::Keyword;

const DENIALS: [&str; 2] = ["no", "nope"];
const STOPS: [&str; 6] = ["stop", "stop it", "stop that", "stop them", "stop now", "fermati"];

/// What somebody said.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phrase {
    Keyword,
    No,
    Stop,
    Other,
}

impl Phrase {
    pub fn of(transcript: &str, keyword: &Keyword) -> Self {
        match plain(transcript).as_str() {
            words if words == keyword.as_str() => Self::Keyword,
            words if is_denial(words) => Self::No,
            words if STOPS.contains(&words) => Self::Stop,
            _ => Self::Other,
        }
    }
}

/// A recogniser often hears a second word in the tail of a long "no", and a denial does no harm.
fn is_denial(words: &str) -> bool {
    let (first, rest) = words.split_once(' ').unwrap_or((words, ""));
    DENIALS.contains(&first.trim_end_matches(',')) && !rest.contains(' ')
}

/// Without the capitals and the closing stop that some recognisers add. A question mark stays,
/// since a question is not an order.
fn plain(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().collect();
    words.join(" ").trim_end_matches(['.', '!']).to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_utterance_counts() {
        let others = ["", "yes", "okay", "do not proceed", "do not\nproceed\n", "proceed proceed"];
        let more =
            ["proceeds", "Proceed?", "[noise] proceed", "procedi", "don't stop", "no one came"];
        let meant = [
            ("proceed\n", Phrase::Keyword),
            (" Proceed.\r\n", Phrase::Keyword),
            ("No!", Phrase::No),
            ("No, proceed", Phrase::No),
            ("stop", Phrase::Stop),
            ("Fermati.", Phrase::Stop),
        ];
        let others = others.into_iter().chain(more).map(|text| (text, Phrase::Other));
        for (text, phrase) in others.chain(meant) {
            assert_eq!(Phrase::of(text, &Keyword::default()), phrase, "{text:?}");
        }
    }
}
