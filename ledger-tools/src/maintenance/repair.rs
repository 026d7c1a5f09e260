//! `myclaw-ledger repair`.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

use myclaw::approval::upkeep::{Replica, UpkeepEvent};
use myclaw::approval::{Command, Event, Level, Sender, Timestamp};
use myclaw::home::{Holder, Home};
use myclaw::ledger::{Checkpoint, Mismatch, Runs, Signer, files};
use myclaw::text::count;

use super::rewrite::{self, Rewrite};
use super::salvage::{Copies, Health, Plan};
use crate::source::require_ledger;
use crate::time::local;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Say what is wrong and what would be lost, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// What is wrong with a home, and what can be saved.
pub(super) struct Diagnosis {
    copies: Copies,
    plan: Plan,
    /// Each thing that is wrong, in words.
    findings: Vec<String>,
    /// The files to set aside.
    damaged: Vec<PathBuf>,
    /// How many records are known to be lost.
    lost: u64,
    /// Whether the history may lack something, or its key cannot go on signing.
    needs_origin: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    require_ledger(&home)?;
    let is_dry = args.dry_run && !is_locked(&home);
    let _lock = if is_dry { None } else { Some(home.lock(Holder::Repair)?) };
    let scratch = match is_dry {
        // The disk of the home may be full or read-only, and that of TMPDIR too.
        true => vec![std::env::temp_dir(), "/dev/shm".into()],
        false => vec![home.state_dir().to_owned()],
    };
    let diagnosis = Diagnosis::of(&home, &scratch)?;
    let records = count(diagnosis.plan.tip.records, "record");
    if diagnosis.is_healthy() {
        return super::tell(&[format!(
            "Nothing to repair: sled and the mirror hold the same {records}."
        )]);
    }
    let mut lines: Vec<_> =
        diagnosis.findings.iter().map(|finding| format!("Found: {finding}.")).collect();
    if args.dry_run {
        let origin = if diagnosis.needs_origin { "a new origin" } else { "the same origin" };
        let lost = diagnosis.lost;
        lines.push(format!("A repair would keep {records} and lose {lost}, under {origin}."));
        if !diagnosis.plan.spoiled.is_empty() {
            let records = count(diagnosis.plan.spoiled.len(), "record");
            lines.push(format!("It would erase the damaged details of {records}."));
        }
    } else {
        lines.extend(diagnosis.repair(&home)?);
    }
    super::tell(&lines)
}

/// Whether a daemon or a tool holds the home. Asking writes nothing.
fn is_locked(home: &Home) -> bool {
    File::open(home.state_dir().join("lock")).is_ok_and(|file| file.try_lock_shared().is_err())
}

impl Diagnosis {
    /// `scratch` has the folders in which a copy of sled may be made.
    pub(super) fn of(home: &Home, scratch: &[PathBuf]) -> anyhow::Result<Self> {
        let mut checkpoints = Vec::new();
        for path in Signer::checkpoint_paths(home) {
            let text = files::read_text(&path)?;
            checkpoints.push((path, text.map(|text| Checkpoint::parse(&text))));
        }
        let expected: Vec<_> =
            checkpoints.iter().filter_map(|(_, it)| it.as_ref()?.as_ref()).collect();
        let copies = Copies::open(home, scratch)?;
        let healths = [copies.health(Replica::Sled)?, copies.health(Replica::Mirror)?];
        let mut plans =
            [copies.plan(Replica::Sled, &expected)?, copies.plan(Replica::Mirror, &expected)?];
        // The checkpoints say which side of a fork is ours. Where nothing does, sled comes first.
        let checkpoints_met = |plan: &Plan| {
            expected.iter().filter(|checkpoint| plan.chain.extends(checkpoint).is_ok()).count()
        };
        plans.sort_by_key(|plan| {
            (
                Reverse(checkpoints_met(plan)),
                Reverse(plan.tip.records),
                plan.chain.unlawful_erasures().count() + plan.spoiled.len(),
            )
        });
        let [plan, other] = plans;
        let is_fork = other.tip != plan.tip && other.tip.records > 0;
        let is_settled = checkpoints_met(&plan) > checkpoints_met(&other);

        let (findings, damaged) = Default::default();
        let mut diagnosis = Self { copies, plan, findings, damaged, lost: 0, needs_origin: false };
        diagnosis.judge_copies(home, &healths, is_fork, is_settled);
        diagnosis.judge_signing(home, checkpoints)?;
        diagnosis.needs_origin |= diagnosis.lost > 0;
        Ok(diagnosis)
    }

