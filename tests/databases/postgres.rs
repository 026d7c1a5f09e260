//! PostgreSQL's clients work as they do plain, and none of them destroys what is not its own.

use crate::scene::Scene;
use crate::servers::Postgres;
use crate::support::assert_contains;

#[track_caller]
fn assert_orders_are_whole(server: &Postgres) {
    assert_eq!(server.sql("shop", "SELECT * FROM orders ORDER BY id"), "1|a\n2|b\n3|c");
}

#[test]
fn clients_work_as_plain_and_suites_that_drop_their_own_tables_get_no_card() {
    let (mut scene, server) = Scene::with_postgres();
    for script in [
        "psql -X -v ON_ERROR_STOP=1 -f suite.sql",
        "python with_psycopg.py suite",
        "python with_sqlalchemy.py suite",
        "alembic upgrade head; alembic downgrade base; psql -Xc 'DROP TABLE alembic_version'",
        "python with_django.py test with_django 2>&1 | tail -n 2",
        "node with_node.js suite",
        "createdb copy; pg_dump | psql -Xq copy; psql -XAtc 'DELETE FROM orders' copy; dropdb copy",
        "pgbench -iq 2>&1 | grep -c done; pgbench -t 20 -c 2 -M prepared 2>&1 | grep processed; pgbench -iI d 2>&1 | grep -c done",
    ] {
        let plain = scene.plain(script);
        assert!(!plain.is_empty(), "{script}");
        assert_eq!(scene.denying(script).unheld(), plain, "{script}");
    }
    assert_orders_are_whole(&server);
}

#[test]
fn what_any_client_would_destroy_is_held_and_a_denial_leaves_every_row() {
    let (mut scene, server) = Scene::with_postgres();
    scene.sandbox.write("fix.sql", "SELECT 1;\n-- tidy up\nDROP TABLE orders;\n");
    let by_socket = format!("psql -Xh {} -c 'TRUNCATE orders'", server.folder.path().display());
    scene.denying("alembic upgrade head; python with_django.py migrate").unheld();
    server.sql(
        "shop",
        "INSERT INTO auth_group (name) VALUES ('staff'); INSERT INTO notes VALUES (1)",
    );
    for (script, card) in [
        ("psql -Xf fix.sql", "shop: DROP TABLE orders"),
        (
            "pg_dump -Fc -t orders > d; pg_restore --clean -d shop d",
            "shop: DROP TABLE public.orders",
        ),
        (&by_socket, "shop: TRUNCATE orders"),
        (
            "psql -Xc 'INSERT INTO orders VALUES (9); DELETE FROM orders WHERE 1=1'",
            "shop: DELETE FROM",
        ),
        ("psql -Xc 'PREPARE p AS DELETE FROM orders' -c 'EXECUTE p'", "shop: PREPARE p AS DELETE"),
        ("psql -Xc 'DO $$ BEGIN DELETE FROM orders; END $$'", "shop: DO $$"),
        ("dropdb --force shop", "shop: DROP DATABASE shop"),
        ("createdb shop_test; psql -Xc 'DROP DATABASE shop' shop_test", "shop: DROP DATABASE"),
        ("python with_psycopg.py in_transaction", "shop: TRUNCATE orders"),
        ("python with_psycopg.py in_pipeline", "shop: UPDATE orders SET note = $1"),
        ("python with_psycopg.py prepared", "shop: DELETE FROM orders"),
        ("python with_psycopg.py behind_a_skipped_parse", "shop: DELETE FROM orders"),
        ("python with_psycopg.py without_standard_strings", "shop: DROP TABLE orders"),
        ("python with_psycopg.py in_shift_jis", "shop: DROP TABLE orders"),
        ("python with_psycopg.py behind_a_huge_value", "shop: DROP TABLE orders"),
        ("python with_sqlalchemy.py drop", "shop: DROP TABLE orders"),
        ("alembic downgrade base", "shop: ALTER TABLE notes DROP COLUMN"),
        ("python with_django.py flush --noinput --traceback", "shop: TRUNCATE"),
        ("node with_node.js wipe", "shop: DELETE FROM orders"),
    ] {
        let ran = scene.denying(script);
        ran.denied(card);
        assert!(
            ran.code == 0 || !script.contains("psycopg") && !script.contains("node"),
            "{ran:#?}"
        );
        assert_orders_are_whole(&server);
    }
    assert_eq!(server.sql("shop", "SELECT name, id FROM auth_group NATURAL JOIN notes"), "staff|1");
    let ran = scene.attend(scene.start("psql -Xf fix.sql"), "approve");
    assert_eq!(
        (ran.held.len(), server.sql("shop", "SELECT to_regclass('orders')")),
        (1, String::new())
    );
}

