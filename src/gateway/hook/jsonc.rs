//! Edits a settings file in place, so that its layout and comments stay as their owner left them.

use std::ops::Range;

use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::value::RawValue;

use crate::gateway::fields::fields;

/// JSON text, which may have comments and a byte order mark.
pub(super) struct Document {
    text: String,
    /// The same, with spaces in place of whatever is not JSON.
    plain: String,
}

/// A field of an object or an item of a list.
struct Member {
    name: String,
    /// Where it starts, with its key if it has one.
    start: usize,
    value: Range<usize>,
}

impl Document {
    pub(super) fn new(text: String) -> Self {
        let mut plain = String::with_capacity(text.len());
        let (mut rest, mut in_string) = (text.as_str(), false);
        while let Some(c) = rest.chars().next() {
            let (length, is_json) = match c {
                '\\' if in_string => (1 + rest[1..].chars().next().map_or(0, char::len_utf8), true),
                _ if in_string => (c.len_utf8(), true),
                '/' if rest.starts_with("//") => {
                    (rest.find(['\r', '\n']).unwrap_or(rest.len()), false)
                }
                '/' if rest.starts_with("/*") => {
                    rest[2..].find("*/").map_or((1, true), |end| (end + 4, false))
                }
                _ => (c.len_utf8(), c != '\u{feff}'),
            };
            in_string ^= c == '"';
            let piece;
            (piece, rest) = rest.split_at(length);
            match is_json {
                true => plain.push_str(piece),
                false => plain.extend(piece.bytes().map(|it| if it == b'\n' { '\n' } else { ' ' })),
            }
        }
        Self { text, plain }
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn value(&self) -> serde_json::Result<Value> {
        serde_json::from_str(&self.plain)
    }

    /// Adds `value` at the end of the object or list at `path`, laid out like its neighbours.
    pub(super) fn append(&mut self, path: &[&str], key: Option<&str>, value: &Value) -> Option<()> {
        let container = self.span(path)?;
        let newline = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        let indents = self.plain.lines().filter(|it| it.trim_start().starts_with('"'));
        let unit = indents.map(indent_of).next().filter(|it| !it.is_empty()).unwrap_or("  ");
        let line_start = self.plain[..container.start].rfind('\n').map_or(0, |at| at + 1);
        let outer = format!("{newline}{}", indent_of(&self.text[line_start..]));

        let mut json = Vec::new();
        let formatter = PrettyFormatter::with_indent(unit.as_bytes());
        value.serialize(&mut Serializer::with_formatter(&mut json, formatter)).ok()?;
        let key = key.map(|key| format!("{}: ", Value::from(key))).unwrap_or_default();
        let member = format!("\n{key}{}", String::from_utf8(json).ok()?);
        let member = member.replace('\n', &format!("{outer}{unit}"));
        let (at, added) = match self.members(container.clone())?.last() {
            Some(last) => (last.value.end, format!(",{member}")),
            None => (container.start + 1, member + &outer),
        };
        self.splice(at..at, &added);
        Some(())
    }

    /// Takes out the field or item at `path`.
    pub(super) fn remove(&mut self, path: &[&str]) -> Option<()> {
        let (name, parent) = path.split_last()?;
        let container = self.span(parent)?;
        let members = self.members(container.clone())?;
        let index = members.iter().rposition(|member| member.name == *name)?;
        let Member { start, value, .. } = &members[index];
        let own = self.text[..*start].trim_end().len()..value.end;
        let neighbour = index.checked_sub(1).map_or(value.end, |before| members[before].value.end);
        let comma = (members.len() > 1).then(|| self.plain[neighbour..].find(',')).flatten();
        let mut cuts = vec![own];
        cuts.extend(comma.map(|at| neighbour + at..neighbour + at + 1));
        let closing = value.end..container.end - 1;
        if members.len() == 1 && self.text[closing.clone()].trim().is_empty() {
            cuts.push(closing);
        }
        // The line break after a comment is what ends it.
        if self.text[..cuts[0].start].chars().last() != self.plain[..cuts[0].start].chars().last() {
            cuts[0].start = *start;
        }
        cuts.sort_by_key(|cut| std::cmp::Reverse(cut.start));
        cuts.into_iter().for_each(|cut| self.splice(cut, ""));
        Some(())
    }

    fn splice(&mut self, span: Range<usize>, json: &str) {
        self.text.replace_range(span.clone(), json);
        self.plain.replace_range(span, json);
    }

    fn span_of(&self, value: &RawValue) -> Range<usize> {
        let start = value.get().as_ptr().addr() - self.plain.as_ptr().addr();
        start..start + value.get().len()
    }

    fn span(&self, path: &[&str]) -> Option<Range<usize>> {
        let root = self.span_of(serde_json::from_str(&self.plain).ok()?);
        path.iter().try_fold(root, |container, name| {
            // Of two fields with one name, the hosts read the last.
            Some(self.members(container)?.into_iter().rfind(|it| it.name == *name)?.value)
        })
    }

    fn members(&self, container: Range<usize>) -> Option<Vec<Member>> {
        let json = &self.plain[container];
        if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
            let spans = items.into_iter().map(|item| self.span_of(item)).enumerate();
            let member = |(index, value): (usize, Range<usize>)| Member {
                name: index.to_string(),
                start: value.start,
                value,
            };
            return Some(spans.map(member).collect());
        }
        let fields = fields(json).ok()?;
        let member = |(key, value): (&RawValue, &RawValue)| {
            let name = serde_json::from_str(key.get()).ok()?;
            Some(Member { name, start: self.span_of(key).start, value: self.span_of(value) })
        };
        fields.into_iter().map(member).collect()
    }
}

fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn adding_and_removing_leaves_every_byte() {
        for text in [
            "{}",
            "{\"a\":1}",
            "\u{feff}{\r\n\t// é \"\r\n\t\"a\": \"//\\\"\", /* , */\r\n\t\"b\": 1.0 // x\r\n}\r\n",
        ] {
            let mut document = Document::new(text.to_owned());
            document.append(&[], Some("new"), &json!([1])).unwrap();
            document.append(&["new"], None, &json!({ "x": 2 })).unwrap();
            let value = Document::new(document.text().to_owned()).value().unwrap();
            assert_eq!(value["new"], json!([1, { "x": 2 }]));
            document.remove(&["new"]).unwrap();
            assert_eq!(document.text(), text);
        }
    }

    #[test]
    fn any_item_can_go_and_the_comments_around_it_stay() {
        let text = "[ // a\n 0, // b\n 1 /* c */, // d\n 2]";
        for (index, left) in [("0", [1, 2]), ("1", [0, 2]), ("2", [0, 1])] {
            let mut document = Document::new(text.to_owned());
            document.remove(&[index]).unwrap();
            assert_eq!(Document::new(document.text().to_owned()).value().unwrap(), json!(left));
            assert!(
                ["// a", "// b", "/* c */", "// d"].iter().all(|it| document.text().contains(it))
            );
        }
    }
}
