//! What this module reads is compared with what git itself says.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::*;

struct Scene {
    _folder: tempfile::TempDir,
    home: PathBuf,
}

impl Scene {
    fn new(script: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let scene = Self { home: folder.path().canonicalize().unwrap(), _folder: folder };
        scene.sh("git config --global user.name A; git config --global user.email a@example.org
                  git config --global protocol.file.allow always");
        scene.sh(script);
        scene
    }

    fn try_sh(&self, script: &str) -> Result<Vec<u8>, String> {
        let mut shell = Command::new("sh");
        shell.env_clear().env("HOME", &self.home).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        let output = shell.current_dir(&self.home).args(["-ec", script]).output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr).into_owned();
        if output.status.success() { Ok(output.stdout) } else { Err(complaint) }
    }

    fn sh(&self, script: &str) -> String {
        String::from_utf8(self.try_sh(script).expect(script)).unwrap()
    }

    fn path(&self, inner: &str) -> PathBuf {
        self.home.join(inner)
    }

    fn settings(&self, tree: &str) -> Settings {
        Settings::read(&Layout::of(&self.path(tree)).unwrap(), &self.home)
    }

    /// Each git of this machine.
    fn gits(&self, time: Duration) -> impl Iterator<Item = Git> {
        let programs = ["/usr/local/bin/git", "/usr/bin/git"].map(Path::new).into_iter();
        let programs = programs.filter(|program| program.is_file());
        programs.map(move |program| Git { program: Some(program), ..Git::new(&self.home, time) })
    }
}

const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn a_file_of_settings_is_read_as_git_reads_it() {
    let scene = Scene::new("");
    let pieces = [
        "[a]",
        "[A.b]",
        "[a \"B c\"]",
        "[a \"\\\"\\x\"] ",
        "[a  \"\"]",
        "[a \"b\" ]",
        "\n",
        "\n",
        "\r\n",
        "\nkey",
        "\n Key-2 = ",
        "\nk=",
        "\nk=",
        "\nk=",
        " ",
        "v",
        "é",
        "\"",
        "\" q; \"",
        "# c",
        ";",
        "\\\n",
        "\\n",
        "\\\\",
        "\\x",
        "=",
    ];
    let (mut rng, mut valid) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..300 {
        let start = ["[s]\n", "\u{feff}[S]"][rng.usize(..2)].to_owned();
        let text =
            (0..rng.usize(..9)).fold(start, |text, _| text + pieces[rng.usize(..pieces.len())]);
        fs::write(scene.path("file"), &text).unwrap();
        let entry = |Setting { key, value }| {
            let value = value.map(|value| [b"\n", &value[..]].concat()).unwrap_or_default();
            [key.as_bytes(), &value, b"\0"].concat()
        };
        let ours =
            Setting::parse(text.as_bytes()).map(|all| all.into_iter().flat_map(entry).collect());
        assert_eq!(ours, scene.try_sh("exec git config --list -z -f file").ok(), "{text:?}");
        valid += usize::from(ours.is_some());
    }
    assert!((60..280).contains(&valid), "{valid}");
}

