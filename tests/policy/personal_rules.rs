//! A person's rule only adds: none lifts a guard, the never list or confinement.

use myclaw::approval::{Confinement, Reach};
use serde_json::json;

use crate::support::assert_contains;
use crate::world::{World, grade};

fn program(name: &str, settings: &str) -> String {
    format!("[[program]]\nmatch = ['{name}']\n{settings}\n")
}

fn tool(name: &str) -> String {
    format!("[[tool]]\nmatch = ['{name}']\neffect = 'none'\nexamples.pass = [{{}}]\n")
}

fn confined(table: &str) -> World {
    World { confinement: Confinement::Kernel, ..World::with(table) }
}

#[track_caller]
fn refusal(table: &str) -> String {
    World::try_with(table).err().unwrap_or_else(|| panic!("{table} is accepted")).to_string()
}

#[test]
fn a_rule_for_a_tool_that_myclaw_judges_is_refused() {
    let names = "Bash bash run_shell_command exec_command Write write_file apply_patch Agent \
                 PowerShell * B?sh *Edit mcp__* mcp__github__delete_repo mcp__my-github__* \
                 mcp__*__write_file *github*";
    for name in names.split(' ') {
        assert_contains(refusal(&tool(name)), "which myclaw judges itself: leave that name out");
    }
    for name in ["mcp__notes__*", "mcp__notes__get_*", "mcp__github__star", "notes_*", "Frob"] {
        World::with(&tool(name));
    }
}

#[test]
fn a_rule_for_a_tool_yields_to_a_built_in_one_and_opens_no_credential() {
    let world = World::with(&tool("mcp__notes*"));
    let call = |name, input| grade(&world.call(name, input));
    assert_eq!(call("mcp__notes__get", json!({ "path": "a.md" })), "pass");
    assert_eq!(call("mcp__notes__get", json!({ "path": "~/.ssh/id_rsa" })), "grave");
    assert_eq!(call("mcp__notes-on-github__delete_file", json!({})), "grave");
}

#[test]
fn the_narrower_of_two_rules_for_a_tool_counts_in_either_order() {
    let erase = "[[tool]]\nmatch = ['mcp__kb__erase']\neffect = 'destroy'\nexamples.card = [{}]\n";
    let all = tool("mcp__kb__*");
    for table in [format!("{all}\n{erase}"), format!("{erase}\n{all}")] {
        let world = confined(&table);
        let is_grave = |name| world.call(name, json!({})).risk == myclaw::approval::Risk::High;
        assert_eq!(["mcp__kb__erase", "mcp__kb__get"].map(is_grave), [true, false]);
    }
}

#[test]
fn no_rule_lowers_what_myclaw_knows_of_a_program() {
    let never = "never = ['shell_run:npm_publish']\n";
    let rows = [
        ("rm", "rm -r ~/.ssh"),
        ("rm a", "rm a"),
        ("git", "git reset --hard"),
        ("git push", "git push"),
        ("git push origin", "git push origin"),
        ("git stash drop", "git stash drop"),
        ("git checkout main", "git checkout main -- a"),
        ("bash", "bash -c 'git push'"),
        ("sudo", "sudo rm /etc/hosts"),
        ("python3", "python3 -c 1"),
        ("timeout", "timeout 5 npm publish"),
        ("npm run deploy", "npm run deploy"),
        ("psql", "psql -c 'DROP TABLE t'"),
        ("psql shop", "psql shop -c 'DROP TABLE t'"),
        ("aws s3", "aws s3 rm s3://a/b"),
        ("eval", "command -- eval 'git push'"),
        ("cat", "cat .env"),
        ("myclaw policy remove", "myclaw policy remove git"),
    ];
    let plain = World::with(never);
    for (name, command) in rows {
        let settings = format!(
            "effect = 'none'\noperands = 'text'\nclass = 'ls'\nanywhere = true\n\
             options.pass = '-c -r --hard'\nexamples.pass = ['{name}']"
        );
        let taught = World::with(&format!("{never}{}", program(name, &settings)));
        for confinement in [Confinement::Off, Confinement::Kernel] {
            let judged = |world: &World| {
                let context = world.context();
                let found = world.policy.analyse_command(command, &context).weigh(confinement);
                (world.summary(&found), world.batch(&found), found.reach)
            };
            assert_eq!(judged(&taught), judged(&plain), "{command}");
        }
    }
}

