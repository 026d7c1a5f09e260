//! What a person sees, and what `git apply` makes of it.

use crate::Scene;
use crate::support::{Pty, assert_contains};

#[test]
fn turns_are_shown_net_as_git_shows_a_change() {
    let scene = Scene::new("echo 0 > a");
    for number in 1..=3 {
        scene.turn_of(
            number,
            &format!("echo {number} >> a; mkdir -p new; echo text > new/{number}"),
        );
    }
    assert_eq!(
        scene.diff(&[]),
        "Turn 3ace0000: prompt 3\n\n\
         diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,3 +1,4 @@\n 0\n 1\n 2\n+3\n\
         diff --git a/new/3 b/new/3\nnew file mode 100644\n\
         --- /dev/null\n+++ b/new/3\n@@ -0,0 +1 @@\n+text\n\n\
         2 files changed, +2 -0\n"
    );
    assert_eq!(
        scene.diff(&["--stat", "--last", "2"]),
        "Turn 3ace0000: prompt 3\nTurn 2ace0000: prompt 2\n\n \
         a     | 2 ++\n new/2 | 1 +\n new/3 | 1 +\n3 files changed, +4 -0\n"
    );
    assert_contains(scene.diff(&["1ace", "--", "a"]), " 0\n+1\n\n1 file changed");
    assert_contains(scene.sh("cd new; myclaw diff --stat -- ../a"), "\n a | 1 +\n1 file changed");
    assert_contains(scene.sandbox.run(&["diff", "new/3"]).failure(), "put `--` before it");
}

#[test]
fn after_a_fix_and_a_cleaning_of_caches_it_shows_the_fix_and_counts_the_rest() {
    let scene = Scene::new(
        "printf '*.pyc\\n.env\\n' > .gitignore; mkdir -p src/cache vendor/node_modules
         printf 'one\\ntwo\\n' > src/app.py; echo old > vendor/node_modules/tracked.js
         for n in $(seq 36); do echo $n > src/cache/$n.pyc; done",
    );
    scene.confined_turn(
        "printf '1\\n2\\n' > src/app.py; rm -r src/cache; echo new > vendor/node_modules/tracked.js
         cd vendor/node_modules; mkdir pad; echo a > pad/a.js; echo b > pad/b.js",
    );
    let stat = scene.diff(&["--stat"]);
    assert_contains(&stat, "2 files changed, +3 -3\nAlso changed: 36 ignored files and 2 files of");
    assert!(stat.contains("app.py") && stat.contains("tracked.js") && !stat.contains("pyc"));
    assert_contains(scene.diff(&["--", "src"]), "1 file changed, +2 -2\nAlso changed: 36 ignored");
    assert_contains(scene.diff(&["--", "src/cache/7.pyc"]), "-7\n\n1 file changed");
    assert_contains(
        scene.diff(&["--", "vendor/node_modules/pad", "src/cache/"]),
        "38 files changed",
    );
    assert_contains(scene.diff(&["--all"]), "40 files changed");
}

/// Checks that the latest turn's diff, applied to a checkout from before it, gives what it left.
#[track_caller]
fn assert_applies(scene: &Scene) {
    let trees = scene
        .sh("git clone -q . ../before; myclaw diff > ../patch; git add -A; git write-tree
         cd ../before; git apply --whitespace=nowarn ../patch; git add -A; git write-tree");
    let (after, applied) = trees.trim().split_once('\n').unwrap();
    assert_eq!(after, applied, "{}", scene.sh("cat -v ../patch"));
}

#[test]
fn a_piped_diff_applies_whatever_the_names_line_ends_and_modes() {
    let scene = Scene::new(
        r#"printf 'a\r\nb\r\n' > crlf; printf 'a\rb\r' > cr; printf 'a\nb' > unended; : > empty
           printf 'caf\351\nb\n' > latin; echo x > script; echo x > gone; echo x > 'a b'; echo x > dir
           ln -s crlf link; ln -s cr old-link; printf '\357\273\277a\n' > bom"#,
    );
    scene.turn_of(
        1,
        r#"printf 'a\r\nc\r\n' > crlf; printf 'a\rc\r' > cr; printf 'a\nb\n' > unended; rm empty gone
           printf 'caf\351\n\374\n' > latin; chmod +x script; printf '\033[2J\t\n-- x\n' >> 'a b'
           rm dir old-link; mkdir dir; : > dir/empty; ln -sf cr link; ln -s nowhere new-link
           echo b >> bom; echo x > 'città "q" \'; echo x > "$(printf 'new\nline\tand\377')""#,
    );
    assert_applies(&scene);
}

#[test]
fn random_edits_apply() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = || {
        let pieces = ["a\n", "a\n", "b\n", "c\n", "\n", "d", "\r"];
        let length = random.usize(..40);
        String::from_iter((0..length).map(|_| pieces[random.usize(..pieces.len())]))
    };
    let scene = Scene::new("");
    let middles: Vec<_> = (0..150).map(|_| text()).collect();
    let mut write_all = || {
        for (name, middle) in middles.iter().enumerate() {
            scene.sandbox.write(name.to_string(), [text(), middle.clone(), text()].concat());
        }
    };
    write_all();
    scene.sh("git add -A; git commit -qm 2");
    scene.turn(1, "~/project", write_all);
    assert_applies(&scene);
}

