//! The `[voice]` table.

use serde::Deserialize;

/// How a denial or a stop begins.
const OTHER_COMMANDS: [&str; 4] = ["no", "nope", "stop", "fermati"];
/// What people say without thinking, or to somebody else.
const REFLEXES: [&str; 9] = ["yes", "yeah", "yep", "ok", "okay", "sure", "right", "si", "sì"];

/// Long, unlike each other, and spelled right by the default recogniser. None begins with an "s",
/// after which "proceeds" would sound like "proceed".
const WORDS: [&str; 8] = [
    "calculator",
    "california",
    "cucumber",
    "grandmother",
    "helicopter",
    "microwave",
    "octopus",
    "volcano",
];

/// The `[voice]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VoiceConfig {
    /// What an approval begins with.
    pub keyword: Keyword,
    /// What can follow the keyword. Each question picks one.
    pub words: Words,
    /// The code of the language that the default recogniser listens for, if not `en`.
    pub language: Option<String>,
    /// Says the text on its standard input.
    pub speak: Option<CommandLine>,
    /// Writes raw sound until it is killed.
    pub record: Option<CommandLine>,
    /// Prints the words in a WAV file.
    #[serde(alias = "recognize")]
    pub recognise: Option<CommandLine>,
}

/// The word or words that an approval begins with, in lower case.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Keyword(String);

impl Keyword {
    /// Its words, with one space between them.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Keyword {
    fn default() -> Self {
        Self("proceed".to_owned())
    }
}

impl TryFrom<String> for Keyword {
    type Error = String;

    fn try_from(given: String) -> Result<Self, String> {
        let lower = given.trim_end_matches(['.', '!']).to_lowercase();
        let words: Vec<_> = lower.split_whitespace().collect();
        let keyword = words.join(" ");
        if words.is_empty() || !words.concat().chars().all(char::is_alphabetic) {
            Err(format!("the keyword {given:?} must be made of letters, such as \"procedi\""))
        } else if OTHER_COMMANDS.contains(&words[0]) || REFLEXES.contains(&keyword.as_str()) {
            Err(format!("{given:?} is said for other reasons too: choose another keyword"))
        } else {
            Ok(Self(keyword))
        }
    }
}

/// At least one word, each in lower case.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Words(Vec<String>);

impl Words {
    /// All of them.
    pub fn as_slice(&self) -> &[String] {
        &self.0
    }
}

impl Default for Words {
    fn default() -> Self {
        Self(WORDS.map(str::to_owned).into())
    }
}

impl TryFrom<Vec<String>> for Words {
    type Error = &'static str;

    fn try_from(given: Vec<String>) -> Result<Self, Self::Error> {
        let words: Vec<_> = given.iter().map(|word| word.trim().to_lowercase()).collect();
        let is_word = |word: &String| !word.is_empty() && word.chars().all(char::is_alphabetic);
        if words.is_empty() || !words.iter().all(is_word) {
            return Err(r#"write single words made of letters, such as ["vulcano", "ombrello"]"#);
        }
        Ok(Self(words))
    }
}

/// A program and its arguments.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "Spelling")]
pub struct CommandLine {
    /// Its name or path.
    pub program: String,
    /// Those after its name.
    pub arguments: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "write a command as one string, or as a list of strings")]
enum Spelling {
    Line(String),
    Words(Vec<String>),
}

impl TryFrom<Spelling> for CommandLine {
    type Error = &'static str;

    fn try_from(spelling: Spelling) -> Result<Self, Self::Error> {
        let words = match spelling {
            Spelling::Line(line) => shlex::split(&line).ok_or("a quote is not closed")?,
            Spelling::Words(words) => words,
        };
        if words.iter().any(|word| ["|", "<", ">", "&&", ";"].contains(&word.as_str())) {
            return Err(r#"no shell reads this command: write ["sh", "-c", "one | two"]"#);
        }
        let (program, arguments) = words.split_first().ok_or("the command is empty")?;
        Ok(Self { program: program.clone(), arguments: arguments.to_vec() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keyword_cannot_be_silence_a_reflex_or_another_command() {
        for given in ["", " ", ".", "Yes", "no", "STOP", "go?"] {
            assert!(Keyword::try_from(given.to_owned()).is_err(), "{given:?}");
        }
        assert_eq!(Keyword::try_from(" Vai  pure ".to_owned()), Ok(Keyword("vai pure".into())));
    }
}
