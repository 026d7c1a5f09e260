//! What confines the commands that this process starts.

use crate::approval::Confinement;
use crate::config::Config;
use crate::confine::{self, Support, Unsupported};

/// What holds a command that myclaw runs here.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Confiner {
    /// The kernel.
    Kernel(Support),
    /// The boundary around this guest.
    Guest,
    /// Nothing, because the configuration says so.
    TurnedOff,
    /// Nothing, because this system cannot.
    Unavailable(Unsupported),
}

impl Confiner {
    /// Finds out.
    pub(crate) fn here(config: &Config) -> Self {
        if crate::client::is_guest() {
            Self::Guest
        } else if !config.confine.enabled {
            Self::TurnedOff
        } else {
            confine::probe().map_or_else(Self::Unavailable, Self::Kernel)
        }
    }

    /// The same, in the words of the policy and the ledger.
    pub(crate) fn confinement(self) -> Confinement {
        match self {
            Self::Kernel(_) => Confinement::Kernel,
            Self::Guest => Confinement::HostSandbox,
            Self::TurnedOff => Confinement::Off,
            Self::Unavailable(_) => Confinement::Unavailable,
        }
    }
}
