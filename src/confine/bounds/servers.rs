//! What becomes of a connection.

use std::path::Path;

use super::{Act, Bounds, NEVER, Ruling};
use crate::policy;

/// Sockets that the C library tries by itself, and does without.
const NAME_AND_LOG_SERVICES: [&str; 8] = [
    "/run/nscd",
    "/var/run/nscd",
    "/run/systemd/userdb",
    "/run/systemd/resolve",
    "/run/systemd/journal",
    "/run/avahi-daemon",
    "/var/lib/sss/pipes",
    "/dev/log",
];

/// The names of one host.
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

impl Bounds {
    pub(super) fn connect(&self, host: &str, port: u16) -> Ruling {
        let is_allowed = is_among(&self.extra_reach.hosts, host, port)
            || is_loopback(host) && self.announced.has_port(port);
        let is_never = |name| self.is_never(Act::Connect(name, port));
        match is_allowed {
            // The daemon would not know this host by its other name.
            _ if is_loopback(host) && !is_never(host) && LOOPBACK.into_iter().any(is_never) => {
                Ruling::Refuse(NEVER)
            }
            true => Ruling::Free,
            false if policy::is_telemetry(host) => Ruling::RefuseSilently,
            false => Ruling::Hold("a server outside the project"),
        }
    }

    pub(super) fn socket(&self, path: &Path) -> Ruling {
        match path {
            _ if self.is_own(path) => Ruling::Refuse("one of myclaw's own sockets"),
            _ if NAME_AND_LOG_SERVICES.iter().any(|at| path.starts_with(at)) => {
                Ruling::RefuseSilently
            }
            _ if self.announced.has_socket(path) => Ruling::Free,
            // Browsers and keyring libraries try these at every start, and do without.
            _ if path.ends_with("run/dbus/system_bus_socket")
                || path.starts_with("/run/user") && path.ends_with("bus") =>
            {
                Ruling::Refuse("a message bus, which starts programs outside")
            }
            _ => Ruling::Hold("not served by a confined command"),
        }
    }

    /// Whether a server only hands out packages, so that a connection to it changes nothing.
    pub(in crate::confine) fn is_registry(&self, host: &str, port: u16) -> bool {
        is_among(self.registries.get_or_init(|| self.policy.registry_hosts()), host, port)
    }
}

fn is_loopback(host: &str) -> bool {
    LOOPBACK.contains(&host)
}

/// Whether one of `servers`, each written `HOST:PORT`, is this one.
fn is_among(servers: &[String], host: &str, port: u16) -> bool {
    servers.iter().filter_map(|server| server.rsplit_once(':')).any(|(name, number)| {
        number.parse() == Ok(port)
            && (name.eq_ignore_ascii_case(host) || is_loopback(name) && is_loopback(host))
    })
}
