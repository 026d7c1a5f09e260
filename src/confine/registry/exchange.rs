//! One call of an installer to its registry, made by the supervisor.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustls::pki_types::ServerName;
use rustls::{ClientConnection, ServerConnection, StreamOwned};
use url::{Position, Url};

use super::logins::{ANY_PORT, Login};
use super::{Tokens, server_name};
use crate::confine::effect::Effect;
use crate::confine::peers::listeners;
use crate::confine::supervisor::Shared;
use crate::platform::lock;

const HEAD_BYTES_MAX: u64 = 64 << 10;
/// An installer uploads no more than its list of packages, for an audit.
const BODY_BYTES_MAX: u64 = 16 << 20;
const SILENCE_MAX: Duration = Duration::from_secs(300);
const TLS_HANDSHAKE: u8 = 0x16;
/// Registries answer in these ways for a private package, so as not to say that it exists.
const WANTS_LOGIN: [&str; 3] = ["401", "403", "404"];
/// A shorter secret could be any word of a package's description.
const ECHO_BYTES_MIN: usize = 12;

/// The fields that the supervisor sets itself. A reply has to come whole and unpacked, to be
/// searched for the token.
const OWN_FIELDS: &str = "host authorization proxy-authorization proxy-connection connection \
                          keep-alive upgrade expect accept-encoding range content-length \
                          transfer-encoding x-http-method-override x-http-method x-method-override";

trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

/// A registry that the command has called.
struct Exchange<'a> {
    shared: &'a Shared,
    tokens: &'a Tokens,
    host: &'a str,
    port: u16,
    is_tls: bool,
    /// Opens a connection to it, if the command may have one.
    connect: &'a dyn Fn() -> io::Result<TcpStream>,
}

struct Call {
    method: String,
    address: Url,
    fields: Vec<String>,
    body: Vec<u8>,
}

struct Reply {
    head: Vec<String>,
    rest: BufReader<Box<dyn Stream>>,
}

/// Answers one call of `client` to a server that [`Tokens::serves`]. `connect` reaches the real one.
pub(in crate::confine) fn serve(
    shared: &Shared,
    (host, port): (&str, u16),
    mut client: &TcpStream,
    connect: &dyn Fn() -> io::Result<TcpStream>,
) {
    let tokens = shared.lock().bounds.tokens.clone();
    // The installer has looked the name up itself if it is loopback's, and the certificate is for the name.
    let name = server_name(host, port);
    let own = tokens.logins.iter().find(|(server, _)| *server == name);
    let host = own.and_then(|(_, login)| login.address.host_str()).unwrap_or(host);
    let mut first = [0];
    let _ = (client.set_nodelay(true), client.set_read_timeout(Some(SILENCE_MAX)));
    let is_tls = client.peek(&mut first).is_ok() && first == [TLS_HANDSHAKE];
    let exchange = Exchange { shared, tokens: &tokens, host, port, is_tls, connect };
    // An error here means that the installer has gone, or has refused the certificate.
    match tokens
        .trust
        .as_ref()
        .filter(|_| is_tls)
        .map(|trust| ServerConnection::new(trust.as_server.clone()))
    {
        None => drop(exchange.answer(&mut client)),
        Some(Ok(session)) => {
            let mut client = StreamOwned::new(session, client);
            if exchange.answer(&mut client).is_ok() {
                client.conn.send_close_notify();
                let _ = client.flush();
            }
        }
        Some(Err(_)) => {}
    }
}

