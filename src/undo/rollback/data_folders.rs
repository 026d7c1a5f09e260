//! A program's data goes back together, or not at all.
//!
//! The files of a database, a backup tool or another version control system only make sense in one
//! state. No list says which folders those are: a binary file that has been written since shows
//! that a program has gone on with one.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use infer::MatcherType;
use walkdir::{DirEntry, WalkDir};

use super::links::{Links, is_among};
use super::past::Restored;
use super::plan::{Basis, Plan};
use super::step::{Step, Why};
use crate::git::{self, Tracked};
use crate::platform::files::open_regular;
use crate::policy::Generated;
use crate::undo::database;
use crate::undo::disk::{self, Entry};
use crate::undo::node::{FileState, alike};
use crate::undo::path::RawPath;

/// Git looks at as many bytes to tell whether a file is binary.
const SAMPLE_BYTES: u64 = 8000;

/// Files that may belong together.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Whole {
    /// A folder of dependencies, or else the highest folder that git knows nothing of.
    Folder(RawPath),
    /// Where there is none, those whose paths are this and a dot, such as `db.dat` and `db.dir`.
    Named(RawPath),
}

impl Whole {
    fn named(path: &Path) -> Option<Self> {
        RawPath::new(&path.with_file_name(path.file_prefix()?)).map(Self::Named)
    }

    fn files(&self) -> impl Iterator<Item = RawPath> {
        let walk = match self {
            Self::Folder(folder) => WalkDir::new(folder.as_path()),
            Self::Named(name) => WalkDir::new(name.as_path().with_file_name("")).max_depth(1),
        };
        let is_part = move |entry: &DirEntry| match self {
            _ if entry.depth() == 0 => true,
            Self::Folder(_) => {
                entry.file_name() != ".git" && Generated::by_name(entry.file_name()).is_none()
            }
            Self::Named(_) => Self::named(entry.path()).as_ref() == Some(self),
        };
        let entries = walk.into_iter().filter_entry(is_part).flatten();
        entries.filter(|it| it.file_type().is_file()).filter_map(|it| RawPath::new(it.path()))
    }

    fn in_words(&self) -> String {
        match self {
            Self::Folder(folder) => format!("{folder}/"),
            Self::Named(name) => format!("{name}.*"),
        }
    }
}

impl Plan {
    /// Where an install has gone on in a folder of dependencies, takes nothing from it: what came
    /// later may need that. Says if there was anything.
    pub(super) fn keep_dependencies_whole(&mut self, basis: &Basis) -> bool {
        let sign_in = |folder: RawPath| {
            let mut left = folder.below(&self.left).filter(|(path, why)| {
                **why == Why::ChangedLater || **why == Why::HoldsOthers && **path != folder
            });
            let sign = left.next()?.0.clone();
            Some((Whole::Folder(folder), sign))
        };
        let in_use = basis.dependencies().into_iter().filter_map(sign_in).collect();
        self.leave_in_use(&in_use, |step| {
            step.from.as_ref().filter(|_| !basis.may_overwrite.force)?;
            let around = step.path.ancestors().chain([step.path.clone()]);
            around.map(Whole::Folder).find(|whole| in_use.contains_key(whole))
        })
    }

