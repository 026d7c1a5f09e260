//! The person's password or token for a web address, found where their own git finds it.

use anyhow::ensure;
use percent_encoding::percent_decode_str;
use url::Url;

use super::Terms;
use super::terms::run;

/// It has no `Debug`, since it holds a secret.
#[derive(Clone)]
pub(super) struct Login {
    pub user: String,
    pub password: String,
    /// All that `git credential` said, if this comes from there.
    filled: Option<Vec<u8>>,
}

impl Login {
    /// The one that an address has as `user:password`.
    pub(super) fn in_address(given: &str) -> Option<Self> {
        let (user, password) = given.split_once(':')?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Some(Self { user: decode(user), password: decode(password), filled: None })
    }

    /// The one in `~/.netrc`.
    pub(super) fn in_netrc(url: &Url) -> Option<Self> {
        let text = std::fs::read_to_string(crate::home::user_home().ok()?.join(".netrc")).ok()?;
        let words: Vec<_> = text.split_whitespace().map(|word| word.trim_matches('"')).collect();
        let start =
            words.windows(2).position(|pair| pair == ["machine", url.host_str().unwrap_or("")])?;
        let entry = || {
            words[start + 2..]
                .chunks_exact(2)
                .take_while(|pair| !matches!(pair[0], "machine" | "default"))
        };
        let value = |name| entry().find(|pair| pair[0] == name).map(|pair| pair[1].to_owned());
        Some(Self { user: value("login")?, password: value("password")?, filled: None })
    }

    /// Asks the person's credential helpers, and failing those the person.
    pub(super) fn fill(terms: &Terms, url: &Url, user: &str) -> anyhow::Result<Self> {
        let mut named = url.clone();
        let _ = named.set_username(user);
        let question = format!("url={}\n", named.as_str().trim_end_matches('/'));
        let filled = run(terms.git().args(["credential", "fill"]), question.as_bytes())?;
        ensure!(
            filled.status.success(),
            "{url} wants a login, and git's credential helpers have none: the person can fetch \
             from it once themselves, to store one"
        );
        let text = String::from_utf8_lossy(&filled.stdout).into_owned();
        let value =
            |name| text.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
        let (user, password) = (value("username=").to_owned(), value("password=").to_owned());
        Ok(Self { user, password, filled: Some(filled.stdout) })
    }

    /// Tells the helpers whether it worked, if it is theirs, so that they keep it or drop it.
    pub(super) fn report(&self, terms: &Terms, has_worked: bool) {
        if let Some(filled) = &self.filled {
            let verb = if has_worked { "approve" } else { "reject" };
            // Git itself goes on if a helper fails at this.
            let _ = run(terms.git().args(["credential", verb]), filled);
        }
    }
}
