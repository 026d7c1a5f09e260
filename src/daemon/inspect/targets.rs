//! Gathers the paths that a request touches, and resolves them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Inspection, unknown_folder};
use crate::approval::{Change, NoBatch, TargetPath};
use crate::policy::{Judgement, Policy, Resolved, patch};
use crate::protocol::{ApprovalRequest, ErrorKind, PathChange, RpcError};

const TARGETS_MAX: usize = 20_000;

/// The words of an argument's name that say it holds a path.
const PATH_WORDS: [&str; 26] = [
    "path",
    "paths",
    "file",
    "files",
    "filename",
    "filenames",
    "filepath",
    "dir",
    "dirs",
    "directory",
    "directories",
    "folder",
    "folders",
    "target",
    "targets",
    "source",
    "sources",
    "src",
    "from",
    "destination",
    "dest",
    "dst",
    "to",
    "output",
    "out",
    "outfile",
];
/// The words that make such an argument the place that something is taken from.
const SOURCE_WORDS: [&str; 5] = ["source", "sources", "src", "from", "old"];

/// Where `path` leads. If that cannot be told, the path as it stands, and why.
pub(crate) fn locate(policy: &Policy, path: &Path, cwd: &Path) -> (Resolved, Option<String>) {
    let as_it_stands =
        |why: String| (Resolved { location: cwd.join(path), real: cwd.join(path) }, Some(why));
    if cwd.join(path).starts_with(unknown_folder()) && !path.starts_with("~") {
        return as_it_stands(format!(
            "{} is relative, and the request gives no cwd",
            path.display()
        ));
    }
    match policy.resolve(path, cwd) {
        Ok(resolved) if resolved.location.to_str().and(resolved.real.to_str()).is_some() => {
            (resolved, None)
        }
        Ok(_) => as_it_stands(format!("{} leads to a name that is not UTF-8", path.display())),
        Err(cause) => as_it_stands(format!("{} cannot be resolved: {cause}", path.display())),
    }
}

/// The words of a name such as `file_path`, `filePath` or `FILE-PATH`.
fn words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut after_lower = false;
    for c in name.chars() {
        if !c.is_alphanumeric() || c.is_uppercase() && after_lower {
            words.push(String::new());
        }
        after_lower = c.is_lowercase();
        words
            .last_mut()
            .into_iter()
            .filter(|_| c.is_alphanumeric())
            .for_each(|word| word.extend(c.to_lowercase()));
    }
    words
}

/// Whether the argument `name` holds paths and, if so, whether they are sources.
pub(super) fn path_argument(name: &str) -> Option<bool> {
    let words = words(name);
    // A notebook's `new_source` is the text of a cell.
    let is_path = name != "new_source"
        && words.last().is_some_and(|last| PATH_WORDS.contains(&last.as_str()));
    is_path.then(|| words.iter().any(|word| SOURCE_WORDS.contains(&word.as_str())))
}

/// Adds the paths under the usual names in `value`, at any depth, with whether each is a source.
fn paths_in<'a>(name: &str, value: &'a Value, found: &mut Vec<(&'a Path, bool)>) {
    match value {
        Value::String(text) => {
            found.extend(path_argument(name).map(|is_source| (Path::new(text), is_source)))
        }
        Value::Array(items) => items.iter().for_each(|item| paths_in(name, item, found)),
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| paths_in(name, value, found))
        }
        _ => {}
    }
}

/// A path that a request names, not yet resolved.
pub(super) struct NamedPath {
    path: PathBuf,
    change: Change,
    /// The verb of the class that has to reach it, where that is known.
    verb: Option<&'static str>,
    /// Whether this says what the path is named for, so that a vaguer mention adds nothing.
    is_decisive: bool,
}

impl NamedPath {
    /// A path whose change is known.
    pub(super) fn found(path: PathBuf, change: Change) -> Self {
        Self { path, change, verb: Some(change.verb()), is_decisive: change != Change::Read }
    }

    /// A path whose change follows only from the request's class.
    fn mentioned(path: PathBuf, change: Change) -> Self {
        Self { verb: None, ..Self::found(path, change) }
    }
}

