//! The daemon: sockets and timers around the rules, with one writer.
//!
//! A [`connection`] reads a call, and the [`Router`] hands it to its handler. Work on the disk
//! ([`inspect`], [`prepare`]) runs on a pool. Everything that reads or changes state is a job for
//! the [`Engine`] on the [`writer`] thread, and its result is held back until the commit.

mod caller;
mod client;
mod clock;
mod connection;
mod embedded;
mod engine;
mod execution;
mod fingerprint;
mod guard;
mod handle;
mod inspect;
mod listen;
mod loaded_config;
mod logging;
mod methods;
mod open_calls;
mod own_files;
mod prepare;
mod router;
mod scratch;
mod shipper;
mod undo;
mod waiters;
mod writer;

use std::time::Duration;

use anyhow::{Context, bail};
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit, umask};
use tokio::signal::unix::{SignalKind, signal};

use caller::{Caller, Role};
pub(crate) use embedded::Embedding;
use engine::Engine;
use handle::DaemonHandle;
use loaded_config::LoadedConfig;
pub(crate) use logging::{Log, start_logging};
use router::Router;

use crate::home::{Holder, Home, Lock};
use crate::ledger::Ledger;

/// For the threads that inspect requests. The shell parser recurses, within its own bounds.
const STACK_BYTES: usize = 16 << 20;
const POOL_THREADS_MAX: usize = 64;
/// How long answers that are already on their way get to reach their sockets at shutdown.
const FAREWELL: Duration = Duration::from_millis(20);

/// Serves `home` until a signal or a client says to stop, the ledger cannot be written, or the
/// home is deleted. `start_channels` is called on the runtime, and then `ready`, once clients can
/// connect. The process has to end when this returns.
pub fn run(
    home: &Home,
    start_channels: impl FnOnce(Embedding),
    ready: impl FnOnce(),
) -> anyhow::Result<()> {
    umask(Mode::from_bits_truncate(0o077));
    // The usual limit on open files is lower than the limit on connections.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
        .context("cannot raise the limit on open files")?;
    // A thread of the pool may still be restoring files at the end, so only the exit releases it.
    let lock = Box::leak(Box::new(home.lock(Holder::Daemon)?));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(POOL_THREADS_MAX)
        .thread_stack_size(STACK_BYTES)
        .build()?;
    let result = runtime.block_on(serve(home, lock, start_channels, ready));
    runtime.shutdown_background();
    result
}

async fn serve(
    home: &Home,
    lock: &Lock,
    start_channels: impl FnOnce(Embedding),
    ready: impl FnOnce(),
) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    // With a handler, a write past the limit on file size is an error that can be reported.
    let _file_too_large = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;

    let mut config = loaded_config::Current::load(home)?;
    let guests = config.last_good().file.guests.clone();
    let opened = Ledger::open(home)?;
    config.remember();
    let (daemon, writer) = writer::Writer::start(home, config, opened)?;
    let mut sockets = listen::Sockets::bind(home, &guests)?;
    let mut writing = writer.spawn()?;
    sockets.accept(&daemon)?;
    tokio::spawn(undo::run(daemon.clone()));
    tokio::spawn(scratch::run(home.state_dir().to_owned()));
    tokio::spawn(shipper::run(daemon.clone()));
    start_channels(Embedding(daemon.clone()));
    ready();
    tracing::info!(home = %home.state_dir().display(), pid = std::process::id(), "serving");

    let asked_to_stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
        }
        daemon.stop();
        std::future::pending().await
    };
    let written = tokio::select! {
        written = &mut writing => written,
        never = asked_to_stop => never,
        // An orderly end would write into what may by now be another daemon's home.
        () = own_files::hold(home, lock, &mut sockets) => {
            bail!("{} was deleted or moved, so this daemon ends", home.state_dir().display())
        }
    };
    drop(sockets);
    tokio::time::sleep(FAREWELL).await;
    written.context("the daemon met a bug and has granted nothing since: start it again")??;
    tracing::info!("stopped");
    Ok(())
}
