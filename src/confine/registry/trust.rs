//! TLS on both sides of the supervisor. The command trusts an authority that is made for it alone,
//! whose key never leaves the supervisor's memory. The registry is checked as the person's own
//! installer would check it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

/// The variables in which installers look for a file of authorities.
const BUNDLE_VARIABLES: [&str; 8] = [
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "DENO_CERT",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
    "CARGO_HTTP_CAINFO",
    "BUNDLE_SSL_CA_CERT",
];
const JAVA_VARIABLES: [&str; 2] = ["MAVEN_OPTS", "GRADLE_OPTS"];
const BUNDLE: &str = "authorities.pem";
const JAVA_STORE: &str = "authorities.jks";

pub(super) struct Trust {
    /// What the command is served with.
    pub as_server: Arc<ServerConfig>,
    /// What the registry is called with.
    pub as_client: Arc<ClientConfig>,
    /// It holds the certificates that the command trusts, and no secret.
    pub folder: PathBuf,
}

impl Trust {
    /// For a command that will call `hosts`. `files` hold further authorities of the person's.
    pub(super) fn new(hosts: Vec<String>, files: &[PathBuf]) -> io::Result<Self> {
        let named = BUNDLE_VARIABLES.iter().filter_map(std::env::var_os).map(PathBuf::from);
        let files = named.chain(files.iter().cloned()).flat_map(CertificateDer::pem_file_iter);
        let mut trusted = rustls_native_certs::load_native_certs().certs;
        trusted.extend(files.flatten().flatten());
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());

        let (authority, certificate, key) = issue(hosts).map_err(io::Error::other)?;
        #[expect(deprecated, reason = "ring is the provider that reqwest builds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let as_client = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions();
        let as_client = as_client
            .map_err(io::Error::other)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let as_server =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let as_server = as_server.and_then(|builder| {
            builder.with_no_client_auth().with_single_cert(vec![certificate], key)
        });
        let as_server = as_server.map_err(io::Error::other)?;

        trusted.push(authority);
        let folder = tempfile::Builder::new().prefix("myclaw-trust-").tempdir()?;
        write_bundle(&folder.path().join(BUNDLE), &trusted)?;
        std::fs::write(folder.path().join(JAVA_STORE), java_store(&trusted))?;
        Ok(Self {
            as_server: as_server.into(),
            as_client: as_client.into(),
            folder: folder.keep().canonicalize()?,
        })
    }

    /// Those that the command has to read.
    pub(super) fn files(&self) -> [PathBuf; 2] {
        [BUNDLE, JAVA_STORE].map(|name| self.folder.join(name))
    }

    /// The variables that make installers trust the supervisor.
    pub(super) fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let path = |name| self.folder.join(name).display().to_string();
        let java = JAVA_VARIABLES.map(|name| {
            let own = std::env::var(name).unwrap_or_default();
            (
                name.to_owned(),
                format!(
                    "{} -Djavax.net.ssl.trustStore={}",
                    crate::text::settings_without_secrets(&own),
                    path(JAVA_STORE)
                ),
            )
        });
        BUNDLE_VARIABLES.map(|name| (name.to_owned(), path(BUNDLE))).into_iter().chain(java)
    }
}

pub(super) fn has_only_certificates(file: &Path) -> bool {
    std::fs::read_to_string(file).is_ok_and(|text| {
        let mut labels = text.split("-----BEGIN ").skip(1).peekable();
        labels.peek().is_some() && labels.all(|rest| rest.starts_with("CERTIFICATE-----"))
    })
}

/// A new authority, its certificate for `hosts`, and the key to that.
fn issue(
    hosts: Vec<String>,
) -> Result<(CertificateDer<'static>, CertificateDer<'static>, PrivateKeyDer<'static>), rcgen::Error>
{
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "myclaw, for one command");
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let (mut server, key) = (CertificateParams::new(hosts)?, KeyPair::generate()?);
    server.use_authority_key_identifier_extension = true;
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let certificate = server.signed_by(&key, &authority)?.der().clone();
    Ok((authority.der().clone(), certificate, PrivateKeyDer::Pkcs8(key.serialize_der().into())))
}

fn write_bundle(path: &Path, certificates: &[CertificateDer]) -> io::Result<()> {
    let mut file = io::BufWriter::new(std::fs::File::create(path)?);
    for certificate in certificates {
        writeln!(file, "-----BEGIN CERTIFICATE-----")?;
        for line in certificate.chunks(48) {
            writeln!(file, "{}", base64::engine::general_purpose::STANDARD.encode(line))?;
        }
        writeln!(file, "-----END CERTIFICATE-----")?;
    }
    file.flush()
}

/// A store in the JKS format. Its closing digest is read only together with a password, and it has none.
fn java_store(certificates: &[CertificateDer]) -> Vec<u8> {
    const MAGIC_AND_VERSION: [u8; 8] = [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2];
    const TRUSTED_ENTRY: u32 = 2;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [&MAGIC_AND_VERSION[..], &(certificates.len() as u32).to_be_bytes()].concat();
    for (alias, certificate) in certificates.iter().enumerate() {
        store.extend(TRUSTED_ENTRY.to_be_bytes());
        store.extend(text(&alias.to_string()));
        store.extend(0_u64.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend(certificate.iter());
    }
    store
}
