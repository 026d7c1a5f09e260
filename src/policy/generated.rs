//! The one list of folders that tools fill: build output, installed dependencies, and caches.
//!
//! A name or a marker only says what a folder looks like. Whoever would leave its files without a
//! copy has to check more, as `undo` does.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::Policy;
use super::pattern::is_listed;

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
        let is_the_tools = |folder: &&Path| {
            NAMES
                .iter()
                .any(|(name, _, holds)| *holds == Holds::OnlyTheTools && folder.ends_with(name))
        };
        path.ancestors().skip(1).filter(is_the_tools).last()
    }

    /// The outermost folder above `path` that has such a name.
    pub fn outermost_above(path: &Path) -> Option<(&Path, Self)> {
        let folders = path.ancestors().skip(1);
        folders.filter_map(|folder| Some((folder, Self::by_name(folder.file_name()?)?))).last()
    }
}

/// What a tool keeps for itself in scratch space.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ToolCache {
    /// What it makes or fetches again whenever that is missing.
    Disposable,
    /// Packages, browsers and models. New ones can stay, but an old one may be the only copy.
    Downloads,
}

const DISPOSABLE: &str = "\
    claude claude-* tmux-* pytest-of-* jest jest_* node node-compile-cache v8-compile-cache* tsx-* \
    node-gyp typescript yarn pnpm deno pip pip-* uv uv-*.lock pypoetry black matplotlib go-build* \
    gopls golangci-lint staticcheck hsperfdata_* coursier bazel ccache sccache zig composer \
    fontconfig mesa_shader_cache*";
const DOWNLOADS: &str = "ms-playwright Cypress puppeteer selenium prisma huggingface torch";

/// The logs, locks and indexes that package managers rewrite in their stores as they work.
const UPKEEP: &str = "\
    _logs _cacache _update-notifier* .package-cache* .global-cache* .cache tmp .tmp index list \
    *-index.json pnpm-state.json sumdb telemetry daemon native notifications maven-metadata* \
    _remote.repositories *.lastUpdated *.properties *.lock *.lck *.bin *.db *.db-* *.ets";

impl ToolCache {
    /// What a path in a package manager's store is. `inner` starts with the store's own name.
    pub(crate) fn in_store(inner: &Path) -> Self {
        let is_upkeep = inner.iter().any(|name| is_listed(&name.to_string_lossy(), UPKEEP));
        if is_upkeep { Self::Disposable } else { Self::Downloads }
    }

    /// What an entry at the top of one of [`Policy::shared_scratch_folders`] is, if it is a tool's.
    pub(crate) fn by_name(name: &OsStr) -> Option<Self> {
        let lists = [(DISPOSABLE, Self::Disposable), (DOWNLOADS, Self::Downloads)];
        let name = name.to_string_lossy();
        lists.into_iter().find(|(names, _)| is_listed(&name, names)).map(|(_, kind)| kind)
    }
}

impl Policy {
    /// The scratch folders that people keep things in too, resolved: the temporary ones, and the
    /// user's cache folder.
    pub(crate) fn shared_scratch_folders(&self) -> Vec<PathBuf> {
        let moved = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let caches = moved.into_iter().chain([self.home.join(".cache")]);
        let caches =
            caches.filter_map(|folder| Some(self.resolve(&folder, Path::new("")).ok()?.real));
        self.scratch_folders().iter().cloned().chain(caches).collect()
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
