//! What reaches the server, through crashes, outages, tampering and the loss of a machine.

use std::fs;
use std::path::Path;

use myclaw::ledger::Record;
use nix::sys::signal::Signal;

use crate::feed::Feed;
use crate::support::{
    NO_PAUSE, Running, Sandbox, assert_contains, eventually, is_alive, request, send_signal,
};
use crate::{Machine, assert_ends, forge, held, json_lines, sample, team};

fn decide(machine: &Sandbox, class: &str) {
    let mut agent = machine.agent();
    let asked = agent.ask(request(class));
    machine.approver().approve(&asked.id);
}

#[test]
fn three_machines_ship_at_once_through_kills_of_both_sides() {
    const NAMES: [&str; 3] = ["ada", "bob", "cy"];
    let mut server = team(&NAMES);
    let machines = NAMES.map(|name| Machine::new(&server, name));
    machines[0].ship_details(true);
    let mut feeds = [0, 1, 2].map(|index| {
        sample::write_mirror(&machines[index].files, 3000, index as u64);
        Feed::new(&machines[index].files, 24)
    });
    let follow = |index: usize| {
        Running::spawn(&mut machines[index].myclaw_ledger(&["ship", "--follow", "--every", "5ms"]))
    };
    let mut random = fastrand::Rng::with_seed(1);
    // The first machine has two shippers, which race.
    let mut shippers = [0, 0, 1, 2].map(|index| (index, follow(index)));
    for step in 0..24 {
        let sizes = feeds.each_mut().map(|feed| feed.step().unwrap());
        // Once one has shipped this step, the others are in the middle of it.
        let first = random.usize(..3);
        let has_shipped = || held(&server, NAMES[first]) as u64 == sizes[first];
        eventually("a step to be shipped", || has_shipped().then_some(()));
        let (index, shipper) = &mut shippers[random.usize(..4)];
        shipper.signal(Signal::SIGKILL);
        *shipper = follow(*index);
        if step % 6 == 3 {
            server.kill();
            server.resume();
        }
    }
    for (name, machine) in NAMES.iter().zip(&machines) {
        let signed = format!("select max(size) from myclaw.checkpoints where machine = '{name}'");
        let records = machine.records().to_string();
        eventually("all to be shipped", || (server.sql(&signed) == records).then_some(()));
    }
    for (_, shipper) in &shippers {
        assert!(!shipper.stderr().contains("refuses"), "{}", shipper.stderr());
    }
    drop(shippers);

    assert_ends(server.read(&["verify"]), 0, "3 machines: 0 unsound, 0 refused, 0 quiet");
    server.read(&["export", "all"]).success();
    for (name, machine) in NAMES.iter().zip(&machines) {
        let details = if *name == "ada" { &[][..] } else { &["--no-details"] };
        machine.run_ledger(&[&["export", "own"], details].concat()).success();
        let shipped = fs::read(server.office.path(format!("all/{name}.ledger"))).unwrap();
        assert!(shipped == fs::read(machine.path("own")).unwrap(), "{name} differs");
    }
}

#[test]
fn a_ledger_of_many_batches_and_pages_arrives_whole_and_only_as_far_as_it_is_signed() {
    let server = team(&["ada"]);
    let machine = Machine::new(&server, "ada");
    machine.ship_details(true);
    sample::write_mirror(&machine.files, 21_000, 1);
    let mut feed = Feed::new(&machine.files, 2);
    let signed = feed.step().unwrap();
    let earlier = fs::read(machine.files.checkpoint()).unwrap();
    let all = feed.step().unwrap();
    let latest = fs::read(machine.files.checkpoint()).unwrap();
    fs::write(machine.files.checkpoint(), earlier).unwrap();
    assert_ends(machine.ship(), 0, &format!("has {signed}. The newest {} will go", all - signed));
    fs::write(machine.files.checkpoint(), latest).unwrap();
    assert_ends(machine.ship(), 0, &format!("Shipped {} records", all - signed));
    assert_ends(machine.ship(), 0, "Shipped 0 records");
    assert_ends(server.read(&["verify", "--origin", "ada"]), 0, &format!("Sound: {all} records"));
}

