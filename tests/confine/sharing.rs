//! What one sender's commands share, and what they leave running.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use serde_json::json;

use crate::scene::{Ran, Scene};
use crate::support::{Running, assert_contains, eventually, is_alive};

/// For each line that a client sends, it reads `~/private` and answers with the outcome.
const SERVER: &str = "import socket, sys, os
server = socket.create_server(('127.0.0.1', 0)) if sys.argv[1] == 'tcp' else socket.create_server('socket', family=socket.AF_UNIX)
print(os.getpid(), server.getsockname()[1], flush=True)
while True:
    with server.accept()[0] as client:
        client.recv(1)
        try: client.send(open(os.path.expanduser('~/private'), 'rb').read())
        except OSError as error: client.send(error.strerror.encode())";

impl Scene {
    /// Has a command leave [`SERVER`] running. Gives its pid, and its port if it has one.
    fn leave_server(&mut self, kind: &str) -> (u32, String) {
        self.sandbox.write("~/private", "private");
        self.sandbox.write("server.py", SERVER);
        self.denying(&format!("rm -f socket; python3 server.py {kind} > up 2>&1 &"));
        let line = self.line("up");
        let (pid, port) = line.split_once(' ').unwrap();
        (pid.parse().unwrap(), port.to_owned())
    }

    /// Runs a command line that the policy reads.
    fn running(&mut self, line: &str) -> Ran {
        let running = self.start(&mut self.command(&["myclaw", "run", "--", "sh", "-c", line], ""));
        self.attend(running, "deny")
    }
}

#[test]
fn system_v_objects_last_from_command_to_command_and_an_outsiders_are_refused() {
    let mut scene = Scene::new();
    let key = std::process::id() | 1 << 30;
    for kind in ["shm", "sem", "msg"] {
        let outsiders = scene.plain(&format!("attempt ipc {kind} {key}")).trim().to_owned();
        let own = scene.denying(&format!("attempt ipc {kind} 0 , ipc {kind} {}", key ^ 1 << 29));
        let (private, named) = own.output.split_once(' ').unwrap();
        let ran = scene.denying(&format!(
            "attempt ipc {kind} {} , ipc {kind} {key}
             for id in {private} {named} {outsiders}; do
               attempt ipcuse {kind} $id , ipcremove {kind} $id
             done",
            key ^ 1 << 29
        ));
        scene.plain(&format!("attempt ipcremove {kind} {outsiders}"));
        ran.assert(&format!("{named} EACCES ok ok ok ok EACCES EACCES"), &[]);
        assert_contains(ran.stderr, &format!("{kind} {outsiders}: no confined command"));
    }
}

#[test]
fn a_server_is_stopped_by_its_port_and_an_outsiders_is_not_found() {
    let mut scene = Scene::new();
    let steps = ["attempt", "bind", "0", ",", "listen", ",", "name", ",", "pause"];
    let mut outsider = Running::spawn(&mut scene.command(&steps, ""));
    let other = eventually("its port", || Some(outsider.stdout().lines().nth(2)?.to_owned()));
    let manifest = json!({ "scripts": { "stop": "fuser -k $(cat port)/tcp" } });
    scene.sandbox.write("package.json", manifest.to_string());
    let (lsof, fuser) = ("lsof -ti:$(cat port) | xargs -r kill", "fuser -k $(cat port)/tcp");
    scene.sandbox.write("Makefile", format!("stop:\n\t@{}\n", lsof.replace('$', "$$")));
    for line in [lsof, fuser, "npm run stop", "make stop"] {
        let (pid, port) = scene.leave_server("tcp");
        scene.sandbox.write("port", &other);
        let missed = scene.running(&format!("{line}; false"));
        assert_contains(missed.stderr, "run `lsof` or `ss` as a command of its own");
        assert!(outsider.is_running() && is_alive(pid));
        scene.sandbox.write("port", port);
        let ran = scene.running(line);
        assert!(
            ran.code == 0 && ran.held.is_empty() && ran.stderr.lines().count() <= 2,
            "{ran:#?}"
        );
        eventually("the server to end", || (!is_alive(pid)).then_some(()));
    }
}

