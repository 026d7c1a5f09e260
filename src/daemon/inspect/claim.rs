//! Holds a request's classes against its targets and its command.

use std::path::Path;

use super::Inspection;
use crate::approval::{Change, Class, EffectClass, NoBatch, Risk, TargetPath};
use crate::policy::Verdict;

impl Inspection<'_> {
    pub(super) fn check_claim(&mut self) {
        let listed = self
            .details
            .on_never_list(&self.request, |classes, targets| self.policy.never(classes, targets));
        let is_refused =
            self.command.as_ref().is_some_and(|command| command.verdict == Verdict::Never);
        self.request.found.never = listed.is_some() || is_refused;
        self.details.never = listed;

        if let Some(why) = self.details.targets.iter().find_map(|target| self.forbidden(target)) {
            self.request.risk = Risk::High;
            self.bar(NoBatch::Forbidden, why);
        }
        let too_wide = self
            .request
            .batch_classes()
            .find(|class| self.policy.is_too_wide(class))
            .map(|class| class.name.to_string());
        if let Some(class) = too_wide {
            self.bar(NoBatch::TooWide, class);
        }
        if self.request.found.opens_batch.is_some() {
            return;
        }
        self.check_scopes();
        if let Some(why) = self.not_borne_out() {
            self.bar(NoBatch::NotBorneOut, why);
        }
        if let Some(why) = self.command.as_ref().and_then(|command| command.no_batch.clone()) {
            self.bar(NoBatch::AlwaysAsk, why);
        }
    }

    fn forbidden(&self, target: &TargetPath) -> Option<String> {
        target.places().find_map(|path| {
            let why = self.policy.forbidden(path, target.reaches_below(path))?;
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
    fn not_borne_out(&self) -> Option<String> {
        let claimed = || self.request.classes().map(|class| &class.name);
        let mut shell_classes = claimed().filter(|class| class.verb() == "shell_run");
        let args = &self.details.args;
        let Some(command) = &self.command else {
            return (self.has_command || shell_classes.next().is_some())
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
