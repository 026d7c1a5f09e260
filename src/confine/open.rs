//! Opening a file for the command.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::fs::{
    Access, FileType, MemfdFlags, Mode, OFlags, fstat, major, memfd_create, minor, openat,
};
use rustix::io::Errno;

use super::bounds::{Act, Edit, Ruling};
use super::call::{Name, Subject};
use super::caller::{Caller, Reply, checked, errno_of};
use super::network;
use super::refusal::{Refusal, WayOut};
use super::resolve::{Destination, Entry, Found, Made, entry_in, identity, is_fixed, process_of};
use super::supervisor::{Handled, Shared, Stop, Supervisor};
use crate::approval::Reach;
use crate::platform::lock;
use crate::text::settings_without_secrets;
use crate::undo::Helper;

/// Devices that hold nothing of anybody's.
pub(super) const PLAIN_DEVICES: [&str; 5] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// Why any other is held.
pub(super) const DEVICE: &str = "a device";
/// Devices that only compute, by the start of their paths.
const ACCELERATORS: [&str; 3] = ["/dev/nvidia", "/dev/dri/renderD", "/dev/kfd"];
/// The numbers of `/dev/tty` and `/dev/ptmx`, and the first of any `/dev/pts/N`.
const OWN_TERMINAL: (u32, u32) = (5, 0);
const NEW_TERMINAL: (u32, u32) = (5, 2);
const TERMINALS: u32 = 136;

/// With these, a program runs as its owner or its group, whoever starts it.
pub(super) const SETS_ID: Mode = Mode::SUID.union(Mode::SGID);

/// The supervisor's copy of a descriptor is its own affair.
const OWN_FLAGS: OFlags = OFlags::CLOEXEC.union(OFlags::NOCTTY);

fn reads(flags: OFlags) -> bool {
    flags & OFlags::RWMODE != OFlags::WRONLY
}

fn writes(flags: OFlags) -> bool {
    flags.intersects(OFlags::RWMODE | OFlags::TRUNC)
}

fn reply(file: OwnedFd, flags: OFlags, mode: u32) -> Reply {
    let is_exclusive = writes(flags) && mode & 0o111 != 0;
    Reply::File { file, closes_on_exec: flags.contains(OFlags::CLOEXEC), is_exclusive }
}

/// What the command gets in place of a file that it must not write.
fn sink(flags: OFlags) -> Handled {
    Ok(reply(rustix::fs::open("/dev/null", OFlags::RDWR | OWN_FLAGS, Mode::empty())?, flags, 0))
}

impl Shared {
    /// Answers the commonest call, unless it takes more than a check. No lock is needed around it,
    /// since the file that is opened is the one that had the name which was checked.
    pub(super) fn open_for_reading(
        &self,
        caller: &Caller,
        name: &Name,
        flags: OFlags,
    ) -> Handled<Option<Reply>> {
        if let Some(file) = network::substitute_for(&name.path) {
            return Ok(Some(reply(file.map_err(errno_of)?, flags, 0)));
        }
        let found = self.resolver.file(caller, name, !flags.contains(OFlags::NOFOLLOW))?;
        let is_open = found.is_named
            && found.kind() == FileType::RegularFile
            && self.lock().bounds.judge(Act::Read(&found.path)) == Ruling::Free;
        let open = || self.resolver.reopen(&found, (flags | OWN_FLAGS) - OFlags::NOFOLLOW);
        let file = is_open.then(open).transpose()?;
        *lock(&self.read_last) = Some((caller.thread, found.path, found.stat.st_size as u64));
        Ok(file.map(|file| reply(file, flags, 0)))
    }
}

impl Supervisor {
    pub(super) fn open(
        &mut self,
        caller: &Caller,
        name: &Name,
        flags: OFlags,
        mode: Mode,
    ) -> Handled {
        let (follows, mode) = (!flags.contains(OFlags::NOFOLLOW), mode - SETS_ID);
        if flags.contains(OFlags::TMPFILE) {
            // A file with no name changes nothing until it is linked.
            let folder = self.resolver.file(caller, name, follows)?;
            let make = || openat(&folder.handle, ".", flags | OWN_FLAGS, mode);
            return Ok(reply(caller.with_umask(make)?, flags, mode.bits()));
        }
        if !flags.contains(OFlags::CREATE) {
            let found = self.resolver.file(caller, name, follows)?;
            return self.open_found(caller, found, flags);
        }
        if flags.contains(OFlags::DIRECTORY) {
            return Err(Errno::INVAL.into());
        }
        let (folder, last) = self.resolver.split(caller, name)?;
        if last.ends_with(b"/") && !is_fixed(last) {
            return Err(Errno::ISDIR.into());
        }
        let entry = entry_in(folder, last)?;
        let destination = match entry.stat {
            None => Destination::Absent(entry),
            Some(_) if flags.contains(OFlags::EXCL) => return Err(Errno::EXIST.into()),
            Some(_) => self.resolver.destination(caller, &entry, follows)?,
        };
        match destination {
            Destination::Absent(entry) => self.create(caller, &entry, flags, mode),
            Destination::Found(found) if found.kind() == FileType::Directory => {
                Err(Errno::ISDIR.into())
            }
            Destination::Found(found) if self.rewrites_pointer(caller, &found.path) => sink(flags),
            Destination::Found(found) => self.open_found(caller, found, flags),
        }
    }

