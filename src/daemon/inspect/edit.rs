//! The diff that a card shows for an edit.

use std::io;

use serde_json::{Map, Value};

use super::Inspection;
use crate::approval::Change;
use crate::platform::files::present_text;
use crate::text::{diff, mask};

/// A larger file is not read to compare it with its new content.
const COMPARED_BYTES_MAX: u64 = 2 << 20;

fn text<'a>(fields: &'a Map<String, Value>, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| fields.get(*name)?.as_str())
}

/// The diff for one replacement of text. Its place in the file is not known, so it has no numbers.
fn replacement(fields: &Map<String, Value>) -> Option<Vec<String>> {
    let mut lines = diff::masked(
        text(fields, &["old_string", "oldText"])?,
        text(fields, &["new_string", "newText"])?,
    );
    let is_repeated = fields.get("replace_all") == Some(&Value::Bool(true));
    for line in lines.iter_mut().filter(|line| line.starts_with("@@")) {
        line.replace_range(.., if is_repeated { "@@ everywhere in the file" } else { "@@" });
    }
    Some(lines)
}

impl Inspection<'_> {
    pub(super) fn find_diff(&mut self, touches_credential: bool) {
        // A credential file's present content must not be read. A patch brings its own lines.
        let is_patch = ["patch", "diff"].iter().any(|name| self.details.args.contains_key(*name));
        let has_content = self.details.args.contains_key("content");
        if !self.request.classes().any(|class| class.name.is_fs())
            || touches_credential && (has_content || !is_patch)
        {
            return;
        }
        let args = &self.details.args;
        let (name, lines) = if let Some(lines) = replacement(args) {
            (&["old_string", "new_string", "oldText", "newText", "replace_all"][..], lines)
        } else if let Some(lines) =
            args.get("edits").and_then(Value::as_array).and_then(|edits| all_replacements(edits))
        {
            (&["edits"][..], lines)
        } else if let (Some(content), Some(old)) = (text(args, &["content"]), self.old_content()) {
            let lines = diff::masked(old.as_deref().unwrap_or_default(), content);
            if old.is_err() {
                self.details
                    .notes
                    .push("It replaces a file whose present content cannot be shown.".to_owned());
            }
            (&["content"][..], lines)
        } else if let Some(source) = text(args, &["new_source"]) {
            (&["new_source"][..], diff::masked("", source))
        } else if let Some(given) = text(args, &["patch"]) {
            (&["patch"][..], diff::bounded(&mask(given)))
        } else if let Some(given) = text(args, &["diff"]) {
            (&["diff"][..], diff::bounded(&mask(given)))
        } else {
            return;
        };
        if !lines.is_empty() {
            let args = &self.details.args;
            self.details.diffed = name
                .iter()
                .filter(|name| args.contains_key(**name))
                .map(|name| (*name).into())
                .collect();
            self.details.diff = lines;
        }
    }

    /// What the one file that is written holds now. A guest's file is not on this machine.
    fn old_content(&self) -> Option<io::Result<String>> {
        let [target] = &self.details.targets[..] else { return None };
        if target.change != Change::Write
            || !self.details.args.get("content").is_some_and(Value::is_string)
        {
            return None;
        } else if self.request.found.guest {
            return Some(Ok(String::new()));
        }
        Some(present_text(&target.real, COMPARED_BYTES_MAX))
    }
}

fn all_replacements(edits: &[Value]) -> Option<Vec<String>> {
    let diffs: Option<Vec<_>> = edits.iter().map(|edit| replacement(edit.as_object()?)).collect();
    Some(diff::bounded(&diffs?.concat().join("\n")))
}
