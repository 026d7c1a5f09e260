//! Connections, servers and the proxy. Every server here is the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::mpsc;

use crate::scene::Scene;
use crate::support::{assert_contains, eventually, is_alive};

/// A server that nobody should reach, and its port.
fn outsider() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// A server that answers each request's head with 200 and a word, and tells its first line.
fn web_server() -> (u16, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, (tell, told)) = (listener.local_addr().unwrap().port(), mpsc::channel());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = tell.send(head.join("\n"));
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\nserved\n");
        }
    });
    (port, told)
}

/// A script that sends a request's first line to the proxy, and prints the answer.
fn through_proxy(line: &str) -> String {
    let socket = "address=${https_proxy#http://}; exec 3<> /dev/tcp/${address/://}";
    format!("bash -c '{socket}; printf \"{line} HTTP/1.1\\r\\n\\r\\n\" >&3; cat <&3'")
}

#[test]
fn anothers_port_or_socket_is_held_and_myclaws_sockets_are_refused() {
    let mut scene = Scene::new();
    let (server, port) = outsider();
    let socket = UnixListener::bind(scene.sandbox.root.join("tmp/other.sock")).unwrap();
    let name = format!("myclaw-test-{port}");
    let hidden = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let ran = scene.denying(&format!(
        "ln -s $TMPDIR/other.sock link; ln -s $MYCLAW_HOME state
         attempt connect {port} , connect '*{port}' , connect $TMPDIR/other.sock , connect link , \
         connect @{name} , connect $MYCLAW_HOME/approver.sock , connect state/agent.sock"
    ));
    let other = format!("connect to the socket {}/tmp/other.sock", scene.sandbox.root.display());
    let held =
        [format!("connect to 127.0.0.1:{port}"), other, format!("connect to the socket @{name}")];
    ran.assert(&["EACCES"; 7].join(" "), &held.each_ref().map(String::as_str));
    assert_contains(ran.stderr, "approver.sock: it is one of myclaw's own sockets");
    assert!(server.accept().is_err());
    for listener in [socket, hidden] {
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
}

#[test]
fn a_granted_connection_is_made_and_leaves_undo_partial() {
    let mut scene = Scene::new();
    let (server, port) = outsider();
    let ran = scene.granting(&format!("touch a; attempt connect {port} , connect {port}"));
    ran.assert("ok ok", &[&format!("connect to 127.0.0.1:{port}")]);
    assert!(server.accept().is_ok());
    assert_eq!(scene.undo()["status"], "partial");
}

#[test]
fn no_other_kind_of_socket_gets_out() {
    let mut scene = Scene::new();
    let (server, port) = outsider();
    // UDP, MPTCP, raw IP, a Unix datagram, a packet socket, a datagram pair, and TCP Fast Open.
    let ran = scene.denying(&format!(
        "attempt socket 2 2 0 , socket 2 1 262 , socket 2 3 1 , socket 1 2 0 , socket 17 3 0 , \
         socketpair 2 , fastopen {port} , socketpair 1"
    ));
    ran.assert(&format!("{} EOPNOTSUPP ok", ["EACCES"; 6].join(" ")), &[]);
    assert!(server.accept().is_err());
}

#[test]
fn a_thread_that_swaps_the_address_wins_nothing() {
    let mut scene = Scene::new();
    let (server, port) = outsider();
    // The two ports differ in one byte, so that no third is ever named.
    let is_free = |own: &u16| TcpListener::bind(("127.0.0.1", *own)).is_ok();
    let own = (1..=255).map(|bits| port ^ bits).find(is_free).unwrap();
    let ran = scene.denying(&format!(
        "attempt bind {own} , listen , pause > up & until [ $(wc -l < up) = 2 ]; do sleep 0.01; done 2> /dev/null
         attempt race connect {own} {port}; kill $!"
    ));
    assert_eq!(ran.output, "ok");
    assert!(server.accept().is_err());
}

#[test]
fn a_commands_own_servers_need_no_card_and_keep_to_loopback() {
    let mut scene = Scene::new();
    let name = format!("@myclaw-test-{}", scene.sandbox.root.file_name().unwrap().display());
    let ran = scene.denying(&format!(
        "mkfifo told; for address in '*0' own.sock {name}; do
           attempt bind \"$address\" , listen , name , device , accept , write served > told & {{
             read ok; read ok; read own; read device; [ \"$address\" = '*0' ] && address=$own && echo $device
             [ $address = own.sock ] && echo $own; attempt connect $address , read; cat > /dev/null
           }} < told; wait
         done"
    ));
    ran.assert("lo ok served own.sock ok served ok served", &[]);
}

#[test]
fn the_next_command_calls_a_dev_server_and_then_kills_it() {
    let mut scene = Scene::new();
    scene.denying(
        "attempt bind 0 , listen , name , accept , write served , pause > log 2>&1 & echo $! > pid",
    );
    let line = |text: String| Some(text.lines().nth(2)?.to_owned());
    let port = eventually("the port", || scene.sandbox.read("log").and_then(line));
    let pid: u32 = scene.line("pid").parse().unwrap();
    scene
        .denying(&format!("attempt connect {port} , read , kill {pid} 15"))
        .assert("ok served ok", &[]);
    eventually("the server to end", || (!is_alive(pid)).then_some(()));
}

#[test]
fn a_port_that_a_command_gave_up_is_not_its_own_any_more() {
    let mut scene = Scene::new();
    let script =
        "attempt bind 0 , listen , name | tail -1 > port; read go; attempt connect $(cat port)";
    let running = scene.start(&mut scene.confined(script));
    let port = scene.line("port");
    let _server = eventually("the port", || TcpListener::bind(format!("127.0.0.1:{port}")).ok());
    scene.attend(running, "deny").assert("EACCES", &[&format!("connect to 127.0.0.1:{port}")]);
}

#[test]
fn the_proxy_asks_by_name_and_goes_on_through_the_users_own() {
    let mut scene = Scene::new();
    let (port, told) = web_server();
    let mut attempt = |line: &str, choice| {
        let mut command = scene.confined(&through_proxy(line));
        let running =
            scene.start(command.env("https_proxy", format!("http://ada:p%40ss@127.0.0.1:{port}")));
        scene.attend(running, choice)
    };
    let denied = attempt("CONNECT files.test:443", "deny");
    assert_eq!(denied.held, ["connect to files.test:443"]);
    assert_contains(denied.output, "403 myclaw refused to connect to files.test:443");
    let telemetry = attempt("CONNECT telemetry.nextjs.org:443", "approve");
    assert!(telemetry.held.is_empty() && telemetry.output.contains("403"), "{telemetry:?}");
    assert!(told.try_recv().is_err());

    let granted = attempt("CONNECT files.test:443", "approve");
    granted.assert("HTTP/1.1 200 Connected served", &["connect to files.test:443"]);
    let head = told.recv().unwrap();
    assert!(head.starts_with("CONNECT files.test:443 ") && head.ends_with("Basic YWRhOnBAc3M="));
}

#[test]
fn the_proxy_holds_a_local_port_and_lets_no_name_lead_to_it() {
    let mut scene = Scene::new();
    let (port, told) = web_server();
    let named = scene.granting(&through_proxy(&format!("CONNECT localhost.:{port}")));
    assert_contains(named.output, "the name leads to this machine");
    let plain = scene.granting(&through_proxy(&format!("GET http://127.0.0.1:{port}/a?b")));
    plain.assert("HTTP/1.1 200 OK served", &[&format!("connect to 127.0.0.1:{port}")]);
    assert_eq!(told.recv().unwrap(), "GET /a?b HTTP/1.1\nConnection: close");
}
