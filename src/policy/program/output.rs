//! The little that is known of a program's output without running it.

use super::Run;
use crate::policy::Policy;
use crate::policy::shell::{Arg, Stream};

/// Text that the command itself spells out, so that `echo 'DROP TABLE t' | psql` is judged by its
/// statement, or the kind of a single word that cannot be an option.
pub(super) fn output_of(policy: &Policy, run: &Run<'_>) -> Stream {
    let is_plain = |word: &&str| !word.starts_with('-') && !word.contains('\\') && !word.is_empty();
    let words: Option<Vec<_>> = run.args.iter().map(Arg::as_exact).collect();
    match (&*run.name, words.as_deref()) {
        ("echo", Some(words)) if words.iter().all(is_plain) => {
            Stream::Text(format!("{}\n", words.join(" ")).into())
        }
        ("cat", Some([])) => run.input.clone(),
        // As in `make -j$(nproc)`.
        ("nproc", Some([])) => Stream::Number,
        // As in `git log $(git describe --tags)..HEAD`.
        ("git_describe", Some(words))
            if words.iter().all(|word| matches!(*word, "--tags" | "--abbrev=0" | "--always"))
                && run.cwd().is_some_and(|cwd| policy.has_plain_refs(cwd)) =>
        {
            Stream::Word
        }
        _ => Stream::Unknown,
    }
}
