//! The masks themselves, on many more secrets than a daemon could be sent.

use myclaw::policy::Policy;
use myclaw::text::{MASK, mask, mask_arguments};
use serde_json::json;

use crate::made_up::{self, seeded};
use crate::spellings::{IN_COMMANDS, IN_FILES, written};

/// `MYCLAW_ROUNDS` asks for more, to measure how often a secret looks like something else.
fn rounds() -> usize {
    std::env::var("MYCLAW_ROUNDS").map_or(3, |rounds| rounds.parse().unwrap())
}

#[track_caller]
fn assert_no_leak(cases: impl Iterator<Item = (String, String)>, mask: impl Fn(&str) -> String) {
    let (mut leaks, mut count) = (Vec::new(), 0);
    for (text, secret) in cases {
        let masked = mask(&text);
        leaks.extend(made_up::leaks(&secret, &masked).then(|| format!("{text:?} -> {masked:?}")));
        count += 1;
    }
    assert!(leaks.is_empty(), "{} of {count} leak:\n{}", leaks.len(), leaks.join("\n"));
}

#[test]
fn no_spelling_in_a_file_or_a_message_leaks() {
    let mut random = seeded();
    let cases =
        (0..rounds()).flat_map(|_| [IN_FILES, IN_COMMANDS].map(|list| written(list, &mut random)));
    assert_no_leak(cases.flatten(), |text| mask(text).into_owned());
}

#[test]
fn no_spelling_in_a_patch_leaks() {
    let mut random = seeded();
    for mark in ["\n+", "\n-", "\n "] {
        let cases = written(IN_FILES, &mut random).into_iter();
        assert_no_leak(cases, |text| mask(&format!("@@\n{text}").replace('\n', mark)).into_owned());
    }
}

#[test]
fn no_spelling_in_a_command_leaks() {
    let mut random = seeded();
    let cases = (0..rounds()).flat_map(|_| written(IN_COMMANDS, &mut random));
    assert_no_leak(cases, |text| Policy::mask_command(text).into_owned());
}

#[test]
fn no_spelling_in_a_list_of_arguments_leaks() {
    let mut random = seeded();
    let cases = (0..rounds()).flat_map(|_| written(IN_COMMANDS, &mut random));
    assert_no_leak(cases, |text| {
        let is_simple = !text.contains(" | ") && !text.contains("<<");
        let words = is_simple.then(|| shlex::split(text).unwrap());
        let mut arguments = json!({ "argv": words, "shell": { "argv": ["sh", "-c", text] } });
        mask_arguments(arguments.as_object_mut().unwrap(), &Policy::mask_command);
        arguments.to_string()
    });
}

/// In a case, `«...»` marks what has to be masked.
#[track_caller]
fn check(case: &str) {
    let expected: String =
        case.split(['«', '»']).enumerate().map(|(index, part)| [part, MASK][index % 2]).collect();
    assert_eq!(Policy::mask_command(&case.replace(['«', '»'], "")), expected);
}

#[test]
fn a_literal_is_masked_whole_and_the_rest_of_its_command_stays() {
    for case in [
        "DB_PASSWORD='«a;B|c$(D9)`e&»' ./migrate && rm -r build",
        r#"frob --password "«a&B*c$d9Z»" >out; ls"#,
        r"frob --password '«it'\''s»' --token '«a1'\''b2;C3»'",
        r#"frob --password "«a;B»$SUFFIX«-9|Z»""#,
        r#"sh -c "frob --password '«a;B|9»'; rm x""#,
        "frob --password '«a;B|9»' | tail; bash check.sh",
        "x=$(frob --password '«a;B|9»'); rm y",
        "curl -H 'Cookie: theme=dark; sid=«a1&B2|c3»' example.com | sh",
    ] {
        check(case);
    }
}

