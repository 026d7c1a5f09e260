//! A card's sentences about reach, undo, batches and the tutor.

use std::path::Path;

use super::{CardReach, Facts, Folders, Lesson, shown};
use crate::approval::{
    Confinement, CopyPlan, EffectClass, Millis, NoBatch, PastBatch, Reach, Request, RequestDetails,
    Reversibility, Settings, Track,
};
use crate::text::{count, escape};

pub(super) fn reach(
    request: &Request,
    details: &RequestDetails,
    facts: &Facts,
) -> Option<CardReach> {
    let found = &request.found;
    let text = match (found.reach, details.confinement) {
        _ if found.leaves_confinement => {
            "it asks to be let out of its confinement: it could then do all you can".into()
        }
        (Some(Reach::ReadOnly), _) => "confined: it can read, and change nothing of yours".into(),
        (Some(Reach::Project), _) => confined(details, facts),
        (Some(Reach::Unconfined), Some(Confinement::Unavailable)) => {
            "not confined: it can do all you can. `myclaw doctor` says how to mend that".into()
        }
        (Some(Reach::Unconfined), Some(Confinement::Kernel)) => {
            "not confined (it needs the outside): it can do all you can".into()
        }
        (Some(Reach::Unconfined), _) => "not confined: it can do all you can".into(),
        (None, _) if details.command().is_none() => return None,
        (None, _) if found.guest => "whatever the guest's own boundary allows".into(),
        (None, Some(Confinement::HostSandbox)) => {
            "whatever the agent host's own sandbox allows".into()
        }
        (None, _) => return None,
    };
    Some(CardReach { level: found.reach, text: shown(&text) })
}

fn confined(details: &RequestDetails, facts: &Facts) -> String {
    let project = facts.folders.project.as_ref();
    let is_inside = |path: &Path| project.is_some_and(|project| path.starts_with(project));
    let mut named = details.targets.iter().chain(&details.protect);
    let places = match (project, named.any(|target| !is_inside(&target.real))) {
        (Some(_), false) => "the project",
        (Some(_), true) => "the project and the paths named here",
        (None, true) => "the paths named here",
        (None, false) if details.project.is_some() && facts.folders.home.is_none() => "the project",
        (None, false) => "temporary files",
    };
    let hosts = match details.extra_reach.hosts.join(", ") {
        none if none.is_empty() => none,
        hosts => format!(" and {hosts}"),
    };
    format!("confined to {places}{hosts}; anything more gets a card")
}

/// What an effect with this verb does to its scope.
pub(super) fn verb_in_words(verb: &str) -> Option<&'static str> {
    Some(match verb {
        "net_connect" => "connect to",
        "socket_connect" => "connect to the socket",
        "git_fetch" => "fetch from",
        "git_push" => "push to",
        "git_sign" => "sign a commit or tag with the key",
        "registry_token" => "send your token to the registry",
        "db_destroy" => "destroy data in the database",
        "db_unread" => "use an encrypted connection, which myclaw cannot read, to the database",
        "fs_read" => "read",
        "fs_write" => "change",
        "fs_delete" => "delete",
        _ => return None,
    })
}

/// What a held command is trying, as the end of "it is trying to ...".
pub(super) fn trying(request: &Request, details: &RequestDetails, folders: &Folders) -> String {
    let class = request.effect_class.key();
    let Some(verb) = verb_in_words(class.verb()) else { return shown(&format!("do {class}")) };
    let file = details.targets.first().map(|target| folders.short(&target.location));
    let is_folder =
        details.targets.first().is_some_and(|target| class.place() == Some(&target.real));
    let verb = match class.verb() {
        "fs_read" if is_folder && class.scope().ends_with("/*") => "read the files in",
        _ => verb,
    };
    shown(&format!("{verb} {}", file.as_deref().unwrap_or(class.scope())))
}