#[test]
fn a_rolled_back_rewritten_or_replaced_ledger_is_refused() {
    let mut server = team(&["ada", "ada-2"]);
    let machine = Machine::sample(&server, "ada", 200, 1);
    machine.ship().success();
    assert_eq!(machine.health(), "ok");
    let (path, records) = (machine.files.mirror(), forge::records(&machine.files.mirror()));
    let digest = "select md5(string_agg(records::text, '' order by seq)) from myclaw.records";
    let before = server.sql(digest);

    let other = Machine::sample(&server, "ada", 300, 2);
    let mut edited = forge::entries(&path);
    edited[50].at.wall.0 += 1;
    for (mirror, how) in [
        (forge::assemble(&records[..forge::commit_boundary(&records, 150)]), "rolled back"),
        (forge::rehash(edited), "rewritten"),
        (fs::read(other.files.mirror()).unwrap(), "replaced"),
    ] {
        fs::write(&path, mirror).unwrap();
        assert_ends(machine.ship(), 1, how);
        assert_contains(machine.run(&["status"]).stdout, "the server refuses this ledger");
        assert_eq!(machine.health(), "broken");
        assert_ends(server.read(&["verify"]), 1, "REFUSED since");
        assert_eq!(server.sql(digest), before);
    }
    server.kill();
    assert_ends(machine.ship(), 2, "cannot reach");
    assert_eq!(machine.shipping()["trouble"], "refused");
    server.resume();

    fs::write(&path, forge::assemble(&records)).unwrap();
    machine.ship().success();
    assert_eq!(machine.health(), "ok");
    // What was refused may have been a copy of the machine, which is still at work.
    assert_ends(server.read(&["verify"]), 1, "REFUSED since");
    server.setup(&["--machine", "ada", "--new-password"]).success();
    server.read(&["verify"]).success();
    server.enrol(&other, "ada");

    // The other way out is a new name, and retiring the old one.
    other.ship().failure();
    server.enrol(&other, "ada-2");
    other.run_ledger(&["ship", "--to", &server.url("ada-2")]).success();
    server.sql_as("owner", "alter role ada nologin").success();
    assert_ends(server.read(&["verify"]), 0, "; retired");
    assert_ends(server.setup(&["--machine", "ada", "--new-password"]), 2, "ada is retired");
}

#[test]
fn what_comes_before_damage_is_shipped_and_the_damage_is_named() {
    let server = team(&["ada"]);
    let machine = Machine::sample(&server, "ada", 200, 1);
    let records = forge::records(&machine.files.mirror());
    forge::flip(&machine.files.mirror(), records[100].offset() + 30);
    assert_ends(machine.ship(), 1, "record 100 does not match its hash");
    assert_eq!(held(&server, "ada"), forge::commit_boundary(&records, 100));
    machine.run_ledger(&["repair"]).success();
    machine.ship().success();
    assert_ends(server.read(&["verify"]), 0, &format!("sound: {} records", machine.records()));
}

#[test]
fn a_lost_machine_is_restored_and_goes_on_shipping_under_a_new_key() {
    let server = team(&["ada"]);
    let lost = Machine::new(&server, "ada");
    sample::write_mirror(&lost.files, 300, 1);
    let mut feed = Feed::new(&lost.files, 3);
    for details in [false, true, false] {
        feed.step();
        lost.ship_details(details);
        lost.ship().success();
    }
    let old_key = lost.run_ledger(&["key"]).success();
    let old_origin = old_key.split('+').next().unwrap();
    let with_details = "select count(details) from myclaw.records";
    let details_before = server.sql(with_details);
    assert_ne!(details_before, "0");

    server.setup(&["--machine", "ada", "--new-password"]).success();
    assert_ends(lost.ship(), 2, "password authentication failed");
    assert_ends(server.read(&["export", "ada.ledger", "--origin", old_origin]), 0, "with some of");
    assert_ends(
        server.read(&["export", "ada.ledger", "--origin", "ada", "--no-details"]),
        2,
        "exists",
    );
    let new = Machine::new(&server, "ada");
    let export = server.office.path("ada.ledger");
    new.run_ledger(&["restore", export.to_str().unwrap()]).success();
    let daemon = new.daemon();
    decide(&new, "deploy:staging");
    daemon.stop();
    new.ship().success();

    new.run_ledger(&["verify"]).success();
    assert_eq!(held(&server, "ada"), new.records());
    assert_eq!(server.sql(with_details), details_before);
    let new_key = new.run_ledger(&["key"]).success();
    for (key, signed) in [(&old_key, lost.records()), (&new_key, new.records())] {
        let verified = server.read(&["verify", "--origin", old_origin, "--key", key.trim()]);
        assert_ends(verified, 0, &format!("the given key signed the first {signed} records"));
    }
    let origin = server.sql("select distinct origin from myclaw.events");
    assert!(origin != old_origin && new_key.starts_with(&origin));
}

