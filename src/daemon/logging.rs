//! The daemon's log. It names ids and kinds of events, and never what a request holds.

use std::fs::{self, File};
use std::io::{self, Write};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::home::Home;
use crate::text::mask;

/// A log that has grown past this is set aside at the next start.
const LOG_BYTES_MAX: u64 = 4 << 20;

/// Where the log goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Log {
    /// To the standard error that the daemon was given.
    Stderr,
    /// To `daemon.log` in the home, which takes the place of standard error.
    File,
}

/// Starts the log at the level that `MYCLAW_LOG` names, else `info`.
pub(crate) fn start_logging(home: &Home, log: Log) -> anyhow::Result<()> {
    if log == Log::File {
        home.create()?;
        redirect(home).map_err(|cause| home.unwritable(cause))?;
    }
    let level = std::env::var("MYCLAW_LOG")
        .ok()
        .and_then(|level| level.parse().ok())
        .unwrap_or(LevelFilter::INFO);
    // Libraries stay silent: an HTTP client would log URLs, and Telegram's hold the token.
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(|| MaskedStderr)
        .log_internal_errors(false);
    // A panic's message can quote any text that was being worked on.
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let message = panic.payload_as_str().unwrap_or_default();
        let message = message.split(['`', '"', '\'']).next().unwrap_or_default();
        tracing::error!("a bug at {place}: {message}");
    }));
    Ok(tracing_subscriber::registry().with(own).with(lines).try_init()?)
}

/// Standard error, with secrets masked. An error that is logged can quote a path or an address.
struct MaskedStderr;

impl Write for MaskedStderr {
    /// Each call brings one whole event.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(mask(&String::from_utf8_lossy(event)).as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn redirect(home: &Home) -> io::Result<()> {
    use std::os::unix::fs::OpenOptionsExt;
    let path = home.log();
    if path.metadata().is_ok_and(|found| found.len() > LOG_BYTES_MAX) {
        fs::rename(&path, path.with_extension("log.old"))?;
    }
    Ok(rustix::stdio::dup2_stderr(
        File::options().create(true).append(true).mode(0o600).open(path)?,
    )?)
}
