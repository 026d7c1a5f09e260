//! The proxy through which a command reaches a host by name. It has no DNS of its own, so this is
//! how the supervisor learns the name to check.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Shutdown, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use base64::Engine;
use url::{Host, Position, Url};

use super::bounds::Act;
use super::supervisor::{Handled, Shared, Supervisor};

/// Where the command is told that the proxy is.
pub(super) const ADDRESS: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 0, 0, 77)), 3128);
const HEAD_BYTES_MAX: u64 = 64 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// The variables that send programs here.
pub(super) fn variables() -> impl Iterator<Item = (&'static str, String)> {
    let proxies = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];
    let direct = ["no_proxy", "NO_PROXY"].map(|name| (name, "localhost,127.0.0.1,::1".to_owned()));
    let proxies = proxies.map(|name| (name, format!("http://{ADDRESS}")));
    proxies.into_iter().chain(direct).chain([("NODE_USE_ENV_PROXY", "1".to_owned())])
}

/// The user's own proxy, which granted connections go on through.
pub(super) struct Upstream {
    for_https: Option<String>,
    for_http: Option<String>,
    exempt: String,
}

impl Upstream {
    pub(super) fn from_env() -> Self {
        let variable = |name: &str| {
            let value = std::env::var(name).or_else(|_| std::env::var(name.to_uppercase()));
            value.ok().filter(|value| !value.is_empty())
        };
        let exempt = variable("no_proxy").unwrap_or_default();
        Self { for_https: variable("https_proxy"), for_http: variable("http_proxy"), exempt }
    }

    fn proxy_for(&self, host: &str, is_tunnel: bool) -> Option<Url> {
        let is_exempt = self.exempt.split(',').map(str::trim).any(|entry| {
            let domain = entry.trim_start_matches(['*', '.']);
            entry == "*" || host == domain || host.ends_with(&format!(".{domain}"))
        });
        let proxy = if is_tunnel { &self.for_https } else { &self.for_http };
        let proxy = proxy.as_ref().filter(|_| !is_exempt)?;
        let scheme = if proxy.contains("://") { "" } else { "http://" };
        Url::parse(&format!("{scheme}{proxy}")).ok()
    }
}

pub(super) fn serve(shared: &Shared, client: TcpStream) {
    let mut from_client = BufReader::new(&client);
    match open(shared, &mut from_client) {
        Ok(server) => relay(from_client, &server),
        Err(error) => {
            let is_refusal = error.kind() == io::ErrorKind::PermissionDenied;
            let status = if is_refusal { 403 } else { 502 };
            let words = crate::text::escape(&error.to_string()).into_owned();
            let head = format!("HTTP/1.1 {status} {words}\r\nConnection: close\r\n\r\n{words}\n");
            let _ = (&client).write_all(head.as_bytes());
        }
    }
}

/// Reads a request, and connects to its host if that is allowed.
fn open(shared: &Shared, client: &mut BufReader<&TcpStream>) -> io::Result<TcpStream> {
    let unreadable = || io::Error::other("myclaw's proxy cannot read this request");
    let head = read_head(client)?;
    let mut words = head.first().map_or("", String::as_str).split(' ');
    let (method, target) = words.next().zip(words.next()).ok_or_else(unreadable)?;
    let is_tunnel = method == "CONNECT";
    let url = Url::parse(&if is_tunnel { format!("https://{target}") } else { target.to_owned() });
    let url = url.map_err(|_| unreadable())?;
    let (host, port) = url.host().zip(url.port_or_known_default()).ok_or_else(unreadable)?;
    let mut server = connect(shared, &host, port, is_tunnel)?;
    if is_tunnel {
        client.get_mut().write_all(b"HTTP/1.1 200 Connected\r\n\r\n")?;
        return Ok(server);
    }
    // The client could ask for another host on a connection that stayed open.
    let is_for_server = |line: &&String| {
        let line = line.to_ascii_lowercase();
        !line.starts_with("proxy-") && !line.starts_with("connection:")
    };
    let (path, version) = (&url[Position::BeforePath..], words.next().unwrap_or("HTTP/1.1"));
    let fields = head[1..].iter().filter(is_for_server).map(|line| format!("{line}\r\n"));
    let fields: String = fields.collect();
    let head = format!("{method} {path} {version}\r\n{fields}Connection: close\r\n\r\n");
    server.write_all(head.as_bytes())?;
    Ok(server)
}

