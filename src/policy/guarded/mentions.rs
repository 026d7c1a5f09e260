//! The files that a command line, a script or a file of settings mentions.
//!
//! This reads no language. It takes the words that look like paths, so it errs toward too many.

use serde_json::Value;

use crate::policy::pattern::is_listed;

/// After one of these, and its options, comes a file that is run.
const RUNNERS: &str = ". source source_env source_env_if_exists exec env run sh bash zsh dash \
    python python3* node nodejs tsx ts-node bun deno ruby perl php lua entry require \
    require_relative";
const SCRIPTS: &str = "*.sh *.bash *.zsh *.py *.js *.mjs *.cjs *.ts *.mts *.rb *.pl *.php *.lua";
const SCRIPT_ENDINGS: [&str; 6] = [".js", ".mjs", ".cjs", ".ts", "/index.js", "/index.ts"];
const PYTHON_ENDINGS: [&str; 3] = [".py", "/__init__.py", "/__main__.py"];

/// What programs are given to read or to write, and never obey.
const DATA: &str = "*.md *.txt *.log *.lock *.csv *.jsonl *.db *.sqlite *.sqlite3 *.duckdb \
    package.json package-lock.json pyproject.toml Cargo.toml go.mod tsconfig*";

/// The files that a command runs without naming them, by how it begins.
const IMPLIED: &[(&str, &str)] = &[
    ("make", "Makefile GNUmakefile makefile"),
    ("just", "justfile Justfile .justfile"),
    ("use flake", "flake.nix"),
    ("use nix", "shell.nix default.nix"),
    ("use devenv", "devenv.nix"),
];

/// The keys of settings below which a path is prose or a pattern, or another project's.
const INERT_KEYS: &str = "permissions permission sandbox description statusMessage matcher \
    prompt instructions developer_instructions context watcher projects history";

/// How sure it is that a mentioned file is obeyed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// A program is given it. That counts if the file is there.
    Given,
    /// It is run if it is there, and so is what it mentions in turn.
    Run,
    /// The same, and it would be run as soon as somebody made it.
    Awaited,
    /// A folder that is put on `PATH`.
    Programs,
    /// It is no path, but the name of a script in `package.json`.
    PackageScript,
}

/// A path, which starts at the root if it is absolute and otherwise at any folder that fits.
pub(super) type Mention = (String, Role);

/// What a text is, which says how much its words mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// Settings, with a command or a path on each line.
    Settings,
    /// A program. Only the files that it runs or imports count.
    Script,
}

/// The texts in structured settings, as lines. A list is one line, as the arguments of a command.
pub(super) fn lines_of(settings: &Value) -> String {
    match settings {
        Value::String(text) => text.clone(),
        Value::Array(items) if items.iter().all(Value::is_string) => {
            let words = items.iter().filter_map(|item| shlex::try_quote(item.as_str()?).ok());
            words.collect::<Vec<_>>().join(" ")
        }
        Value::Array(items) => items.iter().map(lines_of).collect::<Vec<_>>().join("\n"),
        Value::Object(fields) => {
            let live = fields.iter().filter(|(key, _)| !is_listed(key, INERT_KEYS));
            let parts = fields.get("command").zip(fields.get("args"));
            let whole = parts.map(|(program, args)| [program, args].map(lines_of).join(" "));
            live.map(|(_, value)| lines_of(value)).chain(whole).collect::<Vec<_>>().join("\n")
        }
        _ => String::new(),
    }
}

/// The settings of pre-commit without the patterns that choose which files a hook checks.
pub(super) fn without_file_patterns(yaml: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '-']).len();
    let (mut kept, mut skipped_at) = (String::new(), None);
    for line in yaml.lines() {
        skipped_at.take_if(|at| !line.trim().is_empty() && indent(line) <= *at);
        let key = line[indent(line)..].split_once(':').map(|(key, _)| key);
        if skipped_at.is_none() && matches!(key, Some("exclude" | "files")) {
            skipped_at = Some(indent(line));
        }
        kept.extend([line, "\n"].into_iter().filter(|_| skipped_at.is_none()));
    }
    kept
}

pub(super) fn is_script_name(name: &str) -> bool {
    is_listed(name, SCRIPTS)
}

pub(super) fn mentions(text: &str, source: Source) -> Vec<Mention> {
    let is_comment = |line: &&str| ["#", "//", "/*", "* "].iter().any(|it| line.starts_with(it));
    let mut found = Vec::new();
    for line in text.lines().map(str::trim).filter(|line| !is_comment(line)) {
        if source == Source::Settings && line.contains(' ') {
            let quoted = shlex::split(line).into_iter().flatten().chain([line.to_owned()]);
            let spaced = quoted.filter(|word| word.contains(' ') && word.contains('/'));
            spaced.for_each(|word| add_path(&word, Role::Run, &mut found));
        }
        line.split([';', '&', '|']).for_each(|command| add_command(command, source, &mut found));
    }
    found
}

