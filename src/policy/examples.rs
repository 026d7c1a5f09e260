//! Checks that a person's rule only adds, and any rule against its own examples.

use super::rule::{Examples, ProgramRule, ToolRule};
use super::{Context, Judgement, Policy, PolicyError, Verdict};
use crate::approval::Confinement;

/// Examples are assessed in a project that does not exist, so that no file can change the result.
fn context() -> Context {
    Context::new("/nonexistent/project", "/nonexistent/project")
}

/// Checks a person's rule for a program.
pub(super) fn check_program(policy: &Policy, rule: &ProgramRule) -> Result<(), PolicyError> {
    match rule.overreach(policy) {
        Some(why) => Err(fault(&rule.names, why)),
        None => check_program_examples(policy, rule, rule.is_addition()),
    }
}

/// Checks a person's rule for a tool.
pub(super) fn check_tool(policy: &Policy, rule: &ToolRule) -> Result<(), PolicyError> {
    match rule.names.iter().find_map(|name| Some((name, ToolRule::built_in_match(name)?))) {
        Some((name, known)) => Err(PolicyError::Rule {
            rule: name.clone(),
            fault: format!(
                "matches {known}, which myclaw judges itself: leave that name out. \
                 `policy.never` can refuse such calls, and a rule for a program can describe a \
                 command (see `myclaw policy add --help`)"
            ),
        }),
        None => check_tool_examples(policy, rule),
    }
}

/// An addition to a built-in rule needs no example, and the built-in rule may ask more of one.
fn check_program_examples(
    policy: &Policy,
    rule: &ProgramRule,
    is_addition: bool,
) -> Result<(), PolicyError> {
    let is_sound = |name: &String| !name.trim().is_empty() && !name.contains(['/', '*']);
    if !rule.names.iter().all(is_sound) {
        return Err(fault(&rule.names, "must match bare names of programs, with no / or *".into()));
    }
    if rule.class.as_ref().is_some_and(|class| class.is_empty() || class.contains([':', '*'])) {
        return Err(fault(&rule.names, "needs a `class` that is a plain word".into()));
    }
    if is_addition && !rule.names.is_empty() && rule.examples == Examples::default() {
        return Ok(());
    }
    let assess =
        |command: &String| policy.analyse_command(command, &context()).weigh(Confinement::Off);
    check(&rule.names, &rule.examples, is_addition, assess)?;
    let programs = rule.names.iter().filter_map(|name| name.split_whitespace().next());
    let programs: Vec<_> = programs.flat_map(|word| word.split('|')).collect();
    let Examples { pass, batch, card } = &rule.examples;
    // The rules for `python -m` go by a name that no command spells.
    let uses_it = |example: &String| {
        programs.iter().any(|program| example.contains(program.trim_end_matches("-m")))
    };
    match pass.iter().chain(batch).chain(card).any(uses_it) {
        true => Ok(()),
        false => {
            Err(fault(&rule.names, "is used by none of its examples: add one that does".into()))
        }
    }
}

fn check_tool_examples(policy: &Policy, rule: &ToolRule) -> Result<(), PolicyError> {
    let name = rule.names.first().map(|name| name.replace(['*', '?'], "x")).unwrap_or_default();
    check(&rule.names, &rule.examples, false, |input| {
        policy.analyse_tool(&name, input, &context()).weigh(Confinement::Off)
    })
}

fn check<T: std::fmt::Display>(
    names: &[String],
    examples: &Examples<T>,
    may_be_stricter: bool,
    assess: impl Fn(&T) -> Judgement,
) -> Result<(), PolicyError> {
    let groups = [("pass", &examples.pass), ("batch", &examples.batch), ("card", &examples.card)];
    if names.is_empty() {
        return Err(fault(names, "matches nothing: list a name under `match`".into()));
    }
    if groups.iter().all(|(_, examples)| examples.is_empty()) {
        let advice = "has no example: add one to examples.pass, examples.batch or examples.card";
        return Err(fault(names, advice.into()));
    }
    for (expected, &(_, examples)) in groups.iter().enumerate() {
        for example in examples {
            let judgement = assess(example);
            let found = match judgement.verdict {
                Verdict::Pass => 0,
                _ if judgement.batchable => 1,
                _ => 2,
            };
            if found < expected || found > expected && !may_be_stricter {
                let (expected, found, why) = (groups[expected].0, groups[found].0, judgement.why());
                return Err(fault(
                    names,
                    format!(
                        "has `{example}` under examples.{expected}, but it belongs under \
                         examples.{found} ({why}): correct the rule or the example"
                    ),
                ));
            }
        }
    }
    Ok(())
}

fn fault(names: &[String], fault: String) -> PolicyError {
    PolicyError::Rule { rule: names.first().cloned().unwrap_or_default(), fault }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::program::built_in_rules;
    use crate::policy::{Places, PolicyConfig};

    #[test]
    fn every_built_in_rule_loads_and_bears_out_its_examples() {
        let places = Places { home: "/nonexistent/home".into(), ..Places::default() };
        let policy = Policy::new(&PolicyConfig::default(), places).unwrap();
        let mut faults: Vec<_> = built_in_rules()
            .filter_map(|rule| match rule {
                Ok(rule) => check_program_examples(&policy, &rule, false)
                    .err()
                    .map(|fault| fault.to_string()),
                Err(error) => Some(error.to_string()),
            })
            .collect();
        let tools = crate::policy::tool::built_in_tools("mcp__");
        assert!(!tools.is_empty());
        faults.extend(
            tools
                .iter()
                .filter_map(|rule| Some(check_tool_examples(&policy, rule).err()?.to_string())),
        );
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}
