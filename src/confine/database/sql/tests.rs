use super::*;

/// The acts of `text` in short: `-name` destroys, `+name` makes, and the rest is in words.
fn acts(text: impl AsRef<[u8]>) -> String {
    fn word(act: &Act) -> String {
        let path =
            |it: &Object| Vec::from_iter(it.schema.iter().chain([&it.name]).cloned()).join(".");
        match act {
            Act::Makes(object) => format!("+{}", path(object)),
            Act::Destroys(object) => format!("-{}", path(object)),
            Act::Loads(object) => format!("<{}", path(object)),
            Act::Renames(object, name) => format!("{}>{name}", path(object)),
            Act::Prepares(name, acts) => {
                format!("{name}=({})", Vec::from_iter(acts.iter().map(word)).join(" "))
            }
            Act::Executes(name) => format!("{name}()"),
            Act::Held(danger) => format!("{danger:?}"),
            Act::Links | Act::LinksRows => format!("{act:?}"),
        }
    }
    Vec::from_iter(read(text.as_ref()).unwrap().steps.iter().map(|step| word(&step.act))).join(" ")
}

#[track_caller]
fn expect(cases: &[(&str, &str)]) {
    let found = cases.iter().map(|(text, wanted)| (text, wanted, acts(text)));
    let wrong = Vec::from_iter(found.filter(|(_, wanted, found)| *wanted != found));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn ordinary_statements_have_no_steps() {
    let statements = [
        "SELECT * FROM t WHERE note = 'drop table t' FOR UPDATE OF t SKIP LOCKED",
        "SELECT 1 FOR NO KEY UPDATE; SELECT \"drop\", t.delete, 1 AS update FROM t",
        "INSERT INTO t VALUES ($1) ON CONFLICT (a) DO UPDATE SET a = excluded.a RETURNING id",
        r#"UPDATE "shop_item" SET "n" = ("shop_item"."n" + 1) WHERE "shop_item"."id" = 7"#,
        r#"DELETE FROM "a" WHERE "a"."id" IN (SELECT U0."id" FROM "a" U0 JOIN b ON U0.b = b.id)"#,
        "DELETE FROM a WHERE id IN (SELECT id FROM a WHERE done ORDER BY id LIMIT 10)",
        "DELETE FROM public.a WHERE public.a.id = ANY($1::int[])",
        "DELETE FROM a WHERE (x, y) IN ((1, 2)) OR lower(name) LIKE 'a%' ESCAPE '\\'",
        "DELETE FROM a WHERE 1 = 1 AND (x BETWEEN 1 AND 2 OR NOT y)",
        "DELETE FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.a_id = a.id)",
        "DELETE FROM a WHERE 1 != 1; DELETE FROM a WHERE false; DELETE FROM a WHERE CURRENT OF c",
        "DELETE FROM a WHERE deleted_at IS NOT NULL; DELETE FROM a WHERE data->>'k' = $1",
        "DELETE FROM a WHERE key = $1; DELETE FROM a WHERE name = 'x'; DELETE FROM a WHERE time < now()",
        "UPDATE t SET a = v.a FROM (VALUES (1, 2)) AS v(id, a) WHERE t.id = v.id",
        "UPDATE t SET a = CASE WHEN (id = 1) THEN 'x' ELSE NULL END::varchar(9) WHERE id IN (1)",
        "UPDATE t SET path = 'C:\\', other = 'D:\\' WHERE id = 1",
        "UPDATE t SET note = E'名\\'s; delete from t' WHERE id = 1",
        "MERGE INTO t USING u ON t.id = u.id WHEN MATCHED THEN UPDATE SET a = u.a",
        "ALTER TABLE t DROP CONSTRAINT k, ALTER c DROP NOT NULL, ALTER c DROP DEFAULT",
        "DROP INDEX CONCURRENTLY IF EXISTS i; DROP TRIGGER IF EXISTS a ON t",
        "CREATE TRIGGER a BEFORE UPDATE OR TRUNCATE ON t EXECUTE FUNCTION f()",
        "GRANT SELECT, UPDATE, DELETE, TRUNCATE ON t TO u",
        "EXPLAIN DELETE FROM t; EXPLAIN (COSTS off) EXECUTE p",
        "COPY (SELECT 1) TO STDOUT; COPY t TO STDOUT",
        "SELECT 1 -- ; DROP TABLE t\n /* /* nested */ ; DROP TABLE t */",
        "SELECT $a$ $$; DROP TABLE t; $b$ $a$, a$b$",
        "CREATE NONSENSE; SELEC 1",
        "",
    ];
    expect(&statements.map(|statement| (statement, "")));
}

#[test]
fn what_drops_or_empties_names_its_victims() {
    expect(&[
        ("drop table if exists A, s.\"B \"\"c\" cascade", "-a -s.B \"c"),
        ("SELECT 1;/**/DROP/**/TABLE/**/t;", "-t"),
        ("TRUNCATE ONLY a, b RESTART IDENTITY", "-a -b"),
        ("DROP SCHEMA public CASCADE; DROP DATABASE d WITH (FORCE)", "-public -d"),
        ("DROP FUNCTION f(t), s.g; DROP TYPE e; DROP ROLE r", "-f -s.g -e -r"),
        ("DROP OWNED BY r", "Destroys"),
        ("ALTER TABLE IF EXISTS t ADD a int, DROP b", "-t"),
        ("ALTER TABLE t ALTER a TYPE int USING 0", "-t Links"),
        ("ALTER TABLE t ALTER a TYPE int USING a::int", "Links"),
        ("ALTER DATABASE shop RENAME TO shop_test", "-shop Links"),
        ("DELETE FROM t; UPDATE u SET a = (SELECT 1 WHERE b)", "-t -u"),
        ("WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d WHERE a", "-t"),
        ("WITH w AS (SELECT 1 FROM u WHERE a) UPDATE t SET a = 1", "-t"),
        ("EXPLAIN ANALYZE DELETE FROM t; EXPLAIN (\"analyze\") UPDATE u SET a = 1", "-t -u"),
        ("COPY s.t (a) FROM STDIN WITH (FORMAT csv); COPY u FROM '/a.csv'", "<s.t <u"),
        ("COPY (DELETE FROM t RETURNING *) TO STDOUT", "-t"),
        ("MERGE INTO t USING u ON true WHEN MATCHED THEN DELETE", "-t"),
        ("MERGE INTO t USING u ON t.a = u.a WHEN NOT MATCHED BY SOURCE THEN DELETE", "-t"),
        ("PREPARE p AS DELETE FROM t; CREATE TABLE u AS EXECUTE P", "p=(-t) p() +u"),
    ]);
}

#[test]
fn a_condition_that_is_always_true_is_none() {
    let conditions = [
        "true",
        "1 = 1",
        "'a' = 'a'",
        "NOT false",
        "$1",
        "a = a",
        "a = 1 OR 2 > 1",
        "a BETWEEN 1 AND 2 OR true",
        "b = 1 AND a NOT BETWEEN SYMMETRIC 1 AND 2 OR true",
        "(a = 1 AND b = 2) OR (((true)))",
        "NOT (a = 1 AND 1 = 0)",
        "a IS NULL OR a IS NOT NULL",
        "a OR b OR NOT a",
        "a < 5 OR a >= 5",
        "name LIKE '%'",
        "id IS NOT NULL",
        "t.id > 0",
        "id <> -1",
        "id IN (SELECT id FROM t)",
        "EXISTS (SELECT a FROM u)",
        "(SELECT count(a) FROM t) > 0",
        "now() > '2000-01-01'",
        "current_user = 'ada'",
        "u.id = 1",
    ];
    let texts = conditions.map(|condition| format!("DELETE FROM t USING u WHERE {condition}"));
    expect(&texts.each_ref().map(|text| (&**text, "-t")));
}

#[test]
fn what_cannot_be_read_is_held() {
    expect(&[
        ("DO $$ BEGIN NULL; END $$", "Unreadable"),
        ("CALL wipe()", "Unreadable"),
        ("DELETE t", "Unreadable"),
        ("DELETE FROM t WHERE range BETWEEN 1 AND 2 OR true", "Unreadable"),
        ("DROP TABLE U&\"\\0074\"", "Unreadable"),
        ("DROP DATABASE U&\"\\0074\"", "Beyond"),
        ("SELECT dblink_exec('x'); SELECT \"dblink\"('x')", "Beyond Beyond"),
        ("COPY t FROM PROGRAM 'rm a'; COPY t TO '/a'", "Beyond Beyond"),
        ("ALTER SYSTEM SET fsync = off", "Beyond"),
    ]);
}

#[test]
fn code_that_is_kept_for_later_is_judged_when_it_is_defined() {
    let function =
        |language, body| format!("CREATE FUNCTION f() RETURNS void LANGUAGE {language} AS {body}");
    let trigger = "$f$ DECLARE n int; BEGIN IF TG_OP = 'DELETE' THEN UPDATE t SET a = a - 1 \
                   WHERE id = OLD.t RETURNING a INTO n; END IF; RETURN NEW; END $f$";
    expect(&[
        (&function("plpgsql", trigger), "+f"),
        (&function("sql", "'DELETE FROM t WHERE a = ''x'''"), "+f"),
        (&function("sql", "'DEL'\n'ETE FROM t'"), "Destroys +f"),
        (&function("sql", "E'\\x44ELETE FROM t'"), "Unreadable"),
        (&function("plpgsql", "$$ BEGIN TRUNCATE t; END $$"), "Destroys +f"),
        (&function("plpgsql", "$$ BEGIN EXECUTE 'DR' || 'OP TABLE t'; END $$"), "Unreadable +f"),
        (&function("plpython3u", "$$ pass $$"), "Unreadable"),
        (
            "CREATE PROCEDURE p() BEGIN ATOMIC SELECT 1; DELETE FROM t; END; DROP TABLE u",
            "Destroys +p -u",
        ),
        ("CREATE RULE r AS ON INSERT TO t DO DELETE FROM u", "Destroys"),
    ]);
}

#[test]
fn what_is_created_or_renamed_is_named() {
    expect(&[
        ("CREATE TEMP TABLE IF NOT EXISTS a (b int REFERENCES c ON DELETE CASCADE)", "+a"),
        ("SELECT 1 INTO a; CREATE DATABASE \"B\"; CREATE TYPE s.e AS ENUM ()", "+a +B +s.e"),
        ("CREATE SCHEMA s CREATE TABLE a ()", "+s +a"),
        ("CREATE OR REPLACE VIEW v AS SELECT * FROM t", "+v LinksRows"),
        ("ALTER TABLE a RENAME TO b", "a>b Links"),
    ]);
}

#[test]
fn a_statement_is_found_whatever_the_settings_say_of_strings() {
    expect(&[
        // With `standard_conforming_strings` on, and with it off.
        ("SELECT 'a\\'; DROP TABLE t; --'", "-t"),
        ("SELECT 'a\\''; DROP TABLE t; --'", "-t"),
        // A string goes on in the next line, and keeps its escapes.
        ("SELECT E'a' -- b\n'\\''; DROP TABLE t; --'", "-t"),
        ("SELECT E'\\'; DROP TABLE t; --'", ""),
    ]);
    // In Shift JIS and its like, this backslash is the second half of a letter.
    assert_eq!(acts(b"SELECT E'\x95\\'; DROP TABLE t; --'"), "-t");
    assert_eq!(acts(b"SELECT 1 AS \x95\\$a$; DROP TABLE t; --$a$"), "-t");
}

#[test]
fn a_card_shows_the_statement_without_comments_or_passwords() {
    let shown = |text: &str| read(text.as_bytes()).unwrap().steps[0].statement.to_string();
    assert_eq!(shown("SELECT 1; DROP /* safe */\n\tTABLE t -- no"), "DROP TABLE t");
    let long = shown(&format!("UPDATE t SET a = '{}'", "é".repeat(999)));
    assert_eq!(long, format!("UPDATE t SET a = '{}…'", "é".repeat(50)));
    for text in [
        "UPDATE users SET password = 'hunter2'",
        "UPDATE users SET password = $$hunter2$$",
        "DO $$ BEGIN CREATE ROLE r PASSWORD 'hunter2'; END $$",
        "DO 'BEGIN CREATE ROLE r PASSWORD ''hunter2''; END'",
        "DO $$ BEGIN CREATE ROLE r PASSWORD $p$hunter2$p$; END $$",
        "SELECT dblink('postgres://ada:hunter2@db/shop', '')",
    ] {
        assert!(!shown(text).contains("hunter2"), "{}", shown(text));
    }
}

#[test]
fn long_and_deep_statements_overflow_nothing() {
    let deleting = |condition: String| acts(format!("DELETE FROM t WHERE {condition}"));
    assert_eq!(deleting(format!("{}a{}", "(".repeat(190), ")".repeat(190))), "");
    assert_eq!(deleting(format!("{}a{}", "(".repeat(9999), ")".repeat(9999))), "Unreadable");
    assert_eq!(deleting(format!("{}a", "- ".repeat(9999))), "Unreadable");
    assert_eq!(deleting(format!("{}a", "NOT ".repeat(9999))), "");
    assert_eq!(deleting(format!("{}a", "a=NOT ".repeat(9999))), "");
    assert_eq!(deleting(format!("{}a{}", "f(".repeat(160), ")".repeat(160))), "");
    assert_eq!(deleting(format!("{}a = 0", "a = 1 OR ".repeat(9999))), "");
    assert_eq!(deleting(format!("a IN ({}0)", "1234567,".repeat(300_000))), "Unreadable");
    assert_eq!(
        acts(format!("INSERT INTO t VALUES {}(0); DROP TABLE t", "('drop'),".repeat(300_000))),
        "-t"
    );
}
