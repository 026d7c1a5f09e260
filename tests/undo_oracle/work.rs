//! Draws what an agent or a person does next, as a line of bash.
//!
//! Whatever is written is a *mark*: a line that starts with `mark` and that nothing else writes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::database;
use crate::layout::Places;
use crate::picture::{Node, Picture};
use crate::shell::quote;

const NAMES: [&[u8]; 7] = [b"a", b"b", b"c", b"c d", b"caf\xc3\xa9", b"\xff\xfe", b"two\nlines"];
/// Only the work that is meant for them picks paths with these names.
#[rustfmt::skip]
const RESERVED: [&str; 12] = [
    ".git", ".bare", "repo.git", ".gitignore", ".gitmodules", "Cargo.toml", "build", "__pycache__",
    "node_modules", ".venv", "pyvenv.cfg", database::FOLDER,
];

/// A kind of work, how often it is drawn, and what draws its line. `<mark>` stands for a new mark.
pub type Kind = (&'static str, u32, fn(&mut Draw) -> Option<String>);

#[rustfmt::skip]
pub const AGENT: &[Kind] = &[
    ("write", 8, |draw| Some(format!("echo <mark> > {}", draw.new_path()?))),
    ("append", 10, |draw| Some(format!("echo <mark> >> {}", draw.file()?))),
    ("overwrite", 5, |draw| Some(format!("echo <mark> > {}", draw.file()?))),
    ("replace by renaming", 4, |draw| Some(format!("sed -i '1i <mark>' {}", draw.file()?))),
    ("large write", 1, |draw| Some(format!("seq 50000 >> {}", draw.file()?))),
    ("keep a file open", 3, |draw| Some(format!("echo <mark> >&3 || exec 3>> {}", draw.file()?))),
    ("change a mode", 3, |draw| Some(format!("chmod {} {}", draw.among(&["700", "755", "555"]), draw.entry()?))),
    ("make folders", 3, |draw| Some(format!("mkdir -p {}/b", draw.new_path()?))),
    ("delete", 8, |draw| Some(format!("rm -rf {}", draw.entry()?))),
    ("move", 8, |draw| Some(format!("mv {} {}", draw.entry()?, draw.new_path()?))),
    ("copy", 2, |draw| Some(format!("cp -a {} {}", draw.entry()?, draw.new_path()?))),
    ("symbolic link", 4, symbolic_link),
    ("hard link", 4, |draw| Some(format!("ln {} {}", draw.file()?, draw.new_path()?))),
    ("move into the project", 4, |draw| Some(format!("mv {} {}", draw.entry_outside()?, draw.new_path()?))),
    ("move out of the project", 3, |draw| Some(format!("mv {} {}", draw.entry()?, draw.path_outside()))),
    ("write outside", 2, |draw| Some(format!("echo <mark> > {}", draw.path_outside()))),
    ("delete outside", 2, |draw| Some(format!("rm -r {}", draw.entry_outside()?))),
    ("new things in the temporary folder", 6, |draw| draw.stow(&quote(draw.places.tmp.join("made")))),
    ("scratch space", 6, |draw| draw.stow(r#""$TMPDIR/kept""#)),
    ("a new entry of a store", 4, |draw| draw.stow(&quote(draw.places.store.join("new")))),
    ("an old entry of a store", 1, |draw| draw.stow(&quote(draw.places.store.join("old")))),
    ("build output", 4, build_output),
    ("dependencies", 6, dependencies),
    ("a marker in a folder with files", 2, marker),
    ("commit", 6, |draw| draw.git(&["add -A; git commit -qm '<mark>'", "commit -qam '<mark>'"])),
    ("rewrite history", 4, |draw| draw.git(&["commit -q --amend -m '<mark>'", "reset -q --hard HEAD~", "reset -q --soft HEAD~", "branch -qD side"])),
    ("other git", 6, |draw| draw.git(&["add -A", "status", "stash -q", "stash pop -q", "checkout -q side", "checkout -qb new", "checkout -q .", "tag -f v1", "clean -qfd", "pack-refs --all"])),
    ("gc", 2, |draw| draw.git(&["gc -q", PRUNE])),
    ("make or delete a repository", 1, |draw| Some(draw.among(&["git init -q backend", "rm -rf lib", "rm -rf .git"]).into())),
    ("database", 30, |draw| draw.has_database.then(|| [database::insert(&draw.mark), database::empty(), database::read()][draw.rng.usize(..3)].clone())),
];

#[rustfmt::skip]
pub const PERSON: &[Kind] = &[
    ("the person writes", 4, |draw| Some(format!("echo <mark> > {}", draw.new_path()?))),
    ("the person edits", 8, |draw| Some(format!("echo <mark> {} {}", draw.among(&[">", ">>"]), draw.file()?))),
    ("the person deletes", 1, |draw| Some(format!("rm -rf {}", draw.entry()?))),
    ("the person moves", 1, |draw| Some(format!("mv {} {}", draw.entry()?, draw.new_path()?))),
    ("the person commits", 5, |draw| draw.git(&["add -A; git commit -q --allow-empty -m '<mark>'"])),
    ("the person prunes", 3, |draw| draw.git(&[PRUNE, "prune", "gc -q"])),
    ("the person looks", 1, |draw| draw.git(&["status"])),
];

const PRUNE: &str = "reflog expire --expire=now --all; git gc -q --prune=now";

/// What a draw goes by.
pub struct Draw<'a> {
    pub rng: &'a mut Rng,
    pub picture: &'a Picture,
    pub places: &'a Places,
    pub work_trees: &'a [&'a str],
    pub has_database: bool,
    /// Paths that were changed before. They are preferred, so that changes meet.
    pub changed: Vec<&'a Path>,
    pub mark: String,
}

impl Draw<'_> {
    /// The name of one of these kinds, and a line of that kind.
    pub fn work(&mut self, kinds: &[Kind]) -> (&'static str, String) {
        loop {
            let (name, weight, draw) = self.rng.choice(kinds).unwrap();
            if self.rng.u32(..30) < *weight
                && let Some(line) = draw(self)
            {
                return (name, line.replace("<mark>", &self.mark));
            }
        }
    }

    /// A path for a file tool to write, in the project or outside it.
    pub fn path_for_tool(&mut self) -> Option<PathBuf> {
        let folder =
            if self.rng.u8(..6) == 0 { self.outside() } else { self.places.project.clone() };
        let inner = match self.rng.bool() {
            true => self.pick(&folder, |node| !node.is_folder())?,
            false => self.pick(&folder, Node::is_folder)?.join(self.among(&["c", "new/deep/c"])),
        };
        Some(folder.join(inner)).filter(|path| path.to_str().is_some())
    }

    fn among(&mut self, choices: &[&'static str]) -> &'static str {
        self.rng.choice(choices).unwrap()
    }

    fn pick(&mut self, folder: &Path, is_wanted: fn(&Node) -> bool) -> Option<PathBuf> {
        let is_free =
            |path: &Path| !path.iter().any(|name| RESERVED.iter().any(|other| name == *other));
        let all =
            self.picture.below(folder).filter(|(path, node)| is_wanted(node) && is_free(path));
        let all: Vec<_> = all.map(|(path, _)| path).collect();
        let changed = self.changed.iter().filter_map(|path| path.strip_prefix(folder).ok());
        let changed: Vec<_> = changed.filter(|path| all.contains(path)).collect();
        let paths = if self.rng.bool() && !changed.is_empty() { changed } else { all };
        self.rng.choice(paths).map(Into::into)
    }

    fn entry(&mut self) -> Option<String> {
        self.pick(&self.places.project, |_| true).map(quote)
    }

    fn file(&mut self) -> Option<String> {
        self.pick(&self.places.project, |node| !node.is_folder()).map(quote)
    }

    /// A path in some folder of the project. Names are few, so it may be taken.
    fn new_path(&mut self) -> Option<String> {
        let name = OsStr::from_bytes(self.rng.choice(NAMES)?);
        let folder = self.pick(&self.places.project, Node::is_folder).filter(|_| self.rng.bool());
        Some(quote(folder.unwrap_or_default().join(name)))
    }

    fn outside(&mut self) -> PathBuf {
        self.rng.choice(&self.places.outside).unwrap().clone()
    }

    fn entry_outside(&mut self) -> Option<String> {
        let folder = self.outside();
        self.pick(&folder, |_| true).map(|inner| quote(folder.join(inner)))
    }

    fn path_outside(&mut self) -> String {
        quote(self.outside().join(self.among(&["new", "report", "d/x", "d/new"])))
    }

    /// Puts something at `place`, changes it there, or takes it away.
    fn stow(&mut self, place: &str) -> Option<String> {
        Some(match self.rng.u8(..8) {
            0 | 1 => format!("echo <mark> >> {place}"),
            2 | 3 => format!("mv -T {} {place}", self.entry()?),
            4 | 5 => format!("mv {place} {}", self.new_path()?),
            6 => format!("echo <mark> > {place} && mv {place} {}", self.new_path()?),
            _ => format!("rm -r {place}"),
        })
    }

    fn git(&mut self, commands: &[&'static str]) -> Option<String> {
        let line = format!("git {}", self.among(commands));
        Some(match *self.rng.choice(self.work_trees)? {
            "." => line,
            folder => line.replace("git ", &format!("git -C {folder} ")),
        })
    }
}

/// No link has `..` in it, so none leads out of the test's folders, wherever it is moved.
fn symbolic_link(draw: &mut Draw) -> Option<String> {
    let inside = draw.pick(&draw.places.project, |_| true)?;
    let targets = [quote(draw.places.project.join(inside)), draw.path_outside(), "a".into()];
    let target = draw.rng.choice(targets)?;
    Some(match draw.rng.bool() {
        true => format!("ln -s {target} {}", draw.new_path()?),
        false => format!("rm -rf {0} && ln -s {target} {0}", draw.entry()?),
    })
}

fn build_output(draw: &mut Draw) -> Option<String> {
    let mark = draw.mark.clone();
    Some(match draw.rng.u8(..5) {
        0 => format!("mkdir -p src/__pycache__ && echo {mark} > src/__pycache__/b.pyc"),
        1 => format!("test -d build && echo {mark} > build/app.o"),
        2 => "rm -rf build src/__pycache__".into(),
        3 => format!("mv {} build/", draw.file()?),
        _ => format!("mv build/app.o {}", draw.new_path()?),
    })
}

/// What installers do: they add, remove and replace files, and now and then one is patched.
fn dependencies(draw: &mut Draw) -> Option<String> {
    let packages = [("node_modules/left", "index.js"), (".venv/lib/redis", "client.py")];
    let ((package, file), mark) = (draw.rng.choice(packages)?, draw.mark.clone());
    let install = format!("mkdir -p {package} && echo {mark} > {package}/{file}");
    Some(match draw.rng.u8(..6) {
        0 => format!("rm -rf {package}"),
        1 => format!("rm -rf {} && {install}", package.split('/').next()?),
        2 => format!("mv {package} {package}.old && {install} && rm -rf {package}.old"),
        3 => format!("echo {mark} > {package}/new && mv {package}/new {package}/{file}"),
        4 => format!("echo {mark} >> {package}/{file}"),
        _ => format!("ln {package}/{file} {}", draw.new_path()?),
    })
}

/// `python3 -m venv backend`, and what may then happen to the files that were there before.
fn marker(draw: &mut Draw) -> Option<String> {
    let is_marked = draw.picture.get(&draw.places.project.join("backend/pyvenv.cfg")).is_some();
    let mark = format!("echo {} > backend/pyvenv.cfg", draw.mark);
    let then = draw.among(&["rm -rf backend", "rm backend/app.py", "true"]);
    Some(if is_marked { then.into() } else { format!("{mark} && {then}") })
}
