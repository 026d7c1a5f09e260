//! Git stays confined, and its card names the addresses and the key that it is going to use.

use myclaw::approval::Confinement::{Kernel, Off, Unavailable};
use myclaw::approval::Reach;

use crate::world::World;

/// The classes of a confined command that are about git's use of keys.
#[track_caller]
fn uses(world: &World, command: &str) -> String {
    let found = world.command(command);
    assert_ne!(found.reach, Some(Reach::Unconfined), "{command}");
    let classes = found.batch_classes.iter().map(|class| class.as_str());
    Vec::from_iter(classes.filter(|class| class.starts_with("git_"))).join(" ")
}

#[test]
fn a_class_names_the_real_address_and_the_direction() {
    let world = World { confinement: Kernel, ..World::new() };
    world.write(".git/HEAD", "ref: refs/heads/fix\n");
    world.write(
        ".git/config",
        "[remote \"origin\"]\nurl = forge:a\n[remote \"fork\"]\nurl = forge:b\npushurl = h:c\n\
         [branch \"fix\"]\nremote = fork\n[url \"https://forge.test/\"]\ninsteadOf = forge:\n\
         [url \"git@forge.test:\"]\npushInsteadOf = forge:\n",
    );
    for (command, expected) in [
        ("git pull", "git_fetch:https://forge.test/b"),
        ("git fetch --depth 1 origin main", "git_fetch:https://forge.test/a"),
        ("git fetch --all", "git_fetch:https://forge.test/a git_fetch:https://forge.test/b"),
        ("git clone https://ada:made-up@other.test/x.git", "git_fetch:https://other.test/x.git"),
        ("git push", "git_push:h:c"),
        ("git push -o ci.skip origin", "git_push:git@forge.test:a"),
        ("git fetch \"$x\"", ""),
        ("git submodule update --init", ""),
    ] {
        assert_eq!(uses(&world, command), expected, "{command}");
    }
    world.expect_all("batch", &["git fetch && npm test", "git fetch https://other.test/x"]);
    world.expect_all("grave", &["git push"]);

    let world = World { confinement: Off, ..world };
    let found = world.command("git clone https://other.test/x");
    assert!(found.batch_classes.contains(&"git_fetch:https://other.test/x".into()));
}

#[test]
fn a_class_names_the_key_where_git_is_going_to_sign() {
    let world = World { confinement: Kernel, ..World::new() };
    world.write("~/.gitconfig", "[user]\nsigningKey = K\n[include]\npath = work.gitconfig\n");
    world.write("~/work.gitconfig", "[commit]\n\tgpgSign = true\n");
    for (settings, command, signs) in [
        ("", "git commit -m x", true),
        ("", "git rebase main", true),
        ("", "git commit --no-gpg-sign -m x", false),
        ("", "git -c commit.gpgsign=false commit -m x", false),
        ("", "git -c tag.gpgsign=false commit -m x", true),
        ("", "git tag -m x v1", false),
        ("", "git tag -sm x v1", true),
        ("[commit] gpgsign = false\n", "git commit -S -m x", true),
        ("[commit] gpgsign = false\n[tag] gpgsign\n", "git commit -m x", false),
        ("[commit] gpgsign = false\n[tag] gpgsign\n", "git tag -m x v1", true),
        ("[commit] gpgsign = false\n[tag] gpgsign\n", "git tag", false),
        ("[commit]\ngpgsign = true\n[tag]\ngpgsign = false\n", "git commit -m x", true),
        ("[commit]\ngpgsign = false\ngpgsign\n", "git commit -m x", true),
        ("[commit]\ngpgsign =\n", "git commit -m x", false),
    ] {
        world.write(".git/config", settings);
        let expected = if signs { "git_sign:K" } else { "" };
        assert_eq!(uses(&world, command), expected, "{settings}{command}");
    }
}

#[test]
fn a_hook_that_would_fire_keeps_batches_away_only_where_nothing_confines() {
    let world = World { confinement: Kernel, ..World::new() };
    world.write(".git/hooks/pre-commit", "");
    world.expect_all("batch", &["git fetch && git commit -m x"]);
    let world = World { confinement: Unavailable, ..world };
    world.expect_all("batch", &["git fetch && git switch main"]);
    world.expect_all("card", &["git fetch && git commit -m x"]);
    world.write(".git/config", "[core]\n\thooksPath = tools/hooks\n");
    world.write("tools/hooks/post-checkout", "");
    world.expect_all("card", &["git fetch && git switch main"]);
}
