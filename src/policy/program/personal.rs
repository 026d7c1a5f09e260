//! A person's rules for programs, which only add to the built-in ones.
//!
//! Where myclaw knows a program, the built-in rule judges it, and the person's is an *addition*: it
//! can raise the effect and allow more while confined. Where it does not, the person's rule
//! *describes* the program, and the guards that hold for any unknown program still apply.

use std::path::Path;

use super::subcommand::Subcommand;
use super::{CommandLine, Run, options, table};
use crate::policy::Policy;
use crate::policy::extra_reach::add_new;
use crate::policy::resolve::expand_home;
use crate::policy::rule::{Allow, Effect, Options, ProgramRule};
use crate::policy::shell::{Arg, Shell};

impl Shell<'_, '_> {
    /// Applies, to a program that a person's rule describes, the guards of an unknown program.
    pub(super) fn guard_described(&mut self, name: &str, run: &mut Run<'_>, call: &CommandLine) {
        let args = &call.args[1..];
        self.record_names(name, args);
        self.check_mentions(args.iter(), call.cwd, Effect::Unknown);
        if Subcommand::of(args).destroys {
            (run.effect, run.cause) = (Effect::Destroy, None);
        }
    }

    /// Records what a person's rules add to a run that has been judged already, so that they can
    /// take nothing away from it.
    pub(super) fn apply_additions(&mut self, run: &mut Run<'_>, words: &[String], args: &[Arg]) {
        let judged = run.effect;
        for rule in table::personal(self.analysis.policy, &super::borrowed(words)) {
            // A program that can run anything gains nothing from being kept apart from other code.
            self.allow_personal(&rule.allow, run.rule.effect == Effect::Unknown);
        }
        for rule in table::additions(self.analysis.policy, &super::borrowed(words)) {
            if rule.effect > run.effect {
                (run.effect, run.cause) = (rule.effect, None);
            }
            let raising = ProgramRule { options: rule.options.raising(), ..rule.clone() };
            for option in options::parse(&[&raising], args, false).options {
                self.apply_option(run, &option);
            }
        }
        if run.effect > judged {
            // Whether it leaves its confinement is for the built-in rule alone to say.
            (run.is_classed, run.outside) = (false, false);
            self.record_effect(run);
        }
    }

    /// Records a person's `allow` table, less the paths that now lead to what no rule may open.
    fn allow_personal(&mut self, allow: &Allow, is_open_to_any_code: bool) {
        let (analysis, policy) = (&*self.analysis, self.analysis.policy);
        let keep = |list: &str, may_open: &dyn Fn(&Path) -> bool| {
            let may_open = |path: &&str| {
                policy.resolve(Path::new(path), Path::new("/")).is_ok_and(|to| may_open(&to.real))
            };
            Vec::from_iter(list.split_whitespace().filter(may_open)).join(" ")
        };
        // What a command writes to a cache is neither saved nor guarded by name.
        let meets_project =
            |path: &Path| analysis.is_in_project(path) || analysis.project.starts_with(path);
        let paths_and_hosts = Allow {
            reads: keep(&allow.reads, &|path| why_not_readable(policy, path).is_none()),
            writes: keep(&allow.writes, &|path| {
                why_not_writable(policy, path).is_none() && !meets_project(path)
            }),
            hosts: allow.hosts.clone(),
            finds_processes: allow.finds_processes,
            registry: None,
            is_open_to_any_code,
        };
        let registry = Allow { registry: allow.registry, ..Allow::default() };
        add_new(&mut self.analysis.allowed, [paths_and_hosts, registry]);
    }
}

fn why_not_readable(policy: &Policy, path: &Path) -> Option<String> {
    (policy.is_credential_store(path) || policy.forbidden.holds_credential_store(path))
        .then(|| "is or holds a credential store, or myclaw's own files".to_owned())
}

fn why_not_writable(policy: &Policy, path: &Path) -> Option<String> {
    let forbidden = || policy.forbidden.why_by_place(path).map(|why| format!("is {why}"));
    why_not_readable(policy, path).or_else(forbidden)
}

impl Options {
    /// Those that can only make a program need more consent.
    fn raising(&self) -> Self {
        let Self { read, write, change, unknown, destroy, .. } = self.clone();
        Self { read, write, change, unknown, destroy, ..Self::default() }
    }
}

impl ProgramRule {
    /// Whether the built-in rules judge the program with these subcommands, so that a person's
    /// rule for it can only add to them.
    pub(crate) fn is_built_in(name: &str) -> bool {
        table::spellings(name).iter().any(|words| table::is_built_in(words))
    }

