//! `myclaw undo --step`, taking undos back, and telling the agent.

use serde_json::{Value, json};

use crate::scene::{Scene, TRACE, assert_result};
use crate::support::{assert_contains, is_alive, own_sender};

fn in_turn() -> Value {
    json!({ "trace_id": TRACE, "turn_label": "rename the thing" })
}

fn news(scene: &mut Scene, sender: &str) -> Option<String> {
    let news = scene.agent.call("undo_news", json!({ "sender": sender })).unwrap();
    news["text"].as_str().map(str::to_owned)
}

#[test]
fn a_named_step_takes_back_the_codemod_and_the_turn_goes_on() {
    let mut scene = Scene::new();
    scene.sh("echo old | tee a b c");
    scene.edit("a", "fixed\n", in_turn());
    scene.confined(TRACE, "sed -i s/^/bad/ a b");
    let events = scene.sandbox.events();
    let codemod = events.iter().rfind(|event| event["kind"] == "pending").unwrap();
    let codemod = &codemod["request_id"].as_str().unwrap()[..8];
    scene.edit("c", "kept\n", in_turn());
    let said = scene.sandbox.run(&["undo", "--step", codemod]).success();
    assert_contains(said, &format!("Undone: nothing of action {codemod} remains"));
    assert_eq!(scene.sh("cat a b c"), "fixed\nold\nkept\n");
    scene.edit("b", "granted all the same\n", in_turn());
    assert_result(&scene.undo(json!({})), "undone", "restored");
    assert_eq!(scene.sh("cat a b c"), "old\nold\nold\n");
}

#[test]
fn each_step_takes_the_latest_action_that_changed_a_file_and_each_redo_the_latest_step() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "0");
    (1..=3).for_each(|number| drop(scene.edit("a", &number.to_string(), in_turn())));
    scene.confined(TRACE, "test -e a || rm a");
    for (option, expected) in
        [("--step", "2"), ("--step", "1"), ("--step", "0"), ("--redo", "1"), ("--redo", "2")]
    {
        scene.sandbox.run(&["undo", option]).success();
        assert_eq!(scene.sandbox.read("a").unwrap(), expected, "{option}");
    }
    (0..2).for_each(|_| drop(scene.sandbox.run(&["undo", "--step"]).success()));
    assert_contains(scene.sandbox.run(&["undo", "--step"]).success(), "no action left");
    assert_eq!(scene.sandbox.read("a").unwrap(), "0");
}

#[test]
fn a_step_leaves_a_file_that_a_later_action_changed_again() {
    let mut scene = Scene::new();
    let first = scene.edit("a", "first", in_turn());
    scene.edit("a", "second", in_turn());
    let said = scene.sandbox.run(&["undo", "--step", &first]);
    assert_contains(&said.stdout, &format!("`myclaw undo --step {} --force`", &first[..8]));
    assert_eq!((said.code, scene.sandbox.read("a").unwrap()), (1, "second".to_owned()));
}

#[test]
fn a_step_stops_its_own_command_and_leaves_the_turns_other_requests_alone() {
    let mut scene = Scene::new();
    let script = "echo $$ > pid; exec sleep 600";
    let mut command = scene.start(&["--trace", TRACE, "--", "sh", "-c", script]);
    let pid = scene.pids("pid")[0];
    scene.wait_until_running();
    let waiting = scene.agent.ask(scene.writing("b", in_turn()));
    assert_contains(scene.sandbox.run(&["undo", "--step", "--yes"]).success(), "stopped");
    assert_eq!(
        (command.finish().code, is_alive(pid), scene.sandbox.read("pid")),
        (143, false, None)
    );
    assert_eq!(scene.approver.approve(&waiting.id)["granted"], true);
}

