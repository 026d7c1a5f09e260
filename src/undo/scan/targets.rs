//! The roots that a request names: its targets and protected folders, which are saved whole.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use rustix::fs::{Access, AtFlags};

use super::Scan;
use crate::approval::{Change, TargetPath};
use crate::text::count;
use crate::undo::change::Before;
use crate::undo::disk::{self, Blocked, Entry, Parents};
use crate::undo::node::Tree;
use crate::undo::path::RawPath;
use crate::undo::save::keep;
use crate::undo::store::{Store, Writer};
use crate::undo::walk::{Extent, LISTING_BYTES_MAX, Roots};
use crate::undo::{Error, Result, database};

/// So many targets are named on a card.
const NAMED_MAX: usize = 3;
/// Writing to these changes nothing.
const SINKS: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/tty"];

/// A request's targets and protected folders as they are. No file has been read.
pub(super) struct Targets {
    roots: Roots,
    /// The roots, and the other files of each database among them.
    covered: Roots,
    found: Tree,
    /// The targets that are not there, and that the action would only remove.
    removed: Vec<RawPath>,
    own_folder: Option<RawPath>,
    file_bytes: u64,
    listing_bytes: u64,
}

impl Targets {
    /// About the room that their copy takes.
    pub(super) fn bytes(&self) -> u64 {
        self.file_bytes + self.listing_bytes
    }

    /// What undo would do for them, unless there are none.
    pub(super) fn phrase(&self) -> Result<Option<String>> {
        let (mut parents, mut files, mut specials) = (Parents::default(), 0, 0);
        for (path, node) in &self.found {
            if let Some(entry) = node.file().and_then(|_| parents.entry(path).ok()) {
                rustix::fs::accessat(entry.folder, entry.name, Access::READ_OK, AtFlags::empty())
                    .or_else(|cause| if disk::is_gone(path) { Ok(()) } else { Err(cause) })
                    .map_err(|cause| Error::unreadable(path, &cause.into()))?;
            }
            files += u64::from(!node.is_folder() && !node.is_special());
            specials += u64::from(node.is_special());
        }
        let tops: Vec<_> = self.roots.iter().collect();
        let is_innermost =
            |top: &RawPath| !tops.iter().any(|(other, _)| *other != top && other.is_within(top));
        let present = tops.iter().map(|(top, _)| *top).filter(|top| self.found.contains_key(*top));
        let absent = (tops.iter())
            .filter(|(top, extent)| {
                !self.found.contains_key(*top) && (*extent == Extent::Below || is_innermost(top))
            })
            .map(|(top, _)| *top);
        let size = format!("{}, {}", count(files, "file"), ByteSize(self.file_bytes));
        let (missing, made): (Vec<_>, Vec<_>) = absent.partition(|top| self.removed.contains(top));
        let all: Vec<_> = tops.iter().take(NAMED_MAX * 3).map(|(top, _)| *top).collect();
        let doings = [
            names_among(present, &all).map(|names| format!("restore {names} ({size})")),
            names_among(made.into_iter(), &all).map(|names| format!("remove {names}")),
            names_among(missing.into_iter(), &all)
                .map(|names| format!("restore {names} if there by then")),
        ];
        let parts = [
            doings.into_iter().flatten().reduce(|first, second| format!("{first} and {second}")),
            (specials > 0).then(|| format!("but not {}", count(specials, "special file"))),
            self.own_folder.as_ref().map(|own| format!("but not myclaw's own folder {own}")),
        ];
        Ok(parts.into_iter().flatten().reduce(|all, part| format!("{all}, {part}")))
    }

    /// Gives `writer` their content, and describes them.
    pub(super) fn keep(self, writer: &mut Writer<'_>) -> Result<Before> {
        let (mut parents, mut tree) = (Parents::default(), Tree::new());
        for (path, node) in self.found {
            let entry = parents.entry(&path).map_err(|blocked| Error::Unreadable {
                path: path.to_string(),
                cause: blocked.to_string(),
            });
            match entry.and_then(|entry| keep(writer, &path, entry, node)) {
                Err(Error::Unreadable { .. }) if disk::is_gone(&path) => {}
                kept => drop(tree.insert(path, kept?)),
            }
        }
        Ok(Before { roots: self.covered, tree })
    }
}

