//! What is headed into a credential file is kept out, and nothing else is hidden along with it.

use serde_json::{Value, json};

use crate::live::{Live, plain};
use crate::support::{assert_contains, with};

const OUT: &str = "fs_write:~/out/*";
const SECRET: &str = "yak1quux";

/// The card for `request`, once it is known that neither it nor the ledger holds the secret.
#[track_caller]
fn card_without_secret(live: &mut Live, request: Value) -> String {
    let card = live.show(request)["card"].to_string();
    let mirror = std::fs::read(live.sandbox.state.join("ledger.mirror")).unwrap();
    assert!(!card.contains(SECRET), "{card}");
    assert!(!String::from_utf8_lossy(&mirror).contains(SECRET));
    card
}

#[test]
fn content_is_withheld_whatever_the_class_the_nesting_or_the_quoting() {
    let mut live = Live::new();
    let (env, content) = (live.path("~/out/.env"), format!("FOO={SECRET}"));
    for request in [
        plain(
            json!({ "effect_class": "mcp_call:files/write", "args": { "path": env, "content": content } }),
        ),
        live.files(OUT, json!({ "files": [{ "path": env, "content": content }] })),
        live.files(
            OUT,
            json!({ "path": env, "edits": [{ "old_string": "a", "new_string": content }] }),
        ),
        with(
            live.files(OUT, json!({ "path": env, "content": content })),
            json!({ "summary": content }),
        ),
        live.shell(OUT, &format!(r#"echo "FOO=\"{SECRET}\"" >> {env}"#)),
    ] {
        assert_contains(card_without_secret(&mut live, request), ".env");
    }
}

#[test]
fn the_present_content_of_a_credential_file_is_not_read() {
    let mut live = Live::new();
    live.sandbox.write("~/out/.env", format!("FOO={SECRET}\n"));
    let request = live.files(OUT, json!({ "path": "~/out/.env", "content": "" }));
    card_without_secret(&mut live, request);
}

#[test]
fn naming_a_credential_file_hides_nothing_else() {
    let mut live = Live::new();
    let patch = format!(
        "*** Begin Patch\n*** Add File: ~/out/.env\n+FOO={SECRET}\n*** Add File: ~/out/build.rs\n+in_sight\n*** End Patch"
    );
    let files = json!([{ "path": "~/out/.env", "content": SECRET }, { "path": "~/out/a", "content": "in_sight" }]);
    for request in [
        with(
            live.files(OUT, json!({ "patch": patch })),
            json!({ "targets": ["~/out/.env", "~/out/build.rs"] }),
        ),
        live.files(OUT, json!({ "files": files })),
        plain(json!({ "args": { "chat": "@ada", "text": "in_sight" }, "targets": ["~/out/.env"] })),
    ] {
        assert_contains(card_without_secret(&mut live, request), "in_sight");
    }
}

#[test]
fn a_mask_is_not_masked_again() {
    let mut live = Live::new();
    let request = live.files(OUT, json!({ "path": "~/out/.env", "lines": vec!["••"; 40] }));
    let shown = live.show(with(request, json!({ "summary": "••" })));
    assert_eq!(shown["card"]["action"]["summary"], myclaw::text::MASK);
}

#[test]
fn a_diff_says_when_a_mask_hides_a_change() {
    let mut live = Live::new();
    live.sandbox.write("~/out/a.yml", "# one\npassword: original1\n");
    for (content, is_said) in
        [("# two\npassword: changed99\n", true), ("# two\npassword: original1\n", false)]
    {
        let shown =
            live.show(live.files(OUT, json!({ "path": "~/out/a.yml", "content": content })));
        assert_eq!(
            shown["card"]["effect"]["diff"].to_string().contains("masked secret changes"),
            is_said
        );
    }
}

#[test]
fn senders_are_never_merged_by_a_mask() {
    let mut live = Live::new();
    live.settle(plain(json!({ "sender": "auth:alice1" })), "batch");
    live.pend(plain(json!({ "sender": "auth:bob222" })));
    let key = ["cli:ghp", &"a1B2".repeat(9)].join("_");
    assert_contains(
        live.agent.call("request", plain(json!({ "sender": key }))).unwrap_err().message,
        "secret",
    );
}
