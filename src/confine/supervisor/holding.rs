//! Stopping a call until its effect has been granted, and remembering the answer.

use rustix::io::Errno;

use super::{Handled, NO_COPY, Stop, Supervisor, spawn};
use crate::approval::RequestId;
use crate::confine::effect::{Effect, Held, HeldVerdict};
use crate::confine::news::News;
use crate::confine::refusal::{Refusal, WayOut};

impl Supervisor {
    /// Stops the call until `effect` has been granted for this reason.
    pub(in crate::confine) fn hold(&mut self, effect: Effect, why: &'static str) -> Handled<()> {
        self.hold_with(effect, why, WayOut::Card)
    }

    /// The reason for which `effect` was denied, if it was.
    pub(in crate::confine) fn denial_of(&self, effect: &Effect) -> Option<&str> {
        self.denied.get(effect).map(String::as_str)
    }

    /// `way_out` is what a denial leaves.
    pub(super) fn hold_with(
        &mut self,
        effect: Effect,
        why: &'static str,
        way_out: WayOut,
    ) -> Handled<()> {
        if self.denied.contains_key(&effect) {
            return Err(Errno::ACCESS.into());
        }
        let question = (effect, why);
        if self.granted.contains(&question) && self.shared().authority.has_lost_allowance() {
            // No allowance covers a change.
            self.granted.retain(|(it, _)| matches!(it, Effect::Write(_) | Effect::Delete(_)));
        }
        if self.granted.contains(&question) {
            return Ok(());
        }
        let effect = question.0.clone();
        if self.waiting.contains_key(&effect) {
            let fails = self.not_waited_for.contains(&effect);
            return Err(if fails { Errno::ACCESS.into() } else { Stop::Held(effect) });
        }
        self.require_grant(&effect)?;
        let held = Held {
            request_id: RequestId(uuid::Uuid::new_v4()),
            can_be_undone: matches!(effect, Effect::Write(_) | Effect::Delete(_))
                && why != crate::confine::open::DEVICE
                && why != NO_COPY
                && !self.goes_without_copies,
            review: None,
            folder: self.bounds.folder_of_batch(&effect),
            is_guarded: self.guarded.is_asked_by(&effect)
                || (effect.file()).is_some_and(|path| {
                    self.bounds.policy.guard(path, &self.bounds.project).is_some()
                }),
            effect: effect.clone(),
            why: format!("it is {why}"),
        };
        let (shared, request_id) = (self.shared(), held.request_id);
        let ask = move || {
            let news = |is_attended| News::Held { held: held.clone(), is_attended };
            let answer = shared.authority.ask(&held, &|is_attended| {
                shared.reporter.send(&news(is_attended));
                shared.keep_outsiders_from_waiting(&held.effect);
            });
            let mut supervisor = shared.lock();
            let effect = held.effect.clone();
            supervisor.peers.note_answer(&effect);
            let is_wanted = supervisor.waiting.remove(&effect).is_some();
            match answer {
                HeldVerdict::Granted => drop(supervisor.granted.insert(question)),
                HeldVerdict::Denied(reason) if is_wanted => {
                    let why = format!("{}; {reason}", held.why);
                    supervisor.note(Refusal::of_effect(held.effect.clone(), why, way_out));
                    supervisor.denied.insert(held.effect, reason);
                }
                HeldVerdict::Denied(_) => {}
            }
            shared.resume(supervisor, &effect);
        };
        spawn(ask).map_err(|_| Errno::AGAIN)?;
        self.waiting.insert(effect.clone(), request_id);
        self.peers.note_wait(&effect);
        Err(Stop::Held(effect))
    }

    /// Takes back the open question about `effect`.
    pub(in crate::confine) fn withdraw(&mut self, effect: &Effect) {
        if let Some(request_id) = self.waiting.remove(effect) {
            self.shared().authority.withdraw(request_id);
        }
    }

    pub(in crate::confine) fn is_asking_about(&self, effect: &Effect) -> bool {
        self.waiting.contains_key(effect)
    }

    /// Refuses `effect` unless the daemon is there, and so could undo it.
    pub(in crate::confine) fn require_grant(&mut self, effect: &Effect) -> Handled<()> {
        if self.shared().authority.daemon_is_running() {
            return Ok(());
        }
        let way_out = WayOut::Advice("Run the command again, which starts the daemon.".to_owned());
        Err(self.note(Refusal::of_effect(effect.clone(), "myclaw's daemon has stopped", way_out)))
    }
}
