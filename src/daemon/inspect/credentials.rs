//! Keeps what is headed into a credential file off the card and out of the ledger, whether or not
//! it looks like a secret. Everything else that the request does stays in sight.

use std::path::Path;

use serde_json::{Map, Value};

use super::Inspection;
use super::secrets::hide;
use super::targets::path_argument;
use crate::approval::{Change, FILE_TEXT_KEYS};
use crate::text::MASK;

/// What a tool of unknown kind is taken to write, beside a path and the keys of file tools.
const CONTENT_KEYS: [&str; 9] =
    ["contents", "text", "data", "value", "body", "lines", "file_text", "old_str", "new_str"];

/// Shorter text would be found all over a summary by chance, and is no secret.
const SOUGHT_BYTES_MIN: usize = 6;
/// With more texts than this to look for, the whole summary goes.
const SOUGHT_MAX: usize = 256;

struct Withholding<'a> {
    is_credential: &'a dyn Fn(&str) -> bool,
    is_about_files: bool,
    /// It is a held effect, whose `why` is myclaw's own sentence.
    is_held: bool,
    /// Every text that has been taken out.
    taken: Vec<String>,
}

impl Withholding<'_> {
    /// `inherited` says whether content goes into a credential file where `fields` name no file.
    fn object(&mut self, fields: &mut Map<String, Value>, inherited: bool) {
        let mut paths = fields.iter().filter(|(name, _)| path_argument(name).is_some());
        let names_credential = |(_, value): (_, &Value)| {
            let list = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            list.iter().filter_map(Value::as_str).any(self.is_credential)
        };
        let is_secret = inherited || paths.any(names_credential);
        for (name, value) in fields {
            let is_content = self.is_about_files
                || FILE_TEXT_KEYS.iter().chain(&CONTENT_KEYS).any(|key| key == name);
            match value {
                _ if name == "command" || name == "argv" => {}
                _ if self.is_held && name == "why" => {}
                Value::String(text)
                    if is_secret
                        && text.contains("*** Begin Patch")
                        && ["patch", "diff"].contains(&&**name) =>
                {
                    *text = self.patch(text);
                }
                _ => self.value(value, is_secret && is_content && path_argument(name).is_none()),
            }
        }
    }

    fn value(&mut self, value: &mut Value, is_secret: bool) {
        match value {
            Value::String(text) if is_secret => {
                self.taken.push(std::mem::replace(text, MASK.into()))
            }
            Value::Number(_) if is_secret => {
                self.taken.push(std::mem::replace(value, MASK.into()).to_string())
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item, is_secret)),
            Value::Object(fields) => {
                let names_file = fields
                    .iter()
                    .any(|(name, value)| value.is_string() && path_argument(name).is_some());
                let inherited = is_secret && !names_file;
                // Below content, every name is content too.
                let outer = self.is_about_files;
                self.is_about_files |= inherited;
                self.object(fields, inherited);
                self.is_about_files = outer;
            }
            _ => {}
        }
    }

    /// A Codex patch without the sections for credential files.
    fn patch(&mut self, patch: &str) -> String {
        let (mut kept, mut is_secret) = (Vec::new(), false);
        for line in patch.lines() {
            match line.trim().strip_prefix("*** ").and_then(|marker| marker.split_once(": ")) {
                Some(("Move to", path)) => is_secret |= (self.is_credential)(path),
                Some(("Add File" | "Update File" | "Delete File", path)) => {
                    is_secret = (self.is_credential)(path);
                }
                _ if is_secret && line.trim() != "*** End Patch" => {
                    self.taken.push(line.get(1..).unwrap_or(line).to_owned());
                    kept.extend((kept.last() != Some(&MASK)).then_some(MASK));
                    continue;
                }
                _ => {}
            }
            kept.push(line);
        }
        kept.join("\n")
    }
}

impl Inspection<'_> {
    /// Says whether a credential file is touched, so that its present content is not read either.
    pub(super) fn withhold_credentials(&mut self, cwd: &Path) -> bool {
        let (policy, is_about_files) =
            (self.policy, self.request.classes().any(|class| class.name.is_fs()));
        let details = &mut self.details;
        let secret_targets: std::collections::HashSet<_> = (details.targets.iter())
            .filter(|target| target.change != Change::Read)
            .filter(|target| target.places().any(|path| policy.is_credential(path)))
            .map(|target| cwd.join(&target.given))
            .collect();
        let is_credential = |path: &str| {
            let in_home = crate::policy::expand_home(path.as_ref(), policy.home());
            secret_targets.contains(&cwd.join(path)) || policy.is_credential(&cwd.join(in_home))
        };
        let mut withholding = Withholding {
            is_credential: &is_credential,
            is_about_files,
            is_held: self.request.found.held_by.is_some(),
            taken: Vec::new(),
        };
        // A command's other arguments are no file's content.
        if self.command.is_none() {
            withholding.object(&mut details.args, is_about_files && !secret_targets.is_empty());
        }
        if !withholding.taken.is_empty() {
            details
                .notes
                .push("What goes into a credential file is not shown or recorded.".to_owned());
        }
        let sought = withholding.taken.iter().map(|text| text.trim());
        let sought = sought.filter(|text| text.len() >= SOUGHT_BYTES_MIN);
        if sought.clone().count() > SOUGHT_MAX {
            details.summary = MASK.to_owned();
        } else {
            details.summary = hide(&details.summary, sought);
        }
        // Only the policy knows which text of a command is data. Anything else could hide what runs.
        if let Some(command) = self.command.as_ref().filter(|command| !command.withheld.is_empty())
        {
            let texts = details.args.values_mut().flat_map(|value| match value {
                Value::Array(items) => items.iter_mut(),
                one => std::slice::from_mut(one).iter_mut(),
            });
            let texts =
                texts.filter_map(
                    |value| if let Value::String(text) = value { Some(text) } else { None },
                );
            for text in texts.chain([&mut details.summary]) {
                *text = hide(text, command.withheld.iter().map(String::as_str));
            }
        }
        !secret_targets.is_empty()
    }
}