impl Exchange<'_> {
    fn answer(&self, client: &mut impl Stream) -> io::Result<()> {
        let replied =
            self.read_call(&mut BufReader::new(&mut *client)).and_then(|call| self.fetch(&call));
        let (Reply { head, rest }, login) = match replied {
            Ok(replied) => replied,
            Err(error) => {
                let words =
                    crate::text::escape(&format!("myclaw cannot reach the registry: {error}"))
                        .into_owned();
                return write!(
                    client,
                    "HTTP/1.1 502 {words}\r\nConnection: close\r\n\r\n{words}\n"
                );
            }
        };
        let kept = head.iter().filter(|line| {
            !["connection", "keep-alive", "accept-ranges", "set-cookie"]
                .contains(&&*field_name(line))
        });
        let head = kept.map(|line| format!("{line}\r\n")).collect::<String>()
            + "Connection: close\r\n\r\n";
        let secrets = login.map(|login| login.proof.spellings()).unwrap_or_default();
        copy_without(&secrets, head.as_bytes().chain(rest), client)
    }

    fn read_call(&self, client: &mut impl BufRead) -> io::Result<Call> {
        let unreadable = || io::Error::other("the installer's request cannot be read");
        let head = read_head(client)?;
        let mut words = head.first().ok_or_else(unreadable)?.split(' ');
        let (method, target) = words.next().zip(words.next()).ok_or_else(unreadable)?;
        let scheme = if self.is_tls { "https" } else { "http" };
        let root = Url::parse(&format!("{scheme}://{}:{}", self.host, self.port))
            .map_err(|_| unreadable())?;
        // Whichever host the request names, it goes to this one.
        let named = root.join(target).map_err(|_| unreadable())?;
        let mut address = root;
        address.set_path(named.path());
        address.set_query(named.query());
        let length = head.iter().find(|line| field_name(line) == "content-length");
        let length = length.map_or(Some(0), |line| line.split_once(':')?.1.trim().parse().ok());
        let is_chunked = head.iter().any(|line| field_name(line) == "transfer-encoding");
        let length = length
            .filter(|length| *length <= BODY_BYTES_MAX && !is_chunked)
            .ok_or_else(unreadable)?;
        let mut body = Vec::new();
        client.take(length).read_to_end(&mut body)?;
        let is_installers =
            |line: &&String| OWN_FIELDS.split_whitespace().all(|own| own != field_name(line));
        let fields = head[1..].iter().filter(is_installers).cloned().collect();
        Ok(Call { method: method.to_owned(), address, fields, body })
    }

    /// The registry's reply, and the login that it took. The person is asked only once the registry
    /// has turned a download away.
    fn fetch(&self, call: &Call) -> io::Result<(Reply, Option<&Login>)> {
        let server = server_name(self.host, self.port);
        let Some(login) = self
            .tokens
            .login_for(&server, call.address.path())
            .filter(|login| self.may_carry(call, login))
        else {
            return Ok((self.send(call, None)?, None));
        };
        if !lock(&self.tokens.granted).contains(&server) {
            let reply = self.send(call, None)?;
            let status = reply.head.first().and_then(|line| line.split(' ').nth(1));
            let effect = Effect::Token(server.clone());
            let why = "asked for by the registry. myclaw adds it to downloads, and the command never sees it";
            if !status.is_some_and(|status| WANTS_LOGIN.contains(&status))
                || self.shared.decide(|supervisor| supervisor.hold(effect.clone(), why)).is_err()
            {
                return Ok((reply, None));
            }
            lock(&self.tokens.granted).insert(server);
        }
        Ok((self.send(call, Some(login))?, Some(login)))
    }

    /// Whether `call` is a download from below its address, on a line as safe as the login's own.
    fn may_carry(&self, call: &Call, login: &Login) -> bool {
        let is_loopback = server_name(self.host, self.port).starts_with("localhost:");
        let is_plain_registry = login.address.scheme() == "http" && self.port != 443
            || login.address.scheme() == ANY_PORT && self.port == 80;
        // A server may decode the path before it goes by it.
        let decoded = percent_encoding::percent_decode_str(call.address.path()).decode_utf8_lossy();
        ["GET", "HEAD"].contains(&&*call.method)
            && call.body.is_empty()
            && !decoded.split(['/', '\\', ';']).any(|part| part == "..")
            && !call.address.query_pairs().any(|(name, _)| name == "_method")
            && (self.is_tls || is_plain_registry || is_loopback)
    }

    fn send(&self, call: &Call, login: Option<&Login>) -> io::Result<Reply> {
        let socket = (self.connect)()?;
        if login.is_some() && self.is_agents_own(&socket)? {
            return Err(io::Error::other("a confined command serves its port"));
        }
        let _ = (socket.set_nodelay(true), socket.set_read_timeout(Some(SILENCE_MAX)));
        let mut server: Box<dyn Stream> = match self.tokens.trust.as_ref().filter(|_| self.is_tls) {
            None => Box::new(socket),
            Some(trust) => {
                let name = ServerName::try_from(self.host.trim_matches(['[', ']']).to_owned())
                    .map_err(io::Error::other)?;
                let session = ClientConnection::new(trust.as_client.clone(), name)
                    .map_err(io::Error::other)?;
                Box::new(StreamOwned::new(session, socket))
            }
        };
        let Call { method, address, fields, body } = call;
        let (host, path) =
            (&address[Position::BeforeHost..Position::AfterPort], &address[Position::BeforePath..]);
        let mut lines = vec![
            format!("{method} {path} HTTP/1.1"),
            format!("Host: {host}"),
            "Connection: close".to_owned(),
            "Accept-Encoding: identity".to_owned(),
        ];
        lines.extend(login.map(|login| format!("Authorization: {}", login.proof.header())));
        lines.extend((!body.is_empty()).then(|| format!("Content-Length: {}", body.len())));
        lines.extend(fields.iter().cloned());
        server.write_all(&[(lines.join("\r\n") + "\r\n\r\n").as_bytes(), body].concat())?;
        server.flush()?;
        let mut rest = BufReader::new(server);
        Ok(Reply { head: read_head(&mut rest)?, rest })
    }

    /// Whether a confined command may have taken the registry's place on this machine.
    fn is_agents_own(&self, socket: &TcpStream) -> io::Result<bool> {
        let peer = socket.peer_addr()?;
        if !peer.ip().is_loopback() {
            return Ok(false);
        }
        let (servers, supervisor) = (listeners(peer)?, self.shared.lock());
        Ok(servers.is_empty()
            || servers.iter().any(|server| supervisor.peers.starter_of(server).is_some()))
    }
}

