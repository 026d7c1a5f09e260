//! The last step before a grant: what was shown must still be so, and the targets are saved.

use std::collections::BTreeSet;

use super::inspect::{analyse_command, locate, masked_path, unknown_folder};
use super::{DaemonHandle, undo};
use crate::approval::{CopyPlan, Prepared, Request, RequestDetails, Withdrawal};
use crate::policy::{Context, Policy};
use crate::text::mask;

/// Runs on the pool.
pub(super) fn prepare(
    daemon: &DaemonHandle,
    request: &Request,
    details: &RequestDetails,
) -> Prepared {
    let config = daemon.config();
    let unchanged = || match change(daemon, &config.policy, details) {
        Some(reason) => Err(Prepared::Failed(Withdrawal::Changed, mask(&reason).into_owned())),
        None => Ok(()),
    };
    if let Err(failed) = unchanged() {
        return failed;
    } else if request.found.copy != CopyPlan::Planned {
        return Prepared::Ready(None);
    }
    match undo::save(daemon, &config, request, details) {
        // Saving can take a while, and it is the moment of granting that counts.
        Ok(files) => match unchanged() {
            Ok(()) => Prepared::Ready(Some(files)),
            Err(failed) => {
                undo::abandon(daemon, request.request_id, files);
                failed
            }
        },
        Err(cause) => Prepared::Failed(
            Withdrawal::CopyFailed,
            format!("the copy for undo could not be made: {}", mask(&cause.to_string())),
        ),
    }
}

/// How the world differs from what the card showed, if it does.
fn change(daemon: &DaemonHandle, policy: &Policy, details: &RequestDetails) -> Option<String> {
    let cwd = details.cwd.clone().unwrap_or_else(unknown_folder);
    for target in details.targets.iter().chain(&details.protect) {
        let (now, _) = locate(policy, &target.given, &cwd);
        if (&now.location, &now.real) != (&target.location, &target.real) {
            let (given, before, after) =
                (target.given.display(), target.real.display(), now.real.display());
            return Some(format!(
                "the target {given} has changed: it resolves to {after}, and the card showed {before}"
            ));
        }
    }
    if let Some(script) =
        details.scripts.iter().find(|script| daemon.key().of_file(&script.path) != script.digest)
    {
        return Some(format!(
            "the script {} has changed since the request was made",
            script.path.display()
        ));
    }
    // Only a new look at the disk tells what a pattern matches now.
    let context = Context::new(cwd, details.project.clone().filter(|_| details.globbed)?);
    let shown: BTreeSet<_> = details.targets.iter().map(|target| &target.location).collect();
    let effects = analyse_command(policy, &details.args, &context)?;
    let unshown = effects.targets().find(|target| {
        !shown.contains(&masked_path(&locate(policy, &target.path, &context.cwd).0.location))
    })?;
    Some(format!(
        "the targets have changed: the command would now also touch {}",
        unshown.path.display()
    ))
}
