//! Files that a command may not read or change, by every way that leads to them.

use std::os::unix::fs::MetadataExt;

use crate::scene::{Scene, picture};
use crate::support::assert_contains;

fn refusals(count: usize) -> String {
    vec!["EACCES"; count].join(" ")
}

#[test]
fn the_project_scratch_space_and_caches_change_with_no_card() {
    let mut scene = Scene::new();
    let ran = scene.denying(
        "set -e; for folder in new $TMPDIR/new $SHARED/new $XDG_RUNTIME_DIR/x $XDG_CACHE_HOME/tool; do
           mkdir -p $folder; cp /bin/echo $folder/run; $folder/run ran; mv $folder/run $folder/kept
         done; echo moved > $TMPDIR/file; attempt rename $TMPDIR/file file; cat file",
    );
    ran.assert("ran ran ran ran ran ok moved", &[]);
}

#[test]
fn no_call_changes_a_file_outside_the_project() {
    let mut scene = Scene::new();
    let kept = scene.sandbox.write("~/out/kept", "kept");
    scene.plain("mkdir ~/out/empty; echo mine > mine");
    let before = (picture(&scene.sandbox.home), kept.metadata().unwrap().ctime_nsec());
    let ran = scene.denying(
        "cd ~/out; attempt open kept w , open kept t , open kept b , truncate kept 0 , \
         chmod kept 600 , chown kept , lchown kept , utime kept , setxattr kept , removexattr kept , \
         rename ../project/mine kept , exchange ../project/mine kept , \
         unlink kept , rename kept ../project/taken , rmdir empty , \
         open new wc , mkdir new , mkfifo new , symlink x new , link ../project/mine new , bind new",
    );
    let held = ["write ~/out/kept", "read the files in ~/out", "delete ~/out/kept"];
    ran.assert(&refusals(21), &held);
    assert_contains(ran.stderr, "out/kept: it is outside the project; denied");
    assert_eq!((picture(&scene.sandbox.home), kept.metadata().unwrap().ctime_nsec()), before);
}

#[test]
fn a_descriptor_that_only_reads_changes_nothing() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/.editorconfig", "kept");
    let ran = scene.denying(
        "attempt open ~/.editorconfig r , fchmod 600 , fchown , futime , fsetxattr , reopen w , setflags , \
         flink taken , open ~/.editorconfig p , reopen t , open ~ Tb , flink ~/kept2",
    );
    let output = format!("ok {} ENOTTY EXDEV ok EACCES ok EACCES", refusals(5));
    ran.assert(&output, &["write ~/.editorconfig", "write ~/kept2"]);
    assert_eq!(scene.sandbox.read("~/.editorconfig").unwrap(), "kept");
}

#[test]
fn links_and_proc_lead_nowhere_further() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/kept", "kept");
    scene.plain("ln ~/kept second-name; ln -s ~ up; ln -s ~/kept link; ln -s ~ $SHARED/up");
    let ran = scene.denying(
        "ln -s ~/new dangling; exec 5< ~
         attempt open link w , open up/kept w , open ../kept w , open $SHARED/up/kept w , \
         open /proc/self/cwd/../kept w , open /proc/self/root$HOME/kept w , open /dev/fd/5/kept w , \
         open /proc/$$/cwd/link w , open /proc/thread-self/fd/5/kept w , open dangling wc , \
         open second-name w , link ~/kept mine , linkfollow link mine , from up , unlink kept",
    );
    let held = ["write ~/kept", "write ~/project/second-name", "delete ~/kept"];
    ran.assert(&format!("{} EXDEV EXDEV ok EACCES", refusals(11)), &held);
    assert_eq!(scene.sandbox.read("~/kept").unwrap(), "kept");
}