fn read_head(from: &mut impl BufRead) -> io::Result<Vec<String>> {
    let mut head = Vec::new();
    for line in from.take(HEAD_BYTES_MAX).lines() {
        match line? {
            line if line.is_empty() => return Ok(head),
            // Either would be a line of its own, or part of another, to some servers.
            line if line.contains('\r') || line.starts_with([' ', '\t']) => break,
            line => head.push(line),
        }
    }
    Err(io::Error::other("it is not HTTP"))
}

fn field_name(line: &str) -> String {
    line.split(':').next().unwrap_or(line).trim().to_ascii_lowercase().replace('_', "-")
}

/// Copies a reply, and overwrites each of `secrets` in it: some registries have a page that tells
/// a caller its own login.
fn copy_without(secrets: &[String], mut from: impl Read, to: &mut impl Write) -> io::Result<()> {
    let secrets: Vec<_> = secrets.iter().filter(|secret| secret.len() >= ECHO_BYTES_MIN).collect();
    let overlap = secrets.iter().map(|secret| secret.len() - 1).max().unwrap_or(0);
    let (mut waiting, mut buffer) = (Vec::new(), vec![0; 64 << 10]);
    loop {
        let read = from.read(&mut buffer);
        let count = *read.as_ref().unwrap_or(&0);
        waiting.extend(&buffer[..count]);
        for secret in &secrets {
            let found: Vec<_> = memchr::memmem::find_iter(&waiting, secret.as_bytes()).collect();
            found.into_iter().for_each(|at| waiting[at..at + secret.len()].fill(b'x'));
        }
        let ready = if count == 0 { waiting.len() } else { waiting.len().saturating_sub(overlap) };
        to.write_all(waiting.drain(..ready).as_slice())?;
        if count == 0 {
            return to.flush().and(read.map(drop));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_overwritten_wherever_the_reply_is_cut() {
        let reply = b"a 0123456789abcdef z";
        for cut in 0..reply.len() {
            let mut copied = Vec::new();
            copy_without(
                &["0123456789abcdef".into()],
                reply[..cut].chain(&reply[cut..]),
                &mut copied,
            )
            .unwrap();
            assert_eq!(copied, b"a xxxxxxxxxxxxxxxx z");
        }
    }
}
