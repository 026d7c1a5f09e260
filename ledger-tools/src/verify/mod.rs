//! `myclaw-ledger verify`, and the same check as a library call.

mod copies;
mod report;
mod signatures;
mod snapshot;
mod team;

use std::io::{self, Read, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use myclaw::approval::Seq;
use myclaw::approval::audit::{Audit, Breach};
use myclaw::ledger::{Chain, Checkpoint, Damage, End, Fault, Header, Mirror, Record, VerifierKey};
use myclaw::text::count;
use myclaw::text::output::json_line;
use serde_json::{Map, Value};

pub(crate) use self::report::{Check, Problem, Report};
use crate::progress::Progress;
use crate::ship::FromArgs;
use crate::source::{Source, SourceArgs, Unsound};

/// How many breaches of the rules are listed one by one.
const BREACHES_SHOWN: usize = 10;
/// Far longer than one write of the daemon takes.
const WRITE_TIME: Duration = Duration::from_millis(50);

/// The command's options.
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 sound, 1 unsound, 2 could not check.")]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    from: FromArgs,
    /// With --from, call a machine quiet that has not been seen for this long
    #[arg(long, value_name = "TIME", default_value = "1d", requires = "from")]
    quiet_after: humantime::Duration,
    /// Require a signature by this key, as `myclaw-ledger key` printed it, or in this file
    #[arg(long, value_name = "VKEY", value_parser = read_key)]
    key: Option<VerifierKey>,
    /// Require the log to extend this checkpoint, which you kept elsewhere (- for standard input)
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

fn read_small(path: &Path) -> io::Result<String> {
    const BYTES_MAX: u64 = 1 << 16;
    match path == "-" {
        true => io::read_to_string(io::stdin().take(BYTES_MAX)),
        false => io::read_to_string(std::fs::File::open(path)?.take(BYTES_MAX)),
    }
}

fn read_key(text: &str) -> Result<VerifierKey, &'static str> {
    text.parse().or_else(|hint| read_small(text.as_ref()).map_err(|_| hint)?.parse())
}

fn read_checkpoint(path: &Path) -> anyhow::Result<Checkpoint> {
    let name = path.display();
    let text = read_small(path).with_context(|| format!("cannot read {name}"))?;
    Checkpoint::parse(&text).with_context(|| {
        format!("{name} is not a checkpoint: give all the lines of `myclaw-ledger checkpoint`")
    })
}

/// Runs the command.
pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let checkpoint = args.checkpoint.as_deref().map(read_checkpoint).transpose()?;
    let task_for = |source| Task {
        key: args.key.clone(),
        checkpoint: checkpoint.clone(),
        ..Task::new(source)
    };
    let (text, is_well) = match args.from.team()? {
        Some(team) => {
            anyhow::ensure!(
                team.is_one || args.key.is_none() && checkpoint.is_none(),
                "a key or a checkpoint is that of one ledger: name it with --origin"
            );
            team::verify(&team, task_for, (*args.quiet_after).into(), args.json)?
        }
        None => verify_one(&task_for(args.source.source()?), args.json)?,
    };
    // The status stands even if nobody reads the report.
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if !crate::is_closed_pipe(&error) => Err(error.into()),
        _ => Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
    }
}

/// The text to print, and whether the ledger is sound.
fn verify_one(task: &Task, is_json: bool) -> anyhow::Result<(String, bool)> {
    let report = verify_with_progress(task)?;
    let mut text = report.to_string();
    let can_repair = report.problems.iter().any(|problem| match problem.check {
        Check::Chain | Check::Details | Check::Copies => true,
        Check::Checkpoint => task.key.is_none() && task.checkpoint.is_none(),
        Check::Rules | Check::Snapshot | Check::Rows => false,
    });
    if is_json {
        text = json_line(&as_json(&report)?)? + "\n";
    } else if can_repair && matches!(task.source, Source::Home(_)) {
        text += "\nIf this is damage, stop the daemon and run `myclaw-ledger repair`.\n";
    }
    Ok((text, report.is_sound()))
}

fn verify_with_progress(task: &Task) -> anyhow::Result<Report> {
    let mut progress = None;
    task.verify(|offset, size| {
        match offset < size {
            true => progress.get_or_insert_with(|| Progress::new("Verifying", size)).reach(offset),
            false => progress = None,
        }
        ControlFlow::Continue(())
    })
}

