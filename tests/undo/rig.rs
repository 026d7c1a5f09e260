//! The undo store with no daemon, and a plain reading of folders to judge it by.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use myclaw::approval::{Change, RequestDetails, RequestId, TargetPath};
use myclaw::home::Home;
use myclaw::undo::{
    Account, Copied, Journal, MayOverwrite, Reversible, Rollback, Store, Terms, UndoConfig,
};
use tempfile::TempDir;
use uuid::Uuid;

/// With these, git needs no configuration and reads none.
pub const GIT_SETTINGS: [(&str, &str); 5] = [
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_AUTHOR_NAME", "test"),
    ("GIT_AUTHOR_EMAIL", "test@example.com"),
    ("GIT_COMMITTER_NAME", "test"),
    ("GIT_COMMITTER_EMAIL", "test@example.com"),
];

/// Each path below a folder, with its mode and kind, and its content or what its link says.
pub type Picture = BTreeMap<PathBuf, (String, Vec<u8>)>;

pub fn picture(folder: &Path) -> Picture {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap);
    let describe = |entry: walkdir::DirEntry| {
        let content = match entry.file_type() {
            kind if kind.is_file() => fs::read(entry.path()).unwrap(),
            kind if kind.is_symlink() => {
                fs::read_link(entry.path()).unwrap().as_os_str().as_bytes().to_vec()
            }
            _ => Vec::new(),
        };
        let mode = format!("{:o}", entry.path().symlink_metadata().unwrap().mode());
        (entry.path().strip_prefix(folder).unwrap().to_owned(), (mode, content))
    };
    entries.map(describe).collect()
}

/// The blocks that a folder takes, in bytes. What goes away while it is counted counts as nothing.
pub fn disk_use(folder: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    entries
        .filter_map(|entry| entry.metadata().ok())
        .map(|found| found.len().next_multiple_of(4096))
        .sum()
}

/// Makes the snapshots of the store in `folder` two hours older.
pub fn age(folder: &Path) {
    for entry in fs::read_dir(folder.join("snapshots")).unwrap() {
        let file = fs::File::open(entry.unwrap().path()).unwrap();
        let written = file.metadata().unwrap().modified().unwrap();
        file.set_modified(written - Duration::from_secs(2 * 3600)).unwrap();
    }
}