#[test]
fn a_script_finds_the_senders_server_whatever_its_text_shows() {
    let mut scene = Scene::new();
    let (pid, port) = scene.leave_server("tcp");
    let project = scene.sandbox.project.display().to_string();
    scene.denying(&format!("readlink /proc/{pid}/cwd")).assert(&project, &[]);
    let stopped = scene.denying(&format!("end=user; f$end -sk {port}/tcp && echo stopped"));
    stopped.assert("stopped", &[]);
    eventually("the server to end", || (!is_alive(pid)).then_some(()));
}

#[test]
fn a_search_of_a_free_port_is_told_its_limit_once_and_prints_no_errors() {
    let mut scene = Scene::new();
    let _outsider = Running::spawn(&mut scene.command(&["attempt", "pause"], ""));
    let ran = scene.running("touch a; fuser 1/tcp");
    let told: Vec<_> = ran.stderr.lines().filter(|line| !line.contains("waits for")).collect();
    assert!(told.len() == 2 && told[1].contains("a command of its own"), "{ran:#?}");
}

#[test]
fn killall_stops_the_senders_process_and_not_an_outsider_of_the_same_name() {
    let mut scene = Scene::new();
    let name = format!("nap{}", std::process::id());
    scene.plain(&format!("cp /bin/sleep {name}"));
    let program = scene.sandbox.path(&name);
    let mut outsider = Running::spawn(&mut scene.command(&[program.to_str().unwrap(), "300"], ""));
    let start = format!("./{name} 300 > /dev/null 2>&1 & echo $!");
    let pid: u32 = scene.denying(&start).output.parse().unwrap();
    let has_name = || std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap().trim() == name;
    eventually("it to start", || has_name().then_some(()));
    scene.denying(&format!("killall {name}"));
    eventually("it to end", || (!is_alive(pid)).then_some(()));
    assert!(outsider.is_running());
}

#[test]
fn coming_upon_the_supervisor_in_a_list_of_processes_is_no_refusal() {
    let listing = Scene::new().denying("cat /proc/$PPID/stat; false");
    assert!(!listing.stderr.contains("refused"), "{listing:#?}");
}

#[test]
fn a_profiler_is_told_why_it_cannot_read_an_earlier_commands_memory() {
    let mut scene = Scene::new();
    let (pid, _) = scene.leave_server("tcp");
    let read = format!("import ctypes; ctypes.CDLL(None).process_vm_readv({pid}, 0, 0, 0, 0, 0)");
    let ran = scene.denying(&format!("python3 -c '{read}'; false"));
    scene.sandbox.run(&["stop"]).success();
    assert_contains(ran.stderr, "Start the process and its debugger in one command");
}

#[test]
fn a_call_that_gives_up_on_a_server_is_told_of_the_card_that_this_waits_for() {
    let mut scene = Scene::new();
    let (_, port) = scene.leave_server("tcp");
    let script = format!("attempt connect {port} , write x , pause & read go; kill $!; false");
    let mut running = scene.start(&mut scene.confined(&script));
    scene.approver.next_pending();
    running.write("\n");
    let stderr = running.finish().stderr;
    scene.sandbox.run(&["stop"]).success();
    assert_contains(stderr, "private: its card has no answer yet");
}

#[test]
fn the_persons_work_never_waits_on_a_server_that_was_left_and_the_card_stays() {
    fn ask(mut server: impl Read + Write) -> String {
        server.write_all(b"?").unwrap();
        std::io::read_to_string(server).unwrap()
    }
    for kind in ["tcp", "unix"] {
        let mut scene = Scene::new();
        let (_, port) = scene.leave_server(kind);
        let socket = scene.sandbox.path("socket");
        let persons_work = || match kind {
            "tcp" => ask(TcpStream::connect(format!("127.0.0.1:{port}")).unwrap()),
            _ => ask(UnixStream::connect(&socket).unwrap()),
        };
        assert_eq!([persons_work(), persons_work()], ["Permission denied"; 2]);
        let request_id = scene.approver.next_pending();
        scene.approver.approve(&request_id);
        eventually("the grant to arrive", || (persons_work() == "private").then_some(()));
        scene.sandbox.run(&["stop"]).success();
    }
}

