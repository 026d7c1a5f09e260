//! Brace expansion: `a{b,c}` and `{1..3}`.

use super::syntax::Piece;

const WORDS_MAX: usize = 1000;
const BRACES_MAX: usize = 16;
const ATOMS_MAX: usize = 4096;

/// An unquoted character of a word, or a piece that brace expansion leaves whole.
#[derive(Debug, Clone, Copy)]
pub(super) enum Atom<'w> {
    Bare(char),
    Piece(&'w Piece),
}

impl Atom<'_> {
    pub(super) fn is(&self, wanted: char) -> bool {
        matches!(self, Self::Bare(c) if *c == wanted)
    }
}

pub(super) fn atoms(pieces: &[Piece]) -> Vec<Atom<'_>> {
    let mut atoms = Vec::new();
    for piece in pieces {
        match piece {
            Piece::Text { text, quoted: false } => atoms.extend(text.chars().map(Atom::Bare)),
            _ => atoms.push(Atom::Piece(piece)),
        }
    }
    atoms
}

/// The words that `word` stands for, or `None` if they are too many or cannot be told.
pub(super) fn expand<'w>(word: &[Atom<'w>]) -> Option<Vec<Vec<Atom<'w>>>> {
    let braces = word.iter().filter(|atom| atom.is('{')).count();
    let has_range = word.windows(2).any(|pair| pair[0].is('.') && pair[1].is('.'));
    if braces == 0 || !has_range && !word.iter().any(|atom| atom.is(',')) {
        return Some(vec![word.to_vec()]);
    }
    // Bash expands braces on the raw text, so they can splice together a `$` and a name.
    let splices = word.iter().any(|atom| atom.is('$'))
        || word.windows(2).any(|pair| {
            matches!(pair[0], Atom::Piece(Piece::Parameter { quoted: false, .. }))
                && ['{', ',', '}'].iter().any(|c| pair[1].is(*c))
        });
    if splices || braces > BRACES_MAX || word.len() > ATOMS_MAX {
        return None;
    }
    let (mut ahead, mut done) = (vec![word.to_vec()], Vec::new());
    while let Some(word) = ahead.pop() {
        let Some(open) = word.iter().position(|atom| atom.is('{')) else {
            done.push(word);
            continue;
        };
        let (choices, close) = group(&word, open)?;
        if ahead.len() + done.len() + choices.len() > WORDS_MAX {
            return None;
        }
        let spliced = |choice: &Vec<_>| [&word[..open], choice, &word[close + 1..]].concat();
        ahead.extend(choices.iter().rev().map(spliced));
    }
    Some(done)
}

/// The choices of the group that opens at `open`, and where it closes. A group that is neither a
/// list nor a range is `None` too: bash's rules for those are intricate, and nobody relies on them.
fn group<'w>(word: &[Atom<'w>], open: usize) -> Option<(Vec<Vec<Atom<'w>>>, usize)> {
    let (mut depth, mut start, mut choices) = (0, open + 1, Vec::new());
    for (index, atom) in word.iter().enumerate().skip(open + 1) {
        if depth == 0 && (atom.is(',') || atom.is('}')) {
            choices.push(word[start..index].to_vec());
            start = index + 1;
        }
        if depth == 0 && atom.is('}') {
            return match choices.as_slice() {
                [only] => Some((range(only)?, index)),
                _ => Some((choices, index)),
            };
        }
        depth += i32::from(atom.is('{')) - i32::from(atom.is('}'));
    }
    None
}

fn range<'w>(inside: &[Atom<'w>]) -> Option<Vec<Vec<Atom<'w>>>> {
    let bare = |atom: &Atom<'_>| if let Atom::Bare(c) = atom { Some(*c) } else { None };
    let text: String = inside.iter().map(bare).collect::<Option<_>>()?;
    let (first, last) = text.split_once("..")?;
    let items: Vec<String> = match (first.parse::<u32>(), last.parse::<u32>()) {
        (Ok(from), Ok(to)) if from <= to && to - from < WORDS_MAX as u32 && !text.contains('+') => {
            let is_padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
            let width = if is_padded { first.len().max(last.len()).min(32) } else { 0 };
            (from..=to).map(|number| format!("{number:0width$}")).collect()
        }
        _ => {
            let (from, to) = (first.parse::<char>().ok()?, last.parse::<char>().ok()?);
            let is_letters = from <= to && (from..=to).all(|c| c.is_ascii_alphabetic());
            is_letters.then(|| (from..=to).map(String::from).collect())?
        }
    };
    Some(items.iter().map(|item| item.chars().map(Atom::Bare).collect()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Option<String> {
        let word: Vec<_> = text.chars().map(Atom::Bare).collect();
        let letter = |atom: &Atom<'_>| if let Atom::Bare(c) = atom { *c } else { '?' };
        let words = expand(&word)?;
        Some(
            Vec::from_iter(words.iter().map(|word| String::from_iter(word.iter().map(letter))))
                .join(" "),
        )
    }

    #[test]
    fn braces_expand_in_the_order_of_bash() {
        for (text, expected) in [
            ("a{b,c{d,e}}f{1..2}", Some("abf1 abf2 acdf1 acdf2 acef1 acef2")),
            ("x{,.bak}", Some("x x.bak")),
            ("{08..10}", Some("08 09 10")),
            ("{a..c}", Some("a b c")),
            ("HEAD@{1}", Some("HEAD@{1}")),
            ("{Z..a}", None),
            ("{$,}{x@P}", None),
            ("{1..999}{1..999}", None),
        ] {
            assert_eq!(words(text).as_deref(), expected, "{text}");
        }
    }
}
