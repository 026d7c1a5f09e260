use super::opening::{self, Opening};
use super::*;

/// What is asked about `requests`, which has to be the same however they arrive.
#[track_caller]
fn asked_of_redis(requests: impl AsRef<[u8]>) -> String {
    let asked = [1, 7, usize::MAX].map(|piece_bytes| {
        let requests = requests.as_ref();
        Conversation { requests, replies: b"+OK\r\n", piece_bytes }.with_redis().asked.join(", ")
    });
    assert!(asked.iter().all(|other| *other == asked[0]), "{asked:?}");
    asked[0].clone()
}

fn array(words: &[&str]) -> String {
    let bulk = |word: &&str| format!("${}\r\n{word}\r\n", word.len());
    format!("*{}\r\n{}", words.len(), String::from_iter(words.iter().map(bulk)))
}

#[test]
fn redis_commands_are_read_as_the_server_reads_them() {
    for (requests, asked) in [
        (&*array(&["SET", "a", "\r\nFLUSHALL\r\n"]), ""),
        (&array(&["FlushDB"]), "0: FlushDB"),
        ("*0\r\n*-1\r\n*1\rx$8\rxFLUSHALLxx", "all: FLUSHALL"),
        ("\x16\x03 junk\n\n \t\"\\x46LUSHDB\" 'ASYNC'\n", "0: FLUSHDB ASYNC"),
        ("SELECT 1\nMULTI\nFLUSHDB\n", "all: FLUSHDB"),
        ("CONFIG GET *\nCONFIG SET timeout 9\nREPLICAOF NO ONE\nSHUTDOWN SAVE\n", ""),
        ("CONFIG SET timeout 9 requirepass hunter2\n", "all: CONFIG SET timeout …"),
        ("FCALL f 0 hunter2\n", "all: FCALL f …"),
        ("PUT / HTTP/1.1\r\nHost: a\r\n\r\nFLUSHALL\r\n", ""),
        ("GET / HTTP/1.0\r\n\r\nFLUSHALL\r\n", "all: FLUSHALL"),
    ] {
        assert_eq!(asked_of_redis(requests), asked, "{requests:?}");
    }
}

#[test]
fn a_script_passes_if_it_spells_out_each_harmless_call() {
    for (script, database) in [
        ("return redis.call('del', KEYS[1]) -- redis.call('flushall')", ""),
        ("local rcall = redis.call\nif rcall(\"GET\", 'a') then redis.log(1, [[ redis ]]) end", ""),
        ("redis.pcall([=[FLUSHDB]=])", "0"),
        ("redis.call('del', unpack(redis.call('keys', '*')))", "0"),
        ("redis.call('select', 1); redis.call('flushdb')", "all"),
        ("local s = '\\\\' redis.call('flushall') --'", "all"),
        ("redis.call(ARGV[1])", "all"),
        ("local name = ARGV[1] redis.call(name, unpack(KEYS))", "all"),
        ("local push = 'LPUSH' redis.call(push, KEYS[1], 1)", ""),
        ("redis.call('\\102lushall')", "all"),
        ("local r = redis.call\npcall(r, ARGV[1])", "all"),
        ("redis['call']('flushall')", "all"),
        ("_G['red' .. 'is'].call('flushall')", "all"),
    ] {
        let asked = asked_of_redis(array(&["EVAL", script, "0"]));
        assert_eq!(asked.split(':').next(), Some(database), "{script}");
    }
}

fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

#[test]
fn a_prepared_statement_is_asked_about_when_it_runs_by_whichever_name() {
    let long = "n".repeat(63);
    let parse = message(b'P', format!("{long}a\0TRUNCATE t\0\0\0").as_bytes());
    let bind = message(b'B', format!("p\0{long}b\0\0\0\0\0\0\0").as_bytes());
    let execute = message(b'Q', format!("EXECUTE {long}c\0").as_bytes());
    let function = |number: u32| message(b'F', &number.to_be_bytes());
    let endless = [message(b'P', b"a\0EXECUTE a\0\0\0"), message(b'Q', b"EXECUTE a\0")].concat();
    for (requests, asked) in [
        (parse.clone(), ""),
        ([&parse[..], &bind].concat(), "shop: TRUNCATE t"),
        ([&parse[..], &execute].concat(), "shop: TRUNCATE t"),
        (function(952), ""),
        (function(2096), "shop: (a call of function number 2096)"),
        (endless, "all: (too many prepared statements at once)"),
    ] {
        let replies = &message(b'R', &[0; 4]);
        let guarded = Conversation { requests: &requests, replies, piece_bytes: 3 }.with_postgres();
        assert_eq!(guarded.asked.concat(), asked);
        assert_eq!(guarded.requests == requests, asked.is_empty());
    }
}

#[test]
fn the_first_bytes_tell_the_protocol_and_the_database() {
    let startup =
        |fields: &str| [&message(0, &[b"\0\x03\0\0", fields.as_bytes()].concat())[1..]].concat();
    let database = |fields| match opening::read(&startup(fields)) {
        Opening::Postgres { database, .. } => database,
        other => format!("{other:?}"),
    };
    assert_eq!(database("user\0ada\0\0"), "ada");
    assert_eq!(database("database\0a_test\0user\0ada\0database\0shop\0\0"), "shop");
    assert_eq!(database("user\0\nFLUSHALL\n\0\0"), "Unreadable");
    let packet = startup("user\0ada\0\0");
    assert!((0..packet.len()).all(|end| opening::read(&packet[..end]) == Opening::Incomplete));
    for other in [&b"GET /"[..], b"\0\0\0\x01\x0b", b"\0AUTH", b"\x16\x03\x01\0\x09\x08http/1.1"] {
        assert_eq!(opening::read(other), Opening::Other);
    }
    assert_eq!(opening::read(b"\x16\x03\x01\0\x0b\x0apostgresql"), Opening::Unreadable);
}

#[test]
fn test_has_to_be_a_word_of_the_name() {
    assert!(
        ["test", "shop_test", "Test-shop", "test_shop_gw1", "test2"].into_iter().all(is_for_tests)
    );
    assert!(!["latest", "contest_entries", "testimonials", "étest"].into_iter().any(is_for_tests));
}
