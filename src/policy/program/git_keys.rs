//! The addresses and the key that a git command is going to use, so that its own card can name them.
//!
//! This only saves a second card. The executor sees what is really used, and holds any other.

use std::path::Path;

use super::Run;
use crate::git::{Layout, Setting, Settings, refs};
use crate::policy::effects::Weight;
use crate::policy::pattern::is_listed;
use crate::policy::rule::Effect;
use crate::policy::shell::{Arg, Shell};
use crate::policy::{GitAddress, GitUse, expand_home};

const FETCHING: [&str; 6] = ["fetch", "pull", "clone", "ls-remote", "remote show", "remote update"];
const COMMITTING: [&str; 6] = ["commit", "merge", "rebase", "cherry-pick", "revert", "pull"];

/// A git command, with the settings that it starts from.
struct Call<'c> {
    run: &'c Run<'c>,
    subcommand: &'c str,
    settings: Settings,
    branch: Option<String>,
}

impl Shell<'_, '_> {
    pub(super) fn expect_git_uses(&mut self, run: &Run<'_>) {
        let subcommand = run.words.strip_prefix("git ").unwrap_or_default();
        let (is_push, is_fetch) = (subcommand == "push", FETCHING.contains(&subcommand));
        let may_sign = subcommand == "tag" || COMMITTING.contains(&subcommand);
        let cwd =
            run.cwd().filter(|_| run.effect > Effect::None && (is_push || is_fetch || may_sign));
        let Some(cwd) = cwd.and_then(|cwd| self.analysis.resolve(cwd).ok()).map(|cwd| cwd.real)
        else {
            return;
        };
        let policy = self.analysis.policy;
        let layout = self.analysis.disk().repository_of(&cwd).and_then(Layout::of);
        let call = Call {
            run,
            subcommand,
            settings: layout.as_ref().map(|at| policy.git_settings(at)).unwrap_or_default(),
            branch: layout.as_ref().and_then(|layout| refs::branch(&layout.own)),
        };
        // Git goes to the top of its work tree before it looks at an address.
        let top = layout.as_ref().filter(|_| subcommand != "clone").map_or(&cwd, |at| &at.tree);
        let addresses = if is_push || is_fetch { call.addresses(is_push) } else { Vec::new() };
        for address in addresses.iter().filter_map(|address| GitAddress::parse(address)) {
            let address = match address {
                GitAddress::Local(folder) => self.other_repository(&top.join(folder), is_fetch),
                remote => Some(remote),
            };
            let used = if is_push { GitUse::Push } else { GitUse::Fetch };
            address.into_iter().for_each(|address| self.expect(&used(address.to_string())));
        }
        if let Some(key) = call.signing_key() {
            let is_file = call.settings.text("gpg.format") == Some("ssh");
            let file = Some(expand_home(Path::new(&key), &policy.home));
            let file = file.filter(|file| is_file && file.is_absolute());
            let real = file.and_then(|file| self.analysis.resolve(&file).ok());
            let key = real.map_or(key, |file| file.real.to_string_lossy().into_owned());
            self.expect(&GitUse::signing_with(&key));
        }
    }

    fn expect(&mut self, used: &GitUse) {
        let weight = match used {
            GitUse::Push(_) => Weight::DESTRUCTIVE,
            GitUse::Fetch(_) | GitUse::Sign(_) => Weight::COSTLY,
        };
        let stayed = self.analysis.effects.stays_in_project;
        self.analysis.effect(used.class().as_str(), weight, format!("git would {used}"));
        self.analysis.effects.stays_in_project = stayed && matches!(used, GitUse::Sign(_));
    }

    /// The address of a repository beyond the project. A fetch may read its git folder.
    fn other_repository(&mut self, folder: &Path, is_fetch: bool) -> Option<GitAddress> {
        let analysis = &mut *self.analysis;
        let real = analysis.resolve(folder).ok()?.real;
        let is_git_folder = |folder: &Path| {
            analysis.disk().is_file(&folder.join("HEAD"))
                && analysis.disk().is_folder(&folder.join("objects"))
        };
        let git_folder =
            [real.join(".git"), real.clone()].into_iter().find(|at| is_git_folder(at))?;
        if analysis.is_in_project(&real) || analysis.policy.is_credential_store(&real) {
            return None;
        }
        analysis.effects.shown.reads.extend(is_fetch.then_some(git_folder));
        Some(GitAddress::Local(real))
    }
}

