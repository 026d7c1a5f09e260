//! Counts of what the seeds drew and reached.

use std::collections::BTreeMap;
use std::fmt;

/// Counts by heading and by name.
#[derive(Default)]
pub struct Tally(BTreeMap<String, BTreeMap<String, usize>>);

impl Tally {
    pub fn count(&mut self, heading: &str, name: &str) {
        *self.0.entry(heading.into()).or_default().entry(name.into()).or_default() += 1;
    }

    pub fn get(&self, heading: &str, name: &str) -> usize {
        self.0.get(heading).and_then(|counts| counts.get(name)).copied().unwrap_or(0)
    }

    pub fn add(&mut self, other: Self) {
        for (heading, counts) in other.0 {
            let own = self.0.entry(heading).or_default();
            counts.into_iter().for_each(|(name, count)| *own.entry(name).or_default() += count);
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (heading, counts) in &self.0 {
            writeln!(out, "{heading}:")?;
            let mut counts = Vec::from_iter(counts);
            counts.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
            counts.iter().try_for_each(|(name, count)| writeln!(out, "{count:7}  {name}"))?;
        }
        Ok(())
    }
}
