//! The person's own proxy. A connection to it would reach every host, so each variable that names
//! it names the supervisor instead, which reads the host from the request, has that permitted, and
//! goes on. Which variable a program heeds, and what `no_proxy` means, stay the program's affair.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};

use base64::Engine;
use rustix::io::Errno;
use url::{Position, Url};

use super::network::{Destination, SUPERVISOR, host_of, loopback_address};
use super::refusal::{Refusal, WayOut};
use super::supervisor::Shared;

const VARIABLES: [&str; 6] =
    ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];
/// The supervisor has a port for each variable, from this one on.
const FIRST_PORT: u16 = 3130;
const HEAD_BYTES_MAX: u64 = 64 << 10;
const CONNECTED: &[u8] = b"HTTP/1.1 200 Connected\r\n\r\n";

fn value_of(variable: &str) -> Option<String> {
    std::env::var(variable).ok().filter(|value| !value.is_empty())
}

/// What the command gets in place of the person's variables.
pub(super) fn variables() -> impl Iterator<Item = (&'static str, String)> {
    let set = VARIABLES.into_iter().zip(FIRST_PORT..).filter(|(name, _)| value_of(name).is_some());
    set.map(|(name, port)| (name, format!("http://{SUPERVISOR}:{port}")))
}

/// One of the person's proxies, as its variable gives it.
pub(super) struct Proxy(String);

impl Proxy {
    /// The one that `address` stands for.
    pub(super) fn at(address: SocketAddr) -> Option<Self> {
        let index =
            address.port().checked_sub(FIRST_PORT).filter(|_| address.ip() == SUPERVISOR)?;
        value_of(VARIABLES.get(usize::from(index))?).map(Self)
    }

    pub(super) fn serve(&self, shared: &Shared, client: &TcpStream) {
        if let Err(error) = self.pass_on(shared, client) {
            let status = if error.kind() == io::ErrorKind::PermissionDenied { 403 } else { 502 };
            let words = crate::text::escape(&error.to_string()).into_owned();
            let head = format!("HTTP/1.1 {status} {words}\r\nConnection: close\r\n\r\n{words}\n");
            let _ = (&mut &*client).write_all(head.as_bytes());
        }
    }

    fn pass_on(&self, shared: &Shared, mut client: &TcpStream) -> io::Result<()> {
        let mut from_client = BufReader::new(client);
        let request = Request::read(&mut from_client)?;
        let (host, port) = (&request.host, request.port);
        shared.decide(|supervisor| supervisor.permit_host(host, port)).map_err(
            |errno| match errno {
                Errno::ACCESS => {
                    let words = format!("myclaw refused to connect to {host}:{port}");
                    io::Error::new(io::ErrorKind::PermissionDenied, words)
                }
                errno => errno.into(),
            },
        )?;
        let proxy = self.url()?;
        // What was permitted is this machine's loopback, and not the proxy's.
        let loopback = loopback_address(host, port);
        let is_for_proxy = loopback.is_none() && proxy.scheme() == "http" && !request.is_tunnel();
        let connect = || match loopback {
            Some(to) => Ok(Destination::Internet(vec![to]).dial()?),
            None if is_for_proxy => dial(&proxy),
            None => tunnel(shared, &proxy, host, port),
        };
        if request.is_tunnel() && shared.lock().bounds.tokens.serves(host, port) {
            client.write_all(CONNECTED)?;
            super::registry::serve(shared, (host, port), client, &connect);
            return Ok(());
        }
        let mut server = connect()?;
        if request.is_tunnel() {
            client.write_all(CONNECTED)?;
            let name = format!("{}:{port}", loopback.map_or(host.clone(), host_of));
            shared.carry_guarded(name, from_client.buffer(), client, &server);
            return Ok(());
        }
        server.write_all(request.head(is_for_proxy.then_some(&proxy)).as_bytes())?;
        // Nothing after this one request is passed on, since the next could name another host.
        let mut upload = server.try_clone()?;
        std::thread::scope(|scope| {
            let copy_body = || request.copy_body(&mut from_client, &mut upload);
            std::thread::Builder::new().spawn_scoped(scope, copy_body)?;
            let _ = io::copy(&mut server, &mut client);
            let _ = client.shutdown(std::net::Shutdown::Both);
            Ok(())
        })
    }