impl Inspection<'_> {
    /// Takes the targets from the command or patch, from `deletes`, `changes` and `targets`, and
    /// for a request about files from its arguments. No claim makes light of what those show.
    pub(super) fn find_claimed_targets(
        &mut self,
        asked: &ApprovalRequest,
        command: Option<&Judgement>,
        cwd: &Path,
    ) -> Result<(), RpcError> {
        let found = command.iter().flat_map(|command| &command.targets);
        let found = found.map(|target| (target.path.clone(), target.change));
        let patch = asked.args.get("patch").and_then(Value::as_str).map(patch::changes);
        let patched = patch.into_iter().flatten().flatten();
        let stated = found
            .chain(patched.map(|file| (cwd.join(file.path), file.change)))
            .chain(asked.deletes.iter().map(|path| (path.clone(), Change::Remove)));
        let mut named: Vec<_> =
            stated.map(|(path, change)| NamedPath::found(path, change)).collect();
        named.extend(asked.changes.iter().map(|PathChange { path, change }| match change {
            // A class about writing covers a read of its folder too.
            Change::Read => NamedPath::mentioned(path.clone(), *change),
            _ => NamedPath { is_decisive: false, ..NamedPath::found(path.clone(), *change) },
        }));

        let file_class = asked
            .classes()
            .filter(|class| class.is_fs())
            .min_by_key(|class| (class.verb() != "fs_write", class.verb() == "fs_read"));
        let change = match file_class.map(|class| class.verb()) {
            Some("fs_delete") => Change::Remove,
            Some("fs_read") => Change::Read,
            _ => Change::Write,
        };
        let mut in_args = Vec::new();
        if file_class.is_some() {
            asked.args.iter().for_each(|(name, value)| paths_in(name, value, &mut in_args));
        }
        let is_copy = words(&asked.tool_name).iter().any(|word| word == "copy" || word == "cp");
        named.extend(in_args.into_iter().map(|(path, is_source)| {
            let change = match (is_source && change == Change::Write, is_copy) {
                (true, true) => Change::Read,
                (true, false) => Change::Move,
                (false, _) => change,
            };
            NamedPath::mentioned(path.to_owned(), change)
        }));
        named.extend(asked.targets.iter().map(|path| NamedPath::mentioned(path.clone(), change)));
        self.add_targets(named, &asked.protect, cwd)
    }

    /// Resolves the targets and the protected folders, and keeps each once.
    pub(super) fn add_targets(
        &mut self,
        named: Vec<NamedPath>,
        protect: &[PathBuf],
        cwd: &Path,
    ) -> Result<(), RpcError> {
        if named.len() + protect.len() > TARGETS_MAX {
            return Err(RpcError::new(
                ErrorKind::Limit,
                format!("a request can name {TARGETS_MAX} paths: name their folder"),
            ));
        }

        // For each path, the changes so far, and whether each is decisive.
        let mut seen: HashMap<PathBuf, Vec<(Change, bool)>> = HashMap::new();
        for NamedPath { path, change, verb, is_decisive } in named {
            let target = self.resolved(path, cwd, change, verb);
            let known = seen.entry(target.location.clone()).or_default();
            let says_as_much = |(known, settles): &(Change, bool)| {
                *known == change || verb.is_none() && (*settles || *known > change)
            };
            if !known.iter().any(says_as_much) {
                known.push((change, is_decisive));
                self.details.targets.push(target);
            }
        }
        for path in protect {
            let target = self.resolved(path.clone(), cwd, Change::Write, None);
            self.details.protect.push(target);
        }
        Ok(())
    }

    fn resolved(
        &mut self,
        given: PathBuf,
        cwd: &Path,
        change: Change,
        verb: Option<&str>,
    ) -> TargetPath {
        let (Resolved { location, real }, mut fault) = locate(self.policy, &given, cwd);
        if given.to_str().is_none() {
            fault = Some(format!("the name {} is not UTF-8", given.display()));
        }
        if let Some(why) = fault {
            self.bar(NoBatch::NoPath, why.clone());
            self.no_copy.get_or_insert(why);
        }
        TargetPath { given, location, real, change, verb: verb.map(Into::into) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_hold_paths_by_the_last_word_of_their_name() {
        for name in [
            "path",
            "file_path",
            "filePath",
            "notebook_path",
            "DESTINATION",
            "output-dir",
            "new_path",
        ] {
            assert_eq!(path_argument(name), Some(false), "{name}");
        }
        for name in ["source", "src", "old_path", "sourcePath"] {
            assert_eq!(path_argument(name), Some(true), "{name}");
        }
        for name in ["content", "new_source", "file_text", "profile", "old_string", ""] {
            assert_eq!(path_argument(name), None, "{name}");
        }
    }
}
