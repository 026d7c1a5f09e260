//! Keyed digests of requests and scripts.
//!
//! They are taken before secrets are masked, and some stay in the chain when details are erased.
//! Without the key, a reader of the ledger cannot use them to test a guess.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use uuid::Uuid;

use crate::approval::{Fingerprint, RequestId};
use crate::home::Home;
use crate::platform::files::{open_regular, stamp};
use crate::protocol::{ApprovalRequest, Call};

/// A larger file is a built program. Hashing it at each grant would be felt, so its identity and
/// the kernel's time of its last change stand for the rest of it.
const HASHED_BYTES_MAX: u64 = 16 << 20;

pub(super) struct Key([u8; 32]);

impl Key {
    /// The home's key, made if there is none. Losing it only turns retries into errors.
    pub(super) fn load(home: &Home) -> io::Result<Self> {
        let path = home.keys().join("fingerprint");
        if let Some(bytes) = fs::read(&path).ok().and_then(|bytes| bytes.try_into().ok()) {
            return Ok(Self(bytes));
        }
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(io::Error::other)?;
        let mut file = File::create(&path)?;
        file.write_all(&bytes)?;
        file.sync_all()?;
        File::open(home.keys())?.sync_all()?;
        Ok(Self(bytes))
    }

    /// What `request` asks for, apart from when and how its client waits.
    pub(super) fn of_request(&self, request: &ApprovalRequest) -> serde_json::Result<Fingerprint> {
        let mut content = ApprovalRequest {
            notify: false,
            requested_at: None,
            subagent: None,
            timeout_at: None,
            turn_label: None,
            unattended_ms: None,
            ..request.clone()
        };
        content.args.sort_keys();
        content.args.values_mut().for_each(serde_json::Value::sort_all_objects);
        self.of_json(&content)
    }

    /// The same for a raw call. Its judgement is no part of it, since the disk can change.
    pub(super) fn of_call(&self, call: &Call) -> serde_json::Result<Fingerprint> {
        let mut content = Call {
            notify: false,
            subagent: None,
            timeout_at: None,
            turn_label: None,
            unattended_ms: None,
            ..call.clone()
        };
        content.places.variables.clear();
        content.args.sort_all_objects();
        self.of_json(&content)
    }

    fn of_json(&self, content: &impl serde::Serialize) -> serde_json::Result<Fingerprint> {
        Ok(finish(blake3::Hasher::new_keyed(&self.0).update(&serde_json::to_vec(content)?)))
    }

    /// The token that lets an executor run `command` under this request. Nothing has to be kept
    /// for it, so it outlives a restart.
    pub(super) fn token(&self, request_id: RequestId, command: &str) -> String {
        let mut hasher = blake3::Hasher::new_keyed(&blake3::derive_key("myclaw token", &self.0));
        let seal = finish(hasher.update(request_id.0.as_bytes()).update(command.as_bytes()));
        format!("{}{}", request_id.0.simple(), seal.0.simple())
    }

    /// The request that `token` was issued for, if that was for `command`.
    pub(super) fn redeem(&self, token: &str, command: &str) -> Option<RequestId> {
        let request_id = token.get(..32)?.parse().ok()?;
        // Comparing digests takes the same time however much of a guess is right.
        let issued = blake3::hash(self.token(request_id, command).as_bytes());
        (issued == blake3::hash(token.as_bytes())).then_some(request_id)
    }

    /// The content of the file at `path`, or `None` if no file is there that can be read.
    pub(super) fn of_file(&self, path: &Path) -> Option<Fingerprint> {
        let file = open_regular(path).ok()?;
        let found = file.metadata().ok()?;
        let mut hasher = blake3::Hasher::new_keyed(&self.0);
        if found.len() > HASHED_BYTES_MAX {
            hasher.update(format!("{:?}", stamp(&found)).as_bytes());
        }
        Some(finish(hasher.update_reader(file.take(HASHED_BYTES_MAX)).ok()?))
    }
}

fn finish(hasher: &blake3::Hasher) -> Fingerprint {
    let mut bytes = [0; 16];
    hasher.finalize_xof().fill(&mut bytes);
    Fingerprint(Uuid::from_bytes(bytes))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Ledgers hold fingerprints that were made this way, and a retry has to match them.
    #[test]
    fn a_fingerprint_is_of_the_sorted_json_without_how_the_client_waits() {
        let id = Uuid::from_u128(1);
        let mut asked = json!({
            "request_id": id, "trace_id": id, "sender": "cli:ada", "channel": "cli",
            "tool_name": "tool", "args": { "z": [{ "b": 1, "a": 2 }], "y": null },
            "effect_class": "a:b", "summary": "work", "reversibility": "reversible", "risk": "high",
            "cwd": "/a", "targets": ["b"], "extra_classes": ["c:d"], "deletes": ["c"],
            "protect": ["d"], "project": "/", "no_batch": "why", "executor_reverses": true,
            "host": "claude", "changes": [{ "path": "e", "change": "write" }],
            "confinement": "kernel", "shell": "zsh", "unconfined": true, "wants_token": true,
            "held_by": id, "opens_batch_ms": 1, "session": "one", "host_asks_too": true,
        });
        let mut sorted = asked.clone();
        sorted.sort_all_objects();
        let expected =
            finish(blake3::Hasher::new_keyed(&[7; 32]).update(sorted.to_string().as_bytes()));
        let waiting = json!({
            "notify": true, "requested_at": "2026-01-01T00:00:00Z", "subagent": "helper",
            "timeout_at": "2026-01-01T00:01:00Z", "turn_label": "Fix it", "unattended_ms": 5,
        });
        asked.as_object_mut().unwrap().extend(waiting.as_object().unwrap().clone());
        let request = serde_json::from_value(asked).unwrap();
        assert_eq!(Key([7; 32]).of_request(&request).unwrap(), expected);
    }
}
