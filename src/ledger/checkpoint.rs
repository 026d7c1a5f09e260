//! C2SP signed checkpoints, and the keys that check them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use signed_note::{Note, StandardVerifier, VerifierList};

use super::{Hash, LedgerError, files};
use crate::home::Home;
use crate::text::escape;

/// The text of the latest checkpoint in `home`, if there is one.
pub fn latest_checkpoint(home: &Home) -> Result<Option<String>, LedgerError> {
    files::read_text(&home.checkpoint())
}

/// A tree head with its signatures, which have not been checked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkpoint {
    /// The ledger that it speaks of.
    pub origin: String,
    /// How many records it covers.
    pub size: u64,
    /// The RFC 6962 root over their hashes.
    pub root: Hash,
    note: String,
}

impl Checkpoint {
    /// Reads a checkpoint, also one whose line ends and blank lines were changed by a message or
    /// an editor: they carry no meaning, and the signature still covers every word.
    pub fn parse(text: &str) -> Option<Self> {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let (signatures, head): (Vec<_>, Vec<_>) =
            lines.filter(|line| !line.is_empty()).partition(|line| line.starts_with("\u{2014} "));
        let note = format!("{}\n\n{}\n", head.join("\n"), signatures.join("\n"));
        let parsed = Note::from_bytes(note.as_bytes()).ok()?;
        let head = tlog_tiles::Checkpoint::from_bytes(parsed.text()).ok()?;
        let origin = head.origin().to_owned();
        Some(Self { origin, size: head.size(), root: head.hash().0, note })
    }

    /// Whether it bears a valid signature by `key`.
    pub fn is_signed_by(&self, key: &VerifierKey) -> bool {
        let verifiers = VerifierList::new(vec![Box::new(key.verifier.clone())]);
        key.origin() == self.origin
            && Note::from_bytes(self.note.as_bytes())
                .is_ok_and(|note| note.verify(&verifiers).is_ok())
    }
}

/// The signed note, which ends with a new line.
impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.note)
    }
}

/// The public half of a ledger's signing key.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct VerifierKey {
    text: String,
    verifier: StandardVerifier,
}

impl VerifierKey {
    /// The ledger that it belongs to.
    pub fn origin(&self) -> &str {
        signed_note::Verifier::name(&self.verifier)
    }
}

impl FromStr for VerifierKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const HINT: &str =
            "not a verifier key: give the whole line that `myclaw-ledger key` prints";
        let text = text.trim_start_matches('\u{feff}').trim();
        let verifier = StandardVerifier::new(text).map_err(|_| HINT)?;
        // The key's id is hexadecimal, so its letter case makes no other key.
        let parts: Vec<_> = text.splitn(3, '+').collect();
        Ok(Self { text: [parts[0], &parts[1].to_lowercase(), parts[2]].join("+"), verifier })
    }
}

impl TryFrom<String> for VerifierKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<VerifierKey> for String {
    fn from(key: VerifierKey) -> Self {
        key.text
    }
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl PartialEq for VerifierKey {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

/// Why a log does not extend a checkpoint. The wording follows "the checkpoint".
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    /// The log never had this origin.
    #[error("belongs to another ledger, {}", escape(.0))]
    Origin(String),
    /// The key that the log gives for its origin did not sign it.
    #[error("is not signed by the ledger's key")]
    Signature,
    /// The log is shorter.
    #[error("covers {signed} records and the log has only {present}: its end is lost or cut off")]
    Longer {
        /// The size of the checkpoint.
        signed: u64,
        /// How many records of its origin the log has.
        present: u64,
    },
    /// The log's first records give another root.
    #[error("was signed for other records than the log's first {0}: history was rewritten")]
    Root(u64),
}
