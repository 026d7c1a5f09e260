//! What a few read-only programs print, so that substitutions and pipes can be followed.

use std::path::Path;

use super::Run;
use crate::policy::shell::{Arg, Known, Shell, Stream};

impl Shell<'_, '_> {
    pub(super) fn output_of(&self, run: &Run<'_>) -> Stream {
        let is_number = |arg: &Arg| {
            arg.known == Known::Number
                || arg.as_exact().is_some_and(|text| text.parse::<u32>().is_ok())
        };
        if run.name == "seq" && run.args.iter().all(is_number) {
            return Stream::Number;
        }
        let args: Option<Vec<_>> = run.args.iter().map(Arg::as_exact).collect();
        let Some(args) = args else { return Stream::Unknown };
        match self.line_printed(run, &args) {
            Some(line) => Stream::Text(format!("{line}\n").into()),
            None if passes_input_on(run) => run.input.clone(),
            None if self.is_substituted
                && names_ref(run, &args)
                && run.cwd().is_some_and(|cwd| self.analysis.policy.has_plain_refs(cwd)) =>
            {
                Stream::Word
            }
            None => kind_printed(run, &args),
        }
    }

    /// The one line that a program is sure to print.
    fn line_printed(&self, run: &Run<'_>, args: &[&str]) -> Option<String> {
        let text = |path: &Path| path.to_str().map(str::to_owned);
        if run.name == "git_rev-parse" && args == ["--show-toplevel"] {
            let cwd = self.analysis.resolve(run.cwd()?).ok()?.real;
            return text(self.analysis.disk().repository_of(&cwd)?);
        }
        match (&*run.name, args) {
            _ if !args.iter().all(is_plain) => None,
            ("echo", words) => Some(words.join(" ")),
            ("pwd", []) => text(run.cwd()?),
            ("basename", [path] | [path, _]) => {
                let name = path.rsplit('/').find(|name| !name.is_empty())?;
                let stem = args.get(1).and_then(|suffix| name.strip_suffix(suffix));
                Some(stem.filter(|stem| !stem.is_empty()).unwrap_or(name).to_owned())
            }
            ("dirname", [path]) if !path.contains("//") && !path.ends_with('/') => {
                let folder = path.rsplit_once('/').map_or(".", |(folder, _)| folder);
                Some(if folder.is_empty() { "/" } else { folder }.to_owned())
            }
            _ => None,
        }
    }
}

/// Whether a program prints its input, or some of the lines of a list of files and nothing else.
fn passes_input_on(run: &Run<'_>) -> bool {
    let is_list = match run.input {
        Stream::Paths(listing) => !listing.nul,
        input => matches!(input, Stream::Names),
    };
    let options = match &*run.name {
        "cat" => return run.args.is_empty(),
        "sort" => "-u -r -n -V",
        "head" | "tail" => "-n -NUMBER",
        "grep" => "-v -E -F -i -e -w",
        "uniq" => "",
        _ => return false,
    };
    is_list && run.files().is_empty() && only_has(run, options)
}

/// Whether git prints the name of one tag or branch.
fn names_ref(run: &Run<'_>, args: &[&str]) -> bool {
    match (&*run.name, args) {
        ("git_describe", _) => only_has(run, "--tags --abbrev --always") && run.files().len() < 2,
        ("git_branch", ["--show-current"]) | ("git_rev-parse", ["--abbrev-ref", "HEAD"]) => true,
        _ => false,
    }
}

fn kind_printed(run: &Run<'_>, args: &[&str]) -> Stream {
    const LISTING: &str = "-z -m -o -c --others --modified --cached --exclude-standard";
    const NAMING: &str = "--name-only --cached --staged --diff-filter";
    match (&*run.name, args) {
        ("git_rev-parse", ["HEAD"] | ["--short", "HEAD"]) => Stream::Word,
        ("git_merge-base", [_, _]) if args.iter().all(is_plain) => Stream::Word,
        ("nproc", []) | ("id", ["-u" | "-g"]) | ("date", ["+%s"]) => Stream::Number,
        ("wc", ["-l" | "-c" | "-w"]) => Stream::Number,
        ("grep", ["-c", pattern] | ["-c", pattern, _])
            if run.parsed.options.len() == 1 && is_plain(pattern) =>
        {
            Stream::Number
        }
        ("git_ls-files", _) if only_has(run, LISTING) => Stream::Names,
        ("git_diff", _) if run.parsed.has("--name-only") && only_has(run, NAMING) => Stream::Names,
        ("ls", _) if only_has(run, "-1 -t -r -d -a -A -S") => Stream::Names,
        _ => Stream::Unknown,
    }
}

fn is_plain(text: &&str) -> bool {
    !text.starts_with('-') && !text.contains('\\') && !text.is_empty()
}

fn only_has(run: &Run<'_>, names: &str) -> bool {
    run.parsed.options.iter().all(|option| names.split(' ').any(|name| name == option.name))
}
