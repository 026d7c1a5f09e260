//! Allowances: long batches that cover what a project's work needs to reach, and never a command.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{BatchKind, Class, EffectClass, Request};

/// The verbs on which there can be an allowance.
const VERBS: [&str; 7] = [
    "fs_read",
    "env_read",
    "registry_token",
    "net_connect",
    "socket_connect",
    "db_destroy",
    "db_unread",
];

/// A class of a request that an allowance may cover.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allowable {
    /// The class.
    pub class: Class,
    /// Only an allowance on this very class covers it: no batch does, and none on its folder.
    pub is_exclusive: bool,
}

impl EffectClass {
    /// Whether its spelling admits an allowance. The daemon also looks at what it names.
    pub fn admits_allowance(&self) -> bool {
        VERBS.contains(&self.verb())
            && !self.is_unbounded()
            && (!self.destroys_data() || self.is_on_this_machine())
    }

    /// Whether it stands for a statement that destroys the data of a database.
    pub fn destroys_data(&self) -> bool {
        self.verb() == "db_destroy"
    }

    fn is_on_this_machine(&self) -> bool {
        self.scope().starts_with("localhost:") || self.scope().starts_with('/')
    }
}

impl Request {
    /// The classes on which its card may open an allowance, and which one may cover.
    pub fn allowable(&self) -> impl Iterator<Item = &Allowable> + Clone {
        // Calling a database disposable is the one way to trust something irreversible.
        let found = &self.found;
        let is_disposal = (found.held_by.is_some() || self.opens() == Some(BatchKind::Allowance))
            && found.no_batch.is_none()
            && self.batch_classes().all(|class| class.key().destroys_data());
        let is_open = !found.guest && (is_disposal || self.bar().is_none());
        found.allowable.iter().filter(move |own| is_open && own.class.key().admits_allowance())
    }

    /// Whether only an allowance on that very class covers `class`.
    pub(crate) fn is_exclusive(&self, class: &Class) -> bool {
        self.found.allowable.iter().any(|own| own.is_exclusive && own.class.key() == class.key())
    }

    /// Whether it is made in `project`, or in a folder below that.
    pub(crate) fn is_in(&self, project: Option<&str>) -> bool {
        let both = self.found.project.as_deref().zip(project);
        both.is_some_and(|(own, project)| Path::new(own).starts_with(project))
    }
}
