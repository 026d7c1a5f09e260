//! An agent's own `myclaw diff`, which runs confined.

use crate::Scene;
use crate::support::{Finished, assert_contains, run};

/// Runs `command` as a host's shell does. Nobody answers a card, so it has to pass.
fn as_agent(scene: &Scene, command: &str) -> Finished {
    let command = serde_json::to_string(command).unwrap();
    // In `/tmp` itself, which holds the sandbox's secrets, git could not read its temporary files.
    let temporary = scene.sandbox.root.join("tmp");
    std::fs::create_dir_all(&temporary).unwrap();
    run(scene
        .sandbox
        .myclaw(&["hook", "shell", "codex", "--json", &command])
        .env("TMPDIR", temporary))
}

#[test]
fn an_agent_sees_its_projects_diff_with_no_card() {
    let scene = Scene::new("echo 1 > a; echo '*.pyc' > .gitignore");
    scene.turn_of(1, "echo 2 > a; echo x > a.pyc");
    let before = scene.sandbox.events().len();
    let counts = "1 file changed, +1 -1\nAlso changed: 1 ignored file";
    for (command, expected) in [
        ("myclaw diff", format!("@@ -1 +1 @@\n-1\n+2\n\n{counts}")),
        ("myclaw diff --stat", format!(" a | 2 +-\n{counts}")),
        ("myclaw diff | head -3", "Turn 1ace0000\n\ndiff --git a/a b/a\n".to_owned()),
        ("git status -s && myclaw diff 1ace -- a.pyc", "+x\n".to_owned()),
    ] {
        let finished = as_agent(&scene, command);
        assert_eq!(finished.stderr, "", "{command}");
        assert_contains(finished.success(), &expected);
    }
    assert_eq!(scene.sandbox.events().len(), before);
}

#[test]
fn a_granted_command_can_run_it_too() {
    let scene = Scene::new("echo 1 > a");
    scene.turn_of(1, "echo 2 > a");
    scene.confined_turn("myclaw diff 1ace > seen");
    assert_contains(scene.sandbox.read("seen").unwrap(), "-1\n+2\n");
}

#[test]
fn an_agent_sees_nothing_of_another_project_and_no_credential() {
    let scene = Scene::new("echo PIN=1234 > .env; echo .env > .gitignore");
    scene.sh("git init -q ../other; echo 'old plan' > ../other/plan");
    scene.turn_of(1, "echo PIN=5678 > .env");
    scene.turn(2, "~/other", || drop(scene.sh("echo 'new plan' > ../other/plan")));
    assert_contains(scene.diff(&["2ace"]), "-old plan");

    for command in [
        "myclaw diff --all 2ace",
        "myclaw diff --all --last 9",
        "cd ../other && myclaw diff -- plan",
        "myclaw diff -- .env",
    ] {
        let seen = as_agent(&scene, command).success();
        assert!(seen.starts_with("Turn "), "{command}: {seen}");
        for text in ["plan", "prompt", "1234", "5678"] {
            assert!(!seen.contains(text), "{command}: {seen}");
        }
    }
}

#[test]
fn in_the_home_folder_which_is_no_project_an_agent_sees_nothing() {
    let scene = Scene::new("echo 1 > a");
    scene.turn_of(1, "echo 2 > a");
    let finished = scene.shell(r#"cd; myclaw hook shell codex --json '"myclaw diff 1ace"'"#);
    assert_eq!(finished.stdout, "");
    assert_contains(finished.failure(), "this folder is no project");
}

#[test]
fn with_no_daemon_an_agents_diff_starts_one_and_any_other_look_does_not() {
    let scene = Scene::new("echo 1 > a");
    scene.turn_of(1, "echo 2 > a");
    scene.sandbox.run(&["daemon", "stop"]).success();
    as_agent(&scene, "cat a").success();
    assert_eq!(scene.sandbox.daemon_pid(), None);
    assert_contains(as_agent(&scene, "myclaw diff").success(), "-1\n+2\n");
    scene.sandbox.run(&["daemon", "stop"]).success();
}
