//! What undo does, and refuses to do, to each kind of file.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::time::{Duration, SystemTime};

use myclaw::approval::{Change, CopyPlan};

use crate::rig::{Rig, chmod, picture, unprivileged};
use crate::support::assert_contains;

#[test]
fn every_kind_of_entry_can_turn_into_every_other_and_back() {
    let kinds =
        ["true", "echo one > x", "mkdir -p x/y; echo two > x/y/z", "ln -s /etc x", "ln -s gone x"];
    for (before, after) in kinds
        .iter()
        .flat_map(|one| kinds.map(|other| (*one, other)))
        .filter(|(one, other)| one != other)
    {
        let mut rig = Rig::new();
        rig.sh(before);
        rig.round_trip(&format!("rm -rf x; {after}"));
    }
}

#[test]
fn a_later_edit_stays_and_the_other_files_come_back() {
    let mut rig = Rig::new();
    rig.sh("echo old > a; echo old > b");
    rig.act("echo new > a; echo new > b");
    rig.write("a", "mine");
    assert_eq!(rig.remains(&rig.undo()), ["a: it was changed afterwards"]);
    assert_eq!((rig.read("a").unwrap(), rig.read("b").unwrap()), ("mine".into(), "old\n".into()));
}

#[test]
fn a_later_edit_is_seen_although_it_keeps_size_and_time() {
    let mut rig = Rig::new();
    rig.write("a", "old");
    rig.edit("a", "new");
    rig.sh("touch -r a stamp; printf NEW > a; touch -r stamp a");
    assert_eq!(rig.remains(&rig.undo()), ["a: it was changed afterwards"]);
    assert_eq!(rig.read("a").unwrap(), "NEW");
}

#[test]
fn an_edit_between_two_actions_is_what_comes_back() {
    let mut rig = Rig::new();
    rig.write("a", "first");
    rig.edit("a", "agent 1");
    rig.write("a", "mine");
    rig.edit("a", "agent 2");
    for _ in 0..2 {
        assert_eq!(rig.remains(&rig.undo()), ["a: it was changed afterwards"]);
        assert_eq!(rig.read("a").unwrap(), "mine");
    }
}

#[test]
fn an_edit_between_the_plan_and_its_steps_stays() {
    let mut rig = Rig::new();
    rig.sh("echo old > changed; echo old > deleted");
    rig.act("echo new > changed; rm deleted; echo new > made");
    let plan = rig.plan(false);
    rig.sh("for name in changed deleted made; do echo mine > $name; done");
    let mine = picture(&rig.work);
    assert_eq!(rig.apply(plan).remains.len(), 3);
    assert_eq!(picture(&rig.work), mine);
}

#[test]
fn many_files_that_are_written_together_are_each_checked_and_leave_nothing_behind() {
    let mut rig = Rig::new();
    rig.sh("for it in $(seq 100); do mkdir $it; echo old $it > $it/edited; echo $it > $it/deleted; done");
    rig.act("for it in *; do echo new > $it/edited; rm $it/deleted; done");
    let plan = rig.plan(false);
    rig.sh("echo mine > 7/deleted; echo mine > 8/edited");
    let remains = rig.remains(&rig.apply(plan));
    assert_eq!(
        remains,
        ["7/deleted: it was changed afterwards", "8/edited: it was changed afterwards"]
    );
    let contents =
        ["7/deleted", "8/edited", "9/deleted", "9/edited"].map(|name| rig.read(name).unwrap());
    assert_eq!(contents, ["mine\n", "mine\n", "9\n", "old 9\n"]);
    assert_eq!(picture(&rig.work).len(), 301);
}

#[test]
fn files_that_others_put_in_a_protected_folder_afterwards_stay() {
    let mut rig = Rig::new();
    rig.act("mkdir out; echo built > out/built; echo log > log");
    rig.sh("echo mine > out/mine; echo mine > notes");
    assert_eq!(rig.remains(&rig.undo()), ["out: it holds files that stay"]);
    assert_eq!(
        Vec::from_iter(picture(&rig.work).keys().map(|path| path.to_str().unwrap())),
        ["", "notes", "out", "out/mine"]
    );
}

