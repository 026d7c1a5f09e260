//! Which of git's settings a command may change, and which of its other files run nothing.

use std::path::Path;

use crate::git::{Setting, pointed_to};

/// Settings that name no program and no other settings, as `section.key` in lower case. A few more
/// are safe with some values.
const SAFE: &str = "core.repositoryformatversion core.filemode core.bare core.symlinks \
    core.logallrefupdates core.ignorecase core.precomposeunicode core.autocrlf core.eol \
    core.sparsecheckout core.sparsecheckoutcone index.sparse extensions.objectformat \
    extensions.refstorage extensions.worktreeconfig extensions.partialclone \
    user.name user.email init.defaultbranch \
    remote.url remote.fetch remote.tagopt remote.promisor remote.partialclonefilter branch.remote \
    branch.merge branch.rebase branch.description pull.rebase pull.ff push.autosetupremote \
    commit.gpgsign tag.gpgsign gc.auto maintenance.auto submodule.url submodule.active \
    lfs.repositoryformatversion rerere.enabled rerere.autoupdate fetch.prune rebase.autostash \
    rebase.autosquash merge.ff merge.conflictstyle diff.algorithm diff.renames core.quotepath \
    gitflow.base gitflow.master gitflow.develop gitflow.feature gitflow.bugfix gitflow.release \
    gitflow.hotfix gitflow.support gitflow.versiontag";

/// The steps of a rebase that run no program.
const STEPS: &str = "pick p reword r edit e squash s fixup f break b drop d label l reset t merge m noop update-ref u";
/// Any other name of a merge strategy is that of a program.
const STRATEGIES: &str = "ort recursive resolve octopus ours subtree";

/// What a change to one file of settings is judged by.
#[derive(Debug, Clone, Copy, Default)]
pub(in crate::confine) struct Context<'a> {
    /// Whether the person pushes from this repository. They do not from a clone or a fixture.
    pub is_projects: bool,
    /// Whether `git push` goes to the branch that `branch.NAME.merge` names.
    pub pushes_to_upstream: bool,
    /// The git folder, if it is a submodule's.
    pub submodule: Option<&'a Path>,
}

/// Whether going from `old` settings to `new` ones changes only what is safe.
pub(in crate::confine) fn is_safe_change(old: &[u8], new: &[u8], context: Context) -> bool {
    Setting::parse(old).zip(Setting::parse(new)).is_some_and(|(old, new)| {
        let is_risky = |setting: &&Setting| !is_safe(setting, context);
        let removed: Vec<_> = old.iter().filter(|setting| !new.contains(setting)).collect();
        let mut added = new.iter().filter(|setting| !old.contains(setting));
        let redirects = |setting| redirects(setting, &old, &removed, context);
        old.iter().filter(is_risky).eq(new.iter().filter(is_risky))
            && (!context.is_projects
                || !removed.iter().any(|setting| name(setting) == "remote.url")
                    && !added.any(redirects))
    })
}

/// A setting's key without its subsection.
fn name(setting: &Setting) -> String {
    let (section, _, name) = setting.parts();
    format!("{section}.{name}")
}

