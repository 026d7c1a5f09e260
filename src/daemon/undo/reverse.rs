//! An undo from its beginning on: stop, plan, ask if need be, reverse, and record.

use std::collections::HashMap;
use std::time::Duration;

use super::attempt::Begun;
use super::claims::Subject;
use super::executors::Reply;
use super::halt::{Halted, halt};
use super::outcome::Findings;
use super::view::{View, headline};
use super::{report, store_error, upkeep};
use crate::approval::undo::{ActionEvent, CopyState};
use crate::approval::{Draft, Event, RequestId, UndoStatus};
use crate::daemon::{Broker, Engine};
use crate::protocol::RpcError;
use crate::protocol::{Question, Stop, UndoParams, UndoResult};
use crate::text::count;
use crate::undo::{Account, Reversal};

/// How long an executor has to reverse an action.
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn reverse(broker: &Broker, begun: Begun) -> Result<UndoResult, RpcError> {
    let (params, claims) = (&begun.params, &broker.undo().claims);
    let halted = match params.dry_run {
        true => {
            let reachable = begun.view.items.iter().filter(|item| item.is_reachable(broker));
            reachable.map(|item| (item.request_id, Halted::Stopped(None))).collect()
        }
        false => halt(broker, &begun.view).await?,
    };
    let mut turns = vec![claims.claim(Subject::Trace(begun.view.owner)).await];
    // An end that is being noted has to be waited for, and none may be noted on half-restored files.
    let unfinished =
        begun.view.again(broker).await?.items.into_iter().filter(|it| !it.action.is_over());
    let mut ends = Vec::new();
    for item in unfinished {
        ends.push((item.request_id, claims.claim(Subject::End(item.request_id)).await));
    }
    if let Err(error) = upkeep::expire(broker).await {
        tracing::warn!("old copies could not be removed: {}", error.message);
    }
    let view = begun.view.again(broker).await?;
    let is_unfinished =
        |id: &RequestId| view.items.iter().any(|it| it.request_id == *id && !it.action.is_over());
    turns.extend(ends.into_iter().filter(|(id, _)| is_unfinished(id)).map(|(_, turn)| turn));

    let mut found = Findings::new(view, halted);
    let reversal = found.plan(broker, params).await;
    found.question = found.question(broker, &begun, reversal.as_ref());
    if !params.dry_run && found.question.is_none() {
        found.ask_executors(broker).await;
        found.restore(broker, reversal).await;
    }
    let (attempt, is_dry) = (begun.view.attempt(&begun.by), params.dry_run);
    let before = begun.before;
    let (mut result, restored) =
        broker.blocking(move |broker| Ok(found.conclude(broker, &begun))).await?;
    if !is_dry {
        let event = Event::Action(ActionEvent::Undo { attempt, status: result.status, restored });
        let draft = Draft::noted(event, Some(result.message.clone()), None);
        let record = |engine: &mut Engine| {
            engine.record(draft);
            Ok(())
        };
        broker.call(record).await?;
        upkeep::record_evictions(broker);
    }
    // This is another trace's text, which would outlast its redaction in this one's record.
    if let (Some((_, seq)), UndoStatus::AlreadyCompleted) = (before, result.status) {
        let what = broker.blocking(move |broker| Ok(headline(broker, seq))).await?;
        result.message += &format!("\n  {what}");
    }
    Ok(result)
}

impl Findings {
    fn new(view: View, halted: HashMap<RequestId, Halted>) -> Self {
        Self {
            view,
            halted,
            replies: HashMap::new(),
            resumed: Vec::new(),
            files: Account::default(),
            missing: Vec::new(),
            failure: None,
            question: None,
        }
    }

    /// Finishes what a crash broke off, and plans the rest.
    async fn plan(&mut self, broker: &Broker, params: &UndoParams) -> Option<Reversal> {
        let (view, is_dry) = (self.view.clone(), params.dry_run);
        let may_guess = is_dry || params.ask || params.confirm.is_some();
        let _files = broker.undo().claims.claim(Subject::Files).await;
        let work = move |broker: &Broker| {
            let store = broker.undo().store(&broker.rules());
            let resumed = if is_dry {
                Vec::new()
            } else {
                Reversal::resume(store, view.owner).map_err(store_error)?
            };
            let copies = view.copies(broker, &[CopyState::Held])?;
            Ok((
                resumed,
                Reversal::undo(store, view.owner, &copies, may_guess).map_err(store_error)?,
            ))
        };
        let (resumed, reversal) =
            broker.blocking(work).await.map_err(|error| self.failure = Some(error.message)).ok()?;
        (self.resumed, self.files, self.missing) =
            (resumed, reversal.preview(), reversal.missing.clone());
        Some(reversal)
    }

    /// What a person has to agree to before anything is reversed, if there is such a thing.
    fn question(
        &self,
        broker: &Broker,
        begun: &Begun,
        reversal: Option<&Reversal>,
    ) -> Option<Question> {
        let (params, view) = (&begun.params, &self.view);
        let reversible: Vec<_> =
            view.items.iter().filter(|it| self.can_reverse(broker, it)).collect();
        let mut hasher = blake3::Hasher::new();
        hasher.update(view.owner.0.as_bytes());
        reversal.inspect(|reversal| reversal.identify(&mut hasher));
        let token = hasher.finalize().to_hex()[..16].to_owned();

        let has_work = !self.files.changes.is_empty() || !reversible.is_empty();
        let has_guesses = reversal.is_some_and(Reversal::has_guesses);
        let held = view
            .items
            .iter()
            .filter(|it| it.action.copy == CopyState::Held || self.can_reverse(broker, it));
        let actions = held.count();
        let is_due = match params.confirm.as_deref() {
            _ if params.dry_run => has_work || !self.halted.is_empty() || !view.pending.is_empty(),
            Some(given) => has_work && given != token && given != UndoParams::YES,
            None => {
                has_work && params.ask && (actions > 1 || has_guesses || view.sender != begun.by)
            }
        };
        let what = if has_work { count(actions, "action") } else { "this trace".to_owned() };
        let whose =
            if view.sender == begun.by { String::new() } else { format!(" of {}", view.sender) };
        let doubt =
            if has_guesses { ", and replace files that may have been changed since" } else { "" };
        is_due.then(|| Question {
            text: report::shown(&format!("Undo {what}{whose}{doubt}?")),
            token,
        })
    }

    /// Has the executors reverse their actions, newest first.
    async fn ask_executors(&mut self, broker: &Broker) {
        let items = self.view.items.iter().filter(|item| self.can_reverse(broker, item));
        for request_id in items.map(|item| item.request_id).collect::<Vec<_>>() {
            let stop = Stop { request_id, trace_id: self.view.trace_id, reverse: true };
            let reply = broker.undo().executors.ask(stop, PATIENCE).await;
            let is_silent = matches!(reply, Reply::Silent);
            self.replies.insert(request_id, reply);
            // It may still be at it, and what is older must not be reversed under it.
            if is_silent {
                break;
            }
        }
    }

    async fn restore(&mut self, broker: &Broker, reversal: Option<Reversal>) {
        let Some(reversal) = reversal else { return };
        let _files = broker.undo().claims.claim(Subject::Files).await;
        let work = |broker: &Broker| reversal.carry_out(&broker.undo().store).map_err(store_error);
        match broker.blocking(work).await {
            Ok(account) => self.files = account,
            Err(error) => (self.files, self.failure) = (Account::default(), Some(error.message)),
        }
    }
}