    /// Whether, as a person's rule, it only adds to built-in ones.
    pub(crate) fn is_addition(&self) -> bool {
        let mut all = self.names.iter().flat_map(|name| table::spellings(name));
        all.all(|words| table::is_built_in(&words))
    }

    /// Whether both rules speak of one program.
    pub(crate) fn shares_program(&self, other: &Self) -> bool {
        let programs = |rule: &Self| -> Vec<String> {
            let all = rule.names.iter().flat_map(|name| table::spellings(name));
            all.filter_map(|words| words.first().map(|program| (*program).to_owned())).collect()
        };
        programs(self).iter().any(|program| programs(other).contains(program))
    }

    /// The part of a person's rule that only asks for more consent, if it has one.
    pub(crate) fn without_grants(&self) -> Option<Self> {
        let (names, examples) = (self.names.clone(), self.examples.clone());
        match self.effect {
            _ if self.is_addition() => Some(Self { allow: Allow::default(), ..self.clone() }),
            Effect::Destroy => {
                Some(Self { names, examples, effect: self.effect, ..table::UNDESCRIBED.clone()? })
            }
            _ => None,
        }
    }

    /// Why it cannot be a person's rule, with what to do instead.
    pub(in crate::policy) fn overreach(&self, policy: &Policy) -> Option<String> {
        let needs_outside = self.outside || !self.options.outside.is_empty();
        if needs_outside && self.names.iter().any(|name| Self::is_built_in(name)) {
            let why = "cannot take a program that myclaw knows out of its confinement: leave out \
                       `outside`, and allow the host that it needs or answer `u` on its card";
            return Some(why.to_owned());
        }
        let check = |key: &str, list: &str, why_not: fn(&Policy, &Path) -> Option<String>| {
            list.split_whitespace().find_map(|text| {
                let path = expand_home(Path::new(text), policy.home());
                if !path.is_absolute() || path.iter().any(|name| name == "..") {
                    return Some(format!(
                        "has {text} under allow.{key}: write a path that starts with / or ~/, and \
                         has no .. in it"
                    ));
                }
                let why = why_not(policy, &path)?;
                Some(format!(
                    "has {text} under allow.{key}, which {why}: take it out, and answer `u` on \
                     the card of a command that needs it"
                ))
            })
        };
        check("reads", &self.allow.reads, why_not_readable)
            .or_else(|| check("writes", &self.allow.writes, why_not_writable))
    }

    /// What it changes as a person's rule, in clauses. There are none if it changes nothing.
    pub fn changes(&self) -> Vec<String> {
        let mut changes = Vec::new();
        for words in self.names.iter().flat_map(|name| table::spellings(name)) {
            let name = words.join(" ");
            if !table::is_built_in(&words) {
                changes.push(format!("{name} {}", self.meaning()));
            } else if self.effect > table::least_effect(&words) {
                changes.push(format!("{name} {}", raised_meaning(self.effect)));
            }
        }
        let Options { read, write, change, unknown, destroy, .. } = &self.options;
        let Allow { registry, hosts, reads, writes, .. } = &self.allow;
        let registry = registry.map(|registry| registry.to_string()).unwrap_or_default();
        let name = self.names.join(" or ");
        let lists = [
            (read, "reads the file after", ""),
            (write, "writes the file after", ""),
            (change, "makes a change with", ""),
            (unknown, "is not understood with", ""),
            (destroy, "gets a card every time with", ""),
            (hosts, "may connect to", " with no card for that"),
            (reads, "may read", " with no card for that"),
            (writes, "may write to", " with no card for that, and no undo"),
            (&registry, "may use the", " registry, with your settings and token for it"),
        ];
        for (list, before, after) in lists.into_iter().filter(|(list, ..)| !list.is_empty()) {
            let items = Vec::from_iter(list.split_whitespace()).join(", ");
            changes.push(format!("{name} {before} {items}{after}"));
        }
        changes
    }

    fn meaning(&self) -> &'static str {
        match self.effect {
            Effect::None => "runs with no card",
            _ if self.outside => "runs unconfined, after a card each time",
            Effect::Change | Effect::Build => "can be covered by a batch",
            Effect::Unknown => "counts as not understood",
            Effect::Destroy => "gets a card every time",
        }
    }
}

/// What it means that a known program has at least this effect.
fn raised_meaning(effect: Effect) -> &'static str {
    match effect {
        Effect::None | Effect::Change => "needs a card or a batch, also where it would pass",
        Effect::Build => "counts at least as running the project's code",
        Effect::Unknown => "counts at least as not understood",
        Effect::Destroy => "gets a card every time",
    }
}
