//! Allowances, and batches for a person who is away.

use serde_json::{Value, json};

use crate::live::{Live, between, text};
use crate::reach::{held, with_batch_on_the_project};
use crate::support::{Sandbox, assert_contains, eventually, own_sender, request, with};

const DATABASE: &str = "net_connect:localhost:5432";

impl Live {
    /// An effect of the command with this grant, which runs in the project.
    fn effect(&self, grant: &Value, class: &str) -> Value {
        with(held(grant, class), json!({ "cwd": self.sandbox.project }))
    }

    fn reading(&self, grant: &Value, class: &str, path: &str) -> Value {
        with(self.effect(grant, &format!("fs_read:{class}")), json!({ "targets": [path] }))
    }

    fn destroying(&self, grant: &Value, database: &str) -> Value {
        let grave = json!({ "reversibility": "irreversible", "risk": "high" });
        with(self.effect(grant, &format!("db_destroy:{database}")), grave)
    }

    /// The grant of another command, under the project's batch.
    fn next_command(&mut self) -> Value {
        self.at_once(self.confined("shell_run:cargo_build", "cargo build"))
    }

    fn allowances(&mut self) -> Vec<Value> {
        let all = self.approver.call("active_batches", json!({})).unwrap();
        all.as_array().unwrap().iter().filter(|it| it["kind"] == "allowance").cloned().collect()
    }
}

#[test]
fn an_allowance_covers_its_effect_for_thirty_days_and_no_command() {
    let mut live = Live::new();
    let test = live.settle(live.confined("shell_run:npm_test", "npm test"), "approve");
    let card = live.show(live.effect(&test, DATABASE));
    assert_eq!(card["choices"], json!(["approve", "batch", "deny", "allow"]));
    live.approver.decide(&card, json!({ "choice": "allow" })).unwrap();
    live.restart();

    let build = live.settle(live.confined("shell_run:cargo_build", "cargo build"), "approve");
    assert_eq!(live.at_once(live.effect(&build, "net_connect:[::1]:5432"))["granted"], true);
    live.pend(live.effect(&build, "net_connect:localhost:5433"));
    live.pend(with(request(DATABASE), json!({ "cwd": live.sandbox.project })));
    let [allowance] = &live.allowances()[..] else { panic!("not one allowance") };
    assert_eq!(between(&allowance["created_at"], &allowance["expires_at"]), 30 * 86_400_000);
    assert_eq!(allowance["approval_counter"], 1);
    assert_contains(live.sandbox.run(&["approvals", "list"]).success(), "allowance in ~/project");
    assert_contains(live.sandbox.run_ledger(&["log"]).success(), "choosing allow");
    live.assert_verifies();
}

#[test]
fn it_holds_for_one_sender_in_one_project() {
    let (mut live, test) = with_batch_on_the_project();
    live.settle(live.effect(&test, DATABASE), "allow");
    live.sandbox.write("~/other/a", "");
    for change in [json!({ "cwd": live.path("~/other") }), json!({ "sender": "cli:bob" })] {
        let command = with(live.confined("shell_run:npm_test", "npm test"), change.clone());
        let grant = live.settle(command, "approve");
        assert_eq!(live.redeem(&grant, "npm test").unwrap()["allowed"], json!([]));
        // An effect cannot claim another project than its command's.
        let sender = change.get("sender").cloned().unwrap_or("cli:ada".into());
        live.pend(with(live.effect(&grant, DATABASE), json!({ "sender": sender })));
    }
}

