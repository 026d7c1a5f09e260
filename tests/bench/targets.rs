//! `cargo bench --features bench`: every speed and memory target, each beside its baseline.
//!
//! With `-- daemon hook` it runs only those groups. Files go under `TMPDIR`, which has to be
//! on a real disk for the figures about durability to mean anything. It builds the programs with
//! the `dist` profile, unless `MYCLAW_BIN_DIR` names a folder that has them.

#[path = "../support/mod.rs"]
mod support;

mod browse;
mod confine;
mod daemon;
mod databases;
mod hook;
mod ledger;
mod report;
mod ship;
mod undo;

use std::path::Path;
use std::process::Command;

use report::Report;

type Group = (&'static str, fn(&mut Report));

const GROUPS: [Group; 8] = [
    ("daemon", daemon::run),
    ("hook", hook::run),
    ("undo", undo::run),
    ("confine", confine::run),
    ("databases", databases::run),
    ("ledger", ledger::run),
    ("browse", browse::run),
    ("ship", ship::run),
];

fn main() {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for name in &wanted {
        assert!(
            GROUPS.iter().any(|(group, _)| group == name),
            "the groups are {:?}",
            GROUPS.map(|group| group.0)
        );
    }
    if std::env::var_os("MYCLAW_BIN_DIR").is_none() {
        let arguments = ["build", "--profile", "dist", "--workspace", "--quiet"];
        let build = Command::new(env!("CARGO")).args(arguments).status();
        assert!(build.unwrap().success(), "the programs did not build");
        let programs = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("dist");
        // SAFETY: no other thread runs yet.
        unsafe { std::env::set_var("MYCLAW_BIN_DIR", programs) };
    }

    let mut report = Report::default();
    for (name, run) in GROUPS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n{name}");
            run(&mut report);
        }
    }
    report.conclude();
}
