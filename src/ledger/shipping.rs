//! How shipping to a team's server last went. The shipper leaves word of it in the state folder,
//! for `status` and `doctor`.

use std::fmt;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::approval::Timestamp;
use crate::home::Home;
use crate::text::count;
use crate::words;

words! {
    /// Why the latest round shipped nothing.
    Trouble {
        /// The server did not answer, which may pass by itself.
        Unreachable = "unreachable",
        /// The log does not extend the server's copy.
        Refused = "refused",
        /// Somebody has to mend something, such as a password.
        Failed = "failed",
    }
}

/// The result of the latest round.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shipping {
    /// The host and the database.
    pub server: String,
    /// When the server last had all that was signed.
    pub shipped_at: Option<Timestamp>,
    /// How many records that were.
    pub records: u64,
    /// What has gone wrong since.
    pub trouble: Option<Trouble>,
    /// That in words.
    pub message: Option<String>,
}

impl Shipping {
    /// The file with the password of this machine's role.
    pub fn password_path(home: &Home) -> PathBuf {
        home.keys().join("ship-password")
    }

    fn path(home: &Home) -> PathBuf {
        home.state_dir().join("ship.json")
    }

    fn read(home: &Home) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(Self::path(home)).ok()?).ok()
    }

    /// What there is to show. A home that does not ship, and never did, has nothing.
    pub(crate) fn of(home: &Home, is_configured: bool) -> Option<Self> {
        let mut found = Self::read(home).or_else(|| is_configured.then(Self::default))?;
        if let Some(message) = found.message.as_mut().filter(|_| !is_configured) {
            let path = Self::path(home);
            *message += &format!("\nIf this machine no longer ships, delete {}", path.display());
        }
        Some(found)
    }

    /// Leaves word of a round: how many records the server has, or the trouble. Shipping does not
    /// depend on it, so it goes on if this cannot be written.
    pub fn note(home: &Home, server: &str, outcome: Result<u64, (Trouble, String)>) {
        let earlier = Self::read(home).filter(|earlier| earlier.server == server);
        let earlier = earlier.unwrap_or(Self { server: server.to_owned(), ..Self::default() });
        let latest = match outcome {
            Ok(records) => {
                let shipped_at = Some(chrono::Utc::now().into());
                Self { shipped_at, records, trouble: None, message: None, ..earlier }
            }
            // An outage must not hide a refusal.
            Err((Trouble::Unreachable, _)) if earlier.trouble == Some(Trouble::Refused) => return,
            Err((trouble, text)) => Self { trouble: Some(trouble), message: Some(text), ..earlier },
        };
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::with_prefix_in("ship.", home.state_dir())?;
            file.write_all(&serde_json::to_vec(&latest)?)?;
            file.persist(Self::path(home)).map(drop).map_err(|failure| failure.error)
        };
        let _ = write();
    }
}

impl fmt::Display for Shipping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.shipped_at {
            Some(at) => {
                let age = Timestamp::from(chrono::Utc::now()).since(at);
                write!(f, "{} had {}, {age} ago", self.server, count(self.records, "record"))?;
            }
            None => f.write_str("nothing has been shipped yet")?,
        }
        self.message.as_ref().map_or(Ok(()), |message| write!(f, "\n{message}"))
    }
}
