//! Which names of variables, keys and options stand for a secret.

/// How surely a name stands for a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Secrecy {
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
    "privatetoken", "bearertoken",
];

/// These count only as the whole last part of a name, which `bypass` and `GIT_ASKPASS` lack.
const MAYBE_PARTS: &[&str] =
    &["pass", "pwd", "pw", "auth", "authorization", "credential", "credentials", "cookie"];

/// Whether `name` stands for a secret, in any letter case and with any separators.
pub(super) fn secrecy(name: &str) -> Option<Secrecy> {
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    let ends_with = |ending: &str| {
        let mut letters = name.bytes().rev().filter(|byte| !b"_- ".contains(byte));
        ending.bytes().rev().all(|it| letters.next().is_some_and(|c| c.eq_ignore_ascii_case(&it)))
    };
    if SURE_ENDINGS.iter().any(|ending| ends_with(ending)) {
        return Some(Secrecy::Sure);
    }
    let part = name.rsplit(['_', '-', '.']).next().unwrap_or(name);
    let is_part = MAYBE_PARTS.iter().any(|it| it.eq_ignore_ascii_case(part));
    let is_key = part == "KEY" && name.len() > part.len();
    (ends_with("token") || is_key || is_part && !matches!(name, "PWD" | "pwd"))
        .then_some(Secrecy::Maybe)
}

/// Whether `name` is spelled as environment variables are.
pub(super) fn is_shouted(name: &str) -> bool {
    !name.bytes().any(|byte| byte.is_ascii_lowercase())
}

/// Whether `word` is an option whose next argument is a secret.
pub(super) fn option_secrecy(word: &str) -> Option<Secrecy> {
    let name = word.strip_prefix('-')?.trim_start_matches('-');
    // These take no value, so the word after them is something else.
    let is_switch = ["no-", "ask-", "with-", "show-", "use-", "prompt-", "skip-"]
        .iter()
        .any(|prefix| name.starts_with(prefix));
    secrecy(name).filter(|_| !is_switch && name.bytes().all(super::is_word))
}
