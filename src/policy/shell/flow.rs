//! Follows lists, pipelines, conditions and loops.

use brush_parser::ast::{self, CompoundCommand};

use super::simple::Redirected;
use super::syntax::{Piece, Script};
use super::value::{Outcome, States};
use super::{Arg, Known, Shell, State, Stream};

/// A loop that has not settled after this many rounds is not understood.
const ROUNDS_MAX: usize = 8;

impl Shell<'_, '_> {
    /// Assesses a script whose changes of state end with it, and gives what it prints.
    pub(super) fn subshell(&mut self, script: &Script, state: &State) -> Stream {
        let items: Vec<_> =
            script.program.complete_commands.iter().flat_map(|list| &list.0).collect();
        self.sequence(script, &items, state.clone().into()).output
    }

    /// Assesses a substitution, and gives what it prints.
    pub(super) fn substitute(&mut self, script: &Script, state: &State) -> Stream {
        self.capturing(|shell| shell.subshell(script, state))
    }

    fn list(&mut self, script: &Script, list: &ast::CompoundList, states: States) -> Outcome {
        self.sequence(script, &Vec::from_iter(&list.0), states)
    }

    fn sequence(
        &mut self,
        script: &Script,
        items: &[&ast::CompoundListItem],
        mut states: States,
    ) -> Outcome {
        let (mut outcome, mut has_left) = (Outcome::either(states.clone()), false);
        for ast::CompoundListItem(chain, separator) in items {
            // What follows an `exit` is assessed all the same.
            let reached = std::mem::take(&mut outcome).all();
            has_left |= reached.is_empty();
            if !reached.is_empty() {
                states = reached;
            }
            outcome = self.chain(script, chain, &states);
            if matches!(separator, ast::SeparatorOperator::Async) {
                self.analysis.effects.background = true;
                outcome = Outcome::either(states.clone());
            }
        }
        match items {
            _ if has_left => Outcome::default(),
            [_] => outcome,
            _ => Outcome { output: Stream::Unknown, ..outcome },
        }
    }

    fn chain(&mut self, script: &Script, chain: &ast::AndOrList, states: &States) -> Outcome {
        let mut outcome = self.pipeline(script, &chain.first, states);
        for link in &chain.additional {
            let (ast::AndOr::And(pipeline) | ast::AndOr::Or(pipeline)) = link;
            let (taken, other) = match link {
                ast::AndOr::And(_) => (&mut outcome.succeeded, &outcome.failed),
                ast::AndOr::Or(_) => (&mut outcome.failed, &outcome.succeeded),
            };
            let fallback = if other.is_empty() { states } else { other };
            let next = self.branch(std::mem::take(taken), fallback, |shell, states| {
                shell.pipeline(script, pipeline, &states)
            });
            outcome = outcome.or(next);
        }
        outcome
    }

    /// Assesses a branch. One that no state reaches is assessed too, but leads nowhere.
    fn branch(
        &mut self,
        states: States,
        fallback: &States,
        assess: impl FnOnce(&mut Self, States) -> Outcome,
    ) -> Outcome {
        if states.is_empty() {
            assess(self, fallback.clone());
            return Outcome::default();
        }
        assess(self, states)
    }

    fn pipeline(&mut self, script: &Script, pipeline: &ast::Pipeline, states: &States) -> Outcome {
        let mut outcomes = states.iter().map(|state| {
            self.withholding(pipeline.seq.len() > 1, |shell| {
                let mut outcome = Outcome::either(state.clone());
                for (index, command) in pipeline.seq.iter().enumerate() {
                    let input = match outcome.output {
                        Stream::Unknown if index > 0 => Stream::Piped,
                        output => output,
                    };
                    let next = shell.descend(|shell| shell.command(script, command, state, input));
                    outcome = next.unwrap_or_else(|| Outcome::either(state.clone()));
                }
                if pipeline.seq.len() > 1 {
                    // Some shells run the last command of a pipeline in the shell itself.
                    let output = std::mem::take(&mut outcome.output);
                    outcome = Outcome {
                        output,
                        ..Outcome::either(outcome.all().with(state.clone().into()))
                    };
                }
                outcome
            })
        });
        let first = outcomes.next().unwrap_or_default();
        let mut outcome = outcomes.fold(first, Outcome::or);
        if pipeline.bang {
            std::mem::swap(&mut outcome.succeeded, &mut outcome.failed);
        }
        outcome
    }

