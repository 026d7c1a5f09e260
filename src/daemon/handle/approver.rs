//! The approver's side: seeing what waits, being shown a card, and answering it.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::DaemonHandle;
use crate::approval::{
    Approval, BatchGrant, Card, Case, Channel, Command, DenialRule, GivenAnswer, Millis, Pending,
    RequestDetails, RequestId, Sender, Verdict, Via, Withdrawal,
};
use crate::daemon::engine::QueuedAnswer;
use crate::daemon::inspect::facts;
use crate::daemon::{Caller, Engine};
use crate::protocol::{
    ApprovalRequest, DecideParams, Missed, PendingRequest, RpcError, Settled, Shown, weight,
};
use crate::text::mask;

/// How much of the requests' details one list holds. `show` gives any of them whole.
const LIST_BYTES_MAX: usize = 8 << 20;
const REASON_BYTES_MAX: usize = 4096;
/// How many of the newest requests `missed` looks at, and how many it lists.
const MISSED_SEARCH_MAX: usize = 10_000;
const MISSED_LISTED_MAX: usize = 10;

impl DaemonHandle {
    /// The requests that need a person, oldest first. With `brief`, their details are left out.
    pub(crate) async fn pending(&self, brief: bool) -> Result<Vec<PendingRequest>, RpcError> {
        let job = |engine: &mut Engine| {
            engine.waiters.attend(engine.now());
            Ok(engine.cards().cloned().collect::<Vec<_>>())
        };
        let cards = self.call(job).await?;
        let list = move |daemon: &Self| {
            let mut bytes_left = if brief { 0 } else { LIST_BYTES_MAX };
            let mut list = Vec::with_capacity(cards.len());
            for pending in cards {
                let details =
                    if bytes_left > 0 { daemon.details(pending.seq)? } else { Arc::default() };
                let item = listed(&pending, Arc::unwrap_or_clone(details));
                bytes_left = bytes_left.saturating_sub(weight(
                    &serde_json::to_vec(&item).map_err(RpcError::internal)?,
                ));
                list.push(item);
            }
            Ok(list)
        };
        self.blocking(list).await
    }

    /// A request's card for `approver`, whose reading pause starts now.
    pub(crate) async fn show(
        &self,
        approver: Sender,
        request_id: RequestId,
    ) -> Result<Shown, RpcError> {
        self.config();
        let job = move |engine: &mut Engine| {
            Ok(engine.state().waiting(request_id, engine.now())?.clone())
        };
        let Pending { request, seq, .. } = self.call(job).await?;
        // The pause must not run while the facts are being found.
        let find = move |daemon: &Self| {
            let details = daemon.details(seq)?;
            Ok((facts::find(daemon, seq, &request, &details), details))
        };
        let (mut facts, details) = self.blocking(find).await?;
        let job = move |engine: &mut Engine| {
            let (state, now) = (engine.state(), engine.now());
            let mut showing = state.show(request_id, &details, approver, now)?;
            if let Some(better) = facts.confirm_word() {
                let words = showing.confirm_word.iter_mut().chain(&mut showing.unconfined_word);
                words.for_each(|word| word.clone_from(&better));
            }
            showing.facts.clone_from(&facts.effects);
            facts.lapsed.clone_from(&showing.lapsed);
            facts.renews =
                showing.renews.iter().map(|old| old.effect_class.key().clone()).collect();
            let pending = state.waiting(request_id, now)?;
            let (request, settings, left) =
                (pending.request.clone(), state.settings.clone(), now.until(pending.deadline()));
            let ticket = engine.waiters.issue(showing.clone());
            // A card can be large, so it is made off the writer thread.
            Ok(move |_: &Self| {
                let tutor = showing.tutor;
                Ok(Shown {
                    ticket,
                    pause_ms: showing.pause,
                    choices: showing.choices,
                    tutor: tutor.is_some(),
                    confirm_word: showing.confirm_word,
                    unconfined_word: showing.unconfined_word,
                    card: Card::with_facts(&request, &details, &facts, &settings, tutor, left),
                })
            })
        };
        self.blocking(self.call(job).await?).await
    }

