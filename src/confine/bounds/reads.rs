//! What becomes of reading a file.

use std::path::Path;

use super::{Bounds, Ruling, holds};
use crate::policy::{self, Guard};

/// Credential files that npm, pip and curl open whatever they are asked to do.
const READ_UNASKED: [&str; 2] = [".npmrc", ".netrc"];

impl Bounds {
    pub(super) fn read(&self, path: &Path) -> Ruling {
        let is_allowed = holds(&self.extra_reach.reads, path);
        if self.policy.is_credential_store(path) {
            return match self.is_own(path) {
                true => Ruling::Refuse(Guard::Own.phrase()),
                false if is_allowed => Ruling::Free,
                false if READ_UNASKED.iter().any(|name| path.ends_with(name)) => Ruling::Hide,
                false => Ruling::Refuse("in a credential store"),
            };
        }
        let is_in_use = || {
            self.targets.iter().any(|(target, _)| target == path)
                || self.extra_reach.reads_env_files && self.project.contains(path)
        };
        // Among installed packages, nothing guards such a file.
        let is_guarded = || self.policy.guard(path, &self.project).is_some();
        if is_allowed || !policy::is_env_file(path) || is_in_use() || self.is_scratch(path) {
            return Ruling::Free;
        }
        if is_guarded() { Ruling::Hold(Guard::Environment.phrase()) } else { Ruling::Free }
    }
}
