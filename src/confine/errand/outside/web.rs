//! Forwarding git's smart HTTP, with the person's login and their `http.*` settings.
//!
//! The request is built anew here, and only an answer's status, type and body go back. So a command
//! reaches nothing but git's two services at the address that was granted, and sees no login.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use reqwest::header::{ACCEPT, CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, LOCATION};
use reqwest::{Certificate, Client, Identity, NoProxy, Proxy, Response, StatusCode};
use tokio::runtime::Runtime;
use url::{Position, Url};

use super::login::Login;
use super::{Outside, Terms};
use crate::confine::errand::{ADDRESS, LOGIN_FIELD, Service};
use crate::platform::lock;
use crate::policy::GitAddress;

const HEAD_BYTES_MAX: u64 = 64 << 10;
/// A request is kept whole, since it is sent again if the server asks for a login.
const BODY_BYTES_MAX: u64 = 2 << 30;
/// Redirects and tries at a login, together.
const TRIES_MAX: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Nothing watches an idle connection, so its closing would go unnoticed.
const IDLE_TIME_MAX: Duration = Duration::from_secs(2);

/// The repositories that have been asked, by their address.
pub(super) struct Sites {
    runtime: Runtime,
    known: Mutex<HashMap<String, Arc<Mutex<Option<Site>>>>>,
}

struct Site {
    /// Where the server has said that the repository is.
    url: Url,
    client: Client,
    /// The login that has worked.
    login: Option<Login>,
}

/// All that is taken from a command's request.
struct Request {
    service: Service,
    is_first: bool,
    speaks_version_2: bool,
    is_compressed: bool,
    /// What the address had before its `@`.
    login: String,
    body: bytes::Bytes,
}

impl Sites {
    pub(super) fn new() -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { runtime, known: Mutex::default() })
    }
}

impl Outside {
    /// Fails only before the answer has begun.
    pub(super) fn forward(
        &self,
        terms: &Terms,
        address: &str,
        service: Service,
        is_first: bool,
        mut stream: &TcpStream,
    ) -> anyhow::Result<()> {
        let shown = GitAddress::parse(address).context("this is no address of git's")?.to_string();
        let request = Request::read(stream, service, is_first)?;
        let slot = lock(&self.sites.known).entry(shown.clone()).or_default().clone();
        let mut slot = lock(&slot);
        let site = match &mut *slot {
            Some(site) => site,
            None => slot.insert(Site::new(terms, Url::parse(&shown)?)?),
        };
        let mut response = self.send(terms, site, &request)?;
        drop(slot);

        let mut head = format!("HTTP/1.1 {}\r\nConnection: close\r\n", response.status());
        if let Some(kind) = response.headers().get(CONTENT_TYPE) {
            head += &format!("Content-Type: {}\r\n", kind.to_str()?);
        }
        // Git asks the supervisor for another server's address, which gets a card of its own.
        if let Some(to) = redirect(&response) {
            let place = &to[Position::BeforeHost..];
            head += &format!("Location: http://{ADDRESS}/{}/{place}\r\n", to.scheme());
        }
        let mut sent = stream.write_all(format!("{head}\r\n").as_bytes());
        // Git's protocol shows where an answer was cut short.
        while sent.is_ok()
            && let Ok(Some(chunk)) = self.sites.runtime.block_on(response.chunk())
        {
            sent = stream.write_all(&chunk);
        }
        Ok(())
    }

    /// Follows redirects on the same server, and logs in if it asks for that.
    fn send(&self, terms: &Terms, site: &mut Site, request: &Request) -> anyhow::Result<Response> {
        let given = Login::in_address(&request.login);
        let mut login = given.clone().or_else(|| site.login.clone());
        let (mut is_new, mut has_asked) = (false, given.is_some());
        for _ in 0..TRIES_MAX {
            let sending = async {
                request.to(site, login.as_ref())?.send().await.map_err(anyhow::Error::from)
            };
            let response = self.sites.runtime.block_on(sending)?;
            let moved = redirect(&response).filter(|to| to.origin() == site.url.origin());
            if let Some(to) = moved.filter(|_| request.is_first) {
                let path = to.path().strip_suffix("/info/refs");
                site.url.set_path(path.with_context(|| format!("it redirects to {to}"))?);
            } else if response.status() != StatusCode::UNAUTHORIZED {
                if let Some(login) = login.filter(|_| is_new && response.status().is_success()) {
                    login.report(terms, true);
                    site.login = Some(login);
                }
                return Ok(response);
            } else if has_asked {
                login.inspect(|login| login.report(terms, false));
                bail!("{} refused the login: the person has to renew it", site.url);
            } else if let Some(found) = Login::in_netrc(&site.url).filter(|_| login.is_none()) {
                (login, is_new) = (Some(found), true);
            } else {
                let _loan = self.borrow_terminal()?;
                login = Some(Login::fill(terms, &site.url, &request.login)?);
                (is_new, has_asked) = (true, true);
            }
        }
        bail!("{} redirects too often", site.url)
    }
}

