//! The files that processes have open. Such a process would go on with the file that undo replaced.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use super::plan::{Basis, Plan};
use super::route::Doubt;
use super::step::Why;
use crate::approval::ProcessId;
use crate::platform::Process;
use crate::undo::database;
use crate::undo::disk::Entry;
use crate::undo::node::{Inode, Node};

/// A process that has a file open.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Holder {
    pub(super) process: ProcessId,
    name: String,
    /// Whether a command of the sender whose work is undone started it.
    is_senders: bool,
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {} ({})", self.process.pid, self.name)
    }
}

/// Who has which file open.
#[derive(Debug, Default)]
pub struct OpenFiles(HashMap<Inode, Vec<Holder>>);

impl OpenFiles {
    /// Looks at every other process that can be seen. Undo may stop those among `senders`.
    pub fn scan(senders: &BTreeSet<ProcessId>) -> Self {
        let mut open: HashMap<_, Vec<_>> = HashMap::new();
        let all = Process::all_with_open_files();
        for (process, files) in all.filter(|(process, _)| process.pid != std::process::id()) {
            let (id, files) = (process.id(), BTreeSet::from_iter(files));
            let holder =
                Holder { process: id, name: process.name, is_senders: senders.contains(&id) };
            files.into_iter().for_each(|file| open.entry(file).or_default().push(holder.clone()));
        }
        Self(open)
    }

    fn holders(&self, node: Option<&Node>) -> &[Holder] {
        let found = node.and_then(Node::file).and_then(|file| self.0.get(&file.inode));
        found.map_or(&[], Vec::as_slice)
    }
}

impl Plan {
    /// Notes which of the sender's processes have to stop, and asks about everybody else's.
    pub(super) fn mind_open_files(&mut self, basis: &Basis) {
        let open = &basis.open_files;
        for database in self.databases.clone() {
            let mut parts = database::files(&database);
            let nodes: Vec<_> =
                parts.iter().filter_map(|path| Entry::at(path).glance().ok()?).collect();
            let holders: Vec<_> = nodes.iter().flat_map(|node| open.holders(Some(node))).collect();
            parts.retain(|path| self.steps.contains_key(path));
            let other = holders.iter().find(|holder| !holder.is_senders);
            match (&parts[..], other) {
                _ if holders.is_empty() => {}
                ([only], _) if database::is_shared_memory(only) => self.disregard(only),
                // No yes makes this safe: as it closes the database, it deletes the restored log.
                ([first, ..], Some(other)) => {
                    self.leave(first, Why::DatabaseOpen((*other).clone()))
                }
                _ => {
                    let holders: Vec<_> = holders.into_iter().cloned().collect();
                    self.to_stop.extend(parts.into_iter().map(|path| (path, holders.clone())));
                }
            }
        }
        let replacing = self.steps.values().filter(|step| step.displaced().is_some());
        let held = replacing.map(|step| (&step.path, open.holders(step.from.as_ref())));
        let held = held.filter(|(_, holders)| !holders.is_empty());
        for (path, holders) in Vec::from_iter(held.map(|(path, holders)| (path.clone(), holders))) {
            let (own, others): (Vec<_>, Vec<_>) =
                holders.iter().cloned().partition(|holder| holder.is_senders);
            self.to_stop.entry(path.clone()).or_default().extend(own);
            match others.into_iter().next() {
                Some(other) if basis.may_overwrite.unattributed => {
                    self.doubt(&path, Doubt::Open(other))
                }
                Some(other) => self.leave(&path, Why::Open(other)),
                None => {}
            }
        }
        self.to_stop.retain(|_, holders| !holders.is_empty());
    }

    /// The sender's processes that have to stop before the steps are taken.
    pub(super) fn holders_to_stop(&self) -> Vec<Holder> {
        BTreeSet::from_iter(self.to_stop.values().flatten().cloned()).into_iter().collect()
    }
}
