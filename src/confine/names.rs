//! Making, moving and removing names, and changing attributes, for the command.
//!
//! A call that would fail anyway gets the kernel's own error, so that nobody is asked about it.

use std::ffi::CString;
use std::fs;
use std::os::fd::AsRawFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{
    Access, AtFlags, CWD, FileType, Mode, RenameFlags, Stat, accessat, chmod, fchmod, linkat,
    mkdirat, mknodat, removexattr, renameat_with, setxattr, symlinkat, unlinkat, utimensat,
};
use rustix::io::Errno;

use super::bounds::{Act, Edit, Ruling};
use super::call::{Attribute, Name, Node, Subject};
use super::caller::{Caller, Reply, checked, errno_of};
use super::effect::Effect;
use super::git;
use super::open::SETS_ID;
use super::resolve::{Entry, Made, entry_in, identity, is_fixed, kind_of};
use super::supervisor::{Copy, Handled, Supervisor};
use crate::undo::Intent;

impl Supervisor {
    pub(super) fn make(&mut self, caller: &Caller, name: &Name, node: &Node) -> Handled {
        let edit = match node {
            Node::Folder(_) => Edit::NewFolder,
            Node::Symlink(target) if target.is_empty() => return Err(Errno::NOENT.into()),
            Node::Symlink(_) => Edit::Symlink,
            Node::Special(_) => Edit::NewFile,
        };
        let Entry { folder, name, path, .. } = self.vacancy(caller, name, edit)?;
        if let Node::Symlink(target) = node {
            self.permit_link(&path, Path::new(target))?;
        }
        match node {
            Node::Special(mode)
                if matches!(mode & libc::S_IFMT, libc::S_IFIFO | libc::S_IFSOCK) =>
            {
                self.prepare_special(&path)?
            }
            _ => self.prepare(&path, edit)?,
        }
        match node {
            Node::Folder(mode) => caller.with_umask(|| mkdirat(folder, name, *mode))?,
            Node::Symlink(target) => symlinkat(target, folder, name)?,
            Node::Special(mode) => {
                let kind = match FileType::from_raw_mode(*mode) {
                    _ if mode & libc::S_IFMT == 0 => FileType::RegularFile,
                    FileType::CharacterDevice | FileType::BlockDevice => Err(Errno::PERM)?,
                    kind => kind,
                };
                caller.with_umask(|| {
                    mknodat(folder, name, kind, Mode::from_raw_mode(*mode) - SETS_ID, 0)
                })?;
            }
        }
        Ok(Reply::Done)
    }

    /// A host's file tool follows links after the hook has looked, so a link at `path` may lead
    /// only to what the agent can read.
    fn permit_link(&mut self, path: &Path, target: &Path) -> Handled<()> {
        let folder = path.parent().unwrap_or(path);
        let real = self.bounds.policy.resolve(&folder.join(target), folder).map(|it| it.real);
        // Where a name before `..` leads can be changed later.
        let mut after_names =
            target.components().skip_while(|it| !matches!(it, Component::Normal(_)));
        let is_unsure = after_names.any(|it| it == Component::ParentDir);
        let mut on_the_way =
            target.ancestors().filter(|it| !it.ends_with("..") && it.file_name().is_some());
        let is_fixed = |it: &Path| {
            let place = self.bounds.policy.resolve(&folder.join(it), folder);
            place.is_ok_and(|it| {
                matches!(
                    self.bounds.judge(Act::Change(&it.location, Edit::Delete)),
                    Ruling::Hold(_)
                )
            })
        };
        if is_unsure && !on_the_way.all(is_fixed) {
            self.hold(Effect::Write(path.to_owned()), "a link that could later lead anywhere")?;
        }
        // A loop of links leads nowhere.
        let Ok(real) = real else { return Ok(()) };
        self.obey(self.bounds.link_to(&real), Act::Read(&real)).map(drop)
    }

    /// The same for a link that gets another name.
    fn permit_moved_link(&mut self, from: &Path, to: &Path) -> Handled<()> {
        self.permit_link(to, &from.read_link().map_err(errno_of)?)
    }

    /// The place for a new name.
    pub(super) fn vacancy(&self, caller: &Caller, name: &Name, edit: Edit) -> Handled<Entry> {
        match self.resolver.entry(caller, name)? {
            Entry { stat: Some(_), .. } => Err(Errno::EXIST.into()),
            entry if entry.has_slash() && edit != Edit::NewFolder => Err(Errno::NOENT.into()),
            entry => Ok(entry),
        }
    }

