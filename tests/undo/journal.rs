//! The journal, written as an executor would write it.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use myclaw::undo::{Intent, Journal, MayOverwrite, UndoConfig};

use crate::rig::{Rig, disk_use, noise, picture};

const LARGE: usize = 300_000;

/// A command that tells its journal of each change and then makes it.
struct Command {
    journal: Journal,
    work: PathBuf,
}

impl Command {
    fn start(rig: &mut Rig, named: &[&str]) -> Self {
        Self { journal: rig.journal(named), work: rig.work.clone() }
    }

    fn writing(&self, path: &str) -> PathBuf {
        let path = self.work.join(path);
        self.journal.save(Intent::Write(&path)).unwrap();
        path
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::write(self.writing(path), content).unwrap();
    }

    fn mkdir(&self, path: &str) {
        fs::create_dir(self.writing(path)).unwrap();
    }

    fn remove(&self, path: &str) {
        let path = self.work.join(path);
        self.journal.save(Intent::Remove(&path)).unwrap();
        fs::remove_file(&path).or_else(|_| fs::remove_dir(path)).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        let (from, to) = (self.work.join(from), self.work.join(to));
        self.journal.save(Intent::Rename { from: &from, to: &to, exchange: false }).unwrap();
        fs::rename(from, to).unwrap();
    }

    fn link(&self, from: &str, to: &str) {
        let (from, to) = (self.work.join(from), self.work.join(to));
        self.journal.save(Intent::Link { from: &from, to: &to }).unwrap();
        fs::hard_link(from, to).unwrap();
    }

    fn end(self, rig: &Rig) {
        self.journal.close().unwrap();
        rig.finish();
    }
}

fn journals(rig: &Rig) -> usize {
    fs::read_dir(rig.home.undo().join("journals")).unwrap().count()
}

#[test]
fn writes_removals_renames_links_and_modes_come_back_and_the_persons_changes_stay() {
    let mut rig = Rig::new();
    rig.sh(
        "mkdir -p src/deep empty; echo a > src/a; echo b > src/deep/b; echo c > c; ln -s c link",
    );
    rig.write("large", noise(1, LARGE));
    rig.write("doomed", noise(2, LARGE));
    rig.write("mine", "before");
    let command = Command::start(&mut rig, &[]);
    rig.write("mine", "the person's edit");
    rig.write("added", "the person's file");
    let before = picture(&rig.work);
    command.write("src/a", "changed");
    command.rename("src", "lib");
    command.write("lib/deep/b", "changed after the move");
    command.mkdir("src");
    command.write("src/a", "another file");
    command.write("large", "short");
    command.remove("doomed");
    command.remove("empty");
    command.rename("link", "large");
    command.link("c", "d");
    crate::rig::chmod(command.writing("d"), 0o700);
    command.write("temporary", "gone again");
    command.remove("temporary");
    command.end(&rig);
    let after = picture(&rig.work);
    assert_eq!((rig.undo().remains, journals(&rig)), (vec![], 0));
    assert_eq!(picture(&rig.work), before);
    assert_eq!((rig.redo().remains, picture(&rig.work)), (vec![], after));
}

#[test]
fn a_removal_that_fails_does_not_leave_the_copy_open_to_later_writes() {
    let mut rig = Rig::new();
    rig.write("a", noise(1, LARGE));
    let command = Command::start(&mut rig, &[]);
    command.journal.save(Intent::Remove(&rig.path("a"))).unwrap();
    command.write("a", noise(2, LARGE));
    command.end(&rig);
    rig.undo();
    assert!(fs::read(rig.path("a")).unwrap() == noise(1, LARGE));
}

#[test]
fn a_file_that_was_written_under_one_name_comes_back_under_the_other() {
    let mut rig = Rig::new();
    rig.sh("echo old > a; ln a b");
    let command = Command::start(&mut rig, &[]);
    command.write("a", "new");
    command.remove("b");
    command.end(&rig);
    rig.undo();
    assert_eq!(rig.sh("cat a b"), "old\nold\n");
}

