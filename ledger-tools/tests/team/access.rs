//! Who can connect, and what each role can do.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use crate::postgres::{OWNER_PASSWORD, Postgres, authority};
use crate::support::{Sandbox, assert_contains, run};
use crate::{Machine, assert_ends, held, sample, team};

/// A statement that appends a made-up record for each place, link, hash and byte of flags.
fn append(rows: &[(usize, &str, &str, u8)]) -> String {
    let rows = rows.iter().map(|(seq, link, hash, flags)| {
        let record = format!("03{flags:02x}{}{link}", "00".repeat(24));
        format!("({seq}, now(), 'timeout', '\\x{hash}', '\\x{record}')")
    });
    let rows = rows.collect::<Vec<_>>().join(", ");
    format!("insert into myclaw.records (seq, at, kind, hash, record) values {rows}")
}

#[test]
fn a_machine_can_only_append_to_its_own_ledger_and_a_reader_only_read() {
    let server = team(&["ada", "bob"]);
    for (name, events) in [("ada", 40), ("bob", 90)] {
        let machine = Machine::sample(&server, name, events, 1);
        machine.ship_details(true);
        machine.ship().success();
    }
    let contents = |machine: &str| {
        server.sql(&format!(
            "select (select md5(string_agg(it::text, '' order by seq)) from myclaw.records it \
                where machine = '{machine}'), it::text from myclaw.machines it where name = '{machine}'"
        ))
    };
    let before = ["ada", "bob"].map(contents);

    let changes = [
        "update myclaw.records set sender = 'x'",
        "update myclaw.records set hash = record where machine = 'ada'",
        "delete from myclaw.records",
        "truncate myclaw.records",
        "update myclaw.checkpoints set note = ''",
        "delete from myclaw.checkpoints",
        "delete from myclaw.machines",
    ];
    let overreach = [
        "update myclaw.records set details = null",
        "update myclaw.machines set seen_at = now()",
        "update myclaw.version set number = 2",
        "insert into myclaw.machines (name) values ('eve')",
        "insert into myclaw.checkpoints values ('bob', 1, '')",
        "insert into myclaw.records (machine, seq) values ('bob', 1000)",
        "alter table myclaw.records disable trigger all",
        "set session_replication_role = replica",
        "begin; lock table myclaw.records",
        "set role bob",
        "create table myclaw.own ()",
    ];
    for sql in changes {
        assert_contains(server.sql_as("owner", sql).failure(), "is append-only");
    }
    for (role, sql) in ["ada", "auditor"]
        .into_iter()
        .flat_map(|role| changes.iter().chain(&overreach).map(move |sql| (role, sql)))
    {
        let refusal = server.sql_as(role, sql).failure();
        assert!(
            refusal.contains("permission denied") || refusal.contains("must be owner"),
            "{refusal}"
        );
    }
    for table in ["records", "events", "checkpoints", "machines"] {
        let sql = format!("select count(*) from myclaw.{table}");
        assert_contains(server.sql_as("ada", &sql).failure(), "permission denied");
        assert_ne!(server.sql_as("auditor", &sql).success(), "0\n");
    }

    let head_of = |role| server.sql_as(role, "select encode(hash, 'hex') from myclaw.head()");
    let [head, other_head] = ["ada", "bob"].map(|role| head_of(role).success().trim().to_owned());
    let (next, one, two) = (held(&server, "ada"), "11".repeat(32), "22".repeat(32));
    for (rows, refusal) in [
        (vec![(next + 1, &*head, &*one, 1)], "do not extend"),
        (vec![(next, &one, &two, 1)], "do not extend"),
        (vec![(held(&server, "bob"), &other_head, &one, 1)], "do not extend"),
        (vec![(next, &head, &one, 1), (next + 1, &head, &two, 1)], "do not extend"),
        (vec![(next, &head, &one, 1), (next + 2, &one, &two, 1)], "do not extend"),
        (vec![(next + 1, &head, &one, 1), (next, &one, &two, 1)], "do not extend"),
        (vec![(next, &head, &one, 0)], "do not extend"),
        (vec![(next, &head, "11", 1)], "do not extend"),
        (vec![(next - 1, &head, &one, 1)], "duplicate key"),
    ] {
        assert_contains(server.sql_as("ada", &append(&rows)).failure(), refusal);
    }
    assert_contains(server.sql_as("ada", "select myclaw.confirm(999, '')").failure(), "is not one");
    let sound = append(&[(next, &head, &one, 0), (next + 1, &one, &two, 1)]);
    assert_contains(server.sql_as("auditor", &sound).failure(), "permission denied");
    assert_eq!(["ada", "bob"].map(contents), before);

    // The server cannot hash a record, so it is `verify` that finds a made-up one.
    server.sql_as("ada", &sound).success();
    assert_eq!(contents("bob"), before[1]);
    let found = server.read(&["verify"]);
    assert_contains(&found.stdout, "2 machines: 1 unsound");
    assert_ends(found, 1, &format!("record {next} does not match its hash"));
    assert_ends(server.read(&["export", "all"]), 1, "ada: ");
    assert!(server.office.path("all/bob.ledger").exists());

    // Nor does a record in a newer format keep the other ledgers from being checked.
    let record = format!("ff01{}{two}", "00".repeat(24));
    let hash = blake3::hash(&hex::decode(record).unwrap()).to_string();
    server
        .sql_as("ada", &append(&[(next + 2, &two, &hash, 1)]).replace("x0301", "xff01"))
        .success();
    let found = server.read(&["verify"]);
    assert_contains(&found.stdout, "bob  sound");
    assert_ends(found, 1, "upgrade myclaw");
}

