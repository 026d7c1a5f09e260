//! The one list of folders that tools fill: build output and installed dependencies.
//!
//! A name or a marker only says what a folder looks like. Whoever would leave its files without a
//! copy has to check more, as `undo` does.

use std::ffi::OsStr;
use std::path::Path;

use super::with_names;

/// What a tool keeps in a folder of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Generated {
    /// What the next build or run makes again.
    Output,
    /// Other people's code, which only an install brings back.
    Dependencies,
}

/// Whose files a folder may hold.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Holds {
    OnlyTheTools,
    /// The person's too: an `.env` in an environment's top folder, or one that a build copies.
    Anyones,
}

const NAMES: [(&str, Generated, Holds); 13] = [
    ("node_modules", Generated::Dependencies, Holds::OnlyTheTools),
    (".pnpm-store", Generated::Dependencies, Holds::OnlyTheTools),
    (".venv", Generated::Dependencies, Holds::Anyones),
    ("venv", Generated::Dependencies, Holds::Anyones),
    ("site-packages", Generated::Dependencies, Holds::OnlyTheTools),
    (".tox", Generated::Dependencies, Holds::Anyones),
    ("target", Generated::Output, Holds::OnlyTheTools),
    ("__pycache__", Generated::Output, Holds::OnlyTheTools),
    (".pytest_cache", Generated::Output, Holds::Anyones),
    (".ruff_cache", Generated::Output, Holds::Anyones),
    (".mypy_cache", Generated::Output, Holds::Anyones),
    (".next", Generated::Output, Holds::Anyones),
    (".gradle", Generated::Output, Holds::Anyones),
];

impl Generated {
    /// The files by which a tool marks a folder as its own. The first that is there decides: uv
    /// puts both into a virtual environment.
    pub(crate) const MARKERS: [(&str, Self); 2] =
        [("pyvenv.cfg", Self::Dependencies), ("CACHEDIR.TAG", Self::Output)];

    /// What a folder of this name usually holds.
    pub(crate) fn by_name(name: impl AsRef<OsStr>) -> Option<Self> {
        NAMES.iter().find(|(known, ..)| name.as_ref() == *known).map(|(_, kind, _)| *kind)
    }

    /// The outermost folder above `path` in which a guarded name means nothing.
    pub(super) fn only_the_tools_above(path: &Path) -> Option<&Path> {
        let is_the_tools = |(_, last): &(&Path, &OsStr)| {
            NAMES.iter().any(|(name, _, holds)| *holds == Holds::OnlyTheTools && last == name)
        };
        with_names(path).skip(1).filter(is_the_tools).last().map(|(folder, _)| folder)
    }

    /// The outermost folder above `path` that has such a name.
    pub fn outermost_above(path: &Path) -> Option<(&Path, Self)> {
        let folders = path.ancestors().skip(1);
        folders.filter_map(|folder| Some((folder, Self::by_name(folder.file_name()?)?))).last()
    }
}
