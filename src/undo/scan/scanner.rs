//! One look at each entry under some roots. It follows no link, and stays out of myclaw's folder.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::version::Version;
use crate::git::Locator;
use crate::policy::Generated;
use crate::undo::disk::{self, Blocked, Entry, Parents};
use crate::undo::generated::{ToolFolder, ToolFolders};
use crate::undo::node::{Inode, Kind, Node};
use crate::undo::path::RawPath;
use crate::undo::walk::{DEPTH_MAX, ENTRY_BYTES, Extent, LISTING_BYTES_MAX, Roots};
use crate::undo::{Error, Result};

/// The folders this far down are shared out among threads.
const SHARED_DEPTH: usize = 2;
/// A thread is started for each so many entries that the project had last time.
const ENTRIES_PER_THREAD: usize = 2000;
const THREADS_MAX: usize = 8;

/// What a look at some roots found. No file has been read.
#[derive(Debug, Default)]
pub(in crate::undo) struct Scan {
    /// The entries that may differ from the copy, or whose content it lacks.
    pub found: Vec<(RawPath, Node)>,
    /// The entries of the copy that are no longer there.
    pub gone: Vec<RawPath>,
    /// A project's build output and its installed dependencies, which were left out.
    pub output: Vec<RawPath>,
    pub dependencies: Vec<RawPath>,
    /// The entries that cannot be looked into, and why.
    pub blind: Vec<(RawPath, String)>,
    /// Where myclaw's own folder was met.
    pub own_folder: Option<RawPath>,
    /// How many files and links there are, those of git aside.
    pub files: u64,
    /// The size of the files that the copy has as they are.
    pub saved_bytes: u64,
    /// About what the descriptions of all entries take.
    pub listing_bytes: u64,
}

/// What a scan of a project knows beforehand.
struct Project<'a> {
    last: &'a Version,
    tools: ToolFolders,
    git: Locator,
}

struct Scanner<'a> {
    project: Option<&'a Project<'a>>,
    own: Inode,
    listing_bytes_max: u64,
    /// The path that is being looked at.
    path: Vec<u8>,
    /// Which entries of the version's listing have been met, and which of its changes.
    met: Vec<bool>,
    met_changed: HashSet<&'a RawPath, foldhash::fast::RandomState>,
    /// The folders that are left for the threads, while they are being collected.
    deferred: Option<Vec<(RawPath, Area)>>,
    scan: Scan,
}

/// Where in a project an entry is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Area {
    Work,
    Git,
    /// It is a root that does not cover what it holds.
    Alone,
}

impl Scan {
    /// Finds all that is under `roots`. `own` is the inode of myclaw's folder.
    pub(crate) fn of_roots(roots: &Roots, own: Inode, listing_bytes_max: u64) -> Result<Self> {
        let mut scanner = Scanner { listing_bytes_max, ..Scanner::new(None, own) };
        scanner.visit_roots(roots)?;
        Ok(scanner.scan)
    }

    /// Finds how `folders`, the project first, differ from their last `version`.
    pub(super) fn of_project(folders: &[RawPath], version: &Version, own: Inode) -> Result<Self> {
        let Some(top) = folders.first() else { return Ok(Self::default()) };
        Self::of_folders_in(top, folders, version, own)
    }

    /// The same for any folders, in or around the project at `top`.
    pub(super) fn of_folders_in(
        top: &RawPath,
        folders: &[RawPath],
        version: &Version,
        own: Inode,
    ) -> Result<Self> {
        let tools = ToolFolders::around(top.clone());
        let project = Project { last: version, tools, git: Locator::default() };
        let new_scanner = || Scanner::new(Some(&project), own);
        let mut scanner = Scanner { deferred: Some(Vec::new()), ..new_scanner() };
        let mut roots = Roots::default();
        folders.iter().for_each(|folder| roots.add(folder.clone(), Extent::Below));
        scanner.visit_roots(&roots)?;
        let (deferred, next) = (scanner.deferred.take().unwrap_or_default(), AtomicUsize::new(0));
        let threads = match (version.listing.tree.len() / ENTRIES_PER_THREAD).min(THREADS_MAX) {
            0 | 1 => 1,
            wanted => wanted.min(std::thread::available_parallelism().map_or(1, usize::from)),
        };
        std::thread::scope(|scope| {
            let help = || {
                let mut helper = new_scanner();
                helper.visit_deferred(&deferred, &next).map(|()| helper)
            };
            let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(help)).collect();
            scanner.visit_deferred(&deferred, &next)?;
            helpers.into_iter().try_for_each(|helper| {
                scanner
                    .merge(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
            })
        })?;
        let Scanner { met, met_changed, mut scan, .. } = scanner;
        let listed = version.listing.tree.keys().zip(met).filter(|(_, is_met)| !is_met);
        let listed =
            listed.map(|(path, _)| path).filter(|path| !version.changed.contains_key(*path));
        let changed = (version.changed.iter())
            .filter(|(path, node)| node.is_some() && !met_changed.contains(path))
            .map(|(path, _)| path);
        let is_hidden = |path: &RawPath| scan.blind.iter().any(|(blind, _)| path.is_within(blind));
        scan.gone.extend(listed.chain(changed).filter(|path| !is_hidden(path)).cloned());
        Ok(scan)
    }
}

