//! Reads the person's `config.toml` and the administrator's, and only between saves.
//!
//! An editor saves by emptying the file or renaming it away, and then writing it. Whoever read it in
//! that gap would get the defaults, which have no never list. So a change counts only once the file
//! has been left alone for a moment. A hook lives too briefly to notice a change by itself, so the
//! digest of the latest reading is kept in the state folder.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::floors::Floors;
use super::{Config, ConfigError, FLOORS_FILE};
use crate::home::Home;
use crate::platform::files::{Stamp, stamp};

const FILE_BYTES_MAX: u64 = 1 << 20;

/// How long new text has to stay as it is, since it may be only the first part.
const TEXT_SETTLES: Duration = Duration::from_millis(100);
/// How long the file has to stay empty or gone.
const GAP_SETTLES: Duration = Duration::from_secs(2);

/// How long to wait for a save to end, and how often to look.
pub const SAVE_WAIT_MAX: Duration = Duration::from_secs(5);
/// See [`SAVE_WAIT_MAX`].
pub const SAVE_CHECK: Duration = Duration::from_millis(10);

/// What a look at the file shows.
#[derive(Debug)]
#[must_use]
pub enum FileState {
    /// It is as it was last read.
    Unchanged,
    /// It may be in the middle of a save.
    BeingSaved,
    /// It has new content.
    Changed(Box<Result<Config, ConfigError>>),
}

/// The configuration files of a home, and what is known of their latest readings.
#[derive(Debug)]
pub struct ConfigFile {
    own: Watched,
    floors: Watched,
    /// One of them has changed since the latest [`FileState::Changed`].
    has_news: bool,
}

impl ConfigFile {
    /// Reads the files, and waits for the end of a save that is under way.
    pub fn open(home: &Home) -> Result<(Self, Config), ConfigError> {
        let mut files = Self {
            own: Watched::new(home.config(), home.config_digest()),
            floors: Watched::new(FLOORS_FILE.into(), home.floors_digest()),
            has_news: false,
        };
        let deadline = Instant::now() + SAVE_WAIT_MAX;
        loop {
            match files.look() {
                FileState::Changed(config) => return Ok((files, (*config)?)),
                _ if Instant::now() < deadline => std::thread::sleep(SAVE_CHECK),
                _ => {
                    let is_own = files.own.look() == Look::BeingSaved;
                    let path = if is_own { files.own.path } else { files.floors.path };
                    return Err(ConfigError { path, cause: "something keeps writing it".into() });
                }
            }
        }
    }

    /// Looks whether a file has changed.
    pub fn look(&mut self) -> FileState {
        let looks = [self.own.look(), self.floors.look()];
        self.has_news |= looks.contains(&Look::Changed);
        if looks.contains(&Look::BeingSaved) {
            FileState::BeingSaved
        } else if std::mem::take(&mut self.has_news) {
            FileState::Changed(Box::new(self.config()))
        } else {
            FileState::Unchanged
        }
    }

    /// Leaves the digests of the latest readings for other processes. If they cannot be written,
    /// those only take longer to trust a change.
    pub fn remember(&mut self) {
        self.own.remember();
        self.floors.remember();
    }

