//! The MCP proxy. Its server is `cat`, so whatever it forwards comes back, and a response that
//! the test sends comes back as the server's own.

use serde_json::{Value, json};

use crate::support::{Connection, Daemon, Running, Sandbox, assert_contains, eventually};

struct Proxy {
    running: Running,
    lines_read: usize,
    approver: Connection,
    _daemon: Daemon,
    sandbox: Sandbox,
}

impl Proxy {
    fn new(config: &str, options: &[&str]) -> Self {
        let sandbox = Sandbox::quick(config);
        let _daemon = sandbox.daemon();
        let running =
            sandbox.spawn(&[&["mcp", "--patience", "5m"], options, &["--", "cat"]].concat());
        Self { running, lines_read: 0, approver: sandbox.approver(), _daemon, sandbox }
    }

    fn send(&mut self, line: impl ToString) {
        self.running.write(line.to_string() + "\n");
    }

    fn line(&mut self) -> String {
        let line = eventually("a line", || {
            let output = self.running.stdout();
            output.split_inclusive('\n').nth(self.lines_read)?.strip_suffix('\n').map(str::to_owned)
        });
        self.lines_read += 1;
        line
    }

    fn message(&mut self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    /// Asserts that nothing else is on its way through the server.
    #[track_caller]
    fn assert_quiet(&mut self) {
        self.send(r#"{"method":"ping"}"#);
        assert_eq!(self.line(), r#"{"method":"ping"}"#);
    }

    fn answer(&mut self, choice: &str) -> Value {
        let id = self.approver.next_pending();
        self.approver.answer(&id, json!({ "choice": choice, "reason": "not today" }))
    }
}

fn call(id: impl Into<Value>, tool: &str) -> Value {
    let params = json!({ "name": tool, "arguments": { "path": "a" } });
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": "tools/call", "params": params })
}

fn cancel(id: u64) -> Value {
    json!({ "method": "notifications/cancelled", "params": { "requestId": id } })
}

#[test]
fn all_else_flows_untouched_while_a_call_is_held() {
    let mut proxy = Proxy::new("", &[]);
    let held = r#"{ "id":1, "method":"tools\/call", "params":{"name":"t","arguments":{"n":1e2}} }"#;
    proxy.send(held);
    for line in [
        r#"{"id":"1",  "method":"server/discover","params":{"n":123456789012345678901234567890}}"#,
        r#"{"id":1,"result":{"text":"\ud800"}}"#,
    ] {
        proxy.send(line);
        assert_eq!(proxy.line(), line);
    }
    let request =
        eventually("a card", || proxy.approver.call("pending", json!({})).unwrap().get(0).cloned());
    assert_eq!([&request["sender"], &request["effect_class"]], ["mcp:cat", "mcp_call:cat/t"]);
    proxy.answer("approve");
    assert_eq!(proxy.line(), held);
}

#[test]
fn a_refusal_is_a_result_in_the_form_of_the_calls_era() {
    let mut proxy = Proxy::new("", &[]);
    let mut modern = call("7", "t");
    modern["params"]["_meta"] = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28" });
    for (call, result_type) in [(call(7, "t"), Value::Null), (modern, json!("complete"))] {
        proxy.send(&call);
        proxy.answer("deny");
        let response = proxy.message();
        assert_eq!(
            (&response["id"], &response["result"]["resultType"]),
            (&call["id"], &result_type)
        );
        assert_eq!(response["result"]["isError"], true);
        assert_contains(response["result"]["content"][0]["text"].as_str().unwrap(), "not today");
    }
    proxy.assert_quiet();
}

#[test]
fn no_call_reaches_the_server_in_disguise() {
    let mut proxy = Proxy::new("", &["--timeout", "0s"]);
    for line in [
        r#"{"id":1,"method":"tools/call","params":{"name":"t"},"method":"ping"}"#,
        r#"{"id":1,"method":"ping","Method":"tools/call"}"#,
        r#"{"id":1,"method":["tools/call"]}"#,
        r#"{"method":"tools/call","params":{"name":"t"}}"#,
        r#"{"id":1,"method":"tools/call","params":{"name":"t","NAME":"u"}}"#,
        r#"{"id":1,"method":"tools/call","params":{"name":"t","arguments":{"a":{"b":1,"b":2}}}}"#,
        r#"{"id":1,"method":"tools/call","params":{"name":"t","arguments":{"path":1,"PATH":2}}}"#,
        r#"{"id":1,"method":"ping"}{"id":2,"method":"tools/call"}"#,
        r#"[[{"id":1,"method":"tools/call"}]]"#,
        r#"{"id":1,"method":"tools/call","params":{"name":"t","arguments":{"n":NaN}}}"#,
    ] {
        proxy.send(line);
        assert!(proxy.message()["error"]["code"].is_i64(), "{line}");
    }
    proxy.send(json!([call(1, "t")]));
    assert_contains(proxy.line(), "timed out");
    proxy.send("{\"a\":\r{\"method\":\"tools/call\"}\r}");
    assert!(!proxy.line().contains('\r'));
    proxy.assert_quiet();
}

#[test]
fn a_held_call_is_withdrawn_when_it_is_cancelled_or_the_client_leaves() {
    let mut proxy = Proxy::new("", &[]);
    proxy.send(call(1, "t"));
    proxy.sandbox.wait_for_pending(1);
    proxy.send(call(1, "u"));
    assert_contains(proxy.line(), "still in use");
    proxy.send(cancel(1));
    proxy.sandbox.wait_for_pending(0);
    proxy.assert_quiet();

    proxy.send(call(2, "t"));
    proxy.answer("approve");
    assert_eq!(proxy.message(), call(2, "t"));
    proxy.send(cancel(2));
    assert_eq!(proxy.message(), cancel(2));

    proxy.send(call(3, "t"));
    proxy.sandbox.wait_for_pending(1);
    proxy.running.close_input();
    assert_eq!(proxy.running.finish().success().lines().count(), proxy.lines_read);
    proxy.sandbox.wait_for_pending(0);
}

#[test]
fn progress_keeps_rising_from_the_proxys_to_the_servers() {
    let mut proxy = Proxy::new("", &[]);
    let mut call = call(1, "t");
    call["params"]["_meta"] = json!({ "progressToken": 5 });
    proxy.send(&call);
    let mut last = proxy.message();
    assert_eq!(last["params"]["progressToken"], 5);
    proxy.answer("approve");
    while let message = proxy.message()
        && message != call
    {
        last = message;
    }
    let params = json!({ "progressToken": 5, "progress": 0, "total": 10 });
    proxy.send(json!({ "method": "notifications/progress", "params": params }));
    let next = last["params"]["progress"].as_u64().unwrap() + 1;
    assert_eq!(
        proxy.message()["params"],
        json!({ "progressToken": 5, "progress": next, "total": next + 10 })
    );
}

#[test]
fn undo_cancels_a_call_or_a_task_in_flight() {
    let mut proxy = Proxy::new("", &[]);
    let undo = json!({ "sender": "mcp:cat" });
    proxy.send(call(1, "t"));
    proxy.answer("approve");
    proxy.line();
    proxy.sandbox.agent().call("undo", undo.clone()).unwrap();
    assert_contains(proxy.line(), "The user undid this call");
    assert_eq!(proxy.message()["method"], "notifications/cancelled");
    proxy.send(json!({ "id": 1, "result": {} }));
    proxy.assert_quiet();

    proxy.send(call(2, "t"));
    proxy.answer("approve");
    proxy.line();
    proxy.send(json!({ "id": 2, "result": { "task": { "taskId": "x", "status": "working" } } }));
    proxy.line();
    proxy.sandbox.agent().call("undo", undo).unwrap();
    let message = proxy.message();
    assert_eq!([&message["method"], &message["params"]["taskId"]], ["tasks/cancel", "x"]);
}

#[test]
fn a_rule_makes_a_tools_writes_undoable() {
    let rule = r#"[[policy.tool]]
        match = ["mcp__files__put"]
        effect = "none"
        writes = ["path"]
        examples.batch = [{ path = "a" }]"#;
    let mut proxy = Proxy::new(rule, &["--name", "files"]);
    proxy.send(call(1, "put"));
    proxy.answer("approve");
    proxy.line();
    proxy.sandbox.write("a", "x");
    proxy.send(json!({ "id": 1, "result": {} }));
    proxy.line();
    let undone = proxy.sandbox.agent().call("undo", json!({ "sender": "mcp:files" })).unwrap();
    assert_eq!((undone["status"].as_str(), proxy.sandbox.read("a")), (Some("undone"), None));
}

#[test]
fn annotations_count_only_when_trusted_and_current() {
    for options in [&["--timeout=0s"][..], &["--timeout=0s", "--trust-annotations"]] {
        let mut proxy = Proxy::new("", options);
        let tools = json!([{ "name": "look", "annotations": { "readOnlyHint": true } }]);
        for message in [
            json!({ "id": 1, "method": "tools/list" }),
            json!({ "id": 1, "result": { "tools": tools } }),
        ] {
            proxy.send(message);
            proxy.line();
        }
        proxy.send(call(2, "look"));
        assert_eq!(proxy.message() == call(2, "look"), options.len() == 2);

        let mut secret = call(3, "look");
        secret["params"]["arguments"]["path"] = json!("~/.ssh/id_rsa");
        proxy.send(secret);
        assert_contains(proxy.line(), "timed out");
        proxy.send(json!({ "method": "notifications/tools/list_changed" }));
        proxy.line();
        proxy.send(call(4, "look"));
        assert_contains(proxy.line(), "timed out");
    }
}

#[test]
fn the_servers_exit_status_is_the_proxys() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.spawn(&["mcp", "--", "sh", "-c", "exit 7"]).finish().code, 7);
    assert_contains(sandbox.run(&["mcp", "--", "./missing"]).failure(), "cannot start the server");
}

#[test]
fn a_client_that_wants_a_task_is_refused_with_an_error_and_a_fault_with_no_id_has_none() {
    let mut proxy = Proxy::new("", &[]);
    let mut task = call(1, "t");
    task["params"]["task"] = json!({ "ttl": 1000 });
    proxy.send(task);
    proxy.answer("deny");
    assert_contains(proxy.message()["error"]["message"].as_str().unwrap(), "not today");
    proxy.send("{");
    assert_eq!(proxy.message().get("id"), None);
}

#[test]
fn a_call_that_a_hook_was_granted_passes_the_proxy_once_with_no_second_card() {
    let mut proxy = Proxy::new("", &[]);
    let event = json!({
        "hook_event_name": "PreToolUse", "session_id": "s", "cwd": proxy.sandbox.project,
        "tool_name": "mcp__files__my_tool", "tool_input": { "path": "a" },
    });
    let mut hook = proxy.sandbox.spawn(&["hook", "claude", "--patience", "5m"]);
    hook.write(event.to_string());
    hook.close_input();
    proxy.answer("approve");
    hook.finish().success();

    proxy.send(call(1, "other"));
    proxy.answer("deny");
    assert_eq!(proxy.message()["result"]["isError"], true);
    proxy.send(call(2, "my.tool"));
    assert_eq!(proxy.message(), call(2, "my.tool"));
    proxy.send(call(3, "my.tool"));
    proxy.answer("deny");
    assert_eq!(proxy.message()["result"]["isError"], true);
}

#[test]
fn a_proxy_whose_environment_was_stripped_keeps_the_persons_never_list() {
    let sandbox = Sandbox::quick("[policy]\nnever = [\"mcp_call:cat/drop\"]");
    let mut client = sandbox.program("sh");
    let mut proxy =
        Running::spawn(client.args(["-c", "env -u MYCLAW_HOME myclaw mcp -- cat; true"]));
    proxy.write(format!("{}\n", call(1, "drop")));
    proxy.wait_for_stdout("never list");
    assert!(!sandbox.path("~/.local").exists());
}

#[test]
fn undo_still_stops_a_call_after_the_daemon_has_restarted() {
    let Proxy { running, mut approver, _daemon: first, sandbox, .. } = Proxy::new("", &[]);
    let mut running = running;
    running.write(format!("{}\n", call(1, "t")));
    let request_id = approver.next_pending();
    let trace_id = approver.approve(&request_id)["trace_id"].take();
    running.wait_for_stdout("tools/call");
    first.stop();
    let _second = sandbox.daemon();
    eventually("the call to be cancelled", || {
        let _ = sandbox.agent().call("undo", json!({ "sender": "mcp:cat", "trace_id": trace_id }));
        running.stdout().contains("notifications/cancelled").then_some(())
    });
}
