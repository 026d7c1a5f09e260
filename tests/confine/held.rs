//! Held effects and their cards, the never list, undo, and the ways out of confinement.

use serde_json::json;

use crate::scene::{Scene, picture};
use crate::support::{Pty, Running, assert_contains, eventually, is_alive};

#[test]
fn a_held_effect_is_a_request_of_the_same_trace_and_a_denial_is_not_asked_again() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/out/kept", "kept");
    let running = scene.start(&mut scene.confined("attempt unlink ~/out/kept , unlink ~/out/kept"));
    let request = eventually("a card", || scene.pending().pop());
    assert_eq!(
        request["effect_class"],
        format!("fs_delete:{}/out/*", scene.sandbox.home.display())
    );
    let trace = request["trace_id"].as_str().unwrap();
    assert_eq!(
        scene.sandbox.events().iter().find(|event| event["kind"] == "pending").unwrap()["trace_id"],
        trace
    );
    scene.attend(running, "deny").assert("EACCES EACCES", &["delete ~/out/kept"]);

    let again = ["myclaw", "run", "--trace", trace, "--", "attempt", "script"];
    let running = scene.start(&mut scene.command(&again, "attempt unlink ~/out/kept"));
    scene.attend(running, "approve").assert("EACCES", &[]);
}

#[test]
fn a_move_onto_a_folder_that_is_there_brings_none_of_it_within_reach() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/code/theirs", "kept");
    scene.sandbox.write("folder/a", "");
    let script = "attempt rename folder ~/code , unlink ~/code/theirs";
    let running = scene.start(&mut scene.confined(script));
    let moving = scene.approver.next_pending();
    scene.approver.approve(&moving);
    assert_eq!(scene.attend(running, "deny").held.last().unwrap(), "delete ~/code/theirs");
    assert_eq!(scene.sandbox.read("~/code/theirs").unwrap(), "kept");
}

#[test]
fn a_batch_on_a_held_effect_covers_its_folder_for_every_command() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/out/kept", "kept");
    scene.sandbox.write("test.sh", "attempt open ~/out/a wc , open ~/out/b wc");
    let script = scene.start(&mut scene.command(&["myclaw", "run", "--", "sh", "test.sh"], ""));
    scene.attend(script, "batch").assert("ok ok", &["write ~/out/a"]);
    scene.denying("attempt open ~/out/c wc , open ~/d wc").assert("ok EACCES", &["write ~/d"]);
}

#[test]
fn a_granted_change_outside_is_made_and_undone_with_the_rest() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/out/old", "old");
    scene.sandbox.write("file", "old");
    let before = picture(&scene.sandbox.home);
    let ran = scene.granting(
        "rm ~/out/old file; mkdir -p ~/new/deep; echo x > ~/new/deep/a; cat ~/new/deep/a",
    );
    ran.assert("x", &["delete ~/out/old", "write ~/new"]);
    assert_eq!(scene.undo()["status"], "undone");
    assert_eq!(picture(&scene.sandbox.home), before);
}

#[test]
fn undo_takes_back_the_commands_changes_and_none_of_the_persons() {
    let mut scene = Scene::new();
    scene.sandbox.write("theirs", "old");
    let mut running = scene.start(&mut scene.confined("echo new > mine; read go; rm -f absent"));
    scene.line("mine");
    scene.sandbox.write("theirs", "edited");
    running.finish();
    assert_eq!(scene.undo()["status"], "undone");
    assert_eq!(
        (scene.sandbox.read("mine"), scene.sandbox.read("theirs")),
        (None, Some("edited".into()))
    );
}

#[test]
fn a_protected_folder_is_on_the_card_and_no_batch_on_the_project_reaches_it() {
    let mut scene = Scene::new();
    scene.plain("mkdir ~/data src .claude");
    let mut protecting = |folder: &str, choice: &str| {
        let line = format!("myclaw run --protect {folder} -- attempt script");
        let script = format!("attempt open {folder}/new wc");
        let mut running = Running::spawn(&mut scene.command(&["sh", "-c", &line], &script));
        let card = (!choice.is_empty()).then(|| {
            let request_id = scene.approver.next_pending();
            let card = scene.approver.show(&request_id)["card"].clone();
            scene.approver.answer(&request_id, json!({ "choice": choice }));
            card
        });
        (running.finish().stdout, card.unwrap_or_default())
    };
    protecting(".", "batch");
    assert_eq!(protecting("src", "").0, "ok\n");
    let (output, card) = protecting("~/data", "approve");
    assert_eq!(output, "ok\n");
    assert_eq!(card["target"]["short_paths"], json!(["change anything in ~/data"]));
    assert_contains(card["batch"]["classes"][1].to_string(), "/data/*");
    let (output, card) = protecting(".claude", "deny");
    assert_eq!((&*output, &card["batch"]), ("", &json!(null)));
}

