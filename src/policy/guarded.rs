//! The names and places that are guarded, and why each is.

mod checkouts;
mod mentions;
mod moved;
mod obeyed;

use std::path::Path;
use std::sync::LazyLock;

pub(super) use moved::moved;
pub(super) use obeyed::Obeyed;

use super::build_files::leads_to_unconfined;
use super::pattern::{is_listed, names};
use crate::approval::Host;

/// Why a path is guarded, gravest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guard {
    /// myclaw's own folders and binary.
    Own,
    /// A credential store, or a file with a name like a credential's.
    Credential,
    /// An agent host's settings.
    AgentSettings,
    /// A start-up file of a shell or a tool.
    StartUp,
    /// An autostart or cron file.
    Autostart,
    /// Anything in a `.git`.
    Git,
    /// A `.env*`.
    Environment,
    /// A folder on `PATH`.
    Programs,
    /// A system folder.
    System,
    /// An entry of `forbidden_paths`.
    Listed,
    /// A file that something unconfined runs or obeys with no further step, such as the script of a
    /// host's hook.
    Obeyed,
    /// A file that something unconfined runs after a later step, such as a CI workflow after a push.
    RunLater,
}

impl Guard {
    /// The end of a sentence that starts with the path and "is".
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Own => "one of myclaw's own files",
            Self::Credential => "a credential file",
            Self::AgentSettings => "an agent host's settings",
            Self::StartUp => "a start-up file",
            Self::Autostart => "an autostart or cron file",
            Self::Git => "git's internals",
            Self::Environment => "an environment file",
            Self::Programs => "a folder on PATH",
            Self::System => "a system folder",
            Self::Listed => "listed in forbidden_paths",
            Self::Obeyed => "run or obeyed by something that is not confined",
            Self::RunLater => "run later by something that is not confined",
        }
    }

    /// Whether it is guarded for what it makes other programs do, and not as a secret or a place.
    pub fn is_obeyed(self) -> bool {
        use Guard::*;
        matches!(self, AgentSettings | StartUp | Autostart | Obeyed | RunLater)
    }
}

/// Places below the home folder. Those that start with a dot count in any other folder too.
#[rustfmt::skip]
const NAMED: &[(Guard, &[&str])] = &[
    (Guard::Own, &[".myclaw", ".config/myclaw", ".local/state/myclaw"]),
    (Guard::Credential, &[
        ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".oci", ".docker/config.json", ".netrc",
        ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".s3cfg", ".boto",
        ".vault-token", ".password-store", ".pki", ".mozilla", ".thunderbird", ".htpasswd",
        ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml",
        ".terraformrc", ".terraform.d/credentials.tfrc.json", ".cache/huggingface/token",
        ".config/gh", ".config/hub", ".config/glab-cli", ".config/gcloud", ".config/op",
        ".config/rclone", ".config/sops", ".config/doctl", ".config/git/credentials",
        ".config/github-copilot", ".config/containers/auth.json", ".config/google-chrome",
        ".config/chromium", ".config/BraveSoftware", ".local/share/keyrings", "Library/Keychains",
        ".bash_history", ".zsh_history", ".psql_history", ".mysql_history",
        ".claude.json.backup", ".claude/backups", ".claude/ide", ".codex/.credentials.json",
        ".codex/secrets", ".gemini/mcp-oauth-tokens.json", ".gemini/a2a-oauth-tokens.json",
        ".gemini/gemini-credentials.json", ".gemini/google_accounts.json",
        ".local/share/opencode/mcp-auth.json",
    ]),
    (Guard::AgentSettings, &[
        ".mcp.json", ".cursor/hooks.json", ".cursor/mcp.json",
        ".vscode/settings.json", ".vscode/tasks.json", ".vscode/mcp.json", ".config/opencode",
        ".cursor/environment.json", ".cursor/cli.json", ".agents/plugins", ".github/hooks",
        ".github/copilot", ".windsurf/hooks.json", ".roo/mcp.json", ".kiro/hooks", ".kiro/settings",
        ".continue/mcpServers", ".clinerules/hooks", ".aider.conf.yml", ".zed/settings.json",
    ]),
    (Guard::StartUp, &[
        ".profile", ".bashrc", ".bashrc.d", ".bash_profile", ".bash_login", ".bash_logout",
        ".bash_aliases", ".bash_completion", ".zshrc", ".zshenv", ".zprofile", ".zlogin",
        ".zlogout", ".oh-my-zsh", ".kshrc", ".cshrc", ".tcshrc", ".login", ".inputrc",
        ".config/fish", ".config/zsh", ".config/nushell", ".config/direnv", ".cargo/env",
        ".pam_environment", ".config/environment.d", ".tmux.conf", ".vimrc", ".config/nvim",
        ".curlrc", ".wgetrc", ".ripgreprc", ".gitconfig", ".config/git", ".direnv", ".direnvrc",
        ".local/share/direnv", ".config/mise", ".config/husky", ".huskyrc",
    ]),
    (Guard::Autostart, &[
        ".config/autostart", ".config/systemd", ".local/share/systemd", ".config/cron", ".crontab",
        ".xinitrc", ".xprofile", ".xsession", ".xsessionrc", "Library/LaunchAgents",
    ]),
    (Guard::Git, &[".git"]),
    (Guard::Programs, &["bin", ".local/bin", ".cargo/bin", "go/bin"]),
];

