//! Protecting a whole project, and reading what a turn changed.

use std::fs;

use myclaw::approval::{Change, RequestDetails};
use myclaw::undo::{ChangeKind, Reader, UndoConfig, erase};

use crate::rig::{Rig, disk_use, noise, picture, unprivileged};

fn survey(rig: &Rig) -> String {
    let phrase =
        rig.store.survey_project(std::slice::from_ref(&rig.work), &RequestDetails::default());
    phrase.unwrap_or_else(|error| error.to_string())
}

#[test]
fn only_what_changed_since_the_last_copy_is_stored_again_also_after_a_restart() {
    let mut rig = Rig::new();
    (0..600).for_each(|number| rig.write(format!("{}/{number}", number % 7), noise(number, 9000)));
    let before = picture(&rig.work);
    rig.act_in_project("true");
    let first = disk_use(&rig.home.undo());
    for round in 0..4 {
        rig.act_in_project(&format!("echo {round} >> 0/0; echo new > new-{round}"));
        rig.reopen();
    }
    // On a slow machine, files that were too new to trust are listed again.
    assert!(disk_use(&rig.home.undo()) - first < first / 5);
    // So many changes give the project a new listing.
    rig.act_in_project("for file in [1-4]/*; do echo more >> $file; done");
    rig.act_in_project("rm -r 2 5");
    assert_eq!(rig.undo().remains, []);
    assert!(picture(&rig.work) == before && rig.store.verify().is_ok());
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen_by_the_next_copy_and_by_the_end() {
    let mut rig = Rig::new();
    let edit = |text| format!("echo {text} > a; touch -d @1000000000 a");
    rig.sh(&edit("one"));
    rig.act_in_project("true");
    rig.sh(&edit("two"));
    rig.act_in_project(&edit("six"));
    rig.undo();
    assert_eq!(rig.read("a").unwrap(), "two\n");
}

#[test]
fn the_card_names_what_is_too_large_and_undo_tells_when_that_changed() {
    let mut rig = Rig::with(UndoConfig { max_action: 1 << 20, ..UndoConfig::default() });
    rig.write("data.csv", noise(1, 2 << 20));
    rig.write("small", "old");
    rig.write("__pycache__/a.pyc", noise(2, 2 << 20));
    assert_eq!(survey(&rig), "restore the project (2 files, 3 B), but not data.csv (too large)");
    rig.write("node_modules/a", "");
    assert!(survey(&rig).ends_with("(too large) or node_modules (installed dependencies)"));
    rig.act_in_project("echo new > small");
    assert_eq!(rig.undo().remains, []);
    rig.act_in_project("rm -r small data.csv __pycache__");
    let account = rig.undo();
    assert_eq!(
        rig.remains(&account),
        ["data.csv: it had no copy: it was too large, or could not be read"]
    );
    assert_eq!(account.generated, [rig.path("__pycache__").display().to_string()]);
    assert_eq!(rig.read("small").unwrap(), "old");
}

#[test]
fn a_generated_folder_that_the_command_names_is_saved_with_the_project() {
    let mut rig = Rig::new();
    rig.sh("mkdir -p node_modules/bin src; echo tool > node_modules/bin/tool; echo code > src/a");
    let before = picture(&rig.work);
    let targets = ["node_modules", "src"].map(|path| rig.target(path, Change::Remove)).to_vec();
    let (request_id, details) = (
        myclaw::approval::RequestId(uuid::Uuid::new_v4()),
        RequestDetails { targets, ..Default::default() },
    );
    rig.actions.push((
        request_id,
        rig.store.save_project(request_id, std::slice::from_ref(&rig.work), &details).unwrap(),
    ));
    rig.sh("rm -r node_modules src");
    rig.finish();
    let account = rig.undo();
    assert_eq!((account.remains, account.generated, picture(&rig.work)), (vec![], vec![], before));
}

#[test]
fn what_cannot_be_read_is_left_out_and_never_taken_for_new() {
    unprivileged(|| {
        let mut rig = Rig::new();
        rig.sh("mkdir volume open; echo data | tee volume/a open/a; chmod 0 volume");
        assert_eq!(survey(&rig), "restore the project (1 file, 5 B), but not volume (unreadable)");
        rig.act_in_project("chmod 700 volume; echo new > open/a; chmod 0 open");
        assert_eq!(rig.apply(rig.plan(true)).changes.len(), 1);
        rig.apply(rig.plan(true));
        assert_eq!(rig.sh("cat volume/a open/a"), "data\ndata\n");
    });
}

#[test]
fn a_command_that_never_reports_its_end_is_undone_after_a_yes() {
    let mut rig = Rig::new();
    rig.sh("echo old | tee a b");
    let before = picture(&rig.work);
    rig.save_project();
    rig.sh("echo new | tee a b c");
    rig.edit("b", "old\n");
    assert_eq!(rig.plan(false).account().unconfirmed, 3);
    assert_eq!(rig.apply(rig.plan(true)).remains, []);
    assert_eq!(picture(&rig.work), before);
}

#[test]
fn a_new_copy_does_not_rest_on_one_that_is_gone_or_damaged() {
    for damage in [
        "rm ../state/undo/objects/*",
        "for it in ../state/undo/objects/*; do echo junk > $it; done",
    ] {
        let mut rig = Rig::new();
        rig.write("a", noise(1, 100_000));
        rig.act_in_project("true");
        rig.sh(damage);
        rig.act_in_project("rm a");
        rig.undo();
        assert!(fs::read(rig.path("a")).is_ok_and(|bytes| bytes == noise(1, 100_000)), "{damage}");
    }
}

#[test]
fn erasing_a_request_takes_what_it_wrote_out_of_the_projects_copy_too() {
    let mut rig = Rig::new();
    rig.write("other", "old");
    rig.edit("note", "the secret");
    rig.act_in_project("echo new > other");
    erase(&rig.home.undo(), &[rig.actions[0].0].into()).unwrap();
    assert_eq!(rig.sh("grep -rl 'the secret' ../state || true"), "");
    rig.reopen();
    rig.undo();
    assert_eq!(rig.read("other").unwrap(), "old");
}

#[test]
fn the_net_diff_is_read_with_no_daemon_and_shows_no_credential_or_secret() {
    let mut rig = Rig::new();
    rig.sh("git init -q -b main; printf 'one\\ntwo\\n' > a; echo PIN=1 > .env; echo same > mode; echo x > gone");
    rig.edit("a", "one\n2\n");
    rig.edit("passing", "here");
    rig.act_in_project(
        "echo three >> a; echo PIN=2 > .env; chmod +x mode; rm gone passing; printf '\\0' > binary
         echo 'DB_PASSWORD=hunter2hunter2' > new; git add a; git commit -qm first",
    );
    rig.save_project();
    let requests: Vec<_> = rig.actions.iter().map(|(request_id, _)| *request_id).collect();
    let net = Reader::open(&rig.home.undo()).changes(&requests, |_| true);
    let describe = |file: &myclaw::undo::FileChange| {
        let diff = net.diff(file, file.path.ends_with(".env"));
        let name = file.path.file_name().unwrap().to_str().unwrap().to_owned();
        (
            name,
            file.kind,
            diff.hidden.map_or(diff.lines.join("|"), |why| why.to_string()),
            diff.added,
        )
    };
    let found: Vec<_> = net.files.iter().map(describe).collect();
    let expected = [
        (".env", ChangeKind::Modified, "a credential file", 0),
        ("a", ChangeKind::Modified, "@@ -1,2 +1,3 @@| one|-two|+2|+three", 2),
        ("binary", ChangeKind::Added, "binary", 0),
        ("gone", ChangeKind::Removed, "@@ -1 +0,0 @@|-x", 0),
        ("mode", ChangeKind::Mode, "", 0),
    ];
    assert_eq!(
        found[..5],
        expected.map(|(name, kind, text, added)| (name.to_owned(), kind, text.to_owned(), added))
    );
    assert!(
        found[5].2.contains("+DB_PASSWORD=") && !found[5].2.contains("hunter2") && found.len() == 6
    );
    assert_eq!(
        (net.git, net.not_kept),
        (vec!["branch main".to_owned(), "the index".to_owned()], vec![requests[3]])
    );
}

#[test]
fn a_project_that_is_large_enough_for_several_threads_comes_back_whole() {
    let mut rig = Rig::new();
    (0..4500).for_each(|number| rig.write(format!("src/{}/{number}", number % 40), "old"));
    let before = picture(&rig.work);
    rig.act_in_project("for n in $(seq 0 39); do echo new | tee src/$n/$n src/$n/added; rm src/$n/$((n + 40)); done");
    assert_eq!(rig.undo().changes.len(), 120);
    assert!(picture(&rig.work) == before);
}
