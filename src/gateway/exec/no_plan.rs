//! `plan`, where nothing confines: a command runs only if its card said that it is unconfined.

use std::path::Path;

use crate::approval::{Reach, Sender};
use crate::confine::{Plan, Unsupported};
use crate::home::Home;
use crate::policy::{ExtraReach, Policy};
use crate::protocol::Grant;

pub(crate) fn plan(_: &Home, grant: &Grant, _: &str, _: Policy) -> anyhow::Result<Option<Plan>> {
    anyhow::ensure!(grant.reach == Reach::Unconfined, "cannot confine the command: {Unsupported}");
    Ok(None)
}

pub(super) fn read_only(
    _: Policy,
    _: Sender,
    _project: &Path,
    _: ExtraReach,
) -> anyhow::Result<Plan> {
    Err(Unsupported.into())
}
