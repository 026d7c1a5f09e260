//! `myclaw policy suggest`, `add`, `list` and `remove`.

use std::fs;

use serde_json::json;

use crate::support::{NO_PAUSE, Sandbox, assert_contains, request, with};

const ADD: &[&str] =
    &["policy", "add", "acme", "status", "--effect", "none", "--example", "acme status --json"];

fn config(sandbox: &Sandbox) -> String {
    fs::read_to_string(sandbox.state.join("config.toml")).unwrap()
}

fn verdict(sandbox: &Sandbox, command: &str) -> String {
    sandbox.run(&["policy", "check", "--json", "--", command]).json()["verdict"].to_string()
}

#[test]
fn a_rule_is_written_once_its_card_is_approved_and_the_file_keeps_its_bytes() {
    let sandbox = Sandbox::new();
    let before =
        format!("\u{feff}# mine\n{NO_PAUSE}\n[policy]\nnever = [ ]  # none").replace('\n', "\r\n");
    sandbox.config(&before);
    let _daemon = sandbox.daemon();
    let mut adding = sandbox.spawn(ADD);
    let mut approver = sandbox.approver();
    let id = approver.next_pending();
    let shown = approver.show(&id);
    assert_eq!(shown["choices"], json!(["approve", "deny"]));
    assert_contains(shown["card"].to_string(), "acme status runs with no card");
    assert_eq!(config(&sandbox), before);
    approver.approve(&id);
    assert_contains(adding.finish().success(), "[[policy.program]]");
    let added = config(&sandbox).strip_prefix(&before).unwrap().to_owned();
    assert_eq!(added.matches('\n').count(), added.matches("\r\n").count());
    assert_eq!(verdict(&sandbox, "acme status --json"), "\"pass\"");
    for command in ["acme status --repair", "acme status reset", "acme sync"] {
        assert_eq!(verdict(&sandbox, command), "\"ask\"", "{command}");
    }
    assert_contains(sandbox.run(ADD).failure(), "has a rule for acme status already");
}

#[test]
fn a_rule_that_is_denied_or_unsound_is_not_written() {
    let sandbox = Sandbox::quick("");
    let (before, _daemon) = (config(&sandbox), sandbox.daemon());
    let mut adding = sandbox.spawn(ADD);
    let mut approver = sandbox.approver();
    let id = approver.next_pending();
    approver.deny(&id);
    assert_contains(adding.finish().failure(), "no rule was added");
    let unsound = ["policy", "add", "acme", "--effect", "none", "--example", "acme > a"];
    assert_contains(sandbox.run(&unsound).failure(), "belongs under examples.batch");
    assert_eq!((config(&sandbox), approver.pending_ids()), (before, Vec::new()));
}

#[test]
fn the_costliest_causes_come_first_each_with_its_remedy() {
    let sandbox = Sandbox::quick("");
    assert_contains(sandbox.run(&["policy", "suggest"]).success(), "0 cards");
    let _daemon = sandbox.daemon();
    let (mut agent, mut approver) = (sandbox.agent(), sandbox.approver());
    for (class, count, is_granted) in
        [("mcp_call:notes/get", 2, true), ("shell_run:acme", 3, true), ("shell_run:frob", 1, false)]
    {
        for _ in 0..count {
            let asked =
                with(request(class), json!({ "reversibility": "irreversible", "risk": "medium" }));
            let asked = agent.ask(asked);
            let id = approver.next_pending();
            let _ = if is_granted { approver.approve(&id) } else { approver.deny(&id) };
            agent.verdict(&asked);
        }
    }
    let causes = crate::support::eventually("the ledger has every card", || {
        Some(sandbox.run(&["policy", "suggest", "--json"]).json())
            .filter(|causes| causes[2] != json!(null))
    });
    let found = [0, 1, 2].map(|index| json!([causes[index]["cards"], causes[index]["command"]]));
    let expected = [
        json!([3, "myclaw policy add acme --effect build"]),
        json!([2, "myclaw policy add --tool mcp__notes__get --effect change"]),
        json!([1, null]),
    ];
    assert_eq!(found, expected);
}

#[test]
fn neither_a_tool_that_myclaw_judges_nor_the_trial_folder_is_suggested() {
    let sandbox = Sandbox::quick("");
    let _daemon = sandbox.daemon();
    let (mut agent, mut approver) = (sandbox.agent(), sandbox.approver());
    let tools = ["tool_call:Bash", "tool_call:run_shell_command", "tool_call:bash", "mcp_call:a/*"];
    for class in ["fs_write:/tmp/myclaw-trial-a1/*"].into_iter().chain(tools) {
        let claim = json!({ "reversibility": "irreversible", "risk": "medium" });
        let asked = agent.ask(with(request(class), claim));
        let id = approver.next_pending();
        approver.approve(&id);
        agent.verdict(&asked);
    }
    let causes = crate::support::eventually("the ledger has every card", || {
        Some(sandbox.run(&["policy", "suggest", "--json"]).json())
            .filter(|causes| causes.to_string().contains("mcp_call"))
    });
    let found = causes.as_array().unwrap().iter();
    let found = Vec::from_iter(found.map(|it| json!([it["effect_class"], it["command"]])));
    assert_eq!(found, tools.map(|class| json!([class, null])));
}

