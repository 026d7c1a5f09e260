//! The ledger records decisions, not files: the content that a request carries is left out of its
//! record.
//!
//! A card needs that content, also after a restart. So it lies in `waiting/` until the verdict,
//! whose record takes it in if a person saw the card.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Map, Value};

use super::own_home::OwnHome;
use super::{Context, LedgerError, files};
use crate::approval::{
    Details, Entry, Event, Note, Omitted, Request, RequestDetails, RequestId, State,
};
use crate::platform;

/// Outside an action on files, text up to this length describes the action and is not content.
const DESCRIPTION_LEN_MAX: usize = 256;

type Arguments = Map<String, Value>;

/// Whether an argument is something that the action carries, and not what it is or is done to.
fn is_content(request: &Request, details: &RequestDetails, name: &str, value: &Value) -> bool {
    let is_target =
        |text: &str| details.targets.iter().any(|target| target.given.as_os_str() == text);
    let is_on_files = || request.effect_class.name.is_fs() && details.command().is_none();
    match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
        _ if name == "content" || details.diffed.iter().any(|diffed| diffed == name) => true,
        _ if ["command", "argv", "url"].contains(&name) => false,
        Value::String(text) => {
            !is_target(text) && (text.len() > DESCRIPTION_LEN_MAX || is_on_files())
        }
        nested => is_on_files() || nested.to_string().len() > DESCRIPTION_LEN_MAX,
    }
}

/// A request's details as they are recorded, and the content that they lack, if there is any.
fn without_content(
    request: &Request,
    details: &RequestDetails,
) -> io::Result<Option<(RequestDetails, Arguments)>> {
    let is_content = |name: &str, value: &Value| is_content(request, details, name, value);
    if details.omitted.is_some()
        || !details.args.iter().any(|(name, value)| is_content(name, value))
    {
        return Ok(None);
    }
    let mut kept = details.clone();
    let content: Arguments;
    (content, kept.args) = kept.args.into_iter().partition(|(name, value)| is_content(name, value));
    let mut salt = [0; 16];
    getrandom::fill(&mut salt).map_err(io::Error::other)?;
    kept.omitted = Some(Omitted::of(&content, salt));
    Ok(Some((kept, content)))
}

/// The details of a request as its card had them, given the `content` that its record omits.
/// `None` if that is not what the record's digest stands for.
pub fn with_content(details: &RequestDetails, content: &Arguments) -> Option<RequestDetails> {
    details.omitted.as_ref().filter(|omitted| omitted.matches(content))?;
    let mut whole = RequestDetails { omitted: None, ..details.clone() };
    whole.args.extend(content.clone());
    Some(whole)
}

#[derive(Debug, Clone, Copy, Default)]
struct Stage {
    is_shown: bool,
    is_synced: bool,
}

/// The content of the requests that wait, a file for each.
#[derive(Debug)]
pub(super) struct Waiting {
    own: OwnHome,
    folder: PathBuf,
    /// Held while a file is read, renamed or removed, so that a reader finds what is listed.
    files: Mutex<HashMap<RequestId, Stage>>,
}

impl Waiting {
    /// Takes up the files of the requests that wait in `state`, and removes the others.
    pub(super) fn open(own: &OwnHome, state: &State) -> Result<Self, LedgerError> {
        let folder = own.home.state_dir().join("waiting");
        let mut found = HashMap::new();
        let entries = files::optional(fs::read_dir(&folder)).cannot("read", &folder)?;
        for entry in entries.into_iter().flatten() {
            let path = entry.cannot("read", &folder)?.path();
            let request_id = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
            if let Some(id) = request_id.filter(|id: &RequestId| state.pending.contains_key(id)) {
                found.insert(id, Stage { is_shown: path.extension().is_some(), is_synced: false });
            } else {
                fs::remove_file(&path).cannot("remove", &path)?;
            }
        }
        Ok(Self { own: own.clone(), folder, files: found.into() })
    }

