//! Events about the ledger itself.

use serde::{Deserialize, Serialize};

use super::Seq;
use crate::words;

/// Something that happened to the ledger.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UpkeepEvent {
    /// The first record of every ledger.
    LedgerCreated(Identity),
    /// At start one copy was a prefix of the other, and was brought up to it.
    CopyCompleted {
        /// The copy that was behind.
        copy: Replica,
        /// How many records it lacked.
        records: u64,
        /// How many bytes at the end of the mirror were set aside.
        torn_bytes: u64,
    },
    /// Both copies were written anew from the records before this one.
    Repaired {
        /// The copy that those records came from, if any could be saved.
        from: Option<Replica>,
        /// How many records are known to be lost. There may have been more.
        lost: u64,
        /// What the ledger goes on as, if it can no longer sign as what it was.
        identity: Option<Identity>,
    },
    /// The records before this one came from a backup. The ledger goes on under a new identity.
    Restored(Identity),
    /// The details of earlier records were erased.
    Redacted {
        /// The first and last position of each run of such records, in ascending order.
        records: Vec<(Seq, Seq)>,
    },
}

/// The name under which a ledger's checkpoints are signed, and the key that checks them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The name that is unique to this ledger.
    pub origin: String,
    /// The C2SP verifier key, whose name is the origin.
    pub key: String,
}

words! {
    /// One of the ledger's two copies.
    Replica {
        Sled = "sled",
        Mirror = "mirror",
    }
}

impl UpkeepEvent {
    /// The name of this kind of event.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::LedgerCreated(_) => "ledger_created",
            Self::CopyCompleted { .. } => "copy_completed",
            Self::Repaired { .. } => "repaired",
            Self::Restored(_) => "restored",
            Self::Redacted { .. } => "redacted",
        }
    }

    /// The identity that the ledger has from this event on, if it gives it one.
    pub fn identity(&self) -> Option<&Identity> {
        match self {
            Self::LedgerCreated(identity) | Self::Restored(identity) => Some(identity),
            Self::Repaired { identity, .. } => identity.as_ref(),
            Self::CopyCompleted { .. } | Self::Redacted { .. } => None,
        }
    }
}