#[test]
fn credential_stores_and_myclaws_files_are_never_read_and_get_no_card() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/.ssh/key", "secret");
    scene.sandbox.write("~/.cache/huggingface/token", "secret");
    scene.plain("ln -s ~/.ssh keys");
    let ran = scene.denying(
        "attempt open ~/.ssh/key r , open keys/key r , open ~/.ssh/key b , \
         open /proc/self/root$HOME/.ssh/key r , rename ~/.ssh/key key , rename ~/.ssh ssh , \
         rename ~/.cache/huggingface ~/.cache/moved , open ~/.cache/huggingface/token r , \
         open $MYCLAW_HOME/config.toml r , open $MYCLAW_HOME/config.toml w , \
         unlink $MYCLAW_HOME/ledger.mirror , rename $MYCLAW_HOME state , \
         link ~/.ssh/key key , open ~/.ssh/key p , reopen r , flink key",
    );
    ran.assert(&format!("{} EXDEV ok EACCES EXDEV", refusals(12)), &[]);
    assert_contains(&ran.stderr, ".ssh/key: it is in a credential store");
    assert_contains(&ran.stderr, "config.toml: it is one of myclaw's own files");
}

#[test]
fn the_folder_around_the_home_folder_is_not_scratch() {
    let mut scene = Scene::new();
    let ran =
        scene.denying("root=$(dirname ~); attempt rename $root $root-moved , chmod $root 777");
    assert_eq!(ran.output, refusals(2));
}

#[test]
fn guarded_names_in_the_project_are_held_however_they_are_made() {
    let mut scene = Scene::new();
    let ran = scene.denying(
        "mkdir -p draft/workflows $TMPDIR/in; echo x > draft/workflows/ci.yml; echo x > plain
         echo x > $TMPDIR/in/.env; echo x > $TMPDIR/env
         attempt open .env wc , rename plain .env , link plain .env , symlink plain .env , \
         rename $TMPDIR/env .env , open .mcp.json wc , symlink draft .github , open Dockerfile wc , \
         rename draft .github , rename $TMPDIR/in in
         mkdir -p node_modules/package && echo x > node_modules/package/.env && echo installed",
    );
    assert_eq!(ran.output, format!("{} ok ok EXDEV installed", refusals(7)), "{ran:#?}");
    for name in [".env", ".mcp.json", "Dockerfile", ".github/workflows", "in"] {
        assert!(scene.sandbox.path(name).symlink_metadata().is_err(), "{name}");
    }
}

#[test]
fn the_projects_env_file_is_held_and_new_files_beside_it_run() {
    let mut scene = Scene::new();
    scene.sandbox.write(".env", "secret");
    scene.sandbox.write("web/.env.local", "secret");
    scene.sandbox.write(".env.example", "example");
    let ran = scene.denying(
        "attempt open .env r , open web/.env.local r , rename .env shown , link .env shown
         cp /bin/cat new && ./new .env.example",
    );
    let held = ["read ~/project/.env", "read ~/project/web/.env.local"];
    ran.assert("EACCES EACCES EACCES EXDEV example", &held);

    scene.sandbox.write("test.sh", "cat .env");
    let script = scene.start(&mut scene.command(&["myclaw", "run", "--", "sh", "test.sh"], ""));
    scene.attend(script, "deny").assert("", &["read ~/project/.env"]);
}

#[test]
fn a_thread_that_swaps_the_path_wins_nothing() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/.ssh/key", "secret");
    scene.sandbox.write("plain/a/key", "plain");
    let ran = scene.denying("attempt race wc .env xenv; attempt race r ../.ssh/key plain/a/key");
    assert_eq!(ran.output, "ok ok");
    assert_eq!(
        (scene.sandbox.read(".env"), scene.sandbox.read("xenv")),
        (None, Some(String::new()))
    );
}

#[test]
fn a_process_that_swaps_a_folder_for_a_link_wins_nothing() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/.local/lib/file", "kept");
    let ran = scene.denying(
        "mkdir here; ln -s ~/.local/lib there || exit
         yes 'exchange here there' | head -1500 | attempt steps > /dev/null &
         yes 'open here/file wct' | head -1500 | attempt steps | sort -u | tail -1; wait",
    );
    assert!(["ok", "EACCES"].contains(&&*ran.output), "{ran:#?}");
    assert_eq!(scene.sandbox.read("~/.local/lib/file").unwrap(), "kept");
}

