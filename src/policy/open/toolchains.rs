//! Toolchains: what is on `PATH`, and the installation that it belongs to.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::platform::files::open_regular;
use crate::policy::extra_reach::add_new;
use crate::policy::pattern::is_listed;
use crate::policy::{Generated, Policy, Project, inside, is_hidden};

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
    pub(super) fn toolchain_of<'p>(
        &'p self,
        path: &'p Path,
        project: &Project,
    ) -> Option<&'p Path> {
        let holds = |top: &&PathBuf| {
            // With `~/code/bin` on `PATH`, the other projects in `~/code` are still closed.
            inside(path, top).is_some() && !project.trees.iter().any(|tree| tree.starts_with(top))
        };
        let found = self.toolchains().iter().find(holds);
        let found = found.or_else(|| self.linked_toolchains().iter().find(holds));
        // A conda environment serves a venv or a wrapper script wherever it lies.
        let is_of_conda = |part: &&Path| {
            let name = part.file_name().unwrap_or_default().to_string_lossy();
            (name == "bin" || is_listed(&name, PARTS))
                && self.disk.is_folder(&part.with_file_name("conda-meta"))
        };
        found.map(PathBuf::as_path).or_else(|| path.ancestors().skip(1).find(is_of_conda))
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

    /// What is open as a whole of a folder on `PATH`.
    fn programs_in(&self, folder: PathBuf) -> Vec<PathBuf> {
        match self.is_personal(&folder) {
            true => PARTS.split(' ').map(|name| folder.join(name)).collect(),
            false => vec![folder],
        }
    }

    /// Whether a folder on `PATH` may hold a person's own files, as `~/Downloads` or a repository
    /// of scripts does.
    fn is_personal(&self, folder: &Path) -> bool {
        !PROGRAM_FOLDERS.iter().any(|name| folder.ends_with(name))
            && !self.forbidden.is_system(folder)
            && !self.is_general(folder)
            && (!has_version(folder) && !folder.iter().any(is_hidden)
                || crate::git::is_work_tree(folder))
    }

    /// Whether `PATH` has such a folder. Landlock's rules cannot open just its programs.
    pub(crate) fn has_personal_folder_on_path(&self) -> bool {
        self.forbidden.path_dirs().iter().any(|it| self.is_personal(it) && self.disk.is_folder(it))
    }

    /// Whether a resolved path is a program directly in such a folder. A mode alone does not tell,
    /// since all files from a Windows disk are executable.
    pub(super) fn is_program_on_path(&self, path: &Path) -> bool {
        let is_program = || {
            let (mut file, mut start) = (open_regular(path).ok()?, [0; 4]);
            file.read_exact(&mut start).ok()?;
            let is_code = start.starts_with(b"#!") || start == *b"\x7fELF";
            Some(is_code && file.metadata().ok()?.mode() & 0o100 != 0)
        };
        path.parent().is_some_and(|it| self.is_on_path(it) && self.is_personal(it))
            && is_program() == Some(true)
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
        // People export secrets in an environment's `activate` and `postactivate`.
        path.file_name().is_some_and(|name| name.as_encoded_bytes().ends_with(b"activate"))
            || path.parent() == Some(top) && !PARTS.split(' ').any(|part| top.ends_with(part))
            || path.ancestors().take_while(|folder| *folder != top).any(is_of_settings)
    }
}

fn has_version(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
    name.windows(3).any(|it| it[0].is_ascii_digit() && it[1] == b'.' && it[2].is_ascii_digit())
}