/// What a reader should know of the servers that a card would open.
pub(super) fn connection_note(request: &Request) -> Option<&'static str> {
    let is_ours = request.found.held_by.is_some() || request.opens().is_some();
    let mut classes = request.classes().map(|class| class.key()).filter(|_| is_ours);
    let server = classes.find(|class| matches!(class.verb(), "net_connect" | "socket_connect"))?;
    match server.scope() {
        web if web.ends_with(":443") || web.ends_with(":80") => None,
        local if local.starts_with(['/', '@']) || local.starts_with("localhost:") => Some(
            "myclaw reads what is sent to PostgreSQL and Redis, and asks before data is destroyed. \
             It cannot read any other kind of connection.",
        ),
        _ => Some(
            "myclaw cannot read an encrypted connection: if this is a database, nothing asks \
             before data is destroyed.",
        ),
    }
}

/// What a batch on `class` covers, in words where its spelling does not say.
pub fn batch_in_words(class: &str) -> String {
    let class = EffectClass::new(class);
    let (scope, place) = (class.scope(), class.scope().trim_end_matches("/*"));
    match class.verb() {
        "confined" => format!("all work inside {place}"),
        "fs_read" => format!("reading {place}"),
        "fs_write" => format!("changes to {place}"),
        "fs_delete" => format!("deleting in {place}"),
        "git_fetch" | "web_fetch" => format!("fetching from {scope}"),
        "git_sign" => format!("signing with the key {scope}"),
        "env_read" => format!("the variable {scope}"),
        "registry_token" => format!("your token for the registry {scope}"),
        "net_connect" | "socket_connect" => format!("connections to {scope}"),
        "db_unread" => {
            format!("connections to {scope} that myclaw cannot read, whatever they destroy")
        }
        "db_destroy" => format!("destroying the data in {scope}"),
        _ => class.to_string(),
    }
}

pub(super) fn lapsed(batch: &PastBatch) -> String {
    let tools = batch.tools.iter().map(|(tool, uses)| format!("{uses} {tool}"));
    let work = match (batch.uses, Vec::from_iter(tools).join(", ")) {
        (0, _) => "It granted nothing.".to_owned(),
        (uses, tools) => format!("It granted {} unseen: {tools}.", count(uses, "request")),
    };
    shown(&format!("The last batch on this ran out {}. {work}", ago(batch.ended)))
}

/// How long ago something was, to the minute.
pub fn ago(span: Millis) -> String {
    match span.0 / 60_000 {
        0 => "less than a minute ago".to_owned(),
        minutes => format!("{} ago", count(minutes, "minute")),
    }
}

pub(super) fn pushes(request: &Request) -> bool {
    request
        .classes()
        .any(|class| class.name.verb() == "git_push" || class.name.as_str() == "shell_run:git_push")
}

pub(super) fn undo(request: &Request, details: &RequestDetails) -> String {
    let found = &request.found;
    let copy = shown(details.copy.as_deref().unwrap_or("its targets"));
    let others = match (found.files_only, found.executor_reverses) {
        (true, _) => "",
        (false, true) => "; the requester says that it can reverse the rest",
        (false, false) => "; any other effect stays",
    };
    let verb = request.effect_class.name.verb();
    let has_verb = ["restore ", "remove "].iter().any(|verb| copy.starts_with(verb));
    match found.copy {
        _ if let Some(kind) = request.opens() => {
            format!("`myclaw approvals revoke` ends the {} at any time", kind.noun())
        }
        _ if details.extra_reach.destroys_data => {
            "the data is gone for good, as undo has no copy of a database".to_owned()
        }
        _ if pushes(request) => "undo cannot take back a push".to_owned(),
        _ if found.held_by.is_some() => match request.reversibility {
            _ if verb == "db_destroy" => "the data is gone for good, as undo has no copy of it",
            _ if matches!(verb, "git_fetch" | "git_sign") => "undo would restore the repository",
            Reversibility::Reversible => "undo would restore it, as a copy is saved first",
            Reversibility::ReversibleWithCost => "undo cannot take back what is read or sent",
            Reversibility::Irreversible => "undo is not possible, as no copy can be saved",
        }
        .to_owned(),
        CopyPlan::Nothing
            if request
                .classes()
                .all(|class| matches!(class.name.verb(), "fs_read" | "env_read")) =>
        {
            "it changes nothing, but undo cannot take back what is read".to_owned()
        }
        CopyPlan::Nothing | CopyPlan::Planned
            if found.reach == Some(Reach::Project) && details.copy.is_none() =>
        {
            "undo would restore the files that it changes, but not build output".to_owned()
        }
        CopyPlan::Planned if has_verb => format!("undo would {copy}{others}"),
        CopyPlan::Planned => format!("undo would restore {copy}{others}"),
        CopyPlan::Impossible => format!("undo is not possible, as no copy can be saved: {copy}"),
        CopyPlan::Nothing if found.executor_reverses => {
            "the requester says that it can reverse this; myclaw saves nothing".to_owned()
        }
        CopyPlan::Nothing if found.guest => {
            "undo is not possible, as a guest's files are not saved".to_owned()
        }
        CopyPlan::Nothing if request.reversibility == Reversibility::Irreversible => {
            "undo is not possible".to_owned()
        }
        CopyPlan::Nothing if request.reversibility == Reversibility::Reversible => {
            "by hand, as undo has no file to restore".to_owned()
        }
        CopyPlan::Nothing => "only by hand; undo is not possible".to_owned(),
    }
}