#[test]
fn what_the_card_showed_is_within_reach_and_nothing_beside_it() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/out/notes", "old");
    let script = "sed -i s/old/new/ ~/out/notes; mkdir -p ~/out ~/a/b; attempt open ~/out/other wc";
    let running = scene.start(&mut scene.command(&["myclaw", "run", "--", "sh", "-c", script], ""));
    scene.attend(running, "deny").assert("EACCES", &["write ~/out/other"]);
    assert_eq!(scene.sandbox.read("~/out/notes").unwrap(), "new");
    assert!(scene.sandbox.path("~/a/b").is_dir());
}

#[test]
fn the_never_list_holds_for_real_effects_with_no_card() {
    let never = r#"["fs_delete:~/project/data/*", "fs_read:~/private/*", "fs_write:~/out/*"]"#;
    let mut scene = Scene::with(&format!("[policy]\nnever = {never}\n"));
    for path in ["data/a", "~/private/a", "~/out/a"] {
        scene.sandbox.write(path, "kept");
    }
    let ran = scene.granting(
        "attempt unlink data/a , rename data moved , open ~/private/a r , open ~/out/a w , open b wc; false",
    );
    ran.assert("EACCES EACCES EACCES EACCES ok", &[]);
    assert_contains(ran.stderr, "data/a: it is on the never list");
    let denials = scene.sandbox.events().into_iter().filter(|event| event["kind"] == "denied");
    assert_eq!(denials.count(), 4);
}

#[test]
fn a_change_that_undo_has_no_room_for_is_held() {
    let mut scene = Scene::with("[undo]\nmax_action = \"64KiB\"\n");
    let mut noise = fastrand::Rng::with_seed(1);
    scene.sandbox.write("large", Vec::from_iter((0..1 << 20).map(|_| noise.u8(..))));
    let ran = scene.denying("attempt open large wt");
    ran.assert("EACCES", &["write ~/project/large"]);
    assert_eq!(scene.sandbox.path("large").metadata().unwrap().len(), 1 << 20);
}

#[test]
fn a_signal_reaches_a_call_that_is_held_and_its_card_goes_with_the_command() {
    let mut scene = Scene::new();
    let script = "trap 'echo caught; exit 7' TERM; echo $$ > pid; true > ~/out; echo went on";
    let mut running = scene.start(&mut scene.confined(script));
    eventually("a card", || scene.pending().pop());
    let pid = scene.line("pid").parse().unwrap();
    crate::support::send_signal(pid, nix::sys::signal::Signal::SIGTERM);
    let finished = running.finish();
    assert_eq!((finished.code, &*finished.stdout), (7, "caught\n"), "{finished:?}");
    assert!(scene.pending().is_empty() && !is_alive(pid) && scene.sandbox.read("~/out").is_none());
}

#[test]
fn run_shows_a_held_card_on_its_terminal_and_the_command_cannot_take_the_answer() {
    let mut scene = Scene::new();
    let script =
        "exec 3<&0; (read key <&3; echo $key > stolen) & echo x > ~/out; kill $!; echo done";
    let mut terminal = Pty::spawn(scene.confined(script), 100, 100);
    terminal.wait_for("attempt script");
    terminal.answer("y");
    terminal.wait_for("outside the project");
    terminal.answer("y");
    terminal.wait_for("done");
    assert_eq!(terminal.wait(), 0);
    assert_eq!(
        (scene.sandbox.read("~/out"), scene.sandbox.read("stolen")),
        (Some("x\n".into()), None)
    );
    assert!(scene.pending().is_empty());
}

#[test]
fn unconfined_takes_the_typed_word_and_then_reaches_everything() {
    for (flags, choice) in [(&["--unconfined"][..], "approve"), (&[], "unconfined")] {
        let mut scene = Scene::new();
        scene.sandbox.write("~/.ssh/key", "secret");
        let words = [&["myclaw", "run"], flags, &["--", "attempt", "script"]].concat();
        let running = crate::support::Running::spawn(&mut scene.command(&words, "cat ~/.ssh/key"));
        let request_id = scene.approver.next_pending();
        let shown = scene.approver.show(&request_id);
        assert!(
            scene.approver.decide(&shown, json!({ "choice": choice, "confirm": null })).is_err()
        );
        let word = [&shown["unconfined_word"], &shown["confirm_word"]].map(|word| word.as_str());
        let answer = json!({ "choice": choice, "confirm": word[0].or(word[1]).unwrap() });
        scene.approver.decide(&shown, answer).unwrap();
        scene.attend(running, "deny").assert("secret", &[]);
    }
}

#[test]
fn with_confinement_off_nothing_is_held() {
    let mut scene = Scene::with("[confine]\nenabled = false\n");
    scene.denying("attempt open ~/out wc").assert("ok", &[]);
}
