//! Pathname expansion, against the disk and the files that the text has made so far.

use std::collections::BTreeSet;
use std::path::Path;

use glob::Pattern;

use super::Shell;
use crate::approval::Change;

const MATCHES_MAX: usize = 5000;

/// A word's characters, each with whether it is unquoted and so may be a wildcard.
pub(super) type Marked = [(char, bool)];

pub(super) fn has_wildcard(word: &Marked) -> bool {
    let opens = word.iter().position(|marked| *marked == ('[', true));
    word.iter().any(|marked| matches!(marked, ('*' | '?', true)))
        || opens.is_some_and(|at| word[at..].iter().any(|(c, _)| *c == ']'))
}

/// The pattern for one component, unless it has a form that the `glob` crate reads otherwise.
fn pattern(component: &Marked) -> Option<Pattern> {
    let (mut text, mut in_brackets) = (String::new(), false);
    for (c, is_active) in component.iter().copied() {
        match (c, is_active, in_brackets) {
            ('[', _, true) | (_, false, true) => return None,
            ('*', true, false) if text.ends_with('*') => {}
            ('^', true, true) if text.ends_with('[') => text.push('!'),
            (_, true, _) => {
                in_brackets = c == '['
                    || in_brackets && (c != ']' || text.ends_with('[') || text.ends_with("[!"));
                text.push(c);
            }
            (_, false, false) => text.push_str(&Pattern::escape(c.encode_utf8(&mut [0; 4]))),
        }
    }
    compile(&text)
}

/// Compiles a wildcard pattern, unless matching it could take long.
pub(in crate::policy) fn compile(text: &str) -> Option<Pattern> {
    let is_small = text.len() <= 256 && text.matches('*').count() <= 8;
    is_small.then(|| Pattern::new(text).ok()).flatten()
}

impl Shell<'_, '_> {
    /// The paths that a word matches, as the word spells them. `None` if that cannot be told.
    pub(super) fn glob(&mut self, word: &Marked, cwd: Option<&Path>) -> Option<Vec<String>> {
        let base = if word.first()?.0 == '/' { Path::new("/") } else { cwd? };
        let mut found = vec![String::new()];
        let mut must_exist = false;
        for (index, component) in word.split(|(c, _)| *c == '/').enumerate() {
            if index > 0 {
                found.iter_mut().for_each(|path| path.push('/'));
            }
            must_exist = !has_wildcard(component);
            if must_exist {
                found.iter_mut().for_each(|path| path.extend(component.iter().map(|(c, _)| c)));
                self.spend_bytes(found.len() * (component.len() + 1)).then_some(())?;
                continue;
            }
            // In zsh, `**/` stands for any number of folders.
            if self.dialect.may_be_zsh() && component.starts_with(&[('*', true), ('*', true)]) {
                return None;
            }
            let (pattern, shows_hidden) = (pattern(component)?, component[0].0 == '.');
            // Before bash 5.2, `.*` matches `..` too.
            if shows_hidden && pattern.matches("..") {
                return None;
            }
            let mut deeper = Vec::new();
            for folder in &found {
                let names = self.names_in(&base.join(folder))?;
                let names = names.iter().filter(|name| shows_hidden || !name.starts_with('.'));
                deeper.extend(
                    names
                        .filter(|name| pattern.matches(name))
                        .map(|name| format!("{folder}{name}")),
                );
                (deeper.len() <= MATCHES_MAX).then_some(())?;
            }
            found = deeper;
        }
        found.retain(|path| !must_exist || self.analysis.disk().exists(&base.join(path)));
        self.analysis.effects.globbed = true;
        Some(found)
    }

    /// The names in a folder, with those that the text has put there so far.
    pub(in crate::policy) fn names_in(&mut self, folder: &Path) -> Option<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        self.analysis.spend_entry().then_some(())?;
        for entry in self.analysis.disk().list(folder)? {
            self.analysis.spend_entry().then_some(())?;
            names.insert(entry.ok()?.file_name().into_string().ok()?);
        }
        if !self.analysis.effects.targets.is_empty() {
            self.spend_bytes(self.analysis.effects.targets.len() * 8).then_some(())?;
            let folder = self.analysis.resolve(folder).ok()?.real;
            let made = self.analysis.effects.targets.iter().filter(|(target, resolved)| {
                matches!(target.change, Change::Write | Change::Create)
                    && resolved.location.parent() == Some(&folder)
            });
            names.extend(
                made.filter_map(|(_, made)| Some(made.location.file_name()?.to_str()?.to_owned())),
            );
        }
        Some(names)
    }
}
