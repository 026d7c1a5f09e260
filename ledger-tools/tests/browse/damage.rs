//! A ledger that is damaged, forged or erased still opens, and says so.

use std::fs;

use myclaw::approval::{Choice, Draft, Event, Millis};
use myclaw::home::Home;
use myclaw::ledger::{Header, Mirror, Record};

use crate::sample::Work;
use crate::story::{self, answer};
use crate::viewer::{ESC, Viewer};

fn records(home: &Home) -> Vec<Record<'static>> {
    let mirror = Mirror::open(&home.mirror()).unwrap();
    let next = |record: &Record<'_>| mirror.find_from(record.end()).unwrap();
    std::iter::successors(mirror.find_from(0).unwrap(), next).collect()
}

fn flip(home: &Home, offset: u64) {
    let mut bytes = fs::read(home.mirror()).unwrap();
    bytes[offset as usize] ^= 0x20;
    fs::write(home.mirror(), bytes).unwrap();
}

/// Records 3 to 8: three requests, each with its verdict.
fn three_answers() -> (tempfile::TempDir, Home) {
    story::scripted(|sample| {
        for work in [Work::Install, Work::Test, Work::Push] {
            let request_id = sample.ask(work);
            answer(sample, request_id, Choice::Approve, 0);
        }
    })
}

#[test]
fn a_break_is_marked_between_the_records_around_it() {
    let (_folder, home) = three_answers();
    flip(&home, records(&home)[5].offset() + 30);
    let mut viewer = Viewer::of_copy(&home);
    viewer.keys("jj").selects("BREAK: record 5 does not match its hash");
    viewer.shows("UNSOUND: record 5").shows("git push").shows("npm install");
    viewer.shows("(its request is lost)").shows("the ledger is broken here");
    viewer.keys("t").shows("That record is damaged");
    viewer.search("push").shows("BREAK").hides("npm install");
    viewer
        .keys("v")
        .shows("✗ chain")
        .keys(ESC)
        .keys("T8\r3")
        .shows("git_push")
        .shows("npm_install");
}

#[test]
fn damage_at_the_very_end_is_marked_too() {
    let (_folder, home) = three_answers();
    flip(&home, records(&home)[8].offset() + 30);
    let mut viewer = Viewer::of_home(&home);
    viewer.selects("BREAK: record 8").shows("myclaw-ledger repair");
    viewer.keys("j").selects("git push").shows("it may be lost in a later break");
}

#[test]
fn a_record_that_was_cut_out_is_marked() {
    let (_folder, home) = three_answers();
    let (gone, mut bytes) = (records(&home).remove(4), fs::read(home.mirror()).unwrap());
    bytes.drain(gone.offset() as usize..gone.end() as usize);
    fs::write(home.mirror(), bytes).unwrap();
    Viewer::of_copy(&home).shows("BREAK: record 4 is missing").shows("UNSOUND").shows("git push");
}

#[test]
fn damage_after_opening_is_found_by_verifying_again() {
    let (_folder, home) = three_answers();
    let mut viewer = Viewer::of_copy(&home);
    viewer.shows("✓ 9 records verified and signed");
    let file = fs::File::options().write(true).open(home.mirror()).unwrap();
    std::os::unix::fs::FileExt::write_at(&file, b"??", records(&home)[3].offset() + 30).unwrap();
    viewer.keys("v").keys(ESC).shows("UNSOUND: record 3").keys("G").shows("cannot be read");
}

#[test]
fn no_damage_keeps_any_view_from_opening() {
    let (_folder, home) = story::scripted(|sample| {
        let request_id = sample.ask(Work::Edit);
        answer(sample, request_id, Choice::Batch, 0);
        sample.ask(Work::Edit);
        story::undo(sample, request_id, myclaw::approval::UndoStatus::Partial);
        sample.wait(Millis::minutes(11));
    });
    for record in records(&home) {
        flip(&home, record.offset() + 20);
        let mut viewer = Viewer::of_copy(&home);
        viewer.shows("BREAK").keys("bo\x1b\x1bjrz\x1b\x1bG2t3r4\r5j[[e").shows("UNSOUND");
        flip(&home, record.offset() + 20);
    }
}

#[test]
fn a_grant_against_the_rules_is_marked_although_its_hashes_hold() {
    let (_folder, home) = story::scripted(|sample| {
        let request_id = sample.ask(Work::Push);
        let event =
            Event::BatchAutoGranted { request_id, batch_ids: Vec::new(), copy_saved: false };
        sample.record(Draft::from(event));
    });
    Viewer::of_copy(&home).selects("▸!").shows("│ UNSOUND").shows("✗ UNSOUND: record 4");
}

#[test]
fn without_details_the_rest_of_the_card_is_still_there() {
    let (_folder, home) = three_answers();
    let mut bytes = Header { without_details: true, checkpoint: None }.encode();
    records(&home).iter().for_each(|record| record.write_erased(&mut bytes));
    fs::write(home.mirror(), bytes).unwrap();
    let mut viewer = Viewer::of_copy(&home);
    viewer.selects("shell_run:git_push  (erased)").keys("\r").shows("✓ 9 records verified");
    viewer.shows("(details were left out of this export)").shows("shell_run:git_push, high risk");
    viewer.hides("requester says").hides("none is named");
}

#[test]
fn a_home_that_lost_its_mirror_does_not_look_new() {
    let (_folder, home) = three_answers();
    fs::remove_file(home.mirror()).unwrap();
    Viewer::of_home(&home).shows("UNSOUND").shows("myclaw-ledger repair").hides("No requests yet");
}
