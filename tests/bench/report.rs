//! Measuring, and holding a figure against its target.

#![allow(dead_code, reason = "the groups each use their own part")]

use std::time::{Duration, Instant};

/// What a figure has to be.
#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

/// Prints each figure as it comes, and keeps the ones that miss.
#[derive(Default)]
pub struct Report {
    met: usize,
    missed: Vec<String>,
}

impl Report {
    /// A time as a multiple of its baseline's.
    pub fn times(
        &mut self,
        what: &str,
        measured: Duration,
        (base, baseline): (&str, Duration),
        target: Target,
    ) {
        let ratio = measured.as_secs_f64() / baseline.as_secs_f64();
        self.judge(
            what,
            ratio,
            "x",
            &format!("{measured:.2?} against {baseline:.2?} for {base}"),
            target,
        );
    }

    /// A number a second as a multiple of its baseline's.
    pub fn rates(
        &mut self,
        what: &str,
        measured: f64,
        (base, baseline): (&str, f64),
        target: Target,
    ) {
        self.judge(
            what,
            measured / baseline,
            "x",
            &format!("{measured:.0}/s against {baseline:.0}/s for {base}"),
            target,
        );
    }

    /// A figure with a bound of its own, such as memory in `MB`.
    pub fn figure(&mut self, what: &str, measured: f64, unit: &str, target: Target) {
        self.judge(what, measured, unit, "", target);
    }

    /// A figure that has no target, and helps to read the others.
    pub fn note(&self, text: impl std::fmt::Display) {
        println!("         {text}");
    }

    fn judge(&mut self, what: &str, value: f64, unit: &str, basis: &str, target: Target) {
        let (is_met, bound) = match target {
            Target::AtMost(most) => (value <= most, format!("at most {most:.2}")),
            Target::AtLeast(least) => (value >= least, format!("at least {least:.2}")),
        };
        println!(
            "  {}{what}: {value:.2} {unit} ({bound})",
            if is_met { "ok     " } else { "MISSED " }
        );
        if !basis.is_empty() {
            self.note(basis);
        }
        if is_met { self.met += 1 } else { self.missed.push(what.to_owned()) }
    }

    pub fn conclude(self) {
        println!("\n{} of {} targets met", self.met, self.met + self.missed.len());
        self.missed.iter().for_each(|what| println!("missed: {what}"));
    }
}

/// How long `work` takes.
pub fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// The middle value.
pub fn median<T: PartialOrd + Copy>(mut samples: Vec<T>) -> T {
    samples.sort_by(|a, b| a.partial_cmp(b).unwrap());
    samples[samples.len() / 2]
}

/// The median time of each of `works`. They take turns, `burst` runs at a time, so that a change
/// in the machine's speed meets all of them alike.
pub fn medians<const N: usize>(
    rounds: usize,
    burst: usize,
    mut works: [&mut dyn FnMut(); N],
) -> [Duration; N] {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (work, samples) in works.iter_mut().zip(&mut samples) {
            samples.extend((0..burst).map(|_| time(&mut **work)));
        }
    }
    samples.map(median)
}

/// A number from the status of a live process or thread, such as `VmHWM`.
pub fn status_number(process: impl std::fmt::Display, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

/// The most memory that a live process has held, in MB.
pub fn peak_megabytes(pid: u32) -> f64 {
    status_number(pid, "VmHWM") * 1024.0 / 1e6
}
