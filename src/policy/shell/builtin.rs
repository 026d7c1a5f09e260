//! The builtins that change the shell's own state, or can be made to run code.

use std::path::Path;

use super::syntax::is_name;
use super::value::{Outcome, States};
use super::{Arg, Known, Shell, State, Stream};
use crate::policy::disk::Disk;
use crate::policy::effects::Weight;
use crate::policy::resolve::tidy;

#[rustfmt::skip]
const TEST_OPERATORS: &[&str] = &[
    "=", "==", "!=", "<", ">", "-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-nt", "-ot", "-ef", "-a",
    "-o", "]", ")",
];

#[rustfmt::skip]
const BUILTINS: &[&str] = &[
    "cd", "pushd", "popd", "dirs", "exit", "break", "continue", "export", "local", "declare",
    "typeset", "readonly", "unset", "read", "set", "test", "[", "shift", "wait", "return", "printf",
    "source", ".", "eval", "trap",
];

/// Whether this module judges the command of this name, with no rule.
pub(in crate::policy) fn is_builtin(name: &str) -> bool {
    BUILTINS.contains(&name)
}

impl Shell<'_, '_> {
    /// Assesses `args` if it is one of these builtins.
    pub(super) fn builtin(&mut self, args: &[Arg], state: &State) -> Option<Outcome> {
        let is_prefix = |arg: &Arg| matches!(arg.as_exact(), Some("command" | "builtin"));
        let args = &args[args.iter().take_while(|arg| is_prefix(arg)).count()..];
        let Some((name, args)) = args.split_first() else {
            return Some(Outcome::either(state.clone()));
        };
        let name = name.as_exact()?;
        let mut state = state.clone();
        let mut outcome = None;
        let understood = match name {
            _ if self.zsh_evaluates(name, args) => false,
            _ if !is_builtin(name) => return None,
            // Dash has neither, and goes on in the folder where it was.
            "pushd" | "popd" if self.dialect.may_be_dash() => {
                (state.cwd, state.previous_cwd) = (None, None);
                true
            }
            "cd" | "pushd" => {
                outcome = Some(self.change_folder(name, args, state.clone()));
                true
            }
            "popd" => {
                let folder = state
                    .pushed
                    .pop()
                    .filter(|folder| args.is_empty() && self.is_surely_folder(folder));
                if folder.is_none() {
                    state.pushed.clear();
                }
                (state.cwd, state.previous_cwd) = (folder, None);
                true
            }
            // `dirs -c` empties the stack.
            "dirs" => {
                state.pushed.clear();
                true
            }
            "exit" => {
                // Given two arguments, it fails and the shell carries on.
                let leaves = args.len() < 2 && args.iter().all(|arg| arg.known != Known::Nothing);
                outcome = leaves.then(Outcome::default);
                true
            }
            "break" | "continue" => {
                self.jumps.add(state.clone());
                true
            }
            "export" | "local" | "declare" | "typeset" | "readonly" => {
                self.declare(name, args, &mut state)
            }
            "unset" => args.iter().all(|arg| self.forget(arg, &mut state)),
            "read" => self.read_line(args, &mut state),
            "set" => is_harmless_set(args),
            "test" | "[" => is_harmless_test(args),
            "shift" => {
                state.variables.retain(|name, _| is_name(name));
                args.iter().all(|arg| arg.text.parse::<u8>().is_ok())
            }
            "wait" | "return" => {
                args.iter().all(|arg| !arg.may_hide_option() && !arg.text.starts_with('-'))
            }
            "printf" if args.first().is_none_or(may_assign) => false,
            "source" | "." => {
                self.source(args, &mut state);
                true
            }
            "eval" | "trap" => {
                self.evaluate(
                    if name == "trap" { args.get(..1).unwrap_or(args) } else { args },
                    &state,
                );
                false
            }
            _ => return None,
        };
        self.analysis.effects.programs.insert(format!("shell_run:{name}").as_str().into());
        if !understood {
            let why = format!("this use of {name} can run code or change what later commands mean");
            self.analysis.local_effect(format!("shell_run:{name}"), Weight::UNKNOWN, why);
        }
        Some(
            outcome
                .unwrap_or_else(|| Outcome { output: Stream::Unknown, ..Outcome::either(state) }),
        )
    }

