//! Reaches, the `confined:` class, and what a confined command is allowed.

use std::path::Path;

use myclaw::approval::Confinement::{self, HostSandbox, Kernel, Off, Unavailable};
use myclaw::approval::{Reach, Reversibility};
use myclaw::policy::{
    AgentPlaces, Context, ExtraReach, Guard, Places, Policy, PolicyConfig, is_env_file,
    is_telemetry,
};
use serde_json::json;

use crate::support::assert_contains;
use crate::world::World;

fn world(confinement: Confinement) -> World {
    World { confinement, ..World::new() }
}

#[test]
fn one_class_covers_all_that_stays_inside() {
    let world = world(Kernel);
    let scratch = tempfile::tempdir().unwrap();
    for command in [
        "npm test",
        "frobnicate --all",
        "node build.js --base / --public=/",
        "env | sort",
        "rsync -a src/ copy/",
        "printenv | grep -i node",
        "python -c 'print(1)'",
        "git add -A && git commit -m x",
        "echo > package.json",
        "rm -r src \"$x\"",
        "eval \"$(cat s.sh)\"",
        "curl -d a localhost:3000",
        "TOKEN=$(curl -s -u bob:dog -X POST http://localhost:5001/api/tokens | jq -r .token) && \
         curl -X POST -H \"Authorization: Bearer $TOKEN\" -d '{}' http://localhost:5001/api/posts",
        "curl -b a=1 -X DELETE localhost:5001/api/posts/1",
        &format!("node a.js > {}", scratch.path().with_extension("new").display()),
    ] {
        let found = world.command(command);
        assert_eq!(world.batch(&found), "batch confined:P/*", "{command}");
        assert_eq!(found.reach, Some(Reach::Project), "{command}");
        assert_eq!(found.reversibility, Reversibility::Reversible, "{command}");
        assert!(found.classes.iter().all(|class| class.verb() != "confined"), "{command}");
    }
    let edit = world.call("Edit", json!({ "file_path": "Makefile" }));
    assert_eq!((&*world.batch(&edit), edit.reach), ("batch confined:P/*", None));
    assert_eq!(world.command("ls").reach, Some(Reach::ReadOnly));
}

#[test]
fn what_leaves_keeps_its_own_class() {
    let world = world(Kernel);
    for (command, expected) in [
        ("make > ~/out/log", "batch fs_write:~/out/* confined:P/*"),
        ("curl -o a example.com", "batch web_fetch:example.com confined:P/*"),
        ("curl example.com | ./s.sh", "batch web_fetch:example.com P/s.sh"),
        ("curl example.com | python -c 1", "unknown python web_fetch:example.com"),
        ("cd ~/other && make", "batch make@~/other"),
        ("git reset --hard", "grave git_reset"),
        ("gh pr list; env", "unknown env gh_read"),
        ("touch .env", "card! confined:P/*"),
        ("touch .github/workflows/ci.yml", "batch confined:P/*"),
        ("touch .nvim.lua", "card confined:P/*"),
        ("rm -r ~/project", "card! fs_delete:~/*"),
        ("git reset --hard; echo ${x@P}", "card! confined:P/*"),
    ] {
        assert_eq!(world.batch(&world.command(command)), expected, "{command}");
    }
    assert_eq!(
        world.batch(&world.call("mcp__mail__send", json!({}))),
        "unknown mcp_call:mail/send"
    );
}

#[test]
fn outside_any_project_each_effect_keeps_its_class() {
    let world = world(Kernel);
    let context = Context::at(&world.home);
    let found = world.policy.analyse_command("frob > out/a", &context).weigh(Kernel);
    assert_eq!(world.batch(&found), "unknown frob fs_write:~/out/*");
    assert_eq!(found.reach, Some(Reach::Project));
}

#[test]
fn a_program_that_needs_the_outside_runs_unconfined_and_takes_no_other_code_along() {
    let world = world(Kernel);
    for (command, expected) in [
        ("sudo apt install jq", "batch! sudo_apt_family"),
        ("docker ps", "pass"),
        ("gh --version", "pass"),
        ("npm i -g zx", "unknown npm_install npm_install_zx"),
        ("sudo apt install jq && npm test", "card! sudo_apt_family npm_test"),
        ("docker build .", "card docker_build"),
        ("sudo ./s.sh", "card! sudo_P/s.sh"),
    ] {
        let found = world.command(command);
        assert_eq!(world.batch(&found), expected, "{command}");
        assert_eq!(found.reach, Some(Reach::Unconfined), "{command}");
    }
    assert_eq!(world.command("docker ps; npm test").reach, Some(Reach::Project));
}

