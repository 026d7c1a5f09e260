//! The check of checkpoints and keys.

use myclaw::ledger::{Chain, Checkpoint, Mismatch, VerifierKey, files};
use myclaw::text::count;

use super::{Check, Report, Task};
use crate::source::Source;

/// The checkpoints that a log has to extend, each with the words for where it is from.
pub(super) fn gather(
    task: &Task,
    report: &mut Report,
) -> anyhow::Result<Vec<(&'static str, Checkpoint)>> {
    let mut texts = vec![("the ledger's checkpoint", task.source.checkpoint()?)];
    if let Source::Home(home) = &task.source {
        let [_, beside_key] = myclaw::ledger::Signer::checkpoint_paths(home);
        // An auditor may be given everything but the keys.
        let text = files::read_text(&beside_key)
            .ok()
            .flatten()
            .filter(|text| Some(text) != texts[0].1.as_ref());
        texts.push((BESIDE_KEY, text));
    }
    if let Source::Server(download) = &task.source {
        let earlier = download.earlier_checkpoints.iter().cloned();
        texts.extend(earlier.map(|text| ("the checkpoint of an earlier origin", Some(text))));
    }
    let mut checkpoints = Vec::new();
    for (name, text) in texts {
        match text.as_deref().map(Checkpoint::parse) {
            Some(Some(checkpoint)) => checkpoints.push((name, checkpoint)),
            Some(None) => report.fail(Check::Checkpoint, None, format!("{name} is malformed")),
            None => {}
        }
    }
    checkpoints.extend(task.checkpoint.clone().map(|given| ("the given checkpoint", given)));
    Ok(checkpoints)
}

/// It has to hold, but it does not stand in for a checkpoint that was removed.
const BESIDE_KEY: &str = "the checkpoint that the key last signed";

/// Judges the checkpoints. If the chain `is_broken`, those that reach past the break say nothing.
pub(super) fn check(
    task: &Task,
    checkpoints: &[(&'static str, Checkpoint)],
    chain: &Chain,
    is_broken: bool,
    report: &mut Report,
) {
    let counts = |it: &Checkpoint| task.key.as_ref().is_none_or(|key| it.is_signed_by(key));
    for (name, checkpoint) in checkpoints {
        match chain.extends(checkpoint) {
            Ok(()) if *name != BESIDE_KEY && counts(checkpoint) => {
                report.signed = report.signed.max(checkpoint.size);
            }
            Ok(()) => {}
            Err(Mismatch::Longer { .. } | Mismatch::Origin(_)) if is_broken => {}
            Err(mismatch) => {
                let seq = match mismatch {
                    Mismatch::Longer { present, .. } => Some(present),
                    _ => None,
                };
                report.fail(Check::Checkpoint, seq, format!("{name} {mismatch}"));
            }
        }
    }
    let has_failed = report.problems.iter().any(|problem| problem.check == Check::Checkpoint);
    if let Some(key) = task.key.as_ref().filter(|_| report.signed == 0 && !is_broken)
        && (!has_failed || chain.key() != Some(key))
    {
        report.fail(Check::Checkpoint, None, unsigned(key, chain));
    }
    if report.signed > 0 {
        let whose = if task.key.is_some() { "the given key" } else { "the ledger's own key" };
        let message = format!("{whose} signed the first {}", count(report.signed, "record"));
        report.pass(Check::Checkpoint, message);
    }
    if report.is_sound() {
        report.not_covered.extend(gaps(task, chain, report.signed));
    }
}

/// Why no checkpoint bears the signature of `key`.
fn unsigned(key: &VerifierKey, chain: &Chain) -> String {
    let keys = chain.keys();
    match keys.iter().position(|(_, own)| own == key).map(|index| keys.get(index + 1)) {
        Some(None) => "there is no checkpoint that the given key signed".to_owned(),
        Some(Some((seq, next))) => format!(
            "the given key was retired at record {seq}, where the ledger went on as {}: give a \
             checkpoint that it signed, or the new key",
            next.origin()
        ),
        None if keys.iter().any(|(_, own)| own.origin() == key.origin()) => {
            "the ledger names another key than the given one".to_owned()
        }
        None => format!("this is another ledger than {}, whose key was given", key.origin()),
    }
}

fn gaps(task: &Task, chain: &Chain, signed: u64) -> Vec<String> {
    let mut gaps = Vec::new();
    let unsigned = count(chain.size() - signed, "record");
    if signed == 0 {
        gaps.push(format!("no checkpoint came with it, so nothing signs its {unsigned}"));
    } else if signed < chain.size() {
        gaps.push(format!("{unsigned} after the last checkpoint, which nothing signs yet"));
    }
    if task.key.is_none() {
        gaps.push("a rewrite under a new key: give the key that you kept with --key".to_owned());
    }
    if task.checkpoint.is_none() {
        let how = "give a checkpoint that you kept with --checkpoint";
        gaps.push(format!("an end cut off together with its checkpoint: {how}"));
    }
    gaps.extend(chain.keys().iter().skip(1).map(|(seq, _)| {
        format!("what was lost before the repair or restore at record {seq}, which changed the key")
    }));
    gaps
}
