//! The configuration in force. A change to the file counts from the next call.

use std::sync::{Arc, LazyLock};

use crate::approval::Settings;
use crate::config::{Config, ConfigError};
use crate::home::Home;
use crate::platform::files::{self, Stamp};
use crate::policy::{Policy, PolicyError};

type LazyPolicy =
    LazyLock<Result<Policy, PolicyError>, Box<dyn FnOnce() -> Result<Policy, PolicyError> + Send>>;

/// One reading of the configuration, with what is built from it.
pub struct Rules {
    /// The file.
    pub config: Config,
    /// Its part that decides verdicts.
    pub settings: Settings,
    /// The policy for this machine.
    pub policy: Policy,
    textual: LazyPolicy,
}

impl Rules {
    fn load(home: &Home) -> Result<Arc<Self>, ConfigError> {
        let config = Config::load(home)?;
        let table = config.policy.clone();
        let textual = LazyPolicy::new(Box::new(move || Policy::textual(&table)));
        Ok(Arc::new(Self {
            policy: config.policy(home)?,
            settings: config.settings(),
            config,
            textual,
        }))
    }

    /// The policy for guests, which never looks at this machine's files.
    pub(super) fn guest_policy(&self) -> Option<&Policy> {
        self.textual.as_ref().ok()
    }
}

fn stamp(home: &Home) -> Option<Stamp> {
    home.config().metadata().ok().as_ref().map(files::stamp)
}

/// The latest reading.
pub(super) struct Current {
    stamp: Option<Stamp>,
    last_good: Arc<Rules>,
    error: Option<ConfigError>,
}

impl Current {
    pub fn load(home: &Home) -> Result<Self, ConfigError> {
        Ok(Self { stamp: stamp(home), last_good: Rules::load(home)?, error: None })
    }

    /// Reads the file again if it has changed, and says whether that gave new rules.
    pub fn refresh(&mut self, home: &Home) -> bool {
        let stamp = stamp(home);
        if std::mem::replace(&mut self.stamp, stamp) == stamp {
            return false;
        }
        self.error = Rules::load(home).map(|rules| self.last_good = rules).err();
        match self.error {
            // The error quotes the file, which the log must not.
            Some(_) => tracing::warn!(
                "the configuration cannot be used, so requests are refused; see `myclaw status`"
            ),
            None => tracing::info!("the configuration was read again"),
        }
        self.error.is_none()
    }

    pub fn last_good(&self) -> &Arc<Rules> {
        &self.last_good
    }

    pub fn error(&self) -> Option<&ConfigError> {
        self.error.as_ref()
    }
}
