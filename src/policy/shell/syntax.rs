//! Shell text as a tree: brush's grammar over the tokens of [`super::lexer`].
//!
//! brush's own tokenizer and word parser recurse without bound, backtrack exponentially, and lose
//! their place in a here-document inside `$( )`. So the grammar sees only stand-ins for the words,
//! and each stand-in's position leads back to the word itself.

use std::sync::Arc;

use brush_parser::{ParserOptions, SourcePosition, SourceSpan, ast};

/// Why text was not parsed, as the end of a sentence that starts with "it".
pub(super) type Unparsed = &'static str;

pub(super) const BAD_SYNTAX: Unparsed = "is not shell syntax that myclaw knows";
pub(super) const TOO_COMPLEX: Unparsed = "is too long or too deeply nested to follow";

/// These bound the grammar's recursion, and the backtracking that each `case` doubles.
const OPENERS_MAX: usize = 32;
const CASES_MAX: usize = 4;
const CONNECTIVES_MAX: usize = 1000;

const OPENERS: &[&str] =
    &["(", "{", "!", "if", "for", "while", "until", "case", "coproc", "function"];

/// A parsed list of commands.
#[derive(Debug)]
pub(super) struct Script {
    pub(super) program: ast::Program,
    pub(super) tokens: Vec<Token>,
}

#[derive(Debug)]
pub(super) enum Token {
    Operator(&'static str),
    /// The number before a redirection.
    Descriptor(u8),
    /// A word that the lexer puts in, to spell one construct as another.
    Keyword(&'static str),
    Word(Word),
}

#[derive(Debug, Default)]
pub(super) struct Word(pub(super) Vec<Piece>);

#[derive(Debug)]
pub(super) enum Piece {
    Text {
        text: String,
        quoted: bool,
    },
    Parameter {
        name: String,
        operation: Operation,
        quoted: bool,
    },
    Substitution {
        script: Script,
        quoted: bool,
    },
    /// `<( )` or `>( )`.
    Process(Script),
    Arithmetic(Word),
}

/// What `${name...}` does to the value.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Operation {
    Plain,
    Length,
    /// Every element of an array.
    All,
    /// An operator such as `%%`, with its literal operand.
    Edit(&'static str, String),
    /// Something that runs no code, and whose result is not worked out.
    Other,
}

impl Word {
    /// The text, if the word has no quotes and no expansions.
    pub(super) fn bare(&self) -> Option<&str> {
        match self.0.as_slice() {
            [Piece::Text { text, quoted: false }] => Some(text),
            _ => None,
        }
    }

    /// The `NAME` or `NAME+` of a word that starts like an assignment.
    pub(super) fn assigned_name(&self) -> Option<&str> {
        let Some(Piece::Text { text, quoted: false }) = self.0.first() else { return None };
        let (name, _) = text.split_once('=')?;
        is_name(name.strip_suffix('+').unwrap_or(name)).then_some(name)
    }

    pub(super) fn push_text(&mut self, more: &str, is_quoted: bool) {
        match self.0.last_mut() {
            Some(Piece::Text { text, quoted }) if *quoted == is_quoted => text.push_str(more),
            _ => self.0.push(Piece::Text { text: more.to_owned(), quoted: is_quoted }),
        }
    }
}

/// Whether `text` can name a variable.
pub(in crate::policy) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl Script {
    pub(super) fn from_tokens(tokens: Vec<Token>) -> Result<Self, Unparsed> {
        let stand_ins: Vec<_> = tokens.iter().enumerate().map(stand_in).collect();
        let count = |kinds: &[&str]| {
            stand_ins.iter().filter(|token| kinds.contains(&token.to_str())).count()
        };
        if count(OPENERS) > OPENERS_MAX
            || count(&["case"]) > CASES_MAX
            || count(&["&&", "||"]) > CONNECTIVES_MAX
        {
            return Err(TOO_COMPLEX);
        }
        let program = brush_parser::parse_tokens(&stand_ins, &ParserOptions::default());
        Ok(Self { program: program.map_err(|_| BAD_SYNTAX)?, tokens })
    }

    /// The word that a node of the tree stands for.
    pub(super) fn word(&self, node: &ast::Word) -> Option<&Word> {
        self.words_in(node.loc.as_ref()?).next()
    }

    /// The words within a span of the tree.
    pub(super) fn words_in(&self, span: &SourceSpan) -> impl Iterator<Item = &Word> + use<'_> {
        let tokens = self.tokens.get(span.start.index..span.end.index).unwrap_or_default();
        tokens.iter().filter_map(|token| match token {
            Token::Word(word) => Some(word),
            _ => None,
        })
    }
}

fn stand_in((index, token): (usize, &Token)) -> brush_parser::Token {
    let position = |index| Arc::new(SourcePosition { index, line: 1, column: 1 });
    let span = SourceSpan { start: position(index), end: position(index + 1) };
    let is_simple = |text: &&str| {
        is_name(text.trim_start_matches('-'))
            || matches!(*text, "!" | "{" | "}" | "[[" | "]]" | "=" | "==" | "!=")
    };
    let spelling = match token {
        Token::Operator(text) => return brush_parser::Token::Operator((*text).to_owned(), span),
        Token::Descriptor(number) => number.to_string(),
        Token::Keyword(text) => (*text).to_owned(),
        Token::Word(word) if word.assigned_name().is_some() => "name=".to_owned(),
        // The grammar backtracks exponentially over the parentheses of a regular expression.
        Token::Word(word) if word.bare() == Some("=~") => "==".to_owned(),
        Token::Word(word) => word.bare().filter(is_simple).unwrap_or("%").to_owned(),
    };
    brush_parser::Token::Word(spelling, span)
}
