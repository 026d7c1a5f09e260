//! The methods that pair people on Telegram.

use serde::{Deserialize, Serialize};

use super::methods;
use crate::approval::telegram::Person;
use crate::approval::{Millis, Timestamp};

methods! {
    Approvers "telegram_pair": PairParams => Invitation;
    Approvers "telegram_unpair": UnpairParams => Person;
    Approvers "telegram_people": PeopleParams => Vec<Person>;
}

/// The parameters of `telegram_pair`. It has no `Debug`, since it can hold the token.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PairParams {
    /// A token to check, and to keep in place of any other.
    pub token: Option<String>,
    /// Who the person will be, if not `telegram:@` and their username.
    pub sender: Option<String>,
    /// How long the link works.
    pub valid_ms: Option<Millis>,
}

/// The result of `telegram_pair`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Invitation {
    /// What pairs the first who opens it.
    pub link: String,
    /// How long it works.
    pub valid_ms: Millis,
    /// Until when.
    pub expires_at: Timestamp,
    /// Whether they would become the owner.
    pub owner: bool,
}

/// The parameters of `telegram_unpair`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UnpairParams {
    /// A sender, a username or a user id. It can be left out where only one person is paired.
    pub who: Option<String>,
}

/// The parameters of `telegram_people`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct PeopleParams {}
