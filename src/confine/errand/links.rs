//! How a confined git comes to start the shims.
//!
//! Variables name its ssh and its signers. Its helpers for HTTP and for a local push it finds only
//! in its exec path, so it is given a folder of links to the real one, with those names replaced.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Format;
use crate::confine::bounds::Bounds;

/// The shims that replace a program of git's own.
const REPLACED: [&str; 3] = ["git-remote-http", "git-remote-https", "git-receive-pack"];
/// Holds the other shims. Git puts its exec path on `PATH`, where a hook must not find them.
const SHIMS: &str = "myclaw";
/// In that folder, the link to git's real exec path.
const REAL: &str = "real";
/// The shim for `git://`.
pub(super) const PROXY: &str = "git-proxy";

pub(super) fn variables(state_dir: &Path, bounds: &Bounds) -> Option<Vec<(OsString, OsString)>> {
    let path = std::env::var_os("PATH")?;
    let mut found = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let git = found.find_map(|folder| {
        Some(folder.join("git")).filter(|git| git.is_file() && !bounds.may_be_planted(git))
    })?;
    let folder = folder_for(&git, &state_dir.join("git")).ok()?;
    let shim = |name: &str| folder.join(SHIMS).join(name).into_os_string();
    let ssh = shlex::try_quote(shim("ssh").to_str()?).ok()?.into_owned();
    let mut variables = vec![
        ("GIT_EXEC_PATH".to_owned(), folder.clone().into()),
        ("GIT_SSH_COMMAND".to_owned(), ssh.into()),
        ("GIT_SSH_VARIANT".to_owned(), "ssh".into()),
        ("GIT_PROXY_COMMAND".to_owned(), shim(PROXY)),
    ];
    let signers = Format::ALL.map(|format| (format.settings()[0], shim(format.program())));
    // Housekeeping that outlives the command would leave undo unsure whose changes are whose.
    let waits = ["gc.autoDetach", "maintenance.autoDetach"].map(|key| (key, "false".into()));
    variables.extend(with_settings(signers.into_iter().chain(waits)));
    Some(variables.into_iter().map(|(name, value)| (name.into(), value)).collect())
}

/// The variables that add these settings to those that this process's own variables give git.
pub(super) fn with_settings<'a>(
    settings: impl IntoIterator<Item = (&'a str, OsString)>,
) -> Vec<(String, OsString)> {
    let given = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok());
    let (mut count, mut variables): (usize, _) = (given.unwrap_or(0), Vec::new());
    for (key, value) in settings {
        variables.push((format!("GIT_CONFIG_KEY_{count}"), key.into()));
        variables.push((format!("GIT_CONFIG_VALUE_{count}"), value));
        count = count.saturating_add(1);
    }
    variables.push(("GIT_CONFIG_COUNT".to_owned(), count.to_string().into()));
    variables
}

/// For a shim: the program of git's own that has this name.
pub(super) fn real_program(name: &str) -> PathBuf {
    let folder = PathBuf::from(std::env::var_os("GIT_EXEC_PATH").unwrap_or_default());
    folder.join(SHIMS).join(REAL).join(name)
}

/// The folder of links for this git and this myclaw, which is made once.
fn folder_for(git: &Path, parent: &Path) -> io::Result<PathBuf> {
    let (myclaw, file) = (std::env::current_exe()?, git.metadata()?);
    let moved = std::env::var_os("GIT_EXEC_PATH").unwrap_or_default();
    let identity = format!("{:?}", (git, file.ino(), file.ctime(), &myclaw, moved));
    let folder = parent.join(&blake3::hash(identity.as_bytes()).to_hex()[..16]);
    if folder.is_dir() {
        return Ok(folder);
    }
    let mut ask = Command::new(git);
    let answer = ask.arg("--exec-path").current_dir("/").stdin(Stdio::null()).output()?.stdout;
    let real = Path::new(std::ffi::OsStr::from_bytes(answer.trim_ascii_end()));
    std::fs::create_dir_all(parent)?;
    let draft = tempfile::tempdir_in(parent)?;
    let shims = draft.path().join(SHIMS);
    std::fs::create_dir(&shims)?;
    symlink(real, shims.join(REAL))?;
    for name in ["ssh", PROXY].into_iter().chain(Format::ALL.map(Format::program)) {
        symlink(&myclaw, shims.join(name))?;
    }
    for name in REPLACED {
        symlink(&myclaw, draft.path().join(name))?;
    }
    for entry in std::fs::read_dir(real)? {
        let entry = entry?;
        if !REPLACED.iter().any(|name| entry.file_name() == *name) {
            symlink(entry.path(), draft.path().join(entry.file_name()))?;
        }
    }
    // Another command may have made it meanwhile.
    std::fs::rename(draft.path(), &folder).or_else(|_| folder.metadata().map(drop))?;
    Ok(folder)
}
