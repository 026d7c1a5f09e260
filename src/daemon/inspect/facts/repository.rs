//! Asks git about a repository without letting the repository run anything.
//!
//! Git runs what its settings name (filters, fsmonitor, hooks, pagers, helpers, lazy fetches), and
//! an agent may have written those. So git works in a stand-in git folder, in myclaw's own state
//! folder. That has links to the repository's data, and of its settings only those that are
//! listed here, none of which names a program. Git itself comes from a system folder, never `PATH`.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Instant;

use tempfile::TempDir;
use wildmatch::WildMatch;

use crate::platform::files::present_text;

const GIT_PATHS: [&str; 4] =
    ["/usr/bin/git", "/bin/git", "/usr/local/bin/git", "/run/current-system/sw/bin/git"];
const OUTPUT_BYTES_MAX: u64 = 4 << 20;
const HEAD_BYTES_MAX: u64 = 4096;

/// The settings that are carried over, as `git config --list` spells them.
const SETTINGS: &str = "core.repositoryformatversion core.autocrlf core.eol core.filemode \
    core.ignorecase core.symlinks core.excludesfile core.sparsecheckout core.sparsecheckoutcone \
    index.sparse extensions.objectformat extensions.refstorage push.default push.followtags \
    remote.pushdefault remote.*.url remote.*.pushurl remote.*.fetch remote.*.push remote.*.mirror \
    branch.*.remote branch.*.pushremote branch.*.merge url.*.insteadof url.*.pushinsteadof";

/// The data that all worktrees share, and that of one.
const SHARED_DATA: [&str; 7] =
    ["objects", "refs", "packed-refs", "reftable", "logs", "info", "shallow"];
const WORKTREE_DATA: [&str; 3] = ["index", "sharedindex.*", "*_HEAD"];

/// How git is started.
pub(super) struct Git<'a> {
    pub home: &'a Path,
    /// A folder that no agent can write.
    pub private: &'a Path,
    pub deadline: Instant,
}

/// A repository that can be asked questions.
pub(super) struct Repository<'a> {
    git: &'a Git<'a>,
    /// Where the command that is asked about runs.
    pub cwd: PathBuf,
    pub worktree: PathBuf,
    stand_in: TempDir,
    settings: Vec<(String, String)>,
}

impl Git<'_> {
    fn command(&self, cwd: &Path) -> Option<Command> {
        let mut command = Command::new(GIT_PATHS.iter().find(|path| Path::new(path).is_file())?);
        command.env_clear().current_dir(cwd).arg("--no-pager");
        command.env("HOME", self.home).env("PATH", "/nonexistent").env("GIT_OPTIONAL_LOCKS", "0");
        Some(command)
    }

    /// What `command` prints, if it succeeds within the time and the size that are allowed.
    fn output(&self, command: &mut Command) -> Option<Vec<u8>> {
        let time_left = self.deadline.checked_duration_since(Instant::now())?;
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().ok()?;
        let mut pipe = child.stdout.take()?.take(OUTPUT_BYTES_MAX);
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let mut bytes = Vec::new();
            let is_whole = pipe.read_to_end(&mut bytes).is_ok() && pipe.limit() > 0;
            sender.send(is_whole.then_some(bytes))
        });
        let output = receiver.recv_timeout(time_left).ok().flatten();
        if output.is_none() {
            let _ = child.kill();
        }
        child.wait().ok().filter(|status| status.success()).and(output)
    }

    /// The repository that git would use in `cwd`. Finding it and listing its settings run nothing.
    pub fn open(&self, cwd: &Path) -> Option<Repository<'_>> {
        let ask = |args: &[&str]| self.output(self.command(cwd)?.args(args));
        let places = ask(&["rev-parse", "--git-dir", "--git-common-dir", "--show-toplevel"])?;
        let places = places.strip_suffix(b"\n")?.split(|byte| *byte == b'\n');
        let places: Vec<_> = places.map(|place| cwd.join(OsStr::from_bytes(place))).collect();
        let [own, shared, worktree] = <[PathBuf; 3]>::try_from(places).ok()?;
        // A linked worktree's table of refs is not carried over.
        if own.join("commondir").exists() && shared.join("reftable").exists() {
            return None;
        }
        let settings = carried(&String::from_utf8_lossy(&ask(&["config", "--list", "-z"])?));
        let stand_in = tempfile::Builder::new().prefix("git-").tempdir_in(self.private).ok()?;
        furnish(stand_in.path(), &own, &shared, &settings).ok()?;
        Some(Repository { git: self, cwd: cwd.to_owned(), worktree, stand_in, settings })
    }
}

