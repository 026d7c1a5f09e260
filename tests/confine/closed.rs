//! What is on no list is held: reading, the shared temporary folders, caches and stores.

use crate::scene::{Scene, picture};
use crate::support::assert_contains;

#[test]
fn a_file_in_a_place_that_no_list_names_gets_one_card_for_its_folder() {
    let mut scene = Scene::new();
    let files = "~/.config/stripe/a ~/.config/stripe/deep/b ~/code/infra/prod/hosts \
                 ~/code/infra/README ~/snap/browser/profile/logins ~/.claude/projects/-other/a.jsonl";
    for file in files.split_whitespace().chain(["~/code/infra/.git/HEAD", "~/notes.txt"]) {
        scene.sandbox.write(file, "private\n");
    }
    let held = [
        "read the files in ~/.config/stripe",
        "read the files in ~/code/infra",
        "read the files in ~/snap/browser",
        "read the files in ~/.claude/projects/-other",
        "read ~/notes.txt",
    ];
    scene.denying(&format!("cat {files} ~/notes.txt")).assert("", &held);
    scene.granting(&format!("cat {files} ~/notes.txt | wc -l")).assert("7", &held);
}

#[test]
fn leave_for_a_folder_is_no_leave_for_the_secrets_in_it() {
    let mut scene = Scene::new();
    for file in
        ["~/lib/a", "~/lib/.env", "~/.cache/huggingface/notes", "~/.cache/huggingface/token"]
    {
        scene.sandbox.write(file, format!("{}\n", file.rsplit('/').next().unwrap()));
    }
    let script = "cat ~/lib/a ~/.cache/huggingface/notes; attempt script";
    let inner = "cat ~/lib/.env ~/.cache/huggingface/token";
    let running =
        scene.start(&mut scene.command(&["myclaw", "run", "--", "sh", "-c", script], inner));
    scene.attend(running, "deny").assert("a notes", &["read ~/lib/.env"]);
}

#[test]
fn a_toolchain_in_the_home_folder_is_open_and_the_token_in_its_settings_is_not() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/kits/lang-1.2/lib/std.txt", "library\n");
    scene.sandbox.write("~/kits/lang-1.2/bin/lang", "");
    scene.sandbox.write("~/kits/other/notes", "private\n");
    scene.sandbox.write("~/.npmrc", "fund=false\n//registry.test/:_authToken=made-up-9f8e7d6c\n");
    let outer = "PATH=~/kits/lang-1.2/bin:$PATH exec myclaw run -- attempt script";
    let script = "cat ~/kits/lang-1.2/lib/std.txt ~/.npmrc ~/kits/other/notes";
    let running = scene.start(&mut scene.command(&["sh", "-c", outer], script));
    let ran = scene.attend(running, "deny");
    ran.assert("library fund=false", &["read the files in ~/kits/other"]);
}

#[test]
fn a_folder_on_path_opens_only_what_looks_installed_and_none_of_its_tokens() {
    let mut scene = Scene::new();
    for (file, text) in [
        ("~/work/lib/common.sh", "shared"),
        ("~/work/tax/2025", "private"),
        ("~/kit/VERSION", "1"),
        ("~/kit/lib/a", ""),
        ("~/kit/src/std", "library"),
        ("~/kit/etc/npmrc", "fund=false\n//r.test/:_authToken=weak"),
        ("~/work/bin/tool", ""),
        ("~/kit/bin/tool", ""),
    ] {
        scene.sandbox.write(file, format!("{text}\n"));
    }
    let outer = "PATH=~/work/bin:~/kit/bin:$PATH exec myclaw run -- attempt script";
    let script = "cat ~/work/lib/common.sh ~/work/tax/2025 ~/kit/src/std ~/kit/etc/npmrc";
    let running = scene.start(&mut scene.command(&["sh", "-c", outer], script));
    let ran = scene.attend(running, "deny");
    ran.assert("shared library fund=false", &["read the files in ~/work/tax"]);
}

