//! What is known of a program's output without running it: text that the command itself spells out.

use super::Run;
use crate::policy::shell::{Arg, Stream};

/// What a program prints, so that `echo 'DROP TABLE t' | psql` is judged by its statement.
pub(super) fn output_of(run: &Run<'_>) -> Stream {
    let is_plain = |word: &&str| !word.starts_with('-') && !word.contains('\\') && !word.is_empty();
    let words: Option<Vec<_>> = run.args.iter().map(Arg::as_exact).collect();
    match (&*run.name, words.as_deref()) {
        ("echo", Some(words)) if words.iter().all(is_plain) => {
            Stream::Text(format!("{}\n", words.join(" ")).into())
        }
        ("cat", Some([])) => run.input.clone(),
        // As in `make -j$(nproc)`.
        ("nproc", Some([])) => Stream::Number,
        _ => Stream::Unknown,
    }
}
