//! What a command is told of the things that it was refused.

use crate::scene::Scene;
use crate::support::{Running, assert_contains, run};

/// Steps that are refused a file, a socket, `chroot`, `setgroups` and Landlock.
fn refused() -> String {
    use nix::libc::{SYS_chroot, SYS_landlock_add_rule, SYS_setgroups};
    format!(
        "attempt open ~/out wc , open ~/out wc , socket 17 3 0 , syscall {SYS_chroot} , \
         syscall {SYS_setgroups} , syscall {SYS_landlock_add_rule} > /dev/null"
    )
}

#[test]
fn a_command_that_succeeds_hears_nothing() {
    let ran = Scene::new().denying(&format!("{}; true", refused()));
    assert!(ran.code == 0 && !ran.stderr.contains("refused"), "{ran:?}");
}

#[test]
fn a_command_that_fails_ends_with_each_refusal_once_and_its_way_out() {
    let mut scene = Scene::new();
    let ran = scene.denying(&format!("{}; echo its own last words >&2; exit 3", refused()));
    let told = ran.stderr.split_once("its own last words\n").unwrap().1;
    let told = told.replace(scene.sandbox.home.to_str().unwrap(), "~");
    let starts = [
        "refused to call landlock_add_rule. Programs seldom need that.",
        "refused to write ~/out: it is outside the project; denied",
        "Ask the person, and try no other way.",
        "refused to make a",
        "refused to call chroot: no confined command can do that",
        "refused to change its user",
        "If it is needed, the person can choose `u`",
    ];
    assert_eq!((ran.code, told.lines().count()), (3, starts.len()), "{told}");
    for (line, start) in told.lines().zip(starts) {
        assert!(line.starts_with(&format!("myclaw: {start}")), "{told}");
    }
}

#[test]
fn a_limit_that_the_kernel_reports_in_its_own_words_is_told_too() {
    let mut scene = Scene::new();
    let of_outsider = format!("attempt open /proc/{}/maps r", std::process::id());
    for (script, error, told) in [
        ("mkdir $TMPDIR/a; attempt rename $TMPDIR/a a", "EXDEV", "without copying it (EXDEV)"),
        ("attempt link /bin/sh sh", "EXDEV", "hard link in place of a copy"),
        (&of_outsider, "EACCES", "look into a process of another command"),
        ("attempt limit $PPID", "EPERM", "no confined command of this sender started it"),
    ] {
        let ran = scene.denying(script);
        ran.assert(error, &[]);
        assert_contains(ran.stderr, told);
    }
}

#[test]
fn a_debugger_is_told_why_it_cannot_attach() {
    let mut scene = Scene::new();
    let outsider = Running::spawn(&mut scene.command(&["attempt", "pause"], ""));
    let earlier = scene.denying("attempt pause > /dev/null 2>&1 & echo $!").output;
    let ran = scene.denying(&format!(
        "attempt pause & attempt trace $! , trace {earlier} , trace {}; kill $! {earlier}; false",
        outsider.pid()
    ));
    // Under Yama, a process can trace only its descendants, confined or not.
    let own = scene.plain("attempt pause & attempt trace $! || true; kill $!");
    ran.assert(&format!("{} EPERM EPERM", own.trim()), &[]);
    assert_contains(&ran.stderr, &format!("trace process {earlier}: an earlier command started"));
    assert_contains(&ran.stderr, "Start the process and its debugger in one command.");
    assert_contains(&ran.stderr, &format!("trace process {}: no confined", outsider.pid()));
}

#[test]
fn doctor_accepts_dockers_profile_and_names_the_call_that_a_stricter_one_refuses() {
    let scene = Scene::new();
    let profile = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/confine/docker_profile.py");
    for call in ["", "seccomp", "landlock_create_ruleset", "openat2", "memfd_create", "capset"] {
        let mut doctor = scene.command(&[profile, "myclaw", "doctor", "--json"], "");
        let report = run(doctor.env("ALSO_REFUSED", call)).stdout;
        let refused = format!("refuses the system call {call},");
        assert_contains(report, if call.is_empty() { "the kernel holds" } else { &refused });
    }
}
