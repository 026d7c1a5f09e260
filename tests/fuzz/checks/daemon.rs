//! A whole daemon: a line goes to a guest's socket, so that no path in it is ever touched.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use myclaw::home::Home;
use serde_json::{Value, json};

struct Peer(BufReader<UnixStream>);

impl Peer {
    fn open(socket: &Path) -> Self {
        let stream = UnixStream::connect(socket).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        Self(BufReader::new(stream))
    }

    fn send(&mut self, method: &str, params: &Value) {
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        self.0.get_mut().write_all(format!("{call}\n").as_bytes()).unwrap();
    }

    fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.0.read_line(&mut line).expect("the daemon is silent");
        let message: Value = serde_json::from_str(&line).expect("the daemon hung up");
        assert_ne!(message["error"]["data"]["kind"], "internal", "{message}");
        message
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, &params);
        self.receive()
    }
}

/// A guest's connection and an approver's.
pub struct Session {
    guest: Peer,
    approver: Peer,
}

impl Session {
    /// Gives `home` its guest, before a daemon starts there.
    pub fn configure(home: &Home) {
        home.create().unwrap();
        let socket = home.state_dir().join("guest.sock");
        std::fs::write(home.config(), format!("[[guest]]\nname = \"box\"\nsocket = {socket:?}"))
            .unwrap();
    }

    pub fn open(home: &Home) -> Self {
        let guest = Peer::open(&home.state_dir().join("guest.sock"));
        Self { guest, approver: Peer::open(&home.approver_socket()) }
    }

    /// Every call is answered, nothing is granted, and a request that waits has a readable card.
    pub fn check(&mut self, line: &[u8]) {
        let Ok(call) = myclaw::protocol::RpcCall::parse(line) else { return };
        let Ok(mut params) = serde_json::from_str::<Value>(call.params.get()) else { return };
        if call.method == "request" {
            params["notify"] = json!(true);
        }
        let mut answer = self.guest.call(&call.method, params);
        if answer["method"] == "waiting" {
            let named = json!({ "request_id": answer["params"]["request_id"] });
            let shown = self.approver.call("show", named);
            let late = shown["error"]["data"]["kind"].as_str();
            assert!(matches!(late, None | Some("expired" | "decided")), "{shown}");
            super::assert_visible(&shown["result"]);
            let denial = json!({ "ticket": shown["result"]["ticket"], "choice": "deny" });
            self.approver.call("decide", denial);
            answer = self.guest.receive();
        }
        assert_ne!(answer["result"]["granted"], true, "{answer}");
    }
}
