//! Gemini CLI, which has tools of its own and no ids.

use serde_json::{Value, json};

use crate::host::{Host, assert_denied};

#[test]
fn each_tool_is_judged_as_its_equal() {
    let host = Host::new("gemini");
    host.sandbox.write(".env", "A=1");
    host.sandbox.write("src/a.rs", "");
    for (tool, input) in [
        ("read_file", json!({ "file_path": "src/a.rs" })),
        ("read_many_files", json!({ "include": ["src/**/*.rs"] })),
        ("grep_search", json!({ "pattern": "x", "dir_path": "src" })),
        ("list_directory", json!({ "dir_path": "." })),
        ("write_todos", json!({ "todos": [] })),
    ] {
        assert_eq!(host.send(&host.before("0", tool, input)), Value::Null, "{tool}");
    }
    for (tool, input, class) in [
        ("write_file", json!({ "file_path": "~/a", "content": "" }), "fs_write:HOME/project/*"),
        ("read_file", json!({ "file_path": "gone/../.env" }), "fs_read:HOME/project/.env"),
        ("read_many_files", json!({ "include": ["src", ".env"] }), "fs_read:HOME/project/.env"),
        (
            "run_shell_command",
            json!({ "command": "rm a", "dir_path": "../b" }),
            "fs_delete:HOME/b/*",
        ),
        (
            "web_fetch",
            json!({ "prompt": "compare http://a.test/x and http://b.test" }),
            "web_fetch:a.test web_fetch:b.test",
        ),
        ("web_fetch", json!({ "prompt": "no address" }), "tool_call:WebFetch"),
        ("save_memory", json!({ "fact": "x" }), "tool_call:save_memory"),
    ] {
        let mut asked = host.ask(&host.before("0", tool, input));
        let extra = asked.request["extra_classes"].as_array().into_iter().flatten();
        let classes = [&asked.request["effect_class"]].into_iter().chain(extra);
        let classes: Vec<_> = classes.map(|class| class.as_str().unwrap()).collect();
        assert_eq!(classes.join(" "), class.replace("HOME", host.sandbox.home.to_str().unwrap()));
        asked.choose("deny");
    }
}

#[test]
fn an_mcp_tool_is_classed_by_its_context() {
    let host = Host::new("gemini");
    let mut event = host.before("1", "mcp_my_db_drop_table", json!({}));
    event["mcp_context"] = json!({ "server_name": "my_db", "tool_name": "drop_table" });
    assert_eq!(host.ask(&event).request["effect_class"], "mcp_call:my_db/drop_table");
}

#[test]
fn a_path_that_the_host_would_rewrite_is_refused() {
    let host = Host::new("gemini");
    host.sandbox.write("deep/.env", "A=1");
    for path in ["%2eenv", "@.env", ".e\0nv", "file:///x"] {
        let event = host.before("1", "write_file", json!({ "file_path": path, "content": "" }));
        assert_denied(&host.send(&event), "absolute path");
    }
    let edit = json!({ "file_path": "env", "old_string": "A", "new_string": "B" });
    assert_denied(&host.send(&host.before("1", "replace", edit)), "absolute path");
}

#[test]
fn each_call_is_a_trace_whose_end_is_known_by_its_content() {
    let host = Host::new("gemini");
    let write =
        |id, path| host.before(id, "write_file", json!({ "file_path": path, "content": "x" }));
    let requests = [("1", "a"), ("2", "b")].map(|(id, path)| {
        let mut asked = host.ask(&write(id, path));
        asked.choose("approve");
        host.sandbox.write(path, "x");
        asked.request
    });
    host.end(&write("1", "a"));
    assert_eq!(host.undo(&requests[0]), "undone");
    assert_eq!((host.sandbox.read("a"), host.sandbox.read("b")), (None, Some("x".into())));
}

#[test]
fn a_search_of_ignored_files_asks_if_it_could_print_a_credential() {
    let host = Host::new("gemini");
    host.sandbox.write(".git/HEAD", "");
    host.sandbox.write(".gitignore", ".env\n");
    host.sandbox.write(".env", "KEY=1");
    let search = |no_ignore| {
        host.before("1", "grep_search", json!({ "pattern": "KEY", "no_ignore": no_ignore }))
    };
    assert_eq!(host.send(&search(false)), Value::Null);
    assert_denied(&host.ask(&search(true)).choose("deny"), "not today");
}
