//! `kill -9`, under load and during start-up. `MYCLAW_KILLS` says how many under load.

use std::time::Instant;

use fastrand::Rng;

use crate::load::Load;
use crate::repeats;
use crate::support::Sandbox;

/// Each check reads the whole ledger, so a long run goes on in a new home now and then.
const KILLS_PER_HOME: u64 = 10;

#[test]
fn no_kill_loses_a_verdict() {
    let kills = repeats("MYCLAW_KILLS", KILLS_PER_HOME);
    let mut verdicts = 0;
    for first in (0..kills).step_by(KILLS_PER_HOME as usize) {
        let sandbox = Sandbox::new();
        let (load, mut rng) = (Load::new(&sandbox, first), Rng::with_seed(first));
        let mut daemon = sandbox.daemon();
        for _ in 0..KILLS_PER_HOME {
            load.during(|| load.wait_for_more(rng.usize(1..50)));
            daemon.kill();
            // The page cache outlives a process, so even the mirror has it all before any recovery.
            assert_eq!(load.losses(), [""; 0]);
            daemon = sandbox.daemon();
            load.assert_recovered();
        }
        load.assert_varied();
        verdicts += load.verdicts();
    }
    println!(
        "{} kills, {verdicts} verdicts received, none lost",
        kills.next_multiple_of(KILLS_PER_HOME)
    );
}

#[test]
fn no_kill_during_start_up_keeps_the_daemon_from_starting() {
    let mut rng = Rng::with_seed(0);
    for seed in 0..repeats("MYCLAW_KILLS", KILLS_PER_HOME).div_ceil(5) {
        let start_time = {
            let (other, began) = (Sandbox::new(), Instant::now());
            let _daemon = other.daemon();
            began.elapsed()
        };
        let sandbox = Sandbox::new();
        let load = Load::new(&sandbox, seed);
        // First in the very first start, and then in the recovery from a kill.
        for _ in 0..2 {
            for _ in 0..3 {
                let starting = sandbox.spawn(&["daemon"]);
                // Any moment has to do, so it does not matter how long this really takes.
                std::thread::sleep(start_time.mul_f64(rng.f64()));
                drop(starting);
            }
            let _daemon = sandbox.daemon();
            load.assert_recovered();
            load.during(|| load.wait_for_more(20));
        }
    }
}