    /// Whether a program that a wrapper such as `command --` runs may be a builtin that runs code.
    pub(in crate::policy) fn is_unsafe_builtin(&self, command: &[Arg]) -> bool {
        let Some((name, args)) = command.split_first() else { return false };
        self.zsh_evaluates(&name.text, args)
            || match &*name.text {
                "test" | "[" => !is_harmless_test(args),
                "printf" => args.first().is_none_or(may_assign),
                _ => false,
            }
    }

    /// Assesses as much of the text as is known, for the sake of the never list and the targets.
    fn evaluate(&mut self, args: &[Arg], state: &State) {
        let text = Vec::from_iter(args.iter().map(|arg| arg.text.as_str())).join(" ");
        self.descend(|shell| shell.run_text(&text, shell.dialect, state.clone()));
    }

    fn change_folder(&mut self, name: &str, args: &[Arg], state: State) -> Outcome {
        let args = args.strip_prefix(&[Arg::exact("--")]).unwrap_or(args);
        let folder = match args {
            [] if name == "cd" => Some(self.analysis.policy.home().to_owned()),
            [arg] if arg.as_exact() == Some("-") => state.previous_cwd.clone(),
            [arg] => arg.as_exact().filter(|text| !text.starts_with(['-', '+'])).and_then(|text| {
                let base =
                    if text.starts_with('/') { Some(Path::new("/")) } else { state.cwd.as_deref() };
                self.folder_entered(&base?.join(text))
            }),
            _ => None,
        };
        let is_sure = folder
            .as_ref()
            .is_some_and(|folder| self.is_surely_folder(folder) || self.is_taken_on_trust(folder));
        let mut entered = State { cwd: folder, previous_cwd: state.cwd.clone(), ..state.clone() };
        match state.cwd.clone().filter(|_| entered.cwd.is_some() && state.pushed.len() < 8) {
            _ if name == "cd" => {}
            Some(left) => entered.pushed.push(left),
            None => entered.pushed.clear(),
        }
        let failed = if is_sure { States::default() } else { state.into() };
        Outcome { succeeded: entered.into(), failed, output: Stream::Unknown }
    }

    /// A call that was recorded elsewhere names a project that is not here. That a folder of it is
    /// missing then says nothing, and no command could run in it here anyway.
    fn is_taken_on_trust(&self, folder: &Path) -> bool {
        let (disk, project) = (self.analysis.disk(), &self.analysis.project);
        let is_elsewhere = |path: &Path| path.starts_with(project) && !disk.exists(project);
        disk == Disk::Local
            && is_elsewhere(folder)
            && self.analysis.context.cwd.starts_with(project)
    }

    /// `cd` takes `..` by the text, and falls back on the disk's meaning. They have to agree.
    fn folder_entered(&self, path: &Path) -> Option<std::path::PathBuf> {
        let by_text = tidy(path);
        let real = |path| self.analysis.resolve(path).ok().map(|resolved| resolved.real);
        let is_new_link = path.iter().any(|name| self.new_links.iter().any(|link| link == name));
        let agree = by_text == path || real(&by_text).is_some() && real(&by_text) == real(path);
        (agree && !is_new_link && by_text.as_os_str().len() < 4096).then_some(by_text)
    }

