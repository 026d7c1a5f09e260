//! A PostgreSQL of the test's own, on a loopback port, which takes only TLS and passwords there.

#![allow(dead_code, reason = "the tests and the benchmark each use their own part")]

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::Signal;
use nix::unistd::{Uid, User};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use crate::support::{Finished, Running, Sandbox, eventually, run, send_signal};

/// The password of `owner`, who owns the database and can make roles, but is no superuser.
pub const OWNER_PASSWORD: &str = "made-up-owner-password";

pub struct Postgres {
    server: Option<Running>,
    pub port: u16,
    /// Where the administrator works. The passwords of the roles are in its project.
    pub office: Sandbox,
    folder: TempDir,
}

/// One of PostgreSQL's programs, from Debian's place for them or else the `PATH`.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let folders = versions.map(|version| version.path().join("bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = folders.chain(std::env::split_paths(&path));
    let found = folders.find(|folder| folder.join("initdb").is_file());
    found.expect("these tests need PostgreSQL: `apt-get install postgresql`").join(name)
}

/// PostgreSQL refuses to run as root.
fn server_user() -> Option<(u32, u32)> {
    let nobody = || User::from_name("nobody").unwrap().unwrap();
    Uid::effective().is_root().then(nobody).map(|user| (user.uid.as_raw(), user.gid.as_raw()))
}

pub fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "a made-up authority");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

impl Postgres {
    /// Starts a server with the empty database `team`, and these lines in its configuration.
    pub fn start(settings: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("myclaw-postgres").tempdir().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut postgres = Self { server: None, port, office: Sandbox::new(), folder };
        postgres.give_to_server(postgres.folder.path());
        let options = ["-D", "data", "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync"];
        run(postgres.as_server("initdb").args(options)).success();

        let (authority, key) = (authority(), KeyPair::generate().unwrap());
        let params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        postgres.office.write("ca.pem", authority.pem());
        let settings = format!(
            "listen_addresses = '127.0.0.1'\nport = {port}\nssl = on\n\
             unix_socket_directories = '{}'\ndynamic_shared_memory_type = mmap\n{settings}\n",
            postgres.folder.path().display()
        );
        for (name, text) in [
            ("server.crt", params.signed_by(&key, &authority).unwrap().pem()),
            ("server.key", key.serialize_pem()),
            ("pg_hba.conf", "local all all trust\nhostssl all all samehost scram-sha-256".into()),
            ("postgresql.conf", settings),
        ] {
            let path = postgres.folder.path().join("data").join(name);
            fs::write(&path, text).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
            postgres.give_to_server(&path);
        }
        postgres.resume();
        let owner = format!("create role owner login createrole password '{OWNER_PASSWORD}'");
        let steps = ["-d", "postgres", "-c", &owner, "-c", "create database team owner owner"];
        run(postgres.psql("postgres").args(steps)).success();
        postgres
    }

    fn give_to_server(&self, path: &Path) {
        if let Some((uid, gid)) = server_user() {
            chown(path, Some(uid), Some(gid)).unwrap();
        }
    }

    fn as_server(&self, name: &str) -> Command {
        let mut command = Command::new(program(name));
        command.env_clear().env("LC_ALL", "C").current_dir(self.folder.path());
        if let Some((uid, gid)) = server_user() {
            command.uid(uid).gid(gid);
        }
        command
    }

    /// Starts the server. It refuses to while a process of a killed one is still ending.
    pub fn resume(&mut self) {
        self.server = Some(eventually("PostgreSQL to start", || {
            let mut server = Running::spawn(self.as_server("postgres").args(["-D", "data"]));
            let is_ready = eventually("PostgreSQL to be ready, or to end", || {
                let is_ready = server.stderr().contains("ready to accept connections");
                (is_ready || !server.is_running()).then_some(is_ready)
            });
            is_ready.then_some(server)
        }));
    }

    /// Ends the server and each of its processes with SIGKILL.
    pub fn kill(&mut self) {
        let server = self.server.take().expect("it runs");
        server.signal(Signal::SIGSTOP);
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", server.pid()));
        for child in children.unwrap_or_default().split_whitespace() {
            send_signal(child.parse().unwrap(), Signal::SIGKILL);
        }
    }

    /// What the running server has logged.
    pub fn log(&self) -> String {
        self.server.as_ref().expect("it runs").stderr()
    }

    /// `psql` as `role`, on the socket, which takes no password.
    pub fn psql(&self, role: &str) -> Command {
        let mut command = self.office.program(program("psql"));
        command.args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-d", "team", "-U", role]);
        command.args(["-p", &self.port.to_string(), "-h"]).arg(self.folder.path());
        command
    }

    #[track_caller]
    pub fn sql_as(&self, role: &str, sql: &str) -> Finished {
        run(self.psql(role).args(["-c", sql]))
    }

    /// The answer to a statement of the superuser's.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.sql_as("postgres", sql).success().trim_end().to_owned()
    }

    pub fn url(&self, role: &str) -> String {
        let (port, roots) = (self.port, self.office.path("ca.pem"));
        format!("postgres://{role}@127.0.0.1:{port}/team?sslrootcert={}", roots.display())
    }

    pub fn socket_url(&self, role: &str) -> String {
        format!("postgres://{role}@/team?host={}&port={}", self.folder.path().display(), self.port)
    }

    /// `myclaw-ledger setup` with these options.
    #[track_caller]
    pub fn setup(&self, options: &[&str]) -> Finished {
        let mut command = self.office.myclaw_ledger(&["setup", &self.url("owner")]);
        run(command.args(options).env("PGPASSWORD", OWNER_PASSWORD))
    }

    pub fn password(&self, role: &str) -> String {
        self.office.read(format!("{role}.password")).unwrap().trim().to_owned()
    }

    /// Gives the home in `machine` the password of `role`.
    pub fn enrol(&self, machine: &Sandbox, role: &str) {
        myclaw::home::Home::at(&machine.state).create().unwrap();
        let file = self.office.path(format!("{role}.password"));
        fs::copy(file, machine.state.join("keys/ship-password")).unwrap();
    }

    /// A command with `--from`, as the role `auditor`.
    #[track_caller]
    pub fn read(&self, args: &[&str]) -> Finished {
        let mut command = self.office.myclaw_ledger(args);
        command.args(["--from", &self.url("auditor")]);
        run(command.env("PGPASSWORD", self.password("auditor")))
    }
}

impl Drop for Postgres {
    /// This signal ends it at once, and it still frees its shared memory.
    fn drop(&mut self) {
        if let Some(server) = &mut self.server {
            server.signal(Signal::SIGQUIT);
            eventually("PostgreSQL to end", || (!server.is_running()).then_some(()));
        }
    }
}