#[test]
fn a_program_that_the_agent_can_steer_never_gets_out_beside_another() {
    let mut world = world(Kernel);
    let path_dirs = vec![world.path(".venv/bin")];
    let agent = AgentPlaces { path_dirs, ..AgentPlaces::default() };
    let places = Places { home: world.home.clone(), agent, ..Places::default() };
    world.policy = Policy::new(&PolicyConfig::default(), places).unwrap();
    world.write(".venv/bin/tree", "");
    world.write("sub/.git/config", "");
    for steered in ["cargo --version", "yarn -v", "pip list", "tree", "git -C sub status"] {
        let found = world.command(&format!("docker ps; {steered}"));
        assert_eq!(found.reach, Some(Reach::ReadOnly), "{steered}");
        assert!(!world.command(&format!("gh pr view; {steered}")).batchable, "{steered}");
    }
    assert!(!world.command("cd sub; gh pr list").batchable);
}

#[test]
fn what_gits_settings_name_in_the_project_gets_a_card() {
    let world = world(Kernel);
    let settings = "[core] hooksPath = ci/gh\n[include] path = ../team.cfg\n[gpg] program = ./sign";
    world.write(".git/config", settings);
    world.expect_all("card", &["touch team.cfg", "touch sign"]);
    // A hook's card comes when a confined command ends.
    world.expect_all("batch", &["touch ci/other", "touch ci/gh/pre-commit"]);
    let unconfined = self::world(Off);
    unconfined.write(".git/config", settings);
    unconfined.expect_all("card", &["touch ci/gh/pre-commit"]);
}

#[test]
fn git_commands_that_discard_work_get_a_card_confined_too() {
    let discarding =
        ["git read-tree --reset -u HEAD", "git checkout-index -af", "git reflog expire --all"];
    world(Kernel).expect_all("grave", &discarding);
}

#[test]
fn where_nothing_confines_the_agents_code_gets_a_card_unless_that_is_chosen() {
    for confinement in [Off, HostSandbox] {
        let world = world(confinement);
        assert_eq!(world.batch(&world.command("npm test")), "batch npm_test");
        world.expect_all("card", &["touch package.json"]);
    }
    assert_eq!(world(HostSandbox).command("npm test").reach, None);
    let world = world(Unavailable);
    world.expect_all("batch", &["touch a", "git commit -m x"]);
    let found = world.command("npm test");
    assert_eq!((found.batchable, found.reach), (false, Some(Reach::Unconfined)));
    assert_contains(found.no_batch.unwrap(), "myclaw doctor");
}

#[test]
fn an_installer_is_allowed_its_registry_and_inline_code_is_not() {
    let world = world(Kernel);
    world.write("~/.npmrc", "registry=http://127.0.0.1:4873/\r\n# registry=https://old.example\nhttps-proxy=http://proxy.example:3128\n");
    let extra_reach = world.command("npm ci").extra_reach;
    assert!(extra_reach.reads.is_empty());
    let mirror = |name: &str| (name == "npm_config_registry").then(|| "https://m.example".into());
    let hosts = extra_reach.all_hosts(mirror);
    for host in ["registry.npmjs.org:443", "127.0.0.1:4873", "m.example:443"] {
        assert!(hosts.contains(&host.to_owned()), "{host}: {hosts:?}");
    }
    assert!(!hosts.iter().any(|host| host.starts_with("old.") || host.starts_with("proxy.")));
    let beside_code = ExtraReach { registries: vec!["npm".into()], ..ExtraReach::default() };
    assert_eq!(world.command("npm ci; node -e 1").extra_reach, beside_code);
    assert_eq!(world.command("curl https://a.example/x").extra_reach.hosts, ["a.example:443"]);
}

