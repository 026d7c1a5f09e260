//! What requests did to files, from the undo store. The ledger holds no file's text.

use std::path::PathBuf;
use std::sync::Arc;

use myclaw::approval::RequestId;
use myclaw::config::Config;
use myclaw::home::Home;
use myclaw::text::count;
use myclaw::undo::{self, ChangeKind, Reader};

use super::Step;
use super::job::Pulse;

/// How many files are compared.
const FILES_MAX: usize = 300;
/// How much of one file's diff is kept.
const LINES_MAX: usize = 1000;

/// The net change of some requests.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub files: Vec<Arc<ChangedFile>>,
    /// How many more files changed.
    pub more_files: usize,
    /// What changed in git, such as `branch main`.
    pub git: Vec<String>,
    /// The requests of which the store has no copy.
    pub not_kept: Vec<RequestId>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ChangedFile {
    pub path: PathBuf,
    pub kind: ChangeKind,
    pub added: usize,
    pub removed: usize,
    /// Its diff, masked and not escaped.
    pub lines: Vec<String>,
    /// Why there is no diff, such as `binary`.
    pub hidden: Option<&'static str>,
}

impl Changes {
    /// The changes of `steps`, oldest first. The user's rules say which files hold credentials,
    /// so without them nothing is read.
    pub fn read(home: &Home, steps: &[Step], pulse: &Pulse) -> Result<Self, String> {
        let policy = Config::load(home).and_then(|config| config.policy(home));
        let policy = policy.map_err(|error| error.to_string())?;
        let done = steps.iter().filter(|step| step.result.may_have_run());
        let requests: Vec<_> = done.map(|step| step.request_id).collect();
        let net = Reader::open(&home.undo()).changes(&requests);
        let wanted = net.files.iter().take(FILES_MAX).take_while(|_| pulse.goes_on(0, 1));
        let files = wanted.map(|file| {
            let mut diff = net.diff(file, &undo::is_credential(&policy));
            if diff.lines.len() > LINES_MAX {
                let more = count(diff.lines.split_off(LINES_MAX).len(), "more line");
                diff.lines.push(format!("… {more}: `myclaw diff` shows them all"));
            }
            Arc::new(ChangedFile {
                path: file.path.clone(),
                kind: file.kind,
                added: diff.added,
                removed: diff.removed,
                lines: diff.lines,
                hidden: diff.hidden,
            })
        });
        Ok(Self {
            files: files.collect(),
            more_files: net.files.len().saturating_sub(FILES_MAX),
            git: net.git.clone(),
            not_kept: net.not_kept.clone(),
        })
    }
}
