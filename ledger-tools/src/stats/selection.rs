//! Choosing requests by sender, class and time, as `log` chooses events.

use myclaw::approval::Timestamp;

use super::{Fact, Facts};
use crate::filter::names;
use crate::time;

/// Which requests count. What is left out admits all.
#[derive(Debug, Clone, Default, PartialEq, Eq, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Selection {
    /// From this time on: 2027-01-31, "2027-01-31 09:30", RFC 3339, today, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    pub since: Option<Timestamp>,
    /// Up to this time, or to the end of this day
    #[arg(long, value_name = "TIME", value_parser = time::parse_end)]
    pub until: Option<Timestamp>,
    /// From this sender, such as cli:ada, or any that begins so, such as cli:
    #[arg(long)]
    pub sender: Option<String>,
    /// With this effect class, or any that begins so, such as fs_write
    #[arg(long)]
    pub class: Option<String>,
}

impl Selection {
    /// Whether `at` is within its times.
    pub fn spans(&self, at: Timestamp) -> bool {
        self.since.is_none_or(|since| at >= since) && self.until.is_none_or(|until| at <= until)
    }

    /// Whether it admits this sender.
    pub fn has_sender(&self, sender: &str) -> bool {
        self.sender.as_ref().is_none_or(|pattern| names(pattern, sender))
    }

    /// Whether it admits this class.
    pub fn has_class(&self, class: &str) -> bool {
        self.class.as_ref().is_none_or(|pattern| names(pattern, class))
    }

    /// Whether it admits the sender of a request, and any one of its classes.
    pub fn names(&self, facts: &Facts, fact: &Fact) -> bool {
        let mut classes =
            [facts.class(fact)].into_iter().chain(&facts.extras[fact.extras as usize]);
        self.has_sender(facts.sender(fact).as_str())
            && classes.any(|class| self.has_class(class.as_str()))
    }
}