#[test]
fn only_what_is_listed_is_offered_one() {
    let (mut live, test) = with_batch_on_the_project();
    live.sandbox.write("~/.config/gcloud/credentials.db", "");
    live.link("~/lib/.s.PGSQL.5432", "~/docker.sock");
    let socket = |path: &str| live.effect(&test, &format!("socket_connect:{}", live.path(path)));
    let change = with(live.effect(&test, "fs_write:~/lib/*"), json!({ "targets": ["~/lib/a"] }));
    let cases = [
        (true, live.reading(&test, "~/lib/*", "~/lib/a")),
        (true, live.reading(&test, "~/project/.env", "~/project/.env")),
        (true, live.effect(&test, "env_read:GITHUB_TOKEN")),
        (true, live.effect(&test, "registry_token:npm.example.com:443")),
        (true, socket("~/run/.s.PGSQL.5432")),
        (true, live.destroying(&test, "127.0.0.1:5432/shop")),
        (false, live.destroying(&test, "db.example.com:5432/shop")),
        (false, live.destroying(&test, "localhost:5432/*")),
        (false, socket("~/docker.sock")),
        (false, socket("~/lib/.s.PGSQL.5432")),
        (false, live.reading(&test, "~/.ssh/*", "~/.ssh/config")),
        (false, live.reading(&test, "~/.ssh/.env", "~/.ssh/.env")),
        (false, live.reading(&test, "~/.config/*", "~/.config/a")),
        (false, live.reading(&test, "~/*", "~/a")),
        (false, live.reading(&test, "~/lib/*", "~/elsewhere/a")),
        (false, live.reading(&test, "~/lib/prod.pem", "~/lib/prod.pem")),
        (false, live.effect(&test, "net_connect:*:443")),
        (false, change),
        (false, live.confined("shell_run:git_reset", "git reset --hard")),
    ];
    for (is_offered, asked) in cases {
        let card = live.show(asked.clone());
        let choices = card["choices"].as_array().unwrap();
        assert_eq!(choices.contains(&json!("allow")), is_offered, "{asked}");
        assert!(is_offered || live.approver.decide(&card, json!({ "choice": "allow" })).is_err());
    }
}

#[test]
fn an_env_file_takes_an_allowance_of_its_own_and_no_batch() {
    let (mut live, test) = with_batch_on_the_project();
    live.settle(live.reading(&test, "~/lib/*", "~/lib/a"), "allow");
    live.settle(live.reading(&test, "~/app/*", "~/app/a"), "batch");
    assert_eq!(live.at_once(live.reading(&test, "~/lib/b/*", "~/lib/b/c"))["granted"], true);
    live.pend(live.reading(&test, "~/lib/*", "~/lib/.env"));
    for file in ["~/lib/.env", "~/app/.env"] {
        let card = live.show(live.reading(&test, file, file));
        assert_eq!(card["choices"], json!(["approve", "deny", "allow"]));
        live.approver.decide(&card, json!({ "choice": "allow" })).unwrap();
        assert_eq!(live.at_once(live.reading(&test, file, file))["granted"], true);
    }
    live.assert_verifies();
}

#[test]
fn a_local_database_is_called_disposable_only_with_the_word() {
    let (mut live, test) = with_batch_on_the_project();
    let card = live.show(live.destroying(&test, "localhost:5432/shop"));
    assert_eq!(card["choices"], json!(["approve", "deny", "allow"]));
    let refusal =
        live.approver.decide(&card, json!({ "choice": "allow", "confirm": null })).unwrap_err();
    assert_eq!(refusal.kind, "not_confirmed");
    live.approver.decide(&card, json!({ "choice": "allow", "confirm": "shop" })).unwrap();
    assert_eq!(live.at_once(live.destroying(&test, "127.0.0.1:5432/shop"))["granted"], true);
    live.pend(live.destroying(&test, "localhost:5432/shop_live"));
    live.assert_verifies();
}

#[test]
fn the_executor_gets_the_live_allowances_and_a_revocation_stops_later_commands() {
    let (mut live, test) = with_batch_on_the_project();
    live.settle(live.reading(&test, "~/lib/*", "~/lib/a"), "allow");
    let [first, second] = [(); 2].map(|()| live.next_command());
    let folder = format!("fs_read:{}/*", live.path("~/lib"));
    assert_eq!(live.redeem(&first, "cargo build").unwrap()["allowed"], json!([folder]));

    let id = live.allowances()[0]["batch_id"].take();
    let revoked = live.sandbox.run(&["approvals", "revoke", text(&id)]).success();
    assert_contains(revoked, "Revoked allowance");
    assert_eq!(live.redeem(&second, "cargo build").unwrap_err().kind, "spent");
    let third = live.next_command();
    assert_eq!(live.redeem(&third, "cargo build").unwrap()["allowed"], json!([]));
    live.pend(live.reading(&first, "~/lib/*", "~/lib/b"));
}

