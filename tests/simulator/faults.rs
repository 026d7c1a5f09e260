//! Shows that the checker bites. Each fault makes the rules misbehave in one way, through what they
//! are given or what they record, and the checker has to name the rule that this breaks.

use myclaw::approval::{
    ActiveBatch, Choice, Command, Event, Millis, NoBatch, Refusal, Request, RequestId,
    Reversibility, Risk, Showing,
};

use crate::checker::{Rule, Violation};
use crate::subject::Subject;
use crate::{SEEDS, Tally, run};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// The action with this name is let into batches.
    Unbarred(&'static str),
    BatchServesAnySender,
    BatchReachesForbiddenPath,
    MediumRiskCoversHigh,
    OneClassIsEnough,
    OwnClassesOfConfinedWork,
    UseExtendsTheWindow,
    AutonomyLeavesBatches,
    RevokedBatchStays,
    AgentRevokesAnyBatch,
    RenewalOfAnyBatch,
    AllowanceServesAnyProject,
    AllowanceReachesAnEnvFile,
    UnconfinedWithoutTheWord,
    PauseIsShort,
    PauseGoesByTheWallClock,
    TutorComesLate,
    TimeStandsStillAcrossAReboot,
    GrantKeeps,
    RecordLosesItsSteadyTime,
}

use Fault::*;

const FAULTS: [(Fault, Rule); 29] = [
    (AllowanceServesAnyProject, Rule::Allowance),
    (AllowanceReachesAnEnvFile, Rule::Allowance),
    (BatchServesAnySender, Rule::OneSender),
    (Unbarred("~/out/.env"), Rule::ForbiddenPath),
    (Unbarred("~/trash/repo"), Rule::ForbiddenPath),
    (BatchReachesForbiddenPath, Rule::ForbiddenPath),
    (Unbarred("a last word"), Rule::Irreversible),
    (MediumRiskCoversHigh, Rule::Irreversible),
    (AutonomyLeavesBatches, Rule::Autonomy),
    (RevokedBatchStays, Rule::Revocation),
    (AgentRevokesAnyBatch, Rule::Revocation),
    (Unbarred("no scope"), Rule::TooWide),
    (Unbarred("~/k"), Rule::TooWide),
    (Unbarred("~/out-old/j"), Rule::Claim),
    (Unbarred("~/out/dangling"), Rule::Claim),
    (Unbarred("no path"), Rule::Claim),
    (Unbarred("npm testify"), Rule::Claim),
    (Unbarred("a claim to be confined"), Rule::Claim),
    (OneClassIsEnough, Rule::Batch),
    (OwnClassesOfConfinedWork, Rule::Progress),
    (UseExtendsTheWindow, Rule::Batch),
    (RenewalOfAnyBatch, Rule::Renewal),
    (UnconfinedWithoutTheWord, Rule::Confinement),
    (PauseIsShort, Rule::Pause),
    (PauseGoesByTheWallClock, Rule::Pause),
    (TutorComesLate, Rule::Tutor),
    (TimeStandsStillAcrossAReboot, Rule::Deadline),
    (GrantKeeps, Rule::Retry),
    (RecordLosesItsSteadyTime, Rule::Replay),
];

#[test]
fn the_checker_bites_on_every_fault() {
    for (fault, rule) in FAULTS {
        let caught =
            (0..SEEDS).find_map(|seed| match run(seed, Some(fault), false, &mut Tally::new()) {
                Err(Violation(named, what)) if named == rule => Some((seed, what)),
                _ => None,
            });
        let (seed, what) =
            caught.unwrap_or_else(|| panic!("{fault:?} never breaks the rule {rule:?}"));
        println!("caught {fault:?}: seed {seed} breaks {rule:?}, {what}");
    }
}

impl Subject {
    pub fn has(&self, fault: Fault) -> bool {
        self.fault == Some(fault)
    }

    /// Changes what the daemon found of the action called `name`.
    pub fn misjudge(&self, name: &'static str, request: &mut Request) {
        if self.has(Unbarred(name)) {
            request.found.no_batch = None;
            request.reversibility = Reversibility::ReversibleWithCost;
            request.effect_class = "narrow:enough".into();
        } else if self.has(OwnClassesOfConfinedWork) {
            request.found.batch_classes.clear();
        }
    }

    /// Changes the terms of a card before anybody sees them.
    pub fn misprint(&self, showing: &mut Showing) {
        if self.has(RenewalOfAnyBatch) {
            showing.renews = self.state().batches.iter().map(|batch| batch.terms.clone()).collect();
        }
    }

    /// Carries out a command of the rules, as the fault has it.
    pub fn run_faulty(&mut self, mut command: Command) -> Result<(), Refusal> {
        let now = self.driver.now;
        match (self.fault, &mut command) {
            (Some(AutonomyLeavesBatches), Command::SetAutonomy { level, sender, by }) => {
                let (level, sender, by) = (*level, sender.clone(), by.clone());
                self.driver.record(Event::AutonomyChanged { level, sender, by });
                return Ok(());
            }
            (Some(RevokedBatchStays), Command::Revoke { prefix, sender, .. }) => {
                return self.state().find_batch(prefix, sender.as_ref()).map(drop);
            }
            (Some(AgentRevokesAnyBatch), Command::Revoke { sender, .. }) => *sender = None,
            (Some(TutorComesLate), Command::Configure(settings)) => settings.tutor_after += 1,
            (Some(PauseIsShort), Command::Decide { showing, .. }) => {
                showing.at.steady.0 = showing.at.steady.0.saturating_sub(1);
            }
            (Some(PauseGoesByTheWallClock), Command::Decide { showing, .. }) => {
                let served = now.wall.since(showing.at.wall).max(now.since(showing.at));
                showing.at.steady = Millis(now.steady.0.saturating_sub(served.0));
            }
            (Some(UnconfinedWithoutTheWord), Command::Decide { showing, reply, .. })
                if reply.choice == Choice::Unconfined =>
            {
                reply.confirm.clone_from(&showing.unconfined_word);
            }
            _ => {}
        }
        match self.driver.run(command) {
            Err(Refusal::Spent { .. }) if self.has(GrantKeeps) => Ok(()),
            result => result,
        }
    }

    /// Grants a waiting request by a batch that covers it only as the fault sees things.
    pub fn overreach(&mut self, request_id: RequestId) {
        let Some(pending) = self.state().pending.get(&request_id) else { return };
        let mut request = Request::clone(&pending.request);
        let covers = |batch: &&ActiveBatch| {
            match self.fault {
                Some(BatchServesAnySender) => request.sender = batch.terms.sender.clone(),
                Some(AllowanceServesAnyProject) if batch.is_allowance() => {
                    request.found.project.clone_from(&batch.terms.project);
                }
                Some(AllowanceReachesAnEnvFile) if batch.is_allowance() => {
                    request.found.allowable.iter_mut().for_each(|own| own.is_exclusive = false);
                }
                Some(MediumRiskCoversHigh) => request.risk = Risk::Medium,
                Some(OneClassIsEnough) => request.extra_classes.clear(),
                Some(BatchReachesForbiddenPath) => {
                    request.found.no_batch.take_if(|why| *why == NoBatch::Forbidden);
                }
                _ => return false,
            }
            let covers = |class| batch.covers(&request, class, self.driver.now);
            request.no_batch().is_none() && request.batch_classes().all(covers)
        };
        if let Some(batch) = self.state().batches.iter().find(covers) {
            let batch_ids = vec![batch.terms.batch_id];
            self.driver.record(Event::BatchAutoGranted { request_id, batch_ids, copy_saved: true });
        }
    }
}
