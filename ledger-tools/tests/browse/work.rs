//! The Work view, on what a real daemon has recorded and saved.

use myclaw::home::Home;
use serde_json::{Value, json};

use crate::support::{Connection, Daemon, Sandbox, request, with};
use crate::viewer::{ESC, Viewer};

const TURNS: [(&str, &str); 2] = [
    ("11111111-0000-4000-8000-000000000001", "Add tax to the cart"),
    ("22222222-0000-4000-8000-000000000002", "Ship it"),
];

struct Night {
    agent: Connection,
    _daemon: Daemon,
    sandbox: Sandbox,
}

impl Night {
    /// A first turn that edits two files, one of them twice and unseen, and a second in which
    /// nothing goes well.
    fn new() -> Self {
        let sandbox = Sandbox::quick("");
        let daemon = sandbox.daemon();
        let mut night = Self { agent: sandbox.agent(), _daemon: daemon, sandbox };
        night.sandbox.write("cart.py", "total = price\nreturn total\n");
        night.write("tax.py", "RATE = 0.2\n");
        night.write("cart.py", "total = draft\nreturn total\n");
        night.write("cart.py", "total = price + tax\nreturn total\n");

        let denied = night.agent.ask(night.command("npm publish"));
        night.sandbox.approver().deny(&denied.id);
        let expired = json!({ "timeout_at": "2000-01-01T00:00:00Z" });
        night.agent.call("request", with(night.command("frobnicate now"), expired)).unwrap();
        let blocked = night.agent.ask(night.command("git push"));
        night.sandbox.approver().approve(&blocked.id);
        night.agent.verdict(&blocked);
        night.finish(&blocked.id, "not_run");
        night
    }

    fn in_turn(&self, turn: usize, request: Value) -> Value {
        let (trace_id, label) = TURNS[turn];
        let cwd = &self.sandbox.project;
        let fields = json!({
            "trace_id": trace_id, "turn_label": label, "session": "5e5510a-night", "cwd": cwd,
        });
        with(request, fields)
    }

    fn command(&self, command: &str) -> Value {
        self.in_turn(1, with(request("shell_run:tool"), json!({ "args": { "command": command } })))
    }

    fn write(&mut self, path: &str, content: &str) {
        let args = json!({ "path": path, "content": content });
        let edit = json!({ "reversibility": "reversible", "args": args });
        let asked = self.agent.ask(self.in_turn(0, with(request("fs_write:~/project/*"), edit)));
        if asked.is_waiting {
            self.sandbox.approver().batch(&asked.id);
        }
        self.agent.verdict(&asked);
        self.sandbox.write(path, content);
        self.finish(&asked.id, "ok");
    }

    fn finish(&mut self, request_id: &str, outcome: &str) {
        self.agent.call("finish", json!({ "request_id": request_id, "outcome": outcome })).unwrap();
    }

    fn viewer(&self) -> Viewer {
        let mut viewer = Viewer::of_home(&Home::at(&self.sandbox.state));
        viewer.resize(170, 50);
        viewer
    }
}

#[test]
fn turns_are_listed_by_project_and_session_under_their_prompts() {
    let night = Night::new();
    let mut viewer = night.viewer();
    viewer.keys("6").selects("/project · cli:ada · session 5e5510a").shows("2 turns in 1 session");
    viewer.keys("j").selects("Ship it").shows("1 denied, 1 timed out, 1 never ran");
    viewer.shows("Did not happen").shows("$ npm publish").shows("∅ never ran");
    viewer.keys("j").selects("Add tax to the cart").selects("3 ran").hides("Did not happen");
}

#[test]
fn a_turn_shows_the_net_diff_of_its_files() {
    let night = Night::new();
    let mut viewer = night.viewer();
    viewer.keys("6jj").shows("cart.py (modified, +1 -1)").shows("tax.py (added, +1 -0)");
    viewer.shows("1 -total = price").shows("1 +total = price + tax").hides("draft");
}

#[test]
fn a_file_and_then_its_turn_are_undone_only_after_a_yes() {
    let night = Night::new();
    let mut viewer = night.viewer();
    viewer.keys("6jj\rj").selects("modified cart.py").keys("u").shows("y yes").keys("n");
    assert_eq!(night.sandbox.read("cart.py").unwrap(), "total = price + tax\nreturn total\n");
    viewer.keys("uy").keys(ESC);
    assert_eq!(night.sandbox.read("cart.py").unwrap(), "total = price\nreturn total\n");
    assert!(night.sandbox.read("tax.py").is_some());

    viewer.keys(ESC).selects("Add tax").keys("uy").keys(ESC).wait_for("↶ undone");
    assert_eq!(night.sandbox.read("tax.py"), None);

    // A second undo finds nothing to do, which does not make the turn stand again.
    let events = night.sandbox.events();
    let undo = events.iter().rfind(|event| event["kind"] == "undo").unwrap();
    let again = night.sandbox.run(&["undo", undo["trace_id"].as_str().unwrap()]).success();
    assert!(again.starts_with("Already completed"), "{again}");
    night.viewer().keys("6").wait_for("↶ undone");
}

#[test]
fn one_action_is_taken_back_and_the_rest_of_its_turn_stays() {
    let night = Night::new();
    let (cart, mut viewer) = (|| night.sandbox.read("cart.py").unwrap(), night.viewer());
    viewer.keys("6jj\rjjj").selects("write tax.py").shows("s undo action");
    viewer.keys("s").shows("Undo action ").keys("n");
    assert!(night.sandbox.read("tax.py").is_some());
    viewer.keys("sy").shows(": undone").keys(ESC);
    assert_eq!(night.sandbox.read("tax.py"), None);
    assert_eq!(cart(), "total = price + tax\nreturn total\n");

    viewer.keys(ESC).selects("Add tax").keys("sy").keys(ESC).hides("↶ undone");
    assert_eq!(cart(), "total = draft\nreturn total\n");
}

#[test]
fn an_unseen_write_has_its_diff_from_the_store_for_as_long_as_that_keeps_it() {
    let night = Night::new();
    let mut viewer = night.viewer();
    viewer.keys("6jj\rG").selects("write cart.py").shows("1 -total = draft");
    std::fs::rename(night.sandbox.state.join("undo"), night.sandbox.path("~/away")).unwrap();
    let mut viewer = night.viewer();
    viewer.keys("6jj").shows("their copies have expired");
    viewer.keys("\rG").shows("No diff").hides("draft");
}
