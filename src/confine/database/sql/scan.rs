//! Splits text into statements as PostgreSQL's lexer would, in bounded memory, and picks out those
//! that need the parser. No other statement can destroy data, since each that can has a keyword.
//!
//! A statement is rewritten so that the parser cannot read it otherwise than the server: with no
//! comments, and with every string in plain quotes.

use std::iter::Peekable;

/// A statement that is longer than this, without its strings and comments, cannot be read.
const STATEMENT_BYTES_MAX: usize = 2 << 20;
/// The same for brackets in brackets, and for operators in a row.
const DEPTH_MAX: usize = 200;
/// How much is kept of a string that cannot be code.
const STRING_BYTES_MAX: usize = 100;
const WORD_BYTES_MAX: usize = 1024;

/// The settings of a session that change where a string or a name ends.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Dialect {
    /// `standard_conforming_strings` is off.
    pub has_escapes: bool,
    pub encoding: Encoding,
    /// The text is the body of a function.
    pub is_body: bool,
}

/// Kinds of client encoding, by whether the second byte of a character can look like ASCII.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Encoding {
    #[default]
    Safe,
    /// BIG5, GBK, GB18030 and UHC.
    Pairs,
    ShiftJis,
}

/// A statement that needs the parser.
#[derive(Debug, Default)]
pub(super) struct Statement {
    pub text: Vec<u8>,
    /// Otherwise it can at most create something.
    pub may_destroy: bool,
    /// It names a database, or calls another.
    pub names_database: bool,
    pub calls_dblink: bool,
    /// It is past a limit, or spells a name with escapes.
    pub is_obscure: bool,
    /// One of its strings has escapes, which are left as they were.
    pub has_escapes: bool,
    /// No statement comes before it.
    pub is_first: bool,
    may_create: bool,
}

/// What holds for the whole text.
#[derive(Debug, Default)]
pub(super) struct Scanned {
    pub statements: usize,
    /// The server would find a syntax error, and so run none of it.
    pub is_invalid: bool,
    /// It reads otherwise with `standard_conforming_strings` off.
    pub depends_on_escapes: bool,
    pub depends_on_encoding: bool,
}

/// The keywords that matter for what follows them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Word {
    #[default]
    Other,
    Create,
    Alter,
    Do,
    Begin,
    /// `FOR` or `ON`. These and `DO` are reserved, and no statement can follow them outside a rule.
    Clause,
    /// `INSERT` or `MERGE`.
    Insert,
}

/// What the last token means for a quote that follows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Before {
    Other,
    Letter(u8),
    Unicode,
    /// A string, which goes on at a quote on a later line.
    String {
        quoting: Quoting,
        is_later_line: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Quoting {
    Plain,
    Escapes,
    NoEscapes,
}

struct Scanner<'a, I: Iterator<Item = u8>> {
    bytes: Peekable<I>,
    dialect: Dialect,
    each: &'a mut dyn FnMut(&Statement),
    scanned: Scanned,
    statement: Statement,
    word: Vec<u8>,
    first: Option<Word>,
    previous: Word,
    before: Before,
    needs_space: bool,
    depth: usize,
    operators: usize,
    /// After `BEGIN ATOMIC`, only the parser can tell where a statement ends.
    is_atomic: bool,
}

pub(super) fn scan(
    bytes: impl Iterator<Item = u8>,
    dialect: Dialect,
    each: &mut dyn FnMut(&Statement),
) -> Scanned {
    let mut scanner = Scanner {
        bytes: bytes.peekable(),
        dialect,
        each,
        scanned: Scanned::default(),
        statement: Statement { text: Vec::with_capacity(256), ..Statement::default() },
        word: Vec::with_capacity(64),
        first: None,
        previous: Word::Other,
        before: Before::Other,
        needs_space: false,
        depth: 0,
        operators: 0,
        is_atomic: false,
    };
    while let Some(byte) = scanner.bytes.next() {
        scanner.scanned.is_invalid |= scanner.token(byte).is_none();
    }
    scanner.end_statement();
    scanner.scanned
}

fn starts_word(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || !byte.is_ascii()
}