    fn config(&self) -> Result<Config, ConfigError> {
        let floors = self.floors.parse(Floors::parse)?;
        let own = self.own.parse(Config::parse)?.unwrap_or_default();
        Ok(match floors {
            Some(floors) => floors.apply(own),
            None => own,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Look {
    Unchanged,
    BeingSaved,
    Changed,
}

/// One file.
#[derive(Debug)]
struct Watched {
    path: PathBuf,
    /// What this process last read. There is nothing if there was no file.
    text: Option<io::Result<String>>,
    /// The digest of the latest reading, by any process. There is none if there was no file.
    digest: Option<String>,
    digest_path: PathBuf,
    /// Whether the state folder has that digest.
    is_remembered: bool,
    /// Whether this process has had that reading.
    is_read: bool,
    /// The stamp of the file, or its absence, once that is too old to stand for other content too.
    settled: Option<Option<Stamp>>,
}

impl Watched {
    fn new(path: PathBuf, digest_path: PathBuf) -> Self {
        Self {
            path,
            text: None,
            digest: fs::read_to_string(&digest_path).ok(),
            digest_path,
            is_remembered: true,
            is_read: false,
            settled: None,
        }
    }

    fn parse<T>(&self, form: fn(&str) -> Result<T, String>) -> Result<Option<T>, ConfigError> {
        self.text.as_ref().map(|text| parse(&self.path, text, form)).transpose()
    }

    fn look(&mut self) -> Look {
        let path = &self.path;
        if self.settled.is_some_and(|settled| settled == path.metadata().ok().as_ref().map(stamp)) {
            return Look::Unchanged;
        }
        let (text, file) = read(path);
        let is_missing = text.as_ref().is_err_and(|cause| {
            matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
        });
        // A link that leads nowhere is a fault.
        let is_absent = is_missing && !path.is_symlink();
        let digest = (!is_absent).then(|| match &text {
            Ok(text) => blake3::hash(text.as_bytes()).to_string(),
            Err(cause) => cause.to_string(),
        });
        let is_same = digest == self.digest;
        let settles = match &text {
            Ok(text) if text.trim().is_empty() => GAP_SETTLES,
            Err(_) if is_missing => GAP_SETTLES,
            _ => TEXT_SETTLES,
        };
        let is_settled = is_absent && is_same || untouched_for(path, file.as_ref()) >= settles;
        self.settled = is_settled.then(|| file.as_ref().map(stamp));
        let is_first_text = self.digest.is_none() && settles == TEXT_SETTLES;
        if is_same && self.is_read {
            return Look::Unchanged;
        } else if !is_same && !is_settled && !is_first_text {
            return Look::BeingSaved;
        }
        (self.digest, self.is_read) = (digest, true);
        self.is_remembered &= is_same;
        self.text = (!is_absent).then_some(text);
        Look::Changed
    }

    fn remember(&mut self) {
        if std::mem::replace(&mut self.is_remembered, true) {
            return;
        }
        let path = &self.digest_path;
        let write = |digest: &str| {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(path.with_file_name(""))?;
            let mut options = File::options();
            options.create(true).write(true).truncate(true).mode(0o600);
            options.open(path)?.write_all(digest.as_bytes())
        };
        let _ = self.digest.as_deref().map_or_else(|| fs::remove_file(path), write);
    }
}

/// The text of the file, and what it is like after the reading.
pub(super) fn read(path: &Path) -> (io::Result<String>, Option<Metadata>) {
    match File::open(path) {
        Ok(file) => (io::read_to_string((&file).take(FILE_BYTES_MAX + 1)), file.metadata().ok()),
        Err(cause) => (Err(cause), path.metadata().ok()),
    }
}

pub(super) fn parse<T>(
    path: &Path,
    text: &io::Result<String>,
    form: fn(&str) -> Result<T, String>,
) -> Result<T, ConfigError> {
    let parsed = match text {
        Ok(text) if text.len() as u64 > FILE_BYTES_MAX => Err("it is larger than 1 MiB".to_owned()),
        Ok(text) => form(text),
        Err(cause) => Err(cause.to_string()),
    };
    parsed.map_err(|cause| ConfigError { path: path.to_owned(), cause })
}

/// How long ago the file changed or, if there is none, the folder that it would be in.
fn untouched_for(path: &Path, file: Option<&Metadata>) -> Duration {
    let folder = || {
        let target = path.with_file_name("").join(path.read_link().as_deref().unwrap_or(path));
        target.ancestors().skip(1).find_map(|folder| folder.metadata().ok())
    };
    let Some(found) = file.cloned().or_else(folder) else { return Duration::MAX };
    let changed =
        Duration::new(found.ctime().unsigned_abs(), found.ctime_nsec().unsigned_abs() as u32);
    // A time in the future is from before the clock was set back.
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().abs_diff(changed)
}
