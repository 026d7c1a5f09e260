//! `undone` is what a comparison found, and whatever myclaw could not see makes it `partial`.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::rig::Rig;
use crate::scene::{Scene, TRACE, assert_first_line, assert_result};
use crate::support::{Running, assert_contains, eventually, is_alive, send_signal};

const EARLIER: &str = "ea411e40-0000-4000-8000-000000000000";

#[test]
fn a_path_that_needed_no_step_is_compared_all_the_same() {
    let mut rig = Rig::new();
    rig.sh("echo old | tee a b");
    rig.act("echo new | tee a b");
    rig.sh("echo old > a");
    let plan = rig.plan(false);
    rig.sh("echo late > a");
    let why = "a: it differs from its saved state after the undo";
    assert_eq!(rig.remains(&rig.apply(plan)), [why]);
    assert_eq!(rig.sh("cat a b"), "late\nold\n");
}

#[test]
fn three_commands_that_append_to_one_file_at_once_are_undone_in_every_order() {
    let mut scene = Scene::new();
    // A capital letter appends, and its small letter ends the command. The grants are A, B, C.
    for order in ["ABCabc", "CBAcba", "BACbca", "CABacb", "BAbCac", "CcBAba"] {
        let trace = uuid::Uuid::new_v4().to_string();
        scene.sandbox.write("log", "before\n");
        let mut commands = ["A", "B", "C"].map(|name| {
            let script = format!("echo ready; read go; echo {name} >> log; echo written; read end");
            let command = scene.start(&["--trace", &trace, "--", "sh", "-c", &script]);
            command.wait_for_stdout("ready");
            command
        });
        for step in order.bytes() {
            let command = &mut commands[usize::from(step.to_ascii_uppercase() - b'A')];
            command.write("\n");
            match step.is_ascii_uppercase() {
                true => command.wait_for_stdout("written"),
                false => drop(command.finish().success()),
            }
        }
        assert_result(&scene.undo(json!({ "trace_id": trace })), "undone", "restored");
        assert_eq!(scene.sandbox.read("log").unwrap(), "before\n", "{order}");
    }
}

#[test]
fn only_goes_back_to_before_the_first_write_while_a_command_that_was_granted_earlier_runs() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old\n");
    let script = "echo ready; read go; echo late > a; echo written; read end";
    let mut running = scene.start(&["--trace", TRACE, "--", "sh", "-c", script]);
    running.wait_for_stdout("ready");
    scene.confined(TRACE, "echo early > a");
    running.write("\n");
    running.wait_for_stdout("written");
    scene.sandbox.run(&["undo", "--yes", "--only", "a"]).success();
    assert_eq!(scene.sandbox.read("a").unwrap(), "old\n");
}

#[test]
fn only_is_partial_where_an_action_may_have_changed_the_file_unseen() {
    let mut scene = Scene::new();
    let fields = json!({ "summary": "a call", "reversibility": "irreversible" });
    let called = scene.grant(scene.request("socket_connect:/run/editor", fields));
    scene.finish(&called);
    let only = json!({ "only": [scene.sandbox.path("a")] });
    assert_first_line(&scene.undo_with_yes(only), "partial", "a call` has effects");
}

#[test]
fn a_file_is_as_before_by_each_of_its_names() {
    for (second, after) in [("echo 2 >> b", "old\nold\n"), ("rm b", "old\nold\n")] {
        let mut scene = Scene::new();
        scene.sh("echo old > a; ln a b");
        scene.confined(TRACE, "echo 1 >> a");
        scene.confined(TRACE, second);
        assert_result(&scene.undo(json!({})), "undone", "restored");
        assert_eq!(scene.sh("cat a b"), after, "{second}");
    }
}

#[test]
fn a_name_that_has_become_a_file_of_its_own_since_the_write_makes_it_partial() {
    let mut scene = Scene::new();
    scene.sh("echo old > a; ln a b; ln a c");
    scene.confined(TRACE, "echo 1 >> a");
    scene.sh("cp b copy; mv copy b");
    assert_first_line(&scene.undo(json!({})), "partial", "another name");
}

#[test]
fn a_name_that_an_earlier_granted_command_moves_after_a_write_to_another_is_partial() {
    let mut scene = Scene::new();
    scene.sh("echo old > a; ln a twin");
    let mut moving =
        scene.start(&["--trace", TRACE, "--", "sh", "-c", "echo ready; read go; mv a c"]);
    moving.wait_for_stdout("ready");
    scene.confined(TRACE, "echo 1 >> twin");
    moving.write("\n");
    moving.finish().success();
    assert_first_line(&scene.undo_with_yes(json!({ "force": true })), "partial", "another name");
}