    pub(super) fn remove(&mut self, caller: &Caller, name: &Name, is_folder: bool) -> Handled {
        let entry = self.resolver.entry(caller, name)?;
        let stat = entry.stat.ok_or(Errno::NOENT)?;
        // Programs try `unlink` to learn that something is a folder, and `rmdir` that it is full.
        let foreseen = match is_a_folder(&stat) {
            false if is_folder || entry.has_slash() => Some(Errno::NOTDIR),
            true if !is_folder => Some(Errno::ISDIR),
            _ => None,
        };
        let is_full = || fs::read_dir(&entry.path).is_ok_and(|mut names| names.next().is_some());
        match self.bounds.judge(Act::Change(&entry.path, Edit::Delete)) {
            _ if entry.is_fixed() => {}
            _ if let Some(errno) = foreseen => {
                if is_folder || !entry.has_slash() {
                    accessat(&entry.folder, ".", Access::WRITE_OK, AtFlags::empty())?;
                }
                return Err(errno.into());
            }
            Ruling::Hold(_) | Ruling::Refuse(_) | Ruling::RefuseAsReadOnly
                if is_folder && is_full() =>
            {
                Err(Errno::NOTEMPTY)?
            }
            ruling => self.prepare_as(ruling, &entry.path, Edit::Delete)?,
        }
        let flags = if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        unlinkat(&entry.folder, &entry.name, flags)?;
        Ok(Reply::Done)
    }

    pub(super) fn rename(
        &mut self,
        caller: &Caller,
        from: &Name,
        to: &Name,
        flags: RenameFlags,
    ) -> Handled {
        // The errors come in the kernel's order.
        let (from, to) = (self.resolver.split(caller, from)?, self.resolver.split(caller, to)?);
        let exchanges = flags.contains(RenameFlags::EXCHANGE);
        if is_fixed(from.1) || is_fixed(to.1) {
            renameat_with(&from.0.handle, from.1, &to.0.handle, to.1, flags)?;
            return Ok(Reply::Done);
        }
        let from = entry_in(from.0, from.1)?;
        let moved = from.stat.ok_or(Errno::NOENT)?;
        let to = entry_in(to.0, to.1)?;
        match to.stat {
            Some(_) if flags.contains(RenameFlags::NOREPLACE) => Err(Errno::EXIST)?,
            None if exchanges => Err(Errno::NOENT)?,
            Some(there) if !exchanges && is_a_folder(&moved) && !is_a_folder(&there) => {
                Err(if to.path.starts_with(&from.path) { Errno::INVAL } else { Errno::NOTDIR })?;
            }
            _ if flags.is_empty() && self.replace_settings(&from, &to)? => return Ok(Reply::Done),
            _ => {}
        }
        let mut copies = self.permit_move(&from.path, &moved, &to.path, to.stat.is_some())?;
        if let Some(back) = to.stat.as_ref().filter(|_| exchanges) {
            self.permit_move(&to.path, back, &from.path, true)?;
        }
        // Scratch space is cleaned up, so undo needs a copy of its own.
        let is_own = |path: &Path| self.bounds.policy.scratch().is_some_and(|it| it.contains(path));
        if copies.0 == Copy::Wanted && is_own(&to.path) && !is_own(&from.path) {
            return Err(Errno::XDEV.into());
        }
        // A move with one end saved is saved at both, even if the program goes on to copy and remove.
        if copies == (Copy::Wanted, Copy::Needless) {
            self.bounds.follow(&to.path);
        } else if copies == (Copy::Needless, Copy::Wanted) && self.bounds.is_from_before(&from.path)
        {
            self.bounds.follow(&from.path);
            copies.0 = Copy::Wanted;
        }
        let must_be_copied = (is_a_folder(&moved) || exchanges)
            && self.crosses_into_or_out_of_scratch(&from.path, &to.path);
        let intent = Intent::Rename { from: &from.path, to: &to.path, exchange: exchanges };
        match copies {
            (Copy::Needless, Copy::Needless) => {}
            (Copy::Needless, _) if must_be_copied => {}
            // The command made it where nothing is saved, so it has no place to go back to.
            (Copy::Needless, _) if !is_a_folder(&moved) && !exchanges => {
                self.save_write(&to.path)?;
                self.note_own(&from.path);
            }
            _ => self.save(intent, Effect::Write(to.path.clone()))?,
        }
        if must_be_copied {
            // Programs then copy it, and each file is checked by itself.
            return Err(Errno::XDEV.into());
        }
        renameat_with(&from.folder, &from.name, &to.folder, &to.name, flags)?;
        Ok(Reply::Done)
    }

