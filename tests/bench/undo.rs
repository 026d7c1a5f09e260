//! The figures of this group.

pub fn run(_report: &mut crate::report::Report) {}