#[test]
fn only_finds_a_write_that_was_made_under_another_name() {
    let mut scene = Scene::new();
    scene.sh("echo old > a; ln a twin");
    scene.confined(TRACE, "echo 1 >> a");
    assert_contains(scene.sandbox.run(&["undo", "--only", "twin"]).success(), "Restored");
    assert_eq!(scene.sh("cat twin"), "old\n");
}

#[test]
fn only_is_partial_for_a_write_that_was_made_under_a_name_that_is_gone() {
    let mut scene = Scene::new();
    scene.sh("echo old > a; ln a twin");
    scene.confined(TRACE, "echo new >> twin");
    scene.confined(TRACE, "rm twin");
    let result = scene.undo_with_yes(json!({ "only": [scene.sandbox.path("a")] }));
    assert_result(&result, "partial", "a: it was written to under another name");
}

#[test]
fn a_new_file_that_the_command_moved_into_build_output_goes() {
    let mut scene = Scene::new();
    scene.sandbox.write("build/CACHEDIR.TAG", "");
    scene.sandbox.write("move.sh", "echo new > a; mv a build/");
    scene.confined(TRACE, "sh move.sh");
    assert_result(&scene.undo_with_yes(json!({})), "undone", "build/a");
    assert_eq!(scene.sh("ls build"), "CACHEDIR.TAG\n");
}

#[test]
fn a_write_through_a_name_that_the_turn_made_is_taken_back_under_the_old_name() {
    let mut scene = Scene::new();
    scene.sh("echo old > a");
    scene.confined(TRACE, "ln a b");
    scene.confined(TRACE, "echo 1 >> b");
    assert_result(&scene.undo(json!({})), "undone", "restored");
    assert_eq!(scene.sh("ls; cat a"), "a\nold\n");
}

#[test]
fn a_write_that_stays_under_a_name_that_the_turn_never_used_is_partial() {
    let mut scene = Scene::new();
    scene.sh("echo old > a; ln a b");
    scene.confined(TRACE, "echo 1 >> a");
    scene.confined(TRACE, "rm a");
    assert_first_line(&scene.undo(json!({})), "partial", "another name");
    assert_eq!(scene.sh("cat a b"), "old\nold\n1\n");
}

#[test]
fn a_change_through_an_earlier_commands_server_is_partial_unless_that_turn_is_undone_too() {
    const SERVER: &str = "import socket
server = socket.socket(socket.AF_UNIX); server.bind('socket'); server.listen()
while True:
    client, _ = server.accept(); open('a', 'w').write('new'); client.close()";
    const CLIENT: &str =
        "import socket; s = socket.socket(socket.AF_UNIX); s.connect('socket'); s.recv(1)";
    for is_undone_too in [false, true] {
        let mut scene = Scene::new();
        for (path, text) in [("server.py", SERVER), ("client.py", CLIENT), ("a", "old")] {
            scene.sandbox.write(path, text);
        }
        scene.confined(EARLIER, "python3 server.py >/dev/null 2>&1 & echo $! > pid");
        eventually("the server", || scene.sandbox.path("socket").exists().then_some(()));
        scene.confined(TRACE, "until python3 client.py; do sleep 0.1; done");
        assert_eq!(scene.sandbox.read("a").unwrap(), "new");
        if is_undone_too {
            let result = scene.undo_with_yes(json!({ "last": 2 }));
            assert!(!result["message"].as_str().unwrap().contains("server that"), "{result:#}");
            assert_eq!(scene.sandbox.read("a").unwrap(), "old");
        } else {
            let result = scene.undo_with_yes(json!({}));
            send_signal(scene.pids("pid")[0], Signal::SIGKILL);
            assert_first_line(&result, "partial", "server");
        }
    }
}

#[test]
fn a_fetch_from_the_turns_own_server_leaves_nothing() {
    let mut scene = Scene::new();
    let server = "import http.server as h
server = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)
print(server.server_port, file=open('port', 'w'), flush=True); server.serve_forever()";
    scene.sandbox.write("server.py", server);
    scene.confined(TRACE, "python3 server.py >/dev/null 2>&1 &");
    let port = scene.pids("port")[0];
    scene.confined(TRACE, &format!("curl -sS localhost:{port}/port > fetched"));
    assert_result(&scene.undo_with_yes(json!({})), "undone", "fetched");
}

