//! `myclaw-ledger show`: the story of one request or trace.

mod changes;

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use myclaw::approval::{
    BatchId, Card, Details, Entry, Event, Facts, Millis, Request, RequestId, Settings,
};
use myclaw::ledger::{Mirror, Record, with_content};
use myclaw::text::output::json_line;
use myclaw::text::{count, escape};

use self::changes::Changes;
use crate::event::{JsonEvent, Subject, Subjects, describe};
use crate::find::{Finder, Named};
use crate::source::{SourceArgs, Unsound, read_all};
use crate::time;

#[derive(clap::Args)]
pub struct Args {
    /// The id of a request or a trace, or the start of one
    id: String,
    #[command(flatten)]
    source: SourceArgs,
    /// Print the story's events as `log --json` does
    #[arg(long)]
    json: bool,
}

/// One event of the story.
struct Step {
    record: Record<'static>,
    entry: Entry,
    subject: Subject,
    settings: Arc<Settings>,
}

/// The events of the named requests, of their batches, and of the requests that opened those.
struct Story {
    named: Named,
    requests: Vec<RequestId>,
    /// The request whose card opened each batch that was used.
    sources: HashMap<BatchId, RequestId>,
    steps: Vec<Step>,
    /// Positions in `steps`.
    by_request: HashMap<RequestId, Vec<usize>>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let source = args.source.source()?;
    let story = Story::read(&source.open()?, Finder::new(&args.id)?)?;
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        for Step { record, entry, subject, .. } in &story.steps {
            writeln!(out, "{}", json_line(&JsonEvent::new(record, entry, subject))?)?;
        }
    } else {
        story.tell(&mut out, &Changes::open(&source)?)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

impl Story {
    fn read(mirror: &Mirror, mut finder: Finder) -> anyhow::Result<Self> {
        let mut sources = HashMap::default();
        let mut uses = Vec::new();
        let mut traces = HashMap::default();
        read_all(mirror, "Searching", |_, event| {
            finder.take(&event);
            match event {
                Event::Pending(it) => drop(traces.insert(it.request_id, it.trace_id)),
                Event::BatchOpened(it) => drop(sources.insert(it.batch_id, it.source_request_id)),
                Event::BatchAutoGranted { request_id, batch_ids, .. } => {
                    uses.extend(batch_ids.into_iter().map(|batch_id| (request_id, batch_id)));
                }
                _ => {}
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let (named, requests) = finder.finish()?;
        let own: HashSet<_> = requests.iter().copied().collect();
        let trace_id = traces.get(&requests[0]).copied();
        let used: HashSet<_> =
            uses.into_iter().filter(|(id, _)| own.contains(id)).map(|(_, batch)| batch).collect();
        sources.retain(|batch_id, source| used.contains(batch_id) || own.contains(source));
        let told: HashSet<_> = sources.values().chain(&own).copied().collect();
        drop(traces);

        let (steps, by_request) = Default::default();
        let mut story = Self { named, requests, sources, steps, by_request };
        let (mut subjects, mut settings) = (Subjects::default(), Arc::default());
        read_all(mirror, "Reading", |record, event| {
            let subject = subjects.take(&event);
            let belongs_to = match &event {
                Event::SettingsChanged(new) => {
                    settings = Arc::new(Settings::clone(new));
                    None
                }
                Event::BatchRevoked { batch_id, .. } | Event::BatchExpired { batch_id } => {
                    story.sources.get(batch_id).copied()
                }
                _ => subject.request_id.filter(|id| told.contains(id)),
            };
            let is_undo = matches!(&event, Event::Action(action)
                if action.attempt().is_some_and(|attempt| Some(attempt.trace_id) == trace_id));
            if let Some(request_id) = belongs_to {
                story.by_request.entry(request_id).or_default().push(story.steps.len());
            }
            if belongs_to.is_some() || is_undo {
                let entry = record.entry().map_err(Unsound::from)?;
                let record = record.clone().into_owned();
                story.steps.push(Step { record, entry, subject, settings: Arc::clone(&settings) });
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(story)
    }

    fn steps_of(&self, request_id: RequestId) -> impl Iterator<Item = &Step> + Clone {
        self.by_request.get(&request_id).into_iter().flatten().map(|index| &self.steps[*index])
    }

    fn tell(&self, out: &mut impl Write, changes: &Changes) -> io::Result<()> {
        if let Named::Trace(trace_id) = self.named {
            writeln!(out, "Trace {trace_id}: {}\n", count(self.requests.len(), "request"))?;
        }
        let mut told = HashSet::default();
        for (index, &request_id) in self.requests.iter().enumerate() {
            writeln!(out, "{}Request {request_id}", if index == 0 { "" } else { "\n" })?;
            self.tell_request(out, request_id, "  ")?;
            self.tell_changes(out, request_id, changes)?;
            told.insert(request_id);
            let used = self.steps_of(request_id).flat_map(|step| match &step.entry.event {
                Event::BatchAutoGranted { batch_ids, .. } => &batch_ids[..],
                _ => &[],
            });
            for (batch_id, &source) in used.filter_map(|id| Some((id, self.sources.get(id)?))) {
                let batch = batch_id.short();
                write!(out, "\n  Nobody saw this card. Batch {batch} was opened on the card of ")?;
                if told.insert(source) {
                    writeln!(out, "request {source}:")?;
                    self.tell_request(out, source, "  |   ")?;
                } else {
                    writeln!(out, "request {}, above.", source.short())?;
                }
            }
        }
        let is_undo =
            |step: &&Step| matches!(&step.entry.event, Event::Action(it) if it.attempt().is_some());
        for (index, step) in self.steps.iter().filter(is_undo).enumerate() {
            write!(out, "{}", if index == 0 { "\nUndo of the trace\n" } else { "" })?;
            writeln!(out, "  {}", step.line())?;
        }
        Ok(())
    }

    fn tell_request(&self, out: &mut impl Write, id: RequestId, indent: &str) -> io::Result<()> {
        let steps = self.steps_of(id);
        for step in steps.clone() {
            if let Event::Pending(request) = &step.entry.event {
                for (label, text) in self.card(step, request) {
                    writeln!(out, "{indent}{label:15}{text}")?;
                }
                writeln!(out, "{}", indent.trim_end())?;
            }
            writeln!(out, "{indent}{}", step.line())?;
        }
        if steps.clone().all(|step| step.entry.event.settles().is_none()) {
            writeln!(out, "{indent}It has no verdict yet.")?;
        }
        Ok(())
    }

    fn tell_changes(
        &self,
        out: &mut impl Write,
        id: RequestId,
        changes: &Changes,
    ) -> io::Result<()> {
        let mut events = self.steps_of(id).map(|step| &step.entry.event);
        let has_ended = events.clone().any(|event| event.kind() == "finished");
        if events.any(|event| {
            matches!(
                event,
                Event::Granted { copy_saved: true, .. }
                    | Event::BatchAutoGranted { copy_saved: true, .. }
            )
        }) {
            writeln!(out)?;
            for (index, line) in changes.lines(id, has_ended).iter().enumerate() {
                writeln!(out, "  {:15}{line}", if index == 0 { "Changed" } else { "" })?;
            }
        }
        Ok(())
    }

    /// The card as it was shown, or would have been, with a label where a part begins.
    fn card(&self, step: &Step, request: &Request) -> Vec<(&'static str, String)> {
        let (sender, trace) = (escape(request.sender.as_str()), request.trace_id);
        let mut lines =
            vec![("From", format!("{sender} on {}, in trace {trace}", request.channel))];
        let Some(details) = step.entry.details.as_ref().and_then(Details::request) else {
            let classes: Vec<_> =
                request.classes().map(|class| escape(class.name.as_str())).collect();
            lines.extend([
                ("Action", escape(&request.tool_name).into_owned()),
                ("Target", "(details erased)".to_owned()),
                ("Effect", format!("{}, {} risk", classes.join(", "), request.risk)),
                ("Reversibility", request.reversibility.as_str().replace('_', " ")),
            ]);
            return lines;
        };
        let tutor =
            self.steps_of(request.request_id).find_map(|step| step.entry.event.answer()?.tutor);
        let notes = self
            .steps_of(request.request_id)
            .filter_map(|step| step.entry.details.as_ref()?.note());
        let shown = notes.clone().find_map(|note| with_content(details, &note.shown));
        let effects = notes.flat_map(|note| note.facts.clone()).collect();
        let facts = Facts { effects, ..Facts::default() };
        let details = shown.as_ref().unwrap_or(details);
        let mut previous = None;
        for line in
            Card::with_facts(request, details, &facts, &step.settings, tutor, Millis(0)).lines()
        {
            let is_first = previous.replace(line.part) != Some(line.part);
            lines.push((if is_first { line.part.as_str() } else { "" }, line.text));
        }
        if let Some(omitted) = &details.omitted {
            let size = |(name, bytes): (&String, &usize)| {
                format!("{} ({})", escape(name), count(*bytes, "byte"))
            };
            let sizes: Vec<_> = omitted.bytes.iter().map(size).collect();
            lines.push(("Not recorded", sizes.join(", ")));
        }
        lines
    }
}

impl Step {
    fn line(&self) -> String {
        let Entry { seq, at, event, .. } = &self.entry;
        let words =
            if let Event::Pending(_) = event { String::new() } else { describe(&self.entry) };
        // What an undo says has a line for each thing that remains.
        let words = match event {
            Event::Action(_) => words.split('\n').map(escape).collect::<Vec<_>>().join("\n      "),
            _ => escape(&words).into_owned(),
        };
        let line = format!("{}  #{seq}  {}  {words}", time::local(at.wall), event.kind());
        line.trim_end().to_owned()
    }
}
