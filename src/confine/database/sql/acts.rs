//! What a parsed statement does to data.

use squawk_parser::SyntaxKind::{self, *};

use super::condition::Target;
use super::tree::Node;
use super::{Act, Danger, Kind, Object};

/// It is `None` if the statement is not shaped as expected.
pub(super) fn of(statement: Node, has_escapes: bool) -> Option<Vec<Act>> {
    let held = |danger| Some(vec![Act::Held(danger)]);
    match statement.kind() {
        DO | CALL => held(Danger::Unreadable),
        ALTER_SYSTEM => held(Danger::Beyond),
        COPY if statement.find(COPY_PROGRAM).is_some() && writes_or_runs(statement) => {
            held(Danger::Beyond)
        }
        COPY if statement.child(COPY_FROM).is_some() => {
            Some(Vec::from_iter(object(Kind::Rows, statement).map(Act::Loads)))
        }
        EXPLAIN if !is_analysed(statement) => Some(Vec::new()),
        PREPARE => {
            let name = statement.child(PREPARED_STATEMENT)?.name();
            Some(vec![Act::Prepares(name, within(statement)?)])
        }
        CREATE_FUNCTION | CREATE_PROCEDURE | CREATE_RULE => {
            let mut acts = within(statement)?;
            acts.extend(body(statement, has_escapes)?);
            Some(acts.into_iter().filter_map(deferred).chain(made(statement)).collect())
        }
        _ => match statement.children().next()?.kind() {
            DROP_KW => dropped(statement),
            TRUNCATE_KW => {
                let tables = statement.child(TABLE_LIST)?.operands();
                tables.map(|table| Some(Act::Destroys(object(Kind::Rows, table)?))).collect()
            }
            ALTER_KW => altered(statement),
            _ => {
                let stands_for_rows = matches!(statement.kind(), CREATE_FOREIGN_TABLE)
                    || statement.find(CREATE_VIEW).is_some();
                let link = stands_for_rows.then_some(Act::LinksRows);
                Some(within(statement)?.into_iter().chain(made(statement)).chain(link).collect())
            }
        },
    }
}

/// Reading a file of the server's is the one harmless use of `COPY` there.
fn writes_or_runs(copy: Node) -> bool {
    copy.child(COPY_FROM).is_none_or(|source| source.find(PROGRAM_KW).is_some())
}

fn is_analysed(explain: Node) -> bool {
    let options = explain.children().take(explain.children().count().saturating_sub(1));
    options.flat_map(Node::tokens).any(|word| word.name().starts_with("analy"))
}

/// What an act comes to in code that runs later, when its names may mean other things.
fn deferred(act: Act) -> Option<Act> {
    match act {
        Act::Destroys(_) => Some(Act::Held(Danger::Destroys)),
        Act::Executes(_) | Act::Prepares(..) => Some(Act::Held(Danger::Unreadable)),
        Act::Held(_) => Some(act),
        Act::Makes(_) | Act::Renames(..) | Act::Loads(_) | Act::Links | Act::LinksRows => None,
    }
}

/// The acts of a function's body, where that is a string.
fn body(function: Node, has_escapes: bool) -> Option<Vec<Act>> {
    let Some(definition) = function.find(AS_FUNC_OPTION) else { return Some(Vec::new()) };
    let language = function.find(LANGUAGE_FUNC_OPTION)?.operands().next()?.name();
    let is_readable = !has_escapes && matches!(language.trim_matches('\''), "sql" | "plpgsql");
    let literal = definition.child(AS_DEFINITION).filter(|_| is_readable)?.text();
    let code = match literal.strip_prefix('\'') {
        Some(rest) => rest.strip_suffix('\'')?.replace("''", "'"),
        None => {
            let tag = &literal[..literal.strip_prefix('$')?.find('$')? + 2];
            literal.strip_prefix(tag)?.strip_suffix(tag)?.to_owned()
        }
    };
    super::read_body(&code)
}

/// The changes to rows at any depth of a statement.
fn within(statement: Node) -> Option<Vec<Act>> {
    let mut acts = Vec::new();
    for node in statement.all() {
        match node.kind() {
            DELETE | UPDATE | MERGE => {
                let table =
                    object(Kind::Rows, node.operands().find(|part| part.kind() != WITH_CLAUSE)?)?;
                let alias = node.child(OPTIONAL_AS_ALIAS).map_or(table.name.clone(), Node::name);
                if !is_conditional(node, &Target { name: table.name.clone(), alias }) {
                    acts.push(Act::Destroys(table));
                }
            }
            EXECUTE => acts.push(Act::Executes(node.child(PREPARED_STATEMENT_REF)?.name())),
            _ => {}
        }
    }
    Some(acts)
}

fn is_conditional(change: Node, target: &Target) -> bool {
    if change.kind() != MERGE {
        return change.child(WHERE_CURRENT_OF).is_some()
            || target.is_narrowed_by(change.child(WHERE_CLAUSE));
    }
    let join = change.child(USING_ON_CLAUSE).and_then(|using| using.child(ON_CLAUSE));
    let is_joined = target.is_narrowed_by(join);
    change.operands().all(|clause| {
        clause.child(MERGE_DELETE).or(clause.child(MERGE_UPDATE)).is_none()
            || clause.kind() == MERGE_WHEN_MATCHED && is_joined
            || target.is_narrowed_by(clause.child(MERGE_CONDITION))
    })
}

