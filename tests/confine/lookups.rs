//! Hosts by name, and the person's own proxy. Each command runs in a network of its own, among the
//! made-up hosts of `neighbours.py`.

use std::process::Command;

use crate::scene::{Ran, Scene};
use crate::support::assert_contains;

/// Connects to the host that it is given.
const CONNECTS: &str = r#"#include <netdb.h>
#include <stdio.h>
int main(int count, char **words) {
    struct addrinfo *found, wanted = {.ai_socktype = SOCK_STREAM};
    return getaddrinfo(words[count - 1], "80", &wanted, &found)
        || connect(socket(found->ai_family, SOCK_STREAM, 0), found->ai_addr, found->ai_addrlen)
        || puts("served") < 0;
}"#;

const NEIGHBOURS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/confine/neighbours.py");
const REGISTRY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/confine/neighbours_registry.py");

/// Runs `myclaw run` with `words` in the network, below the `helper` that serves there.
fn in_network(scene: &Scene, helper: &[&str], words: &[&str], script: &str) -> Command {
    let namespaces = if rustix::process::geteuid().is_root() { "-mn" } else { "-mnr" };
    let profile = std::env::var("MYCLAW_TEST_PROFILE").ok();
    let (start, profile) =
        (["unshare", namespaces, "python3", NEIGHBOURS], Vec::from_iter(profile.as_deref()));
    scene.command(&[&start, helper, &profile, &["myclaw", "run", "--"], words].concat(), script)
}

/// Gives what came of `script`, and what the name server and the proxies heard, each once.
fn among_neighbours(
    scene: &mut Scene,
    variables: &[(&str, &str)],
    script: &str,
    choice: &str,
) -> (Ran, Vec<String>) {
    let mut command = in_network(scene, &[], &["attempt", "script"], script);
    let running = scene.start(command.envs(variables.iter().copied()));
    let ran = scene.attend(running, choice);
    let mut heard =
        Vec::from_iter(scene.sandbox.read("~/heard").unwrap().lines().map(str::to_owned));
    heard.dedup();
    (ran, heard)
}

#[test]
fn each_resolver_gets_one_card_that_names_the_host_and_no_look_up_leaves_before() {
    let mut scene = Scene::new();
    scene.sandbox.write("connects.c", CONNECTS);
    scene.plain("cc connects.c -o glibc; musl-gcc -static connects.c -o musl");
    for script in [
        "./glibc files.test",
        "./musl files.test",
        "RES_OPTIONS=use-vc ./glibc FILES.test.",
        "curl -s http://files.test",
        "node -e 'fetch(\"http://files.test\").then(got => got.text()).then(console.log)'",
        // This is c-ares.
        "node -e 'dns.resolve4(\"files.test\", (_, [ip]) => http.get(`http://${ip}`, got => got.pipe(process.stdout)))'",
    ] {
        let (denied, heard) = among_neighbours(&mut scene, &[], script, "deny");
        denied.assert("", &["connect to files.test:80"]);
        assert_contains(denied.stderr, "refused to connect to files.test:80");
        assert_eq!(heard, [""; 0], "{script}");
        let (granted, heard) = among_neighbours(&mut scene, &[], script, "approve");
        granted.assert("served", &["connect to files.test:80"]);
        assert_eq!(heard, ["look-up files.test"], "{script}");
    }
}

#[test]
fn a_name_leads_where_it_does_for_the_person_and_to_this_machine_only_with_a_card_for_that() {
    let mut scene = Scene::new();
    for (host, output, more, looked_up) in [
        ("listed.test", "served", None, None),
        ("short", "served", None, Some("short.office.test")),
        ("six.test", "served", None, Some("six.test")),
        ("near.test", "served", Some("connect to localhost:80"), Some("near.test")),
    ] {
        let (ran, heard) = among_neighbours(&mut scene, &[], &format!("curl -s {host}"), "approve");
        let card = format!("connect to {host}:80");
        ran.assert(output, &Vec::from_iter([&*card].into_iter().chain(more)));
        assert_eq!(heard, Vec::from_iter(looked_up.map(|name| format!("look-up {name}"))));
    }
}

#[test]
fn an_address_that_an_earlier_command_looked_up_is_held_under_its_name() {
    let mut scene = Scene::new();
    let look_up = "python3 -c 'import socket; print(socket.gethostbyname(\"listed.test\"))'";
    let address = among_neighbours(&mut scene, &[], look_up, "deny").0.output;
    let (ran, _) = among_neighbours(&mut scene, &[], &format!("curl -s {address}"), "approve");
    ran.assert("served", &["connect to listed.test:80"]);
}

