//! Escaping and masking.

use myclaw::text::{escape, escape_lines, mask, mask_unparsed};

/// The characters are listed here apart from the product's own table.
pub fn assert_visible(text: &str) {
    let acts = |c: &char| {
        c.is_control()
            || c.is_whitespace() && *c != ' '
            || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
            || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
    };
    assert_eq!(text.chars().find(acts), None, "in {text:?}");
}

pub fn check(text: &str) {
    let shown = escape(text);
    assert_visible(&shown);
    assert_eq!(escape(&shown), shown, "escaping twice changes it");
    escape_lines(text).iter().for_each(|line| assert_visible(line));
    let mut left = shown.chars();
    let is_kept = text.chars().filter(char::is_ascii_graphic).all(|c| left.any(|kept| kept == c));
    assert!(is_kept, "escaping loses text: {shown:?}");

    let masked = mask_unparsed(text);
    let syntax = |text: &str| text.replace(|c| !";&|$()`'\"\\\n<>*?{}[]".contains(c), "");
    assert_eq!(syntax(&masked), syntax(text), "a mask covers shell syntax: {masked:?}");
    assert_eq!(mask_unparsed(&masked), masked, "masking twice changes it");
    let masked = mask(text);
    assert_eq!(mask(&masked), masked, "masking twice changes it");
}
