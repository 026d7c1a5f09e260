//! `sed`, whose scripts can write files and run commands.

use std::str::Chars;

use super::Run;
use crate::approval::Change;
use crate::policy::rule::Effect;
use crate::policy::shell::{Arg, Known, Shell};

impl Shell<'_, '_> {
    pub(super) fn sed(&mut self, run: &mut Run<'_>) {
        let in_place = run.parsed.has("-i --in-place");
        let mut files = run.parsed.operands.clone();
        // BSD's sed takes the suffix as an argument of its own, which is nearly always empty.
        if in_place && files.len() > 1 && files[0].as_exact() == Some("") {
            files.remove(0);
        }
        let mut scripts: Vec<_> = run.parsed.values("-e --expression").cloned().collect();
        if scripts.is_empty() && !files.is_empty() {
            scripts.push(files.remove(0));
        }
        let texts: Option<Vec<_>> = scripts.iter().map(Arg::as_exact).collect();
        match texts.and_then(|texts| texts_in(&texts.join("\n"))) {
            Some(texts) => self.literals.extend(texts),
            None => run.raise(Effect::Unknown, "a script that may write files or run commands"),
        }
        let suffixes: Vec<_> = run.parsed.values("-i --in-place").cloned().collect();
        if suffixes
            .iter()
            .any(|suffix| suffix.known != Known::Exact || suffix.text.contains(['*', '/']))
        {
            run.raise(Effect::Unknown, "a suffix that puts the backups elsewhere");
        }
        for file in &files {
            if !in_place {
                self.read(file, run.cwd());
                continue;
            }
            self.touch(file, run.cwd(), Change::Write);
            for suffix in &suffixes {
                let backup =
                    Arg { text: format!("{}{}", file.text, suffix.text), known: file.known };
                self.touch(&backup, run.cwd(), Change::Write);
            }
        }
    }
}

/// The patterns and the new text of a script, if its commands only edit and print its input.
fn texts_in(script: &str) -> Option<Vec<String>> {
    let (mut rest, mut texts) = (script.chars(), Vec::new());
    let mut keep = |start: &str, rest: &Chars<'_>, end: char| {
        let text = &start[..start.len() - rest.as_str().len()];
        texts.push(text.strip_suffix(end).unwrap_or(text).to_owned());
    };
    while let Some(command) = rest.next() {
        match command {
            // Separators, and the parts of addresses.
            ' '
            | '\t'
            | '\n'
            | ';'
            | '{'
            | '}'
            | '!'
            | ','
            | '$'
            | '+'
            | '~'
            | 'I'
            | 'M'
            | '0'..='9' => {}
            '/' => skip_regex(&mut rest, '/')?,
            '\\' => delimiter(&mut rest).and_then(|end| skip_regex(&mut rest, end))?,
            'p' | 'P' | 'd' | 'D' | 'n' | 'N' | 'g' | 'G' | 'h' | 'H' | 'x' | 'l' | 'q' | 'Q'
            | 'z' | '=' => {}
            's' | 'y' => {
                let end = delimiter(&mut rest)?;
                for skip in [if command == 's' { skip_regex } else { skip_text }, skip_text] {
                    let start = rest.as_str();
                    skip(&mut rest, end)?;
                    keep(start, &rest, end);
                }
                rest = rest
                    .as_str()
                    .trim_start_matches(|c: char| "gpiImM".contains(c) || c.is_ascii_digit())
                    .chars();
                let after = rest.as_str().trim_start_matches([' ', '\t']);
                (after.is_empty() || after.starts_with([';', '\n', '}'])).then_some(())?;
            }
            'a' | 'i' | 'c' => {
                let start = rest.as_str();
                skip_text(&mut rest, '\n');
                keep(start.strip_prefix('\\').unwrap_or(start), &rest, '\n');
            }
            '#' => drop(rest.find(|c| *c == '\n')),
            ':' | 'b' | 't' | 'T' => {
                let label = rest.as_str().trim_start_matches([' ', '\t']);
                let after =
                    label.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
                (after.is_empty() || after.starts_with([';', '\n', '}'])).then_some(())?;
                rest = after.chars();
            }
            _ => return None,
        }
    }
    Some(texts)
}

fn delimiter(rest: &mut Chars<'_>) -> Option<char> {
    rest.next().filter(|c| c.is_ascii_punctuation() && !"\\[]".contains(*c))
}

fn skip_text(rest: &mut Chars<'_>, end: char) -> Option<()> {
    loop {
        match rest.next()? {
            '\\' => drop(rest.next()?),
            c if c == end => return Some(()),
            _ => {}
        }
    }
}

/// Within brackets, neither the delimiter nor a backslash is special.
fn skip_regex(rest: &mut Chars<'_>, end: char) -> Option<()> {
    loop {
        match rest.next()? {
            '\\' => drop(rest.next()?),
            '\n' => return None,
            '[' => {
                let inside = rest.as_str();
                let inside = inside.strip_prefix('^').unwrap_or(inside);
                let mut inside = inside.strip_prefix(']').unwrap_or(inside);
                loop {
                    inside = &inside[inside.find(['[', ']', '\n'])?..];
                    inside = match inside.as_bytes() {
                        [b']', ..] => break,
                        [b'[', b':', ..] => inside[2..]
                            .trim_start_matches(char::is_alphabetic)
                            .strip_prefix(":]")?,
                        [b'\n', ..] | [b'[', b'.' | b'=', ..] => return None,
                        _ => &inside[1..],
                    };
                }
                *rest = inside[1..].chars();
            }
            c if c == end => return Some(()),
            _ => {}
        }
    }
}
