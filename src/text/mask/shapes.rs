//! Secrets that are known by their own shape, with no name before them.

use std::ops::Range;

use super::looks::{is_generated, is_mixed};
use super::{is_word, run_end};

/// How the tokens of well-known services begin.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "sk-ant-", "sk-proj-", "sk_live_", "sk_test_", "sk_prod_", "rk_live_", "rk_test_", "whsec_",
    "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "gldt-", "glrt-", "glptt-",
    "glcbt-", "gloas-", "glagent-", "GR1348941", "xoxb-", "xoxp-", "xoxa-", "xoxs-", "xoxe-",
    "xoxr-", "xapp-", "AIza", "GOCSPX-", "pypi-AgE", "dop_v1_", "doo_v1_", "dor_v1_", "shpat_",
    "shpca_", "shppa_", "shpss_", "dckr_pat_", "AGE-SECRET-KEY-", "lin_api_", "sntryu_", "glsa_",
    "sq0atp-", "xkeysib-", "HRKU-", "ATATT3", "fo1_", "tskey-", "sb_secret_",
];

/// These also begin ordinary names, so a long unbroken run has to follow.
#[rustfmt::skip]
const COMMON_PREFIXES: &[&str] = &[
    "sk-", "hf_", "npm_", "gsk_", "xai-", "r8_", "pplx-", "dapi", "sgp_", "sbp_", "ntn_", "squ_",
    "sqp_", "tfp_", "api_org_", "AKCp", "EAAA", "LTAI",
];

/// The tokens that begin with these go on in base64.
#[rustfmt::skip]
const BASE64_PREFIXES: &[&str] = &[
    "ops_eyJ", "sntrys_", "glc_", "fm2_", "ABSK", "bedrock-api-key-", "eyJrIjoi",
];

/// The tokens that begin with these go on after a dot.
const DOTTED_PREFIXES: [&str; 7] = ["SG.", "ya29.", "hvs.", "hvb.", "dp.pt.", "dp.st.", "dt0c01."];

/// The shortest token of any shape.
const TOKEN_BYTES_MIN: usize = 20;

/// The token of a well-known service that the word at `span` is, or begins.
pub(super) fn token(text: &str, span: Range<usize>) -> Option<Range<usize>> {
    let word = &text[span.clone()];
    let after = |prefixes: &[&str]| prefixes.iter().find_map(|prefix| word.strip_prefix(prefix));
    let is_aws = |rest: &str| {
        rest.len() == 16
            && rest.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
    };
    let is_unbroken = |rest: &str| {
        rest.split(['-', '_']).any(|part| part.len() >= 20 || part.len() >= 12 && is_mixed(part))
    };
    let next = text.as_bytes().get(span.end);
    if word.len() >= TOKEN_BYTES_MIN || matches!(next, Some(b'+' | b'/')) {
        if after(BASE64_PREFIXES).is_some() {
            let end = run_end(text, span.end, |byte| is_word(byte) || b"+/=".contains(&byte));
            return (end - span.start >= 2 * TOKEN_BYTES_MIN).then_some(span.start..end);
        } else if after(PREFIXES).is_some_and(|rest| rest.len() >= 16)
            || after(COMMON_PREFIXES).is_some_and(is_unbroken)
            || after(&["AKIA", "ASIA"]).is_some_and(is_aws)
        {
            return Some(span);
        }
    }
    matches!(next, Some(b'.' | b':')).then(|| joined_token(text, span))?
}

/// The token with dots or a colon in it, if the word at `span` is its first part.
fn joined_token(text: &str, span: Range<usize>) -> Option<Range<usize>> {
    let part = |after: usize, joint: u8, min: usize| {
        let end = (text.as_bytes().get(after) == Some(&joint))
            .then(|| run_end(text, after + 1, is_word))?;
        (end - after > min).then_some(end)
    };
    let (head, rest) = (&text[span.clone()], &text[span.start..]);
    let end = if let Some(prefix) = DOTTED_PREFIXES.iter().find(|prefix| rest.starts_with(*prefix))
    {
        let end = part(span.start + prefix.len() - 1, b'.', 16)?;
        is_generated(&text[span.end..end]).then(|| part(end, b'.', 16).unwrap_or(end))?
    } else if head.starts_with("eyJ") {
        // A JSON web token.
        part(part(span.end, b'.', 3)?, b'.', 10)?
    } else if rest[head.len()..].starts_with(".atlasv1.") {
        // Terraform Cloud.
        part(span.end + 8, b'.', 40)?
    } else if (23..=28).contains(&head.len()) && is_generated(head) {
        // A Discord bot's token.
        part(part(span.end, b'.', 6).filter(|end| end - span.end <= 8)?, b'.', 27)?
    } else {
        // A Telegram bot's token. Its number is public.
        let number = head.strip_prefix("bot").unwrap_or(head);
        let is_number = number.len() >= 6 && number.bytes().all(|byte| byte.is_ascii_digit());
        let end = is_number.then(|| part(span.end, b':', 34))??;
        return (end - span.end <= 37).then_some(span.end + 1..end);
    };
    Some(span.start..end)
}

/// Where the body of a private key starts, if `from` is just after the `BEGIN` of its first line.
pub(super) fn key_body_start(text: &str, from: usize) -> Option<usize> {
    let label = text.as_bytes()[from..].iter().take(40);
    let end =
        from + label.take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b' ').count();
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