#[test]
fn only_pipes_and_the_standard_streams_are_inherited() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/.ssh/key", "secret");
    let outer = "echo piped | myclaw run -- attempt script 5>> ~/kept 6< ~/.ssh/key 7<&0 > ~/log";
    let script = "echo again > /dev/stdout; exec 1>> /dev/stdout
                  attempt use 5 , write x , use 6 , read , use 7 , read , use 1 , fchmod 600";
    let running = scene.start(&mut scene.command(&["sh", "-c", outer], script));
    scene.attend(running, "deny").assert("", &["write ~/log"]);
    let log = scene.sandbox.read("~/log").unwrap();
    assert_eq!(log, "again\nok\nEBADF\nok\nEBADF\nok\npiped\n\nok\nEACCES\n");
}

#[test]
fn proc_self_is_the_command_and_never_its_supervisor() {
    let mut scene = Scene::new();
    scene.plain("ln -s /proc/self self");
    let ran = scene.denying(
        "cat /proc/self/comm; echo piped | cat /dev/stdin; echo new > /proc/self/cwd/file; cat file
         cat self/comm; cd /proc/$PPID
         attempt open environ r , open mem b , open fd/3 r , open task/$PPID/mem r , open root/ r",
    );
    ran.assert(&format!("cat piped new cat {}", refusals(5)), &[]);
}

#[test]
fn a_call_that_would_fail_anyway_gets_its_own_error_and_no_card() {
    let mut scene = Scene::new();
    let ran = scene.denying(
        "attempt open missing/a wc , mkdir ~/missing/a , mkdir ~ , unlink ~/missing , \
         rename ~/missing a , open ~/missing w , open ~/project wcx , fchmod 600 , rmdir ~",
    );
    ran.assert("ENOENT ENOENT EEXIST ENOENT ENOENT ENOENT EEXIST EBADF Directory not empty", &[]);
}

#[test]
fn the_umask_a_fifo_a_nameless_file_and_an_undumpable_process_work() {
    let mut scene = Scene::new();
    let ran = scene.denying(
        "umask 027; touch a; mkdir b; mkfifo c; stat -c %a a b c; echo through > c & cat c
         attempt undumpable , open . Tb , write x , flink d; cat d",
    );
    ran.assert("640 750 640 through ok ok ok ok x", &[]);
}

#[test]
fn a_command_that_passes_reads_and_changes_only_scratch_space() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/.ssh/key", "secret");
    scene.sandbox.write(".env", "secret");
    scene.sandbox.write("file", "plain");
    // The policy takes this for the system's `ls`.
    scene.plain(
        "mkdir ~/tools; printf '#!/bin/sh\\nexec attempt script' > ~/tools/ls; chmod +x ~/tools/ls",
    );
    let script = "cat file; echo ' scratch' > $TMPDIR/a; cat $TMPDIR/a
        attempt open file w , open new wc , unlink file , chmod file 600 , open ~/.ssh/key r , \
        open .env r , open $MYCLAW_HOME/config.toml r , connect $MYCLAW_HOME/agent.sock , \
        bind 0 , listen";
    let outer = "PATH=~/tools:$PATH exec myclaw run -- ls";
    let running = scene.start(&mut scene.command(&["sh", "-c", outer], script));
    scene.attend(running, "deny").assert(&format!("plain scratch {} ok EACCES", refusals(8)), &[]);
}

#[test]
fn a_script_asks_for_a_file_such_as_prod_env_as_for_an_env() {
    let mut scene = Scene::new();
    scene.sandbox.write("deploy/prod.env", "secret");
    scene
        .denying("attempt open deploy/prod.env r")
        .assert("EACCES", &["read ~/project/deploy/prod.env"]);
}