#[test]
fn the_journal_of_a_killed_executor_restores_after_a_yes_although_its_end_is_torn() {
    let mut rig = Rig::new();
    rig.write("a", "old");
    let command = Command::start(&mut rig, &[]);
    command.write("a", "new");
    // While the executor lives, its journal is read and stays.
    assert_eq!((rig.undo().unconfirmed, journals(&rig)), (1, 1));
    command.write("b", "new");
    command.journal.close().unwrap();
    rig.sh("for log in ../state/undo/journals/*/log; do printf '\\100\\0\\0\\0torn' >> $log; done");
    rig.reopen();
    rig.store.trim(SystemTime::now() + Duration::from_secs(3600)).unwrap();
    assert_eq!((journals(&rig), rig.undo().unconfirmed), (0, 2));
    rig.apply(rig.plan(true));
    assert_eq!((rig.read("a").unwrap(), rig.read("b")), ("old".to_owned(), None));
}

#[test]
fn with_no_room_the_change_waits_and_undo_later_says_what_had_no_copy() {
    let mut rig = Rig::with(UndoConfig { max_action: 1 << 20, ..UndoConfig::default() });
    rig.write("draft", noise(1, 2 << 20));
    let command = Command::start(&mut rig, &[]);
    command.write("final", noise(1, 2 << 20));
    let draft = rig.path("draft");
    let refused = command.journal.save(Intent::Remove(&draft)).unwrap_err();
    assert_eq!(refused.kind(), std::io::ErrorKind::StorageFull);
    command.journal.give_up(Intent::Remove(&draft)).unwrap();
    command.remove("draft");
    command.end(&rig);
    assert_eq!(
        rig.remains(&rig.undo()),
        [
            "draft: it had no copy: it was too large, or could not be read",
            "final: it holds the content of a file that could not be put back"
        ]
    );
}

#[test]
fn build_output_is_left_out_and_told_unless_the_command_names_it() {
    let mut rig = Rig::new();
    rig.write("Cargo.toml", "");
    rig.write("target/CACHEDIR.TAG", "");
    rig.write("target/debug/app", noise(1, LARGE));
    rig.write("src/target/mod.rs", "source");
    let command = Command::start(&mut rig, &[]);
    command.write("target/debug/app", "rebuilt");
    command.write("src/target/mod.rs", "edited");
    // This is how cargo and pytest make their folders.
    command.mkdir("draft");
    command.write("draft/CACHEDIR.TAG", "");
    command.rename("draft", "cache");
    command.write("cache/entry", "");
    command.mkdir("package");
    command.mkdir("package/__pycache__");
    command.write("package/__pycache__/a.pyc", "");
    assert!(disk_use(&rig.home.undo()) < 50_000);
    command.end(&rig);
    let account = rig.undo();
    let generated = ["cache", "target"];
    assert_eq!(account.generated, generated.map(|name| rig.path(name).display().to_string()));
    assert_eq!((account.remains, account.changes.len()), (vec![], 4));
    assert!(!rig.path("package").exists());
    assert_eq!(rig.read("src/target/mod.rs").unwrap(), "source");

    rig.actions.clear();
    let command = Command::start(&mut rig, &["target"]);
    command.remove("target/debug/app");
    command.end(&rig);
    rig.undo();
    assert_eq!(rig.read("target/debug/app").unwrap(), "rebuilt");
}

