//! A guest asks and is batched, and has nothing in common with anybody else.

use serde_json::{Value, json};

use crate::Site;
use crate::support::{assert_contains, request, with};

#[test]
fn a_guest_is_approved_and_batched_under_its_own_name() {
    let site = Site::new();
    let _daemon = site.owner.daemon();
    let (mut guest, mut approver) = (site.guest("box"), site.owner.approver());
    let first = guest.ask(request("deploy:staging"));
    assert_eq!(approver.show(&first.id)["card"]["sender"], "box:cli:ada");
    approver.batch(&first.id);
    assert_eq!(guest.verdict(&first)["via"], "explicit");
    assert_eq!(guest.call("request", request("deploy:staging")).unwrap()["via"], "batch");

    let batches = guest.call("active_batches", json!({ "sender": "cli:ada" })).unwrap();
    assert_eq!(batches[0]["sender"], "box:cli:ada");
    let own = json!({ "sender": batches[0]["sender"], "batch_id": batches[0]["batch_id"] });
    guest.call("revoke_batch", own).unwrap();
    assert!(guest.ask(request("deploy:staging")).is_waiting);
}

#[test]
fn a_guest_has_no_method_of_an_approver() {
    let site = Site::new();
    let _daemon = site.owner.daemon();
    let (mut guest, mut approver) = (site.guest("box"), site.owner.approver());
    let asked = guest.ask(request("deploy:staging"));
    let ticket = approver.show(&asked.id)["ticket"].take();
    for (method, params) in [
        ("decide", json!({ "ticket": ticket, "choice": "approve" })),
        ("show", json!({ "request_id": asked.id })),
        ("autonomy", json!({ "level": "read-only" })),
        ("pending", json!({})),
        ("watch", json!({})),
        ("status", json!({})),
        ("tutor_list", json!({})),
        ("tutor_unmute", json!({})),
        ("undo_targets", json!({})),
        ("telegram_pair", json!({})),
        ("shutdown", json!({})),
    ] {
        assert_eq!(guest.call(method, params).unwrap_err().kind, "no_method", "{method}");
    }
    let export = json!({ "export": site.owner.path("exported") });
    for more in [json!({ "confirm": "yes" }), json!({ "redo": true }), export] {
        let params = with(json!({ "sender": "cli:ada" }), more);
        assert_eq!(guest.call("undo", params).unwrap_err().kind, "guarded");
    }
    assert_eq!(approver.pending_ids(), [asked.id]);
}

#[test]
fn no_batch_crosses_between_a_guest_and_anybody_else() {
    let site = Site::new();
    let _daemon = site.owner.daemon();
    let mut approver = site.owner.approver();
    let (mut local, mut guest, mut other) =
        (site.owner.agent(), site.guest("box"), site.guest("box2"));
    for agent in [&mut local, &mut other] {
        approver.batch(&agent.ask(request("deploy:staging")).id);
    }
    let batches = approver.call("active_batches", json!({})).unwrap();
    assert_eq!(batches.as_array().unwrap().len(), 2);
    for sender in ["cli:ada", "box2:cli:ada", "box:box2:cli:ada", "2:cli:ada", ":cli:ada"] {
        let named = json!({ "sender": sender });
        assert!(guest.ask(with(request("deploy:staging"), named.clone())).is_waiting, "{sender}");
        assert_eq!(guest.call("active_batches", named.clone()), Ok(json!([])), "{sender}");
        for batch in batches.as_array().unwrap() {
            let params = with(named.clone(), json!({ "batch_id": batch["batch_id"] }));
            assert_eq!(guest.call("revoke_batch", params).unwrap_err().kind, "unknown_batch");
        }
    }
    assert_eq!(guest.call("active_batches", json!({})).unwrap_err().kind, "invalid_params");
    assert_eq!(approver.call("active_batches", json!({})).unwrap(), batches);

    approver.batch(&guest.ask(request("deploy:test")).id);
    assert!(local.ask(request("deploy:test")).is_waiting);
    assert!(other.ask(request("deploy:test")).is_waiting);
}

