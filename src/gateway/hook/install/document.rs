//! Edits a settings file in place, so that its layout and comments stay as their owner left them.
//!
//! `jsonc-parser` finds the values. Its own editor lays a one-line object out anew, so that taking
//! an entry out again would not give the file back.

use std::ops::Range;

use jsonc_parser::common::Ranged;
use jsonc_parser::errors::ParseError;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ast, parse_to_ast};
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};

/// JSON text, which may have comments and a byte order mark.
pub(crate) struct Document(String);

/// A field of an object or an item of a list.
struct Member<'a> {
    name: String,
    /// Where it starts, with its key if it has one.
    start: usize,
    value: ast::Value<'a>,
}

fn parse(text: &str) -> Result<Option<ast::Value<'_>>, ParseError> {
    let options = ParseOptions {
        allow_comments: true,
        allow_loose_object_property_names: false,
        allow_trailing_commas: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    parse_to_ast(text, &CollectOptions::default(), &options).map(|parsed| parsed.value)
}

fn members(container: ast::Value<'_>) -> Option<Vec<Member<'_>>> {
    Some(match container {
        ast::Value::Object(object) => (object.properties.into_iter())
            .map(|field| Member {
                start: field.start(),
                name: field.name.into_string(),
                value: field.value,
            })
            .collect(),
        ast::Value::Array(list) => (list.elements.into_iter().enumerate())
            .map(|(index, value)| Member { name: index.to_string(), start: value.start(), value })
            .collect(),
        _ => return None,
    })
}

impl Document {
    pub(crate) fn new(text: String) -> Result<Self, ParseError> {
        parse(&text)?;
        Ok(Self(text))
    }

    pub(crate) fn text(&self) -> &str {
        &self.0
    }

    pub(crate) fn value(&self) -> Value {
        self.find(&[]).map(Value::from).unwrap_or_default()
    }

    fn find(&self, path: &[&str]) -> Option<ast::Value<'_>> {
        path.iter().try_fold(parse(&self.0).ok()??, |container, name| {
            // Of two fields with one name, the hosts read the last.
            Some(members(container)?.into_iter().rfind(|member| member.name == *name)?.value)
        })
    }

    /// Adds `value` at the end of the object or list at `path`, laid out like its neighbours.
    pub(crate) fn append(&mut self, path: &[&str], key: Option<&str>, value: &Value) -> Option<()> {
        let container =
            self.find(path).filter(|found| found.as_object().is_some() == key.is_some());
        let start = container.as_ref()?.start();
        let newline = if self.0.contains("\r\n") { "\r\n" } else { "\n" };
        let indents = self.0.lines().filter(|line| line.trim_start().starts_with('"'));
        let unit = indents.map(indent_of).next().filter(|unit| !unit.is_empty()).unwrap_or("  ");
        let line_start = self.0[..start].rfind('\n').map_or(0, |at| at + 1);
        let outer = format!("{newline}{}", indent_of(&self.0[line_start..]));

        let mut json = Vec::new();
        let formatter = PrettyFormatter::with_indent(unit.as_bytes());
        value.serialize(&mut Serializer::with_formatter(&mut json, formatter)).ok()?;
        let key = key.map(|key| format!("{}: ", Value::from(key))).unwrap_or_default();
        let member = format!("\n{key}{}", String::from_utf8(json).ok()?);
        let member = member.replace('\n', &format!("{outer}{unit}"));
        let (at, added) = match members(container?)?.last() {
            Some(last) => (last.value.end(), format!(",{member}")),
            None => (start + 1, member + &outer),
        };
        self.0.insert_str(at, &added);
        Some(())
    }

    /// Puts `text` in place of the value at `path`.
    pub(crate) fn replace(&mut self, path: &[&str], text: &str) -> Option<()> {
        let span = self.find(path).map(|found| found.start()..found.end())?;
        self.0.replace_range(span, &Value::from(text).to_string());
        Some(())
    }

    /// Takes out the field or item at `path`.
    pub(crate) fn remove(&mut self, path: &[&str]) -> Option<()> {
        let (name, parent) = path.split_last()?;
        let container = self.find(parent)?;
        let (opening, closing) = (container.start(), container.end() - 1);
        let members = members(container)?;
        let index = members.iter().rposition(|member| member.name == *name)?;
        let (start, end) = (members[index].start, members[index].value.end());
        let previous = index.checked_sub(1).map(|before| members[before].value.end());

        let blank = self.0[..start].trim_end().len();
        // The line break after a comment is what ends it.
        let gap = self.tokens(previous.unwrap_or(opening)..start);
        let follows_comment = matches!(gap.last(), Some((Token::CommentLine(_), _)));
        let mut cuts =
            Vec::from_iter(std::iter::once(if follows_comment { start } else { blank }..end));
        if members.len() > 1 {
            let around = if previous.is_some() { gap } else { self.tokens(end..closing) };
            cuts.push(around.into_iter().find(|(token, _)| *token == Token::Comma)?.1);
        } else if self.0[end..closing].trim().is_empty() {
            cuts.push(end..closing);
        }
        cuts.sort_by_key(|cut| std::cmp::Reverse(cut.start));
        cuts.into_iter().for_each(|cut| self.0.replace_range(cut, ""));
        Some(())
    }

    fn tokens(&self, span: Range<usize>) -> Vec<(Token<'_>, Range<usize>)> {
        let mut scanner = Scanner::new(&self.0[span.clone()], &Default::default());
        let next = || {
            let token = scanner.scan().ok()??;
            Some((token, span.start + scanner.token_start()..span.start + scanner.token_end()))
        };
        std::iter::from_fn(next).collect()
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
            let mut document = Document::new(text.to_owned()).unwrap();
            document.append(&[], Some("new"), &json!([1])).unwrap();
            document.append(&["new"], None, &json!({ "x": 2 })).unwrap();
            let value = document.value();
            assert_eq!(value["new"], json!([1, { "x": 2 }]));
            document.remove(&["new"]).unwrap();
            assert_eq!(document.text(), text);
        }
    }

    #[test]
    fn any_item_can_go_and_the_comments_around_it_stay() {
        let text = "[ // a\n 0, // b\n 1 /* c */, // d\n 2]";
        for (index, left) in [("0", [1, 2]), ("1", [0, 2]), ("2", [0, 1])] {
            let mut document = Document::new(text.to_owned()).unwrap();
            document.remove(&[index]).unwrap();
            assert_eq!(document.value(), json!(left));
            assert!(
                ["// a", "// b", "/* c */", "// d"]
                    .iter()
                    .all(|comment| document.text().contains(comment))
            );
        }
    }
}
