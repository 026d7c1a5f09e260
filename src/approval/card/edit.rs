//! The edit that a file tool's arguments describe, and its diff.

use serde_json::{Map, Value};

use crate::text::diff;

/// How much text is searched in all to place the replacements of one edit.
const SEARCHED_BYTES_MAX: usize = 64 << 20;

/// The arguments in which a file tool carries a file's text.
pub const FILE_TEXT_KEYS: [&str; 9] = [
    "content",
    "old_string",
    "new_string",
    "oldText",
    "newText",
    "edits",
    "new_source",
    "patch",
    "diff",
];

/// An edit to a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Edit<'a> {
    /// Pieces of its text are replaced, in this order.
    Replace(Vec<Replacement<'a>>),
    /// It gets this text in place of all that it has.
    Content(&'a str),
    /// A notebook's cell gets this text.
    Cell(&'a str),
    /// The requester gives the diff.
    Patch(&'a str),
}

/// One piece of text, and what takes its place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Replacement<'a> {
    /// What is there.
    pub old: &'a str,
    /// What takes its place.
    pub new: &'a str,
    is_everywhere: bool,
}

fn text<'a>(fields: &'a Map<String, Value>, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| fields.get(*name)?.as_str())
}

impl<'a> Replacement<'a> {
    fn of(fields: &'a Map<String, Value>) -> Option<Self> {
        Some(Self {
            old: text(fields, &["old_string", "oldText"])?,
            new: text(fields, &["new_string", "newText"])?,
            is_everywhere: fields.get("replace_all") == Some(&Value::Bool(true)),
        })
    }

    /// Its place in the file is not known, so its hunks have no numbers.
    fn unplaced_diff(&self) -> Vec<String> {
        let heading = if self.is_everywhere { "@@ everywhere in the file" } else { "@@" };
        let mut lines = diff::unified(self.old, self.new);
        for line in lines.iter_mut().filter(|line| line.starts_with("@@")) {
            line.replace_range(.., heading);
        }
        lines
    }

    /// `None` if it fits nowhere in `text`, or it is not clear where.
    fn apply(&self, text: &str) -> Option<String> {
        let places = text.matches(self.old).count();
        let is_clear = places == 1 || self.is_everywhere && places > 0 && !self.old.is_empty();
        let is_bounded = places.saturating_mul(self.new.len()) <= SEARCHED_BYTES_MAX / 16;
        (is_clear && is_bounded).then(|| text.replace(self.old, self.new))
    }
}

impl<'a> Edit<'a> {
    /// The edit in `args`, and the names of the arguments that its diff stands for.
    pub fn of(args: &'a Map<String, Value>) -> Option<(Self, &'static [&'static str])> {
        let listed = || -> Option<Vec<_>> {
            let edits = args.get("edits")?.as_array()?;
            edits.iter().map(|edit| Replacement::of(edit.as_object()?)).collect()
        };
        if let Some(only) = Replacement::of(args) {
            let names = &["old_string", "new_string", "oldText", "newText", "replace_all"];
            Some((Self::Replace(vec![only]), names))
        } else if let Some(several) = listed() {
            Some((Self::Replace(several), &["edits"]))
        } else if let Some(content) = text(args, &["content"]) {
            Some((Self::Content(content), &["content"]))
        } else if let Some(source) = text(args, &["new_source"]) {
            Some((Self::Cell(source), &["new_source"]))
        } else if let Some(patch) = text(args, &["patch"]) {
            Some((Self::Patch(patch), &["patch"]))
        } else {
            Some((Self::Patch(text(args, &["diff"])?), &["diff"]))
        }
    }

    /// The diff as far as the arguments alone give it.
    pub fn diff(&self) -> Vec<String> {
        match self {
            Self::Replace(replacements) => {
                let lines: Vec<_> =
                    replacements.iter().flat_map(Replacement::unplaced_diff).collect();
                diff::bounded(&lines.join("\n"))
            }
            Self::Content(text) | Self::Cell(text) => {
                let mut lines = diff::unified("", text);
                let heading = format!("@@ +1,{} @@ all of the new text", text.lines().count());
                lines.splice(..lines.len().min(1), [heading]);
                lines
            }
            Self::Patch(patch) => diff::bounded(patch),
        }
    }

    /// The diff with line numbers and context, if the edit can be placed in the file's `old` text.
    pub(crate) fn diff_against(&self, old: &str) -> Option<Vec<String>> {
        match self {
            Self::Replace(replacements) => {
                let mut bytes_left = SEARCHED_BYTES_MAX;
                let new = replacements.iter().try_fold(old.to_owned(), |text, replacement| {
                    bytes_left = bytes_left.checked_sub(text.len())?;
                    replacement.apply(&text)
                })?;
                Some(diff::unified(old, &new))
            }
            Self::Content(new) => Some(diff::unified(old, new)),
            Self::Cell(_) | Self::Patch(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn against(args: Value, old: &str) -> Option<Vec<String>> {
        Edit::of(args.as_object().unwrap()).unwrap().0.diff_against(old)
    }

    #[test]
    fn a_replacement_is_placed_only_where_its_place_is_clear() {
        let edit = json!({ "old_string": "b", "new_string": "c" });
        assert_eq!(against(edit.clone(), "a\nb\n").unwrap(), ["@@ -1,2 +1,2 @@", " a", "-b", "+c"]);
        assert_eq!(against(edit.clone(), "a\n"), None);
        assert_eq!(against(edit, "b\nb\n"), None);
        let everywhere = json!({ "old_string": "b", "new_string": "c", "replace_all": true });
        assert_eq!(against(everywhere, "b\nb\n").unwrap()[1..], ["-b", "-b", "+c", "+c"]);
    }

    #[test]
    fn a_later_replacement_works_on_the_result_of_an_earlier_one() {
        let edits =
            [["a", "b"], ["b", "c"]].map(|[old, new]| json!({"oldText": old, "newText": new}));
        assert_eq!(against(json!({ "edits": edits }), "a\n").unwrap()[1..], ["-a", "+c"]);
    }
}
