//! Splits shell text into tokens as bash does, in one pass and to a bounded depth.
//!
//! Whatever versions of bash disagree on, and whatever is too rare to be worth following, is an
//! error: the caller then asks about the text as a whole.

use super::syntax::{
    BAD_SYNTAX, Operation, Piece, Script, TOO_COMPLEX, Token, Unparsed, Word, is_name,
};
use crate::policy::Dialect;

const TEXT_BYTES_MAX: usize = 1 << 20;
const TOKENS_MAX: usize = 20_000;
const DEPTH_MAX: usize = 8;

/// Each comes before those that it starts with.
const OPERATORS: &[&str] = &[
    ";;&", "<<<", "<<-", "&>>", "&&", "||", ";;", ";&", "|&", "<<", ">>", "<&", ">&", "<>", ">|",
    "&>", "\n", ";", "&", "|", "(", ")", "<", ">",
];
const EDITS: &[&str] = &[":-", "##", "%%", "//", "#", "%", "/"];

pub(super) fn parse(text: &str, dialect: Dialect) -> Result<Script, Unparsed> {
    if text.len() > TEXT_BYTES_MAX {
        return Err(TOO_COMPLEX);
    }
    if text.contains('\0') {
        return Err(BAD_SYNTAX);
    }
    Lexer { rest: text, dialect, depth: 0, tokens_left: TOKENS_MAX }.script(false)
}

struct Lexer<'t> {
    rest: &'t str,
    dialect: Dialect,
    depth: usize,
    tokens_left: usize,
}

/// A here-document whose body starts after the next line break.
struct HereDocument {
    /// The token that the body will replace.
    slot: usize,
    delimiter: String,
    quoted: bool,
    strips_tabs: bool,
}

/// What ends a stretch of text in which only `$`, backquotes and backslashes are special.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Until {
    Quote,
    End,
    Parentheses,
}

