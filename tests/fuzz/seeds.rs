//! Where the fuzzers start: the frozen ledger, the string literals of other tests, and a few calls.

use std::collections::BTreeSet;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use myclaw::ledger::{Mirror, Record};
use regex::Regex;
use serde_json::{Value, json};

use crate::checks::database::END;
use crate::checks::record::{DETAILS, NEXT, SEPARATOR_LEN};
use crate::support::{request, with};

const ID: &str = "0b0e6bd5-7c2c-4f0e-9a57-1c1d2f3a4b5c";
const PATCH: &str = "*** Begin Patch\n*** Add File: a\n+x\n*** Update File: src/b\n*** Move to: c\n\
                     @@\n-y\n+z\n*** End of File\n*** Delete File: ~/d\n*** End Patch\n";

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The plain string literals in the Rust and TOML files below `folder`.
fn literals(folder: &str) -> BTreeSet<String> {
    let literal = Regex::new(r#""(?:[^"\\\n]|\\.)*""#).unwrap();
    let files = walkdir::WalkDir::new(in_project(folder)).into_iter().map(Result::unwrap);
    let texts: Vec<_> = files.filter_map(|file| fs::read_to_string(file.path()).ok()).collect();
    let found = texts.iter().flat_map(|text| literal.find_iter(text));
    found.filter_map(|literal| serde_json::from_str(literal.as_str()).ok()).collect()
}

fn frozen_records() -> Vec<Record<'static>> {
    let mirror = Mirror::open(&in_project("fixtures/format-3/home/ledger.mirror")).unwrap();
    let mut records = Vec::new();
    let keep = |record: &Record<'_>| {
        records.push(record.clone().into_owned());
        ControlFlow::Continue(())
    };
    mirror.scan(mirror.start(), keep).unwrap();
    records
}

/// Short runs of the frozen ledger as bare records, each with how many it has.
pub fn bare_records() -> Vec<(usize, Vec<u8>)> {
    let bare = |record: &Record<'_>| {
        let (stored, digest_len) = (record.stored(), record.digest().map_or(0, |it| it.len()));
        let details = record.details_json().map(|json| [&[DETAILS; SEPARATOR_LEN], json].concat());
        [&stored[10..26], &stored[58 + digest_len..], &details.unwrap_or_default()].concat()
    };
    let records: Vec<_> = frozen_records().iter().map(bare).collect();
    let runs = records.windows(6).step_by(2).chain(records.chunks(1));
    runs.map(|run| (run.len(), run.join(&[NEXT; SEPARATOR_LEN][..]))).collect()
}

fn calls() -> Vec<String> {
    let edit =
        json!({ "file_path": "~/out/a", "old_string": "a\nb", "new_string": "TOKEN=abc123" });
    let asking = |class, changes| ("request", with(request(class), changes));
    let calls: [(&str, Value); 14] = [
        asking("send:@family", json!({ "args": { "to": ["a", { "password": "hunter2" }] } })),
        asking("fs_write:~/out/*", json!({ "args": edit, "cwd": "/w", "targets": ["b"] })),
        asking("fs_write:/w/*", json!({ "args": { "path": "/w/.env", "content": "A=b\n" } })),
        asking("fs_write:/w/*", json!({ "args": { "patch": PATCH }, "deletes": ["/w/d"] })),
        asking("shell_run:npm_test", json!({ "args": { "command": "npm test >f" }, "cwd": "/w" })),
        asking(
            "shell_run:rm",
            json!({ "args": { "argv": ["rm", "x"] }, "extra_classes": ["a:b"] }),
        ),
        asking("a:b", json!({ "trace_id": ID, "timeout_at": "2099-01-01T00:00:00+01:00" })),
        ("withdraw", json!({ "request_id": ID })),
        ("finish", json!({ "request_id": ID, "outcome": "ok", "reversed": true, "message": "m" })),
        ("started", json!({ "request_id": ID, "pid": 0 })),
        ("undo", json!({ "sender": "cli:ada", "trace_id": "0b0e", "dry_run": true })),
        ("revoke_batch", json!({ "sender": "cli:ada", "batch_id": "0b" })),
        ("decide", json!({ "ticket": "t", "choice": "batch", "minutes": 30, "reason": "r" })),
        ("autonomy", json!({ "level": "read-only", "sender": "cli:ada" })),
    ];
    let line = |(method, params)| {
        json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string()
    };
    calls.map(line).into()
}

pub fn of(target: &str) -> Vec<Vec<u8>> {
    let texts = match target {
        "record" => {
            let frames = frozen_records()[..3].iter().flat_map(Record::frame).copied().collect();
            let checkpoint = fs::read(in_project("fixtures/format-1/home/checkpoint")).unwrap();
            let bare = bare_records().into_iter().map(|(_, bare)| bare);
            return bare.chain([frames, checkpoint]).collect();
        }
        "postgres" => {
            let sessions = |sql: String| {
                let messages =
                    [&format!("Pa\0{sql}\0\0\0"), "Bb\0a\0", "Eb\0", "S", "QEXECUTE a\0"];
                [format!("Q{sql}\0").into_bytes(), messages.map(str::as_bytes).join(&END)]
            };
            let statements = literals("src/confine/database/sql/tests.rs");
            return statements.into_iter().flat_map(sessions).collect();
        }
        "redis" => {
            let commands = |text: String| {
                let script =
                    format!("*3\r\n$4\r\nEVAL\r\n${}\r\n{text}\r\n$1\r\n0\r\n", text.len());
                [script, text + "\n"]
            };
            literals("src/confine/database/tests.rs").into_iter().flat_map(commands).collect()
        }
        "protocol" | "daemon" => calls(),
        "patch" => {
            vec![PATCH.to_owned(), PATCH.replace('\n', "\r\n"), PATCH.replace("\n*", "\n *")]
        }
        "text" => literals("src/text").into_iter().collect(),
        _ => literals("tests/policy").into_iter().collect(),
    };
    texts.into_iter().map(String::into_bytes).collect()
}

/// Writes a target's seeds, and a dictionary of the words that the code under test looks for.
pub fn write(target: &str, corpus: &Path) {
    fs::create_dir_all(corpus.join(target)).unwrap();
    for (index, seed) in of(target).iter().enumerate() {
        fs::write(corpus.join(target).join(format!("seed-{index}")), seed).unwrap();
    }
    let source = match target {
        "shell" => "src/policy",
        "patch" => "src/policy/patch.rs",
        "text" => "src/text",
        "postgres" => "src/confine/database/sql",
        "redis" => "src/confine/database/redis",
        "daemon" => "src/daemon/inspect",
        _ => "src/protocol",
    };
    let literals = literals(source);
    let words = literals.iter().flat_map(|literal| literal.split_whitespace().chain([&**literal]));
    let entry = |word: &str| {
        format!("\"{}\"\n", String::from_iter(word.bytes().map(|byte| format!("\\x{byte:02x}"))))
    };
    let entries: BTreeSet<_> =
        words.filter(|word| (1..32).contains(&word.len())).map(entry).collect();
    fs::write(corpus.join(format!("{target}.dict")), String::from_iter(entries)).unwrap();
}
