//! Folders that a tool fills and can fill again, which no copy of a project covers.

use std::sync::OnceLock;

use super::git;
use super::path::RawPath;

/// A folder with one of these names is generated.
const NAMES: [&[u8]; 3] = [b"node_modules", b".venv", b"__pycache__"];
/// A folder that holds one of these is generated.
pub(super) const MARKERS: [&[u8]; 2] = [b"CACHEDIR.TAG", b"pyvenv.cfg"];
/// `target` is a common name for source too, so below the top it takes one of these beside it.
const BUILD_FILES: [&[u8]; 3] = [b"Cargo.toml", b"pom.xml", b"build.sbt"];

/// Tells the generated folders of one project.
#[derive(Debug)]
pub(super) struct Generated {
    project: RawPath,
    /// The folders that hold files that git tracks, in order, each with its last slash.
    tracked: OnceLock<Vec<Vec<u8>>>,
}

impl Generated {
    pub fn in_project(project: RawPath) -> Self {
        Self { project, tracked: OnceLock::new() }
    }

    /// Whether `folder` is generated, by its name or by what `is_marked` finds in it. One that
    /// holds a file that git tracks never is.
    pub fn includes(&self, folder: &RawPath, is_marked: impl FnOnce() -> bool) -> bool {
        !self.project.is_within(folder)
            && git::part(folder).is_none()
            && folder.name() != b".git"
            && (self.has_name(folder) || is_marked())
            && !self.is_tracked(folder)
    }

    fn has_name(&self, folder: &RawPath) -> bool {
        let is_built = |above: RawPath| above == self.project || holds_any(&above, &BUILD_FILES);
        NAMES.contains(&folder.name())
            || folder.name() == b"target" && folder.parent().is_some_and(is_built)
    }

    fn is_tracked(&self, folder: &RawPath) -> bool {
        let Some(inner) = folder.relative_to(&self.project) else { return false };
        let tracked = self.tracked.get_or_init(|| {
            let index = self.project.join(b".git/index");
            let is_plain =
                |found: std::fs::Metadata| found.is_file() && found.len() <= git::index::BYTES_MAX;
            let bytes = index
                .as_path()
                .metadata()
                .is_ok_and(is_plain)
                .then(|| std::fs::read(index.as_path()));
            git::index::folders(&bytes.and_then(Result::ok).unwrap_or_default())
        });
        let start = [inner, b"/"].concat();
        let next = tracked.get(tracked.partition_point(|other| *other < start));
        next.is_some_and(|other| other.starts_with(&start))
    }
}

/// Whether `folder` holds a file that marks it as generated.
pub(super) fn is_marked(folder: &RawPath) -> bool {
    holds_any(folder, &MARKERS)
}

fn holds_any(folder: &RawPath, names: &[&[u8]]) -> bool {
    names.iter().any(|name| folder.join(name).as_path().is_file())
}
