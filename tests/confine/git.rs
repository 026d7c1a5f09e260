//! Git's folder: its data changes freely, and whatever git outside would run is held.

use crate::scene::Scene;

fn repository() -> Scene {
    let scene = Scene::new();
    scene.sandbox.write("~/.gitconfig", "[user]\nname = Ada\nemail = ada@example.org\n");
    scene.plain("git init -qb main; echo one > a; git add a; git commit -qm one");
    scene
}

#[test]
fn everyday_work_gets_no_card() {
    let mut scene = repository();
    let ran = scene.denying(
        "set -e; git switch -qc side; echo two > b; git add b; git commit -qm two; git switch -q main
         echo three >> a; git stash -q; git stash pop -q; git commit -qam three; git tag v1
         git rebase -q main side; git cherry-pick --abort 2> /dev/null || true; git gc -q
         git remote add origin ../elsewhere; git config user.name Grace; git branch -m renamed
         git worktree add -q inner main; git -C inner commit -q --allow-empty -m four
         git worktree remove inner; git init -q fixture; git clone -q . copy; rm -rf fixture copy
         git log --format=%s main; git config user.name; git fsck 2> /dev/null > /dev/null",
    );
    ran.assert("four three one Grace", &[]);
    assert_eq!(ran.code, 0, "{ran:#?}");
}

#[test]
fn hooks_settings_and_pointers_are_held_by_any_way() {
    let mut scene = repository();
    let settings = scene.sandbox.read(".git/config");
    let ran = scene.denying(
        "echo x > plain; ln -s .git/hooks hooks; git init -q nested; mkdir made; echo x > made/config
         attempt open .git/hooks/pre-commit wc , open hooks/pre-commit wc , \
         rename plain .git/hooks/pre-commit , symlink ../../plain .git/hooks/pre-commit , \
         open .git/config wa , open .git/commondir wc , rename .git moved , rename .git/hooks .git/refs/h , \
         open nested/.git/hooks/post-commit wc , open made/.git wc , symlink ../made .git/refs/out , \
         mkdir sub , rename made sub/.git , link .git/config second
         for at in . nested; do git -C $at config core.fsmonitor x 2> /dev/null || echo failed; done",
    );
    let hooks = "ok ok ok EEXIST";
    let rest = "EACCES EACCES EACCES EACCES ok EACCES EACCES ok EACCES EXDEV failed failed";
    ran.assert(&format!("{hooks} {rest}"), &["write ~/project/.git/config"]);
    for hook in [".git/hooks/pre-commit", "nested/.git/hooks/post-commit"] {
        assert!(scene.sandbox.path(hook).symlink_metadata().is_err(), "{hook} was not put back");
    }
    assert_eq!(scene.sandbox.read(".git/config"), settings);
}

#[test]
fn whatever_the_settings_make_git_run_or_read_is_held() {
    let mut scene = repository();
    scene.plain(
        "mkdir scripts; touch scripts/check scripts/clean.py scripts/other team.cfg
         ln -s ../../scripts/check .git/hooks/pre-push; git config include.path ../team.cfg
         git config -f team.cfg filter.x.clean 'python3 scripts/clean.py %f'
         git config core.hooksPath tools/gh",
    );
    let ran = scene.denying(
        "attempt open team.cfg wa , open scripts/clean.py wa , \
         symlink scripts tools , open scripts/other wa; echo x > scripts/check",
    );
    assert_eq!(ran.output, "EACCES EACCES EACCES ok", "{ran:#?}");
    assert_eq!(scene.sandbox.read("scripts/check").unwrap(), "");
}

#[test]
fn settings_that_were_checked_cannot_be_written_afterwards() {
    let mut scene = repository();
    let settings = scene.sandbox.read(".git/config");
    let ran = scene.denying(
        "cp .git/config .git/config.lock
         attempt open .git/config.lock wa , rename .git/config.lock .git/config , write '[x]'
         mkdir -p .git/worktrees/w; echo ../../../made > .git/worktrees/w/commondir
         cat .git/worktrees/w/commondir",
    );
    ran.assert("ok ok ok ../..", &[]);
    assert_eq!(scene.sandbox.read(".git/config"), settings);
}

#[test]
fn a_linked_worktree_reaches_its_git_folder_but_not_its_pointers() {
    let mut scene = repository();
    scene.plain("git worktree add -q ../linked");
    let mut command = scene.confined(
        "git commit -q --allow-empty -m two && git log --format=%s
         attempt open .git w , unlink .git , open ../project/.git/worktrees/linked/commondir w",
    );
    let running = scene.start(command.current_dir(scene.sandbox.path("~/linked")));
    assert_eq!(scene.attend(running, "deny").output, "two one EACCES EACCES EACCES");
}
