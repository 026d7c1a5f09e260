//! Which names of variables, keys and options stand for a secret.

use super::is_listed;

/// How surely a name stands for a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Secrecy {
    /// It is about a secret, as `PASSWORD_PROD` and `PASSWORD_LENGTH` both are.
    Hinted,
    /// It has other meanings too, as `token` has in a parser.
    Maybe,
    /// Whatever it holds is a secret.
    Sure,
}

/// Only the end of a name counts: `PASSWORD_FILE` and `TOKEN_COMMAND` say what a command does.
#[rustfmt::skip]
const SURE_ENDINGS: &[&str] = &[
    "password", "passwd", "passphrase", "secret", "apikey", "accesskey", "secretkey", "privatekey",
    "signingkey", "encryptionkey", "masterkey", "accountkey", "licensekey", "secretkeybase",
    "accesstoken", "authtoken", "apitoken", "refreshtoken", "sessiontoken", "bottoken",
    "privatetoken", "bearertoken", "securitytoken", "authkey", "subscriptionkey", "sharedkey",
    "clientkeydata", "secretstring", "storepass", "keypass", "requirepass", "masterauth", "sshpass",
];

/// These count only as the whole last part of a name, which `bypass` and `GIT_ASKPASS` lack.
#[rustfmt::skip]
const MAYBE_PARTS: &[&str] = &[
    "pass", "pwd", "pw", "psk", "auth", "authorization", "credential", "credentials", "creds",
    "cookie", "bearer", "jwt", "pat", "salt",
];

/// In the query of an address, these name a secret too.
const QUERY_NAMES: &str = "key sig signature hmac code appid session sessionid sid";

/// Whether `name` stands for a secret, in any letter case and with any separators.
pub(super) fn secrecy(name: &str) -> Option<Secrecy> {
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    // Most names are told from every ending by their last letter.
    let last = name.as_bytes().last()?.to_ascii_lowercase();
    let is_ending =
        |ending: &&str| ending.as_bytes().last() == Some(&last) && ends_with(name, ending);
    if SURE_ENDINGS.iter().any(is_ending) {
        return Some(Secrecy::Sure);
    }
    let part = last_part(name);
    let is_part = MAYBE_PARTS.iter().any(|listed| listed.eq_ignore_ascii_case(part));
    // `STRIPE_KEY` and the header `X-Goog-Key`, but not `sort_key`.
    let is_key = part == "KEY" && name.len() > part.len() || name.ends_with("-Key");
    (ends_with(name, "token") || is_key || is_part && name != "PWD").then_some(Secrecy::Maybe)
}

/// Whether `name`, which does not stand for a secret, still hints at one.
pub(super) fn hinted(name: &str) -> Option<Secrecy> {
    const HINTS: [&str; 5] = ["passw", "secret", "token", "api_key", "apikey"];
    const OTHER_THINGS: &str = "command cmd file path dir id name url uri arn";
    let lower = (name.len() >= 7).then(|| name.to_ascii_lowercase())?;
    let is_hint = lower.ends_with("_key") || HINTS.iter().any(|hint| lower.contains(hint));
    (is_hint && !is_listed(&last_part(name).to_lowercase(), OTHER_THINGS))
        .then_some(Secrecy::Hinted)
}

/// Whether `name` stands for a secret where it is a parameter of an address.
pub(super) fn query_secrecy(name: &str) -> Option<Secrecy> {
    let is_secret =
        QUERY_NAMES.split(' ').any(|listed| listed.eq_ignore_ascii_case(last_part(name)));
    secrecy(name).or(is_secret.then_some(Secrecy::Maybe))
}

/// Whether `name` ends with the lower-case `ending`, in any letter case and with any separators.
pub(super) fn ends_with(name: &str, ending: &str) -> bool {
    let mut letters = name.bytes().rev().filter(|byte| !matches!(byte, b'_' | b'-' | b' ' | b'.'));
    ending
        .bytes()
        .rev()
        .all(|wanted| letters.next().is_some_and(|c| c.to_ascii_lowercase() == wanted))
}

/// `pass` of `db_pass`, and `Pass` of `dbPass`.
fn last_part(name: &str) -> &str {
    let part = name
        .bytes()
        .rposition(|byte| matches!(byte, b'_' | b'-' | b'.'))
        .map_or(name, |at| &name[at + 1..]);
    let hump = part
        .as_bytes()
        .windows(2)
        .rposition(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    hump.map_or(part, |at| &part[at + 1..])
}

/// Whether `name` is that of a header whose value has parts of its own.
pub(super) fn is_header(name: &str) -> bool {
    ends_with(name, "authorization") || ends_with(name, "cookie")
}

/// Whether `name` is spelled as environment variables are.
pub(super) fn is_shouted(name: &str) -> bool {
    !name.bytes().any(|byte| byte.is_ascii_lowercase())
}

/// Whether `word` is an option whose next argument is a secret.
pub(super) fn option_secrecy(word: &str) -> Option<Secrecy> {
    let name = word.strip_prefix('-')?.trim_start_matches('-');
    // These take no value, so the word after them is something else.
    let is_switch = name
        .split_once('-')
        .is_some_and(|(first, _)| is_listed(first, "no ask with show use prompt skip"));
    secrecy(name).filter(|_| !is_switch)
}
