//! `myclaw-ledger restore`.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use myclaw::approval::Event;
use myclaw::approval::upkeep::UpkeepEvent;
use myclaw::home::{Holder, Home};
use myclaw::ledger::{Chain, Checkpoint, LedgerError, Mirror, Runs, Signer};
use myclaw::text::count;

use super::repair::Diagnosis;
use super::rewrite::{self, Rewrite};
use crate::source::{Source, Unsound, has_ledger, read_all};
use crate::time::local;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An export, or a copy of a ledger.mirror
    file: PathBuf,
    /// Go back to the backup even if this home's own ledger has more to give
    #[arg(long)]
    force: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let source = Source::File(args.file);
    let (checkpoint, backup) = (source.checkpoint()?, source.open()?);
    let checkpoint = checkpoint.as_deref().and_then(Checkpoint::parse);
    let home = Home::from_env()?;
    let _lock = home.lock(Holder::Repair)?;
    // Even --force does not set aside the ledger of a newer release.
    Mirror::open(&home.mirror()).map(drop).or_else(LedgerError::unless_newer)?;

    let mut rewrite = Rewrite::begin(&home)?;
    let mut chain = Chain::expecting(&checkpoint);
    let (mut last, mut missing) = (Default::default(), Runs::default());
    let read = read_all(&backup, "Restoring", |record, _| {
        rewrite.push(record, &chain.push(record).map_err(Unsound::from)?, false)?;
        last = record.at().wall;
        missing.take(record, record.is_erased());
        Ok(ControlFlow::Continue(()))
    });
    let end = read.and_then(|end| check(&backup, &chain, checkpoint.as_ref()).map(|()| end));
    let end = end.map_err(|error| match error.downcast_ref() {
        Some(Unsound(why)) => anyhow::anyhow!(
            "nothing was restored, because the backup is unsound: {why}. To save its valid part, \
             copy it as ledger.mirror into an empty MYCLAW_HOME and run `myclaw-ledger repair`"
        ),
        None => error,
    })?;
    if has_ledger(&home) && !args.force {
        refuse_to_go_back(&home, chain.size())?;
    }

    let signer = Signer::stage(&home)?;
    let mut lines =
        vec![format!("Restored {}, up to {}.", count(chain.size(), "record"), local(last))];
    if end.offset < backup.size()? {
        lines.push("The backup ends inside a commit, which was left out.".to_owned());
    }
    let written = rewrite.finish(|machine, now| {
        machine.record(Event::Upkeep(UpkeepEvent::Restored(signer.identity().clone())), now);
        lines.push(rewrite::distrust(machine, now)?);
        if chain.unlawful_erasures().next().is_some() {
            missing.events().for_each(|event| machine.record(event, now));
            lines.push("The details that the backup lacks are recorded as erased. Shipping erases them on a \
                 team's server too: to keep them there, restore its own export.".to_owned());
        }
        Ok(())
    })?;
    lines.push("A backup holds no signing key and no copies for undo.".to_owned());
    lines.extend(rewrite::announce(&signer));
    lines.push("Checkpoints of the old key still verify, as far as the backup reaches.".to_owned());
    let old = [vec![home.mirror(), home.ledger()], rewrite::signing_files(&home)].concat();
    let folder = written.replace(&old, "restore")?;
    rewrite::reopen(&home)?;
    lines
        .extend(folder.map(|folder| {
            format!("The old ledger and key are set aside in {}.", folder.display())
        }));
    super::tell(&lines)
}

fn check(backup: &Mirror, chain: &Chain, checkpoint: Option<&Checkpoint>) -> anyhow::Result<()> {
    let Some(header) = backup.header() else { bail!(Unsound("its header is damaged".into())) };
    ensure!(chain.size() > 0, Unsound("it holds no record".into()));
    if let Some(damage) = chain.unlawful_erasures().next().filter(|_| !header.without_details) {
        bail!(Unsound::from(damage));
    }
    match checkpoint.map(|checkpoint| chain.extends(checkpoint)) {
        Some(Err(mismatch)) => bail!(Unsound(format!("its checkpoint {mismatch}"))),
        _ => Ok(()),
    }
}

/// Going back can undo a denial or a change of autonomy, so it is never done by accident.
fn refuse_to_go_back(home: &Home, in_backup: u64) -> anyhow::Result<()> {
    let diagnosis = Diagnosis::of(home, &[home.state_dir().to_owned()])?;
    let (folder, own) = (home.state_dir().display(), diagnosis.salvageable());
    ensure!(
        !diagnosis.is_healthy(),
        "{folder} has a sound ledger of {}: restore into another MYCLAW_HOME, or give --force to \
         set it aside",
        count(own, "record")
    );
    ensure!(
        own <= in_backup,
        "`myclaw-ledger repair` can save {own} records in {folder}, and the backup has only \
         {in_backup}: repair it, or give --force"
    );
    Ok(())
}
