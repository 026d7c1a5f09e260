//! Secrets in an address, before its host and in the path of a webhook. Its query is read as any
//! names and values are.

use std::ops::Range;

use super::looks::{could_be_secret, is_generated, is_wordy};
use super::names::Secrecy;
use super::scan::Scan;
use super::value::Value;
use super::{Reading, is_word, run_end};

/// In a host's name or a path, these show that whoever knows the address can post to it.
const HOOK_WORDS: [&str; 5] = ["hook", "hooks", "webhook", "webhooks", "ifttt"];

impl Scan<'_> {
    /// Finds the secrets of the address whose scheme is at `scheme`.
    pub(super) fn address(&mut self, scheme: Range<usize>) {
        let text = self.text;
        let value = self.value_at(scheme.end, scheme.end + 3);
        if value.is_quoted() {
            return;
        }
        let (start, address) = (value.span.start, &text[value.span.clone()]);
        let mut host = 0;
        if let Some(at) = address.contains('@').then(|| user_end(address)).flatten() {
            let (user, _) = address[..at].split_once(':').unwrap_or((&address[..at], ""));
            if is_generated(user) && could_be_secret(user, Secrecy::Maybe) {
                self.add(start..start + user.len(), value.likely_reading());
            }
            let password = (start + user.len() + 1).min(start + at)..start + at;
            self.take(Value::within(password, &value), Secrecy::Sure);
            host = at;
        }
        let (mut at, mut is_hook) = (host, false);
        // An address within this one has its own turn.
        let address =
            &address[..address[host..].find("://").map_or(address.len(), |end| host + end)];
        while at < address.len() && !address[at..].starts_with(['?', '#']) {
            let end = run_end(address, at, is_word);
            let word = &address[at..end];
            if is_hook && is_generated(word) && address[..at].ends_with('/') {
                self.add(start + at..start + end, Reading::Literal);
            }
            is_hook |= HOOK_WORDS.contains(&word);
            at = address.ceil_char_boundary(end.max(at + 1));
        }
    }
}

/// Where the `@` is that ends the user and password of `address`, which lacks its scheme.
///
/// People write `/`, `?` and `#` into passwords, though to a client those end the host's name. So
/// what comes before one of them stays visible if it could be a host.
fn user_end(address: &str) -> Option<usize> {
    let authority = &address[..address.find(['/', '?', '#']).unwrap_or(address.len())];
    let (user, _) = address.split_once([':', '@'])?;
    let is_user = !user.contains(['/', '?', '#', '\'', '"', ';', '&', '|', '[']);
    let last =
        address.rmatch_indices('@').map(|(at, _)| at).find(|at| starts_host(&address[at + 1..]));
    let (sign, host) = match authority.rsplit_once('@') {
        Some((before, host)) => (Some(before.len()), host),
        None => (None, authority),
    };
    let (name, port) = host.split_once(':').unwrap_or((host, ""));
    let is_host = name.bytes().all(|byte| is_word(byte) || byte == b'.')
        && port.bytes().all(|byte| byte.is_ascii_digit())
        && (name.contains('.') && name.len() >= 4
            || name == "localhost"
            || name.len() >= 8 && name.bytes().all(|byte| byte.is_ascii_digit())
            || last.is_none_or(|last| last < authority.len() || is_wordy(&address[..last])));
    (if is_host { sign } else { last }).filter(|_| is_user)
}

fn starts_host(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphanumeric() || "[$/{".contains(c))
}
