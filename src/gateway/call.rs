//! Sends a call on its way to the daemon, and words what a model is told about it.

use bytesize::ByteSize;
use serde_json::{Value, json};

use crate::approval::{Approval, Change, FILE_TEXT_KEYS, Millis, Timestamp, Via};
use crate::policy::{JudgedAs, Judgement, patch};
use crate::protocol::{Asked, Call};
use crate::text::{diff, mask};

/// How long a call waits while no approver is reachable, unless it is told otherwise.
pub(crate) const PATIENCE: &str = "20s";

/// Larger edits go as a digest and a diff. Even text of which every byte needs an escape then fits
/// into one message.
const EDIT_BYTES_MAX: usize = 128 << 10;

/// The time `span` from now.
pub(crate) fn from_now(span: Millis) -> Timestamp {
    Timestamp::from(chrono::Utc::now()) + span
}

/// What to send for `call`. The daemon cannot see a guest's disk, so a guest states what its own
/// policy found, and the daemon checks that as it would any claim.
pub(crate) fn asked(call: Call, judge: impl FnOnce(&Call) -> Judgement) -> Asked {
    match crate::client::is_guest() {
        true => {
            let judgement = judge(&call);
            Asked::Claim(call.into_request(&judgement))
        }
        false => Asked::Call(call),
    }
}

/// The start of the first line of `text` that is not blank, masked.
pub(crate) fn first_line(text: &str, chars_max: usize) -> Option<String> {
    // The mask comes first, because the start of a secret may not be known for one.
    Some(mask(text.trim()).lines().next()?.chars().take(chars_max).collect())
}

/// What a model is told about a call that did not run.
pub(crate) fn refusal(approval: &Approval) -> String {
    let advice = match approval.via {
        // The person's own words say what to do next.
        Via::Explicit if approval.reason.is_some() => "",
        Via::Explicit | Via::NeverList => " Do not try to reach the same end another way.",
        _ => " Tell the user.",
    };
    format!("Not run. myclaw: {}.{advice}", approval.describe().trim_end_matches('.'))
}

/// What a model is told when there was no asking.
pub(crate) fn failure(error: &anyhow::Error) -> String {
    format!("Not run. myclaw could not ask: {error:#}. Tell the user.")
}

fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        other => other.to_string().len(),
    }
}

/// Puts a digest and a bounded diff in place of a large edit, so that the call fits into a message.
pub(crate) fn shrink_edit(call: &mut Call, judgement: &Judgement) {
    let (Value::Object(args), JudgedAs::Tool(tool)) = (&mut call.args, &mut call.judged_as) else {
        return;
    };
    let total: usize = FILE_TEXT_KEYS.iter().filter_map(|key| args.get(*key)).map(size).sum();
    if total <= EDIT_BYTES_MAX {
        return;
    }
    let text = |key: &str| args.get(key).and_then(Value::as_str);
    let lines = if let Some(patch) = text("patch").or(text("diff")) {
        diff::bounded(&mask(patch))
    } else if let Some(content) = text("content") {
        // The arguments are recorded, and what the file holds now must not be.
        let target = judgement.targets.iter().find(|target| target.change != Change::Remove);
        let replaced = target.and_then(|target| target.path.metadata().ok()).map(|file| {
            format!("… in place of all {} that the file holds now", ByteSize(file.len()))
        });
        replaced.into_iter().chain(diff::masked("", content)).collect()
    } else if let Some(new) = text("new_string").or(text("newText")).or(text("new_source")) {
        diff::masked(text("old_string").or(text("oldText")).unwrap_or_default(), new)
    } else {
        diff::masked("", &args.get("edits").map(|edits| format!("{edits:#}")).unwrap_or_default())
    };
    // The policy still learns which arguments were given, and which files a patch names.
    let mut outline = json!({});
    for key in FILE_TEXT_KEYS {
        let Some(value) = args.shift_remove(key) else { continue };
        let text = if let Value::String(text) = value { text } else { value.to_string() };
        outline[key] = json!(if key == "patch" { patch::outline(&text) } else { String::new() });
        args.insert(format!("{key}_bytes"), json!(text.len()));
        args.insert(
            format!("{key}_blake3"),
            json!(blake3::hash(text.as_bytes()).to_hex().as_str()),
        );
    }
    args.iter().for_each(|(key, value)| outline[key] = value.clone());
    tool.inputs.get_or_insert(vec![outline]);
    args.insert("diff".to_owned(), lines.join("\n").into());
}
