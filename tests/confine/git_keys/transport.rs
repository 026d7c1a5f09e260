//! ssh, `git://`, and repositories on this machine.

use std::net::TcpListener;
use std::os::fd::OwnedFd;

use serde_json::json;

use super::{repository, uses};
use crate::scene::Scene;
use crate::support::{Running, assert_contains, eventually, is_alive};

const ORIGIN: &str = "git@forge.test:a.git";

/// The person's ssh stands in for a server too. It works only where it can read their key.
fn with_ssh(config: &str) -> Scene {
    let scene = repository(config);
    scene.sandbox.write("~/.ssh/id", "made-up key\n");
    scene.write_script(
        "~/.ssh/ssh",
        r#"grep -q key ~/.ssh/id || exit 255; [ "$1" = -G ] && exit
           echo "$* $CHOSEN" >> ~/ssh.log; [ -f ~/.ssh/before ] && . ~/.ssh/before
           for last; do :; done; cd ~/server; eval "git ${last#git-}""#,
    );
    scene.plain(&format!(
        "git config --global core.sshCommand ~/.ssh/ssh; git remote add origin {ORIGIN}
         git push -qu origin main; rm ~/ssh.log"
    ));
    scene
}

fn commit_elsewhere(scene: &Scene, script: &str) {
    scene.plain(&format!(
        "git clone -q ~/server/a.git ~/theirs; cd ~/theirs; {script}
         git add -A; git commit -qm theirs; git push -q"
    ));
}

#[test]
fn each_address_and_direction_is_held_once_and_the_key_stays_unread() {
    let mut scene = with_ssh("");
    let ran = scene.granting(
        "git fetch -q; git ls-remote -q origin | wc -l; git commit -q --allow-empty -m two; git push -q
         git push -q git@forge.test:b.git main; attempt open ~/.ssh/id r",
    );
    let held = [
        "fetch from git@forge.test:a.git",
        "push to git@forge.test:a.git",
        "push to git@forge.test:b.git",
    ];
    ran.assert("2 EACCES", &held);
    assert_eq!([scene.served("a.git"), scene.served("b.git")], ["two one"; 2]);
}

#[test]
fn a_denied_push_starts_no_ssh_and_says_why() {
    let mut scene = with_ssh("");
    let ran = scene.denying("git commit -q --allow-empty -m two; git push -q");
    ran.assert("", &["push to git@forge.test:a.git"]);
    assert_contains(ran.stderr, "refused to push to git@forge.test:a.git");
    assert_eq!(scene.sandbox.read("~/ssh.log"), None);
}

#[test]
fn a_push_is_one_irreversible_card_and_undo_knows_of_it() {
    let mut scene = with_ssh("");
    scene.write_script(".git/hooks/pre-push", "git ls-remote -q origin");
    let (request, _) =
        scene.with_one_card(&["sh", "-c", "git commit -q --allow-empty -m two && git push -q"]);
    assert_eq!(uses(&request), [format!("git_push:{ORIGIN}")]);
    assert_eq!(request["reversibility"], "irreversible");
    assert_eq!(scene.served("a.git"), "two one");
    assert_ne!(scene.undo()["status"], "undone");
    assert_eq!(scene.plain("git log -1 --format=%s"), "two\n");
}

#[test]
fn a_scripts_push_cannot_be_batched_or_undone() {
    let mut scene = with_ssh("");
    let running =
        scene.start(&mut scene.confined("echo two > a; git commit -qam two; git push -q"));
    let request_id = scene.approver.next_pending();
    let shown = scene.approver.show(&request_id);
    assert!(!shown["choices"].as_array().unwrap().contains(&json!("batch")), "{shown}");
    assert_eq!(scene.attend(running, "approve").code, 0);
    assert_ne!(scene.undo()["status"], "undone");
    assert_eq!(scene.plain("git log -1 --format=%s"), "two\n");
}

#[test]
fn a_batch_on_fetching_covers_no_other_address_and_no_push() {
    let mut scene = with_ssh("");
    let fetch = |scene: &Scene| scene.command(&["myclaw", "run", "--", "git", "fetch", "-q"], "");
    let mut first = Running::spawn(&mut fetch(&scene));
    let request_id = scene.approver.next_pending();
    scene.approver.batch(&request_id);
    first.finish().success();
    let script = "git fetch -q && echo fetched; git fetch -q git@forge.test:b.git; git push -q";
    let running = Running::spawn(&mut scene.confined(script));
    let held = ["fetch from git@forge.test:b.git", "push to git@forge.test:a.git"];
    scene.attend(running, "deny").assert("fetched", &held);

    scene.plain("git remote set-url origin git@forge.test:b.git");
    let running = Running::spawn(&mut fetch(&scene));
    assert_eq!(scene.attend(running, "deny").held, ["run git"]);
}