    fn files(&self) -> MutexGuard<'_, HashMap<RequestId, Stage>> {
        platform::lock(&self.files)
    }

    fn path(&self, request_id: RequestId, stage: Stage) -> PathBuf {
        self.folder.join(format!("{request_id}{}", if stage.is_shown { ".shown" } else { "" }))
    }

    fn read(&self, request_id: RequestId, stage: Stage) -> Option<Arguments> {
        serde_json::from_slice(&fs::read(self.path(request_id, stage)).ok()?).ok()
    }

    /// Marks the files whose cards have been shown, so that a restart does not forget it.
    pub(crate) fn note_shown(
        &self,
        was_shown: impl Fn(RequestId) -> bool,
    ) -> Result<(), LedgerError> {
        for (&request_id, stage) in self.files().iter_mut() {
            if !stage.is_shown && was_shown(request_id) {
                let from = self.path(request_id, *stage);
                stage.is_shown = true;
                self.own.check()?;
                files::optional(fs::rename(&from, self.path(request_id, *stage)))
                    .cannot("move", &from)?;
            }
        }
        Ok(())
    }

    /// `entries` as they are to be recorded. The content of a request that they leave waiting is
    /// put in its file.
    pub(crate) fn take_content<'a>(
        &self,
        entries: &'a [Entry],
    ) -> Result<Cow<'a, [Entry]>, LedgerError> {
        let mut recorded = Cow::Borrowed(entries);
        for (index, entry) in entries.iter().enumerate() {
            if let (Event::Pending(request), Some(Details::Request(details))) =
                (&entry.event, &entry.details)
            {
                let split =
                    without_content(request, details).cannot("make a salt for", &self.folder)?;
                let Some((kept, content)) = split else { continue };
                recorded.to_mut()[index].details = Some(Details::Request(Arc::new(kept)));
                let id = request.request_id;
                if entries[index..].iter().all(|later| later.event.settles() != Some(id)) {
                    self.keep(id, &content)?;
                }
            } else if let Some(shown) = entry.event.settles().and_then(|id| self.shown(id)) {
                let note = entry.details.as_ref().and_then(Details::note).cloned();
                let note = Note { shown, ..note.unwrap_or_default() };
                recorded.to_mut()[index].details = Some(Details::Note(note));
            }
        }
        Ok(recorded)
    }

    fn keep(&self, request_id: RequestId, content: &Arguments) -> Result<(), LedgerError> {
        self.own.check()?;
        if !self.folder.exists() {
            files::create_dir(&self.folder)?;
        }
        let path = self.path(request_id, Stage::default());
        let json = serde_json::to_vec(content).map_err(io::Error::other).cannot("write", &path)?;
        files::create(&path)?.write_all(&json).cannot("write", &path)?;
        self.files().insert(request_id, Stage::default());
        Ok(())
    }

    fn shown(&self, request_id: RequestId) -> Option<Arguments> {
        let files = self.files();
        self.read(request_id, *files.get(&request_id).filter(|stage| stage.is_shown)?)
    }

    /// Removes the files of the requests that the committed `entries` have ended.
    pub(super) fn release(&self, entries: &[Entry]) -> Result<(), LedgerError> {
        let mut files = self.files();
        for request_id in entries.iter().filter_map(|entry| entry.event.settles()) {
            if let Some(stage) = files.remove(&request_id) {
                let path = self.path(request_id, stage);
                files::optional(fs::remove_file(&path)).cannot("remove", &path)?;
            }
        }
        Ok(())
    }

    /// Puts the files on the disk, so that the cards outlast a power cut.
    pub(super) fn sync(&self) -> Result<(), LedgerError> {
        let mut due = Vec::new();
        for (&request_id, stage) in self.files().iter_mut() {
            if !std::mem::replace(&mut stage.is_synced, true) {
                due.push(request_id);
            }
        }
        for request_id in &due {
            let files = self.files();
            let file =
                files.get(request_id).map(|stage| fs::File::open(self.path(*request_id, *stage)));
            drop(files);
            if let Some(Ok(file)) = file {
                file.sync_data().cannot("sync", &self.folder)?;
            }
        }
        if due.is_empty() { Ok(()) } else { files::sync(&self.folder) }
    }

    /// `entry` with the content that its record omits, if it is a request that waits.
    pub(super) fn complete(&self, mut entry: Entry) -> Result<Entry, LedgerError> {
        if let (Event::Pending(request), Some(Details::Request(details))) =
            (&entry.event, &mut entry.details)
            && let files = self.files()
            && let Some(&stage) = files.get(&request.request_id)
        {
            let content = self.read(request.request_id, stage);
            drop(files);
            let whole = content.and_then(|content| with_content(details, &content));
            let lost = || Err(io::Error::other("it is gone, or is not what was asked"));
            let path = self.path(request.request_id, stage);
            *details = Arc::new(whole.map_or_else(lost, Ok).cannot("read", &path)?);
        }
        Ok(entry)
    }
}
