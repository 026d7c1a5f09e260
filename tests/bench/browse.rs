//! The browser on 250,000 calls, through a terminal: its first screen, its keys, its memory.

use std::time::{Duration, Instant};

use myclaw::home::Home;

use crate::ledger::{CALLS, calls};
use crate::report::{Report, Target, median, peak_megabytes, time};
use crate::support::{Pty, Sandbox};

const ESC: &str = "\x1b";

/// Keys, each with a text that is on the screen after it and not before.
type Steps<'a> = &'a [(&'a str, &'a str)];

/// Every view and dialog, and back to the top of the timeline.
const TOUR: Steps<'static> = &[
    ("j", " 2 of "),
    ("\r", "↑ ↓ scroll"),
    (ESC, "╭ Requests"),
    ("\x06", " 44 of "),
    ("g", "following"),
    ("e", "╭ Events"),
    ("e", "╭ Requests"),
    ("2", "╭ Batches"),
    ("3", "╭ Tutor"),
    ("4", "╭ Undo targets"),
    ("5", "By class"),
    ("6", "╭ Work"),
    ("1", "╭ Requests"),
    ("?", "╭ Keys"),
    (ESC, "? help"),
    ("f", "╭ Filter"),
    ("\t\td", "‹ denied ›"),
    ("\r", "Requests · denied"),
    ("/", "Enter keep"),
    ("l", "· /l "),
    ("a", "· /la "),
    ("\r", "Esc clear"),
    (ESC, "╭ Requests ─"),
];

/// A browser, and how long each key has taken to show.
struct Session {
    terminal: Pty,
    answers: Vec<(Duration, String)>,
}

impl Session {
    fn open(sandbox: &Sandbox) -> Self {
        let terminal = Pty::spawn(sandbox.myclaw_ledger(&["browse"]), 160, 48);
        terminal.wait_for("╭ Work");
        terminal.send("1");
        terminal.wait_for("On record");
        terminal.wait_for("q quit");
        Self { terminal, answers: Vec::new() }
    }

    fn press(&mut self, steps: Steps<'_>) {
        for (key, text) in steps {
            let absence = format!("no {text:?} before {key:?}");
            self.terminal.wait_until(&absence, |screen| !screen.contents().contains(text));
            let took = time(|| {
                self.terminal.send(key);
                self.terminal.wait_for(text);
            });
            self.answers.push((took, format!("{key:?} for {text:?}")));
        }
    }

    /// How long it takes from `steps` until `text` shows.
    fn work(&mut self, steps: Steps<'_>, text: &str) -> Duration {
        time(|| {
            self.press(steps);
            self.terminal.wait_for(text);
        })
    }
}

pub fn run(report: &mut Report) {
    let sandbox = Sandbox::quick("");
    let state = calls::write_mirror(&Home::at(&sandbox.state), &calls::MIX, CALLS);
    let oldest = state.history.cases().next().unwrap().request_id();
    drop(state);

    let starts = (0..5).map(|_| {
        let began = Instant::now();
        let _session = Session::open(&sandbox);
        began.elapsed()
    });
    let first_screen = median(starts.collect()).as_secs_f64();
    report.figure("first screen, 250,000 calls", first_screen, "s", Target::AtMost(0.3));

    let began = Instant::now();
    let mut session = Session::open(&sandbox);
    while !session.terminal.screen().contains("records verified") {
        session.press(TOUR);
        // A person's pace leaves the work in the background its share of the machine.
        std::thread::sleep(Duration::from_millis(100));
    }
    let verified = began.elapsed();
    session.press(TOUR);
    // Until the ledger has been read, this view only shows how far that is.
    let work = session.work(&[("6", "╭ Work")], " turns in ");
    session.press(&[("j", "╭ turn "), ("g", "Turns  "), ("1", "╭ Requests")]);
    let travel = session.work(&[("[", "◆ past"), ("3", "╭ Tutor")], "IN A ROW");
    session.press(&[("[", "Replaying"), ("5", "By class")]);
    session.terminal.wait_for("From arming to answer");
    session.press(&[("j", "▸!fs_write"), (ESC, "● live"), ("1", "╭ Requests")]);
    session.press(&[("G", "Mar 02 09:00"), ("/", "Enter keep")]);
    let typed = format!("\x1b[200~{}\x1b[201~", oldest.short());
    let search = session.work(&[(&typed, "searching")], " 1, following");
    session.press(&[("\r", "Esc clear"), (ESC, "╭ Requests ─"), ("v", "╭ Verification")]);
    session.terminal.wait_for("✓ rules");
    session.press(&[(ESC, "? help")]);
    while began.elapsed() < verified * 2 + travel + search {
        session.press(TOUR);
    }

    let (slowest, key) = session.answers.iter().max().unwrap();
    report.figure("the slowest key", slowest.as_secs_f64() * 1e3, "ms", Target::AtMost(50.0));
    let typical = median(session.answers.iter().map(|(took, _)| *took).collect());
    let count = session.answers.len();
    report.note(format_args!("that was {key}; the median of {count} keys is {typical:.1?}"));
    let peak = peak_megabytes(session.terminal.pid());
    report.figure("the browser's memory, 250,000 calls", peak, "MB", Target::AtMost(300.0));
    report.note(format_args!(
        "in the background: indexed and verified in {verified:.1?}, the Work view filled in \
         {work:.1?}, the farthest time travel in {travel:.1?}, a search of everything in {search:.1?}"
    ));
}
