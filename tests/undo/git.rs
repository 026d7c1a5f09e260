//! Undo in real git repositories.

mod layouts;
mod worktrees;

use std::collections::BTreeMap;
use std::path::Path;

use myclaw::approval::Change;
use myclaw::undo::UndoConfig;

use crate::rig::{Picture, Rig, picture};

/// A repository with two commits, and uncommitted, staged, untracked and ignored work.
fn repository() -> Rig {
    let rig = Rig::new();
    rig.sh("git init -q -b main; echo '*.log' > .gitignore; mkdir src; seq 9 > src/a; echo b > b
            git add .; git commit -qm one; echo c > c; git add c; git commit -qm two
            echo edited >> src/a; echo staged >> b; git add b; echo new > untracked; echo x > run.log");
    rig
}

/// The work tree, and all that git says about the repository.
fn state(rig: &Rig) -> (Picture, String) {
    let mut files = picture(&rig.work);
    files.retain(|path, _| !path.starts_with(".git"));
    let git = rig.sh(
        "git status --porcelain=v2 --branch --ignored; git ls-files --stage; git for-each-ref
         git stash list; git fsck --no-dangling --no-progress 2>&1
         ls .git | grep -E 'rebase|MERGE_HEAD' || true",
    );
    (files, git)
}

fn forced(rig: &Rig) -> Vec<String> {
    rig.remains(&rig.undo_by_force())
}

#[test]
fn what_git_destroys_or_records_comes_back_although_git_status_ran_since() {
    let conflict = "git stash -q; git checkout -qb side HEAD~; echo other > c; git add c
                    git commit -qm side; git rebase main || echo resolved > c";
    for (setup, script) in [
        ("", "git reset -q --hard HEAD~"),
        ("", "git checkout -q ."),
        ("", "git clean -qfdx"),
        (conflict, "git rebase --abort"),
        ("", "git add -A; git commit -qm three"),
        ("git pack-refs --all", "git commit -qam three"),
        ("git update-index --index-version 4", "git commit -qam three"),
        ("", "git checkout -qb fix/one; git commit -qam three; git tag v1"),
        ("git branch old HEAD~", "git branch -qD old"),
        ("", "git stash -qu"),
        (
            "git stash -q",
            "git stash drop -q; git reflog expire --expire=now --all; git gc -q --prune=now",
        ),
        ("", "git commit -qam three; git rebase -q --onto HEAD~2 HEAD~"),
        ("", "rm -rf .git"),
    ] {
        let mut rig = repository();
        rig.sh(setup);
        let before = state(&rig);
        rig.act_in_project(script);
        rig.sh("touch -d @1000000000 .gitignore; git status || true");
        assert_eq!(rig.undo().remains, [], "{script}");
        assert_eq!(state(&rig), before, "{script}");
    }
}

#[test]
fn a_new_repository_goes_as_a_whole_unless_it_has_a_later_commit() {
    let mut rig = Rig::new();
    rig.write("a", "text");
    rig.act_in_project("git init -q -b main; git add a; git commit -qm one");
    assert_eq!(
        Vec::from_iter(rig.undo().changes.iter().map(|row| row.text(true))),
        [format!("removed {}/", rig.path(".git").display())]
    );
    assert!(!rig.path(".git").exists());
    rig.redo();
    rig.sh("git commit -qm mine --allow-empty");
    let before = state(&rig);
    assert_ne!(rig.undo().remains, []);
    assert_eq!(state(&rig), before);
}

#[test]
fn a_new_repository_stays_if_it_may_hold_the_only_copy_of_a_file() {
    let mut rig =
        Rig::with(UndoConfig { max_total: 4 << 20, max_action: 2 << 20, ..UndoConfig::default() });
    rig.write("large", vec![b'x'; 8 << 20]);
    rig.act_in_project("git init -q; git add large; git commit -qm one; rm large");
    let remains = rig.remains(&rig.undo());
    assert!(remains.iter().any(|row| row.starts_with(".git: it may be all that")), "{remains:?}");
    assert_eq!(rig.sh("git cat-file -s HEAD:large").trim(), (8 << 20).to_string());
}

#[test]
fn a_branch_never_goes_back_over_later_commits_not_even_by_force() {
    for (setup, later) in [("", ""), ("git pack-refs --all", "git pack-refs --all")] {
        let mut rig = repository();
        rig.sh(setup);
        rig.act_in_project("git commit -qam agent");
        rig.sh(&format!("echo mine > mine; git add mine; git commit -qm mine\n{later}"));
        let before = state(&rig);
        assert_eq!(forced(&rig), ["branch main in .git: it was changed afterwards"]);
        assert_eq!(state(&rig), before);
    }
}

#[test]
fn a_branch_never_goes_back_over_commits_that_were_pushed() {
    let remote =
        "git init -q --bare ../remote; git remote add origin ../remote; git push -q origin main";
    for (script, later) in [
        ("git commit -qam agent", "git push -q origin main"),
        ("git commit -qam agent; git push -q origin main", ""),
        ("git commit -qam agent", "git push -q origin main:review"),
        ("git commit -qam agent; git push -q origin main; git commit -qm more --allow-empty", ""),
    ] {
        let mut rig = repository();
        rig.sh(remote);
        rig.act_in_project(script);
        rig.sh(later);
        let before = state(&rig);
        let remains = forced(&rig);
        let why = "branch main in .git: its commits were pushed".to_owned();
        assert!(remains.contains(&why), "{script}, {later}: {remains:?}");
        assert_eq!(state(&rig), before, "{script}");
    }
    // Commits that were pushed before the action, or fetched, do not hold a branch.
    for script in [
        "git commit -qam agent",
        "git branch copy",
        "git stash -q; git checkout -q side; git rebase -q main",
    ] {
        let mut rig = repository();
        rig.sh(remote);
        rig.sh("git branch side $(git commit-tree -p HEAD~ -m side HEAD~^{tree})");
        let before = state(&rig);
        rig.act_in_project(script);
        assert_eq!((rig.undo().remains, state(&rig)), (vec![], before), "{script}");
    }
}

/// One thing that an agent might run. A git command may well fail, and leave a conflict.
fn random_command(rng: &mut fastrand::Rng) -> String {
    let (file, other) = (random_file(rng), random_file(rng));
    let (text, branch) = (rng.u32(..), rng.u8(..3));
    let commands = [
        format!("mkdir -p src; echo {text} >> {file}"),
        format!("rm -f {file}"),
        format!("mv {file} {other}"),
        format!("chmod +x {file}"),
        format!("sed -i 's/[1-5]/{branch}/' src/* b c"),
        "rm -rf src".to_owned(),
        format!("git add {file}"),
        format!("git add -A -- . ':!person'; git commit -qm {text}"),
        format!("git commit -q --amend -m {text}"),
        format!("git checkout -q topic-{branch} || git checkout -qb topic-{branch}"),
        format!("git branch -qD topic-{branch}"),
        format!("git merge -q --no-edit topic-{branch}"),
        "git rebase -q --autostash main".to_owned(),
        "git rebase --abort".to_owned(),
        "git reset -q --hard HEAD~".to_owned(),
        "git checkout -q .".to_owned(),
        "git clean -qfdx -e person".to_owned(),
        "git stash -q".to_owned(),
        "git stash pop -q".to_owned(),
        format!("git tag -f v{branch}"),
        "git pack-refs --all".to_owned(),
    ];
    format!("({}) || true", commands[rng.usize(..commands.len())])
}

fn random_file(rng: &mut fastrand::Rng) -> &'static str {
    ["src/a", "src/new", "b", "c", "untracked", "run.log"][rng.usize(..6)]
}