#[test]
fn the_setting_that_counts_is_the_one_that_git_would_use() {
    let scene = Scene::new(
        "git init -q -b main p; cd p; git commit -qm one --allow-empty; git worktree add -q ../w -b fix/a
         git remote add origin https://example.org/team/p; git config extensions.worktreeConfig true
         git -C ../w config --worktree x.worktree yes; cd ..; mkdir -p .config/git
         printf '[x]\\nuser=0\\nown=1\\n' > .config/git/config
         printf '[x]\\nuser\\nempty=\\n[commit]\\ngpgsign\\n[tag]\\ngpgsign=false\\n' >> .gitconfig
         git -C p config x.own off
         add() { git config --global \"$1.path\" $2.inc; printf '[x]\\n%s=on' $2 > $2.inc; }
         add include plain; add 'includeIf.gitdir:~/p/' home; add includeIf.gitdir:./q/ other
         add includeIf.gitdir/i:P/.GIT case; add includeIf.onbranch:fix/ branch
         add 'includeIf.hasconfig:remote.*.url:https://example.org/**' remote",
    );
    for tree in ["p", "w"] {
        let settings = scene.settings(tree);
        let names = "worktree user own empty plain home other case branch remote".split(' ');
        let keys = names.map(|name| format!("x.{name}"));
        for key in keys.chain(["commit.gpgsign".into(), "tag.gpgsign".into()]) {
            let theirs = scene.sh(&format!("git -C {tree} config --bool --default false {key}"));
            assert_eq!(settings.is_true(&key).to_string(), theirs.trim(), "{tree}: {key}");
        }
        assert!(settings.possible().any(|setting| setting.key == "x.other"));
        assert_eq!(settings.unreadable, None);
    }
    for script in [
        "rm plain.inc; mkfifo plain.inc",
        "rm plain.inc; git config -f plain.inc include.path plain.inc",
    ] {
        scene.sh(script);
        assert_eq!(scene.settings("p").unreadable, Some(scene.path("plain.inc")));
    }
}

#[test]
fn what_is_tracked_is_known_in_every_layout_and_form_of_index() {
    let fill = "mkdir -p target/a other; for n in $(seq 150); do echo $n > other/$n; done
                echo x > target/a/x; git add .; git commit -qm one";
    for (script, tree) in [
        ("git init -q p; cd p; FILL", "p"),
        (
            "git init -q --object-format=sha256 p; cd p; FILL; git update-index --index-version 4",
            "p",
        ),
        ("git init -q --separate-git-dir apart p; cd p; FILL", "p"),
        ("git init -q p; cd p; FILL; git worktree add -q ../w; git rm -rq target", "w"),
        ("git init -q p; git init -q p/inner; cd p/inner; FILL", "p/inner"),
        ("git init -q s; cd s; FILL; git init -q ../p; cd ../p; git submodule add -q ../s", "p/s"),
        ("git init -q p; cd p; FILL; git update-index --split-index; git rm -q other/1", "p"),
        ("git init -q p; cd p; FILL; git sparse-checkout set --sparse-index other", "p"),
    ] {
        let scene = Scene::new(&script.replace("FILL", fill));
        let tracked = Tracked::default();
        let found = ["target", "target/a", "target/a/x", "targ", "node_modules", "other/2/x"]
            .map(|inner| tracked.includes(&scene.path(tree).join(inner)));
        assert_eq!(found, [true, true, true, false, false, false], "{script}");
    }
    let scene = Scene::new("git init -q p; echo damaged > p/.git/index");
    assert!(Tracked::default().includes(&scene.path("p/target")));
}

#[test]
fn a_split_index_stages_what_the_whole_one_does() {
    let scene = Scene::new(
        "git init -q .; git config splitIndex.maxPercentChange 100; mkdir a
         for n in $(seq 400); do echo $n > a/$n; done; git add a; git update-index --split-index",
    );
    let folder = scene.path(".git");
    let staged = || index::staged(&fs::read(folder.join("index")).unwrap(), &folder).unwrap();
    let first = staged();
    scene.sh("touch -d @1000000000 a/2*; git status");
    assert_eq!(staged(), first);
    scene.sh("rm a/3*; echo new > a/77; echo new > a/new; git add a");
    let split = staged();
    scene.sh("git update-index --no-split-index");
    assert_eq!((staged(), split == first), (split, false));
}

#[test]
fn a_git_folder_is_told_by_what_it_holds() {
    let scene = Scene::new(
        "git init -q --bare .bare; git init -q --bare .bare/modules/lib/x; mkdir -p source/objects
         mkdir -p .bare/refs/heads/x/refs .bare/refs/heads/x/objects; touch .bare/refs/heads/x/HEAD
         mkdir .bare/main; touch .bare/main/.git",
    );
    let locator = Locator::default();
    for (inner, repository, folder, part) in [
        ("index", "", "", Part::Index),
        ("index.lock", "", "", Part::Lock),
        ("objects/ab/cdef", "", "", Part::Object),
        ("objects/info/alternates", "", "", Part::Boundary),
        ("objects", "", "", Part::Other),
        ("refs/heads/x/HEAD", "", "", Part::Ref(b"refs/heads/x/HEAD")),
        ("logs/HEAD", "", "", Part::Bookkeeping),
        ("hooks/pre-commit", "", "", Part::Setting),
        ("worktrees/other/HEAD", "", "worktrees/other", Part::Head),
        ("modules/lib/x/logs/refs/stash", "modules/lib/x", "modules/lib/x", Part::Stashes),
    ] {
        let [path, repository, folder] =
            [inner, repository, folder].map(|inner| scene.path(".bare").join(inner));
        assert_eq!(
            locator.place(&path),
            Some(Place { repository: &repository, folder: &folder, part })
        );
    }
    for path in ["source/objects/a", ".bare/main", ".bare/main/Cargo.lock"] {
        assert_eq!(locator.part(&scene.path(path)), None);
    }
    let gone = ["HEAD", "objects", "refs"].map(|name| scene.path("gone").join(name));
    assert_eq!(
        Locator::knowing(gone.iter().map(PathBuf::as_path)).part(&gone[0]),
        Some(Part::Head)
    );
}

#[test]
fn ignored_paths_are_found_by_the_rules_of_their_own_work_tree() {
    let scene = Scene::new(
        "git init -q p; cd p; printf '*.log\\ncache/\\n' > .gitignore; touch kept.log; git add -f kept.log
         git init -q inner; git config --global core.excludesFile '~/ignore'; echo '*.swp' > ~/ignore",
    );
    let ignored =
        ["p/a.log", "p/:b.log", "p/cache/gone/x", "p/inner/a.swp"].map(|path| scene.path(path));
    let others = ["p/kept.log", "p/a.rs", "p/inner/a.log", "a.log"].map(|path| scene.path(path));
    for git in scene.gits(PATIENCE) {
        let found = git.ignored(ignored.iter().chain(&others).map(PathBuf::as_path), &scene.home);
        assert_eq!(found, ignored.clone().into());
    }
}

#[test]
fn a_repository_can_neither_run_anything_nor_keep_git_waiting() {
    let scene = Scene::new(
        "git init -q p; cd p; echo a > a; git add a; git commit -qm one; echo b > a
         echo '* filter=x diff=x' > .git/info/attributes; mkfifo .git/shallow
         for key in core.fsmonitor filter.x.clean diff.x.textconv core.pager
         do git config $key \"touch $HOME/ran; cat\"; done",
    );
    for git in scene.gits(PATIENCE) {
        let repository = git.open(&scene.path("p"), &scene.home).unwrap();
        assert_eq!(repository.ask(&["diff-files", "--numstat"]).unwrap(), "1\t1\ta\n");
        assert_eq!(repository.commits(&["HEAD"]).unwrap().0, 1);
    }
    assert!(!scene.path("ran").exists());
    scene.sh("mkfifo p/.git/objects/info/alternates");
    let git = Git::new(&scene.home, Duration::from_millis(300));
    assert_eq!(git.open(&scene.path("p"), &scene.home).unwrap().commits(&["HEAD"]), None);
}

#[test]
fn a_preview_shows_other_files_and_leaves_the_repository_as_it_is() {
    let scene = Scene::new(
        "git init -q -b main p; cd p; echo a > a; git add a; git commit -qm one
         git commit -qm two --allow-empty; git worktree add -q --detach ../w HEAD~",
    );
    let ids = scene.sh("git -C p rev-parse HEAD HEAD~");
    let ([two, one], gone) = (ids.lines().collect::<Vec<_>>().try_into().unwrap(), "1".repeat(40));
    let refs = |main: &str| {
        let all = [("HEAD", main), ("refs/heads/main", main), ("worktrees/w/HEAD", one)];
        Ok(all.map(|(name, id)| (name.into(), id.to_owned())).into())
    };
    let top = Path::new("");
    for git in scene.gits(PATIENCE) {
        let preview = git.preview(&scene.path("p/.git"), None).unwrap();
        let put = |inner, text: &str| {
            std::io::Write::write_all(
                &mut preview.create(Path::new(inner)).unwrap(),
                text.as_bytes(),
            )
            .unwrap();
        };
        assert_eq!(preview.refs(), refs(two));
        let log = preview.logs([&b"refs/heads/main"[..]].into_iter()).unwrap();
        let log = log.iter().map(|entry| (&*entry.name, &*entry.commit, entry.is_latest));
        assert_eq!(
            Vec::from_iter(log),
            [("refs/heads/main", two, true), ("refs/heads/main", one, false)]
        );
        assert_eq!(preview.has_history(&[two], &[one]), Ok(true));
        assert_eq!(preview.has_history(&[&gone], &[one]), Ok(false));
        assert_eq!(
            (preview.has_staged(top), preview.has_logged_history(top, &[])),
            (Ok(true), Ok(true))
        );
        put("refs/heads/main", one);
        put("logs/HEAD", &format!("{gone} {one} A <a> 1 +0000\tcommit\n"));
        put("index", "damaged");
        assert_eq!(preview.refs(), refs(one));
        assert_eq!(
            (preview.has_staged(top), preview.has_logged_history(top, &[])),
            (Ok(false), Ok(false))
        );
    }
    assert_eq!(scene.sh("cd p; git fsck; git rev-parse HEAD HEAD~"), ids);
}