#[test]
fn a_step_of_another_sender_is_asked_about_and_the_yes_means_that_action() {
    let mut scene = Scene::new();
    let claudes = json!({ "sender": "claude:ada", "trace_id": TRACE });
    scene.edit("a", "new", claudes.clone());
    let mut terminal = scene.sandbox.pty(&["undo", "--step"]);
    terminal.wait_for("Undo this action of claude:ada? [y/N]");
    scene.edit("b", "new", claudes);
    terminal.send("y\r");
    assert_eq!((terminal.wait(), scene.sh("ls")), (0, "b\n".to_owned()));
    let refused = scene.agent.call("undo", json!({ "sender": "claude:ada", "step": true }));
    assert_eq!(refused.unwrap_err().kind, "guarded");
}

#[test]
fn the_agent_is_told_once_what_came_back_also_across_a_restart() {
    let (mut scene, sender) = (Scene::new(), own_sender());
    scene.sandbox.write("a", "old");
    scene.edit("a", "new", in_turn());
    scene.edit("b\u{1b}", "new", in_turn());
    scene.sandbox.run(&["undo", "--dry-run"]).success();
    assert_eq!(news(&mut scene, &sender), None);

    scene.sandbox.run(&["undo", "--step"]).success();
    assert_eq!(news(&mut scene, "claude:other"), None);
    let told = news(&mut scene, &sender).unwrap();
    assert_contains(&told, "undid one action of your turn \"rename the thing\"");
    assert_contains(&told, &format!("removed {}\\x1b\n", scene.sandbox.path("b").display()));
    assert_eq!(news(&mut scene, &sender), None);

    scene.edit("c", "new", in_turn());
    scene.sandbox.run(&["undo", "--yes"]).success();
    scene.restart();
    let told = news(&mut scene, &sender).unwrap();
    assert_contains(&told, &format!("restored {}\n", scene.sandbox.path("a").display()));
    assert!(!told.contains("one action"), "{told}");

    scene.sandbox.run(&["undo", "--redo"]).success();
    assert_contains(news(&mut scene, &sender).unwrap(), "so your changes are back");
    scene.edit("d", "new", json!({}));
    for option in ["--yes", "--redo"] {
        scene.sandbox.run(&["undo", option]).success();
    }
    assert_eq!(news(&mut scene, &sender), None);
    scene.edit("e", "new", json!({}));
    scene.restart();
    assert_eq!(news(&mut scene, &sender), None);
}

#[test]
fn after_a_step_the_rest_of_the_turn_goes_back_though_its_actions_cancel_out() {
    for actions in [
        ["git stash -q", "git stash pop -q"],
        ["echo x > x", "rm x"],
        ["mv a a.bak", "mv a.bak a"],
        ["git switch -qc side; git commit -qam side", "git switch -q main"],
    ] {
        let mut scene = Scene::new();
        scene.sh("git init -qb main; git config user.name Ada; git config user.email a@example.org
                  echo base > a; git add a; git commit -qm one; echo mine >> a");
        let look = "ls; cat a; git status -sb; git stash list; git branch";
        let before = scene.sh(look);
        actions.iter().for_each(|action| scene.confined(TRACE, action));
        scene.sandbox.run(&["undo", "--step", "--yes"]).success();
        assert_eq!(scene.undo_with_yes(json!({}))["status"], "undone", "{actions:?}");
        assert_eq!(scene.sh(look), before, "{actions:?}");
    }
}

#[test]
fn what_only_took_back_from_a_running_command_is_undone_again_after_a_redo() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old\n");
    scene.confined(TRACE, "rm a; touch b; sleep 600 >/dev/null 2>&1 &");
    for arguments in [&["--only", "a"][..], &[], &["--redo"], &[]] {
        scene.sandbox.run(&[&["undo", "--yes"], arguments].concat()).success();
    }
    assert_eq!(scene.sh("ls; cat a"), "a\nold\n");
}

#[test]
fn a_new_file_that_only_removed_from_under_a_running_command_goes_again_after_a_redo() {
    let mut scene = Scene::new();
    scene.edit("new", "one\n", in_turn());
    scene.confined(TRACE, "echo two > new; touch b; sleep 600 >/dev/null 2>&1 &");
    for arguments in [&["--only", "new"][..], &[], &["--redo"], &[]] {
        scene.sandbox.run(&[&["undo", "--yes"], arguments].concat()).success();
    }
    assert_eq!(scene.sh("ls"), "");
}