#[test]
fn random_turns_are_undone_in_any_valid_order_and_the_persons_edits_stay() {
    let seeds = std::env::var("SEEDS").map_or(12, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let (mut rng, mut rig) = (fastrand::Rng::with_seed(seed), repository());
        rig.sh("mkdir person; printf 'person\\n' >> .git/info/exclude; echo 0 > person/notes");
        let (mut turns, mut log) = (Vec::new(), format!("seed {seed}"));
        for turn in 0..4 {
            let before = state(&rig);
            for _ in 0..rng.usize(1..4) {
                if rng.u8(..4) == 0 && rig.path("src").is_dir() {
                    let file = random_file(&mut rng);
                    log += &format!("\n{turn}: edit {file}");
                    rig.edit(file, rng.u32(..).to_string());
                } else {
                    let command = random_command(&mut rng);
                    log += &format!("\n{turn}: {command}");
                    rig.act_in_project(&command);
                }
            }
            turns.push((before, std::mem::take(&mut rig.actions)));
            rig.sh(&format!("echo {turn} >> person/notes; git status"));
        }
        // This turn shares no file with any other, so it can go at any point.
        rig.save(&[("person/draft", Change::Write)]);
        rig.write("person/draft", "by the agent");
        rig.finish();
        let mut independent = Some(std::mem::take(&mut rig.actions));
        let without_person = |(mut files, git): (Picture, String)| {
            files.retain(|path, _| !path.starts_with(Path::new("person")));
            (files, git)
        };
        while !turns.is_empty() {
            let together = turns.split_off(turns.len() - rng.usize(1..=turns.len().min(2)));
            let before = together[0].0.clone();
            rig.actions = together.into_iter().flat_map(|(_, actions)| actions).collect();
            assert_eq!(rig.undo().remains, [], "{log}\nback to turn {}", turns.len());
            assert_eq!(
                without_person(state(&rig)),
                without_person(before),
                "{log}\nback to turn {}",
                turns.len()
            );
            if let Some(actions) = independent.take_if(|_| rng.bool() || turns.is_empty()) {
                rig.actions = actions;
                assert_eq!(rig.undo().remains, [], "{log}");
            }
        }
        assert_eq!(rig.sh("ls person; cat person/notes"), "notes\n0\n0\n1\n2\n3\n", "{log}");
    }
}

