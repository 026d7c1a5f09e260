//! Real TLS, company certificates and proxies, all on the loopback interface.

use std::fs;

use crate::fake::proxy::{LOGIN, Proxy};
use crate::fake::tls::Authority;
use crate::fake::{Fake, SECRET, token};
use crate::support::{Daemon, NO_PAUSE, Sandbox, assert_contains, binary};
use crate::world::{ADA, World};

/// A Bot API at `https://localhost`, whose certificate's issuer is in `~/company.pem`.
struct Company {
    sandbox: Sandbox,
    fake: Fake,
    proxy: Proxy,
}

impl Company {
    fn new() -> Self {
        Self::with_certificate("localhost", 2999)
    }

    fn with_certificate(host: &str, last_year: i32) -> Self {
        let (sandbox, authority) = (Sandbox::new(), Authority::new("Company"));
        sandbox.write("~/company.pem", authority.pem());
        let fake = Fake::serving(Some(authority.server(host, last_year)));
        let proxy = Proxy::to(fake.url.rsplit(':').next().unwrap().parse().unwrap());
        Self { sandbox, fake, proxy }
    }

    fn configure(&self, keys: &str) {
        configure(&self.sandbox, &self.fake, keys);
    }

    fn proxy_url(&self, scheme: &str) -> String {
        format!("{scheme}://{LOGIN}@{}", self.proxy.address)
    }

    /// Has a client with this environment start the daemon.
    fn start_from_client(self, variables: &[(&str, &str)]) -> (World, Proxy) {
        let mut client = self.sandbox.myclaw(&["telegram", "list"]);
        crate::support::run(client.envs(variables.iter().copied())).success();
        self.into_world(None)
    }

    /// Starts the daemon as a service manager does: in the foreground, with these variables.
    fn start_as_service(self, variables: &[(&str, &str)]) -> (World, Proxy) {
        let mut service = self.sandbox.program(binary("myclaw"));
        let daemon = Daemon::start(service.arg("daemon").envs(variables.iter().copied()));
        self.into_world(Some(daemon))
    }

    fn into_world(self, daemon: Option<Daemon>) -> (World, Proxy) {
        let Self { sandbox, fake, proxy } = self;
        let world = World { agent: sandbox.agent(), daemon, sandbox, fake };
        world.write_token(&token());
        (world, proxy)
    }
}

const CA_FILE: &str = "ca_file = \"~/company.pem\"";

fn configure(sandbox: &Sandbox, fake: &Fake, keys: &str) {
    sandbox.config(&format!("{NO_PAUSE}[telegram]\napi_url = {:?}\n{keys}", fake.url));
}

#[track_caller]
fn assert_approves(world: &mut World) {
    world.pair(ADA);
    let asked = world.ask(serde_json::json!({}));
    world.fake.press(ADA, &world.armed(ADA, &asked), "Approve");
    assert_eq!(world.agent.verdict(&asked)["granted"], true);
}

#[track_caller]
fn assert_tunnelled(world: &World, proxy: &Proxy) {
    let tunnels = proxy.tunnels.lock().unwrap();
    let target = world.fake.url.strip_prefix("https://").unwrap();
    assert!(!tunnels.is_empty() && tunnels.iter().all(|tunnel| tunnel == target), "{tunnels:?}");
}

/// Asserts that `pair` and `status` both give `cause`, and that the Bot API was never called.
#[track_caller]
fn assert_refused(world: &World, cause: &str) {
    let stderr = world.sandbox.run(&["telegram", "pair"]).failure();
    assert_contains(&stderr, cause);
    let status = world.status(|status| status["detail"].as_str().unwrap().contains(cause));
    assert_eq!(status["reachable"], false);
    for secret in [SECRET, "real-password", "wrong-password"] {
        assert!(!format!("{stderr}{status}").contains(secret), "{stderr}{status}");
    }
    assert_eq!(world.fake.calls("getMe"), 0);
}

#[test]
fn a_certificate_counts_if_the_systems_roots_hold_its_issuer() {
    let company = Company::new();
    company.configure("");
    // This is how the system's roots are looked up elsewhere than in /etc, which no test changes.
    let roots = company.sandbox.path("~/company.pem");
    assert_approves(&mut company.start_as_service(&[("SSL_CERT_FILE", roots.to_str().unwrap())]).0);
}

