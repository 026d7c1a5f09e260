//! A tool's settings with the secrets taken out, in a form that the tool can still read.

use std::borrow::Cow;

use super::names::ends_with;
use super::variables::is_secret_variable;
use super::{MASK, mask};

/// Stands for a secret where a tool refuses to start without one.
pub const STAND_IN: &str = "withheld";

/// How the keys end under which installers keep a login, however weak it looks.
const LOGIN_ENDINGS: [&str; 6] =
    ["auth", "authtoken", "authident", "password", "passphrase", "smtppass"];

/// `text` with no secret. An address loses its user and password. Any other line with a secret is
/// left out, unless it is markup or a Java property, which get [`STAND_IN`].
pub fn settings_without_secrets(text: &str) -> Cow<'_, str> {
    let without_markup = markup_without_secrets(text);
    let (mut lines, mut dropped_at) = (Vec::new(), None);
    for line in without_markup.split_inclusive('\n') {
        let indent = line.len() - line.trim_start().len();
        // A value can go on in lines that are indented further.
        if dropped_at.is_none_or(|at| indent <= at) {
            let kept = line_without_secrets(line);
            let goes_on = line.trim_end().ends_with('\\') && exported_secret(line).is_some();
            dropped_at = (kept.is_empty() || goes_on).then_some(indent);
            lines.push(kept);
        }
    }
    let runs = lines.chunk_by(|one, next| !names_signing_key(one) && !names_signing_key(next));
    // A secret can span lines, as a private key does.
    let kept = runs.map(|run| match names_signing_key(&run[0]) {
        true => run.concat(),
        false => mask(&run.concat()).replace(MASK, STAND_IN),
    });
    match kept.collect::<String>() {
        kept if kept == text => Cow::Borrowed(text),
        kept => Cow::Owned(kept),
    }
}

/// Whether `line` is git's `signingkey`, with a key's fingerprint or its public half.
fn names_signing_key(line: &str) -> bool {
    split_setting(line).is_some_and(|(key, value)| {
        let id = value.split([' ', '!']).next().unwrap_or_default().trim_start_matches("0x");
        let is_id = id.len() <= 40 && !id.is_empty() && id.bytes().all(|it| it.is_ascii_hexdigit());
        let is_public = ["key::", "ssh-"].iter().any(|start| value.starts_with(start));
        key.eq_ignore_ascii_case("signingkey") && (is_id || is_public)
    })
}

fn line_without_secrets(line: &str) -> Cow<'_, str> {
    let line = without_logins(line);
    if let Some(name) = exported_secret(&line) {
        return format!("export {name}={STAND_IN}\n").into();
    } else if line.trim_start().starts_with("-u ") && line.contains(':') {
        return "".into();
    }
    // Yarn 1 has only a space between the two.
    let spaced =
        || line.trim().split_once("\" ").map(|(key, value)| (key, value.trim_matches('"')));
    let Some((key, value)) = split_setting(&line).or_else(spaced) else { return line };
    // As in curl's `user = "name:password"`.
    let is_pair = ends_with(key, "user") && value.contains(':');
    let is_property_of_key = key.ends_with(".key") || key.ends_with(".login");
    let is_login = key == "token"
        || is_login_of_bundler(key, value)
        || is_property_of_key && is_secret_variable("", value)
        || is_pair
        || LOGIN_ENDINGS.iter().any(|end| ends_with(key, end));
    let is_literal = !value.is_empty()
        && !value.starts_with(['$', '{', '['])
        && !["true", "false"].contains(&value);
    match is_login && is_literal {
        true if key.ends_with("Password") => format!("{key}={STAND_IN}\n").into(),
        true => "".into(),
        false => line,
    }
}

/// The variable that a shell's line sets and does no more, if it would be withheld from a command.
fn exported_secret(line: &str) -> Option<&str> {
    let (name, value) = split_setting(line.trim_start().strip_prefix("export ")?)?;
    let is_whole = ['"', '\''].iter().all(|quote| line.matches(*quote).count().is_multiple_of(2));
    let value = if value == "\\" { "on the next line" } else { value };
    (is_whole && !value.contains(['$', '`', ';', '&']) && is_secret_variable(name, value))
        .then_some(name)
}

/// Bundler names a login after its server.
pub(super) fn is_login_of_bundler(key: &str, value: &str) -> bool {
    key.starts_with("BUNDLE_")
        && key.contains("__")
        && !value.contains("://")
        && !["BUNDLE_BUILD__", "BUNDLE_LOCAL__"].iter().any(|other| key.starts_with(other))
        && key.strip_prefix("BUNDLE_GEM__").is_none_or(|option| option.contains("__"))
}

/// The key and the value of a line such as `key = "value"` or `key: value`.
pub fn split_setting(line: &str) -> Option<(&str, &str)> {
    let at = [line.find('='), line.find(": ")].into_iter().flatten().min()?;
    let [key, value] = [&line[..at], &line[at + 1..]]
        .map(|part| part.trim().trim_matches(['"', '\'', '\u{feff}']));
    (!key.contains(' ')).then_some((key, value))
}

