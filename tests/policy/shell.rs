//! Reading the shell's own language.

use crate::world::World;
use myclaw::approval::Confinement;

#[test]
fn ordinary_read_only_work_passes() {
    World::new().expect_all(
        "pass",
        &[
            "",
            "# rm -rf ~",
            "ls -la && pwd; which cargo || echo 'rm -rf ~' \"; rm x\" \\; rm",
            "sed -n '1,120p' src/a.rs | nl -ba |& tail -n 5 >/dev/null 2>&1",
            "set -euo pipefail\ncd src\nls \\\n  -l",
            "cat <<'END'\n$(rm x) `rm y`\nEND",
            "cat <<-END\n\t\\$(rm x) $HOME\n\tEND\nls",
            "echo \"$(cat <<'END'\nit's (not closed\nEND\n)\"",
            "for f in src/*.rs; do echo \"$f: $(wc -l < $f)\"; head -3 \"$f\"; done",
            "for ((i = 0; i < 3; i++)); do echo $((i * 2)); done",
            "DIR=src; FILE=$DIR/a.rs; cat $FILE \"${FILE%a.rs}b.rs\"",
            "[[ -f a && $HOME == /x* ]] && echo \"status $? ${PIPESTATUS[0]}\"",
            "test -z \"$(git status --porcelain)\" && echo clean",
            "case $1 in a | b) ls ;; *) pwd ;; esac",
            "diff <(sort README.md) <(sort s.sh)",
            "files=(a b); ls \"${files[@]}\"",
            "( (ls) )",
            "LC_ALL=C GIT_PAGER=cat git log",
        ],
    );
}

#[test]
fn a_command_is_found_wherever_bash_would_run_it() {
    let world = World::new();
    for command in [
        "( (rm x) )",
        "echo \"a $(echo \"b `rm x`\")\"",
        "echo $\\\n(rm x)",
        "r\\\nm x",
        "ls\n\\rm x",
        "ls # a comment \\\nrm x",
        "echo a#b; rm x",
        "echo \\$'\\'; rm x #'",
        "echo $'\\''; rm x",
        "cat <<END\n`rm x`\nEND",
        "cat <<END\n'$(rm x)'\nEND",
        "cat <<A <<'B'; ls\n$(rm x)\nA\nB",
        "cat <<'END'\na\\\nEND\nrm x",
        "cat <<END > $(rm x; echo /dev/null)\nEND",
        "cat <<< $(rm x)",
        "ls > >(rm x)",
        "cat < <(rm x)",
        "a=$(rm x)",
        "a=(b $(rm x))",
        "[[ -n $(rm x) ]]",
        "echo $(( $(rm x) ))",
        "case $(rm x) in a) ;; esac",
        "case a in $(rm x)) ;; esac",
        "for f in $(rm x); do :; done",
        "while rm x; do :; done",
        "if :; then :; elif rm x; then :; fi",
        "{ ls; } 2>$(rm x)",
        "true || rm x",
        "exit 0; rm x",
        "cd . || rm x",
        "time ! rm x &",
        "coproc rm x",
        "trap 'rm x' EXIT",
        "{rm,x}",
        "c='rm x'; $c",
        "$(echo rm) x",
        ">/dev/null rm x",
        "command builtin exec rm x",
    ] {
        assert_eq!(world.targets(&world.command(command)), "remove P/x", "{command:?}");
    }
}

#[test]
fn what_can_run_code_unseen_is_not_understood() {
    World::new().expect_all(
        "unknown",
        &[
            "echo 'never closed",
            "cat <<END\nnever ends",
            "cat <<END\nEN\\\nD\nls\nEND",
            "$program",
            "\"$(cat s.sh)\"",
            "eval ls",
            "ls() { :; }",
            "alias ls=pwd",
            "shopt -s dotglob",
            "set -f",
            "echo ${x@P}",
            "echo ${!x}",
            "echo ${a[x]}",
            "echo ${x:y}",
            "echo ${x:=y}",
            "echo $[x]",
            "echo {$,}{x@P}",
            "echo $'\\x41'",
            "echo $((x))",
            "x='a[$(id)]'; ((x))",
            "x='a[$(id)]'; ((x = 1 / 0)); echo $((x))",
            "a=1; echo $((a$?))",
            "[[ $x -eq 1 ]]",
            "[[ -v x ]]",
            "[ -v 'a[$(id)]' ]",
            "[ $x ]",
            "[ \"$x\" \"$y\" ]",
            "printf -v 'a[$(id)]' x",
            "printf '%n' x",
            "read 'a[$(id)]'",
            "declare -i x",
            "a=([x]=1)",
            "ls >&'$(id)'",
            "ls 3<README.md",
            "ls <README.md 1>&0",
            "echo {PATH}>/dev/null",
            "sh -c 'echo a &>/dev/null id'",
            "sh -c '[[ a > b ]]'",
            "bash -O extglob -c ls",
            "echo ls | xargs -I id id",
            "sort $(cat s.sh)",
            "wc -l $(git ls-files '*.rs')",
            "find src -name '*.rs' | while IFS= read -r f; do wc -l < \"$f\"; head \"$f\"; done",
            "cd \"$(git rev-parse --show-toplevel)\" && git diff $(git merge-base HEAD main)..HEAD",
            "n=$(wc -l < README.md); if [ $n -gt 3 ]; then echo $((n + 1)); fi",
            "ls\0",
        ],
    );
}