#[test]
fn an_unknown_issuer_is_named_and_counts_once_it_is_configured_however_its_file_was_saved() {
    let company = Company::new();
    company.configure("");
    let (mut world, _) = company.start_from_client(&[]);
    assert_refused(&world, "`ca_file` under [telegram]");

    let (path, other) = (world.sandbox.path("~/company.pem"), Authority::new("Other").pem());
    let bundle = format!("\u{feff}{}\n# another\n{other}", fs::read_to_string(&path).unwrap());
    fs::write(path, bundle.replace('\n', "\r\n")).unwrap();
    configure(&world.sandbox, &world.fake, CA_FILE);
    assert_approves(&mut world);
}

#[test]
fn a_certificate_that_has_expired_or_is_for_another_host_is_refused() {
    for (host, last_year, cause) in [
        ("localhost", 2001, "certificate expired"),
        ("other.example", 2999, "certificate not valid for name"),
    ] {
        let company = Company::with_certificate(host, last_year);
        company.configure(CA_FILE);
        assert_refused(&company.start_from_client(&[]).0, cause);
    }
}

#[test]
fn a_ca_file_that_is_missing_or_holds_no_certificate_is_named() {
    let company = Company::new();
    company.configure("ca_file = \"~/missing.pem\"");
    let (world, _) = company.start_from_client(&[]);
    assert_refused(&world, "telegram.ca_file (~/missing.pem): No such file");
    world.sandbox.write("~/missing.pem", [0x30, 0x82, 0xff]);
    assert_refused(&world, "save the certificate as PEM");
}

#[test]
fn a_daemon_that_a_client_started_goes_through_the_configured_proxy() {
    for scheme in ["http", "socks5h"] {
        let company = Company::new();
        company.configure(&format!("{CA_FILE}\nproxy = {:?}", company.proxy_url(scheme)));
        let (mut world, proxy) = company.start_from_client(&[]);
        assert_approves(&mut world);
        assert_tunnelled(&world, &proxy);
    }
}

#[test]
fn a_service_goes_through_the_proxy_that_its_environment_names_unless_the_host_is_exempt() {
    for (variable, scheme, exempt) in [
        ("HTTPS_PROXY", "http", ""),
        ("all_proxy", "socks5h", ""),
        ("https_proxy", "http", "localhost"),
    ] {
        let company = Company::new();
        company.configure(CA_FILE);
        let url = company.proxy_url(scheme);
        let (world, proxy) = company.start_as_service(&[(variable, &url), ("NO_PROXY", exempt)]);
        world.state("connected");
        match exempt {
            "" => assert_tunnelled(&world, &proxy),
            _ => assert!(proxy.tunnels.lock().unwrap().is_empty()),
        }
    }
}

#[test]
fn the_client_that_starts_the_daemon_chooses_neither_its_proxy_nor_its_roots() {
    let company = Company::new();
    company.configure("");
    let (url, roots) = (company.proxy_url("http"), company.sandbox.path("~/company.pem"));
    let variables = [("HTTPS_PROXY", url.as_str()), ("SSL_CERT_FILE", roots.to_str().unwrap())];
    let (world, proxy) = company.start_from_client(&variables);
    assert_refused(&world, "does not trust");
    assert!(proxy.tunnels.lock().unwrap().is_empty());
}

#[test]
fn a_proxy_that_refuses_is_named_without_its_password_and_is_not_bypassed() {
    for scheme in ["http", "socks5h"] {
        let company = Company::new();
        let address = company.proxy.address.clone();
        company
            .configure(&format!("{CA_FILE}\nproxy = \"{scheme}://ada:wrong-password@{address}\""));
        let (world, _) = company.start_from_client(&[]);
        assert_refused(&world, &format!("Check the proxy {scheme}://{address}"));
    }
}

#[test]
fn a_connection_that_breaks_with_no_proxy_says_how_to_set_one() {
    let world = World::bare("");
    world.fake.plan("*", 0, usize::MAX, crate::fake::Fault::HangUp);
    world.write_token(&token());
    assert_contains(world.sandbox.run(&["telegram", "pair"]).failure(), "`proxy` under [telegram]");
}
