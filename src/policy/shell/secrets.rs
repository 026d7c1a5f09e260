//! What it means for a command to name a variable that holds a secret.

use crate::policy::Policy;
use crate::policy::analysis::Analysis;
use crate::policy::disk::Disk;
use crate::policy::effects::Weight;
use crate::policy::pattern::is_listed;

/// The names that say so by themselves. The shell may have variables that the agent's host lacks.
const SECRET_NAMES: &str =
    "*TOKEN* *SECRET* *PASSWORD* *PASSWD* *_KEY *APIKEY* *CREDENTIAL* DATABASE_URL";

/// How far before a name `env` stands in `os.environ.get("NAME")` and its like.
const LOOKUP_BYTES_MAX: usize = 16;

impl Policy {
    /// Whether a confined command starts without this variable of the agent's, unless it is allowed.
    pub(crate) fn withholds(&self, name: &str) -> bool {
        self.forbidden.places().agent.secrets.contains(name)
    }
}

impl Analysis<'_> {
    /// Records that the shell expands a variable which the command has not set.
    pub(in crate::policy) fn expands(&mut self, name: &str) {
        let is_named_so = is_listed(name, SECRET_NAMES) && name == name.to_ascii_uppercase();
        if is_named_so || self.policy.withholds(name) {
            self.secrets_expanded.insert(name.to_owned());
        }
        // Nothing confines a command on another machine.
        if self.disk() == Disk::Unseen {
            self.expose_secrets();
        }
    }

    /// Records the withheld variables that inline code in `text` would look up.
    pub(in crate::policy) fn find_lookups(&mut self, text: &str) {
        let is_part = |c: char| c.is_alphanumeric() || c == '_';
        let is_looked_up = |name: &&String| {
            text.match_indices(name.as_str()).any(|(at, _)| {
                let (before, after) = (&text[..at], &text[at + name.len()..]);
                let near =
                    &before[before.floor_char_boundary(at.saturating_sub(LOOKUP_BYTES_MAX))..];
                !before.ends_with(is_part)
                    && !after.starts_with(is_part)
                    && near.to_lowercase().contains("env")
            })
        };
        let withheld = &self.policy.forbidden.places().agent.secrets;
        self.secrets_looked_up.extend(withheld.iter().filter(is_looked_up).cloned());
    }

    pub(in crate::policy) fn names_secrets(&self) -> bool {
        !self.secrets_expanded.is_empty() || !self.secrets_looked_up.is_empty()
    }

    /// Counts the variables for a confined command, which gets a withheld one only by its class.
    pub(in crate::policy) fn ask_for_secrets(&mut self) {
        let looked_up = self.secrets_looked_up.iter().filter(|_| self.effects.is_opaque);
        let named: Vec<_> = self.secrets_expanded.iter().chain(looked_up).cloned().collect();
        for name in named.iter().filter(|name| self.policy.withholds(name)) {
            let why = format!("it reads ${name}, which looks like a secret");
            self.note(format!("It gets the variable {name}, which looks like a secret."));
            self.effect(format!("env_read:{name}"), Weight::COSTLY, why);
        }
    }

    /// Counts them for a command that nothing holds, and that could send them anywhere.
    pub(in crate::policy) fn expose_secrets(&mut self) {
        self.secrets_looked_up.clear();
        for name in std::mem::take(&mut self.secrets_expanded) {
            let why = format!("it reads ${name}, which looks like a credential");
            self.effect(format!("shell_run:read_{name}"), Weight::DESTRUCTIVE, why);
        }
    }
}
