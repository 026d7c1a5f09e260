//! The `[voice]` table.

use serde::Deserialize;

use super::phrase::Keyword;

/// The `[voice]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VoiceConfig {
    pub(super) keyword: Keyword,
    pub(super) speak: Option<CommandLine>,
    pub(super) record: Option<CommandLine>,
    #[serde(alias = "recognize")]
    pub(super) recognise: Option<CommandLine>,
}

/// A program and its arguments.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "Spelling")]
pub(super) struct CommandLine {
    pub program: String,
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
