//! Takes secrets out of a request before any of it is recorded or sent.

use std::path::{Path, PathBuf};

use super::Inspection;
use crate::approval::{EffectClass, NoBatch};
use crate::policy::Policy;
use crate::text::{MASK, mask, mask_arguments};

/// `path` as it is recorded: with no secret, and as text.
pub(crate) fn masked_path(path: &Path) -> PathBuf {
    mask(&path.to_string_lossy()).into_owned().into()
}

impl Inspection<'_> {
    /// Masks paths and classes. One that is no longer what it was can be neither batched nor saved.
    pub(super) fn mask_paths(&mut self) {
        let details = &mut self.details;
        let targets = details.targets.iter_mut().chain(&mut details.protect);
        let paths = (targets
            .flat_map(|target| [&mut target.given, &mut target.location, &mut target.real]))
        .chain(details.scripts.iter_mut().map(|script| &mut script.path))
        .chain(&mut details.other_trees)
        .chain(details.cwd.iter_mut().chain(&mut details.real_cwd).chain(&mut details.project));
        let mut is_changed = false;
        for path in paths {
            let masked = masked_path(path);
            is_changed |= std::mem::replace(path, masked).as_os_str() != path.as_os_str();
        }
        let request = &mut self.request;
        let classes = std::iter::once(&mut request.effect_class)
            .chain(&mut request.extra_classes)
            .chain(&mut request.found.batch_classes);
        for class in
            classes.flat_map(|class| std::iter::once(&mut class.name).chain(&mut class.resolved))
        {
            let masked = masked_class(class);
            is_changed |= std::mem::replace(class, masked) != *class;
        }
        if is_changed {
            let why = "a path or class of it looks like a secret, and is masked";
            self.bar(NoBatch::AlwaysAsk, why.to_owned());
            if !self.details.targets.is_empty() || !self.details.protect.is_empty() {
                self.no_copy.get_or_insert_with(|| why.to_owned());
            }
        }
    }

    /// Masks the arguments, and all text that may quote them.
    pub(super) fn mask_text(&mut self) {
        let Self { request, details, command, .. } = self;
        request.tool_name = mask(&request.tool_name).as_ref().into();
        let secrets = mask_arguments(&mut details.args, &Policy::mask_command);
        // A note or a summary can quote a secret without the name that gave it away.
        let without_secrets = |text: &str| hide(text, secrets.iter().map(String::as_str));
        for class in &mut details.found_classes {
            *class = masked_class(&EffectClass::new(without_secrets(class.as_str())));
        }
        let withheld = command.iter().flat_map(|command| &command.withheld).map(String::as_str);
        for program in &mut details.invocations {
            for word in program.words.iter_mut().flatten() {
                *word = mask(&hide(&without_secrets(word), withheld.clone())).into_owned();
            }
            program.cwd = program.cwd.as_deref().map(masked_path);
        }
        let texts = details.notes.iter_mut().chain(&mut details.no_batch).chain(&mut details.copy);
        for text in texts.chain([&mut details.summary]) {
            *text = mask(&without_secrets(text)).into_owned();
        }
    }
}

/// `text` with a mask in place of each of `secrets`, wherever it is.
pub(super) fn hide<'a>(text: &str, secrets: impl Iterator<Item = &'a str>) -> String {
    /// Stands for a mask while the others are put in, so that none is looked for inside one.
    const PLACEHOLDER: &str = "\u{f8fe}";
    let marked = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, PLACEHOLDER));
    if marked == text { marked } else { marked.replace(PLACEHOLDER, MASK) }
}

/// Masks the scope alone, or `secret_read:prod` would pass for a key and its value.
fn masked_class(class: &EffectClass) -> EffectClass {
    EffectClass::new(class.as_str().splitn(2, ':').map(mask).collect::<Vec<_>>().join(":"))
}