    fn command(
        &mut self,
        script: &Script,
        command: &ast::Command,
        state: &State,
        input: Stream,
    ) -> Outcome {
        let held = state.variables.iter().map(|(name, value)| 64 + name.len() + value.text.len());
        self.spend_bytes(
            held.sum::<usize>() + state.cwd.as_ref().map_or(0, |cwd| cwd.as_os_str().len()),
        );
        let mut state = state.clone();
        let redirections = match command {
            ast::Command::Simple(simple) => return self.simple(script, simple, state, input),
            ast::Command::Compound(_, list) | ast::Command::ExtendedTest(_, list) => list,
            ast::Command::Function(function) => &function.body.1,
        };
        // Where a redirection fails, the command does not run.
        let (mut skipped, mut redirected) = (Outcome::default(), Redirected::default());
        for redirection in redirections.iter().flat_map(|list| &list.0) {
            self.redirect(script, redirection, &mut state, &mut redirected);
            skipped.failed.add(state.clone());
        }
        let outcome = match command {
            ast::Command::Compound(compound, _) => self.compound(script, compound, state),
            ast::Command::Function(function) => {
                self.analysis
                    .not_understood("it defines a function, which can replace any command");
                self.compound(script, &function.body.0, state.clone());
                Outcome::either(state)
            }
            ast::Command::ExtendedTest(test, _) => {
                self.extended_test(&Vec::from_iter(script.words_in(&test.loc)), &mut state);
                Outcome::either(state)
            }
            ast::Command::Simple(_) => Outcome::either(state),
        };
        outcome.or(skipped)
    }

