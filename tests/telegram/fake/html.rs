//! Telegram's HTML mode, as strict as the real one.

const TAGS: [&str; 7] = ["b", "i", "u", "s", "code", "pre", "blockquote"];
const ENTITIES: [(&str, char); 4] = [("&amp;", '&'), ("&lt;", '<'), ("&gt;", '>'), ("&quot;", '"')];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Parsed {
    /// What a reader sees.
    pub text: String,
    /// The part of it outside `code` and `pre`, in which Telegram makes links.
    pub linkable: String,
}

/// The message, or the description of the error.
pub fn parse(html: &str) -> Result<Parsed, String> {
    let bad = |why: &str| format!("Bad Request: can't parse entities: {why}");
    let (mut parsed, mut open, mut rest) = (Parsed::default(), Vec::new(), html);
    while let Some(first) = rest.chars().next() {
        let (c, length) = match first {
            '<' => {
                let (tag, after) = rest[1..].split_once('>').ok_or_else(|| bad("unclosed tag"))?;
                match tag.strip_prefix('/') {
                    Some(name) if open.pop() == Some(name) => {}
                    None if TAGS.contains(&tag) => open.push(tag),
                    _ => return Err(bad(&format!("unsupported or unmatched tag {tag:?}"))),
                }
                rest = after;
                continue;
            }
            '&' => {
                let entity = ENTITIES.iter().find(|(name, _)| rest.starts_with(name));
                entity.map(|(name, c)| (*c, name.len())).ok_or_else(|| bad("bare ampersand"))?
            }
            c => (c, c.len_utf8()),
        };
        parsed.text.push(c);
        if !open.iter().any(|tag| ["code", "pre"].contains(tag)) {
            parsed.linkable.push(c);
        }
        rest = &rest[length..];
    }
    match parsed.text.trim().encode_utf16().count() {
        _ if !open.is_empty() => Err(bad("can't find end tag")),
        0 => Err("Bad Request: message text is empty".to_owned()),
        1..=4096 if html.len() <= 32768 => Ok(parsed),
        _ => Err("Bad Request: message is too long".to_owned()),
    }
}

#[test]
fn the_fake_refuses_what_telegram_refuses() {
    for html in ["", "<br>", "<b>a", "<b>a</i>", "a & b", "&nbsp;", "a < b", &"a".repeat(4097)] {
        assert!(parse(html).is_err(), "{html}");
    }
    let parsed = parse("<b>a</b> <code>&lt;/x</code>").unwrap();
    assert_eq!((&*parsed.text, &*parsed.linkable), ("a </x", "a "));
}
