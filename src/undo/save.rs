//! Saving an action's targets before it runs, and noting what it changed.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use rustix::fs::{Access, AtFlags};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::change::{After, Before};
use super::disk::{self, Blocked, Entry};
use super::node::{Kind, Node, Tree};
use super::path::RawPath;
use super::store::{Limit, Lookup, Name, Notes, Role, Store, Writer};
use super::walk::{Extent, LISTING_BYTES_MAX, Roots, Visit, Walk};
use super::{Error, Result};
use crate::approval::{Change, CopyPlan, RequestDetails, RequestId, TargetPath};
use crate::text::count;

/// So many absent paths can be described in the ledger itself, with no file in the store.
const ABSENT_MAX: usize = 16;
/// So many targets are named on a card.
const NAMED_MAX: usize = 3;
/// Writing to these changes nothing.
const SINKS: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/tty"];

/// How a grant's record describes its copy. It holds no content, and no digest of any.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Saved {
    /// None of the targets existed. `folders` may be made, but what is put in them is not covered.
    Absent { paths: Vec<PathBuf>, folders: Vec<PathBuf> },
    /// The number of its `before` snapshot.
    Snapshot(u32),
    /// The number of its `project` snapshot, from which its change is worked out when it ends.
    Project(u32),
    /// Its executor saves each path as the command comes to change it.
    Journal,
}

impl Store {
    /// Whether a request's targets and protected folders can be saved, with a phrase for its card:
    /// what undo would restore, or why it cannot. No file is read.
    pub fn survey(
        &self,
        targets: &[TargetPath],
        protect: &[TargetPath],
    ) -> (CopyPlan, Option<String>) {
        match self.describe(targets, protect) {
            Ok(None) => (CopyPlan::Nothing, None),
            Ok(phrase) => (CopyPlan::Planned, phrase),
            Err(error) => (CopyPlan::Impossible, Some(error.to_string())),
        }
    }

    pub(super) fn describe(
        &self,
        targets: &[TargetPath],
        protect: &[TargetPath],
    ) -> Result<Option<String>> {
        let roots = self.roots(targets, protect)?;
        let mut present = Tree::new();
        let (mut files, mut bytes, mut specials) = (0, 0, 0);
        let tops: Vec<_> = roots.iter().collect();
        let walk = self.walk_within_limits(targets, &roots, &mut |path, entry, node| {
            if let Some(file) = node.file() {
                rustix::fs::accessat(entry.folder, entry.name, Access::READ_OK, AtFlags::empty())
                    .map_err(|cause| Error::unreadable(path, &cause.into()))?;
                bytes += file.size;
            }
            files += u64::from(!node.is_folder() && !node.is_special());
            specials += u64::from(node.is_special());
            if tops.binary_search_by_key(&path, |(top, _)| top).is_ok() {
                present.insert(path.clone(), node);
            }
            Ok(())
        })?;
        if bytes > 0 {
            self.require_room(bytes + walk.listing_bytes)?;
        }
        let is_innermost =
            |top: &RawPath| !tops.iter().any(|(other, _)| *other != top && other.is_within(top));
        let absent = (tops.iter())
            .filter(|(top, extent)| {
                !present.contains_key(*top) && (*extent == Extent::Below || is_innermost(top))
            })
            .map(|(top, _)| *top);
        let size = format!("{}, {}", count(files, "file"), ByteSize(bytes));
        let doings = [
            names(present.keys()).map(|names| format!("restore {names} ({size})")),
            names(absent).map(|names| format!("remove {names}")),
        ];
        let parts = [
            doings.into_iter().flatten().reduce(|first, second| format!("{first} and {second}")),
            (specials > 0).then(|| format!("but not {}", count(specials, "special file"))),
            walk.own_folder.map(|own| format!("but not myclaw's own folder {own}")),
        ];
        Ok(parts.into_iter().flatten().reduce(|all, part| format!("{all}, {part}")))
    }

    /// Gives `writer` the content of the targets and the protected folders, and describes them.
    pub(super) fn keep_targets(
        &self,
        writer: &mut Writer<'_>,
        targets: &[TargetPath],
        protect: &[TargetPath],
    ) -> Result<Before> {
        let (roots, mut tree) = (self.roots(targets, protect)?, Tree::new());
        self.walk_within_limits(targets, &roots, &mut |path, entry, node| {
            tree.insert(path.clone(), keep(writer, path, entry, node)?);
            Ok(())
        })?;
        Ok(Before { roots, tree })
    }

    /// Saves a request's targets and protected folders durably, and gives the description that
    /// goes into its grant's record.
    pub fn save(&self, request_id: RequestId, details: &RequestDetails) -> Result<Value> {
        let mut writer = Writer::new(self, Limit::Copy);
        let Before { roots, tree } =
            self.keep_targets(&mut writer, &details.targets, &details.protect)?;
        if !details.protect.is_empty() {
            writer.notes.named = Some(self.roots(&details.targets, &[])?);
        }
        let paths = |wanted| {
            let reaching = roots.iter().filter(|(_, extent)| *extent == wanted);
            reaching.map(|(root, _)| root.as_path().to_owned()).collect()
        };
        if tree.is_empty() && details.protect.is_empty() && roots.iter().count() <= ABSENT_MAX {
            let absent =
                Saved::Absent { paths: paths(Extent::Below), folders: paths(Extent::Itself) };
            if let Ok(described) = serde_json::to_value(absent) {
                return Ok(described);
            }
        }
        // Two answers can race to save one request, and the loser's copy is then let go.
        let number = fastrand::u32(1..);
        writer.commit(before(request_id, number), vec![request_id], &Before { roots, tree })?;
        Ok(serde_json::json!(Saved::Snapshot(number)))
    }

