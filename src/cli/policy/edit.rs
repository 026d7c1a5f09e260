//! What `add` and `remove` share: the card that each needs, and the text of `config.toml`.

use std::fs;
use std::io;
use std::process::ExitCode;

use anyhow::{Context as _, ensure};
use serde_json::{Map, Value};

use crate::approval::{Outcome, Reversibility, Risk, Via};
use crate::channel::terminal::{self, Attended};
use crate::client::{self, Asking};
use crate::home::{Home, own_sender};
use crate::platform::signals;
use crate::protocol::{ApprovalRequest, FinishParams};
use crate::text::output;

/// A change to the person's rules, as its card shows it.
pub(super) struct RuleChange<'a> {
    /// `add` or `remove`.
    pub command: &'static str,
    /// The program or tool that the rule is for.
    pub name: &'a str,
    /// The rule, as TOML.
    pub rule: &'a str,
    pub summary: String,
    /// What to say if it is not approved.
    pub refusal: &'static str,
}

impl RuleChange<'_> {
    /// Shows the card, and calls `write` only once a person has approved it.
    pub(super) fn carry_out(
        &self,
        home: &Home,
        write: impl FnOnce() -> anyhow::Result<()>,
    ) -> anyhow::Result<ExitCode> {
        let mut asking = Asking::send(home, self.request())?;
        let approval = match terminal::attend(home, &mut asking)? {
            Attended::Verdict(approval) => approval,
            Attended::Interrupted { signal, .. } => return Ok(signals::exit_code(signal).into()),
        };
        if !approval.granted {
            output::complain(format!("{}: {}", self.refusal, approval.describe()));
            return Ok(client::exit_code(&approval).into());
        }
        ensure!(approval.via == Via::Explicit, "{}: only a person can approve that", self.refusal);
        let written = write();
        let outcome = if written.is_ok() { Outcome::Ok } else { Outcome::Failed };
        let reported = asking.into_client().call(&FinishParams::new(approval.request_id, outcome));
        written?;
        reported?;
        Ok(ExitCode::SUCCESS)
    }

    fn request(&self) -> ApprovalRequest {
        let Self { command, name, rule, summary, .. } = self;
        // The card shows each of the rule's settings on a line.
        let tables = toml::from_str::<Value>(rule).unwrap_or_default();
        let mut kinds = tables["policy"].as_object().into_iter().flat_map(Map::values);
        let settings = kinds.find_map(|rules| rules[0].as_object().cloned());
        ApprovalRequest {
            args: settings
                .unwrap_or_else(|| Map::from_iter([("rule".to_owned(), Value::from(*rule))])),
            no_batch: Some("a change to your rules lasts until you change them again".to_owned()),
            ..ApprovalRequest::new(
                own_sender(),
                format!("policy {command}"),
                format!("policy_{command}:{}", name.replace(' ', "_")).as_str().into(),
                summary.clone(),
                Reversibility::Irreversible,
                Risk::High,
            )
        }
    }
}

/// The text of `config.toml`, which is empty if there is no such file.
pub(super) fn config_text(home: &Home) -> anyhow::Result<String> {
    match fs::read_to_string(home.config()) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        other => other.with_context(|| format!("cannot read {}", home.config().display())),
    }
}
