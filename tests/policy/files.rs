//! Commands that write, move and delete files.

use myclaw::approval::Confinement;

use crate::world::World;

#[test]
fn a_file_command_names_its_targets() {
    World::new().expect_targets(&[
        ("ls > a 2>> b &> c >| d", "write P/a, write P/b, write P/c, write P/d"),
        ("ls | tee a /dev/stderr", "write P/a"),
        ("cp README.md a", "write P/a"),
        ("cp README.md sub", "write P/sub/README.md"),
        ("cp -t sub src/*", "write P/sub/a.rs, write P/sub/b.rs"),
        ("cp -r src/. sub", "write P/sub/a.rs, write P/sub/b.rs"),
        ("cp -rT src sub", "write P/sub"),
        ("mkdir new && cp README.md new", "create P/new, write P/new/README.md"),
        ("mv src lib", "move P/src, write P/lib"),
        ("mv src lib/", "move P/src, write P/lib"),
        ("mv a b missing", "move P/a, write P/missing/a, move P/b, write P/missing/b"),
        ("rm -f -- -a", "remove P/-a"),
        ("sed -i.bak -e s/a/b/ a", "write P/a, write P/a.bak"),
        ("sed -i '' s/a/b/ a", "write P/a"),
        ("sort a -o b", "write P/b"),
        ("curl -sO https://example.com/a.tgz", "write P/a.tgz"),
        ("git mv a b", "move P/a, write P/b"),
    ]);
}

const COMPUTED: &[&str] = &[
    "find src -name 'a.*' -delete",
    "find . -type f -exec rm {} +",
    "find src -name 'b*' -exec mv {} {}.old \\;",
    "find src -print0 | xargs -0 rm",
    "grep -rl text src | xargs sed -i s/a/b/",
    "for f in $(find src -name 'a*'); do rm $f; done",
    "find src -type f | while read f; do touch \"$f\"; done",
];

#[test]
fn a_computed_list_of_files_is_a_change_that_names_no_targets() {
    let world = World { confinement: Confinement::Kernel, ..World::new() };
    for command in COMPUTED {
        let found = world.command(command);
        assert_eq!(world.batch(&found), "batch confined:P/*", "{command}");
        assert!(found.changes_unnamed && found.targets.is_empty(), "{command}");
    }
    assert!(world.command("find . -name '*.log' -delete; npm test").changes_unnamed);
    let destroying = ["find . -exec git push \\;", "ls | xargs -I% sh -c 'cd % && git push'"];
    for command in destroying {
        assert!(!world.command(command).batchable, "{command}");
    }
}

#[test]
fn unconfined_a_batch_covers_a_computed_list_only_where_nothing_forbidden_can_be_on_it() {
    let world = World::new();
    world.write("sub/.env", "");
    world.write("Makefile", "");
    world.link("away", world.path("~/other"));
    world.expect(&[
        ("find src -name 'a.*' -delete", "batch find_delete"),
        ("find . -name '*.pyc' -delete", "batch find_delete_generated"),
        ("find . -type d -name __pycache__ -exec rm -rf {} +", "batch find_delete_generated"),
        ("find Makefile -delete", "card find_delete"),
    ]);
    let found = world.command("find src -delete");
    assert!(found.changes_unnamed && found.stays_in_project && !found.files_only);
    world.expect_all(
        "grave",
        &[
            "find . -name '*.json' -delete",
            "find sub -delete",
            "find . -name '*.pyc' -o -delete",
            "find . ! -name '*.pyc' -delete",
            "find . -delete -name '*.pyc'",
            "find ~ -name '*.pyc' -delete",
            "find away/ -delete",
            "find -L src -delete",
            "find src -exec rm -r .. {} +",
            "find src | xargs rm",
        ],
    );
    world.expect_all("unknown", &["find . -exec cat {} +", "find . -exec timeout {} +"]);
    World::with("forbidden_paths = ['sub/']").expect_all("grave", &["find . -name '*.o' -delete"]);
    let refusing = World::with("never = ['fs_delete:~/project/src/*', 'shell_run:rm']");
    refusing.expect_all("never", &["find . -name '*.o' -delete", "find sub -exec rm {} +"]);
    refusing.expect_all("batch", &["find sub -delete"]);
}

