use super::*;

/// Asserts that `own` under `floors` comes to `expected`, and gives what was overruled.
#[track_caller]
fn comes_to(floors: &str, own: &str, expected: &str) -> Vec<String> {
    let mut config = Floors::parse(floors).unwrap().apply(Config::parse(own).unwrap());
    let overruled = config.applied.take().unwrap().overruled;
    config.policy.is_checked = false;
    assert_eq!(config, Config::parse(expected).unwrap(), "{own:?} under {floors:?}");
    overruled
}

#[test]
fn each_floor_overrules_a_looser_value_and_leaves_a_stricter_one() {
    for (key, looser, floor, stricter) in [
        ("pause.normal", "'0s'", "'5s'", "'6s'"),
        ("pause.tutor", "'0s'", "'15s'", "'20s'"),
        ("batch.window", "'20m'", "'5m'", "'1m'"),
        ("batch.allow", "'90d'", "'7d'", "'1d'"),
        ("tutor.after", "100", "5", "2"),
        ("tutor.mute", "'90d'", "'1d'", "'0s'"),
        ("timeout.cli", "'1h'", "'2m'", "'1m'"),
        ("timeout.telegram", "'1h'", "'2m'", "'1m'"),
        ("timeout.voice", "'1h'", "'30s'", "'20s'"),
        ("undo.max_total", "'1 MiB'", "'2 GiB'", "'3 GiB'"),
        ("undo.max_action", "'1 MiB'", "'512 MiB'", "'600 MiB'"),
        ("undo.keep", "'1h'", "'10d'", "'20d'"),
        ("confine.enabled", "false", "true", "true"),
        ("telegram.send_diffs", "true", "false", "false"),
    ] {
        let [looser, floor, stricter] = [looser, floor, stricter].map(|it| format!("{key} = {it}"));
        assert_eq!(comes_to(&floor, &looser, &floor), [key]);
        assert!(comes_to(&floor, &stricter, &stricter).is_empty());
        assert!(comes_to(&floor, "", &floor).is_empty());
        assert!(comes_to("", &looser, &looser).is_empty());
    }
}

#[test]
fn a_floor_loosens_nothing() {
    let floors = "confine.enabled = false\ntelegram.send_diffs = true\nconfine.pass_env = ['*']\n\
                  pause.normal = '0s'\ntutor.after = 99";
    comes_to(floors, "", "pause.normal = '3s'\ntutor.after = 10");
}

#[test]
fn the_longest_batch_bounds_the_usual_one_too() {
    let own = "batch.window = '2h'\nbatch.longest = '8h'";
    comes_to("batch.longest = '5m'", own, "batch.window = '5m'\nbatch.longest = '5m'");
    comes_to(
        "batch.window = '9m'",
        "batch.longest = '5m'",
        "batch.window = '5m'\nbatch.longest = '5m'",
    );
}

#[test]
fn where_neither_value_is_stricter_the_administrators_holds() {
    for (key, own, floor) in [
        ("ledger.keep_details", "'1d'", "'30d'"),
        ("ledger.keep_details", "'90d'", "'30d'"),
        ("telegram.api_url", "'http://localhost:1'", "'http://localhost:2'"),
        ("telegram.proxy", "'localhost:1'", "'localhost:2'"),
        ("ship.url", "'postgres://a'", "'postgres://b'"),
        ("ship.details", "true", "false"),
        ("telegram.ca_file", "'/a'", "'/b'"),
    ] {
        let [own, floor] = [own, floor].map(|it| format!("{key} = {it}"));
        assert_eq!(comes_to(&floor, &own, &floor), [key]);
    }
}

#[test]
fn a_person_passes_only_the_variables_that_the_administrator_would() {
    comes_to(
        "confine.pass_env = ['TEST_*', 'KEY_?']",
        "confine.pass_env = ['TEST_DB_*', 'KEY_1', 'KEY_*', '*', 'GITHUB_TOKEN']",
        "confine.pass_env = ['TEST_DB_*', 'KEY_1']",
    );
}

#[test]
fn the_lists_are_joined() {
    comes_to(
        "[policy]\nnever = ['a:*']\nforbidden_paths = ['/a']",
        "[policy]\nnever = ['b:*']\nforbidden_paths = ['/b']",
        "[policy]\nnever = ['a:*', 'b:*']\nforbidden_paths = ['/a', '/b']",
    );
}

fn rule(kind: &str, name: &str, effect: &str) -> String {
    format!("[[policy.{kind}]]\nmatch = ['{name}']\neffect = '{effect}'\n")
}

#[test]
fn a_persons_rule_cannot_take_the_place_of_the_administrators() {
    let floors = rule("program", "shipit", "destroy") + &rule("tool", "mcp__crm__*", "destroy");
    let other = rule("program", "lint", "none") + &rule("tool", "mcp__wiki__read", "none");
    let own = rule("program", "other|shipit staging", "none")
        + &rule("tool", "mcp__crm__wipe", "none")
        + &rule("tool", "mcp__*__wipe", "none");
    assert_eq!(comes_to(&floors, &(own + &other), &(floors.clone() + &other)).len(), 3);
}

#[test]
fn without_personal_rules_only_what_is_stricter_stands() {
    let strict = rule("program", "shipit", "destroy")
        + &rule("tool", "mcp__crm__*", "destroy")
        + &rule("program", "make", "unknown");
    let own = strict.clone()
        + "allow.hosts = 'example.com:443'\n"
        + &rule("program", "lint", "none")
        + &rule("tool", "mcp__wiki__read", "none");
    assert_eq!(
        comes_to("policy.personal_rules = false", &own, &strict),
        ["rule for make", "rule for lint", "rule for mcp__wiki__read"]
    );
}

#[test]
fn a_key_that_has_no_floor_or_a_bad_value_is_an_error() {
    for (text, cause) in [
        ("[voice]\nkeyword = 'go'", "voice"),
        ("[policy]\nnevre = []", "nevre"),
        ("batch.longest = '0s'", "must be longer than zero"),
    ] {
        assert!(Floors::parse(text).unwrap_err().contains(cause), "{text}");
    }
}