#[test]
fn a_server_is_trusted_only_with_the_right_certificate_and_no_password_is_shown() {
    let server = team(&["ada"]);
    server.sql("alter role owner set log_statement = 'all'");
    server.setup(&["--machine", "ada", "--new-password"]).success();
    let machine = Machine::sample(&server, "ada", 20, 1);
    let (password, port) = (server.password("ada"), server.port);
    let ship_to = |url: &str| {
        let finished = machine.run_ledger(&["ship", "--to", url]);
        assert!(!format!("{finished:?}").contains(&password), "{finished:?}");
        finished
    };
    let stranger = machine.write("stranger.pem", authority().pem());
    let base = format!("postgres://ada:{password}@127.0.0.1:{port}/team");
    let other_name = server.url("ada").replace("127.0.0.1", "db.example") + "&hostaddr=127.0.0.1";
    for (url, refusal) in [
        (format!("{base}?sslrootcert={}", stranger.display()), "no trusted connection"),
        (format!("{base}?sslmode=require"), "no trusted connection"),
        (other_name, "not valid for name"),
        (format!("{base}?sslrootcert=missing.pem"), "cannot read sslrootcert"),
        (format!("{base}?sslmode=disable"), "no pg_hba.conf entry"),
        (format!("{base}?sslmode=sometimes"), "sslmode is unknown"),
        (format!("{base}?colour=red"), "not a server's URL"),
    ] {
        assert_ends(ship_to(&url), 2, refusal);
    }
    assert_eq!(held(&server, "ada"), 0);

    let file = machine.state.join("keys/ship-password");
    fs::write(&file, "a wrong password").unwrap();
    assert_ends(machine.ship(), 2, "keys/ship-password");
    assert_eq!(machine.health(), "broken");
    fs::write(&file, format!("\u{feff}{password}\r\n")).unwrap();
    machine.ship().success();
    fs::remove_file(&file).unwrap();
    assert_ends(machine.ship(), 2, "keys/ship-password");
    run(machine.myclaw_ledger(&["ship"]).env("PGPASSWORD", &password)).success();
    ship_to(&server.socket_url("ada")).success();
    let with_password = server.url("ada").replace('@', &format!(":{password}@"));
    assert_ends(machine.run_ledger(&["verify", "--from", &with_password]), 2, "a reader's");
    assert!(server.log().contains("SCRAM-SHA-256$") && !server.log().contains(&password));

    // A server that offers no TLS is not spoken to in the clear.
    server.sql("alter system set ssl = off");
    server.sql("select pg_reload_conf()");
    crate::support::eventually("TLS to be off", || (server.sql("show ssl") == "off").then_some(()));
    assert_ends(ship_to(&with_password), 2, "does not support TLS");
}