/// Starts a command that changes `a` and leaves an orphan with no environment, and then kills its
/// wrapper and its supervisor. Gives the processes that live on, and what holds their input open.
fn orphaned_command(scene: &mut Scene) -> (Vec<u32>, Running) {
    scene.sandbox.write("a", "old\n");
    // With no supervisor they can start no program, so they only wait for input.
    let script = "echo new > a; exec 3<&0
                  (env -i setsid sh -c 'echo $$ > orphan; read end' <&3 &)
                  echo $PPID $$ > pids; read end";
    let wrapper = scene.start(&["--trace", TRACE, "--", "sh", "-c", script]);
    let (pids, orphan) = (scene.pids("pids"), scene.pids("orphan")[0]);
    scene.wait_until_running();
    // Neither gets the time to notice the other's end.
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        [wrapper.pid(), pids[0]].into_iter().for_each(|pid| send_signal(pid, signal));
    }
    eventually("their end", || (!is_alive(wrapper.pid()) && !is_alive(pids[0])).then_some(()));
    assert!(is_alive(pids[1]) && is_alive(orphan));
    (vec![pids[1], orphan], wrapper)
}

#[test]
fn a_command_whose_wrapper_and_supervisor_were_both_killed_is_stopped() {
    let mut scene = Scene::new();
    let (survivors, _input) = orphaned_command(&mut scene);
    let result = scene.undo_with_yes(json!({}));
    let living: Vec<_> = survivors.into_iter().filter(|pid| is_alive(*pid)).collect();
    living.iter().for_each(|pid| send_signal(*pid, Signal::SIGKILL));
    assert_eq!(living, [0; 0]);
    assert_contains(result["message"].as_str().unwrap(), "stopped `");
    assert_eq!(scene.sandbox.read("a").unwrap(), "old\n");
}

#[test]
fn a_journal_that_a_power_failure_left_empty_is_partial() {
    let mut scene = Scene::new();
    orphaned_command(&mut scene).0.into_iter().for_each(|pid| send_signal(pid, Signal::SIGKILL));
    scene.sh("truncate -s 0 $MYCLAW_HOME/undo/journals/*/log");
    scene.restart();
    assert_first_line(&scene.undo_with_yes(json!({})), "partial", "power failure");
    assert_eq!(scene.sandbox.read("a").unwrap(), "new\n");
}

#[test]
fn dependencies_that_cannot_come_back_are_partial_and_name_the_command_that_installs_them() {
    let mut scene = Scene::with("[undo]\nmax_action = \"64 KiB\"");
    scene.sh("echo {} | tee package.json package-lock.json; mkdir -p node_modules/left-pad
              head -c 200000 /dev/urandom > node_modules/left-pad/index.js");
    scene.sandbox.write("upgrade.sh", "echo newer > node_modules/left-pad/index.js");
    scene.confined(TRACE, "sh upgrade.sh");
    assert_first_line(&scene.undo_with_yes(json!({})), "partial", "`npm ci`");
}

#[test]
fn the_report_starts_with_what_cannot_be_taken_back_and_leaves_out_reads() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/notes", "text");
    scene.edit("a", "new", json!({ "trace_id": TRACE }));
    let read = json!({ "trace_id": TRACE, "summary": "a look", "args": { "path": "~/notes" } });
    for (class, level) in
        [("fs_read:~/notes", "irreversible"), ("web_fetch:example.com", "reversible_with_cost")]
    {
        let mut request = scene.request(class, read.clone());
        request["reversibility"] = json!(level);
        if class.starts_with("web") {
            request["args"] = json!({ "url": "https://example.com/" });
        }
        let request_id = scene.grant(request);
        scene.finish(&request_id);
    }
    assert_result(&scene.undo(json!({ "dry_run": true })), "undone", "would end as undone.");
    let fields = json!({ "trace_id": TRACE, "summary": "mail", "reversibility": "irreversible" });
    let sent = scene.grant(scene.request("email_send:ada", fields));
    scene.finish(&sent);
    let result = scene.undo(json!({}));
    assert_first_line(&result, "partial", "mail` has effects that cannot be taken back");
    let lines: Vec<_> = result["message"].as_str().unwrap().lines().collect();
    assert_eq!(
        (lines[1], lines[3], lines.len()),
        ("Cannot be taken back:", "Done:", 6),
        "{lines:#?}"
    );
}

#[test]
fn a_write_that_an_undo_has_copied_to_another_name_is_not_called_undone() {
    let mut scene = Scene::new();
    scene.sh("echo old > a; ln a twin; echo 'mv a ../moved' > ../work");
    let request_id = scene.grant(scene.writing("twin", json!({ "trace_id": TRACE })));
    scene.sh("echo new > twin");
    scene.finish(&request_id);
    let later = json!({ "trace_id": "7ace0000-0000-4000-8000-000000000001" });
    scene.command("sh ../work", later.clone());
    scene.undo_with_yes(later);
    assert_eq!(scene.sh("cat a"), "new\n");
    let result = scene.undo_with_yes(json!({ "trace_id": TRACE }));
    assert_first_line(&result, "partial", "another name");
    assert_eq!(scene.sh("cat twin"), "old\n");
}