#[test]
fn folders_made_on_the_way_to_a_target_go_only_if_they_are_empty() {
    let mut rig = Rig::new();
    rig.save(&[("a/b/c", Change::Write)]);
    rig.sh("mkdir -p a/b; echo new > a/b/c; echo mine > a/other");
    rig.finish();
    assert_eq!(rig.remains(&rig.undo()), ["a: it holds files that stay"]);
    assert!(!rig.path("a/b").exists() && rig.path("a/other").exists());
}

#[test]
fn a_moved_file_stays_where_it_is_if_it_cannot_go_back() {
    let mut rig = Rig::new();
    rig.write("a", "the only copy");
    rig.act("mv a b");
    rig.write("a", "something else");
    let remains = [
        "a: it was changed afterwards",
        "b: it holds the content of a file that could not be put back",
    ];
    assert_eq!(rig.remains(&rig.undo()), remains);
    assert_eq!(rig.read("b").unwrap(), "the only copy");
}

#[test]
fn a_symlink_swapped_in_at_any_part_of_a_path_writes_nothing_outside() {
    for swapped in ["a", "a/b", "a/b/file"] {
        for (action, is_after_planning) in
            ["echo new > a/b/file", "rm a/b/file", "chmod 600 a/b/file"]
                .into_iter()
                .flat_map(|case| [(case, false), (case, true)])
        {
            let mut rig = Rig::new();
            rig.write("a/b/file", "old");
            rig.save(&[("a/b/file", Change::Write)]);
            rig.sh(action);
            rig.finish();
            let early_plan = is_after_planning.then(|| rig.plan(true));
            // What lies behind the link looks just like what the action left.
            rig.sh(&format!("mkdir ../outside; cp -a a ../outside; rm -rf {swapped}"));
            symlink(rig.root.join("outside").join(swapped), rig.path(swapped)).unwrap();
            let (outside, inside) = (picture(&rig.root.join("outside")), picture(&rig.work));
            let account = rig.apply(early_plan.unwrap_or_else(|| rig.plan(true)));
            assert_eq!(
                (account.changes.len(), account.remains.len()),
                (0, 1),
                "{swapped} {action}"
            );
            assert_eq!((picture(&rig.root.join("outside")), picture(&rig.work)), (outside, inside));
        }
    }
}

#[test]
fn a_link_that_undo_itself_brought_back_is_not_taken_for_a_swap() {
    let mut rig = Rig::new();
    rig.sh("mkdir real; ln -s real link");
    let before = picture(&rig.work);
    rig.act("rm link; mkdir link");
    rig.save(&[("link/file", Change::Write)]);
    rig.write("link/file", "new");
    for _ in 0..2 {
        assert_eq!(rig.apply(rig.plan(true)).remains, []);
        assert_eq!(picture(&rig.work), before);
    }
}

#[test]
fn a_hard_link_swapped_in_changes_nothing_outside() {
    for action in ["echo new > file", "chmod 600 file"] {
        let mut rig = Rig::new();
        rig.write("file", "old");
        let before = picture(&rig.work);
        rig.act(action);
        rig.sh("mkdir ../outside; cp -a file ../outside/file; ln -f ../outside/file file");
        let outside = picture(&rig.root.join("outside"));
        assert_eq!(rig.undo().remains, []);
        assert_eq!((picture(&rig.root.join("outside")), picture(&rig.work)), (outside, before));
    }
}

#[test]
fn a_write_through_a_symlink_is_undone_behind_it_and_a_delete_brings_the_link_back() {
    let mut rig = Rig::new();
    rig.sh("echo old > real; ln -s real link");
    let before = picture(&rig.work);
    for (change, script) in [
        (Change::Write, "echo new > link"),
        (Change::Write, "sed -i s/new/newer/ link"),
        (Change::Remove, "rm link"),
    ] {
        rig.save(&[("link", change)]);
        rig.sh(script);
        rig.finish();
    }
    assert_eq!((rig.undo().remains, picture(&rig.work)), (vec![], before));
}

