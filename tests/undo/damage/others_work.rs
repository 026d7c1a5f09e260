//! What the person did beside or after a turn stays, or goes only after a question.

use std::path::Path;

use myclaw::undo::Intent;
use serde_json::json;

use super::EARLIER;
use crate::rig::{Rig, picture};
use crate::scene::{Scene, TRACE, assert_result};
use crate::support::{assert_contains, own_sender};

#[test]
fn what_the_person_stages_while_a_script_uses_git_stays() {
    let look = "touch -d yesterday kept; git status";
    for (before, person, after, status) in [
        (look, "git add mine", "", "undone"),
        (look, "git add mine; git commit -qm mine", "", "undone"),
        (look, "git add mine", "touch -d 2001-01-01 kept; git status", "undone"),
        ("git add kept", "git add mine", "", "partial"),
        ("git add kept", "git add mine", "touch -d 2001-01-01 other; git status", "partial"),
        ("git add kept", "touch -d 2001-01-01 kept; git status", "", "undone"),
    ] {
        let mut scene = Scene::new();
        scene.sh("git init -q; git config user.name Ada; git config user.email ada@example.org
                  echo 1 > kept; echo 1 > other; git add .; git commit -qm one; echo 2 > mine");
        scene.sh(if before == look { "" } else { "echo 2 > kept" });
        scene.sandbox.write("work.sh", format!("{before}; echo ready; read end; : > out\n{after}"));
        let mut script = scene.start(&["--trace", TRACE, "--", "sh", "work.sh"]);
        script.wait_for_stdout("ready");
        scene.sh(person);
        script.write("\n");
        script.finish().success();
        let result = scene.undo_with_yes(json!({}));
        assert_eq!(result["status"], status, "{before}, {person}, {after}: {result}");
        let staged = scene.sh("git ls-files mine out; git diff --cached --name-only kept");
        let expected = match (person.contains("mine"), status) {
            (true, "undone") => "mine\n",
            (true, _) => "mine\nkept\n",
            (false, _) => "",
        };
        assert_eq!((&*staged, scene.sandbox.read("out")), (expected, None), "{before}, {person}");
    }
}

#[test]
fn an_edit_that_the_person_makes_while_a_command_has_left_sleep_behind_takes_a_yes() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old\n");
    scene.confined(TRACE, "echo new > a; sleep 600 >/dev/null 2>&1 &");
    scene.sandbox.write("a", "by hand\n");
    assert_result(&scene.undo(json!({})), "partial", "stopped");
    assert_contains(scene.sandbox.run(&["undo"]).stdout, "that you changed while it ran?");
    assert_eq!(scene.sandbox.read("a").unwrap(), "by hand\n");
}

#[test]
fn a_commit_whose_git_lingers_takes_no_yes_and_its_new_tag_is_told_as_removed() {
    let mut scene = Scene::new();
    scene.sh("git init -q; git config user.name a; git config user.email a@example.com
              echo 1 > f; git add f; git commit -qm one");
    let script =
        "echo 2 >> f; sleep 0.05; git commit -qam two; git tag v; sleep 600 >/dev/null 2>&1 &";
    scene.confined(TRACE, script);
    assert_result(&scene.undo(json!({})), "undone", "removed tag v in");
}

#[test]
fn a_new_folder_goes_although_an_import_has_compiled_its_modules_since() {
    for (name, status, left) in [("a.pyc", "undone", ""), ("notes.txt", "partial", "package\n")] {
        let mut scene = Scene::new();
        scene.confined(TRACE, "mkdir -p package/inner; touch package/inner/a.py");
        scene.sandbox.write(format!("package/inner/__pycache__/{name}"), "later");
        assert_result(&scene.undo_with_yes(json!({})), status, "");
        assert_eq!(scene.sh("ls"), left);
    }
}

#[test]
fn an_index_that_the_turn_only_refreshed_stays_as_the_persons_commit_left_it() {
    let mut rig = Rig::new();
    rig.sh("git init -q; echo 1 > a; git add a; git commit -qm one");
    rig.act("touch -d yesterday a; git status");
    rig.sh("echo 2 >> a; git commit -qam two");
    assert_eq!(
        (rig.undo_by_force().remains, rig.sh("git status --short")),
        (vec![], String::new())
    );
}

#[test]
fn an_edit_between_two_turns_is_not_taken_for_a_formatters() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old");
    for (trace, text, then) in [(EARLIER, "first", "by hand"), (TRACE, "second", "second")] {
        scene.edit("a", text, json!({ "trace_id": trace }));
        scene.agent.call("end_turn", json!({ "sender": own_sender(), "trace_id": trace })).unwrap();
        scene.sandbox.write("a", then);
    }
    assert_result(&scene.undo_with_yes(json!({ "last": 2 })), "partial", "changed afterwards");
    assert_eq!(scene.sandbox.read("a").unwrap(), "by hand");
}

