//! What is saved for undo wherever it lies, what is left out, and what is recorded as unseen.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::scene::{Scene, picture};
use crate::support::{Running, assert_contains, eventually, is_alive};

const GIT: &str = "export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@example.com \
    GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@example.com;";

impl Scene {
    /// The temporary folder of its commands.
    pub fn tmp(&self) -> PathBuf {
        self.sandbox.root.join("tmp")
    }

    /// Runs `myclaw run` with these words, approves it, denies all that is held, and gives its card.
    pub fn carry_out(&mut self, words: &[&str], script: &str) -> String {
        let words = [&["myclaw", "run"], words].concat();
        let running = Running::spawn(&mut self.command(&words, script));
        let request_id = self.approver.next_pending();
        let shown = self.approver.call("show", serde_json::json!({ "request_id": request_id }));
        self.approver.approve(&request_id);
        let ran = self.attend(running, "deny");
        assert!(ran.code == 0 && ran.held.is_empty(), "{words:?} {script}: {ran:#?}");
        shown.unwrap()["card"].to_string()
    }

    /// Runs a script that the policy cannot read, confined or not.
    fn script(&mut self, is_confined: bool, script: &str) {
        let words = ["--unconfined", "--", "attempt", "script"];
        self.carry_out(&words[usize::from(is_confined)..], script);
    }

    /// Runs such a script confined, and grants all that is held.
    fn granted(&mut self, script: &str) {
        let ran = self.granting(script);
        assert!(ran.code == 0, "{script}: {ran:#?}");
    }

    /// Undoes a trace, by default the latest, with a yes. It gives the status and the message.
    pub fn undo_with_yes(&self, trace: &[&str]) -> (String, String) {
        let said = self.sandbox.run(&[&["undo", "--yes", "--json"], trace].concat());
        let result: Value = serde_json::from_str(&said.stdout).expect(&said.stderr);
        ["status", "message"].map(|key| result[key].as_str().unwrap().to_owned()).into()
    }

    /// Checks that `act` changes the home or the temporary folder, and that undo brings both back.
    #[track_caller]
    fn assert_comes_back(&mut self, act: impl FnOnce(&mut Self)) {
        let both = |scene: &Self| [picture(&scene.sandbox.home), picture(&scene.tmp())];
        let before = both(self);
        act(self);
        assert!(both(self) != before, "nothing changed");
        let (status, message) = self.undo_with_yes(&[]);
        assert_eq!((status.as_str(), both(self)), ("undone", before), "{message}");
    }

    #[track_caller]
    fn assert_partial(&self, trace: &[&str], cause: &str) {
        let (status, message) = self.undo_with_yes(trace);
        assert_eq!(status, "partial", "{message}");
        assert_contains(message.lines().next().unwrap(), cause);
    }

    /// Waits until new files get a later time than all that exist.
    fn let_the_clock_tick(&self) {
        let stamp = || {
            let path = self.sandbox.root.join("tick");
            fs::write(&path, "x").and_then(|()| path.metadata()?.modified()).unwrap()
        };
        let first = stamp();
        eventually("the clock to tick", || (stamp() > first).then_some(()));
    }
}

#[test]
fn a_target_in_scratch_space_comes_back_as_its_card_said() {
    let mut scene = Scene::new();
    scene.plain(
        "mkdir -p ~/.cache/models ~/.cache/pip/wheels $SHARED/d; touch ~/.cache/models/CACHEDIR.TAG
         echo old | tee ~/.cache/models/weights ~/.cache/pip/wheels/a $SHARED/d/x",
    );
    let (folder, home) = (scene.tmp().join("d"), scene.sandbox.home.clone());
    for (line, promise) in [
        (format!("rm -r {}/.cache/models", home.display()), "undo would restore models"),
        (format!("rm -r {}/.cache/pip/wheels", home.display()), "undo would restore wheels"),
        (format!("echo new > {}/x", folder.display()), "undo would restore x"),
    ] {
        scene.assert_comes_back(|scene| {
            assert_contains(scene.carry_out(&["--", "sh", "-c", &line], ""), promise);
        });
    }
    let protected = ["--protect", folder.to_str().unwrap(), "--", "attempt", "script"];
    scene.assert_comes_back(|scene| {
        drop(scene.carry_out(&protected, "cd $SHARED/d; rm x; mkdir y"))
    });
}