#[test]
fn a_dependency_that_goes_costs_a_link_and_no_later_write_of_the_command_reaches_that() {
    let mut rig = Rig::new();
    for name in ["removed", "replaced", "retired/a", "retired/b"] {
        rig.write(format!("node_modules/{name}"), noise(1, LARGE));
    }
    rig.sh("find node_modules -type f -exec touch -d yesterday {} +");
    let before = picture(&rig.work);
    let command = Command::start(&mut rig, &[]);
    command.remove("node_modules/removed");
    command.write("node_modules/new", "new");
    command.rename("node_modules/new", "node_modules/replaced");
    command.rename("node_modules/retired", "node_modules/.retired");
    assert_eq!(
        rig.sh(
            "cd ../state/undo/journals/*; ls links | wc -l; find . -size +9k ! -path './links/*'"
        ),
        "4\n"
    );
    command.write("node_modules/.retired/a", "written in place");
    command.end(&rig);
    assert_eq!(rig.undo().remains, []);
    assert!(picture(&rig.work) == before);
}

#[test]
fn what_one_command_puts_back_is_not_restored_as_another_saw_it_meanwhile() {
    let mut rig = Rig::new();
    rig.write("a", "old");
    let before = picture(&rig.work);
    let first = Command::start(&mut rig, &[]);
    first.rename("a", "aside");
    first.write("a", "for a while");
    let second = Command::start(&mut rig, &[]);
    second.remove("a");
    second.end(&rig);
    first.rename("aside", "a");
    first.journal.close().unwrap();
    rig.store.note_after(rig.actions[0].0, &rig.actions[0].1).unwrap();
    rig.undo();
    assert_eq!(picture(&rig.work), before);
}

#[test]
fn a_removed_file_that_is_still_written_to_is_never_restored_with_those_writes() {
    use std::os::unix::fs::FileExt;
    for (offset, comes_back) in [(LARGE as u64, true), (0, false)] {
        let mut rig = Rig::new();
        rig.write("log", noise(1, LARGE));
        let open = fs::File::options().write(true).open(rig.path("log")).unwrap();
        let command = Command::start(&mut rig, &[]);
        command.remove("log");
        open.write_all_at(b"later", offset).unwrap();
        command.end(&rig);
        assert_eq!(rig.undo().remains.is_empty(), comes_back);
        assert!(fs::read(rig.path("log")).ok() == comes_back.then(|| noise(1, LARGE)));
    }
}

#[test]
fn a_command_cannot_put_work_out_of_reach_by_way_of_a_generated_folder() {
    let mut rig = Rig::new();
    rig.sh(
        "mkdir docs src notes out; touch out/CACHEDIR.TAG; echo work | tee docs/a src/a notes/a a",
    );
    rig.sh("git init -q; git add src; touch src/CACHEDIR.TAG");
    let command = Command::start(&mut rig, &[]);
    command.write("docs/CACHEDIR.TAG", "");
    command.remove("docs/a");
    command.remove("src/a");
    command.rename("notes", "out/notes");
    command.link("a", "out/a");
    command.write("out/a", "lost?");
    command.end(&rig);
    rig.undo();
    assert_eq!(rig.sh("cat docs/a src/a notes/a a"), "work\n".repeat(4));
}