#[test]
fn a_guest_has_tutor_counters_of_its_own() {
    let site = Site::new();
    site.invite(&["box"], "[tutor]\nafter = 1");
    let _daemon = site.owner.daemon();
    let (mut local, mut guest) = (site.owner.agent(), site.guest("box"));
    let mut approver = site.owner.approver();
    approver.approve(&local.ask(request("deploy:staging")).id);
    let asked = guest.ask(request("deploy:staging"));
    assert_eq!(approver.show(&asked.id)["tutor"], false);
    approver.deny(&asked.id);
    assert_eq!(approver.show(&local.ask(request("deploy:staging")).id)["tutor"], true);
}

#[test]
fn a_guest_cannot_reach_a_request_or_trace_of_the_owner_even_by_its_id() {
    let site = Site::new();
    let _daemon = site.owner.daemon();
    let (mut local, mut guest) = (site.owner.agent(), site.guest("box"));
    let mut approver = site.owner.approver();
    let trace = json!({ "trace_id": uuid::Uuid::new_v4() });
    let notes = site.owner.write("~/out/notes", "before");
    let params = with(crate::write("~/out", "~/out/notes"), trace.clone());
    let granted = local.ask(params.clone());
    approver.approve(&granted.id);
    std::fs::write(&notes, "after").unwrap();
    local.call("finish", json!({ "request_id": granted.id, "outcome": "ok" })).unwrap();
    let waiting = local.ask(with(request("deploy:staging"), trace.clone()));

    let kind = |reply: crate::support::Reply| reply.unwrap_err().kind;
    for id in [&granted.id, &waiting.id] {
        let named = || json!({ "request_id": id });
        assert_eq!(kind(guest.call("withdraw", named())), "unknown");
        assert_eq!(
            kind(guest.call("finish", with(named(), json!({ "outcome": "ok" })))),
            "unknown"
        );
        assert_eq!(kind(guest.call("started", with(named(), json!({ "pid": 0 })))), "unknown");
        assert_eq!(kind(guest.call("request", with(params.clone(), named()))), "conflict");
        let undo = json!({ "sender": "cli:ada", "trace_id": id });
        assert_eq!(kind(guest.call("undo", undo)), "unknown_trace");
    }
    let undo = with(json!({ "sender": "cli:ada" }), trace.clone());
    assert_eq!(kind(guest.call("undo", undo.clone())), "unknown_trace");
    assert_eq!(
        guest.call("undo", json!({ "sender": "cli:ada" })).unwrap()["trace_id"],
        Value::Null
    );

    // Under the same id it has a trace of its own, and undoes just that.
    let own = guest.ask(with(request("deploy:staging"), trace));
    assert_eq!(guest.call("undo", undo).unwrap()["status"], "undone");
    assert_eq!(guest.verdict(&own)["via"], "withdrawn");
    assert_eq!(site.owner.read(notes).unwrap(), "after");
    assert_eq!(approver.approve(&waiting.id)["granted"], true);
}

#[test]
fn a_guest_that_is_taken_out_of_the_configuration_is_cut_off_at_once() {
    let site = Site::new();
    let _daemon = site.owner.daemon();
    let (mut guest, mut approver) = (site.guest("box"), site.owner.approver());
    approver.batch(&guest.ask(request("deploy:staging")).id);
    site.invite(&["box2"], "");
    for mut connection in [guest, site.guest("box")] {
        let refusal = connection.call("request", request("deploy:staging")).unwrap_err();
        assert_contains(refusal.message, "has been closed");
        let refusal = connection.call("undo", json!({ "sender": "cli:ada" })).unwrap_err();
        assert_contains(refusal.message, "has been closed");
    }
    assert!(site.guest("box2").ask(request("deploy:staging")).is_waiting);
}

#[test]
fn a_fault_in_the_configuration_is_not_quoted_to_a_guest() {
    let site = Site::new();
    let _daemon = site.owner.daemon();
    site.invite(&["box"], "[policy]\nprivate_matter = 1");
    let told = |mut agent: crate::support::Connection| {
        agent.call("request", request("deploy:staging")).unwrap_err().message
    };
    assert_contains(told(site.owner.agent()), "private_matter");
    assert_eq!(told(site.guest("box")), "the daemon's configuration has a fault: tell its owner");
}
