//! The one list of folders that tools fill: build output, and installed dependencies.
//!
//! A name or a marker only says what a folder looks like. Whoever would leave its files without a
//! copy has to check more, as `undo` does.

use std::ffi::OsStr;
use std::path::Path;

/// What a tool keeps in a folder of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Generated {
    /// What the next build or run makes again.
    Output,
    /// Other people's code, which only an install brings back.
    Dependencies,
}

const NAMES: [(&str, Generated); 11] = [
    ("node_modules", Generated::Dependencies),
    (".pnpm-store", Generated::Dependencies),
    (".venv", Generated::Dependencies),
    ("venv", Generated::Dependencies),
    ("site-packages", Generated::Dependencies),
    (".tox", Generated::Dependencies),
    ("target", Generated::Output),
    ("__pycache__", Generated::Output),
    (".mypy_cache", Generated::Output),
    (".next", Generated::Output),
    (".gradle", Generated::Output),
];

impl Generated {
    /// The files by which a tool marks a folder as its own. The first that is there decides: uv
    /// puts both into a virtual environment.
    pub const MARKERS: [(&str, Self); 2] =
        [("pyvenv.cfg", Self::Dependencies), ("CACHEDIR.TAG", Self::Output)];

    /// What a folder of this name usually holds.
    pub fn by_name(name: impl AsRef<OsStr>) -> Option<Self> {
        NAMES.iter().find(|(known, _)| name.as_ref() == *known).map(|(_, kind)| *kind)
    }

    /// The outermost folder above `path` that has such a name.
    pub fn outermost_above(path: &Path) -> Option<(&Path, Self)> {
        let folders = path.ancestors().skip(1);
        folders.filter_map(|folder| Some((folder, Self::by_name(folder.file_name()?)?))).last()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outermost_folder_decides_and_a_file_is_not_its_own_folder() {
        let found = |path| Generated::outermost_above(Path::new(path));
        let environment = Some((Path::new("/p/.venv"), Generated::Dependencies));
        assert_eq!(found("/p/.venv/lib/site-packages/a/__pycache__/b.pyc"), environment);
        assert_eq!(found("/p/src/target"), None);
    }
}