#[test]
fn what_would_not_apply_truly_is_no_patch_and_is_named_on_standard_error() {
    let scene = Scene::new("echo 1 > plain; echo 1 > private; echo 1 > settings.py; echo 1 > kind");
    scene.turn_of(
        1,
        r"echo 2 > plain; chmod 600 private; printf '\0' > binary; echo PIN=5678 > .env
          echo DB_PASSWORD=made-up-hunter2 >> settings.py; ln -sf plain kind",
    );
    let finished = scene.sandbox.run(&["diff"]);
    assert_contains(&finished.stderr, "`git apply` skips 5 files");
    for line in [
        "Not a patch: .env (added, a credential file)\n",
        "Not a patch: binary (added, binary)\n",
        "Not a patch: kind (modified, now a symbolic link)\n",
        "Not a patch: private (mode, mode 644 to 600)\n",
        "Not a patch: settings.py (modified, secrets are masked)\n    @@ -1 +1,2 @@\n",
    ] {
        assert_contains(&finished.stdout, line);
    }
    assert!(!finished.stdout.contains("hunter2") && !finished.stdout.contains("5678"));
    let script = "git clone -q . ../before; myclaw diff | git -C ../before apply; cd ../before; git status -s";
    assert_eq!(scene.shell(script).stdout, " M plain\n");
}

#[test]
fn on_a_terminal_it_is_coloured_and_paged_and_shows_no_control_character() {
    let scene = Scene::new("echo PIN=1234 > .env; echo .env > .gitignore");
    scene.turn_of(1, r#"echo PIN=5678 > .env; printf '\033[2J\233\n' > "$(printf 'a\033[2J')""#);
    let mut command = scene.sandbox.myclaw(&["diff"]);
    command.env("PAGER", "tee ../paged").env_remove("NO_COLOR");
    assert_eq!(Pty::spawn(command, 80, 24).wait(), 0);
    let paged = scene.sandbox.read("~/paged").unwrap();
    assert_contains(&paged, ".env (modified, a credential file)");
    assert_contains(&paged, "\x1b[32m+\\x1b[2J");
    assert!(!["1234", "5678", "\x1b[2J", "\u{9b}"].iter().any(|it| paged.contains(it)), "{paged}");
}

#[test]
fn it_works_in_and_on_a_folder_whose_name_is_not_utf8() {
    const FOLDER: &str = r#""$(printf 'caf\351')""#;
    let scene = Scene::new(&format!("mkdir {FOLDER}; echo 1 > {FOLDER}/menu; echo 1 > other"));
    scene.turn_of(1, &format!("echo 2 > {FOLDER}/menu; echo 2 > other"));
    let expected = "\n \"caf\\351/menu\" | 2 +-\n1 file changed";
    assert_contains(scene.sh(&format!("myclaw diff --stat -- {FOLDER}")), expected);
    assert_contains(scene.sh(&format!("cd {FOLDER}; myclaw diff --stat -- .")), expected);
    assert_applies(&scene);
}

#[test]
fn what_was_taken_back_is_no_longer_listed_until_it_is_done_again() {
    let scene = Scene::new("echo one > a; echo one > b");
    let listed = || ["a |", "b |"].map(|row| scene.diff(&["--stat"]).contains(row));
    scene.turn_of(1, "echo two >> a");
    scene.turn_of(1, "echo two >> b");
    scene.sandbox.run(&["undo", "--step", "--yes"]);
    assert_eq!(listed(), [true, false]);
    scene.turn_of(1, "echo two >> b");
    assert_eq!(listed(), [true, true]);
    scene.sandbox.run(&["undo", "--only", "a", "--yes"]);
    assert_eq!(listed(), [false, true]);
    scene.sandbox.run(&["undo", "--redo", "--yes"]);
    assert_eq!(listed(), [true, true]);
}

#[test]
fn a_path_can_have_wildcards() {
    let scene = Scene::new("mkdir src");
    scene.turn_of(1, "echo a > src/a.js; echo b > src/b.css");
    let stat = scene.diff(&["--stat", "--", "*.js"]);
    assert!(stat.contains("a.js") && !stat.contains("b.css"), "{stat}");
}
