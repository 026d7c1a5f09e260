//! A git command line, read as git reads it. Whatever is not understood gives no reading at all.

use std::path::{Path, PathBuf};

/// A subcommand with its arguments.
pub(super) struct GitCall<'a> {
    pub cwd: PathBuf,
    pub subcommand: &'a str,
    /// Whether an option before the subcommand changes git's settings or its repository.
    pub is_redirected: bool,
    args: &'a [&'a str],
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Arguments<'a> {
    /// Each option, such as `-f` or `--force`, with its value.
    options: Vec<(String, Option<&'a str>)>,
    /// The operands before `--`.
    pub operands: Vec<&'a str>,
    /// Those after it, if it is there.
    pub paths: Option<Vec<&'a str>>,
}

fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

impl<'a> GitCall<'a> {
    pub(super) fn of(words: &'a [&'a str], cwd: &Path) -> Option<Self> {
        let (mut cwd, mut is_redirected) = (cwd.to_owned(), false);
        let mut rest = words.strip_prefix(&["git"])?;
        loop {
            rest = match rest {
                ["-C", folder, rest @ ..] => {
                    cwd.push(folder);
                    rest
                }
                ["-P" | "--no-pager" | "--no-optional-locks", rest @ ..] => rest,
                ["-c" | "--git-dir" | "--work-tree" | "--namespace", _, rest @ ..] => {
                    is_redirected = true;
                    rest
                }
                [option, rest @ ..] if option.starts_with('-') => {
                    is_redirected = true;
                    rest
                }
                [subcommand, args @ ..] => {
                    return Some(Self { cwd, subcommand, is_redirected, args });
                }
                [] => return None,
            };
        }
    }

    /// The arguments, if every option is one of `flags` or of `valued`, which take a value.
    pub(super) fn arguments(&self, flags: &str, valued: &str) -> Option<Arguments<'a>> {
        let mut found = Arguments::default();
        let mut args = self.args.iter().copied();
        while let Some(arg) = args.next() {
            if arg == "--" {
                found.paths = Some(args.by_ref().collect());
            } else if arg.starts_with("--") {
                let (name, value) = arg.split_once('=').map_or((arg, None), |(n, v)| (n, Some(v)));
                let value = match is_among(name, valued) {
                    true => Some(value.or_else(|| args.next())?),
                    false => is_among(name, flags).then_some(value)?,
                };
                found.options.push((name.to_owned(), value));
            } else if let Some(letters) = arg.strip_prefix('-').filter(|rest| !rest.is_empty()) {
                for (index, letter) in letters.char_indices() {
                    let name = format!("-{letter}");
                    if is_among(&name, valued) {
                        let attached = Some(&letters[index + 1..]).filter(|rest| !rest.is_empty());
                        found.options.push((name, Some(attached.or_else(|| args.next())?)));
                        break;
                    }
                    found.options.push((is_among(&name, flags).then_some(name)?, None));
                }
            } else {
                found.operands.push(arg);
            }
        }
        Some(found)
    }
}

impl<'a> Arguments<'a> {
    /// How many times one of these options is given.
    pub(super) fn count(&self, names: &str) -> usize {
        self.options.iter().filter(|(name, _)| is_among(name, names)).count()
    }

    pub(super) fn has(&self, names: &str) -> bool {
        self.count(names) > 0
    }

    pub(super) fn values(&self, names: &str) -> impl Iterator<Item = &'a str> {
        self.options
            .iter()
            .filter(|(name, _)| is_among(name, names))
            .filter_map(|(_, value)| *value)
    }

    /// The operands on both sides of `--`.
    pub(super) fn all_operands(&self) -> Vec<&'a str> {
        self.operands.iter().chain(self.paths.iter().flatten()).copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clusters_values_and_dashes_are_read_as_git_reads_them() {
        let words = ["git", "-C", "sub", "clean", "-ffdea", "--exclude", "b", "c", "--", "-d"];
        let call = GitCall::of(&words, Path::new("/p")).unwrap();
        assert_eq!((call.cwd.as_path(), call.subcommand), (Path::new("/p/sub"), "clean"));
        let arguments = call.arguments("-f -d", "-e --exclude").unwrap();
        assert_eq!((arguments.count("-f"), arguments.count("-d")), (2, 1));
        assert_eq!(Vec::from_iter(arguments.values("-e --exclude")), ["a", "b"]);
        assert_eq!(arguments.all_operands(), ["c", "-d"]);
        assert_eq!(call.arguments("-f", "-e --exclude"), None);
    }
}