    fn crosses_into_or_out_of_scratch(&self, from: &Path, to: &Path) -> bool {
        let is_free = |path, edit| self.bounds.judge(Act::Change(path, edit)) == Ruling::Free;
        is_free(from, Edit::Delete) != is_free(to, Edit::NewFolder)
    }

    /// Checks both ends of a move, and of all that a folder takes along.
    fn permit_move(
        &mut self,
        from: &Path,
        moved: &Stat,
        to: &Path,
        replaces: bool,
    ) -> Handled<(Copy, Copy)> {
        let kind = kind_of(moved);
        let holds_store = |store: &PathBuf| store.starts_with(from);
        if kind == FileType::Directory
            && self.bounds.policy.credential_stores().iter().any(holds_store)
        {
            return Err(self.refuse(&Effect::Delete(from.into()), "it holds a credential store"));
        }
        self.permit_new_name(from, kind == FileType::Symlink, to)?;
        let edit = match arrival(kind) {
            Edit::NewFile if replaces => Edit::Content,
            edit => edit,
        };
        let acts = [Act::Change(from, Edit::Delete), Act::Change(to, edit)];
        let rulings = acts.map(|act| self.bounds.judge(act));
        let copies = (self.obey(rulings[0], acts[0])?, self.obey(rulings[1], acts[1])?);
        if kind != FileType::Directory || self.crosses_into_or_out_of_scratch(from, to) {
            return Ok(copies);
        }
        self.follow_unreviewed(from, to)?;
        for inner in walkdir::WalkDir::new(from).min_depth(1) {
            let Ok(inner) = inner else {
                self.hold(acts[0].effect(), "a folder that cannot be looked through in full")?;
                continue;
            };
            let there = to.join(inner.path().strip_prefix(from).map_err(|_| Errno::INVAL)?);
            let edit = match inner.file_type() {
                kind if kind.is_dir() => Edit::NewFolder,
                kind if kind.is_symlink() => Edit::Symlink,
                _ => Edit::NewFile,
            };
            if edit != Edit::NewFolder {
                self.permit_new_name(inner.path(), edit == Edit::Symlink, &there)?;
            }
            let inside = [Act::Change(inner.path(), Edit::Delete), Act::Change(&there, edit)];
            for (act, granted) in inside.into_iter().zip(rulings) {
                match self.bounds.judge(act) {
                    ruling @ Ruling::Hold(_) if self.guarded_change(act).is_some() => {
                        if !git::moves_along(from, inner.path()) {
                            self.obey(ruling, act)?;
                        }
                    }
                    ruling if ruling == granted => {}
                    ruling => drop(self.obey(ruling, act)?),
                }
            }
        }
        Ok(copies)
    }

    /// A name that is open to reading is a way to read what had one that is not.
    fn permit_new_name(&mut self, from: &Path, is_link: bool, to: &Path) -> Handled<()> {
        match self.bounds.judge(Act::Read(from)) {
            _ if is_link => self.permit_moved_link(from, to),
            Ruling::Hold(_) if self.bounds.stays_unread(from, to) => Ok(()),
            ruling => self.obey(ruling, Act::Read(from)).map(drop),
        }
    }

