//! Which environment variables hold a secret. Doubt counts against a variable: one that is withheld
//! for nothing is named if its command fails, and can be allowed.

use super::looks::{could_be_secret, is_generated, is_mixed, is_place, is_wordy};
use super::names::{Secrecy, hinted, secrecy};
use super::settings::is_login_of_bundler;
use super::{is_listed, mask};

/// A name with one of these as a part is about a secret, wherever that part stands.
const SECRET_PARTS: &str = "password passwd passphrase pass pwd secret secrets token key apikey \
                            credential credentials creds auth cookie pat jwt dsn mnemonic";
/// The last parts of names that say something of a secret, or where it is.
const OTHER_THINGS: &str = "file path dir sock command cmd name id mode type method enabled store \
                            backend provider providers helper region host url uri length";

/// Variables whose values look random, and are public.
#[rustfmt::skip]
const PUBLIC: &[&str] = &[
    "*_SHA", "*_SHA1", "*_SHA256", "*_SHA512", "*_COMMIT", "*_REVISION", "*_CHECKSUM", "*_DIGEST",
    "MYCLAW_*", "*TERM_SESSION_ID", "CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "INVOCATION_ID",
    "WT_SESSION", "WT_PROFILE_ID", "DBUS_*", "HOSTNAME", "LS_COLORS", "PS1", "PATH", "PWD", "HOME",
];

/// The shortest text that is taken for a secret by its randomness alone.
const RANDOM_BYTES_MIN: usize = 16;

/// Whether a variable looks like a secret, by its name or by its value.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    let is_public = || PUBLIC.iter().any(|usual| wildmatch::WildMatch::new(usual).matches(name));
    is_secret_by_name(name, value) || mask(value) != value || looks_random(value) && !is_public()
}

fn is_secret_by_name(name: &str, value: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let last = lower.rsplit('_').next().unwrap_or_default();
    // The first names a folder, and the others the keys of git's settings.
    if name == "PWD" || name.starts_with("GIT_CONFIG_KEY_") || is_listed(last, OTHER_THINGS) {
        return false;
    }
    let is_switch = value.len() <= 1 || !could_be_secret(value, Secrecy::Sure) && is_wordy(value);
    let is_count = value.bytes().all(|byte| byte.is_ascii_digit());
    match secrecy(name) {
        _ if is_switch || is_place(value) => false,
        Some(_) => true,
        None if lower.split('_').any(|part| is_listed(part, SECRET_PARTS)) => !is_count,
        // Run together with the word before, as in `DBPASS`.
        None if ["pass", "pw", "pwd"].iter().any(|end| last.ends_with(end))
            && !is_listed(last, "oldpwd bypass askpass compass") =>
        {
            true
        }
        None if is_login_of_bundler(name, value) => true,
        None => hinted(name).is_some_and(|hint| could_be_secret(value, hint)),
    }
}

fn looks_random(value: &str) -> bool {
    let mut words = value.split(|c: char| c.is_whitespace() || "\"',;:=?&".contains(c));
    // In a list of options or a command, punctuation and capitals say nothing.
    let is_alone = !value.contains(char::is_whitespace);
    words.any(|word| match word.strip_prefix("//") {
        // What follows an address's scheme. Its host is no secret.
        Some(address) => address.split('/').skip(1).any(has_random_run),
        // Folders such as those of Nix have digests for names.
        None => !is_path(word) && (has_random_run(word) || is_alone && is_random_mixture(word)),
    })
}

/// Whether `word` is a path, or an option such as `-L` with one.
fn is_path(word: &str) -> bool {
    let path = word.strip_prefix('-').and_then(|option| option.get(1..)).unwrap_or(word);
    let top = path.strip_prefix('/').and_then(|below| below.split('/').next());
    is_place(path)
        || top.is_some_and(|top| {
            path.len() > top.len() + 1
                && is_wordy(top)
                && top.len() >= 3
                && top[1..].bytes().all(|byte| byte.is_ascii_lowercase())
        })
}

