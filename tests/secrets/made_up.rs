//! Random secrets, and how to tell whether one has leaked.

const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";
const UPPER: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const DIGITS: &str = "0123456789";

/// This many characters of a secret in a row are a leak.
const LEAK_CHARS: usize = 8;

/// From the alphabets that any spelling can hold, to those that need quotes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Alphabet {
    Digits,
    Lower,
    Hex,
    Alphanumeric,
    UrlSafe,
    Base64,
    Accented,
    /// What password generators offer.
    Symbols,
    /// All of ASCII's punctuation, but for quotes and the backslash.
    Punctuation,
    Passphrase,
}

use Alphabet::*;

pub const ALPHABETS: [Alphabet; 10] =
    [Digits, Lower, Hex, Alphanumeric, UrlSafe, Base64, Accented, Symbols, Punctuation, Passphrase];

pub fn seeded() -> fastrand::Rng {
    fastrand::Rng::with_seed(std::env::var("MYCLAW_SEED").map_or(1, |seed| seed.parse().unwrap()))
}

impl Alphabet {
    pub fn secret(self, random: &mut fastrand::Rng) -> String {
        let with_letters = |more: &str| [LOWER, UPPER, DIGITS, more].concat();
        let characters = match self {
            Digits => DIGITS.to_owned(),
            Lower | Passphrase => LOWER.to_owned(),
            Hex => format!("{DIGITS}abcdef"),
            Alphanumeric => with_letters(""),
            UrlSafe => with_letters("-_"),
            Base64 => with_letters("+/"),
            Accented => with_letters("äöüßéñçøжщ密码"),
            Symbols => with_letters("!@#$%^&*(/"),
            Punctuation => with_letters("!#$%&()*+,-./:;<=>?@[]^_`{|}~"),
        };
        let characters: Vec<_> = characters.chars().collect();
        let character = |index| match self {
            Passphrase if index % 7 == 5 && index < 18 => ' ',
            _ => characters[random.usize(..characters.len())],
        };
        let mut secret: String = (0..24).map(character).collect();
        secret.extend((self == Base64 && random.bool()).then_some("=="));
        secret
    }
}

/// Every `length` characters of `secret` in a row.
pub fn stretches(secret: &str, length: usize) -> Vec<String> {
    Vec::from_iter(secret.chars()).windows(length).map(String::from_iter).collect()
}

/// Whether `text` holds a telling stretch of `secret`.
pub fn leaks(secret: &str, text: &str) -> bool {
    stretches(secret, LEAK_CHARS).iter().any(|stretch| text.contains(stretch))
}
