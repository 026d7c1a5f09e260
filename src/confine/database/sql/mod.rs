//! Reads SQL text into the steps by which it could destroy data. It knows nothing of the session.

mod acts;
mod condition;
mod scan;
mod tree;

use std::io::{self, BufRead};
use std::sync::Arc;

use serde::Serialize;

use super::{Danger, is_for_tests, shortened};
use scan::{Dialect, Encoding, Scanned, Statement};
use tree::Tree;

pub(super) use tree::NAME_BYTES_MAX;

/// A text with more steps than this cannot be read.
const STEPS_MAX: usize = 10_000;
/// The parser calls itself, so a statement gets a stack in proportion to its length.
const STACK_BYTES_PER_BYTE: usize = 2048;
/// So much stack the calling thread has to spare.
const SPARE_STACK_BYTES: usize = 1 << 20;

/// Which of the server's catalogs has an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    /// A relation's rows, which for a view are another's.
    Rows,
    Relation,
    Type,
    Function,
    Schema,
    Extension,
    Role,
    Database,
}

/// Something that a statement names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub(super) struct Object {
    pub kind: Kind,
    pub schema: Option<String>,
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Act {
    /// It creates this, unless that exists, or it fails.
    Makes(Object),
    /// It gives this a new name.
    Renames(Object, String),
    /// It may change what a name means, or what depends on what.
    Links,
    /// It may make a name stand for the rows of another table.
    LinksRows,
    /// It destroys this, and all that depends on it.
    Destroys(Object),
    /// It copies rows into this table in bulk.
    Loads(Object),
    /// It is dangerous, and names nothing that could be the command's own.
    Held(Danger),
    Prepares(String, Vec<Act>),
    Executes(String),
}

/// An act with the statement that has it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Step {
    pub act: Act,
    /// As a card shows it.
    pub statement: Arc<str>,
    /// Nothing runs before it that could change the search path.
    pub is_first: bool,
}

#[derive(Debug, Default)]
pub(super) struct Reading {
    pub steps: Vec<Step>,
    /// The text has more than one statement.
    pub has_several: bool,
}

/// Text that can be read several times. It ends at a NUL.
pub(super) trait Text {
    fn open(&mut self) -> io::Result<impl BufRead>;
}

impl Text for &[u8] {
    fn open(&mut self) -> io::Result<impl BufRead> {
        Ok(*self)
    }
}

/// A session's settings can change unseen. So where they matter, the text is read under each, and
/// the steps are those of every reading that the server would accept.
pub(super) fn read(text: impl Text) -> io::Result<Reading> {
    read_as(text, Dialect::default())
}

fn read_as(mut text: impl Text, usual: Dialect) -> io::Result<Reading> {
    let (steps, mut found) = read_once(&mut text, usual)?;
    let mut reading = Reading { steps, has_several: found.statements > 1 };
    let mut is_invalid = found.is_invalid;
    for encoding in [Encoding::Safe, Encoding::Pairs, Encoding::ShiftJis] {
        for has_escapes in [false, true] {
            let is_new = (has_escapes || encoding != Encoding::Safe)
                && (found.depends_on_escapes || !has_escapes)
                && (found.depends_on_encoding || encoding == Encoding::Safe);
            if !is_new {
                continue;
            }
            let (steps, scanned) =
                read_once(&mut text, Dialect { has_escapes, encoding, ..usual })?;
            found.depends_on_escapes |= scanned.depends_on_escapes;
            found.depends_on_encoding |= scanned.depends_on_encoding;
            if scanned.is_invalid {
                continue;
            }
            if std::mem::take(&mut is_invalid) {
                reading.steps.clear();
            }
            reading.has_several |= scanned.statements > 1;
            let acts = |steps: &[Step]| Vec::from_iter(steps.iter().map(|step| step.act.clone()));
            if acts(&steps) != acts(&reading.steps) {
                reading.steps.extend(steps);
            }
        }
    }
    Ok(reading)
}