    fn declare(&mut self, builtin: &str, args: &[Arg], state: &mut State) -> bool {
        // With no arguments, these print every variable.
        !args.is_empty()
            && args.iter().all(|arg| {
                let (name, value) = match arg.text.split_once('=') {
                    Some((name, text)) => (name, Arg { text: text.to_owned(), known: arg.known }),
                    None if arg.known == Known::Exact => {
                        let value = state.variables.get(&arg.text).cloned();
                        (&*arg.text, value.unwrap_or(Arg::unknown(Known::Start)))
                    }
                    None => return false,
                };
                if !is_name(name) || arg.known == Known::Nothing || value.text.starts_with('(') {
                    return false;
                }
                if builtin == "export" {
                    self.export(name, &value, state.cwd.as_deref());
                    state.variables.insert(name.to_owned(), value);
                }
                // The others can fail, or make later assignments fail.
                builtin == "export"
            })
    }

    fn forget(&mut self, name: &Arg, state: &mut State) -> bool {
        let name = name.as_exact().filter(|name| is_name(name));
        name.map(|name| self.assign(name, Arg::unknown(Known::Start), state)).is_some()
    }

    fn read_line(&mut self, args: &[Arg], state: &mut State) -> bool {
        state.variables.remove("REPLY");
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            let understood = match arg.as_exact() {
                Some("-r" | "-s") => true,
                Some("-d" | "-p" | "-t" | "-n") => args.next().and_then(Arg::as_exact).is_some(),
                _ => self.forget(arg, state),
            };
            if !understood {
                return false;
            }
        }
        true
    }

    fn source(&mut self, args: &[Arg], state: &mut State) {
        let Some(file) = args.first() else { return };
        // Without a slash, the name is looked for on PATH first.
        let on_path =
            |folder: &std::path::PathBuf| self.analysis.disk().is_file(&folder.join(&file.text));
        if !file.text.contains('/')
            && self.analysis.policy.forbidden.path_dirs().iter().any(on_path)
        {
            self.analysis.not_understood("it sources a file that is on PATH");
        }
        self.run_script(file, &args[1..], state.cwd.as_deref());
        state.variables.clear();
        // A virtual environment's script is known to stay in its folder.
        if !file.text.ends_with("bin/activate") {
            state.previous_cwd = None;
            state.pushed.clear();
            state.cwd.take_if(|cwd| {
                may_change_folder(self.analysis.disk().small_file(&cwd.join(&file.text)))
            });
        }
    }
}

/// Whether a sourced file, with this text, may leave the shell in another folder.
fn may_change_folder(text: Option<Vec<u8>>) -> bool {
    text.is_none_or(|text| {
        text.split(|byte| !byte.is_ascii_alphanumeric() && !b"./_-".contains(byte))
            .any(|word| matches!(word, b"cd" | b"pushd" | b"popd" | b"source" | b"." | b"eval"))
    })
}

/// `printf -v` and `%n` assign to a variable, and its name is taken for arithmetic.
fn may_assign(format: &Arg) -> bool {
    let Some(format) = format.as_exact() else { return true };
    let is_count = |after: &str| {
        after
            .trim_start_matches(|c: char| !c.is_ascii_alphabetic() || "hjlLtz".contains(c))
            .starts_with('n')
    };
    format.starts_with("-v") || format == "--" || format.split('%').skip(1).any(is_count)
}

/// Only the options that make a script stop sooner, or say more.
fn is_harmless_set(args: &[Arg]) -> bool {
    !args.is_empty()
        && args.iter().all(|arg| match arg.as_exact() {
            Some("pipefail" | "errexit" | "nounset" | "xtrace") => true,
            Some(flags) => flags.strip_prefix(['-', '+']).is_some_and(|letters| {
                !letters.is_empty() && letters.chars().all(|letter| "euxvoE".contains(letter))
            }),
            None => false,
        })
}

/// `test -v 'a[$(...)]'` runs a command, so nothing unknown may stand where `-v` could.
fn is_harmless_test(args: &[Arg]) -> bool {
    let is_operator = |arg: &Arg| arg.as_exact().is_some_and(|text| TEST_OPERATORS.contains(&text));
    args.iter().enumerate().all(|(index, arg)| {
        arg.known != Known::Nothing
            && !matches!(&*arg.text, "-v" | "-R")
            && (!arg.may_hide_option() || args.get(index + 1).is_none_or(is_operator))
    })
}
