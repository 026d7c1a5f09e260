//! How many cards work with a database takes, and what they say.

use serde_json::json;

use crate::scene::Scene;
use crate::support::{NO_PAUSE, Running, assert_contains, eventually};

#[test]
fn the_card_has_the_statement_and_a_makes_one_database_disposable() {
    let (mut scene, server) = Scene::with_postgres();
    let running = scene.start("psql -Xc 'UPDATE orders SET note = NULL' -c 'TRUNCATE orders'");
    let request = eventually("the statement's card", || {
        let request = scene.pending().pop()?;
        let is_guards = request["effect_class"].as_str()?.starts_with("db_");
        (!is_guards).then(|| scene.approver.approve(request["request_id"].as_str().unwrap()));
        is_guards.then_some(request)
    });
    let request_id = request["request_id"].as_str().unwrap();
    let shown = scene.approver.show(request_id);
    let (card, class) = (&shown["card"], format!("db_destroy:localhost:{}/shop", server.port));
    assert_eq!(
        (&request["effect_class"], &card["allowance"]["classes"]),
        (&json!(class), &json!([class]))
    );
    assert!(shown["confirm_word"].is_string() && card["batch"].is_null(), "{shown:#}");
    for part in
        ["UPDATE orders SET note = NULL", "the data is gone for good", "irreversible", "high"]
    {
        assert_contains(card.to_string(), part);
    }
    scene.approver.answer(request_id, json!({ "choice": "allow" }));
    assert_eq!(scene.attend(running, "deny").unheld(), "UPDATE 3\nTRUNCATE TABLE\n");
    scene.denying("psql -Xc 'DROP TABLE orders'").unheld();
    server.sql("postgres", "CREATE TABLE other ()");
    scene.denying("psql -Xc 'DROP TABLE other' postgres").denied("postgres: DROP TABLE other");
}

#[test]
fn one_allowance_lets_every_command_reach_the_server_by_any_name_and_none_destroy() {
    let (mut scene, _server) = Scene::with_postgres();
    let running = scene.start("psql -Xc 'SELECT 1'");
    for choice in ["batch", "allow"] {
        let request_id = scene.approver.next_pending();
        scene.approver.answer(&request_id, json!({ "choice": choice }));
    }
    assert_eq!(scene.attend(running, "deny").classes, [""; 0]);
    for words in [
        &["psql", "-Xh", "127.0.0.1", "-c", "SELECT 1"][..],
        &["python", "-c", "import psycopg; psycopg.connect()"],
        &["node", "with_node.js", "suite"],
    ] {
        let running =
            Running::spawn(&mut scene.command(&[&["myclaw", "run", "--"], words].concat()));
        let ran = scene.attend(running, "deny");
        assert!(ran.code == 0 && ran.classes.is_empty(), "{ran:#?}");
    }
    let ran = scene.denying("node with_node.js wipe");
    assert!(ran.classes.len() == 1 && ran.held.len() == 1, "{ran:#?}");
}

#[test]
fn a_command_that_spells_its_statement_out_gets_one_card_and_covers_no_other() {
    let (mut scene, server) = Scene::with_postgres();
    let socket_folder = server.folder.path().to_str().unwrap();
    server.sql("shop", "CREATE TABLE a (); CREATE TABLE b (); CREATE TABLE c ()");
    server.sql("shop", "CREATE DATABASE old");
    scene.sandbox.write("more.sql", "DROP TABLE orders");
    for (words, held) in [
        (&["psql", "-Xc", "DROP TABLE a"][..], &[][..]),
        (&["psql", "-Xh", socket_folder, "-c", "DROP TABLE b"], &[]),
        (&["dropdb", "old"], &[]),
        (&["psql", "-Xc", "DROP TABLE c", "-f", "more.sql"], &["shop: DROP TABLE orders"]),
    ] {
        let running =
            Running::spawn(&mut scene.command(&[&["myclaw", "run", "--"], words].concat()));
        let request_id = scene.approver.next_pending();
        let card = scene.approver.show(&request_id)["card"].to_string();
        assert!(
            card.contains("the data is gone for good") && !card.contains("would restore"),
            "{card}"
        );
        scene.approver.approve(&request_id);
        let ran = scene.attend(running, "deny");
        assert!(ran.held == held && ran.classes.len() == held.len(), "{ran:#?}");
    }
    assert_eq!(server.sql("shop", "SELECT relname FROM pg_stat_user_tables"), "orders");
}