    /// A second name is a way to read and to write a file, so it takes leave for both.
    pub(super) fn link(&mut self, caller: &Caller, from: &Subject, to: &Name) -> Handled {
        let found = self.resolver.subject(caller, from)?;
        let edit = arrival(found.kind());
        let to = self.vacancy(caller, to, Edit::NewFile)?;
        let source = match found.kind() {
            FileType::Directory => Ruling::Free,
            _ if !found.is_named && found.stat.st_nlink == 0 => Ruling::Free,
            _ if !found.is_named || self.bounds.judge(Act::Read(&found.path)) != Ruling::Free => {
                Ruling::RefuseSilently
            }
            // As it has two names then, a write to it is still held.
            _ if self.bounds.policy.is_in_store(&found.path)
                && self.bounds.project.contains(&to.path) =>
            {
                Ruling::Free
            }
            _ => self.bounds.judge(Act::Change(&found.path, Edit::Content)),
        };
        // Programs then copy the file, which is checked like any other read.
        if !matches!(source, Ruling::Free | Ruling::Save) {
            return Err(Errno::XDEV.into());
        }
        if edit == Edit::Symlink {
            self.permit_moved_link(&found.path, &to.path)?;
        }
        let copy = self.permit(Act::Change(&to.path, edit))?;
        match (source, copy) {
            (Ruling::Save, Copy::Wanted) => {
                let intent = Intent::Link { from: &found.path, to: &to.path };
                self.save(intent, Effect::Write(to.path.clone()))?;
            }
            (Ruling::Save, Copy::Needless) => self.save_write(&found.path)?,
            (_, Copy::Wanted) => self.save_write(&to.path)?,
            (_, Copy::Needless) => {}
        }
        linkat(CWD, found.by_handle(), &to.folder, &to.name, AtFlags::SYMLINK_FOLLOW)?;
        let is_changeable = || {
            matches!(
                self.bounds.judge(Act::Change(&found.path, Edit::Content)),
                Ruling::Free | Ruling::Save
            )
        };
        if found.stat.st_nlink == 0 || found.stat.st_nlink == 1 && is_changeable() {
            let is_unsaved = source == Ruling::Free
                && copy == Copy::Wanted
                && self.bounds.is_from_before(&found.path);
            self.linked.insert(identity(&found.stat), is_unsaved.then(|| found.path.clone()));
        }
        Ok(Reply::Done)
    }

    pub(super) fn alter(
        &mut self,
        caller: &Caller,
        subject: &Subject,
        attribute: &Attribute,
    ) -> Handled {
        let found = self.resolver.subject_after(caller, subject, self.made_last.as_ref())?;
        let is_found = |Made { file, path }: &Made| {
            *file == identity(&found.stat) && path.as_os_str() == found.path.as_os_str()
        };
        let is_terminal = || self.terminals.values().any(|own| own.path == found.path);
        match attribute {
            Attribute::Mode(mode)
                if mode.intersects(SETS_ID) && found.kind() == FileType::RegularFile =>
            {
                let why = "it would run with its owner's rights, whoever starts it";
                self.refuse(&Effect::Write(found.path.clone()), why);
                return Err(Errno::PERM.into());
            }
            Attribute::Length(_) if found.kind() != FileType::RegularFile => {}
            Attribute::Length(_) => self.prepare_content(&found)?,
            _ if found.is_named && is_terminal() => {}
            _ if self.made_last.as_ref().is_some_and(is_found) => self.note_touch(&found.path),
            Attribute::Times(_) if found.is_named => {
                let act = Act::Change(&found.path, Edit::Attributes);
                if self.permit(act)? == Copy::Wanted {
                    self.require_grant(&act.effect())?;
                    self.note_touch(&found.path);
                }
            }
            _ if found.is_named => self.prepare(&found.path, Edit::Attributes)?,
            _ if found.path.has_root() => self.prepare_content(&found)?,
            _ => {}
        }
        let path = found.by_handle();
        match attribute {
            Attribute::Length(length) => {
                let path = CString::new(path).map_err(|_| Errno::INVAL)?;
                // SAFETY: the path ends with a zero and outlives the call.
                checked(unsafe { libc::truncate(path.as_ptr(), *length) })?;
            }
            Attribute::Mode(mode) => match fchmod(&found.handle, *mode) {
                Err(Errno::BADF) => chmod(path, *mode)?,
                changed => changed?,
            },
            Attribute::Owner { user, group } => {
                let (handle, flags) = (found.handle.as_raw_fd(), libc::AT_EMPTY_PATH);
                // SAFETY: the path is a constant.
                checked(unsafe { libc::fchownat(handle, c"".as_ptr(), *user, *group, flags) })?;
            }
            Attribute::Times(times) => utimensat(&found.handle, "", times, AtFlags::EMPTY_PATH)?,
            Attribute::Set { name, value, flags } => setxattr(path, name, value, *flags)?,
            Attribute::Unset(name) => removexattr(path, name)?,
        }
        Ok(Reply::Done)
    }

    pub(super) fn save_write(&mut self, path: &Path) -> Handled<()> {
        self.save(Intent::Write(path), Effect::Write(path.to_owned()))
    }
}

fn is_a_folder(stat: &Stat) -> bool {
    kind_of(stat) == FileType::Directory
}

/// The change that a file of this kind makes to the name that it is given.
fn arrival(kind: FileType) -> Edit {
    match kind {
        FileType::Directory => Edit::NewFolder,
        FileType::Symlink => Edit::Symlink,
        _ => Edit::NewFile,
    }
}
