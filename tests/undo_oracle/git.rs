//! What git itself says of the repositories in a picture.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use crate::picture::Picture;
use crate::shell::output;
use crate::workshop::{Workshop, remove};

/// The folders in which git keeps a repository, or the state of a linked worktree.
pub fn folders(picture: &Picture) -> Vec<PathBuf> {
    let heads =
        picture.iter().filter(|(path, _)| path.as_os_str().as_encoded_bytes().ends_with(b"/HEAD"));
    let is_git_folder = |folder: &&Path| {
        ["objects", "commondir"].iter().any(|name| picture.get(&folder.join(name)).is_some())
    };
    heads.filter_map(|(head, _)| head.parent()).filter(is_git_folder).map(Into::into).collect()
}

fn git(workshop: &Workshop, folder: &Path, arguments: &[&str]) -> String {
    let mut git = workshop.program("git", folder);
    git.args(["--git-dir=.", "--work-tree=."]).args(arguments);
    output(git, "")
}

/// Asks git about refs and indexes, but only once about the same bytes.
#[derive(Default)]
pub struct Reader {
    answers: HashMap<u64, String>,
}

impl Reader {
    /// Adds what each index stages and where each ref points. `picture` has to show the present.
    pub fn add_meanings(&mut self, workshop: &Workshop, picture: &mut Picture) {
        for folder in folders(picture) {
            let mut ask = |picture: &Picture, sources: &[&str], arguments: &[&str]| {
                let mut key = DefaultHasher::new();
                arguments.hash(&mut key);
                for source in sources.iter().map(|name| folder.join(name)) {
                    picture.get(&source).hash(&mut key);
                    picture.below(&source).for_each(|entry| entry.hash(&mut key));
                }
                let answer = self.answers.entry(key.finish());
                answer.or_insert_with(|| git(workshop, &folder, arguments)).clone()
            };
            let has = |picture: &Picture, name| picture.get(&folder.join(name)).is_some();
            if has(picture, "index") {
                let staged = ask(picture, &["index"], &["ls-files", "--stage", "-v"]);
                picture.add_meaning(folder.join("(index)"), &staged);
            }
            if has(picture, "objects") {
                let refs = ask(picture, &["refs", "packed-refs", "reftable"], &["show-ref"]);
                for (object, name) in refs.lines().filter_map(|line| line.split_once(' ')) {
                    picture.add_meaning(folder.join("(refs)").join(name), object);
                }
            }
            if has(picture, "reftable") {
                let head = ask(picture, &["reftable"], &["symbolic-ref", "HEAD"]);
                picture.add_meaning(folder.join("(HEAD)"), &head);
            }
            if has(picture, "reftable") && has(picture, "(refs)/refs/stash") {
                let stashes = ask(picture, &["reftable"], &["rev-list", "-g", "refs/stash"]);
                picture.add_meaning(folder.join("(stashes)"), &stashes);
            }
        }
    }
}

/// What `git fsck` finds wrong with a repository on the disk.
pub fn faults(workshop: &Workshop, folder: &Path) -> BTreeSet<String> {
    let report = git(workshop, folder, &["fsck", "--no-dangling", "--no-progress"]);
    report.lines().filter(|line| !line.starts_with("notice:")).map(Into::into).collect()
}

/// What `git fsck` would have found when a picture was taken.
pub fn faults_in(workshop: &Workshop, picture: &Picture, folder: &Path) -> BTreeSet<String> {
    if picture.get(folder).is_none() {
        return BTreeSet::new();
    }
    let copy = workshop.desk.join("repository");
    picture.write(folder, &copy);
    let found = faults(workshop, &copy);
    remove(&copy);
    found
}
