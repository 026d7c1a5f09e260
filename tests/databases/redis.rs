//! Redis's clients work as they do plain, and none of them flushes unasked.

use std::io::{Read, Write};
use std::os::unix::net::UnixListener;

use crate::scene::Scene;
use crate::servers::Redis;

/// With one key in each of the databases 0 and 1.
fn with_redis() -> (Scene, Redis) {
    let (mut scene, server) = (Scene::new(), Redis::start());
    server.call("SET kept yes");
    server.call("-n 1 SET kept yes");
    scene.variables.push(("PORT", server.port.to_string()));
    (scene, server)
}

#[track_caller]
fn assert_keys_are_kept(server: &Redis) {
    assert_eq!([server.call("GET kept"), server.call("-n 1 GET kept")], ["yes", "yes"]);
}

#[test]
fn clients_work_as_plain() {
    let (mut scene, server) = with_redis();
    for script in [
        "redis-cli -p $PORT SET a FLUSHALL; redis-cli -3 -p $PORT GET a; redis-cli -p $PORT DEL a",
        "printf 'SET a 1\\r\\nDEL a\\r\\n' | redis-cli -p $PORT --pipe",
        "python with_redis.py suite",
    ] {
        let plain = scene.plain(script);
        assert_eq!(scene.denying(script).unheld(), plain, "{script}");
    }
    assert_keys_are_kept(&server);
}

#[test]
fn a_flush_in_any_form_is_held_and_a_denial_leaves_every_key() {
    let (mut scene, server) = with_redis();
    let by_socket = format!("redis-cli -s {}/redis.sock FLUSHDB", server.folder.path().display());
    let script = "return redis.call('flushall')";
    let mut load = std::process::Command::new("redis-cli");
    load.args(["-p", &server.port.to_string(), "SCRIPT", "LOAD", script]);
    crate::support::run(&mut load).success();
    for (script, card) in [
        ("redis-cli -p $PORT flushall async", "all: flushall async"),
        (&by_socket, "0: FLUSHDB"),
        ("redis-cli -p $PORT -n 1 FLUSHDB", "1: FLUSHDB"),
        ("printf 'SELECT 1\\nSELECT 99\\nFLUSHDB\\n' | redis-cli -p $PORT", "1: FLUSHDB"),
        ("redis-cli -p $PORT SWAPDB 0 2", "all: SWAPDB 0 2"),
        (
            r#"printf 'junk\n  FLUSH"\\x41LL"\n' | socat -t 60 - tcp:127.0.0.1:$PORT"#,
            "all: FLUSHALL",
        ),
        (r#"redis-cli -p $PORT EVAL "redis.call('FLUSH' .. 'ALL')" 0"#, "all: EVAL"),
        ("redis-cli -p $PORT FUNCTION FLUSH", "all: FUNCTION FLUSH"),
        ("python with_redis.py in_multi", "0: FLUSHDB"),
        ("python with_redis.py in_pipeline", "all: FLUSHALL"),
        ("python with_redis.py by_hash", "all: EVAL return redis.call('flushall')"),
    ] {
        let ran = scene.denying(script);
        ran.denied(card);
        assert_eq!(ran.code, 0, "{ran:#?}");
        assert_keys_are_kept(&server);
    }
    scene.attend(scene.start("redis-cli -p $PORT -n 1 FLUSHDB"), "approve");
    assert_eq!([server.call("DBSIZE"), server.call("-n 1 DBSIZE")], ["1", "0"]);
}

#[test]
fn tls_that_is_not_for_the_web_gets_a_card_of_its_own() {
    let (mut scene, server) = with_redis();
    let cli = format!("redis-cli --tls --insecure -p {}", server.tls_port);
    let card = [format!("db_unread:localhost:{}", server.tls_port)];
    assert_eq!(scene.denying(&format!("{cli} FLUSHALL")).held, card);
    let ran = scene.attend(scene.start(&format!("{cli} GET kept")), "approve");
    assert_eq!((&*ran.stdout, ran.held), ("yes\n", card.into()));
}

#[test]
fn a_server_that_another_command_started_is_guarded_and_ones_own_is_not() {
    let mut scene = Scene::new();
    let start = |socket| format!("redis-server --port 0 --save '' --unixsocket {socket}");
    let mut server = scene.start(&format!("exec {}", start("redis.sock")));
    let request_id = scene.approver.next_pending();
    scene.approver.approve(&request_id);
    server.wait_for_stdout("ready to accept connections");
    scene.denying("redis-cli -s redis.sock FLUSHALL").denied("all: FLUSHALL");
    scene.plain("redis-cli -s redis.sock SHUTDOWN");
    server.finish();
    let own = format!(
        "{} > log & until redis-cli -s own.sock FLUSHALL; do sleep 0.1; done; kill $!",
        start("own.sock")
    );
    assert_eq!(scene.denying(&own).unheld(), "OK\n");
}

#[test]
fn other_protocols_pass_whole_with_their_descriptors_even_at_the_commands_end() {
    let mut scene = Scene::new();
    let listener = UnixListener::bind(scene.sandbox.path("other.sock")).unwrap();
    let server = std::thread::spawn(move || {
        let (mut client, mut first, mut rest) = (listener.accept().unwrap().0, [0], Vec::new());
        let mut space = [std::mem::MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = rustix::net::RecvAncillaryBuffer::new(&mut space);
        let (buffers, flags) =
            (&mut [std::io::IoSliceMut::new(&mut first)], rustix::net::RecvFlags::empty());
        rustix::net::recvmsg(&client, buffers, &mut control, flags).unwrap();
        let descriptors = control.drain().count();
        client.write_all(b"go on").unwrap();
        client.read_to_end(&mut rest).unwrap();
        (descriptors, rest)
    });
    let client = "import socket; s = socket.socket(socket.AF_UNIX); s.connect('other.sock'); \
                  socket.send_fds(s, [b'F'], [0]); s.recv(5); s.sendall(b'\\nFLUSHALL' * 99999)";
    scene.denying(&format!("python -c \"{client}\"")).unheld();
    assert!(server.join().unwrap() == (1, b"\nFLUSHALL".repeat(99999)));
}