/// One thing that an agent or a person might do to a repository's refs and objects.
fn random_housekeeping(rng: &mut fastrand::Rng) -> String {
    let (text, branch) = (rng.u32(..), ["one", "fix/two"][rng.usize(..2)]);
    let commands = [
        format!("echo {text} >> b; git commit -qam {text}"),
        format!("echo {text} >> b; git commit -q --amend -am {text}"),
        format!("echo {text} >> b; git add b"),
        format!("echo {text} >> b; git stash -q"),
        format!("git checkout -q {branch} || git checkout -qb {branch}"),
        format!("git branch -f {branch} HEAD~"),
        format!("git branch -qD {branch}"),
        format!("git tag -fam {text} v1"),
        format!("git worktree add -q w {branch} || git worktree remove -f w"),
        format!("git -C w commit -qm {text} --allow-empty"),
    ];
    let fixed = [
        "git reset -q --hard HEAD~",
        "git checkout -q --detach",
        "git stash drop -q",
        "git pack-refs --all",
        "git repack -qad",
        "git gc -q --prune=now",
        "git prune",
        "git reflog expire --expire=now --all; git prune",
    ];
    let mut all = commands.iter().map(String::as_str).chain(fixed);
    format!("({}) || true", all.nth(rng.usize(..commands.len() + fixed.len())).unwrap())
}

#[test]
fn whatever_both_sides_do_the_repository_stays_sound_and_no_ref_is_wrongly_said_to_be_back() {
    let seeds = std::env::var("SEEDS").map_or(12, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let (mut rng, mut rig) = (fastrand::Rng::with_seed(seed), repository());
        let newest = |script: &str| format!("PATH=/usr/local/bin:$PATH; {script}");
        let mut script =
            |count| Vec::from_iter((0..count).map(|_| random_housekeeping(&mut rng))).join("\n");
        let form =
            ["git refs migrate --ref-format=reftable", "git config core.splitIndex true", ":"];
        let setup = format!(
            "echo w >> .git/info/exclude; {} || true\n{}",
            form[seed as usize % 3],
            script(3)
        );
        let (turn, later) = (script(3), script(seed % 4));
        let log = format!("seed {seed}\n{setup}\nturn:\n{turn}\nlater:\n{later}");
        let refs = |rig: &Rig| {
            let list = rig.sh(&newest("git for-each-ref --format='%(refname) %(objectname)'"));
            let pairs = list.lines().filter_map(|line| line.split_once(' '));
            BTreeMap::from_iter(pairs.map(|(name, id)| (name.to_owned(), id.to_owned())))
        };
        let is_sound =
            |rig: &Rig| rig.sh(&newest("git fsck >/dev/null 2>&1 || echo no")).is_empty();
        rig.sh(&newest(&setup));
        let before = refs(&rig);
        rig.act_in_project(&newest(&turn));
        let after = refs(&rig);
        rig.sh(&newest(&later));
        let (found, was_sound) = (refs(&rig), is_sound(&rig));
        let remains = rig.remains(&rig.undo());
        assert!(is_sound(&rig) || !was_sound, "{log}\n{remains:?}");
        assert!(remains.is_empty() || !later.is_empty(), "{log}\n{remains:?}");
        let now = refs(&rig);
        for name in [&before, &after, &found, &now].into_iter().flat_map(BTreeMap::keys) {
            let [before, after, found, now] =
                [&before, &after, &found, &now].map(|refs| refs.get(name));
            let is_right = match found == after {
                true => now == before || now == found && !remains.is_empty(),
                false => now == found,
            };
            assert!(is_right, "{name}: {before:?} {after:?} {found:?} {now:?}\n{log}\n{remains:?}");
        }
    }
}
