//! `--from`: each of the server's ledgers becomes an export in a temporary file, which the
//! commands then read like any other.

use std::error::Error;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use myclaw::approval::{Millis, Seq, Timestamp};
use myclaw::ledger::{Header, Mirror, Record};
use serde::Serialize;
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, Type};

use super::address::Address;
use super::row::{self, COLUMNS};
use super::server::Server;
use crate::progress::Progress;
use crate::source::Source;

/// How many rows one query takes, which keeps the server on its index.
const PAGE_ROWS: usize = 20_000;
const NO_ROOM: &str = "cannot keep a copy of the ledger in TMPDIR";

/// The options for reading from a team's server.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct FromArgs {
    /// Read the ledgers on this server, postgres://READER@HOST/DATABASE. PGPASSWORD has the password
    #[arg(long, value_name = "URL", conflicts_with = "file")]
    from: Option<String>,
    /// Read only the ledger with this origin, or of the machine with this name
    #[arg(long, requires = "from", visible_alias = "machine")]
    origin: Option<String>,
}

/// A machine, as the server knows it.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Machine {
    #[serde(rename = "machine")]
    pub name: String,
    /// Each that its ledger has had. There is none until it has shipped a record.
    #[serde(skip)]
    pub origins: Vec<String>,
    /// When the server last had all that it had signed.
    pub seen_at: Option<Timestamp>,
    /// How long ago that was, by the server's clock, or else how long ago it was added.
    #[serde(skip)]
    pub silence: Millis,
    /// Since when its log has not extended the server's copy.
    pub refused_at: Option<Timestamp>,
    /// Its role is gone, or cannot log in.
    pub retired: bool,
}

impl Machine {
    fn read(row: &Row) -> Result<Self, tokio_postgres::Error> {
        let time = |column| row.try_get::<_, Option<i64>>(column).map(|ms| ms.map(Timestamp));
        Ok(Self {
            name: row.try_get(0)?,
            origins: row.try_get(1)?,
            seen_at: time(2)?,
            refused_at: time(3)?,
            silence: Millis(row.try_get::<_, i64>(4)?.try_into().unwrap_or(0)),
            retired: row.try_get(5)?,
        })
    }
}

/// A server, and the machines that a command is about.
pub(crate) struct Team {
    server: Server,
    /// In the order of their names.
    pub machines: Vec<Machine>,
    /// Whether `--origin` chose the one machine.
    pub is_one: bool,
}

impl FromArgs {
    /// Connects, if a server was named.
    pub(crate) fn team(&self) -> anyhow::Result<Option<Team>> {
        let Some(url) = &self.from else { return Ok(None) };
        let address = Address::parse(url)?.with_password(None)?;
        let server = Server::open(&address)?;
        // All that is read is of one moment, however the machines go on.
        server.script("begin isolation level repeatable read, read only")?;
        let rows = server.all(
            "select name, origins, (extract(epoch from seen_at) * 1000)::bigint,
                (extract(epoch from refused_at) * 1000)::bigint,
                (extract(epoch from now() - coalesce(seen_at, added_at)) * 1000)::bigint,
                not exists (select from pg_roles where rolname = name and rolcanlogin)
            from myclaw.machines order by name",
            &[],
        )?;
        let mut machines = rows.iter().map(Machine::read).collect::<Result<Vec<_>, _>>()?;
        if let Some(wanted) = self.origin.as_deref().map(str::trim) {
            // A name goes first, since a machine can claim any origin.
            let is_name = machines.iter().any(|machine| machine.name == wanted);
            machines.retain(|machine| match is_name {
                true => machine.name == wanted,
                false => machine.origins.iter().any(|origin| origin == wanted),
            });
            let names: Vec<_> = machines.iter().map(|machine| &*machine.name).collect();
            match &*machines {
                [] => {
                    bail!("{address} has no machine or origin {wanted}: `verify --from` lists them")
                }
                [one] => ensure!(!one.origins.is_empty(), "{wanted} has shipped nothing yet"),
                _ => bail!("{} have had that origin: give one of these names", names.join(", ")),
            }
        }
        Ok(Some(Team { server, machines, is_one: self.origin.is_some() }))
    }
}

impl Team {
    /// Each machine that has shipped anything, with its ledger, which is fetched at its turn.
    pub(crate) fn ledgers(&self) -> impl Iterator<Item = anyhow::Result<(&Machine, Source)>> {
        let shipped = self.machines.iter().filter(|machine| !machine.origins.is_empty());
        shipped.map(|machine| Ok((machine, Source::Server(self.download(machine)?))))
    }

