//! Takes secrets out of a request before any of it is recorded or sent.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Inspection;
use super::targets::path_argument;
use crate::approval::{Change, EffectClass, NoBatch, Sender};
use crate::text::{MASK, mask, mask_json};

/// Shorter text would be found all over a command by chance, and is no secret.
const WITHHELD_BYTES_MIN: usize = 6;

/// `path` as it is recorded: with no secret, and as text.
pub fn masked_path(path: &Path) -> PathBuf {
    mask(&path.to_string_lossy()).into_owned().into()
}

fn mask_in_place(text: &mut String) {
    if let Cow::Owned(masked) = mask(text) {
        *text = masked;
    }
}

fn each_string(value: &mut Value, act: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => act(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, act)),
        Value::Object(fields) => fields.values_mut().for_each(|field| each_string(field, act)),
        _ => {}
    }
}

impl Inspection<'_> {
    /// Drops whatever is headed into a credential file, whether or not it looks like a secret.
    pub(super) fn withhold_credentials(&mut self) {
        let mut written =
            self.details.targets.iter().filter(|target| target.change != Change::Read);
        let is_credential =
            written.any(|target| target.places().any(|path| self.policy.is_credential(path)));
        let mut withheld =
            self.command.as_ref().map(|command| command.withheld.clone()).unwrap_or_default();
        let details = &mut self.details;
        if is_credential {
            let count = details.args.len();
            details.args.retain(|name, value| {
                let is_kept = ["command", "argv"].contains(&name.as_str())
                    || path_argument(name).is_some() && !value.is_object()
                    || value.is_boolean();
                if !is_kept {
                    each_string(value, &mut |text| {
                        withheld.push(std::mem::take(text).trim().to_owned())
                    });
                }
                is_kept
            });
            if details.args.len() < count {
                details.notes.push(
                    "It touches a credential file, so its content is not shown or recorded."
                        .to_owned(),
                );
            }
        }
        let from_command = self.command.as_ref().map_or(0, |command| command.withheld.len());
        for (index, secret) in
            withheld.iter().enumerate().filter(|(_, secret)| secret.len() >= WITHHELD_BYTES_MIN)
        {
            details.summary = details.summary.replace(secret, MASK);
            // Only the policy knows which text of a command is data. Anything else could hide what runs.
            if index < from_command {
                let mut hide = |text: &mut String| *text = text.replace(secret, MASK);
                details.args.values_mut().for_each(|value| each_string(value, &mut hide));
            }
        }
    }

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
        request.sender = Sender::new(mask(request.sender.as_str()));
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
