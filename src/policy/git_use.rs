//! What git uses the person's keys for: an address to fetch from or push to, and a key to sign with.
//!
//! The policy expects these from a command's text, and the executor sees them as they happen. Both
//! spell them here, so that what a card showed is recognised.

use std::fmt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use super::Policy;
use crate::approval::EffectClass;

const ADDRESS_BYTES_MAX: usize = 2048;
const SSH_PORT: u16 = 22;
const DAEMON_PORT: u16 = 9418;

/// One use, with the address or key as a card spells it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum GitUse {
    /// Reads the repository at an address.
    Fetch(String),
    /// Changes it.
    Push(String),
    /// Signs a commit, a tag or a push certificate with a key.
    Sign(String),
}

impl GitUse {
    /// Signing with `key`: a name, a file, or a whole public key, which goes by its fingerprint.
    pub(crate) fn signing_with(key: &str) -> Self {
        let mut words = key.trim_start_matches("key::").split_whitespace();
        let blob = words.next().zip(words.next()).and_then(|(kind, blob)| {
            // An ssh key's bytes start with the length and the name of its kind.
            let blob = STANDARD.decode(blob).ok()?;
            blob.get(4..)?.starts_with(kind.as_bytes()).then_some(blob)
        });
        Self::Sign(match blob {
            Some(blob) => format!("SHA256:{}", STANDARD_NO_PAD.encode(Sha256::digest(blob))),
            None => key.to_owned(),
        })
    }

    /// The verb of its class.
    pub(crate) fn verb(&self) -> &'static str {
        match self {
            Self::Fetch(_) => "git_fetch",
            Self::Push(_) => "git_push",
            Self::Sign(_) => "git_sign",
        }
    }

    /// Its class, which covers this one address or key.
    pub(crate) fn class(&self) -> EffectClass {
        let (Self::Fetch(scope) | Self::Push(scope) | Self::Sign(scope)) = self;
        EffectClass::new(format!("{}:{scope}", self.verb()))
    }
}

impl fmt::Display for GitUse {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fetch(address) => write!(formatter, "fetch from {address}"),
            Self::Push(address) => write!(formatter, "push to {address}"),
            Self::Sign(key) => write!(formatter, "sign with the key {key}"),
        }
    }
}

impl Policy {
    /// Whether some sender's commands may have made what is at a resolved path, with no card and no
    /// guard. Nothing there has a say in what runs with the person's keys.
    pub(crate) fn may_be_anyones_scratch(&self, path: &Path) -> bool {
        let is_shared = |entry: &Path| {
            self.temporary_folders().iter().any(|folder| entry.parent() == Some(folder))
                && !self.holds_home(entry)
        };
        path.ancestors().any(is_shared) || path.starts_with(self.forbidden.caches())
    }
}

/// Where a repository is. No part of it can be taken for an option. It is shown without a password.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum GitAddress {
    /// Reached through ssh.
    Ssh {
        /// Who logs in, unless ssh's settings choose.
        user: Option<String>,
        /// Its host and path.
        at: Remote,
    },
    /// Reached through `http://` or `https://`.
    Web(Url),
    /// Reached through `git://`.
    Daemon(Remote),
    /// A folder of this machine.
    Local(PathBuf),
}

/// A path on a host.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Remote {
    /// An IPv6 address has its brackets.
    pub host: String,
    /// The port, if the address gives one.
    pub port: Option<u16>,
    /// As the server is told it.
    pub path: String,
}