/// The object that `node` starts with the name of.
fn object(kind: Kind, node: Node) -> Option<Object> {
    let name = node.all().find(|part| matches!(part.kind(), PATH | PATH_REF));
    let mut path = name.unwrap_or(node).path();
    Some(Object { kind, name: path.pop()?, schema: path.pop() })
}

/// The kind of thing that a statement creates or drops, and the node that names it in each case.
fn subject(statement: SyntaxKind) -> Option<(Kind, SyntaxKind)> {
    Some(match statement {
        CREATE_TABLE
        | CREATE_TABLE_AS
        | CREATE_FOREIGN_TABLE
        | INTO_CLAUSE
        | CREATE_VIEW
        | CREATE_MATERIALIZED_VIEW
        | CREATE_SEQUENCE => (Kind::Relation, PATH),
        DROP_TABLE | DROP_FOREIGN_TABLE | DROP_VIEW | DROP_MATERIALIZED_VIEW | DROP_SEQUENCE => {
            (Kind::Relation, PATH_REF)
        }
        CREATE_TYPE | CREATE_DOMAIN => (Kind::Type, PATH),
        DROP_TYPE | DROP_DOMAIN => (Kind::Type, PATH_REF),
        CREATE_FUNCTION | CREATE_PROCEDURE | CREATE_AGGREGATE => (Kind::Function, PATH),
        DROP_FUNCTION | DROP_PROCEDURE | DROP_ROUTINE | DROP_AGGREGATE => {
            (Kind::Function, PATH_REF)
        }
        CREATE_SCHEMA => (Kind::Schema, SCHEMA),
        DROP_SCHEMA => (Kind::Schema, SCHEMA_REF),
        CREATE_EXTENSION => (Kind::Extension, EXTENSION),
        DROP_EXTENSION => (Kind::Extension, EXTENSION_REF),
        CREATE_ROLE | CREATE_USER | CREATE_GROUP => (Kind::Role, ROLE),
        DROP_ROLE | DROP_USER | DROP_GROUP => (Kind::Role, ROLE_REF),
        CREATE_DATABASE => (Kind::Database, DATABASE),
        DROP_DATABASE => (Kind::Database, DATABASE_REF),
        _ => return None,
    })
}

fn made(statement: Node) -> impl Iterator<Item = Act> {
    statement.all().filter_map(|node| {
        let (kind, naming) = subject(node.kind())?;
        Some(Act::Makes(object(kind, node.find(naming)?)?))
    })
}

fn dropped(statement: Node) -> Option<Vec<Act>> {
    // These hold no rows, and no rows go with them.
    if matches!(
        statement.kind(),
        DROP_INDEX | DROP_TRIGGER | DROP_RULE | DROP_POLICY | DROP_STATISTICS
    ) {
        return Some(Vec::new());
    }
    let Some((kind, naming)) = subject(statement.kind()) else {
        return Some(vec![Act::Held(Danger::Destroys)]);
    };
    let names = statement.walk(|node| node.kind() != naming && node.kind() != PARAM_LIST);
    let names = names.filter(|node| node.kind() == naming);
    let acts: Vec<_> =
        names.map(|name| object(kind, name).map(Act::Destroys)).collect::<Option<_>>()?;
    (!acts.is_empty()).then_some(acts)
}

fn altered(statement: Node) -> Option<Vec<Act>> {
    let kind = match statement.kind() {
        ALTER_DATABASE => Kind::Database,
        ALTER_TYPE | ALTER_DOMAIN => Kind::Type,
        ALTER_SCHEMA => Kind::Schema,
        _ => Kind::Relation,
    };
    let subject = || object(kind, statement.operands().find(|part| part.kind() != IF_EXISTS)?);
    let mut acts = Vec::new();
    for node in statement.all() {
        match node.kind() {
            DROP_COLUMN | DROP_ATTRIBUTE => acts.push(Act::Destroys(subject()?)),
            ALTER_COLUMN if overwrites(node)? => acts.push(Act::Destroys(subject()?)),
            // Under its new name, it could pass for a test's.
            DATABASE_RENAME_TO if super::is_for_tests(&node.name()) => {
                acts.push(Act::Destroys(subject()?));
            }
            _ if is_renaming(node) => acts.push(Act::Renames(subject()?, node.name())),
            _ => {}
        }
    }
    let links = [RENAME_KW, SCHEMA_KW, INHERIT_KW, ATTACH_KW, REFERENCES_KW, TYPE_KW];
    let is_link = statement.tokens().any(|word| links.contains(&word.kind()));
    acts.extend(is_link.then_some(Act::Links));
    Some(acts)
}

fn is_renaming(node: Node) -> bool {
    node.children().map(Node::kind).take(2).eq([RENAME_KW, TO_KW])
}

/// Whether a column's new type comes with values that owe nothing to the old ones.
fn overwrites(column: Node) -> Option<bool> {
    let Some(values) = column.find(USING_EXPR) else { return Some(false) };
    let name = column.child(COLUMN_NAME_REF)?.name();
    Some(!values.all().any(|node| node.kind() == NAME_REF && node.name() == name))
}