fn read_once(text: &mut impl Text, dialect: Dialect) -> io::Result<(Vec<Step>, Scanned)> {
    let (mut steps, mut failure) = (Vec::new(), None);
    let bytes = io::Read::bytes(text.open()?);
    let bytes = bytes.map_while(|byte| byte.map_err(|error| failure = Some(error)).ok());
    let scanned = scan::scan(bytes.take_while(|byte| *byte != 0), dialect, &mut |statement| {
        if steps.len() <= STEPS_MAX {
            steps.extend(steps_of(statement, dialect.is_body));
        }
    });
    if steps.len() > STEPS_MAX {
        let statement = format!("(more than {STEPS_MAX} changes at once)").into();
        steps = vec![Step { act: Act::Held(Danger::Beyond), statement, is_first: true }];
    }
    failure.map_or(Ok((steps, scanned)), Err)
}

/// The acts of a function's body. It is `None` if the text cannot be read.
fn read_body(code: &str) -> Option<Vec<Act>> {
    let reading = read_as(code.as_bytes(), Dialect { is_body: true, ..Dialect::default() }).ok()?;
    Some(reading.steps.into_iter().map(|step| step.act).collect())
}

fn steps_of(statement: &Statement, is_body: bool) -> Vec<Step> {
    let text = String::from_utf8_lossy(&statement.text);
    let parse = |text: &str| {
        let text = tree::without_between(text);
        let tree = Tree::parse(&text)?;
        let acts = tree.statements().map(|node| {
            // Nesting would take as long as its depth times its length.
            let is_nested =
                is_body && node.find(squawk_parser::SyntaxKind::AS_FUNC_OPTION).is_some();
            acts::of(node, statement.has_escapes).filter(|_| !is_nested)
        });
        acts.collect::<Option<Vec<_>>>()
    };
    // PL/pgSQL puts what a statement returns into variables.
    let without_variables = || {
        let (sql, variables) = text.split_at(text.to_ascii_lowercase().rfind(" into ")?);
        parse(sql).filter(|_| is_body && !variables.contains(['(', '\'', '"']))
    };
    let is_readable = !statement.is_obscure && !statement.calls_dblink;
    let acts =
        is_readable.then(|| with_stack(text.len(), || parse(&text).or_else(without_variables)));
    let acts = acts.flatten().unwrap_or_else(|| {
        let is_beyond = statement.names_database || statement.calls_dblink;
        let danger = if is_beyond { Danger::Beyond } else { Danger::Unreadable };
        vec![Vec::from_iter(statement.may_destroy.then_some(Act::Held(danger)))]
    });
    if acts.iter().all(Vec::is_empty) {
        return Vec::new();
    }
    let shown: Arc<str> = shortened(&without_passwords(&text)).into();
    let steps = acts.into_iter().enumerate().flat_map(|(index, acts)| {
        let (shown, is_first) = (&shown, statement.is_first && index == 0);
        acts.into_iter().map(move |act| Step { act, statement: shown.clone(), is_first })
    });
    steps.collect()
}

/// Runs the parser on so many bytes. If it panics, they cannot be read.
fn with_stack<T: Send>(bytes: usize, parse: impl FnOnce() -> Option<T> + Send) -> Option<T> {
    let stack_bytes = bytes * STACK_BYTES_PER_BYTE;
    if stack_bytes <= SPARE_STACK_BYTES {
        return std::panic::catch_unwind(std::panic::AssertUnwindSafe(parse)).ok()?;
    }
    let thread = std::thread::Builder::new().stack_size(stack_bytes + 2 * SPARE_STACK_BYTES);
    std::thread::scope(|scope| thread.spawn_scoped(scope, parse).ok()?.join().ok()?)
}

/// Masks every string of a statement that speaks of a password.
fn without_passwords(statement: &str) -> String {
    let lower = statement.to_ascii_lowercase();
    if !["passw", "pwd", "secret", "://"].iter().any(|word| lower.contains(word)) {
        return statement.to_owned();
    }
    let parts = statement.split('\'').enumerate();
    let parts = parts.map(|(index, part)| if index % 2 == 0 { part } else { crate::text::MASK });
    let masked = Vec::from_iter(parts).join("'");
    // In code, a password can be in dollar quotes too.
    let lower = masked.to_ascii_lowercase();
    let in_dollars = ["password $", "password$"].iter().filter_map(|start| lower.find(start)).min();
    match in_dollars {
        Some(at) => format!("{} {}", &masked[..at + "password".len()], crate::text::MASK),
        None => masked,
    }
}

#[cfg(test)]
mod tests;
