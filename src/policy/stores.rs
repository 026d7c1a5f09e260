//! The shared stores: packages, browsers and models that a project refers to by path, or that are
//! too large to fetch twice. The person's own programs run what is in them, so a command can only
//! add entries, and keep the locks and indexes.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use super::pattern::{is_listed, names};
use super::{Policy, inside};

/// A store's place, where an entry can be added, and what its tool keeps rewriting. The last two
/// are lists of patterns, in which `**` is any folders but an unpacked package (`name@version`).
type Row = (&'static str, &'static str, &'static str);

#[rustfmt::skip]
const STORES: &[Row] = &[
    ("~/.cargo", "", ".package-cache .package-cache-mutate .global-cache*"),
    ("~/.cargo/registry", "cache/*/* src/*/*", "CACHEDIR.TAG index/**"),
    ("~/.cargo/git", "db/* checkouts/*/*", "CACHEDIR.TAG db/*/FETCH_HEAD db/*/objects/** db/*/refs/**"),
    ("~/go/pkg/mod", "**", "cache/lock cache/download/sumdb/** cache/**/*.lock cache/**/list cache/**/*.partial"),
    ("~/go/pkg/sumdb", "", "**"),
    ("~/.config/go/telemetry", "", "**"),
    ("~/.m2/repository", "**", "**/maven-metadata* **/_remote.repositories* **/*.lastUpdated* \
                                **/resolver-status.properties* .locks/**"),
    ("~/.m2/wrapper", "dists/*/*", ""),
    ("~/.gradle/caches/modules-2", "files-*/** metadata-* resources-*", ""),
    ("~/.gradle/wrapper", "dists/*/*", "dists/*/*/*.lck"),
    ("~/.gradle/jdks", "*", "*.lock"),
    ("~/.npm/_cacache", "content-v2/**", "index-v5/** tmp/** _lastverified"),
    ("~/.local/share/pnpm", "_tmp_*", ""),
    ("~/.local/share/pnpm/store", "*/files/** */projects/*", "*/index/** */index.db* */tmp/** */files/*/*-index.json"),
    ("~/.local/state/pnpm", "", "pnpm-state.json*"),
    ("~/.yarn/bin", "", ""),
    ("~/.yarn/berry", "cache/* index/**", "metadata/** telemetry.json cache/.gitignore"),
    ("~/.bun/install/cache", "* @*/* */*@@@* @*/*/*@@@*", "*.npm .tmp/**"),
    ("~/.cache/node/corepack", "*/*/*", ""),
    ("~/.cache/node-gyp", "*", ""),
    ("~/.cache/pypoetry/virtualenvs", "", "envs.toml"),
    ("~/.local/share/virtualenvs", "", ""),
    ("~/.local/share/uv/tools", "", ".lock .gitignore .tmp*"),
    ("~/.local/share/uv/credentials", "", "*.lock"),
    ("~/.config/matplotlib", "", ""),
    ("~/.bundle/cache", "", "compact_index/**"),
    ("~/.nuget/packages", "*/*", ""),
    // It has nothing but the named locks of .NET.
    ("/tmp/.dotnet", "", "shm/** lockfiles/**"),
    ("~/.hex", "", "cache.ets"),
    ("~/.hex/packages", "*/*", ""),
    // Its MCP server keeps browser profiles there too, with their logins.
    ("~/.cache/ms-playwright", "chromium* firefox* webkit* ffmpeg* android*", ".links/* __dirlock chromium*/DEPENDENCIES_VALIDATED \
        firefox*/DEPENDENCIES_VALIDATED webkit*/DEPENDENCIES_VALIDATED ffmpeg*/DEPENDENCIES_VALIDATED"),
    ("~/.cache/Cypress", "*", "*/binary_state.json"),
    ("~/.cache/puppeteer", "*/*", ""),
    ("~/.cache/huggingface/hub", "*/blobs/* */snapshots/**", ".locks/** */refs/** */.no_exist/** version*"),
    ("~/.cache/torch/hub", "checkpoints/* *_*", ""),
    ("~/.pyenv/shims", "", ".pyenv-shim .pyenv-source-shim"),
    ("~/.rbenv/shims", "", ".rbenv-shim"),
];

/// Logs and other records that their tools try to keep, and do without.
const DONE_WITHOUT: [&str; 8] = [
    // A runner such as Turborepo drops the variable that moves these.
    "~/.npm/_logs",
    "~/.npm/_update-notifier-last-checked",
    "~/.dotnet/metadata",
    // Gradle first tries to open even its read-only cache for writing.
    "~/.gradle/caches/modules-2",
    "~/.pki",
    "~/.local/share/pki",
    "~/.config/nextjs-nodejs",
    "~/.wget-hsts",
];

/// A store on this machine.
#[derive(Debug)]
pub(crate) struct Store {
    /// Its usual place, which starts with `~/` or `/`.
    pub usual: &'static str,
    /// Where it is, resolved. It need not exist.
    pub folder: PathBuf,
    entries: &'static str,
    upkeep: &'static str,
}

/// What a path is to a store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum InStore {
    /// A lock or an index.
    Upkeep,
    /// An entry, or a folder for some.
    Entry,
    /// The store's own folder, or one above it.
    Above,
}

impl Store {
    fn role(&self, path: &Path) -> Option<InStore> {
        if inside(&self.folder, path).is_some() {
            return Some(InStore::Above);
        }
        let inner = inside(path, &self.folder)?;
        let names: Vec<_> = inner.iter().map(|name| name.to_str()).collect::<Option<_>>()?;
        let any = |list: &str, is_prefix_enough| {
            let patterns = list.split_whitespace().map(|it| Vec::from_iter(it.split('/')));
            patterns.into_iter().any(|parts| matches(&parts, &names, is_prefix_enough))
        };
        if any(self.upkeep, false) {
            Some(InStore::Upkeep)
        } else {
            any(self.entries, true).then_some(InStore::Entry)
        }
    }

