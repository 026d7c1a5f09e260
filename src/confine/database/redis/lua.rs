//! Reads which commands a Lua script can call.

use std::collections::HashSet;

/// The tables that have `call` and `pcall`.
const SERVERS: [&str; 2] = ["redis", "server"];
/// With these, a script can reach those tables without naming them.
const REFLECTION: [&str; 8] =
    ["_G", "_ENV", "getfenv", "setfenv", "load", "loadstring", "getmetatable", "debug"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Token<'a> {
    Name(&'a str),
    /// As it is spelled between its quotes.
    String(&'a str),
    Sign(char),
}

/// The names of the commands, in lower case. It is `None` if a call could hide a flush.
pub(super) fn commands(script: &str) -> Option<Vec<String>> {
    use Token::{Name, Sign, String};
    let tokens = tokens(script)?;
    let (mut aliases, mut commands, mut rest) = (HashSet::new(), Vec::new(), &tokens[..]);
    let is_call = |table, field| SERVERS.contains(&table) && matches!(field, "call" | "pcall");
    loop {
        let arguments = match *rest {
            [] => return Some(commands),
            // `local rcall = redis.call`. Anything but a name after that would use the value.
            [
                Name("local"),
                Name(alias),
                Sign('='),
                Name(table),
                Sign('.'),
                Name(field),
                Name(_) | Sign(';'),
                ..,
            ] if is_call(table, field) => {
                aliases.insert(alias);
                rest = &rest[6..];
                continue;
            }
            [Name(table), Sign('.'), Name(field), ..] if SERVERS.contains(&table) => {
                rest = &rest[3..];
                if !is_call(table, field) {
                    continue;
                }
                rest
            }
            [Name(name), ..] if SERVERS.contains(&name) || REFLECTION.contains(&name) => {
                return None;
            }
            [Name(name), ..] if aliases.contains(name) => &rest[1..],
            _ => {
                rest = &rest[1..];
                continue;
            }
        };
        match *arguments {
            [Sign('('), String(command), Sign(',' | ')'), ..] if !command.contains('\\') => {
                commands.push(command.trim().to_ascii_lowercase());
            }
            // As in `rcall(pushCommand, key, job)`. A flush takes no key.
            [Sign('('), Name(_), Sign(','), Name(key), ..] if key != "unpack" => {}
            _ => return None,
        }
        rest = arguments;
    }
}

fn tokens(script: &str) -> Option<Vec<Token<'_>>> {
    let line_end = |text: &str| text.find(['\n', '\r']).unwrap_or(text.len());
    let mut rest = &script[if script.starts_with("#!") { line_end(script) } else { 0 }..];
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let is_comment = rest.starts_with("--");
        let length = if let Some(close) = long_bracket(&rest[if is_comment { 2 } else { 0 }..]) {
            let end = rest.find(&close)?;
            tokens.extend((!is_comment).then(|| Token::String(&rest[close.len()..end])));
            end + close.len()
        } else if is_comment {
            line_end(rest)
        } else if matches!(first, '"' | '\'') {
            let mut is_escaped = false;
            let end = rest[1..].find(|next| {
                let was_escaped = std::mem::replace(&mut is_escaped, false);
                is_escaped = next == '\\' && !was_escaped;
                next == first && !was_escaped
            })?;
            tokens.push(Token::String(&rest[1..=end]));
            end + 2
        } else if first.is_ascii_alphanumeric() || first == '_' {
            let end = rest.find(|next: char| !next.is_ascii_alphanumeric() && next != '_');
            let name = &rest[..end.unwrap_or(rest.len())];
            tokens.push(Token::Name(name));
            name.len()
        } else {
            tokens.extend((!first.is_whitespace()).then_some(Token::Sign(first)));
            first.len_utf8()
        };
        rest = &rest[length..];
    }
    Some(tokens)
}

/// What closes the long string that `text` starts with, such as `]==]`.
fn long_bracket(text: &str) -> Option<String> {
    let inside = text.strip_prefix('[')?;
    let level = inside.len() - inside.trim_start_matches('=').len();
    inside[level..].starts_with('[').then(|| format!("]{}]", "=".repeat(level)))
}
