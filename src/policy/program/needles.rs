//! Tells whether a search pattern could match a file, without knowing the pattern's dialect.

/// Pieces of text, in lower case, of which every match of `pattern` holds at least one. `None`
/// where no such list can be told for basic, extended and Perl's regular expressions alike.
pub(in crate::policy) fn needles(pattern: &str, is_fixed: bool) -> Option<Vec<String>> {
    if pattern.len() > 4096 {
        return None;
    }
    let needles: Option<Vec<_>> = if is_fixed {
        pattern.split('\n').map(|line| longest(line.split(|c: char| !c.is_ascii()))).collect()
    } else {
        let plain = pattern.replace('\\', "");
        let has_optional_group =
            [")?", ")*", "){", ")+?", ")+*", "(?", "(*"].iter().any(|sign| plain.contains(sign));
        let brackets =
            pattern.find('[').zip(pattern.rfind(']')).and_then(|(a, b)| pattern.get(a..b));
        if has_optional_group || brackets.is_some_and(|inside| inside.contains(['|', '\n'])) {
            return None;
        }
        // Whichever alternatives a match takes, it spans all of some stretch between two bars.
        pattern.split(['|', '\n']).map(required_text).collect()
    };
    needles.map(|needles| needles.iter().map(|needle| needle.to_ascii_lowercase()).collect())
}

/// The longest run of literal text in a stretch of a pattern that has no alternatives.
fn required_text(stretch: &str) -> Option<String> {
    let (mut runs, mut characters) = (vec![String::new()], stretch.chars());
    while let Some(mut c) = characters.next() {
        let is_escaped = c == '\\';
        if is_escaped {
            c = characters.next().unwrap_or('|');
            // Escapes such as `\x41` and `\p{L}` go on past their letter.
            if c.is_ascii_alphanumeric() && !"bBdDsSwWt".contains(c) {
                return None;
            }
        }
        let run = runs.last_mut()?;
        match c {
            _ if !is_escaped && (c.is_ascii_alphanumeric() || "_- :=/\"',@".contains(c)) => {
                run.push(c);
                continue;
            }
            // `a+?` is lazy in one dialect and optional in another.
            '?' | '*' | '{' | '+' => drop(run.pop()),
            _ => {}
        }
        match c {
            '{' => break,
            '[' => {
                characters =
                    characters.as_str().rsplit_once(']').map_or("", |halves| halves.1).chars()
            }
            _ => {}
        }
        runs.push(String::new());
    }
    longest(runs.iter().map(String::as_str))
}

fn longest<'t>(runs: impl Iterator<Item = &'t str>) -> Option<String> {
    runs.max_by_key(|run| run.len()).filter(|run| !run.is_empty()).map(str::to_owned)
}

/// Whether `contents` holds one of the needles, in any letter case.
pub(super) fn holds_any(mut contents: Vec<u8>, needles: &[String]) -> bool {
    contents.make_ascii_lowercase();
    needles.iter().any(|needle| memchr::memmem::find(&contents, needle.as_bytes()).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_a_pattern_matches_holds_one_of_its_needles() {
        let parts =
            ["a", "b", "ab", "c", "|", "(", ")", "?", "*", "+", "{0,2}", "[ab]", ".", "\\w", "^"];
        let mut random = fastrand::Rng::with_seed(7);
        let mut checked = 0;
        for _ in 0..1500 {
            let pattern: String =
                (0..random.usize(1..8)).map(|_| parts[random.usize(..parts.len())]).collect();
            let Some(needles) = needles(&pattern, false) else { continue };
            let Ok(regex) = regex::Regex::new(&pattern) else { continue };
            for _ in 0..30 {
                let text: String =
                    (0..random.usize(0..5)).map(|_| random.char('a'..='d')).collect();
                if regex.is_match(&text) {
                    checked += 1;
                    assert!(
                        holds_any(text.clone().into(), &needles),
                        "{pattern} on {text}: {needles:?}"
                    );
                }
            }
        }
        assert!(checked > 500);
    }
}
