//! Which command lines run unconfined with no card of their own.

use myclaw::approval::Confinement::Kernel;
use myclaw::approval::Reach;

use crate::world::World;

fn world() -> World {
    let world = World { confinement: Kernel, ..World::new() };
    world.write("notes", "");
    world
}

#[test]
fn a_look_at_the_outside_stays_confined_beside_another_command() {
    let world = world();
    for look in ["ss -ltn", "lsof -i", "docker ps"] {
        for alone in ["", "| grep a | head -3", "; echo done"] {
            let command = format!("{look} {alone}");
            assert_eq!(world.command(&command).reach, Some(Reach::Unconfined), "{command}");
        }
        for (other, reach) in [
            ("; git status", Reach::ReadOnly),
            ("; cat notes", Reach::ReadOnly),
            ("; echo $REDIS_URL", Reach::ReadOnly),
            ("; printenv REDIS_URL", Reach::ReadOnly),
            ("> notes", Reach::Project),
            ("; rm notes", Reach::Project),
            ("; git commit -m x", Reach::Project),
            ("; git pull", Reach::Project),
            ("| xargs kill", Reach::Project),
            ("; curl example.com", Reach::Project),
        ] {
            let command = format!("{look} {other}");
            assert_eq!(world.command(&command).reach, Some(reach), "{command}");
        }
    }
}

#[test]
fn a_batch_lets_out_only_what_neither_changes_the_project_nor_is_steered_from_it() {
    let world = world();
    world.expect_all("batch", &["gh pr list | head", "gh pr view 1; gh pr checks 1 | tail -3"]);
    for command in [
        "gh pr list; git status",
        "git fetch && gh pr view",
        "gh pr checkout 1",
        "gh pr diff > notes",
        "gh pr list; rm notes",
        "gh pr list; tar xf a.tar",
        "rustup component add clippy",
    ] {
        let found = world.command(command);
        assert_eq!((found.batchable, found.reach), (false, Some(Reach::Unconfined)), "{command}");
    }
}
