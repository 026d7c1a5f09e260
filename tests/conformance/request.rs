//! A request's life, through the sockets.

use serde_json::{Value, json};

use crate::live::{CLASS, Live, between, plain, text};
use crate::support::{Sandbox, assert_contains, own_sender, request, with};

const ID: &str = "0a1b2c3d-0000-4000-8000-000000000001";

fn keys(object: &Value, names: &[&str]) -> Value {
    names.iter().map(|name| (*name, object.get(name).expect(name).clone())).collect()
}

#[test]
fn a_client_may_leave_out_both_ids_and_both_times() {
    let mut live = Live::new();
    let call = live.agent.send("request", request(CLASS));
    let id = live.approver.next_pending();
    let pending = live.approver.call("pending", json!({})).unwrap()[0].take();
    text(&pending["trace_id"]).parse::<uuid::Uuid>().unwrap();
    assert_eq!(between(&pending["requested_at"], &pending["timeout_at"]), 300_000);
    assert_eq!(with(pending.clone(), request(CLASS)), pending);

    live.approver.approve(&id);
    let approval = live.agent.reply(call).unwrap();
    assert!(between(&pending["requested_at"], &approval["granted_at"]) >= 0);
    assert_eq!(
        keys(
            &approval,
            &["request_id", "granted", "granter", "via", "batch_window_expires_at", "reason"]
        ),
        json!({
            "request_id": id, "granted": true, "granter": own_sender(), "via": "explicit",
            "batch_window_expires_at": null, "reason": null,
        })
    );
}

#[test]
fn the_daemons_own_clock_rules() {
    let mut live = Live::new();
    let times =
        json!({ "requested_at": "2999-01-01T00:00:00Z", "timeout_at": "2999-01-01T00:01:00Z" });
    live.pend(plain(times));
    let pending = live.approver.call("pending", json!({})).unwrap()[0].take();
    assert!(between(&pending["requested_at"], &json!(chrono::Utc::now())) >= 0);
    assert_eq!(between(&pending["requested_at"], &pending["timeout_at"]), 300_000);
}

#[test]
fn with_no_answer_the_caller_waits_until_the_timeout() {
    let mut live = Live::on(Sandbox::quick("[timeout]\ncli = \"200ms\""));
    let approval = live.agent.call("request", request(CLASS)).unwrap();
    let expected = json!({ "granted": false, "via": "timeout_deny", "granter": null });
    assert_eq!(keys(&approval, &["granted", "via", "granter"]), expected);
    assert_eq!(live.sandbox.kinds_of(text(&approval["request_id"])), ["pending", "timeout"]);
}

#[test]
fn the_agent_gets_the_reason_for_a_denial() {
    let mut live = Live::new();
    let asked = live.pend(request(CLASS));
    live.approver.answer(&asked.id, json!({ "choice": "deny", "reason": "use the other host" }));
    assert_eq!(live.agent.verdict(&asked)["reason"], "use the other host");
}

#[test]
fn a_never_pattern_refuses_the_main_class_and_the_extra_ones() {
    let mut live =
        Live::on(Sandbox::quick("[policy]\nnever = [\"mail:*\", \"deploy:production\"]"));
    for refused in [
        request("deploy:production"),
        request("mail:team"),
        plain(json!({ "extra_classes": ["mail:team"] })),
    ] {
        let approval = live.at_once(refused);
        assert_eq!(
            keys(&approval, &["granted", "via"]),
            json!({ "granted": false, "via": "never_list" })
        );
    }
    live.pend(request(CLASS));
}

#[test]
fn a_command_on_the_never_list_is_refused_however_it_is_wrapped_or_labelled() {
    let mut live = Live::on(Sandbox::quick("[policy]\nnever = [\"shell_run:git_push\"]"));
    for command in ["git push", "nohup git push", "timeout 5 git push", "git -C . push"] {
        let approval = live.at_once(live.shell("shell_run:ls", command));
        assert_eq!(approval["via"], "never_list", "{command}");
    }
}

#[test]
fn the_same_id_with_the_same_content_joins_the_wait_or_gets_the_same_verdict() {
    let mut live = Live::new();
    let mut other = live.sandbox.agent();
    let first = live.pend(plain(json!({ "request_id": ID, "args": { "a": 1, "b": 2 } })));
    let again = plain(json!({ "request_id": ID, "args": { "b": 2, "a": 1 } }));
    let second = other.ask(again.clone());
    assert_eq!(live.approver.pending_ids(), [ID]);
    let approval = live.approver.approve(ID);
    assert_eq!(live.agent.verdict(&first), approval);
    assert_eq!(other.verdict(&second), approval);
    assert_eq!(live.at_once(again), approval);
    assert_eq!(live.sandbox.kinds_of(ID), ["pending", "granted"]);
}

