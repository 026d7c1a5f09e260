//! A guest cannot use up what the owner's agents need.

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::json;

use crate::Site;
use crate::support::{assert_contains, request, with};

#[test]
fn a_guest_with_a_thousand_requests_is_refused_by_name_while_others_go_on() {
    let site = Site::new();
    let _daemon = site.owner.daemon();
    let mut guest = site.guest("box");
    let mut refusals = Vec::new();
    for sender in 0..20 {
        let changes = json!({ "sender": format!("cli:bot{sender}"), "notify": true });
        for _ in 0..50 {
            guest.send("request", with(request("flood:work"), changes.clone()));
        }
        for _ in 0..50 {
            let answer = guest.receive(|_| true).unwrap();
            refusals.extend(answer["error"]["message"].as_str().map(str::to_owned));
        }
    }
    assert_eq!(refusals.len(), 800);
    refusals.iter().for_each(|refusal| assert_contains(refusal, "for the guest box,"));
    assert!(site.owner.agent().ask(request("deploy:staging")).is_waiting);
    assert!(site.guest("box2").ask(request("deploy:staging")).is_waiting);
}

#[test]
fn a_guest_with_a_thousand_connections_is_refused_by_name_while_others_go_on() {
    let (_, files_max) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, files_max, files_max).unwrap();
    let site = Site::new();
    let _daemon = site.owner.daemon();
    let mut connections: Vec<_> = (0..1030).map(|_| site.guest("box")).collect();
    let refusal = connections.last_mut().unwrap().reply(json!(null)).unwrap_err();
    assert_contains(refusal.message, "256 connections are open for the guest box,");
    assert!(site.owner.agent().ask(request("deploy:staging")).is_waiting);
    assert!(site.guest("box2").ask(request("deploy:staging")).is_waiting);
    assert!(connections[0].ask(request("deploy:staging")).is_waiting);
}