    fn url(&self) -> io::Result<Url> {
        let scheme = if self.0.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{}", self.0.trim()));
        url.map_err(|cause| {
            io::Error::other(format!("myclaw cannot read your proxy's address: {cause}"))
        })
    }
}

/// The head of a request to a proxy.
struct Request {
    method: String,
    url: Url,
    version: String,
    fields: Vec<(String, String)>,
    host: String,
    port: u16,
}

impl Request {
    fn read(client: &mut impl BufRead) -> io::Result<Self> {
        let head = read_head(client)?;
        let parse = || {
            let (first, fields) = head.split_first().filter(|_| !head.concat().contains('\r'))?;
            let [method, target, version] =
                <[_; 3]>::try_from(Vec::from_iter(first.split(' '))).ok()?;
            let scheme = if method == "CONNECT" { "https://" } else { "" };
            let url = Url::parse(&format!("{scheme}{target}")).ok()?;
            let field = |line: &String| {
                let (name, value) =
                    line.split_once(':').filter(|(name, _)| name.trim() == *name)?;
                Some((name.to_owned(), value.trim().to_owned()))
            };
            Some(Self {
                method: method.to_owned(),
                version: version.to_owned(),
                fields: fields.iter().map(field).collect::<Option<_>>()?,
                host: url.host_str()?.trim_end_matches('.').to_ascii_lowercase(),
                port: url.port_or_known_default()?,
                url,
            })
        };
        let has_one_length = |request: &Self| {
            request.values("content-length").chain(request.values("transfer-encoding")).count() <= 1
        };
        parse()
            .filter(has_one_length)
            .ok_or_else(|| io::Error::other("myclaw cannot read this request"))
    }

    fn is_tunnel(&self) -> bool {
        self.method == "CONNECT"
    }

    fn values<'a>(&'a self, wanted: &'a str) -> impl Iterator<Item = &'a str> {
        let named = self.fields.iter().filter(|(name, _)| name.eq_ignore_ascii_case(wanted));
        named.map(|(_, value)| value.as_str())
    }

    /// As it is sent on: to `proxy`, or else to the server itself.
    fn head(&self, proxy: Option<&Url>) -> String {
        let start = if proxy.is_some() { Position::BeforeScheme } else { Position::BeforePath };
        let target = &self.url[start..Position::AfterQuery];
        let mut head = format!("{} {target} {}\r\n", self.method, self.version);
        for (name, value) in &self.fields {
            let lower = name.to_ascii_lowercase();
            if !lower.starts_with("proxy-") && lower != "connection" {
                head += &format!("{name}: {value}\r\n");
            }
        }
        head + &proxy.map(authorization).unwrap_or_default() + "Connection: close\r\n\r\n"
    }

    fn copy_body(&self, from: &mut impl BufRead, to: &mut impl Write) -> io::Result<()> {
        let size = |digits: &str, radix| {
            u64::from_str_radix(digits.trim(), radix).map_err(io::Error::other)
        };
        if !self.values("transfer-encoding").any(|coding| coding.eq_ignore_ascii_case("chunked")) {
            let length = size(self.values("content-length").next().unwrap_or("0"), 10)?;
            return io::copy(&mut from.take(length), to).map(drop);
        }
        loop {
            let mut line = String::new();
            from.take(HEAD_BYTES_MAX).read_line(&mut line)?;
            let length = size(line.split(';').next().unwrap_or_default(), 16)?;
            write!(to, "{length:x}\r\n")?;
            io::copy(&mut from.take(length), to)?;
            to.write_all(b"\r\n")?;
            if length == 0 {
                return Ok(());
            }
            from.read_exact(&mut [0; 2])?;
        }
    }
}

fn read_head(from: &mut impl BufRead) -> io::Result<Vec<String>> {
    let lines = from.take(HEAD_BYTES_MAX).lines();
    lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty)).collect()
}

fn dial(proxy: &Url) -> io::Result<TcpStream> {
    TcpStream::connect(&*proxy.socket_addrs(|| Some(1080))?)
}

