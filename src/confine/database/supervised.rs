//! The guard as part of a supervisor: which connections it reads, and how it asks.

use std::collections::HashMap;
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use rustix::net::SocketType;
use rustix::net::sockopt::socket_type;

use super::relay::{self, Doorkeeper};
use super::{Danger, Gate, Loss, Memory};
use crate::confine::effect::Effect;
use crate::confine::network::Destination;
use crate::confine::refusal::{Refusal, WayOut};
use crate::confine::supervisor::{Handled, Shared, Supervisor};
use crate::platform::lock;

/// At these ports TLS is taken to be for the web, mail, names or a directory.
const TLS_PORTS: [&str; 7] = ["443", "8443", "465", "993", "995", "853", "636"];
/// How long a command that has ended waits for its last bytes to reach their servers.
const UPLOAD_WAIT: Duration = Duration::from_secs(3);

/// What the guard knows of one command.
#[derive(Default)]
pub(in crate::confine) struct Databases {
    servers: Mutex<HashMap<String, Arc<Server>>>,
    /// The connections on which the command may still be sending.
    uploads: Mutex<usize>,
    upload_ended: Condvar,
}

#[derive(Default)]
struct Server {
    memory: Mutex<Memory>,
    /// A connection to it has failed for want of encryption.
    needs_encryption: AtomicBool,
    /// How often the command has asked it to cancel a statement.
    cancels: AtomicUsize,
}

impl Databases {
    /// Lets what the command sent just before its end arrive, as it would with no relay.
    pub(in crate::confine) fn finish_uploads(&self) {
        drop(self.upload_ended.wait_timeout_while(lock(&self.uploads), UPLOAD_WAIT, |n| *n > 0));
    }
}

impl Supervisor {
    /// Connects `socket` to a server that is not the command's own, through the guard. `server` is
    /// `HOST:PORT`, or the path of a socket.
    pub(in crate::confine) fn join_guarded(
        &mut self,
        socket: OwnedFd,
        destination: Destination,
        server: String,
    ) -> Handled {
        if socket_type(&socket)? != SocketType::STREAM {
            return self.join(socket, destination);
        }
        // It counts from now, since the command can end before the relay has begun.
        let connection = Connection::new(self.shared(), server);
        self.relay(socket, destination, move |_, client, server| {
            relay::carry(&connection, &[], &client, &server);
        })
    }
}

impl Shared {
    /// Carries a connection that is made already, of which `early` has been read.
    pub(in crate::confine) fn carry_guarded(
        &self,
        name: String,
        early: &[u8],
        client: &TcpStream,
        server: &TcpStream,
    ) {
        let shared = self.lock().shared();
        relay::carry(&Connection::new(shared, name), early, client, server);
    }
}

struct Connection {
    shared: Arc<Shared>,
    name: String,
    server: Arc<Server>,
    is_uploading: AtomicBool,
}

impl Connection {
    fn new(shared: Arc<Shared>, name: String) -> Self {
        let server = lock(&shared.databases.servers).entry(name.clone()).or_default().clone();
        let connection = Self { shared, name, server, is_uploading: AtomicBool::new(false) };
        connection.set_uploading(true);
        connection
    }

    fn set_uploading(&self, is_uploading: bool) {
        if self.is_uploading.swap(is_uploading, Relaxed) != is_uploading {
            let mut uploads = lock(&self.shared.databases.uploads);
            *uploads = if is_uploading { *uploads + 1 } else { *uploads - 1 };
            self.shared.databases.upload_ended.notify_all();
        }
    }

    fn is_local(&self) -> bool {
        self.name.starts_with("localhost:") || self.name.starts_with(['/', '@'])
    }

    fn hold(&self, effect: &Effect, why: &'static str) -> Result<(), String> {
        // The end of the command does not wait for a person.
        self.set_uploading(false);
        let cancels = self.server.cancels.load(Relaxed);
        let is_cancelled = || self.server.cancels.load(Relaxed) != cancels;
        let answer = self.shared.decide(|supervisor| match is_cancelled() {
            true => {
                supervisor.withdraw(effect);
                Ok(())
            }
            false => supervisor.hold(effect.clone(), why),
        });
        self.set_uploading(true);
        if is_cancelled() {
            return Err(
                "myclaw did not let this reach the database, as it was cancelled".to_owned()
            );
        }
        answer.map_err(|_| {
            let supervisor = self.shared.lock();
            let reason = supervisor.denial_of(effect).unwrap_or("its daemon has stopped");
            format!("myclaw did not let this reach the database, as it is {why}: {reason}")
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.set_uploading(false);
    }
}

impl Gate for Connection {
    fn ask(&self, Loss { database, statement, danger }: Loss) -> Result<(), String> {
        let is_announced = {
            let announced = &self.shared.lock().bounds.announced;
            (self.is_local() || announced.has_host(&self.name))
                && announced.has_statements(&statement)
        };
        let database = format!("{}/{database}", self.name);
        let effect = Effect::Destroy { database, statement };
        if is_announced && !self.shared.lock().bounds.is_never_effect(&effect) {
            return Ok(());
        }
        let why = match danger {
            Danger::Destroys => "a statement that destroys data",
            Danger::Unreadable => "a statement that myclaw cannot read, which may destroy data",
            Danger::Beyond => "a statement that can reach beyond its database, and destroy data",
        };
        self.hold(&effect, why)
    }

    fn memory(&self) -> &Mutex<Memory> {
        &self.server.memory
    }

    fn note_hidden_script(&self) {
        let advice = "Client libraries then send its text. If it failed with NOSCRIPT, use EVAL.";
        let why = "myclaw has not seen the script";
        let way_out = WayOut::Advice(advice.to_owned());
        self.shared.lock().note(Refusal::of_action("run a Redis script by its hash", why, way_out));
    }
}

impl Doorkeeper for Connection {
    fn declines_encryption(&self) -> bool {
        let class = Effect::Unread(self.name.clone()).class();
        self.is_local()
            && !self.server.needs_encryption.load(Relaxed)
            && !asks_for_encryption()
            && !self.shared.lock().bounds.allowed.contains(&class)
    }

    fn note_declined(&self) {
        self.server.needs_encryption.store(true, Relaxed);
        let why = "myclaw declines TLS on this machine, so that it can hold what destroys data";
        let effect = Effect::Unread(self.name.clone());
        self.shared.lock().note(Refusal::of_effect(effect, why, WayOut::Allowance));
    }

    fn may_be_database(&self) -> bool {
        self.name.rsplit_once(':').is_none_or(|(_, port)| !TLS_PORTS.contains(&port))
    }

    fn ask_unread(&self, is_postgres: bool) -> Result<(), String> {
        let why = match is_postgres {
            true => "encrypted, so a statement that destroys data would get no card",
            false => "unreadable and may be for Redis, where a flush would then get no card",
        };
        self.hold(&Effect::Unread(self.name.clone()), why)
    }

    fn note_cancel(&self) {
        self.server.cancels.fetch_add(1, Relaxed);
        self.shared.wake_deciders();
    }

    fn note_upload_over(&self) {
        self.set_uploading(false);
    }
}

/// Whether the command's words or variables insist on TLS. Declining it could then only fail.
fn asks_for_encryption() -> bool {
    let variables = std::env::vars_os().map(|(name, value)| [name, value].join("=".as_ref()));
    std::env::args_os().chain(variables).any(|text| {
        let text = text.to_string_lossy().to_ascii_lowercase();
        text.contains("sslmode=require") || text.contains("sslmode=verify")
    })
}
