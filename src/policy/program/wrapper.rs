//! Programs that run another command.

use super::{CommandLine, Run};
use crate::policy::rule::Effect;
use crate::policy::shell::{Arg, Known, Shell, State, Stream};

const SCRIPT_ENDINGS: &[&str] = &[".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx", ".jsx"];

impl Shell<'_, '_> {
    pub(super) fn wrapped(&mut self, run: &mut Run<'_>) {
        if matches!(&*run.name, "command" | "builtin" | "exec" | "time")
            && self.is_unsafe_builtin(run.files())
        {
            run.raise(Effect::Unknown, "a builtin that can run code");
        }
        run.is_classed = run.effect == Effect::None && !run.files().is_empty();
        self.run_program(&CommandLine { args: run.files(), cwd: run.cwd(), input: run.input });
    }

    pub(super) fn launch(&mut self, run: &mut Run<'_>) {
        let operands = run.files().to_vec();
        // Before its `--`, mise takes the tools to put on `PATH`.
        let is_tool = |arg: &&Arg| {
            run.words.starts_with("mise ") && arg.text.contains('@') && !arg.text.contains(':')
        };
        let operands = &operands[operands.iter().take_while(is_tool).count()..];
        let operands = operands.strip_prefix(&[Arg::exact("--")]).unwrap_or(operands);
        let mut args = self.assignments(operands, run).to_vec();
        let Some(first) = args.first_mut() else {
            return run.raise(Effect::Unknown, "no command, so it may start a shell");
        };
        // `tsc@5` is `tsc`, but `tsc@npm:other` is another package.
        if let Some((name, version)) = first.text.split_once('@')
            && (version == "latest" || version.chars().all(|c| c.is_ascii_digit() || c == '.'))
        {
            first.text = name.to_owned();
        }
        let is_script = SCRIPT_ENDINGS.iter().any(|ending| args[0].text.ends_with(ending));
        let name = &args[0].text;
        if !is_script && name.contains('/') && !name.starts_with(['.', '/']) {
            return run.raise(Effect::Unknown, format!("the package {name}, which has no rule"));
        }
        self.analysis.runs_agent_code(&run.words);
        self.with_prefix(&format!("{}_", run.name), |shell| match is_script {
            true => shell.run_script(&args[0], &args[1..], run.cwd()),
            false => drop(shell.run_program(&CommandLine {
                args: &args,
                cwd: run.cwd(),
                input: run.input,
            })),
        });
        run.is_classed = true;
    }

    pub(super) fn sudo(&mut self, run: &mut Run<'_>) {
        self.analysis.raise_risk();
        self.analysis.effects.needs_outside = true;
        self.keeps_home = false;
        let operands = run.parsed.operands.clone();
        let args = self.assignments(&operands, run);
        if args.is_empty() {
            return run.raise(Effect::Unknown, "no command");
        }
        let call = CommandLine { args, cwd: run.cwd(), input: run.input };
        let was_other_user = std::mem::replace(&mut self.as_other_user, true);
        self.with_prefix("sudo_", |shell| shell.run_program(&call));
        self.as_other_user = was_other_user;
        self.analysis.note("It runs as another user.");
        run.is_classed = true;
    }

    /// Assesses the leading `NAME=value` arguments, and gives the rest.
    fn assignments<'x>(&mut self, mut args: &'x [Arg], run: &Run<'_>) -> &'x [Arg] {
        while let Some((arg, rest)) = args.split_first()
            && !matches!(arg.known, Known::Nothing | Known::Listed)
            && let Some((name, text)) = arg.text.split_once('=')
        {
            self.export(name, &Arg { text: text.to_owned(), known: arg.known }, run.cwd());
            args = rest;
        }
        args
    }

    pub(super) fn env(&mut self, run: &mut Run<'_>) {
        self.keeps_home &= run.parsed.options.is_empty();
        let split =
            run.parsed.values("-S --split-string").flat_map(|value| shlex::split(&value.text));
        let operands: Vec<_> =
            split.flatten().map(Arg::exact).chain(run.parsed.operands.clone()).collect();
        let args = self.assignments(&operands, run);
        if args.is_empty() {
            return self.prints_environment(run);
        }
        self.run_program(&CommandLine { args, cwd: run.cwd(), input: run.input });
        run.is_classed = true;
    }

    pub(super) fn xargs(&mut self, run: &mut Run<'_>) {
        let mut command = run.parsed.operands.clone();
        if command.is_empty() {
            command.push(Arg::exact("echo"));
        }
        let marker = run.parsed.values("-I").last().cloned();
        if marker.as_ref().is_some_and(|marker| {
            marker.as_exact().is_none_or(|marker| command[0].text.contains(marker))
        }) {
            return run
                .raise(Effect::Unknown, "a marker that is computed, or is in the program's name");
        }
        let marker = marker.as_ref().map(|marker| marker.text.as_str());
        if marker.is_some() && run.parsed.has("-n -L --max-args") {
            run.raise(Effect::Unknown, "options that contradict each other");
        }
        self.run_for_items(&command, marker, &[Arg::unknown(Known::Nothing)], run.cwd());
        run.is_classed = true;
    }

    /// Assesses a command that is given computed arguments: `items` at its end, or else text that
    /// is not known in place of each `marker`.
    pub(super) fn run_for_items(
        &mut self,
        command: &[Arg],
        marker: Option<&str>,
        items: &[Arg],
        cwd: Option<&std::path::Path>,
    ) {
        let mut args = command.to_vec();
        match marker.zip(items.first()) {
            None => args.extend_from_slice(items),
            Some((marker, item)) => {
                for arg in &mut args {
                    let Some((start, _)) = arg.text.split_once(marker) else { continue };
                    // As in `sh -c 'cd {} && git push'`, which can no longer be parsed.
                    if arg.text.contains(' ') {
                        let state = State { cwd: cwd.map(ToOwned::to_owned), ..State::default() };
                        self.skim(&arg.text, &state);
                    }
                    let known = arg.known.max(Known::Start);
                    *arg = Arg {
                        text: if start.is_empty() { item.text.clone() } else { start.to_owned() },
                        known,
                    };
                }
            }
        }
        let call = CommandLine { args: &args, cwd, input: &Stream::Unknown };
        // One item can be put in several places.
        self.withholding(marker.is_some(), |shell| shell.run_program(&call));
    }
}
