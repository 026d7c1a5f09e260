//! What a command is confined to. `no_plan` takes its place where nothing confines.

use std::path::Path;

use super::authority::{Daemon, Nobody};
use crate::approval::{Change, Reach, Sender};
use crate::confine::{self, Bounds, Errands, Plan, SenderGroup};
use crate::gateway::diff;
use crate::home::Home;
use crate::policy::{ExtraReach, Policy};
use crate::protocol::Grant;

/// How a granted command is confined, unless it may run unconfined.
pub(crate) fn plan(
    home: &Home,
    grant: &Grant,
    command: &str,
    policy: Policy,
) -> anyhow::Result<Option<Plan>> {
    if grant.reach == Reach::Unconfined {
        return Ok(None);
    }
    let support = confine::probe()
        .map_err(|cause| anyhow::anyhow!("cannot confine the command: {cause}; {}", cause.fix()))?;
    let protected = grant.protect.iter().map(|folder| (folder.clone(), Change::Write));
    let targets = grant.targets.iter().cloned().chain(protected).collect();
    let group = SenderGroup {
        folder: home.confined(),
        sender: grant.sender.clone(),
        command: Some(grant.request_id),
        reaches_others: grant.reach == Reach::Project,
    };
    Ok(Some(Plan {
        support,
        bounds: Bounds::new(
            policy.for_sender(&grant.sender),
            grant.reach,
            &grant.project,
            targets,
            grant.extra_reach.clone(),
        )
        .with_allowed(grant.allowed.clone())
        .seen(grant.is_seen)
        .announcing(command),
        journal: grant.journal.clone(),
        group,
        authority: Box::new(Daemon::new(home.clone(), grant.clone())),
        errands: Errands::new(diff::serve, home.state_dir())?,
    }))
}

/// How a command that passes is confined.
pub(super) fn read_only(
    policy: Policy,
    sender: Sender,
    project: &Path,
    extra_reach: ExtraReach,
) -> anyhow::Result<Plan> {
    let home = Home::from_env()?;
    Ok(Plan {
        support: confine::probe()?,
        bounds: Bounds::new(policy, Reach::ReadOnly, project, Vec::new(), extra_reach),
        journal: None,
        group: SenderGroup {
            folder: home.confined(),
            sender,
            command: None,
            reaches_others: false,
        },
        authority: Box::new(Nobody),
        errands: Errands::new(diff::serve, home.state_dir())?,
    })
}