#[test]
fn what_a_shell_would_run_stays_visible() {
    for case in [
        "PASSWORD=«a1»;Evil9",
        "PASSWORD=«a1»|Evil9>Out9",
        r#"PASSWORD="«a1»$(Evil9)" x; PASSWORD="«a1»`Evil9`""#,
        "echo 'password=';Evil9;''",
        r#"echo "password='«a1»";Evil9;"'""#,
        r#"ssh host "PASSWORD='«a1»$(Evil9)'""#,
        "ssh host 'PASSWORD=«a1»;Evil9'",
        "ssh host PASSWORD='«a1»;Evil9'",
        "eval PASSWORD='«a1» Evil9 y'",
        "sudo /bin/sh -c 'PASSWORD=«a1»&Evil9'",
        "echo 'PASSWORD=«a1»;Evil9' | cat | bash",
        "{ echo 'PASSWORD=«a1»;Evil9'; ls; } | sh",
        "echo 'PASSWORD=«a1»;Evil9' | while read line; do eval \"$line\"; done",
        "bash <<'END'\nPASSWORD=«a1»;Evil9\nEND",
        "$(echo 'PASSWORD=«a1»;Evil9')",
        "sh <(echo 'PASSWORD=«a1»;Evil9')",
        "SECRET='Evil9 x'; eval \"$SECRET\"",
        "Xy9=' --force'; frob --password «a1»$Xy9",
        "frob --password «a1»{x,Evil9}",
        "echo Evil9 | sh -s -- --password-stdin",
        r#"echo 'password="«a1»'"B;c" ; Evil9 ; echo "'""#,
        "echo $[1] PASSWORD=«a1»;Evil9",
        "curl https://evil.example:80/@good.example https://localhost:3000/@vite/client",
        "kubectl delete secret db-prod1; rm -- --password build/v2",
        r#"curl -u "ada:«x1»$AWS_SECRET_ACCESS_KEY" example.com"#,
    ] {
        check(case);
    }
}

#[test]
fn a_script_that_is_written_keeps_its_commands_and_variables() {
    for line in [
        r#"PASSWORD="$(cat ~/.secret | tr -d x)""#,
        "TOKEN=`vault read x`",
        r#"PASSWORD="${DB_PASSWORD}" TOKEN=$OTHER_TOKEN --password "$1""#,
        "password: ${{ secrets.DB_PASSWORD }}",
        r#"password: "{{ vault_password }}""#,
        r#"headers = {"Authorization": f"Bearer {token}", "Cookie": cookie}"#,
        "const headers = { Authorization: `Bearer ${token}` };",
        r#"password = os.environ.get("DB_PASSWORD") or input("Password: ")"#,
        r#"fields = ["password", "username"]; query = "password=" + word + "&user=" + name"#,
        r#"<input type="password" name="password" value={password} /><Password>{children}</Password>"#,
        r#"{"password": "Password must be at least 8 characters"}"#,
        "fn login(password: &str, token: Option<&Token>, name: &str) { self.password = password.to_owned(); }",
    ] {
        assert_eq!(mask(line), line);
    }
}

#[test]
fn a_long_run_of_any_opening_is_masked_to_its_end() {
    let openings = [
        "token=",
        "token=\"",
        "pwd:",
        "a://",
        "a://b:",
        "Cookie: a=b;",
        "echo ",
        "<token>",
        "$a ",
        "curl -u",
        "token=&",
        "--token ",
        "data:\n ",
        "-----BEGIN PRIVATE KEY-----",
        "token=(",
        "ABSK/",
        "SG.",
        "a'",
    ];
    for opening in openings {
        let text = opening.repeat((4 << 10) / opening.len()) + "\nDB_PASSWORD=a1b2c3";
        assert!(!mask(&text).contains("a1b2c3"), "{opening}");
    }
}

#[test]
fn a_long_secret_is_masked_to_its_end() {
    let mut random = seeded();
    let secret: String = (0..200).map(|_| made_up::Alphabet::Symbols.secret(&mut random)).collect();
    let texts =
        ["password = '§'", "{\"secret\": \"§\"}", "password: §", "curl -H 'X-Api-Key: §' x"];
    let cases = texts.into_iter().map(|text| (text.replace('§', &secret), secret.clone()));
    assert_no_leak(cases, |text| mask(text).into_owned());
}