#[test]
fn a_move_into_or_out_of_scratch_space_goes_back() {
    let mut scene = Scene::new();
    scene.plain(
        "mkdir -p $SHARED/d/e ~/.cache/pip/d src
         echo only | tee $SHARED/report.pdf $SHARED/d/e/f ~/.cache/pip/a ~/.cache/pip/d/b src/c",
    );
    scene.let_the_clock_tick();
    let report = scene.tmp().join("report.pdf");
    scene.assert_comes_back(|scene| {
        drop(scene.carry_out(&["--", "mv", report.to_str().unwrap(), "."], ""))
    });
    for script in [
        "mv $SHARED/report.pdf $SHARED/d .; echo more >> report.pdf",
        "cp $SHARED/report.pdf . && rm $SHARED/report.pdf",
        "mv ~/.cache/pip/a ~/.cache/pip/d .",
        "mv src ~/.cache/pip/",
        "mv src/c $SHARED/report.pdf",
        "echo new > ~/.cache/pip/draft; mv ~/.cache/pip/draft src/c",
        "cp ~/.cache/pip/a copied; mv src/c $TMPDIR/c; echo more >> $TMPDIR/c",
    ] {
        scene.let_the_clock_tick();
        scene.assert_comes_back(|scene| scene.granted(script));
    }
}

#[test]
fn a_held_change_comes_back_even_among_build_output() {
    let mut scene = Scene::new();
    scene.plain("mkdir -p ~/other/target; echo old | tee ~/other/pom.xml ~/other/target/app.jar");
    scene.assert_comes_back(|scene| {
        let ran = scene.granting("echo new > ~/other/target/app.jar");
        ran.assert("", &["write ~/other/target/app.jar"]);
    });
}

#[test]
fn a_folder_that_is_only_named_like_output_comes_back() {
    let mut scene = Scene::new();
    scene.plain(
        "mkdir -p target .next old/.gradle; echo mine | tee target/list.csv .next/a old/.gradle/a",
    );
    scene.assert_comes_back(|scene| {
        scene.script(true, "touch Cargo.toml package.json; rm -r target .next old")
    });
    scene.let_the_clock_tick();
    scene.plain("touch pom.xml; mkdir target/classes");
    scene.assert_comes_back(|scene| scene.script(true, "echo new > target/list.csv"));
}

#[test]
fn tracked_output_comes_back_although_the_command_first_removes_the_index() {
    let mut scene = Scene::new();
    scene.plain("git init -q; mkdir out; touch out/CACHEDIR.TAG; echo old > out/a; git add out");
    scene.assert_comes_back(|scene| scene.script(true, "rm .git/index; echo new > out/a"));
}

#[test]
fn a_commit_that_a_person_makes_while_the_command_runs_stays() {
    let mut scene = Scene::new();
    scene.plain(&format!("{GIT} git init -q; git commit -q --allow-empty -m first"));
    let script =
        format!("{GIT} git commit -q --allow-empty -m agent; echo > done; read go || true");
    let mut running = scene.start(&mut scene.confined(&script));
    scene.line("done");
    scene.plain(&format!("{GIT} git commit -q --allow-empty -m person"));
    running.finish();
    assert_eq!(scene.undo_with_yes(&[]).0, "partial");
    assert_eq!(scene.plain("git log --format=%s"), "person\nagent\nfirst\n");
}

#[test]
fn a_new_folder_goes_although_it_is_named_like_output() {
    let script = "mkdir copy; cd copy; touch Cargo.toml; mkdir target; echo x > target/list.csv";
    Scene::new().assert_comes_back(|scene| scene.script(true, script));
}

#[test]
fn a_new_environment_goes_whole_although_it_was_first_marked_as_a_cache() {
    let script = "mkdir env; cd env; touch CACHEDIR.TAG; mkdir bin; touch bin/python pyvenv.cfg";
    Scene::new().assert_comes_back(|scene| scene.script(true, script));
}

