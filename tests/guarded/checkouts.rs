//! A repository's other worktrees are part of the project only if the sender made them, or if the
//! card named them.

use crate::scene::Scene;
use crate::support::Running;

/// The person has made a worktree beside the project and one inside it.
fn repository() -> Scene {
    let scene = Scene::new();
    scene.sandbox.write("~/.gitconfig", "[user]\nname = Ada\nemail = ada@example.org\n");
    scene.plain(
        "git init -qb main; mkdir src; echo a | tee a src/b > Dockerfile; git add -A
         git commit -qm one; git worktree add -q ../beside; git worktree add -q trees/inside",
    );
    scene
}

/// Runs a line that the policy reads, and gives the summaries of its cards.
fn cards(scene: &mut Scene, line: &str, choice: &str) -> Vec<String> {
    let running =
        Running::spawn(&mut scene.command(&["myclaw", "run", "--", "sh", "-c", line], ""));
    scene.attend(running, choice).held
}

#[test]
fn anothers_checkout_can_be_read_and_one_card_covers_changing_it() {
    for (tree, shown) in [("../beside", "~/beside"), ("trees/inside", "~/project/trees/inside")] {
        let mut scene = repository();
        let script = format!("cat {tree}/a; attempt open {tree}/a w , unlink {tree}/src/b");
        let card = format!("write {shown}/*");
        scene.denying(&script).assert("a EACCES EACCES", &[&card]);
        scene.granting(&script).assert("a ok ok", &[&card]);
    }
}

#[test]
fn the_main_checkout_is_anothers_to_an_agent_in_a_linked_one() {
    let mut scene = repository();
    let mut command = scene.confined("echo x > a; git commit -qam two; attempt open ../../a w");
    let running = scene.start(command.current_dir(scene.sandbox.path("trees/inside")));
    scene.attend(running, "deny").assert("EACCES", &["write ~/project/*"]);
}

#[test]
fn no_detour_changes_anothers_checkout() {
    for script in [
        "mv trees moved; echo x > moved/inside/a",
        "ln trees/inside/a second; echo x > second",
        "rm -r .git/worktrees/inside",
        "mv .git/worktrees .git/refs/hidden",
        "echo x > trees/inside/Dockerfile",
        "mkdir .git/worktrees/w; echo x > .git/worktrees/w/gitdir; echo x > trees/inside/.git",
    ] {
        let mut scene = repository();
        scene.denying(script);
        scene.denying("echo x > trees/inside/a");
        assert_eq!(scene.plain("git -C trees/inside status --short"), "", "{script}");
    }
}

#[test]
fn the_projects_batch_covers_a_worktree_that_the_sender_made_and_no_other() {
    let mut scene = repository();
    assert_eq!(cards(&mut scene, "git worktree add -q trees/own", "batch").len(), 1);
    assert_eq!(cards(&mut scene, "git worktree add -q ../own2", "approve").len(), 1);
    for line in ["echo x > trees/own/a", "cd ../own2 && git rm -q a", "attempt open ../own2/c wc"] {
        assert_eq!(cards(&mut scene, line, "deny"), [""; 0], "{line}");
    }
    for line in [
        "echo x > ../beside/a",
        "cd trees/inside && git rm -q a",
        "git worktree remove --force ../beside",
    ] {
        assert_eq!(cards(&mut scene, line, "approve").len(), 1, "{line}");
    }
    assert!(!scene.sandbox.path("~/beside").exists());
    assert_eq!(scene.sandbox.read("trees/inside/a"), None);
}
