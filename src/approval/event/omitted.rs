//! What the ledger keeps in place of the content that a request carries.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The sizes and a salted digest of arguments that were not recorded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Omitted {
    /// The length of each argument by its name: that of its text, or else of its JSON.
    pub bytes: BTreeMap<String, usize>,
    /// Random bytes, so that equal content gives different digests.
    #[serde(with = "hex")]
    pub salt: [u8; 16],
    /// BLAKE3 of the salt and then each argument's text or JSON, in the order of their names.
    #[serde(with = "hex")]
    pub digest: [u8; 32],
}

impl Omitted {
    /// What stands for `arguments`.
    pub fn of(arguments: &Map<String, Value>, salt: [u8; 16]) -> Self {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&salt);
        let mut bytes = BTreeMap::new();
        for (name, value) in arguments.iter().collect::<BTreeMap<_, _>>() {
            let before = hasher.count();
            match value {
                Value::String(text) => hasher.update(text.as_bytes()),
                other => hasher.update(other.to_string().as_bytes()),
            };
            bytes.insert(name.clone(), (hasher.count() - before) as usize);
        }
        Self { bytes, salt, digest: hasher.finalize().into() }
    }

    /// Whether these are the arguments that it stands for.
    pub fn matches(&self, arguments: &Map<String, Value>) -> bool {
        *self == Self::of(arguments, self.salt)
    }
}
