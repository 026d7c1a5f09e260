//! The parser's output as a tree that takes no recursion to build, walk or free.

use std::borrow::Cow;

use squawk_parser::{EntryPoint, LexedStr, StrStep, SyntaxKind};

/// The server cuts every name to this length.
pub(in crate::confine::database) const NAME_BYTES_MAX: usize = 63;

/// Its entries are in the order in which they start.
pub(super) struct Tree<'a> {
    text: &'a str,
    entries: Vec<Entry>,
}

struct Entry {
    kind: SyntaxKind,
    is_token: bool,
    start: u32,
    end: u32,
    /// The first entry that is not inside this one.
    next: u32,
}

/// A node or a token.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    tree: &'a Tree<'a>,
    index: u32,
}

/// The parser takes an `OR` after `BETWEEN a AND b` for part of `b`, and fails on much that follows
/// it. So where both words occur, an operator stands in for `BETWEEN`, which joins the same parts.
pub(super) fn without_between(text: &str) -> Cow<'_, str> {
    if !text.as_bytes().windows(7).any(|word| word.eq_ignore_ascii_case(b"between")) {
        return text.into();
    }
    let (mut plain, mut end) = (text.to_owned(), 0);
    let words = squawk_lexer::tokenize(text).map(|token| {
        end += token.len as usize;
        end - token.len as usize..end
    });
    let words = Vec::from_iter(words.filter(|range| &text[range.clone()] != " "));
    let is = |index: usize, any: &[&str]| {
        let word = words.get(index).map_or("", |range| &text[range.clone()]);
        any.iter().any(|one| one.eq_ignore_ascii_case(word))
    };
    let has_or = (0..words.len()).any(|index| is(index, &["or"]));
    for index in (1..words.len()).filter(|index| has_or && is(*index, &["between"])) {
        // These start the frame of a window.
        if !is(index - 1, &["rows", "range", "groups"]) {
            let start = words[index - usize::from(is(index - 1, &["not"]))].start;
            let end = words[index + usize::from(is(index + 1, &["symmetric", "asymmetric"]))].end;
            plain.replace_range(start..end, &format!(" #{}", " ".repeat(end - start - 2)));
        }
    }
    plain.into()
}

impl<'a> Tree<'a> {
    /// It is `None` if the parser finds any fault.
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let tokens = LexedStr::new(text);
        let mut is_sound = tokens.errors().next().is_none();
        let (mut entries, mut open, mut at) = (Vec::<Entry>::new(), Vec::new(), 0);
        let output = EntryPoint::SourceFile.parse(&tokens.to_input());
        tokens.intersperse_trivia(&output, &mut |step| {
            let (start, next) = (at, entries.len() as u32 + 1);
            match step {
                StrStep::Token { kind, text } => {
                    at += text.len() as u32;
                    is_sound &= kind != SyntaxKind::COMMENT;
                    if kind != SyntaxKind::WHITESPACE {
                        entries.push(Entry { kind, is_token: true, start, end: at, next });
                    }
                }
                StrStep::Enter { kind } => {
                    open.push(entries.len());
                    entries.push(Entry { kind, is_token: false, start, end: at, next });
                }
                StrStep::Exit => {
                    if let Some(index) = open.pop() {
                        (entries[index].end, entries[index].next) = (at, next - 1);
                    }
                }
                StrStep::Error { .. } => is_sound = false,
            }
        });
        let tree = Self { text, entries };
        let is_misread = |node: Node| {
            node.kind() == SyntaxKind::BETWEEN_EXPR
                && node.operands().any(|bound| bound.child(SyntaxKind::OR_KW).is_some())
        };
        is_sound &=
            at as usize == text.len() && !Node { tree: &tree, index: 0 }.all().any(is_misread);
        is_sound.then_some(tree)
    }

    pub(super) fn statements(&'a self) -> impl Iterator<Item = Node<'a>> {
        Node { tree: self, index: 0 }.operands()
    }
}

impl<'a> Node<'a> {
    fn entry(self) -> &'a Entry {
        &self.tree.entries[self.index as usize]
    }

    pub(super) fn kind(self) -> SyntaxKind {
        self.entry().kind
    }

    pub(super) fn text(self) -> &'a str {
        &self.tree.text[self.entry().start as usize..self.entry().end as usize]
    }

    /// Itself and all below it, but for what is inside a node that `enters` turns down.
    pub(super) fn walk(self, enters: impl Fn(Self) -> bool) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), move |node| {
            let index = if enters(*node) { node.index + 1 } else { node.entry().next };
            (index < self.entry().next).then_some(Self { index, ..self })
        })
    }

    pub(super) fn all(self) -> impl Iterator<Item = Self> {
        self.walk(|_| true)
    }

    pub(super) fn children(self) -> impl Iterator<Item = Self> {
        self.walk(move |node| node.index == self.index).skip(1)
    }

    /// The children that are not tokens.
    pub(super) fn operands(self) -> impl Iterator<Item = Self> {
        self.children().filter(|child| !child.entry().is_token)
    }

    pub(super) fn tokens(self) -> impl Iterator<Item = Self> {
        self.all().filter(|node| node.entry().is_token)
    }

    pub(super) fn child(self, kind: SyntaxKind) -> Option<Self> {
        self.children().find(|child| child.kind() == kind)
    }

    /// The first node of `kind`, at any depth.
    pub(super) fn find(self, kind: SyntaxKind) -> Option<Self> {
        self.all().find(|node| node.kind() == kind)
    }

    /// The parts of the dotted name that it is, as the server stores them.
    pub(super) fn path(self) -> Vec<String> {
        let parts = self.tokens().filter(|token| token.kind() != SyntaxKind::DOT);
        let stored = |text: &str| {
            let quoted = text.strip_prefix('"').and_then(|text| text.strip_suffix('"'));
            let mut name =
                quoted.map_or_else(|| text.to_ascii_lowercase(), |name| name.replace("\"\"", "\""));
            // The server's encoding may spend fewer bytes on other letters, so it cuts those.
            if name.is_ascii() {
                name.truncate(NAME_BYTES_MAX);
            }
            name
        };
        parts.map(|part| stored(part.text())).collect()
    }

    /// The last part of that.
    pub(super) fn name(self) -> String {
        self.path().pop().unwrap_or_default()
    }
}
