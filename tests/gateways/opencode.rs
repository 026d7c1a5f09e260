//! opencode, as its plugin sends the events.

use serde_json::{Value, json};

use crate::host::{Host, assert_denied};
use crate::support::{Sandbox, assert_contains};

#[test]
fn each_tool_is_judged_as_its_equal() {
    let host = Host::new("opencode");
    host.sandbox.write(".env", "A=1");
    for (tool, input) in [
        ("read", json!({ "filePath": "a" })),
        ("grep", json!({ "pattern": "A", "include": "*.rs" })),
        ("task", json!({ "prompt": "look" })),
    ] {
        assert_eq!(host.send(&host.before("0", tool, input)), Value::Null, "{tool}");
    }
    let patch = "*** Begin Patch\n*** Delete File: a\n*** End Patch";
    for (tool, input, class) in [
        ("write", json!({ "filePath": "~/a", "content": "" }), "fs_write:HOME/project/*"),
        ("read", json!({ "filePath": "gone/../.env" }), "fs_read:HOME/project/.env"),
        ("grep", json!({ "pattern": "A", "path": ".env" }), "fs_read:HOME/project/.env"),
        ("bash", json!({ "command": "rm a", "workdir": "../b" }), "fs_delete:HOME/b/*"),
        ("apply_patch", json!({ "patchText": patch }), "fs_delete:HOME/project/*"),
        ("webfetch", json!({ "url": "http://a.test/" }), "web_fetch:a.test"),
        ("custom", json!({}), "tool_call:custom"),
    ] {
        let mut asked = host.ask(&host.before("0", tool, input));
        let class = class.replace("HOME", host.sandbox.home.to_str().unwrap());
        assert_eq!(asked.request["effect_class"], class);
        assert_denied(&asked.choose("deny"), "not today");
    }
}

#[test]
fn an_argument_that_the_host_would_ignore_is_refused() {
    let host = Host::new("opencode");
    for (tool, input) in [
        ("grep", json!({ "pattern": "A", "glob": "*.rs" })),
        ("write", json!({ "filePath": "~/.bashrc", "file_path": "a", "content": "" })),
    ] {
        assert_denied(&host.send(&host.before("0", tool, input)), "no argument");
    }
}

#[test]
fn the_doctor_notices_a_changed_plugin_and_uninstalling_leaves_no_file() {
    let sandbox = Sandbox::new();
    let plugin = "~/.config/opencode/plugins/myclaw.js";
    sandbox.run(&["hook", "install", "opencode"]).success();
    assert_contains(sandbox.run(&["doctor"]).stdout, "ok      hooks        opencode, in");
    sandbox.write(plugin, sandbox.read(plugin).unwrap().replace("throw ", ""));
    assert_contains(sandbox.run(&["doctor"]).stdout, "is changed or out of date");
    sandbox.run(&["hook", "uninstall", "opencode"]).success();
    assert_eq!(std::fs::read_dir(sandbox.path(plugin).parent().unwrap()).unwrap().count(), 0);
}