impl Call<'_> {
    fn values(&self, key: &str) -> Vec<&str> {
        let settings = self.settings.in_force().filter(|setting| setting.key == key);
        settings.filter_map(Setting::text).collect()
    }

    fn of_branch(&self, name: &str) -> Option<&str> {
        self.settings.text(&format!("branch.{}.{name}", self.branch.as_ref()?))
    }

    fn addresses(&self, is_push: bool) -> Vec<String> {
        let named = self.run.parsed.operands.first();
        let is_for_all = !is_push
            && (self.subcommand == "remote update" && named.is_none()
                || self.run.args.iter().any(|arg| arg.text == "--all"));
        let remotes: Vec<_> = match named {
            _ if is_for_all => (self.settings.in_force())
                .filter_map(|setting| match setting.parts() {
                    ("remote", name, "url") => name,
                    _ => None,
                })
                .collect(),
            Some(named) => named.as_exact().into_iter().collect(),
            None if self.subcommand == "remote show" => Vec::new(),
            None => {
                let for_push =
                    self.of_branch("pushremote").or(self.settings.text("remote.pushdefault"));
                vec![for_push.filter(|_| is_push).or(self.of_branch("remote")).unwrap_or("origin")]
            }
        };
        remotes.into_iter().flat_map(|remote| self.addresses_of(remote, is_push)).collect()
    }

    /// A word that names no remote is an address itself.
    fn addresses_of(&self, remote: &str, is_push: bool) -> Vec<String> {
        let for_push = self.values(&format!("remote.{remote}.pushurl"));
        if is_push && !for_push.is_empty() {
            let rewrite = |url: &str| self.rewritten(url, "insteadof").unwrap_or(url.to_owned());
            return for_push.into_iter().map(rewrite).collect();
        }
        let mut urls = self.values(&format!("remote.{remote}.url"));
        if urls.is_empty() {
            urls.push(remote);
        }
        let rewrite = |url: &str| {
            let for_push = self.rewritten(url, "pushinsteadof").filter(|_| is_push);
            for_push.or_else(|| self.rewritten(url, "insteadof")).unwrap_or(url.to_owned())
        };
        urls.into_iter().take(if is_push { usize::MAX } else { 1 }).map(rewrite).collect()
    }

    /// `url` after the longest of the settings `url.NEW.KEY = OLD` that fits its start.
    fn rewritten(&self, url: &str, key: &str) -> Option<String> {
        let fitting = self.settings.in_force().filter_map(|setting| match setting.parts() {
            ("url", Some(new), name) if name == key => {
                Some((new, url.strip_prefix(setting.text()?)?))
            }
            _ => None,
        });
        fitting.min_by_key(|(_, rest)| rest.len()).map(|(new, rest)| format!("{new}{rest}"))
    }

    /// The key as git names it to its signer, if it is going to sign.
    fn signing_key(&self) -> Option<String> {
        let (parsed, is_tag) = (&self.run.parsed, self.subcommand == "tag");
        let (setting, option) = match is_tag {
            true => ("tag.gpgsign", "-s --sign"),
            false => ("commit.gpgsign", "-S --gpg-sign"),
        };
        let turns_off = |arg: &Arg| is_listed(&arg.text, &format!("{setting}=false"));
        let is_usual = self.settings.is_true(setting)
            && (if is_tag { parsed.has("-a -m") } else { COMMITTING.contains(&self.subcommand) })
            && !self.run.args.iter().any(|arg| matches!(&*arg.text, "--no-gpg-sign" | "--no-sign"))
            && !self.run.earlier.values("-c").any(turns_off);
        if !is_usual && !parsed.has(option) {
            return None;
        }
        let identity = || {
            let (name, email) =
                self.settings.text("user.name").zip(self.settings.text("user.email"))?;
            Some(format!("{name} <{email}>"))
        };
        self.settings.text("user.signingkey").map(str::to_owned).or_else(identity)
    }
}