    /// Takes the answer that `caller` gives on `channel`.
    pub(crate) async fn decide(
        &self,
        caller: Arc<Caller>,
        channel: Channel,
        params: DecideParams,
    ) -> Result<Approval, RpcError> {
        let DecideParams { ticket, choice, reason, confirm, minutes, .. } = params;
        let reason = reason.as_deref().map(str::trim).filter(|reason| !reason.is_empty());
        let reason = reason.map(|reason| {
            let masked = mask(reason);
            masked[..masked.floor_char_boundary(REASON_BYTES_MAX)].to_owned()
        });
        let process = caller.process.as_ref().map(|process| process.id());
        let (result, outcome) = oneshot::channel();
        let reply = GivenAnswer { choice, reason, confirm, minutes, channel, process };
        let queued = QueuedAnswer { ticket, approver: caller.person(), reply, result };
        self.config();
        self.submit(move |engine| match caller.check_not_an_agent(engine.state()) {
            Ok(()) => engine.answer(queued),
            Err(error) => drop(queued.result.send(Err(error))),
        });
        outcome.await.map_err(|_| RpcError::stopping())?
    }

    /// The requests that ended for want of an answer while the person was away.
    pub(crate) async fn missed(&self) -> Result<Missed, RpcError> {
        let job = |engine: &mut Engine| {
            let cases = engine.state().history.cases().rev().take(MISSED_SEARCH_MAX);
            let is_since_answer = |case: &Case| {
                let is_local = case.granter().is_some_and(|by| by.as_str().starts_with("cli:"));
                case.ending().is_none_or(|ending| {
                    engine.now().wall.since(ending.at.wall) <= Millis::days(1)
                        && !(is_local && ending.verdict.via() == Via::Explicit)
                })
            };
            let is_missed = |case: &Case| {
                matches!(
                    case.ending().map(|ending| ending.verdict),
                    Some(
                        Verdict::Timeout
                            | Verdict::Withdrawn(Withdrawal::Unattended)
                            | Verdict::Refused(DenialRule::Away)
                    )
                )
            };
            let missed: Vec<_> = cases.take_while(is_since_answer).filter(is_missed).collect();
            let latest = missed.iter().take(MISSED_LISTED_MAX).rev();
            let latest = latest.filter_map(|case| Some((case.asked_seq(), case.approval(None)?)));
            Ok((missed.len(), latest.collect::<Vec<_>>()))
        };
        let (total, latest) = self.call(job).await?;
        let describe = move |daemon: &Self| {
            let settled = |(seq, approval)| Settled::of(approval, &daemon.entry(seq).ok()?);
            Ok(Missed { total, requests: latest.into_iter().filter_map(settled).collect() })
        };
        self.blocking(describe).await
    }

    /// The active batches of one sender, or of all, oldest first.
    pub(crate) async fn active_batches(
        &self,
        sender: Option<Sender>,
    ) -> Result<Vec<BatchGrant>, RpcError> {
        let job = move |engine: &mut Engine| {
            let all = engine.state().batches.iter();
            let own = all
                .filter(|batch| sender.as_ref().is_none_or(|sender| batch.terms.sender == *sender));
            Ok(own.map(|batch| batch.grant()).collect())
        };
        self.call(job).await
    }

    /// Ends the batch whose id begins with `prefix`, among those of `sender` if one is given.
    pub(crate) async fn revoke_batch(
        &self,
        prefix: String,
        sender: Option<Sender>,
        by: Sender,
    ) -> Result<BatchGrant, RpcError> {
        let job = move |engine: &mut Engine| {
            let batch = engine.state().find_batch(&prefix, sender.as_ref())?.grant();
            engine.run(&Command::Revoke { prefix, sender, by })?;
            Ok(batch)
        };
        self.call(job).await
    }
}

fn listed(pending: &Pending, details: RequestDetails) -> PendingRequest {
    let request = &*pending.request;
    ApprovalRequest {
        request_id: Some(request.request_id),
        trace_id: Some(request.trace_id),
        channel: request.channel,
        args: details.args,
        requested_at: Some(pending.asked.wall),
        timeout_at: Some(pending.deadline().wall),
        cwd: details.cwd,
        targets: details.targets.into_iter().map(|target| target.real).collect(),
        extra_classes: request.extra_classes.iter().map(|class| class.name.clone()).collect(),
        ..ApprovalRequest::new(
            request.sender.clone(),
            request.tool_name.as_str(),
            request.effect_class.name.clone(),
            details.summary,
            request.reversibility,
            request.risk,
        )
    }
}
