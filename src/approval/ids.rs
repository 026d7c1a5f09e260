//! Identities: of requests, traces, batches, senders and processes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use uuid::Uuid;

/// The position of a record in the ledger, from 0.
pub type Seq = u64;

macro_rules! uuid_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub Uuid);

        impl $name {
            /// The first eight digits, which is how people see and type an id.
            pub fn short(self) -> String {
                format!("{:08x}", self.0.as_fields().0)
            }

            /// Whether `prefix` is the start of this id, in any letter case. An empty one is not.
            pub fn starts_with(self, prefix: &str) -> bool {
                let mut buffer = Uuid::encode_buffer();
                let text = self.0.hyphenated().encode_lower(&mut buffer);
                !prefix.is_empty()
                    && text.get(..prefix.len()).is_some_and(|head| head.eq_ignore_ascii_case(prefix))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

uuid_id! {
    /// Names one request.
    RequestId
}
uuid_id! {
    /// Names the requests that belong to one piece of work, which are undone together.
    TraceId
}
uuid_id! {
    /// Names one batch.
    BatchId
}

/// Who asks or answers, such as `cli:ada` or `telegram:@ada`. Escape it before showing it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Sender(SmolStr);

impl Sender {
    /// The sender with this name.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self(SmolStr::new(name))
    }

    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Sender {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl fmt::Display for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A process. The start time tells it from a later one with the same pid.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    /// The process id.
    pub pid: u32,
    /// When it started, in clock ticks since boot.
    pub started: u64,
}

/// A keyed digest of what a request asked for, taken before secrets are masked. It tells a retry
/// from another request under the same id, and gives nothing away to a reader without the key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(pub Uuid);