fn is_listed(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// An address such as `ext::COMMAND` names a program.
fn is_safe(setting: &Setting, context: Context) -> bool {
    let Some(value) = setting.text().filter(|value| !value.contains("::")) else { return false };
    match &*name(setting) {
        "core.worktree" => context.submodule.is_some_and(|folder| {
            pointed_to(&folder.join(value).join(".git")).is_some_and(|back| back == folder)
        }),
        "remote.mirror" | "push.default" => !context.is_projects,
        name => is_listed(name, SAFE),
    }
}

/// Whether adding `setting` to `old` would have the person's next push or fetch go elsewhere.
fn redirects(setting: &Setting, old: &[Setting], removed: &[&Setting], context: Context) -> bool {
    let mut alike = old.iter().filter(|before| name(before) == name(setting));
    let (subject, value) =
        (setting.parts().1.unwrap_or_default(), setting.text().unwrap_or_default());
    match &*name(setting) {
        "remote.url" | "submodule.url" => alike.any(|before| before.key == setting.key),
        "remote.fetch" => value.split_once(':').is_some_and(|(_, ours)| {
            !ours.starts_with(&format!("refs/remotes/{subject}/"))
                && !ours.starts_with("refs/tags/")
        }),
        "branch.remote" => {
            !matches!(value, "origin" | ".") && !alike.any(|before| before.value == setting.value)
        }
        "branch.merge" if value.strip_prefix("refs/heads/") == Some(subject) => false,
        // Git gives a new branch its remote and then this, and a renamed one its old section.
        "branch.merge" => {
            let is_new = old.iter().any(|before| before.key == format!("branch.{subject}.remote"));
            let is_renamed = removed.iter().any(|before| before.value == setting.value);
            context.pushes_to_upstream
                || alike.any(|before| before.key == setting.key)
                || !is_new && !is_renamed
        }
        _ => false,
    }
}

/// Whether the guarded file at `path`, with `new` in place of `old`, has git run nothing new.
pub(in crate::confine) fn is_harmless(path: &Path, old: &[u8], new: &[u8]) -> bool {
    let [old_text, text] = [old, new].map(String::from_utf8_lossy);
    if path.ends_with("rebase-merge/git-rebase-todo") {
        text.lines().all(|line| {
            let step = line.split_whitespace().next();
            step.is_none_or(|step| step == "#" || is_listed(step, STEPS))
                || old_text.lines().any(|before| before == line)
        })
    } else if path.ends_with("rebase-merge/strategy") {
        text.lines().all(|line| is_listed(line, STRATEGIES))
    } else if path.ends_with("sequencer/opts") {
        Setting::parse(new).is_some_and(|options| {
            let mut strategies = options.iter().filter(|option| option.key == "options.strategy");
            strategies.all(|option| option.text().is_some_and(|name| is_listed(name, STRATEGIES)))
        })
    } else if path.ends_with("config.worktree") {
        is_safe_change(old, new, Context { is_projects: true, ..Context::default() })
    } else if path.ends_with(".gitmodules") {
        Setting::parse(old).zip(Setting::parse(new)).is_some_and(|(old, new)| {
            new.iter().filter(|setting| !old.contains(setting)).all(|setting| {
                is_listed(&name(setting), "submodule.path submodule.url submodule.branch")
                    && setting.text().is_some_and(|it| !it.contains("::") && !it.starts_with('-'))
                    && !old.iter().any(|before| before.key == setting.key)
            })
        })
    } else {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "[core]\n\tbare = false\n\thooksPath = .husky\n[branch \"new\"]\n\tremote = origin\n\
        [branch \"work\"]\n\tremote = origin\n\tmerge = refs/heads/work\n[remote \"origin\"]\n\turl = /a\n";

    fn is_safe(new: &str, pushes_to_upstream: bool) -> bool {
        let context = Context { is_projects: true, pushes_to_upstream, submodule: None };
        is_safe_change(OLD.as_bytes(), new.as_bytes(), context)
    }

    #[test]
    fn settings_may_change_only_where_they_name_no_program_and_redirect_no_push() {
        for (more, expected) in [
            (
                "[remote \"b\"]\n\turl = https://example.org/b\n\tfetch = +refs/*:refs/remotes/b/*\n",
                true,
            ),
            ("\tfetch = +refs/heads/*:refs/heads/*\n", false),
            ("[branch \"x\"]\n\tremote = origin\n\tmerge = refs/heads/x\n", true),
            ("[branch \"new\"]\n\tmerge = refs/heads/main\n", true),
            ("[branch \"work\"]\n\tmerge = refs/heads/main\n", false),
            ("[branch \"x\"]\n\tmerge = refs/heads/main\n", false),
            ("[push]\n\tdefault = upstream\n", false),
            ("[core]\n\tworktree = /home\n", false),
            ("[user]\n\tname = \"A; B\"\n# a note\n", true),
            ("\turl = /elsewhere\n", false),
            ("[branch \"x\"]\n\tremote = host:elsewhere\n", false),
            ("[remote \"fork\"]\n\turl = ext::sh -c x\n", false),
            ("[remote \"fork\"]\n\turl = ext:\"\":sh\n", false),
            ("[branch \"main\"]\n\tremote = fork\n", false),
            ("[REMOTE \"origin\"]\n\turl = /elsewhere\n", false),
            ("[remote.origin]\n\turl = /elsewhere\n", false),
            ("[remote \"ori\\gin\"]\n\turl = /elsewhere\n", false),
            ("[core]\n\tfsmonitor = ./x\n", false),
            ("[CORE]\n\tFSMONITOR=./x\n", false),
            ("[core] fsmonitor = ./x\n", false),
            ("[user] [core]\n\tname = x\n", false),
            ("[alias]\n\tname = \\\n[user]\n\tname = !x\n", false),
            ("[include]\n\tpath = ../settings\n", false),
        ] {
            assert_eq!(is_safe(&format!("{OLD}{more}"), false), expected, "{more}");
        }
        assert!(!is_safe(&OLD.replace("\thooksPath = .husky\n", ""), false));
        assert!(!is_safe(&OLD.replace("\turl = /a\n", ""), false));
        assert!(is_safe(&OLD.replace("\"work\"", "\"renamed\""), false));
        assert!(!is_safe(&format!("{OLD}[branch \"new\"]\n\tmerge = refs/heads/main\n"), true));
    }
}
