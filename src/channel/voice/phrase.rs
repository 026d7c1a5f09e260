//! What an utterance means. The keyword has to be all of it, never a word within it.

use std::fmt;

use serde::Deserialize;

const DENIALS: [&str; 2] = ["no", "nope"];
const STOPS: [&str; 6] = ["stop", "stop it", "stop that", "stop them", "stop now", "fermati"];
/// What people say without thinking, or to somebody else.
const REFLEXES: [&str; 9] = ["yes", "yeah", "yep", "ok", "okay", "sure", "right", "si", "sì"];

/// The word or words that approve, in lower case.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Keyword(String);

impl Default for Keyword {
    fn default() -> Self {
        Self("proceed".to_owned())
    }
}

impl TryFrom<String> for Keyword {
    type Error = String;

    fn try_from(given: String) -> Result<Self, String> {
        let words = plain(&given);
        let is_word = |word: &str| !word.is_empty() && word.chars().all(char::is_alphabetic);
        if !words.split(' ').all(is_word) {
            Err(format!("the keyword {given:?} must be made of letters, such as \"procedi\""))
        } else if is_denial(&words) || [&STOPS[..], &REFLEXES].concat().contains(&words.as_str()) {
            Err(format!("{given:?} is said for other reasons too: choose another keyword"))
        } else {
            Ok(Self(words))
        }
    }
}

impl fmt::Display for Keyword {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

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
            words if words == keyword.0 => Self::Keyword,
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

    #[test]
    fn a_keyword_cannot_be_silence_a_reflex_or_another_command() {
        for given in ["", " ", ".", "Yes", "no", "STOP", "go?"] {
            assert!(Keyword::try_from(given.to_owned()).is_err(), "{given:?}");
        }
        assert_eq!(Keyword::try_from(" Vai  pure ".to_owned()), Ok(Keyword("vai pure".into())));
    }
}
