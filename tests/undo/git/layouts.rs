//! Undo and git through the real programs: every layout, and what the person does in between.

use serde_json::{Value, json};

use crate::scene::{Scene, TRACE, assert_result};

/// Each makes an empty repository for the project, and then one with history.
const LAYOUTS: [(&str, &str); 12] = [
    ("git init -q -b main", ""),
    ("git init -q -b main --separate-git-dir .bare", ""),
    ("git init -q -b main --separate-git-dir repo.git", ""),
    ("git init -q -b main --separate-git-dir ../apart", ""),
    ("git init -q -b main; mv .git ../apart; ln -s ../apart .git", ""),
    (
        "git init -q -b other ../first; git -C ../first commit -qm root --allow-empty
         git -C ../first worktree add -q -b main \"$PWD\"",
        "",
    ),
    ("git init -q -b main --object-format=sha256", "git pack-refs --all"),
    ("git init -q -b main; git config core.splitIndex true", ""),
    (REFTABLE, ""),
    (
        "git init -q -b other --ref-format=reftable ../first
         git -C ../first commit -qm root --allow-empty
         git -C ../first worktree add -q -b main \"$PWD\"",
        "",
    ),
    (
        "git init -q -b main",
        "git clone -q --no-checkout --depth 1 \"file://$PWD\" ../copy
         mv .git ../origin; mv ../copy/.git .; git reset -q",
    ),
    (
        "git init -q -b main",
        "mv .git ../origin; git clone -q --no-checkout --shared ../origin ../copy
         mv ../copy/.git .; git reset -q",
    ),
];
const PLAIN: (&str, &str) = LAYOUTS[0];
const REFTABLE: &str = "git init -q -b main --ref-format=reftable";
const COMMIT: &str = "echo agent >> a; git commit -qam agent";
const PRUNE: &str = "git reflog expire --expire=now --all; git gc -q --prune=now";

struct Project {
    scene: Scene,
    is_confined: bool,
}

impl Project {
    /// One with two commits, unless it needs a reftable and git is older than 2.45.
    ///
    /// Its commits start no maintenance. That can outlive a command and keep its journal open, so
    /// that the person's next step would be in doubt in some runs and not in others.
    fn new((init, later): (&str, &str), is_confined: bool) -> Option<Self> {
        let scene = if is_confined { Scene::new() } else { Scene::unconfined() };
        if init.contains("reftable") && !scene.sh("git init -h 2>&1 || true").contains("ref-format")
        {
            eprintln!("skipped: this git has no reftables");
            return None;
        }
        scene.sh(&format!(
            "git config --global user.name test; git config --global user.email test@example.com
             git config --global maintenance.auto false
             git config --global protocol.file.allow always; rm -rf .git; {init}
             printf '.bare\\nrepo.git\\n' > .gitignore; echo one > a; git add .; git commit -qm one
             echo two > b; git add b; git commit -qm two\n{later}"
        ));
        Some(Self { scene, is_confined })
    }

    fn turn(&mut self, script: &str) {
        match self.is_confined {
            true => self.scene.confined(TRACE, &format!("set -e; {script}")),
            false => self.scene.command(script, json!({ "trace_id": TRACE })),
        }
    }

    fn undo(&mut self) -> Value {
        self.scene.undo_with_yes(json!({ "trace_id": TRACE }))
    }

    /// All that git says of the refs and the index, and what it finds fault with.
    fn repository(&self) -> String {
        self.scene.sh(
            "git for-each-ref; git worktree list --porcelain; git log --format=%H; git stash list
             git ls-files --stage; git fsck --no-dangling --no-progress 2>&1",
        )
    }

    fn state(&self) -> String {
        self.repository() + &self.scene.sh("git status --porcelain=v2; git diff")
    }

    /// After `turn` and then the person's `later`, all is as it was.
    #[track_caller]
    fn assert_undone(mut self, turn: &str, later: &str) {
        let before = self.state();
        self.turn(turn);
        self.scene.sh(later);
        let result = self.undo();
        // No command that ran unconfined is known to have changed only files.
        let remains = result["remains"].as_array().cloned().unwrap_or_default();
        let is_general = |row: &Value| row.as_str().unwrap().contains("beyond the saved files");
        let status = if remains.is_empty() { "undone" } else { "partial" };
        assert!(remains.iter().all(is_general), "{turn}; then {later}: {remains:?}");
        assert_eq!((result["status"].as_str(), self.state()), (Some(status), before), "{turn}");
    }