    /// Whether `path` is, or lies in, something of the kinds that its tool keeps there.
    fn is_readable(&self, path: &Path) -> bool {
        let Some(inner) = inside(path, &self.folder) else { return false };
        // Such a folder has only a lock, among other things.
        if matches!(self.entries, "" | "_tmp_*") {
            return self.role(path) == Some(InStore::Upkeep);
        }
        let mut patterns = self.entries.split_whitespace().chain(self.upkeep.split_whitespace());
        let Some(top) = inner.iter().next().map(OsStr::to_string_lossy) else { return true };
        patterns.any(|it| it.split('/').next().is_some_and(|it| matches(&[it], &[&top], true)))
    }
}

fn matches(parts: &[&str], names: &[&str], is_prefix_enough: bool) -> bool {
    match (parts, names) {
        ([], _) => names.is_empty(),
        (["**"], [] | [_]) => true,
        (_, []) => is_prefix_enough,
        (["**", rest @ ..], [name, others @ ..]) => {
            matches(rest, names, false)
                || name.rfind('@').is_none_or(|at| at == 0)
                    && matches(parts, others, is_prefix_enough)
        }
        ([part, rest @ ..], [name, others @ ..]) => {
            (*part == "*"
                || part == name
                || part.contains('*') && WildMatch::new(part).matches(name))
                && matches(rest, others, is_prefix_enough)
        }
    }
}

impl Policy {
    pub(crate) fn stores(&self) -> &[Store] {
        self.stores.get_or_init(|| {
            let store = |&(usual, entries, upkeep): &Row| {
                // Anybody can make a link in `/tmp`, so none is followed there.
                let folder = match usual.starts_with('/') {
                    true => usual.into(),
                    false => self.real(&self.place(usual))?,
                };
                let is_fit = !self.holds_home(&folder) && !self.forbidden.meets_own(&folder);
                is_fit.then_some(Store { usual, folder, entries, upkeep })
            };
            STORES.iter().filter_map(store).collect()
        })
    }

    /// What a resolved path is to the stores, if a command may make it there.
    pub(crate) fn role_in_store(&self, path: &Path) -> Option<InStore> {
        self.stores().iter().filter_map(|store| store.role(path)).min()
    }

    /// Whether the tool that uses a resolved path works as well when it is refused.
    pub(crate) fn is_done_without(&self, path: &Path) -> bool {
        // Python and Java write these wherever they can.
        let is_cache = |name: &OsStr| {
            name == "__pycache__" || name.as_encoded_bytes().starts_with(b"hsperfdata_")
        };
        path.iter().any(is_cache) || DONE_WITHOUT.iter().any(|it| path.starts_with(self.place(it)))
    }

    /// Whether a store's lock or index at `path` is of a kind that its tool keeps removing.
    pub(crate) fn is_short_lived(&self, path: &Path) -> bool {
        const NAMES: &str = "*lock* *tmp* *.lck *.part* *.lastUpdated* *-wal *-shm *-journal \
                             *-shim *.npm FETCH_HEAD";
        let inner = self.stores().iter().find_map(|store| path.strip_prefix(&store.folder).ok());
        self.disk.is_folder(path)
            || self.temporary_entry(path).is_some_and(|it| it.ends_with(".dotnet"))
            || inner.is_some_and(|it| names(it).any(|it| is_listed(&it, NAMES)))
    }

    /// Whether a store lies in `folder`.
    pub(crate) fn holds_store(&self, folder: &Path) -> bool {
        self.stores().iter().any(|store| store.folder.starts_with(folder))
    }

    /// Whether a resolved path is part of a store, and so open to reading.
    pub(crate) fn is_in_store(&self, path: &Path) -> bool {
        self.stores().iter().any(|store| store.is_readable(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_can_be_added_and_nothing_can_be_added_to_an_entry() {
        use InStore::{Above, Entry, Upkeep};
        let places = super::super::Places { home: "/nowhere/ada".into(), ..Default::default() };
        let policy = Policy::new(&Default::default(), places).unwrap();
        for (path, expected) in [
            (".cargo/registry/src/index.crates.io-1/itoa-1.0.0", Some(Entry)),
            (".cargo/registry/src/index.crates.io-1/itoa-1.0.0/build.rs", None),
            (".cargo/registry/src/index.crates.io-1/itoa-1.0.0/Cargo.lock", None),
            (".cargo/registry/index/index.crates.io-1/.cache/it/oa/itoa", Some(Upkeep)),
            (".cargo/.package-cache", Some(Upkeep)),
            (".cargo/config.toml", None),
            ("go/pkg/mod/example.org/lib@v1.0.0", Some(Entry)),
            ("go/pkg/mod/example.org/lib@v1.0.0/init.go", None),
            ("go/pkg/mod/cache/download/example.org/lib/@v/v1.0.0.lock", Some(Upkeep)),
            (".m2/repository/org/lib/1.0/lib-1.0.jar", Some(Entry)),
            (".npm/_npx/0123", None),
            (".local/share/pnpm/pnpm", None),
            (".local/share", Some(Above)),
            ("/tmp/.dotnet/shm/global/NuGet-Migrations", Some(Upkeep)),
            ("/tmp/.dotnet/other", None),
        ] {
            assert_eq!(policy.role_in_store(&policy.home.join(path)), expected, "{path}");
        }
    }
}
