//! The small closed vocabularies of the public contract.

/// A word that is not in a vocabulary.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("unknown value {given:?}: use one of {}", known.join(", "))]
pub struct UnknownWord {
    /// What was given, cut to a readable length.
    pub given: String,
    /// The whole vocabulary.
    pub known: &'static [&'static str],
}

/// Defines an enum that is a word in JSON and on the command line, in any letter case.
#[macro_export]
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[allow(unreachable_pub, reason = "some of these are a private module's")]
        pub enum $name {
            $($(#[$variant_doc])* #[doc = concat!("\n\nSpelled `", $word, "`.")] $variant,)+
        }

        #[allow(unreachable_pub, reason = "as above")]
        impl $name {
            /// Every value, in order.
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];
            /// Every spelling, in order.
            pub const WORDS: &'static [&'static str] = &[$($word),+];

            /// The spelling in the public contract.
            pub fn as_str(self) -> &'static str {
                Self::WORDS[self as usize]
            }
        }

        impl ::std::fmt::Display for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl ::std::str::FromStr for $name {
            type Err = $crate::approval::UnknownWord;

            fn from_str(text: &str) -> ::std::result::Result<Self, Self::Err> {
                $crate::approval::UnknownWord::find(Self::WORDS, text).map(|index| Self::ALL[index])
            }
        }

        impl ::serde::Serialize for $name {
            fn serialize<S: ::serde::Serializer>(&self, to: S) -> ::std::result::Result<S::Ok, S::Error> {
                if to.is_human_readable() {
                    to.serialize_str(self.as_str())
                } else {
                    to.serialize_u8(*self as u8)
                }
            }
        }

        impl<'de> ::serde::Deserialize<'de> for $name {
            fn deserialize<D: ::serde::Deserializer<'de>>(from: D) -> ::std::result::Result<Self, D::Error> {
                use ::serde::de::Error;
                if from.is_human_readable() {
                    String::deserialize(from)?.parse().map_err(D::Error::custom)
                } else {
                    let known = Self::ALL.get(usize::from(u8::deserialize(from)?)).copied();
                    known.ok_or_else(|| D::Error::custom(concat!("unknown ", stringify!($name))))
                }
            }
        }
    };
}

impl UnknownWord {
    /// The position of `text` in `known`. Letter case, and `-` for `_`, make no difference.
    pub fn find(known: &'static [&'static str], text: &str) -> Result<usize, Self> {
        let fold = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
        known
            .iter()
            .position(|word| word.bytes().map(fold).eq(text.trim().bytes().map(fold)))
            .ok_or_else(|| Self { given: text.chars().take(60).collect(), known })
    }
}

words! {
    /// Where a request comes from or is answered. It sets the timeout.
    Channel {
        Cli = "cli",
        Telegram = "telegram",
        Voice = "voice",
    }
}

words! {
    /// How far an action can be taken back, from best to worst.
    Reversibility {
        Reversible = "reversible",
        ReversibleWithCost = "reversible_with_cost",
        Irreversible = "irreversible",
    }
}

words! {
    /// How much harm an action can do, from least to most.
    Risk {
        Medium = "medium",
        High = "high",
    }
}

words! {
    /// How a request came to its verdict.
    Via {
        Explicit = "explicit",
        Batch = "batch",
        TimeoutDeny = "timeout_deny",
        NeverList = "never_list",
        Withdrawn = "withdrawn",
    }
}

words! {
    /// What a person can answer.
    Choice {
        Approve = "approve",
        Batch = "batch",
        /// Approves, and mutes the tutor for the class.
        Routine = "routine",
        Deny = "deny",
        /// Approves a command, and lets it out of its confinement.
        Unconfined = "unconfined",
        /// Approves, and opens an allowance on what it reaches.
        Allow = "allow",
    }
}

words! {
    /// What kind of trust a batch is.
    BatchKind {
        Batch = "batch",
        /// While it lasts, what no batch covers is denied at once, since nobody would answer.
        Away = "away",
        /// It lasts for weeks, holds in one project, and covers no command.
        Allowance = "allowance",
    }
}

#[expect(clippy::derivable_impls, reason = "`words!` has no place for `#[default]`")]
impl Default for BatchKind {
    fn default() -> Self {
        Self::Batch
    }
}

impl BatchKind {
    /// What a person calls one of this kind.
    pub fn noun(self) -> &'static str {
        if self == Self::Allowance { "allowance" } else { "batch" }
    }
}

words! {
    /// Whether a sender's requests are put to a person or refused outright.
    Level {
        Supervised = "supervised",
        ReadOnly = "read-only",
    }
}

words! {
    /// How a granted action ended, as its executor reports it.
    Outcome {
        Ok = "ok",
        Failed = "failed",
        Stopped = "stopped",
        /// It was granted, and its agent host never ran it.
        NotRun = "not_run",
    }
}

words! {
    /// What an undo achieved.
    UndoStatus {
        /// Nothing of the trace's effect remains.
        Undone = "undone",
        /// Stopped or reversed in part.
        Partial = "partial",
        /// It has started, and it has no way back.
        Irreversible = "irreversible",
        /// Nothing is left to reverse.
        AlreadyCompleted = "already_completed",
    }
}
