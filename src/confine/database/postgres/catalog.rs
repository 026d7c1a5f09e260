//! What a command has made, which the server's own catalog has to bear out.
//!
//! The server numbers its objects in rising order. Before a statement creates a name, the guard
//! notes the highest number so far. An object is the command's own if it has such a name and a
//! higher number. So a create that fails, or finds its name taken, makes nothing the command's.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::json;

use super::super::sql::{Kind, Object};

/// No more names than this count as a command's own on one server.
const NAMES_MAX: usize = 100_000;

/// The query for an [`Answer`]. Its parameter comes from [`parameter`].
pub(super) fn query(has_victims: bool) -> String {
    let victims = if has_victims { include_str!("victims.sql") } else { "select '[]'::json" };
    let database =
        "select oid::int8 from pg_catalog.pg_database where datname = current_database()";
    let newest = include_str!("newest.sql");
    format!(
        "select json_build_object('newest', ({newest}), 'database', ({database}), \
         'victims', ({victims}))"
    )
}

/// Each object comes with whether the search path as it is now will find it.
pub(super) fn parameter<'a>(objects: impl Iterator<Item = (&'a Object, bool)>) -> String {
    let describe = |(number, (object, is_first)): (usize, (&Object, bool))| {
        let Object { kind, schema, name } = object;
        json!({ "number": number, "kind": kind, "schema": schema, "name": name, "is_first": is_first })
    };
    serde_json::Value::from_iter(objects.enumerate().map(describe)).to_string()
}

#[derive(Debug, Deserialize)]
pub(super) struct Answer {
    /// The highest number of any object.
    pub newest: u32,
    /// The number of the session's database.
    pub database: u32,
    /// The index of an object that was asked about, with the name and number of what goes with it.
    pub victims: Vec<(usize, String, u32)>,
}

/// For each name that the command has tried to create, the highest number before that. Databases
/// are listed under no database.
#[derive(Debug, Default)]
pub(in crate::confine::database) struct Made(HashMap<(Option<String>, String), u32>);

fn key(database: &str, kind: Kind, name: &str) -> (Option<String>, String) {
    ((kind != Kind::Database).then(|| database.to_owned()), name.to_owned())
}

impl Made {
    /// The highest number before the command first created this name.
    pub(super) fn since(&self, database: &str, kind: Kind, name: &str) -> Option<u32> {
        self.0.get(&key(database, kind, name)).copied()
    }

    pub(super) fn note(&mut self, database: &str, kind: Kind, name: &str, newest: u32) {
        if self.0.len() < NAMES_MAX {
            self.0.entry(key(database, kind, name)).or_insert(newest);
        }
    }

    pub(super) fn has(&self, database: &str, kind: Kind, name: &str, number: u32) -> bool {
        self.since(database, kind, name).is_some_and(|newest| number > newest)
    }
}
