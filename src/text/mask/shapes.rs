//! Secrets that are known by their own shape, with no name before them.

use std::ops::Range;

use super::values::{inert_start, is_mixed};
use super::{is_word, run_end};

/// How the tokens of well-known services begin, and the fewest characters that follow.
#[rustfmt::skip]
const PREFIXES: &[(&str, usize)] = &[
    ("sk-ant-", 16), ("sk-proj-", 16), ("sk_live_", 16), ("sk_test_", 16), ("rk_live_", 16),
    ("whsec_", 20), ("ghp_", 20), ("gho_", 20), ("ghu_", 20), ("ghs_", 20), ("ghr_", 20),
    ("github_pat_", 20), ("glpat-", 20), ("xoxb-", 16), ("xoxp-", 16), ("xoxa-", 16),
    ("xoxs-", 16), ("xapp-", 16), ("AIza", 30), ("GOCSPX-", 20), ("pypi-AgE", 30),
    ("dop_v1_", 30), ("shpat_", 30), ("dckr_pat_", 20), ("AGE-SECRET-KEY-", 30),
];

/// These also begin ordinary names, so a long unbroken run has to follow.
const COMMON_PREFIXES: &[&str] = &["sk-", "hf_", "npm_", "gsk_", "xai-", "r8_"];

/// The shortest token of any shape.
pub(super) const TOKEN_BYTES_MIN: usize = 20;

/// Whether `word` is an API key of a well-known service.
pub(super) fn is_token(word: &str) -> bool {
    let is_aws = |rest: &str| {
        rest.len() == 16 && rest.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit())
    };
    let is_unbroken = |rest: &str| {
        rest.split(['-', '_']).any(|part| part.len() >= 20 || part.len() >= 12 && is_mixed(part))
    };
    PREFIXES.iter().any(|(it, min)| word.strip_prefix(it).is_some_and(|rest| rest.len() >= *min))
        || COMMON_PREFIXES.iter().any(|it| word.strip_prefix(it).is_some_and(is_unbroken))
        || ["AKIA", "ASIA"].iter().any(|it| word.strip_prefix(it).is_some_and(is_aws))
}

/// Where a token with dots or a colon in it ends, if `word` is its first part.
pub(super) fn joined_token(text: &str, word: Range<usize>) -> Option<Range<usize>> {
    let part = |after: usize, joint: u8, min: usize| {
        let end = (text.as_bytes().get(after) == Some(&joint))
            .then(|| run_end(text, after + 1, is_word))?;
        (end - after > min).then_some(end)
    };
    let end = match &text[word.clone()] {
        head if head.starts_with("eyJ") => part(part(word.end, b'.', 3)?, b'.', 10)?,
        "SG" => part(part(word.end, b'.', 16)?, b'.', 16)?,
        "ya29" => part(word.end, b'.', 20)?,
        // A Telegram bot's token. Its number is public.
        head => {
            let number = head.strip_prefix("bot").unwrap_or(head);
            let is_number = number.len() >= 6 && number.bytes().all(|it| it.is_ascii_digit());
            let end = is_number.then(|| part(word.end, b':', 34))??;
            return (end - word.end <= 37).then_some(word.end + 1..end);
        }
    };
    Some(word.start..end)
}

/// The password of an address whose authority starts at `from`.
pub(super) fn url_password(text: &str, from: usize) -> Option<Range<usize>> {
    let end = run_end(text, from, |byte| !b"/?#".contains(&byte) && !byte.is_ascii_whitespace());
    let (user, rest) = text[from..end].split_once(':')?;
    let password = inert_start(rest).rsplit_once('@')?.0;
    let start = from + user.len() + 1;
    (!password.is_empty() && !user.contains(['\'', '"', ';', '&', '|']))
        .then_some(start..start + password.len())
}

/// Where the body of a private key starts, if `from` is just after the `BEGIN` of its first line.
pub(super) fn key_body_start(text: &str, from: usize) -> Option<usize> {
    let label = text.as_bytes()[from..].iter().take(40);
    let end = from + label.take_while(|it| it.is_ascii_alphanumeric() || **it == b' ').count();
    (text[from..end].contains("PRIVATE KEY") && text[end..].starts_with("-----")).then_some(end + 5)
}

/// Adds the key material in `body` to `secrets`. Anything else between the two marker lines could
/// be a command, and stays. With no closing line, the key ends at the first such word.
pub(super) fn key_material(
    text: &str,
    body: Range<usize>,
    is_closed: bool,
    secrets: &mut Vec<Range<usize>>,
) -> usize {
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    let text = &text[..body.end];
    let mut at = body.start;
    let mut follows_material = false;
    loop {
        let mut start = run_end(text, at, |byte| !is_base64(byte));
        if start == text.len() {
            return start;
        }
        let end = run_end(text, start, is_base64);
        let before = text.as_bytes()[start - 1];
        // The letter of an escaped line break, the mark of a diff and the root of a path stay.
        start += usize::from(before == b'\\');
        start = run_end(text, start, |byte| b"+/".contains(&byte)).min(end);
        let run = &text[start..end];
        let capitals = run.bytes().filter(u8::is_ascii_uppercase).count();
        let is_line =
            run.len() >= 16 && capitals * 5 >= run.len() || run.len() >= 40 && !run.contains('/');
        let is_tail =
            follows_material && (capitals > 0 && !run.contains('/') || run.ends_with('='));
        if before != b'$' && (is_line || is_tail && run.len().is_multiple_of(4)) {
            secrets.push(start..end);
        } else if !is_closed && !run.is_empty() {
            return start;
        }
        follows_material = is_line || follows_material && run.is_empty();
        at = end;
    }
}
