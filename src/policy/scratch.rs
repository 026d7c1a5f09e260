//! Scratch space: the folders of a sender's own, and what it has made in the temporary folders
//! that it shares with every other program.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::disk::Disk;
use super::extra_reach::add_new;
use super::{Policy, Project, inside};
use crate::approval::Sender;
use crate::platform::files::birth;

/// How the name of a sender's temporary folder begins.
const PREFIX: &str = "myclaw-tmp-";
/// Debian's PHP makes a file there for each visitor, as other programs do in `/tmp`.
const PHP_SESSIONS: &str = "/var/lib/php/sessions";

/// The places of one sender.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Scratch {
    /// Holds its temporary and its runtime folder. The path is short, since a socket's has to be.
    pub temporary: PathBuf,
    /// Its cache folder.
    pub cache: PathBuf,
    /// Among myclaw's own files: links to those two, a claim for each thing that it has made in a
    /// shared temporary folder, and the names that it has looked up.
    pub records: PathBuf,
}

impl Scratch {
    /// The folder in myclaw's state folder that has each sender's records.
    pub(crate) const RECORDS: &str = "scratch";

    /// Whether a resolved path lies in one of its own folders.
    pub(crate) fn contains(&self, path: &Path) -> bool {
        [&self.temporary, &self.cache]
            .iter()
            .any(|own| inside(path, own).is_some_and(|rest| rest != ""))
    }

    /// The link whose text says between which times the sender made `path`.
    pub(crate) fn claim_on(&self, path: &Path) -> PathBuf {
        self.records.join(&blake3::hash(path.as_os_str().as_encoded_bytes()).to_hex()[..32])
    }

    /// The text of a claim.
    pub(crate) fn claim_text(from: SystemTime, until: SystemTime) -> String {
        format!("{}-{}", nanoseconds(from), nanoseconds(until))
    }

    /// Whether the sender made what is at `path` now, and nobody else a later file of that name.
    fn has_made(&self, path: &Path) -> bool {
        let look = || {
            let claim = self.claim_on(path).read_link().ok()?;
            let (from, until) = claim.to_str()?.split_once('-')?;
            Some((from.parse().ok()?..=until.parse().ok()?).contains(&nanoseconds(birth(path)?)))
        };
        look() == Some(true)
    }
}

fn nanoseconds(time: SystemTime) -> u128 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos()
}

impl Policy {
    /// The same rules, for the calls of this sender.
    #[must_use]
    pub fn for_sender(self, sender: &Sender) -> Self {
        let state = &self.forbidden.places().state;
        let name = [state.as_os_str().as_encoded_bytes(), b"\0", sender.as_str().as_bytes()];
        let id = blake3::hash(&name.concat()).to_hex()[..8].to_owned();
        let temporary = self.temporary_folders().first().map(|it| it.join(format!("{PREFIX}{id}")));
        let cache = self.forbidden.caches().join(&id);
        let records = state.join(Scratch::RECORDS).join(&id);
        let temporary = temporary.filter(|_| self.disk == Disk::Local);
        let scratch = temporary.map(|temporary| Scratch { temporary, cache, records });
        Self { scratch, ..self }
    }

    /// The sender's places, once there is a sender.
    pub(crate) fn scratch(&self) -> Option<&Scratch> {
        self.scratch.as_ref()
    }

    /// The temporary folders that all programs share, resolved.
    pub(crate) fn temporary_folders(&self) -> &[PathBuf] {
        self.temporary_folders.get_or_init(|| {
            let usual = ["/tmp", "/var/tmp", "/dev/shm"].map(Path::new);
            let given = self.variable("TMPDIR").filter(|folder| self.disk.is_folder(folder));
            let folders = given.into_iter().chain(usual).filter_map(|folder| self.real(folder));
            let mut found = Vec::new();
            add_new(&mut found, folders.filter(|folder| *folder != self.real_home));
            found.retain(|folder| {
                !self.forbidden.is_system(folder) || folder.starts_with("/run/user")
            });
            found
        })
    }

    /// Whether a resolved path lies directly in a shared temporary folder, where a sender may make
    /// new things.
    pub(crate) fn can_be_claimed(&self, path: &Path) -> bool {
        let is_reserved = path.file_name().unwrap_or_default().as_encoded_bytes();
        let is_shared = |folder: &Path| self.temporary_folders().iter().any(|it| it == folder);
        // Such as `/tmp/.X11-unix`, which has the mode of `/tmp` itself, or Java's list of its JVMs.
        let is_for_all = |folder: &Path| {
            let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
            folder.parent().is_some_and(is_shared)
                && (name.starts_with(b"hsperfdata_")
                    || folder.symlink_metadata().is_ok_and(|it| it.mode() & 0o7777 == 0o1777))
        };
        let is_of_php = |folder: &Path| folder.as_os_str() == PHP_SESSIONS;
        path.parent().is_some_and(|it| is_shared(it) || is_for_all(it) || is_of_php(it))
            && !is_reserved.starts_with(PREFIX.as_bytes())
            && !self.forbidden.meets_own(path)
            && !self.holds_home(path)
    }

    /// The entry of a shared temporary folder that a resolved path is, or lies in.
    pub(crate) fn temporary_entry<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.ancestors().find(|above| self.can_be_claimed(above))
    }

    /// Whether a resolved path lies in the sender's own folders, or in something that it has made
    /// in a shared temporary one.
    pub(crate) fn is_senders_own(&self, path: &Path, project: &Project) -> bool {
        let Some(scratch) = &self.scratch else { return false };
        scratch.contains(path)
            || self.temporary_entry(path).is_some_and(|entry| {
                // Claude Code has commands write their output there, and offers it for notes.
                let of_claude = entry.ends_with(format!("claude-{}", crate::platform::own_uid()));
                let notes = || self.claude_folders(entry, project);
                scratch.has_made(entry)
                    || of_claude && notes().iter().any(|it| path.starts_with(it))
            })
    }

    /// Whether the sender can change a resolved path outside its project with no card: it is the
    /// sender's own, or new in a shared temporary folder.
    pub fn is_scratch(&self, path: &Path, project: &Project) -> bool {
        // The person's tools would find such a file from any folder of their own beside it.
        let is_new = |entry| !self.disk.exists(entry) && !super::open::is_sought_upwards(entry);
        !project.contains(path)
            && (self.is_senders_own(path, project)
                || self.temporary_entry(path).is_some_and(is_new))
    }
}
