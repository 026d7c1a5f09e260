//! A card's first line: what would happen, in the words of somebody who knows nothing of myclaw.

use super::{Folders, batch_in_words, shown, wording};
use crate::approval::{
    BatchKind, Change, Class, EffectClass, GUARDED_FILES, Reach, Request, RequestDetails,
    Reversibility, TargetPath,
};
use crate::text::count;

/// More things than this in one sentence are not read. The card's other lines have them all.
const CLAUSES_MAX: usize = 3;

/// The sentence, and whether it tells of something that cannot be taken back.
pub(super) fn headline(
    request: &Request,
    details: &RequestDetails,
    folders: &Folders,
) -> (String, bool) {
    let found = &request.found;
    let what = match request.opens() {
        Some(kind) => return (shown(&opening(request, kind)), false),
        None if found.held_by.is_some() && request.tool_name == GUARDED_FILES => {
            format!(
                "A command has changed {} that other programs run or obey.",
                count(details.targets.len(), "file")
            )
        }
        None if found.held_by.is_some() => {
            format!("A running command is trying to {}", wording::trying(request, details, folders))
        }
        None if details.command().is_some() || request.effect_class.name.verb() == "shell_run" => {
            shown(&running(request, details, folders))
        }
        None if matches!(request.effect_class.name.verb(), "policy_add" | "policy_remove") => {
            "Change your rules, for all agents.".to_owned()
        }
        None => shown(&using(request, details, folders)),
    };
    // What a confined command does to files is saved, however it counts.
    let is_saved = found.reach == Some(Reach::Project)
        && request.classes().all(|class| class.name.is_fs() || class.name.verb() == "shell_run")
        && !wording::pushes(request)
        && !details.extra_reach.destroys_data;
    match request.reversibility == Reversibility::Irreversible && !is_saved {
        true => (format!("{}. Undo cannot take that back.", what.trim_end_matches('.')), true),
        false => (what, false),
    }
}

fn opening(request: &Request, kind: BatchKind) -> String {
    let covered: Vec<_> =
        request.batch_classes().map(|class| batch_in_words(class.key().as_str())).collect();
    let length = request.found.opens_batch.unwrap_or_default();
    let verb = if kind == BatchKind::Allowance { "Allow" } else { "Show no card for" };
    let rest = if kind == BatchKind::Away { ", and deny all else" } else { "" };
    format!("{verb} {}{rest}, for {length}. Nothing runs now.", covered.join(" and "))
}

fn running(request: &Request, details: &RequestDetails, folders: &Folders) -> String {
    let project =
        folders.project.as_ref().or(details.project.as_ref()).map(|root| folders.with_tilde(root));
    let start = match (request.found.reach, project.filter(|project| is_one_word(project))) {
        (Some(Reach::ReadOnly), _) => "Run a command that changes nothing".to_owned(),
        (Some(Reach::Project), Some(project)) => {
            format!("Run a command that can change files in {project}")
        }
        (Some(Reach::Project), None) => "Run a confined command".to_owned(),
        (Some(Reach::Unconfined), _) => "Run a command with all your rights".to_owned(),
        (None, _) => "Run a command".to_owned(),
    };
    let root = folders.project.as_ref().or(details.project.as_ref());
    let is_outside = |target: &&TargetPath| root.is_none_or(|root| !target.real.starts_with(root));
    let changed = details.targets.iter().filter(|target| target.change != Change::Read);
    let outside = to_files(request, &Vec::from_iter(changed.filter(is_outside)), folders);
    let beyond = request.classes().filter_map(|class| deed(class.key(), folders));
    let destroys =
        details.extra_reach.destroys_data.then(|| "destroy data in a database".to_owned());
    let beyond: Vec<_> =
        destroys.into_iter().chain(beyond).chain(outside).take(CLAUSES_MAX).collect();
    match beyond.is_empty() {
        true => format!("{start}."),
        false => format!("{start}, and let it {}.", beyond.join(" and ")),
    }
}

/// What a class lets happen beyond changing files, as the end of "let it ...".
fn deed(class: &EffectClass, folders: &Folders) -> Option<String> {
    let verb = match class.verb() {
        "shell_run" if class.scope() == "git_push" => return Some("push commits".to_owned()),
        "fs_read" if class.scope().ends_with("/*") => "read the files in",
        "env_read" => "read the secret variable",
        "web_fetch" => "fetch from",
        "web_send" => "send data to",
        verb => {
            wording::verb_in_words(verb).filter(|_| !matches!(verb, "fs_write" | "fs_delete"))?
        }
    };
    let place = class.place().filter(|place| place.is_absolute());
    let scope = match place {
        Some(place) => folders.with_tilde(place),
        None => class.scope().trim_end_matches("/*").to_owned(),
    };
    is_one_word(&scope).then(|| format!("{verb} {scope}"))
}

/// What is done to `targets`, in a clause for each kind of change.
fn to_files(request: &Request, targets: &[&TargetPath], folders: &Folders) -> Vec<String> {
    let verbs = [
        (Change::Remove, "delete"),
        (Change::Move, "move"),
        (Change::Write, "write"),
        (Change::Create, "create"),
        (Change::Read, "read"),
    ];
    let clauses = verbs.into_iter().filter_map(|(change, verb)| {
        let paths = targets.iter().filter(|target| target.change == change);
        match &Vec::from_iter(paths.map(|target| folders.short(&target.location)))[..] {
            [] => None,
            [only] if is_one_word(only) && !request.found.guest => Some(format!("{verb} {only}")),
            all => Some(format!("{verb} {}", count(all.len(), "file"))),
        }
    });
    clauses.collect()
}

/// What a tool other than a shell would do.
fn using(request: &Request, details: &RequestDetails, folders: &Folders) -> String {
    let to_files = to_files(request, &Vec::from_iter(&details.targets), folders);
    let is_unsaid = |class: &&Class| {
        !class.name.is_fs() || class.name.verb() == "fs_read" && details.targets.is_empty()
    };
    let others = request.classes().filter(is_unsaid).map(|class| {
        let scope = class.name.scope();
        deed(class.key(), folders).unwrap_or_else(|| match is_one_word(&request.tool_name) {
            true if is_one_word(scope) && class.name.verb() != "tool_call" => {
                format!("use {} on {scope}", request.tool_name)
            }
            true => format!("use the tool {}", request.tool_name),
            false => "use a tool".to_owned(),
        })
    });
    let deeds: indexmap::IndexSet<_> = others.chain(to_files).collect();
    let deeds = Vec::from_iter(deeds.into_iter().take(CLAUSES_MAX)).join(" and ");
    format!("Let the agent {}.", if deeds.is_empty() { "use a tool on files" } else { &deeds })
}

/// Only such a name of the requester's goes into a sentence of myclaw's, which it cannot then continue.
fn is_one_word(name: &str) -> bool {
    (1..=60).contains(&name.len())
        && name.chars().all(|c| c.is_alphanumeric() || "~/._-:@*[]".contains(c))
}
