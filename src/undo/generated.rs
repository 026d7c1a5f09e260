//! Telling build output, which needs no copy, and installed dependencies from a person's files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use super::gap::Gap;
use super::node::Digest;
use super::path::RawPath;
use crate::git::{self, Locator, Tracked};
use crate::platform::files::birth;
use crate::policy::Generated;

/// A name that is common for other things too. It counts only beside a file of its tool, and only
/// if the folder holds a sign of a build, which then serves as its marker.
struct CommonName {
    name: &'static str,
    build_files: &'static str,
    signs: &'static str,
}

const COMMON_NAMES: [CommonName; 3] = [
    CommonName {
        name: "target",
        build_files: "Cargo.toml pom.xml build.sbt project.clj",
        signs: ".rustc_info.json maven-status classes streams",
    },
    CommonName { name: ".next", build_files: "package.json", signs: "build-manifest.json trace" },
    CommonName {
        name: ".gradle",
        build_files: "settings.gradle settings.gradle.kts build.gradle build.gradle.kts",
        signs: "buildOutputCleanup vcs-1",
    },
];
/// The one folder of output that its tool does not mark. Only what Python compiles counts in it.
pub(super) const COMPILED: &[u8] = b"__pycache__";
/// What builds write into `node_modules`.
pub(super) const BUILD_CACHES: [&[u8]; 3] = [b".cache", b".vite", b".vite-temp"];

/// The files that tell which installer a project uses, and its command. The first match counts.
const NODE_INSTALLERS: [(&str, &str); 5] = [
    ("pnpm-lock.yaml", "pnpm install"),
    ("yarn.lock", "yarn install"),
    ("bun.lock", "bun install"),
    ("bun.lockb", "bun install"),
    ("package-lock.json", "npm ci"),
];
const PYTHON_INSTALLERS: [(&str, &str); 4] = [
    ("uv.lock", "uv sync"),
    ("poetry.lock", "poetry install"),
    ("Pipfile.lock", "pipenv sync"),
    ("requirements.txt", "pip install -r requirements.txt"),
];

/// A folder that a tool fills.
#[derive(Debug, Clone)]
pub(super) struct ToolFolder {
    pub path: RawPath,
    pub kind: Generated,
    /// When its marker was made, or the folder itself if it has none.
    marked_at: Option<SystemTime>,
}

impl ToolFolder {
    pub(super) fn renamed(&self, path: &RawPath) -> Self {
        Self { path: path.clone(), ..*self }
    }

    /// Whether something below this folder of output is not the tool's: it was there first, or no
    /// build makes its like.
    pub(super) fn disowns(&self, path: &RawPath) -> bool {
        is_stray(path)
            || born(path).zip(self.marked_at).is_some_and(|(born, marked_at)| born < marked_at)
    }

    /// The same for what may be a folder, which can also be a repository of its own.
    pub(super) fn is_foreign(&self, path: &RawPath) -> bool {
        self.disowns(path) || git::is_work_tree(path.as_path())
    }
}

/// Finds the folders that tools fill, around one project.
#[derive(Debug)]
pub(super) struct ToolFolders {
    project: RawPath,
    tracked: Tracked,
    git_folders: Locator,
}

impl ToolFolders {
    pub(super) fn around(project: RawPath) -> Self {
        Self { project, tracked: Tracked::default(), git_folders: Locator::default() }
    }

    /// `folder`, if a tool fills it. `find_marker` gives the path of a marker that it holds.
    pub(super) fn recognise(
        &self,
        folder: &RawPath,
        find_marker: impl Fn(&str) -> Option<RawPath>,
    ) -> Option<ToolFolder> {
        let mut markers = Generated::MARKERS.iter();
        let (kind, marker) =
            match markers.find_map(|(name, kind)| Some((*kind, find_marker(name)?))) {
                // An environment can share its folder with a person's files, so only the
                // `site-packages` in it counts.
                Some((Generated::Dependencies, _)) => return None,
                Some(marked) => marked,
                None => by_name(folder)?,
            };
        // Outside a project, no build is known to fill the folder again.
        let is_persons = kind == Generated::Output && !self.is_in_a_project(folder)
            || self.project.is_within(folder)
            || folder.name() == b".git"
            || self.git_folders.place(folder.as_path()).is_some()
            || git::is_work_tree(folder.as_path())
            || self.tracked.includes(folder.as_path());
        (!is_persons).then(|| ToolFolder { path: folder.clone(), kind, marked_at: born(&marker) })
    }

    /// The same for a folder with the markers that `holder` has on the disk.
    pub(crate) fn recognise_as(&self, folder: &RawPath, holder: &RawPath) -> Option<ToolFolder> {
        let marker = |name: &str| holder.join(name.as_bytes());
        self.recognise(folder, |name| Some(marker(name)).filter(|path| path.as_path().is_file()))
    }