#[test]
fn a_write_to_a_hard_linked_file_is_undone_under_all_its_names() {
    let mut rig = Rig::new();
    rig.sh("echo old > file; ln file other");
    rig.edit("file", "new");
    assert_eq!(rig.undo().remains, []);
    assert_eq!(rig.read("other").unwrap(), "old\n");
    assert_eq!(rig.path("file").metadata().unwrap().nlink(), 2);
}

#[test]
fn deleted_hard_links_come_back_as_one_file() {
    let mut rig = Rig::new();
    rig.sh("mkdir d; echo old > d/a; ln d/a d/b");
    rig.act("rm -r d");
    assert_eq!(rig.undo().remains, []);
    assert_eq!(
        rig.path("d/a").metadata().unwrap().ino(),
        rig.path("d/b").metadata().unwrap().ino()
    );
}

#[test]
fn a_deleted_file_gets_its_time_back_and_a_rewritten_one_looks_new() {
    let mut rig = Rig::new();
    rig.sh("echo old > deleted; echo old > edited; touch -d @1000000000 deleted edited");
    rig.act("rm deleted; echo new > edited");
    rig.undo();
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
    assert_eq!(rig.path("deleted").metadata().unwrap().modified().unwrap(), long_ago);
    assert!(rig.path("edited").metadata().unwrap().modified().unwrap() > long_ago);
}

#[test]
fn owners_and_attributes_come_back_where_the_system_has_them() {
    let mut rig = Rig::new();
    rig.write("file", "old");
    let path = rig.path("file");
    // Only root can give a file away, and not every file system has attributes.
    let _ = std::os::unix::fs::chown(&path, Some(1234), Some(4321));
    let _ = rustix::fs::setxattr(&path, "user.tag", b"kept", rustix::fs::XattrFlags::empty());
    chmod(&path, 0o4750);
    let state = || {
        let (found, mut tag) = (path.metadata().unwrap(), [0; 4]);
        (
            found.uid(),
            found.gid(),
            found.mode(),
            rustix::fs::getxattr(&path, "user.tag", &mut tag),
            tag,
        )
    };
    let before = state();
    rig.act("rm file");
    assert_eq!((rig.undo().remains, state()), (vec![], before));
}

#[test]
fn a_pipe_is_never_opened_and_its_loss_is_told() {
    let mut rig = Rig::new();
    rig.sh("mkfifo pipe; echo old > file");
    let (plan, why) = rig.store.survey(&[rig.target("pipe", Change::Write)], &[]);
    assert_eq!(plan, CopyPlan::Impossible);
    assert_contains(why.unwrap(), "is a device, a pipe or a socket");
    assert_eq!(
        rig.store.survey(&[rig.target("/dev/null", Change::Write)], &[]),
        (CopyPlan::Nothing, None)
    );
    let (_, phrase) = rig.store.survey(&[rig.target(".", Change::Remove)], &[]);
    assert_eq!(phrase.unwrap(), "restore work (1 file, 4 B), but not 1 special file");
    rig.act("rm pipe file");
    assert_eq!(
        rig.remains(&rig.undo()),
        ["pipe: undo does not make or remove devices, pipes or sockets"]
    );
    assert_eq!(rig.read("file").unwrap(), "old\n");
}

#[test]
fn read_only_folders_and_files_are_restored_and_stay_read_only() {
    unprivileged(|| {
        for script in [
            "chmod -R u+w d; rm -r d",
            "chmod u+w d/e; rm -f d/e/f; echo new > d/e/g; chmod u-w d/e",
            "chmod u+w d/e/f; echo new > d/e/f; chmod u-w d/e/f",
            "mkdir -p n/m; echo new > n/m/f; chmod -R a-w n",
        ] {
            let mut rig = Rig::new();
            rig.sh("mkdir -p d/e; echo old > d/e/f; chmod -R a-w d");
            rig.round_trip(script);
        }
    });
}

