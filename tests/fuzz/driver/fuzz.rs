//! Hands libFuzzer's inputs to the check that `MYCLAW_FUZZ` names.

#![no_main]

#[path = "../checks/mod.rs"]
mod checks;

use std::sync::{LazyLock, Mutex, mpsc};

use myclaw::home::Home;

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("MYCLAW_FUZZ").unwrap());

/// The daemon runs in this process, where its coverage is seen and its panics are fatal.
static SESSION: LazyLock<Mutex<checks::Session>> = LazyLock::new(|| {
    let folder = std::env::var_os("MYCLAW_HOME").expect("run this with tests/fuzz/run");
    let home = Home::at(folder);
    checks::Session::configure(&home);
    let (served, (ready, is_ready)) = (home.clone(), mpsc::channel());
    std::thread::spawn(move || myclaw::testing::run_daemon(&served, drop, || ready.send(()).unwrap()).unwrap());
    is_ready.recv().unwrap();
    Mutex::new(checks::Session::open(&home))
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| match &**TARGET {
    "daemon" => SESSION.lock().unwrap().check(input),
    target => checks::check(target, input),
});