impl GitAddress {
    /// Reads an address as git does. `None` for other transports, and for odd spellings.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if text.len() > ADDRESS_BYTES_MAX || text.contains(char::is_control) {
            return None;
        }
        let Some((scheme, rest)) = text.split_once("://") else {
            return match text.split_once(':').filter(|(before, _)| !before.contains('/')) {
                Some(_) => Self::parse_short(text),
                None => Some(Self::Local(text.into())),
            };
        };
        if matches!(scheme, "http" | "https") {
            let url = Url::parse(text).ok();
            return url.filter(|url| url.query().or(url.fragment()).is_none()).map(Self::Web);
        }
        let rest = percent_encoding::percent_decode_str(rest).decode_utf8().ok()?;
        let (server, path) = rest.split_at(rest.find('/')?);
        let from_home = path.strip_prefix('/').filter(|inner| inner.starts_with('~'));
        match scheme {
            "ssh" | "git+ssh" | "ssh+git" => Self::ssh(server, from_home.unwrap_or(path)),
            "git" => Remote::new(server, from_home.unwrap_or(path)).map(Self::Daemon),
            "file" if server.is_empty() => Some(Self::Local(path.into())),
            _ => None,
        }
    }

    /// `user@host:path`, `user@[::1]:path` or `[user@host:port]:path`.
    fn parse_short(text: &str) -> Option<Self> {
        match text.split_once("]:") {
            Some((server, path)) if !server.contains('/') => {
                let whole = server.strip_prefix('[').and_then(|inner| Self::ssh(inner, path));
                whole.or_else(|| Self::ssh(&format!("{server}]"), path))
            }
            // `NAME::ADDRESS` is for a transport of that name.
            _ => text
                .split_once(':')
                .filter(|(_, path)| !path.starts_with(':'))
                .and_then(|(server, path)| Self::ssh(server, path)),
        }
    }

    /// `server` is `user@host:port`, in which only the host is needed.
    pub(crate) fn ssh(server: &str, path: &str) -> Option<Self> {
        let (user, server) = match server.rsplit_once('@') {
            Some((user, server)) => (Some(Some(user).filter(|user| is_name(user, "@+"))?), server),
            None => (None, server),
        };
        Some(Self::Ssh { user: user.map(str::to_owned), at: Remote::new(server, path)? })
    }

    /// The host and port that it leads to, as far as the address says.
    pub(crate) fn server(&self) -> Option<(&str, u16)> {
        match self {
            Self::Ssh { at, .. } => Some((&at.host, at.port.unwrap_or(SSH_PORT))),
            Self::Daemon(at) => Some((&at.host, at.port.unwrap_or(DAEMON_PORT))),
            Self::Web(url) => url.host_str().zip(url.port_or_known_default()),
            Self::Local(_) => None,
        }
    }
}

impl Remote {
    /// `server` is `host` or `host:port`.
    pub(crate) fn new(server: &str, path: &str) -> Option<Self> {
        let (host, port) = match server.rsplit_once(':').filter(|_| !server.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (server, None),
        };
        let in_brackets = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let is_host = in_brackets
            .map_or_else(|| is_name(host, ""), |ip| ip.parse::<std::net::Ipv6Addr>().is_ok());
        let is_path =
            !path.is_empty() && !path.starts_with('-') && !path.contains(char::is_control);
        (is_host && is_path).then(|| Self { host: host.to_owned(), port, path: path.to_owned() })
    }

    fn server(&self) -> String {
        self.port.map_or_else(|| self.host.clone(), |port| format!("{}:{port}", self.host))
    }

    /// The path as the end of a URL.
    fn url_path(&self) -> String {
        let slash = if self.path.starts_with('/') { "" } else { "/" };
        format!("{slash}{}", self.path.replace('%', "%25"))
    }
}

/// Whether ssh can put `text` into a `ProxyCommand` with no harm.
fn is_name(text: &str, more: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c) || more.contains(c);
    !text.is_empty() && !text.starts_with('-') && text.chars().all(is_plain)
}

impl fmt::Display for GitAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ssh { user, at } => {
                let user = user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
                let (server, path) = (at.server(), &at.path);
                match (path.starts_with('/'), at.port) {
                    (true, _) => write!(formatter, "ssh://{user}{server}{}", at.url_path()),
                    (false, None) => write!(formatter, "{user}{server}:{path}"),
                    (false, Some(_)) => write!(formatter, "[{user}{server}]:{path}"),
                }
            }
            Self::Web(url) => {
                let origin = url.origin().ascii_serialization();
                write!(formatter, "{origin}{}", url.path().trim_end_matches('/'))
            }
            Self::Daemon(at) => write!(formatter, "git://{}{}", at.server(), at.url_path()),
            Self::Local(path) => write!(formatter, "{}", path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_one_spelling_that_reads_back_the_same() {
        for (given, shown) in [
            ("git@example.org:a/b.git", "git@example.org:a/b.git"),
            ("git+ssh://git@example.org/a/b", "ssh://git@example.org/a/b"),
            ("example.org:/srv/100%", "ssh://example.org/srv/100%25"),
            ("ssh://example.org:2222/~ada/b", "[example.org:2222]:~ada/b"),
            ("ada@[::1]:b", "ada@[::1]:b"),
            ("[::1]:b", "[::1]:b"),
            ("https://ada:made-up@Example.org:443/a/../b.git/", "https://example.org/b.git"),
            ("git://example.org/a", "git://example.org/a"),
            ("file:///srv/a", "/srv/a"),
            ("./a:b", "./a:b"),
        ] {
            for text in [given, shown] {
                assert_eq!(GitAddress::parse(text).unwrap().to_string(), shown, "{text}");
            }
        }
    }

    #[test]
    fn nothing_that_could_be_an_option_or_a_command_is_an_address() {
        for text in [
            "-oProxyCommand=x:a",
            "-l@host:a",
            "host:--help",
            "ssh://`id`/a",
            "ssh://a%20b/c",
            "ssh://host/a%0Ab",
            "$(id)@host:a",
            "ext::sh -c x",
            "ftp://host/a",
            "https://host/a?b",
        ] {
            assert_eq!(GitAddress::parse(text), None, "{text}");
        }
    }
}