    pub(crate) fn download(&self, machine: &Machine) -> anyhow::Result<Arc<Download>> {
        let _spinner = Progress::spinner("Fetching");
        let notes = self.server.all(
            "select note from myclaw.checkpoints where machine = $1 and size in (
                select max(size) from myclaw.checkpoints where machine = $1
                group by split_part(note, chr(10), 1)
            ) order by size",
            &[&machine.name],
        )?;
        let mut notes = notes.iter().map(|row| row.try_get(0)).collect::<Result<Vec<_>, _>>()?;
        let header = Header { without_details: false, checkpoint: notes.pop() };

        let mut copy = Copying {
            out: BufWriter::with_capacity(1 << 18, tempfile::tempfile().context(NO_ROOM)?),
            frame: Vec::new(),
            origins: Vec::new(),
            lacks_details: false,
            wrong_rows: Vec::new(),
        };
        copy.out.write_all(&header.encode()).context(NO_ROOM)?;
        let sql = format!(
            "select {} from myclaw.records where machine = $1 and seq >= $2 order by seq \
             limit {PAGE_ROWS}",
            COLUMNS.join(", ")
        );
        let mut next = Some(i64::MIN);
        while let Some(first) = next.take() {
            let mut rows = 0;
            self.server.each(&sql, &[&machine.name, &first], |row| {
                rows += 1;
                next = row.try_get::<_, i64>(0)?.checked_add(1).filter(|_| rows == PAGE_ROWS);
                copy.add(row)
            })?;
        }
        let Copying { out, origins, lacks_details, wrong_rows, .. } = copy;
        let file =
            out.into_inner().map_err(std::io::IntoInnerError::into_error).context(NO_ROOM)?;
        let header = Header { without_details: lacks_details, ..header };
        file.write_all_at(&header.encode(), 0).context(NO_ROOM)?;
        Ok(Arc::new(Download {
            name: format!("the ledger of {}", machine.name).into(),
            file,
            earlier_checkpoints: notes,
            wrong_rows,
            has_wrong_origins: origins != machine.origins,
        }))
    }
}

/// One of the server's ledgers.
#[derive(Debug)]
pub struct Download {
    /// What stands for its path in messages.
    name: PathBuf,
    /// It has no name, so nothing of it is left however the process ends.
    file: File,
    /// The last checkpoint of each origin before the present one.
    pub(crate) earlier_checkpoints: Vec<String>,
    /// Each record whose row says something else, with the first such column.
    pub(crate) wrong_rows: Vec<(Seq, &'static str)>,
    /// Whether `myclaw.machines` has other origins than the records.
    pub(crate) has_wrong_origins: bool,
}

impl Download {
    pub(crate) fn open(&self) -> anyhow::Result<Mirror> {
        Ok(Mirror::from_file(self.file.try_clone()?, &self.name)?)
    }
}

/// A [`Download`] in the making.
struct Copying {
    out: BufWriter<File>,
    frame: Vec<u8>,
    origins: Vec<String>,
    lacks_details: bool,
    wrong_rows: Vec<(Seq, &'static str)>,
}

impl Copying {
    /// A row that is no sound record is written as it is, for whoever reads the file to find.
    fn add(&mut self, row: &Row) -> anyhow::Result<()> {
        let mut fields = [None; COLUMNS.len()];
        for (column, field) in fields.iter_mut().enumerate() {
            *field = row.try_get::<_, Option<Binary<'_>>>(column)?.map(|value| value.0);
        }
        let [.., hash, stored, salt, details] = fields.map(Option::unwrap_or_default);
        self.frame.clear();
        let hash = hash.try_into().unwrap_or_default();
        Record::write_frame(&mut self.frame, stored, &[salt, details].concat(), &hash);
        if let Ok(record) = Record::parse(&self.frame, 0)
            && let Ok(event) = record.event()
        {
            let (mut columns, mut wrong) = (COLUMNS.into_iter().zip(fields), None);
            row::each_field(&record, &event, true, |expected| {
                let differing = columns.next().filter(|(_, found)| *found != expected);
                wrong = wrong.or(differing.map(|(name, _)| name));
            });
            self.wrong_rows.extend(wrong.map(|column| (record.seq(), column)));
            self.origins.extend(row::new_origin(&event).map(str::to_owned));
            self.lacks_details |= record.is_erased();
        }
        self.out.write_all(&self.frame).context(NO_ROOM)
    }
}

/// A value of any type, in the bytes that the server sent.
struct Binary<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Binary<'a> {
    fn from_sql(_: &Type, bytes: &'a [u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(Self(bytes))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
