//! What a push would send, where to, and whether it forces. The remote is not asked.

use super::Finder;
use super::git_call::{Arguments, GitCall};
use crate::approval::Fact;
use crate::git::{Repository, Setting};
use crate::text::count;

const FORCE: &str = "-f --force --force-with-lease";
const FLAGS: &str = "-f --force --force-with-lease --force-if-includes -d --delete --all \
    --branches --mirror --tags --follow-tags --prune -u --set-upstream --no-verify --verify \
    --atomic -q --quiet -v --verbose --progress --porcelain";

/// What options add to the refs that are named.
const EXTRAS: [(&str, &str); 4] = [
    ("--all --branches", "Publishes every branch."),
    ("--tags", "Publishes every tag."),
    ("--follow-tags", "Publishes the tags of these commits too."),
    ("--prune", "Deletes the remote's branches that are not here."),
];

struct Push<'a> {
    repository: &'a Repository<'a>,
    arguments: Arguments<'a>,
    remote: &'a str,
    branch: Option<&'a str>,
}

impl Finder<'_> {
    pub(super) fn push(&mut self, repository: &Repository, call: &GitCall) -> Option<()> {
        let arguments = call.arguments(FLAGS, "-o --push-option")?;
        let operands = arguments.all_operands();
        let branch = repository.branch().filter(|_| !self.has_run_git(&["checkout", "switch"]));
        let of_branch =
            |name| repository.settings.text(&format!("branch.{}.{name}", branch.as_ref()?));
        let remote = (operands.first().copied())
            .or_else(|| of_branch("pushremote"))
            .or_else(|| repository.settings.text("remote.pushdefault"))
            .or_else(|| of_branch("remote"))
            .unwrap_or("origin");
        let push = Push { repository, arguments, remote, branch: branch.as_deref() };

        let is_mirror = push.arguments.has("--mirror")
            || repository.settings.is_true(&format!("remote.{remote}.mirror"));
        let refspecs = match operands.get(1..).unwrap_or_default() {
            [] if is_mirror || push.arguments.has("--all --branches --tags") => Vec::new(),
            [] => push.default_refspecs()?,
            named => named.iter().map(|refspec| (*refspec).to_owned()).collect(),
        };
        if refspecs.len() > Fact::SAMPLES_MAX {
            return None;
        }
        let mut facts = Vec::new();
        for refspec in &refspecs {
            let destination = push.describe(refspec, &mut facts)?;
            self.facts.at_stake.push(destination);
        }
        if is_mirror {
            let text =
                format!("Forces {remote} to match: it overwrites and deletes branches there.");
            facts.push(Fact::alert(text));
        }
        let extras = EXTRAS.iter().filter(|(options, _)| push.arguments.has(options));
        facts.extend(extras.map(|(_, text)| Fact::alert(*text)));
        if refspecs.is_empty() && push.arguments.has(FORCE) {
            facts.push(Fact::alert("It forces: what only the remote has is lost."));
        }
        if self.has_run_git(&["commit"]) {
            facts.push(Fact::alert("It also publishes the commit that it makes first."));
        }
        let addresses = repository.ask(&["remote", "get-url", "--push", "--all", "--", remote]);
        if let Some(addresses) = addresses {
            let addresses = Vec::from_iter(addresses.lines()).join(" and ");
            facts.push(Fact::plain(format!("{remote} is {addresses}")));
        }
        facts.into_iter().for_each(|fact| self.add(fact));
        self.facts.at_stake.push(remote.to_owned());
        Some(())
    }
}

impl Push<'_> {
    fn default_refspecs(&self) -> Option<Vec<String>> {
        let key = format!("remote.{}.push", self.remote);
        let configured = self.repository.settings.in_force().filter(|setting| setting.key == key);
        let configured: Vec<_> = configured.filter_map(Setting::text).map(str::to_owned).collect();
        if !configured.is_empty() {
            return Some(configured);
        }
        let branch = self.branch?;
        match self.repository.settings.text("push.default").unwrap_or("simple") {
            "simple" | "current" | "upstream" | "tracking" => Some(vec![branch.to_owned()]),
            _ => None,
        }
    }

    /// Where `source` goes when no destination is written.
    fn destination_of<'s>(&'s self, source: &'s str) -> Option<&'s str> {
        let name = if matches!(source, "HEAD" | "@") { self.branch? } else { source };
        if self.repository.settings.text(&format!("remote.{}.push", self.remote)).is_some() {
            // Its patterns can send a branch anywhere.
            return None;
        }
        let follows =
            matches!(self.repository.settings.text("push.default"), Some("upstream" | "tracking"));
        let upstream = self.repository.settings.text(&format!("branch.{name}.merge"));
        Some(upstream.filter(|_| follows && name == source).unwrap_or(name))
    }

    /// Adds the facts of one refspec, and gives the name of what it changes on the remote.
    fn describe(&self, refspec: &str, facts: &mut Vec<Fact>) -> Option<String> {
        let (repository, remote) = (self.repository, self.remote);
        let is_forced = refspec.starts_with('+') || self.arguments.has(FORCE);
        let refspec = Some(refspec.trim_start_matches('+')).filter(|spec| !spec.contains('*'))?;
        if self.branch.is_none() && refspec.starts_with("HEAD") && repository.branch().is_some() {
            // The command changes the branch first.
            return None;
        }
        let (source, destination) = match refspec.split_once(':') {
            Some((_, "")) => return None,
            Some(both) => both,
            None if self.arguments.has("-d --delete") => ("", refspec),
            None => (refspec, self.destination_of(refspec)?),
        };
        let name = destination.trim_start_matches("refs/heads/");
        if source.is_empty() {
            facts.push(Fact::alert(format!("Deletes {name} on {remote}.")));
            return Some(name.to_owned());
        }
        let theirs = repository.commit(&format!("refs/remotes/{remote}/{name}"));
        let Some(ours) = repository.commit(source) else {
            let force = if is_forced { ", by force" } else { "" };
            facts.push(Fact::alert(format!("Publishes {source} to {name} on {remote}{force}.")));
            return Some(name.to_owned());
        };
        let is_tag = repository.commit(&format!("refs/tags/{source}")).is_some();
        let (known, place) = match &theirs {
            Some(theirs) => (theirs.clone(), name.to_owned()),
            None if is_tag => (format!("--remotes={remote}"), format!("the tag {name}")),
            None => (format!("--remotes={remote}"), format!("a new branch {name}")),
        };
        let (total, newest) = repository.commits(&[&ours, "--not", &known])?;
        let force = if is_forced { "by force" } else { "without force" };
        let text = format!("Publishes {} to {place} on {remote}, {force}.", count(total, "commit"));
        facts.push(Fact::alert(text).listing(newest, total));
        if let Some(theirs) = theirs.filter(|_| is_forced) {
            let (total, newest) = repository.commits(&[&theirs, "--not", &ours])?;
            facts.push(match total {
                0 => Fact::plain("It overwrites nothing there, as of the last fetch."),
                _ => {
                    let commits = count(total, "commit");
                    let text = format!("Overwrites {commits} there, as of the last fetch.");
                    Fact::alert(text).listing(newest, total)
                }
            });
        }
        Some(name.to_owned())
    }
}