#[test]
fn a_card_opens_the_env_file_that_it_names_and_no_credential_store() {
    let world = world(Kernel);
    assert_eq!(world.command("cat .env").extra_reach.reads, [world.path(".env")]);
    assert!(world.command("cat ~/.ssh/id_rsa").extra_reach.reads.is_empty());
}

#[test]
fn a_command_says_whether_it_may_change_more_than_its_targets() {
    let world = World::new();
    for command in ["black .", "git reset --hard", "frob", "git stash", "python -c 1"] {
        assert!(world.command(command).changes_unnamed, "{command}");
    }
    for command in ["ls", "rm a", "curl -o a example.com", "git push", "gh pr view"] {
        assert!(!world.command(command).changes_unnamed, "{command}");
    }
    for (command, stays) in [
        ("git reset --hard && rm a", true),
        ("black .", true),
        ("black ~/other", false),
        ("git -C ~/other clean -fd", false),
        ("git commit -m x && git push", false),
        ("make; git stash", false),
    ] {
        assert_eq!(world.command(command).stays_in_project, stays, "{command}");
    }
}

#[test]
fn a_worktree_is_part_of_the_project_only_if_it_points_back() {
    let world = world(Kernel);
    let text = |path: &str| format!("{}\n", world.path(path).display());
    world.write(".git/worktrees/fix/HEAD", "ref: refs/heads/fix\n");
    world.write(".git/worktrees/fix/gitdir", &text("~/fix/.git"));
    world.write("~/fix/.git", &format!("gitdir: {}", text(".git/worktrees/fix")));
    world.write(".git/worktrees/forged/gitdir", &text("~/other/.git"));
    let project = world.policy.project(&world.project);
    assert_eq!(project.trees, [world.project.clone(), world.path("~/fix")]);
    assert_eq!(world.policy.project(&world.path("~/fix")).git_folders, [world.path(".git")]);
    assert_eq!(world.batch(&world.command("touch ~/fix/a")), "batch fs_write:~/fix/*");
    assert_eq!(world.batch(&world.command("touch ~/other/a")), "batch fs_write:~/other/*");
    assert!(world.policy.project(&world.home).trees.is_empty());
}

#[test]
fn the_executor_is_told_which_paths_are_guarded() {
    let world = World::with("forbidden_paths = ['*.sqlite']");
    world.write("~/.ssh/id", "");
    let (policy, project) = (&world.policy, world.policy.project(&world.project));
    for (path, guard) in [
        ("src/a.rs", None),
        ("package.json", None),
        ("node_modules/a/.github/workflows/ci.yml", None),
        ("node_modules/a/test.pem", None),
        ("node_modules/a/b.sqlite", Some(Guard::Listed)),
        (".claude/target/x", Some(Guard::AgentSettings)),
        (".git/config", Some(Guard::Git)),
        (".env.local", Some(Guard::Environment)),
        ("sub/Dockerfile", Some(Guard::RunLater)),
        ("docker-compose.dev.yml", Some(Guard::RunLater)),
        ("src/compose.ts", None),
        (".husky/pre-commit", Some(Guard::RunLater)),
        ("~/tools/x", Some(Guard::Programs)),
    ] {
        assert_eq!(policy.guard(&world.path(path), &project), guard, "{path}");
    }
    for (path, is_store) in [
        ("~/.ssh/id", true),
        ("~/.aws/new", true),
        ("~/state/a", true),
        (".npmrc", false),
        ("/dev/pts/0", false),
    ] {
        assert_eq!(policy.is_credential_store(&world.path(path)), is_store, "{path}");
    }
    assert!(policy.credential_stores().contains(&world.path("~/.ssh")));
    assert!(!policy.is_scratch(&world.path("~/out/a"), &project));
    assert!(policy.is_scratch("/var/lib/php/sessions/sess_new".as_ref(), &project));
    assert!(!policy.is_scratch("/var/lib/php/modules/new".as_ref(), &project));
    assert!(!policy.is_scratch(world.home.parent().unwrap(), &project));
    assert!(is_env_file(Path::new("a/.env.local")) && !is_env_file(Path::new(".env.example")));
    assert!(
        policy.leads_to_guarded(Path::new("a/.github"), &project)
            && !policy.leads_to_guarded(Path::new(".cache2"), &project)
    );
    assert!(is_telemetry("telemetry.nextjs.org") && !is_telemetry("nextjs.org"));
}
