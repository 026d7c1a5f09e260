//! `myclaw policy list`: the person's own rules and lists, and what each changes.

use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;

use crate::config::Config;
use crate::home::Home;
use crate::policy::{PolicyConfig, ProgramRule, ToolRule};
use crate::text::{escape, output};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Program,
    Tool,
}

/// One of the person's rules.
#[derive(Serialize)]
pub(super) struct Rule {
    pub kind: Kind,
    /// Its place among the rules of its kind.
    #[serde(skip)]
    pub index: usize,
    #[serde(rename = "match")]
    pub names: Vec<String>,
    pub changes: Vec<String>,
}

impl Kind {
    /// Whether a rule for `name` is an exception to one for `wider`. Rules for a program that
    /// myclaw knows all count.
    fn narrows(self, name: &str, wider: &str) -> bool {
        match self {
            Self::Program => {
                name.starts_with(&format!("{wider} ")) && !ProgramRule::is_built_in(wider)
            }
            Self::Tool => ToolRule::narrows(name, wider),
        }
    }

    /// The key of such rules in the `[policy]` table.
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Program => "program",
            Self::Tool => "tool",
        }
    }
}

/// The rules for programs and then those for tools, each in the file's order.
pub(super) fn rules(config: &PolicyConfig) -> Vec<Rule> {
    let programs = config.program.iter().enumerate().map(|(index, rule)| Rule {
        kind: Kind::Program,
        index,
        names: rule.names.clone(),
        changes: rule.changes(),
    });
    let tools = config.tool.iter().enumerate().map(|(index, rule)| Rule {
        kind: Kind::Tool,
        index,
        names: rule.names.clone(),
        changes: rule.changes(),
    });
    let mut all: Vec<_> = programs.chain(tools).collect();
    let names: Vec<_> = all
        .iter()
        .flat_map(|rule| rule.names.iter().map(|name| (rule.kind, name.clone())))
        .collect();
    for rule in &mut all {
        let comes_first = |(kind, name): &&(Kind, String)| {
            *kind == rule.kind && rule.names.iter().any(|own| kind.narrows(name, own))
        };
        let exceptions = Vec::from_iter(names.iter().filter(comes_first));
        rule.changes
            .extend(exceptions.iter().map(|(_, name)| format!("{name} keeps its own rule")));
    }
    all
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    let config = Config::load(&home)?;
    // A rule that is refused changes nothing, so it must not be listed as if it did.
    config.policy(&home)?;
    let (rules, PolicyConfig { never, forbidden_paths, .. }) =
        (rules(&config.policy), &config.policy);
    if args.json {
        output::json(&serde_json::json!({
            "rules": rules, "never": never, "forbidden_paths": forbidden_paths,
        }))?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut out = io::stdout().lock();
    if rules.is_empty() {
        writeln!(out, "You have no rules of your own. `myclaw policy add` adds one.")?;
    }
    let theirs = config.administrators_policy();
    let whose = |index, theirs| if index < theirs { " (your administrator's)" } else { "" };
    for Rule { kind, index, names, changes, .. } in &rules {
        let whose = match kind {
            Kind::Program => whose(*index, theirs.program.len()),
            Kind::Tool => whose(*index, theirs.tool.len()),
        };
        writeln!(out, "{} {}{whose}", kind.key(), escape(&names.join(", ")))?;
        changes.iter().try_for_each(|change| writeln!(out, "  {}", escape(change)))?;
        if changes.is_empty() {
            writeln!(out, "  changes nothing: a rule only adds to the built-in ones")?;
        }
    }
    for (list, entries, theirs) in [
        ("never", never, theirs.never.len()),
        ("forbidden", forbidden_paths, theirs.forbidden_paths.len()),
    ] {
        for (index, entry) in entries.iter().enumerate() {
            writeln!(out, "{list} {}{}", escape(entry), whose(index, theirs))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