impl<'a> Scanner<'a> {
    fn new(project: Option<&'a Project<'a>>, own: Inode) -> Self {
        Self {
            project,
            own,
            listing_bytes_max: LISTING_BYTES_MAX,
            path: Vec::new(),
            met: vec![false; project.map_or(0, |project| project.last.listing.tree.len())],
            met_changed: HashSet::default(),
            deferred: None,
            scan: Scan::default(),
        }
    }

    fn visit_roots(&mut self, roots: &Roots) -> Result<()> {
        let mut parents = Parents::default();
        for (root, extent) in roots.iter() {
            self.path = root.as_bytes().to_vec();
            match parents.entry(root) {
                Ok(entry) if extent == Extent::Itself => self.visit(entry, Area::Alone, 0)?,
                Ok(entry) => self.visit(entry, Area::Work, 0)?,
                Err(Blocked::Missing(_) | Blocked::NoFolder(_)) => {}
                // A folder that was to be made on the way is a link now, so this is absent.
                Err(Blocked::Link(above)) if roots.covers(&above) => {}
                Err(blocked) => self.note_blocked(blocked),
            }
        }
        Ok(())
    }

    fn note_blocked(&mut self, blocked: Blocked) {
        let cause = match blocked {
            Blocked::Io(cause) => disk::cause(&cause),
            blocked => blocked.to_string(),
        };
        self.scan.blind.push((self.here(), cause));
    }

    fn visit_deferred(&mut self, deferred: &[(RawPath, Area)], next: &AtomicUsize) -> Result<()> {
        let mut parents = Parents::default();
        while let Some((folder, area)) = deferred.get(next.fetch_add(1, Ordering::Relaxed)) {
            self.path = folder.as_bytes().to_vec();
            match parents.entry(folder) {
                Ok(entry) => self.visit(entry, *area, SHARED_DEPTH)?,
                Err(blocked) => self.note_blocked(blocked),
            }
        }
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.met.iter_mut().zip(other.met).for_each(|(own, is_met)| *own |= is_met);
        self.met_changed.extend(other.met_changed);
        let Scan {
            found,
            gone,
            output,
            dependencies,
            blind,
            files,
            saved_bytes,
            listing_bytes,
            ..
        } = other.scan;
        self.scan.found.extend(found);
        self.scan.gone.extend(gone);
        self.scan.output.extend(output);
        self.scan.dependencies.extend(dependencies);
        self.scan.blind.extend(blind);
        self.scan.files += files;
        self.scan.saved_bytes += saved_bytes;
        self.count(listing_bytes)
    }

    fn count(&mut self, listing_bytes: u64) -> Result<()> {
        self.scan.listing_bytes += listing_bytes;
        if self.scan.listing_bytes > self.listing_bytes_max { Err(Error::TooMany) } else { Ok(()) }
    }