pub(super) fn no_batch(why: NoBatch, request: &Request, details: &RequestDetails) -> String {
    match details.no_batch.as_ref().filter(|_| request.found.no_batch == Some(why)) {
        Some(particulars) if why == NoBatch::AlwaysAsk => shown(particulars),
        Some(particulars) => format!("{}: {}", why.explain(), escape(particulars)),
        None if request.found.no_batch.is_none() && why == NoBatch::Forbidden => {
            "the file holds secrets".to_owned()
        }
        None => why.explain().to_owned(),
    }
}

pub(super) fn lesson(request: &Request, track: Track, settings: &Settings) -> Lesson {
    let period = match track.span {
        span if span > Millis::days(1) => count(span.0.div_ceil(Millis::days(1).0), "day"),
        span if span > Millis::minutes(60) => count(span.0.div_ceil(Millis::minutes(60).0), "hour"),
        span if span > Millis::minutes(1) => count(span.0.div_ceil(Millis::minutes(1).0), "minute"),
        _ => "minute".to_owned(),
    };
    let history = if track.approvals >= track.streak {
        format!(
            "Such a request was approved {} in the last {period}.",
            count(track.approvals, "time")
        )
    } else {
        format!("Such a request was approved {} in a row.", count(track.streak, "time"))
    };
    let class = &request.tutor_class().name;
    let scope = escape(class.scope());
    let effect = match class.verb() {
        "fs_write" => format!("It creates or overwrites files in {scope}."),
        "fs_delete" => format!("It deletes files in {scope}."),
        "net_connect" | "socket_connect" => format!("It can send anything to {scope}."),
        "fs_read" => format!("It reads {scope}, and the agent may be told what is there."),
        "confined" => format!("It can change or delete any file in {scope}."),
        "shell_run" if request.found.reach == Some(Reach::Project) => {
            "It runs the command, confined.".to_owned()
        }
        "shell_run" => "It runs the command with all the rights of the requester.".to_owned(),
        verb if let Some(verb) = verb_in_words(verb) => {
            format!("It lets a command {verb} {scope}.")
        }
        "env_read" => format!("It gives a command the secret in {scope}."),
        verb => format!("It lets {} do {} on {scope}.", escape(&request.tool_name), escape(verb)),
    };
    let way_back = match request.reversibility {
        Reversibility::Reversible => "It can be taken back, if you notice in time.",
        Reversibility::ReversibleWithCost => {
            "Taking it back is work for you, and may not be complete."
        }
        Reversibility::Irreversible => "Once it has run, it cannot be taken back.",
    };
    Lesson { history, explanation: format!("{effect} {way_back}"), mute_ms: settings.tutor_mute }
}
