//! What lies beside guarded files, and is part of every day's work.

use serde_json::json;

use crate::scene::Scene;
use crate::support::run_with_input;

#[test]
fn the_programs_that_claude_code_gives_its_shell_need_no_card() {
    let mut scene = Scene::new();
    let files = ["~/.claude/rm-guard/0a/rm", "~/.claude/shell-snapshots/a.sh", "~/editor/claude"];
    files.iter().for_each(|file| drop(scene.sandbox.write(file, "x\n")));
    let mut command = scene.confined(&format!("cat {}", files.join(" ")));
    command.env("CLAUDE_CODE_EXECPATH", scene.sandbox.path("~/editor/claude"));
    let running = scene.start(&mut command);
    scene.attend(running, "deny").assert("x x x", &[]);
}

#[test]
fn the_projects_batch_covers_the_agents_memory_of_that_project_alone() {
    let scene = Scene::new();
    let own = scene.sandbox.project.to_str().unwrap().replace(|c: char| !c.is_alphanumeric(), "-");
    let is_covered = |inner: String| {
        let file = scene.sandbox.path(format!("~/.claude/projects/{inner}"));
        let call = json!({
            "cwd": scene.sandbox.project, "tool_name": "Write", "tool_input": { "file_path": file },
        });
        let mut check = scene.sandbox.myclaw(&["policy", "check", "--json"]);
        let classes = run_with_input(&mut check, call.to_string()).json()["batch_classes"].take();
        classes.as_array().unwrap().iter().all(|it| it.as_str().unwrap().starts_with("confined:"))
    };
    let files = [format!("{own}/memory/a.md"), format!("{own}/a.jsonl"), "-b/memory/a.md".into()];
    assert_eq!(files.map(is_covered), [true, false, false]);
}

#[test]
fn pre_commit_finds_the_persons_hooks_and_cannot_change_them_or_read_its_stashes() {
    let mut scene = Scene::new();
    for (file, text) in [("db.db", "list\n"), ("repo1/hook", "hook\n"), ("patch1", "stash\n")] {
        scene.sandbox.write(format!("~/.cache/pre-commit/{file}"), text);
    }
    let ran = scene.denying(
        "cd ~/.cache/pre-commit; cat $XDG_CACHE_HOME/pre-commit/db.db repo1/hook
         echo own >> $XDG_CACHE_HOME/pre-commit/db.db",
    );
    ran.assert("list hook", &[]);
    scene.denying("cat $XDG_CACHE_HOME/pre-commit/db.db").assert("list own", &[]);
    let ran = scene.denying(
        "cd ~/.cache/pre-commit; attempt open db.db w , open repo1/hook w , open patch1 r",
    );
    assert_eq!(ran.output, "EACCES EACCES EACCES");
}