    /// Removes the copy that `files` describes, because its grant fell through.
    pub fn let_go(&self, request_id: RequestId, files: &Value) -> Result<()> {
        match Saved::deserialize(files) {
            Ok(Saved::Snapshot(number)) => self.remove(before(request_id, number)),
            Ok(Saved::Project(number)) => {
                self.remove(Name { role: Role::Project, ..before(request_id, number) })
            }
            _ => Ok(()),
        }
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

    /// Visits everything under `roots`, and fails as soon as it is clear that no copy would do.
    fn walk_within_limits(
        &self,
        targets: &[TargetPath],
        roots: &Roots,
        visit: &mut impl Visit,
    ) -> Result<Walk> {
        let too_large = |limit, key| Error::TooLarge { limit, key };
        let mut walk = Walk::new(self.own, LISTING_BYTES_MAX);
        let (mut bytes, config, capacity) = (0_u64, self.config(), self.capacity());
        walk.run(roots, &mut |path, entry, node| {
            bytes = bytes.saturating_add(node.file().map_or(0, |file| file.size));
            if bytes > config.max_action {
                Err(too_large(config.max_action, "max_action"))
            } else if bytes > capacity {
                Err(too_large(config.max_total, "max_total"))
            } else {
                visit(path, entry, node)
            }
        })?;
        walk.require_all()?;
        if bytes + walk.listing_bytes > capacity {
            return Err(too_large(config.max_total, "max_total"));
        }
        // A protected folder is saved around myclaw's own, but a target would take it along.
        let holder = walk.own_folder.as_ref().and_then(|own| {
            targets.iter().find(|target| {
                !matches!(target.change, Change::Read | Change::Create)
                    && own.as_path().starts_with(&target.real)
            })
        });
        match holder {
            Some(target) => Err(Error::Unsavable {
                path: target.real.display().to_string(),
                why: "holds myclaw's own files",
            }),
            None => Ok(walk),
        }
    }
}

pub(super) fn before(owner: RequestId, number: u32) -> Name {
    Name { owner, number: number.into(), role: Role::Before }
}

/// The copy that a grant's record describes.
pub(super) fn read_before(
    lookup: &mut Lookup,
    request_id: RequestId,
    files: &Value,
) -> Result<(Before, Notes)> {
    match Saved::deserialize(files).map_err(|_| Error::Missing)? {
        Saved::Snapshot(number) => lookup.read_with_notes(before(request_id, number)),
        Saved::Project(_) | Saved::Journal => match lookup.read_with_notes(before(request_id, 0)) {
            // Of a command that changed nothing, only that is stored.
            Err(Error::Missing) => {
                match lookup.read_with_notes::<After>(Name::after(request_id))? {
                    (after, notes) if after.changed.is_empty() && after.blind.is_empty() => {
                        Ok((Before::default(), notes))
                    }
                    _ => Err(Error::Missing),
                }
            }
            read => read,
        },
        Saved::Absent { paths, folders } => {
            let mut roots = Roots::default();
            for (paths, extent) in [(paths, Extent::Below), (folders, Extent::Itself)] {
                for path in paths {
                    roots.add(RawPath::new(&path).ok_or(Error::Missing)?, extent);
                }
            }
            Ok((Before { roots, tree: Tree::new() }, Notes::default()))
        }
    }
}

/// Gives a file's content to `writer`, and completes the node with all that a restore needs.
pub(super) fn keep(
    writer: &mut Writer<'_>,
    path: &RawPath,
    entry: Entry<'_>,
    mut node: Node,
) -> Result<Node> {
    match &mut node.kind {
        Kind::File(state) => {
            let file = entry.open_file(state).map_err(|cause| Error::unreadable(path, &cause))?;
            let (digest, size) = writer.add_file(path, &file, state.size)?;
            (state.digest, state.size) = (Some(digest), size);
            node.attributes = disk::attributes(&file);
        }
        Kind::Folder => {
            node.attributes = entry.open_folder().map(disk::attributes).unwrap_or_default()
        }
        Kind::Link(_) | Kind::Special(_) => {}
    }
    Ok(node)
}

/// The last parts of a few paths, or the number of many.
pub(super) fn names<'a>(paths: impl Iterator<Item = &'a RawPath>) -> Option<String> {
    let names: Vec<_> = paths.map(|path| String::from_utf8_lossy(path.name())).collect();
    match &names[..] {
        [] => None,
        [only] => Some(only.to_string()),
        [first @ .., last] if names.len() <= NAMED_MAX => {
            Some(format!("{} and {last}", first.join(", ")))
        }
        _ => Some(count(names.len(), "path")),
    }
}
