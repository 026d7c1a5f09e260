//! `myclaw-ledger redact`.

use std::collections::HashSet;
use std::fs;
use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::Context as _;
use myclaw::approval::undo::{ActionEvent, CopyState};
use myclaw::approval::{
    Command, Event, Machine, Moment, RequestId, Timestamp, TraceId, Withdrawal,
};
use myclaw::home::{Holder, Home};
use myclaw::ledger::{Context, Ledger, LedgerError, Mirror, Opened, Record, Runs, Snapshot, files};
use myclaw::text::count;

use super::rewrite::{self, Rewrite};
use super::scrub::Scrub;
use crate::event::undo_attempt;
use crate::index::Index;
use crate::progress::Progress;
use crate::source::{read_all, require_ledger};
use crate::time;

/// Keeps an event that lists requests far below the limit on a record.
const LIST_LEN_MAX: usize = 50_000;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Args {
    /// The id of a request or a turn, or the start of one
    id: Option<String>,
    /// Everything from before this time: 2027-01-31, RFC 3339, or an age such as 90d
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    before: Option<Timestamp>,
}

/// What is to be erased.
#[derive(Default)]
struct Selection {
    requests: HashSet<RequestId>,
    /// The traces of those requests. What their undos say names their files.
    traces: HashSet<TraceId>,
    before: Option<Timestamp>,
}

impl Selection {
    /// Whether the next record's details go.
    fn erases(&mut self, record: &Record<'_>, event: &Event) -> bool {
        let is_old = self.before.is_some_and(|before| record.at().wall < before);
        if let Event::Pending(request) = event
            && (is_old || self.requests.contains(&request.request_id))
        {
            self.requests.insert(request.request_id);
            self.traces.insert(request.trace_id);
        }
        is_old
            || event.request_id().is_some_and(|id| self.requests.contains(&id))
            || undo_attempt(event).is_some_and(|attempt| self.traces.contains(&attempt.trace_id))
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    require_ledger(&home)?;
    let _lock = home.lock(Holder::Repair)?;
    make_copies_equal(&home)?;
    let mirror = Mirror::open(&home.mirror())?;
    let mut selection = Selection { before: args.before, ..Selection::default() };
    if let Some(id) = &args.id {
        let index = Index::of_sound(Mirror::open(&home.mirror())?)?;
        selection.requests.extend(index.find(id)?.1.iter().map(|request| request.request_id));
    }

    let mut rewrite = Rewrite::begin(&home)?;
    let mut scrub = Scrub::new(&files::set_aside_dir(&home))?;
    let (mut runs, mut erased) = (Runs::default(), 0);
    read_all(&mirror, "Erasing", |record, event| {
        let erase = selection.erases(record, &event) && record.details_json().is_some();
        if erase {
            scrub.add(record);
            erased += 1;
        }
        runs.take(record, erase);
        rewrite.push(record, &event, erase).map(ControlFlow::Continue)
    })?;
    if erased == 0 {
        erase_copies(&home, &selection)?;
        return super::tell(&["Nothing to erase: no such record has details left. No undo copy of one is kept either.".to_owned()]);
    }
    let mut lines = vec![format!(
        "Erased the details and undo copies of {}, in {}.",
        count(selection.requests.len(), "request"),
        count(erased, "record")
    )];
    let written = rewrite.finish(|machine, now| {
        runs.events().for_each(|event| machine.record(event, now));
        lines.extend(forget(machine, &selection.requests, now)?);
        Ok(())
    })?;

    // Until the new mirror is in place the old one says what to erase, so all else comes first.
    erase_copies(&home, &selection)?;
    let scrubbed = scrub.run(&mirror)?;
    let discarded = rewrite::discarded_sled(&home);
    files::rename(&home.ledger(), &discarded)?;
    fs::remove_dir_all(&discarded).cannot("remove", &discarded)?;
    files::sync_parent(&discarded)?;
    written.put_in_place()?;
    rewrite::reopen(&home)?;

    if scrub.has_files() {
        lines.push(format!(
            "They were also erased from {} in {}. Records that only those files hold are untouched.",
            count(scrubbed, "file"),
            files::set_aside_dir(&home).display()
        ));
    }
    lines.push("Senders and classes stay in the chain. Earlier exports still hold it all.".into());
    super::tell(&lines)
}

/// A copy can outlast its details, as after a restore, and its request, as after a repair.
fn erase_copies(home: &Home, selection: &Selection) -> anyhow::Result<()> {
    let folder = home.undo();
    let older = |time: Timestamp| myclaw::undo::erase_before(&folder, time.to_datetime().into());
    myclaw::undo::erase(&folder, &selection.requests)
        .and_then(|()| selection.before.map_or(Ok(()), older))
        .with_context(|| format!("cannot erase the copies in {}", folder.display()))
}

/// Opens the ledger as a daemon would, and reads every record. sled is about to be deleted, so the
/// mirror must lack nothing.
fn make_copies_equal(home: &Home) -> anyhow::Result<()> {
    let _spinner = Progress::spinner("Checking the ledger");
    Mirror::open(&home.mirror()).map(drop).or_else(LedgerError::unless_newer)?;
    Snapshot::discard(home)?;
    let Opened { mut ledger, state, upkeep, .. } = Ledger::open(home)?;
    let now = state.latest;
    let mut machine = Machine::new(state);
    upkeep.into_iter().for_each(|draft| machine.record(draft, now));
    ledger.commit(&machine.take())?;
    Ok(ledger.close()?)
}

/// Records what follows from the erasure: no card can be shown, and no file restored.
fn forget(
    machine: &mut Machine,
    requests: &HashSet<RequestId>,
    now: Moment,
) -> anyhow::Result<Option<String>> {
    machine.run(&Command::Tick, now)?;
    let state = machine.state();
    let cases = state.history.cases().filter(|case| requests.contains(&case.request_id()));
    let held = cases.filter(|case| case.action().copy == CopyState::Held);
    let held: Vec<_> = held.map(|case| case.request_id()).collect();
    let waiting: Vec<_> =
        state.pending.keys().copied().filter(|id| requests.contains(id)).collect();
    for request_ids in held.chunks(LIST_LEN_MAX).map(<[_]>::to_vec) {
        machine.record(Event::Action(ActionEvent::CopiesExpired { request_ids }), now);
    }
    for &request_id in &waiting {
        machine.run(&Command::Withdraw { request_id, cause: Withdrawal::Repair }, now)?;
    }
    Ok((!waiting.is_empty())
        .then(|| format!("Withdrew {}.", count(waiting.len(), "pending request"))))
}
