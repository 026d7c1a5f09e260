//! Tells a condition from one that only looks like it, such as `WHERE 1 = 1`.

use std::collections::HashSet;

use squawk_parser::SyntaxKind::*;

use super::tree::Node;

/// These are spelled as columns are.
const SESSION_VALUES: [&str; 12] = [
    "user",
    "current_user",
    "session_user",
    "system_user",
    "current_role",
    "current_catalog",
    "current_schema",
    "current_date",
    "current_time",
    "current_timestamp",
    "localtime",
    "localtimestamp",
];

/// Each operator with the one that says the opposite.
const OPPOSITES: [(&str, &str); 8] = [
    ("=", "<>"),
    ("=", "!="),
    ("<", ">="),
    (">", "<="),
    ("is", "is not"),
    ("in", "not in"),
    ("like", "not like"),
    ("is not distinct from", "is distinct from"),
];

/// The table whose rows a statement changes.
pub(super) struct Target {
    pub name: String,
    /// The name that it goes by in the statement.
    pub alias: String,
}

impl Target {
    /// Whether the condition that ends `clause` can leave some rows out.
    pub(super) fn is_narrowed_by(&self, clause: Option<Node>) -> bool {
        let condition = clause.and_then(|clause| clause.operands().last());
        condition.is_some_and(|condition| self.can_differ(condition, true))
    }

    /// Whether `condition` is other than `value` for some rows.
    fn can_differ(&self, condition: Node, value: bool) -> bool {
        let (condition, is_negated) = bare(condition);
        let value = value != is_negated;
        let joint = [AND_KW, OR_KW].into_iter().find(|joint| is_joined_by(condition, *joint));
        let Some(joint) = joint else {
            return match self.constant(condition) {
                Some(constant) => constant != value,
                None => self.looks_at_row(condition),
            };
        };
        let is_joint = |node: Node| is_joined_by(node, joint) || node.kind() == PAREN_EXPR;
        let is_part =
            |node: &Node| !is_joint(*node) && ![joint, L_PAREN, R_PAREN].contains(&node.kind());
        let mut parts = condition.walk(is_joint).filter(is_part);
        if (joint == AND_KW) == value {
            return parts.any(|part| self.can_differ(part, value));
        }
        let mut said = HashSet::new();
        parts.all(|part| {
            let (claim, is_negated) = claim(part);
            let is_contradicted = said.contains(&(claim.clone(), !is_negated));
            said.insert((claim, is_negated));
            !is_contradicted && self.can_differ(part, value)
        })
    }

    /// The value of a condition that is the same for all rows, where that is plain to see.
    fn constant(&self, condition: Node) -> Option<bool> {
        if condition.kind() == LITERAL {
            return condition.text().to_ascii_lowercase().parse().ok();
        }
        let (left, operator, right) = comparison(condition)?;
        let number =
            |node: Node| bare(node).0.text().parse::<f64>().ok().filter(|it| it.is_finite());
        let order = match number(left).zip(number(right)) {
            Some((left, right)) => left.partial_cmp(&right),
            None => {
                (bare(left).0.text() == bare(right).0.text()).then_some(std::cmp::Ordering::Equal)
            }
        };
        let is_key = matches!(&*left.name(), "id" | "ctid");
        match (&*operator, order) {
            ("=" | "is not distinct from" | "like", Some(order)) => Some(order.is_eq()),
            ("<>" | "!=" | "is distinct from", Some(order)) => Some(order.is_ne()),
            ("<", Some(order)) => Some(order.is_lt()),
            ("<=", Some(order)) => Some(order.is_le()),
            (">", Some(order)) => Some(order.is_gt()),
            (">=", Some(order)) => Some(order.is_ge()),
            ("like" | "ilike", _) if matches!(right.text(), "'%'" | "'%%'") => Some(true),
            ("is not", _) if is_key && right.find(NULL_KW).is_some() => Some(true),
            (">" | ">=" | "<>" | "!=", _) if is_key && number(right)? <= 0.0 => Some(true),
            ("in", _) if self.selects_all(bare(right).0) => Some(true),
            _ => None,
        }
    }

    /// Whether `query` is a plain selection of every row of the table itself.
    fn selects_all(&self, query: Node) -> bool {
        let is_plain = |clause: Node| match clause.kind() {
            SELECT_CLAUSE => clause.find(CALL_EXPR).is_none(),
            FROM_CLAUSE => clause.operands().all(|item| {
                item.kind() == RELATION_FROM_ITEM
                    && item.find(PATH_REF).is_some_and(|table| table.name() == self.name)
            }),
            WHERE_CLAUSE => {
                clause.operands().all(|condition| self.constant(bare(condition).0) == Some(true))
            }
            _ => false,
        };
        query.kind() == SELECT
            && query.child(FROM_CLAUSE).is_some()
            && query.operands().all(is_plain)
    }

    /// Whether `expression` uses a column that may be the table's. In a subquery, only a condition
    /// counts.
    fn looks_at_row(&self, expression: Node) -> bool {
        let is_path = |node: Node| node.kind() == FIELD_EXPR && node.find(L_PAREN).is_none();
        let enters = |node: Node| !is_path(node) && !matches!(node.kind(), SELECT | CALL_EXPR);
        expression.walk(enters).any(|node| match node.kind() {
            NAME_REF => !SESSION_VALUES.contains(&&*node.text().to_ascii_lowercase()),
            FIELD_EXPR => is_path(node) && node.path().iter().nth_back(1) == Some(&self.alias),
            CALL_EXPR => (node.operands())
                .filter(|part| !matches!(part.kind(), NAME_REF | FIELD_EXPR))
                .any(|arguments| self.looks_at_row(arguments)),
            SELECT => (node.walk(|inner| !matches!(inner.kind(), WHERE_CLAUSE | ON_CLAUSE)))
                .filter(|clause| matches!(clause.kind(), WHERE_CLAUSE | ON_CLAUSE))
                .any(|clause| self.is_narrowed_by(Some(clause))),
            _ => false,
        })
    }
}

fn is_joined_by(node: Node, joint: squawk_parser::SyntaxKind) -> bool {
    node.kind() == BIN_EXPR && node.child(joint).is_some()
}

/// A condition without its brackets and `NOT`s, and whether those turned it round.
fn bare(mut condition: Node) -> (Node, bool) {
    let mut is_negated = false;
    loop {
        let is_not = condition.kind() == PREFIX_EXPR && condition.child(NOT_KW).is_some();
        match condition.operands().next() {
            Some(inner) if is_not || condition.kind() == PAREN_EXPR => condition = inner,
            _ => return (condition, is_negated),
        }
        is_negated ^= is_not;
    }
}

fn comparison(condition: Node) -> Option<(Node, String, Node)> {
    let mut parts = condition.children().filter(|_| condition.kind() == BIN_EXPR);
    Some((parts.next()?, parts.next()?.text().to_ascii_lowercase(), parts.next()?))
}

/// What a condition is about, and whether it denies that.
fn claim(condition: Node<'_>) -> ((&str, String, &str), bool) {
    let (condition, is_negated) = bare(condition);
    let Some((left, operator, right)) = comparison(condition) else {
        return ((condition.text(), String::new(), ""), is_negated);
    };
    let opposite = OPPOSITES.iter().find(|(_, denying)| *denying == operator);
    let operator = opposite.map_or(operator, |(plain, _)| (*plain).to_owned());
    ((left.text(), operator, right.text()), is_negated != opposite.is_some())
}
