//! The fuzzers' checks as ordinary tests: on the seeds, and on every input that once failed.
//!
//! `tests/fuzz/run` does the fuzzing itself.

mod checks;
mod seeds;
#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use myclaw::home::Home;

use checks::Session;
use support::Sandbox;

const TARGETS: [&str; 8] =
    ["record", "protocol", "text", "patch", "shell", "postgres", "redis", "daemon"];

/// A sample of a target's seeds, and every input that once failed it.
fn inputs(target: &str) -> Vec<Vec<u8>> {
    let seeds = seeds::of(target);
    assert!(!seeds.is_empty(), "{target} has no seeds");
    let sample = seeds.iter().step_by(seeds.len().div_ceil(200)).cloned();
    let found = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz/found").join(target);
    let found = fs::read_dir(found).into_iter().flatten();
    sample.chain(found.map(|file| fs::read(file.unwrap().path()).unwrap())).collect()
}

/// With `MYCLAW_FUZZ_CORPUS`, it also writes the seeds to that folder.
#[test]
fn the_seeds_and_the_findings_pass() {
    if let Some(folder) = std::env::var_os("MYCLAW_FUZZ_CORPUS") {
        TARGETS.iter().for_each(|target| seeds::write(target, Path::new(&folder)));
    }
    let sandbox = Sandbox::new();
    let home = Home::at(&sandbox.state);
    Session::configure(&home);
    let _daemon = sandbox.daemon();
    let mut failed = Vec::new();
    for target in TARGETS {
        for input in inputs(target) {
            let check = || match target {
                "daemon" => Session::open(&home).check(&input),
                _ => checks::check(target, &input),
            };
            if catch_unwind(AssertUnwindSafe(check)).is_err() {
                failed.push(format!("{target}: {}", input.escape_ascii()));
            }
        }
    }
    assert_eq!(failed, [""; 0]);
}

/// Otherwise the fuzzer would never get past the hashes.
#[test]
fn sealed_seeds_decode() {
    for (count, bare) in seeds::bare_records() {
        assert_eq!(checks::record::decode(&checks::record::seal(&bare)).len(), count);
    }
}