    /// After `turn` and then the person's `later`, undo leaves the repository alone and says why.
    #[track_caller]
    fn assert_stays(mut self, turn: &str, later: &str, why: &str) {
        self.turn(turn);
        self.scene.sh(later);
        let before = self.repository();
        let result = self.scene.undo_with_yes(json!({ "trace_id": TRACE, "force": true }));
        assert_eq!(self.repository(), before, "{turn}; then {later}: {}", result["message"]);
        assert_result(&result, "partial", why);
    }
}

/// A project in each of `layouts`, with confinement and without.
fn projects(layouts: &[(&str, &str)]) -> impl Iterator<Item = Project> {
    let kinds = layouts.iter().flat_map(|layout| [(*layout, true), (*layout, false)]);
    kinds.inspect(|kind| eprintln!("{kind:?}")).filter_map(|(layout, is)| Project::new(layout, is))
}

#[test]
fn a_commit_goes_back_in_every_layout_and_its_objects_stay() {
    for mut project in projects(&LAYOUTS) {
        let before = project.state();
        project.turn(&format!("git checkout -qb fix/one; {COMMIT}; git tag v1"));
        let (after, commit) = (project.state(), project.scene.sh("git rev-parse HEAD"));
        assert_result(&project.undo(), "undone", "");
        assert_eq!(project.state(), before);
        project.scene.sh(&format!("git show {commit}"));
        assert_result(&project.scene.undo_with_yes(json!({ "redo": true })), "undone", "");
        assert_eq!(project.state(), after);
    }
}

#[test]
fn the_persons_commit_on_top_stays_whole_in_every_layout() {
    let mine = "echo mine > mine; git add mine; git commit -qm mine";
    projects(&LAYOUTS).for_each(|project| project.assert_stays(COMMIT, mine, "changed afterwards"));
}

#[test]
fn the_persons_commit_stays_although_a_process_of_the_turn_was_still_running() {
    let turn = format!("{COMMIT}; mkfifo go; cat go >/dev/null 2>&1 &");
    let later = "git commit -qm mine --allow-empty; echo > go";
    for layout in [PLAIN, (REFTABLE, "")] {
        let project = Project::new(layout, true);
        project.into_iter().for_each(|it| it.assert_stays(&turn, later, "changed afterwards"));
    }
}

#[test]
fn what_the_person_stages_while_a_process_of_the_turn_lingers_stays() {
    let mut project = Project::new(PLAIN, true).unwrap();
    project.turn(&format!("{COMMIT}; sleep 600 >/dev/null 2>&1 &"));
    project.scene.sh("echo mine >> b; git add b");
    let before = project.repository();
    assert_result(&project.scene.undo_with_yes(json!({})), "partial", "changed afterwards");
    assert_eq!(project.repository(), before);
    assert_eq!(project.scene.sandbox.read("b").unwrap(), "two\nmine\n");
}

#[test]
fn what_git_does_in_the_background_of_a_command_that_has_ended_goes_back() {
    for layout in [PLAIN, (REFTABLE, "")] {
        let Some(mut project) = Project::new(layout, true) else { continue };
        let before = project.state();
        project.scene.sh("mkfifo go done");
        project.turn(&format!(
            "(cat go; {COMMIT}; git tag v1; cat done; sleep 600) >/dev/null 2>&1 &"
        ));
        project.scene.sh("sleep 0.05; echo > go; echo > done");
        project.undo();
        assert_eq!(project.state(), before);
    }
}

#[test]
fn the_report_says_from_which_commit_to_which() {
    let mut project = Project::new(PLAIN, true).unwrap();
    let commit = |project: &Project| project.scene.sh("git rev-parse HEAD")[..7].to_owned();
    let old = commit(&project);
    project.turn(&format!("{COMMIT}; git tag v1"));
    let (new, result) = (commit(&project), project.undo());
    assert_result(&result, "undone", &format!(".git (main from {new} to {old})"));
    assert_result(&result, "undone", &format!(".git (v1 at {new})"));
}

#[test]
fn an_undo_that_left_the_logs_alone_can_be_redone_unless_the_person_has_switched_branches() {
    for (then, status) in [("", "undone"), ("git switch -qc mine; git switch -q main", "partial")] {
        let mut project = Project::new((PLAIN.0, "touch -d yesterday .git/index"), true).unwrap();
        project.turn(COMMIT);
        project.scene.sh("git reflog delete HEAD@{1}; git gc -q");
        let after = project.repository();
        assert_result(&project.undo(), "undone", "branch main");
        project.scene.sh(then);
        let expected = if status == "undone" { after } else { project.repository() };
        assert_result(&project.scene.undo_with_yes(json!({ "redo": true })), status, "");
        assert_eq!(project.repository(), expected);
    }
}

