//! A second verifier, which follows `docs/ledger-format.md` and shares no code with the product.
//! It takes the layout of events from that page's own tables, so the page cannot drift.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signature, VerifyingKey};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

const PAGE: &str = include_str!("../../../docs/ledger-format.md");

/// The rows of the table under a heading of the page.
fn table(heading: &str) -> Vec<Vec<&'static str>> {
    let Some((_, section)) = PAGE.split_once(&format!("\n### {heading}\n\n")) else {
        return vec![];
    };
    let rows = section.lines().take_while(|line| line.starts_with('|')).skip(2);
    rows.map(|row| row.trim_matches('|').split('|').map(str::trim).collect()).collect()
}

/// A name or a type without the mark, such as ` (2)`, of the version that added it, and that version.
fn since(text: &str) -> (&str, u8) {
    let marked = text.strip_suffix(')').and_then(|text| text.split_once(" ("));
    marked.map_or((text, 1), |(text, version)| (text, version.parse().unwrap()))
}

/// Every kind of event that the page lists for `version`.
pub fn kinds(version: u8) -> BTreeSet<&'static str> {
    let rows = ["Event", "Upkeep", "Action", "Telegram"].into_iter().flat_map(table);
    let names = rows.filter(|row| !row[2].starts_with("`event`")).map(|row| since(row[1]));
    names.filter(|name| name.1 <= version).map(|name| name.0.trim_matches('`')).collect()
}

/// Bytes, and the version of the record that they are in.
struct Input<'a>(&'a [u8], u8);

impl<'a> Input<'a> {
    fn take(&mut self, length: usize) -> &'a [u8] {
        self.0.split_off(..length).expect("the input ends early")
    }

    fn fixed(&mut self, length: usize) -> u64 {
        self.take(length).iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte))
    }

    fn uint(&mut self) -> u64 {
        match self.fixed(1) {
            0xfb => self.fixed(2),
            0xfc => self.fixed(4),
            0xfd => self.fixed(8),
            value => value,
        }
    }

    fn int(&mut self) -> i64 {
        let value = self.uint();
        (value >> 1) as i64 ^ -((value & 1) as i64)
    }

    fn sized(&mut self) -> &'a [u8] {
        let length = self.uint();
        self.take(length as usize)
    }

    fn fields(&mut self, list: &str) -> Map<String, Value> {
        let fields = list.split(", ").map(|field| field.split_once(' ').unwrap());
        let mut read = |(shape, version)| match version <= self.1 {
            true => self.value(shape),
            false => Input(&[0; 64], self.1).value(shape),
        };
        fields
            .map(|(name, shape)| (name.trim_matches('`').to_owned(), read(since(shape))))
            .collect()
    }

    /// A value of a type of the page. A variant's name is its `kind`.
    fn value(&mut self, shape: &str) -> Value {
        let named =
            |heading| table(heading).into_iter().find(|row| row[0] == shape).map(|row| row[1]);
        match shape {
            "uint" | "ms" => self.uint().into(),
            "int" => self.int().into(),
            "time" => rfc_3339(self.int()).into(),
            "bool" => [false, true][self.fixed(1) as usize].into(),
            "string" => str::from_utf8(self.sized()).unwrap().into(),
            "uuid" => uuid::Uuid::from_slice(self.sized()).unwrap().to_string().into(),
            _ if let Some(inner) = shape.strip_suffix('?') => match self.value("bool") == true {
                true => self.value(inner),
                false => Value::Null,
            },
            _ if let Some(inner) = shape.strip_prefix('[') => {
                (0..self.uint()).map(|_| self.value(inner.trim_end_matches(']'))).collect()
            }
            _ if let Some(words) = named("Words") => {
                words.split(", ").nth(self.fixed(1) as usize).unwrap().trim_matches('`').into()
            }
            _ if let Some(fields) = named("Structures") => self.fields(fields).into(),
            _ => {
                let tag = self.uint().to_string();
                let row = table(shape).into_iter().find(|row| row[0] == tag).expect("a known tag");
                let mut fields = self.fields(row[2]);
                fields.insert("kind".into(), since(row[1]).0.trim_matches('`').into());
                fields.get("event").cloned().unwrap_or(fields.into())
            }
        }
    }
}

fn rfc_3339(milliseconds: i64) -> String {
    let time = chrono::DateTime::from_timestamp_millis(milliseconds).unwrap();
    time.to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}

fn crc_32(bytes: &[u8]) -> u64 {
    let bit = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
    (!bytes.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), bit))).into()
}

/// One record that has been checked.
pub struct Checked {
    pub at: String,
    pub hash: [u8; 32],
    pub event: Value,
}