    pub(super) fn is_healthy(&self) -> bool {
        self.findings.is_empty()
    }

    /// How many records a repair would keep.
    pub(super) fn salvageable(&self) -> u64 {
        self.plan.tip.records
    }

    fn judge_copies(
        &mut self,
        home: &Home,
        healths: &[Health; 2],
        is_fork: bool,
        is_settled: bool,
    ) {
        let kept = self.plan.tip;
        let ours = self.plan.stretches.first().map(|(copy, ..)| *copy);
        let copies = [
            (Replica::Sled, "sled", home.ledger()),
            (Replica::Mirror, "the mirror", home.mirror()),
        ];
        for ((copy, name, path), health) in copies.into_iter().zip(healths) {
            let is_foreign = is_fork && Some(copy) != ours;
            let finding = match &health.fault {
                _ if is_foreign => Some(format!("{name} holds another history")),
                Some(fault) => Some(format!("in {name}, {fault}")),
                None if health.tip != kept => {
                    Some(format!("{name} ends after {}", count(health.tip.records, "record")))
                }
                None => None,
            };
            if let Some(finding) = finding {
                self.findings.push(finding);
                self.damaged.push(path);
            }
            if !(is_foreign && is_settled) {
                self.lost = self.lost.max(health.records_known.saturating_sub(kept.records));
            }
        }
        // Only a copy that ends where the history does shows that nothing came after.
        let has_clean_end =
            healths.iter().any(|health| health.tip == kept && health.fault.is_none())
                || self.plan.stretches.len() > 1 && healths[1].records_known == kept.records;
        let has_erasures = self.plan.chain.unlawful_erasures().next().is_some();
        self.needs_origin |= !has_clean_end || has_erasures || is_fork && !is_settled;
    }

    fn judge_signing(
        &mut self,
        home: &Home,
        checkpoints: Vec<(PathBuf, Option<Option<Checkpoint>>)>,
    ) -> anyhow::Result<()> {
        let key = self.plan.chain.key();
        let signer = key.map(|key| Signer::load(home, key)).transpose()?.flatten();
        let is_staged = signer.as_ref().is_some_and(Signer::is_staged);
        let mut has_checkpoint = is_staged;
        for (path, checkpoint) in checkpoints {
            let why = match checkpoint {
                None => "is missing".to_owned(),
                Some(None) => "is malformed".to_owned(),
                Some(Some(checkpoint)) => match self.plan.chain.extends(&checkpoint) {
                    Ok(()) => {
                        has_checkpoint |= key.is_some_and(|key| key.origin() == checkpoint.origin);
                        continue;
                    }
                    Err(mismatch) => {
                        let kept = self.plan.tip.records;
                        if !is_staged && (kept == 0 || matches!(mismatch, Mismatch::Longer { .. }))
                        {
                            self.lost = self.lost.max(checkpoint.size.saturating_sub(kept));
                        }
                        self.needs_origin |= !is_staged && matches!(mismatch, Mismatch::Root(_));
                        mismatch.to_string()
                    }
                },
            };
            self.findings.push(format!("the checkpoint {} {why}", path.display()));
            self.damaged.push(path);
        }
        if signer.is_none() {
            let path = Signer::key_path(home);
            self.findings.push(format!("{} does not hold the ledger's key", path.display()));
        } else if !has_checkpoint && self.lost == 0 {
            self.findings.push("no checkpoint shows where the ledger ended".to_owned());
        }
        self.needs_origin |= signer.is_none() || !has_checkpoint;
        Ok(())
    }

