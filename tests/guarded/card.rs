//! A command gets one card for its guarded files, and those that act later are judged by content.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::scene::{Scene, picture};
use crate::support::{Pty, Running, assert_contains, eventually, send_signal};

const WORKFLOW: &str = ".github/workflows/ci.yml";

fn project() -> Scene {
    let scene = Scene::new();
    scene.sandbox.write("Dockerfile", "FROM old\n");
    scene.sandbox.write(WORKFLOW, "on: push\n");
    scene
}

/// Starts `script`, and gives it with the request of its card.
fn until_card(scene: &mut Scene, script: &str) -> (Running, Value) {
    let running = scene.start(&mut scene.confined(script));
    (running, eventually("a card", || scene.pending().pop()))
}

fn id(request: &Value) -> &str {
    request["request_id"].as_str().unwrap()
}

#[test]
fn files_that_act_later_get_one_card_with_their_diff_before_the_command_is_over() {
    let mut scene = project();
    let before = picture(&scene.sandbox.project);
    let script = "sed -i s/old/new/ Dockerfile; rm -r .github; mkdir .husky
                  seq 500 > .husky/a; echo 'curl x' > .husky/pre-push; echo done";
    let (mut running, request) = until_card(&mut scene, script);
    assert!(running.is_running() && running.stdout() == "done\n");
    assert_eq!(request["summary"], "keep the changes to 4 guarded files");
    let shown = scene.approver.show(id(&request));
    assert_eq!(shown["choices"], json!(["approve", "deny"]));
    let diff = shown["card"]["effect"]["diff"].to_string();
    for line in ["+FROM new", "ci.yml (deleted)", "-on: push", "+curl x", "lines not shown"] {
        assert_contains(&diff, line);
    }
    scene.approver.answer(id(&request), json!({ "choice": "deny", "reason": "not curl" }));
    let finished = running.finish();
    assert_eq!((finished.code, picture(&scene.sandbox.project)), (1, before));
    assert_contains(&finished.stderr, "put back .github/workflows/ci.yml, .husky/a");
    assert_contains(&finished.stderr, "not curl");
}

#[test]
fn a_denial_leaves_the_other_changes_and_undo_takes_back_either_outcome() {
    for (choice, content) in [("deny", "FROM old\n"), ("approve", "FROM new\n")] {
        let mut scene = project();
        let before = picture(&scene.sandbox.project);
        let running = scene.start(&mut scene.confined("sed -i s/old/new/ Dockerfile; echo x > a"));
        scene.attend(running, choice).assert("", &["keep the change to Dockerfile"]);
        assert_eq!(scene.sandbox.read("Dockerfile").unwrap(), content);
        assert_eq!(scene.sandbox.read("a").unwrap(), "x\n");
        assert_eq!(scene.undo()["status"], "undone");
        assert_eq!(picture(&scene.sandbox.project), before);
    }
}

#[test]
fn content_that_was_there_or_was_approved_needs_no_card() {
    let mut scene = project();
    scene
        .denying("cp Dockerfile a; rm Dockerfile; mv a Dockerfile; touch Dockerfile")
        .assert("", &[]);
    assert_eq!(scene.granting("echo FROM new > Dockerfile").held.len(), 1);
    scene.denying("echo FROM old > Dockerfile").assert("", &[]);
    scene.denying("echo FROM new > Dockerfile").assert("", &[]);
    for _ in 0..2 {
        assert_eq!(scene.denying("echo FROM other > Dockerfile").held.len(), 1);
    }
    assert_eq!(scene.denying("chmod +x Dockerfile").held.len(), 1);
}

#[test]
fn a_batch_runs_a_command_that_names_such_a_file_and_the_diff_is_its_one_card() {
    let mut scene = project();
    let run = |scene: &Scene, line: &str| {
        Running::spawn(&mut scene.command(&["myclaw", "run", "--", "sh", "-c", line], ""))
    };
    let first = run(&scene, "echo USER a >> Dockerfile");
    assert_eq!(scene.attend(first, "batch").held.len(), 1);
    for line in ["echo USER b >> Dockerfile", "rm -r .github"] {
        let ran = scene.attend(run(&scene, line), "deny");
        assert!(ran.held.len() == 1 && ran.held[0].starts_with("keep the change"), "{ran:#?}");
    }
    assert_eq!(scene.sandbox.read("Dockerfile").unwrap(), "FROM old\nUSER a\n");
    assert!(scene.sandbox.read(WORKFLOW).is_some());
}

#[test]
fn files_that_act_at_once_are_held_by_one_card_before_any_changes() {
    let script = "echo x > Dockerfile; mkdir .vscode
                  for file in .mcp.json .vscode/tasks.json opencode.json; do echo {} > $file; done";
    let mut scene = project();
    let (running, request) = until_card(&mut scene, script);
    let shown = scene.approver.show(id(&request));
    assert_eq!(shown["choices"], json!(["approve", "deny"]));
    assert_contains(shown["card"].to_string(), "other guarded files");
    scene.attend(running, "deny").assert("", &["write ~/project/.mcp.json"]);
    let files = ["Dockerfile", ".mcp.json", "opencode.json"].map(|file| scene.sandbox.read(file));
    assert_eq!(files, [Some("FROM old\n".into()), None, None]);
    let ran = scene.granting(script.trim_start_matches("echo x > Dockerfile;"));
    ran.assert("", &["write ~/project/.mcp.json"]);
    assert!(scene.sandbox.read("opencode.json").is_some());
}

