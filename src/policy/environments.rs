//! The virtual environments that Poetry and Pipenv keep for a project, outside it. They are its
//! installed dependencies all the same, so a command changes them as it would a `.venv`.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use sha2::{Digest, Sha256};

use super::{Policy, Project};

/// How far below the top of a tree a package is looked for, and among how many folders.
const DEPTH_MAX: usize = 2;
const FOLDERS_MAX: usize = 500;

/// The marks in the names of a project's environments. Each is a hash of a package's path.
#[derive(Debug)]
pub(crate) struct EnvironmentMarks(Vec<String>);

impl EnvironmentMarks {
    /// Whether the environment in this folder is the project's.
    pub(crate) fn are_on(&self, environment: &Path) -> bool {
        let name = environment.file_name().unwrap_or_default().to_string_lossy();
        self.0.iter().any(|mark| name.ends_with(mark) || name.contains(&format!("{mark}-")))
    }
}

fn mark_of(path: &Path) -> String {
    format!("-{}", URL_SAFE.encode(&Sha256::digest(path.as_os_str().as_encoded_bytes())[..6]))
}

impl Policy {
    /// The environment that a resolved path is, or lies in, whichever project it is for.
    pub(crate) fn environment_around<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let stores = self.stores().iter().filter(|store| store.usual.ends_with("/virtualenvs"));
        let mut holding = stores.filter(|store| path.starts_with(&store.folder));
        holding.find_map(|store| path.ancestors().find(|it| it.parent() == Some(&store.folder)))
    }

    pub(crate) fn environment_marks(&self, project: &Project) -> EnvironmentMarks {
        let (mut folders, mut level) = (project.trees.clone(), project.trees.clone());
        for _ in 0..DEPTH_MAX {
            let entries = level.iter().filter_map(|folder| self.disk.list(folder)).flatten();
            let below = entries.flatten().filter(|entry| {
                let name = entry.file_name();
                entry.file_type().is_ok_and(|kind| kind.is_dir())
                    && !super::is_hidden(&name)
                    && name != "node_modules"
            });
            level = below.map(|entry| entry.path()).take(FOLDERS_MAX).collect();
            folders.extend(level.iter().cloned());
        }
        let marks = |folder: &PathBuf| [mark_of(folder), mark_of(&folder.join("Pipfile"))];
        EnvironmentMarks(folders.iter().flat_map(marks).collect())
    }

    /// Where Poetry keeps environments, unless the person has chosen a place.
    pub(crate) fn poetrys_usual_place(&self) -> Option<PathBuf> {
        let settings = self.disk.small_text(&self.place("~/.config/pypoetry/config.toml"));
        let is_chosen = settings.is_some_and(|it| it.contains("path") || it.contains("cache-dir"))
            || self.variable("POETRY_VIRTUALENVS_PATH").is_some();
        (!is_chosen).then(|| self.place("~/.cache/pypoetry/virtualenvs"))
    }
}
