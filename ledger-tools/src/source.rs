//! Which ledger a command reads: the home's, a copied mirror, or one from a team's server.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use myclaw::approval::Event;
use myclaw::home::Home;
use myclaw::ledger::{Damage, Fault, LedgerError, Mirror, Position, Record, Signer, files};

use crate::progress::Progress;
use crate::ship::Download;

/// The `--file` option.
#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct SourceArgs {
    /// Read this export or copied mirror instead of your own ledger
    #[arg(long, short, value_name = "FILE")]
    pub file: Option<PathBuf>,
}

impl SourceArgs {
    /// The ledger that they name.
    pub(crate) fn source(&self) -> anyhow::Result<Source> {
        Ok(match &self.file {
            Some(path) => Source::File(path.clone()),
            None => Source::Home(Home::from_env()?),
        })
    }
}

/// A ledger to read.
#[derive(Debug, Clone)]
pub enum Source {
    /// A home, whose daemon may be running.
    Home(Home),
    /// An export, or a copy of a mirror.
    File(PathBuf),
    /// What a team's server holds of one machine.
    Server(Arc<Download>),
}

/// The error that makes the program exit with 1: the ledger is there, and is not as it was written.
#[derive(Debug, thiserror::Error)]
#[error("the ledger is unsound: {0}. `myclaw-ledger verify` says more")]
pub(crate) struct Unsound(pub String);

impl From<Damage> for Unsound {
    fn from(damage: Damage) -> Self {
        Self(damage.to_string())
    }
}

/// Whether `error` is that of a ledger which a newer release wrote.
pub(crate) fn is_newer(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(LedgerError::Newer { .. }))
}

/// Whether there is any sign that `home` ever had a ledger.
pub(crate) fn has_ledger(home: &Home) -> bool {
    let [checkpoint, signed] = Signer::checkpoint_paths(home);
    [home.mirror(), home.ledger(), checkpoint, signed, Signer::key_path(home)]
        .iter()
        .any(|path| path.try_exists().unwrap_or(true))
}

/// Fails unless `home` ever had a ledger.
pub(crate) fn require_ledger(home: &Home) -> anyhow::Result<()> {
    ensure!(
        has_ledger(home),
        "there is no ledger in {} yet: the first request makes one. For another, set MYCLAW_HOME \
         or give --file",
        home.state_dir().display()
    );
    Ok(())
}

impl Source {
    /// Opens its mirror. One whose header is damaged opens too, if it has records.
    pub(crate) fn open(&self) -> anyhow::Result<Mirror> {
        match self {
            Self::Home(home) => {
                require_ledger(home)?;
                let path = home.mirror();
                ensure!(
                    path.try_exists().unwrap_or(true),
                    Unsound(format!("{} is missing", path.display()))
                );
                Ok(Mirror::open(&path)?)
            }
            Self::File(path) => {
                let found = path.metadata();
                if !found.with_context(|| format!("cannot open {}", path.display()))?.is_file() {
                    bail!("{} is not a file: give an export or a ledger.mirror", path.display());
                }
                let mirror = Mirror::open(path)?;
                if mirror.header().is_none() && mirror.find_from(0)?.is_none() {
                    bail!("{} is neither an export nor a ledger.mirror", path.display());
                }
                Ok(mirror)
            }
            Self::Server(download) => download.open(),
        }
    }

    /// The text of the checkpoint that goes with it: the home's, the one inside an export, or the
    /// one beside a `ledger.mirror`. Read it before the records, which then always reach it.
    pub(crate) fn checkpoint(&self) -> anyhow::Result<Option<String>> {
        let inside = || self.open().map(|it| it.header().and_then(|it| it.checkpoint.clone()));
        let path = match self {
            Self::Home(home) => home.checkpoint(),
            Self::Server(_) => return inside(),
            Self::File(path) => {
                let inside = inside()?;
                let folder = Home::at(path.parent().unwrap_or(path));
                if inside.is_some() || folder.mirror() != *path {
                    return Ok(inside);
                }
                folder.checkpoint()
            }
        };
        Ok(files::read_text(&path)?)
    }
}

/// Hands `each` every record of `mirror` with its event, until it returns `Break`, and shows
/// progress. Damage is an [`Unsound`] error, but a commit that is not all there yet is not.
pub(crate) fn read_all(
    mirror: &Mirror,
    task: &'static str,
    mut each: impl FnMut(&Record<'_>, Event) -> anyhow::Result<ControlFlow<()>>,
) -> anyhow::Result<Position> {
    let mut progress = Progress::new(task, mirror.size()?);
    let mut failure = None;
    let end = mirror.scan(mirror.start(), |record| {
        progress.reach(record.offset());
        match record.event().map(|event| each(record, event)) {
            Ok(Ok(flow)) => flow.map_break(|()| None),
            Ok(Err(error)) => {
                failure = Some(error);
                ControlFlow::Break(None)
            }
            Err(damage) => ControlFlow::Break(Some(damage)),
        }
    })?;
    match (failure, end.damage) {
        (Some(error), _) => Err(error),
        (_, Some(damage)) if damage.fault != Fault::Cut => Err(Unsound::from(damage).into()),
        _ => Ok(end.position),
    }
}
