//! Turns a tool call and the policy's account of it into a request.

use std::path::Path;

use bytesize::ByteSize;
use serde_json::{Map, Value, json};

use crate::approval::{Approval, Change, Millis, Sender, Timestamp, Via};
use crate::policy::{Assessment, Context, Target};
use crate::protocol::{ApprovalRequest, PathChange};
use crate::text::{diff, mask};

/// How long a call waits while no approver is reachable, unless it is told otherwise.
pub const PATIENCE: &str = "20s";

/// Larger edits go as a digest and a diff. Even text of which every byte needs an escape then fits
/// into one message.
const EDIT_BYTES_MAX: usize = 128 << 10;
const SUMMARY_CHARS_MAX: usize = 300;

/// The arguments of file tools that hold a file's text.
const EDIT_KEYS: [&str; 6] =
    ["content", "old_string", "new_string", "edits", "new_source", "patch"];

/// The time `span` from now.
pub fn from_now(span: Millis) -> Timestamp {
    Timestamp::from(chrono::Utc::now()) + span
}

/// The request for a call that the policy does not pass, or `None` if it has no class.
pub fn request(
    sender: Sender,
    tool: &str,
    mut args: Map<String, Value>,
    summary: &str,
    assessment: &Assessment,
    context: &Context,
) -> Option<ApprovalRequest> {
    let (class, extra_classes) = assessment.classes.split_first()?;
    let mut written = assessment.targets.iter().filter(|target| target.change != Change::Remove);
    shrink_edit(&mut args, written.next().map(|target| &*target.path));
    let summary = first_line(summary, SUMMARY_CHARS_MAX)?;
    let change = |target: &Target| PathChange { path: target.path.clone(), change: target.change };
    Some(ApprovalRequest {
        args,
        changes: assessment.targets.iter().map(change).collect(),
        confinement: Some(context.confinement),
        shell: Some(context.shell),
        extra_classes: extra_classes.to_vec(),
        cwd: Some(context.cwd.clone()),
        project: Some(context.project.clone()),
        no_batch: assessment.no_batch.clone(),
        ..ApprovalRequest::new(
            sender,
            tool,
            class.clone(),
            summary,
            assessment.reversibility,
            assessment.risk,
        )
    })
}

/// The start of the first line of `text` that is not blank, masked.
pub fn first_line(text: &str, chars_max: usize) -> Option<String> {
    // The mask comes first, because the start of a secret may not be known for one.
    Some(mask(text.trim()).lines().next()?.chars().take(chars_max).collect())
}

/// What a model is told about a call that did not run.
pub fn refusal(approval: &Approval) -> String {
    let advice = match approval.via {
        // The person's own words say what to do next.
        Via::Explicit if approval.reason.is_some() => "",
        Via::Explicit | Via::NeverList => " Do not try to reach the same end another way.",
        _ => " Tell the user.",
    };
    format!("Not run. myclaw: {}.{advice}", approval.describe().trim_end_matches('.'))
}

/// What a model is told when there was no asking.
pub fn failure(error: &anyhow::Error) -> String {
    format!("Not run. myclaw could not ask: {error:#}. Tell the user.")
}

fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        other => other.to_string().len(),
    }
}

/// Puts a digest and a bounded diff in place of a large edit to the file at `target`.
fn shrink_edit(args: &mut Map<String, Value>, target: Option<&Path>) {
    let total: usize = EDIT_KEYS.iter().filter_map(|key| args.get(*key)).map(size).sum();
    if total <= EDIT_BYTES_MAX {
        return;
    }
    let text = |key: &str| args.get(key).and_then(Value::as_str);
    let lines = if let Some(patch) = text("patch") {
        diff::bounded(&mask(patch))
    } else if let Some(content) = text("content") {
        // The arguments are recorded, and what the file holds now must not be.
        let replaced = target.and_then(|path| path.metadata().ok()).map(|file| {
            format!("… in place of all {} that the file holds now", ByteSize(file.len()))
        });
        replaced.into_iter().chain(diff::masked("", content)).collect()
    } else if let Some(new) = text("new_string").or(text("new_source")) {
        diff::masked(text("old_string").unwrap_or_default(), new)
    } else {
        diff::masked("", &args.get("edits").map(|edits| format!("{edits:#}")).unwrap_or_default())
    };
    for key in EDIT_KEYS {
        let Some(value) = args.shift_remove(key) else { continue };
        let text = if let Value::String(text) = value { text } else { value.to_string() };
        let digest = blake3::hash(text.as_bytes()).to_hex();
        args.insert(format!("{key}_bytes"), json!(text.len()));
        args.insert(format!("{key}_blake3"), json!(digest.as_str()));
    }
    args.insert("diff".to_owned(), lines.join("\n").into());
}