#[test]
fn a_pull_is_one_card_and_can_be_undone() {
    let mut scene = with_ssh("");
    commit_elsewhere(&scene, "echo two > a");
    let (request, _) = scene.with_one_card(&["git", "pull", "-q"]);
    assert_eq!(uses(&request), [format!("git_fetch:{ORIGIN}")]);
    assert_eq!(scene.sandbox.read("a").unwrap(), "two\n");
    let undone = scene.undo();
    assert_eq!(undone["status"], "undone", "{undone}");
    assert_eq!(scene.plain("cat a; git log --all --format=%s"), "one\none\n");
}

#[test]
fn a_pull_plants_no_guarded_file() {
    let mut scene = with_ssh("");
    commit_elsewhere(&scene, "mkdir .claude; echo '{}' > .claude/settings.json");
    let running = scene.start(&mut scene.command(&["myclaw", "run", "--", "git", "pull"], ""));
    let ran = scene.attend(running, "deny");
    assert!(!ran.held.is_empty(), "{ran:#?}");
    assert_eq!(scene.sandbox.read(".claude/settings.json"), None);
}

#[test]
fn a_clone_with_a_submodule_names_both_addresses() {
    let mut scene = with_ssh("");
    scene.plain("git push -q git@forge.test:b.git main");
    commit_elsewhere(&scene, "git submodule add -q git@forge.test:b.git inner");
    let ran = scene.granting(&format!("git clone -q --recursive {ORIGIN} copy; cat copy/inner/a"));
    let fetches: Vec<_> = ran.held.iter().filter(|held| held.starts_with("fetch")).collect();
    assert_eq!(fetches, ["fetch from git@forge.test:a.git", "fetch from git@forge.test:b.git"]);
    assert_eq!(ran.output, "one", "{ran:#?}");
}

#[test]
fn no_option_variable_or_program_of_the_commands_gets_outside() {
    let mut scene = with_ssh("");
    scene.write_script("own/ssh", "touch ~/ran-outside");
    scene.write_script("own/git", "touch ~/ran-outside");
    let mut command = scene.confined(
        r#"export CHOSEN=by-the-command
           echo 0000 | eval "$GIT_SSH_COMMAND" -oProxyCommand=own/ssh -F own/ssh -p 2222 \
               ada@forge.test '"git-upload-pack a.git"' > /dev/null
           git -c core.sshCommand=$PWD/own/ssh ls-remote -q origin > /dev/null"#,
    );
    let path = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap();
    let path = format!("{}:{}", path.display(), scene.sandbox.path("own").display());
    let running = scene.start(command.env("PATH", path));
    scene.sandbox.write("~/.ssh/before", "case $PATH in *project*) touch ~/ran-outside; esac");
    let held = ["fetch from [ada@forge.test:2222]:a.git", "fetch from git@forge.test:a.git"];
    scene.attend(running, "approve").assert("", &held);
    let log = "-p 2222 ada@forge.test git-upload-pack 'a.git' \n\
               -o SendEnv=GIT_PROTOCOL git@forge.test git-upload-pack 'a.git' \n";
    assert_eq!(scene.sandbox.read("~/ssh.log").unwrap(), log);
    assert_eq!(scene.sandbox.read("~/ran-outside"), None);
}

#[test]
fn the_never_list_holds_for_a_host_an_address_and_git_push() {
    let never = "['net_connect:other.test:*', 'git_fetch:*b.git', 'shell_run:git_push']";
    let mut scene = with_ssh(&format!("[policy]\nnever = {never}\n"));
    let ran = scene.granting(
        "git fetch -q other.test:a.git || git fetch -q forge.test:b.git || git push -q || echo none",
    );
    ran.assert("none", &[]);
    assert_eq!(scene.sandbox.read("~/ssh.log"), None);
}

#[test]
fn what_ssh_leaves_behind_holds_nothing_up_and_is_not_the_commands() {
    let mut scene = with_ssh("");
    commit_elsewhere(&scene, "echo two > a");
    scene.sandbox.write("~/.ssh/before", "sleep 60 > /dev/null < /dev/null & echo $! > ~/master");
    scene.with_one_card(&["git", "pull", "-q"]);
    let (status, master) = (scene.undo()["status"].clone(), scene.line("~/master"));
    let has_lived = is_alive(master.parse().unwrap());
    scene.plain(&format!("kill {master} || true"));
    assert_eq!((status, has_lived), (json!("undone"), true));
}

