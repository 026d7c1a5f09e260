//! The projects that seeds start from. Each is built once, and then copied.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use fastrand::Rng;

use crate::picture::Picture;
use crate::shell::output;
use crate::workshop::{Site, Workshop, remove};

/// A folder of the project whose name is not UTF-8.
pub const ODD_FOLDER: &[u8] = b"caf\xe9";

/// `history NAME` fills the repository in the working folder. It has a pack, loose objects, two
/// branches, and a tracked folder with a name that build output usually has.
const FUNCTIONS: &str = r#"
put() { mkdir -p "$(dirname "$2")"; echo "mark $1 $2." > "$2"; }
history() {
    for file in a src/b Cargo.toml target/tracked; do put $1 $file; done
    printf '%s\n' node_modules .venv __pycache__ /build /data /ignored .bare repo.git > .gitignore
    git add -A; git commit -qm first; git repack -qdn; git branch side
    put $1 backend/app.py; git add -A; git commit -qm second
}
repository() { git init -q "${@:2}" $1; (cd $1; history ${1##*/}); }
"#;

/// Each name, the script that makes `project`, and the work trees in that.
#[rustfmt::skip]
const LAYOUTS: [(&str, &str, &[&str]); 11] = [
    ("none", "mkdir project; cd project; put project a; put project src/b; put project backend/app.py", &[]),
    ("plain", "repository project", &["."]),
    (".bare", "repository project; cd project; mv .git .bare; echo 'gitdir: ./.bare' > .git", &["."]),
    ("repo.git", "mkdir project; repository project --separate-git-dir project/repo.git", &["."]),
    ("separate", "repository project --separate-git-dir store", &["."]),
    ("symlinked", "repository project; mv project/.git store; ln -s ../store project/.git", &["."]),
    ("linked worktree", "repository main; git -C main worktree add -q ../project -b work; rm -r main/*", &["."]),
    ("submodule", "repository project; repository lib; cd project; git submodule -q add ../lib lib; git commit -qm third; rm -rf ../lib", &[".", "lib"]),
    ("nested", "repository project; repository project/lib; echo /lib >> project/.gitignore", &[".", "lib"]),
    ("split index", "repository project; cd project; git config core.splitIndex true; git update-index --split-index", &["."]),
    ("reftable", "repository project --ref-format=reftable", &["."]),
];

/// Files that a seed may add to its project, in groups.
#[rustfmt::skip]
const EXTRAS: [&[&str]; 4] = [
    &["untracked", "ignored"],
    &["build/CACHEDIR.TAG", "build/app.o", "src/__pycache__/b.pyc"],
    &["node_modules/left/index.js", "node_modules/left/package.json", "package.json"],
    &[".venv/pyvenv.cfg", ".venv/lib/redis/client.py"],
];

pub struct Layout {
    pub name: &'static str,
    /// The folders of the project in which git can be run.
    pub work_trees: &'static [&'static str],
    script: &'static str,
    picture: OnceLock<Picture>,
}

impl Layout {
    /// All layouts that this machine's git can make.
    pub fn all(site: &Site) -> Vec<Self> {
        let mut help = site.program("git");
        help.args(["init", "-h"]);
        let has_reftables = output(help, "").contains("ref-format");
        let possible =
            LAYOUTS.into_iter().filter(|(name, ..)| has_reftables || *name != "reftable");
        let layout = |(name, script, work_trees)| Self {
            name,
            work_trees,
            script,
            picture: OnceLock::new(),
        };
        possible.map(layout).collect()
    }

    /// Makes a new folder that holds `project`, and whatever else its repository needs.
    fn copy_to(&self, site: &Site, folder: &Path) {
        let built_in = site.root.join(format!("layout {}", self.name));
        let picture = self.picture.get_or_init(|| {
            fs::create_dir(&built_in).unwrap();
            let mut bash = site.program("bash");
            bash.current_dir(&built_in)
                .arg("-ec")
                .arg(format!("{FUNCTIONS}{}; echo built", self.script));
            let printed = output(bash, "");
            assert!(
                printed.ends_with("built\n"),
                "cannot build the layout {}: {printed}",
                self.name
            );
            let picture = Picture::take(&[&built_in]);
            remove(&built_in);
            picture
        });
        picture.write(&built_in, folder);
    }
}

/// The folders of one seed. They are removed when this is dropped.
pub struct Places {
    pub project: PathBuf,
    /// A folder in the home, one in `~/.cache` and one in `/tmp`.
    pub outside: [PathBuf; 3],
    /// The temporary folder that all programs share.
    pub tmp: PathBuf,
    /// A store to which commands may add entries. It has one, `old`.
    pub store: PathBuf,
}

impl Places {
    pub fn new(workshop: &Workshop, layout: &Layout, seed: u64, rng: &mut Rng) -> Self {
        let name = format!("seed-{seed}");
        let own = workshop.home.join(&name);
        layout.copy_to(workshop.site, &own);
        let project = own.join("project");
        let outside =
            [own.join("notes"), workshop.home.join(".cache").join(&name), workshop.tmp.join(&name)];
        for (folder, area) in outside.iter().zip(["notes", "cache", "tmp"]) {
            put(&folder.join("report"), &format!("{area} report"));
            put(&folder.join("d/x"), &format!("{area} x"));
        }
        for name in EXTRAS.into_iter().filter(|_| rng.bool()).flatten() {
            put(&project.join(name), name);
        }
        if rng.bool() {
            put(&project.join(OsStr::from_bytes(ODD_FOLDER)).join("menu"), "menu");
        }
        if rng.bool() {
            let targets = [
                "a".into(),
                "src".into(),
                "nowhere".into(),
                rng.choice(&outside).unwrap().join("report"),
            ];
            symlink::<PathBuf, _>(rng.choice(targets).unwrap(), project.join("link")).unwrap();
        }
        if rng.u8(..3) == 0 {
            let folder = if rng.bool() { &project } else { &outside[0] };
            fs::hard_link(project.join("a"), folder.join("twin")).unwrap();
        }
        let store = workshop.home.join(".cache/node-gyp");
        put(&store.join("old"), "store entry");
        Self { project, outside, tmp: workshop.tmp.clone(), store }
    }
}

impl Drop for Places {
    fn drop(&mut self) {
        self.outside.iter().chain([&self.store]).for_each(|folder| remove(folder));
        for entry in self.tmp.read_dir().unwrap().flatten() {
            fs::remove_file(entry.path()).unwrap_or_else(|_| remove(&entry.path()));
        }
        remove(self.project.parent().unwrap());
    }
}

fn put(path: &Path, name: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let is_tag = path.ends_with("CACHEDIR.TAG");
    let signature = if is_tag { "Signature: 8a477f597d28d172789f06886806bc55\n" } else { "" };
    fs::write(path, format!("{signature}mark {name}.\n")).unwrap();
}
