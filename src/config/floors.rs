//! The administrator's file, which sets floors under every person's own.
//!
//! A key that it leaves out is the person's to choose. One that it sets holds unless the person's
//! value is stricter, and holds exactly where neither value is the stricter one.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer};
use wildmatch::WildMatch;

use super::{Batch, Config, LedgerConfig, Pause, Span, Timeout, Tutor, telegram, undo};
use crate::approval::{Millis, Settings};
use crate::policy::{PolicyConfig, ProgramRule, ToolRule};

/// Where it is. Nothing that a person sets can change that.
pub const FLOORS_FILE: &str = "/etc/myclaw/config.toml";

/// The whole file.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Floors {
    pause: Pause,
    batch: Batch,
    tutor: Tutor,
    timeout: Timeout,
    policy: Policy,
    undo: Undo,
    ledger: LedgerConfig,
    ship: Ship,
    confine: Confine,
    telegram: Telegram,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Policy {
    forbidden_paths: Vec<String>,
    never: Vec<String>,
    program: Vec<ProgramRule>,
    tool: Vec<ToolRule>,
    /// Whether a person's rules can grant anything.
    personal_rules: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Undo {
    max_total: Option<Size>,
    max_action: Option<Size>,
    keep: Option<Span>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
struct Size(#[serde(deserialize_with = "undo::size")] u64);

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Ship {
    url: Option<String>,
    details: Option<bool>,
}

/// Without the URL, which can hold a password.
impl fmt::Debug for Ship {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ship").field("details", &self.details).finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Confine {
    enabled: bool,
    /// The most that a person can pass.
    pass_env: Option<Vec<String>>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Telegram {
    #[serde(deserialize_with = "some_api_url")]
    api_url: Option<String>,
    #[serde(deserialize_with = "telegram::proxy")]
    proxy: Option<url::Url>,
    #[serde(deserialize_with = "telegram::ca_file")]
    ca_file: Option<PathBuf>,
    send_diffs: Option<bool>,
}

fn some_api_url<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    telegram::api_url(from).map(Some)
}

/// What the floors have done to a configuration.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Applied {
    pub floors: Floors,
    /// The person's file by itself.
    pub own: Config,
    /// The person's keys and rules that do not hold as they are written.
    pub overruled: Vec<String>,
}

/// The keys that a floor has changed, of those that the person chose.
#[derive(Default)]
struct Overruled(Vec<String>);

impl Overruled {
    fn set<T: PartialEq>(&mut self, key: &str, own: &mut T, default: &T, holds: Option<T>) {
        let Some(holds) = holds.filter(|holds| holds != own) else { return };
        if own != default {
            self.0.push(key.to_owned());
        }
        *own = holds;
    }

    fn span(
        &mut self,
        key: &str,
        (own, default): (&mut Option<Span>, Millis),
        floor: Option<Span>,
        stricter: fn(Millis, Millis) -> Millis,
    ) {
        let chosen = own.map_or(default, |span| span.0);
        let holds = floor.map(|floor| Some(Span(stricter(chosen, floor.0))));
        self.set(key, own, &None, holds);
    }
}

impl Floors {
    /// The floors in `text`, or what is wrong with them.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let floors: Self = toml::from_str(text).map_err(|cause| cause.to_string())?;
        floors.clone().apply(Config::default()).check_spans()?;
        Ok(floors)
    }

    /// Whether nobody here may turn confinement off.
    pub(super) fn requires_confinement(&self) -> bool {
        self.confine.enabled
    }

    /// The administrator's lists and rules by themselves.
    pub(super) fn policy(&self) -> PolicyConfig {
        let Policy { forbidden_paths, never, program, tool, .. } = self.policy.clone();
        PolicyConfig { forbidden_paths, never, program, tool, is_checked: false }
    }

    /// What holds for a person whose own file is `own`.
    pub(super) fn apply(self, own: Config) -> Config {
        let (mut config, mut overruled) = (own.clone(), Overruled::default());
        self.limit_times(&mut config, &mut overruled);
        self.limit_tables(&mut config, &mut overruled);
        config.policy = self.add_policy(own.policy.clone(), &mut overruled);
        config.applied = Some(Box::new(Applied { floors: self, own, overruled: overruled.0 }));
        config
    }

    fn limit_times(&self, config: &mut Config, overruled: &mut Overruled) {
        let (default, chosen) = (Settings::default(), config.settings());
        let Config { pause, batch, tutor, timeout, .. } = config;
        for (key, own, floor) in [
            ("pause.normal", (&mut pause.normal, chosen.pause), self.pause.normal),
            ("pause.tutor", (&mut pause.tutor, chosen.tutor_pause), self.pause.tutor),
        ] {
            overruled.span(key, own, floor, Ord::max);
        }
        let windows = [self.batch.window, self.batch.longest].into_iter().flatten();
        for (key, own, floor) in [
            (
                "batch.window",
                (&mut batch.window, chosen.batch_window),
                windows.min_by_key(|it| it.0),
            ),
            ("batch.longest", (&mut batch.longest, chosen.batch_longest), self.batch.longest),
            ("batch.allow", (&mut batch.allow, chosen.allowance), self.batch.allow),
            ("tutor.mute", (&mut tutor.mute, chosen.tutor_mute), self.tutor.mute),
            ("timeout.cli", (&mut timeout.cli, chosen.timeout_cli), self.timeout.cli),
            (
                "timeout.telegram",
                (&mut timeout.telegram, chosen.timeout_telegram),
                self.timeout.telegram,
            ),
            ("timeout.voice", (&mut timeout.voice, chosen.timeout_voice), self.timeout.voice),
        ] {
            overruled.span(key, own, floor, Ord::min);
        }
        let after = tutor.after.map_or(default.tutor_after, u32::from);
        let after = self.tutor.after.map(|most| NonZeroU32::new(after.min(most.into())));
        overruled.set("tutor.after", &mut tutor.after, &None, after);
    }

    fn limit_tables(&self, config: &mut Config, overruled: &mut Overruled) {
        let default = Config::default();
        macro_rules! set {
            ($table:ident.$key:ident, $holds:expr) => {
                let (key, holds) = (concat!(stringify!($table), ".", stringify!($key)), $holds);
                overruled.set(key, &mut config.$table.$key, &default.$table.$key, holds)
            };
        }
        let Self { undo, ledger, ship, confine, telegram, .. } = self.clone();
        set!(undo.max_total, undo.max_total.map(|least| config.undo.max_total.max(least.0)));
        set!(undo.max_action, undo.max_action.map(|least| config.undo.max_action.max(least.0)));
        set!(undo.keep, undo.keep.map(|least| config.undo.keep.max(least.0)));
        set!(confine.enabled, confine.enabled.then_some(true));
        set!(
            confine.pass_env,
            confine.pass_env.map(|most| within(&config.confine.pass_env, &most))
        );
        set!(telegram.send_diffs, telegram.send_diffs.filter(|may_send| !may_send));
        set!(telegram.api_url, telegram.api_url);
        set!(telegram.proxy, telegram.proxy.map(Some));
        set!(telegram.ca_file, telegram.ca_file.map(Some));
        set!(ledger.keep_details, ledger.keep_details.map(Some));
        set!(ship.url, ship.url.map(Some));
        set!(ship.details, ship.details);
    }

    /// The administrator's lists and rules, and after them what stands of the person's.
    fn add_policy(&self, own: PolicyConfig, overruled: &mut Overruled) -> PolicyConfig {
        let (mut all, may_grant) = (self.policy(), self.policy.personal_rules != Some(false));
        all.never.extend(own.never);
        all.forbidden_paths.extend(own.forbidden_paths);
        let mut overrule =
            |names: &[String]| overruled.0.push(format!("rule for {}", names.join(", ")));
        for rule in own.program {
            let is_shared = self.policy.program.iter().any(|theirs| theirs.shares_program(&rule));
            let kept = match may_grant && !is_shared {
                true => Some(rule.clone()),
                // A description would take the place of the administrator's.
                false => rule.without_grants().filter(|kept| !is_shared || kept.is_addition()),
            };
            if kept.as_ref() != Some(&rule) {
                overrule(&rule.names);
            }
            all.program.extend(kept);
        }
        for rule in own.tool {
            let is_shared = self.policy.tool.iter().any(|theirs| theirs.shares_tool(&rule));
            match !is_shared && (may_grant || rule.grants_nothing()) {
                true => all.tool.push(rule),
                false => overrule(&rule.names),
            }
        }
        all.is_checked = true;
        all
    }
}

/// Those of the patterns `own` that match nothing but what one of `most` does.
fn within(own: &[String], most: &[String]) -> Vec<String> {
    let covers = |wide: &String, own: &String| {
        // As text, a `*` would pass for the one character that a `?` stands for.
        wide == own
            || !(wide.contains('?') && own.contains('*')) && WildMatch::new(wide).matches(own)
    };
    own.iter().filter(|own| most.iter().any(|wide| covers(wide, own))).cloned().collect()
}

#[cfg(test)]
mod tests;
