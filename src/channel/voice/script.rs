//! A card as it is read aloud.
//!
//! Others' text reaches the speaker as letters, digits and the names of symbols, so it can hold no
//! markup for it. No sentence of myclaw's has a command word at its end or on its own.

use crate::approval::{Choice, Line, Millis, Part, Tone};
use crate::protocol::Shown;
use crate::text::{MASK, count};

/// About a minute and a half of slow speech. Nobody keeps more than that in mind.
const WORDS_MAX: usize = 220;
const CHARS_MAX: usize = 8 * WORDS_MAX;

/// What to say for a card.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Script {
    /// The card.
    pub card: String,
    /// What the person can say to it.
    pub question: String,
    /// Whether voice can approve it.
    pub can_approve: bool,
}

impl Script {
    pub(super) fn new(shown: &Shown, passphrase: &str) -> Self {
        let card = &shown.card;
        let mut lines = card.clone().without_samples().lines();
        // Neither a batch nor an allowance can be opened by voice, so the offers are left out.
        lines.retain(|line| {
            line.part != Part::Allowance && (line.part != Part::Batch || card.batch.is_none())
        });
        let mut obstacle = None;
        let mut sentences = vec![format!("Request from {}.", brief(&card.asker()))];
        let mut room = WORDS_MAX;
        let mut part = None;
        for line in &lines {
            if part.replace(line.part) != Some(line.part) && line.part != Part::Batch {
                sentences.push(format!("{}.", line.part));
            }
            match sentence(line).and_then(|text| fit(text, &mut room)) {
                Ok(text) => sentences.push(text),
                Err(why) => {
                    if obstacle.replace(why).is_none() {
                        sentences.push("Some of it is left out.".to_owned());
                    }
                }
            }
        }
        sentences.push(format!("About {} left.", duration(card.time_left_ms)));

        let obstacle = match shown.confirm_word {
            Some(_) => Some("it takes a typed word"),
            None if !shown.choices.contains(&Choice::Approve) => Some("it opens a batch"),
            None => obstacle,
        };
        let question = match obstacle {
            None => format!("Say {passphrase} to approve, or no to deny."),
            Some(why) => format!(
                "This card cannot be approved by voice, because {why}. \
                 Approve it in a terminal or on Telegram, or say no to deny it."
            ),
        };
        Self { card: sentences.join(" "), question, can_approve: obstacle.is_none() }
    }
}

fn fit(text: String, room: &mut usize) -> Result<String, &'static str> {
    let words = text.split_whitespace().count().max(text.len() * WORDS_MAX / CHARS_MAX);
    *room = room.checked_sub(words).ok_or("it is too long to read aloud whole")?;
    Ok(text)
}

/// One line as a sentence, or why it cannot be one.
fn sentence(line: &Line) -> Result<String, &'static str> {
    let text = line.text.replace(MASK, "masked secret");
    // An escape, or a letter that only looks like another, has to be seen.
    let is_audible = |c: char| c != '\\' && (c.is_ascii() || c < '\u{250}' && c.is_alphabetic());
    match line.tone {
        Tone::Diff => Err("its diff cannot be read aloud"),
        Tone::Claim => Ok(format!("The {}. End of claim.", words_only(&text))),
        _ if !text.chars().all(is_audible) => Err("it has characters that cannot be read aloud"),
        Tone::Plain | Tone::Alert | Tone::Aside => {
            Ok(format!("{}.", prose(&text).trim_end_matches('.')))
        }
        Tone::Literal => Ok(match text.split_once(' ') {
            Some(("$", command)) => format!("The command, {}.", literal(command)),
            Some((first, rest)) => format!("{}, {}.", literal(first), literal(rest)),
            None => format!("{}.", prose(&text)),
        }),
    }
}

/// Text in which every character counts. A space next to a symbol is named, as the one in
/// `rm -r a /` has to be.
fn literal(text: &str) -> String {
    let chars: Vec<_> = text.chars().collect();
    let is_letter = |index: usize| chars.get(index).is_some_and(|c| c.is_alphanumeric());
    let spoken = chars.iter().enumerate().map(|(index, c)| match c {
        ' ' if is_letter(index.wrapping_sub(1)) && is_letter(index + 1) => ", ".to_owned(),
        c => spell(*c),
    });
    tidy(&spoken.collect::<String>())
}

/// myclaw's own words, with paths and classes among them. Punctuation after a word is a pause.
pub(super) fn prose(text: &str) -> String {
    let words = text.split_whitespace().map(|word| {
        let bare = word.strip_suffix([',', '.', ':', ';', '?']);
        let bare = bare.filter(|bare| !bare.is_empty() && !bare.ends_with(['.', '/']));
        let (bare, pause) = word.split_at(bare.map_or(word.len(), str::len));
        let spell = |c| if c == '_' { " ".to_owned() } else { spell(c) };
        tidy(&bare.chars().map(spell).collect::<String>()) + pause
    });
    words.collect::<Vec<_>>().join(" ")
}

/// Text with no pauses in it, so that it cannot pass for a sentence of myclaw's.
fn words_only(text: &str) -> String {
    tidy(&text.replace(|c: char| !c.is_alphanumeric(), " "))
}

fn brief(name: &str) -> String {
    words_only(&name.chars().take(80).collect::<String>())
}

fn tidy(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn spell(c: char) -> String {
    let name = match c {
        _ if c.is_alphanumeric() => return c.to_string(),
        ' ' => "space",
        '!' => "exclamation mark",
        '"' => "double quote",
        '#' => "hash",
        '$' => "dollar",
        '%' => "percent",
        '&' => "ampersand",
        '\'' => "quote",
        '(' => "open parenthesis",
        ')' => "close parenthesis",
        '*' => "star",
        '+' => "plus",
        ',' => "comma",
        '-' => "dash",
        '.' => "dot",
        '/' => "slash",
        ':' => "colon",
        ';' => "semicolon",
        '<' => "less than",
        '=' => "equals",
        '>' => "greater than",
        '?' => "question mark",
        '@' => "at",
        '[' => "open bracket",
        '\\' => "backslash",
        ']' => "close bracket",
        '^' => "caret",
        '_' => "underscore",
        '`' => "backtick",
        '{' => "open brace",
        '|' => "pipe",
        '}' => "close brace",
        '~' => "tilde",
        _ => "symbol",
    };
    format!(" {name} ")
}

fn duration(span: Millis) -> String {
    match span.0.div_ceil(1000) {
        seconds @ ..120 => count(seconds, "second"),
        seconds => count(seconds / 60, "minute"),
    }
}

/// A message of myclaw's, if it is short enough to be read aloud whole.
pub(super) fn message(text: &str) -> Option<String> {
    let lines = text.lines().map(prose).filter(|line| !line.is_empty());
    let lines = lines.map(|line| if line.ends_with(['.', ':', '?']) { line } else { line + "." });
    fit(lines.collect::<Vec<_>>().join(" "), &mut { WORDS_MAX }).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_that_differ_in_a_space_sound_different() {
        assert_eq!(literal("rm -r a /"), "rm space dash r, a space slash");
        assert_eq!(literal("rm -r a/"), "rm space dash r, a slash");
    }

    #[test]
    fn punctuation_within_a_word_is_named_and_after_it_is_a_pause() {
        assert_eq!(
            prose("fs_write:~/a.b/*, medium"),
            "fs write colon tilde slash a dot b slash star, medium"
        );
        assert_eq!(prose("in /a/.."), "in slash a slash dot dot");
    }
}
