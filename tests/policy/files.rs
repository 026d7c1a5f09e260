//! Commands that write, move and delete files.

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

#[test]
fn find_and_its_like_name_the_files_that_they_may_reach() {
    let world = World::new();
    world.write("src/deep/c.rs", "other");
    world.expect_targets(&[
        ("find src -name 'a.*' -delete", "remove P/src/a.rs"),
        ("find src -mindepth 2 -type f -exec rm {} +", "remove P/src/deep/c.rs"),
        ("find src -type f -o -name deep -prune -o -empty -exec rm {} +", "remove P/src"),
        (
            "find src -maxdepth 1 -name 'b*' -mtime +1 -exec mv {} {}.old \\;",
            "move P/src/b.rs, write P/src/b.rs.old",
        ),
        ("find src -name 'c*' -print0 | xargs -0 rm", "remove P/src/deep/c.rs"),
        ("find src -name 'c*' | sort | head -1 | xargs -I% cp % sub", "write P/sub/c.rs"),
        ("grep -rl OTHER src | xargs sed -i s/a/b/", "write P/src/deep/c.rs"),
        ("for f in $(find src -name 'a*'); do rm $f; done", "remove P/src/a.rs"),
        ("find . -name '*.tmp' -delete", "remove P/*.tmp"),
    ]);
    world.write("sub/a b", "");
    world.expect_all(
        "grave",
        &["find sub -type f | xargs rm", "find src | cut -c2- | xargs rm", "find -L src -delete"],
    );
    world.expect_all(
        "unknown",
        &["find src -type f | while read f; do head -c 2; touch \"$f\"; done"],
    );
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
            "cp -r vendor/pkg/. .",
            "mv vendor/pkg sub/pkg",
            "ls || mkdir Makefile; cp README.md Makefile",
            "ln -s Cargo.toml x",
            "git apply <<'END'\n--- a/setup.py\n+++ b/setup.py\n@@ -1 +1 @@\n-a\n+b\nEND",
        ],
    );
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
        ("cp -r copy/sub .", "card fs_write:P/* fs_write:~/*"),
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
fn a_diff_that_hides_a_file_is_not_understood() {
    let world = World::new();
    let hunk = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n--- a/b\n+++ b/b\n";
    let apply = |diff: &str| format!("git apply <<'END'\n{diff}END");
    world.expect_targets(&[(&apply(hunk), "write P/a")]);
    for more in [
        "diff --git a/x b/y\nrename from x\nrename to y\n",
        "diff --git a/x b/x\nnew file mode 100644\n",
    ] {
        world.expect_all("unknown", &[&apply(&format!("{hunk}{more}"))]);
    }
}
