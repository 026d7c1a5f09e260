//! Commands confined, against the same commands plain. It needs bubblewrap, npm, cargo and Python,
//! and installs pytest.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;

use crate::report::{Report, Target, median, time};
use crate::support::{Connection, Sandbox, binary, own_sender, request, with};

/// A network, mount, process and user namespace, as the agent hosts' own sandboxes have.
const BUBBLEWRAP: &str = "--ro-bind / / --dev /dev --proc /proc --unshare-all --bind . .";

struct Bench {
    sandbox: Sandbox,
    agent: Connection,
    approver: Connection,
    path: String,
}

pub fn run(report: &mut Report) {
    let tools = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pytest");
    succeed(Command::new("/usr/bin/python3").args(["-m", "venv"]).arg(&tools));
    let install = ["install", "--quiet", "--disable-pip-version-check", "pytest==8.4.2"];
    succeed(Command::new(tools.join("bin/pip")).args(install));
    let toolchain = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    let toolchain = String::from_utf8(toolchain).unwrap();
    let path = std::env::var("PATH").unwrap();
    let path = format!("{}/bin:{}/bin:{path}", tools.display(), toolchain.trim());
    let sandbox = Sandbox::quick("[tutor]\nafter = 100000\n");
    let _daemon = sandbox.daemon();
    let mut bench = Bench { agent: sandbox.agent(), approver: sandbox.approver(), sandbox, path };

    start_up(report, &mut bench);
    bench.make_npm_project();
    bench.make_python_project();
    bench.make_cargo_project();
    for (what, command, before, bound) in [
        ("npm ci of 2,100 files", "npm ci --offline --silent", "rm -rf node_modules", 1.4),
        ("npm ci over those files, which are saved", "npm ci --offline --silent", "true", 1.4),
        ("a cargo build of 4 crates", "cargo build -q --offline", "rm -rf target", 1.15),
        ("a pytest run of 200 tests", "pytest -q tests", "true", 1.15),
    ] {
        let (mut plain, mut confined) = (Vec::new(), Vec::new());
        for _ in 0..15 {
            succeed(&mut bench.plain(before));
            plain.push(timed(bench.plain(command)));
            succeed(&mut bench.plain(before));
            confined.push(timed(bench.granted(command)));
        }
        let what = format!("{what}, confined");
        report.times(&what, median(confined), ("plain", median(plain)), Target::AtMost(bound));
    }

    for index in 0..20_000 {
        let text = format!("pub fn item_{index}() -> usize {{ {index} }}\n").repeat(60);
        bench.sandbox.write(format!("tree/{}/{}/{index}.rs", index % 20, index % 400), text);
    }
    let grep = "grep -rl item_7777 tree";
    let mut samples = [const { Vec::new() }; 2];
    for _ in 0..21 {
        samples[0].push(timed(bench.plain(grep)));
        samples[1].push(timed(bench.passing(grep)));
    }
    let [plain, passing] = samples.map(median);
    let what = "grep -r of 20,000 files, as a pass";
    report.times(what, passing, ("plain", plain), Target::AtMost(1.4));

    succeed(&mut bench.plain("tar cf part.tar tree/[0-4]"));
    for (what, script) in [
        ("grep -r of 20,000 files", grep),
        ("unpacking and deleting 5,000 files", "mkdir x; tar xf part.tar -C x; rm -r x"),
    ] {
        bench.sandbox.write("Makefile", format!("all:\n\t@{script}\n"));
        let both = |_| (timed(bench.plain("make")), timed(bench.granted("make")));
        let (plain, confined) = (0..9).map(both).unzip();
        let what = format!("{what}, inside a script");
        report.times(&what, median(confined), ("plain", median(plain)), Target::AtMost(3.0));
    }
}

fn start_up(report: &mut Report, bench: &mut Bench) {
    let mut samples = [const { Vec::new() }; 4];
    for _ in 0..200 {
        let mut bubblewrap = bench.program("bwrap");
        let project = bench.sandbox.project.to_str().unwrap();
        bubblewrap.args(BUBBLEWRAP.split(' ').map(|word| if word == "." { project } else { word }));
        bubblewrap.args(["bash", "-c", "true"]);
        samples[0].push(timed(bench.plain("true")));
        samples[1].push(timed(bubblewrap));
        samples[2].push(timed(bench.passing("true")));
        // A command that no rule describes, and that bash has built in.
        samples[3].push(timed(bench.granted("eval $NOTHING")));
    }
    let [plain, bubblewrap, passing, granted] = samples.map(median);
    for (what, measured) in [("a pass", passing), ("a granted command", granted)] {
        let what = format!("what confinement adds to the start and end of {what}");
        let baseline = ("what bubblewrap adds", bubblewrap - plain);
        report.times(&what, measured.saturating_sub(plain), baseline, Target::AtMost(1.5));
    }
}

