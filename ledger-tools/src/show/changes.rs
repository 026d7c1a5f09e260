//! What an action changed. The ledger does not record that, so it comes from the undo store.

use myclaw::approval::RequestId;
use myclaw::config::{self, Config};
use myclaw::policy::Policy;
use myclaw::text::escape;
use myclaw::undo::{Reader, is_credential};

use crate::source::Source;

/// The undo store of a home, and what tells its credential files.
pub struct Changes(Option<(Reader, Policy)>);

impl Changes {
    pub fn open(source: &Source) -> anyhow::Result<Self> {
        let Source::Home(home) = source else { return Ok(Self(None)) };
        // A fault in the configuration does not keep anybody from reading the ledger.
        let lists = Config::read(&home.config()).unwrap_or_default().policy;
        let places = config::places(home)?;
        let policy = Policy::new(&lists, places.clone())
            .or_else(|_| Policy::new(&Default::default(), places))?;
        Ok(Self(Some((Reader::open(&home.undo()), policy))))
    }

    /// The escaped lines of the diff of an action that had a copy saved, or why there are none.
    pub fn lines(&self, request_id: RequestId, has_ended: bool) -> Vec<String> {
        let Some((reader, policy)) = &self.0 else {
            return vec!["only the home that made this ledger has the copy to compare with".into()];
        };
        let changes = reader.changes(&[request_id]);
        if !changes.not_kept.is_empty() {
            let why = match has_ended {
                true => "no longer known: the copy for undo has expired or was erased",
                false => "not known: the action's end was not reported",
            };
            return vec![why.into()];
        }
        let mut lines = Vec::new();
        for file in &changes.files {
            let diff = changes.diff(file, &is_credential(policy));
            let hidden = diff.hidden.map(|why| format!(" ({why})")).unwrap_or_default();
            lines.push(format!("{} {}{hidden}", file.kind, file.path.display()));
            lines.extend(diff.lines);
        }
        lines.extend(changes.git.iter().map(|part| format!("in git, {part}")));
        if lines.is_empty() {
            lines.push("no file".into());
        }
        lines.iter().map(|line| escape(line).into_owned()).collect()
    }
}