#[test]
fn no_trick_keeps_a_denied_change() {
    for script in [
        "echo x > web/Dockerfile; chmod 555 web",
        "echo x > web/Dockerfile; mv web site",
        "rm web/Dockerfile; mkdir web/Dockerfile; touch web/Dockerfile/a",
        "ln -sf ../notes web/Dockerfile",
        "head -c 2000000 /dev/zero > web/Dockerfile",
        "echo x > web/Dockerfile; kill -TERM $$",
    ] {
        let mut scene = project();
        scene.sandbox.write("web/Dockerfile", "FROM old\n");
        let ran = scene.denying(script);
        assert_contains(&ran.stderr, "put back");
        let files = ["web/Dockerfile", "site/Dockerfile"].map(|file| scene.sandbox.read(file));
        assert_eq!(files, [Some("FROM old\n".into()), None], "{script}: {ran:#?}");
    }
}

#[test]
fn what_was_approved_cannot_be_changed_by_a_process_that_stays_or_by_another_name() {
    let mut scene = project();
    let ran = scene.granting(
        "echo FROM b > b; ln b Containerfile; exec 3> Dockerfile; echo FROM new >&3
         (until [ -e go ]; do sleep 0.01; done; echo RUN x >&3; echo RUN x >> b; echo > over) > /dev/null 2>&1 &",
    );
    assert_eq!(ran.held.len(), 1, "{ran:#?}");
    scene.sandbox.write("go", "");
    scene.line("over");
    let files = ["Dockerfile", "Containerfile"].map(|file| scene.sandbox.read(file).unwrap());
    assert_eq!(files, ["FROM new\n", "FROM b\n"]);
}

#[test]
fn of_two_commands_that_change_one_file_neither_makes_the_others_change_its_start() {
    let mut scene = project();
    let mut second = scene.start(&mut scene.confined("read go; echo FROM two > Dockerfile"));
    let (mut first, request) = until_card(&mut scene, "echo FROM one > Dockerfile");
    second.write("go\n");
    eventually("both cards", || (scene.pending().len() == 2).then_some(()));
    scene.approver.deny(id(&request));
    assert_contains(first.finish().stderr, "that version is kept as");
    scene.attend(second, "deny");
    assert_eq!(scene.sandbox.read("Dockerfile").unwrap(), "FROM old\n");
}

#[test]
fn the_files_go_back_when_nobody_answers() {
    let mut scene = Scene::with("[timeout]\ncli = \"2s\"\n");
    let (mut running, _) = until_card(&mut scene, "echo FROM new > Dockerfile");
    assert_eq!((running.finish().code, scene.sandbox.read("Dockerfile")), (1, None));
}

#[test]
fn the_files_go_back_when_myclaw_is_killed_before_or_during_the_card() {
    for (signal, rest, supervisor_too) in [
        (Signal::SIGTERM, "", false),
        (Signal::SIGKILL, "", false),
        (Signal::SIGKILL, "read go", false),
        (Signal::SIGKILL, "read go", true),
    ] {
        let mut scene = project();
        let script = format!("echo FROM new > Dockerfile; echo $PPID > supervisor; {rest}");
        let running = scene.start(&mut scene.confined(&script));
        let supervisor = scene.line("supervisor").parse().unwrap();
        if rest.is_empty() {
            eventually("a card", || scene.pending().pop());
        }
        if supervisor_too {
            send_signal(supervisor, Signal::SIGSTOP);
        }
        running.signal(signal);
        if supervisor_too {
            send_signal(supervisor, Signal::SIGKILL);
        }
        let is_back = || scene.sandbox.read("Dockerfile").filter(|text| text == "FROM old\n");
        eventually(&format!("the file after {signal} in {script}"), is_back);
        eventually("the card to go", || scene.pending().is_empty().then_some(()));
    }
}

#[test]
fn the_files_go_back_when_the_daemon_stops_before_or_during_the_card() {
    for rest in ["read go", ""] {
        let mut scene = project();
        let script = format!("echo FROM new > Dockerfile; echo > changed; {rest}");
        let mut running = scene.start(&mut scene.confined(&script));
        scene.line("changed");
        if rest.is_empty() {
            eventually("a card", || scene.pending().pop());
        }
        scene.daemon.take().unwrap().stop();
        running.close_input();
        assert_contains(running.finish().stderr, "put back Dockerfile");
        assert_eq!(scene.sandbox.read("Dockerfile").unwrap(), "FROM old\n");
    }
}

#[test]
fn a_denial_of_one_guarded_file_says_nothing_of_the_one_beside_it() {
    let mut scene = project();
    let ran = scene.denying("echo A=1 > .env; echo FROM new > Dockerfile");
    assert_eq!(ran.held, ["write ~/project/.env", "keep the change to Dockerfile"]);
}

#[test]
fn run_shows_the_diff_on_its_terminal() {
    let scene = project();
    let mut terminal = Pty::spawn(scene.confined("echo FROM new > Dockerfile"), 100, 100);
    terminal.wait_for("attempt script");
    terminal.answer("y");
    terminal.wait_for("FROM new");
    terminal.answer("y");
    assert_eq!((terminal.wait(), scene.sandbox.read("Dockerfile")), (0, Some("FROM new\n".into())));
}
