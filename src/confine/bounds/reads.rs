//! What becomes of reading a file.

use std::path::{Path, PathBuf};

use super::{Act, Bounds, Ruling, holds};
use crate::approval::Change;
use crate::confine::effect::Effect;
use crate::policy::{Guard, Reading};

const CLOSED: &str = "not open to the agent";

impl Bounds {
    pub(super) fn read(&self, path: &Path) -> Ruling {
        let is_named = || {
            self.extra_reach.reads.iter().chain(&self.extra_reach.writes).any(|it| it == path)
                || self.shown_to_read().any(|target| target == path)
        };
        // Leave for a folder is no leave for the secrets in it.
        let is_in_named_folder = || {
            let folders = self.extra_reach.reads.iter().chain(self.shown_to_read());
            folders.into_iter().any(|it| path.starts_with(it)) && !self.policy.is_credential(path)
                || holds(&self.made, path)
                || holds(&self.extra_reach.writes, path)
        };
        let is_in_named_store = || {
            let mut named = self.extra_reach.reads.iter();
            named.any(|it| path.starts_with(it) && self.policy.is_credential_store(it))
        };
        match self.policy.reading(path, &self.project) {
            Reading::Open => Ruling::Free,
            Reading::CredentialStore if self.is_own(path) => Ruling::Refuse(Guard::Own.phrase()),
            Reading::CredentialStore if is_in_named_store() => Ruling::Free,
            // Curl and Python's libraries open it whatever they are asked to do.
            Reading::CredentialStore if path.ends_with(".netrc") => Ruling::Hide,
            Reading::CredentialStore => Ruling::Refuse("in a credential store"),
            _ if is_named() && !self.policy.is_credential_store(path) => Ruling::Free,
            Reading::SettingsWithSecret if is_in_named_store() => Ruling::Free,
            Reading::SettingsWithSecret => Ruling::WithoutSecrets,
            Reading::Environment => Ruling::Hold(Guard::Environment.phrase()),
            Reading::Closed if is_in_named_folder() => Ruling::Free,
            Reading::Closed if self.policy.is_done_without(path) => Ruling::RefuseSilently,
            Reading::Closed => Ruling::Hold(CLOSED),
        }
    }

    /// The targets of its card that it has to read in order to change them.
    fn shown_to_read(&self) -> impl Iterator<Item = &PathBuf> {
        let is_read = |change: &Change| !matches!(change, Change::Create | Change::Remove);
        self.targets.iter().filter(move |(_, change)| is_read(change)).map(|(target, _)| target)
    }

    /// What a card asks about, for an act that is held for this reason. One for reading covers a
    /// whole folder.
    pub(in crate::confine) fn question(&self, act: Act, why: &str) -> Effect {
        match act {
            Act::Read(path) if why == CLOSED => {
                Effect::Read(self.policy.read_scope(path, &self.project).to_owned())
            }
            Act::Change(path, edit) => self.question_on_change(path, edit, why),
            _ => act.effect(),
        }
    }

    /// Whether the project's `.env` is still one at `to`.
    pub(in crate::confine) fn stays_unread(&self, from: &Path, to: &Path) -> bool {
        let is_kept = |path| self.policy.reading(path, &self.project) == Reading::Environment;
        from.file_name() == to.file_name()
            && is_kept(from)
            && is_kept(to)
            && !self.is_never(Act::Read(from))
    }

    /// What becomes of making a link that leads to a resolved path.
    pub(in crate::confine) fn link_to(&self, path: &Path) -> Ruling {
        const SECRETS: Ruling =
            Ruling::Refuse("a way to secrets, which a link would open to the host's file tools");
        match self.judge(Act::Read(path)) {
            _ if !self.policy.leads_to_closed(path, &self.project) => Ruling::Free,
            Ruling::Free | Ruling::Hold(_) if self.policy.holds_credential_store(path) => SECRETS,
            ruling @ (Ruling::Hold(_) | Ruling::Refuse(_) | Ruling::RefuseAsReadOnly) => ruling,
            Ruling::Free if self.policy.reading(path, &self.project) != Reading::Open => {
                Ruling::Free
            }
            _ => SECRETS,
        }
    }
}