#[test]
fn nothing_goes_back_to_what_the_person_has_pruned() {
    let amend = "echo agent >> a; git commit -q --amend -am agent";
    let forget = "git reflog expire --expire=now --all";
    for (turn, later, why) in [
        (amend.to_owned(), format!("{forget}; git prune"), "main in"),
        ("git reset -q --hard HEAD~".to_owned(), PRUNE.to_owned(), "main in"),
        (format!("{amend}; {forget}"), "git prune".to_owned(), "has since been pruned"),
    ] {
        for project in projects(&[PLAIN, LAYOUTS[1], (REFTABLE, "")]) {
            let is_reftable = project.scene.sandbox.project.join(".git/reftable").exists();
            let why = if is_reftable && why == "main in" { "branches and tags in" } else { why };
            project.assert_stays(&turn, &later, why);
        }
    }
}

#[test]
fn an_index_or_a_stash_whose_objects_were_pruned_stays_and_the_files_come_back() {
    let stashes = "echo x >> a; git stash -q; echo y >> a; git stash -q";
    for (setup, turn, why) in [
        ("echo staged >> a; git add a", "git reset -q --hard", "the index in"),
        (stashes, "git stash drop -q stash@{1}", "the stash in"),
    ] {
        for mut project in projects(&[(PLAIN.0, setup)]) {
            let text = project.scene.sandbox.read("a");
            project.turn(turn);
            project.scene.sh("git prune");
            let before = project.repository();
            assert_result(&project.undo(), "partial", why);
            assert_eq!((project.repository(), project.scene.sandbox.read("a")), (before, text));
        }
    }
}

#[test]
fn a_log_that_names_pruned_commits_stays_and_the_branch_goes_back() {
    let setup = "git commit -qm dropped --allow-empty; git reset -q HEAD~";
    for project in projects(&[(PLAIN.0, setup)]) {
        project
            .assert_undone(&format!("git reflog expire --expire=now --all; {COMMIT}"), "git prune");
    }
}

#[test]
fn the_agents_housekeeping_is_undone_with_what_it_pruned() {
    let amend = format!("git commit -q --amend -m agent; {PRUNE}");
    let repack = format!("{COMMIT}; git repack -qad --write-midx; git pack-refs --all");
    for turn in [&amend, &repack] {
        for project in projects(&[PLAIN, (LAYOUTS[1].0, "git gc -q"), (REFTABLE, "")]) {
            project.assert_undone(turn, "");
        }
    }
}

#[test]
fn the_agents_packing_can_be_redone() {
    for turn in ["git pack-refs --all", &format!("git tag v1; {COMMIT}; git gc -q; {COMMIT}")] {
        let mut project = Project::new((PLAIN.0, "git branch other; git tag v0"), true).unwrap();
        project.turn(turn);
        let after = project.state();
        assert_result(&project.undo(), "undone", "");
        assert_result(&project.scene.undo_with_yes(json!({ "redo": true })), "undone", "");
        assert_eq!(project.state(), after);
    }
}

#[test]
fn a_branch_goes_back_after_the_persons_housekeeping() {
    for (setup, turn, later) in [
        ("", COMMIT, "git gc -q"),
        ("", COMMIT, "git repack -qad"),
        ("git checkout -qb fix/one", COMMIT, "git pack-refs --all"),
        ("git branch old/one HEAD~", "git branch -qD old/one", "git gc -q"),
        ("git branch other; git gc -q", COMMIT, "git branch -qD other; git branch other HEAD~"),
    ] {
        projects(&[(PLAIN.0, setup)]).for_each(|project| project.assert_undone(turn, later));
    }
}

#[test]
fn a_ref_that_was_packed_since_is_never_taken_for_undone() {
    for (setup, turn, later, why) in [
        ("", "git tag v1", "git gc -q", "tag v1"),
        ("", "git checkout -qb new", "git gc -q", "branch new"),
        ("git gc -q", COMMIT, "git gc -q", "so undo cannot move it (it was at "),
        ("git gc -q", COMMIT, "git pack-refs --all --no-prune", "git has packed it since"),
        (
            "git gc -q",
            COMMIT,
            "git commit -qm mine --allow-empty; git gc -q; git reset -q HEAD~",
            "main",
        ),
        ("git branch old HEAD~", "git branch -qD old", "git branch old; git gc -q", "branch old"),
    ] {
        projects(&[(PLAIN.0, setup)]).for_each(|project| project.assert_stays(turn, later, why));
    }
}

