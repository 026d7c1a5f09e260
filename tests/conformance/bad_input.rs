//! Bad input gets an error that names the cause and the next step, and the daemon goes on serving.

use std::io::Write;
use std::os::unix::net::UnixStream;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};

use crate::live::{CLASS, Live, plain};
use crate::support::{Sandbox, assert_contains, request, run, run_with_input};

/// Does `harm` while a request waits, which then has to be approved as if nothing had happened.
fn survives(harm: impl FnOnce(&mut Live)) {
    let mut live = Live::new();
    let asked = live.pend(request("still:here"));
    harm(&mut live);
    live.approver.approve(&asked.id);
    assert_eq!(live.agent.verdict(&asked)["granted"], true);
    assert_eq!(live.sandbox.kinds_of(&asked.id), ["pending", "granted"]);
}

#[test]
fn malformed_json_is_named_and_the_connection_goes_on() {
    survives(|live| {
        let deep = "[".repeat(1000);
        for (line, code) in [
            (&b"{\"jsonrpc\":"[..], -32700),
            (b"\xff\xfe", -32700),
            (deep.as_bytes(), -32700),
            (b"[]", -32600),
            (b"{}", -32600),
        ] {
            live.agent.send_raw([line, b"\n"].concat());
            let error = live.agent.reply(Value::Null).unwrap_err();
            assert_eq!(error.code, code);
            assert_contains(error.message, "send one object a line");
        }
        assert_eq!(live.agent.call("frobnicate", json!({})).unwrap_err().code, -32601);
    });
}

#[test]
fn an_unknown_value_or_a_wrong_field_is_named() {
    survives(|live| {
        for (changes, parts) in [
            (json!({ "risk": "low" }), ["risk", "medium, high"]),
            (json!({ "channel": "email" }), ["channel", "cli, telegram, voice"]),
            (json!({ "reversibility": "maybe" }), ["maybe", "reversible_with_cost"]),
            (json!({ "args": [] }), ["args", "map"]),
            (json!({ "request_id": "7" }), ["request_id", "UUID"]),
            (json!({ "timeout_at": "tomorrow" }), ["timeout_at", "RFC 3339"]),
            (json!({ "sender": "" }), ["sender", "give"]),
            (json!({ "target": "x" }), ["`target`", "`targets`"]),
        ] {
            let error = live.agent.call("request", plain(changes.clone())).unwrap_err();
            let input = plain(changes).to_string();
            let stderr = run_with_input(&mut live.sandbox.myclaw(&["request"]), input).failure();
            assert_eq!(error.code, -32602);
            for part in parts {
                assert_contains(&error.message, part);
                assert_contains(&stderr, part);
            }
        }
        let shown = live.show(request(CLASS));
        let error = live.approver.decide(&shown, json!({ "choice": "always" })).unwrap_err();
        assert_contains(error.message, "approve, batch, routine, deny");
    });
}

#[test]
fn input_to_request_that_is_no_request_is_named() {
    let sandbox = Sandbox::new();
    let twice = request(CLASS).to_string().replacen('{', r#"{"risk":"high","#, 1);
    let huge = plain(json!({ "summary": "x".repeat(9 << 20) })).to_string();
    for (input, cause) in [
        (&b""[..], "is empty"),
        (b"{\"sender\":\n}", "line 2"),
        (b"{} {}", "trailing characters"),
        (b"[]", "not a JSON object"),
        (b"{}", "missing field `channel`"),
        (b"\xff\xfe{\0}\0", "not UTF-8"),
        (twice.as_bytes(), "duplicate field `risk`"),
        (huge.as_bytes(), "1 MiB"),
    ] {
        let finished = run_with_input(&mut sandbox.myclaw(&["request"]), input);
        assert_eq!((finished.code, finished.stdout.as_str()), (1, ""));
        assert_contains(finished.stderr, cause);
    }
}

#[test]
fn a_message_is_at_most_1_mib() {
    survives(|live| {
        let call =
            r#"{"jsonrpc":"2.0","id":"big","method":"active_batches","params":{"sender":"a"}}"#;
        let padded = |length: usize| format!("{call}{}\n", " ".repeat(length - call.len()));
        live.agent.send_raw(padded(1 << 20));
        assert_eq!(live.agent.reply("big"), Ok(json!([])));
        live.agent.send_raw(padded((1 << 20) + 1));
        assert_contains(live.agent.reply(Value::Null).unwrap_err().message, "1 MiB");
    });
}

#[test]
fn a_sender_past_100_pending_requests_is_told_so_and_others_can_still_ask() {
    survives(|live| {
        let flood = || plain(json!({ "sender": "cli:flood" }));
        (0..100).for_each(|_| _ = live.agent.send("request", flood()));
        live.sandbox.wait_for_pending(101);
        assert_contains(live.agent.call("request", flood()).unwrap_err().message, "100 requests");
        live.pend(request(CLASS));
    });
}

#[test]
fn an_approver_can_still_connect_when_agents_have_used_up_their_1024_connections() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    survives(|live| {
        let mut agents: Vec<_> = (1..1024).map(|_| live.sandbox.agent()).collect();
        agents[1022].call("active_batches", json!({ "sender": "a" })).unwrap();
        assert_contains(live.sandbox.agent().reply(Value::Null).unwrap_err().message, "1024");
        assert_eq!(live.sandbox.approver().pending_ids().len(), 1);
    });
}

