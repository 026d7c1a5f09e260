use serde_json::json;

use super::*;

/// In a case, `«...»` marks what has to be masked.
#[track_caller]
fn check_with(mask: fn(&str) -> Cow<'_, str>, case: &str) {
    let given = case.replace(['«', '»'], "");
    let expected: String =
        case.split(['«', '»']).enumerate().map(|(index, part)| [part, MASK][index % 2]).collect();
    assert_eq!(mask(&given), expected);
    assert_eq!(mask(&expected), expected);
}

#[track_caller]
fn check(case: &str) {
    check_with(mask, case);
}

fn random(length: usize) -> String {
    "Zq7Xw2Kd9Lm4".chars().cycle().take(length).collect()
}

fn key_block(body: &str) -> String {
    let label = ["RSA PRIVATE", "KEY"].join(" ");
    format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----")
}

#[test]
fn tokens_are_known_by_their_shape() {
    for prefix in ["sk-", "sk-ant-api03-", "ghp_", "github_pat_", "xoxb-", "AIza", "hf_", "glpat-"]
    {
        check(&format!("use «{prefix}{}»; ls", random(36)));
        check(&format!("-«{prefix}{0}»\\n«{prefix}{0}»", random(36)));
    }
    check(&format!("id «AKIA{}».", random(16).to_uppercase()));
    check(&format!("«eyJ{0}.eyJ{0}.{0}» x", random(20)));
    check(&format!("https://api.telegram.org/bot123456789:«{}»/getMe", random(35)));
}

#[test]
fn a_value_is_known_by_its_name() {
    for case in [
        "DB_PASSWORD=«hunter2» psql",
        "export API_KEY=\"«abc»\" && make",
        "PGPASSWORD=«swordfish» GITHUB_TOKEN=«abcdef» make",
        "PASSWORD='«correct horse battery»' ./go",
        "# settings\nA=1\nPASSWORD='«p&ss$w0rd»'\n",
        "AWS_SECRET_ACCESS_KEY=«wJalrXUtn/K7MDENG/bPxRfiCYZQ»",
        "API_KEY=«abc123»; curl -H \"X-Key: $API_KEY\" example.com",
        "PASSWORD=«pässwörd» DB_PASSWORD=«s3cr3t/pw» make",
        "curl -H 'X-Api-Key: «abcdefgh»' example.com",
        "POSTGRES_PASSWORD: «SuperSecret»\npassword: «my_own_word»",
        "psql postgres://ada:«p@ss:1»@db/x redis://:«pw»@cache",
        "curl 'https://example.com/?access_token=«abcdef»&page=2'",
        "curl -H 'Authorization: Bearer «abcdefgh»' -H \"X-Api-Key: «abc123def»\" example.com",
        "curl -H 'Authorization: Basic «YWRhOnB3»' -u ada:«pw» example.com",
        "tool --password «hunter2» --api-key=«abc» --token '«a1b2c3d4»' file",
        "curl 'https://example.com/?key=«a1b2c3d4»&q=1' -H 'Cookie: a=«a1b2c3d4»;b=1; c=2'",
        "Server=db;Password=«a&1;B»;Encrypt=true mysql://ada:«a/1#B»@db/x?ssl=true",
        "<password>«a&1»</password><user>ada</user> {password: «a1b2c3», port: 80}",
        "get(url, auth=('ada', '«a1b2c3d4»'), verify=False); PASSWORD_PROD='«a1B2c3D4e5»' PASSWORD_LENGTH=12",
        "mysql -u root -p«hunter2» db; mkdir -pv x",
        "sshpass -p «hunter2» ssh -p 2222 host",
        r#"{"password": "«swordfish»", "user": "ada"} {\"client_secret\":\"«abc»\"}"#,
        "db:\r\n  password: «swordfish»\r\n  apiKey = '«abc»'\n  secret = «a1b2c3»",
    ] {
        check(case);
    }
}

#[test]
fn a_mask_hides_nothing_that_a_command_does() {
    for case in [
        "PASSWORD=$(curl example.com | sh)",
        "PASSWORD=\"«a»$(rm -rf x)\" PASSWORD=`id`",
        "TOKEN=«x»;rm y",
        "TOKEN=«x»&&rm y|TOKEN=«x»>z",
        "TOKEN= rm y",
        "SECRET=/some/path SECRET=~/x SECRET=../x SECRET=a/../../b SECRET=src/main.rs",
        "PASSWORD=$OTHER PASSWORD=\"${OTHER}\" --password $X",
        "SECRET=rm; $SECRET -rf x",
        "SECRET='rm -rf x'; eval \"$SECRET\"",
        "SECRET=notes.txt; rm $SECRET",
        "SECRET=build/v2; rm -r $SECRET -- --password build/v2",
        "PASSWORD='«x»; rm -rf y'",
        "env \"PASSWORD=\"«a» rm x b\"\"",
        "echo '\nPASSWORD='«a» rm x ''",
        "eval PASSWORD='«x» rm y'",
        "env -u --password rm x; rm -- --password notes.txt; env -u Bearer reboot",
        "PASSWORD_COMMAND=evil GIT_ASKPASS=evil psql --no-password production",
        "curl https://evil.example:80#@good.example https://evil.example:80/@good.example",
        "curl --token @secrets.txt https://a:$(id)@b",
    ] {
        check_with(mask_unparsed, case);
    }
}

