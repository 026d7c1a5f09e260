//! What an utterance means. A command has to be all of it, never words within it.

use crate::config::VoiceConfig;

/// A recogniser often spells a long "no" as "now". A denial that was not meant does no harm.
const DENIALS: [&str; 3] = ["no", "nope", "now"];
const STOPS: [&str; 6] = ["stop", "stop it", "stop that", "stop them", "stop now", "fermati"];

/// What has to be said to approve one question: the keyword, and a word that the question speaks.
///
/// A recogniser can hardly tell "proceed" from "precede". The second word is what keeps a rhyme, talk in
/// the room and an answer to an earlier card from approving.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Passphrase(String);

impl Passphrase {
    /// One at random that is not `last`, unless there is no other.
    pub(super) fn draw(config: &VoiceConfig, last: Option<&Self>) -> Self {
        let with = |word| Self(format!("{} {word}", config.keyword.as_str()));
        let words = config.words.as_slice();
        let others: Vec<_> = words.iter().map(with).filter(|other| Some(other) != last).collect();
        fastrand::choice(others).unwrap_or_else(|| with(&words[0]))
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

/// What somebody said.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phrase {
    Approve,
    No,
    Stop,
    Other,
}

impl Phrase {
    pub(super) fn of(transcript: &str, passphrase: Option<&Passphrase>) -> Self {
        // Capitals, pauses and the spaces within a word are the recogniser's whim. A question mark
        // stays, since a question is not an order.
        let plain = transcript.to_lowercase().replace([',', '.', '!', '-'], " ");
        let words: Vec<_> = plain.split_whitespace().collect();
        match words[..] {
            _ if passphrase.is_some_and(|own| own.0.replace(' ', "") == words.concat()) => {
                Self::Approve
            }
            // A recogniser often hears a second word in the tail of a long "no".
            [first] | [first, _] if DENIALS.contains(&first) => Self::No,
            _ if STOPS.contains(&words.join(" ").as_str()) => Self::Stop,
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_utterance_counts() {
        let others = [
            "",
            "yes",
            "okay",
            "proceed",
            "pineapple",
            "proceed volcano",
            "precede pineapple",
            "proceeds pineapple",
            "pineapple proceed",
            "do not\nproceed pineapple\n",
            "No, proceed pineapple.",
            "proceed pineapple pineapple",
            "Proceed pineapple?",
            "[noise] proceed pineapple",
            "don't stop",
            "no one came",
        ];
        let meant = [
            ("proceed pineapple\n", Phrase::Approve),
            (" Proceed, Pine-apple.\r\n", Phrase::Approve),
            ("No!", Phrase::No),
            ("Now.", Phrase::No),
            ("No, proceed", Phrase::No),
            ("stop", Phrase::Stop),
            ("Fermati.", Phrase::Stop),
        ];
        let passphrase = Passphrase("proceed pineapple".to_owned());
        for (text, phrase) in others.map(|text| (text, Phrase::Other)).into_iter().chain(meant) {
            assert_eq!(Phrase::of(text, Some(&passphrase)), phrase, "{text:?}");
        }
        assert_eq!(Phrase::of("proceed pineapple", None), Phrase::Other);
    }

    #[test]
    fn every_word_gets_its_turn_and_none_twice_in_a_row() {
        fastrand::seed(1);
        let config = VoiceConfig::default();
        let next = |last: &Passphrase| Some(Passphrase::draw(&config, Some(last)));
        let first = Passphrase::draw(&config, None);
        let mut drawn: Vec<_> =
            std::iter::successors(Some(first), next).take(500).map(|own| own.0).collect();
        assert!(drawn.windows(2).all(|pair| pair[0] != pair[1]));
        drawn.sort();
        drawn.dedup();
        assert_eq!(drawn.len(), config.words.as_slice().len());
    }
}