pub fn noise(seed: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

pub fn chmod(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// Runs `test` as a user whom permissions bind, which root is not.
pub fn unprivileged(test: fn()) {
    let work = move || {
        if nix::unistd::geteuid().is_root() {
            // Unlike libc's calls, these change this thread alone.
            // SAFETY: they take three numbers and touch no memory.
            unsafe {
                assert_eq!(libc::syscall(libc::SYS_setresgid, 65534, 65534, 65534), 0);
                assert_eq!(libc::syscall(libc::SYS_setresuid, 65534, 65534, 65534), 0);
            }
        }
        test();
    };
    std::thread::spawn(work).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

/// A store, a folder to work in, and the actions of one trace.
pub struct Rig {
    pub store: Store,
    pub home: Home,
    pub root: PathBuf,
    pub work: PathBuf,
    /// Oldest first.
    pub actions: Vec<Copied>,
    _folder: TempDir,
}

impl Drop for Rig {
    fn drop(&mut self) {
        let mut folders = vec![self.root.clone()];
        while let Some(folder) = folders.pop() {
            let _ = fs::set_permissions(&folder, fs::Permissions::from_mode(0o700));
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            folders.extend(
                entries
                    .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                    .map(|entry| entry.path()),
            );
        }
    }
}

impl Rig {
    pub fn new() -> Self {
        Self::with(UndoConfig::default())
    }

    pub fn with(config: UndoConfig) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (home, work) = (Home::at(root.join("state")), root.join("work"));
        home.create().unwrap();
        fs::create_dir(&work).unwrap();
        let store = Store::open(&home, config).unwrap();
        Self { store, home, root, work, actions: Vec::new(), _folder: folder }
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.work.join(path)
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(&path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        fs::read_to_string(self.path(path)).ok()
    }

    /// Runs a script in the working folder, and gives its output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut shell = std::process::Command::new("/bin/sh");
        shell
            .args(["-ec", script])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .envs(GIT_SETTINGS)
            .env("HOME", &self.root)
            .current_dir(&self.work);
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub fn target(&self, path: impl AsRef<Path>, change: Change) -> TargetPath {
        let found = myclaw::policy::resolve(path.as_ref(), &self.work, &self.root).unwrap();
        TargetPath {
            given: path.as_ref().into(),
            location: found.location,
            real: found.real,
            change,
            verb: None,
        }
    }

    /// Saves these targets as a new action.
    pub fn save(&mut self, targets: &[(&str, Change)]) {
        let targets = targets.iter().map(|(path, change)| self.target(path, *change)).collect();
        self.save_details(&RequestDetails { targets, ..RequestDetails::default() });
    }

    pub fn protect(&mut self, folder: &str) {
        let protect = vec![self.target(folder, Change::Write)];
        self.save_details(&RequestDetails { protect, ..RequestDetails::default() });
    }

    pub fn save_details(&mut self, details: &RequestDetails) {
        let request_id = RequestId(Uuid::new_v4());
        self.actions.push((request_id, self.store.save(request_id, details).unwrap()));
    }

    pub fn finish(&self) {
        let (request_id, files) = self.actions.last().unwrap();
        self.store.note_after(*request_id, files).unwrap();
    }

    /// A whole action: `script`, with the working folder protected.
    pub fn act(&mut self, script: &str) {
        self.protect(".");
        self.sh(script);
        self.finish();
    }

    /// Saves the working folder as a project, as a new action.
    pub fn save_project(&mut self) {
        let (request_id, details) = (RequestId(Uuid::new_v4()), RequestDetails::default());
        let files = self.store.save_project(request_id, std::slice::from_ref(&self.work), &details);
        self.actions.push((request_id, files.unwrap()));
    }

    /// A whole action: `script`, with the working folder protected as a project.
    pub fn act_in_project(&mut self, script: &str) {
        self.save_project();
        self.sh(script);
        self.finish();
    }

    /// Starts a new action with a journal, in which the command names `named`.
    pub fn journal(&mut self, named: &[&str]) -> Journal {
        let request_id = RequestId(Uuid::new_v4());
        self.actions.push((request_id, self.store.begin_journal(request_id).unwrap()));
        let targets = named.iter().map(|path| self.target(path, Change::Remove)).collect();
        let details = RequestDetails {
            targets,
            project: Some(self.work.clone()),
            ..RequestDetails::default()
        };
        Journal::open(&self.store.journal_plan(request_id, &details)).unwrap()
    }

    /// Makes the store's snapshots so old that no promise covers them, and opens it again.
    pub fn age(&mut self) {
        age(&self.home.undo());
        self.reopen();
    }

    pub fn reopen(&mut self) {
        self.store = Store::open(&self.home, self.store.config()).unwrap();
    }

    /// A whole action that writes one file.
    pub fn edit(&mut self, path: &str, content: impl AsRef<[u8]>) {
        self.save(&[(path, Change::Write)]);
        self.write(path, content);
        self.finish();
    }

    /// Plans the undo of all actions. With `guessed`, also of those whose result is unknown.
    pub fn plan(&self, guessed: bool) -> Rollback {
        self.plan_with(MayOverwrite { guessed, unattributed: true, ..MayOverwrite::default() })
    }

    pub fn plan_with(&self, may_overwrite: MayOverwrite) -> Rollback {
        let actions: Vec<_> = self.actions.iter().rev().cloned().map(Reversible::from).collect();
        let terms = Terms { may_overwrite, projects: vec![self.work.clone()], ..Terms::default() };
        Rollback::new(&self.store, &[self.actions[0].0], &actions, terms).unwrap()
    }

    pub fn apply(&self, mut rollback: Rollback) -> Account {
        rollback.apply(&self.store).unwrap();
        rollback.account()
    }

    pub fn undo(&self) -> Account {
        self.apply(self.plan(false))
    }

    pub fn undo_by_force(&self) -> Account {
        self.apply(self.plan_with(MayOverwrite { force: true, ..MayOverwrite::default() }))
    }

    /// Takes back the latest undo of these actions, if there is one.
    pub fn redo(&self) -> Account {
        let mut undos = self.store.past_undos().unwrap().into_iter();
        undos.find(|undo| undo.owner == self.actions[0].0).map_or_else(Account::default, |undo| {
            self.apply(Rollback::taking_back(&self.store, &undo, Terms::default()).unwrap())
        })
    }

    /// What remains, with paths from the working folder.
    pub fn remains(&self, account: &Account) -> Vec<String> {
        account
            .remains
            .iter()
            .map(|line| line.to_string().replace(&format!("{}/", self.work.display()), ""))
            .collect()
    }

    /// Runs `script` as an action, and checks that undo and redo each give an exact folder.
    #[track_caller]
    pub fn round_trip(&mut self, script: &str) {
        let before = picture(&self.work);
        self.act(script);
        let after = picture(&self.work);
        assert_ne!(before, after);
        assert_eq!(
            (self.undo().remains, picture(&self.work)),
            (vec![], before),
            "undo of {script}"
        );
        assert_eq!((self.redo().remains, picture(&self.work)), (vec![], after), "redo of {script}");
    }
}
