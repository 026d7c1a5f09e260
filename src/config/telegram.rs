//! The `[telegram]` table.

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
    /// Whether diffs leave the machine.
    pub send_diffs: bool,
    /// How long a terminal has a request to itself before the owner gets it too.
    #[serde(deserialize_with = "super::span")]
    pub owner_after: Millis,
}

impl Default for TelegramConfig {
    fn default() -> Self {
        Self {
            api_url: "https://api.telegram.org".to_owned(),
            send_diffs: false,
            owner_after: Millis::seconds(30),
        }
    }
}

fn api_url<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let is_base = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none()
    };
    let url = Url::parse(&String::deserialize(from)?).ok().filter(is_base);
    url.map(|url| url.as_str().trim_end_matches('/').to_owned()).ok_or_else(|| {
        de::Error::custom(r#"write the address of a Bot API, such as "https://api.telegram.org""#)
    })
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
}