#[test]
fn the_same_id_with_other_content_is_an_error() {
    let mut live = Live::new();
    let key = |fill: &str| format!("sk-ant-api03-{}", fill.repeat(40));
    let with_args = |argv: Value, key: String| json!({ "args": { "argv": argv, "key": key } });
    let first =
        with(plain(with_args(json!(["tool", "a b"]), key("A"))), json!({ "request_id": ID }));
    live.settle(first.clone(), "approve");
    for changes in [
        with_args(json!(["tool", "a", "b"]), key("A")),
        with_args(json!(["tool ", "a b"]), key("A")),
        with_args(json!(["tool", "a b"]), key("B")),
        json!({ "sender": "cli:bob" }),
        json!({ "tool_name": "other" }),
        json!({ "effect_class": "deploy:production" }),
        json!({ "extra_classes": ["mail:team"] }),
        json!({ "risk": "high" }),
        json!({ "cwd": "/elsewhere" }),
        json!({ "targets": ["/elsewhere/file"] }),
    ] {
        let error = live.agent.call("request", with(first.clone(), changes.clone())).unwrap_err();
        assert_eq!(error.kind, "conflict", "{changes}");
    }
    assert_eq!(live.sandbox.kinds_of(ID), ["pending", "granted"]);
}

#[test]
fn asking_again_for_a_grant_after_a_finish_or_an_undo_is_an_error() {
    let mut live = Live::new();
    for method in ["finish", "undo"] {
        let id = uuid::Uuid::new_v4();
        let asked = plain(json!({ "request_id": id }));
        live.settle(asked.clone(), "approve");
        // On a new connection, nobody is asked to stop the action.
        live.restart();
        let params = match method {
            "finish" => json!({ "request_id": id, "outcome": "ok" }),
            _ => json!({ "sender": "cli:ada" }),
        };
        live.agent.call(method, params).unwrap();
        assert_eq!(live.agent.call("request", asked).unwrap_err().kind, "spent", "{method}");
    }
}

#[test]
fn a_requester_can_withdraw() {
    let mut live = Live::new();
    let asked = live.pend(request(CLASS));
    live.agent.call("withdraw", json!({ "request_id": asked.id })).unwrap();
    let expected = json!({ "granted": false, "via": "withdrawn" });
    assert_eq!(keys(&live.agent.verdict(&asked), &["granted", "via"]), expected);
}

#[test]
fn a_pending_request_with_no_client_for_10_s_is_withdrawn() {
    let mut live = Live::new();
    let kept = live.pend(request(CLASS));
    live.approver.call("watch", json!({})).unwrap();
    let left = live.sandbox.agent().ask(request(CLASS));
    let notice = live.approver.receive(|message| message["params"]["kind"] == "settled").unwrap();
    assert_eq!(notice["params"]["approval"]["via"], "withdrawn");
    assert_eq!(live.approver.pending_ids(), [kept.id]);
    let mut events = live.sandbox.events();
    events.retain(|event| event["request_id"] == left.id);
    assert!(between(&events[0]["at"], &events[1]["at"]) >= 9990, "{events:?}");
}

#[test]
fn a_target_that_resolves_elsewhere_at_the_grant_withdraws_the_request() {
    let mut live = Live::new();
    live.sandbox.write("~/shown/file", "");
    live.sandbox.write("~/other/file", "");
    live.link("~/out/door", "~/shown");
    let asked = live.pend(live.write("fs_write:~/out/*", "~/out/door/file"));
    let shown = live.approver.show(&asked.id);
    live.link("~/out/door", "~/other");
    let told = live.approver.decide(&shown, json!({ "choice": "approve" })).unwrap();
    assert_eq!(live.agent.verdict(&asked), told);
    assert_eq!(keys(&told, &["granted", "via"]), json!({ "granted": false, "via": "withdrawn" }));
    assert_contains(text(&told["reason"]), &live.path("~/other/file"));
}

#[test]
fn a_waiting_request_whose_target_moved_is_not_granted_by_a_new_batch() {
    let mut live = Live::new();
    let waiting = live.pend(live.write("fs_write:~/out/*", "~/out/a"));
    live.link("~/out/a", "~/.bashrc");
    live.settle(live.write("fs_write:~/out/*", "~/out/b"), "batch");
    assert_eq!(live.agent.verdict(&waiting)["via"], "withdrawn");
}

#[test]
fn a_script_that_changed_while_it_waited_does_not_run() {
    let mut live = Live::new();
    live.sandbox.write("s.sh", "touch shown\n");
    let mut run = live.sandbox.spawn(&["run", "--", "sh", "s.sh"]);
    let id = live.approver.next_pending();
    live.sandbox.write("s.sh", "touch other\n");
    assert_eq!(live.approver.approve(&id)["via"], "withdrawn");
    let finished = run.finish();
    assert_eq!(
        (finished.code, live.sandbox.read("shown"), live.sandbox.read("other")),
        (77, None, None)
    );
    assert_contains(finished.stderr, "s.sh has changed");
}