/// Short parts, as in `x86_64-conda-linux-gnu`, are irregular only in their lengths.
fn has_random_run(word: &str) -> bool {
    let is_code = |run: &str| {
        is_mixed(run) && (is_generated(run) || run.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    let mut runs = word.split(|c: char| !c.is_ascii_alphanumeric());
    runs.any(|run| run.len() >= RANDOM_BYTES_MIN && (is_code(run) || !is_wordy(run)))
        || word.len() == 36 && uuid::Uuid::try_parse(word).is_ok()
}

fn is_random_mixture(word: &str) -> bool {
    let kinds = [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit];
    word.len() >= RANDOM_BYTES_MIN
        && kinds.iter().all(|kind| word.as_bytes().iter().any(kind))
        && !is_wordy(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_secret(line: &str) -> bool {
        let (name, value) = line.split_once('=').unwrap();
        is_secret_variable(name, value)
    }

    #[test]
    fn a_secret_is_known_by_its_name_or_by_its_value() {
        let shaped = format!("INNOCENT=ghp_{}", "a".repeat(36));
        for line in [
            "GITHUB_TOKEN=short",
            "PGPASSWORD=postgres",
            "MYSQL_PWD=root",
            "DBPASS=hunter",
            "BUNDLE_GEMS__EXAMPLE__COM=ada:hunter",
            "DB_PASSWORD=123456",
            "PASSWORD_PROD=hunter",
            "SECRET_OF_SHOP=open sesame",
            "stripe_key=abc",
            "REDIS_URL=redis://:hunter2@localhost:6379/0",
            "PG=host=db user=ada password=hunter2",
            "RPC=https://node.example.com/v3/9f86d081884c7d659a2feaa0c55ad015",
            "TENANT=4f0c2a6e-91b7-4d3a-8c55-7e1f0b9d2a64",
            "BLOB=q3Zx+8Lk/Vb2Np0RtY7uWc==",
            "PHRASE=k9#Lm2$xQ7!pR4zW",
            r#"SETTINGS={"user":"ada","value":"9f86d081884c7d659a2feaa0"}"#,
            &shaped,
        ] {
            assert!(is_secret(line), "{line}");
        }
    }

    #[test]
    fn what_tools_need_is_no_secret() {
        for line in [
            "PWD=/home/ada/Qx7fK2pLm9Zt4RbV8w",
            "TMPDIR=/tmp/.tmpQx7fK2pLm9Zt4RbV8w+a",
            "NIX_LDFLAGS=-L/nix/store/9f86d081884c7d659a2feaa0c55ad015-zlib-1.3/lib",
            "CC=x86_64-conda-linux-gnu-cc",
            "CFLAGS=-march=nocona -D_FORTIFY_SOURCE=2 -fstack-protector-strong -O2",
            "JAVA_OPTS=-Xmx2g -XX:+HeapDumpOnOutOfMemoryError -Dfile.encoding=UTF-8",
            "SSH_AUTH_SOCK=/run/user/1000/keyring/ssh",
            "PASSWORD_STORE_DIR=~/.store",
            "GOOGLE_APPLICATION_CREDENTIALS=/home/ada/service.json",
            "TOKENIZERS_PARALLELISM=false",
            "MAX_THINKING_TOKENS=8000",
            "AUTH_MODE=basic",
            "PROXY_BYPASS=localhost",
            "GIT_CONFIG_KEY_0=core.autocrlf",
            "GIT_AUTHOR_NAME=Ada Lovelace",
            "GITHUB_SHA=9f86d081884c7d659a2feaa0c55ad015a3bf4f1b",
            "DATABASE_URL=postgresql://ada@localhost:5432/shop_development",
            "PIP_INDEX_URL=https://abcdefghijklmnopqrst.example.com/simple/",
            "LANG=en_US.UTF-8",
            "EMPTY_TOKEN=",
        ] {
            assert!(!is_secret(line), "{line}");
        }
    }

    #[test]
    fn generated_values_are_found_under_any_name() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabets = [
            "0123456789abcdef",
            "abcdefghijklmnopqrstuvwxyz0123456789",
            "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
            "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_",
        ];
        for alphabet in alphabets {
            let mut value = || {
                String::from_iter(
                    (0..32)
                        .filter_map(|_| random.choice(alphabet.as_bytes()))
                        .map(|byte| char::from(*byte)),
                )
            };
            let missed: Vec<_> = (0..1000)
                .map(|_| value())
                .filter(|value| !is_secret_variable("COLOUR", value))
                .collect();
            assert!(missed.len() <= 1, "{missed:?}");
        }
    }
}
