//! `config.toml`. The file is optional, and an unknown key is an error.

mod file;
mod floors;
mod ledger;
mod ship;
mod telegram;
mod undo;
mod voice;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, de};

pub use file::{ConfigFile, FileState, SAVE_CHECK, SAVE_WAIT_MAX};
pub use floors::FLOORS_FILE;
pub use ledger::LedgerConfig;
pub use ship::ShipConfig;
pub use telegram::TelegramConfig;
pub use voice::{CommandLine, Keyword, VoiceConfig};
use wildmatch::WildMatch;

use crate::approval::{Channel, Host, Millis, Settings};
use crate::home::{Home, HomeError, user_home};
use crate::policy::{AgentPlaces, Places, Policy, PolicyConfig};
use crate::undo::UndoConfig;

const SPAN_MAX: Millis = Millis::days(3650);
const SOCKET_VARIABLE: &str = "MYCLAW_SOCKET";

/// A configuration file that cannot be used.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{} cannot be used: {}\n{}", path.display(), crate::text::mask(cause.trim_end()), self.next_step())]
pub struct ConfigError {
    /// The file, or the name of a variable that goes against one.
    pub path: PathBuf,
    /// What is wrong with it.
    pub cause: String,
}

impl ConfigError {
    fn next_step(&self) -> &'static str {
        match self.path.to_str() {
            Some(FLOORS_FILE) => {
                "Your administrator has to correct that file. Until then, nothing is granted."
            }
            Some(SOCKET_VARIABLE) => "To go on, unset MYCLAW_SOCKET.",
            _ => "Correct the file, or remove it to get the defaults.",
        }
    }
}

/// Reads a length of time such as `"3s"` or `"1h 30m"`, in any letter case.
pub fn span<'de, D: Deserializer<'de>>(from: D) -> Result<Millis, D::Error> {
    const FORM: &str =
        r#"write a length of time in quotes and with its unit, such as "3s", "10m" or "30d""#;
    let text = String::deserialize(from).map_err(|_| de::Error::custom(FORM))?;
    parse_span(&text).map_err(de::Error::custom)
}

/// Parses a length of time such as `3s` or `1h 30m`, in any letter case.
pub(crate) fn parse_span(text: &str) -> Result<Millis, String> {
    match humantime::parse_duration(&text.trim().to_lowercase()).map(Millis::from) {
        Ok(span) if span > SPAN_MAX => Err(format!("{text:?} is more than ten years")),
        Ok(span) => Ok(span),
        Err(_) => Err(format!("{text:?} is not a length of time, such as 45s, 30m or 2h")),
    }
}

/// The places that the policy has to know, as this process sees them.
pub fn places(home: &Home) -> Result<Places, HomeError> {
    let mut own = vec![home.config_dir().to_owned(), home.state_dir().to_owned()];
    own.dedup();
    own.extend(std::env::current_exe());
    let (state, agent) = (home.state_dir().to_owned(), AgentPlaces::from_env());
    Ok(Places { home: user_home()?, state, own, agent })
}