#[test]
fn a_folder_is_copied_under_a_batch_only_where_the_kernel_sees_what_is_in_it() {
    let mut world = World::new();
    let commands = ["cp -r src lib", "cp -r src/. sub", "mkdir d; echo > d/a; mv d .github"];
    assert!(commands.iter().all(|command| !world.command(command).batchable));
    world.confinement = Confinement::Kernel;
    world.expect_all("batch", &commands);
}

#[test]
fn a_class_is_the_project_or_else_the_parent_folder() {
    World::new().expect(&[
        ("touch src/new/a", "batch fs_write:P/*"),
        ("rm -r src", "batch fs_delete:P/*"),
        ("mv README.md ~/out/", "batch fs_write:P/* fs_write:~/out/*"),
        ("mkdir ~/fresh", "batch fs_write:~/fresh/*"),
        ("touch ~/a", "card fs_write:~/*"),
        ("rm -r ~/project", "card! fs_delete:~/*"),
    ]);
}

#[test]
fn a_build_file_always_gets_a_card_however_it_is_changed() {
    let world = World::new();
    world.write("vendor/pkg/Makefile", "");
    world.link("alias", "package.json");
    world.expect_all(
        "card",
        &[
            "echo > package.json",
            "sed -i s/a/b/ sub/build.rs",
            "echo > alias",
            "cp README.md GNUmakefile",
            "rm justfile",
            "tee .cargo/config.toml",
            "mv vendor/pkg sub/pkg",
            "ls || mkdir Makefile; cp README.md Makefile",
            "ln -s Cargo.toml x",
        ],
    );
    world.expect_all("unknown", &["cp -r vendor/pkg/. ."]);
    let reason = world.command("touch package.json").no_batch.unwrap();
    assert_eq!(reason, "package.json defines what a build command runs");
}

#[test]
fn a_link_made_on_the_way_leads_nowhere_unseen() {
    let world = World::new();
    world.link("sub/up", "../../other");
    world.write("copy/sub/up/x", "");
    world.expect_all("card", &["ln -s ~/other l", "ln README.md l"]);
    world.expect_all(
        "unknown",
        &[
            "ln -s sub l && echo > l/a",
            "mv sub moved && echo > moved/up/a",
            "ln -s sub l; cd l && touch a",
        ],
    );
    world.expect(&[
        ("cp -r copy/sub .", "unknown cp fs_write:P/*"),
        ("rm -r sub/up/", "card fs_delete:~/*"),
    ]);
}

#[test]
fn only_a_command_with_no_other_effect_is_files_only() {
    let world = World::new();
    assert!(world.command("cd sub && cat ../README.md | tee a; rm b").files_only);
    for command in
        ["cargo test > log", "git rm a", "sudo rm a", "rm a; frobnicate", "curl -o a x.org"]
    {
        assert!(!world.command(command).files_only, "{command}");
    }
}

#[test]
fn a_diff_is_a_change_that_names_no_targets() {
    let mut world = World::new();
    world.write("fix.diff", "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-a\n+b\n");
    let commands =
        ["git apply fix.diff", "patch -p1 < fix.diff", "git apply --stat --apply fix.diff"];
    world.expect_all("unknown", &commands);
    world.expect_all("pass", &["git apply --check fix.diff"]);
    let found = world.command(commands[0]);
    assert!(found.changes_unnamed && found.targets.is_empty());
    assert_eq!(found.scripts, [world.path("fix.diff")]);
    world.confinement = Confinement::Kernel;
    world.expect_all("batch", &commands);
}
