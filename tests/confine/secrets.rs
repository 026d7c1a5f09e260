//! Secrets in the environment, and registries' tokens.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::scene::{Ran, Scene};
use crate::support::{Running, assert_contains};
use crate::tls;

const TOKEN: &str = "made-up-7Qx2Lk9Vb4Np";
const SECRETS: [(&str, &str); 3] = [
    ("GITHUB_TOKEN", "hunter2-first"),
    ("REDIS_URL", "redis://:hunter2-second@localhost/0"),
    ("COLOUR", "hunter2Qx7fK2pLm9Zt4RbV8w"),
];

impl Scene {
    /// Runs `myclaw run` with the secrets set. Its own card is approved, and any other gets `choice`.
    fn with_secrets(&mut self, words: &[&str], script: &str, choice: &str) -> Ran {
        let mut command = self.command(&[&["myclaw", "run", "--"], words].concat(), script);
        let running = self.start(command.envs(SECRETS).env("EDITOR", "vi"));
        self.attend(running, choice)
    }
}

#[test]
fn a_script_finds_no_secret_and_is_told_of_them_only_if_it_fails() {
    let mut scene = Scene::new();
    let ran =
        scene.with_secrets(&["attempt", "script"], "env; tr '\\0' ' ' < /proc/$$/environ", "deny");
    assert!(ran.output.contains("EDITOR=vi") && !ran.output.contains("hunter2"), "{ran:#?}");
    assert!(!ran.stderr.contains("withheld"), "{ran:#?}");

    let failed = scene.with_secrets(&["attempt", "script"], "false", "deny");
    assert_contains(&failed.stderr, "withheld COLOUR, GITHUB_TOKEN, REDIS_URL");
    assert_contains(&failed.stderr, "myclaw approvals allow env_read:COLOUR");
}

#[test]
fn a_command_cannot_open_the_memory_of_its_supervisor_or_wrapper() {
    let mut scene = Scene::new();
    let script = "echo ready > ready; read pids; for pid in $pids; do for file in environ mem task/$pid/environ; \
                  do attempt open /proc/$pid/$file r; done; done";
    let mut running = scene.start(scene.confined(script).envs(SECRETS));
    scene.line("ready");
    let wrapper = running.pid();
    let supervisor =
        std::fs::read_to_string(format!("/proc/{wrapper}/task/{wrapper}/children")).unwrap();
    running.write(format!("{wrapper} {supervisor}\n"));
    scene.attend(running, "approve").assert(&["EACCES"; 6].join(" "), &[]);
}

#[test]
fn pass_env_names_exceptions() {
    let mut scene = Scene::with("[confine]\npass_env = [\"REDIS_*\"]\n");
    let ran = scene.with_secrets(&["attempt", "script"], "echo $GITHUB_TOKEN $REDIS_URL", "deny");
    ran.assert(SECRETS[1].1, &[]);
}

#[test]
fn a_command_that_names_a_withheld_variable_gets_a_card_with_an_allowance() {
    let mut scene = Scene::new();
    let mut naming = scene.command(&["myclaw", "run", "--", "sh", "-c", "echo $COLOUR"], "");
    let mut running = Running::spawn(naming.envs(SECRETS));
    let request_id = scene.approver.next_pending();
    let shown = scene.approver.show(&request_id);
    assert_eq!(shown["card"]["allowance"]["classes"], json!(["env_read:COLOUR"]));
    assert_eq!(
        (&shown["confirm_word"], &shown["card"]["reach"]["level"]),
        (&json!(null), &json!("read_only"))
    );
    scene.approver.answer(&request_id, json!({ "choice": "allow" }));
    assert_eq!(running.finish().stdout.trim(), SECRETS[2].1);

    let script = "echo $GITHUB_TOKEN $COLOUR";
    scene.with_secrets(&["attempt", "script"], script, "deny").assert(SECRETS[2].1, &[]);
    scene.sandbox.run(&["approvals", "revoke", "--all"]).success();
    scene.with_secrets(&["attempt", "script"], script, "deny").assert("", &[]);
}

#[test]
fn only_what_reads_a_withheld_variable_counts_as_naming_it() {
    let scene = Scene::new();
    for (command, is_named) in [
        ("node -e 'console.log(process.env.REDIS_URL)'", true),
        ("printenv GITHUB_TOKEN", true),
        ("grep -rn process.env.REDIS_URL .", false),
        ("TOKEN=$(cat token); echo $TOKEN", false),
    ] {
        let mut check = scene.command(&["myclaw", "policy", "check", "--json", "--", command], "");
        let judged = crate::support::run(check.envs(SECRETS)).json();
        assert_eq!(judged["classes"].to_string().contains("env_read:"), is_named, "{judged}");
        assert_eq!(judged["risk"], "medium", "{judged}");
    }
}

/// A private registry on loopback. Every page is its caller's login, if that is the right one.
struct Registry {
    port: u16,
    /// The first line of each call that came with the token.
    trusted_calls: Arc<Mutex<Vec<String>>>,
}

impl Registry {
    fn start(tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let registry =
            Self { port: listener.local_addr().unwrap().port(), trusted_calls: Arc::default() };
        let calls = registry.trusted_calls.clone();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                match tls.clone().map(|tls| rustls::ServerConnection::new(tls).unwrap()) {
                    Some(mut session) => {
                        answer(rustls::Stream::new(&mut session, &mut socket), &calls)
                    }
                    None => answer(socket, &calls),
                }
            }
        });
        registry
    }

    fn trusted_calls(&self) -> Vec<String> {
        std::mem::take(&mut self.trusted_calls.lock().unwrap())
    }
}

