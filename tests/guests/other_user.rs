//! A guest under another uid, set up as `docs/guests.md` says. The uid has no account.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use crate::Site;
use crate::gateways::Visitor;
use crate::support::{assert_contains, request, run};

const GUEST: u32 = 61_001;
const STRANGER: u32 = 61_002;

fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn as_user(uid: u32) -> Vec<String> {
    let ids = [format!("--reuid={uid}"), format!("--regid={uid}")];
    ["setpriv".to_owned(), "--clear-groups".to_owned()].into_iter().chain(ids).collect()
}

fn second_user(site: &Site) -> Visitor<'_> {
    let mut visitor = Visitor::new(site);
    set_mode(&site.owner.root, 0o755);
    let door = site.socket("box").with_file_name("");
    chown(&door, None, Some(GUEST)).unwrap();
    set_mode(&door, 0o750);
    for folder in [visitor.home.join("work"), visitor.home.clone()] {
        chown(folder, Some(GUEST), Some(GUEST)).unwrap();
    }
    // The build folder may be closed to other users.
    let installed = site.owner.root.join("myclaw");
    fs::copy(std::mem::replace(&mut visitor.myclaw, installed.clone()), &installed).unwrap();
    set_mode(installed, 0o755);
    Visitor { wrapper: as_user(GUEST), ..visitor }
}

#[test]
#[ignore = "needs root: tests/root/run"]
fn a_second_user_asks_through_every_gateway() {
    let site = Site::new();
    let visitor = second_user(&site);
    let _daemon = site.owner.daemon();
    assert_eq!(run(visitor.program("id").arg("-u")).success().trim(), GUEST.to_string());
    visitor.use_every_gateway();
    visitor.is_stopped_by_the_owners_undo();
    site.owner.run_ledger(&["verify"]).success();
}

/// What a container is to myclaw: other pids, and the socket's folder mounted read-only.
#[test]
#[ignore = "needs root: tests/root/run"]
fn a_guest_in_namespaces_of_its_own_asks_through_every_gateway() {
    let site = Site::new();
    let visitor = second_user(&site);
    let inside = site.owner.root.join("inside");
    fs::create_dir(&inside).unwrap();
    let door = site.socket("box").with_file_name("");
    let script = r#"mount --bind -o ro "$1" "$2" && shift 2 && "$@""#;
    let unshare = ["unshare", "--mount", "--pid", "--net", "--mount-proc", "--kill-child"];
    let mount = ["sh", "-c", script, "sh", door.to_str().unwrap(), inside.to_str().unwrap()];
    let wrapper = unshare.into_iter().chain(mount).map(Into::into).chain(as_user(GUEST)).collect();
    let visitor = Visitor { wrapper, socket: inside.join("agent.sock"), ..visitor };
    let _daemon = site.owner.daemon();
    visitor.use_every_gateway();
    visitor.is_stopped_by_the_owners_undo();
}

#[test]
#[ignore = "needs root: tests/root/run"]
fn a_second_user_reaches_nothing_else_of_the_owners() {
    let site = Site::new();
    let visitor = second_user(&site);
    let (owner, state) = (&site.owner, &site.owner.state);
    set_mode(state, 0o755);
    let _daemon = owner.daemon();
    let mut guest = site.guest("box");
    let asked = guest.ask(request("deploy:staging"));

    let entries = walkdir::WalkDir::new(state).into_iter().map(Result::unwrap);
    let files: Vec<_> = entries.filter(|entry| entry.file_type().is_file()).collect();
    assert!(files.iter().any(|file| file.file_name() == "ledger.mirror"));
    for file in files {
        assert_contains(
            run(visitor.program("cat").arg(file.path())).failure(),
            "Permission denied",
        );
    }
    let door = site.socket("box");
    assert_contains(run(visitor.program("rm").arg("-f").arg(&door)).failure(), "Permission denied");

    let ask = ["request", "--tool=t", "--class=a:b", "--summary=s"];
    let try_the_owners_sockets = |refusal| {
        for args in [&["approvals", "list"][..], &["autonomy", "read-only"], &["daemon", "stop"]] {
            assert_contains(run(visitor.myclaw(args).env("MYCLAW_HOME", state)).failure(), refusal);
        }
        let asked = run(visitor.myclaw(&ask).env("MYCLAW_SOCKET", state.join("agent.sock")));
        assert_contains(asked.failure(), refusal);
    };
    try_the_owners_sockets("Permission denied");
    // The daemon goes by who the peer is, even if the owner opens the files up by mistake.
    for name in ["", "agent.sock", "approver.sock"] {
        set_mode(state.join(name), 0o777);
    }
    try_the_owners_sockets("this socket is its owner's");

    let stranger = Visitor { wrapper: as_user(STRANGER), ..visitor };
    assert_contains(run(&mut stranger.myclaw(&ask)).failure(), "Permission denied");
    assert_eq!(owner.approver().pending_ids(), [asked.id]);
}
