//! The questions about a path that the executor asks as a confined command runs. None walks the disk.

use std::path::{Path, PathBuf};

use super::{Generated, Guard, Policy, Project, build_files, inside, pattern};

/// The system folders that people keep projects in.
const PROJECT_PLACES: &[&str] = &["/opt", "/var/www", "/usr/src", "/usr/local/src", "/root"];

impl Policy {
    /// Why a confined command's change to a resolved path is held, even inside its project. A name
    /// among the project's installed packages or build output means nothing.
    pub fn guard(&self, path: &Path, project: &Project) -> Option<Guard> {
        let in_tree = project.trees.iter().find_map(|tree| inside(path, tree));
        let guard = match in_tree.and_then(Generated::only_the_tools_above) {
            // What guards the folder itself, such as lying in `.git`, guards all that it holds.
            Some(folder) => {
                let depth = in_tree?.iter().count() - folder.iter().count();
                (self.forbidden.guard_of_folder(path.ancestors().nth(depth)?))
                    .or_else(|| self.forbidden.guard(path, false))
            }
            None => self.forbidden.guard(path, true),
        };
        let guard = guard.filter(|guard| match guard {
            _ if in_tree.is_none() => true,
            // Installers fill an active `.venv/bin`. That matters where it hides another program.
            Guard::Programs => self.hides_program(path, project),
            Guard::System => {
                let is_placed = |tree: &PathBuf| {
                    path.starts_with(tree)
                        && PROJECT_PLACES
                            .iter()
                            .any(|place| tree.starts_with(place) && tree != Path::new("/opt"))
                };
                !project.trees.iter().any(is_placed)
                    || self.forbidden.path_dirs().iter().any(|folder| path.starts_with(folder))
                    || build_files::guard_by_name(path).is_some()
            }
            _ => true,
        });
        match guard {
            None | Some(Guard::RunLater) => self.obeyed(path, project).or(guard),
            guard => guard,
        }
    }

    /// The same for a path out in scratch space, where a name means nothing but a setting does.
    pub(crate) fn guard_by_place(&self, path: &Path, project: &Project) -> Option<Guard> {
        self.forbidden.guard(path, false).or_else(|| self.obeyed(path, project))
    }

    pub(super) fn hides_program(&self, path: &Path, project: &Project) -> bool {
        let name = path.file_name().unwrap_or_default();
        let mut others = self.forbidden.path_dirs().iter().filter(|dir| !project.contains(dir));
        !pattern::is_listed(&name.to_string_lossy(), "python* pip pip3*")
            && others.any(|folder| self.disk.is_file(&folder.join(name)))
    }

    /// Whether `folder` is one of those on `PATH`.
    pub(crate) fn is_on_path(&self, folder: &Path) -> bool {
        self.forbidden.path_dirs().iter().any(|it| self.real(it).is_some_and(|it| it == folder))
    }

    /// Whether the never list has any entry.
    pub(crate) fn has_never_list(&self) -> bool {
        !self.never.is_empty()
    }

    /// Whether the never list refuses reading a resolved path.
    pub(super) fn never_reads(&self, path: &Path) -> bool {
        self.never.reads().any(|place| place.covers(path))
    }

    /// Whether a place that the never list keeps from being read is, holds or lies in `folder`.
    pub(super) fn never_reads_in(&self, folder: &Path) -> bool {
        self.never.reads().any(|place| place.covers(folder) || place.lies_in(folder))
    }

    /// Whether a resolved path lies in a credential store or among myclaw's files, which a
    /// confined command can never read.
    pub fn is_credential_store(&self, path: &Path) -> bool {
        self.forbidden.is_in_store(path)
    }

    /// The files and folders of that kind that exist, with the places that their links lead to.
    pub fn credential_stores(&self) -> Vec<PathBuf> {
        self.forbidden.stores()
    }
}
