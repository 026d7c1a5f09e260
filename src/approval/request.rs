//! A request as the ledger holds it: facts in the chain, and details that can be erased.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smol_str::SmolStr;

use super::{
    Allowable, BatchKind, Channel, Choice, Class, Fingerprint, Millis, ProcessId, Reach, RequestId,
    Reversibility, Risk, Sender, TraceId,
};
use crate::words;

/// What the rules need to know about a request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    /// Names the request.
    pub request_id: RequestId,
    /// The piece of work that it belongs to.
    pub trace_id: TraceId,
    /// Who asks.
    pub sender: Sender,
    /// Where it comes from.
    pub channel: Channel,
    /// The tool that would run.
    pub tool_name: SmolStr,
    /// The class that names the action.
    pub effect_class: Class,
    /// Its further effects. A batch has to cover these too.
    pub extra_classes: Vec<Class>,
    /// The requester's claim, or worse where the daemon found worse.
    pub reversibility: Reversibility,
    /// The requester's claim, or worse where the daemon found worse.
    pub risk: Risk,
    /// How long it waits for an answer.
    pub timeout: Millis,
    /// Tells a retry from another request with the same id.
    pub fingerprint: Fingerprint,
    /// What the daemon found out for itself.
    pub found: Findings,
}

/// What the daemon learned from the world about a request.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    /// A class, program or target is on the never list.
    pub never: bool,
    /// Why no batch may reach it, if the world gives a reason.
    pub no_batch: Option<NoBatch>,
    /// Whether its targets will be saved before it runs.
    pub copy: CopyPlan,
    /// Every effect is a change to its targets.
    pub files_only: bool,
    /// The executor says that it can reverse the other effects.
    pub executor_reverses: bool,
    /// It names paths or scripts, which have to be looked at again at the moment of granting.
    pub recheck: bool,
    /// It came through a guest's socket, so its paths are only claims.
    pub guest: bool,
    /// The agent host whose hook sent it. That host's descendants cannot decide.
    pub host: Option<ProcessId>,
    /// How far its command can go, where myclaw's executor or nothing at all will hold it.
    pub reach: Option<Reach>,
    /// What batches have to cover in place of its own classes, if that differs.
    pub batch_classes: Vec<Class>,
    /// The running command that tried this effect.
    pub held_by: Option<RequestId>,
    /// It asks to leave its confinement, or its host's sandbox.
    pub leaves_confinement: bool,
    /// There is no action: it only asks for a batch of this length.
    pub opens_batch: Option<Millis>,
    /// The kind of that batch.
    pub opens_kind: BatchKind,
    /// Those of its batch classes that an allowance may cover.
    pub allowable: Vec<Allowable>,
    /// The root of its project, if it has any such class.
    pub project: Option<String>,
}

words! {
    /// Why a request cannot be batched.
    NoBatch {
        Forbidden = "forbidden_path",
        Irreversible = "irreversible",
        TooWide = "too_wide",
        NoPath = "no_path",
        OutsideScope = "outside_scope",
        NotBorneOut = "not_borne_out",
        /// The policy or the requester wants a card for it every time.
        AlwaysAsk = "always_ask",
    }
}

impl NoBatch {
    /// The reason, for a person.
    pub fn explain(self) -> &'static str {
        match self {
            Self::Forbidden => "it touches a forbidden path",
            Self::Irreversible => "it is irreversible",
            Self::TooWide => "it would be too wide",
            Self::NoPath => "it names no path to check against its class",
            Self::OutsideScope => "a target is outside the scope of its class",
            Self::NotBorneOut => "the command does something other than it claims",
            Self::AlwaysAsk => "it always gets a card",
        }
    }
}

words! {
    /// What becomes of a request's targets before it is granted.
    CopyPlan {
        /// There is nothing to save.
        Nothing = "nothing",
        /// They are saved, or the action does not run.
        Planned = "planned",
        /// They cannot be saved, and the card says so.
        Impossible = "impossible",
    }
}

#[expect(clippy::derivable_impls, reason = "`words!` has no place for `#[default]`")]
impl Default for CopyPlan {
    fn default() -> Self {
        Self::Nothing
    }
}

impl Request {
    /// Every class, the main one first.
    pub fn classes(&self) -> impl Iterator<Item = &Class> + Clone {
        std::iter::once(&self.effect_class).chain(&self.extra_classes)
    }

    /// The name of the guest that sent it, if one did.
    pub fn guest(&self) -> Option<&str> {
        self.sender.as_str().split(':').next().filter(|_| self.found.guest)
    }

    /// The classes that batches have to cover, and that choosing a batch opens, each once.
    pub fn batch_classes(&self) -> impl Iterator<Item = &Class> + Clone {
        let own = self.classes().filter(|_| self.found.batch_classes.is_empty());
        let all = self.found.batch_classes.iter().chain(own);
        let earlier = all.clone();
        let is_first = move |(index, class): &(usize, &Class)| {
            earlier.clone().take(*index).all(|earlier| earlier.key() != class.key())
        };
        all.enumerate().filter(is_first).map(|(_, class)| class)
    }

