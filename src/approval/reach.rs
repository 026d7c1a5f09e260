//! How far a command can go, and what holds it there.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::words;

words! {
    /// What the kernel lets a command do.
    Reach {
        /// Read, and write only to scratch space and caches.
        ReadOnly = "read_only",
        /// Also change the project, with each change saved first.
        Project = "project",
        /// All that the owner can do.
        Unconfined = "unconfined",
    }
}

words! {
    /// What will hold a command once it is granted.
    Confinement {
        /// myclaw's executor, through the kernel.
        Kernel = "kernel",
        /// The agent host's own sandbox, or a guest's boundary.
        HostSandbox = "host_sandbox",
        /// Nothing, although confinement is wanted.
        Unavailable = "unavailable",
        /// Nothing, by choice: it is turned off, or the requester has an executor of its own.
        Off = "off",
    }
}

/// What a confined command may reach beyond its project, scratch space and the caches.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExtraReach {
    /// Servers that it may connect to, each as `host:port`.
    pub hosts: Vec<String>,
    /// Variables of the user's own environment that may name more, such as a registry's mirror.
    pub host_variables: Vec<String>,
    /// The kinds of package registry that its installers use, such as `npm`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub registries: Vec<String>,
    /// Files and folders that it may read: those that a rule or its card names.
    pub reads: Vec<PathBuf>,
    /// Folders that it may change as it does a cache, with no copy saved.
    pub writes: Vec<PathBuf>,
    /// Whether it is shown what the processes of its sender's other commands have open.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub finds_processes: bool,
    /// It spells out a statement that destroys a database's data, and its card says so.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub destroys_data: bool,
    /// And it runs nothing but a database's clients, so no script can send that statement elsewhere.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub runs_only_clients: bool,
    /// For a search of the project: the files there that it cannot read. With these known, the
    /// kernel alone can hold its reads, which is several times faster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search_skips: Option<Vec<PathBuf>>,
}

impl ExtraReach {
    /// Whether it adds nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