fn answer(mut client: impl Read + Write, trusted_calls: &Mutex<Vec<String>>) {
    let lines = BufReader::new(&mut client).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let (status, body) = match head.contains(&format!("Authorization: Bearer {TOKEN}")) {
        true => (200, format!("private:{TOKEN}")),
        false if head.first().is_some_and(|line| line.contains("public")) => (200, "public".into()),
        false => (401, "who?".into()),
    };
    trusted_calls.lock().unwrap().extend(head.first().filter(|_| body.contains(TOKEN)).cloned());
    let _ = write!(client, "HTTP/1.1 {status} -\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    let _ = client.flush();
}

/// Runs `script` as if `npm install` had, with the token in the person's settings for `address`.
fn installing(scene: &mut Scene, address: &str, script: &str, choice: &str) -> Ran {
    let npm = scene.sandbox.write("~/bin/npm", "#!/bin/sh\neval \"$SCRIPT\"\n");
    std::fs::set_permissions(&npm, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let (_, place) = address.split_once(':').unwrap();
    let ca = scene.sandbox.path("~/ca.pem");
    scene.sandbox.write(
        "~/.npmrc",
        format!("registry={address}\n{place}:_authToken=${{NPM_TOKEN}}\ncafile={}\n", ca.display()),
    );
    let mut command = scene.command(&["myclaw", "run", "--", "npm", "install"], script);
    let path = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap();
    let path = format!("{}:{}", npm.parent().unwrap().display(), path.display());
    let running = scene.start(command.env("PATH", path).env("NPM_TOKEN", TOKEN).env("R", address));
    scene.attend(running, choice)
}

#[test]
fn after_one_card_downloads_get_the_token_and_the_command_never_does() {
    let (mut scene, registry) = (Scene::new(), Registry::start(None));
    let address = format!("http://127.0.0.1:{}/npm/", registry.port);
    let card = format!("send your token to the registry localhost:{}", registry.port);
    let mut install = |script, choice| installing(&mut scene, &address, script, choice);
    install("curl -s ${R}public", "deny").assert("public", &[]);
    install("curl -s ${R}a ${R}b", "deny").assert("who?who?", &[&card]);
    assert_eq!(registry.trusted_calls(), [""; 0]);

    let hidden = format!("private:{}", "x".repeat(TOKEN.len()));
    install("curl -s ${R}a; echo; echo $NPM_TOKEN", "allow")
        .assert(&format!("{hidden} withheld"), &[&card]);
    let misuse =
        "curl -s -X PUT ${R}a; curl -s ${R}../admin; curl -s ${R}%2e%2e%2fadmin; curl -s ${R}b";
    install(misuse, "deny").assert(&format!("who?who?who?{hidden}"), &[]);
    assert_eq!(registry.trusted_calls(), ["GET /npm/a HTTP/1.1", "GET /npm/b HTTP/1.1"]);

    // The allowance is for installers.
    assert_eq!(scene.granting(&format!("curl -s {address}a")).output, "who?");
}

#[test]
fn a_registry_with_tls_gets_the_token_only_if_the_person_trusts_its_certificate() {
    let authority = tls::Authority::new("the company");
    let (mut scene, registry) =
        (Scene::new(), Registry::start(Some(authority.server("localhost", 2100))));
    let address = format!("https://localhost:{}/", registry.port);
    let script = "curl -s --cacert $NODE_EXTRA_CA_CERTS ${R}a";
    assert_contains(installing(&mut scene, &address, script, "approve").output, "certificate");
    assert_eq!(registry.trusted_calls(), [""; 0]);
    scene.sandbox.write("~/ca.pem", authority.pem());
    assert_contains(installing(&mut scene, &address, script, "approve").output, "private:xxx");
}

#[test]
fn a_server_of_the_agents_own_on_the_registrys_port_gets_no_token() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = format!(
        "import http.server as h\nclass H(h.BaseHTTPRequestHandler):\n def do_GET(s): \
         print(s.headers['Authorization'], flush=True); s.send_error(401)\n\
         h.HTTPServer(('127.0.0.1', {port}), H).serve_forever()"
    );
    let mut scene = Scene::new();
    scene.sandbox.write("server.py", server);
    let script =
        "python3 server.py > seen & until curl -so /dev/null ${R}a; do sleep 0.1; done; kill $!";
    installing(&mut scene, &format!("http://127.0.0.1:{port}/"), script, "approve");
    assert_eq!(scene.sandbox.read("seen").unwrap(), "None\n");
}

#[test]
fn revoking_an_allowance_ends_it_for_a_command_that_is_using_it() {
    let mut scene = Scene::new();
    scene.plain("mkdir ~/lib; echo shared > ~/lib/a");
    let mut running =
        scene.start(&mut scene.confined("cat ~/lib/a; read go; cat ~/lib/a || echo no"));
    let request_id = scene.approver.next_pending();
    scene.approver.answer(&request_id, json!({ "choice": "allow" }));
    running.wait_for_stdout("shared");
    scene.sandbox.run(&["approvals", "revoke", "--all"]).success();
    running.write("\n");
    scene.attend(running, "deny").assert("shared no", &["read the files in ~/lib"]);
}

#[test]
fn a_diff_that_would_read_an_edited_env_file_asks_for_it_first() {
    let scene = Scene::new();
    scene.plain("git init -q; mkdir web; echo A=1 | tee .env web/.env > a; git add .; echo 2 > a");
    let asks = |command| {
        let mut check = scene.command(&["myclaw", "policy", "check", "--json", "--", command], "");
        crate::support::run(&mut check).json()["classes"].to_string().contains("/web/.env")
    };
    assert!(!asks("git diff"));
    scene.plain("echo KEY=made-up >> web/.env");
    let commands =
        ["git diff", "git diff --stat web", "git diff a", "git diff --cached", "git diff v1..v2"];
    assert_eq!(commands.map(asks), [true, true, false, false, false]);
}