#[test]
fn a_variable_that_changes_what_commands_mean_is_judged_when_it_is_set() {
    let world = World::new();
    world.expect_all(
        "unknown",
        &[
            "PATH=. ls",
            "PATH=.",
            "export LD_PRELOAD=x.so",
            "env GIT_EXTERNAL_DIFF=x git diff",
            "BASH_ENV=x bash -c ls",
            "for PATH in .; do ls; done",
            "read PATH",
            "IFS=/",
            "export LC_ALL=zh_CN.GBK",
            "CDPATH=/",
            "https_proxy=x curl example.com",
            "PYTHONPATH=/opt pytest",
            "RUSTFLAGS='-C linker=x' cargo build",
        ],
    );
    world.expect(&[
        ("RUST_LOG=debug cargo test", "batch cargo_test"),
        ("PYTHONPATH=src pytest", "batch set_PYTHONPATH pytest"),
        ("RUSTFLAGS='-D warnings' cargo build", "batch set_RUSTFLAGS cargo_build"),
        ("export APP_MODE=test", "batch set_APP_MODE"),
        ("echo $GITHUB_TOKEN", "grave read_GITHUB_TOKEN"),
    ]);
}

#[test]
fn a_relative_path_is_taken_from_every_folder_that_the_shell_can_be_in() {
    let world = World::new();
    world.link("away", world.path("~/out"));
    world.expect_targets(&[
        ("cd sub; rm a", "remove P/sub/a"),
        ("cd missing && rm a", "remove P/missing/a"),
        ("cd missing; rm a", "remove P/missing/a, remove P/a"),
        ("cd missing || exit 1; rm a", "remove P/missing/a"),
        ("! cd missing && rm a", "remove P/a"),
        ("rmdir sub; cd sub; rm a", "remove P/sub, remove P/sub/a, remove P/a"),
        ("cd sub < missing; rm a", "remove P/sub/a, remove P/a"),
        ("(cd sub); rm a", "remove P/a"),
        ("cd sub & rm a", "remove P/a"),
        ("echo $(cd sub); rm a", "remove P/a"),
        ("{ cd sub; }; rm a", "remove P/sub/a"),
        ("ls && cd sub; rm a", "remove P/sub/a, remove P/a"),
        ("make clean; cd sub; rm a", "remove P/sub/a, remove P/a"),
        ("if ls; then cd sub; else cd src; fi; rm a", "remove P/sub/a, remove P/src/a"),
        ("cd sub; cd -; rm a", "remove P/a"),
        ("cd; rm a", "remove ~/a"),
        ("pushd sub; rm a; cd ..; pushd src; popd; popd; rm b", "remove P/sub/a, remove P/b"),
        ("cd away; rm ../a", "remove ~/a"),
        ("for d in sub src; do cd $d; rm a; cd ..; done", "remove P/sub/a, remove P/src/a"),
        ("for d in 1; do cd sub; break; cd ..; done; rm a", "remove P/a, remove P/sub/a"),
        ("env -C sub rm a", "remove P/sub/a"),
    ]);
    world.expect_all(
        "unknown",
        &[
            "cd \"$x\" && touch a",
            "popd; touch a",
            "cd away/.. && touch a",
            "while ls; do touch a; cd ..; done",
        ],
    );
}

#[test]
fn in_a_project_that_is_not_on_this_disk_cd_is_taken_to_succeed() {
    let world = World::new();
    let context = myclaw::policy::Context::at(world.path("~/gone"));
    let judgement = world
        .policy
        .analyse_command("cd a/b\nrm c*\ncd ../..\nmake", &context)
        .weigh(Confinement::Off);
    assert_eq!(world.summary(&judgement), "batch make fs_delete:~/gone/*");
    assert_eq!(world.targets(&judgement), "remove ~/gone/a/b/c*");
}

#[test]
fn words_are_expanded_as_bash_expands_them() {
    let world = World::new();
    world.write("src/.hidden.rs", "");
    world.expect_targets(&[
        ("rm src/*.rs", "remove P/src/a.rs, remove P/src/b.rs"),
        ("rm 'src/*.rs'", "remove P/src/*.rs"),
        ("rm s?c/[^a].rs", "remove P/src/b.rs"),
        ("rm *.none", "remove P/*.none"),
        ("touch n.log; rm *.log", "write P/n.log, remove P/n.log"),
        ("rm a{1,2}", "remove P/a1, remove P/a2"),
        ("rm '~' \"$HOME\"/out/a ~/out/b", "remove P/~, remove ~/out/a, remove ~/out/b"),
        ("f='a b'; rm $f \"$f\"", "remove P/a, remove P/b, remove P/a b"),
        ("f=a; f=b rm $f", "remove P/a"),
        ("f=a; (f=b); rm $f", "remove P/a"),
        ("f=src/a.tar.gz; rm ${f%%.*} ${f##*/}", "remove P/src/a, remove P/a.tar.gz"),
        ("rm $(echo src)/b", "remove P/src/b"),
        ("rm $(dirname src/a.rs)/b", ""),
        ("sh -c 'rm \"$1\"' _ a", "remove P/a"),
        // These may print nothing, which would leave `/a`.
        ("rm $(echo sub < missing)/a", ""),
        ("rm $(timeout 0.0001 echo sub)/a", ""),
        ("env -i sh -c 'rm $HOME/a'", ""),
    ]);
    assert!(world.command("rm src/*.rs").globbed);
    assert!(!world.command("rm src/a.rs").globbed);
}

#[test]
fn a_file_that_is_named_like_an_option_is_one() {
    let world = World::new();
    world.write("sub/-oout", "");
    world.write("sub/list", "");
    world.expect_all("unknown", &["cd sub && sort *"]);
    world.expect_all("pass", &["cd sub && sort ./*"]);
}