impl Store {
    /// Looks at the targets and the protected folders, and fails if no copy of them would do.
    pub(super) fn targets(
        &self,
        targets: &[TargetPath],
        protect: &[TargetPath],
    ) -> Result<Targets> {
        let roots = self.roots(targets, protect)?;
        let covered = with_side_files(roots.clone());
        let Scan { found, blind, own_folder, listing_bytes, .. } =
            Scan::of_roots(&covered, self.own, LISTING_BYTES_MAX)?;
        if let Some((path, cause)) = blind.into_iter().min() {
            return Err(Error::Unreadable { path: path.to_string(), cause });
        }
        let sizes = found.iter().filter_map(|(_, node)| node.file()).map(|file| file.size);
        let (file_bytes, config) = (sizes.fold(0, u64::saturating_add), self.config());
        if file_bytes > config.max_action {
            return Err(Error::TooLarge { limit: config.max_action, key: "max_action" });
        } else if file_bytes + listing_bytes > self.capacity() {
            return Err(Error::TooLarge { limit: config.max_total, key: "max_total" });
        }
        // A protected folder is saved around myclaw's own, but a target would take it along.
        let holds_own = |target: &&TargetPath| {
            !matches!(target.change, Change::Read | Change::Create)
                && own_folder.as_ref().is_some_and(|own| own.as_path().starts_with(&target.real))
        };
        if let Some(target) = targets.iter().find(holds_own) {
            let path = target.real.display().to_string();
            return Err(Error::Unsavable { path, why: "holds myclaw's own files" });
        }
        let found = found.into_iter().collect();
        let is_removed = |path: &&PathBuf| {
            targets
                .iter()
                .all(|target| target.location != **path || target.change == Change::Remove)
        };
        let missing = targets.iter().map(|target| &target.location).filter(|path| !path.exists());
        let removed = missing.filter(is_removed).filter_map(|path| RawPath::new(path)).collect();
        Ok(Targets { roots, covered, found, removed, own_folder, file_bytes, listing_bytes })
    }

    /// What a copy has to cover: the targets, and each missing folder on the way to one.
    pub(super) fn roots(&self, targets: &[TargetPath], protect: &[TargetPath]) -> Result<Roots> {
        let mut wanted = Vec::new();
        for target in targets {
            match target.change {
                Change::Read => {}
                Change::Create => wanted.push((&target.real, Extent::Itself)),
                // Some programs write through a link, and others put a file in its place.
                Change::Write => {
                    wanted
                        .extend([(&target.real, Extent::Below), (&target.location, Extent::Below)]);
                }
                Change::Move | Change::Remove => wanted.push((&target.location, Extent::Below)),
            }
        }
        wanted.extend(protect.iter().map(|folder| (&folder.real, Extent::Below)));
        wanted.dedup();
        let is_sink = |path: &PathBuf| {
            let mut touching = targets.iter().filter(|target| target.location == *path);
            SINKS.iter().any(|sink| path == Path::new(sink))
                && touching.all(|target| target.change == Change::Write)
        };
        let mut roots = Roots::default();
        for (path, extent) in wanted.into_iter().filter(|(path, _)| !is_sink(path)) {
            self.add_root(&mut roots, path, extent)?;
        }
        Ok(roots)
    }

    fn add_root(&self, roots: &mut Roots, path: &Path, extent: Extent) -> Result<()> {
        let refuse = |why| Error::Unsavable { path: path.display().to_string(), why };
        if extent == Extent::Itself && path.is_dir() {
            return Ok(());
        }
        if path.starts_with(&self.own_path) {
            return Err(refuse("is one of myclaw's own files"));
        }
        if path.starts_with("/proc") || path.starts_with("/sys") {
            return Err(refuse("belongs to the kernel"));
        }
        let root = RawPath::new(path).ok_or_else(|| refuse("cannot be copied as a whole"))?;
        match disk::open_parent(&root) {
            Ok(folder) => {
                if Entry::new(&folder, &root)
                    .glance()
                    .is_ok_and(|found| found.is_some_and(|node| node.is_special()))
                {
                    return Err(refuse("is a device, a pipe or a socket"));
                }
            }
            Err(Blocked::Missing(first)) => {
                for folder in root.ancestors().take_while(|folder| folder.is_within(&first)) {
                    roots.add(folder, Extent::Itself);
                }
            }
            Err(_) => {}
        }
        roots.add(root, extent);
        Ok(())
    }
}

pub(super) fn with_side_files(mut roots: Roots) -> Roots {
    let side_files: Vec<_> = roots.iter().flat_map(|(root, _)| database::family(root)).collect();
    side_files.into_iter().for_each(|path| roots.add(path, Extent::Itself));
    roots
}

/// The last parts of a few paths, or the number of many.
pub(super) fn names<'a>(paths: impl Iterator<Item = &'a RawPath>) -> Option<String> {
    names_among(paths, &[])
}

/// The same, with the whole path where one of the `others` ends alike.
fn names_among<'a>(
    paths: impl Iterator<Item = &'a RawPath>,
    others: &[&RawPath],
) -> Option<String> {
    let name = |path: &RawPath| match others
        .iter()
        .any(|other| *other != path && other.name() == path.name())
    {
        true => path.to_string(),
        false => String::from_utf8_lossy(path.name()).into_owned(),
    };
    let names: Vec<_> = paths.map(name).collect();
    match &names[..] {
        [] => None,
        [only] => Some(only.to_string()),
        [first @ .., last] if names.len() <= NAMED_MAX => {
            Some(format!("{} and {last}", first.join(", ")))
        }
        _ => Some(count(names.len(), "path")),
    }
}