#[test]
fn a_server_that_never_answers_is_given_up_on() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let machine = Sandbox::new();
    sample::write_home(&myclaw::home::Home::at(&machine.state), 10, 1);
    let url = format!("postgres://ada@{}/team?connect_timeout=1", silent.local_addr().unwrap());
    assert_ends(machine.run_ledger(&["ship", "--to", &url]), 2, "no answer in 1 s");
    assert_contains(machine.run(&["status"]).stdout, "If this machine no longer ships, delete");
    assert_ends(machine.run_ledger(&["ship", "--follow"]), 2, "name the server");
}

#[test]
fn setup_does_all_or_nothing_and_can_be_run_again() {
    let server = Postgres::start("fsync = off\nshared_buffers = 16MB");
    let from = ["log", "--from", &server.socket_url("postgres")];
    assert_ends(server.office.run_ledger(&from), 2, "has to run `myclaw-ledger setup`");
    for (options, refusal) in [
        (["--machine", "ada", "--reader", "ada"], "can already do more"),
        (["--reader", "bob", "--machine", "owner"], "can already do more"),
        (["--machine", "ada", "--passwords", "missing"], "cannot write in missing"),
        (["--machine", "ada", "--reader", "x'; --"], "write a letter"),
    ] {
        assert_ends(server.setup(&options), 2, refusal);
        assert_eq!(server.sql("select to_regnamespace('myclaw'), to_regrole('ada')"), "|");
        assert_eq!(fs::read_dir(&server.office.project).unwrap().count(), 1);
    }
    let said = server.setup(&["--machine", "Ada.laptop-1", "--reader", "auditor"]).success();
    let password = server.password("Ada.laptop-1");
    assert!(!said.contains(&password) && !said.contains(OWNER_PASSWORD));
    let file = server.office.path("Ada.laptop-1.password");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_ends(server.setup(&["--machine", "Ada.laptop-1"]), 0, "logs in as before");
    assert_ends(server.setup(&["--machine", "auditor"]), 2, "can already do more");
    Machine::sample(&server, "Ada.laptop-1", 10, 1).ship().success();

    server.sql("update myclaw.version set number = 2");
    assert_ends(server.read(&["verify"]), 2, "upgrade myclaw");
    assert_ends(server.setup(&[]), 2, "upgrade myclaw");
}

#[test]
fn setup_mends_a_database_that_was_restored_without_its_roles() {
    let server = team(&["ada"]);
    let machine = Machine::sample(&server, "ada", 10, 1);
    machine.ship().success();
    let roles = "ada, auditor, team_machines, team_readers";
    server.sql(&format!("drop owned by {roles}; drop role {roles}"));

    server.setup(&["--machine", "ada", "--reader", "auditor", "--new-password"]).success();
    server.enrol(&machine, "ada");
    machine.ship().success();
    assert_ends(server.read(&["verify"]), 0, "1 machine: 0 unsound");
}

#[test]
fn a_password_in_a_misplaced_url_is_not_printed() {
    let (machine, url) = (Sandbox::new(), "postgres://ada:Zq81made-up@db.test/team");
    sample::write_home(&myclaw::home::Home::at(&machine.state), 10, 1);
    fs::write(machine.state.join("config.toml"), format!("[ship]\nURL = \"{url}\"\n")).unwrap();
    for ran in [machine.run_ledger(&["ship", url]), machine.run_ledger(&["ship"])] {
        assert_contains(&ran.stderr, "@db.test/team");
        assert!(ran.code == 2 && !ran.stderr.contains("Zq81"), "{}", ran.stderr);
    }
    let report = machine.run(&["doctor"]).stdout;
    assert!(report.contains("@db.test") && !report.contains("Zq81"), "{report}");
}
