//! The facts that decide a card, from real repositories and files.

use std::os::unix::fs::PermissionsExt;

use myclaw::approval::Card;
use serde_json::{Value, json};

use crate::live::Live;
use crate::support::assert_contains;

fn shell(live: &Live, script: &str) -> String {
    let output = live.sandbox.program("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A project with one commit on `main`, which its remote has too.
fn repository() -> Live {
    let live = Live::new();
    live.sandbox.write("~/.gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n");
    live.sandbox.write("src/cart.py", "one\ntwo\nthree\n");
    live.sandbox.write("README", "read me\n");
    live.sandbox.write(".gitignore", ".venv\nbuild\n");
    shell(
        &live,
        "git init -q -b main; git add .; git commit -qm Begin; git init -q --bare ~/remote.git
         git remote add origin ~/remote.git; git push -qu origin main",
    );
    live
}

/// A card's lines, each after its number if it has one.
pub fn read(shown: &Value) -> String {
    let card: Card = serde_json::from_value(shown["card"].clone()).unwrap();
    let line = |line: myclaw::approval::Line| match line.number {
        Some(number) => format!("{number} {}\n", line.text),
        None => line.text + "\n",
    };
    card.lines().into_iter().map(line).collect()
}

/// The card of a command, and the word that it asks for.
fn card_of(live: &mut Live, command: &str) -> (String, Value) {
    let mut shown = live.show(live.shell("shell_run:tool", command));
    (read(&shown), shown["confirm_word"].take())
}

#[test]
fn a_reset_checkout_or_restore_names_the_files_and_lines_that_it_would_lose() {
    let mut live = repository();
    live.sandbox.write("src/cart.py", "one\n2\n2.5\nthree\n");
    shell(&live, "echo staged >> README; git add README; touch .gitignore");
    let both = "Discards uncommitted work in 2 files (+3 -1 lines).\n\
                - src/cart.py (+2 -1)\n- README (+1 -0)\n";
    let unstaged = "work in 1 file (+2 -1 lines).\n- src/cart.py (+2 -1)\n";
    for (command, lost) in [
        ("git reset --hard", both),
        ("git checkout -f", both),
        ("git checkout HEAD -- .", both),
        ("git restore --staged --worktree .", both),
        ("git checkout .", unstaged),
        ("git restore .", unstaged),
        ("cd src && nohup git checkout -- cart.py", unstaged),
        ("git -C src restore cart.py", unstaged),
    ] {
        let (card, word) = card_of(&mut live, command);
        assert_contains(&card, lost);
        assert_eq!(word, "cart", "{command}");
    }
    assert_contains(card_of(&mut live, "git checkout -- README").0, "No uncommitted change");
}

#[test]
fn commits_and_stashes_that_would_be_lost_are_named() {
    let mut live = repository();
    shell(
        &live,
        "git commit -q --allow-empty -m 'Add tax'; git checkout -qb idea
         git commit -q --allow-empty -m 'Try a thing'; git checkout -q main
         echo more >> README; git stash push -qm halfway",
    );
    for (command, parts) in [
        ("git reset --hard HEAD~1", ["Takes 1 commit off main, 1 of them on no remote", "Add tax"]),
        ("git branch -D idea", ["Loses 1 commit that no other branch has", "Try a thing"]),
        ("git stash drop", ["Discards 1 stashed change", "halfway"]),
    ] {
        let (card, _) = card_of(&mut live, command);
        parts.iter().for_each(|part| assert_contains(&card, part));
    }
}

#[test]
fn a_clean_lists_what_it_would_delete_and_asks_for_a_word_from_that() {
    let mut live = repository();
    for path in ["notes.txt", "build/a.o", "build/b.o", ".venv/bin/python"] {
        live.sandbox.write(path, "12345");
    }
    let (card, word) = card_of(&mut live, "git clean -fdx -e .venv");
    let lost = "Deletes 3 untracked files, 15 B.\n- notes.txt (5 B)\n- build/ (2 files, 10 B)\n";
    assert_contains(&card, lost);
    assert_eq!(word, "notes");
    assert_contains(card_of(&mut live, "git clean -fd").0, "Deletes 1 untracked file, 5 B.");
    assert_contains(card_of(&mut live, "git clean -fd src").0, "No file would be deleted.");
    assert!(live.sandbox.read("notes.txt").is_some());
}

#[test]
fn a_push_names_its_remote_branch_and_commits_and_says_whether_it_forces() {
    let mut live = repository();
    shell(
        &live,
        "git commit -q --allow-empty -m Theirs; git push -q; git reset -q --hard HEAD~1
         git commit -q --allow-empty -m 'Add tax'; git commit -q --allow-empty -m 'Fix tax'
         git remote set-url --push origin https://ada:hunter2hunter2@example.com/shop.git",
    );
    let (card, word) = card_of(&mut live, "git push");
    for part in ["Publishes 2 commits to main on origin, without force.", "Fix tax", "example.com"]
    {
        assert_contains(&card, part);
    }
    assert!(!card.contains("hunter2") && !card.contains("Theirs"), "{card}");
    assert_eq!(word, "main");
    for command in
        ["git push -f", "git push origin +main", "git push --force-with-lease origin HEAD"]
    {
        let (card, _) = card_of(&mut live, command);
        for part in ["to main on origin, by force.", "Overwrites 1 commit there", "Theirs"] {
            assert_contains(&card, part);
        }
    }
    for (command, said) in [
        ("git push origin HEAD:taxes", "2 commits to a new branch taxes on origin"),
        ("git push origin :main", "Deletes main on origin."),
        ("git push --mirror", "overwrites and deletes branches"),
        ("git commit -am x && git push", "It also publishes the commit that it makes first."),
        ("git add . && git push", "Earlier parts of the command can change that."),
        ("git checkout -b new && git push origin new", "Publishes new to new on origin."),
    ] {
        assert_contains(card_of(&mut live, command).0, said);
    }
}

#[test]
fn a_card_says_so_when_the_facts_cannot_be_found() {
    let mut live = repository();
    for command in [
        "git reset --hard $(cat goal)",
        "GIT_DIR=../other/.git git reset --hard",
        "git -c remote.origin.url=elsewhere push",
        "git clean -f --frobnicate",
        "cd / && git reset --hard",
        "git switch other && git push",
        "git remote set-url origin elsewhere && git push origin main",
    ] {
        assert_contains(card_of(&mut live, command).0, "myclaw cannot tell what git ");
    }
}

#[test]
fn finding_the_facts_runs_nothing_that_a_repository_names_and_changes_nothing() {
    let mut live = repository();
    let trap = live.sandbox.write("~/trap", "#!/bin/sh\necho \"$0 $*\" >> ~/sprung\ncat\n");
    std::fs::set_permissions(&trap, PermissionsExt::from_mode(0o755)).unwrap();
    live.sandbox.write(".gitattributes", "* filter=trap diff=trap\n");
    // Of the same size, so that git has to read the file to tell that it differs.
    live.sandbox.write("README", "READ ME\n");
    shell(
        &live,
        "for key in core.fsmonitor core.pager core.sshCommand filter.trap.clean diff.external \
             diff.trap.textconv diff.trap.command gpg.program pager.config; do
             git config $key ~/trap; git config --global $key ~/trap
         done
         git config log.showSignature true; git config remote.origin.promisor true
         cp ~/trap git; cp ~/trap .git/hooks/post-index-change; touch src/cart.py",
    );
    let snapshot = "find .git -type f -exec cksum {} + | sort";
    let before = shell(&live, snapshot);
    assert_contains(card_of(&mut live, "git reset --hard").0, "- README (+1 -1)");
    assert_contains(card_of(&mut live, "git clean -fd").0, "- .gitattributes");
    assert_contains(card_of(&mut live, "git push -f").0, "Publishes 0 commits");
    assert_eq!(live.sandbox.read("~/sprung"), None);
    assert_eq!(shell(&live, snapshot), before);

    shell(&live, "git diff-index --numstat HEAD < /dev/null");
    assert!(live.sandbox.read("~/sprung").is_some(), "plain git does run the trap");
}

#[test]
fn a_repository_that_makes_git_hang_does_not_hold_up_its_card() {
    let mut live = repository();
    shell(&live, "rm -f .git/packed-refs; mkfifo .git/packed-refs");
    assert_contains(card_of(&mut live, "git reset --hard v1").0, "myclaw cannot tell");
}

#[test]
fn a_linked_worktree_has_its_own_facts() {
    let mut live = repository();
    shell(&live, "git worktree add -q ~/other -b other; echo more >> ~/other/README");
    assert_contains(
        card_of(&mut live, "git -C ~/other reset --hard").0,
        "- ~/other/README (+1 -0)",
    );
    assert_contains(card_of(&mut live, "git reset --hard").0, "No uncommitted change");
}

#[test]
fn a_delete_shows_its_size_and_a_sample_and_follows_no_link() {
    let mut live = Live::new();
    (0..9).for_each(|index| drop(live.sandbox.write(format!("data/{index}.csv"), "x".repeat(100))));
    live.sandbox.write("~/elsewhere/big", "x".repeat(5000));
    live.link("link", "~/elsewhere");
    let (card, _) = card_of(&mut live, "rm -r data");
    for part in ["delete data\n", "Deletes 9 files, 900 B.\n- data/0.csv (100 B)\n", "- and 3 more"]
    {
        assert_contains(&card, part);
    }
    assert!(!card_of(&mut live, "rm link").0.contains("KiB"));
}

#[test]
fn a_script_is_shown_masked_and_unrecorded_with_who_wrote_it() {
    let mut live = Live::new();
    let text = "export DB_PASSWORD=hunter2hunter2\necho from_the_file\n";
    live.sandbox.write("s.sh", text);
    let (card, _) = card_of(&mut live, "sh s.sh");
    for part in
        ["s.sh was changed less than a minute ago", "s.sh, 2 lines:", "2  echo from_the_file"]
    {
        assert_contains(&card, part);
    }
    assert!(!card.contains("hunter2"), "{card}");

    live.settle(live.write("fs_write:~/project/*", "other"), "batch");
    live.at_once(live.write("fs_write:~/project/*", "s.sh"));
    let asked = live.pend(live.shell("shell_run:tool", "sh s.sh"));
    assert_contains(read(&live.approver.show(&asked.id)), "The agent wrote s.sh unseen");
    live.approver.approve(&asked.id);
    let mirror = std::fs::read(live.sandbox.state.join("ledger.mirror")).unwrap();
    assert!(!String::from_utf8_lossy(&mirror).contains("from_the_file"));
    assert_contains(String::from_utf8_lossy(&mirror), "The agent wrote s.sh unseen");
}

#[test]
fn a_script_shows_all_that_would_run_and_nothing_else() {
    let mut live = Live::new();
    live.sandbox.write("s.sh", "DB_PASSWORD=\"$(frobnicate --all)\"\n");
    let asked = live.pend(live.shell("shell_run:tool", "sh s.sh"));
    assert_contains(read(&live.approver.show(&asked.id)), "$(frobnicate --all)");
    live.sandbox.write("s.sh", "echo harmless\n");
    let card = read(&live.approver.show(&asked.id));
    assert!(card.contains("has changed since") && !card.contains("harmless"), "{card}");
}

#[test]
fn a_task_shows_its_own_part_of_the_build_file() {
    let mut live = Live::new();
    let scripts = json!({ "scripts": { "seed": "frobnicate seed", "other": "unrelated" } });
    live.sandbox.write("package.json", scripts.to_string());
    live.sandbox.write("Makefile", "other:\n\tunrelated\nseed:\n\tfrobnicate seed\n");
    for (command, line) in
        [("npm run seed", " seed: frobnicate seed"), ("make seed", r"4  \tfrobnicate seed")]
    {
        let (card, _) = card_of(&mut live, command);
        assert!(card.contains(line) && !card.contains("unrelated"), "{card}");
    }
}

#[test]
fn an_edit_gets_line_numbers_and_context_that_are_never_recorded() {
    let mut live = Live::new();
    let text: String = (1..=40).map(|number| format!("line_{number}.\n")).collect();
    live.sandbox.write("src/a.txt", text);
    let args = json!({ "file_path": "src/a.txt", "old_string": "line_20.", "new_string": "new" });
    let asked = live.pend(live.files("fs_write:~/project/*", args));
    let shown = live.approver.show(&asked.id);
    assert_contains(read(&shown), "write src/a.txt\nin ~/project\n");
    assert_contains(read(&shown), "19  line_19.\n20 -line_20.\n20 +new\n21  line_21.\n");
    let card: Card = serde_json::from_value(shown["card"].clone()).unwrap();
    assert_eq!(card.without_local_text().effect.diff, ["@@", "-line_20.", "+new"]);
    live.approver.approve(&asked.id);
    let mirror = std::fs::read(live.sandbox.state.join("ledger.mirror")).unwrap();
    assert!(!String::from_utf8_lossy(&mirror).contains("line_19"));
}

#[test]
fn a_file_that_became_a_link_to_a_credential_is_not_read() {
    let mut live = Live::new();
    live.sandbox.write("~/.ssh/id_ed25519", "private words\n");
    let write = live.files("fs_write:~/project/*", json!({ "path": "a", "content": "new\n" }));
    let asked = live.pend(write);
    live.link("a", "~/.ssh/id_ed25519");
    let card = read(&live.approver.show(&asked.id));
    assert!(card.contains("cannot be shown") && !card.contains("private"), "{card}");
}

#[test]
fn a_command_keeps_its_line_breaks() {
    let mut live = Live::new();
    let (card, _) = card_of(&mut live, "frobnicate a\\nb\n\nfrobnicate c");
    assert_contains(card, "$ frobnicate a\\nb\n>\n> frobnicate c\n");
}