    /// Gives up the steps that belong with a binary file that has been written since.
    pub(super) fn keep_data_whole(&mut self, links: &Links<'_>, basis: &Basis) {
        let (tracked, installed) = (Tracked::default(), basis.dependencies());
        let repositories = self.repositories.clone();
        let whole_of = |path: &RawPath| {
            let is_untracked = |path: &RawPath| {
                !tracked.includes(path.as_path())
                    && !git::is_work_tree(path.as_path())
                    && !basis.projects.iter().any(|project| project.is_within(path))
            };
            if repositories.part(path).is_some() || is_among(path, &installed) {
                return None;
            }
            let folder = path.ancestors().take_while(is_untracked).last();
            let named = || Whole::named(path.as_path()).filter(|_| is_untracked(path));
            folder.map(Whole::Folder).or_else(named)
        };
        let changed = self.left.iter().filter(|(_, why)| **why == Why::ChangedLater);
        let changed = changed.map(|(path, _)| path).filter(|path| is_data(path));
        let mut in_use: BTreeMap<_, _> =
            changed.filter_map(|path| Some((whole_of(path)?, path.clone()))).collect();

        let mut at_stake = BTreeMap::<_, Vec<_>>::new();
        // Outside a project, such a folder can be as wide as `/tmp`.
        let is_inside = |path: &RawPath| basis.projects.iter().any(|root| path.is_within(root));
        let replaced =
            self.steps.values().filter(|step| step.displaced().is_some() && is_inside(&step.path));
        for path in replaced.map(|step| &step.path).filter(|_| !basis.may_overwrite.force) {
            whole_of(path).into_iter().for_each(|it| at_stake.entry(it).or_default().push(path));
        }
        for (whole, own) in at_stake {
            let is_others = |path: &RawPath| {
                !links.contains_key(path) && is_newer(path, basis) && is_data_of_many(path)
            };
            let other = whole.files().find(is_others);
            if let Some(other) = other.filter(|_| own.into_iter().any(is_data_of_many)) {
                in_use.entry(whole).or_insert(other);
            }
        }
        self.leave_in_use(&in_use, |step| whole_of(Some(&step.path).filter(|it| !is_source(it))?));
    }

    /// Gives up each step whose whole is `in_use`, which has the path that shows that. Says if there
    /// was one.
    fn leave_in_use(
        &mut self,
        in_use: &BTreeMap<Whole, RawPath>,
        whole_of: impl Fn(&Step) -> Option<Whole>,
    ) -> bool {
        !in_use.is_empty()
            && self.leave_where(|step| {
                let (whole, sign) = in_use.get_key_value(&whole_of(step)?)?;
                Some(Why::WithData { whole: whole.in_words(), sign: sign.to_string() })
            })
    }
}

/// Whether a file was last written after the changes began, and not by an undo.
fn is_newer(path: &RawPath, basis: &Basis) -> bool {
    let Ok(Some(node)) = Entry::at(path).glance() else { return false };
    let is_after = |file: &FileState| Some(disk::joined(file.modified)) > basis.began_at();
    let is_restored = |restored: &Restored| {
        Entry::at(path).look(u64::MAX).is_ok_and(|now| alike(now.as_ref(), restored.node.as_ref()))
    };
    node.file().is_some_and(is_after) && !basis.restored.get(path).is_some_and(is_restored)
}

/// With no git, the folder around some data can be all of `src`.
fn is_source(path: &RawPath) -> bool {
    const ENDINGS: &str = "c h cc cpp hpp rs go py rb js jsx mjs ts tsx java kt swift cs php sh \
                           md html css scss vue svelte";
    let ending = path.as_path().extension().unwrap_or_default();
    ENDINGS.split(' ').any(|it| ending == it)
}

/// SQLite's files have rules of their own.
fn is_data_of_many(path: &RawPath) -> bool {
    is_data(path) && database::main_file(path).is_none()
}

/// Whether a file is binary, and of no kind that stands alone, as pictures and programs do.
fn is_data(path: &RawPath) -> bool {
    let mut sample = Vec::new();
    let read = |file: File| file.take(SAMPLE_BYTES).read_to_end(&mut sample);
    let is_control =
        |byte: &u8| byte.is_ascii_control() && !b"\x07\x08\t\n\x0c\r\x1b".contains(byte);
    let stands_alone = |kind: infer::Type| {
        !matches!(kind.matcher_type(), MatcherType::Archive | MatcherType::Text)
            || matches!(kind.extension(), "pdf" | "zip" | "gz" | "tar")
    };
    open_regular(path.as_path()).and_then(read).is_ok()
        && sample.iter().any(is_control)
        && !infer::get(&sample).is_some_and(stands_alone)
}