#[track_caller]
fn succeed(command: &mut Command) {
    let output = command.stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{command:?}: {output:?}");
}

fn timed(mut command: Command) -> Duration {
    time(|| succeed(&mut command))
}

impl Bench {
    /// A command that is started the quickest way.
    fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(which::which_in(program, Some(&self.path), "/").unwrap());
        command.env_clear().env("PATH", &self.path).current_dir(&self.sandbox.project);
        command.env("HOME", &self.sandbox.home).env("MYCLAW_HOME", &self.sandbox.state);
        command
    }

    fn plain(&self, text: &str) -> Command {
        let mut command = self.program("bash");
        command.args(["-c", text]);
        command
    }

    /// The command as a host's shell starts it.
    fn wrapped(&self, text: &str, option: String) -> Command {
        let mut command = self.program(binary("myclaw"));
        command.args(["hook", "shell", "gemini", &option, "--json", &json!(text).to_string()]);
        command
    }

    fn passing(&self, text: &str) -> Command {
        self.wrapped(text, "--session=bench".to_owned())
    }

    /// Asking is the hook's work, which has a row of its own.
    fn granted(&mut self, text: &str) -> Command {
        let fields = json!({
            "sender": own_sender(), "tool_name": "Bash", "args": { "command": text },
            "cwd": self.sandbox.project, "confinement": "kernel", "wants_token": true,
        });
        let asked = self.agent.ask(with(request("shell_run:bench"), fields));
        self.approver.approve(&asked.id);
        let verdict = self.agent.verdict(&asked);
        assert_eq!(verdict["reach"], "project");
        self.wrapped(text, format!("--token={}", verdict["token"].as_str().unwrap()))
    }

    fn make_npm_project(&self) {
        let mut dependencies = serde_json::Map::new();
        for package in 0..100 {
            let name = format!("part-{package}");
            let manifest = json!({ "name": name, "version": "1.0.0" });
            self.sandbox.write(format!("vendor/{name}/package.json"), manifest.to_string());
            for file in 0..20 {
                let text = format!("exports.item{package} = {file};\n").repeat(100);
                self.sandbox.write(format!("vendor/{name}/lib/{}/{file}.js", file % 3), text);
            }
            dependencies.insert(name.clone(), json!(format!("file:vendor/{name}.tgz")));
        }
        self.sandbox.write("package.json", json!({ "dependencies": dependencies }).to_string());
        self.sandbox.write(".npmrc", "audit=false\nfund=false\nupdate-notifier=false\n");
        let pack = "(cd vendor; for name in *; do tar czf $name.tgz $name; done)";
        succeed(&mut self.plain(&format!("{pack}; npm install --offline --silent")));
    }

    fn make_python_project(&self) {
        for file in 0..20 {
            let test = |index| {
                format!(
                    "def test_{index}(tmp_path):\n    assert (tmp_path / 'a').write_text('a')\n"
                )
            };
            let plain = |index| format!("def test_{index}():\n    assert sum(range(9999))\n");
            let tests: String = (0..2).map(test).chain((2..10).map(plain)).collect();
            self.sandbox.write(format!("tests/test_{file}.py"), tests);
        }
    }

    fn make_cargo_project(&self) {
        self.sandbox
            .write("Cargo.toml", "[workspace]\nmembers = [\"crates/*\"]\nresolver = \"3\"\n");
        for index in 0..4 {
            let manifest = format!("[package]\nname = \"part{index}\"\nedition = \"2024\"\n");
            self.sandbox.write(format!("crates/{index}/Cargo.toml"), manifest);
            let source = "fn main() {\n    let words: std::collections::BTreeSet<String> = \
                          std::env::args().collect();\n    println!(\"{words:?}\");\n}\n";
            self.sandbox.write(format!("crates/{index}/src/main.rs"), source);
        }
    }
}