#[test]
fn a_slow_reader_stalls_nobody() {
    let mut deaf = Vec::new();
    survives(|live| {
        for (socket, method) in [("agent.sock", "frobnicate"), ("approver.sock", "pending")] {
            let mut stream = UnixStream::connect(live.sandbox.state.join(socket)).unwrap();
            let call =
                |method| format!("{}\n", json!({ "jsonrpc": "2.0", "id": 1, "method": method }));
            stream.write_all(call("watch").as_bytes()).unwrap();
            // A write that stalls shows that the daemon has answers which it cannot be rid of.
            stream.set_write_timeout(Some(std::time::Duration::from_millis(300))).unwrap();
            while stream.write_all(call(method).repeat(100).as_bytes()).is_ok() {}
            deaf.push(stream);
        }
    });
}

#[test]
fn a_bad_config_is_named_and_nothing_runs() {
    let sandbox = Sandbox::new();
    for (config, cause) in [("[pause]\nnromal = \"3s\"", "nromal"), ("[timeout]\ncli = 5", "unit")]
    {
        sandbox.config(config);
        for args in [&["daemon"][..], &["run", "--", "touch", "hello.txt"]] {
            let stderr = sandbox.run(args).failure();
            [cause, "config.toml", "Correct the file"]
                .iter()
                .for_each(|part| assert_contains(&stderr, part));
        }
        assert_contains(sandbox.run(&["status"]).stdout, cause);
    }
    assert_eq!(sandbox.read("hello.txt"), None);
}

#[test]
fn a_config_that_goes_bad_under_a_daemon_grants_nothing_until_it_is_mended() {
    survives(|live| {
        live.settle(request(CLASS), "batch");
        live.sandbox.config("[policy]\nnevr = [\"deploy:*\"]");
        assert_contains(live.agent.call("request", request(CLASS)).unwrap_err().message, "nevr");
        assert_contains(live.sandbox.run(&["status"]).stdout, "nevr");
        live.sandbox.config(crate::support::NO_PAUSE);
        assert_eq!(live.at_once(request(CLASS))["via"], "batch");
    });
}

#[test]
fn a_home_that_cannot_be_written_is_named_and_nothing_runs() {
    let sandbox = Sandbox::new();
    // Permissions do not hold root back, but nobody can make a folder inside a file.
    let home = sandbox.write("file", "").join("home");
    for args in [&["daemon"][..], &["run", "--", "touch", "hello.txt"]] {
        let stderr = run(sandbox.myclaw(args).env("MYCLAW_HOME", &home)).failure();
        assert_contains(&stderr, &format!("cannot write to {}", home.display()));
        assert_contains(&stderr, "set MYCLAW_HOME");
    }
    assert_eq!(sandbox.read("hello.txt"), None);
}

#[test]
fn a_second_daemon_names_the_first_and_leaves_it_serving() {
    survives(|live| {
        let stderr = live.sandbox.run(&["daemon"]).failure();
        assert_contains(&stderr, &format!("pid {}", live.daemon.as_ref().unwrap().pid()));
        assert_contains(&stderr, "myclaw daemon stop");
        assert_eq!(live.sandbox.approver().pending_ids().len(), 1);
    });
}