    /// `folder` as output, if it is a build's cache at the top of these `dependencies`.
    pub(super) fn build_cache(
        &self,
        dependencies: &RawPath,
        folder: &RawPath,
    ) -> Option<ToolFolder> {
        let is_cache = BUILD_CACHES.contains(&folder.name())
            && folder.parent().as_ref() == Some(dependencies)
            && self.is_in_a_project(folder);
        let kind = Generated::Output;
        is_cache.then(|| ToolFolder { path: folder.clone(), kind, marked_at: born(folder) })
    }

    /// Whether `path` is a folder that is not a tool's and lies in none.
    pub(crate) fn is_ordinary_folder(&self, path: &RawPath) -> bool {
        let mut folders = path.ancestors().chain([path.clone()]);
        path.as_path().is_dir() && folders.all(|above| self.recognise_as(&above, &above).is_none())
    }

    /// Reads the indexes of the project and of the work trees above `path`, once and for all.
    pub(super) fn read_indexes(&self, path: &RawPath) {
        for path in [&self.project, path] {
            // A name that no index has makes it look at every work tree on the way up.
            self.tracked.includes(path.join(b".git").as_path());
        }
    }

    fn is_in_a_project(&self, folder: &RawPath) -> bool {
        folder.is_within(&self.project) || git::work_tree_of(folder.as_path()).is_some()
    }
}

/// What `folder` is by its name, and what serves as its marker.
fn by_name(folder: &RawPath) -> Option<(Generated, RawPath)> {
    let name = OsStr::from_bytes(folder.name());
    let kind = Generated::by_name(name).filter(|_| !folder.name().ends_with(b"venv"))?;
    let Some(common) = COMMON_NAMES.iter().find(|common| name == common.name) else {
        // Any other cache has a marker, unless its tool has only just made it.
        let is_empty = || folder.as_path().read_dir().is_ok_and(|mut all| all.next().is_none());
        let counts = kind == Generated::Dependencies || folder.name() == COMPILED || is_empty();
        return counts.then(|| (kind, folder.clone()));
    };
    common.build_files.split(' ').find(|file| folder.as_path().with_file_name(file).is_file())?;
    let signs = common.signs.split(' ').map(|sign| folder.join(sign.as_bytes()));
    let (_, first_sign) = signs.filter_map(|sign| Some((born(&sign)?, sign))).min()?;
    Some((kind, first_sign))
}

/// Whether `path` lies among compiled modules and is none, not even one that is being written.
pub(super) fn is_stray(path: &RawPath) -> bool {
    let mut endings = path.name().rsplit(|byte| *byte == b'.');
    path.parent().is_some_and(|folder| folder.name() == COMPILED)
        && endings.find(|ending| !ending.iter().all(u8::is_ascii_digit)) != Some(b"pyc")
}

/// When something was made, or last written where the file system does not say.
pub(super) fn born(path: &RawPath) -> Option<SystemTime> {
    birth(path.as_path()).or_else(|| path.as_path().symlink_metadata().ok()?.modified().ok())
}

/// A digest that changes whenever the dependencies in `folder` do. No file is read.
pub(super) fn fingerprint(folder: &RawPath) -> Digest {
    let entries = walkdir::WalkDir::new(folder.as_path()).sort_by_file_name().into_iter();
    // Merely to import a module can compile it.
    let entries = entries.filter_entry(|entry| {
        let name = entry.file_name().as_bytes();
        name != COMPILED && !(entry.depth() == 1 && BUILD_CACHES.contains(&name))
    });
    let mut hasher = blake3::Hasher::new();
    for entry in entries.flatten() {
        hasher.update(entry.path().as_os_str().as_bytes()).update(b"\0");
        if let Some(file) =
            (!entry.file_type().is_dir()).then(|| entry.path().symlink_metadata().ok()).flatten()
        {
            let (seconds, nanoseconds) = (file.mtime() as u64, file.mtime_nsec() as u64);
            for number in [file.ino(), file.len(), file.mode().into(), seconds, nanoseconds] {
                hasher.update(&number.to_le_bytes());
            }
        }
    }
    hasher.finalize().into()
}

/// The gap for dependencies in `folder` that changed with no copy.
pub(super) fn lost_dependencies(folder: &RawPath) -> Gap {
    let (installers, fallback): (&[_], _) = match folder.name() {
        b".tox" => (&[], "tox --recreate --notest"),
        b"site-packages" => (&PYTHON_INSTALLERS, "pip install -e ."),
        _ => (&NODE_INSTALLERS, "npm install"),
    };
    let found = folder
        .ancestors()
        .find_map(|above| installers.iter().find(|(file, _)| above.as_path().join(file).is_file()));
    let reinstall = found.map_or(fallback, |(_, command)| command).to_owned();
    Gap::Dependencies { folder: folder.clone(), reinstall }
}