fn connect(
    shared: &Shared,
    host: &Host<&str>,
    port: u16,
    is_tunnel: bool,
) -> io::Result<TcpStream> {
    let name = host.to_string().trim_end_matches('.').to_owned();
    let refusal = |why| {
        let words = format!("myclaw refused to connect to {name}:{port}{why}");
        io::Error::new(io::ErrorKind::PermissionDenied, words)
    };
    let address = match *host {
        Host::Domain("localhost") => Some(Ipv4Addr::LOCALHOST.into()),
        Host::Domain(_) => None,
        Host::Ipv4(ip) => Some(IpAddr::from(ip)),
        Host::Ipv6(ip) => Some(ip.to_canonical()),
    };
    let permit = |supervisor: &mut Supervisor| -> Handled<()> {
        match address {
            Some(ip) => supervisor.permit_address((ip, port).into()),
            None => supervisor.permit_further(Act::Connect(&name, port)),
        }
    };
    shared.decide(permit).map_err(|_| refusal(""))?;
    if let Some(proxy) = shared.upstream.proxy_for(&name, is_tunnel)
        && !address.is_some_and(is_local)
    {
        return tunnel(&proxy, &format!("{name}:{port}"));
    }
    let addresses: Vec<_> = match address {
        Some(ip) => vec![(ip, port).into()],
        None => (&*name, port).to_socket_addrs()?.filter(|to| !is_local(to.ip())).collect(),
    };
    let mut server = Err(refusal(": the name leads to this machine"));
    for to in &addresses {
        server = server.or_else(|_| TcpStream::connect_timeout(to, CONNECT_TIMEOUT));
    }
    server
}

/// Whether an address is this machine's own, or of the kind that a cloud's metadata service has.
fn is_local(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        ip if ip.is_loopback() || ip.is_unspecified() => true,
        IpAddr::V4(ip) if ip.is_link_local() => true,
        IpAddr::V6(ip) if ip.is_unicast_link_local() => true,
        // Only an address of this machine can be bound.
        ip => std::net::UdpSocket::bind((ip, 0)).is_ok(),
    }
}

/// A connection to `server` through the user's own proxy.
fn tunnel(proxy: &Url, server: &str) -> io::Result<TcpStream> {
    if proxy.scheme() != "http" {
        return Err(io::Error::other("myclaw can go on only through an http:// proxy"));
    }
    let mut stream = TcpStream::connect(&*proxy.socket_addrs(|| None)?)?;
    let mut head = format!("CONNECT {server} HTTP/1.1\r\nHost: {server}\r\n");
    if let Some(password) = proxy.password() {
        let login = format!("{}:{password}", proxy.username());
        let login: Vec<_> = percent_encoding::percent_decode_str(&login).collect();
        let login = base64::engine::general_purpose::STANDARD.encode(login);
        head += &format!("Proxy-Authorization: Basic {login}\r\n");
    }
    stream.write_all(format!("{head}\r\n").as_bytes())?;
    // Byte by byte, so that nothing of the server's is read with it.
    let answer = read_head(&mut BufReader::with_capacity(1, &stream))?;
    match answer.first().map_or("", String::as_str) {
        status if status.split(' ').nth(1) == Some("200") => Ok(stream),
        status => Err(io::Error::other(format!("the proxy beyond myclaw said {status}"))),
    }
}

fn read_head(from: &mut impl BufRead) -> io::Result<Vec<String>> {
    let lines = from.take(HEAD_BYTES_MAX).lines();
    lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty)).collect()
}

fn relay(mut from_client: BufReader<&TcpStream>, mut server: &TcpStream) {
    let mut client = *from_client.get_ref();
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    std::thread::scope(|scope| {
        let upload = std::thread::Builder::new().spawn_scoped(scope, move || {
            let _ = io::copy(&mut from_client, &mut server);
            let _ = server.shutdown(Shutdown::Write);
        });
        if upload.is_ok() {
            let _ = io::copy(&mut server, &mut client);
            let _ = client.shutdown(Shutdown::Write);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_not_lead_to_this_machine_or_its_link() {
        for address in ["127.0.0.1", "127.9.9.9", "0.0.0.0", "::1", "::ffff:127.0.0.1", "fe80::1"] {
            assert!(is_local(address.parse().unwrap()), "{address}");
        }
        assert!(is_local(Ipv4Addr::new(169, 254, 0, 1).into()));
    }
}
