//! What git's destroying commands would lose. Each gives `None` where that cannot be found out.

use super::Finder;
use super::git_call::GitCall;
use crate::approval::Fact;
use crate::git::Repository;
use crate::text::count;

/// What uncommitted changes are measured against.
#[derive(Clone, Copy)]
enum Base {
    Head,
    Index,
}

impl Finder<'_> {
    pub(super) fn reset(&mut self, repository: &Repository, call: &GitCall) -> Option<()> {
        let arguments = call.arguments("--hard -q --quiet", "")?;
        let goal = match arguments.all_operands()[..] {
            [] => None,
            [name] => Some(repository.commit(name)?),
            _ => return None,
        };
        self.discarded_changes(repository, Base::Head, &[])?;
        let Some(goal) = goal else { return Some(()) };
        let range = format!("{goal}..HEAD");
        let (total, newest) = repository.commits(&[&range])?;
        if total > 0 {
            let (unpushed, _) = repository.commits(&[&range, "--not", "--remotes"])?;
            let branch = repository.branch().unwrap_or_else(|| "HEAD".to_owned());
            let commits = count(total, "commit");
            let text = format!("Takes {commits} off {branch}, {unpushed} of them on no remote.");
            self.add(Fact::alert(text).listing(newest, total));
            self.facts.at_stake.push(branch);
        }
        Some(())
    }

    pub(super) fn checkout(&mut self, repository: &Repository, call: &GitCall) -> Option<()> {
        let flags = "-f --force --discard-changes -q --quiet --detach --ours --theirs";
        let arguments = call.arguments(flags, "")?;
        let names_commit =
            arguments.operands.first().is_some_and(|first| repository.commit(first).is_some());
        let paths = arguments.all_operands().split_off(usize::from(names_commit));
        let base = if names_commit || paths.is_empty() { Base::Head } else { Base::Index };
        // What git cannot resolve yet may be a remote's branch, and no path.
        let is_branch = call.subcommand == "switch"
            || arguments.paths.is_none()
                && matches!(paths[..], [only] if arguments.has("-f --force")
                    && !call.cwd.join(only).exists());
        match is_branch {
            true => self.discarded_changes(repository, Base::Head, &[]),
            false => self.discarded_changes(repository, base, &paths),
        }
    }

    pub(super) fn restore(&mut self, repository: &Repository, call: &GitCall) -> Option<()> {
        let flags = "-S --staged -W --worktree -q --quiet --ours --theirs";
        let arguments = call.arguments(flags, "-s --source")?;
        let base = if arguments.has("-S --staged") { Base::Head } else { Base::Index };
        self.discarded_changes(repository, base, &arguments.all_operands())
    }

    fn discarded_changes(
        &mut self,
        repository: &Repository,
        base: Base,
        paths: &[&str],
    ) -> Option<()> {
        let compare: &[&str] = match base {
            Base::Head => &["diff-index", "HEAD"],
            Base::Index => &["diff-files"],
        };
        let options = ["--numstat", "-z", "--no-renames", "--ignore-submodules=all", "--"];
        let listing = repository.ask(&[compare, &options, paths].concat())?;
        let mut files: Vec<_> = listing.split_terminator('\0').filter_map(Changed::of).collect();
        files.sort_by_key(|file| std::cmp::Reverse(file.added + file.removed));
        if files.is_empty() {
            self.add(Fact::plain("No uncommitted change would be lost."));
            return Some(());
        }
        let added: u64 = files.iter().map(|file| file.added).sum();
        let removed: u64 = files.iter().map(|file| file.removed).sum();
        let text = format!(
            "Discards uncommitted work in {} (+{added} -{removed} lines).",
            count(files.len(), "file"),
        );
        let folders = &self.facts.folders;
        let samples = files.iter().map(|file| {
            let path = folders.short(&repository.worktree.join(file.path));
            match file.is_binary {
                true => format!("{path} (binary)"),
                false => format!("{path} (+{} -{})", file.added, file.removed),
            }
        });
        self.add(Fact::alert(text).listing(samples, files.len()));
        self.facts
            .at_stake
            .extend(files.iter().take(Fact::SAMPLES_MAX).map(|file| file.path.into()));
        Some(())
    }

    pub(super) fn clean(&mut self, repository: &Repository, call: &GitCall) -> Option<()> {
        let arguments = call.arguments("-d -f --force -x -X -q --quiet", "-e --exclude")?;
        let mut args = vec!["clean", "--dry-run"];
        args.extend(["-d", "-x", "-X"].into_iter().filter(|flag| arguments.has(flag)));
        // Given twice, it takes other repositories too.
        args.extend(std::iter::repeat_n("-f", arguments.count("-f --force").min(2)));
        args.extend(arguments.values("-e --exclude").flat_map(|pattern| ["-e", pattern]));
        args.push("--");
        args.extend(arguments.all_operands());
        let listing = repository.ask(&args)?;
        let names = listing.lines().filter_map(|line| line.strip_prefix("Would remove "));
        let paths: Vec<_> = names.map(|name| repository.cwd.join(unquoted(name))).collect();
        let paths: Vec<_> = paths.iter().map(|path| path.as_path()).collect();
        match self.deletion(&paths, "untracked file") {
            Some(fact) => self.add(Fact { is_alert: true, ..fact }),
            None => self.add(Fact::plain("No file would be deleted.")),
        }
        Some(())
    }

    pub(super) fn stash(&mut self, repository: &Repository, call: &GitCall) -> Option<()> {
        let arguments = call.arguments("-q --quiet", "")?;
        let listing = repository.ask(&["log", "-g", "--format=%gd %gs", "refs/stash", "--"])?;
        let stashes = listing.lines().map(str::to_owned);
        let lost: Vec<_> = match arguments.operands[..] {
            ["clear"] => stashes.collect(),
            ["drop"] => stashes.take(1).collect(),
            ["drop", name] => {
                let index = name.trim_start_matches("stash@{").trim_end_matches('}');
                stashes.skip(index.parse().ok()?).take(1).collect()
            }
            _ => return None,
        };
        let total = lost.len();
        let text = format!("Discards {}.", count(total, "stashed change"));
        self.add(Fact::alert(text).listing(lost, total));
        self.facts.at_stake.push("stash".to_owned());
        Some(())
    }

    pub(super) fn delete_branch(&mut self, repository: &Repository, call: &GitCall) -> Option<()> {
        let arguments = call.arguments("-D -d --delete -f --force -q --quiet", "")?;
        let branches = Some(&arguments.operands).filter(|_| arguments.has("-D -d --delete"))?;
        let tips: Option<Vec<_>> =
            branches.iter().map(|name| repository.commit(&format!("refs/heads/{name}"))).collect();
        let spared = branches.iter().map(|name| format!("--exclude={name}"));
        let range: Vec<_> = tips?.into_iter().chain(["--not".to_owned()]).chain(spared).collect();
        let mut range: Vec<_> = range.iter().map(String::as_str).collect();
        range.extend(["--branches", "--remotes", "--tags"]);
        self.add(match repository.commits(&range)? {
            (0, _) => Fact::plain("No commit would be lost: other branches have them all."),
            (total, newest) => {
                let text = format!("Loses {} that no other branch has.", count(total, "commit"));
                Fact::alert(text).listing(newest, total)
            }
        });
        Some(())
    }
}

/// A line of `--numstat`.
struct Changed<'a> {
    path: &'a str,
    added: u64,
    removed: u64,
    is_binary: bool,
}

impl<'a> Changed<'a> {
    fn of(line: &'a str) -> Option<Self> {
        let (added, rest) = line.split_once('\t')?;
        let (removed, path) = rest.split_once('\t')?;
        let is_binary = added == "-";
        let (added, removed) = (added.parse().unwrap_or(0), removed.parse().unwrap_or(0));
        (is_binary || added + removed > 0).then_some(Self { path, added, removed, is_binary })
    }
}

/// A name as it is on disk. Git quotes one with a quote, a backslash or a control character as C
/// does, which for all but rare characters is as JSON does.
fn unquoted(name: &str) -> String {
    let parsed = name.starts_with('"').then(|| serde_json::from_str(name).ok()).flatten();
    parsed.unwrap_or_else(|| name.to_owned())
}
