//! All state, as a projection of the log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::history::Closing;
use super::undo::{Action, Undo};
use super::{
    Autonomy, Batches, Boot, Choice, DenialRule, Denier, Event, History, Level, Moment, ProcessId,
    Request, RequestId, Revocation, Sender, Seq, Settings, Tutor, Verdict,
};

/// A request that is waiting for its verdict.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    /// What is asked.
    pub request: Arc<Request>,
    /// The position of its record, where its details are.
    pub seq: Seq,
    /// When it arrived.
    pub asked: Moment,
}

impl Pending {
    /// When it times out.
    pub fn deadline(&self) -> Moment {
        self.asked + self.request.timeout
    }
}

/// Everything that the rules know. It is built from the chain alone, never from details.
///
/// The ledger's snapshot serialises it with bincode, which takes no `skip_serializing_if`,
/// `flatten` or `tag` in any part of it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    /// The position of the next record.
    pub next_seq: Seq,
    /// The time of the latest record.
    pub latest: Moment,
    /// The latest start of a daemon, and when that was.
    pub boot: Option<(Boot, Moment)>,
    /// The rules in force.
    pub settings: Settings,
    /// The waiting requests, oldest first.
    #[serde(with = "as_list")]
    pub pending: IndexMap<RequestId, Pending, RandomState>,
    /// The active batches.
    pub batches: Batches,
    /// The tutor's counters and mutes.
    pub tutor: Tutor,
    /// The held effects that are not asked about again.
    pub denied_effects: super::DeniedEffects,
    /// The autonomy levels.
    pub autonomy: Autonomy,
    /// Every request and trace.
    pub history: History,
    /// What undo keeps besides.
    pub undo: Undo,
    /// The agent hosts seen since the machine booted.
    pub hosts: BTreeSet<ProcessId>,
    /// The latest revocation or change of autonomy for each sender, and under `None` for all.
    cutoffs: BTreeMap<Option<Sender>, Seq>,
}

impl State {
    /// Takes in the record at `seq`. It never fails: an event that makes no sense here, such as
    /// a second verdict, changes nothing, and is for an audit to report.
    pub fn apply(&mut self, seq: Seq, at: Moment, event: &Event) {
        self.next_seq = seq.saturating_add(1);
        self.latest = at;
        match event {
            Event::Upkeep(_) | Event::Telegram(_) => {}
            Event::DaemonStarted(boot) => {
                if self.boot.is_some_and(|(earlier, _)| earlier.boot_id != boot.boot_id) {
                    self.hosts.clear();
                }
                self.boot = Some((*boot, at));
            }
            Event::SettingsChanged(settings) => self.settings.clone_from(settings),
            Event::Pending(request) => {
                self.hosts.extend(request.found.host);
                if self.history.open(seq, request) {
                    self.pending.insert(
                        request.request_id,
                        Pending { request: request.clone(), seq, asked: at },
                    );
                }
            }
            Event::Granted { .. }
            | Event::Denied { .. }
            | Event::Timeout { .. }
            | Event::BatchAutoGranted { .. }
            | Event::Withdrawn { .. } => self.settle(seq, at, event),
            Event::BatchOpened(terms) => self.batches.open(terms, at),
            Event::BatchRevoked { batch_id, cause, .. } => {
                if let Some(batch) = self.batches.close(*batch_id)
                    && *cause != Revocation::Replaced
                {
                    self.batches.forget_lapsed(Some(&batch.terms.sender));
                    self.cutoffs.insert(Some(batch.terms.sender), seq);
                }
            }
            Event::BatchExpired { batch_id } => self.batches.expire(*batch_id, at),
            Event::TutorCaught { sender, effect_class, .. } => {
                self.tutor.caught(sender, effect_class)
            }
            Event::TutorMuted { sender, effect_class, length, .. } => {
                self.tutor.mute(sender, effect_class, at + *length);
            }
            Event::TutorUnmuted { sender, effect_class, .. } => {
                self.tutor.unmute(sender, effect_class)
            }
            Event::AutonomyChanged { level, sender, .. } => {
                self.autonomy.set(*level, sender.as_ref());
                self.batches.forget_lapsed(sender.as_ref());
                self.cutoffs.insert(sender.clone(), seq);
            }
            Event::Action(event) => self.undo.apply(&mut self.history, seq, at, event),
        }
        self.history.find_first_held();
    }