fn carried(listing: &str) -> Vec<(String, String)> {
    let patterns: Vec<_> = SETTINGS.split_whitespace().map(WildMatch::new).collect();
    let settings =
        listing.split('\0').map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
    let is_carried = |(key, value): &(&str, &str)| {
        patterns.iter().any(|pattern| pattern.matches(key))
            && ![key, value].iter().any(|text| text.contains(char::is_control))
    };
    settings.filter(is_carried).map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn furnish(
    stand_in: &Path,
    own: &Path,
    shared: &Path,
    settings: &[(String, String)],
) -> io::Result<()> {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
    let mut config = "[core]\nquotepath = false\nbigfilethreshold = 8m\n".to_owned();
    for (key, value) in settings {
        let Some((section, name)) = key.rsplit_once('.') else { continue };
        let section = match section.split_once('.') {
            Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
            None => section.to_owned(),
        };
        config += &format!("[{section}]\n{name} = {}\n", quoted(value));
    }
    fs::write(stand_in.join("config"), config)?;
    fs::write(stand_in.join("HEAD"), present_text(&own.join("HEAD"), HEAD_BYTES_MAX)?)?;
    for name in SHARED_DATA.iter().filter(|name| shared.join(name).exists()) {
        symlink(shared.join(name), stand_in.join(name))?;
    }
    let patterns = WORKTREE_DATA.map(WildMatch::new);
    for entry in fs::read_dir(own)?.take(1000) {
        let name = entry?.file_name();
        if patterns.iter().any(|pattern| pattern.matches(&name.to_string_lossy())) {
            symlink(own.join(&name), stand_in.join(&name))?;
        }
    }
    Ok(())
}

impl Repository<'_> {
    /// What git prints for `args`, which must only read, and must not descend into submodules.
    pub fn ask(&self, args: &[&str]) -> Option<String> {
        let mut command = self.git.command(&self.cwd)?;
        command.env("GIT_DIR", self.stand_in.path()).env("GIT_WORK_TREE", &self.worktree);
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CONFIG_GLOBAL", "/dev/null");
        Some(String::from_utf8_lossy(&self.git.output(command.args(args))?).into_owned())
    }

    /// Every value of a setting, the one that counts last.
    pub fn settings(&self, key: &str) -> impl Iterator<Item = &str> {
        self.settings.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings(key).last()
    }

    /// The id of the commit that `name` stands for.
    pub fn commit(&self, name: &str) -> Option<String> {
        let name =
            Some(format!("{name}^{{commit}}")).filter(|name| !name.starts_with(['-', '^']))?;
        Some(self.ask(&["rev-parse", "--verify", "--quiet", &name])?.trim().to_owned())
    }

    /// The branch that is checked out.
    pub fn branch(&self) -> Option<String> {
        let name = self.ask(&["symbolic-ref", "--quiet", "HEAD"])?;
        Some(name.trim().strip_prefix("refs/heads/")?.to_owned())
    }

    /// How many commits `range` has, and the newest of them, each as its short id and subject.
    pub fn commits(&self, range: &[&str]) -> Option<(usize, Vec<String>)> {
        let list = |options: &[&str]| self.ask(&[&["rev-list"], options, range, &["--"]].concat());
        let total = list(&["--count"])?.trim().parse().ok()?;
        Some((total, list(&["--oneline", "--max-count=10"])?.lines().map(str::to_owned).collect()))
    }
}