/// Checks a mirror or an export, and gives its records and the checkpoint in its header.
pub fn read(file: &[u8]) -> (Vec<Checked>, &str) {
    let mut input = Input(file, 0);
    assert_eq!(input.take(16), b"myclaw-ledger 1\n");
    let (is_bare, length) = ([false, true][input.fixed(4) as usize], input.fixed(4) as usize);
    let checkpoint = str::from_utf8(input.take(length)).unwrap();
    assert_eq!(input.fixed(4), crc_32(&file[..24 + length]));

    let (mut records, mut erased, mut flags) = (Vec::<Checked>::new(), BTreeSet::new(), 0);
    while !input.0.is_empty() {
        let (frame, seq) = (input.0, records.len() as u64);
        assert_eq!(input.take(4), [0xf5, 0x72, 0x65, 0x63]);
        let (record_length, details_length) = (input.fixed(4), input.fixed(4));
        assert_eq!(input.fixed(4), crc_32(&frame[..12]));
        let (record, details) =
            (input.take(record_length as usize), input.take(details_length as usize));
        let hash = *blake3::hash(record).as_bytes();
        assert_eq!(input.take(32), hash);
        assert_eq!(input.fixed(4), 52 + record_length + details_length);

        let mut record = Input(record, record[0]);
        assert!([1, 2, 3].contains(&record.fixed(1)));
        flags = record.fixed(1);
        assert_eq!(record.fixed(8), seq);
        let (wall, _steady) = (record.fixed(8), record.fixed(8));
        assert_eq!(record.take(32), records.last().map_or([0; 32], |last| last.hash));
        match (flags & 2 != 0).then(|| record.take(32)) {
            Some(_) if details.is_empty() => assert!(erased.insert(seq)),
            Some(digest) => assert_eq!(digest, blake3::hash(details).as_bytes()),
            None => assert!(details.is_empty()),
        }
        let event = record.value("Event");
        assert!(record.0.is_empty() && flags < 4);
        assert_eq!(event["kind"] == "ledger_created", seq == 0);
        for run in event["records"].as_array().into_iter().flatten() {
            let run = run["first"].as_u64().unwrap()..=run["last"].as_u64().unwrap();
            erased.retain(|seq| !run.contains(seq));
        }
        records.push(Checked { at: rfc_3339(wall as i64), hash, event });
    }
    assert!(flags & 1 == 1 && (is_bare || erased.is_empty()));
    (records, checkpoint)
}

fn root(records: &[Checked]) -> Vec<u8> {
    let [only] = records else {
        let (left, right) = records.split_at(1 << (records.len() - 1).ilog2());
        return Sha256::digest([vec![1], root(left), root(right)].concat()).to_vec();
    };
    Sha256::digest([&[0], &only.hash[..]].concat()).to_vec()
}

/// Checks a checkpoint against the records, and gives its size and the key that signed it.
pub fn signed<'a>(records: &'a [Checked], note: &str) -> (usize, &'a str) {
    let lines: Vec<_> = note.lines().collect();
    let [origin, size, head, "", signature] = lines[..] else { panic!("{note}") };
    let records = &records[..size.parse().unwrap()];
    assert_eq!(BASE64_STANDARD.decode(head).unwrap(), root(records));
    let key = records.iter().rev().find_map(|it| it.event["identity"]["key"].as_str()).unwrap();
    let [name, id, public] = key.splitn(3, '+').collect::<Vec<_>>()[..] else { panic!("{key}") };
    let public = BASE64_STANDARD.decode(public).unwrap();
    let digest = Sha256::digest([origin.as_bytes(), b"\n", &public].concat());
    assert_eq!((name, id, public[0]), (origin, &*hex::encode(&digest[..4]), 1));
    let signature = signature.strip_prefix(&format!("\u{2014} {origin} ")).unwrap();
    let signature = BASE64_STANDARD.decode(signature).unwrap();
    assert_eq!(signature[..4], digest[..4]);
    let (text, verifier) =
        (format!("{origin}\n{size}\n{head}\n"), VerifyingKey::try_from(&public[1..]));
    let signature = Signature::from_slice(&signature[4..]).unwrap();
    verifier.unwrap().verify_strict(text.as_bytes(), &signature).unwrap();
    (records.len(), key)
}

/// The ids of the pending requests, each batch's id and counter, and each tutor counter's sender,
/// class and count.
pub fn replay(records: &[Checked]) -> Value {
    let (mut pending, mut batches) = (Vec::<&Value>::new(), Vec::<(&Value, u64)>::new());
    let mut counters = BTreeMap::new();
    for Checked { event, .. } in records {
        let kind = event["kind"].as_str().unwrap();
        match kind {
            "pending" => pending.push(&event["request"]),
            "batch_opened" => batches.push((&event["batch_id"], 0)),
            "batch_revoked" | "batch_expired" => batches.retain(|it| *it.0 != event["batch_id"]),
            "granted" | "denied" | "timeout" | "batch_auto_granted" | "withdrawn" => {
                let index = pending.iter().position(|it| it["request_id"] == event["request_id"]);
                let request = pending.remove(index.expect("a verdict ends a pending request"));
                let class =
                    request["found"]["batch_classes"].get(0).unwrap_or(&request["effect_class"]);
                let key = (
                    request["sender"].as_str(),
                    class["resolved"].as_str().or(class["name"].as_str()),
                );
                if kind == "granted" {
                    let (_, count) = counters.entry(key).or_insert((&class["name"], 0));
                    *count = if event["answer"]["tutor"].is_null() { *count + 1 } else { 0 };
                } else if event["by"]["kind"] == "person" {
                    counters.entry(key).and_modify(|counter| counter.1 = 0);
                }
                let used = event["batch_ids"].as_array().map_or(&[][..], Vec::as_slice);
                batches.iter_mut().filter(|it| used.contains(it.0)).for_each(|it| it.1 += 1);
            }
            _ => {}
        }
    }
    let pending: Vec<_> = pending.iter().map(|request| [&request["request_id"]]).collect();
    let counters: Vec<_> = counters.iter().map(|(key, it)| json!([key.0, it.0, it.1])).collect();
    json!([pending, batches, counters])
}
