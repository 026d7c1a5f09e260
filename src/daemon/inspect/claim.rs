//! Holds a requester's own account against its targets and its command. Python, `myclaw request`
//! and guests give one.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Inspection, unknown_folder};
use crate::approval::{
    Change, Class, Confinement, EffectClass, NoBatch, Reversibility, Risk, TargetPath,
};
use crate::policy::{Context, Dialect, Effects, Judgement, Policy, Verdict};
use crate::protocol::{ApprovalRequest, RpcError};

/// The effects of the command in `args`, if they hold one.
pub(crate) fn analyse_command(
    policy: &Policy,
    args: &Map<String, Value>,
    context: &Context,
) -> Option<Effects> {
    if let Some(Value::String(command)) = args.get("command") {
        return Some(policy.analyse_command(command, context));
    }
    Some(policy.analyse_argv(&Vec::deserialize(args.get("argv")?).ok()?, context))
}

/// For other classes, an argument called `command` is not known to be a shell's.
fn has_command(claim: &ApprovalRequest) -> bool {
    let may_run = |class: &EffectClass| {
        class.is_fs() || ["shell_run", "web_fetch", "web_send"].contains(&class.verb())
    };
    claim.classes().any(may_run)
        && ["command", "argv"].iter().any(|key| claim.args.contains_key(*key))
}