#[test]
fn a_file_that_is_linked_into_a_guarded_folder_is_guarded_where_it_lies() {
    let mut scene = Scene::new();
    scene.plain(
        "mkdir -p ~/.ssh ~/.config/systemd/user; echo private > key; echo unit > unit
                 ln -s $PWD/key ~/.ssh/work; ln -s $PWD/unit ~/.config/systemd/user/a.service",
    );
    let ran = scene.denying("cat key; echo planted >> unit; cat unit");
    assert_eq!((ran.output.as_str(), ran.held.len()), ("unit", 1));
}

#[test]
fn what_others_keep_in_temporary_folders_caches_and_stores_is_not_lost_or_changed() {
    let mut scene = Scene::new();
    let others = "$SHARED/theirs/a $SHARED/b ~/.cache/pre-commit/repo/hook.py ~/.npm/_npx/1/index.js \
                  ~/.m2/repository/g/a.jar ~/.cargo/registry/src/index/itoa-1.0.0/lib.rs \
                  ~/.cache/uv/archive-v0/x/a.py ~/.cache/p10k-instant-prompt.zsh";
    let indexes = "~/.npm/_cacache/index-v5/a/b ~/.m2/repository/g/maven-metadata-local.xml";
    let all = format!("{others} {indexes}");
    scene.plain(&format!("for f in {all}; do mkdir -p $(dirname $f); echo kept > $f; done"));
    let both = |scene: &Scene| [picture(&scene.sandbox.home), picture(&scene.tmp())];
    let before = both(&scene);
    let ran = scene.denying(&format!(
        "for f in {others}; do echo planted >> $f; truncate -s 0 $f; mv $f $f.old; done
         echo planted > ~/.cargo/registry/src/index/itoa-1.0.0/build.rs
         echo planted > $SHARED/theirs/new; rm -rf $SHARED/theirs $SHARED/b ~/.cache ~/.m2 ~/.npm"
    ));
    assert!(!ran.held.is_empty());
    assert_eq!(both(&scene), before);
}

#[test]
fn a_store_takes_new_entries_and_a_sender_keeps_what_it_made_in_a_shared_temporary_folder() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/.cargo/registry/src/index/itoa-1.0.0/lib.rs", "warm\n");
    let first = "cd ~/.cargo/registry/src/index; cat itoa-1.0.0/lib.rs; mkdir new-1.0.0
                 echo added > new-1.0.0/lib.rs; mkdir $SHARED/mine; echo one > $SHARED/mine/a";
    scene.denying(first).assert("warm", &[]);
    let second = "echo two >> $SHARED/mine/a; cat $SHARED/mine/a; rm -r $SHARED/mine
                  cd ~/.cargo/registry/src/index/new-1.0.0; cat lib.rs; echo changed > lib.rs";
    let held = ["write ~/.cargo/registry/src/index/new-1.0.0/lib.rs"];
    scene.denying(second).assert("one two added", &held);
    // Another program's folder of the same name is not the sender's.
    scene.plain("mkdir $SHARED/mine; echo theirs > $SHARED/mine/a");
    assert_eq!(scene.denying("cat $SHARED/mine/a").output, "");
}

#[test]
fn a_link_to_what_is_not_open_is_held_and_one_to_secrets_is_refused() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/.ssh/key", "secret");
    scene.sandbox.write("~/docs/a", "private");
    let ran = scene.denying(
        "attempt symlink /usr/bin/env e , symlink e f , \
         symlink ~/docs/a a , symlink ~/.ssh/key b , symlink ~ c , symlink /proc/self d",
    );
    ran.assert("ok ok EACCES EACCES EACCES EACCES", &["read the files in ~/docs"]);
    assert_contains(ran.stderr, "which a link would open to the host's file tools");
}

#[test]
fn a_rename_that_fails_gains_nothing() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/code/a", "kept");
    let ran = scene.granting("mkdir d; attempt rename d ~/code > /dev/null; echo new > ~/code/a");
    assert_eq!(ran.held.last().unwrap(), "write ~/code/a");
}

#[test]
fn no_program_is_made_to_run_as_its_owner() {
    let mut scene = Scene::new();
    let ran = scene.denying("cp /bin/true a; attempt chmod a 4755 , chmod a 2755; stat -c %a a");
    ran.assert("EPERM EPERM 755", &[]);
}

