//! Toolchains: what is on `PATH`, and the installation that it belongs to.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::DirEntry;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::policy::extra_reach::add_new;
use crate::policy::pattern::is_listed;
use crate::policy::{Generated, Policy, Project};

/// Where version managers keep what their programs on `PATH` only start, each with the variable
/// that moves it.
#[rustfmt::skip]
const INSTALLATIONS: &[(&str, &str)] = &[
    ("~/.rustup", "RUSTUP_HOME"), ("~/.nvm", "NVM_DIR"), ("~/.volta", "VOLTA_HOME"),
    ("~/.local/share/fnm", "FNM_DIR"), ("~/.pyenv", "PYENV_ROOT"), ("~/.rbenv", "RBENV_ROOT"),
    ("~/.local/share/uv/python", "UV_PYTHON_INSTALL_DIR"), ("~/.local/share/uv/tools", "UV_TOOL_DIR"),
    ("~/.local/share/pipx/venvs", ""), ("~/.local/share/pipx/shared", ""), ("~/.local/pipx", "PIPX_HOME"),
    ("~/.local/share/virtualenvs", "WORKON_HOME"), ("~/.virtualenvs", "VIRTUAL_ENV"),
    ("~/.cache/pypoetry/virtualenvs", "POETRY_VIRTUALENVS_PATH"),
    ("~/.local/share/mise", "MISE_DATA_DIR"), ("~/.asdf", "ASDF_DATA_DIR"), ("~/.sdkman", "SDKMAN_DIR"),
    ("~/.conda/envs", "CONDA_PREFIX"), ("~/micromamba", "MAMBA_ROOT_PREFIX"), ("~/.pixi", "PIXI_HOME"),
    ("~/sdk", "GOROOT"), ("~/.jdks", "JAVA_HOME"), ("~/Android/Sdk", "ANDROID_HOME"),
    ("~/.gem/ruby", "GEM_HOME"), ("~/.local/share/gem/ruby", ""), ("~/.dotnet/sdk", "DOTNET_ROOT"),
    ("~/.local/lib", ""), ("~/.local/libexec", ""), ("~/.local/include", ""),
    ("~/.local/share/fonts", ""), ("~/.fonts", ""), ("~/.terminfo", "TERMINFO"),
    // Claude Code has its own programs stand in for `rm`, `grep` and `find`.
    ("~/.claude/rm-guard", "CLAUDE_CODE_EXECPATH"),
];

/// The names that an installation gives to the folder of its programs.
const PROGRAM_FOLDERS: [&str; 4] = ["bin", "sbin", "shims", "condabin"];

/// What a folder with such a `bin` shares with its programs, whatever else it is.
const PARTS: &str = "lib lib32 lib64 libexec share include";

/// Beside those, one of these shows that the whole folder is an installation.
const SIGNS: &str = "pyvenv.cfg conda-meta VERSION release shims Cellar";

/// No more entries of a folder on `PATH` are looked at.
const PROGRAMS_MAX: usize = 2000;
const CERTIFICATES_BYTES_MAX: u64 = 4 << 20;

impl Policy {
    /// The installation in which a resolved path lies.
    pub(super) fn toolchain_of(&self, path: &Path, project: &Project) -> Option<&Path> {
        let holds = |top: &&PathBuf| {
            // With `~/code/bin` on `PATH`, the other projects in `~/code` are still closed.
            path.starts_with(top) && !project.trees.iter().any(|tree| tree.starts_with(top))
        };
        let found = self.toolchains().iter().find(holds);
        found.or_else(|| self.linked_toolchains().iter().find(holds)).map(PathBuf::as_path)
    }

    pub(super) fn toolchains(&self) -> &[PathBuf] {
        self.open.toolchains.get_or_init(|| {
            let usual = INSTALLATIONS.iter().map(|(usual, _)| self.place(usual));
            let moved = INSTALLATIONS.iter().filter_map(|(_, name)| self.variable(name));
            let listed = usual.chain(moved.map(Path::to_owned)).filter(|top| self.disk.exists(top));
            let listed = listed.filter_map(|top| self.real(&top));
            let on_path = self.forbidden.path_dirs().iter().filter_map(|folder| self.real(folder));
            let on_path = on_path
                .flat_map(|folder| [self.installation_around(&folder), self.programs_in(folder)]);
            let on_path = on_path.flatten();
            let mut tops = Vec::new();
            add_new(&mut tops, listed.chain(on_path).filter(|top| !self.is_general(top)));
            tops
        })
    }

    /// What is open of a folder on `PATH`. One that may hold a person's own files, as `~/Downloads`
    /// or a repository of scripts does, gives only its programs and what they share.
    fn programs_in(&self, folder: PathBuf) -> Vec<PathBuf> {
        let is_hidden = |name: &OsStr| name.as_encoded_bytes().starts_with(b".");
        let is_tools = PROGRAM_FOLDERS.iter().any(|name| folder.ends_with(name))
            || self.forbidden.is_system(&folder)
            || !crate::git::is_work_tree(&folder)
                && (has_version(&folder) || folder.iter().any(is_hidden));
        if is_tools || self.is_general(&folder) {
            return vec![folder];
        }
        let is_open = |entry: &DirEntry| {
            entry.metadata().is_ok_and(|it| match it.is_dir() {
                true => is_listed(&entry.file_name().to_string_lossy(), PARTS),
                false => it.is_file() && it.mode() & 0o100 != 0,
            })
        };
        let entries = self.disk.list(&folder).into_iter().flatten().take(PROGRAMS_MAX).flatten();
        entries.filter(is_open).map(|entry| entry.path()).collect()
    }

