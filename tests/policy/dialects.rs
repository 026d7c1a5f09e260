//! Nothing passes, or is batched, that the shell in use reads otherwise than bash.

use myclaw::policy::{Dialect, Verdict};

use crate::world::World;

#[track_caller]
fn expect_only_bash_understands(shell: Dialect, commands: &[&str]) {
    for shell in [Dialect::Bash, shell, Dialect::Any] {
        let world = World { shell, ..World::new() };
        world.write("src/deep/c.rs", "");
        for command in commands {
            let found = world.command(command);
            let is_understood = found.verdict == Verdict::Pass || found.batchable;
            assert_eq!(is_understood, shell == Dialect::Bash, "{shell}: {command}");
        }
    }
}

#[test]
fn zsh_takes_text_for_arithmetic() {
    expect_only_bash_understands(
        Dialect::Zsh,
        &[
            "printf '%d\\n' 'path[$(id)]'",
            "printf '%s %d' a 1 b 'path[$(id)]'",
            "printf '%*s' 'path[$(id)]' a",
            "command -- printf %x 'path[$(id)]'",
            "LINES='path[$(id)]'; ls",
            "exit 'path[$(id)]'",
            "test -t 'path[$(id)]'",
            "[[ -t 'path[$(id)]' ]]",
            "read -t 'path[$(id)]' line",
            "read -n 'path[$(id)]'",
            "((n = 1)); n='path[$(id)]'",
            "functions=(ls id); ls",
        ],
    );
    World::new().expect_all("unknown", &["zsh -c 'printf %d \"path[\\$(id)]\"'"]);
}

#[test]
fn zsh_names_other_files() {
    expect_only_bash_understands(
        Dialect::Zsh,
        &[
            "echo >! ~/.profile",
            "touch **/*.rs",
            "touch =ls",
            "f=src/a.rs; touch $f:h",
            "f='a b'; touch $f",
            "cat <1-9> a",
        ],
    );
}

#[test]
fn dash_lacks_what_bash_adds() {
    expect_only_bash_understands(
        Dialect::Posix,
        &["echo &>/dev/null rm a", "[[ a > b ]]", "pushd sub; touch a", "touch {a,b}"],
    );
}

#[test]
fn everyday_commands_mean_the_same_in_every_shell() {
    for shell in Dialect::ALL {
        let world = World { shell: *shell, ..World::new() };
        world.expect_all(
            "pass",
            &[
                "printf '%s: %d\\n' \"$x\" 3",
                "[ -t 1 ] && [ a = b ] || exit $?",
                "f=src; ls $f/*.rs 2>&1",
            ],
        );
    }
}