    /// What the copy has at the present path.
    fn meet(&mut self) -> Option<&'a Node> {
        let version = self.project?.last;
        if let Some((path, node)) = version.changed.get_key_value(&self.path[..]) {
            self.met_changed.insert(path);
            return node.as_ref();
        }
        let (position, _, node) = version.listing.tree.get_full(&self.path[..])?;
        self.met[position] = true;
        Some(node)
    }

    fn here(&self) -> RawPath {
        RawPath::from_bytes(&self.path)
    }

    fn visit(&mut self, entry: Entry<'_>, area: Area, depth: usize) -> Result<()> {
        self.count(ENTRY_BYTES + self.path.len() as u64)?;
        let saved = self.meet();
        let node = match entry.glance() {
            Ok(Some(node)) => node,
            Ok(None) => {
                self.scan.gone.extend(saved.map(|_| RawPath::from_bytes(&self.path)));
                return Ok(());
            }
            Err(cause) => {
                self.note_blocked(cause.into());
                return Ok(());
            }
        };
        if node.is_folder() && area != Area::Alone {
            if let Some(deferred) = self.deferred.as_mut().filter(|_| depth == SHARED_DEPTH) {
                deferred.push((RawPath::from_bytes(&self.path), area));
                return Ok(());
            }
            return self.visit_folder(entry, node, saved, area, depth);
        }
        self.scan.files += u64::from(area == Area::Work && !node.is_special());
        if saved.is_some_and(|saved| is_untouched(saved, &node)) {
            self.scan.saved_bytes += saved.and_then(Node::file).map_or(0, |file| file.size);
        } else {
            self.scan.found.push((self.here(), node));
        }
        Ok(())
    }

    fn visit_folder(
        &mut self,
        entry: Entry<'_>,
        node: Node,
        saved: Option<&Node>,
        area: Area,
        depth: usize,
    ) -> Result<()> {
        let opened = entry.open_folder().and_then(|folder| {
            let names: Vec<_> = disk::names(&folder)?.collect::<io::Result<_>>()?;
            Ok((disk::inode(&rustix::fs::fstat(&folder)?), folder, names))
        });
        if opened.as_ref().is_ok_and(|(inode, ..)| *inode == self.own) {
            self.scan.own_folder = Some(self.here());
            return Ok(());
        }
        let names = opened.as_ref().map_or(&[][..], |(_, _, names)| names);
        let has = |wanted: &str| names.iter().any(|name| name == wanted.as_bytes());
        let tool = self.tool_folder(area, entry.name, &has);
        if let Some(tool) = tool.as_ref().filter(|_| saved.is_none()) {
            if tool.kind == Generated::Dependencies {
                self.scan.dependencies.push(self.here());
                return Ok(());
            } else if !names.iter().any(|name| tool.is_foreign(&tool.path.join(name))) {
                self.scan.output.push(self.here());
                return Ok(());
            }
        }
        let area = if has("HEAD") && self.is_git_folder() { Area::Git } else { area };
        let opened = match opened {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                self.scan.gone.extend(saved.map(|_| RawPath::from_bytes(&self.path)));
                return Ok(());
            }
            Ok(_) if depth == DEPTH_MAX => {
                Err(io::Error::other("its folders are nested too deeply"))
            }
            opened => opened,
        };
        if !saved.is_some_and(|saved| is_untouched(saved, &node)) {
            self.scan.found.push((self.here(), node));
        }
        let Ok((_, folder, names)) = opened.map_err(|cause| self.note_blocked(cause.into())) else {
            return Ok(());
        };
        let output = tool.filter(|tool| tool.kind == Generated::Output);
        let length = self.path.len();
        for name in &names {
            self.path.push(b'/');
            self.path.extend(name);
            match output.as_ref().is_some_and(|output| self.is_part_of(output)) {
                true => self.scan.output.push(self.here()),
                false => self.visit(Entry { folder: folder.as_fd(), name }, area, depth + 1)?,
            }
            self.path.truncate(length);
        }
        Ok(())
    }

    /// The present folder, if a tool fills it. `has` tells the names in it.
    fn tool_folder(
        &self,
        area: Area,
        name: &[u8],
        has: &dyn Fn(&str) -> bool,
    ) -> Option<ToolFolder> {
        let project = self.project.filter(|_| area == Area::Work)?;
        let is_candidate = Generated::by_name(OsStr::from_bytes(name)).is_some()
            || Generated::MARKERS.iter().any(|(marker, _)| has(marker));
        let folder = is_candidate.then(|| self.here())?;
        project
            .tools
            .recognise(&folder, |marker| has(marker).then(|| folder.join(marker.as_bytes())))
    }

    /// Whether the present entry is the tool's, in a folder that holds a person's files too. What
    /// has a copy keeps it, or a marker could put anything out of undo's reach.
    fn is_part_of(&self, output: &ToolFolder) -> bool {
        let path = self.here();
        let is_marker =
            Generated::MARKERS.iter().any(|(marker, _)| path.name() == marker.as_bytes());
        !is_marker
            && self.project.is_some_and(|project| project.last.get(&path).is_none())
            && !output.is_foreign(&path)
    }

    /// Whether the present folder is one of git's, in a project.
    fn is_git_folder(&self) -> bool {
        let path = Path::new(OsStr::from_bytes(&self.path));
        self.project.is_some_and(|project| project.git.is_git_folder(path))
    }
}

/// Whether an entry is sure to be as its copy has it. For a file that takes a ctime that was
/// already long past when the copy was made, since a write in the same instant would not show.
fn is_untouched(saved: &Node, now: &Node) -> bool {
    let is_same = match (&saved.kind, &now.kind) {
        (Kind::File(saved), Kind::File(now)) => {
            saved.digest.is_some()
                && saved.settled.is_some()
                && (saved.settled, saved.inode, saved.size) == (now.settled, now.inode, now.size)
        }
        (saved, now) => saved == now,
    };
    is_same && (saved.mode, saved.owner) == (now.mode, now.owner)
}
