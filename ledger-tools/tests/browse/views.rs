//! How each view looks. `INSTA_UPDATE=always cargo test --test browse views` accepts a change.

use myclaw::approval::Choice;
use myclaw::text::is_hidden;
use ratatui::style::{Color, Modifier};

use crate::sample::Work;
use crate::story;
use crate::viewer::{ESC, Viewer};

/// The screen without its hashes, which are salted, and so differ from run to run.
fn stable(viewer: &mut Viewer) -> String {
    let screen = viewer.screen();
    let words = screen.split(|c: char| !c.is_ascii_hexdigit()).filter(|word| word.len() == 32);
    words.fold(screen.clone(), |screen, hash| screen.replace(hash, &"#".repeat(32)))
}

const SCENES: [(&str, &str); 15] = [
    ("timeline", "j"),
    ("details", "/law\r\r"),
    ("events", "ejj"),
    ("search", "/città by batch"),
    ("filter", "f→\t\td"),
    ("batches", "2"),
    ("tutor", "3"),
    ("undo", "4"),
    ("past_undo", "4G"),
    ("oversight", "5"),
    ("oversight_of_a_class", "5jjj"),
    ("time_travel", "jjjjt2"),
    ("work", "6j"),
    ("work_unfolded", "6j\rjj"),
    ("help", "?"),
];

#[test]
fn every_view_is_as_its_snapshot() {
    let (_folder, home) = story::home();
    for (name, keys) in SCENES {
        let mut viewer = Viewer::of_copy(&home);
        insta::assert_snapshot!(name, stable(viewer.keys(keys)));
        if ["timeline", "batches", "tutor", "undo", "oversight"].contains(&name) {
            insta::assert_snapshot!(format!("{name}_wide"), stable(viewer.resize(160, 48)));
        }
    }
}

#[test]
fn an_empty_ledger_says_how_to_get_a_first_entry() {
    let (_folder, home) = story::empty_home();
    let mut viewer = Viewer::of_home(&home);
    insta::assert_snapshot!("empty", viewer.screen());
    for key in "23456etT\x1b[]xu/a\rf\rv\x1b".chars() {
        viewer.keys(&key.to_string());
    }
    viewer.shows("myclaw run -- touch hello.txt");
    assert!(!home.state_dir().exists(), "browsing made a home");

    let (_folder, home) = story::scripted(|_| {});
    Viewer::of_home(&home).shows("myclaw run -- touch").keys("e").shows("ledger_created");
}

#[test]
fn every_view_draws_at_any_size() {
    let (_folder, home) = story::home();
    for (_, keys) in SCENES.into_iter().chain([("", "T9999\r"), ("", "v"), ("", "f↑x\r")]) {
        let mut viewer = Viewer::of_copy(&home);
        viewer.keys(keys);
        for columns in [1, 39, 40, 57, 70, 140] {
            for rows in [1, 8, 9, 13, 17, 20, 36] {
                let is_small = columns < 40 || rows < 8;
                let screen = viewer.resize(columns, rows).screen();
                assert_eq!(screen.contains('╭'), !is_small, "{keys:?}:\n{screen}");
            }
        }
    }
}

#[test]
fn the_text_of_others_stays_text_in_every_view() {
    const HOSTILE: &str = "日本\x1b[2J\r\u{202e}\u{200b}\u{2028}\t";
    let (_folder, home) = story::scripted(|sample| {
        sample.begin_trace(HOSTILE);
        let (mut request, mut details) = sample.request(Work::Test);
        request.tool_name = HOSTILE.into();
        request.effect_class = format!("deploy:{HOSTILE}").as_str().into();
        details.summary = HOSTILE.to_owned();
        details.args.insert("command".into(), HOSTILE.into());
        details.args.insert(HOSTILE.into(), HOSTILE.into());
        let request_id = sample.submit((request, details));
        story::answer(sample, request_id, Choice::Batch, 0);
    });
    let mut viewer = Viewer::of_copy(&home);
    viewer.resize(200, 50);
    for keys in ["", "ejj", "2", "3", "r", "6", "j\r", "5", "jf\t"] {
        let screen = viewer.keys(keys).shows(r"日本\x1b[2J\r\u{202e}\u{200b}\u{2028}\t").screen();
        assert!(!screen.chars().any(|c| c != '\n' && is_hidden(c)), "{screen}");
    }
}

#[test]
fn wide_characters_keep_the_columns_in_line_and_none_is_lost() {
    let command = "本".repeat(301);
    let (_folder, home) = story::scripted(|sample| {
        sample.begin_trace("cli:山田太郎さんのエージェント");
        let (request, mut details) = sample.request(Work::Test);
        details.args.insert("command".into(), command.as_str().into());
        sample.submit((request, details));
    });
    let mut viewer = Viewer::of_copy(&home);
    for columns in [80, 81] {
        let buffer = viewer.resize(columns, 40).draw();
        assert_eq!([3, 4].map(|row| buffer[(columns - 1, row)].symbol()), ["│"; 2]);
        viewer.selects("cli:山田太郎…  $ 本本");
        assert_eq!(viewer.keys("\r").screen().matches('本').count(), 301);
        viewer.keys(ESC);
    }
}

#[test]
fn without_colour_the_cursor_and_the_open_tab_are_reversed() {
    let (_folder, home) = story::home();
    let mut viewer = Viewer::of_copy(&home);
    let coloured = viewer.screen();
    viewer.browser.is_plain = true;
    assert_eq!(viewer.screen(), coloured);
    let buffer = viewer.draw();
    assert!(buffer.content.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
    let is_reversed = |row| buffer[(5, row)].modifier.contains(Modifier::REVERSED);
    assert_eq!([0, 2, 3, 4].map(is_reversed), [true, false, true, false]);
}