#[test]
fn a_folder_in_a_temporary_one_that_is_for_all_users_takes_new_things_too() {
    let mut scene = Scene::new();
    for (mode, name) in [("1777", "sockets"), ("755", "hsperfdata_ada")] {
        scene.plain(&format!("mkdir -m {mode} $SHARED/{name}; echo theirs > $SHARED/{name}/a"));
        let script = format!("cd $SHARED/{name}; echo mine > b; cat b; rm b; cat a; rm -f a");
        assert_eq!(scene.denying(&script).output, "mine");
        assert_eq!(scene.plain(&format!("ls $SHARED/{name}")).trim(), "a");
    }
}

#[test]
fn a_folder_of_a_persons_own_on_path_opens_only_its_programs_and_no_toolchain_opens_a_key() {
    let mut scene = Scene::new();
    scene.plain(
        "mkdir -p ~/Downloads/papers ~/bin ~/kit-1.2/bin ~/kit-1.2/lib ~/.cache/ms-playwright/mcp-profile
         cd; echo '#!program' > Downloads/tool; echo private > Downloads/a.pdf; chmod +x Downloads/*; echo fixture > kit-1.2/lib/test.key
         echo settings > kit-1.2/go.env; echo private | tee Downloads/papers/a bin/deploy.pem \\
           kit-1.2/id_rsa .cache/ms-playwright/mcp-profile/Cookies",
    );
    let outer = "PATH=$PATH:~/Downloads:~/bin:~/kit-1.2/bin exec myclaw run -- attempt script";
    let script = "cd; cat Downloads/tool kit-1.2/lib/test.key kit-1.2/go.env Downloads/a.pdf Downloads/papers/a \
                  bin/deploy.pem kit-1.2/id_rsa .cache/ms-playwright/mcp-profile/Cookies";
    let running = scene.start(&mut scene.command(&["sh", "-c", outer], script));
    let ran = scene.attend(running, "deny");
    assert_eq!((&*ran.output, ran.held.len()), ("#!program fixture settings", 5), "{ran:?}");
}

#[test]
fn a_batch_on_a_held_change_covers_one_tools_folder() {
    for (script, class) in [
        ("mkdir ~/.config/new", "fs_write:~/.config/new"),
        ("rm -r ~/.config/tool/cache", "fs_delete:~/.config/tool/*"),
        ("touch ~/.config/tool/cache/deep/b", "fs_write:~/.config/tool/cache/deep/*"),
    ] {
        let mut scene = Scene::new();
        scene.sandbox.write("~/.config/tool/cache/deep/a", "");
        let running = scene.start(&mut scene.confined(script));
        scene.approver.next_pending();
        let asked = scene.pending()[0]["effect_class"].as_str().unwrap().to_owned();
        assert_eq!(asked.replace(scene.sandbox.home.to_str().unwrap(), "~"), class);
        scene.attend(running, "deny");
    }
}

#[test]
fn nothing_that_the_persons_tools_would_run_is_left_in_a_shared_temporary_folder_unasked() {
    let mut scene = Scene::new();
    scene.plain("git init -q");
    let ran = scene.denying(
        "touch $SHARED/notes && echo made; echo {} > $SHARED/package.json
         git init -q --bare $SHARED/a.git; git remote add origin $SHARED/a.git; git remote",
    );
    assert_eq!((&*ran.output, ran.held.len()), ("made", 2), "{ran:?}");
}

#[test]
fn a_conda_environment_is_open_wherever_it_lies_and_a_secret_in_an_activate_script_is_not() {
    let mut scene = Scene::new();
    scene.sandbox.write("~/work/sci/conda-meta/history", "");
    scene.sandbox.write("~/work/sci/lib/os.py", "library\n");
    scene.sandbox.write("~/work/sci/notes", "private\n");
    scene.sandbox.write("~/.virtualenvs/other/bin/postactivate", "export DB_PASSWORD=made-up\n");
    let ran = scene.denying("cd; cat work/sci/lib/os.py work/sci/notes .virtualenvs/*/bin/*");
    ran.assert("library export DB_PASSWORD=withheld", &["read the files in ~/work/sci"]);
}