#[test]
fn details_stay_at_home_unless_asked_for_and_an_erasure_follows_them() {
    let server = team(&["private", "open", "other"]);
    let [private, open, other] =
        ["private", "open", "other"].map(|name| Machine::sample(&server, name, 100, 1));
    [&open, &other].into_iter().for_each(|machine| machine.ship_details(true));
    [&private, &open, &other].into_iter().for_each(|machine| drop(machine.ship().success()));
    let on_server = |name: &str| {
        server.sql(&format!(
            "select seq from myclaw.records where machine = '{name}' \
             and (details is not null or salt is not null) order by seq"
        ))
    };
    let at_home = |machine: &Machine| {
        let records = forge::records(&machine.files.mirror());
        let kept = records.iter().filter(|record| record.details_json().is_some());
        kept.map(|record| record.seq().to_string()).collect::<Vec<_>>().join("\n")
    };
    assert_eq!(on_server("private"), "");
    let before = on_server("open");
    assert_eq!(before, at_home(&open));

    let asked = open.events().into_iter().filter(|event| event["kind"] == "pending").nth(3);
    open.run_ledger(&["redact", asked.unwrap()["request_id"].as_str().unwrap()]).success();
    open.ship_details(false);
    open.ship().success();
    assert_ne!(on_server("open"), before);
    assert_eq!(on_server("open"), at_home(&open));

    // The daemon erases what has expired, and puts a new mirror under its own shipper.
    let ship = format!("[ship]\nurl = {:?}\n", open.url);
    open.config(&format!("{ship}[ledger]\nkeep_details = \"1d\"\n"));
    let (daemon, unexpired) = (open.daemon(), on_server("open"));
    eventually("old details to go", || (on_server("open") != unexpired).then_some(()));
    daemon.stop();
    open.ship().success();
    assert_eq!(on_server("open"), at_home(&open));
    assert_eq!(on_server("other"), at_home(&other));
    server.read(&["verify"]).success();
}

fn children(pid: u32) -> Vec<u32> {
    let listed = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    listed.split_whitespace().map(|child| child.parse().unwrap()).collect()
}

#[test]
fn the_daemon_keeps_shipping_up_and_no_verdict_waits_for_it() {
    let mut server = team(&["ada"]);
    let machine = Machine::new(&server, "ada");
    machine.config(NO_PAUSE);
    let daemon = machine.daemon();
    decide(&machine, "deploy:first");
    assert_eq!(children(daemon.pid()), [0; 0]);
    assert!(machine.shipping().is_null() && machine.health().is_null());

    server.kill();
    machine.ship_details(false);
    eventually("word of the outage", || {
        (machine.shipping()["trouble"] == "unreachable").then_some(())
    });
    assert_contains(machine.run(&["status"]).success(), "cannot reach 127.0.0.1");
    assert_eq!(machine.health(), "note");
    let shipper = children(daemon.pid())[0];
    send_signal(shipper, Signal::SIGSTOP);
    decide(&machine, "deploy:second");
    server.resume();
    send_signal(shipper, Signal::SIGKILL);
    eventually("shipping to resume", || (held(&server, "ada") == machine.records()).then_some(()));

    // The last records are signed as the daemon ends, and its shipper still sends them.
    let shipper = children(daemon.pid())[0];
    let command_line = fs::read_to_string(format!("/proc/{shipper}/cmdline")).unwrap();
    assert!(!command_line.contains("postgres"));
    decide(&machine, "deploy:third");
    daemon.stop();
    eventually("the shipper to end", || (!is_alive(shipper)).then_some(()));
    assert_eq!(held(&server, "ada"), machine.records());
    assert_eq!(machine.shipping()["records"], machine.records());

    let daemon = machine.daemon();
    let shipper = eventually("a shipper", || children(daemon.pid()).pop());
    machine.config(NO_PAUSE);
    eventually("the shipper to end", || {
        machine.run(&["status"]).success();
        (!is_alive(shipper)).then_some(())
    });
    assert_eq!(children(daemon.pid()).into_iter().filter(|pid| is_alive(*pid)).count(), 0);
}

#[test]
fn the_ledger_of_every_frozen_format_ships_and_reads_the_same() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures");
    let names = (1..=myclaw::ledger::VERSION).map(|version| format!("format-{version}"));
    let names: Vec<_> = names.filter(|name| fixtures.join(name).exists()).collect();
    assert!(names.len() >= 2);
    let server = team(&names.iter().map(String::as_str).collect::<Vec<_>>());
    for (name, version) in names.iter().zip(1..) {
        let machine = Machine::new(&server, name);
        forge::copy_folder(&fixtures.join(name).join("home"), &machine.state);
        server.enrol(&machine, name);
        machine.ship_details(true);
        machine.ship().success();
        let mirror = machine.files.mirror();
        assert!(forge::records(&mirror).iter().map(Record::version).all(|it| it == version));

        let key = fixtures.join(name).join("key");
        server.read(&["verify", "--origin", name, "--key", key.to_str().unwrap()]).success();
        let mut shipped = json_lines(&server.read(&["log", "--origin", name, "--json"]).success());
        for line in &mut shipped {
            assert_eq!(line.as_object_mut().unwrap().remove("machine").unwrap(), **name);
        }
        assert_eq!(shipped, machine.events());
    }
    // Later releases check these rows, so what the columns hold can never change.
    let rows = "select md5(string_agg(records::text, '' order by machine, seq)) \
                from myclaw.records where machine < 'format-3'";
    assert_eq!(
        server.sql(&format!("set timezone = 'UTC'; {rows}")),
        "af9788f2ac31fb43f5b39a49dea23bba"
    );
}