    /// The class that the tutor counts it under: the first that a batch would be opened on.
    pub(crate) fn tutor_class(&self) -> &Class {
        self.found.batch_classes.first().unwrap_or(&self.effect_class)
    }

    /// The request as `choice` grants it. Once it is let out, no journal records its changes, so
    /// its files are saved beforehand.
    pub(crate) fn granted_by(self: &Arc<Self>, choice: Choice) -> Arc<Self> {
        let mut granted = self.clone();
        if choice == Choice::Unconfined {
            let found = &mut Arc::make_mut(&mut granted).found;
            (found.reach, found.recheck) = (Some(Reach::Unconfined), true);
            if found.copy == CopyPlan::Nothing {
                found.copy = CopyPlan::Planned;
            }
        }
        granted
    }

    /// The kind of batch that it asks for, if that is all that it does.
    pub fn opens(&self) -> Option<BatchKind> {
        self.found.opens_batch.map(|_| self.found.opens_kind)
    }

    /// The classes on which choosing a batch opens one.
    pub fn batchable_classes(&self) -> impl Iterator<Item = &Class> + Clone {
        self.batch_classes().filter(|class| !self.is_exclusive(class))
    }

    /// Why no batch may be opened by this request or grant it. `None` means that one may.
    pub fn no_batch(&self) -> Option<NoBatch> {
        self.bar().or(self.batchable_classes().next().is_none().then_some(NoBatch::Forbidden))
    }

    /// What keeps every batch and every allowance away from it.
    pub(super) fn bar(&self) -> Option<NoBatch> {
        let irreversible = self.reversibility == Reversibility::Irreversible;
        let unbounded = self.batch_classes().any(|class| class.key().is_unbounded());
        // Only the daemon can find that something stays in its project.
        let found = &self.found;
        let is_claimed = self.classes().any(|class| class.name.is_confined());
        let is_loose = found.guest || found.reach == Some(Reach::Unconfined);
        let is_unfounded = is_claimed && found.opens_batch.is_none()
            || is_loose && found.batch_classes.iter().any(|class| class.name.is_confined());
        // The variants are in order of how much they tell the reader.
        [
            self.found.no_batch,
            irreversible.then_some(NoBatch::Irreversible),
            unbounded.then_some(NoBatch::TooWide),
            is_unfounded.then_some(NoBatch::NotBorneOut),
            found.leaves_confinement.then_some(NoBatch::AlwaysAsk),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// Whether the daemon has to go to the disk before it can release a grant.
    pub fn needs_preparing(&self) -> bool {
        self.found.recheck || self.found.copy == CopyPlan::Planned
    }

    /// Whether approving it always takes a typed word.
    pub fn is_grave(&self) -> bool {
        self.reversibility == Reversibility::Irreversible && self.risk == Risk::High
            || self.found.leaves_confinement
            || self.found.allowable.iter().any(|own| own.class.key().destroys_data())
    }
}

/// The erasable part of a request. Secrets in it are masked; nothing in it is escaped.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestDetails {
    /// The requester's own account.
    pub summary: String,
    /// The tool's arguments.
    pub args: Map<String, Value>,
    /// The folder that relative paths start from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    /// Where that folder leads, if there is a link on the way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub real_cwd: Option<PathBuf>,
    /// The root of the project that it was made in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<PathBuf>,
    /// The paths that it touches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<TargetPath>,
    /// Folders that are saved for undo although the action is not known to touch them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub protect: Vec<TargetPath>,
    /// The scripts that the command names, as they were when it was asked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scripts: Vec<Script>,
    /// Whether the command's targets depend on what its patterns match on disk.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub globbed: bool,
    /// Whether the command may go on after its end is reported, with no process to tell by.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub outlives: bool,
    /// The classes that the daemon itself gives to the command and its programs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub found_classes: Vec<super::EffectClass>,
    /// The command's programs that have an effect, up to the last that destroys something.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub invocations: Vec<Invocation>,
    /// The lines of a unified diff, for an edit.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diff: Vec<String>,
    /// The arguments that the diff stands for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diffed: Vec<SmolStr>,
    /// What else myclaw found that a reader should know.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The particulars behind [`Findings::no_batch`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_batch: Option<String>,
    /// The pattern behind [`Findings::never`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub never: Option<String>,
    /// What undo would restore, or why no copy can be made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<String>,
    /// Whether the command may change more in its project than its targets.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub changes_unnamed: bool,
    /// The project's other worktrees in which it may do so.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_trees: Vec<PathBuf>,
    /// What was to hold the command, if the requester said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confinement: Option<super::Confinement>,
    /// What a confined command may reach besides its project.
    #[serde(skip_serializing_if = "super::ExtraReach::is_empty")]
    #[serde(rename = "allowance")]
    pub extra_reach: super::ExtraReach,
    /// For a held effect, the command that tried it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_command: Option<String>,
    /// The first line of the person's prompt that began the trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_label: Option<String>,
    /// The agent host's name for the conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The subagent that asks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subagent: Option<String>,
    /// Whether a rule of the person's own makes the agent host ask as well.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub host_asks_too: bool,
    /// How long it waits while no approver is reachable. Its held effects wait no longer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patience: Option<Millis>,
    /// What stands for the arguments that were not recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted: Option<super::Omitted>,
}

/// A path that a request touches, and where it led when the request was made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetPath {
    /// As it was written.
    pub given: PathBuf,
    /// Resolved up to its last component, which may be a symlink.
    pub location: PathBuf,
    /// Resolved to the end.
    pub real: PathBuf,
    /// What is done to it.
    pub change: Change,
    /// The verb of the class that has to reach it, where the command shows which.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verb: Option<SmolStr>,
}

