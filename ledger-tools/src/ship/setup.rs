//! `myclaw-ledger setup`: the schema, and roles for machines and readers.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use myclaw::ledger::files;
use myclaw::text::escape;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use postgres_protocol::password::scram_sha_256;
use tempfile::NamedTempFile;

use super::address::Address;
use super::server::Server;

/// PostgreSQL cuts a longer name short.
const NAME_LEN_MAX: usize = 63;

/// A batch's rows stay in memory while they are checked, and the server notices a machine that
/// went away in the middle of one, whose rows would keep its next attempt waiting.
const MACHINE_SETTINGS: [&str; 5] = [
    "work_mem = '16MB'",
    "lock_timeout = '30s'",
    "tcp_keepalives_idle = 30",
    "tcp_keepalives_interval = 10",
    "tcp_keepalives_count = 3",
];

#[derive(clap::Args)]
#[command(after_help = "Run it again to add roles. It does all or nothing.")]
pub(crate) struct Args {
    /// The database, as postgres://OWNER@HOST/DATABASE. PGPASSWORD has the password
    #[arg(value_name = "URL")]
    url: String,
    /// Add a role that can only append to a ledger of its own
    #[arg(long, value_name = "NAME", value_parser = read_name)]
    machine: Vec<String>,
    /// Add a role that can read every ledger, and change none
    #[arg(long, value_name = "NAME", value_parser = read_name)]
    reader: Vec<String>,
    /// The folder in which each new role's password is written, as NAME.password
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    passwords: PathBuf,
    /// Give a new password also to a role that exists, and clear a machine's refusal
    #[arg(long)]
    new_password: bool,
}

/// A name has to do as it is in a URL, and as the name of a file.
fn read_name(name: &str) -> Result<String, &'static str> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    (is_plain && name.len() <= NAME_LEN_MAX)
        .then(|| name.to_owned())
        .ok_or("write a letter or a digit, and then up to 62 of those, '-', '_' or '.'")
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let address = Address::parse(&args.url)?.with_password(None)?;
    let server = Server::connect(&address)?;
    server.script("begin; set local standard_conforming_strings = on")?;
    let database = Database::prepare(&server)?;
    let mut lines = vec![format!("{address} is set up.")];
    let mut passwords = Vec::new();
    let machines = args.machine.iter().map(|name| (name, Duty::Ship));
    for (name, duty) in machines.chain(args.reader.iter().map(|name| (name, Duty::Read))) {
        let is_new = database.add_role(name, duty)?;
        ensure!(
            !database.is_retired(name)?,
            "the role {name} is retired, so nothing was changed: give another name, or first run \
             ALTER ROLE \"{name}\" LOGIN"
        );
        let can = if duty == Duty::Ship { "can ship" } else { "can read" };
        if is_new || args.new_password {
            let path = args.passwords.join(format!("{name}.password"));
            ensure!(
                args.new_password || !path.exists(),
                "{} exists, so nothing was changed: move it, or give --new-password",
                path.display()
            );
            lines.push(format!("{name} {can}, with the password in {}.", path.display()));
            server.all("update myclaw.machines set refused_at = null where name = $1", &[name])?;
            passwords.push((database.set_password(name, &args.passwords)?, path));
        } else {
            lines.push(format!("{name} {can}, and logs in as before."));
        }
    }
    server.script("commit")?;
    for (file, path) in passwords {
        let cannot = || format!("cannot write {}: give --new-password for another", path.display());
        file.persist(&path).with_context(cannot)?;
        files::sync_parent(&path)?;
    }
    lines.iter().try_for_each(|line| writeln!(io::stdout(), "{}", escape(line)))?;
    Ok(ExitCode::SUCCESS)
}

fn without_comments(sql: &str) -> String {
    Vec::from_iter(sql.lines().filter(|line| !line.starts_with("--"))).join("\n")
}

/// What a role is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Duty {
    Ship,
    Read,
}

/// A database that has the schema, in an open transaction.
struct Database<'a> {
    server: &'a Server,
    /// The two group roles, quoted. Roles belong to the whole server, so these are named for the
    /// database.
    machines: String,
    readers: String,
}