    fn create(&mut self, caller: &Caller, entry: &Entry, flags: OFlags, mode: Mode) -> Handled {
        let pointer = self.new_pointer(caller, &entry.path);
        self.prepare(&entry.path, if pointer.is_some() { Edit::Pointer } else { Edit::NewFile })?;
        let make = || openat(&entry.folder, &entry.name, flags | OWN_FLAGS | OFlags::EXCL, mode);
        let file = match caller.with_umask(make) {
            // Another process has made it just now, so what is there has to be checked.
            Err(Errno::EXIST) if !flags.contains(OFlags::EXCL) => return Err(Stop::Again),
            file => file?,
        };
        let Some(text) = pointer else {
            self.note_copy(caller, &entry.path);
            self.made_last =
                Some(Made { file: identity(&fstat(&file)?), path: entry.path.clone() });
            return Ok(reply(file, flags, mode.bits()));
        };
        File::from(file).write_all(&text).map_err(errno_of)?;
        sink(flags)
    }

    fn open_found(&mut self, caller: &Caller, mut found: Found, flags: OFlags) -> Handled {
        match found.kind() {
            FileType::CharacterDevice => found = self.permit_device(caller, found, flags)?,
            FileType::BlockDevice => {
                return Err(self.refuse(&Act::Read(&found.path).effect(), "it is a whole disk"));
            }
            FileType::RegularFile | FileType::Fifo if !flags.contains(OFlags::DIRECTORY) => {
                if let Some(copy) = self.permit_reading(caller, &found, flags)? {
                    return Ok(reply(copy, flags, 0));
                }
                self.permit_writing(caller, &found, flags)?;
            }
            // The kernel refuses the rest, or opens a folder.
            _ => {}
        }
        let own_flags = (flags | OWN_FLAGS) - (OFlags::CREATE | OFlags::NOFOLLOW);
        if found.kind() == FileType::Fifo && found.is_named && !flags.contains(OFlags::NONBLOCK) {
            let open = move || rustix::fs::open(found.by_handle(), own_flags, Mode::empty());
            return Err(Stop::Slow(Box::new(move || Ok(reply(open()?, flags, 0)))));
        }
        let file = self.resolver.reopen(&found, own_flags)?;
        if found.kind() == FileType::CharacterDevice && device(&found) == NEW_TERMINAL {
            self.note_terminal(caller, &file)?;
        }
        Ok(reply(file, flags, found.stat.st_mode))
    }

    /// Gives what the command gets in the file's place, if it cannot have all of that.
    fn permit_reading(
        &mut self,
        caller: &Caller,
        found: &Found,
        flags: OFlags,
    ) -> Handled<Option<OwnedFd>> {
        let is_in_memory =
            !found.is_named && found.path.as_os_str().as_encoded_bytes().starts_with(b"/memfd:");
        if !reads(flags) || !found.path.has_root() || is_in_memory {
            return Ok(None);
        }
        let act = Act::Read(&found.path);
        match self.bounds.judge(act) {
            Ruling::Free => {}
            _ if is_standard_stream(caller, found, flags) => {}
            Ruling::WithoutSecrets if !writes(flags) => {
                return self.without_secrets(found).map(Some);
            }
            ruling => {
                // Nobody is asked about a file that its own permissions keep closed.
                rustix::fs::access(found.by_handle(), Access::READ_OK)?;
                self.obey(ruling, act)?;
            }
        }
        Ok(None)
    }

    /// A copy of a tool's settings, with no secret.
    fn without_secrets(&mut self, found: &Found) -> Handled<OwnedFd> {
        let mut bytes = Vec::new();
        let mut file = File::from(self.resolver.reopen(found, OFlags::RDONLY | OWN_FLAGS)?);
        file.read_to_end(&mut bytes).map_err(errno_of)?;
        let whole = String::from_utf8_lossy(&bytes);
        let text = settings_without_secrets(&whole);
        let copy = File::from(memfd_create("settings", MemfdFlags::CLOEXEC)?);
        copy.write_all_at(text.as_bytes(), 0).map_err(errno_of)?;
        let action = format!("show the secrets in {}", found.path.display());
        self.note(Refusal::of_action(
            action,
            "a tool gets its settings without them",
            WayOut::Unconfined,
        ));
        self.served_in_part.insert(found.path.clone());
        Ok(copy.into())
    }

