//! The `[telegram]` table.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de};
use url::Url;

use crate::approval::Millis;

/// The `[telegram]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TelegramConfig {
    /// Where the Bot API is, with no slash at the end.
    #[serde(deserialize_with = "api_url")]
    pub api_url: String,
    /// The proxy to reach it through.
    #[serde(deserialize_with = "proxy")]
    pub proxy: Option<Url>,
    /// Certificates to trust besides the system's. The path is absolute, or begins with `~`.
    #[serde(deserialize_with = "ca_file")]
    pub ca_file: Option<PathBuf>,
    /// Whether the text that a file tool would write leaves the machine.
    pub send_diffs: bool,
    /// How long a terminal has a request to itself before the owner gets it too.
    #[serde(deserialize_with = "super::span")]
    pub owner_after: Millis,
}

impl Default for TelegramConfig {
    fn default() -> Self {
        Self {
            api_url: "https://api.telegram.org".to_owned(),
            proxy: None,
            ca_file: None,
            send_diffs: false,
            owner_after: Millis::seconds(30),
        }
    }
}

pub(super) fn api_url<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let is_base = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none()
    };
    let url = Url::parse(&String::deserialize(from)?).ok().filter(is_base);
    url.map(|url| url.as_str().trim_end_matches('/').to_owned()).ok_or_else(|| {
        de::Error::custom(r#"write the address of a Bot API, such as "https://api.telegram.org""#)
    })
}

impl TelegramConfig {
    /// Reads a proxy's address. As for curl, one with no scheme is an HTTP proxy's.
    pub(crate) fn parse_proxy(text: &str) -> Result<Url, &'static str> {
        let scheme = if text.contains("://") { "" } else { "http://" };
        let is_proxy = |url: &Url| {
            matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h") && url.has_host()
        };
        (Url::parse(&format!("{scheme}{}", text.trim())).ok().filter(is_proxy)).ok_or(
            r#"write a proxy's address, such as "http://proxy:3128" or "socks5h://localhost:1080""#,
        )
    }
}

pub(super) fn proxy<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Url>, D::Error> {
    TelegramConfig::parse_proxy(&String::deserialize(from)?).map(Some).map_err(de::Error::custom)
}

pub(super) fn ca_file<'de, D: Deserializer<'de>>(from: D) -> Result<Option<PathBuf>, D::Error> {
    match PathBuf::deserialize(from)? {
        path if path.is_absolute() || path.starts_with("~") => Ok(Some(path)),
        _ => Err(de::Error::custom("write the file's whole path, from / or ~")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_is_checked_and_reads_the_same_however_it_is_typed() {
        let parse = |url| toml::from_str::<TelegramConfig>(&format!("api_url = {url:?}"));
        for url in ["http://localhost:81", "http://localhost:81/", " HTTP://LocalHost:81 "] {
            assert_eq!(parse(url).unwrap().api_url, "http://localhost:81");
        }
        for url in ["", "localhost:81", "ftp://localhost", "http://localhost/?a"] {
            assert!(parse(url).unwrap_err().to_string().contains("the address of a Bot API"));
        }
    }

    #[test]
    fn a_proxy_reads_the_same_however_it_is_typed_or_is_refused() {
        let parse = |text| TelegramConfig::parse_proxy(text).map(String::from);
        for text in ["http://proxy:3128", " HTTP://Proxy:3128/ ", "proxy:3128"] {
            assert_eq!(parse(text).as_deref(), Ok("http://proxy:3128/"));
        }
        for text in ["", "socks://proxy:1080", "ftp://proxy", "socks5://"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
