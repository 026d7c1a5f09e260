//! A server's URL, and how it is to be reached. Nothing here prints a URL, which can hold a
//! password.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use myclaw::ledger::files;
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

const FORM: &str = "that is not a server's URL: write postgres://ROLE@HOST[:PORT]/DATABASE, with \
                    @ and ? in a name or a password as %40 and %3F. It can end in options such \
                    as ?sslrootcert=FILE";

/// Where a server is, and as whom to log in.
pub(crate) struct Address {
    pub config: Config,
    /// The certificates to trust in place of the system's.
    root_file: Option<PathBuf>,
}

impl Address {
    /// Reads a URL as libpq does, except that TLS always checks the certificate and its name, and
    /// is left out only on this machine or with `sslmode=disable`.
    pub(crate) fn parse(url: &str) -> anyhow::Result<Self> {
        let (scheme, rest) = url.trim().split_once("://").context(FORM)?;
        let (base, query) = rest.split_once('?').unwrap_or((rest, ""));
        // With a stray `@`, part of a password could pass for a name, and be printed.
        ensure!(base.matches('@').count() <= 1 && !query.contains('@'), FORM);
        ensure!(["postgres", "postgresql"].contains(&&*scheme.to_lowercase()), FORM);
        let (mut mode, mut roots, mut others) = (None, None, Vec::new());
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value.to_lowercase()),
                Some(("sslrootcert", value)) => {
                    roots = Some(percent_decode_str(value).decode_utf8().ok().context(FORM)?);
                }
                _ => others.push(option),
            }
        }
        let plain_url = format!("postgres://{base}?{}", others.join("&"));
        let mut config: Config = plain_url.parse().ok().context(FORM)?;
        ensure!(!config.get_hosts().is_empty(), FORM);

        let is_local = config.get_hosts().iter().all(is_on_this_machine)
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        let is_socket = config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)))
            && config.get_hostaddrs().is_empty();
        let uses_tls = match mode.as_deref() {
            Some("disable") => false,
            None | Some("allow" | "prefer") => !is_local || roots.is_some() && !is_socket,
            Some("require" | "verify-ca" | "verify-full") => !is_socket,
            Some(_) => bail!("the URL's sslmode is unknown: write verify-full or disable"),
        };
        config.ssl_mode(if uses_tls { SslMode::Require } else { SslMode::Disable });
        if config.get_application_name().is_none() {
            config.application_name("myclaw-ledger");
        }
        let root_file = roots.filter(|name| name != "system").map(|name| match name.get(..2) {
            Some("~/") => myclaw::home::user_home().map(|home| home.join(&name[2..])),
            _ => Ok(PathBuf::from(&*name)),
        });
        Ok(Self { config, root_file: root_file.transpose()? })
    }

    /// Unless the URL has a password, takes that in `file` if there is one, else `PGPASSWORD`.
    pub(crate) fn with_password(mut self, file: Option<&Path>) -> anyhow::Result<Self> {
        if self.config.get_password().is_none() {
            let saved = file.map(files::read_text).transpose()?.flatten();
            let saved = saved.map(|text| {
                text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default().to_owned()
            });
            if let Some(password) = saved.or_else(|| std::env::var("PGPASSWORD").ok()) {
                self.config.password(password);
            }
        }
        Ok(self)
    }

    pub(super) fn tls(&self) -> anyhow::Result<MakeRustlsConnect> {
        let mut roots = RootCertStore::empty();
        match &self.root_file {
            _ if self.config.get_ssl_mode() == SslMode::Disable => {}
            Some(path) => {
                let read = CertificateDer::pem_file_iter(path)
                    .and_then(Iterator::collect::<Result<Vec<_>, _>>)
                    .with_context(|| format!("cannot read sslrootcert, {}", path.display()))?;
                roots.add_parsable_certificates(read);
                ensure!(!roots.is_empty(), "{} holds no certificate in PEM", path.display());
            }
            None => {
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            }
        }
        #[expect(deprecated, reason = "ring is the provider that myclaw builds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}

fn is_on_this_machine(host: &Host) -> bool {
    match host {
        Host::Unix(_) => true,
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost")
                || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
    }
}

/// The first host and the database.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.config.get_hosts()[0] {
            Host::Tcp(name) => f.write_str(name)?,
            Host::Unix(folder) => folder.display().fmt(f)?,
        }
        if let Some(port) = self.config.get_ports().first().filter(|port| **port != 5432) {
            write!(f, ":{port}")?;
        }
        self.config.get_dbname().map_or(Ok(()), |name| write!(f, "/{name}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_left_out_only_on_this_machine_or_where_the_url_says_so() {
        for (rest, uses_tls) in [
            ("a@db.example/team", true),
            ("a@db.example/team?sslmode=prefer", true),
            ("a@localhost.example/team", true),
            ("a@localhost,db.example/team", true),
            ("a@localhost/team?hostaddr=192.0.2.1", true),
            ("a@localhost/team?host=db.example", true),
            ("a@localhost/team?sslmode=Verify-Full", true),
            ("a@localhost/team?sslrootcert=/ca.pem", true),
            ("a@db.example/team?sslmode=disable", false),
            ("a@LocalHost/team", false),
            ("a@127.0.0.2:5433/team", false),
            ("a@[::1]/team", false),
            ("a@/team?host=/run/postgresql&sslmode=require", false),
        ] {
            let address = Address::parse(&format!(" PostgreSQL://{rest}\r\n")).unwrap();
            assert_eq!(address.config.get_ssl_mode() == SslMode::Require, uses_tls, "{rest}");
        }
    }

    #[test]
    fn no_part_of_a_password_is_shown() {
        for url in [
            "postgres://ada:tiger@db/team",
            "postgres://db/team?password=tiger",
            "postgres://ada:ti@ger@db/team",
            "postgres://ada:ti?ger=@db/team",
            "postgres://ada:ti/ger@db/team",
            "postgres://ada:tiger/team",
            "postgres://db/team?password=ti&ger=1",
            "postgres://db/team?password=ti@ger",
            "host=db password=tiger",
        ] {
            let shown =
                Address::parse(url).map_or_else(|it| format!("{it:#}"), |it| it.to_string());
            assert!(shown == "db/team" || shown == FORM, "{url} gave {shown}");
        }
    }
}