impl<'a> Database<'a> {
    fn prepare(server: &'a Server) -> anyhow::Result<Self> {
        let row = server.one(
            "select current_database()::text, current_setting('server_encoding'),
                to_regnamespace('myclaw') is not null",
            &[],
        )?;
        let (name, encoding): (&str, &str) = (row.try_get(0)?, row.try_get(1)?);
        ensure!(
            ["UTF8", "SQL_ASCII"].contains(&encoding),
            "the database is in {encoding}, which cannot hold every name: make one in UTF8"
        );
        let groups = ["machines", "readers"].map(|group| format!("{name}_{group}"));
        ensure!(groups[0].len() <= NAME_LEN_MAX, "make a database with a shorter name");
        let [machines, readers] = groups.each_ref().map(|group| escape_identifier(group));
        let database = Self { server, machines, readers };
        match row.try_get(2)? {
            true => server.check_version()?,
            false => server.script(&without_comments(include_str!("schema.sql")))?,
        }
        for group in &groups {
            if !database.has_role(group)? {
                server.script(&format!("create role {}", escape_identifier(group)))?;
            }
        }
        let Self { machines, readers, .. } = &database;
        let rights = without_comments(include_str!("rights.sql"));
        server.script(&rights.replace("{machines}", machines).replace("{readers}", readers))?;
        let name = escape_identifier(name);
        server.script(&format!("grant connect on database {name} to {machines}, {readers}"))?;
        Ok(database)
    }

    fn has_role(&self, name: &str) -> anyhow::Result<bool> {
        Ok(!self.server.all("select from pg_roles where rolname = $1", &[&name])?.is_empty())
    }

    fn is_retired(&self, name: &str) -> anyhow::Result<bool> {
        let find = "select from pg_roles where rolname = $1 and not rolcanlogin";
        Ok(!self.server.all(find, &[&name])?.is_empty())
    }

    /// Makes the role unless it exists, and says whether it did.
    fn add_role(&self, name: &str, duty: Duty) -> anyhow::Result<bool> {
        let (role, is_new) = (escape_identifier(name), !self.has_role(name)?);
        if is_new {
            self.server.script(&format!("create role {role} login"))?;
        }
        let (group, too_much) = match duty {
            Duty::Ship => (&self.machines, "select, insert, update, delete, truncate"),
            Duty::Read => (&self.readers, "insert, update, delete, truncate"),
        };
        self.server.script(&format!("grant {group} to {role}"))?;
        let found = self.server.one(
            "select has_table_privilege($1::text::name, 'myclaw.records', $2::text)
                or $3 and exists (select from myclaw.machines where name = $1)",
            &[&name, &too_much, &(duty == Duty::Read)],
        )?;
        ensure!(
            !found.try_get::<_, bool>(0)?,
            "the role {name} can already do more with the ledgers than it should, so nothing was \
             changed: give another name"
        );
        if duty == Duty::Ship {
            let add = "insert into myclaw.machines (name) values ($1) on conflict do nothing";
            self.server.all(add, &[&name])?;
            let settings = MACHINE_SETTINGS.map(|it| format!("alter role {role} set {it};"));
            self.server.script(&settings.concat())?;
            self.server.script(&format!("alter role {role} connection limit 4"))?;
        }
        Ok(is_new)
    }

    /// Gives the role a new password, which it writes to a private file. The server gets only
    /// what checks it, so its log cannot hold it.
    fn set_password(&self, name: &str, folder: &Path) -> anyhow::Result<NamedTempFile> {
        let mut secret = [0; 24];
        getrandom::fill(&mut secret).map_err(io::Error::other)?;
        let password = hex::encode(secret);
        let write = || {
            let mut file = NamedTempFile::new_in(folder)?;
            writeln!(file, "{password}")?;
            file.as_file().sync_all().map(|()| file)
        };
        let file = write().with_context(|| format!("cannot write in {}", folder.display()))?;
        let verifier = escape_literal(&scram_sha_256(password.as_bytes()));
        self.server
            .script(&format!("alter role {} password {verifier}", escape_identifier(name)))?;
        Ok(file)
    }
}
