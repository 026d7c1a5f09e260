//! Connections, servers and datagrams. Every server here is the test's own.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::scene::Scene;
use crate::support::{assert_contains, eventually, is_alive};

/// A server that nobody should reach, and its port.
fn outsider() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[test]
fn anothers_port_or_socket_is_held_and_myclaws_sockets_are_refused() {
    let mut scene = Scene::new();
    let (server, port) = outsider();
    let socket = UnixListener::bind(scene.sandbox.root.join("tmp/other.sock")).unwrap();
    let name = format!("myclaw-test-{port}");
    let hidden = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    scene.plain("ln -s $SHARED/other.sock link; ln -s $MYCLAW_HOME state");
    let ran = scene.denying(&format!(
        "attempt connect {port} , connect '*{port}' , connect $SHARED/other.sock , connect link , \
         connect @{name} , connect $MYCLAW_HOME/approver.sock , connect state/agent.sock"
    ));
    let other = format!("connect to the socket {}/tmp/other.sock", scene.sandbox.root.display());
    let held =
        [format!("connect to localhost:{port}"), other, format!("connect to the socket @{name}")];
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
    ran.assert("ok ok", &[&format!("connect to localhost:{port}")]);
    assert!(server.accept().is_ok());
    assert_eq!(scene.undo()["status"], "partial");
}

#[test]
fn no_other_kind_of_socket_gets_out() {
    let mut scene = Scene::new();
    let (server, port) = outsider();
    // UDP-Lite, MPTCP, raw IP, a Unix datagram, a packet socket, and TCP Fast Open.
    let ran = scene.denying(&format!(
        "attempt socket 2 2 136 , socket 2 1 262 , socket 2 3 1 , socket 1 2 0 , socket 17 3 0 , \
         fastopen {port} , socketpair 1"
    ));
    ran.assert(&format!("{} EOPNOTSUPP ok", ["EACCES"; 5].join(" ")), &[]);
    assert!(server.accept().is_err());
}

#[test]
fn a_datagram_pair_reaches_only_itself_and_a_dead_socket_gets_no_card() {
    let mut scene = Scene::new();
    let outsider = std::os::unix::net::UnixDatagram::bind(scene.sandbox.path("log")).unwrap();
    drop(std::os::unix::net::UnixListener::bind(scene.sandbox.path("dead")).unwrap());
    let script = r#"python3 -c 'import socket
a, b = socket.socketpair(type=socket.SOCK_DGRAM)
a.send(b"1"); a.sendto(b"2", "log"); print(int(b.recv(9)), int(b.recv(9)))'
        attempt connect dead"#;
    scene.denying(script).assert("1 2 ECONNREFUSED", &[]);
    outsider.set_nonblocking(true).unwrap();
    assert!(outsider.recv(&mut [0]).is_err());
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
    scene.attend(running, "deny").assert("EACCES", &[&format!("connect to localhost:{port}")]);
}

#[test]
fn a_socket_that_is_closed_frees_its_port_and_ends_its_stream_at_once() {
    let mut scene = Scene::new();
    scene.sandbox.write(
        "close.py",
        "import errno, socket
for kind in socket.SOCK_DGRAM, socket.SOCK_STREAM:
    with socket.socket(type=kind) as trial: trial.bind(('127.0.0.1', 0)); address = trial.getsockname()
    server = socket.socket(type=kind); server.bind(address)
server.listen(); server.listen()
for blocks in True, False:
    with socket.socket() as client:
        client.setblocking(blocks); client.connect_ex(address); accepted = server.accept()[0]
        print(client.connect_ex(address) in (0, errno.EISCONN))
    accepted.setblocking(False); print(accepted.recv(1))
server.close(); print(errno.errorcode[socket.socket().connect_ex(address)])",
    );
    scene.denying("python3 close.py").assert("True b'' True b'' ECONNREFUSED", &[]);
}

