//! Finds which of a request's classes an allowance may cover. What is not listed here gets none.

use std::path::Path;

use super::{Inspection, masked_path};
use crate::approval::{Allowable, Change, Class, EffectClass, TargetPath};
use crate::policy::{self, Policy};

/// How databases name their sockets. Any other socket may give a shell, as Docker's does.
const DATABASE_SOCKETS: [&str; 9] = [
    ".s.PGSQL.*",
    "mysql.sock",
    "mysqld.sock",
    "mysqlx.sock",
    "mariadb.sock",
    "redis*.sock",
    "valkey*.sock",
    "mongodb-*.sock",
    "memcached.sock",
];

impl Inspection<'_> {
    /// Whether myclaw's own executor or hook stands behind it, or it only opens a batch. Allowances
    /// are not for a requester with an executor of its own.
    fn takes_allowances(&self) -> bool {
        let found = &self.request.found;
        !found.guest && (self.is_call || found.held_by.is_some() || found.opens_batch.is_some())
    }

    pub(super) fn find_allowable(&mut self) {
        let Some(project) = self.details.project.as_ref().filter(|_| self.takes_allowances())
        else {
            return;
        };
        let allowable =
            self.request.batch_classes().filter_map(|class| allowable(self.policy, class));
        self.request.found.allowable = allowable.collect();
        if !self.request.found.allowable.is_empty() {
            self.request.found.project = Some(masked_path(project).to_string_lossy().into_owned());
        }
    }

    /// Whether `target` is an `.env` that is read under a class of its own. That class keeps
    /// batches away, and leaves room for an allowance.
    pub(super) fn is_allowable_env_file(&self, target: &TargetPath) -> bool {
        let names_it = |class: &Class| {
            target.places().all(|path| class.key().place() == Some(path))
                && allowable(self.policy, class).is_some_and(|own| own.is_exclusive)
        };
        target.change == Change::Read
            && self.details.project.is_some()
            && self.takes_allowances()
            && self.request.classes().any(names_it)
    }
}

/// `class` with what its scope means: a place resolved, and one name for each server.
pub(super) fn resolve_class(policy: &Policy, class: &EffectClass, cwd: &Path) -> Class {
    let Class { name, resolved } = policy.resolve_class(class, cwd);
    let socket = (name.verb() == "socket_connect" && name.scope().starts_with(['/', '~']))
        .then(|| policy.resolve(name.scope().as_ref(), cwd).ok())
        .flatten()
        .map(|socket| EffectClass::new(format!("socket_connect:{}", socket.real.display())));
    let key = resolved.or(socket).unwrap_or_else(|| name.with_one_host_name());
    Class { resolved: (key != name).then_some(key), name }
}

fn allowable(policy: &Policy, class: &Class) -> Option<Allowable> {
    let (key, scope) = (class.key(), class.key().scope());
    let is_env_file =
        key.place().is_some_and(|place| policy::is_env_file(place) && !place.is_dir());
    let is_sensible = match key.verb() {
        "fs_read" => key.place().is_some_and(|place| may_be_read(policy, place, is_env_file)),
        "env_read" => !scope.contains(['=', '*', ' ']),
        "net_connect" | "registry_token" => is_server(scope),
        "db_unread" => {
            scope.starts_with("localhost:") && is_server(scope)
                || is_database_socket(scope.as_ref())
        }
        "socket_connect" => is_database_socket(scope.as_ref()),
        _ => key.destroys_data() && !scope.contains('*'),
    };
    (is_sensible && key.admits_allowance() && !policy.is_too_wide(class)).then(|| Allowable {
        class: class.clone(),
        is_exclusive: is_env_file || key.destroys_data(),
    })
}

fn may_be_read(policy: &Policy, place: &Path, is_env_file: bool) -> bool {
    place.is_absolute()
        && !["/proc", "/dev"].iter().any(|live| place.starts_with(live))
        && !policy.is_credential_store(place)
        && (is_env_file || !policy.is_credential(place))
        && !policy.credential_stores().iter().any(|store| store.starts_with(place))
}

fn is_server(scope: &str) -> bool {
    let is_host = |host: &str| !host.is_empty() && !host.contains(['*', '/', ' ']);
    scope.rsplit_once(':').is_some_and(|(host, port)| is_host(host) && port.parse::<u16>().is_ok())
}

fn is_database_socket(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.is_absolute()
        && DATABASE_SOCKETS.iter().any(|usual| wildmatch::WildMatch::new(usual).matches(&name))
}