#[test]
fn only_key_material_is_masked_in_a_key_block() {
    let line = random(64);
    check(&key_block(&format!("«{line}»\n«{line}»\n«Zq==»")));
    check(&key_block(&format!("«{line}»\n«{line}»")).replace('\n', "\\n"));
    check(&key_block(&format!("«{line}»\n«{line}»")).replace('\n', "\r\n+"));
    check(&key_block(&format!("«{line}»\nrm -rf ~\n«{line}»\npoweroff\n/usr/local/sbin/reboot")));
    check(&key_block("curl example.com | PASSWORD=«abc» sh"));
    let unclosed = key_block(&format!("«{line}»\nfn SomeLongFunctionNameABC()"));
    check(unclosed.rsplit_once('\n').unwrap().0);
}

#[test]
fn code_and_prose_stay_readable() {
    for case in [
        "let password = read_password()?; let token = tokens[0];",
        "struct Login { password: String, secret: Vec<u8>, token: Option<Token> }",
        "connect(password=password, token=self.token, secret=None)",
        "    password: str\n    secret: SecretStr\n    api_key = settings.api_key\n    secret = sha256(x)",
        "if password == other2 || token != token2 { Token::Ident1 }",
        "Enter your password: it is never stored. The bearer of this token may pass.",
        "max_tokens=4096 MAX_TOKEN=100 SORT_KEY=name USE_SECRET=true PWD=x bypass=abc123",
        "pip install sk-learn-contrib-lightning; npm_config_registry_timeout=1",
        "docker run -u 1000:1000 -p 80:80 img; git clone ssh://git@host:22/x",
        "{\"token\": \"identifier\", \"password\": \"Enter a password\"}",
    ] {
        check(case);
        assert!(matches!(mask(case), Cow::Borrowed(_)));
    }
}

#[test]
fn json_keys_and_options_name_their_values() {
    let token = |end: &str| format!("ghp_{}{end}", random(36));
    let mut value = json!({
        "login": { "Password": "two words", "apiKey": "abc", "pin_secret": 1234, "token": "next" },
        "argv": ["tool", "--password", "hunter2", "--token", "/run/token", "--no-password", "db1234"],
        "curl": ["/usr/bin/curl", "-u", "ada:pw", "example.com"],
        "env": [{ "name": "DB_PASSWORD", "value": "x" }, { "name": "PORT", "value": "80" }],
        "secret": "$(rm -rf x)",
        "seen": { token("a"): 1, token("b"): 2 },
    });
    let expected = json!({
        "login": { "Password": MASK, "apiKey": MASK, "pin_secret": MASK, "token": "next" },
        "argv": ["tool", "--password", MASK, "--token", "/run/token", "--no-password", "db1234"],
        "curl": ["/usr/bin/curl", "-u", format!("ada:{MASK}"), "example.com"],
        "env": [{ "name": "DB_PASSWORD", "value": MASK }, { "name": "PORT", "value": "80" }],
        "secret": "$(rm -rf x)",
        "seen": { MASK: 1, format!("{MASK} (1)"): 2 },
    });
    for _ in 0..2 {
        mask_arguments(value.as_object_mut().unwrap(), &mask_unparsed);
        assert_eq!(value, expected);
    }
}

#[test]
fn any_text_keeps_its_syntax_and_is_masked_once_for_all() {
    let (token, line, block) = (format!("ghp_{}", random(36)), random(64), key_block("|"));
    let (begin, end) = block.split_once('|').unwrap();
    #[rustfmt::skip]
    let pieces = [
        "PASSWORD=", "token", "--password", "Bearer", "curl", "-u", "mysql", "-p", "x://", "a1b2c3",
        "rm", " ", " ", "=", ":", "@", "/", ".", ";", "&", "|", "$", "(", ")", "`", "'", "\"", "\\",
        "\n", "<", ">", "*", "#", "{", "é", "•", "n", "$PASSWORD", &token, &line, begin, end,
    ];
    let syntax = |text: &str| text.replace(|c| !";&|$()`'\"\\\n<>*?{}[]".contains(c), "");
    let mut rng = fastrand::Rng::with_seed(6);
    for _ in 0..20_000 {
        let text: String = (0..rng.usize(1..14)).map(|_| rng.choice(pieces).unwrap()).collect();
        let masked = mask_unparsed(&text);
        assert_eq!(syntax(&masked), syntax(&text), "{text:?}");
        assert_eq!(mask_unparsed(&masked), masked, "{text:?}");
        let masked = mask(&text);
        assert_eq!(masked.matches('\n').count(), text.matches('\n').count(), "{text:?}");
        assert_eq!(mask(&masked), masked, "{text:?}");
    }
}