fn add_command(command: &str, source: Source, found: &mut Vec<Mention>) {
    let words = command.split(|c: char| c.is_whitespace() || "\"'`(){}[]<>=,:!\\".contains(c));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    if source == Source::Settings {
        let begins =
            |start: &str| start.split(' ').eq(words.iter().copied().take(start.split(' ').count()));
        let files = IMPLIED.iter().filter(|(start, _)| begins(start));
        let files = files.flat_map(|(_, files)| files.split(' '));
        found.extend(files.map(|file| (file.to_owned(), Role::Given)));
        let operands = Vec::from_iter(words.iter().copied().filter(|word| !word.starts_with('-')));
        if let ["npm" | "pnpm" | "yarn" | "bun", "run", name, ..]
        | ["npm" | "pnpm" | "yarn", name, ..] = operands[..]
        {
            found.push((name.to_owned(), Role::PackageScript));
        }
    }
    let (mut before, mut operand_before) = ("", "");
    for &word in &words {
        let is_run = is_listed(operand_before.rsplit('/').next().unwrap_or_default(), RUNNERS);
        // What follows a variable or a substitution, as in `"$(dirname "$0")/lib"`.
        let is_rooted = word.starts_with(['/', '$']) && word.contains('/');
        match before {
            _ if word.starts_with('-') || word.contains(['*', '?']) => {}
            "PATH_add" => add_path(word, Role::Programs, found),
            "import" | "from" | "-m" if !word.contains('/') => {
                let module = word.trim_start_matches('.').replace('.', "/");
                found.extend(PYTHON_ENDINGS.map(|end| (format!("{module}{end}"), Role::Awaited)));
                let packages = module.match_indices('/').map(|(end, _)| &module[..end]);
                found.extend(packages.map(|it| (format!("{it}/__init__.py"), Role::Awaited)));
            }
            _ if is_listed(word.rsplit('/').next().unwrap_or(word), DATA) => {}
            "import" | "from" | "require" if word.starts_with('.') => {
                let stem = word.strip_suffix(".js").unwrap_or(word);
                found.push((word.to_owned(), Role::Run));
                found.extend(SCRIPT_ENDINGS.map(|end| (format!("{stem}{end}"), Role::Run)));
            }
            _ if is_run || is_rooted || before.is_empty() && word.contains('/') => {
                let is_sure = is_script_name(word)
                    || is_listed(before, ". source source_env*")
                    || word.starts_with("./")
                    || source == Source::Settings && word.contains('/');
                add_path(word, if is_sure { Role::Awaited } else { Role::Run }, found);
            }
            _ if source == Source::Script => {}
            "" if is_script_name(word) => add_path(word, Role::Awaited, found),
            _ => add_path(word, Role::Given, found),
        }
        before = word;
        if !word.starts_with('-') {
            operand_before = word;
        }
    }
}

/// A variable at the start of a path may stand for any folder.
fn add_path(word: &str, role: Role, found: &mut Vec<Mention>) {
    if word.starts_with(['/', '$']) {
        let inner = word.split_once('/').map(|(_, inner)| inner);
        let inner = inner.filter(|inner| !inner.is_empty() && !inner.starts_with('/'));
        found.extend(inner.map(|inner| (inner.to_owned(), role)));
    }
    if !word.starts_with('$') {
        found.push((word.to_owned(), role));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str, source: Source, path: &str) -> bool {
        mentions(text, source).iter().any(|(found, _)| found == path)
    }

    #[test]
    fn a_path_is_found_however_its_folder_is_spelled() {
        for line in [
            "$CLAUDE_PROJECT_DIR/tools/check",
            "\"$CLAUDE_PROJECT_DIR\"/tools/check --fix",
            "${CLAUDE_PROJECT_DIR:-.}/tools/check",
            "bash -e \"$(git rev-parse --show-toplevel)/tools/check\"",
            "true && tools/check",
        ] {
            assert!(names(line, Source::Settings, "tools/check"), "{line}");
            assert!(names(line, Source::Script, "tools/check"), "{line}");
        }
        assert!(names("sh 'my tools/check'", Source::Settings, "my tools/check"));
    }

    #[test]
    fn the_files_that_a_hook_checks_are_not_those_that_it_runs() {
        let yaml = "hooks:\n  - exclude: src/a.py|src/b.py\n    entry: tools/one.sh\n  - id: two\n    \
                    files: |\n      (?x)^(\n\n        src/c.py\n      )$\n  - entry: tools/two.sh";
        let paths = ["src/b.py", "src/c.py", "tools/one.sh", "tools/two.sh"];
        let found = paths.map(|path| names(&without_file_patterns(yaml), Source::Script, path));
        assert_eq!(found, [false, false, true, true]);
    }

    #[test]
    fn a_script_names_what_it_runs_and_imports_but_not_what_it_works_on() {
        let script = "# sh old.sh\nruff check app.py >> hook.log\nfrom lib.rules import x\n\
                      const a = require('./shared')\n. helpers";
        let paths = ["old.sh", "app.py", "hook.log", "lib/rules.py", "./shared.js", "helpers"];
        let found = paths.map(|path| names(script, Source::Script, path));
        assert_eq!(found, [false, false, false, true, true, true]);
    }
}