    /// Whether a file in the toolchain `top` is named like a key, and is neither a certificate nor
    /// something that came with a library.
    pub(super) fn is_persons_key(&self, path: &Path, top: &Path) -> bool {
        let is_of_library = |name: &OsStr| {
            is_listed(&name.to_string_lossy(), PARTS) || Generated::by_name(name).is_some()
        };
        let inner = top.parent().and_then(|above| path.strip_prefix(above).ok()).unwrap_or(path);
        let is_certificate = |bytes: Vec<u8>| {
            let text = String::from_utf8_lossy(&bytes);
            text.contains("BEGIN CERTIFICATE") && !text.contains("PRIVATE KEY")
        };
        self.is_credential(path)
            // Go has a `go.env`. Such settings are judged by what they hold.
            && !is_listed(&path.file_name().unwrap_or_default().to_string_lossy(), "*.env .npmrc")
            && !inner.iter().any(is_of_library)
            && !self.disk.file(path, CERTIFICATES_BYTES_MAX).is_some_and(is_certificate)
    }

    /// Where the links on `PATH` lead, as those of pipx and of `npm install -g` do. A link that an
    /// agent can make with no card leads only to what is open already.
    pub(super) fn linked_toolchains(&self) -> &[PathBuf] {
        self.open.linked_toolchains.get_or_init(|| {
            let folders =
                self.forbidden.path_dirs().iter().filter(|it| !self.forbidden.is_system(it));
            let entries = folders.filter_map(|folder| self.disk.list(folder));
            let entries = entries.flat_map(|entries| entries.take(PROGRAMS_MAX).flatten());
            let links = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_symlink()));
            let programs = links.filter_map(|link| self.real(&link.path()));
            let programs = programs.filter(|program| self.disk.is_file(program));
            let programs: Vec<_> = programs.collect();
            let folders = BTreeSet::from_iter(programs.iter().filter_map(|it| it.parent()));
            let mut tops = Vec::new();
            add_new(&mut tops, folders.iter().flat_map(|folder| self.installation_around(folder)));
            add_new(&mut tops, programs.iter().cloned().chain(self.installed_hooks()));
            tops
        })
    }

    /// Where pre-commit keeps the person's hooks.
    pub(crate) fn pre_commit_home(&self) -> PathBuf {
        let moved = self.variable("PRE_COMMIT_HOME").map(Path::to_owned);
        moved.unwrap_or_else(|| self.place("~/.cache/pre-commit"))
    }

    /// The hooks that it has installed. Beside them lie other projects' stashed changes.
    fn installed_hooks(&self) -> impl Iterator<Item = PathBuf> {
        let entries = self.real(&self.pre_commit_home()).and_then(|home| self.disk.list(&home));
        let entries = entries.into_iter().flatten().take(PROGRAMS_MAX).flatten();
        let hooks =
            entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"repo"));
        hooks.map(|entry| entry.path())
    }

    /// The folders of the installation that has its programs in `folder`. People keep a `bin` among
    /// their documents and dotfiles too, so all around it counts only if that looks installed.
    fn installation_around(&self, folder: &Path) -> Vec<PathBuf> {
        let packages = folder.ancestors().filter(|above| above.ends_with("node_modules")).last();
        let is_of_programs = PROGRAM_FOLDERS.iter().any(|name| folder.ends_with(name));
        let top = packages.or(folder.parent().filter(|_| is_of_programs));
        let Some(top) = top.filter(|top| !self.is_general(top)) else { return Vec::new() };
        let name = top.file_name().unwrap_or_default().to_string_lossy();
        // Version managers are clones too, but so are a person's other projects.
        if !name.starts_with('.') && crate::git::is_work_tree(top) {
            return Vec::new();
        }
        let present = |names: &'static str| {
            names.split(' ').map(|name| top.join(name)).filter(|it| self.disk.exists(it))
        };
        let parts: Vec<_> = present(PARTS).collect();
        match packages.is_some()
            || has_version(top)
            || !parts.is_empty() && present(SIGNS).next().is_some()
        {
            true => vec![top.to_owned()],
            false if parts.is_empty() => parts,
            false => [parts, vec![folder.to_owned()]].concat(),
        }
    }

    /// Whether a file in the toolchain `top` lies where tools keep their settings, and their tokens.
    pub(super) fn is_toolchains_settings(&self, path: &Path, top: &Path) -> bool {
        let is_of_settings = |folder: &Path| {
            ["etc", "conf", "conda-meta/state"].iter().any(|name| folder.ends_with(name))
                && folder.ancestors().skip(1).take(2).any(|it| self.disk.exists(&it.join("bin")))
        };
        path.parent() == Some(top) && !PARTS.split(' ').any(|part| top.ends_with(part))
            || path.ancestors().take_while(|folder| *folder != top).any(is_of_settings)
    }
}

fn has_version(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
    name.windows(3).any(|it| it[0].is_ascii_digit() && it[1] == b'.' && it[2].is_ascii_digit())
}