    fn compound(&mut self, script: &Script, compound: &CompoundCommand, state: State) -> Outcome {
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(script, &group.list, state.into()),
            CompoundCommand::Subshell(subshell) => {
                self.list(script, &subshell.list, state.clone().into());
                Outcome::either(state)
            }
            CompoundCommand::IfClause(clause) => self.conditional(script, clause, state),
            CompoundCommand::CaseClause(clause) => self.case(script, clause, state),
            CompoundCommand::ForClause(clause) => self.for_loop(script, clause, state),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.while_loop(script, clause, state)
            }
            CompoundCommand::Coprocess(coprocess) => {
                self.analysis.not_understood("it starts a coprocess");
                self.descend(|shell| {
                    shell.command(script, &coprocess.body, &state, Stream::Unknown)
                });
                Outcome::either(state)
            }
            CompoundCommand::Arithmetic(_) | CompoundCommand::ArithmeticForClause(_) => {
                self.analysis.not_understood("it has arithmetic that is not understood");
                Outcome::either(state)
            }
        }
    }

    fn conditional(
        &mut self,
        script: &Script,
        clause: &ast::IfClauseCommand,
        state: State,
    ) -> Outcome {
        let start = States::from(state);
        let others =
            clause.elses.iter().flatten().map(|branch| (branch.condition.as_ref(), &branch.body));
        let (mut untaken, mut outcome) = (start.clone(), Outcome::default());
        for (condition, body) in [(Some(&clause.condition), &clause.then)].into_iter().chain(others)
        {
            let tested = match condition {
                Some(condition) => self
                    .branch(untaken, &start, |shell, states| shell.list(script, condition, states)),
                None => Outcome { succeeded: untaken, ..Outcome::default() },
            };
            untaken = tested.failed;
            let taken = self
                .branch(tested.succeeded, &start, |shell, states| shell.list(script, body, states));
            outcome = outcome.or(taken);
        }
        outcome.or(Outcome::either(untaken))
    }

    fn case(
        &mut self,
        script: &Script,
        clause: &ast::CaseClauseCommand,
        mut state: State,
    ) -> Outcome {
        let patterns = clause.cases.iter().flat_map(|case| &case.patterns);
        for word in [&clause.value].into_iter().chain(patterns).filter_map(|node| script.word(node))
        {
            self.expand_whole(word, &mut state);
        }
        let (mut entering, mut leaving) = (States::from(state.clone()), States::from(state));
        for case in &clause.cases {
            let Some(body) = &case.cmd else { continue };
            let after = self.list(script, body, entering.clone()).all();
            if !matches!(case.post_action, ast::CaseItemPostAction::ExitCase) {
                entering = entering.with(after.clone());
            }
            leaving = leaving.with(after);
        }
        Outcome::either(leaving)
    }

    fn for_loop(
        &mut self,
        script: &Script,
        clause: &ast::ForClauseCommand,
        mut state: State,
    ) -> Outcome {
        let words: Vec<_> =
            clause.values.iter().flatten().filter_map(|node| script.word(node)).collect();
        let counts = words.iter().any(|word| matches!(word.0.as_slice(), [Piece::Arithmetic(_)]));
        let mut values: Vec<_> =
            words.iter().flat_map(|word| self.expand(word, &mut state)).collect();
        if values.is_empty() {
            values.push(Arg::unknown(Known::Nothing));
        }
        let (name, body) = (&clause.variable_name, &clause.body.list);
        if counts || values.iter().any(|value| value.known != Known::Exact) {
            return self.repeat(state, |shell, state| {
                let mut after = States::default();
                for value in &values {
                    let mut state = state.clone();
                    shell.assign(name, value.clone(), &mut state);
                    after = after.with(shell.list(script, body, state.into()).all());
                    if shell.steps_left == 0 {
                        break;
                    }
                }
                after
            });
        }
        let mut states = States::from(state);
        let outer_jumps = std::mem::take(&mut self.jumps);
        for value in values.into_iter().take(self.steps_left + 1) {
            let mut entering = States::default();
            for mut state in states.iter().cloned() {
                self.assign(name, value.clone(), &mut state);
                entering.add(state);
            }
            let after = self.list(script, body, entering.clone()).all().with(self.jumps.clone());
            states = if after.is_empty() { entering } else { after };
        }
        // A `break 2` lands in the loop around this one.
        self.jumps = outer_jumps.with(std::mem::take(&mut self.jumps));
        Outcome::either(states)
    }

    fn while_loop(
        &mut self,
        script: &Script,
        clause: &ast::WhileOrUntilClauseCommand,
        state: State,
    ) -> Outcome {
        let (condition, body) = (&clause.0, &clause.1.list);
        self.repeat(state, |shell, state| {
            let tested = shell.list(script, condition, state.clone().into()).all();
            let tested = if tested.is_empty() { state.clone().into() } else { tested };
            shell.list(script, body, tested.clone()).all().with(tested)
        })
    }

    /// Assesses a body that runs any number of times, forgetting what it changes until that
    /// settles.
    fn repeat(
        &mut self,
        mut state: State,
        mut body: impl FnMut(&mut Self, &State) -> States,
    ) -> Outcome {
        let outer_jumps = std::mem::take(&mut self.jumps);
        let mut settled = false;
        for _ in 0..ROUNDS_MAX {
            let (before, links) = (state.clone(), self.new_links.len());
            let after = body(self, &state).with(self.jumps.clone());
            after.iter().for_each(|after| state.widen(after));
            settled = state == before && links == self.new_links.len();
            if settled {
                break;
            }
        }
        if !settled {
            self.analysis.not_understood("it has a loop that cannot be followed");
        }
        self.jumps = outer_jumps.with(std::mem::take(&mut self.jumps));
        Outcome::either(state)
    }
}
