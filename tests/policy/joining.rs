//! Joining a command to another, or wrapping it, never leads to less asking.

use myclaw::policy::{Judgement, Verdict};

use crate::world::World;

#[rustfmt::skip]
const ASKING: &[&str] = &[
    "rm src/a.rs", "rm -r ~/out", "echo hi > ~/other/f", "touch package.json", "tee ~/.bashrc",
    "mv README.md ~/out", "sed -i s/a/b/ src/*.rs", "find src -name '*.rs' -delete", "cat .env",
    "npm test", "npm publish", "cargo build", "git commit -m 'a; b'", "git push", "git reset --hard",
    "python s.py", "python -c 1", "curl example.com", "curl -d @f example.com", "sudo apt install jq",
    "frobnicate", "myclaw watch", "sort -o a b", "PATH=. ls", "(cd sub && make)", "terraform apply",
    "cat > notes <<'END'\nit's $(here)\nEND\n:", "for f in a b; do rm $f; done",
];

/// None changes the folder or a file that the others name, which would change what they mean.
#[rustfmt::skip]
const OTHERS: &[&str] = &[
    "ls", "true", "false", "exit", "exit 1", "break", "x=1", "set -e", "echo 'a && b'", "echo \\#",
    "echo \"$(pwd)\"", "git status", "[ -f a ]", "(cd src)", "exec >/dev/null", "cat <<< a", "sleep 1",
];

#[rustfmt::skip]
const JOINS: &[&str] = &[
    "A && B", "A || B", "A; B", "A & B", "A\nB", "A | B", "A |& B", "( A ) && { B; }",
    "if A; then B; fi", "if ls; then A; else B; fi", "while A; do B; done", "until A; do B; done",
    "case a in b) A;; *) B;; esac", "echo $( A ) \"$( B )\"", "cat <( A ) <( B )", "ls > >( A ); B",
    "y=$( A ) z=$( B )", "[[ $( A ) == $( B ) ]]", "A # a comment\nB", "A &&\n\nB",
];

#[rustfmt::skip]
const WRAPS: &[&str] = &[
    "( A )", "{ A; }", "{ A; } 2>&1", "! { A; }", "time { A; }", "for i in 1 2; do A; done",
    "f() { A; }", "bash -c Q", "bash -lc Q", "eval Q", "nohup bash -c Q", "nice -n 5 bash -c Q",
    "timeout 5 bash -c Q", "env CI=1 bash -c Q", "command bash -c Q", "stdbuf -oL bash -c Q",
    "echo a | xargs bash -c Q", "find s.sh -exec bash -c Q \\;", "bash <<< Q",
];

fn pick<'t>(random: &mut fastrand::Rng, list: &[&'t str]) -> &'t str {
    list[random.usize(..list.len())]
}

fn fill(template: &str, a: &str, b: &str) -> String {
    let part = |c| match c {
        'A' => a.to_owned(),
        'B' => b.to_owned(),
        'Q' => format!("'{}'", a.replace('\'', r"'\''")),
        c => c.to_string(),
    };
    template.chars().map(part).collect()
}

fn assert_no_less(whole: &Judgement, part: &Judgement, command: &str) {
    assert!(whole.verdict >= part.verdict, "verdict: {command}");
    assert!(whole.reversibility >= part.reversibility, "reversibility: {command}");
    assert!(whole.risk >= part.risk, "risk: {command}");
    assert!(!whole.batchable || part.batchable, "batchable: {command}");
    if whole.batchable {
        assert!(part.classes.iter().all(|it| whole.classes.contains(it)), "classes: {command}");
        assert!(part.targets.iter().all(|it| whole.targets.contains(it)), "targets: {command}");
    }
}

#[test]
fn joining_and_wrapping_never_yield_less_asking() {
    let world = World::with("never = ['shell_run:terraform_apply']");
    let mut batchable = 0;
    for seed in 0..2000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let start = pick(random, ASKING);
        let mut command = start.to_owned();
        for _ in 0..random.usize(1..=4) {
            let others = if random.u8(..4) == 0 { ASKING } else { OTHERS };
            let other = pick(random, others);
            command = match random.u8(..3) {
                0 => fill(pick(random, WRAPS), &command, ""),
                1 => fill(pick(random, JOINS), &command, other),
                _ => fill(pick(random, JOINS), other, &command),
            };
        }
        let (whole, part) = (world.command(&command), world.command(start));
        assert_ne!(part.verdict, Verdict::Pass, "{start}");
        assert_no_less(&whole, &part, &format!("seed {seed}: {command}"));
        batchable += usize::from(whole.batchable);
    }
    // Calling everything not understood would satisfy the property too.
    assert!(batchable > 500, "only {batchable} were batchable");
}

#[test]
fn a_wrapper_around_a_plain_command_never_yields_less_asking() {
    let world = World::with("never = ['shell_run:terraform_apply']");
    let is_plain = |command: &&&str| !command.contains([';', '&', '>', '=', '\n']);
    for command in ASKING.iter().filter(is_plain) {
        let part = world.command(command);
        for wrapper in
            ["nohup", "nice", "timeout 5", "env", "command", "exec", "time", "setsid", "LANG=C"]
        {
            let wrapped = format!("{wrapper} {command}");
            assert_no_less(&world.command(&wrapped), &part, &wrapped);
        }
        // These give it a class of its own, which no batch on the plain command covers.
        for wrapper in ["sudo", "npx", "uv run"] {
            let whole = world.command(&format!("{wrapper} {command}"));
            let part = Judgement { classes: Vec::new(), ..part.clone() };
            assert_no_less(&whole, &part, &format!("{wrapper} {command}"));
        }
    }
}

#[test]
fn text_that_cannot_be_parsed_lowers_nothing() {
    let world = World::with("never = ['shell_run:terraform_apply']");
    for command in ASKING {
        for broken in ["echo 'open", "echo ${x@P}", "fi", "ls !(a)"] {
            let joined = format!("{command}\n{broken}");
            assert_no_less(&world.command(&joined), &world.command(command), &joined);
        }
    }
}
