//! `myclaw-ledger checkpoint` and `myclaw-ledger key`.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::Context;
use myclaw::approval::Event;
use myclaw::ledger::{Checkpoint, LedgerError, VerifierKey};
use myclaw::text::escape;

use crate::source::{SourceArgs, Unsound, read_all};

pub(crate) fn checkpoint(args: SourceArgs) -> anyhow::Result<ExitCode> {
    let source = args.source()?;
    // The checkpoint is worth having even from a ledger whose mirror is lost.
    if let Err(Ok(error)) = source.open().map_err(anyhow::Error::downcast::<LedgerError>) {
        error.unless_newer()?;
    }
    let Some(text) = source.checkpoint()? else {
        source.open()?;
        anyhow::bail!("it has no checkpoint: `myclaw-ledger export` makes a copy that has one");
    };
    let checkpoint = Checkpoint::parse(&text);
    let checkpoint = checkpoint.ok_or_else(|| Unsound("its checkpoint is malformed".into()))?;
    for line in checkpoint.to_string().lines() {
        writeln!(io::stdout(), "{}", escape(line))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn key(args: SourceArgs) -> anyhow::Result<ExitCode> {
    let mut key = None;
    read_all(&args.source()?.open()?, "Reading", |_, event| {
        if let Event::Upkeep(event) = &event
            && let Some(identity) = event.identity()
        {
            key = identity.key.parse::<VerifierKey>().ok();
        }
        Ok(ControlFlow::Continue(()))
    })?;
    let key = key.context(Unsound("it names no key".into()))?;
    writeln!(io::stdout(), "{}", escape(&key.to_string()))?;
    Ok(ExitCode::SUCCESS)
}
