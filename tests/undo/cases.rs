//! Losses that people fear, through the daemon and the command line.

use std::fs;

use serde_json::{Value, json};

use crate::rig::{Picture, Rig, noise, picture};
use crate::scene::{Scene, TRACE, assert_result};
use crate::support::{assert_contains, own_sender, run};

const MIB: usize = 1 << 20;

fn in_turn() -> Value {
    json!({ "trace_id": TRACE })
}

fn work_tree(scene: &Scene) -> Picture {
    let mut files = picture(&scene.sandbox.project);
    files.retain(|path, _| !path.starts_with(".git"));
    files
}

#[test]
fn uncommitted_untracked_and_ignored_work_comes_back_whatever_the_command() {
    let mut scene = Scene::new();
    scene.sh("rm -rf .git; git init -q -b main; echo '*.log' > .gitignore; echo 1 > a.py; git add .; git commit -qm one
              echo 2 >> a.py; echo new > b.py; echo ignored > run.log
              echo 'for file in *.py *.log; do echo rewritten > $file; done' > codemod.sh");
    let before = (work_tree(&scene), scene.sh("git status --short --ignored; git log --oneline"));
    for (command, outcome) in [
        ("git reset -q --hard", "Undone"),
        ("git checkout -q .", "Undone"),
        ("git clean -qfdx", "Undone"),
        ("git add -A && git commit -qm two", "Undone"),
        ("sh codemod.sh", "`sh codemod.sh`: whatever it did beyond the saved files stays"),
    ] {
        scene.command(command, json!({}));
        assert_contains(scene.sandbox.run(&["undo", "--yes"]).stdout, outcome);
        let after =
            (work_tree(&scene), scene.sh("git status --short --ignored; git log --oneline"));
        assert_eq!(after, before, "{command}");
    }
}

#[test]
fn an_edit_and_a_formatter_after_it_are_undone_together() {
    let mut scene = Scene::new();
    scene.sandbox.write("a.js", "old");
    scene.sandbox.write("format.sh", "echo formatted > a.js");
    scene.edit("a.js", "new", in_turn());
    scene.command("sh format.sh", in_turn());
    scene.sandbox.run(&["undo", "--yes"]);
    assert_eq!(scene.sandbox.read("a.js").unwrap(), "old");
}

#[test]
fn what_the_users_own_hook_formats_is_part_of_the_turn_and_an_edit_after_the_turn_is_not() {
    let mut scene = Scene::new();
    scene.sh("printf old | tee a b");
    for (name, version) in [("a", "first"), ("a", "second"), ("b", "first")] {
        scene.edit(name, version, in_turn());
        scene.sandbox.write(name, format!("{version}, formatted"));
    }
    scene.agent.call("end_turn", json!({ "sender": own_sender(), "trace_id": TRACE })).unwrap();
    scene.sandbox.write("b", "by hand");
    assert_contains(scene.sandbox.run(&["undo"]).stdout, "/a (it may have been changed since)");
    assert_contains(scene.sandbox.run(&["undo", "--yes"]).stdout, "/b: it was changed afterwards");
    assert_eq!(["a", "b"].map(|name| scene.sandbox.read(name).unwrap()), ["old", "by hand"]);
}

#[test]
fn deletes_that_do_not_fit_get_cards_and_a_copy_stays_while_its_original_cannot_come_back() {
    let mut scene = Scene::with("[undo]\nmax_total = \"5 MiB\"\nmax_action = \"2 MiB\"");
    scene.sandbox.write("draft", noise(0, 3 * MIB));
    (1..=5)
        .for_each(|number| drop(scene.sandbox.write(format!("big-{number}"), noise(number, MIB))));
    scene.command("cp draft final", in_turn());
    let mut levels = Vec::new();
    for name in ["draft", "big-1", "big-2", "big-3", "big-4", "big-5"] {
        let fields =
            json!({ "args": { "path": name }, "reversibility": "reversible", "trace_id": TRACE });
        let asked = scene.agent.ask(scene.request("fs_delete:~/project/*", fields));
        let card = scene.approver.show(&asked.id)["card"].clone();
        levels.push((card["reversibility"]["level"] == "reversible", card["batch"].is_object()));
        scene.approver.approve(&asked.id);
        scene.agent.verdict(&asked);
        fs::remove_file(scene.sandbox.path(name)).unwrap();
        scene.finish(&asked.id);
    }
    assert_eq!(levels, [false, true, true, true, true, false].map(|fits| (fits, fits)));
    assert_result(&scene.undo(json!({})), "partial", "final: it ");
    assert_eq!(scene.sh("ls"), "big-1\nbig-2\nbig-3\nbig-4\nfinal\n");
}

#[test]
fn a_small_copy_stays_too_if_the_promised_copy_of_its_original_is_gone_and_undo_exits_with_1() {
    let mut scene = Scene::new();
    scene.sandbox.write("draft", "the only text");
    scene.command("cp draft final", in_turn());
    scene.command("rm draft", in_turn());
    scene.sh("rm $(grep -l 'the only text' $MYCLAW_HOME/undo/snapshots/*.before)");
    let said = scene.sandbox.run(&["undo", "--yes"]);
    assert_contains(&said.stdout, "the saved copy is missing");
    assert_contains(&said.stdout, "final: it may be all that is left of a file");
    assert_eq!((said.code, scene.sandbox.read("final").unwrap()), (1, "the only text".to_owned()));
}

#[test]
fn two_edits_that_were_both_granted_come_back_in_all_six_orders() {
    let mut scene = Scene::new();
    // A capital letter writes the file, and its small letter reports the end.
    for order in ["AaBb", "ABab", "ABba", "BbAa", "BAab", "BAba"] {
        let turn = json!({ "trace_id": uuid::Uuid::new_v4() });
        scene.sandbox.write("file", "old");
        let grants = [(); 2].map(|()| scene.grant(scene.writing("file", turn.clone())));
        for step in order.chars() {
            match step {
                'a' | 'b' => scene.finish(&grants[usize::from(step == 'b')]),
                _ => drop(scene.sandbox.write("file", step.to_string())),
            }
        }
        assert_result(&scene.undo(turn), "undone", "");
        assert_eq!(scene.sandbox.read("file").unwrap(), "old", "{order}");
    }
}

#[test]
fn where_two_senders_grants_overlap_on_a_file_the_others_edit_stays() {
    let mut scene = Scene::new();
    // The sender who undoes is `A`.
    for order in ["AaBb", "ABab", "ABba", "BbAa", "BAab", "BAba", "BAa"] {
        let name = format!("file-{order}");
        scene.sandbox.write(&name, "old\n");
        let grants = ["cli:a", "cli:b"]
            .map(|sender| scene.grant(scene.writing(&name, json!({ "sender": sender }))));
        for step in order.chars() {
            match step {
                'a' | 'b' => scene.finish(&grants[usize::from(step == 'b')]),
                _ => drop(scene.sh(&format!("echo {step} >> {name}"))),
            }
        }
        assert_result(&scene.undo(json!({ "sender": "cli:a" })), "partial", &name);
        assert!(scene.sandbox.read(&name).unwrap().contains('B'), "{order}");
    }
}

#[test]
fn what_the_person_does_while_a_protected_command_runs_goes_only_after_a_list_that_shows_it() {
    let mut scene = Scene::new();
    scene.sandbox.write("notes", "old");
    let request_id = scene.grant_command("./codemod", json!({}));
    (0..30).for_each(|number| {
        drop(scene.sandbox.write(format!("made-{number:02}"), "by the command"))
    });
    scene.sandbox.write("notes", "by hand");
    scene.sandbox.write("written-by-hand", "new");
    scene.finish(&request_id);
    assert_result(&scene.undo(json!({})), "partial", "restoring it takes your yes");
    let mut terminal = scene.sandbox.pty(&["undo"]);
    terminal.wait_for("[y/N]");
    for words in ["restore notes", "remove written-by-hand", "32 files"] {
        assert_contains(terminal.transcript(), words);
    }
    assert_eq!(scene.sandbox.read("notes").unwrap(), "by hand");
    terminal.send("y\r");
    terminal.wait();
    assert_eq!(scene.sh("ls; cat notes"), "notes\nold");
}

#[test]
fn inside_a_project_undo_takes_that_projects_trace_and_the_other_agent_goes_on() {
    let mut scene = Scene::new();
    scene.sh("for name in shop web idle; do git init -q ~/$name; mkdir ~/$name/src; done");
    let request_in = |scene: &Scene, project: &str, trace: &str| {
        let fields = json!({ "cwd": scene.sandbox.path(format!("~/{project}")), "trace_id": trace, "args": { "path": "a" } });
        scene.request(&format!("fs_write:~/{project}/*"), fields)
    };
    let web = "3eb00000-0000-4000-8000-000000000000";
    for (project, trace) in [("shop", TRACE), ("web", web)] {
        let request_id = scene.grant(request_in(&scene, project, trace));
        scene.sandbox.write(format!("~/{project}/a"), "new");
        scene.finish(&request_id);
    }
    let waiting = scene.agent.ask(request_in(&scene, "web", web));
    let undo_in =
        |folder: &str| run(scene.sandbox.myclaw(&["undo"]).current_dir(scene.sandbox.path(folder)));
    assert_contains(undo_in("~/idle").success(), "Nothing to undo");
    // Outside any project either could be meant, so nothing is stopped before a yes.
    assert_contains(undo_in("~/").stdout, "Your latest turn is 3eb00000, in ");
    assert_contains(undo_in("~/shop/src").success(), "Undone: nothing of turn 7ace0000");
    assert_eq!(
        ["~/shop/a", "~/web/a"].map(|path| scene.sandbox.read(path).is_some()),
        [false, true]
    );
    assert_eq!(scene.approver.approve(&waiting.id)["granted"], true);
}

#[test]
fn a_confined_command_is_undone_exactly_and_with_no_question() {
    if !crate::support::can_confine() {
        return;
    }
    let mut scene = Scene::new();
    scene.sh("rm -rf .git; git init -q -b main; echo 1 > a; git add a; git commit -qm one; echo 2 >> a; echo new > b");
    let script = "git reset -q --hard; git clean -qfd; echo $$ > started; until [ -e by-hand ]; do sleep 0.05; done";
    let mut running = scene.start(&["sh", "-c", script]);
    scene.pids("started");
    scene.sandbox.write("by-hand", "mine\n");
    running.finish().success();
    assert_contains(scene.sandbox.run(&["diff", "--stat"]).success(), "3 files changed");
    assert_contains(scene.sandbox.run(&["undo"]).success(), "Undone: nothing of turn");
    assert_eq!(scene.sh("ls; cat a b"), "a\nb\nby-hand\n1\n2\nnew\n");
}

#[test]
#[ignore = "mounts a disk: run tests/root/run"]
fn a_hard_linked_file_on_a_full_disk_is_old_or_new_and_a_retry_finishes() {
    assert!(std::env::var_os("MYCLAW_OWN_MOUNTS").is_some(), "run tests/root/run");
    let mut rig = Rig::new();
    rig.sh("mount -t tmpfs -o size=4m tmpfs \"$PWD\"");
    rig.write("a", noise(1, 2 * MIB));
    rig.sh("ln a b");
    rig.edit("a", "short");
    rig.sh("cat /dev/zero > filler || true");
    assert_eq!(rig.remains(&rig.undo()), ["a: no space left on device"]);
    assert_eq!(rig.sh("cat a b; rm filler"), "shortshort");
    assert_eq!(rig.undo().remains, []);
    assert!(fs::read(rig.path("b")).unwrap() == noise(1, 2 * MIB));
    rig.sh("cd ..; umount work");
}
