//! Smart HTTP, against `git http-backend` behind a login.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use base64::Engine;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{repository, uses};
use crate::scene::Scene;
use crate::support::{assert_contains, run_with_input};
use crate::tls;

const TOKEN: &str = "made-up-token";

/// Serves `~/server` for as long as the tests run, and gives its address.
fn serve(scene: &Scene, tls: Option<Arc<ServerConfig>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let scheme = if tls.is_some() { "https" } else { "http" };
    let address = format!("{scheme}://{}", listener.local_addr().unwrap());
    let root = scene.sandbox.path("~/server");
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let _ = match tls.clone().map(|config| ServerConnection::new(config).unwrap()) {
                Some(session) => answer(&root, StreamOwned::new(session, client)),
                None => answer(&root, client),
            };
        }
    });
    address
}

/// `/to/PLACE` redirects to `http://PLACE`.
fn answer(root: &Path, client: impl Read + Write) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let head = client.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head: Vec<_> = head.collect();
    let Some(line) = head.first() else { return Ok(()) };
    let [method, target, _] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
    let fields: HashMap<_, _> = head.iter().filter_map(|line| line.split_once(": ")).collect();
    let field = |name| fields.get(name).copied().unwrap_or_default();
    let mut body = vec![0; field("content-length").parse().unwrap_or(0)];
    client.read_exact(&mut body)?;
    let login = base64::engine::general_purpose::STANDARD.encode(format!("ada:{TOKEN}"));
    let (status, fields, body) = if let Some(place) = target.strip_prefix("/to/") {
        ("301 Moved", format!("Location: http://{place}"), Vec::new())
    } else if field("authorization") != format!("Basic {login}") {
        ("401 Unauthorized", "WWW-Authenticate: Basic".to_owned(), Vec::new())
    } else {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let output = root.join("answer");
        let mut backend = Command::new("sh");
        backend.args(["-c", "git http-backend > $0"]).arg(&output).env_clear().envs([
            ("PATH", "/usr/local/bin:/usr/bin:/bin"),
            ("GIT_PROJECT_ROOT", root.to_str().unwrap()),
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REMOTE_USER", "ada"),
            ("REQUEST_METHOD", method),
            ("PATH_INFO", path),
            ("QUERY_STRING", query),
            ("CONTENT_TYPE", field("content-type")),
            ("HTTP_CONTENT_ENCODING", field("content-encoding")),
            ("GIT_PROTOCOL", field("git-protocol")),
        ]);
        run_with_input(&mut backend, body);
        let output = std::fs::read(output)?;
        let end = output.windows(4).position(|four| four == b"\r\n\r\n").unwrap();
        let fields = String::from_utf8_lossy(&output[..end]);
        ("200 OK", format!("{fields}\r\nX-Echo: {TOKEN}"), output[end + 4..].to_vec())
    };
    let (client, length) = (client.get_mut(), body.len());
    write!(client, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n")?;
    client.write_all(&[fields.as_bytes(), b"\r\n\r\n", &body].concat())?;
    client.flush()
}

fn store_login(scene: &Scene, server: &str, token: &str) {
    let line = server.replace("://", &format!("://ada:{token}@"));
    scene.plain(&format!(
        "git config --global credential.helper store; echo {line} >> ~/.git-credentials"
    ));
}

#[test]
fn https_works_with_the_persons_helper_and_roots_and_shows_no_token() {
    let mut scene = repository("");
    let authority = tls::Authority::new("made up");
    let server = serve(&scene, Some(authority.server("127.0.0.1", 2999)));
    store_login(&scene, &server, TOKEN);
    scene.plain(&format!("git remote add origin {server}/a.git"));
    assert_contains(scene.granting("git ls-remote").stderr, "certificate");
    scene.sandbox.write("~/roots.pem", authority.pem());
    scene.plain(
        "git config --global http.sslCAInfo ~/roots.pem
         head -c 3000000 /dev/urandom > large; git add large; git commit -qm large",
    );

    let (request, _) = scene.with_one_card(&["git", "push", "-qu", "origin", "main"]);
    assert_eq!(uses(&request), [format!("git_push:{server}/a.git")]);
    let ran = scene.granting(
        "GIT_TRACE_CURL=$PWD/trace GIT_TRACE_CURL_NO_DATA=1 GIT_TRACE_REDACT=0 \
             git clone -q $(git remote get-url origin) copy
         cmp large copy/large && git -c protocol.version=0 -C copy fetch -q && echo same
         echo url=$(git remote get-url origin) | git credential fill; cat trace >&2",
    );
    ran.assert("same", &[&format!("fetch from {server}/a.git")]);
    assert_contains(&ran.stderr, "Recv header");
    assert!(!ran.stderr.contains(TOKEN) && !ran.stderr.contains("Basic"), "{}", ran.stderr);
}

#[test]
fn a_missing_or_stale_login_is_explained_and_one_in_an_address_is_not_stored() {
    let mut scene = repository("");
    let server = serve(&scene, None);
    let fetch = format!("git ls-remote {server}/a.git");
    assert_contains(scene.granting(&fetch).stderr, "credential helpers have none");
    store_login(&scene, &server, "stale");
    assert_contains(scene.granting(&fetch).stderr, "refused the login");
    scene.sandbox.write("fetch.sh", fetch.replace("://", &format!("://ada:{TOKEN}@")));
    let ran = scene.granting("sh fetch.sh");
    assert_eq!((ran.code, ran.held), (0, vec![format!("fetch from {server}/a.git")]));
    assert_eq!(scene.sandbox.read("~/.git-credentials").unwrap(), "");
    scene.sandbox.write("~/.netrc", format!("machine 127.0.0.1\nlogin ada password {TOKEN}\n"));
    assert_eq!(scene.granting(&fetch).code, 0);
}

#[test]
fn a_redirect_to_another_server_is_held_and_one_on_the_same_is_not() {
    let mut scene = repository("");
    let [first, second] = [(); 2].map(|()| serve(&scene, None));
    [&first, &second].iter().for_each(|server| store_login(&scene, server, TOKEN));
    scene.plain("git push -q ~/server/a.git main");
    let [near, far] = [&first, &second].map(|to| format!("{first}/to/{}/a.git", &to[7..]));
    let ran = scene.granting(&format!("git clone -q {near} x; git clone -q {far} y; cat x/a y/a"));
    let held = [near, far, format!("{second}/a.git")].map(|from| format!("fetch from {from}"));
    ran.assert("one one", &held.each_ref().map(String::as_str));
}
