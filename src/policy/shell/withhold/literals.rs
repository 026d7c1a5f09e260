//! Tells the masker which secrets in a command are literal text, and so can be covered whole.
//!
//! Each secret is put between two markers and the command is parsed. A secret is literal if its
//! markers end up in one word with only text between them, and again wherever a shell is given that
//! word to read.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::policy::shell::lexer;
use crate::policy::shell::syntax::{Operation, Piece, Script, Token, Word};
use crate::policy::{Dialect, Policy};
use crate::text::{self, Reading, runs_text};

/// Characters of the private use area. A secret is marked as `START`, its number, `NUMBERED`, its
/// text and `END`. The other two stand for the parts of a word that are not text.
const START: char = '\u{f8f0}';
const NUMBERED: char = '\u{f8f1}';
const END: char = '\u{f8f2}';
const VARIABLE: char = '\u{f8f3}';
const CODE: char = '\u{f8f4}';

/// How many shells within each other are followed.
const SHELLS_MAX: usize = 3;

impl Policy {
    /// `command` with its secrets masked, and all that a shell would run still visible.
    pub fn mask_command(command: &str) -> Cow<'_, str> {
        let mut is_parsed = false;
        let masked = text::mask_command(command, |secrets| {
            is_parsed = true;
            let found = marked(command, secrets).map(|text| readings(&text, SHELLS_MAX));
            let found = found.unwrap_or_default();
            (0..secrets.len()).map(|number| *found.get(&number).unwrap_or(&Reading::Code)).collect()
        });
        // A mask over one quote of a pair would make the commands after it look like text.
        match is_parsed && outline(&masked) != outline(command) {
            true => text::mask_unparsed(command),
            false => masked,
        }
    }
}

/// `command` with markers around `secrets`, unless it holds markers of its own.
fn marked(command: &str, secrets: &[Range<usize>]) -> Option<String> {
    let (mut text, mut from) = (String::new(), 0);
    for (number, span) in secrets.iter().enumerate() {
        let (before, secret) = (&command[from..span.start], &command[span.clone()]);
        text += &format!("{before}{START}{number}{NUMBERED}{secret}{END}");
        from = span.end;
    }
    (!command.contains([START, NUMBERED, END])).then(|| text + &command[from..])
}

/// How a shell reads each marked secret of `text` that lies within one word, by its number.
fn readings(text: &str, shells_left: usize) -> HashMap<usize, Reading> {
    let mut reader = Reader { shells_left, ..Reader::default() };
    if let Some(script) =
        (shells_left > 0).then(|| lexer::parse(text, Dialect::Bash).ok()).flatten()
    {
        reader.script(&script, false);
    }
    reader.readings
}

#[derive(Default)]
struct Reader {
    readings: HashMap<usize, Reading>,
    /// The variables that the text has set so far. What they hold is part of what it does.
    assigned: HashSet<String>,
    shells_left: usize,
}

impl Reader {
    /// `is_run` says that a shell may read what the script prints.
    fn script(&mut self, script: &Script, is_run: bool) {
        let piped_into_runner = piped_into_runner(&script.tokens);
        let (mut follows_runner, mut is_first, mut is_download) = (false, true, false);
        for (token, is_piped) in script.tokens.iter().zip(piped_into_runner) {
            match token {
                Token::Operator(operator) if !operator.contains(['<', '>']) => {
                    (follows_runner, is_first, is_download) = (false, true, false);
                }
                Token::Word(word) => {
                    // What a download prints is not its arguments.
                    is_download |= is_first && matches!(word.bare(), Some("curl" | "wget"));
                    let is_program = is_first && word.assigned_name().is_none();
                    self.word(
                        word,
                        is_run || follows_runner || is_piped && !is_download,
                        is_program,
                    );
                    follows_runner |= is_runner(token);
                    is_first &= !is_program;
                }
                _ => {}
            }
        }
    }

    fn word(&mut self, word: &Word, is_run: bool, is_program: bool) {
        let mut text = String::new();
        for piece in &word.0 {
            match piece {
                Piece::Text { text: part, quoted: true } => text.push_str(part),
                // Braces can make several words of one.
                Piece::Text { text: part, .. } if part.contains(',') => {
                    text.extend(part.chars().map(|c| if c == '{' { CODE } else { c }));
                }
                Piece::Text { text: part, .. } => text.push_str(part),
                Piece::Parameter { name, operation: Operation::Plain, .. }
                    if !self.assigned.contains(name) =>
                {
                    text.push(VARIABLE);
                }
                Piece::Substitution { script, .. } | Piece::Process(script) => {
                    self.script(script, is_run || is_program);
                    text.push(CODE);
                }
                _ => text.push(CODE),
            }
        }
        self.assigned.extend(word.assigned_name().map(str::to_owned));
        let inner = (is_run && text.contains(START)).then(|| readings(&text, self.shells_left - 1));
        for (number, secret) in text.split(START).skip(1).filter_map(numbered_secret) {
            let reading = match secret {
                _ if secret.contains(CODE) => Reading::Code,
                _ if secret.contains(VARIABLE) => Reading::Interpolated,
                _ => Reading::Literal,
            };
            let again = inner.as_ref().map(|inner| *inner.get(&number).unwrap_or(&Reading::Code));
            self.readings.insert(number, reading.max(again.unwrap_or(reading)));
        }
    }
}

fn is_runner(token: &Token) -> bool {
    let Token::Word(Word(pieces)) = token else { return false };
    matches!(&pieces[..], [Piece::Text { text, .. }] if runs_text(text))
}

/// For each token, whether the output of its command may be piped into a shell.
fn piped_into_runner(tokens: &[Token]) -> Vec<bool> {
    let spelling = |index: usize| match tokens.get(index) {
        Some(Token::Operator(text) | Token::Keyword(text)) => *text,
        Some(Token::Word(word)) => word.bare().unwrap_or_default(),
        _ => "",
    };
    let mut piped = vec![false; tokens.len()];
    let (mut in_command, mut is_later, mut is_piped, mut is_group_piped) =
        (false, false, false, false);
    for (index, token) in tokens.iter().enumerate().rev() {
        match token {
            Token::Operator("|" | "|&") => {
                // Where a group of commands begins or ends is not followed.
                let opens_group = ["\n", "(", "{", "while", "until", "for", "if", "case"];
                is_piped |= in_command || is_later && opens_group.contains(&spelling(index + 1));
                let before = spelling(index.wrapping_sub(1));
                is_group_piped |= is_piped && [")", "}", "done", "fi", "esac"].contains(&before);
            }
            Token::Operator(operator) if !operator.contains(['<', '>']) => {
                (in_command, is_piped) = (false, false);
            }
            _ if is_runner(token) => (in_command, is_later) = (true, true),
            _ => {}
        }
        piped[index] = is_piped || is_group_piped;
    }
    piped
}

/// The number and text of the secret whose `START` comes before `text`, if its `END` is there too.
fn numbered_secret(text: &str) -> Option<(usize, &str)> {
    let (number, rest) = text.split_once(NUMBERED)?;
    Some((number.parse().ok()?, rest.split_once(END)?.0))
}

/// The operators of `text`, with an empty string for each word.
fn outline(text: &str) -> Option<Vec<&'static str>> {
    let script = lexer::parse(text, Dialect::Bash).ok()?;
    let operator = |token: &Token| if let Token::Operator(text) = token { *text } else { "" };
    Some(script.tokens.iter().map(operator).collect())
}
