//! Programs, beyond the examples that each rule carries.

use myclaw::approval::Confinement;
use myclaw::approval::Reversibility;
use myclaw::policy::Context;

use crate::world::World;

#[test]
fn a_program_gets_a_narrow_class_and_the_weight_of_its_kind() {
    World::new().expect(&[
        ("git add -A && git commit -m \"$(date)\"", "batch git_add git_commit"),
        ("git commit -m x && git push", "grave git_push git_commit"),
        ("git frobnicate", "unknown git_frobnicate"),
        ("git -C ~/other commit", "batch fs_read:~/other/* git_commit@~/other"),
        ("cd ~/other && apt-get install jq", "batch apt_family"),
        ("sudo apt install jq", "batch! sudo_apt_family"),
        ("sudo ls", "batch! sudo_ls"),
        ("sudo rm a", "batch! sudo_rm fs_delete:P/*"),
        ("cargo +nightly t --lib", "batch cargo_test"),
        ("make -j 4 lint test", "batch make_lint make_test"),
        ("npm -w app run build", "batch npm_run_build"),
        ("npx tsc@5 --noEmit", "batch tsc"),
        ("npx ls", "batch npx_ls"),
        ("npx someone/repo", "unknown npx"),
        ("uv run pytest", "batch pytest"),
        ("python3.12 -u sub/a.py", "batch P/sub/a.py"),
        ("python ~/other/a.py", "unknown ~/other/a.py"),
        ("./ls", "batch P/ls"),
        ("~/other/ls", "unknown ~/other/ls"),
        ("/usr/bin/git status", "pass"),
        ("curl -sL https://Docs.Example.com./a", "batch web_fetch:docs.example.com"),
        ("curl https://example.com@other.org", "batch web_fetch:other.org"),
        ("curl 'https://example.com\\@other.org'", "unknown curl"),
        ("curl -d a example.com", "grave web_send:example.com"),
        ("curl -d a localhost:3000", "unknown web_send:localhost"),
        ("echo > /dev/tcp/example.com/80", "grave network"),
    ]);
}

#[test]
fn a_read_only_program_is_judged_by_its_options_too() {
    let world = World::new();
    world.expect_all("batch", &["sort -uoa b", "sort --output a b", "find src -type f -delete"]);
    world.expect_all(
        "unknown",
        &[
            "sort --o a b",
            "sort --unlisted -k -o a b",
            "git -c core.pager=id log",
            "git --exec-path=. log",
            "git --unlisted status commit",
            "git log --outp=a",
            "git config alias.l '!id'",
            "find . -fprintf a b",
            "find . -ok id \\;",
            "sed -n 's/a/b/e' a",
            "sed -e 'a x' -e 'w out' a",
            "sed 's/[/]/b/w out' a",
            "sed 'r /etc/passwd' a",
            "awk '{ print | \"sh\" }'",
            "awk '/\"/ { print > \"a\" } /\"/'",
            "awk '{ print /;/ > \"a\" }'",
            "awk 'BEGIN { \"id\" | getline }'",
            "ls | xargs fd",
            "uniq src/*",
        ],
    );
}

#[test]
fn a_program_with_no_rule_is_told_apart_from_other_things_not_understood() {
    let world = World::new();
    assert!(world.command("frob $x | tee a && make").unknown_programs_only);
    for command in
        ["ls", "make", "npm test $x", "python -c 1", "frob; git push", "frob .env", "frob > $x"]
    {
        assert!(!world.command(command).unknown_programs_only, "{command}");
    }
}

#[test]
fn a_folder_that_poses_as_a_repository_is_not_trusted() {
    let world = World::new();
    world.write("sub/HEAD", "ref: refs/heads/main\n");
    world.expect_all("unknown", &["git -C sub log", "cd sub && git status"]);
    world.expect_all("pass", &["git -C src log"]);
}

#[test]
fn a_build_says_that_it_runs_the_agents_code() {
    let world = World::new();
    for command in ["npm test", "cargo build", "python a.py", "./s.sh"] {
        let judgement = world.command(command);
        assert_eq!(judgement.reversibility, Reversibility::ReversibleWithCost);
        assert_eq!(judgement.notes, ["It runs code in the project, which the agent can write."]);
    }
    world.expect_all(
        "card",
        &[
            "black ~/other",
            "tsc --outDir ~/new/deep",
            "cargo test --manifest-path ../other/Cargo.toml",
        ],
    );
    world.expect_all("batch", &["pytest -k /api/users sub", "gcc -I /usr/include a.c"]);
}

#[test]
fn whatever_reaches_the_gate_is_high_risk_and_never_batched() {
    let world = World::new();
    world.expect_all(
        "card!",
        &[
            "echo > .claude/settings.local.json",
            "rm ~/.codex/hooks.json",
            "touch ~/state/a",
            "sh s.sh .gemini",
        ],
    );
    world.expect_all(
        "grave",
        &[
            "myclaw watch",
            "myclaw autonomy supervised",
            "target/debug/myclaw daemon stop",
            "pkill myclaw",
            "vim ~/.claude/settings.json",
            "python -c 'connect(\"approver.sock\")'",
            "MYCLAW_SOCKET=x claude",
        ],
    );
}

#[test]
fn arguments_get_the_same_judgement_as_their_quoted_text() {
    let world = World::new();
    let context = Context::at(&world.project);
    for argv in [
        &["rm", "-r", "a b", "*", "~", "$HOME"][..],
        &["git", "commit", "-m", "it's; done"],
        &["bash", "-c", "cd sub && npm test > log"],
        &["sudo", "env", "A=b", "make"],
        &["test", "-f", "a"],
        &["ls"],
        &["frobnicate", "x"],
    ] {
        let text = shlex::try_join(argv.iter().copied()).unwrap();
        let argv: Vec<_> = argv.iter().map(ToString::to_string).collect();
        assert_eq!(
            world.policy.analyse_argv(&argv, &context).weigh(Confinement::Off),
            world.command(&text),
            "{text}"
        );
    }
}
