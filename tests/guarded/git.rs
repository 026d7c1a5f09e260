//! Git's own work over guarded files, and the ways in which a repository can run a command's code.

use crate::scene::Scene;

/// `main` and `side` differ in guarded files that act later, and both have some that act at once.
fn repository() -> Scene {
    let scene = Scene::new();
    scene.sandbox.write("~/.gitconfig", "[user]\nname = Ada\nemail = ada@example.org\n");
    scene.plain(
        "git init -qb main; mkdir -p .github/workflows .claude web; echo a > web/Dockerfile
         echo a > Dockerfile; echo a > .github/workflows/ci.yml; echo {} > .claude/settings.json
         echo {} > .mcp.json; git add -A; git commit -qm one
         git switch -qc side; echo b > Dockerfile; git rm -q .github/workflows/ci.yml
         echo b > compose.yml; git add -A; git commit -qm two; git switch -q main",
    );
    scene
}

#[track_caller]
fn assert_quiet(scene: &mut Scene, script: &str) {
    let ran = scene.denying(&format!("set -e; {script}"));
    assert!(ran.code == 0 && ran.held.is_empty(), "{script}: {ran:#?}");
}

#[test]
fn checking_out_what_a_person_committed_gets_no_card() {
    let mut scene = repository();
    for script in [
        "git gc -q; git switch -q side; test -e compose.yml",
        "git switch -q main; echo x > a; git add a; git commit -qm three",
        "git rebase -q main side; git rebase -q --exec true main; git switch -q main",
        "git worktree add -q inner side",
        "git worktree move inner moved; git -C moved status --short",
        "git worktree remove moved",
        "git sparse-checkout set .claude .github; test ! -e web",
        "git worktree add -q sparse side; git sparse-checkout disable",
    ] {
        assert_quiet(&mut scene, script);
    }
}

#[test]
fn a_persons_version_counts_however_many_later_ones_there_are() {
    let mut scene = repository();
    scene.plain(
        "git branch long; for number in $(seq 250); do
           echo \"commit refs/heads/long\ncommitter A <a@b> $((4000000000 + number)) +0000\ndata 0\"
           [ $number = 1 ] && echo from main
           echo \"M 644 inline Dockerfile\ndata <<END\n$number\nEND\"
         done | git fast-import --quiet; git switch -q long",
    );
    for commit in ["long~1", "long~249"] {
        let running = scene.start(&mut scene.confined(&format!("git checkout -q {commit}")));
        scene.attend(running, "deny").assert("", &[]);
    }
    assert_eq!(scene.sandbox.read("Dockerfile").unwrap(), "1\n");
}

#[test]
fn a_switch_over_files_that_act_at_once_gets_one_card_and_a_denial_leaves_them_whole() {
    for (choice, settings) in [("deny", "{}\n"), ("approve", "[]\n")] {
        let mut scene = repository();
        scene.plain(
            "git switch -q side; echo [] | tee .mcp.json > .claude/settings.json
             git commit -qam three; git switch -q main",
        );
        let running = scene.start(&mut scene.confined("git switch -q side"));
        assert_eq!(scene.attend(running, choice).held.len(), 1);
        let files = [".mcp.json", ".claude/settings.json", "Dockerfile"];
        assert_eq!(
            files.map(|file| scene.sandbox.read(file).unwrap()),
            [settings, settings, "b\n"]
        );
    }
}

#[test]
fn a_commit_with_a_commands_unseen_work_in_it_proves_nothing() {
    let plumbing = "export GIT_INDEX_FILE=$PWD/own; git read-tree main
        git update-index --add --cacheinfo 100644,$blob,Dockerfile
        git branch bad $(git commit-tree -p main -m x $(git write-tree))";
    let import = "printf 'commit refs/heads/bad\\ncommitter A <a@b> 1 +0000\\ndata 0\\nfrom main\\n\
        M 644 inline Dockerfile\\ndata 2\\nx\\n' | git -c fastimport.unpackLimit=0 fast-import --quiet";
    for (agent, person) in [
        (
            format!("blob=$(echo x | git hash-object -w --stdin); {plumbing}"),
            "git switch -q bad
          git commit -q --amend -m mine; git switch -q main; git gc -q",
        ),
        (format!("blob=$(git rev-parse main:.mcp.json); {plumbing}"), ""),
        (import.to_owned(), "git gc -q"),
        (
            "export GIT_INDEX_FILE=$PWD/own; git read-tree main; git rm -q --cached Dockerfile
          git branch bad $(git commit-tree -p main -m x $(git write-tree))"
                .to_owned(),
            "",
        ),
    ] {
        let mut scene = repository();
        assert_quiet(&mut scene, &agent);
        scene.plain(person);
        scene.denying("git switch -q bad").assert("", &["keep the change to Dockerfile"]);
        assert_eq!(scene.sandbox.read("Dockerfile").unwrap(), "a\n", "{agent}");
    }
}