#[test]
fn a_rule_or_a_batch_lets_psql_connect_and_keeps_the_guard() {
    let (mut scene, server) = Scene::with_postgres();
    scene.sandbox.write("fix.sql", "DROP TABLE orders");
    let host = format!("localhost:{}", server.port);
    let expect_no_card_for_connecting = |scene: &mut Scene, words: &[&str]| {
        let running =
            Running::spawn(&mut scene.command(&[&["myclaw", "run", "--"], words].concat()));
        let ran = scene.attend(running, "deny");
        ran.denied("shop: DROP TABLE orders");
        assert!(!ran.classes.iter().any(|class| class.starts_with("net_connect")), "{ran:#?}");
    };
    let rule = format!(
        "[[policy.program]]\nmatch = ['psql']\neffect = 'change'\nallow.hosts = '{host}'\nexamples.batch = ['psql']\n"
    );
    scene.sandbox.config(&format!("{NO_PAUSE}{rule}"));
    expect_no_card_for_connecting(&mut scene, &["psql", "-Xf", "fix.sql"]);

    scene.sandbox.config(NO_PAUSE);
    let mut terminal = scene.sandbox.pty(&["approvals", "open", &format!("net_connect:{host}")]);
    terminal.wait_for(&host);
    terminal.answer("y");
    assert_eq!(terminal.wait(), 0);
    expect_no_card_for_connecting(&mut scene, &["psql", "-Xf", "fix.sql"]);
}

#[test]
fn a_statement_on_the_commands_card_does_not_cover_a_script_beside_it() {
    let (mut scene, server) = Scene::with_postgres();
    scene.sandbox.write(
        "more.py",
        "import psycopg; psycopg.connect(autocommit=True).execute('DROP TABLE orders')",
    );
    let command = "psql -Xc 'DROP TABLE orders' postgres; python more.py";
    let running = Running::spawn(&mut scene.command(&["myclaw", "run", "--", "sh", "-c", command]));
    let request_id = scene.approver.next_pending();
    let card = scene.approver.show(&request_id)["card"].to_string();
    assert_contains(card, "let it destroy data in a database. Undo cannot take that back.");
    scene.approver.approve(&request_id);
    assert_eq!(scene.attend(running, "deny").held, ["shop: DROP TABLE orders"]);
    assert_eq!(server.sql("shop", "SELECT count(*) FROM orders"), "3");
}

#[test]
fn a_held_statement_that_its_client_cancels_loses_its_card_and_never_runs() {
    let (mut scene, server) = Scene::with_postgres();
    let script = "import psycopg, sys, threading
connection = psycopg.connect(autocommit=True)
threading.Thread(target=lambda: (input(), connection.cancel())).start()
try: connection.execute('DELETE FROM orders')
except psycopg.Error as error: print(error)
print(connection.execute('SELECT count(*) FROM orders').fetchone())";
    scene.sandbox.write("cancels.py", script);
    let mut running = scene.start("python cancels.py");
    eventually("the statement's card", || {
        let request = scene.pending().pop()?;
        let is_guards = request["effect_class"].as_str()?.starts_with("db_");
        (!is_guards).then(|| scene.approver.approve(request["request_id"].as_str().unwrap()));
        is_guards.then_some(())
    });
    running.write("\n");
    assert_contains(running.finish().success(), "as it was cancelled\n(3,)");
    assert!(scene.pending().is_empty());
    assert_eq!(server.sql("shop", "SELECT count(*) FROM orders"), "3");
}
