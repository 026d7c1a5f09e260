//! Tools' settings, and an agent host's own notes on the project.

use std::path::{Path, PathBuf};

use crate::git::Setting;
use crate::policy::pattern::is_listed;
use crate::policy::{Policy, Project};

/// Files and folders of settings.
const SETTINGS: &str = "\
    ~/.gitconfig ~/.config/git/config ~/.config/git/ignore ~/.config/git/attributes ~/.npmrc \
    ~/.yarnrc ~/.yarnrc.yml ~/.bunfig.toml ~/.config/pnpm/rc ~/.config/pnpm/config.yaml \
    ~/.config/husky ~/.config/pip/pip.conf ~/.pip/pip.conf ~/.pydistutils.cfg ~/.config/uv/uv.toml \
    ~/.config/uv/.python-version ~/.config/pypoetry/config.toml ~/.condarc ~/.mambarc \
    ~/.conda/environments.txt ~/.config/ruff ~/.config/black ~/.config/flake8 ~/.config/mypy \
    ~/.config/pycodestyle ~/.config/matplotlib ~/.cargo/config.toml ~/.cargo/config ~/.cargo/env \
    ~/.config/rustfmt ~/.config/nextest ~/.config/sccache ~/.config/ccache ~/.config/go/env \
    ~/.m2/settings.xml ~/.m2/toolchains.xml ~/.mavenrc ~/.gradle/gradle.properties \
    ~/.gradle/init.gradle ~/.gradle/init.d ~/.bundle/config ~/.gemrc ~/.irbrc ~/.rspec \
    ~/.config/composer/config.json ~/.nuget/NuGet/NuGet.Config ~/.config/mise ~/.local/state/mise \
    ~/.asdfrc ~/.profile ~/.bashrc ~/.bash_profile ~/.bash_aliases ~/.zshenv ~/.zshrc ~/.zprofile \
    ~/.inputrc ~/.editrc ~/.curlrc ~/.wgetrc ~/.ripgreprc ~/.config/fd ~/.psqlrc ~/.sqliterc \
    ~/.gdbinit ~/.config/fontconfig ~/.config/user-dirs.dirs ~/.mime.types \
    ~/.claude/shell-snapshots";

/// Variables that name a file of settings or of certificates.
const SETTINGS_VARIABLES: &str = "\
    GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM NPM_CONFIG_USERCONFIG npm_config_userconfig PIP_CONFIG_FILE \
    UV_CONFIG_FILE CONDARC RIPGREP_CONFIG_PATH BASH_ENV SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE \
    REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS PIP_CERT GIT_SSL_CAINFO CARGO_HTTP_CAINFO";

/// What tools look for in each folder above the project.
const SOUGHT_UPWARDS: &str = "\
    .editorconfig .gitignore .gitattributes .ignore .rgignore .fdignore .tool-versions .nvmrc \
    .*-version *-version rust-toolchain* mise.toml .mise.toml package.json pnpm-workspace.yaml \
    tsconfig.json jsconfig.json .npmrc .yarnrc* .prettier* .eslint* .babelrc* .browserslistrc \
    pyproject.toml setup.cfg tox.ini pytest.ini uv.toml ruff.toml .ruff.toml .flake8 .pylintrc \
    .isort.cfg Cargo.toml rustfmt.toml .rustfmt.toml clippy.toml .clippy.toml go.mod go.work \
    .clang-* .rubocop.yml .shellcheckrc CLAUDE.md AGENTS.md GEMINI.md";

/// Git's settings that name a file or a folder which it reads.
const NAMED_BY_GIT: &str = "\
    core.excludesfile core.attributesfile core.hookspath commit.template init.templatedir \
    mailmap.file gpg.ssh.allowedsignersfile http.sslcainfo";
const GIT_FILES_MAX: usize = 64;

/// What the hosts give every agent to read.
const HOSTS_NOTES: &str = "\
    ~/.claude/CLAUDE.md ~/.claude/plans ~/.claude/rules ~/.claude/skills ~/.claude/commands \
    ~/.claude/agents ~/.claude/plugins/cache ~/.claude/plugins/marketplaces ~/.agents/skills \
    ~/.codex/AGENTS.md ~/.codex/skills ~/.gemini/GEMINI.md ~/.gemini/skills \
    ~/.config/opencode/AGENTS.md ~/.config/opencode/skills";

/// Whether a file of the project is one in which an installer's token may be kept.
pub(super) fn may_hold_registry_token(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == ".npmrc" || name == ".pypirc")
}

/// Whether tools look for this name in each folder above the one that they run in.
pub(in crate::policy) fn is_sought_upwards(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    is_listed(&name, SOUGHT_UPWARDS)
        || is_listed(&name, "node_modules conftest.py .git .envrc .cargo .claude .mcp.json")
}

