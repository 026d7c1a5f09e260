//! The variables that a command starts with. It gets none that looks like a secret, unless its card
//! or an allowance names that.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::bounds::Bounds;
use super::proxy;
use super::refusal::{Refusal, Refused, WayOut};
use crate::approval::{EffectClass, Host, Reach};

/// Ways to the person's terminal, to myclaw, and to the person's own compile server.
const DROPPED_VARIABLES: [&str; 3] = ["TMUX", "MYCLAW_SOCKET", "SCCACHE_SERVER_UDS"];

/// Update checks go to a package registry, which is no telemetry host, so they are turned off here.
const OPT_OUTS: [(&str, &str); 6] = [
    // Cargo would clear old entries out of the shared store.
    ("CARGO_CACHE_AUTO_CLEAN_FREQUENCY", "never"),
    ("npm_config_update_notifier", "false"),
    ("NO_UPDATE_NOTIFIER", "1"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("CHECKPOINT_DISABLE", "1"),
    ("DO_NOT_TRACK", "1"),
];

impl Bounds {
    /// Whether the command has to do without this variable.
    pub(super) fn withholds(&self, name: &str) -> bool {
        self.policy.withholds(name)
            && !self.allowed.contains(&EffectClass::new(format!("env_read:{name}")))
    }
}

fn is_dropped(name: &str) -> bool {
    let of_hosts = Host::ALL.iter().flat_map(|host| host.facts().own_variables);
    DROPPED_VARIABLES.iter().chain(of_hosts).any(|entry| match entry.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == *entry,
    })
}

/// The command's variables.
pub(super) fn variables(bounds: &Bounds) -> BTreeMap<OsString, OsString> {
    let opt_outs = OPT_OUTS.into_iter().map(|(name, value)| (name.into(), value.into()));
    let own = std::env::vars_os().filter_map(|(name, value)| match &*name.to_string_lossy() {
        text if is_dropped(text) => None,
        text if !bounds.withholds(text) => Some((name.clone(), value)),
        // Git counts these, and does not start if one is missing.
        text => text.starts_with("GIT_CONFIG_VALUE_").then(|| (name.clone(), OsString::new())),
    });
    let of_registries =
        bounds.tokens.variables.iter().map(|(name, value)| (name.into(), value.into()));
    let proxy = proxy::variables().map(|(name, value)| (name.into(), value.into()));
    // `git status` would try to refresh its index.
    let git = (bounds.reach == Reach::ReadOnly).then(|| ("GIT_OPTIONAL_LOCKS".into(), "0".into()));
    // Of two with one name, the later one counts.
    opt_outs
        .chain(own)
        .chain(of_registries)
        .chain(proxy)
        .chain(git)
        .chain(own_servers(bounds))
        .collect()
}

/// Keeps the servers that tools start by themselves apart from the person's, so that neither
/// side's tools find the other's. Most others are found through a cache or the runtime folder.
fn own_servers(bounds: &Bounds) -> Vec<(OsString, OsString)> {
    /// Below those that the kernel gives out.
    const PORTS: std::ops::Range<u32> = 20_000..30_000;
    let Some(scratch) = bounds.policy.scratch() else { return Vec::new() };
    let hash = crc32fast::hash(scratch.temporary.as_os_str().as_encoded_bytes());
    let port = PORTS.start + hash % (PORTS.end - PORTS.start);
    vec![
        ("SCCACHE_SERVER_PORT".into(), port.to_string().into()),
        // The compiler's server and the build nodes of .NET.
        ("SharedCompilationId".into(), format!("myclaw-{hash:x}").into()),
        ("MSBUILDNODEHANDSHAKESALT".into(), format!("myclaw-{hash:x}").into()),
        ("PM2_HOME".into(), scratch.temporary.join("run/pm2").into()),
        ("TMUX_TMPDIR".into(), scratch.temporary.join("run").into()),
    ]
}

/// The secrets that the command starts without, to be told if it fails.
pub(super) fn withheld(bounds: &Bounds) -> Vec<Refusal> {
    // A command that only looks fails for other reasons, as `grep` does. If it names a variable,
    // it has had a card for that.
    if bounds.reach == Reach::ReadOnly {
        return Vec::new();
    }
    let is_replaced = |name: &str| {
        bounds.tokens.variables.contains_key(name) || proxy::variables().any(|(own, _)| own == name)
    };
    let names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    let names =
        names.filter(|name| bounds.withholds(name) && !is_dropped(name) && !is_replaced(name));
    let refusal = |name| Refusal {
        refused: Refused::Variable(name),
        why: "a command gets no variable that looks like a secret".to_owned(),
        way_out: WayOut::Allowance,
    };
    names.map(refusal).chain(bounds.tokens.withheld.iter().cloned()).collect()
}
