//! `myclaw-ledger show`: the story of one request, or of each request of a trace.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use myclaw::approval::BatchId;
use myclaw::text::count;

use crate::event::{batch_ids, undo_attempt};
use crate::index::{Index, IndexedRequest, Named, Row};
use crate::log::Format;
use crate::source::{Source, SourceArgs, Unsound};
use crate::story::{Changes, Fit, Limits, StoreAnswer, Story};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The id of a request or a turn, or the start of one
    id: String,
    #[command(flatten)]
    source: SourceArgs,
    /// Print the story's events as `log --json` does
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let source = args.source.source()?;
    let index = Index::of_sound(source.open()?)?;
    let (named, requests) = index.find(&args.id)?;
    let events = Events::of(&index, &requests)?;
    let mut printer = Printer { index: &index, source, out: BufWriter::new(io::stdout().lock()) };
    if args.json {
        let all: BTreeSet<_> = events.by_request.values().flatten().chain(&events.undos).collect();
        printer.events(all, Format::Json, "")?;
    } else {
        if let Named::Trace(trace_id) = named {
            writeln!(printer.out, "Turn {trace_id}: {}\n", count(requests.len(), "request"))?;
        }
        printer.stories(&requests, &events)?;
    }
    printer.out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// The events of some requests of one trace, and of the requests that opened their batches.
#[derive(Default)]
struct Events {
    /// By each request's own row.
    by_request: BTreeMap<Row, Vec<Row>>,
    /// The undos and redos of the trace.
    undos: Vec<Row>,
}

impl Events {
    fn of(index: &Index, requests: &[&IndexedRequest]) -> Result<Self, Unsound> {
        let mut events = Self::default();
        let openers = requests.iter().flat_map(|request| openers(index, request));
        let told = requests.iter().copied().chain(openers.map(|(_, opener)| opener));
        events.by_request.extend(told.map(|request| (request.asked, Vec::new())));
        for (row, request) in (0..index.len()).filter_map(|row| Some((row, index.request_of(row)?)))
        {
            let is_in_trace = request.trace_id == requests[0].trace_id;
            let rows = events.by_request.get_mut(&request.asked);
            if rows.is_none() && !is_in_trace {
                continue;
            }
            match undo_attempt(&index.read(row)?.entry.event) {
                Some(_) => events.undos.extend(is_in_trace.then_some(row)),
                None => rows.into_iter().for_each(|rows| rows.push(row)),
            }
        }
        Ok(events)
    }
}

/// The batches that granted a request, each with the request whose card opened it.
fn openers<'a>(index: &'a Index, request: &IndexedRequest) -> Vec<(BatchId, &'a IndexedRequest)> {
    let verdict = index.read(request.ended).ok();
    let batches = verdict.iter().flat_map(|verdict| batch_ids(&verdict.entry.event));
    batches.filter_map(|batch_id| Some((*batch_id, index.opener_of(*batch_id)?))).collect()
}

struct Printer<'a, Out> {
    index: &'a Index,
    source: Source,
    out: Out,
}

impl<Out: Write> Printer<'_, Out> {
    fn stories(&mut self, requests: &[&IndexedRequest], events: &Events) -> anyhow::Result<()> {
        let mut told = BTreeSet::new();
        for request in requests {
            let gap = if told.is_empty() { "" } else { "\n" };
            writeln!(self.out, "{gap}Request {}", request.request_id)?;
            told.insert(request.asked);
            self.story(request, events, "  ")?;
            for (batch_id, opener) in openers(self.index, request) {
                let (batch, id) = (batch_id.short(), opener.request_id.short());
                write!(self.out, "\n  Batch {batch} was opened on the card of request {id}")?;
                if told.insert(opener.asked) {
                    writeln!(self.out, ":")?;
                    self.story(opener, events, "  |   ")?;
                } else {
                    writeln!(self.out, ", above.")?;
                }
            }
        }
        if !events.undos.is_empty() {
            writeln!(self.out, "\nUndo of the turn")?;
        }
        self.events(&events.undos, Format::Story, "  ")
    }

    fn story(
        &mut self,
        request: &IndexedRequest,
        events: &Events,
        indent: &str,
    ) -> anyhow::Result<()> {
        let home = if let Source::Home(home) = &self.source { Some(home) } else { None };
        let story = Story::read(self.index, request, home.is_some()).map_err(Unsound::from)?;
        let mut page = story.page();
        story.add_verdict(&mut page, None);
        story.add_card(&mut page);
        if story.has_changes() {
            let changes =
                home.map(|home| Changes::read(home, &[request.request_id], Limits::NONE, || true));
            let answer = changes.as_ref().map_or(StoreAnswer::NoStore, StoreAnswer::Read);
            story.add_changes(&mut page, answer);
        }
        story.add_content(&mut page);
        story.add_aftermath(&mut page);
        for line in &page.lines {
            match line.fit {
                Fit::Rule => writeln!(self.out, "{indent}-- {}", line.text)?,
                _ => writeln!(self.out, "{indent}{:15}{}", line.label, line.text)?,
            }
        }
        self.events(&events.by_request[&request.asked], Format::Story, indent)
    }

    fn events<'r>(
        &mut self,
        rows: impl IntoIterator<Item = &'r Row>,
        format: Format,
        indent: &str,
    ) -> anyhow::Result<()> {
        for &row in rows {
            let stored = self.index.read(row).map_err(Unsound::from)?;
            let text = format.line(self.index, row, &stored)?;
            text.lines().try_for_each(|line| writeln!(self.out, "{indent}{line}"))?;
        }
        Ok(())
    }
}
