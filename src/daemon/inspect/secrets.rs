//! Takes secrets out of a request before any of it is recorded or sent.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Inspection;
use crate::approval::{EffectClass, NoBatch};
use crate::text::{mask, mask_json};

/// `path` as it is recorded: with no secret, and as text.
pub fn masked_path(path: &Path) -> PathBuf {
    mask(&path.to_string_lossy()).into_owned().into()
}

fn mask_in_place(text: &mut String) {
    if let Cow::Owned(masked) = mask(text) {
        *text = masked;
    }
}

impl Inspection<'_> {
    /// Masks paths and classes. One that is no longer what it was can be neither batched nor saved.
    pub(super) fn mask_paths(&mut self) {
        let details = &mut self.details;
        let targets = details.targets.iter_mut().chain(&mut details.protect);
        let paths = (targets
            .flat_map(|target| [&mut target.given, &mut target.location, &mut target.real]))
        .chain(details.scripts.iter_mut().map(|script| &mut script.path))
        .chain(details.cwd.iter_mut().chain(&mut details.project));
        let mut is_changed = false;
        for path in paths {
            let masked = masked_path(path);
            is_changed |= std::mem::replace(path, masked).as_os_str() != path.as_os_str();
        }
        let request = &mut self.request;
        let classes = std::iter::once(&mut request.effect_class).chain(&mut request.extra_classes);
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

    pub(super) fn mask_text(&mut self) {
        let Self { request, details, .. } = self;
        request.tool_name = mask(&request.tool_name).as_ref().into();
        let mut args = Value::Object(std::mem::take(&mut details.args));
        mask_json(&mut args);
        if let Value::Object(masked) = args {
            details.args = masked;
        }
        details.found_classes.iter_mut().for_each(|class| *class = masked_class(class));
        let texts = details.notes.iter_mut().chain(&mut details.no_batch).chain(&mut details.copy);
        texts.chain([&mut details.summary]).for_each(mask_in_place);
    }
}

/// Masks the scope alone, or `secret_read:prod` would pass for a key and its value.
fn masked_class(class: &EffectClass) -> EffectClass {
    EffectClass::new(class.as_str().splitn(2, ':').map(mask).collect::<Vec<_>>().join(":"))
}