impl Policy {
    /// Whether a resolved path is a tool's settings.
    pub(super) fn is_settings(&self, path: &Path, project: &Project) -> bool {
        let is_above = |folder: &Path| project.trees.iter().any(|tree| tree.starts_with(folder));
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_of_cargo = path.ends_with(".cargo/config.toml") || path.ends_with(".cargo/config");
        let folder = path.ancestors().nth(1 + usize::from(is_of_cargo));
        (is_of_cargo || is_listed(&name, SOUGHT_UPWARDS)) && folder.is_some_and(is_above)
            || self.listed_settings().any(|place| path.starts_with(place))
            || self.linked_settings().iter().any(|place| path.starts_with(place))
    }

    fn listed_settings(&self) -> impl Iterator<Item = PathBuf> {
        let named = SETTINGS_VARIABLES.split(' ').filter_map(|name| self.variable(name));
        let named = named.filter(|path| !self.is_general(path)).map(Path::to_owned);
        SETTINGS.split(' ').map(|place| self.place(place)).chain(named)
    }

    /// Where those lead, as into a repository of dotfiles, and the files that git's name.
    fn linked_settings(&self) -> &[PathBuf] {
        self.open.linked_settings.get_or_init(|| {
            let places = self.listed_settings().chain(self.files_of_git());
            let places = places.filter(|place| self.disk.exists(place));
            places.filter_map(|place| self.real(&place)).filter(|it| !self.is_general(it)).collect()
        })
    }

    /// The files that the person's own git settings include or name. A repository's own do not
    /// count, since an agent can change those.
    fn files_of_git(&self) -> Vec<PathBuf> {
        let usual = ["~/.gitconfig", "~/.config/git/config"].map(|file| self.place(file));
        let mut files = Vec::from(usual);
        files.extend(self.variable("GIT_CONFIG_GLOBAL").map(Path::to_owned));
        let mut named = Vec::new();
        for next in 0..GIT_FILES_MAX {
            let Some(file) = files.get(next).cloned() else { break };
            let settings = self.disk.small_file(&file).and_then(|text| Setting::parse(&text));
            for setting in settings.into_iter().flatten() {
                let path = file.parent().and_then(|folder| setting.path(folder, &self.home));
                match setting.parts() {
                    ("include" | "includeif", _, "path") => files.extend(path),
                    // Git takes a relative one from the project.
                    _ if !setting.text().is_some_and(|text| text.starts_with(['/', '~'])) => {}
                    _ if is_listed(&setting.key, NAMED_BY_GIT) => named.extend(path),
                    _ => {}
                }
            }
        }
        [files, named].concat()
    }

    /// Whether a resolved path is among what a host keeps for an agent on this project.
    pub(super) fn is_notes(&self, path: &Path, project: &Project) -> bool {
        let holds = |place: PathBuf| path.starts_with(place);
        self.project_notes(project).into_iter().any(holds)
            || HOSTS_NOTES.split(' ').map(|place| self.place(place)).any(holds)
    }

    /// Whether a resolved path is among the notes that an agent writes on this project for its
    /// later sessions. They steer it no more than the project's own `CLAUDE.md` does.
    pub(in crate::policy) fn is_memory(&self, path: &Path, project: &Project) -> bool {
        let folders = self.claude_folders(&self.place("~/.claude/projects"), project);
        let memory = |folder: &PathBuf| Some(self.real(folder)?.join("memory"));
        folders.iter().filter_map(memory).any(|memory| path.starts_with(memory))
    }

    /// The folders in which the hosts keep their memory and their transcripts of this project.
    fn project_notes(&self, project: &Project) -> Vec<PathBuf> {
        let of_claude = self.claude_folders(&self.place("~/.claude/projects"), project);
        let of_gemini = project.trees.iter().filter_map(|tree| {
            let folder = self.place("~/.gemini/tmp").join(tree.file_name()?);
            let owner = self.disk.small_text(&folder.join(".project_root"))?;
            (Path::new(owner.trim()) == tree).then_some(folder)
        });
        of_claude.into_iter().chain(of_gemini).collect()
    }

    /// The entries of `parent` that Claude Code names after this project.
    pub(in crate::policy) fn claude_folders(
        &self,
        parent: &Path,
        project: &Project,
    ) -> Vec<PathBuf> {
        let started_in = self.variable("CLAUDE_PROJECT_DIR").filter(|it| project.contains(it));
        let folders = project.trees.iter().map(PathBuf::as_path).chain(started_in);
        let is_kept = |c: char| c.is_ascii_alphanumeric();
        folders.map(|it| parent.join(it.to_string_lossy().replace(|c| !is_kept(c), "-"))).collect()
    }
}