impl Inspection<'_> {
    pub(super) fn check_claim(&mut self, claim: &ApprovalRequest) -> Result<(), RpcError> {
        let cwd = self.details.cwd.clone().unwrap_or_else(unknown_folder);
        let context =
            (has_command(claim) || claim.cwd.is_some()).then(|| self.context(claim, &cwd));
        self.details.project = context.as_ref().map(|context| context.project.clone());
        let confinement = self.details.confinement.filter(|_| !claim.unconfined);
        let confinement = confinement.unwrap_or(Confinement::Off);
        let command = (context.as_ref().filter(|_| has_command(claim)))
            .and_then(|context| analyse_command(self.policy, &claim.args, context))
            .map(|effects| effects.weigh(confinement));
        self.find_claimed_targets(claim, command.as_ref(), &cwd)?;
        if let Some(context) = context.filter(|_| confinement == Confinement::Kernel) {
            self.find_batch_classes(command.as_ref(), &context);
        }
        if let Some(why) = self.details.targets.iter().find_map(|target| self.forbidden(target)) {
            self.request.risk = Risk::High;
            self.bar(NoBatch::Forbidden, why);
        }
        if self.request.found.opens_batch.is_none() {
            self.check_scopes();
            if let Some(why) = self.not_borne_out(claim, command.as_ref()) {
                self.bar(NoBatch::NotBorneOut, why);
            }
        }
        if let Some(command) = command {
            self.raise_claim(&command);
            self.adopt_command(command);
        }
        Ok(())
    }

    fn context(&self, claim: &ApprovalRequest, cwd: &Path) -> Context {
        let given = self.details.project.as_ref().map(|project| Context::new(cwd, project));
        (given.unwrap_or_else(|| self.policy.context(cwd.to_owned())))
            .read_by(claim.shell.unwrap_or(Dialect::Bash))
    }

    /// A requester's own policy may know a program that ours does not, but cannot make light of
    /// what ours finds in those that it knows.
    fn raise_claim(&mut self, command: &Judgement) {
        self.request.found.never = command.verdict == Verdict::Never;
        self.request.risk = self.request.risk.max(command.risk);
        let is_irreversible = command.reversibility == Reversibility::Irreversible;
        if is_irreversible && (command.risk == Risk::High || !command.unknown_programs_only) {
            self.request.reversibility = Reversibility::Irreversible;
        }
    }

    /// The requester says only what will hold its commands. The rest is the policy's finding.
    fn find_batch_classes(&mut self, command: Option<&Judgement>, context: &Context) {
        let changes = self.details.targets.iter().map(|target| (&*target.location, target.change));
        let of_files;
        let found = match command {
            _ if self.request.found.held_by.is_some() => return,
            Some(command) => command,
            None if self.is_about_files() => {
                of_files = self.policy.analyse_changes(changes, context).weigh(Confinement::Kernel);
                &of_files
            }
            None => return,
        };
        let is_found = |class: &&Class| {
            class.name.is_fs()
                || found.classes.iter().chain(&found.programs).any(|own| *own == class.name)
        };
        let unfound = self.request.classes().filter(|class| !is_found(class)).cloned().collect();
        self.adopt_batch_classes(found, unfound);
        let is_covered = !self.request.found.batch_classes.is_empty();
        if let Some(why) = found.no_batch.clone().filter(|_| is_covered) {
            self.bar(NoBatch::AlwaysAsk, why);
        }
    }

    fn forbidden(&self, target: &TargetPath) -> Option<String> {
        if self.is_allowable_env_file(target) {
            return None;
        }
        target.places().find_map(|path| {
            // The supervisor judges each file that a command then reads in a folder.
            let is_watched = self.request.found.held_by.is_some() && target.change == Change::Read;
            let why = self.policy.forbidden(path, target.reaches_below(path) && !is_watched)?;
            Some(format!("{} ({why})", path.display()))
        })
    }

    /// Every target has to lie in the scope of a class about files, if the request has one.
    fn check_scopes(&mut self) {
        let scopes = self
            .request
            .classes()
            .map(Class::key)
            .filter_map(|key| Some((key.verb(), key.place()?)));
        if scopes.clone().next().is_none() {
            return;
        }
        let is_inside = |target: &TargetPath, path: &Path| {
            let mut scopes = scopes.clone().filter(|(verb, _)| target.is_allowed_by(verb));
            scopes.any(|(_, scope)| scope.is_absolute() && path.starts_with(scope))
        };
        let mut places = self
            .details
            .targets
            .iter()
            .flat_map(|target| target.places().map(move |path| (target, path)));
        let outside = places
            .find(|(target, path)| !is_inside(target, path))
            .map(|(_, path)| path.display().to_string());
        drop((places, scopes));
        if self.details.targets.is_empty() {
            self.bar(NoBatch::NoPath, None);
        } else if let Some(path) = outside {
            self.bar(NoBatch::OutsideScope, path);
        }
    }

    /// How the classes that are claimed differ from those that the command has, if they do.
    fn not_borne_out(
        &self,
        claim: &ApprovalRequest,
        command: Option<&Judgement>,
    ) -> Option<String> {
        let claimed = || self.request.classes().map(|class| &class.name);
        let mut shell_classes = claimed().filter(|class| class.verb() == "shell_run");
        let args = &claim.args;
        let Some(command) = command else {
            return (has_command(claim) || shell_classes.next().is_some())
                .then(|| "its arguments hold no `command` text or `argv` list".to_owned());
        };
        if args.contains_key("command") && args.contains_key("argv") {
            return Some(
                "it has both a `command` and an `argv`, and either could be what runs".to_owned(),
            );
        }
        // Where a class is about files, the scopes were checked against each target.
        let is_claimed = |found: &&EffectClass| {
            claimed().any(|class| class == *found || found.is_fs() && class.verb() == found.verb())
        };
        let unclaimed: Vec<_> = command
            .classes
            .iter()
            .filter(|found| !is_claimed(found))
            .map(EffectClass::as_str)
            .collect();
        if !unclaimed.is_empty() {
            return Some(format!("myclaw finds {}", unclaimed.join(", ")));
        }
        let unfounded = shell_classes
            .find(|class| !command.classes.contains(class) && !command.programs.contains(class));
        unfounded.map(|class| format!("nothing in it is {class}"))
    }
}

impl TargetPath {
    /// Whether a class with this verb can stand for what is done to it.
    fn is_allowed_by(&self, verb: &str) -> bool {
        match &self.verb {
            Some(own) => own == verb,
            None => self.change == Change::Read || verb != "fs_read",
        }
    }

    /// Whether what lies below `path`, one of this target's places, is touched too.
    fn reaches_below(&self, path: &Path) -> bool {
        // Deleting or moving a link leaves what it leads to alone.
        self.change.is_deep() && (path == self.location || self.change < Change::Move)
    }
}