#[test]
fn decided_expired_and_unknown_are_three_different_messages() {
    let mut live = Live::new();
    let decided = live.settle(request(CLASS), "deny");
    let expired = live.at_once(plain(json!({ "timeout_at": "2001-01-01T00:00:00Z" })));
    for (id, word) in [
        (&decided["request_id"], format!("decided: denied by {}", own_sender())),
        (&expired["request_id"], "expired".to_owned()),
        (&json!(ID), "unknown".to_owned()),
    ] {
        let error = live.approver.call("show", json!({ "request_id": id })).unwrap_err();
        assert!(word.starts_with(&error.kind), "{error:?}");
        assert_contains(error.message, &word);
    }
}

#[test]
fn answers_that_race_make_one_transition_and_the_losers_are_told_who_decided() {
    let mut live = Live::new();
    // A target has to be saved first, which leaves the most room for a race.
    live.sandbox.write("file", "old");
    let asked = live.pend(live.write("fs_write:~/project/*", "file"));
    let mut racers = ["approve", "approve", "deny", "batch"].map(|choice| {
        let mut approver = live.sandbox.approver();
        let answer = json!({ "ticket": approver.show(&asked.id)["ticket"], "choice": choice });
        (approver, answer)
    });
    let calls = racers
        .each_mut()
        .map(|(approver, answer)| [0, 1].map(|_| approver.send("decide", answer.clone())));
    let verdict = live.agent.verdict(&asked);
    let mut winners = 0;
    for ((approver, _), calls) in racers.iter_mut().zip(calls) {
        for reply in calls.map(|call| approver.reply(call)) {
            winners += usize::from(reply.is_ok());
            assert_eq!(reply.unwrap_or_else(|late| late.data["approval"].clone()), verdict);
        }
    }
    let mut kinds = live.sandbox.kinds_of(&asked.id);
    kinds.retain(|kind| kind != "batch_opened");
    assert_eq!((winners, kinds.len()), (1, 2), "{kinds:?}");
}

#[test]
fn the_daemon_and_not_the_channel_gives_every_card_its_own_pause() {
    let sandbox = Sandbox::new();
    sandbox.config("[pause]\nnormal = \"4m\"");
    let mut live = Live::on(sandbox);
    let asked = live.pend(request(CLASS));
    let shown = live.approver.show(&asked.id);
    assert_eq!(shown["pause_ms"], 240_000);
    assert_eq!(
        live.approver.decide(&shown, json!({ "choice": "approve" })).unwrap_err().kind,
        "too_early"
    );
    for ticket in [asked.id.clone(), format!("{}0", text(&shown["ticket"])), String::new()] {
        let made_up = json!({ "ticket": ticket, "choice": "approve" });
        assert!(live.approver.call("decide", made_up).is_err());
    }
    assert_eq!(live.approver.pending_ids(), [asked.id]);
}

#[test]
fn the_agent_socket_can_never_decide() {
    let mut live = Live::new();
    let asked = live.pend(request(CLASS));
    let ticket = live.approver.show(&asked.id)["ticket"].take();
    for (method, params) in [
        ("decide", json!({ "ticket": ticket, "choice": "approve" })),
        ("show", json!({ "request_id": asked.id })),
        ("pending", json!({})),
        ("autonomy", json!({ "level": "supervised" })),
    ] {
        assert_eq!(live.agent.call(method, params).unwrap_err().code, -32601, "{method}");
    }
    assert_eq!(live.approver.pending_ids(), [asked.id]);
}

#[test]
fn the_approver_is_named_by_peer_credentials_and_recorded_with_the_process() {
    let mut live = Live::new();
    let asked = live.pend(request(CLASS));
    let claim = json!({ "choice": "approve", "granter": "cli:eve", "approver": "cli:eve" });
    assert_eq!(live.approver.answer(&asked.id, claim)["granter"], own_sender());
    let granted = live.sandbox.events().pop().unwrap();
    assert_eq!(granted["event"]["answer"]["process"]["pid"], std::process::id());
}

#[test]
fn pending_lists_the_oldest_first_with_many_calls_in_flight_on_one_connection() {
    let mut live = Live::new();
    let asked: Vec<_> =
        (0..20).map(|index| live.pend(request(&format!("deploy:{index}")))).collect();
    assert!(live.approver.pending_ids().iter().eq(asked.iter().map(|asked| &asked.id)));
    for asked in asked.iter().rev() {
        live.approver.deny(&asked.id);
        assert_eq!(live.agent.verdict(asked)["request_id"], asked.id);
    }
}
