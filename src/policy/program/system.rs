//! Programs that only look at the machine, unless one argument says otherwise.

use super::Run;
use crate::policy::rule::Effect;
use crate::policy::shell::{Shell, State};

impl Shell<'_, '_> {
    /// With BSD's `e`, `ps` prints each process's environment. It takes `-e` for that too whenever
    /// its options make no sense otherwise, so that passes only in the usual spellings.
    pub(super) fn processes(&mut self, run: &mut Run<'_>) {
        let (mut letters, mut args) = (String::new(), run.args.iter());
        while let Some(arg) = args.next() {
            let takes_value = matches!(&*arg.text, "--sort" | "--pid" | "--ppid" | "-C")
                || !arg.text.starts_with("--") && arg.text.ends_with(['o', 'p']);
            if !arg.text.starts_with("--") {
                letters.push_str(&arg.text);
            }
            if takes_value {
                args.next();
            }
        }
        let is_usual = ["-e", "-ef", "-fe", "-eF", "-el", "-elf", "-eLf", "-eo", "-e-f", "-e-o"]
            .contains(&&*letters.replace("-ww", "").replace('w', ""));
        let has_long = run.args.iter().any(|arg| {
            let name = arg.text.split('=').next().unwrap_or_default();
            name.starts_with("--") && !matches!(name, "--sort" | "--forest" | "--no-headers")
        });
        let names_environment = run.args.iter().any(|arg| arg.text.contains("environ"));
        if names_environment || letters.contains(['e', 'E']) && (!is_usual || has_long) {
            self.prints_environment(run);
        }
    }

    /// An operand of `date` is a format, or the time to set the clock to.
    pub(super) fn date(&mut self, run: &mut Run<'_>) {
        if run.parsed.operands.iter().any(|operand| !operand.text.starts_with('+')) {
            run.raise(Effect::Destroy, "a time to set the clock to");
        }
    }

    /// `printenv NAME` is `echo $NAME`.
    pub(super) fn variables(&mut self, run: &mut Run<'_>) {
        let names: Option<Vec<_>> = run.files().iter().map(|name| name.as_exact()).collect();
        match names.filter(|names| !names.is_empty()) {
            Some(names) => {
                names.iter().for_each(|name| drop(self.value_of(name, &State::default())))
            }
            None => self.prints_environment(run),
        }
    }

    /// A confined command starts without the secrets, and cannot read an outsider's variables.
    pub(super) fn prints_environment(&mut self, run: &mut Run<'_>) {
        run.raise(Effect::Unknown, "arguments that make it print every variable");
        self.analysis.card_unless_confined("the environment may hold secrets");
    }
}
