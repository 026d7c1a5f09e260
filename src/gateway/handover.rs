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
use crate::policy::{JudgedAs, Tool};
use crate::protocol::Call;

#[derive(Serialize, Deserialize)]
struct Offer {
    /// The agent host, which starts the proxy too.
    host: ProcessId,
    /// Without its arguments, which can hold secrets.
    call: Call,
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

/// Offers a granted call to the proxy, if there is one. Without that, it asks again.
pub(super) fn offer(home: &Home, arguments: &Value, call: Call) {
    let Some(host) = ancestors().find(|process| !process.name.ends_with("sh")) else { return };
    let JudgedAs::Tool(tool) = call.judged_as else { return };
    let judged_as = JudgedAs::Tool(Tool { inputs: None, ..tool });
    let offer = Offer { host: host.id(), call: Call { args: Value::Null, judged_as, ..call } };
    let _ = serde_json::to_vec(&offer).map(|json| fs::write(path(home, arguments), json));
}

/// Takes the offer back once the call has ended.
pub(super) fn retract(home: &Home, arguments: &Value) {
    let _ = fs::remove_file(path(home, arguments));
}

/// The same call as a hook of this proxy's host sent it. Only one caller gets it.
pub(super) fn take(home: &Home, tool: &str, arguments: &Value) -> Option<Call> {
    let path = path(home, arguments);
    let offer: Offer = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
    let JudgedAs::Tool(hosts_tool) = &offer.call.judged_as else { return None };
    // Hosts put `_` in place of what a model's tool names cannot hold.
    let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let is_same = plain(&hosts_tool.name).ends_with(&format!("__{}", plain(tool)))
        && ancestors().any(|process| process.id() == offer.host);
    (is_same && fs::remove_file(path).is_ok())
        .then(|| Call { args: arguments.clone(), ..offer.call })
}
