//! Moving about: keys, the mouse, links, search and filters.

use myclaw::approval::{Choice, Millis, Settings};
use myclaw_ledger::Flow;
use ratatui::crossterm::event::MouseEventKind::{ScrollDown, ScrollUp};

use crate::sample::Work;
use crate::story::{self, answer};
use crate::viewer::{ESC, Viewer};

#[test]
fn arrows_vi_keys_and_the_wheel_all_move() {
    let (_folder, home) = story::home();
    let mut viewer = Viewer::of_copy(&home);
    viewer.keys("j↓j").shows(" 4 of ").keys("k↑").shows(" 2 of ");
    viewer.mouse(ScrollDown, 10, 5).shows(" 5 of ").mouse(ScrollUp, 10, 5).shows(" 2 of ");
    viewer.keys("G").selects("Mar 02 09:00:00").keys("g").selects("git push");
    viewer.keys("l").shows("╭ Batches").keys("→").shows("╭ Tutor").keys("h←←").shows("╭ Work");
    viewer.keys("←").shows("By class");
    viewer.click("Timeline").click("withdrawn").selects("withdrawn").hides("On record");
    viewer.mouse(ScrollDown, 10, 18).mouse(ScrollDown, 10, 18).shows("On record");
    viewer.selects("withdrawn");
    assert_eq!([viewer.press('q'), viewer.press('\x03')], [Flow::Quit; 2]);
}

#[test]
fn links_lead_from_an_auto_grant_to_its_batch_and_the_approval_and_back() {
    let (_folder, home) = story::home();
    let mut viewer = Viewer::of_copy(&home);
    let grant = viewer.keys("j").selects("by batch").selected();
    viewer.keys("b").shows("╭ Batches").selects("/shop/src/*").shows("2 requests");
    viewer.keys("r").shows("1 of 3").keys(ESC);
    viewer.keys("o").selects("granted").shows("with a batch for 10 min");
    viewer.keys(ESC).shows("╭ Batches").keys(ESC).selects(&grant);
    viewer.click("[o]").shows("with a batch for 10 min");
}

#[test]
fn links_lead_from_a_request_to_its_trace_and_its_undo() {
    let (_folder, home) = story::home();
    let mut viewer = Viewer::of_copy(&home);
    viewer.search("delete").keys("r").shows("Requests · turn ").shows("1 of 2");
    viewer.keys("z").selects("undo").shows("restored the files of 2 action(s)");
    viewer.keys(ESC).keys(ESC).shows("Requests · /delete");
}

#[test]
fn search_finds_words_in_the_request_and_in_its_verdict() {
    let mut id = None;
    let (_folder, home) = story::scripted(|sample| {
        for command in ["echo \"CITTÀ\" C:\\tmp", "make ΟΔΟΣ", "make clean"] {
            let (request, mut details) = sample.request(Work::Test);
            details.args.insert("command".into(), command.into());
            id = Some(sample.submit((request, details)));
        }
        let reason = Some("too risky".to_owned());
        let reply = myclaw::approval::GivenAnswer { reason, ..Choice::Deny.into() };
        answer(sample, id.unwrap(), reply, 0);
    });
    let mut viewer = Viewer::of_copy(&home);
    for (text, found) in [
        ("\"città\"", "echo"),
        ("c:\\tmp", "echo"),
        ("οδοσ", "ΟΔΟΣ"),
        ("RISKY make", "make clean"),
        (&id.unwrap().short().to_uppercase(), "make clean"),
    ] {
        viewer.search(text).shows("1 of 1").selects(found);
    }
    viewer.search("summary").shows("Nothing matches.");
    viewer.keys("/make").shows("1 of 2").keys(ESC).shows("/summary").keys(ESC).shows("1 of 3");
}

#[test]
fn filters_narrow_by_sender_class_outcome_and_time() {
    let (_folder, home) = story::scripted(|sample| {
        for (sender, work, choice) in [
            ("cli:ada", Work::Edit, Choice::Approve),
            ("cli:adam", Work::Edit, Choice::Deny),
            ("cli:ada", Work::Test, Choice::Deny),
        ] {
            sample.begin_trace(sender);
            let (mut request, details) = sample.request(work);
            request.extra_classes.extend((work == Work::Test).then(|| "fs_delete:/x/*".into()));
            let request_id = sample.submit((request, details));
            answer(sample, request_id, choice, 0);
            sample.wait(Millis::days(1));
        }
    });
    for (keys, count, newest) in [
        ("cli:ada", 2, "Mar 04"),
        ("\tfs_write", 2, "Mar 03"),
        ("\tfs_delete", 1, "Mar 04"),
        ("\t\tg", 1, "Mar 02"),
        ("cli:ada\t\td", 1, "Mar 04"),
        ("\t\t\t2026-03-03T00:00Z\t2026-03-04T00:00Z", 1, "Mar 03"),
    ] {
        let mut viewer = Viewer::of_copy(&home);
        viewer.keys("f").keys(keys).keys("\r").shows(&format!("1 of {count} ")).selects(newest);
        viewer.keys("e").shows(&format!("1 of {} ", count * 2)).selects(newest);
    }
    let mut viewer = Viewer::of_copy(&home);
    viewer.keys("f\t\t\tsoon\r").shows("╭ Filter").shows("✗ ").shows("2027-01-31");
    viewer.keys(ESC).keys("fcli:adam\r5").shows("By class · cli:adam").hides("cargo_test");
}

#[test]
fn a_card_is_shown_under_the_settings_and_with_the_lesson_of_its_time() {
    let (_folder, home) = story::scripted(|sample| {
        let strict =
            Settings { tutor_after: 1, batch_window: Millis::minutes(7), ..Settings::default() };
        sample.run(myclaw::approval::Command::Configure(strict));
        for _ in 0..2 {
            let request_id = sample.ask(Work::Test);
            answer(sample, request_id, Choice::Approve, 1500);
        }
        sample.run(myclaw::approval::Command::Configure(Settings::default()));
    });
    let mut viewer = Viewer::of_copy(&home);
    viewer.resize(120, 40).keys("\r").shows("The tutor card, as it was shown");
    viewer.shows("approved 1 time in the last minute").shows("with no card for 7 min");
    viewer.shows("11 s in all, 1.5 s after arming, with the typed word");
    let last_answer = myclaw::ledger::Mirror::open(&home.mirror()).unwrap();
    let settings = last_answer.find_before(last_answer.size().unwrap()).unwrap().unwrap();
    let hash = hex::encode(last_answer.find_before(settings.offset()).unwrap().unwrap().hash());
    viewer.shows(&hash[..32]).shows(&hash[32..]);
}

#[test]
fn a_very_long_command_can_be_read_to_its_end() {
    let (_folder, home) = story::scripted(|sample| {
        let (request, mut details) = sample.request(Work::Test);
        details.args.insert("command".into(), format!("{}; rm last", "x".repeat(200_000)).into());
        sample.submit((request, details));
    });
    Viewer::of_copy(&home).keys("\r").hides("rm last").keys("G").shows("rm last").shows("Hash");
}
