//! The way to the Bot API: its address, a proxy, and whose certificates count.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use reqwest::{Certificate, Client, NoProxy, Proxy};
use url::{Host, Position, Url};

use crate::config::TelegramConfig;

/// What a daemon that was started by hand, or by a unit that sets them, goes by.
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];

/// It has no `Debug`, since a proxy's address can hold a password.
#[derive(Clone, PartialEq)]
pub(super) struct Network {
    pub api_url: String,
    proxy: Option<Url>,
    ca_file: Option<PathBuf>,
}

impl Network {
    pub(super) fn of(config: &TelegramConfig) -> Self {
        let TelegramConfig { api_url, proxy, ca_file, .. } = config.clone();
        Self { api_url, proxy, ca_file }
    }

    /// The proxy, and the variable that names it if the configuration does not.
    fn proxy(&self) -> anyhow::Result<Option<(Url, Option<&'static str>)>> {
        if let Some(proxy) = &self.proxy {
            return Ok(Some((proxy.clone(), None)));
        }
        let is_set = |name| Some((name, std::env::var(name).ok().filter(|text| !text.is_empty())?));
        match PROXY_VARIABLES.into_iter().find_map(is_set) {
            Some((name, text)) if !self.is_plain_loopback() => {
                let url = TelegramConfig::parse_proxy(&text).map_err(anyhow::Error::msg);
                Ok(Some((url.context(name)?, Some(name))))
            }
            _ => Ok(None),
        }
    }

    /// A proxy would be shown the token, and would reach its own machine and not this one.
    fn is_plain_loopback(&self) -> bool {
        Url::parse(&self.api_url).is_ok_and(|url| match url.host() {
            _ if url.scheme() != "http" => false,
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        })
    }

    /// A client that trusts the system's roots, and `ca_file` besides. This reads the disk.
    pub(super) fn client(&self) -> anyhow::Result<Client> {
        // The token is in the path, and a redirect could carry it to another host.
        let mut builder = Client::builder().redirect(reqwest::redirect::Policy::none()).no_proxy();
        if let Some((url, variable)) = self.proxy()? {
            builder = builder.proxy(Proxy::all(url)?.no_proxy(variable.and(NoProxy::from_env())));
        }
        if let Some(path) = &self.ca_file {
            let roots = certificates(path)
                .with_context(|| format!("telegram.ca_file ({})", path.display()))?;
            builder =
                roots.into_iter().fold(builder, |builder, root| builder.add_root_certificate(root));
        }
        builder.build().context("the trusted certificates cannot be used")
    }

    /// Why a connection failed, with the proxy or certificate that it depended on.
    pub(super) fn explain(&self, cause: &str) -> String {
        match self.proxy().ok().flatten() {
            _ if cause.contains("UnknownIssuer") => "its certificate is from an issuer that this \
                 machine does not trust. If that is your company's, add it to the system's roots or \
                 name its PEM file as `ca_file` under [telegram] in config.toml"
                .to_owned(),
            _ if cause.contains("certificate") => cause.to_owned(),
            Some((url, variable)) => format!(
                "{cause}. Check the proxy {}://{}, which {} names",
                url.scheme(),
                &url[Position::BeforeHost..Position::AfterPort],
                variable.unwrap_or("telegram.proxy"),
            ),
            None => format!(
                "{cause}. If this network needs a proxy, set `proxy` under [telegram] in \
                 config.toml: the daemon does not get your shell's HTTPS_PROXY"
            ),
        }
    }
}

fn certificates(path: &Path) -> anyhow::Result<Vec<Certificate>> {
    let path = crate::policy::expand_home(path, &crate::home::user_home()?);
    let text = std::fs::read(path)?;
    let roots =
        Certificate::from_pem_bundle(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text))?;
    ensure!(!roots.is_empty(), "it has no BEGIN CERTIFICATE line: save the certificate as PEM");
    Ok(roots)
}