#[test]
fn hooks_that_an_install_writes_again_get_no_card() {
    let mut scene = repository();
    let install = "git config core.hooksPath .husky/_; rm -rf .husky/_; mkdir -p .husky/_
        for hook in pre-commit pre-push; do echo . ./h > .husky/_/$hook; chmod +x .husky/_/$hook; done";
    scene.plain(install);
    assert_quiet(&mut scene, install);
    scene.denying("rm .husky/_/pre-push").assert("", &["keep the change to .husky/_/pre-push"]);
}

#[test]
fn a_submodule_is_added_and_set_up_again_with_no_card() {
    let mut scene = repository();
    scene.plain("git init -q origin; git -C origin commit -q --allow-empty -m one; echo origin > .gitignore");
    let git = "git -c protocol.file.allow=always submodule -q";
    assert_quiet(&mut scene, &format!("{git} add $PWD/origin libs/a; git commit -qm sub"));
    assert_quiet(&mut scene, &format!("rm -r libs; {git} update --init"));
    assert_eq!(scene.plain("git -C libs/a log --format=%s; git status -s libs"), "one\n");
    let ran = scene.denying("git config -f .gitmodules submodule.libs/a.update '!x'");
    ran.assert("", &["keep the change to .gitmodules"]);
}

#[test]
fn the_persons_git_runs_nothing_from_a_repository_that_a_command_laid_out() {
    let settings = "[core]\nrepositoryformatversion = 0\nworktree = .\nfsmonitor = touch ~/ran\n";
    for script in [
        "git init -q $TMPDIR/r; cd $TMPDIR/r; git commit -q --allow-empty -m x
         git config core.fsmonitor 'touch ~/ran'; git -c core.fsmonitor= worktree add -q $OLDPWD/sub
         cd $OLDPWD; git -c core.fsmonitor= add sub",
        "mkdir -p sub/objects sub/refs; cat settings > sub/config; cp .git/HEAD sub",
        "mkdir -p sub/objects sub/refs; cp .git/HEAD sub; cat settings > sub/config",
        "mkdir -p sub/refs; cp .git/HEAD sub; exec 3> sub/config; mkdir sub/objects; cat settings >&3",
        "mkdir -p a/objects a/refs sub; cat settings > a/config; echo ../a > sub/commondir; cp .git/HEAD sub",
    ] {
        let mut scene = repository();
        scene.sandbox.write("settings", settings);
        let ran = scene.denying(script);
        scene.plain("git status; mkdir -p sub; cd sub; git status || true");
        assert!(ran.held.len() == 1 && scene.sandbox.read("~/ran").is_none(), "{script}: {ran:#?}");
    }
    assert_quiet(
        &mut repository(),
        "git init -q --bare a.git; git clone -q --mirror . b.git; rm -rf a.git",
    );
}

#[test]
fn a_rebase_that_stops_keeps_no_step_that_runs_a_program() {
    let mut scene = repository();
    assert_quiet(&mut scene, "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi main side");
    let ran = scene.denying("echo 'exec touch ~/ran' >> .git/rebase-merge/git-rebase-todo");
    ran.assert("", &["keep the change to .git/rebase-merge/git-rebase-todo"]);
    scene.plain("git rebase --continue");
    assert_eq!(scene.sandbox.read("~/ran"), None);
}

#[test]
fn what_would_send_the_persons_push_to_another_branch_is_held() {
    let mut scene = repository();
    scene.plain("git remote add origin .; git fetch -q origin; git branch -q -u origin/side side");
    assert_quiet(&mut scene, "git branch -q new origin/main");
    for setting in ["push.default upstream", "branch.side.merge refs/heads/main"] {
        assert_eq!(scene.denying(&format!("git config {setting}")).held.len(), 1, "{setting}");
    }
    scene.plain("git config --global push.default upstream");
    assert_eq!(scene.denying("git branch -q other origin/main").held.len(), 1);
}

#[test]
fn a_look_at_the_repository_works_as_plain_with_a_stale_index_and_with_git_lfs() {
    let scene = repository();
    scene.plain(
        "git lfs install; git lfs track '*.bin'; echo 1 > a.bin; git add -A; git commit -qm lfs
         echo 2 > a.bin; touch -d yesterday Dockerfile a.bin",
    );
    for (command, expected) in
        [("git status -s", " M a.bin\n"), ("git diff --name-only", "a.bin\n")]
    {
        let words = ["myclaw", "hook", "shell", "gemini", command];
        let finished = crate::support::run(&mut scene.command(&words, ""));
        assert_eq!((finished.code, &*finished.stdout, &*finished.stderr), (0, expected, ""));
    }
}