fn as_json(report: &Report) -> serde_json::Result<Map<String, Value>> {
    let mut all = Map::new();
    all.insert("sound".into(), report.is_sound().into());
    all.insert("first_bad".into(), report.first_bad().into());
    if let Value::Object(rest) = serde_json::to_value(report)? {
        all.extend(rest);
    }
    Ok(all)
}

/// A verification to be done.
#[derive(Debug, Clone)]
pub struct Task {
    /// The ledger.
    pub source: Source,
    /// A key that has to have signed it.
    pub key: Option<VerifierKey>,
    /// A checkpoint that it has to extend.
    pub checkpoint: Option<Checkpoint>,
    /// Whether a home's sled is compared with its mirror, which takes a temporary copy of sled.
    pub compares_sled: bool,
}

impl Task {
    /// Every check that needs nothing from outside.
    pub fn new(source: Source) -> Self {
        Self { source, key: None, checkpoint: None, compares_sled: true }
    }

    /// Does it. An error means that it could not be checked. `progress` gets each record's offset
    /// and the mirror's size, and at last the size twice. It can cancel, which is an error too.
    pub fn verify(
        &self,
        mut progress: impl FnMut(u64, u64) -> ControlFlow<()>,
    ) -> anyhow::Result<Report> {
        let mut report = Report::default();
        let checkpoints = signatures::gather(self, &mut report)?;
        let mirror = match self.source.open().map_err(anyhow::Error::downcast) {
            Ok(mirror) => mirror,
            Err(Ok(Unsound(why))) => {
                report.fail(Check::Chain, None, why);
                return Ok(report);
            }
            Err(Err(error)) => return Err(error),
        };
        let header = self.header(&mirror, &mut report);
        let chain = Chain::expecting(checkpoints.iter().map(|(_, checkpoint)| checkpoint));
        let chain = if header.without_details { chain.without_details() } else { chain };
        let snapshot = snapshot::Comparison::new(&self.source, &mirror);
        let mut pass = Pass { chain, snapshot, ..Pass::default() };
        let end = pass.read(&mirror, &mut progress)?;

        let is_broken = end.damage.is_some_and(|damage| damage.fault != Fault::Cut);
        self.judge_end(&mirror, end, &mut report)?;
        pass.judge(&header, is_broken, &mut report);
        signatures::check(self, &checkpoints, &pass.chain, is_broken, &mut report);
        if let Some(seq) = pass.last_redaction.filter(|seq| *seq >= report.signed) {
            report.not_covered.push(format!("the redaction at record {seq}, which is unsigned"));
        }
        pass.snapshot.judge(&self.source, &mut report);
        let signed =
            checkpoints.iter().filter(|(_, checkpoint)| pass.chain.extends(checkpoint).is_ok());
        let signed = signed.map(|(_, checkpoint)| checkpoint.size).max().unwrap_or(0);
        drop(pass);
        match &self.source {
            Source::Home(home) if self.compares_sled && mirror.header().is_some() => {
                match copies::check(home, &mirror, end.position, signed, &mut report) {
                    Err(error) if report.is_sound() => return Err(error),
                    Err(error) => report.not_covered.push(format!("sled: {error:#}")),
                    Ok(()) => {}
                }
            }
            Source::Server(download) => team::check_rows(download, &mut report),
            _ => report.not_covered.push("sled, since only the mirror was read".into()),
        }
        Ok(report)
    }

    fn header(&self, mirror: &Mirror, report: &mut Report) -> Header {
        let why = match (mirror.header(), &self.source) {
            (None, _) => "the file's header is damaged",
            (Some(header), Source::Home(_)) if *header != Header::default() => {
                "the mirror is an export, not the home's own"
            }
            (Some(header), _) => return header.clone(),
        };
        report.fail(Check::Chain, None, why);
        Header::default()
    }

    fn judge_end(&self, mirror: &Mirror, end: End, report: &mut Report) -> anyhow::Result<()> {
        report.records = end.position.tip.records;
        let unread = count(mirror.size()?.saturating_sub(end.position.offset), "byte");
        match end.damage {
            // Whether anything was lost with it is for the checkpoint and sled to say.
            Some(Damage { fault: Fault::Cut, .. }) if matches!(self.source, Source::Home(_)) => {
                report.not_covered.push(format!(
                    "the mirror's last {unread}: a commit that is cut short, as after a power cut"
                ));
            }
            Some(damage) => {
                let check =
                    if damage.fault == Fault::Digest { Check::Details } else { Check::Chain };
                report.fail(
                    check,
                    Some(damage.seq),
                    format!("{damage} (at byte {})", damage.offset),
                );
                report.not_covered.push(format!("the {unread} from record {} on", report.records));
            }
            None => {}
        }
        if report.records == 0 && report.is_sound() {
            report.fail(Check::Chain, Some(0), "it holds no record at all");
        }
        report.pass(Check::Chain, format!("{} hash and link up", count(report.records, "record")));
        Ok(())
    }
}