impl<'t> Lexer<'t> {
    /// The next character, past any line continuations.
    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start_matches("\\\n");
        self.rest.chars().next()
    }

    fn take_raw(&mut self) -> Result<&'t str, Unparsed> {
        let length = self.rest.chars().next().ok_or(BAD_SYNTAX)?.len_utf8();
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        Ok(taken)
    }

    /// Takes `text` if it comes next, even with line continuations in it.
    fn eat(&mut self, text: &str) -> bool {
        self.peek();
        let start = self.rest;
        let found = text.chars().all(|c| self.peek() == Some(c) && self.take_raw().is_ok());
        if !found {
            self.rest = start;
        }
        found
    }

    fn take_until(&mut self, end: char) -> Result<&'t str, Unparsed> {
        let (taken, rest) = self.rest.split_once(end).ok_or(BAD_SYNTAX)?;
        self.rest = rest;
        Ok(taken)
    }

    fn only_in_bash(&self) -> Result<(), Unparsed> {
        match self.dialect.may_be_dash() {
            false => Ok(()),
            true => Err("uses bash's syntax, which sh may read otherwise"),
        }
    }

    fn spend(&mut self) -> Result<(), Unparsed> {
        self.tokens_left = self.tokens_left.checked_sub(1).ok_or(TOO_COMPLEX)?;
        Ok(())
    }

    fn nested<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Unparsed>,
    ) -> Result<T, Unparsed> {
        if self.depth >= DEPTH_MAX {
            return Err(TOO_COMPLEX);
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// Reads another text, such as a here-document's body, within this one's bounds.
    fn within<T>(
        &mut self,
        text: &str,
        read: impl FnOnce(&mut Lexer<'_>) -> Result<T, Unparsed>,
    ) -> Result<T, Unparsed> {
        let mut inner = Lexer { rest: text, ..*self };
        let result = inner.nested(read);
        self.tokens_left = inner.tokens_left;
        result
    }

    /// Reads commands to the end of the text or, in a substitution, to its closing parenthesis.
    fn script(&mut self, in_substitution: bool) -> Result<Script, Unparsed> {
        let (mut tokens, mut awaited, mut open) = (Vec::new(), Vec::new(), 0_usize);
        loop {
            self.skip_blanks();
            self.spend()?;
            if self.peek().is_none() || in_substitution && open == 0 && self.peek() == Some(')') {
                let complete = awaited.is_empty() && self.eat(")") == in_substitution;
                return if complete { Script::from_tokens(tokens) } else { Err(BAD_SYNTAX) };
            }
            if self.eat("((") {
                self.arithmetic_command(&mut tokens)?;
                continue;
            }
            let Some(operator) = self.operator() else {
                let start = self.rest;
                let word = self.word()?;
                // Versions of bash differ on where a body starts if a substitution spans lines.
                let source = &start[..start.len() - self.rest.len()];
                if !awaited.is_empty() && source.contains('\n') && source.contains(['(', '`']) {
                    return Err(BAD_SYNTAX);
                }
                tokens.push(self.word_token(word)?);
                continue;
            };
            tokens.push(Token::Operator(operator));
            match operator {
                "(" => {
                    open += 1;
                    // The grammar would take `( (` for arithmetic.
                    self.skip_blanks();
                    tokens.extend((self.peek() == Some('(')).then_some(Token::Operator("\n")));
                }
                ")" => open = open.saturating_sub(1),
                "&>" | "&>>" => self.only_in_bash()?,
                "<<" | "<<-" => awaited.push(self.here_document(operator, &mut tokens)?),
                "\n" => {
                    for document in awaited.drain(..) {
                        tokens[document.slot] = Token::Word(self.body(&document)?);
                    }
                }
                _ => {}
            }
        }
    }

    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") {}
        if self.peek() == Some('#') {
            self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..];
        }
    }

    fn operator(&mut self) -> Option<&'static str> {
        let first = self.peek().filter(|c| "\n;&|()<>".contains(*c))?;
        let start = self.rest;
        if self.eat("<(") || self.eat(">(") {
            self.rest = start;
            return None;
        }
        OPERATORS.iter().copied().find(|operator| operator.starts_with(first) && self.eat(operator))
    }

    fn word_token(&mut self, word: Word) -> Result<Token, Unparsed> {
        let before_redirection = matches!(self.peek(), Some('<' | '>'));
        match word.bare() {
            Some(digits)
                if before_redirection && digits.bytes().all(|byte| byte.is_ascii_digit()) =>
            {
                digits
                    .parse()
                    .ok()
                    .filter(|_| digits.len() == 1)
                    .map(Token::Descriptor)
                    .ok_or(BAD_SYNTAX)
            }
            Some("[[") => self.only_in_bash().map(|()| Token::Word(word)),
            // `{name}>file` assigns to a variable.
            _ if before_redirection && ends_with_brace(&word) => Err(BAD_SYNTAX),
            _ => Ok(Token::Word(word)),
        }
    }

    /// Spells `((...))` as a test of its value, or after `for` as a list of it.
    fn arithmetic_command(&mut self, tokens: &mut Vec<Token>) -> Result<(), Unparsed> {
        self.only_in_bash()?;
        let value = Token::Word(Word(vec![self.arithmetic()?]));
        match tokens.last() {
            Some(Token::Word(word)) if word.bare() == Some("for") => {
                tokens.extend([Token::Keyword("_"), Token::Keyword("in"), value]);
            }
            _ => tokens.extend([Token::Keyword("[["), value, Token::Keyword("]]")]),
        }
        Ok(())
    }

    fn arithmetic(&mut self) -> Result<Piece, Unparsed> {
        let mut expression = Word::default();
        self.nested(|lexer| lexer.quoted(&mut expression, Until::Parentheses))?;
        Ok(Piece::Arithmetic(expression))
    }

    fn here_document(
        &mut self,
        operator: &str,
        tokens: &mut Vec<Token>,
    ) -> Result<HereDocument, Unparsed> {
        self.skip_blanks();
        let (mut delimiter, mut any_quoted) = (String::new(), false);
        let start = self.rest;
        for piece in self.word()?.0 {
            let Piece::Text { text, quoted } = piece else { return Err(BAD_SYNTAX) };
            delimiter.push_str(&text);
            any_quoted |= quoted;
        }
        let source = &start[..start.len() - self.rest.len()];
        if delimiter.is_empty() || source.contains(['$', '\n', '\t']) {
            return Err(BAD_SYNTAX);
        }
        tokens.extend([Token::Keyword("%"), Token::Keyword("%"), Token::Keyword("%")]);
        let slot = tokens.len() - 2;
        Ok(HereDocument { slot, delimiter, quoted: any_quoted, strips_tabs: operator == "<<-" })
    }

    fn body(&mut self, document: &HereDocument) -> Result<Word, Unparsed> {
        let (mut body, mut line) = (String::new(), String::new());
        loop {
            if self.rest.is_empty() {
                return Err("has a here-document that never ends");
            }
            let (part, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
            self.rest = rest;
            let is_continuation = !line.is_empty();
            let strips = document.strips_tabs && !is_continuation;
            line.push_str(if strips { part.trim_start_matches('\t') } else { part });
            let backslashes = part.len() - part.trim_end_matches('\\').len();
            if !document.quoted && backslashes % 2 == 1 {
                line.pop();
                continue;
            }
            match line.strip_prefix(&document.delimiter) {
                Some("") if !is_continuation => break,
                // Shells differ on a delimiter that is split over lines, or followed by `)`.
                Some(after) if after.is_empty() || self.depth > 0 && after.contains(')') => {
                    return Err(BAD_SYNTAX);
                }
                _ => body.extend([&*line, "\n"]),
            }
            line.clear();
        }
        let mut word = Word::default();
        match document.quoted {
            true => word.push_text(&body, true),
            false => self.within(&body, |lexer| lexer.quoted(&mut word, Until::End))?,
        }
        Ok(word)
    }

    fn word(&mut self) -> Result<Word, Unparsed> {
        let mut word = Word::default();
        while let Some(next) = self.peek() {
            if self.eat("<(") || self.eat(">(") {
                word.0.push(Piece::Process(self.nested(|lexer| lexer.script(true))?));
                continue;
            }
            if " \t\n;&|()<>".contains(next) {
                break;
            }
            match self.take_raw()? {
                "\\" => word.push_text(self.take_raw()?, true),
                "'" => word.push_text(self.take_until('\'')?, true),
                "\"" => self.quoted(&mut word, Until::Quote)?,
                "`" => self.backquoted(&mut word, false)?,
                "$" => self.dollar(&mut word, false)?,
                // In an assignment, bash reads on to the `]` whatever lies between.
                "[" if word.bare().is_some_and(may_be_name) && !self.closes_bracket_plainly() => {
                    return Err(BAD_SYNTAX);
                }
                other => word.push_text(other, false),
            }
        }
        Ok(word)
    }

    fn closes_bracket_plainly(&self) -> bool {
        let end = self.rest.find(|c: char| " \t\n;&|()<>'\"`\\[]".contains(c));
        end.is_some_and(|end| self.rest[end..].starts_with(']'))
    }

    fn quoted(&mut self, word: &mut Word, until: Until) -> Result<(), Unparsed> {
        word.push_text("", true);
        let mut open = 0_usize;
        loop {
            if self.peek().is_none() && until == Until::End {
                return Ok(());
            }
            match (self.take_raw()?, until) {
                ("\"", Until::Quote) => return Ok(()),
                (")", Until::Parentheses) if open == 0 => {
                    return if self.eat(")") { Ok(()) } else { Err(BAD_SYNTAX) };
                }
                ("\"" | "'" | "\\" | "#", Until::Parentheses) => return Err(BAD_SYNTAX),
                ("\\", _) => match self.take_raw()? {
                    escaped @ ("$" | "`" | "\\") => word.push_text(escaped, true),
                    "\"" if until == Until::Quote => word.push_text("\"", true),
                    other => word.push_text(&format!("\\{other}"), true),
                },
                ("`", _) => self.backquoted(word, true)?,
                ("$", _) => self.dollar(word, true)?,
                (other, _) => {
                    open = (open + usize::from(other == "("))
                        .saturating_sub(usize::from(other == ")"));
                    word.push_text(other, true);
                }
            }
        }
    }

    fn backquoted(&mut self, word: &mut Word, quoted: bool) -> Result<(), Unparsed> {
        let text = self.take_until('`')?;
        if text.contains('\\') {
            return Err(BAD_SYNTAX);
        }
        let script = self.within(text, |lexer| lexer.script(false))?;
        word.0.push(Piece::Substitution { script, quoted });
        Ok(())
    }

    /// Reads what follows a `$`.
    fn dollar(&mut self, word: &mut Word, quoted: bool) -> Result<(), Unparsed> {
        self.spend()?;
        let piece = if self.eat("((") {
            self.arithmetic()?
        } else if self.eat("(") {
            Piece::Substitution { script: self.nested(|lexer| lexer.script(true))?, quoted }
        } else if self.eat("{") {
            let (name, operation) = parameter(self.take_until('}')?).ok_or(BAD_SYNTAX)?;
            Piece::Parameter { name: name.to_owned(), operation, quoted }
        } else if !quoted && self.eat("'") {
            self.only_in_bash()?;
            Piece::Text { text: self.ansi_c()?, quoted: true }
        } else {
            let name = self.name();
            match self.peek() {
                // Old arithmetic, zsh's subscripts and flags, and translated text.
                Some('[') => return Err(BAD_SYNTAX),
                Some('"' | '~' | '=' | '^' | '+') if name.is_empty() && !quoted => {
                    return Err(BAD_SYNTAX);
                }
                _ if name.is_empty() => Piece::Text { text: "$".to_owned(), quoted },
                _ => Piece::Parameter { name, operation: Operation::Plain, quoted },
            }
        };
        word.0.push(piece);
        Ok(())
    }

    fn name(&mut self) -> String {
        let mut name = String::new();
        while let Some(next) = self.peek() {
            let is_special = name.is_empty() && (next.is_ascii_digit() || "?$!#@*-".contains(next));
            if !is_special && !next.is_ascii_alphanumeric() && next != '_' {
                break;
            }
            name.push(next);
            self.rest = &self.rest[1..];
            if is_special {
                break;
            }
        }
        name
    }

    fn ansi_c(&mut self) -> Result<String, Unparsed> {
        let mut text = String::new();
        loop {
            text.push_str(match self.take_raw()? {
                "'" => return Ok(text),
                "\\" => match self.take_raw()? {
                    "n" => "\n",
                    "t" => "\t",
                    "r" => "\r",
                    "e" => "\x1b",
                    same @ ("\\" | "'" | "\"") => same,
                    _ => return Err("spells characters by their codes"),
                },
                other => other,
            });
        }
    }
}