/// `text` with a stand-in for the content of each of Maven's `<password>`s, and for the token in the
/// address of a conda channel.
fn markup_without_secrets(text: &str) -> String {
    let mut kept = text.to_owned();
    for (start, end) in [("<password>", '<'), ("<passphrase>", '<'), ("/t/", '/')] {
        for at in Vec::from_iter(kept.rmatch_indices(start).map(|(at, _)| at + start.len())) {
            let secret = kept[at..].split_once(end).map_or("", |(secret, _)| secret);
            let is_token = secret.len() >= 16 && !secret.contains(char::is_whitespace);
            if (end == '<' || is_token) && !secret.is_empty() && !secret.starts_with("${") {
                kept.replace_range(at..at + secret.len(), STAND_IN);
            }
        }
    }
    kept
}

/// `text` with no user and password in its web addresses.
pub fn without_logins(text: &str) -> Cow<'_, str> {
    let mut kept = Cow::Borrowed(text);
    for (at, _) in text
        .rmatch_indices("://")
        .filter(|(at, _)| text[..*at].ends_with("http") || text[..*at].ends_with("https"))
    {
        let rest = &text[at + 3..];
        let authority = &rest
            [..rest.find(|c: char| c.is_whitespace() || "/\"'<".contains(c)).unwrap_or(rest.len())];
        if let Some(end) = authority.rfind('@') {
            kept.to_mut().replace_range(at + 3..at + 4 + end, "");
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_installer_keeps_its_registry_and_loses_its_login() {
        for (text, kept) in [
            (
                "registry=https://r.example/\n//r.example/:_authToken=weak\n",
                "registry=https://r.example/\n",
            ),
            (
                "_auth=dTpw\r\n//r/:_password=\"cA==\"\r\nalways-auth=true\r\n",
                "always-auth=true\r\n",
            ),
            (
                "index-url = https://ada:weak@r.example/simple\n",
                "index-url = https://r.example/simple\n",
            ),
            ("a = [\"http://t@r/\", \"http://u:p@s/\"]", "a = [\"http://r/\", \"http://s/\"]"),
            ("npmScopes:\n  a:\n    npmAuthIdent: \"u:p\"\n", "npmScopes:\n  a:\n"),
            ("[registries.shop]\ntoken = \"weak\"\n", "[registries.shop]\n"),
            (
                "---\nBUNDLE_GEMS__EXAMPLE__COM: \"u:p\"\nBUNDLE_JOBS: \"4\"\n",
                "---\nBUNDLE_JOBS: \"4\"\n",
            ),
            ("<id>a</id><password>x</password>\n", "<id>a</id><password>withheld</password>\n"),
            ("<password>\n  x\n</password>\n", "<password>withheld</password>\n"),
            ("a:\n  npmAuthToken: >-\n    weak\n  b: 1\n", "a:\n  b: 1\n"),
            ("\"//r.example/:_authToken\" \"weak\"\nemail a\n", "email a\n"),
            ("proxy-user = \"ada:weak\"\nuser = ada\n", "user = ada\n"),
            ("BUNDLE_GEM__FURY__IO: weak\nBUNDLE_GEM__TEST: rspec\n", "BUNDLE_GEM__TEST: rspec\n"),
            (
                "- https://c.example/t/ad-0000-1111-2222/shop\n",
                "- https://c.example/t/withheld/shop\n",
            ),
            (
                "export SESSION=\"x9Qz7Lp2Vw8Rt4Yb6\"\nexport A=$(b)\n",
                "export SESSION=withheld\nexport A=$(b)\n",
            ),
            ("export API_KEY=\\\n  weak\nls\n", "export API_KEY=withheld\nls\n"),
            ("-u ada:weak\nsonar.login=x9Qz7Lp2Vw8Rt4Yb6\nsort.key=name\n", "sort.key=name\n"),
            ("shopUsername=ada\nshopPassword=weak\n", "shopUsername=ada\nshopPassword=withheld\n"),
        ] {
            assert_eq!(settings_without_secrets(text), kept);
        }
        let by_reference = "//r.example/:_authToken=${NPM_TOKEN}\n";
        assert_eq!(settings_without_secrets(by_reference), by_reference);
    }

    #[test]
    fn git_keeps_the_name_of_its_signing_key() {
        for (value, is_kept) in [
            ("3AA5C34371567BD2", true),
            ("0xA1B2C3D4E5F60718293A4B5C6D7E8F9012345678!", true),
            ("key::ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIMadeUp0q7Zx9Lk2 ada", true),
            ("lQOYBGmadeUp4r8Xw2Zq7Lk9Tn3Vb6Hs1Jd5", false),
        ] {
            let text = format!("[user]\n\tsigningKey = {value}\n\tname = Ada\n");
            assert_eq!(settings_without_secrets(&text) == text, is_kept, "{value}");
        }
    }
}