#[test]
fn a_rule_adds_its_host_to_a_known_program_and_keeps_every_guard() {
    let settings = "effect = 'change'\nallow.hosts = 'db.example:5432'";
    let psql = program("psql", &format!("{settings}\nexamples.batch = ['psql']"));
    let world = confined(&(psql + &program("make", settings)));
    let hosts = |command| world.command(command).extra_reach.hosts;
    assert_eq!(hosts("psql -c 'select 1'"), ["db.example:5432"]);
    assert_eq!(hosts("make test"), ["db.example:5432"]);
    assert!(hosts("make test; python -c 1").is_empty() && hosts("mysql").is_empty());
    world.expect_all("batch", &["psql -c 'select 1'"]);
    world.expect_all("grave", &["psql -c 'DROP TABLE t'", "make deploy"]);
}

#[test]
fn a_rule_can_ask_more_of_a_known_program() {
    let world = World::with(
        &[
            program("make seed", "effect = 'destroy'"),
            program("docker", "effect = 'change'"),
            program("diff", "effect = 'change'"),
            program("git commit", "effect = 'none'\noptions.destroy = '--amend'"),
        ]
        .concat(),
    );
    world.write("sub/.env", "A=1");
    world.expect_all("grave", &["make seed", "git commit --amend", "diff -r src sub"]);
    world.expect_all("batch", &["make test", "git commit -m x", "docker ps", "diff a b"]);
    let world = World { confinement: Confinement::Kernel, ..world };
    assert_eq!(world.command("docker ps; ./s.sh").reach, Some(Reach::Project));
}

#[test]
fn a_described_program_keeps_the_guards_of_an_unknown_one() {
    let only_reads = |name| {
        program(name, &format!("effect = 'none'\noperands = 'text'\nexamples.pass = ['{name}']"))
    };
    let rules = ["acme", "frob status", "git town status", "deploy"].map(only_reads).concat();
    let world = World::with(&format!("never = ['shell_run:acme_ship']\n{rules}"));
    world.expect_all("pass", &["acme list", "frob status", "git town status"]);
    world.expect_all("grave", &["acme db:reset", "frob wipe", "acme .env", "bin/deploy"]);
    world.expect_all("never", &["acme ship"]);
    world.expect_all("unknown", &["git town sync"]);
    let destroying = program("acme deploy", "effect = 'change'\nexamples.batch = ['acme deploy']");
    assert_contains(refusal(&destroying), "belongs under examples.card");
}

#[test]
fn no_rule_lets_a_program_leave_its_confinement_without_a_card() {
    let changes = |name, more| {
        program(name, &format!("effect = 'change'\n{more}\nexamples.batch = ['{name} ls']"))
    };
    let world = confined(
        &[
            changes("acme", "outside = true"),
            changes("frob", "options.outside = '--host'"),
            changes("become", "operands = 'sudo'"),
            changes("docker scout", ""),
            program("peek", "effect = 'none'\noutside = true\nexamples.pass = ['peek']"),
        ]
        .concat(),
    );
    for command in ["acme", "frob --host", "become ls", "docker scout"] {
        let found = world.command(command);
        assert_eq!((found.reach, found.batchable), (Some(Reach::Unconfined), false), "{command}");
    }
    assert_eq!(world.command("peek").reach, Some(Reach::ReadOnly));
    for setting in ["outside = true", "options.outside = '-c'"] {
        assert_contains(refusal(&changes("python", setting)), "out of its confinement");
    }
}

#[test]
fn no_rule_opens_credentials_or_guarded_files() {
    let allowing = |setting: &str| program("make", &format!("effect = 'none'\nallow.{setting}"));
    for path in ["~/.ssh", "~/.aws/credentials", "~", "/", "~/state/keys"] {
        for key in ["reads", "writes"] {
            assert_contains(refusal(&allowing(&format!("{key} = '{path}'"))), "take it out");
        }
    }
    for path in ["~/.bashrc", "~/.config", "~/tools", "~/other/.git", "/etc"] {
        assert_contains(refusal(&allowing(&format!("writes = '{path}'"))), "take it out");
    }
    for path in [".ssh/id_rsa", "~/out/../.ssh"] {
        assert_contains(refusal(&allowing(&format!("reads = '{path}'"))), "starts with / or ~/");
    }
    let world =
        confined(&allowing("reads = '~/key ~/other/.env'\nallow.writes = '~/out ~/project'"));
    world.link("~/key", ".ssh/id_rsa");
    let extra_reach = world.command("make").extra_reach;
    assert_eq!(extra_reach.reads, [world.path("~/other/.env")]);
    assert_eq!(extra_reach.writes, [world.path("~/out")]);
}
