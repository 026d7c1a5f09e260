//! The user's own lists and rules.

use serde_json::json;

use crate::support::assert_contains;
use crate::world::World;

#[test]
fn the_never_list_matches_classes_and_programs() {
    let world = World::with(
        "never = ['shell_run:rm', 'SHELL_RUN:npm publish', 'shell_run:sudo*', 'web_send', \
         'web_fetch:*.internal', 'shell_run:frob_wipe']",
    );
    world.expect_all(
        "never",
        &[
            "rm a",
            "ls | xargs rm",
            "npm publish",
            "sudo ls",
            "curl -d a x.org",
            "curl db.internal",
            "frob -v wipe",
        ],
    );
    world.expect(&[("rm a", "never rm fs_delete:P/*"), ("rmdir a", "batch fs_delete:P/*")]);
    assert_eq!(world.command("rm a").why(), "the never list has shell_run:rm");
}

#[test]
fn the_never_list_matches_places_whatever_the_class() {
    let world =
        World::with("never = ['fs_delete:~/project/src/*', 'fs_*:*.sqlite', 'fs_read:~/other']");
    world.link("alias", "src");
    world.write("data/a.sqlite", "");
    world.expect_all(
        "never",
        &[
            "rm src/a.rs",
            "rm alias/a.rs",
            "rm -r ~/project",
            "mv src/a.rs sub",
            "touch b.SQLITE",
            "rm -r data",
            "cat ~/other/a",
        ],
    );
    world.expect_all("batch", &["rm README.md", "touch src/c.rs", "rm src-old"]);
}

#[test]
fn a_rule_describes_a_program_or_raises_a_built_in_one() {
    let world = World::with(
        r#"
        never = ["shell_run:frob_ship"]

        [[program]]
        match = ["frob check|lint"]
        effect = "build"
        options.write = "--report"
        options.destroy = "--upload"
        examples.batch = ["frob lint --report out.txt"]
        examples.card = ["frob check --upload", "frob ship"]

        [[program]]
        match = ["git commit"]
        effect = "unknown"
        examples.card = ["git commit"]

        [[tool]]
        match = ["mcp__notes__save*"]
        effect = "none"
        writes = ["path"]
        examples.batch = [{ path = "a.md" }]
        examples.card = [{ path = ".env" }, {}]
        "#,
    );
    world.expect(&[
        ("frob lint --report=r", "batch frob_lint fs_write:P/*"),
        ("frob other", "unknown frob_other"),
        ("frob ship", "never frob_ship"),
        ("git commit", "unknown git_commit"),
        ("git add .", "batch git_add"),
    ]);
    let call = world.call("mcp__notes__save_as", json!({ "path": "a.md" }));
    assert_eq!(world.targets(&call), "write P/a.md");
}

#[test]
fn a_fault_in_the_table_is_named_with_what_to_do() {
    for (table, message) in [
        ("never = ['git push']", "write one such as \"shell_run:git_push\""),
        ("forbidden_paths = ['']", "names no path"),
        ("forbidden_paths = ['$WORK/x']", "starts with a variable"),
        ("[[program]]\nmatch = ['x']\neffect = 'none'", "has no example"),
        (
            "[[program]]\nmatch = ['x']\neffect = 'change'\nexamples.pass = ['x']",
            "has `x` under examples.pass, but it belongs under examples.batch",
        ),
        (
            "[[program]]\nmatch = ['x']\neffect = 'none'\nexamples.pass = ['ls']",
            "none of its examples",
        ),
        ("[[tool]]\nmatch = ['X']\neffect = 'destroy'\nexamples.batch = [{}]", "examples.card"),
    ] {
        assert_contains(World::try_with(table).err().unwrap().to_string(), message);
    }
}

#[test]
fn the_rules_in_the_manual_load() {
    let manual =
        concat!(include_str!("../../docs/policy.md"), include_str!("../../docs/policy-rules.md"));
    let blocks = manual.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let blocks: Vec<_> = blocks.collect();
    assert!(blocks.len() >= 3);
    for block in blocks {
        World::with(&block.replace("[policy]", "").replace("[[policy.", "[["));
    }
}
