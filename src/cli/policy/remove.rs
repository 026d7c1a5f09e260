//! `myclaw policy remove`: takes one rule out of `config.toml`, and leaves all else as it is.

use std::fs;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context as _, anyhow, ensure};

use super::edit::{RuleChange, config_text};
use super::list::{Kind, Rule, rules};
use crate::config::Config;
use crate::home::Home;
use crate::text::escape;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  myclaw policy remove acme status
  myclaw policy remove --tool 'mcp__notes__get_*'")]
pub(super) struct Args {
    /// The program and its subcommands, as `myclaw policy list` shows them
    #[arg(value_name = "WORD", required_unless_present = "tool")]
    words: Vec<String>,
    /// The name of a tool, in place of a program
    #[arg(long, value_name = "NAME", conflicts_with = "words")]
    tool: Option<String>,
}

/// A rule, and the file without it.
struct Removal {
    rule: Rule,
    rule_text: String,
    rest: String,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::from_env()?;
    let (kind, name) = match args.tool {
        Some(tool) => (Kind::Tool, tool),
        None => (Kind::Program, args.words.join(" ")),
    };
    let shown = removal(&home, kind, &name)?;
    let summary = match shown.rule.changes.as_slice() {
        [] => format!("remove the rule for {name}, which changes nothing"),
        changes => format!(
            "judge it by your other rules and the built-in ones. Until now, {}",
            changes.join("; ")
        ),
    };
    let (rule, refusal) = (&shown.rule_text, "no rule was removed");
    let change = RuleChange { command: "remove", name: &name, rule, summary, refusal };
    change.carry_out(&home, || {
        // The file may have been edited while the card was up.
        let now = removal(&home, kind, &name)?;
        ensure!(now.rule_text == *rule, "{refusal}: it has been edited since, so run this again");
        let path = home.config();
        replace(&path, &now.rest).with_context(|| format!("cannot write {}", path.display()))?;
        let mut out = io::stdout().lock();
        writeln!(out, "Removed from {}:\n", escape(&path.to_string_lossy()))?;
        Ok(rule.lines().try_for_each(|line| writeln!(out, "{}", escape(line)))?)
    })
}

/// Finds the first rule with this name, and checks that nothing else goes with its lines.
fn removal(home: &Home, kind: Kind, name: &str) -> anyhow::Result<Removal> {
    let mut expected = Config::load(home)?.own().clone();
    expected.policy(home)?;
    let is_named = |known: &String| known.split_whitespace().eq(name.split_whitespace());
    let rule = (rules(&expected.policy).into_iter())
        .find(|rule| rule.kind == kind && rule.names.iter().any(is_named))
        .with_context(|| {
            format!("you have no rule for the {} {name}: see `myclaw policy list`", kind.key())
        })?;
    match kind {
        Kind::Program => drop(expected.policy.program.remove(rule.index)),
        Kind::Tool => drop(expected.policy.tool.remove(rule.index)),
    }
    expected.policy(home).map_err(|error| anyhow!("without that rule, {}", error.cause))?;
    let text = config_text(home)?;
    let removal = lines_of_rules(&text, kind).into_iter().nth(rule.index).map(|lines| {
        let (before, after) = (&text[..lines.start], &text[lines.end..]);
        // The blank line that parted it from what came before goes with it.
        let shorter = ["\r\n", "\n"].iter().find_map(|end| before.strip_suffix(end));
        let before = shorter.filter(|text| text.ends_with('\n')).unwrap_or(before);
        Removal { rule, rule_text: text[lines].to_owned(), rest: format!("{before}{after}") }
    });
    removal.filter(|removal| Config::parse(&removal.rest) == Ok(expected)).with_context(|| {
        let path = home.config();
        format!("that rule has no lines to itself in {}: remove it by hand", path.display())
    })
}

/// The bytes of each rule of a kind, from its header to its last setting.
fn lines_of_rules(text: &str, kind: Kind) -> Vec<Range<usize>> {
    let body = text.strip_prefix('\u{feff}').unwrap_or(text);
    let (mut rules, mut is_in_rule) = (Vec::<Range<usize>>::new(), false);
    let mut end = text.len() - body.len();
    for line in body.split_inclusive('\n') {
        let (start, trimmed) = (end, line.trim());
        end += line.len();
        let header = trimmed.starts_with('[').then(|| trimmed.parse::<toml::Table>().ok());
        if let Some(header) = header.flatten() {
            let table = header.get("policy").and_then(|policy| policy.get(kind.key()));
            // `[[policy.program]]` starts a rule, and `[policy.program.options]` goes on with it.
            rules.extend(table.is_some_and(toml::Value::is_array).then_some(start..end));
            is_in_rule = table.is_some();
        }
        let is_setting = !trimmed.is_empty() && !trimmed.starts_with('#');
        if let Some(rule) = rules.last_mut().filter(|_| is_in_rule && is_setting) {
            rule.end = end;
        }
    }
    rules
}

/// Replaces a file's text in one step, and keeps its mode and any symlink to it.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let real = path.canonicalize()?;
    let mut draft = tempfile::NamedTempFile::new_in(real.parent().unwrap_or(&real))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(fs::metadata(&real)?.permissions())?;
    draft.as_file().sync_all()?;
    draft.persist(&real)?;
    Ok(())
}