    /// Writes the repaired ledger, and says what that did.
    fn repair(mut self, home: &Home) -> anyhow::Result<Vec<String>> {
        let Self { plan, lost, .. } = &self;
        let mut rewrite = Rewrite::begin(home)?;
        let mut last = Timestamp::default();
        self.copies.follow(plan, |record| {
            last = record.at().wall;
            rewrite.push(record, &record.event()?, plan.spoiled.contains(&record.seq()))
        })?;
        let signer = self.needs_origin.then(|| Signer::stage(home)).transpose()?;
        let erased = plan.chain.unlawful_erasures().map(|damage| damage.seq);
        let erased: BTreeSet<_> = erased.chain(plan.spoiled.iter().copied()).collect();
        let read_only = match self.needs_origin {
            true => self.copies.made_read_only(plan.tip.records)?,
            false => BTreeSet::new(),
        };
        let mut lines = vec![self.summary(last)];
        let written = rewrite.finish(|machine, now| {
            let mut identity = signer.as_ref().map(|signer| signer.identity().clone());
            if let Some(first) = identity.take_if(|_| plan.tip.records == 0) {
                machine.record(Event::Upkeep(UpkeepEvent::LedgerCreated(first)), now);
            }
            let from = plan.stretches.first().map(|(copy, ..)| *copy);
            let repaired = UpkeepEvent::Repaired { from, lost: *lost, identity };
            machine.record(Event::Upkeep(repaired), now);
            if signer.is_some() {
                lines.push(rewrite::distrust(machine, now)?);
            }
            for sender in read_only {
                let whom = sender.as_ref().map_or("everybody", Sender::as_str);
                lines.push(format!("A lost record made {whom} read-only, and that holds again."));
                let by = myclaw::home::own_sender();
                machine.run(&Command::SetAutonomy { level: Level::ReadOnly, sender, by }, now)?;
            }
            let runs: Runs = erased.iter().map(|seq| (*seq, *seq)).collect();
            runs.events().for_each(|event| machine.record(event, now));
            Ok(())
        })?;
        if !erased.is_empty() {
            let records = count(erased.len(), "record");
            lines.push(format!("The details of {records} are lost, and now recorded as erased."));
        }
        if let Some(signer) = &signer {
            lines.extend(rewrite::announce(signer));
            self.damaged.extend(rewrite::signing_files(home));
            self.damaged.sort();
            self.damaged.dedup();
        }
        drop(self.copies);
        let folder = written.replace(&self.damaged, "repair")?;
        rewrite::reopen(home)?;
        lines.extend(
            folder.map(|folder| format!("What was replaced is set aside in {}.", folder.display())),
        );
        Ok(lines)
    }

    /// `last` is the time of the last record that is kept.
    fn summary(&self, last: Timestamp) -> String {
        let kept = self.plan.tip.records;
        let from = match &self.plan.stretches[..] {
            [] => return format!("No record could be saved. Lost: {} or more.", self.lost),
            [(Replica::Sled, ..)] => "sled",
            stretches if stretches.iter().all(|(copy, ..)| *copy == Replica::Mirror) => {
                "the mirror"
            }
            _ => "both copies",
        };
        let loss = match self.lost {
            0 if self.needs_origin => {
                "No record is known to be lost, but that cannot be proved".into()
            }
            0 if !self.plan.spoiled.is_empty() => "No record was lost".to_owned(),
            0 => "Nothing was lost".to_owned(),
            lost => format!("Lost: at least {}, from record {kept} on", count(lost, "record")),
        };
        format!("Kept {} from {from}, up to {}. {loss}.", count(kept, "record"), local(last))
    }
}