#[test]
fn output_moves_back_with_its_folder() {
    let mut scene = Scene::new();
    scene.plain("mkdir -p app/__pycache__ app/target; cd app; touch target/CACHEDIR.TAG");
    scene.plain("cd app; echo x | tee a.py __pycache__/a.pyc target/app");
    scene.assert_comes_back(|scene| scene.script(true, "mv app new"));
    scene.plain("rm -r app/target; mkdir app/target; touch app/target/CACHEDIR.TAG; truncate -s 40M app/target/large");
    scene.script(true, "mv app new");
    let (status, message) = scene.undo_with_yes(&[]);
    assert_eq!(
        (&*status, &*scene.plain("cat app/a.py; ls new")),
        ("undone", "x\ntarget\n"),
        "{message}"
    );
}

#[test]
fn what_a_package_store_had_comes_back_and_its_new_entries_stay() {
    let mut scene = Scene::new();
    scene.plain("mkdir -p ~/.m2/repository/g; echo old > ~/.m2/repository/g/a.jar");
    scene.let_the_clock_tick();
    scene.granted("rm -r ~/.m2/repository/g; touch ~/.m2/repository/new");
    assert_eq!(scene.undo_with_yes(&[]).0, "undone");
    assert_eq!(
        scene.plain("cd; find .m2 -type f | sort"),
        ".m2/repository/g/a.jar\n.m2/repository/new\n"
    );
}

#[test]
fn a_card_tells_its_paths_apart_and_says_at_once_what_is_too_large() {
    let mut scene = Scene::with("[undo]\nmax_action = \"1 MiB\"");
    scene.plain(
        "mkdir -p a b app/node_modules; touch a/i.js; truncate -s 2M dump app/node_modules/a",
    );
    for (line, said) in [
        ("mv a/i.js b/i.js", "b/i.js"),
        ("rm -f absent", "undo would restore absent if there by then"),
        ("rm -r app", "undo may have no room for node_modules"),
        ("rm dump", "no copy can be saved: the files come to more than 1.0 MiB"),
    ] {
        let card = scene.carry_out(&["--", "sh", "-c", line], "");
        assert!(card.contains(said) && !card.contains("remove i.js"), "{card}");
    }
}

#[test]
fn a_move_into_build_output_goes_back() {
    let mut scene = Scene::new();
    scene.plain("mkdir -p build src/deep; touch build/CACHEDIR.TAG; echo mine | tee a src/deep/b");
    scene.plain("echo built > build/app");
    scene.let_the_clock_tick();
    for script in
        ["mv a build/", "mv src build/", "ln a build/a", "mv build/app .; echo more >> app"]
    {
        scene.assert_comes_back(|scene| scene.script(true, script));
    }
}

#[test]
fn what_a_script_does_in_a_shared_temporary_folder_or_a_cache_comes_back() {
    let mut scene = Scene::new();
    scene.plain("mkdir -p ~/.cache/torch; echo old | tee $SHARED/notes ~/.cache/torch/model");
    scene.let_the_clock_tick();
    let script = "echo new | tee $SHARED/notes $SHARED/export.csv; rm ~/.cache/torch/model";
    scene.assert_comes_back(|scene| scene.granted(script));
}

#[test]
fn a_tracked_target_folder_comes_back_in_every_layout() {
    let commit = "mkdir target; echo kept | tee Cargo.toml target/a; git add .; git commit -qm a";
    let layouts = [
        ("", "git init -q; COMMIT; git update-index --split-index".to_owned()),
        ("nested/", "git init -q; git init -q nested; cd nested; COMMIT".to_owned()),
        ("", "git init -q ../main; cd ../main; COMMIT; git worktree add -q ../project".to_owned()),
        (
            "lib/",
            "(git init -q ../lib; cd ../lib; COMMIT); git init -q
             git -c protocol.file.allow=always submodule -q add ../lib lib"
                .to_owned(),
        ),
    ];
    for (folder, layout) in layouts {
        let mut scene = Scene::new();
        scene.plain(&format!("{GIT}{}", layout.replace("COMMIT", commit)));
        for is_confined in [true, false] {
            scene.script(is_confined, &format!("rm -r {folder}target"));
            scene.undo_with_yes(&[]);
            let found = scene.sandbox.read(format!("{folder}target/a"));
            assert_eq!(found.as_deref(), Some("kept\n"), "{layout}, confined: {is_confined}");
        }
    }
}

