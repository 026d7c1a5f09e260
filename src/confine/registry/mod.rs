//! Private registries. No token enters a command: whatever an installer can read, so can the code
//! that its settings and its packages load into it. The supervisor takes the installer's calls to a
//! registry, and after one card adds the token to those that only download (`exchange`).

mod exchange;
mod logins;
mod trust;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Mutex;

pub(super) use exchange::serve;
use logins::{ANY_PORT, Login, Search};
use trust::Trust;

use super::bounds::Bounds;
use super::effect::Effect;
use super::refusal::{Refusal, WayOut};
use crate::approval::EffectClass;
use crate::text::{STAND_IN, without_logins};

/// Most people who are logged in to one of these install only what is public. So the supervisor
/// stays out of those calls, unless there is an allowance.
const PUBLIC_REGISTRIES: [&str; 2] = ["registry.npmjs.org:443", "registry.yarnpkg.com:443"];

/// The logins that the supervisor may send for one command.
#[derive(Default)]
pub(super) struct Tokens {
    /// Each with its server, as [`server_name`] spells that.
    logins: Vec<(String, Login)>,
    trust: Option<Trust>,
    /// The servers that have asked for a login, and may have it.
    granted: Mutex<HashSet<String>>,
    /// What the command gets in place of the variables that hold them, and for trusting the supervisor.
    pub variables: BTreeMap<String, String>,
    /// The logins that it goes without.
    pub withheld: Vec<Refusal>,
}

impl std::fmt::Debug for Tokens {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.logins.iter().map(|(server, _)| server)).finish()
    }
}

/// `HOST:PORT`, with one name for loopback.
fn server_name(host: &str, port: u16) -> String {
    EffectClass::new(format!("net_connect:{host}:{port}")).with_one_host_name().scope().to_owned()
}

impl Tokens {
    /// Finds the logins of the command's installers, and lets it reach what they take.
    pub(super) fn find(bounds: &mut Bounds) -> Self {
        if bounds.extra_reach.registries.is_empty() {
            return Self::default();
        }
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let environment = std::env::vars_os().filter_map(text).collect();
        let mut folders: Vec<PathBuf> = std::env::current_dir()
            .into_iter()
            .chain(bounds.project.trees.first().cloned())
            .collect();
        folders.dedup();
        let home = bounds.policy.home().to_owned();
        let mut search = Search::new(&home, &folders, &environment);
        bounds
            .extra_reach
            .registries
            .iter()
            .flat_map(|name| name.parse())
            .for_each(|registry| search.find(registry));

        let mut tokens = Self::default();
        for name in search
            .variables
            .iter()
            .filter(|name| !environment.contains_key(*name) || bounds.withholds(name))
        {
            let address = environment.get(name).filter(|value| without_logins(value) != **value);
            tokens.variables.insert(
                name.clone(),
                address.map_or(STAND_IN.into(), |it| without_logins(it)).into_owned(),
            );
        }
        // Beside inline code or an unknown program, even the usual registries take a card.
        let mut servers =
            bounds.extra_reach.hosts.iter().filter_map(|server| server.rsplit_once(':'));
        let reaches_registries = servers
            .any(|(host, port)| port.parse().is_ok_and(|port| bounds.is_registry(host, port)));
        for mut login in search.logins {
            login.is_persons_registry &= reaches_registries;
            tokens.add(login, bounds);
        }
        tokens.prepare_tls(&search.authorities, bounds);
        tokens
    }

    fn add(&mut self, login: Login, bounds: &mut Bounds) {
        let host = login.address.host_str().unwrap_or_default();
        let reached = bounds.extra_reach.hosts.iter().filter_map(|server| server.rsplit_once(':'));
        let ports: Vec<u16> = match login.address.scheme() {
            ANY_PORT => reached
                .filter(|(name, _)| *name == host)
                .flat_map(|(_, port)| port.parse())
                .chain([443])
                .collect(),
            _ => Vec::from_iter(login.address.port_or_known_default()),
        };
        for port in ports {
            let effect = Effect::Token(server_name(host, port));
            if PUBLIC_REGISTRIES.contains(&&*server_name(host, port))
                && !bounds.allowed.contains(&effect.class())
            {
                self.withheld.push(Refusal::of_effect(
                    effect,
                    "only private packages need it",
                    WayOut::Allowance,
                ));
                continue;
            }
            bounds
                .extra_reach
                .hosts
                .extend(login.is_persons_registry.then(|| format!("{host}:{port}")));
            self.logins.push((server_name(host, port), login.clone()));
        }
    }

    fn prepare_tls(&mut self, authorities: &[PathBuf], bounds: &mut Bounds) {
        let over_tls = self.logins.iter().filter(|(_, login)| login.address.scheme() != "http");
        let hosts = over_tls.filter_map(|(_, login)| login.address.host_str());
        let hosts: Vec<_> = hosts.map(|host| host.trim_matches(['[', ']']).to_owned()).collect();
        if hosts.is_empty() {
            return;
        }
        match Trust::new(hosts, authorities) {
            Ok(trust) => {
                // Installers open the person's own files of authorities all the same.
                let persons = authorities.iter().filter_map(|file| file.canonicalize().ok());
                let persons = persons.filter(|file| trust::has_only_certificates(file));
                bounds.extra_reach.reads.extend(trust.files().into_iter().chain(persons));
                self.variables.extend(trust.variables());
                self.trust = Some(trust);
            }
            Err(cause) => {
                self.logins.retain(|(_, login)| login.address.scheme() == "http");
                let why = format!("myclaw cannot make a certificate for it: {cause}");
                self.withheld.push(Refusal::of_action(
                    "send a registry's token",
                    &why,
                    WayOut::Unconfined,
                ));
            }
        }
    }

    /// Whether the supervisor takes the command's connections to this server.
    pub(super) fn serves(&self, host: &str, port: u16) -> bool {
        self.logins.iter().any(|(server, _)| *server == server_name(host, port))
    }

    /// The login for a path on `server`: the first of those with the longest address that holds it.
    fn login_for(&self, server: &str, path: &str) -> Option<&Login> {
        let holds = |login: &&Login| {
            let below = path.strip_prefix(login.address.path().trim_end_matches('/'));
            below.is_some_and(|below| below.is_empty() || below.starts_with('/'))
        };
        let logins = self.logins.iter().filter(|(own, _)| own == server).map(|(_, login)| login);
        logins
            .filter(holds)
            .rev()
            .max_by_key(|login| login.address.path().trim_end_matches('/').len())
    }

    /// Removes the files that were made for the command.
    pub(super) fn clean_up(&self) {
        if let Some(trust) = &self.trust {
            // What is left holds no secret.
            let _ = std::fs::remove_dir_all(&trust.folder);
        }
    }
}
