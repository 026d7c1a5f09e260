//! Resolving paths, and the places that no batch reaches.

use std::path::{Path, PathBuf};

use myclaw::approval::Confinement;
use myclaw::policy::{Context, Policy, PolicyConfig};

use crate::world::{World, grade};

#[test]
fn a_path_is_resolved_as_the_kernel_would() {
    let world = World::new();
    world.link("out", "../out");
    world.link("dangling", "out/missing");
    world.link("loop", "loop");
    for (path, location, real) in [
        ("~/out/../x", "~/x", "~/x"),
        ("out/../x", "~/x", "~/x"),
        ("missing/../out/a", "~/out/a", "~/out/a"),
        ("out", "P/out", "~/out"),
        ("out/", "~/out", "~/out"),
        ("dangling", "P/dangling", "~/out/missing"),
        ("~x", "P/~x", "P/~x"),
    ] {
        let resolved = world.policy.resolve(Path::new(path), &world.project).unwrap();
        let short = |path: &Path| world.short(path.to_str().unwrap());
        assert_eq!([short(&resolved.location), short(&resolved.real)], [location, real], "{path}");
    }
    for path in ["loop", "loop/a", "", "a\0b", "/proc/self/cwd/a"] {
        assert!(world.policy.resolve(Path::new(path), &world.project).is_err(), "{path}");
    }
    world.expect_all("unknown", &["touch loop"]);
}

#[test]
fn the_built_in_places_are_forbidden() {
    let world = World::new();
    let forbidden = |path: &str| world.policy.forbidden(&world.path(path), false);
    for (path, why) in [
        ("/etc/hosts", "a system folder"),
        ("/usr/local/bin/x", "a system folder"),
        ("~/.bashrc", "a start-up file"),
        ("~/.SSH/config", "a credential file"),
        ("sub/.git/hooks/pre-commit", "git's internals"),
        (".env.local", "an environment file"),
        ("~/tools/x", "a folder on PATH"),
        ("~/.local/bin/x", "a folder on PATH"),
        ("~/.config/autostart/x.desktop", "an autostart or cron file"),
        (".claude/settings.json", "an agent host's settings"),
        (".claude/worktrees/a/.mcp.json", "an agent host's settings"),
        ("~/state/config.toml", "one of myclaw's own files"),
    ] {
        assert_eq!(forbidden(path).as_deref(), Some(why), "{path}");
    }
    for path in [
        ".gitignore",
        ".github/README.md",
        "src/bin/a.rs",
        "src/env.rs",
        "~/tools-old/x",
        "/var/tmp/x",
        ".claude/worktrees/a/src/a.rs",
    ] {
        assert_eq!(forbidden(path), None, "{path}");
    }
}

#[test]
fn a_folder_that_holds_a_forbidden_path_counts_when_it_is_moved_or_deleted() {
    let world = World::with("forbidden_paths = ['~/out/keep', '*.sqlite']");
    world.write("sub/deep/.env", "");
    world.write("data/a.sqlite", "");
    world.expect_all(
        "card!",
        &["rm -r sub", "rm -r data", "rm -r ~/out", "mv src ~/.config", "rm -rf /"],
    );
    world.expect_all("batch", &["rm -r src", "mkdir -p sub", "touch sub/a", "touch ~/out/kept"]);
}

#[test]
fn a_start_up_file_is_forbidden_where_its_link_leads() {
    let world = World::new();
    world.link("~/.zshrc", "project/zshrc");
    world.link("~/.ssh", "out");
    world.expect_all("card!", &["echo > zshrc", "touch ~/out/authorized_keys"]);
    world.expect_all("grave", &["cat ~/out/work"]);
}

#[test]
fn a_scope_as_wide_as_the_home_folder_is_too_wide() {
    let world = World::new();
    world.link("up", "..");
    let is_too_wide = |class: &str| {
        world.policy.is_too_wide(&world.policy.resolve_class(&class.into(), &world.project))
    };
    for scope in ["", "*", "/", "/*", "~", "~/*", "$HOME/*", "~/out/../*", "~/../*", "up/*"] {
        assert!(is_too_wide(&format!("fs_write:{scope}")), "{scope}");
    }
    assert!(is_too_wide("shell_run") && is_too_wide("shell_run:*"));
    assert!(!is_too_wide("fs_write:~/out/*") && !is_too_wide("shell_run:make"));
}

#[test]
fn the_home_folder_is_no_project() {
    let world = World::new();
    for project in [world.home.clone(), PathBuf::from("/")] {
        let context = Context::new(&world.home, project);
        let judgement =
            world.policy.analyse_command("touch out/a", &context).weigh(Confinement::Off);
        assert_eq!(world.summary(&judgement), "batch fs_write:~/out/*");
    }
    let context = Context::new(&world.project, &world.home);
    assert!(
        world.policy.analyse_command("python sub/a.py", &context).weigh(Confinement::Off).batchable
    );
    assert!(
        !world
            .policy
            .analyse_command("python ~/out/a.py", &context)
            .weigh(Confinement::Off)
            .batchable
    );
    assert_eq!(Context::at(world.path("sub")).project, world.project);
    assert_eq!(Context::at(world.path("~/out")).project, world.path("~/out"));
}

#[test]
fn a_textual_policy_sees_nothing_of_this_machine() {
    let world = World::new();
    world.link("hosts", "/etc/hosts");
    world.write("sub/.env", "");
    let never = vec!["fs_delete:~/docs/*".to_owned()];
    let policy = Policy::textual(&PolicyConfig { never, ..PolicyConfig::default() }).unwrap();
    assert_eq!(policy.context(world.path("sub")).project, world.path("sub"));
    for (command, expected) in [
        ("touch hosts", "batch"),
        ("rm -r sub", "batch"),
        ("touch src/*", "unknown"),
        ("touch ~/.bashrc", "card!"),
        ("touch /home/bob/bin/x", "card!"),
        ("touch /home/bob/a", "card"),
        ("touch /root/work/a", "batch"),
        ("rm /home/bob/docs/a", "never"),
    ] {
        let judgement = policy
            .analyse_command(command, &policy.context(world.project.clone()))
            .weigh(Confinement::Off);
        assert_eq!(grade(&judgement), expected, "{command}");
    }
}