/// The one pass over the records.
#[derive(Default)]
struct Pass {
    chain: Chain,
    audit: Audit,
    snapshot: snapshot::Comparison,
    breaches: Vec<(Seq, Breach)>,
    breach_count: usize,
    with_details: u64,
    erased: u64,
    last_redaction: Option<Seq>,
}

impl Pass {
    fn read(
        &mut self,
        mirror: &Mirror,
        progress: &mut impl FnMut(u64, u64) -> ControlFlow<()>,
    ) -> anyhow::Result<End> {
        let size = mirror.size()?;
        let mut is_cancelled = false;
        let mut take = |record: &Record<'_>| {
            if progress(record.offset(), size).is_break() {
                is_cancelled = true;
                return ControlFlow::Break(None);
            }
            self.take(record)
                .map_or_else(|fault| ControlFlow::Break(Some(fault)), ControlFlow::Continue)
        };
        let mut end = mirror.scan(mirror.start(), &mut take)?;
        // A commit that is being written looks cut short, but not for long.
        if end.damage.is_some_and(|damage| damage.fault == Fault::Cut) {
            std::thread::sleep(WRITE_TIME);
            let later = mirror.scan(end.position, &mut take)?;
            let has_grown = later.position != end.position;
            let damage = later.damage.filter(|damage| damage.fault != Fault::Cut || !has_grown);
            end = End { damage, ..later };
        }
        anyhow::ensure!(!is_cancelled && progress(size, size).is_continue(), "it was cancelled");
        Ok(end)
    }

    fn take(&mut self, record: &Record<'_>) -> Result<(), Damage> {
        let event = self.chain.push(record)?;
        self.with_details += u64::from(record.details_json().is_some());
        self.erased += u64::from(record.is_erased());
        if event.kind() == "redacted" {
            self.last_redaction = Some(record.seq());
        }
        let verdict = self.audit.check(record.version(), record.seq(), record.at(), &event);
        self.note(record.seq(), verdict);
        self.snapshot.take(record, &event, &self.chain, self.audit.state());
        Ok(())
    }

    fn note(&mut self, seq: Seq, verdict: Result<(), Breach>) {
        let Err(breach) = verdict else { return };
        self.breach_count += 1;
        if self.breaches.len() < BREACHES_SHOWN {
            self.breaches.push((seq, breach));
        }
    }

    fn judge(&mut self, header: &Header, is_broken: bool, report: &mut Report) {
        report.origin = self.chain.key().map(|key| key.origin().to_owned());
        // What a broken chain still owed, a redaction included, may lie past the break.
        if !is_broken {
            self.note(self.chain.size(), self.audit.finish());
            if let Some(first) = self.chain.unlawful_erasures().next() {
                let more = match self.chain.unlawful_erasures().count() - 1 {
                    0 => String::new(),
                    others => format!(", like {}", count(others, "later record")),
                };
                report.fail(Check::Details, Some(first.seq), format!("{first}{more}"));
            }
        }
        if header.without_details {
            let records = count(self.erased, "record");
            report.not_covered.push(format!("the details of {records}, left out of this export"));
            if self.with_details > 0 {
                let records = count(self.with_details, "record");
                report.pass(Check::Details, format!("those of {records} match their digests"));
            }
        } else {
            let erased = match self.erased {
                0 => String::new(),
                erased if is_broken => format!(", and those of {erased} are erased"),
                erased => format!(", and those of {erased} were redacted"),
            };
            let records = count(self.with_details, "record");
            report.pass(Check::Details, format!("those of {records} match their digests{erased}"));
        }
        for (seq, breach) in &self.breaches {
            report.fail(Check::Rules, Some(*seq), format!("record {seq} {breach}"));
        }
        if self.breach_count > self.breaches.len() {
            let more = count(self.breach_count - self.breaches.len(), "more record");
            report.fail(Check::Rules, None, format!("and {more}"));
        }
        let requests = count(self.audit.state().history.cases().len(), "request");
        report.pass(Check::Rules, format!("{requests} went by the rules in force at the time"));
    }
}
