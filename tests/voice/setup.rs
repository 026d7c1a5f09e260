//! Commands that are missing, fail, or are badly configured.

use myclaw::platform::Process;
use nix::sys::signal::Signal;

use crate::room::{CLASS, Room};
use crate::support::{Sandbox, assert_contains, eventually, is_alive, request, run};

#[test]
fn a_missing_command_is_named_with_how_to_install_it() {
    let sandbox = Sandbox::new();
    let stderr = run(sandbox.myclaw(&["voice"]).env("PATH", &sandbox.project)).failure();
    for remedy in ["`sudo apt install espeak-ng sox`", "`myclaw voice setup`"] {
        assert_contains(&stderr, remedy);
    }
}

#[test]
fn a_set_up_that_fails_names_the_next_step_and_does_not_count() {
    let sandbox = Sandbox::new();
    let voice = |args| run(sandbox.myclaw(args).env("PATH", &sandbox.project)).failure();
    assert_contains(voice(&["voice", "setup"]), "`sudo apt install python3-venv`");
    assert_contains(voice(&["voice"]), "`myclaw voice setup`");
}

#[test]
fn a_bad_setting_is_named() {
    for (keys, cause) in [
        ("speak = \"no-such-speaker -s 100\"", "no-such-speaker is missing"),
        ("speak = \"piper | aplay\"", "no shell reads this"),
        ("record = []", "the command is empty"),
        ("recognise = 7", "as a list of strings"),
        ("keyword = \"yes\"", "choose another keyword"),
        ("words = []", "single words"),
        ("words = [\"ice cream\"]", "single words"),
        ("keyword = \"\"", "made of letters"),
    ] {
        let sandbox = Sandbox::quick(&format!("[voice]\n{keys}"));
        let stderr = run(sandbox.myclaw(&["voice"]).env("PATH", &sandbox.project)).failure();
        assert_contains(stderr, cause);
    }
}

#[test]
fn a_command_that_fails_ends_it_with_the_cause_and_decides_nothing() {
    let sound = "head -c 32000 /dev/zero; yes Az | head -c 9000; exec cat /dev/zero";
    for (key, speak, record, recognise) in [
        ("speak", "echo broken >&2; false", sound, "echo proceed"),
        ("record", "true", "echo broken >&2", "echo proceed"),
        ("recognise", "true", sound, "echo proceed; echo broken >&2; false"),
    ] {
        let commands = [("speak", speak), ("record", record), ("recognise", recognise)];
        let keys = commands.map(|(key, script)| format!("{key} = [\"sh\", \"-c\", {script:?}]\n"));
        let sandbox = Sandbox::quick(&format!("[voice]\n{}", keys.concat()));
        let _daemon = sandbox.daemon();
        let mut agent = sandbox.agent();
        let asked = agent.ask(request(CLASS));
        let stderr = sandbox.run(&["voice"]).failure();
        assert_contains(&stderr, &format!("voice.{key}"));
        assert_contains(&stderr, "broken");
        assert_eq!(sandbox.approver().pending_ids(), [asked.id]);
    }
}

#[test]
fn ctrl_c_closes_the_microphone() {
    let mut room = Room::new();
    let recorder = Process::all().unwrap().find(|process| process.parent == room.voice.pid());
    room.voice.signal(Signal::SIGINT);
    assert_eq!(room.voice.finish().code, 130);
    let pid = recorder.unwrap().pid;
    eventually("the recorder to end", || (!is_alive(pid)).then_some(()));
}
