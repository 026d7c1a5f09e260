//! Lets `myclaw mcp` take over the grant that a hook has just got for the same call, so that a
//! server behind both costs one card.
//!
//! The file only says which request is meant. The daemon honours it only if it is granted, recent
//! and has the arguments that the proxy is about to send on.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::approval::ProcessId;
use crate::home::Home;
use crate::platform::Process;
use crate::protocol::ApprovalRequest;

#[derive(Serialize, Deserialize)]
struct Offer {
    /// The agent host, which starts the proxy too.
    host: ProcessId,
    /// Its name for the tool, which ends in the server's name for it.
    tool: String,
    /// Without its arguments, which can hold secrets.
    request: ApprovalRequest,
}

fn path(home: &Home, arguments: &Value) -> PathBuf {
    let mut arguments = arguments.clone();
    arguments.sort_all_objects();
    let name = blake3::hash(arguments.to_string().as_bytes());
    home.state_dir().join(format!("sessions/mcp-{:.32}", name.to_hex()))
}

fn ancestors() -> impl Iterator<Item = Process> {
    Process::of(std::process::id()).into_iter().flat_map(Process::lineage).skip(1)
}

/// Offers a granted request to the proxy, if there is one. Without that, it asks again.
pub(super) fn offer(home: &Home, tool: &str, arguments: &Value, mut request: ApprovalRequest) {
    let Some(host) = ancestors().find(|process| !process.name.ends_with("sh")) else { return };
    request.args.clear();
    let offer = Offer { host: host.id(), tool: tool.to_owned(), request };
    let _ = serde_json::to_vec(&offer).map(|json| fs::write(path(home, arguments), json));
}

/// Takes the offer back once the call has ended.
pub(super) fn retract(home: &Home, arguments: &Value) {
    let _ = fs::remove_file(path(home, arguments));
}

/// The request that a hook of this proxy's host made for the call, less its arguments. Only one
/// caller gets it.
pub(super) fn take(home: &Home, tool: &str, arguments: &Value) -> Option<ApprovalRequest> {
    let path = path(home, arguments);
    let offer: Offer = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
    // Hosts put `_` in place of what a model's tool names cannot hold.
    let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let is_same = plain(&offer.tool).ends_with(&format!("__{}", plain(tool)))
        && ancestors().any(|process| process.id() == offer.host);
    (is_same && fs::remove_file(path).is_ok()).then_some(offer.request)
}
