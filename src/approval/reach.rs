//! How far a command can go, and what holds it there.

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