#[test]
fn an_edit_between_two_moves_of_a_file_is_marked_where_the_file_is_now() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old");
    scene.confined(TRACE, "mv a b");
    scene.sandbox.write("b", "by hand");
    scene.confined(TRACE, "mv b c");
    scene.agent.call("end_turn", json!({ "sender": own_sender(), "trace_id": TRACE })).unwrap();
    let asked = scene.approver.call("undo", json!({ "trace_id": TRACE, "ask": true })).unwrap();
    assert_result(&asked, "partial", "/c (it may have been changed since)");
    assert_eq!(scene.sandbox.read("c").unwrap(), "by hand");
}

#[test]
fn the_settings_that_a_confined_git_writes_are_its_own_work() {
    let mut scene = Scene::new();
    scene.confined(TRACE, "git init -q inner");
    assert_result(&scene.undo_with_yes(json!({})), "undone", "");
    assert!(!scene.sandbox.path("inner").exists());
}

#[test]
fn a_path_that_a_turn_left_as_it_found_it_is_not_brought_back() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old");
    for text in ["new", "old"] {
        scene.edit("a", text, json!({ "trace_id": TRACE }));
    }
    scene.sh("rm a");
    assert_result(&scene.undo_with_yes(json!({ "force": true })), "undone", "");
    assert_eq!(scene.sandbox.read("a"), None);
}

#[test]
fn work_that_the_person_did_within_a_turn_comes_back_if_its_next_action_destroyed_it() {
    for (first, path, second, status, expected) in [
        ("echo agent >> a", "a", "git checkout -q a", "partial", "base\nagent\nmine\n"),
        ("mkdir -p out/deep", "out/deep/notes", "rm -r out", "undone", "mine\n"),
    ] {
        let mut scene = Scene::new();
        scene.sh("git init -q; echo base > a; git add a");
        scene.confined(TRACE, first);
        scene.sh(&format!("echo mine >> {path}"));
        scene.confined(TRACE, second);
        let said = scene.sandbox.run(&["diff"]).success();
        assert_eq!(said.contains("between two actions: a"), path == "a", "{said}");
        let result = scene.undo_with_yes(json!({}));
        assert_eq!(result["status"], status, "{result}");
        assert_eq!(scene.sandbox.read(path).unwrap(), expected);
    }
}

