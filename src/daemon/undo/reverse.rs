//! An undo from its beginning on: stop, plan, ask if need be, reverse, and record.

use std::time::Duration;

use super::attempt::Begun;
use super::executors::Reply;
use super::expiry;
use super::files::{self, Planned};
use super::halt::halt;
use super::locks::{Lock, Subject};
use super::outcome::Undoing;
use super::view::{Item, View, headline};
use crate::approval::undo::{ExecutorReply, Halted, Met, UndoCommand};
use crate::approval::{Command, RequestId, UndoStatus};
use crate::daemon::DaemonHandle;
use crate::protocol::{RpcError, Stop, UndoResult};
use crate::text::count;
use crate::undo::{Account, Reversal};

/// How long an executor has to reverse an action.
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn reverse(daemon: &DaemonHandle, begun: Begun) -> Result<UndoResult, RpcError> {
    let mut halted = if begun.params.dry_run {
        let reachable = begun.view.items.iter().filter(|item| item.is_reachable(daemon));
        reachable.map(|item| (item.request_id, Halted::Stopped(None))).collect()
    } else {
        halt(daemon, &begun.view).await?
    };
    let (view, _locks) = hold_still(daemon, &begun.view).await?;
    let meet = |item: &Item| {
        let mut earlier =
            begun.view.items.iter().filter(|other| other.request_id == item.request_id);
        let met = Met {
            action: item.action.clone(),
            halted: halted.remove(&item.request_id),
            has_executor: daemon.undo().executors.of(item.request_id).is_some(),
            was_reversed: earlier.all(|other| other.action.executor_reversed),
            has_left_behind: !item.left_behind.is_empty(),
            ..Met::default()
        };
        (item.request_id, met)
    };
    let mut undoing = Undoing::new(view.items.iter().map(meet).collect(), view.clone());
    let reversal = undoing.plan(daemon, &begun).await?;
    if !begun.params.dry_run && undoing.question.is_none() {
        undoing.ask_executors(daemon).await;
        undoing.restore(daemon, reversal).await;
    }
    let (attempt, is_dry, before) =
        (begun.view.attempt(&begun.by), begun.params.dry_run, begun.before.clone());
    let (mut result, restored) =
        daemon.blocking(move |daemon| Ok(undoing.conclude(daemon, &begun))).await?;
    if !is_dry {
        let end = UndoCommand::End {
            attempt,
            status: result.status,
            restored,
            message: result.message.clone(),
        };
        daemon.call(|engine| Ok(engine.run(&Command::Undo(end))?)).await?;
    }
    crate::platform::release_memory();
    // This is another trace's text, which would outlast its redaction in this one's record.
    if let (Some(before), UndoStatus::AlreadyCompleted) = (before, result.status) {
        let what = daemon.blocking(move |daemon| Ok(headline(daemon, before.asked_seq))).await?;
        result.message += &format!("\n  {what}");
    }
    Ok(result)
}

/// The trace as it stands once no other undo is at it. An end that is being noted is waited for,
/// and while the locks are held none is noted on half-restored files.
async fn hold_still<'a>(
    daemon: &'a DaemonHandle,
    view: &View,
) -> Result<(View, Vec<Lock<'a>>), RpcError> {
    let locks = &daemon.undo().locks;
    let mut held = vec![locks.lock(Subject::Trace(view.owner)).await];
    let mut ends = Vec::new();
    for item in
        View::holding(daemon, view.owner).await?.items.iter().filter(|item| !item.action.is_over())
    {
        ends.push((item.request_id, locks.lock(Subject::End(item.request_id)).await));
    }
    if let Err(error) = expiry::expire(daemon).await {
        tracing::warn!("old copies could not be removed: {}", error.message);
    }
    let view = View::holding(daemon, view.owner).await?;
    let is_unfinished = |id: &RequestId| {
        view.items.iter().any(|item| item.request_id == *id && !item.action.is_over())
    };
    held.extend(ends.into_iter().filter(|(id, _)| is_unfinished(id)).map(|(_, lock)| lock));
    Ok((view, held))
}

impl Undoing {
    /// Plans the files, and finds what a person has to agree to before anything is reversed.
    async fn plan(
        &mut self,
        daemon: &DaemonHandle,
        begun: &Begun,
    ) -> Result<Option<Reversal>, RpcError> {
        let (params, view) = (&begun.params, &self.view);
        let mut reversal = match files::plan(daemon, vec![view.clone()], &begun.along, params).await
        {
            Ok(Planned { reversal, resumed }) => {
                (self.resumed, self.files) = (resumed, reversal.preview());
                self.actions
                    .iter_mut()
                    .for_each(|(id, met)| met.is_missing = reversal.missing.contains(id));
                Some(reversal)
            }
            Err(error) => {
                self.failure = Some(error.message);
                None
            }
        };
        let all = || self.actions.iter().map(|(_, met)| met);
        let has_work = !self.files.changes.is_empty() || all().any(Met::can_reverse);
        let actions = all().filter(|met| met.action.has_copy() || met.can_reverse()).count();
        let token = files::token(&[view.owner], reversal.as_ref());
        let is_doubtful = actions > 1
            || view.sender != begun.by
            || reversal.as_ref().is_some_and(files::is_doubtful);
        let is_due = match params.dry_run {
            true => has_work || all().any(|met| met.halted.is_some()) || !view.pending.is_empty(),
            false => has_work && params.is_question_due(&token, is_doubtful),
        };
        if is_due {
            if let Some(planned) = reversal {
                let (account, planned) = files::preview(daemon, planned).await?;
                (self.files, reversal) = (account, Some(planned));
            }
            let what = if has_work { count(actions, "action") } else { "this trace".to_owned() };
            let whose = if view.sender == begun.by {
                String::new()
            } else {
                format!(" of {}", view.sender)
            };
            self.question =
                Some(files::question(&format!("Undo {what}{whose}"), reversal.as_ref(), token));
        }
        Ok(reversal)
    }

    /// Has the executors reverse their actions, newest first.
    async fn ask_executors(&mut self, daemon: &DaemonHandle) {
        for (request_id, met) in self.actions.iter_mut().filter(|(_, met)| met.can_reverse()) {
            let stop =
                Stop { request_id: *request_id, trace_id: self.view.trace_id, reverse: true };
            match daemon.undo().executors.ask(stop, PATIENCE).await {
                Reply::Unreachable => met.has_executor = false,
                Reply::Report(report) if report.reversed == Some(true) => {
                    met.reply = Some(ExecutorReply::Reversed(report.message));
                }
                Reply::Report(report) => met.reply = Some(ExecutorReply::Failed(report.message)),
                // It may still be at it, and what is older must not be reversed under it.
                Reply::Silent => {
                    met.reply = Some(ExecutorReply::Silent);
                    break;
                }
            }
        }
    }

    async fn restore(&mut self, daemon: &DaemonHandle, reversal: Option<Reversal>) {
        let Some(reversal) = reversal else { return };
        match files::carry_out(daemon, reversal).await {
            Ok(account) => self.files = account,
            Err(error) => (self.files, self.failure) = (Account::default(), Some(error.message)),
        }
    }
}
