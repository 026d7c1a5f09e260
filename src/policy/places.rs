//! The places on this machine that the policy needs to know.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::text::is_secret_variable;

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
}

impl super::Policy {
    /// The path in one of the agent's variables.
    pub(crate) fn variable(&self, name: &str) -> Option<&Path> {
        self.forbidden.places().agent.variables.get(name).map(PathBuf::as_path)
    }
}