#[test]
fn what_the_person_has_built_on_since_stays() {
    let branch =
        "git switch -qc f; echo mine > f; git add f; git commit -qm mine; git switch -q main";
    let conflict = format!("{branch}; echo 1 | tee b > f; git add b f; git commit -qm main
                            git switch -q f; echo 2 | tee b > new; git add .; git commit -qm f; git switch -q main");
    for (before, agent, person, why, proof) in [
        (
            "echo mine > a; git stash -q",
            "git stash pop -q",
            "echo 2 > b; git stash -q -- b",
            "a stash that cannot",
            "grep mine a",
        ),
        (
            "echo mine > a; git stash -q",
            "git stash pop -q",
            "git commit -qm 2 --allow-empty --only; git switch -qc x",
            "",
            "grep mine a || git show stash:a",
        ),
        ("", "git switch -qc feature", "git branch -qd main", "deleted or renamed", "git log -1"),
        (
            branch,
            "git merge -q f",
            "git branch -qd f",
            "all that leads to commits",
            "git show HEAD:f",
        ),
        (
            &conflict,
            "git merge f || true",
            "echo 3 > f; git add f",
            "stays in progress",
            "grep '<<<' b; cat new",
        ),
        ("echo mine > notes", "cp notes copy", "rm notes", "all that is left", "grep mine copy"),
        (
            "mkdir node_modules; echo 0 > node_modules/.lock",
            "echo 1 > node_modules/.lock; echo 1 > node_modules/part.js",
            "echo 2 > node_modules/.lock",
            "only work together",
            "cat node_modules/part.js",
        ),
    ] {
        let mut scene = Scene::new();
        scene.sh("git init -qb main; git config user.name Ada; git config user.email a@example.org
                  echo 0 | tee a > b; git add .; git commit -qm one");
        scene.sh(before);
        scene.confined(TRACE, agent);
        scene.sh(person);
        let result = scene.undo_with_yes(json!({}));
        assert_contains(result["message"].as_str().unwrap(), why);
        scene.sh(proof);
    }
}

#[test]
fn work_that_nothing_depends_on_is_undone_and_redone_whatever_the_person_does_beside_it() {
    for (agent, person) in [
        ("git commit -q --amend -m better", ""),
        ("echo 1 > b; d=$(mktemp -d); git clone -q . $d/c; rm -rf $d", ""),
        ("d=$(mktemp -d); git clone -q . $d/c; mv $d/c inner", ""),
        ("cp a copy", "git mv a moved"),
        ("perl -pi.bak -e s/0/1/ a; git checkout -q a", ""),
        ("mkdir node_modules; echo 1 > node_modules/part.js", "mkdir node_modules/.cache"),
    ] {
        let mut scene = Scene::new();
        scene.sh("git init -qb main; git config user.name Ada; git config user.email a@example.org
                  echo 0 | tee a > b; git add .; git commit -qm one");
        scene.confined(TRACE, agent);
        scene.sh(person);
        for redo in [false, true] {
            let result = scene.undo_with_yes(json!({ "redo": redo }));
            assert_eq!(result["status"], "undone", "{agent}: {result}");
        }
    }
}

#[test]
fn an_edit_between_two_of_a_commands_own_is_in_doubt() {
    for (first, second) in [("echo 1 >> a", "echo 2 >> a"), ("rm a", "echo 2 >> a")] {
        let mut rig = Rig::new();
        rig.write("a", "0\n");
        let (journal, path) = (rig.journal(&[]), rig.path("a"));
        journal.save(Intent::Write(&path)).unwrap();
        rig.sh(first);
        (0..2).for_each(|_| journal.look());
        rig.sh("echo mine >> a");
        journal.save(Intent::Write(&path)).unwrap();
        rig.sh(second);
        journal.close().unwrap();
        rig.finish();
        let remains = rig.remains(&rig.apply(rig.plan_with(Default::default())));
        assert_contains(remains.concat(), "perhaps by your hand");
        assert_contains(rig.read("a").unwrap(), "mine");
    }
}

#[test]
fn force_brings_a_file_back_with_the_folder_that_has_gone_since() {
    let mut scene = Scene::new();
    scene.sandbox.write("src/a", "old\n");
    scene.confined(TRACE, "echo new > src/a");
    scene.sh("mv src lib");
    assert_result(&scene.undo_with_yes(json!({ "force": true })), "undone", "src/a");
    assert_eq!(scene.sh("cat src/a lib/a"), "old\nnew\n");
}

#[test]
fn a_change_that_the_commands_own_calls_cannot_explain_is_in_doubt_however_soon_it_comes() {
    type Call = for<'a> fn(&'a Path, &'a Path) -> Intent<'a>;
    let write: Call = |path, _| Intent::Write(path);
    let remove: Call = |path, _| Intent::Remove(path);
    let link: Call = |from, to| Intent::Link { from, to };
    let rename: Call = |from, to| Intent::Rename { from, to, exchange: false };
    for (call, command, person) in [
        (write, "echo 1 >> a", "rm a"),
        (write, "echo 1 >> a", "echo mine > draft; mv draft a"),
        (remove, "rm a", "echo mine > a"),
        (rename, "mv a b", "echo mine > a"),
        (link, "ln a b", "echo mine >> a"),
        (link, "ln a b", "chmod 700 b"),
    ] {
        let mut rig = Rig::new();
        rig.write("a", "0\n");
        let journal = rig.journal(&[]);
        journal.save(call(&rig.path("a"), &rig.path("b"))).unwrap();
        rig.sh(command);
        rig.sh(person);
        journal.close().unwrap();
        rig.finish();
        let before = picture(&rig.work);
        let remains = rig.remains(&rig.apply(rig.plan_with(Default::default())));
        assert_contains(remains.concat(), "perhaps by your hand");
        assert_eq!(picture(&rig.work), before, "{command}; {person}");
    }
}

#[test]
fn a_commands_own_write_under_a_name_that_it_linked_is_in_no_doubt() {
    let mut scene = Scene::new();
    scene.sandbox.write("a", "old\n");
    scene.confined(TRACE, "ln a b; echo new >> b; touch -d yesterday b; mv b c; chmod 700 c");
    assert_result(&scene.undo(json!({})), "undone", "restored");
    assert_eq!(scene.sh("ls; cat a"), "a\nold\n");
}

#[test]
fn a_commands_own_write_to_a_new_file_that_it_keeps_open_is_in_no_doubt() {
    let mut scene = Scene::new();
    scene.confined(TRACE, "exec 3> a; ln a b; echo late >&3");
    assert_result(&scene.undo(json!({})), "undone", "removed");
    assert_eq!(scene.sh("ls"), "");
}

#[test]
fn a_new_branch_that_another_packed_before_the_command_did_is_not_taken_for_undone() {
    let git = "git -c user.name=a -c user.email=a@example.org";
    let mut scene = Scene::new();
    scene.sh(&format!(
        "git init -qb main; {git} commit -qm one --allow-empty; mkdir .git/rr-cache
         (until [ -e up ]; do sleep 0.02; done; git pack-refs --all; touch .git/rr-cache/go) > /dev/null 2>&1 &"
    ));
    scene.confined(
        TRACE,
        &format!(
            "git checkout -qb new; touch up; until [ -e .git/rr-cache/go ]; do sleep 0.02; done
             {git} commit -qm two --allow-empty; git pack-refs --all"
        ),
    );
    assert_result(&scene.undo_with_yes(json!({})), "partial", "git has packed it since");
}

#[test]
fn an_edit_to_a_file_that_a_lingering_process_has_open_by_a_link_takes_a_yes() {
    for link in ["ln a other", "ln -s a other"] {
        let mut scene = Scene::new();
        scene.sh(&format!("echo old > a; {link}"));
        scene.confined(TRACE, "exec 3>> other; sleep 600 >/dev/null 2>&1 &");
        scene.sh("echo mine >> a");
        assert_result(&scene.undo(json!({})), "partial", "stopped");
        assert_contains(scene.sandbox.run(&["undo"]).stdout, "that you changed while it ran?");
        assert_eq!(scene.sandbox.read("a").unwrap(), "old\nmine\n", "{link}");
    }
}