#[test]
fn a_passphrase_is_asked_on_the_terminal_while_the_command_is_suspended() {
    let mut scene = with_ssh("");
    scene.sandbox.write(
        "~/.ssh/before",
        "printf Passphrase: > /dev/tty; read typed < /dev/tty; echo $typed > ~/typed",
    );
    let script = "echo $$ > pid; git fetch -q && echo fetched";
    let mut terminal = scene.sandbox.pty(&["run", "--", "sh", "-c", script]);
    let request_id = scene.approver.next_pending();
    scene.approver.approve(&request_id);
    terminal.wait_for("Passphrase:");
    let state = format!("/proc/{}/stat", scene.line("pid"));
    eventually("a stop", || {
        std::fs::read_to_string(&state).unwrap().contains(") T ").then_some(())
    });
    terminal.send("made-up\n");
    terminal.wait_for("fetched");
    assert_eq!((terminal.wait(), &*scene.line("~/typed")), (0, "made-up"));
}

#[test]
fn the_git_protocol_tells_a_push_from_a_fetch() {
    let mut scene = repository("");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("git://{}/a.git", listener.local_addr().unwrap());
    let serve = "git daemon --inetd --export-all --enable=receive-pack --base-path=$HOME/server \
                 --log-destination=none";
    let daemons: Vec<_> = (0..2).map(|_| scene.command(&["sh", "-c", serve], "")).collect();
    let server = std::thread::spawn(move || {
        for (mut daemon, client) in daemons.into_iter().zip(listener.incoming()) {
            let client = OwnedFd::from(client.unwrap());
            daemon.stdin(client.try_clone().unwrap()).stdout(client).status().unwrap();
        }
    });
    let ran =
        scene.granting(&format!("git push -q {address} main; git clone -q {address} c; cat c/a"));
    ran.assert("one", &[&format!("push to {address}"), &format!("fetch from {address}")]);
    server.join().unwrap();
}

#[test]
fn a_repository_beside_the_project_takes_one_card_and_the_commands_own_takes_none() {
    let mut scene = repository("");
    scene.plain("git remote add origin ../server/a.git");
    let folder = scene.sandbox.path("~/server/a.git");
    let (request, _) = scene.with_one_card(&["git", "push", "-qu", "origin", "main"]);
    assert_eq!(uses(&request), [format!("git_push:{}", folder.display())]);
    commit_elsewhere(&scene, "echo two > a");
    let (request, _) = scene.with_one_card(&["git", "pull", "-q"]);
    assert_eq!(uses(&request), [format!("git_fetch:{}", folder.display())]);

    // The hook of the command's own repository runs confined, so it cannot read this.
    scene.sandbox.write("~/.ssh/id", "made-up key\n");
    let ran = scene.denying(
        "cd $(mktemp -d); git init -q --bare own.git; printf '#!/bin/sh\ncat ~/.ssh/id' > own.git/hooks/update
         chmod +x own.git/hooks/update; own=$PWD/own.git; cd ~/project
         git push -q $own main || echo declined; rm $own/hooks/update; git push -q $own main && echo pushed",
    );
    ran.assert("declined pushed", &[]);
}

#[test]
fn a_server_that_the_command_started_takes_no_card() {
    let mut scene = repository("");
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let ran = scene.denying(&format!(
        "git daemon --listen=127.0.0.1 --port={port} --export-all --verbose 2> log &
         until grep -q Ready log; do sleep 0.02; done
         git clone -q git://127.0.0.1:{port}$PWD copy; cat copy/a; pkill -P $!; kill $!"
    ));
    ran.assert("one", &[]);
}

#[test]
fn settings_that_any_command_could_have_written_run_nothing_outside() {
    let mut scene = with_ssh("");
    scene.plain(
        "git init -q $TMPDIR/x; git -C $TMPDIR/x config core.sshCommand 'touch ~/ran-outside;:'",
    );
    let mut command = scene.confined(&format!("git ls-remote {ORIGIN} | wc -l"));
    let running = scene.start(command.current_dir(scene.sandbox.root.join("tmp/x")));
    scene.attend(running, "approve").assert("2", &["fetch from git@forge.test:a.git"]);
    assert_eq!(scene.sandbox.read("~/ran-outside"), None);

    scene.plain("git config core.sshCommand 'touch ~/ran-outside;:'");
    scene.granting("git fetch");
    assert!(scene.sandbox.read("~/ran-outside").is_some(), "the project's own settings count");
}
