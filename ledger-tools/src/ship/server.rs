//! A blocking connection to the team's PostgreSQL, on which every wait has a time limit.

use std::error::Error;
use std::io;
use std::pin::pin;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use bytes::Bytes;
use futures_util::{SinkExt, TryStreamExt};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Row};

use super::address::Address;

/// The number in `myclaw.version`.
const SCHEMA_VERSION: i32 = 1;
/// For all of connecting and logging in, unless the URL has a `connect_timeout`.
const CONNECT_WAIT: Duration = Duration::from_secs(15);
/// For one answer, one row, or one piece of an upload.
const STEP_WAIT: Duration = Duration::from_secs(60);
const FAREWELL_WAIT: Duration = Duration::from_millis(200);
const PIECE_LEN: usize = 128 << 10;

pub(super) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

/// What went wrong with the server.
#[derive(Debug, thiserror::Error)]
pub(super) enum ServerError {
    /// It may pass by itself.
    #[error("cannot reach {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("{server} answered: {}{}", .answer.message(), hint(.answer.code()))]
    Answered { server: String, answer: Box<tokio_postgres::error::DbError> },
    #[error(
        "no trusted connection to {server}: {cause}. If your own authority signed its \
         certificate, add ?sslrootcert=FILE to the URL"
    )]
    Untrusted { server: String, cause: String },
    #[error("cannot use {server}: {cause}")]
    Unusable { server: String, cause: String },
}

fn hint(code: &SqlState) -> &'static str {
    match *code {
        SqlState::INVALID_PASSWORD => {
            ". A machine's password goes in keys/ship-password, and any other in PGPASSWORD"
        }
        SqlState::UNDEFINED_TABLE | SqlState::INVALID_SCHEMA_NAME => {
            ". Its administrator has to run `myclaw-ledger setup`"
        }
        SqlState::INSUFFICIENT_PRIVILEGE => {
            ". `ship` takes a machine's role, --from a reader's, and `setup` the database's owner"
        }
        _ => "",
    }
}

impl ServerError {
    fn new(server: &str, error: tokio_postgres::Error) -> Self {
        let server = server.to_owned();
        if let Some(answer) = error.as_db_error() {
            // These classes are a broken connection, a lack of resources, and a start or a stop.
            return match ["08", "53", "57"].iter().any(|it| answer.code().code().starts_with(it)) {
                true => Self::Unreachable { server, cause: answer.message().to_owned() },
                false => Self::Answered { server, answer: answer.clone().into() },
            };
        }
        let system = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
        let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        match system {
            Some(it) if it.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
                Self::Untrusted { server, cause }
            }
            None if !error.is_closed() => Self::Unusable { server, cause },
            _ => Self::Unreachable { server, cause },
        }
    }

    /// Whether rows were refused because they do not go on from the server's last.
    pub(super) fn is_out_of_place(&self) -> bool {
        matches!(self, Self::Answered { answer, .. }
            if [SqlState::UNIQUE_VIOLATION, SqlState::CHECK_VIOLATION].contains(answer.code()))
    }
}

/// Runs one step at a time.
struct Waiter {
    server: String,
    /// It is there until this is dropped.
    runtime: Option<Runtime>,
}

impl Waiter {
    fn runtime(&self) -> &Runtime {
        self.runtime.as_ref().expect("only `drop` takes it")
    }

    fn wait<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, ServerError> {
        match self.runtime().block_on(async { timeout(limit, step).await }) {
            Ok(result) => result.map_err(|error| ServerError::new(&self.server, error)),
            Err(_) => Err(ServerError::Unreachable {
                server: self.server.clone(),
                cause: format!("no answer in {} s", limit.as_secs()),
            }),
        }
    }
}

impl Drop for Waiter {
    /// A plain drop would wait for the look-up of a name, however long that takes.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// The task that moves a connection's bytes.
struct Driver {
    task: JoinHandle<Result<(), tokio_postgres::Error>>,
    waiter: Waiter,
}

impl Drop for Driver {
    /// Lets it say goodbye, or the server would log a broken connection.
    fn drop(&mut self) {
        let _ = self.waiter.wait(FAREWELL_WAIT, async { Ok((&mut self.task).await) });
    }
}

/// An open connection.
pub(super) struct Server {
    /// It is dropped first, which ends the driver's task.
    client: Client,
    driver: Driver,
}

impl Server {
    /// Connects to a database that need not be set up.
    pub(super) fn connect(address: &Address) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let waiter = Waiter { server: address.to_string(), runtime: Some(runtime) };
        let limit = address.config.get_connect_timeout().copied().unwrap_or(CONNECT_WAIT);
        let connected = waiter.wait(limit, address.config.connect(address.tls()?));
        let (client, connection) = connected.map_err(|error| match error {
            ServerError::Unusable { .. } if address.config.get_password().is_none() => {
                anyhow!("{error}{}", hint(&SqlState::INVALID_PASSWORD))
            }
            other => other.into(),
        })?;
        Ok(Self { client, driver: Driver { task: waiter.runtime().spawn(connection), waiter } })
    }

    /// Connects to a database that has this release's schema.
    pub(super) fn open(address: &Address) -> anyhow::Result<Self> {
        let server = Self::connect(address)?;
        server.check_version()?;
        Ok(server)
    }

    pub(super) fn check_version(&self) -> anyhow::Result<()> {
        let version: i32 = self.one("select number from myclaw.version", &[])?.try_get(0)?;
        ensure!(
            version == SCHEMA_VERSION,
            "{} has version {version} of the schema, and this release knows {SCHEMA_VERSION}: \
             upgrade myclaw",
            self.driver.waiter.server
        );
        Ok(())
    }

    fn wait<T>(
        &self,
        step: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, ServerError> {
        self.driver.waiter.wait(STEP_WAIT, step)
    }

    /// Runs statements that take no parameters.
    pub(super) fn script(&self, sql: &str) -> Result<(), ServerError> {
        self.wait(self.client.batch_execute(sql))
    }

    pub(super) fn all(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, ServerError> {
        self.wait(self.client.query(sql, params))
    }

    pub(super) fn one(&self, sql: &str, params: Params<'_>) -> Result<Row, ServerError> {
        self.wait(self.client.query_one(sql, params))
    }

    /// Hands `each` the rows as they come.
    pub(super) fn each(
        &self,
        sql: &str,
        params: Params<'_>,
        mut each: impl FnMut(&Row) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut rows = pin!(self.wait(self.client.query_raw(sql, params.iter().copied()))?);
        while let Some(row) = self.wait(rows.try_next())? {
            each(&row)?;
        }
        Ok(())
    }

    /// Runs a `COPY ... FROM STDIN`, which takes all of `data` or none.
    pub(super) fn copy(&self, sql: &str, data: Vec<u8>) -> Result<(), ServerError> {
        let (mut sink, mut data) = (pin!(self.wait(self.client.copy_in(sql))?), Bytes::from(data));
        while !data.is_empty() {
            self.wait(sink.send(data.split_to(PIECE_LEN.min(data.len()))))?;
        }
        self.wait(sink.finish()).map(drop)
    }
}
