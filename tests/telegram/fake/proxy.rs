//! A proxy on the loopback interface that speaks both HTTP `CONNECT` and SOCKS5. It asks for a
//! password, and relays to one port of this machine and nowhere else.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};

/// The user and the password that it takes.
pub const LOGIN: &str = "ada:not-a-real-password";

pub struct Proxy {
    pub address: String,
    /// The host and port of each tunnel so far.
    pub tunnels: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { address: listener.local_addr().unwrap().to_string(), tunnels: Arc::default() };
        let tunnels = proxy.tunnels.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let tunnels = tunnels.clone();
                thread::spawn(move || relay(client, port, &tunnels));
            }
        });
        proxy
    }
}

fn relay(client: TcpStream, port: u16, tunnels: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let is_socks = client.fill_buf()?.first() == Some(&5);
    let Some(target) = if is_socks { socks(&mut client) } else { connect(&mut client) }? else {
        return Ok(());
    };
    tunnels.lock().unwrap().push(target);
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    let (mut from_server, mut to_client) = (server.try_clone()?, client.get_ref().try_clone()?);
    thread::spawn(move || {
        io::copy(&mut from_server, &mut to_client).and(to_client.shutdown(Shutdown::Both))
    });
    io::copy(&mut client, &mut server).and(server.shutdown(Shutdown::Both))
}

fn connect(client: &mut BufReader<TcpStream>) -> io::Result<Option<String>> {
    let head: Vec<_> =
        client.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let login = format!("Basic {}", BASE64_STANDARD.encode(LOGIN));
    let is_known = head.iter().any(|line| line.ends_with(&login));
    write!(client.get_mut(), "HTTP/1.1 {} X\r\n\r\n", if is_known { 200 } else { 407 })?;
    let target = head.first().and_then(|line| line.strip_prefix("CONNECT ")?.split(' ').next());
    Ok(target.filter(|_| is_known).map(str::to_owned))
}

/// RFC 1928 and 1929, for a client that leaves it to the proxy to look the name up.
fn socks(client: &mut BufReader<TcpStream>) -> io::Result<Option<String>> {
    let _methods = (bytes(client, 1)?, counted(client)?);
    client.get_mut().write_all(&[5, 2])?;
    bytes(client, 1)?;
    let is_known = format!("{}:{}", counted(client)?, counted(client)?) == LOGIN;
    client.get_mut().write_all(&[1, u8::from(!is_known)])?;
    if !is_known || bytes(client, 4)? != [5, 1, 0, 3] {
        return Ok(None);
    }
    let (host, port) = (counted(client)?, bytes(client, 2)?);
    client.get_mut().write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    Ok(Some(format!("{host}:{}", u16::from_be_bytes([port[0], port[1]]))))
}

fn bytes(client: &mut impl Read, count: u8) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count.into()];
    client.read_exact(&mut bytes).map(|()| bytes)
}

/// A field that begins with its length.
fn counted(client: &mut impl Read) -> io::Result<String> {
    let count = bytes(client, 1)?[0];
    Ok(String::from_utf8_lossy(&bytes(client, count)?).into_owned())
}