#[test]
fn a_caches_name_does_not_make_output_of_what_no_build_makes_again() {
    let mut rig = Rig::new();
    rig.sh("mkdir __pycache__ .mypy_cache node_modules; echo work > older");
    rig.sh("mkdir .ruff_cache; touch .ruff_cache/CACHEDIR.TAG");
    // A file's time of birth cannot be set, so the cache is made until it is the younger one.
    rig.sh("until mkdir node_modules/.cache
                  [ \"$(stat -c %w node_modules/.cache)\" != \"$(stat -c %w older)\" ]
            do rmdir node_modules/.cache; done; mv older node_modules/.cache/notes");
    rig.sh("echo work | tee __pycache__/notes .mypy_cache/notes");
    let before = picture(&rig.work);
    let command = Command::start(&mut rig, &[]);
    let kept = ["__pycache__/notes", ".mypy_cache/notes", "node_modules/.cache/notes"];
    kept.iter().for_each(|path| command.remove(path));
    command.write("__pycache__/script.py", "new");
    for output in ["__pycache__/a.pyc.1234", ".ruff_cache/entry", "node_modules/.cache/entry"] {
        command.write(output, noise(1, LARGE));
        command.remove(output);
    }
    assert!(disk_use(&rig.home.undo()) < 50_000);
    command.end(&rig);
    let account = rig.undo();
    assert_eq!((account.remains, account.generated.len()), (vec![], 3));
    assert_eq!(picture(&rig.work), before);
}

#[test]
fn a_command_that_changes_nothing_has_a_copy_and_one_whose_journal_is_lost_has_none() {
    let mut rig = Rig::new();
    Command::start(&mut rig, &[]).end(&rig);
    assert_eq!((rig.plan(false).missing, journals(&rig)), (vec![], 0));
    let command = Command::start(&mut rig, &[]);
    command.write("a", "new");
    rig.sh("rm -r ../state/undo/journals/*");
    assert_eq!(rig.plan(true).missing, [rig.actions[1].0]);
}

#[test]
fn a_file_that_was_written_long_after_the_command_last_opened_it_takes_a_yes() {
    let mut rig = Rig::new();
    let command = Command::start(&mut rig, &[]);
    command.write("a", "by the server");
    command.write("b", "by the server");
    rig.sh("echo by hand > b; touch -d '+5 minutes' b");
    command.end(&rig);
    assert_eq!(rig.apply(rig.plan_with(MayOverwrite::default())).unconfirmed, 1);
    assert_eq!(rig.sh("ls"), "b\n");
}

#[test]
fn a_write_that_stays_under_a_name_outside_the_project_is_told() {
    let mut rig = Rig::new();
    rig.sh("echo old > a; ln a ../outside");
    let command = Command::start(&mut rig, &[]);
    command.write("a", "new");
    command.rename("a", "b");
    command.end(&rig);
    let why = "another name of the file a still has what a command wrote";
    assert_eq!(rig.remains(&rig.undo()), [why]);
    assert_eq!(rig.sh("ls; cat a"), "a\nold\n");
}

#[test]
fn an_edit_to_a_file_that_the_running_command_has_finished_with_stays() {
    for edit in ["echo mine >> a", "echo mine > draft; mv draft a", "echo mine >> new", "rm a"] {
        let mut rig = Rig::new();
        rig.sh("echo old | tee a b log");
        let command = Command::start(&mut rig, &[]);
        ["a", "b", "new"].iter().for_each(|path| command.write(path, "the command's\n"));
        let mut log = fs::File::create(command.writing("log")).unwrap();
        (0..2).for_each(|_| command.journal.look());
        std::io::Write::write_all(&mut log, b"written much later").unwrap();
        command.write("b", "the command's again");
        rig.sh(edit);
        let edited = if edit.ends_with("new") { "new" } else { "a" };
        let mine = rig.read(edited);
        command.end(&rig);
        let account = rig.undo();
        assert_eq!((account.remains.len(), rig.read(edited)), (1, mine), "{edit}");
        assert_eq!(rig.sh("cat b log"), "old\nold\n", "{edit}");
    }
}

#[test]
fn a_write_that_stays_under_a_name_that_was_never_saved_is_told_of() {
    let moved_first: fn(&mut Rig) = |rig| {
        let command = Command::start(rig, &[]);
        command.rename("a", "b");
        command.write("b", "new");
        command.end(rig);
    };
    let replaced_later: fn(&mut Rig) = |rig| {
        let command = Command::start(rig, &[]);
        command.write("a", "new");
        command.end(rig);
        let command = Command::start(rig, &[]);
        command.remove("a");
        command.write("a", "old\n");
        command.end(rig);
    };
    for work in [moved_first, replaced_later] {
        let mut rig = Rig::new();
        rig.sh("echo old > a; ln a twin");
        work(&mut rig);
        let account = rig.undo();
        crate::support::assert_contains(rig.remains(&account).concat(), "another name of the file");
    }
}
