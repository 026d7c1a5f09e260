//! What it means that a call reads a path.

use std::path::Path;

use super::Reading;
use super::analysis::Analysis;
use super::disk::Disk;
use super::effects::{Found, Weight};
use super::extra_reach::add_new;
use super::guarded::is_env_file;
use super::resolve::tidy;

/// A read that is judged one way where the kernel holds the agent's commands, and another elsewhere.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum KernelRead {
    /// The project's `.env`, which an allowance can cover, since it cannot leave the machine unasked.
    Environment,
    /// A file in a shared temporary folder. Only the kernel tells what the sender made there.
    Temporary,
    /// A secret that a confined command does without.
    Withheld,
    /// The same, for a file on the never list.
    Never,
}

impl Analysis<'_> {
    /// Records that the contents of an absolute path are read.
    pub(super) fn read(&mut self, path: &Path) {
        let spelled = tidy(path);
        let real = match self.resolve(path) {
            Ok(resolved) => resolved.real,
            // Text that is too long for a name is no file.
            Err(error) if is_no_name(&error) => return,
            Err(error) => {
                return self
                    .not_understood(format!("{} cannot be resolved: {error}", path.display()));
            }
        };
        let is_local = self.disk() == Disk::Local;
        match self.policy.reading(&real, self.folders()) {
            Reading::Environment if is_local => self.read_by_kernel(&real, KernelRead::Environment),
            Reading::Open if is_env_file(&real) && self.is_in_project(&real) => {}
            _ if self.policy.is_credential(&real) => {
                self.note_credential_read(path);
                self.read_credential(&real);
            }
            _ if spelled != real && self.policy.is_credential(&spelled) => {
                self.read_credential(&spelled);
            }
            Reading::SettingsWithSecret => self.read_secret(&real),
            Reading::Closed | Reading::CredentialStore => self.read_closed(&real),
            Reading::Open | Reading::Environment => {}
        }
        self.reads.insert(real);
    }

    fn read_closed(&mut self, path: &Path) {
        // What is absent cannot be read, and a device is asked about when it is opened.
        if !self.disk().is_file(path) && !self.disk().is_folder(path) {
            return;
        }
        let mut temporary = self.policy.temporary_folders().iter();
        match self.policy.temporary_entry(path).is_some() || temporary.any(|folder| folder == path)
        {
            true => self.read_by_kernel(path, KernelRead::Temporary),
            false => self.ask_to_read(self.policy.read_scope(path, self.folders())),
        }
    }

    /// Records that a secret would be printed, unless the kernel keeps it from the call.
    pub(super) fn read_secret(&mut self, path: &Path) {
        match self.effects.is_command {
            true => self.read_by_kernel(path, KernelRead::Withheld),
            false => self.read_credential(path),
        }
    }

    pub(super) fn read_by_kernel(&mut self, path: &Path, read: KernelRead) {
        self.kernel_reads.entry(path.to_owned()).or_insert(read);
    }

    fn ask_to_read(&mut self, scope: &Path) {
        let why = format!("it reads {}, which is not open to the agent", scope.display());
        let found = Found { weight: Weight::COSTLY, why, stays_inside: false };
        self.class(self.policy.read_class(scope), found);
        add_new(&mut self.effects.shown.reads, [scope.to_owned()]);
    }

    /// Records what such a read comes to, with the kernel or without it.
    pub(super) fn settle_read(&mut self, path: &Path, read: KernelRead, has_kernel: bool) {
        match (read, has_kernel) {
            (KernelRead::Environment, true) => {
                self.effects.reads_env_file = true;
                self.ask_to_read(path);
            }
            (KernelRead::Temporary, true) => {
                self.ask_to_read(self.policy.read_scope(path, self.folders()));
            }
            (KernelRead::Environment | KernelRead::Withheld, false) => self.read_credential(path),
            (KernelRead::Never, false) => drop(self.reads.insert(path.to_owned())),
            (KernelRead::Withheld | KernelRead::Never, true) | (KernelRead::Temporary, false) => {}
        }
    }

    /// A tool's card names the file as a target. A command's card shows the command.
    fn note_credential_read(&mut self, path: &Path) {
        if !self.effects.is_command {
            self.effects.credentials_read.insert(path.to_owned());
        }
    }

    pub(super) fn read_credential(&mut self, path: &Path) {
        let why = format!("it reads {}, which holds credentials", path.display());
        self.effect(format!("fs_read:{}", path.display()), Weight::DESTRUCTIVE, why.clone());
        self.always_card(why);
        self.note_credential_read(path);
        if !self.effects.is_command {
            return;
        }
        if self.policy.is_credential_store(path) || self.disk().is_folder(path) {
            self.effects.stores_read.insert(path.to_owned());
        } else {
            add_new(&mut self.effects.shown.reads, [path.to_owned()]);
        }
    }
}

fn is_no_name(error: &std::io::Error) -> bool {
    matches!(error.kind(), std::io::ErrorKind::InvalidFilename | std::io::ErrorKind::InvalidInput)
}
