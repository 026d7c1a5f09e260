//! The projections as they stood at one moment.

use std::io::{self, Write};

use myclaw::approval::undo::{self, UndoTarget};
use myclaw::approval::{
    Autonomy, BatchGrant, Channel, Details, EffectClass, Entry, Moment, Pending, RequestId,
    Reversibility, Risk, Sender, Seq, State, Timestamp, TraceId, TutorCounter,
};
use myclaw::text::escape;
use myclaw::text::output::table;
use serde::Serialize;

use crate::event::describe;
use crate::time::local;

/// A long history has thousands of undo targets, and only JSON lists them all.
const UNDO_TARGETS_SHOWN: usize = 20;

#[derive(Serialize)]
pub(crate) struct Snapshot {
    /// The last record that counts.
    seq: Seq,
    at: Timestamp,
    pending: Vec<Waiting>,
    active_batches: Vec<BatchGrant>,
    tutor_counters: Vec<TutorCounter>,
    undo_targets: Vec<UndoTarget>,
    autonomy: Autonomy,
}

#[derive(Serialize)]
struct Waiting {
    request_id: RequestId,
    trace_id: TraceId,
    sender: Sender,
    channel: Channel,
    tool_name: String,
    effect_class: EffectClass,
    /// Unless the details are erased.
    summary: Option<String>,
    reversibility: Reversibility,
    risk: Risk,
    requested_at: Timestamp,
    timeout_at: Timestamp,
    #[serde(skip)]
    what: String,
}

impl Waiting {
    fn new(pending: &Pending, entry: &Entry) -> Self {
        let request = &pending.request;
        Self {
            request_id: request.request_id,
            trace_id: request.trace_id,
            sender: request.sender.clone(),
            channel: request.channel,
            tool_name: request.tool_name.to_string(),
            effect_class: request.effect_class.name.clone(),
            summary: entry
                .details
                .as_ref()
                .and_then(Details::request)
                .map(|details| details.summary.clone()),
            reversibility: request.reversibility,
            risk: request.risk,
            requested_at: pending.asked.wall,
            timeout_at: pending.deadline().wall,
            what: describe(entry),
        }
    }
}

impl Snapshot {
    /// `entry_of` reads a pending request's own record.
    pub(crate) fn new(
        state: &State,
        seq: Seq,
        now: Moment,
        entry_of: impl Fn(RequestId) -> anyhow::Result<Entry>,
    ) -> anyhow::Result<Self> {
        let waiting = |(id, pending): (&RequestId, _)| Ok(Waiting::new(pending, &entry_of(*id)?));
        Ok(Self {
            seq,
            at: now.wall,
            pending: state.pending.iter().map(waiting).collect::<anyhow::Result<_>>()?,
            active_batches: state.batches.iter().map(|batch| batch.grant()).collect(),
            tutor_counters: state.tutor.counters(&state.settings, now),
            undo_targets: undo::targets(state).collect(),
            autonomy: state.autonomy.clone(),
        })
    }

    pub(crate) fn print(&self) -> io::Result<()> {
        let mut out = io::stdout();
        writeln!(out, "As of {}, after record {}.", local(self.at), self.seq)?;
        write!(out, "Autonomy: {}", self.autonomy.level)?;
        for (sender, level) in &self.autonomy.senders {
            write!(out, "; {level} for {}", escape(sender.as_str()))?;
        }
        writeln!(out)?;

        let heading = ["REQUEST", "SENDER", "CLASS", "TIMES OUT", "WHAT"];
        section("Pending requests", heading, &self.pending, |request| {
            cells([
                &request.request_id.short(),
                &request.sender,
                &request.effect_class,
                &local(request.timeout_at),
                &request.what,
            ])
        })?;
        let heading = ["BATCH", "SENDER", "CLASS", "ENDS", "USES"];
        section("Active batches", heading, &self.active_batches, |batch| {
            let (mut id, ends) = (batch.batch_id.short(), local(batch.expires_at));
            if batch.kind != myclaw::approval::BatchKind::Batch {
                id += &format!(" ({})", batch.kind);
            }
            cells([&id, &batch.sender, &batch.effect_class, &ends, &batch.approval_counter])
        })?;
        let heading = ["SENDER", "CLASS", "IN A ROW", "CATCHES", "NEXT CARD"];
        section("Tutor counters", heading, &self.tutor_counters, |counter| {
            let next = match counter.muted_until {
                Some(until) => format!("muted until {}", local(until)),
                None => if counter.due { "tutor" } else { "ordinary" }.to_owned(),
            };
            cells([&counter.sender, &counter.effect_class, &counter.count, &counter.catches, &next])
        })?;
        let heading = ["TURN", "SENDER", "LATEST", "PENDING", "ACTIONS", "RUNNING", "COPIES"];
        let shown = &self.undo_targets[..self.undo_targets.len().min(UNDO_TARGETS_SHOWN)];
        section("Undo targets", heading, shown, |target| {
            let (id, at) = (target.trace_id.short(), local(target.at));
            cells([
                &id,
                &target.sender,
                &at,
                &target.pending,
                &target.actions,
                &target.running,
                &target.copies,
            ])
        })?;
        match self.undo_targets.len() - shown.len() {
            0 => Ok(()),
            more => writeln!(out, "and {more} older, which --json lists"),
        }
    }
}

fn cells<const COLUMNS: usize>(values: [&dyn ToString; COLUMNS]) -> [String; COLUMNS] {
    values.map(ToString::to_string)
}

fn section<Row, const COLUMNS: usize>(
    title: &str,
    heading: [&str; COLUMNS],
    rows: &[Row],
    cells: impl Fn(&Row) -> [String; COLUMNS],
) -> io::Result<()> {
    if rows.is_empty() {
        return writeln!(io::stdout(), "\n{title}: none");
    }
    writeln!(io::stdout(), "\n{title}:")?;
    table(heading, &rows.iter().map(cells).collect::<Vec<_>>())
}