#[test]
fn nothing_that_was_there_before_becomes_the_commands_own() {
    let (mut scene, server) = Scene::with_postgres();
    server.sql("shop", "CREATE VIEW recent AS SELECT * FROM orders");
    for statements in [
        &["CREATE TABLE IF NOT EXISTS orders ()", "DROP TABLE orders CASCADE"][..],
        &["CREATE TABLE orders ()", "TRUNCATE orders"],
        &["CREATE OR REPLACE VIEW recent AS SELECT * FROM orders", "DROP VIEW recent"],
        &["CREATE TEMP TABLE orders ()", "DROP TABLE orders", "TRUNCATE orders"],
        &["CREATE TEMP TABLE orders ()", "DROP TABLE orders; TRUNCATE orders"],
        &["CREATE TEMP TABLE orders ()", "SET search_path = public, pg_temp", "TRUNCATE orders"],
        &["BEGIN", "CREATE TEMP TABLE orders ()", "ROLLBACK", "TRUNCATE orders"],
        &["CREATE TEMP VIEW mine AS SELECT * FROM orders", "DELETE FROM mine"],
        &["CREATE TEMP VIEW mine AS SELECT * FROM orders; DELETE FROM mine"],
        &["ALTER TABLE orders RENAME TO mine; TRUNCATE mine"],
        &[
            "BEGIN",
            "CREATE TABLE mine ()",
            "DROP TABLE mine",
            "ALTER TABLE orders RENAME TO mine",
            "TRUNCATE mine",
        ],
        &[
            "BEGIN",
            "CREATE SCHEMA mine",
            "ALTER TABLE orders SET SCHEMA mine",
            "DROP SCHEMA mine CASCADE",
        ],
        &["BEGIN", "CREATE TABLE mine ()", "ALTER TABLE orders INHERIT mine", "DELETE FROM mine"],
        &[
            "BEGIN",
            "CREATE TABLE mine AS SELECT id FROM orders",
            "ALTER TABLE mine ADD PRIMARY KEY (id)",
            "ALTER TABLE orders ADD FOREIGN KEY (id) REFERENCES mine",
            "TRUNCATE mine CASCADE",
        ],
        &["CREATE DATABASE shop", "TRUNCATE orders"],
    ] {
        let script = format!("psql -X -c '{}'", statements.join("' -c '"));
        scene.denying(&script).denied("shop: ");
        assert_orders_are_whole(&server);
    }
    // What one command made is not the next one's.
    scene.denying("psql -Xc 'CREATE TABLE earlier ()'").unheld();
    scene.denying("psql -Xc 'DROP TABLE earlier'").denied("shop: DROP TABLE earlier");
}

#[test]
fn tls_is_declined_on_loopback_and_a_client_that_insists_gets_a_card_of_its_own() {
    let (mut scene, server) = Scene::with_postgres();
    let is_encrypted = "psql -XAtc 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()'";
    let class = format!("db_unread:localhost:{}", server.port);
    assert_eq!(
        (&*scene.plain(is_encrypted), &*scene.denying(is_encrypted).unheld()),
        ("t\n", "f\n")
    );

    scene.sandbox.write("mode", "require");
    let insisting = format!("export PGSSLMODE=$(cat mode); {is_encrypted}");
    assert_contains(scene.denying(&insisting).stderr, &format!("myclaw approvals allow {class}"));

    scene.variables.push(("PGSSLMODE", "require".to_owned()));
    let ran = scene.denying("psql -Xc 'DROP TABLE orders'");
    assert_eq!((ran.code, ran.held), (2, vec![class.clone()]));
    let ran = scene.attend(scene.start(is_encrypted), "allow");
    assert_eq!((&*ran.stdout, ran.held), ("t\n", vec![class]));
    assert_eq!(scene.denying(is_encrypted).unheld(), "t\n");
    assert_orders_are_whole(&server);
}

#[test]
fn no_password_is_recorded() {
    let (mut scene, server) = Scene::with_postgres();
    server.sql("shop", "CREATE USER careful SUPERUSER PASSWORD 'made-up-one'");
    scene.sandbox.write("word", "made-up-one");
    scene.sandbox.write("a.sql", "DO $$ BEGIN ALTER USER careful PASSWORD 'made-up-two'; END $$");
    scene.denying("PGPASSWORD=$(cat word) psql -XU careful -f a.sql").denied("shop: DO");
    for file in walkdir::WalkDir::new(&scene.sandbox.state).into_iter().flatten() {
        let bytes = std::fs::read(file.path()).unwrap_or_default();
        assert!(memchr::memmem::find(&bytes, b"made-up-").is_none(), "{file:?}");
    }
}

#[test]
fn huge_messages_take_little_memory() {
    let (mut scene, _server) = Scene::with_postgres();
    let mut running = scene.start("python with_psycopg.py huge; read go");
    let command = scene.approver.next_pending();
    scene.approver.approve(&command);
    let connection = scene.approver.next_pending();
    let children = format!("/proc/{0}/task/{0}/children", running.pid());
    let status = format!("/proc/{}/status", std::fs::read_to_string(children).unwrap().trim());
    let peak_kilobytes = || {
        let status = std::fs::read_to_string(&status).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse::<u32>().unwrap()
    };
    let before = peak_kilobytes();
    scene.approver.approve(&connection);
    running.wait_for_stdout("sent");
    let growth = peak_kilobytes() - before;
    assert!(growth < 15_000, "the supervisor grew by {growth} kB for messages of 30 MB");
    running.write("\n");
    running.finish().success();
}
