//! What a command's own card has covered, where that said that it destroys a database's data.

use std::path::Path;

/// The ports of PostgreSQL and Redis, where none is given.
const USUAL_PORTS: [u16; 2] = [5432, 6379];

/// The text of a command such as `psql -c 'DROP TABLE t'`, which a person has approved.
#[derive(Debug, Default)]
pub(in crate::confine) struct Announced {
    /// Its lines and its words at any depth of quoting, in lower case.
    parts: Vec<String>,
}

impl Announced {
    /// `command` is a shell's text, or a list of words in JSON.
    pub(in crate::confine) fn new(command: &str) -> Self {
        let command = command.to_lowercase();
        let words = serde_json::from_str(&command).ok().or_else(|| shlex::split(&command));
        let mut parts: Vec<String> = words.unwrap_or_default();
        parts.extend(Vec::from_iter(parts.iter().filter_map(|word| shlex::split(word)).flatten()));
        parts.push(command);
        parts.extend(Vec::from_iter(parts.iter().flat_map(|part| part.lines()).map(str::to_owned)));
        Self { parts }
    }

    fn has_name(&self, name: &str) -> bool {
        let is_sign = |sign: char| !sign.is_alphanumeric() && !"._-".contains(sign);
        self.parts.iter().flat_map(|part| part.split(is_sign)).any(|word| word == name)
    }

    /// Whether the client would go to this port of loopback, as far as its card could tell.
    pub(in crate::confine) fn has_port(&self, port: u16) -> bool {
        let number = port.to_string();
        let is_usual =
            USUAL_PORTS.contains(&port) || std::env::var("PGPORT").as_ref() == Ok(&number);
        !self.parts.is_empty() && is_usual
            || self.has_name(&number)
            || self.has_name(&format!("-p{port}"))
    }

    /// The same for a Unix socket, which has to be named as a database's is.
    pub(in crate::confine) fn has_socket(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match name.strip_prefix(".s.PGSQL.") {
            Some(port) => port.parse().is_ok_and(|port| self.has_port(port)),
            None => name.starts_with("redis") && self.has_name(&name),
        }
    }

    /// Whether it names the host of `server`, which is `HOST:PORT`.
    pub(super) fn has_host(&self, server: &str) -> bool {
        server.rsplit_once(':').is_some_and(|(host, _)| self.has_name(host))
    }

    /// Whether it spells out each of `statements`, as the guard's card would show them.
    pub(super) fn has_statements(&self, statements: &str) -> bool {
        let plain = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
        let spelled = self.parts.iter().map(|part| part.strip_prefix("--command=").unwrap_or(part));
        let spelled = Vec::from_iter(spelled.flat_map(|part| part.split(';')).map(plain));
        statements.to_lowercase().split(';').map(plain).all(|statement| {
            match Vec::from_iter(statement.split(' '))[..] {
                [flush @ ("flushall" | "flushdb"), ..] => self.has_name(flush),
                ["drop", "database", name] | ["drop", "database", "if", "exists", name]
                    if self.has_name("dropdb") =>
                {
                    self.has_name(name.trim_matches('"'))
                }
                _ => spelled.contains(&statement),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_statement_is_announced() {
        for (command, statement, is_announced) in [
            ("psql -c 'drop  table t; TRUNCATE u'", "DROP TABLE t;\nTRUNCATE u", true),
            (r#"["sh","-c","psql -c 'DROP TABLE t'"]"#, "DROP TABLE t", true),
            ("psql <<END\nDROP TABLE t;\nEND", "DROP TABLE t", true),
            (r#"["sh","-c","psql <<END\nDROP TABLE t;\nEND"]"#, "DROP TABLE t", true),
            ("redis-cli -n 1 flushdb async", "flushdb async", true),
            ("dropdb --if-exists shop", "DROP DATABASE IF EXISTS shop", true),
            ("dropdb shop", "DROP DATABASE other", false),
            ("psql -c 'DROP TABLE t' -f more.sql", "DROP TABLE t;\nDROP TABLE u", false),
            ("psql -c 'DELETE FROM t WHERE a'", "DELETE FROM t", false),
            ("redis-cli flushdb", "FLUSHALL", false),
        ] {
            assert_eq!(
                Announced::new(command).has_statements(statement),
                is_announced,
                "{command}"
            );
        }
        assert!(!Announced::default().has_port(5432) && !Announced::new("psql").has_port(2375));
    }
}