#[test]
fn a_rule_that_would_take_something_away_is_refused_with_no_card() {
    let sandbox = Sandbox::quick("");
    let (before, _daemon) = (config(&sandbox), sandbox.daemon());
    for (args, message) in [
        ("--tool Bash --effect change", "matches Bash, which myclaw judges itself"),
        ("rm --effect none", "would change nothing"),
        ("git push --effect change", "would change nothing"),
        ("npm --effect change --outside", "answer `u` on its card"),
        ("acme --effect none --outside", "stays confined"),
        ("acme --allow-host a.example:443", "say with --effect"),
    ] {
        let args = Vec::from_iter(["policy", "add"].into_iter().chain(args.split(' ')));
        assert_contains(sandbox.run(&args).failure(), message);
    }
    assert_eq!((config(&sandbox), sandbox.approver().pending_ids()), (before, Vec::new()));
}

#[test]
fn the_card_and_the_list_say_what_a_rule_adds_to_a_known_program() {
    let sandbox = Sandbox::quick("[policy]\nnever = ['web_send']\n");
    let _daemon = sandbox.daemon();
    let add = ["policy", "add", "psql", "--effect", "change", "--allow-host", "db.example:5432"];
    let (mut adding, mut approver) = (sandbox.spawn(&add), sandbox.approver());
    let id = approver.next_pending();
    let change = "psql may connect to db.example:5432 with no card for that";
    let summary = format!("from now on, {change}; every built-in guard stays");
    assert_contains(approver.show(&id)["card"].to_string(), &summary);
    approver.approve(&id);
    adding.finish().success();
    let listed = sandbox.run(&["policy", "list"]);
    assert_eq!(listed.success(), format!("program psql\n  {change}\nnever web_send\n"));
    let rules = json!([{ "kind": "program", "match": ["psql"], "changes": [change] }]);
    assert_eq!(sandbox.run(&["policy", "list", "--json"]).json()["rules"], rules);
}

const REMOVE: &[&str] = &["policy", "remove", "git", "commit"];
const RULE: &str = "[[policy.program]] # careful\nmatch = [\n  'git commit',\n]\n\n\
                    effect = 'destroy'\n[policy.program.examples]\ncard = ['git commit']\n";

#[test]
fn the_list_names_the_exceptions_to_a_rule() {
    let sandbox = Sandbox::quick(
        "[[policy.program]]\nmatch = ['blip sync']\neffect = 'none'\nexamples.pass = ['blip sync']\n\
         [[policy.program]]\nmatch = ['blip']\neffect = 'destroy'\nexamples.card = ['blip']\n",
    );
    let list = sandbox.run(&["policy", "list"]).success();
    assert_contains(list, "blip gets a card every time\n  blip sync keeps its own rule");
}

#[test]
fn a_rule_is_removed_only_once_its_card_is_approved_and_the_rest_keeps_its_bytes() {
    let sandbox = Sandbox::new();
    let other = |name| format!("[[policy.program]]\nmatch = ['{name}']\neffect  = 'destroy'\n");
    let start = format!("\u{feff}# mine\n{NO_PAUSE}\n{}", other("make"));
    let end = format!("\n# the next\n{}[tutor]\nafter = 9", other("ls"));
    let before = format!("{start}\n{RULE}{end}").replace('\n', "\r\n");
    sandbox.config(&before);
    let (link, real) = (sandbox.state.join("config.toml"), sandbox.state.join("real.toml"));
    fs::rename(&link, &real).unwrap();
    std::os::unix::fs::symlink(&real, &link).unwrap();
    let _daemon = sandbox.daemon();
    let (mut denied, mut approver) = (sandbox.spawn(REMOVE), sandbox.approver());
    let id = approver.next_pending();
    let shown = approver.show(&id);
    assert_eq!(shown["choices"], json!(["approve", "deny"]));
    assert_contains(shown["card"].to_string(), "Until now, git commit gets a card");
    approver.deny(&id);
    assert_contains(denied.finish().failure(), "no rule was removed");
    assert_eq!(config(&sandbox), before);

    let mut removing = sandbox.spawn(REMOVE);
    let id = approver.next_pending();
    approver.approve(&id);
    removing.finish().success();
    assert_eq!(config(&sandbox), format!("{start}{end}").replace('\n', "\r\n"));
    assert!(link.is_symlink());
    assert_contains(sandbox.run(REMOVE).failure(), "see `myclaw policy list`");
}

#[test]
fn a_rule_that_is_edited_under_its_card_or_shares_its_lines_is_not_removed() {
    let sandbox = Sandbox::quick(RULE);
    let _daemon = sandbox.daemon();
    let (mut removing, mut approver) = (sandbox.spawn(REMOVE), sandbox.approver());
    let id = approver.next_pending();
    let edited = config(&sandbox).replace("'git commit',", "'git commit', 'git merge'");
    sandbox.config(&edited);
    approver.approve(&id);
    assert_contains(removing.finish().failure(), "it has been edited since");
    assert_eq!(config(&sandbox), edited);

    sandbox.config("policy.program = [{ match = ['git commit'], effect = 'destroy' }]");
    assert_contains(sandbox.run(REMOVE).failure(), "remove it by hand");
}