/// A length of time in the file.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
struct Span(#[serde(deserialize_with = "span")] Millis);

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pause {
    normal: Option<Span>,
    tutor: Option<Span>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Batch {
    window: Option<Span>,
    longest: Option<Span>,
    allow: Option<Span>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Tutor {
    after: Option<std::num::NonZeroU32>,
    mute: Option<Span>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Timeout {
    cli: Option<Span>,
    telegram: Option<Span>,
    voice: Option<Span>,
}

/// The `[confine]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConfineConfig {
    /// Whether the kernel holds commands to their reach.
    pub enabled: bool,
    /// Variables that confined commands get although they look like secrets. `*` is a wildcard.
    pub pass_env: Vec<String>,
}

impl ConfineConfig {
    /// `agent`, with what `pass_env` names no longer among its secrets.
    pub(crate) fn passing(&self, mut agent: AgentPlaces) -> AgentPlaces {
        let patterns: Vec<_> = self.pass_env.iter().map(|name| WildMatch::new(name)).collect();
        agent.secrets.retain(|name| !patterns.iter().any(|passed| passed.matches(name)));
        agent
    }
}

impl Default for ConfineConfig {
    fn default() -> Self {
        Self { enabled: true, pass_env: Vec::new() }
    }
}

/// An agent that reaches only a socket of its own.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Guest {
    /// What its senders are prefixed with.
    pub name: String,
    /// Where its socket is made.
    pub socket: PathBuf,
}

/// The whole file.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pause: Pause,
    batch: Batch,
    tutor: Tutor,
    timeout: Timeout,
    /// `[policy]`.
    pub policy: PolicyConfig,
    /// `[undo]`.
    #[serde(with = "undo::Table")]
    pub undo: UndoConfig,
    /// `[ledger]`.
    pub ledger: LedgerConfig,
    /// `[ship]`.
    pub ship: ShipConfig,
    /// `[confine]`.
    pub confine: ConfineConfig,
    /// `[telegram]`.
    pub telegram: TelegramConfig,
    /// `[voice]`.
    pub voice: VoiceConfig,
    /// Each `[[guest]]`.
    #[serde(rename = "guest")]
    pub guests: Vec<Guest>,
    /// There if the machine has an administrator's file. The other fields then hold what is in force.
    #[serde(skip)]
    applied: Option<Box<floors::Applied>>,
}

impl Config {
    /// The configuration of `home`, or the defaults if it has no file, under the administrator's
    /// floors. If a file is being saved, this waits for that to end.
    pub fn load(home: &Home) -> Result<Self, ConfigError> {
        let (mut file, config) = ConfigFile::open(home)?;
        file.remember();
        // Through another socket the agent would count as a guest, and run unconfined.
        let socket = std::env::var_os(SOCKET_VARIABLE).filter(|path| !path.is_empty());
        if config.requires_confinement() && socket.is_some_and(|path| path != home.agent_socket()) {
            let cause =
                "your administrator requires confinement, which a guest does not get".into();
            return Err(ConfigError { path: SOCKET_VARIABLE.into(), cause });
        }
        Ok(config)
    }

    /// The person's own file, with no floor under it.
    pub(crate) fn own(&self) -> &Self {
        self.applied.as_ref().map_or(self, |applied| &applied.own)
    }

    /// The person's keys and rules that the administrator's file overrules, if there is that file.
    pub(crate) fn overruled(&self) -> Option<&[String]> {
        self.applied.as_ref().map(|applied| &applied.overruled[..])
    }

    /// The administrator's lists and rules, with which [`policy`](field@Self::policy) begins.
    pub(crate) fn administrators_policy(&self) -> PolicyConfig {
        self.applied.as_ref().map(|applied| applied.floors.policy()).unwrap_or_default()
    }

    /// What would hold if the person's file were `own`.
    pub(crate) fn with_own(&self, own: Self) -> Self {
        match &self.applied {
            Some(applied) => applied.floors.clone().apply(own),
            None => own,
        }
    }

    /// Whether the administrator lets nobody turn confinement off.
    fn requires_confinement(&self) -> bool {
        self.applied.as_ref().is_some_and(|applied| applied.floors.requires_confinement())
    }

    /// The configuration in a file that has to exist.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        file::parse(path, &file::read(path).0, Self::parse)
    }

    /// The configuration in `text`, or what is wrong with it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let config: Self = toml::from_str(text).map_err(|cause| cause.to_string())?;
        config.check_spans()?;
        config.check_guests()?;
        Ok(config)
    }

    /// The policy that this configuration gives in `home`.
    pub fn policy(&self, home: &Home) -> Result<Policy, ConfigError> {
        let error = |cause: String| ConfigError { path: home.config(), cause };
        let mut places = places(home).map_err(|cause| error(cause.to_string()))?;
        places.agent = self.confine.passing(places.agent);
        // Each file is checked by itself, so that a fault is laid at the right door.
        if let Some(applied) = &self.applied {
            Policy::new(&applied.floors.policy(), places.clone()).map_err(|cause| ConfigError {
                path: FLOORS_FILE.into(),
                cause: cause.to_string(),
            })?;
            applied.own.policy(home)?;
        }
        Policy::new(&self.policy, places).map_err(|cause| error(cause.to_string()))
    }

    /// The part that decides verdicts.
    pub fn settings(&self) -> Settings {
        let default = Settings::default();
        let or = |given: Option<Span>, default| given.map_or(default, |span| span.0);
        let batch_longest = or(self.batch.longest, default.batch_longest);
        Settings {
            pause: or(self.pause.normal, default.pause),
            tutor_pause: or(self.pause.tutor, default.tutor_pause),
            batch_window: or(self.batch.window, default.batch_window.min(batch_longest)),
            batch_longest,
            tutor_after: self.tutor.after.map_or(default.tutor_after, Into::into),
            tutor_mute: or(self.tutor.mute, default.tutor_mute),
            timeout_cli: or(self.timeout.cli, default.timeout_cli),
            timeout_telegram: or(self.timeout.telegram, default.timeout_telegram),
            timeout_voice: or(self.timeout.voice, default.timeout_voice),
            forbidden_paths: self.policy.forbidden_paths.clone(),
            never: self.policy.never.clone(),
            allowance: or(self.batch.allow, default.allowance),
        }
    }

    fn check_spans(&self) -> Result<(), String> {
        let settings = self.settings();
        let must_last = [
            ("batch.allow", settings.allowance),
            ("batch.longest", settings.batch_longest),
            ("batch.window", settings.batch_window),
            ("timeout.cli", settings.timeout_cli),
            ("timeout.telegram", settings.timeout_telegram),
            ("timeout.voice", settings.timeout_voice),
        ];
        if let Some((key, _)) = must_last.iter().find(|(_, span)| *span == Millis(0)) {
            return Err(format!("{key} must be longer than zero"));
        }
        let Settings { batch_window, batch_longest, .. } = settings;
        if batch_window > batch_longest {
            return Err(format!(
                "batch.window ({batch_window}) is longer than batch.longest ({batch_longest})"
            ));
        }
        Ok(())
    }

    fn check_guests(&self) -> Result<(), String> {
        for (index, Guest { name, socket }) in self.guests.iter().enumerate() {
            let is_word = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            if !(1..=32).contains(&name.len()) || !name.chars().all(is_word) {
                return Err(format!(
                    "the guest name {name:?} must be 1 to 32 letters, digits, '-', '_' or '.'"
                ));
            }
            // A guest's senders begin with its name, and must not pass for anybody else's.
            if [Channel::WORDS, Host::WORDS, &["mcp", "python"]]
                .concat()
                .contains(&&*name.to_lowercase())
            {
                return Err(format!(
                    "the guest name {name:?} is how other senders begin: choose another"
                ));
            }
            if !socket.is_absolute() && !socket.starts_with("~") {
                return Err(format!("the socket of guest {name:?} must be an absolute path"));
            }
            if self.guests[..index]
                .iter()
                .any(|other| other.name == *name || other.socket == *socket)
            {
                return Err(format!("guest {name:?} has the name or the socket of another guest"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let expected = Settings {
            pause: Millis(1500),
            batch_window: Millis::minutes(20),
            ..Settings::default()
        };
        for text in [
            "[pause]\nnormal = \"1500ms\"\n[batch]\nwindow = \"20m\"\n",
            "\u{feff}[pause]\r\n\r\nnormal = '1.5 S'\r\n[batch]\r\nwindow = \"20M\"",
            "pause.normal = \"1s 500ms\"\nbatch.window = \" 20 Minutes \"",
        ] {
            assert_eq!(Config::parse(text).unwrap().settings(), expected, "{text:?}");
        }
    }

    #[test]
    fn an_error_names_its_cause() {
        for (text, cause) in [
            ("[pause]\nnromal = \"3s\"", "nromal"),
            ("[puase]", "puase"),
            ("[pause]\nnormal = 3", "with its unit"),
            ("[pause]\nnormal = \"soon\"", "\"soon\" is not a length of time"),
            ("[batch]\nwindow = \"2h\"", "batch.window (2 h) is longer than batch.longest (1 h)"),
            ("[timeout]\ncli = \"0s\"", "timeout.cli must be longer than zero"),
            ("[tutor]\nafter = 0", "nonzero"),
            ("[[guest]]\nname = \"CLI\"\nsocket = \"/a\"", "how other senders begin"),
            ("[[guest]]\nname = \"a:b\"\nsocket = \"/a\"", "letters, digits"),
        ] {
            let message = Config::parse(text).unwrap_err();
            assert!(message.contains(cause), "{text:?} gave {message}");
        }
    }
}