#[test]
fn files_that_are_older_than_their_folders_marker_come_back() {
    for marking in ["python3 -m venv --without-pip backend", "touch backend/CACHEDIR.TAG"] {
        for is_confined in [true, false] {
            let mut scene = Scene::new();
            scene.plain("mkdir -p backend/lib; echo mine | tee backend/app.py backend/lib/util.py");
            scene.let_the_clock_tick();
            scene.plain(marking);
            scene.script(is_confined, "rm -r backend");
            scene.undo_with_yes(&[]);
            assert_eq!(scene.plain("cat backend/app.py backend/lib/util.py"), "mine\nmine\n");
        }
    }
}

/// Makes a package in `node_modules` whose file is a hard link into a store, and one in a
/// virtual environment.
const INSTALL: &str = "site=.venv/lib/python3/site-packages
    mkdir -p node_modules/pad ~/.pnpm-store $site/redis/__pycache__; touch .venv/pyvenv.cfg
    echo one | tee ~/.pnpm-store/pad $site/redis/client.py package-lock.json requirements.txt
    ln ~/.pnpm-store/pad node_modules/pad/index.js; head -c 3000000 /dev/urandom > node_modules/pad/big
    find node_modules .venv -type f -exec touch -d yesterday {} +";

#[test]
fn installed_dependencies_come_back() {
    let mut scene = Scene::new();
    scene.plain(INSTALL);
    for script in [
        "rm -r node_modules",
        "cd node_modules; mv pad .pad-old; mkdir pad new; echo two > pad/index.js; rm -r .pad-old",
        "cd node_modules/pad; mv big moved; echo patched >> moved",
        "cd .venv/lib/*/site-packages; rm -r redis; mkdir -p new/__pycache__; touch new/__pycache__/a.pyc",
    ] {
        scene.assert_comes_back(|scene| scene.script(true, script));
    }
}

#[test]
fn a_granted_write_into_a_stores_file_is_taken_back_under_both_names() {
    let mut scene = Scene::new();
    scene.plain(INSTALL);
    scene.assert_comes_back(|scene| {
        let ran = scene.granting("echo patched >> node_modules/pad/index.js");
        ran.assert("", &["write ~/project/node_modules/pad/index.js"]);
    });
}

#[test]
fn a_dependency_that_is_written_through_its_store_meanwhile_is_not_called_restored() {
    let mut scene = Scene::new();
    scene.plain(INSTALL);
    let script = "rm node_modules/pad/index.js; echo > removed; read go || true";
    let mut running = scene.start(&mut scene.confined(script));
    scene.line("removed");
    scene.plain("echo two > ~/.pnpm-store/pad");
    running.finish();
    scene.assert_partial(&[], "`npm ci`");
    assert_eq!(scene.sandbox.read("node_modules/pad/index.js"), None);
}

#[test]
fn dependencies_with_no_copy_make_undo_partial_and_it_names_their_installer() {
    let mut scene = Scene::with("[undo]\nmax_total = \"4 MiB\"");
    scene.plain(INSTALL);
    scene.script(true, "rm -r node_modules package-lock.json; touch pnpm-lock.yaml");
    scene.assert_partial(&[], "`pnpm install`");
    assert_eq!(scene.plain("ls"), "package-lock.json\nrequirements.txt\n");
    scene.script(false, "echo two > .venv/lib/python3/site-packages/redis/client.py");
    let (status, message) = scene.undo_with_yes(&[]);
    assert_eq!(status, "partial");
    assert_contains(message, "`pip install -r requirements.txt`");
}

#[test]
fn a_journal_that_was_cut_off_never_means_that_nothing_changed() {
    let other_boot = "ln -sfn 00000000-0000-4000-8000-000000000000 boot";
    for loss in [":".to_owned(), format!(": > log; {other_boot}"), format!("rm log; {other_boot}")]
    {
        let mut scene = Scene::new();
        let mut running =
            scene.start(&mut scene.confined("echo $PPID $$ > pids; exec attempt pause"));
        let pids: Vec<u32> =
            scene.line("pids").split(' ').map(|pid| pid.parse().unwrap()).collect();
        scene.daemon.take().unwrap().kill();
        for pid in [running.pid()].into_iter().chain(pids.clone()) {
            let _ = kill(Pid::from_raw(pid as i32), Signal::SIGSTOP);
        }
        for pid in [running.pid()].into_iter().chain(pids.clone()) {
            let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
        }
        eventually("the end", || {
            (!running.is_running() && !pids.iter().any(|pid| is_alive(*pid))).then_some(())
        });
        scene.plain(&format!("cd $MYCLAW_HOME/undo/journals/*; {loss}"));
        scene.daemon = Some(scene.sandbox.daemon());
        scene.assert_partial(&[], "cut off");
    }
}