impl<I: Iterator<Item = u8>> Scanner<'_, I> {
    /// Reads what starts with `byte`. It is `None` if that is no token.
    fn token(&mut self, byte: u8) -> Option<()> {
        if matches!(byte, b' ' | b'\t'..=b'\r') || byte == b'-' && self.eat(b'-') {
            while byte == b'-' && self.bytes.next_if(|next| !b"\n\r".contains(next)).is_some() {}
            match &mut self.before {
                Before::String { is_later_line, .. } => *is_later_line |= b"\n\r".contains(&byte),
                other => *other = Before::Other,
            }
            self.needs_space = true;
            return Some(());
        }
        let before = std::mem::replace(&mut self.before, Before::Other);
        if byte == b'/' && self.eat(b'*') {
            self.needs_space = true;
            return self.comment();
        }
        let previous = std::mem::take(&mut self.previous);
        let operators = std::mem::take(&mut self.operators);
        match byte {
            b'\'' => return self.string(before),
            b'"' => return self.quoted_name(before),
            b'$' if !self.bytes.peek().is_some_and(u8::is_ascii_digit) => return self.dollars(),
            b';' if self.depth == 0 && !self.is_atomic => self.end_statement(),
            _ if starts_word(byte) => self.keyword_or_name(byte, previous),
            _ => self.push(byte),
        }
        match byte {
            b'\\' => return None,
            b'(' | b'[' => self.depth += 1,
            b')' | b']' => self.depth = self.depth.saturating_sub(1),
            b'&' if before == Before::Letter(b'u') => self.before = Before::Unicode,
            b'_' | b',' | b';' => {}
            _ if byte.is_ascii_punctuation() => self.operators = operators + 1,
            _ => {}
        }
        self.statement.is_obscure |= self.depth.max(self.operators) > DEPTH_MAX;
        Some(())
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.bytes.next_if_eq(&byte).is_some()
    }

    fn push(&mut self, byte: u8) {
        let text = &mut self.statement.text;
        if text.len() >= STATEMENT_BYTES_MAX {
            self.statement.is_obscure = true;
            return;
        }
        if std::mem::take(&mut self.needs_space) && !text.is_empty() {
            text.push(b' ');
        }
        text.push(byte);
    }

    fn end_statement(&mut self) {
        let statement = &mut self.statement;
        statement.is_first = self.scanned.statements == 0;
        self.scanned.statements += usize::from(!statement.text.is_empty());
        self.scanned.statements += usize::from(self.is_atomic);
        if statement.may_destroy || statement.may_create {
            (self.each)(statement);
        }
        statement.text.clear();
        *statement = Statement { text: std::mem::take(&mut statement.text), ..Default::default() };
        self.first = None;
    }

    fn comment(&mut self) -> Option<()> {
        let mut depth = 1_usize;
        while depth > 0 {
            match self.bytes.next()? {
                b'/' if self.eat(b'*') => depth += 1,
                b'*' if self.eat(b'/') => depth -= 1,
                _ => {}
            }
        }
        Some(())
    }

    /// Takes the second byte of the character that `byte` starts, if this encoding has pairs. One
    /// that looks like ASCII is changed, so that the parser does not take it for that.
    fn second_byte(&mut self, byte: u8, matters: fn(u8) -> bool) -> Option<u8> {
        if byte.is_ascii() {
            return None;
        }
        let next = *self.bytes.peek()?;
        self.scanned.depends_on_encoding |= matters(next);
        let is_pair = match self.dialect.encoding {
            Encoding::Safe => false,
            Encoding::Pairs => true,
            Encoding::ShiftJis => !(0xa1..=0xdf).contains(&byte),
        };
        self.bytes.next_if(|_| is_pair && next >= b'@').map(|_| 0xff)
    }

    /// Reads a word into `self.word`, as it is spelled.
    fn read_word(&mut self, first: u8, takes_dollars: bool) {
        let goes_on = |next: &u8| {
            starts_word(*next) || next.is_ascii_digit() || takes_dollars && *next == b'$'
        };
        let ends_word = |next: u8| next >= b'@' && !starts_word(next);
        self.word.clear();
        let mut next = Some(first);
        while let Some(byte) = next {
            let second = self.bytes.peek().copied();
            let second = self.second_byte(byte, ends_word).and(second);
            if self.word.len() < WORD_BYTES_MAX {
                self.word.push(byte);
                self.word.extend(second);
            } else {
                (self.statement.is_obscure, self.statement.may_destroy) = (true, true);
            }
            next = self.bytes.next_if(goes_on);
        }
    }

    fn keyword_or_name(&mut self, first: u8, previous: Word) {
        self.read_word(first, true);
        let mut word = std::mem::take(&mut self.word);
        for byte in &word {
            let is_second_byte = !starts_word(*byte) && !matches!(byte, b'0'..=b'9' | b'$');
            self.push(if is_second_byte { 0xff } else { *byte });
        }
        word.make_ascii_lowercase();
        if let [letter] = word[..] {
            self.before = Before::Letter(letter);
        }
        self.note_word(&word, previous);
        self.word = word;
    }

    fn note_word(&mut self, word: &[u8], previous: Word) {
        self.previous = match word {
            b"create" => Word::Create,
            b"alter" => Word::Alter,
            b"do" => Word::Do,
            b"begin" => Word::Begin,
            b"for" | b"on" => Word::Clause,
            b"insert" | b"merge" => Word::Insert,
            _ => Word::Other,
        };
        let is_first = self.first.is_none();
        let first = *self.first.get_or_insert(self.previous);
        let statement = &mut self.statement;
        statement.calls_dblink |= first != Word::Create && is_dblink_call(word);
        statement.names_database |= word == b"database";
        statement.may_create |=
            first == Word::Create || word == b"into" && previous != Word::Insert;
        statement.may_destroy |= match word {
            b"drop" | b"truncate" | b"execute" => true,
            b"update" | b"delete" => !matches!(previous, Word::Clause | Word::Do),
            b"do" | b"call" | b"copy" => is_first,
            b"function" | b"procedure" | b"rule" | b"view" | b"server" => first == Word::Create,
            b"system" | b"type" | b"rename" | b"schema" | b"inherit" | b"attach"
            | b"references" => first == Word::Alter,
            _ => statement.calls_dblink,
        };
        self.is_atomic |= first == Word::Create && previous == Word::Begin && word == b"atomic";
        let starts_block = matches!(word, b"begin" | b"then" | b"else" | b"loop");
        if self.dialect.is_body && starts_block && !statement.may_destroy && self.depth == 0 {
            self.end_statement();
        }
    }

    fn quoted_name(&mut self, before: Before) -> Option<()> {
        let start = self.statement.text.len();
        self.push(b'"');
        loop {
            let byte = self.bytes.next()?;
            self.push(byte);
            if byte == b'"' {
                break;
            }
        }
        let statement = &mut self.statement;
        let name = statement.text[start..].trim_ascii().split(|byte| *byte == b'"').nth(1);
        statement.calls_dblink |= name.is_some_and(is_dblink_call);
        statement.is_obscure |= before == Before::Unicode;
        statement.may_destroy |= statement.calls_dblink;
        Some(())
    }

    fn may_be_code(&self) -> bool {
        matches!(self.first, Some(Word::Create | Word::Do))
    }

    /// Adds a byte to the string that starts at `start`, unless enough of that is kept.
    fn push_text(&mut self, byte: u8, start: usize) {
        const CUT: &[u8] = "…".as_bytes();
        let (text, goes_on) = (&self.statement.text, (0x80..0xc0).contains(&byte));
        let length = text.len().saturating_sub(start);
        if length < STRING_BYTES_MAX || self.may_be_code() {
            (0..if byte == b'\'' { 2 } else { 1 }).for_each(|_| self.push(byte));
        } else if goes_on && length < STRING_BYTES_MAX + 3 && !text.ends_with(CUT) {
            self.push(byte);
        } else if !text.ends_with(CUT) {
            CUT.iter().for_each(|byte| self.push(*byte));
        }
    }

    fn string(&mut self, before: Before) -> Option<()> {
        let quoting = match before {
            Before::String { quoting, is_later_line: true } => quoting,
            Before::Letter(b'e') => Quoting::Escapes,
            Before::Letter(b'b' | b'x') | Before::Unicode => Quoting::NoEscapes,
            _ => Quoting::Plain,
        };
        if let Before::String { is_later_line: true, .. } | Before::Letter(b'e') = before {
            self.statement.text.pop();
            self.needs_space = false;
        }
        if !matches!(before, Before::String { is_later_line: true, .. }) {
            self.push(b'\'');
        }
        self.statement.has_escapes |= before == Before::Unicode;
        let has_escapes =
            quoting == Quoting::Escapes || quoting == Quoting::Plain && self.dialect.has_escapes;
        let start = self.statement.text.len();
        loop {
            let mut byte = self.bytes.next()?;
            if byte == b'\'' && !self.eat(b'\'') {
                break;
            }
            if byte == b'\\' {
                let escapes_quote = self.bytes.peek() == Some(&b'\'');
                self.scanned.depends_on_escapes |= quoting == Quoting::Plain && escapes_quote;
                if has_escapes {
                    self.statement.has_escapes = true;
                    byte = self.bytes.next()?;
                    (!escapes_quote).then(|| self.push_text(b'\\', start));
                }
            }
            self.push_text(byte, start);
            if let Some(second) = self.second_byte(byte, |next| next == b'\\') {
                self.push_text(second, start);
            }
        }
        self.push(b'\'');
        self.before = Before::String { quoting, is_later_line: false };
        Some(())
    }

    /// Code keeps its dollar quotes, which are easier to read on a card.
    fn dollars(&mut self) -> Option<()> {
        self.word.clear();
        if let Some(first) = self.bytes.next_if(|next| starts_word(*next)) {
            self.read_word(first, false);
        }
        self.eat(b'$').then_some(())?;
        let tag = [b"$", &self.word[..], b"$"].concat();
        let is_verbatim = self.may_be_code() && tag.is_ascii();
        let quote = if is_verbatim { &tag[..] } else { b"'" };
        self.needs_space = true;
        quote.iter().for_each(|byte| self.push(*byte));
        let (start, mut matched) = (self.statement.text.len(), 0);
        while matched < tag.len() {
            let byte = self.bytes.next()?;
            if byte == tag[matched] {
                matched += 1;
                continue;
            }
            let no_tag = &tag[..std::mem::replace(&mut matched, usize::from(byte == b'$'))];
            for byte in no_tag.iter().copied().chain((byte != b'$').then_some(byte)) {
                if is_verbatim { self.push(byte) } else { self.push_text(byte, start) }
            }
        }
        quote.iter().for_each(|byte| self.push(*byte));
        Some(())
    }
}

/// These functions run text as a statement, in any database.
fn is_dblink_call(name: &[u8]) -> bool {
    matches!(name, b"dblink" | b"dblink_exec" | b"dblink_open" | b"dblink_send_query")
}
