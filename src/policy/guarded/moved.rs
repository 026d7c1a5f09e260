//! The guarded places that a variable has moved.

use std::path::PathBuf;

use super::{Guard, hook_files, named};
use crate::policy::AgentPlaces;

/// Each variable stands for the home folder, for the names that begin like this.
const AS_HOME: &[(&str, &str)] =
    &[("CLAUDE_CONFIG_DIR", ".claude.json"), ("GEMINI_CLI_HOME", ".gemini"), ("ZDOTDIR", ".z")];

/// Variables that name more settings of a host, which can start programs.
pub(super) const HOST_FILES: &str = "OPENCODE_CONFIG OPENCODE_TUI_CONFIG \
    GEMINI_CLI_SYSTEM_SETTINGS_PATH GEMINI_CLI_SYSTEM_DEFAULTS_PATH";
/// Variables that name a script which each shell, or each command of a host, begins with.
pub(super) const SHELL_FILES: &str = "BASH_ENV ENV CLAUDE_ENV_FILE";

/// Variables whose value is itself the guarded file or folder.
const NAMING: &[(Guard, &str)] = &[
    (
        Guard::Credential,
        "KUBECONFIG AWS_SHARED_CREDENTIALS_FILE GOOGLE_APPLICATION_CREDENTIALS PGPASSFILE NETRC",
    ),
    (Guard::AgentSettings, HOST_FILES),
    (
        Guard::AgentSettings,
        "GEMINI_CLI_TRUSTED_FOLDERS_PATH CLAUDE_CODE_PLUGIN_CACHE_DIR CLAUDE_CODE_PLUGIN_SEED_DIR",
    ),
    (Guard::StartUp, SHELL_FILES),
    (
        Guard::StartUp,
        "GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GIT_TEMPLATE_DIR PYTHONSTARTUP RIPGREP_CONFIG_PATH \
         INPUTRC STARSHIP_CONFIG ZSH_CUSTOM MISE_GLOBAL_CONFIG_FILE MISE_CONFIG_DIR",
    ),
    (
        Guard::Obeyed,
        "GIT_EXEC_PATH GIT_SSH GIT_SSH_COMMAND GIT_ASKPASS SSH_ASKPASS SUDO_ASKPASS GIT_EDITOR \
         GIT_SEQUENCE_EDITOR GIT_PAGER GIT_EXTERNAL_DIFF GIT_PROXY_COMMAND EDITOR VISUAL PAGER \
         BROWSER LD_PRELOAD",
    ),
];

/// Where the agent's variables have put `name`, which usually lies in the home folder.
pub(super) fn places_of<'a>(
    agent: &'a AgentPlaces,
    name: &'a str,
) -> impl Iterator<Item = PathBuf> + 'a {
    let as_home = AS_HOME.iter().filter(move |(_, start)| name.starts_with(start));
    agent.moved(name).chain(
        as_home.filter_map(move |(variable, _)| Some(agent.variables.get(*variable)?.join(name))),
    )
}

/// The values of the variables in a list that is parted by spaces.
pub(super) fn values<'a>(
    agent: &'a AgentPlaces,
    variables: &'a str,
) -> impl Iterator<Item = PathBuf> + 'a {
    variables.split_whitespace().filter_map(|variable| agent.variables.get(variable).cloned())
}

/// Each guarded place that the agent's variables have moved or named.
pub(in crate::policy) fn moved(agent: &AgentPlaces) -> Vec<(Guard, PathBuf)> {
    let names = named().chain(hook_files().map(|name| (Guard::AgentSettings, name)));
    let moved = names.flat_map(|(kind, name)| places_of(agent, name).map(move |at| (kind, at)));
    let given =
        NAMING.iter().flat_map(|(kind, variables)| values(agent, variables).map(|at| (*kind, at)));
    moved.chain(given).collect()
}