#[test]
fn a_change_by_an_earlier_commands_server_makes_undo_partial_and_a_mere_answer_does_not() {
    let mut scene = Scene::new();
    // It keeps its file open, so its journal gets no record of the write.
    scene.sandbox.write(
        "server.py",
        "import socket\n\
         data = open('data', 'ab', 0)\n\
         server = socket.create_server(('127.0.0.1', 0))\n\
         open('port', 'w').write(f'{server.getsockname()[1]}\\n')\n\
         for text in (b'', b'row'):\n    \
             client = server.accept()[0]; data.write(text); client.sendall(b'served'); client.close()\n\
         input()",
    );
    let mut server = scene.start(&mut scene.confined("python3 server.py || true"));
    let call = format!("attempt connect {} , read", scene.line("port"));
    scene.let_the_clock_tick();
    scene.script(true, &format!("{call}; touch mine"));
    assert_eq!(scene.undo_with_yes(&[]).0, "undone");
    scene.script(true, &call);
    scene.assert_partial(&[], "that server changed files");
    server.finish();
}

#[test]
fn a_connection_that_a_rule_allows_and_a_write_to_an_outsiders_pipe_make_undo_partial() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let rule = format!(
        "[[policy.program]]\nmatch = [\"attempt\"]\neffect = \"change\"\nallow = {{ hosts = \"{address}\" }}\nexamples.batch = [\"attempt script\"]"
    );
    let mut scene = Scene::with(&rule);
    scene.script(true, &format!("attempt connect {}", address.port()));
    scene.assert_partial(&[], &format!("connected to localhost:{}", address.port()));
    scene.plain("mkfifo $SHARED/orders");
    scene.let_the_clock_tick();
    scene.granted("echo work 1<> $SHARED/orders");
    scene.assert_partial(&[], "orders");
}

#[test]
fn a_file_that_the_command_finds_open_as_its_output_comes_back() {
    let mut scene = Scene::new();
    scene.sandbox.write("log", "earlier\n");
    scene.assert_comes_back(|scene| {
        let line = ["sh", "-c", "myclaw run -- attempt script >> log"];
        let running = scene.start(&mut scene.command(&line, "echo later"));
        scene.attend(running, "deny").assert("", &[]);
    });
}

#[test]
fn a_write_that_stays_under_another_name_of_a_removed_file_makes_undo_partial() {
    let mut scene = Scene::new();
    scene.plain("echo old > a; ln a ~/elsewhere");
    scene.granting("echo new >> a; rm a").assert("", &["write ~/project/a"]);
    scene.assert_partial(&[], "another name");
}

#[test]
fn names_that_are_not_utf_8_come_back() {
    let mut scene = Scene::new();
    let name = "$(printf 'caf\\351')";
    scene.plain(&format!(
        "mkdir {name} $SHARED/{name}; echo old | tee {name}/{name} $SHARED/{name}/a"
    ));
    let script = format!("echo new > {name}/{name}; mv {name} {name}2; mv $SHARED/{name} .");
    scene.assert_comes_back(|scene| scene.granted(&script));
    let before = picture(&scene.sandbox.project);
    scene.script(false, &format!("rm -r {name}"));
    scene.undo_with_yes(&[]);
    assert_eq!(picture(&scene.sandbox.project), before);
}

#[test]
fn an_approved_folder_with_a_name_like_pnpms_probe_is_made() {
    let mut scene = Scene::new();
    for name in ["~/_tmp_out", "~/_tmp_1_a"] {
        let path = scene.sandbox.path(name);
        scene.carry_out(&["--", "mkdir", path.to_str().unwrap()], "");
        assert!(path.is_dir());
    }
    scene.granting("mkdir ~/_tmp_other").assert("", &["write ~/_tmp_other"]);
}

#[test]
fn a_denied_guarded_file_does_not_deny_the_one_beside_it() {
    let ran = Scene::new().denying("attempt open .env wc , open Dockerfile wc , open .env wc");
    ran.assert("EACCES ok EACCES", &["write ~/project/.env", "keep the change to Dockerfile"]);
    assert!(!ran.stderr.contains("earlier"), "{}", ran.stderr);
}