#[test]
fn it_ends_with_its_time_a_change_of_autonomy_and_revoke_all() {
    let mut live = Live::on(Sandbox::quick("[batch]\nallow = \"1s\""));
    let test = live.settle(live.confined("shell_run:npm_test", "npm test"), "batch");
    live.settle(live.effect(&test, DATABASE), "allow");
    eventually("its end", || live.allowances().is_empty().then_some(()));
    live.sandbox.config(crate::support::NO_PAUSE);
    for ending in [&["approvals", "revoke", "--all"][..], &["autonomy", "read-only"]] {
        live.settle(live.effect(&test, DATABASE), "allow");
        live.sandbox.run(ending).success();
        assert_eq!(live.approver.call("active_batches", json!({})).unwrap(), json!([]));
    }
    live.assert_verifies();
}

#[test]
fn one_is_opened_ahead_of_time_through_a_card() {
    let mut live = Live::new();
    for class in ["shell_run:npm_test", "fs_read:~/.ssh/*", "fs_read:~/*", "fs_write:~/lib/*"] {
        let refused = live.sandbox.run(&["approvals", "allow", class]);
        assert_eq!(refused.code, 1, "{class}");
        assert_contains(refused.stderr, "no allowance is offered");
    }
    let mut terminal = live.sandbox.pty(&["approvals", "allow", "fs_read:.env", "--for", "7d"]);
    assert_contains(terminal.wait_for_prompt("[y/N]"), "reading ~/project/.env for 7 d");
    assert!(live.allowances().is_empty());
    terminal.answer("y");
    assert_eq!(terminal.wait(), 0);
    let own = json!({ "sender": own_sender() });
    let test = with(live.confined("shell_run:npm_test", "npm test"), own.clone());
    let test = live.settle(test, "approve");
    let reading = with(live.reading(&test, "~/project/.env", "~/project/.env"), own);
    assert_eq!(live.at_once(reading)["granted"], true);
    live.assert_verifies();
}

#[test]
fn the_key_a_opens_one_in_a_terminal() {
    let (mut live, test) = with_batch_on_the_project();
    let asked = live.pend(live.effect(&test, DATABASE));
    let terminal = live.sandbox.pty(&["watch"]);
    assert_contains(terminal.wait_for_prompt("[y/N]"), "a: allow for 30 d");
    terminal.answer("a");
    assert_eq!(live.agent.verdict(&asked)["granted"], true);
    assert_eq!(live.allowances().len(), 1);
}

#[test]
fn while_the_person_is_away_what_no_batch_covers_is_denied_at_once_and_listed_afterwards() {
    let mut live = Live::new();
    let asking = |class| with(request(class), json!({ "sender": own_sender() }));
    let mut terminal = live.sandbox.pty(&["approvals", "open", "deploy:staging", "--away"]);
    assert_contains(terminal.wait_for_prompt("[y/N]"), "You are away");
    let waiting = live.pend(asking("deploy:early"));
    terminal.answer("y");
    assert_eq!(terminal.wait(), 0);
    assert_eq!(live.agent.verdict(&waiting)["granted"], false);
    assert_eq!(live.at_once(asking("deploy:staging"))["granted"], true);
    assert_contains(text(&live.at_once(asking("deploy:production"))["reason"]), "other work");
    live.sandbox.pty(&["watch"]).wait_for("2 requests got none");

    live.pend(with(request("deploy:production"), json!({ "sender": "cli:bob" })));
    live.sandbox.run(&["approvals", "revoke", "--all"]).success();
    live.pend(asking("deploy:production"));
    live.assert_verifies();
}