#[test]
fn loopbacks_names_and_addresses_are_one_server() {
    let mut scene = Scene::new();
    let server = TcpListener::bind("[::]:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let ran = scene.granting(&format!(
        "for host in 127.0.0.1 ::1 0.0.0.0 localhost app.localhost $(uname -n); do
           bash -c \": < /dev/tcp/$host/{port}\" && echo ok
         done"
    ));
    ran.assert(&["ok"; 6].join(" "), &[&format!("connect to localhost:{port}")]);
}

#[test]
fn an_abstract_name_that_a_command_gave_up_is_not_its_own_any_more() {
    let mut scene = Scene::new();
    let name = format!("myclaw-test-{}", scene.sandbox.root.file_name().unwrap().display());
    let script =
        format!("attempt bind @{name} , listen; echo > up; read go; attempt connect @{name}");
    let running = scene.start(&mut scene.confined(&script));
    scene.line("up");
    let _server = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    scene
        .attend(running, "deny")
        .assert("ok ok EACCES", &[&format!("connect to the socket @{name}")]);
}

#[test]
fn udp_works_among_the_senders_commands_by_each_call() {
    let mut scene = Scene::new();
    scene.sandbox.write(
        "echo.py",
        "import socket
server = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM); server.bind(('::', 0))
print(server.getsockname()[1], flush=True)
while (got := server.recvfrom(99))[0] != b'end': server.sendto(got[0].upper(), got[1])",
    );
    scene.denying("python3 echo.py > port 2>&1 &");
    scene.sandbox.write(
        "ask.py",
        "import os, socket, sys
for family, host in (socket.AF_INET, '127.0.0.1'), (socket.AF_INET6, '::1'):
    own, to = socket.socket(family, socket.SOCK_DGRAM), (host, int(sys.argv[1]))
    own.sendto(b'a', to); own.sendmsg([b'b', b'c'], [], 0, to); own.connect(to)
    own.send(b'd'); os.write(own.fileno(), b'e'); os.writev(own.fileno(), [b'f', b'g'])
    own.sendmsg([b'hij'], [(socket.SOL_UDP, 103, (2).to_bytes(2, sys.byteorder))])
    got = [own.recvfrom(99) for _ in range(7)]
    print(*(text.decode() for text, source in got if source[:2] == to))
print('lo' in dict(map(reversed, socket.if_nameindex())))
own.send(b'end')",
    );
    let ran = scene.denying(&format!("python3 ask.py {}", scene.line("port")));
    ran.assert("A BC D E FG HI J A BC D E FG HI J True", &[]);
}

#[test]
fn no_datagram_reaches_an_outsider_without_a_card() {
    let mut scene = Scene::new();
    let outsider = UdpSocket::bind("127.0.0.1:0").unwrap();
    outsider.set_nonblocking(true).unwrap();
    let port = outsider.local_addr().unwrap().port();
    scene.sandbox.write(
        "send.py",
        format!(
            "import errno, os, socket
own, to = socket.socket(type=socket.SOCK_DGRAM), ('127.0.0.1', {port})
own.connect(to); moved = socket.socket(fileno=os.dup2(own.fileno(), 9))
for one in own, own.dup(), moved:
    for send in lambda: one.sendto(b'x', to), lambda: one.sendmsg([b'x'], [], 0, to), lambda: one.send(b'x'):
        try: print(send())
        except OSError as error: print(errno.errorcode[error.errno])"
        ),
    );
    let card = format!("connect to localhost:{port}");
    scene
        .denying("python3 send.py")
        .assert(&format!("{}EPIPE EPIPE", "EACCES ".repeat(7)), &[&card]);
    assert!(outsider.recv(&mut [0]).is_err());
    scene.granting("python3 send.py").assert("1 1 1 1 1 1 1 EPIPE EPIPE", &[&card]);
    assert!(outsider.recv(&mut [0]).is_ok());
}
