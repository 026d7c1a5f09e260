//! A PostgreSQL and a Redis, each in a temporary folder and on a free port of loopback.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::support::{Running, run};

/// PostgreSQL does not run as root.
const NOBODY: u32 = 65534;

/// The folder of the newest PostgreSQL's programs.
pub fn postgres_programs() -> PathBuf {
    let found = glob::glob("/usr/lib/postgresql/*/bin/initdb").unwrap().flatten().max();
    found.expect("run `tests/databases/run --install`").with_file_name("")
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Writes `cert.pem` and `key.pem`.
fn write_certificate(folder: &Path) {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    fs::write(folder.join("cert.pem"), made.cert.pem()).unwrap();
    fs::write(folder.join("key.pem"), made.signing_key.serialize_pem()).unwrap();
    fs::set_permissions(folder.join("key.pem"), fs::Permissions::from_mode(0o600)).unwrap();
}

/// It offers TLS, and trusts every user but `careful`.
pub struct Postgres {
    server: Running,
    pub port: u16,
    pub folder: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let at = folder.path();
        write_certificate(at);
        fs::write(
            at.join("hba"),
            "host all careful all scram-sha-256\nhost all all all trust\nlocal all all trust\n",
        )
        .unwrap();
        let owner = nix::unistd::geteuid().is_root().then_some(NOBODY);
        for path in [at, &at.join("key.pem")] {
            chown(path, owner, owner).unwrap();
        }
        let program = |name: &str| {
            let mut command = Command::new(postgres_programs().join(name));
            command.env_clear().current_dir(at).args(["-D", "data"]);
            owner.map(|owner| command.uid(owner).gid(owner));
            command
        };
        run(program("initdb").args([
            "--no-sync",
            "--auth=trust",
            "--username=ada",
            "--encoding=UTF8",
        ]))
        .success();
        let settings = format!(
            "port={port} listen_addresses=localhost unix_socket_directories={at} fsync=off ssl=on \
             ssl_cert_file={at}/cert.pem ssl_key_file={at}/key.pem hba_file={at}/hba",
            at = at.display()
        );
        let server =
            Running::spawn(program("postgres").args(settings.split(' ').flat_map(|it| ["-c", it])));
        server.wait_for_stderr("ready to accept connections");
        Self { server, port, folder }
    }

    /// Runs `sql` with no myclaw, and gives what it prints.
    #[track_caller]
    pub fn sql(&self, database: &str, sql: &str) -> String {
        let mut psql = Command::new(postgres_programs().join("psql"));
        psql.env_clear().args(["-XAtq", "-U", "ada", "-d", database, "-c", sql]);
        psql.arg("-h").arg(self.folder.path()).args(["-p", &self.port.to_string()]);
        run(&mut psql).success().trim().to_owned()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.server.signal(Signal::SIGQUIT);
        self.server.finish();
    }
}

/// It listens at `port`, at `redis.sock` in its folder, and with TLS at `tls_port`.
pub struct Redis {
    _server: Running,
    pub port: u16,
    pub tls_port: u16,
    pub folder: TempDir,
}

impl Redis {
    pub fn start() -> Self {
        let (folder, port, tls_port) = (tempfile::tempdir().unwrap(), free_port(), free_port());
        write_certificate(folder.path());
        let settings = format!(
            "--bind 127.0.0.1 --port {port} --unixsocket redis.sock --tls-port {tls_port} \
             --tls-cert-file cert.pem --tls-key-file key.pem --tls-auth-clients no --save"
        );
        let mut command = Command::new("redis-server");
        let server = Running::spawn(command.current_dir(&folder).args(settings.split(' ')).arg(""));
        server.wait_for_stdout("Ready to accept connections");
        Self { _server: server, port, tls_port, folder }
    }

    /// Runs a command with no myclaw, and gives what it prints.
    #[track_caller]
    pub fn call(&self, words: &str) -> String {
        let mut cli = Command::new("redis-cli");
        run(cli.args(["-p", &self.port.to_string()]).args(words.split(' ')))
            .success()
            .trim()
            .to_owned()
    }
}