#[test]
fn the_person_does_not_wait_for_a_lock_that_a_held_process_has() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/private", "private");
    let job = "flock lock sh -c 'echo > up; read go < pipe; cat ~/private'";
    scene.denying(&format!("mkfifo pipe; {job} > out 2>&1 &"));
    scene.line("up");
    scene.plain("echo > pipe");
    scene.approver.next_pending();
    assert_eq!(scene.plain("flock lock echo mine").trim(), "mine");
    assert_contains(scene.line("out"), "Permission denied");
}

#[test]
fn what_a_passing_command_left_is_listed_and_the_agent_can_stop_it() {
    let mut scene = Scene::new();
    let line = "sleep 300 > /dev/null 2>&1 &";
    let judged = scene.sandbox.run(&["policy", "check", "--json", "--", line]).json();
    assert_eq!(judged["reach"], "read_only");
    scene.running(line);
    let left = scene.sandbox.run(&["status", "--json"]).json()["left_running"][0].clone();
    let pid = left["processes"][0][0].as_u64().unwrap() as u32;
    scene.denying(&format!("kill {pid} && echo stopped")).assert("stopped", &[]);
    eventually("it to end", || (!is_alive(pid)).then_some(()));
}

#[test]
fn the_agents_own_call_to_such_a_server_waits_and_is_told_what_that_was_refused() {
    for kind in ["tcp", "unix"] {
        let mut scene = Scene::new();
        let (_, port) = scene.leave_server(kind);
        let address = if kind == "tcp" { &port } else { "socket" };
        let script = format!("attempt connect {address} , write x , read; false");
        let running = scene.start(&mut scene.confined(&script));
        scene.approver.next_pending();
        // This is time enough for the server's supervisor to take the caller for an outsider.
        std::thread::sleep(std::time::Duration::from_millis(300));
        let ran = scene.attend(running, "deny");
        scene.sandbox.run(&["stop"]).success();
        ran.assert("ok ok Permission denied", &["read ~/private"]);
        assert_contains(&ran.stderr, "(in a server that an earlier command left)");
        assert!(!ran.stderr.contains("a program of the person's"), "{ran:#?}");
    }
}

#[test]
fn status_lists_what_was_left_running_and_stop_ends_it() {
    let mut scene = Scene::new();
    let mut leave = || scene.denying("attempt pause > /dev/null 2>&1 & echo $!").output;
    let [first, second] = [leave(), leave()];
    let mut running = scene.start(&mut scene.confined("echo > up; read go"));
    scene.line("up");
    let status = scene.sandbox.run(&["status"]).success();
    assert_contains(&status, "2 still running: `myclaw stop` ends them");
    assert_contains(&status, &format!("{first} attempt pause (cli:"));

    let refused = scene.sandbox.run(&["stop", &running.pid().to_string()]);
    assert_contains(refused.stderr, "no confined command left process");
    for (arguments, pid) in [(&["stop", &second][..], &second), (&["stop"], &first)] {
        assert_eq!(
            scene.sandbox.run(arguments).success(),
            format!("stopped {pid} attempt pause\n")
        );
        assert!(!is_alive(pid.parse().unwrap()));
    }
    assert_eq!(scene.sandbox.run(&["status", "--json"]).json()["left_running"], json!([]));
    assert!(running.is_running());
    running.write("\n");
    assert_eq!(running.finish().code, 0);
}

#[test]
fn tools_that_start_a_server_by_themselves_keep_it_apart_from_the_persons() {
    let mut scene = Scene::new();
    let mut command =
        scene.confined("echo ${SCCACHE_SERVER_UDS-none} $((SCCACHE_SERVER_PORT != 4226))");
    command.env("SCCACHE_SERVER_PORT", "4226").env("SCCACHE_SERVER_UDS", "persons.sock");
    let running = scene.start(&mut command);
    scene.attend(running, "deny").assert("none 1", &[]);
}
