//! `myclaw-ledger export`.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use myclaw::ledger::{Chain, Checkpoint, Header, Mirror, files};
use myclaw::text::output::complain;
use myclaw::text::{count, escape};

use crate::ship::{FromArgs, Team};
use crate::source::{Source, SourceArgs, Unsound, read_all};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The file to write or, for all the ledgers of a server, a folder
    #[arg(value_name = "FILE")]
    to: PathBuf,
    /// Leave out arguments, summaries, paths and reasons. Senders and classes stay
    #[arg(long)]
    no_details: bool,
    /// Write over FILE even if it is not an earlier export that this one extends
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    from: FromArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.from.team()? {
        Some(team) if team.is_one => {
            team.ledgers().try_for_each(|ledger| export(&ledger?.1, &args.to, &args))?;
        }
        Some(team) => return export_all(&team, &args),
        None => export(&args.source.source()?, &args.to, &args)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes `NAME.ledger` for each machine. One that fails does not keep the others back.
fn export_all(team: &Team, args: &Args) -> anyhow::Result<ExitCode> {
    ensure!(
        !args.to.exists() || args.to.is_dir(),
        "{} is not a folder: name one for all the ledgers, or choose a ledger with --origin",
        args.to.display()
    );
    files::create_dir(&args.to)?;
    let mut status = ExitCode::SUCCESS;
    for ledger in team.ledgers() {
        let (machine, source) = ledger?;
        let to = args.to.join(format!("{}.ledger", machine.name.replace('/', "%2F")));
        if let Err(error) = export(&source, &to, args).with_context(|| machine.name.clone()) {
            complain(format_args!("{error:#}"));
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

fn export(source: &Source, to: &Path, args: &Args) -> anyhow::Result<()> {
    let text = source.checkpoint()?;
    let checkpoint = text.map(|text| Checkpoint::parse(&text));
    let checkpoint =
        checkpoint.map(|read| read.ok_or(Unsound("its checkpoint is malformed".into())));
    let checkpoint = checkpoint.transpose()?;
    let mirror = source.open()?;
    let had = mirror.header().ok_or(Unsound("the mirror's header is damaged".into()))?;
    let header = Header {
        without_details: args.no_details || had.without_details,
        checkpoint: checkpoint.as_ref().map(Checkpoint::to_string),
    };
    let name = to.display();
    let folder = std::path::absolute(to)?.parent().unwrap_or(Path::new("/")).to_owned();
    check_place(to, &folder, source, &mirror)?;

    let cannot_write = || format!("cannot write {name}");
    let mut file = tempfile::NamedTempFile::new_in(&folder).with_context(cannot_write)?;
    let chain = Chain::expecting(&checkpoint);
    let mut chain = if had.without_details { chain.without_details() } else { chain };
    let with_details = copy(&mirror, &header, args.no_details, &mut chain, &mut file)
        .with_context(|| format!("{name} was not written"))?;
    if let Some(Err(mismatch)) = checkpoint.as_ref().map(|checkpoint| chain.extends(checkpoint)) {
        return Err(Unsound(format!("its checkpoint {mismatch}")).into());
    }
    ensure!(
        args.force || !to.exists() || is_earlier_export(to, &mirror, &header, args.no_details)?,
        "{name} exists, and is not an earlier export that this one extends: give another name, \
         or --force"
    );
    file.as_file().sync_all().with_context(cannot_write)?;
    file.persist(to).with_context(cannot_write)?;
    files::sync_parent(to)?;

    let details = match with_details {
        _ if !header.without_details => "with",
        0 => "without",
        _ => "with some of",
    };
    let records = count(chain.size(), "record");
    let mut out = io::stdout();
    writeln!(out, "Wrote {records} to {}, {details} their details.", escape(&name.to_string()))?;
    match checkpoint.map(|checkpoint| checkpoint.size) {
        Some(size) if size == chain.size() => writeln!(out, "Its checkpoint signs all of them.")?,
        Some(size) => writeln!(out, "Its checkpoint signs the first {size}; the rest are newer.")?,
        None => writeln!(out, "There was no checkpoint to go with them.")?,
    }
    Ok(())
}

/// An export never takes the place of what it is made from, or of a device or a folder.
fn check_place(to: &Path, folder: &Path, source: &Source, mirror: &Mirror) -> anyhow::Result<()> {
    let name = to.display();
    ensure!(to != "-", "an export is a file: give its name");
    let Ok(found) = to.symlink_metadata() else { return Ok(()) };
    ensure!(found.is_file(), "{name} is not a plain file: give the name of one");
    let is_in_home = matches!(source, Source::Home(home)
        if folder.canonicalize()?.starts_with(home.state_dir().canonicalize()?)
            && Mirror::open(to)?.header().is_none_or(|header| header.checkpoint.is_none()));
    ensure!(
        !is_in_home
            && (matches!(source, Source::Server(_))
                || to.canonicalize()? != mirror.path().canonicalize()?),
        "{name} is one of the ledger's own files: give another name"
    );
    Ok(())
}

/// Gives the number of records that it wrote with details.
fn copy(
    mirror: &Mirror,
    header: &Header,
    strips_details: bool,
    chain: &mut Chain,
    to: impl Write,
) -> anyhow::Result<u64> {
    let mut out = BufWriter::with_capacity(1 << 18, to);
    out.write_all(&header.encode())?;
    let (mut frame, mut with_details) = (Vec::new(), 0);
    read_all(mirror, "Exporting", |record, _| {
        chain.push(record).map_err(Unsound::from)?;
        with_details += u64::from(!strips_details && record.details_json().is_some());
        if strips_details {
            frame.clear();
            record.write_erased(&mut frame);
        }
        out.write_all(if strips_details { &frame } else { record.frame() })?;
        Ok(ControlFlow::Continue(()))
    })?;
    ensure!(chain.size() > 0, Unsound("it holds no record".into()));
    chain.unlawful_erasures().next().map_or(Ok(()), |damage| Err(Unsound::from(damage)))?;
    out.flush()?;
    Ok(with_details)
}

/// Whether writing over `path` loses nothing: its last record is one of the mirror's, and the new
/// export has each of its details that has not been erased since.
fn is_earlier_export(
    path: &Path,
    mirror: &Mirror,
    header: &Header,
    strips_details: bool,
) -> anyhow::Result<bool> {
    let earlier = Mirror::open(path)?;
    let Some(earlier_header) = earlier.header() else { return Ok(earlier.size()? == 0) };
    if strips_details || header.without_details && !earlier_header.without_details {
        let end = earlier.scan(earlier.start(), |record| match record.details_json() {
            Some(_) => ControlFlow::Break(None),
            None => ControlFlow::Continue(()),
        })?;
        if end.position != earlier.end()? {
            return Ok(false);
        }
    }
    let tip = earlier.end()?.tip;
    let mut is_found = false;
    mirror.scan(mirror.start(), |record| {
        is_found = record.hash() == tip.hash;
        if is_found { ControlFlow::Break(None) } else { ControlFlow::Continue(()) }
    })?;
    Ok(is_found)
}