#[test]
fn a_branch_that_the_person_has_checked_out_stays() {
    for later in ["git checkout -q new", "git worktree add -q ../second new"] {
        for project in projects(&[PLAIN]) {
            project.assert_stays("git branch new", later, "checked out afterwards");
        }
    }
}

#[test]
fn a_repository_that_the_person_has_gone_on_with_stays_whole() {
    let (stage, mine) = ("echo mine >> b; git add b", "git commit -qm mine --allow-empty");
    let elsewhere = format!("git switch -q o; {COMMIT}; git switch -q main");
    let remote = "git remote add up \"$PWD\"; git update-ref refs/remotes/up/main HEAD";
    for (turn, later, why) in [
        (COMMIT, stage, "the index in"),
        (COMMIT, "git switch -qc keep", "has been used since"),
        (COMMIT, "touch .git/index.lock", "git is at work"),
        ("git switch -q o", mine, "has been used since"),
        (
            "echo agent >> a; git add a",
            "GIT_COMMITTER_DATE=2099-01-01T00:00 git commit -qm mine",
            "has been used since",
        ),
        ("git switch -q o", "git worktree add -q ../w main", "checked out afterwards"),
        (&elsewhere, "git worktree add -q ../w o", "checked out afterwards"),
        ("git branch -qD o", "git branch o/mine; git pack-refs --all", "would damage"),
        (remote, "git branch -q mine up/main", "config"),
    ] {
        let mut project = Project::new((PLAIN.0, "git branch o"), true).unwrap();
        project.turn(turn);
        project.scene.sh(later);
        let before = project.repository() + &project.scene.sh("cat .git/config");
        assert_result(&project.undo(), "partial", why);
        assert_eq!(project.repository() + &project.scene.sh("cat .git/config"), before, "{turn}");
    }
}

#[test]
fn a_new_work_tree_that_the_person_has_worked_in_keeps_all_its_files() {
    for turn in ["git worktree add -q inner", "git submodule add -q ./ inner; git commit -qm agent"]
    {
        for later in ["echo mine >> inner/a", "git -C inner commit -qm mine --allow-empty"] {
            let mut project = Project::new(PLAIN, true).unwrap();
            project.turn(turn);
            let look = "cd inner; git rev-parse --show-toplevel HEAD; git status --porcelain=v2 -b";
            let before = (project.scene.sh(&format!("{later}; {look}")), project.repository());
            assert_result(&project.undo(), "partial", "stays whole");
            assert_eq!((project.scene.sh(look), project.repository()), before, "{turn}; {later}");
        }
    }
}

#[test]
fn the_files_that_a_pruned_stash_was_applied_to_stay() {
    let stopped = "git checkout -qb side HEAD~; echo other > b; git add b; git commit -qm side
                   echo mine >> a; git rebase --autostash main >/dev/null 2>&1 || true";
    for (setup, turn) in
        [("echo mine >> a; git stash -q", "git stash pop -q"), (stopped, "git rebase --abort")]
    {
        let mut project = Project::new((PLAIN.0, setup), true).unwrap();
        project.turn(turn);
        project.scene.sh("git gc -q --prune=now");
        assert_result(&project.undo(), "partial", "work from a stash");
        assert_eq!(project.scene.sh("cat a; git fsck --no-dangling"), "one\nmine\n");
    }
}

#[test]
fn alternates_that_lead_nowhere_do_not_come_back() {
    let turn = "git repack -adq; rm .git/objects/info/alternates";
    Project::new(LAYOUTS[11], true).unwrap().assert_stays(turn, "rm -rf ../origin", "pruned");
}

#[test]
fn pushed_commits_stay_in_a_reftable_too() {
    let remote = "git init -q --bare remote; echo remote >> .git/info/exclude
                  git remote add origin \"$PWD/remote\"; git push -q origin main";
    for mut project in projects(&[(REFTABLE, remote)]).filter(|project| !project.is_confined) {
        project.turn(&format!("{COMMIT}; git push -q origin main"));
        let before = project.repository();
        assert_result(&project.undo(), "partial", "its commits were pushed");
        assert_eq!(project.repository(), before);
    }
}

#[test]
fn a_new_repository_or_worktree_stays_whole_if_the_person_has_staged_work_in_it() {
    for turn in [
        "git clone -q . inner",
        "git clone -q --separate-git-dir inner.git . inner",
        "git worktree add -q inner",
        "git submodule add -q ./ inner; git commit -qm agent",
    ] {
        for mut project in projects(&[PLAIN]) {
            project.turn(turn);
            let look = "cd inner; git rev-parse --show-toplevel HEAD; git show :mine
                        git fsck --no-dangling --no-progress 2>&1";
            let before =
                project.scene.sh(&format!("(cd inner; echo 1 > mine; git add mine); {look}"));
            assert_result(&project.undo(), "partial", "");
            assert_eq!(project.scene.sh(look), before, "{turn}");
        }
        projects(&[PLAIN]).for_each(|project| project.assert_undone(turn, ""));
    }
}

