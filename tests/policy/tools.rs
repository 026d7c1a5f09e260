//! The hosts' own tools.

use myclaw::policy::patch;
use serde_json::json;

use crate::world::World;

#[test]
fn a_tool_call_gets_its_class() {
    let world = World::new();
    world.write(".env", "KEY=1");
    world.write("~/.claude/plans/a.md", "");
    world.link("~/.claude/plans/link.md", world.path("README.md"));
    for (tool, input, expected) in [
        ("Write", json!({ "file_path": world.path("src/new.rs") }), "batch fs_write:P/*"),
        ("Edit", json!({ "file_path": "~/out/a" }), "batch fs_write:~/out/*"),
        ("MultiEdit", json!({ "file_path": "Makefile" }), "card fs_write:P/*"),
        ("NotebookEdit", json!({ "notebook_path": "a.ipynb" }), "batch fs_write:P/*"),
        ("Write", json!({ "file_path": ".claude/settings.json" }), "card! fs_write:P/*"),
        ("Write", json!({ "file_path": 7 }), "unknown tool_call:Write"),
        ("Read", json!({ "file_path": "/etc/hosts" }), "pass"),
        ("Read", json!({ "file_path": ".env" }), "grave fs_read:P/.env"),
        ("Grep", json!({ "pattern": "main" }), "pass"),
        (
            "Grep",
            json!({ "pattern": "KEY", "glob": "*.{rs,md}", "output_mode": "content" }),
            "pass",
        ),
        ("Grep", json!({ "pattern": "KEY", "output_mode": "content" }), "grave fs_read:P/.env"),
        ("TodoWrite", json!({ "todos": [] }), "pass"),
        ("AskUserQuestion", json!({}), "pass"),
        ("WebFetch", json!({ "url": "https://docs.rs/serde" }), "batch web_fetch:docs.rs"),
        ("WebFetch", json!({ "url": "file:///etc/passwd" }), "unknown tool_call:WebFetch"),
        ("Monitor", json!({ "command": "rm a" }), "batch fs_delete:P/*"),
        ("Bash", json!(null), "unknown tool_call:Bash"),
        ("PowerShell", json!({ "command": "ls" }), "unknown tool_call:PowerShell"),
        ("Agent", json!({ "prompt": "look" }), "pass"),
        ("Agent", json!({ "isolation": "worktree" }), "batch tool_call:Agent_worktree"),
        ("Agent", json!({ "isolation": "remote" }), "grave tool_call:Agent_remote"),
        ("Write", json!({ "file_path": "~/.claude/plans/a.md" }), "pass"),
        (
            "Write",
            json!({ "file_path": "~/.claude/plans/link.md" }),
            "batch fs_write:~/.claude/plans/* fs_write:P/*",
        ),
        ("mcp__playwright__browser_click", json!({}), "batch mcp_call:playwright/use_page"),
        ("mcp__github__get_issue", json!({}), "pass"),
        ("mcp__github__merge_pull_request", json!({}), "grave mcp_call:github/merge_pull_request"),
        ("mcp__mail__send", json!({}), "unknown mcp_call:mail/send"),
        ("mcp__fs__write", json!({ "path": "~/.bashrc" }), "grave mcp_call:fs/write"),
    ] {
        assert_eq!(world.summary(&world.call(tool, input.clone())), expected, "{tool} {input}");
    }
}

#[test]
fn a_search_of_ignored_files_asks_if_it_could_print_a_credential() {
    let world = World::new();
    world.write(".env", "KEY=1");
    world.write(".gitignore", ".env\n");
    let search = |input| world.summary(&world.call("Grep", input));
    assert_eq!(search(json!({ "pattern": "KEY" })), "pass");
    assert_eq!(search(json!({ "pattern": "KEY", "no_ignore": true })), "grave fs_read:P/.env");
    assert_eq!(search(json!({ "pattern": "text", "no_ignore": true })), "pass");
}

#[test]
fn a_patch_names_every_file_that_it_changes() {
    let world = World::new();
    let text = "*** Begin Patch\n*** Add File: a\n+*** Delete File: no\n*** Update File: b\n\
                *** Move to: ../out/b\n@@\n-x\n+y\n*** End of File\n  *** Delete File: c \n*** End Patch\n";
    let expected = "write P/a, move P/b, write ~/out/b, remove P/c";
    for text in [text.to_owned(), text.replace('\n', "\r\n"), format!("<<'EOF'\n{text}EOF\n")] {
        assert_eq!(world.targets(&world.call("apply_patch", json!({ "command": text }))), expected);
    }
    world.expect_targets(&[(&format!("apply_patch <<'EOF'\n{text}EOF"), expected)]);
}

#[test]
fn a_patch_that_cannot_be_read_in_full_is_refused() {
    for text in [
        "",
        "*** Begin Patch\n*** End Patch",
        "*** Begin Patch\n*** Add File: a",
        "*** Begin Patch\n*** Add File: a\n*** End Patch\n*** Add File: b",
        "*** Begin Patch\n*** Copy File: a\n*** End Patch",
        "*** Begin Patch\n*** Move to: a\n*** End Patch",
    ] {
        assert!(patch::changes(text).is_err(), "{text:?}");
    }
}

#[test]
fn an_edit_counts_as_a_read_and_one_through_a_second_hard_link_is_never_batched() {
    let world = World::with("never = ['fs_read:~/project/private/*']");
    world.write("private/a", "secret");
    world.write("~/notes", "mine");
    std::fs::hard_link(world.path("~/notes"), world.path("linked")).unwrap();
    let edit = |path| world.call("Edit", json!({ "file_path": world.path(path) }));
    assert_eq!(
        ["private/a", "linked", "new"].map(|path| crate::world::grade(&edit(path))),
        ["never", "card", "batch"]
    );
}