    fn permit_writing(&mut self, caller: &Caller, found: &Found, flags: OFlags) -> Handled<()> {
        if !writes(flags) || is_standard_stream(caller, found, flags) {
            return Ok(());
        }
        if found.kind() == FileType::Fifo {
            let act = Act::Change(&found.path, Edit::Content);
            if !found.is_named {
                return Ok(());
            }
            self.permit(act)?;
            // Whoever reads a pipe that was there before may act on what it is told.
            return match self.bounds.is_from_before(&found.path) {
                true => self
                    .note_helper(Helper::Outsider(found.path.display().to_string()), act.effect()),
                false => Ok(()),
            };
        }
        // The command's own entries, such as its name. Landlock keeps it from those of others.
        match process_of(&found.path) {
            Some(pid) => self.affect(pid).map(drop),
            None => self.prepare_content(found),
        }
    }

    /// Checks and saves a change to what a file holds.
    pub(super) fn prepare_content(&mut self, found: &Found) -> Handled<()> {
        let file = identity(&found.stat);
        let names_known = u8::from(found.is_named) + u8::from(self.journal_has_link_to(file));
        let has_other_names =
            found.stat.st_nlink > names_known.into() && !self.linked.contains_key(&file);
        if !found.is_named {
            let is_shared = has_other_names || self.journal_has_link_to(file);
            return if is_shared { Err(Errno::ACCESS.into()) } else { Ok(()) };
        }
        rustix::fs::access(found.by_handle(), Access::WRITE_OK)?;
        let act = Act::Change(&found.path, Edit::Content);
        let ruling = self.bounds.judge(act);
        if has_other_names && matches!(ruling, Ruling::Free | Ruling::Save) {
            let why = "a file with more than one name, and another may lie outside the project";
            let is_asked = self.bounds.reach != Reach::ReadOnly;
            self.obey(if is_asked { Ruling::Hold(why) } else { Ruling::Refuse(why) }, act)?;
        }
        self.prepare_as(ruling, &found.path, Edit::Content)?;
        self.note_overwritten(&found.path)?;
        match self.linked.get(&file).cloned().flatten() {
            Some(first_name) => self.save_write(&first_name),
            None => Ok(()),
        }
    }

    /// Gives the device to open, which for `/dev/tty` is the caller's terminal.
    fn permit_device(&mut self, caller: &Caller, found: Found, flags: OFlags) -> Handled<Found> {
        let path = found.path.to_string_lossy();
        if PLAIN_DEVICES.contains(&&*path)
            || ACCELERATORS.iter().any(|start| path.starts_with(start))
            || device(&found) == NEW_TERMINAL
            || is_standard_stream(caller, &found, flags)
        {
            return Ok(found);
        }
        let terminal = caller.terminal()?;
        if device(&found) == OWN_TERMINAL {
            let own = |found: &Found| found.stat.st_rdev == terminal && terminal != 0;
            let by_number = Name::absolute(format!("/dev/pts/{}", minor(terminal)));
            let subjects = [0, 1, 2].map(Subject::Handle).into_iter();
            let subjects = subjects.chain([Subject::Followed(by_number)]);
            let mut found = subjects.filter_map(|at| self.resolver.subject(caller, &at).ok());
            return Ok(found.find(own).ok_or(Errno::NXIO)?);
        }
        // A terminal that has closed has no links left, and its number may be another's by now.
        let is_made = self.terminals.get(&device(&found).1).is_some_and(|made| {
            identity(&made.stat) == identity(&found.stat)
                && fstat(&made.handle).is_ok_and(|now| now.st_nlink > 0)
        });
        let act = if writes(flags) {
            Act::Change(&found.path, Edit::Content)
        } else {
            Act::Read(&found.path)
        };
        let ruling = match device(&found).0 {
            _ if is_made || found.stat.st_rdev == terminal => Ruling::Free,
            TERMINALS | 4 | 5 | 7 | 13 => Ruling::Refuse("another's terminal, screen or keyboard"),
            _ if self.bounds.reach == Reach::ReadOnly => Ruling::Refuse(DEVICE),
            _ => Ruling::Hold(DEVICE),
        };
        if ruling != Ruling::Free {
            self.obey(ruling, act)?;
        }
        Ok(found)
    }

    fn note_terminal(&mut self, caller: &Caller, master: &OwnedFd) -> Handled<()> {
        let mut number: libc::c_uint = 0;
        // SAFETY: the kernel writes one unsigned number.
        checked(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCGPTN, &raw mut number) })?;
        let name = Name::absolute(format!("/dev/pts/{number}"));
        self.terminals.insert(number, self.resolver.file(caller, &name, false)?);
        Ok(())
    }
}

fn device(found: &Found) -> (u32, u32) {
    (major(found.stat.st_rdev), minor(found.stat.st_rdev))
}

/// Whether this opens again, as `/dev/stdout` does, what the caller has open for the same use.
fn is_standard_stream(caller: &Caller, found: &Found, flags: OFlags) -> bool {
    let is_same = |descriptor| {
        let (file, had) = caller.open_file(descriptor)?;
        rustix::io::Result::Ok(
            identity(&fstat(&file)?) == identity(&found.stat)
                && !had.contains(OFlags::PATH)
                && had & OFlags::RWMODE != OFlags::RWMODE
                && (reads(had) || !reads(flags))
                && (writes(had) || !writes(flags)),
        )
    };
    found.descriptor.is_some_and(|descriptor| is_same(descriptor) == Ok(true))
}
