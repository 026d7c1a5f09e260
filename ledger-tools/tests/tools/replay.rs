//! `replay`, as it was and as it would have been.

use myclaw::approval::{Choice, Command, GivenAnswer, Millis, RequestId};
use serde_json::{Value, json};

use crate::sample::{PERSON, Sample, Work};
use crate::scene::Scene;
use crate::support::assert_contains;

/// The never list that samples are recorded under.
const NEVER: &str = "[policy]\nnever = [\"shell_run:shutdown\"]\n";

fn answer(sample: &mut Sample, work: Work, reply: impl Into<GivenAnswer>) -> RequestId {
    let request_id = sample.ask(work);
    sample.answer(request_id, reply);
    request_id
}

fn what_if(scene: &Scene, config: &str) -> Value {
    scene.write("other.toml", config);
    scene.run_ledger(&["replay", "--what-if", "other.toml", "--json"]).json()
}

fn ids(list: &Value) -> Vec<RequestId> {
    let list = list.as_array().unwrap();
    list.iter().map(|it| it["request_id"].as_str().unwrap().parse().unwrap()).collect()
}

#[test]
fn the_state_is_shown_as_it_stood_at_a_record_or_a_time() {
    let (scene, (first, push)) = Scene::scripted(|sample| {
        let first = answer(sample, Work::Edit, Choice::Batch);
        sample.ask(Work::Edit);
        sample.wait(Millis::minutes(2));
        (first, sample.ask(Work::Push))
    });
    let at = |point: &str| scene.run_ledger(&["replay", "--json", "--at", point]).json();
    assert_eq!(ids(&at("3")["pending"]), [first]);
    assert_eq!(at("3")["active_batches"], json!([]));
    assert_eq!(at("5")["active_batches"][0]["approval_counter"], 0);
    assert_eq!(at("2026-03-02 09:01")["active_batches"][0]["approval_counter"], 1);
    assert_eq!(at("2026-03-02 09:01")["tutor_counters"][0]["count"], 1);
    assert_eq!(ids(&at("2026-03-02 09:03")["pending"]), [push]);
    // Nothing was recorded after that, and the deadlines passed all the same.
    assert_eq!(at("2026-03-02 09:08")["pending"], json!([]));
    assert_eq!(at("2026-03-02 09:11")["active_batches"], json!([]));
    insta::assert_snapshot!("state", scene.ok(&["replay"]));
    scene.fails(&["replay", "--at", "99"], 2, "there is no record 99: the last is 8");
    scene.fails(&["replay", "--at", "2020-01-01"], 2, "the ledger begins later");
}

#[test]
fn the_recorded_settings_change_nothing() {
    let result = what_if(&Scene::sample(3000), NEVER);
    assert_eq!(result["recorded"], result["what_if"]);
    for name in ["cards", "tutor_cards", "auto_granted", "refused"] {
        assert!(result["recorded"][name].as_u64().unwrap() > 0, "{name}");
    }
    assert_eq!((&result["cards_saved"], &result["cards_added"]), (&json!(0), &json!(0)));
    assert_eq!((&result["changes"], &result["denied_but_auto_granted"]), (&json!([]), &json!([])));
}

#[test]
fn a_longer_window_names_each_denial_that_it_would_have_granted() {
    let (scene, denied) = Scene::scripted(|sample| {
        answer(sample, Work::Edit, Choice::Batch);
        answer(sample, Work::Test, Choice::Batch);
        let batch = sample.machine.state().batches.iter().last().unwrap().terms.batch_id;
        sample.run(Command::Revoke { prefix: batch.short(), sender: None, by: PERSON.into() });
        answer(sample, Work::Delete, GivenAnswer { minutes: Some(5), ..Choice::Batch.into() });
        sample.wait(Millis::minutes(15));
        answer(sample, Work::Edit, Choice::Approve);
        let denied = answer(sample, Work::Edit, Choice::Deny);
        // No window reaches these: revoked, of a chosen length, forbidden, and too late.
        answer(sample, Work::Test, Choice::Deny);
        answer(sample, Work::Delete, Choice::Deny);
        answer(sample, Work::Secret, Choice::Deny);
        sample.wait(Millis::minutes(15));
        answer(sample, Work::Edit, Choice::Deny);
        denied
    });
    let result = what_if(&scene, &format!("[batch]\nwindow = \"30m\"\n{NEVER}"));
    assert_eq!(ids(&result["denied_but_auto_granted"]), [denied]);
    assert_eq!((&result["cards_saved"], &result["cards_added"]), (&json!(2), &json!(0)));
    insta::assert_snapshot!("what_if", scene.ok(&["replay", "--what-if", "other.toml"]));
}

#[test]
fn stricter_settings_add_cards_tutor_cards_and_refusals() {
    let (scene, edits) = Scene::scripted(|sample| {
        let mut edits = vec![answer(sample, Work::Edit, Choice::Batch)];
        for _ in 0..4 {
            sample.wait(Millis::minutes(2));
            edits.push(sample.ask(Work::Edit));
        }
        for _ in 0..7 {
            answer(sample, Work::Push, Choice::Approve);
        }
        sample.ask(Work::Shutdown);
        edits
    });
    assert_eq!(what_if(&scene, &format!("[batch]\nwindow = \"3m\"\n{NEVER}"))["cards_added"], 2);
    let forbidden = format!("{NEVER}forbidden_paths = [\"/home/ada/work/shop/src\"]");
    assert_eq!(what_if(&scene, &forbidden)["cards_added"], 4);
    let tutored = what_if(&scene, &format!("[tutor]\nafter = 2\n{NEVER}"));
    assert_eq!(
        (&tutored["recorded"]["tutor_cards"], &tutored["what_if"]["tutor_cards"]),
        (&json!(0), &json!(2))
    );
    let refused = what_if(&scene, "[policy]\nnever = [\"fs_write:/home/ada/work/*\"]");
    assert_eq!(ids(&refused["granted_but_refused"]), edits);
    assert_eq!((&refused["cards_saved"], &refused["cards_added"]), (&json!(1), &json!(1)));
    assert_contains(refused["assumptions"][0].as_str().unwrap(), "The same requests");

    scene.write("bad.toml", "[batch]\nwindwo = \"1h\"");
    scene.fails(&["replay", "--what-if", "bad.toml"], 2, "windwo");
}