impl TargetPath {
    /// Where it is and, if that is a link, where it leads.
    pub fn places(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(&*self.location).chain((self.real != self.location).then_some(&*self.real))
    }
}

words! {
    /// What an action does to a target.
    Change {
        Read = "read",
        /// Makes a folder, and touches nothing in one that is there.
        Create = "create",
        Write = "write",
        /// Takes it away to another place.
        Move = "move",
        Remove = "remove",
    }
}

impl Change {
    /// Whether what lies below a folder is touched along with it.
    pub fn is_deep(self) -> bool {
        self != Self::Create
    }
}

/// A program that a command runs to some effect, with its wrappers taken off.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Invocation {
    /// Its bare name and its arguments, expanded. `None` is only known once it runs.
    pub words: Vec<Option<String>>,
    /// The folder that it starts in, if that is known.
    pub cwd: Option<PathBuf>,
    /// Whether it is known to destroy something or to leave the machine.
    pub destroys: bool,
}

/// A file that a command runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    /// Where the command looks for it.
    pub path: PathBuf,
    /// A keyed digest of its content, or `None` if there was no such file.
    pub digest: Option<Fingerprint>,
}

/// How much of an action a list or a notice shows.
const HEADLINE_CHARS_MAX: usize = 200;

impl RequestDetails {
    /// The action in one escaped line, for lists: the command, else the tool with its targets or
    /// summary. It is cut if long, so it never stands in for the card.
    pub fn headline(&self, request: &Request) -> String {
        let held =
            self.held_command.as_ref().map(|command| format!("{}, for {command}", self.summary));
        let text = held.or_else(|| self.command()).unwrap_or_else(|| {
            let paths: Vec<_> = self
                .targets
                .iter()
                .take(20)
                .map(|target| target.location.to_string_lossy())
                .collect();
            let object = if paths.is_empty() { self.summary.clone() } else { paths.join(" ") };
            format!("{} {object}", request.tool_name)
        });
        match text.char_indices().nth(HEADLINE_CHARS_MAX) {
            Some((end, _)) => format!("{}…", crate::text::escape(&text[..end])),
            None => crate::text::escape(&text).into_owned(),
        }
    }

    /// Puts to `list` all that the never list judges a request by: the classes that are claimed and
    /// found, and each target with the verb that is done to it.
    pub fn on_never_list<T>(
        &self,
        request: &Request,
        list: impl FnOnce(&[Class], &[(&str, &Path)]) -> T,
    ) -> T {
        let found =
            self.found_classes.iter().map(|name| Class { name: name.clone(), resolved: None });
        let classes: Vec<_> = request.classes().cloned().chain(found).collect();
        let targets = self.targets.iter().flat_map(|target| {
            let verbs: &[&str] = match target.change {
                Change::Read => &["fs_read"],
                Change::Create | Change::Write => &["fs_write"],
                // What is moved away is gone from its place.
                Change::Move => &["fs_write", "fs_delete"],
                Change::Remove => &["fs_delete"],
            };
            target.places().flat_map(move |path| verbs.iter().map(move |verb| (*verb, path)))
        });
        list(&classes, &targets.collect::<Vec<_>>())
    }

    /// The command as shell text, if the arguments hold one. Words of an `argv` are quoted so
    /// that different lists never read the same.
    pub fn command(&self) -> Option<String> {
        let text = self.args.get("command").and_then(Value::as_str).map(str::to_owned);
        text.or_else(|| {
            let argv = self.args.get("argv")?.as_array()?;
            let words: Option<Vec<_>> = argv.iter().map(|word| word.as_str().map(quote)).collect();
            Some(words?.join(" "))
        })
    }
}

/// A word as a shell would need it. This is for reading, so NUL is let through to be escaped.
pub fn quote(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-+=%@:,./•".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