#[test]
fn what_cannot_be_reached_is_told_and_nothing_of_it_leaves() {
    let mut scene = Scene::new();
    let script = "curl -s telemetry.nextjs.org; curl -s a.invalid; echo $?
        node -e 'dns.resolveTxt(\"secret.test\", error => console.log(error.code))'
        python3 -c 'import socket; socket.socket(2, 2).sendto(b\"x\", (\"192.0.2.53\", 53))'";
    let (ran, heard) = among_neighbours(&mut scene, &[], script, "approve");
    ran.assert("6 EREFUSED", &[]);
    assert_eq!(heard, [""; 0]);
    for told in [
        "connect to telemetry.nextjs.org:80",
        "other records of secret.test",
        "datagram to 192.0.2.53:53",
    ] {
        assert_contains(&ran.stderr, told);
    }
    let (ran, _) = among_neighbours(&mut scene, &[], "curl -s absent.test", "approve");
    ran.assert("", &["connect to absent.test:80"]);
    assert_contains(ran.stderr, "check the name and the network");
}

#[test]
fn the_persons_proxy_is_used_as_curl_uses_it_once_the_host_is_granted() {
    let mut scene = Scene::new();
    let squid = "http://ada:p%40ss@192.0.2.9:3128";
    let through = "proxy GET http://files.test/a?b YWRhOnBAc3M=";
    for (variables, arguments, server, expected) in [
        (&[("http_proxy", squid)][..], "files.test/a?b", "files.test:80", &[through][..]),
        (&[("ALL_PROXY", squid)], "files.test/a?b", "files.test:80", &[through]),
        (
            &[("http_proxy", squid)],
            "-p files.test:443",
            "files.test:443",
            &["proxy CONNECT files.test:443 YWRhOnBAc3M="],
        ),
        (
            &[("http_proxy", squid), ("NO_PROXY", "FILES.Test")],
            "files.test",
            "files.test:80",
            &["look-up files.test"],
        ),
        (&[("http_proxy", squid), ("no_proxy", "192.0.2.0/24")], "192.0.2.7", "192.0.2.7:80", &[]),
        (&[("http_proxy", squid)], "localhost", "localhost:80", &[]),
        (
            &[("ALL_PROXY", "socks5h://ada:p@192.0.2.9")],
            "files.test",
            "files.test:80",
            &["socks files.test:80 ada:p"],
        ),
        (
            &[("all_proxy", "socks5://ada:p@192.0.2.9")],
            "files.test",
            "files.test:80",
            &["look-up files.test", "socks 192.0.2.7:80 ada:p"],
        ),
    ] {
        let (script, card) =
            (format!("curl -sf {arguments}; env | grep 'ad[a]:'"), format!("connect to {server}"));
        let (denied, heard) = among_neighbours(&mut scene, variables, &script, "deny");
        denied.assert("", &[&card]);
        assert_eq!(heard, [""; 0], "{variables:?}");
        let (granted, heard) = among_neighbours(&mut scene, variables, &script, "approve");
        granted.assert("served", &[&card]);
        assert_eq!(heard, expected, "{variables:?}");
    }
}

#[test]
fn a_second_request_on_one_connection_does_not_reach_the_proxy() {
    let mut scene = Scene::new();
    let script = r#"bash -c 'address=${http_proxy#http://}; exec 3<> /dev/tcp/${address/://}
        printf "GET http://%s/ HTTP/1.1\r\n\r\n" files.test other.test >&3; head -4 <&3' | grep served"#;
    let (ran, heard) =
        among_neighbours(&mut scene, &[("http_proxy", "192.0.2.9:3128")], script, "approve");
    ran.assert("served", &["connect to files.test:80"]);
    assert_eq!(heard, ["proxy GET http://files.test/"]);
}

#[test]
fn npm_installs_from_a_private_registry_after_one_card_and_no_package_gets_the_token() {
    let mut scene = Scene::new();
    scene.sandbox.write("package.json", "{}");
    for (words, card) in [
        (&["npm", "install", "tool"][..], "send your token to the registry npm.test:443"),
        (&["npx", "tool"], "connect to npm.test:443"),
    ] {
        let running = scene.start(&mut in_network(&scene, &["python3", REGISTRY], words, ""));
        let ran = scene.attend(running, "allow");
        assert!(ran.code == 0 && ran.held == [card], "{ran:#?}");
        assert_eq!(scene.sandbox.read("found").unwrap(), "0\nwho?", "{words:?}");
        assert!(!scene.sandbox.read("~/heard").unwrap().contains("PUT"));
        std::fs::remove_file(scene.sandbox.path("found")).unwrap();
    }
}