fn redirect(response: &Response) -> Option<Url> {
    let to = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(to.to_str().ok()?).ok()
}

impl Site {
    fn new(terms: &Terms, url: Url) -> anyhow::Result<Self> {
        let settings = terms.settings(&["--get-urlmatch", "http", url.as_str()])?;
        let setting = |variable: &str, key: &str| {
            std::env::var(variable).ok().or_else(|| settings.last(&[key]).map(str::to_owned))
        };
        let file = |variable, key| {
            let read = |path: String| {
                let path = crate::policy::expand_home(Path::new(&path), &crate::home::user_home()?);
                std::fs::read(path).with_context(|| format!("cannot read git's {key}"))
            };
            setting(variable, key).map(read).transpose()
        };
        let mut client = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("git/2 myclaw/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIME_MAX);
        if let Some(roots) = file("GIT_SSL_CAINFO", "http.sslcainfo")? {
            let roots = Certificate::from_pem_bundle(&roots)?.into_iter();
            client = roots.fold(client, |client, root| client.add_root_certificate(root));
        }
        if let Some(certificate) = file("GIT_SSL_CERT", "http.sslcert")? {
            let key = file("GIT_SSL_KEY", "http.sslkey")?.unwrap_or_default();
            client = client.identity(Identity::from_pem(&[certificate, key].join(&b'\n'))?);
        }
        let verifies = settings.last(&["http.sslverify"]).map(str::to_ascii_lowercase);
        let trusts_all = std::env::var_os("GIT_SSL_NO_VERIFY").is_some()
            || matches!(verifies.as_deref(), Some("false" | "no" | "off" | "0"));
        client = match settings.last(&["http.proxy"]) {
            Some("") => client.no_proxy(),
            Some(proxy) => client.proxy(Proxy::all(proxy)?.no_proxy(NoProxy::from_env())),
            None => client,
        };
        let mut fields = HeaderMap::new();
        for (name, value) in
            settings.all(&["http.extraheader"]).iter().filter_map(|field| field.split_once(':'))
        {
            fields.append(HeaderName::try_from(name)?, value.trim().parse()?);
        }
        let client = client.danger_accept_invalid_certs(trusts_all).default_headers(fields);
        Ok(Self { url, client: client.build()?, login: None })
    }
}

impl Request {
    /// Reads what follows the request line.
    fn read(stream: &TcpStream, service: Service, is_first: bool) -> anyhow::Result<Self> {
        let mut from = BufReader::new(stream);
        let mut fields = HashMap::new();
        for line in from.by_ref().take(HEAD_BYTES_MAX).lines() {
            let line = line?;
            let Some((name, value)) = line.split_once(':') else { break };
            fields.insert(name.to_ascii_lowercase(), value.trim().to_owned());
        }
        let field = |name| fields.get(name).map_or("", String::as_str);
        let mut body = Vec::new();
        let mut read_part = |from: &mut BufReader<&TcpStream>, length: u64| {
            let is_in_bounds = length.saturating_add(body.len() as u64) <= BODY_BYTES_MAX;
            ensure!(is_in_bounds, "at most 2 GiB can be pushed at once: push fewer commits");
            ensure!(from.take(length).read_to_end(&mut body)? as u64 == length, "it was cut short");
            Ok(())
        };
        if field("transfer-encoding") == "chunked" {
            while let length @ 1.. = chunk_length(&mut from)? {
                read_part(&mut from, length)?;
                from.read_exact(&mut [0; 2])?;
            }
        } else {
            read_part(&mut from, field("content-length").parse().unwrap_or(0))?;
        }
        Ok(Self {
            service,
            is_first,
            speaks_version_2: field("git-protocol") == "version=2",
            is_compressed: field("content-encoding") == "gzip",
            login: field(LOGIN_FIELD).to_owned(),
            body: body.into(),
        })
    }

    fn to(&self, site: &Site, login: Option<&Login>) -> anyhow::Result<reqwest::RequestBuilder> {
        let (base, program) = (site.url.as_str().trim_end_matches('/'), self.service.program());
        ensure!(self.service.operation().is_none(), "{base} has no {program}");
        let mut request = match self.is_first {
            true => site.client.get(format!("{base}/info/refs?service={program}")),
            false => (site.client.post(format!("{base}/{program}")).body(self.body.clone()))
                .header(CONTENT_TYPE, format!("application/x-{program}-request"))
                .header(ACCEPT, format!("application/x-{program}-result")),
        };
        if self.speaks_version_2 {
            request = request.header("Git-Protocol", "version=2");
        }
        if self.is_compressed {
            request = request.header(CONTENT_ENCODING, "gzip");
        }
        Ok(match login {
            Some(login) => request.basic_auth(&login.user, Some(&login.password)),
            None => request,
        })
    }
}

fn chunk_length(from: &mut impl BufRead) -> anyhow::Result<u64> {
    let mut line = String::new();
    from.take(HEAD_BYTES_MAX).read_line(&mut line)?;
    Ok(u64::from_str_radix(line.trim(), 16)?)
}