    fn settle(&mut self, seq: Seq, at: Moment, event: &Event) {
        let Some(Pending { request, .. }) =
            event.settles().and_then(|id| self.pending.shift_remove(&id))
        else {
            return;
        };
        let plain = |verdict| Closing {
            verdict,
            granter: None,
            batch_expires_at: None,
            action: Action::default(),
        };
        let closing = match event {
            Event::Granted { choice, answer, window, copy_saved, .. } => {
                self.tutor.approved(&request, answer.tutor.is_some(), at);
                Closing {
                    verdict: Verdict::Granted,
                    granter: Some(&answer.approver),
                    batch_expires_at: window
                        .filter(|_| *choice == Choice::Batch)
                        .map(|window| at.wall + window),
                    action: Action::granted(&request.granted_by(*choice), *copy_saved),
                }
            }
            Event::BatchAutoGranted { batch_ids, copy_saved, .. } => {
                self.batches.count_use(batch_ids, &request.tool_name);
                let used = batch_ids.iter().filter_map(|batch_id| self.batches.get(*batch_id));
                Closing {
                    verdict: Verdict::AutoGranted,
                    granter: used.clone().next().map(|batch| &batch.terms.granter),
                    batch_expires_at: (used.filter(|batch| !batch.is_allowance()))
                        .map(|batch| batch.deadline().wall)
                        .min(),
                    action: Action::granted(&request, *copy_saved),
                }
            }
            Event::Denied { by: Denier::Person(answer), .. } => {
                self.tutor.denied(&request);
                self.denied_effects.note(&request);
                Closing { granter: Some(&answer.approver), ..plain(Verdict::Denied) }
            }
            Event::Denied { by: Denier::Rule(rule), .. } => plain(Verdict::Refused(*rule)),
            Event::Withdrawn { cause, .. } => plain(Verdict::Withdrawn(*cause)),
            _ => plain(Verdict::Timeout),
        };
        self.history.close(request.request_id, seq, at, closing);
    }

    /// The rule that refuses `request` without asking anybody, if one does.
    pub(crate) fn refusing_rule(&self, request: &Request) -> Option<DenialRule> {
        if request.found.never {
            Some(DenialRule::NeverList)
        } else if self.autonomy.of(&request.sender) == Level::ReadOnly {
            Some(DenialRule::ReadOnly)
        } else if self.denied_effects.contains(request) {
            Some(DenialRule::DeniedBefore)
        } else {
            let trace = self.history.trace(request.trace_id, &request.sender);
            trace.is_some_and(|trace| trace.undo().closed).then_some(DenialRule::TraceUndone)
        }
    }

    /// Whether a batch of `sender` was revoked, or its autonomy changed, after the record at `seq`.
    pub(super) fn trust_was_cut_since(&self, sender: &Sender, seq: Seq) -> bool {
        [None, Some(sender.clone())]
            .iter()
            .any(|whom| self.cutoffs.get(whom).is_some_and(|cut| *cut > seq))
    }

    /// The deadlines of every request, batch and mute.
    pub fn deadlines(&self) -> impl Iterator<Item = Moment> {
        let requests = self.pending.values().map(Pending::deadline);
        let batches = self.batches.iter().map(|batch| batch.deadline());
        requests.chain(batches).chain(self.tutor.mutes().map(|(_, _, until)| until))
    }
}

/// Serialises an ordered map or set as the list of its items.
pub(super) mod as_list {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(crate) fn serialize<S: Serializer>(
        items: impl IntoIterator<Item: Serialize>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.collect_seq(items)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>, Items>(from: D) -> Result<Items, D::Error>
    where
        Items: IntoIterator<Item: Deserialize<'de>> + FromIterator<Items::Item>,
    {
        Ok(Vec::<Items::Item>::deserialize(from)?.into_iter().collect())
    }
}
