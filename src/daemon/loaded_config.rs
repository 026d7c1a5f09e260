//! The configuration in force. A change to the file counts from the next call.

use std::sync::{Arc, LazyLock};

use crate::approval::Settings;
use crate::config::{Config, ConfigError, ConfigFile, FileState};
use crate::home::Home;
use crate::policy::{Policy, PolicyError};

type LazyPolicy =
    LazyLock<Result<Policy, PolicyError>, Box<dyn FnOnce() -> Result<Policy, PolicyError> + Send>>;

/// One reading of the configuration, with what is built from it.
pub(super) struct LoadedConfig {
    /// The file.
    pub file: Config,
    /// Its part that decides verdicts.
    pub settings: Settings,
    /// The policy for this machine.
    pub policy: Policy,
    textual: LazyPolicy,
}

impl LoadedConfig {
    fn new(home: &Home, config: Config) -> Result<Arc<Self>, ConfigError> {
        let table = config.policy.clone();
        let textual = LazyPolicy::new(Box::new(move || Policy::textual(&table)));
        Ok(Arc::new(Self {
            policy: config.policy(home)?,
            settings: config.settings(),
            file: config,
            textual,
        }))
    }

    /// The policy for guests, which never looks at this machine's files.
    pub(super) fn guest_policy(&self) -> Option<&Policy> {
        self.textual.as_ref().ok()
    }
}

/// The latest reading.
pub(super) struct Current {
    file: ConfigFile,
    is_being_saved: bool,
    last_good: Arc<LoadedConfig>,
    error: Option<ConfigError>,
}

impl Current {
    pub(super) fn load(home: &Home) -> Result<Self, ConfigError> {
        let (file, config) = ConfigFile::open(home)?;
        Ok(Self {
            file,
            is_being_saved: false,
            last_good: LoadedConfig::new(home, config)?,
            error: None,
        })
    }

    /// Leaves word of this reading for the hooks.
    pub(super) fn remember(&mut self) {
        self.file.remember();
    }

    /// Whether the latest look at the file may have fallen into the middle of a save.
    pub(super) fn is_being_saved(&self) -> bool {
        self.is_being_saved
    }

    /// The rules in force, and the fault in the file if it has one.
    pub(super) fn seen(&self) -> (Arc<LoadedConfig>, Option<ConfigError>) {
        (self.last_good.clone(), self.error.clone())
    }

    /// Reads the file again if it has changed, and says whether that gave new rules.
    pub(super) fn refresh(&mut self, home: &Home) -> bool {
        let state = self.file.look();
        self.is_being_saved = matches!(state, FileState::BeingSaved);
        let FileState::Changed(config) = state else { return false };
        self.remember();
        let config = config.and_then(|config| LoadedConfig::new(home, config));
        self.error = config.map(|config| self.last_good = config).err();
        match self.error {
            // The error quotes the file, which the log must not.
            Some(_) => tracing::warn!(
                "the configuration cannot be used, so requests are refused; see `myclaw status`"
            ),
            None => tracing::info!("the configuration was read again"),
        }
        self.error.is_none()
    }

    pub(super) fn last_good(&self) -> &Arc<LoadedConfig> {
        &self.last_good
    }
}
