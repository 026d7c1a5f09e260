//! The variables that a command starts with.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::proxy;
use crate::approval::{Host, Reach};

/// Ways to the person's terminal, to myclaw, and round the proxy.
const DROPPED_VARIABLES: [&str; 4] = ["TMUX", "MYCLAW_SOCKET", "all_proxy", "ALL_PROXY"];

/// Update checks go to a package registry, which is no telemetry host, so they are turned off here.
const OPT_OUTS: [(&str, &str); 5] = [
    ("npm_config_update_notifier", "false"),
    ("NO_UPDATE_NOTIFIER", "1"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("CHECKPOINT_DISABLE", "1"),
    ("DO_NOT_TRACK", "1"),
];

/// The command's variables.
pub(super) fn variables(reach: Reach) -> BTreeMap<OsString, OsString> {
    let is_dropped = |name: &str| {
        let of_hosts = Host::ALL.iter().flat_map(|host| host.facts().secret_variables);
        DROPPED_VARIABLES.iter().chain(of_hosts).any(|entry| match entry.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == *entry,
        })
    };
    let opt_outs = OPT_OUTS.into_iter().map(|(name, value)| (name.into(), value.into()));
    let own = std::env::vars_os().filter(|(name, _)| !name.to_str().is_some_and(is_dropped));
    let proxy = proxy::variables().map(|(name, value)| (name.into(), value.into()));
    // `git status` would try to refresh its index.
    let git = (reach == Reach::ReadOnly).then(|| ("GIT_OPTIONAL_LOCKS".into(), "0".into()));
    // Of two with one name, the later one counts.
    opt_outs.chain(own).chain(proxy).chain(git).collect()
}