/// The user's name and password in a proxy's address.
fn login(proxy: &Url) -> Option<[Vec<u8>; 2]> {
    let parts = [proxy.username(), proxy.password().unwrap_or_default()];
    (parts != ["", ""])
        .then(|| parts.map(|part| percent_encoding::percent_decode_str(part).collect()))
}

fn authorization(proxy: &Url) -> String {
    let encode =
        |login: [Vec<u8>; 2]| base64::engine::general_purpose::STANDARD.encode(login.join(&b':'));
    login(proxy).map_or_else(String::new, |login| {
        format!("Proxy-Authorization: Basic {}\r\n", encode(login))
    })
}

/// A connection through `proxy` to a server that has been permitted.
fn tunnel(shared: &Shared, proxy: &Url, host: &str, port: u16) -> io::Result<TcpStream> {
    match proxy.scheme() {
        "http" => http_tunnel(proxy, &format!("{host}:{port}")),
        "socks5h" | "socks" => socks_tunnel(proxy, host, port),
        "socks5" => {
            let addresses = shared.decide(|supervisor| supervisor.addresses_of(host, port))?;
            socks_tunnel(
                proxy,
                &addresses.first().ok_or(Errno::HOSTUNREACH)?.ip().to_string(),
                port,
            )
        }
        scheme => {
            let why = "myclaw can go on only through an http:// or a socks5:// one";
            let action = format!("use your {scheme}:// proxy");
            let error = io::Error::other(format!("cannot {action}: {why}"));
            shared.lock().note(Refusal::of_action(action, why, WayOut::Unconfined));
            Err(error)
        }
    }
}

fn http_tunnel(proxy: &Url, server: &str) -> io::Result<TcpStream> {
    let mut stream = dial(proxy)?;
    let head =
        format!("CONNECT {server} HTTP/1.1\r\nHost: {server}\r\n{}\r\n", authorization(proxy));
    stream.write_all(head.as_bytes())?;
    // Byte by byte, so that nothing of the server's is read with it.
    let answer = read_head(&mut BufReader::with_capacity(1, &stream))?;
    match answer.first().map_or("", String::as_str) {
        status if status.split(' ').nth(1).is_some_and(|code| code.starts_with('2')) => Ok(stream),
        status => Err(io::Error::other(format!("your proxy said {status}"))),
    }
}

/// As RFC 1928 and RFC 1929 have it.
fn socks_tunnel(proxy: &Url, host: &str, port: u16) -> io::Result<TcpStream> {
    const NO_LOGIN: u8 = 0;
    const PASSWORD: u8 = 2;
    const IPV4: u8 = 1;
    const NAME: u8 = 3;
    const IPV6: u8 = 4;
    let mut stream = dial(proxy)?;
    let mut exchange = |message: &[u8], length: usize| {
        let mut answer = vec![0; length];
        stream.write_all(message).and_then(|()| stream.read_exact(&mut answer)).map(|()| answer)
    };
    let counted = |bytes: &[u8]| {
        let length = u8::try_from(bytes.len()).map_err(io::Error::other)?;
        io::Result::Ok([&[length], bytes].concat())
    };
    let is_let_in = match (exchange(&[5, 2, NO_LOGIN, PASSWORD], 2)?[1], login(proxy)) {
        (PASSWORD, Some([user, password])) => {
            exchange(&[vec![1], counted(&user)?, counted(&password)?].concat(), 2)?[1] == 0
        }
        (method, _) => method == NO_LOGIN,
    };
    if !is_let_in {
        return Err(io::Error::other("your SOCKS proxy refused the login"));
    }
    let (kind, address) = match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(ip)) => (IPV4, ip.octets().to_vec()),
        Ok(IpAddr::V6(ip)) => (IPV6, ip.octets().to_vec()),
        Err(_) => (NAME, counted(host.as_bytes())?),
    };
    let answer = exchange(&[&[5, 1, 0, kind], &address[..], &port.to_be_bytes()].concat(), 5)?;
    // The answer ends with an address and a port, of which one byte has been read.
    let rest = match answer[..] {
        [_, 0, _, IPV4, _] => 3,
        [_, 0, _, IPV6, _] => 15,
        [_, 0, _, _, length] => length.into(),
        _ => return Err(io::Error::other(format!("your SOCKS proxy gave error {}", answer[1]))),
    };
    exchange(&[], rest + 2)?;
    Ok(stream)
}