/// Looks only at the end, so that a word of many brackets is not scanned for each.
fn may_be_name(text: &str) -> bool {
    text.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && (text.len() > 256 || is_name(text))
}

fn ends_with_brace(word: &Word) -> bool {
    matches!(word.0.last(), Some(Piece::Text { text, quoted: false }) if text.ends_with('}'))
}

/// Reads the inside of `${ }`. The forms that can run code or assign are refused.
fn parameter(inside: &str) -> Option<(&str, Operation)> {
    if inside.contains(['\'', '"', '`', '\n', '{', '(', '<', '>']) || inside.ends_with('\\') {
        return None;
    }
    if let Some(name) = inside.strip_prefix('#').filter(|name| is_name(name)) {
        return Some((name, Operation::Length));
    }
    let length = match inside.find(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
        Some(0) if inside.len() == 1 && "?$!#@*".contains(inside) => 1,
        other => other.unwrap_or(inside.len()),
    };
    let (name, rest) = inside.split_at(length);
    let is_numbers =
        |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || b":- ".contains(&byte));
    let edit = EDITS.iter().find_map(|edit| Some((*edit, rest.strip_prefix(edit)?)));
    let index = rest.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let operation = match edit {
        _ if name.is_empty() || rest.contains("$[") || rest.contains("$@") => return None,
        _ if rest.is_empty() => Operation::Plain,
        Some((edit, operand)) if !operand.contains(['$', '\\', '[', '~', '&']) => {
            Operation::Edit(edit, operand.to_owned())
        }
        Some(_) => Operation::Other,
        None if rest.trim_start_matches(':').starts_with(['-', '+', '?']) => Operation::Other,
        None if rest.starts_with(['^', ',']) => Operation::Other,
        None if rest.starts_with(':') && is_numbers(rest) => Operation::Other,
        None if index.is_some_and(is_numbers) => Operation::Other,
        None if matches!(index, Some("@" | "*")) => Operation::All,
        None => return None,
    };
    Some((name, operation))
}