/// Folders among a host's settings where it keeps the agent's ordinary work.
const WORK_FOLDERS: &str = "worktrees plans projects todos tmp";
/// Folders in `.direnv` that hold installed packages, and nothing that direnv runs.
const DIRENV_PACKAGES: &str = "python-2* python-3* ruby-2* ruby-3*";

pub(super) const SYSTEM: &str = "etc usr boot bin sbin lib lib32 lib64 libx32 opt var dev proc sys run root \
                      snap nix efi System Library Applications private";
#[rustfmt::skip]
pub(super) const NOT_SYSTEM: &[&str] = &[
    "/var/tmp", "/var/folders", "/dev/shm", "/run/media", "/private/tmp", "/private/var/folders",
];
#[rustfmt::skip]
pub(super) const SYSTEM_SECRETS: &[&str] = &[
    "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private",
    "/run/secrets", "/var/run/secrets", "/run/credentials", "/dev/pts", "/dev/input",
];
pub(super) const SECRET_NAMES: &str = "*.pem *.key *.p12 *.pfx *.jks *.keystore *.kdbx *.ppk *.env *.tfstate \
                            id_rsa* id_dsa* id_ecdsa* id_ed25519* ssh_host_* credentials.json \
                            client_secret_* service-account.json secrets.json secrets.yaml \
                            secrets.yml secrets.toml .env .env.* .env-* .env_* .envrc";
pub(super) const NOT_SECRET_NAMES: &str = "*.pub *.example *.sample *.template *.dist cacert.pem";

pub(super) fn named() -> impl Iterator<Item = (Guard, &'static str)> {
    let of_host = |host: &Host| {
        let facts = host.facts();
        [(Guard::Credential, facts.credentials), (Guard::AgentSettings, facts.settings)]
    };
    let lists = NAMED.iter().copied().chain(Host::ALL.iter().flat_map(of_host));
    lists.flat_map(|(kind, names)| names.iter().map(move |name| (kind, *name)))
}

/// Those of them that count only in the home folder.
pub(super) static UNDOTTED: LazyLock<Vec<(Guard, &str)>> =
    LazyLock::new(|| named().filter(|(_, name)| !name.starts_with('.')).collect());

/// The files that can turn a host's hooks off.
pub(super) fn hook_files() -> impl Iterator<Item = &'static str> {
    Host::ALL.iter().flat_map(|host| host.facts().hook_files).copied()
}

/// Whether a guarded file has its place below `path`, as below `.github`. A symlink or a folder
/// that gets this name brings such a file along.
fn leads_to_guarded(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_start = |guarded: &str| {
        guarded.split_once('/').is_some_and(|(start, _)| start.eq_ignore_ascii_case(&name))
    };
    name.starts_with('.')
        && (leads_to_unconfined(&name) || named().any(|(_, guarded)| is_start(guarded)))
}

/// Whether `name` is that of a host's settings which lie in a project with no dot before them.
pub(super) fn is_undotted_settings(name: &str) -> bool {
    UNDOTTED.iter().any(|(kind, it)| *kind == Guard::AgentSettings && it.eq_ignore_ascii_case(name))
}

/// Whether `path` is named like an environment file that holds real values.
pub fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    is_listed(&name, "*.env .env.* .env-* .env_* .envrc") && !is_listed(&name, NOT_SECRET_NAMES)
}

pub(super) fn is_secret(kind: Guard) -> bool {
    matches!(kind, Guard::Own | Guard::Credential)
}

pub(super) fn is_work_folder(kind: Guard, below: &Path) -> bool {
    let folders = match kind {
        Guard::AgentSettings => WORK_FOLDERS,
        Guard::StartUp => DIRENV_PACKAGES,
        _ => return false,
    };
    names(below).next().is_some_and(|name| is_listed(&name, folders))
}

/// A quick test for walks: a path with no secret name and no dotted component is guarded only by
/// its fixed place.
pub(super) fn may_be_guarded(path: &Path, name: &str) -> bool {
    path.iter().rev().take(3).any(super::is_hidden)
        || is_listed(name, SECRET_NAMES)
        || is_undotted_settings(name)
}
