//! What a few read-only programs print, so that substitutions and pipes can be followed.

use std::path::Path;

use super::Run;
use crate::policy::shell::{Arg, Known, Shell, Stream};

impl Shell<'_, '_> {
    pub(super) fn output_of(&self, run: &Run<'_>) -> Stream {
        let is_number = |arg: &Arg| {
            arg.known == Known::Number || arg.as_exact().is_some_and(|it| it.parse::<u32>().is_ok())
        };
        if run.name == "seq" && run.args.iter().all(is_number) {
            return Stream::Number;
        }
        let args: Option<Vec<_>> = run.args.iter().map(Arg::as_exact).collect();
        let line = |text: &str| Stream::Text(format!("{text}\n").into());
        let folder =
            |path: Option<&Path>| path.and_then(Path::to_str).map(line).unwrap_or_default();
        let is_plain =
            |text: &&str| !text.starts_with('-') && !text.contains('\\') && !text.is_empty();
        let Some(args) = args else { return Stream::Unknown };
        let from_input = run.parsed.operands.is_empty();
        match (&*run.name, args.as_slice()) {
            ("echo", words) if words.iter().all(is_plain) => line(&words.join(" ")),
            ("cat", []) => run.input.clone(),
            ("pwd", []) => folder(run.cwd()),
            ("basename", [path, suffix @ ..])
                if is_plain(path) && suffix.len() < 2 && suffix.iter().all(is_plain) =>
            {
                let name = path
                    .trim_end_matches('/')
                    .rsplit('/')
                    .next()
                    .filter(|it| !it.is_empty())
                    .unwrap_or("/");
                let stem =
                    suffix.first().and_then(|it| name.strip_suffix(it)).filter(|it| !it.is_empty());
                line(stem.unwrap_or(name))
            }
            ("dirname", [path])
                if is_plain(path) && !path.contains("//") && !path.ends_with('/') =>
            {
                line(
                    path.rsplit_once('/')
                        .map_or(".", |(folder, _)| if folder.is_empty() { "/" } else { folder }),
                )
            }
            ("git_rev-parse", ["--show-toplevel"]) => {
                let cwd =
                    run.cwd().and_then(|cwd| self.findings.resolve(cwd).ok()).map(|it| it.real);
                folder(cwd.as_ref().and_then(|it| self.findings.disk().repository_of(it)))
            }
            ("git_rev-parse", ["HEAD"] | ["--short", "HEAD"]) => Stream::Word,
            ("git_merge-base", [a, b]) if is_plain(a) && is_plain(b) => Stream::Word,
            ("nproc", []) | ("id", ["-u" | "-g"]) | ("date", ["+%s"]) => Stream::Number,
            ("wc", ["-l" | "-c" | "-w"]) => Stream::Number,
            ("grep", _)
                if run.parsed.has("-c")
                    && run.parsed.options.len() == 1
                    && run.files().is_empty() =>
            {
                Stream::Number
            }
            ("git_ls-files", _)
                if only_has(run, "-z -m -o -c --others --modified --cached --exclude-standard") =>
            {
                Stream::Names
            }
            ("git_diff", _)
                if run.parsed.has("--name-only")
                    && only_has(run, "--name-only --cached --staged --diff-filter") =>
            {
                Stream::Names
            }
            ("ls", _) if only_has(run, "-1 -t -r -d -a -A -S") => Stream::Names,
            _ if !matches!(run.input, Stream::Names)
                && !matches!(run.input, Stream::Paths(it) if !it.nul) =>
            {
                Stream::Unknown
            }
            // These leave out or reorder whole lines, and add none.
            ("sort", _) if from_input && only_has(run, "-u -r -n -V") => run.input.clone(),
            ("head" | "tail", _) if from_input && only_has(run, "-n -NUMBER") => run.input.clone(),
            ("grep", _) if run.files().is_empty() && only_has(run, "-v -E -F -i -e -w") => {
                run.input.clone()
            }
            ("uniq", []) => run.input.clone(),
            _ => Stream::Unknown,
        }
    }
}

fn only_has(run: &Run<'_>, names: &str) -> bool {
    run.parsed.options.iter().all(|option| names.split(' ').any(|it| it == option.name))
}
