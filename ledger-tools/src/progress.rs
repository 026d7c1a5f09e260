//! A progress bar for a pass over the ledger. It shows only on a terminal, and only if the pass
//! takes a while.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const PATIENCE: Duration = Duration::from_millis(300);
const STEP_BYTES: u64 = 1 << 20;

/// The bar. It is wiped when it is dropped.
pub(crate) struct Progress {
    bar: ProgressBar,
    /// When to show it, until it is shown.
    shows_at: Option<Instant>,
    next_offset: u64,
}

impl Progress {
    /// A bar for a pass over `size` bytes.
    pub(crate) fn new(task: &'static str, size: u64) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%")
            .expect("the template is well formed");
        let bar = ProgressBar::with_draw_target(Some(size), ProgressDrawTarget::hidden());
        let bar = bar.with_style(style).with_message(task).with_finish(ProgressFinish::AndClear);
        Self { bar, shows_at: Some(Instant::now() + PATIENCE), next_offset: 0 }
    }

    /// A spinner for work whose length is not known.
    pub(crate) fn spinner(task: &'static str) -> ProgressBar {
        let bar = ProgressBar::new_spinner().with_message(task);
        bar.enable_steady_tick(PATIENCE);
        bar.with_finish(ProgressFinish::AndClear)
    }

    /// The pass has come to `offset`. This is cheap enough to call for every record.
    pub(crate) fn reach(&mut self, offset: u64) {
        if offset < self.next_offset {
            return;
        }
        self.next_offset = offset + STEP_BYTES;
        if self.shows_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.set_position(offset);
    }
}
