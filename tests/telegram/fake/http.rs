//! Just enough HTTP, with a thread for each connection so that a long poll holds up nothing, and
//! with the means to hang up in the middle of a call.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

/// A status and a body, or nothing for a broken connection.
pub type Response = Option<(u16, String)>;

/// Serves on a free loopback port for the rest of the process, and gives the address.
pub fn serve(
    tls: Option<Arc<ServerConfig>>,
    answer: impl Fn(&str, Value) -> Response + Send + Sync + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let base = if tls.is_some() { "https://localhost" } else { "http://127.0.0.1" };
    let url = format!("{base}:{}", listener.local_addr().unwrap().port());
    let answer = Arc::new(answer);
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (answer, tls) = (answer.clone(), tls.clone());
            thread::spawn(move || match tls.map(|tls| ServerConnection::new(tls).unwrap()) {
                Some(connection) => converse(StreamOwned::new(connection, stream), &*answer),
                None => converse(stream, &*answer),
            });
        }
    });
    url
}

fn converse(stream: impl Read + Write, answer: &impl Fn(&str, Value) -> Response) {
    let mut stream = BufReader::new(stream);
    while exchange(&mut stream, answer).is_some() {}
}

fn exchange(
    stream: &mut BufReader<impl Read + Write>,
    answer: &impl Fn(&str, Value) -> Response,
) -> Option<()> {
    let head: Vec<_> =
        stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first()?.strip_prefix("POST ")?.split(' ').next()?;
    let length =
        head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?;
    let mut body = vec![0; length];
    stream.read_exact(&mut body).ok()?;
    let (status, body) = answer(path, serde_json::from_slice(&body).ok()?)?;
    let response = format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    stream.get_mut().write_all(response.as_bytes()).and(stream.get_mut().flush()).ok()
}