#[test]
fn a_commit_in_a_submodule_or_a_nested_repository_goes_back() {
    for setup in ["git submodule add -q ./ inner", "git clone -q . inner; git add inner 2>&1"] {
        for project in projects(&[(PLAIN.0, &format!("{setup}; git commit -qm inner"))]) {
            project.assert_undone(&format!("cd inner; {COMMIT}; cd ..; git commit -qam bump"), "");
        }
    }
}

#[test]
fn the_files_of_a_worktree_inside_a_bare_repository_are_ordinary_files() {
    let setup = "git clone -q --bare . repo.git; git -C repo.git worktree add -q main
                 echo old > repo.git/main/Cargo.lock";
    for turn in
        [&format!("cd repo.git/main; echo new > Cargo.lock; {COMMIT}"), "rm -r repo.git/main"]
    {
        for mut project in projects(&[(PLAIN.0, setup)]) {
            let look = "cd repo.git/main; cat Cargo.lock a; git log; git status";
            let before = project.scene.sh(look);
            project.turn(turn);
            assert_result(&project.undo(), "undone", "Cargo.lock");
            assert_eq!(project.scene.sh(look), before);
        }
    }
}

#[test]
fn a_branch_whose_name_the_persons_branches_now_take_is_not_said_to_be_back() {
    for mut project in projects(&[(PLAIN.0, "git branch fix")]) {
        project.turn("git branch -qD fix; git branch fix/one");
        project.scene.sh("git branch fix/mine");
        assert_result(&project.undo(), "partial", "branch fix in");
        project.scene.sh("git rev-parse fix/mine; git fsck");
    }
}

#[test]
fn a_git_folder_that_was_removed_moved_or_overwritten_comes_back() {
    for turn in [
        "rm -rf .bare",
        "mv .bare other; echo 'gitdir: other' > .git",
        "chmod -R u+w .bare; find .bare -type f -exec sed -i 1s/^/x/ {} +",
    ] {
        for project in projects(&[(LAYOUTS[1].0, "git gc -q; git tag v1")]) {
            project.assert_undone(turn, "");
        }
    }
}

#[test]
fn a_partial_clone_goes_back_without_the_files_that_it_never_had() {
    let setup = "git checkout -qb side; git rm -q b; echo side > c; git add c; git commit -qm side
                 git checkout -q main; mv .git ../origin; git -C ../origin config uploadpack.allowFilter true
                 git clone -q --filter=blob:none \"file://$HOME/origin\" ../copy; mv ../copy/.git .
                 git branch -q --no-track side origin/side; git update-ref -d refs/remotes/origin/side";
    projects(&[(PLAIN.0, setup)])
        .for_each(|project| project.assert_undone("git branch -qD side", ""));
}

#[test]
fn history_stays_cut_off_where_the_rest_of_it_is_missing() {
    let setup = "git clone -q --bare . origin; echo origin >> .git/info/exclude
                 git -C origin update-ref refs/heads/far $(git -C origin commit-tree -m 2 HEAD^{tree} \
                 -p $(git -C origin commit-tree -m 1 HEAD^{tree}))";
    let turn = "git fetch -q --depth 1 \"file://$PWD/origin\" far";
    for project in projects(&[(PLAIN.0, setup)]) {
        project.assert_stays(turn, "git branch mine FETCH_HEAD", "would damage the repository");
    }
}

#[test]
fn a_pipe_in_the_git_folder_does_not_keep_undo_waiting() {
    let remote =
        "git init -q --bare ../remote; git remote add origin ../remote; git push -q origin main";
    for (pipe, status, words) in [
        (".git/shallow", "undone", "branch main"),
        (".git/objects/info/alternates", "partial", "git did not answer in time"),
    ] {
        let mut project = Project::new((PLAIN.0, remote), true).unwrap();
        let before = project.repository();
        project.turn(COMMIT);
        let after = project.repository();
        project.scene.sh(&format!("mkfifo {pipe}"));
        assert_result(&project.undo(), status, words);
        project.scene.sh(&format!("rm {pipe}"));
        assert_eq!(project.repository(), if status == "undone" { before } else { after });
    }
}
