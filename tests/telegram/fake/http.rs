//! Just enough HTTP, with a thread for each connection so that a long poll holds up nothing, and
//! with the means to hang up in the middle of a call.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use serde_json::Value;

/// A status and a body, or nothing for a broken connection.
pub type Response = Option<(u16, String)>;

/// Serves on a free loopback port for the rest of the process, and gives the address.
pub fn serve(answer: impl Fn(&str, Value) -> Response + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, answer) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(answer));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            thread::spawn(move || {
                let mut stream = BufReader::new(stream);
                while exchange(&mut stream, &*answer).is_some() {}
            });
        }
    });
    url
}

fn exchange(
    stream: &mut BufReader<TcpStream>,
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
    stream.get_mut().write_all(response.as_bytes()).ok()
}
