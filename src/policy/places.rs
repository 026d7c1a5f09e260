//! The places on this machine that the policy needs to know.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::text::is_secret_variable;

/// Places below the home folder, each with a variable that moves it. The first that fits counts.
#[rustfmt::skip]
const MOVED: &[(&str, &str)] = &[
    (".cache/Cypress", "CYPRESS_CACHE_FOLDER"), (".cache/puppeteer", "PUPPETEER_CACHE_DIR"),
    (".cache/huggingface/hub", "HF_HUB_CACHE"), (".bun/install/cache", "BUN_INSTALL_CACHE_DIR"),
    (".cache/node/corepack", "COREPACK_HOME"),
    (".cargo", "CARGO_HOME"), ("go/pkg/mod", "GOMODCACHE"), ("go", "GOPATH"),
    (".gradle", "GRADLE_USER_HOME"), (".npm", "npm_config_cache"), (".npm", "NPM_CONFIG_CACHE"),
    (".local/share/pnpm", "PNPM_HOME"), (".bun", "BUN_INSTALL"), (".pyenv", "PYENV_ROOT"),
    (".rbenv", "RBENV_ROOT"), (".cache/huggingface", "HF_HOME"), (".cache/torch", "TORCH_HOME"),
    (".cache/ms-playwright", "PLAYWRIGHT_BROWSERS_PATH"), (".claude", "CLAUDE_CONFIG_DIR"),
    (".codex", "CODEX_HOME"), (".config/opencode", "OPENCODE_CONFIG_DIR"),
    (".config/direnv", "DIRENV_CONFIG"), (".docker", "DOCKER_CONFIG"), (".config/gh", "GH_CONFIG_DIR"),
    (".gnupg", "GNUPGHOME"), (".azure", "AZURE_CONFIG_DIR"), (".config/gcloud", "CLOUDSDK_CONFIG"),
    (".oh-my-zsh", "ZSH"), (".cache", "XDG_CACHE_HOME"), (".config", "XDG_CONFIG_HOME"),
    (".local/share", "XDG_DATA_HOME"), (".local/state", "XDG_STATE_HOME"),
];

/// Where the user, myclaw and the agent keep things.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Places {
    /// The user's home folder.
    pub home: PathBuf,
    /// myclaw's state folder.
    pub state: PathBuf,
    /// myclaw's own folders and binary.
    pub own: Vec<PathBuf>,
    /// What the agent's environment says.
    pub agent: AgentPlaces,
}

/// The places that an agent's environment names, which can differ from the daemon's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentPlaces {
    /// The folders on `PATH`.
    pub path_dirs: Vec<PathBuf>,
    /// Each variable whose value is an absolute path. Of a list of them, it has the first.
    pub variables: BTreeMap<String, PathBuf>,
    /// The names of the variables that look like secrets.
    #[serde(default)]
    pub secrets: BTreeSet<String>,
}

impl AgentPlaces {
    /// Those of this process.
    pub fn from_env() -> Self {
        let is_usable = |folder: &PathBuf| folder.is_absolute() && folder.to_str().is_some();
        let path = std::env::var_os("PATH").unwrap_or_default();
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            let first = std::env::split_paths(&value).next().filter(is_usable)?;
            Some((name.into_string().ok()?, first))
        });
        let path_dirs = std::env::split_paths(&path).filter(is_usable).collect();
        let secrets = std::env::vars_os().filter_map(|(name, value)| {
            let name = name.to_string_lossy();
            is_secret_variable(&name, &value.to_string_lossy()).then(|| name.into_owned())
        });
        Self { path_dirs, variables: variables.collect(), secrets: secrets.collect() }
    }

    /// Where these variables have put `inner`, which usually lies in the home folder.
    pub(super) fn moved<'a>(&'a self, inner: &'a str) -> impl Iterator<Item = PathBuf> + 'a {
        MOVED.iter().filter(move |(usual, _)| inner.starts_with(usual)).filter_map(
            move |(usual, name)| {
                let rest = Path::new(inner).strip_prefix(usual).ok()?;
                Some(self.variables.get(*name)?.iter().chain(rest).collect())
            },
        )
    }
}

impl super::Policy {
    /// The path in one of the agent's variables.
    pub(crate) fn variable(&self, name: &str) -> Option<&Path> {
        self.forbidden.places().agent.variables.get(name).map(PathBuf::as_path)
    }

    /// The agent's variables that hold a path.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (&str, &Path)> {
        let all = &self.forbidden.places().agent.variables;
        all.iter().map(|(name, path)| (name.as_str(), path.as_path()))
    }

    /// Where the agent's programs find what is usually at a path that starts with `~/`.
    pub(crate) fn place(&self, usual: &str) -> PathBuf {
        let inner = usual.trim_start_matches("~/");
        let moved = self.forbidden.places().agent.moved(inner).next();
        moved.unwrap_or_else(|| self.home.join(inner))
    }
}