#[test]
fn a_writable_file_in_a_read_only_folder_is_restored() {
    unprivileged(|| {
        let mut rig = Rig::new();
        rig.sh("mkdir d; echo old > d/f; chmod a-w d");
        let before = picture(&rig.work);
        rig.edit("d/f", "new");
        assert_eq!((rig.undo().remains, picture(&rig.work)), (vec![], before));
    });
}

#[test]
fn taking_all_rights_away_is_undone() {
    unprivileged(|| {
        let mut rig = Rig::new();
        rig.sh("mkdir -p d/e; echo old > d/e/f; echo old > g");
        let before = picture(&rig.work);
        rig.act("chmod 000 d g");
        assert_eq!((rig.undo().remains, picture(&rig.work)), (vec![], before));
    });
}

#[test]
fn what_cannot_be_read_cannot_be_saved_and_the_card_says_so() {
    unprivileged(|| {
        for closed in ["d/e", "d/e/f"] {
            let rig = Rig::new();
            rig.write("d/e/f", "secret");
            chmod(rig.path(closed), 0);
            let why = format!("{} cannot be read: permission denied", rig.path(closed).display());
            assert_eq!(
                rig.store.survey(&[rig.target("d", Change::Remove)], &[]),
                (CopyPlan::Impossible, Some(why))
            );
        }
    });
}

#[test]
fn myclaws_own_folder_is_neither_saved_nor_restored() {
    let mut rig = Rig::new();
    rig.sh("echo old > file; echo one > ../state/record");
    let (plan, phrase) = rig.store.survey(&[], &[rig.target("..", Change::Write)]);
    assert_eq!(plan, CopyPlan::Planned);
    assert_contains(phrase.unwrap(), "(1 file, 4 B), but not myclaw's own folder");
    rig.protect("..");
    rig.sh("echo new > file; echo two >> ../state/record");
    rig.finish();
    assert_eq!(
        Vec::from_iter(rig.undo().changes.iter().map(|row| row.text(true))),
        [format!("restored {}", rig.path("file").display())]
    );
    assert_eq!(rig.read("../state/record").unwrap(), "one\ntwo\n");
    for own in ["..", "../state", "../state/record"] {
        assert_eq!(
            rig.store.survey(&[rig.target(own, Change::Remove)], &[]).0,
            CopyPlan::Impossible,
            "{own}"
        );
    }
}

#[test]
fn the_card_names_what_undo_would_restore() {
    let rig = Rig::new();
    rig.sh("mkdir d; printf 12345 > d/a; printf 67 > d/b; printf 1 > f");
    for (targets, phrase) in [
        (&[("hello.txt", Change::Write)][..], Some("remove hello.txt")),
        (&[("x/y/z", Change::Create)], Some("remove z")),
        (&[("d", Change::Remove), ("d/a", Change::Write)], Some("restore d (2 files, 7 B)")),
        (
            &[("f", Change::Move), ("g", Change::Write)],
            Some("restore f (1 file, 1 B) and remove g"),
        ),
        (&[("d", Change::Create), ("f", Change::Read)], None),
    ] {
        let targets: Vec<_> =
            targets.iter().map(|(path, change)| rig.target(path, *change)).collect();
        assert_eq!(rig.store.survey(&targets, &[]).1.as_deref(), phrase);
    }
}

#[test]
fn an_export_gives_the_saved_files_where_undo_cannot() {
    let mut rig = Rig::new();
    rig.sh("echo old > a; echo old > b");
    rig.act("echo new > a; echo new > b");
    rig.write("a", "mine");
    rig.undo();
    let out = rig.root.join("out");
    assert_eq!(rig.store.export(rig.actions[0].0, &rig.actions, &out).unwrap().remains, [""; 0]);
    let read = |part: &str, name| {
        fs::read_to_string(out.join(part).join(rig.path(name).strip_prefix("/").unwrap()))
    };
    assert_eq!(
        [read("before-1", "a").unwrap(), read("replaced-1", "b").unwrap()],
        ["old\n", "new\n"]
    );
    assert_contains(
        rig.store.export(rig.actions[0].0, &rig.actions, &out).unwrap_err().to_string(),
        "does not exist yet",
    );
}
