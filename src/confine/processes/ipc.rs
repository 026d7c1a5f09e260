//! System V's shared memory, semaphores and queues, among one sender's commands.
//!
//! Any process of the user can name such an object by its number. So the supervisor makes each one
//! and records it, and a call on a number goes ahead only if there is a record. All that is checked
//! is in registers.

use std::fs;
use std::path::PathBuf;

use rustix::io::{Errno, Result};

use crate::confine::bounds::READ_ONLY;
use crate::confine::caller::{Caller, Reply, checked, errno_of};
use crate::confine::peers::SenderGroup;
use crate::confine::refusal::{Refusal, WayOut};
use crate::confine::supervisor::{Handled, Stop, Supervisor};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Memory,
    Semaphores,
    Queue,
}

impl Kind {
    /// The one whose calls, or whose records, start like `name`.
    fn of(name: &str) -> Option<Self> {
        let all = [Self::Memory, Self::Semaphores, Self::Queue];
        all.into_iter().find(|kind| name.starts_with(kind.prefix()))
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::Memory => "shm",
            Self::Semaphores => "sem",
            Self::Queue => "msg",
        }
    }

    /// Whether a command of its `ctl` call only tells what `/proc/sysvipc` does.
    fn only_describes(self, command: i32) -> bool {
        // Its own STAT, INFO and STAT_ANY are numbered in a row.
        let first = match self {
            Self::Memory => 13,
            Self::Semaphores => 18,
            Self::Queue => 11,
        };
        [libc::IPC_STAT, libc::IPC_INFO, first, first + 1, first + 2].contains(&command)
    }

    fn get(self, key: i32, size: u64, flags: i32) -> Result<i32> {
        // SAFETY: these pass only numbers.
        checked(unsafe {
            match self {
                Self::Memory => libc::shmget(key, size as usize, flags),
                Self::Semaphores => libc::semget(key, size as i32, flags),
                Self::Queue => libc::msgget(key, flags),
            }
        })
    }

    /// What tells the object with this number from a later one: its key, or for memory, which can
    /// lose its key, the process that made it.
    fn stamp(self, id: i32) -> Option<String> {
        let table = fs::read_to_string(format!("/proc/sysvipc/{}", self.prefix())).ok()?;
        let mut rows = table.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        let row = rows.find(|row| row.get(1).is_some_and(|number| number.parse() == Ok(id)))?;
        Some((*row.get(if self == Self::Memory { 4 } else { 0 })?).to_owned())
    }
}

/// The records of the objects that confined commands have made. They outlast those, as objects do.
struct Records<'a>(&'a SenderGroup);

impl Records<'_> {
    fn folder(&self) -> PathBuf {
        self.0.folder.join("ipc")
    }

    fn path(&self, kind: Kind, id: i32) -> PathBuf {
        self.folder().join(format!("{}{id}", kind.prefix()))
    }

    /// What the sender's record of an object says. There is none if the object is gone.
    fn text(&self, kind: Kind, id: i32) -> Option<String> {
        let (boot, stamp) = (crate::platform::boot_id().ok()?, kind.stamp(id)?);
        let namespace = fs::read_link("/proc/self/ns/ipc").unwrap_or_default();
        Some(format!("{boot} {} {stamp} {}", namespace.display(), self.0.sender))
    }

    fn add(&self, kind: Kind, id: i32) -> std::io::Result<()> {
        fs::create_dir_all(self.folder())?;
        fs::write(self.path(kind, id), self.text(kind, id).unwrap_or_default())
    }

    fn forget_the_removed(&self) {
        for record in fs::read_dir(self.folder()).into_iter().flatten().flatten() {
            let name = record.file_name().to_string_lossy().into_owned();
            let stamp = Kind::of(&name).and_then(|kind| kind.stamp(name[3..].parse().ok()?));
            if stamp.is_none() {
                let _ = fs::remove_file(record.path());
            }
        }
    }
}

impl Supervisor {
    /// Takes one of System V's calls, by its name.
    pub(in crate::confine) fn use_ipc(&mut self, caller: &Caller, syscall: &str) -> Handled {
        let kind = Kind::of(syscall).ok_or(Errno::NOSYS)?;
        let [first, second, third, ..] = caller.arguments;
        let command = if kind == Kind::Semaphores { third } else { second };
        if syscall.ends_with("ctl") && kind.only_describes(command as i32) {
            return Ok(Reply::Proceed);
        }
        let Some(group) = self.peers.group().cloned() else {
            let refusal = Refusal::of_action("use System V IPC", READ_ONLY, WayOut::CardForCommand);
            return Err(self.note(refusal));
        };
        let records = Records(&group);
        if syscall.ends_with("get") {
            let flags = if kind == Kind::Queue { second } else { third };
            return self.get_ipc(&records, kind, first as i32, second, flags as i32);
        }
        self.permit_ipc(&records, kind, first as i32).map(|()| Reply::Proceed)
    }

    fn get_ipc(
        &mut self,
        records: &Records,
        kind: Kind,
        key: i32,
        size: u64,
        flags: i32,
    ) -> Handled {
        const NEW: i32 = libc::IPC_CREAT | libc::IPC_EXCL;
        let is_private = key == libc::IPC_PRIVATE;
        // A private object gets a key all the same, to be known by.
        let key = if is_private { uuid::Uuid::new_v4().as_fields().0 as i32 | 1 } else { key };
        if is_private || flags & libc::IPC_CREAT != 0 {
            match kind.get(key, size, flags | NEW) {
                Ok(id) => {
                    if !std::mem::replace(&mut self.peers.has_made_ipc, true) {
                        records.forget_the_removed();
                    }
                    records.add(kind, id).map_err(errno_of)?;
                    return Ok(Reply::Value(id.into()));
                }
                Err(Errno::EXIST) if is_private => return Err(Stop::Again),
                Err(Errno::EXIST) if flags & libc::IPC_EXCL == 0 => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        let id = match kind.get(key, size, flags & !NEW) {
            Err(Errno::NOENT) if flags & libc::IPC_CREAT != 0 => return Err(Stop::Again),
            id => id?,
        };
        self.permit_ipc(records, kind, id).map(|()| Reply::Value(id.into()))
    }

    fn permit_ipc(&mut self, records: &Records, kind: Kind, id: i32) -> Handled<()> {
        let wanted = records.text(kind, id).ok_or(Errno::INVAL)?;
        if fs::read_to_string(records.path(kind, id)).is_ok_and(|text| text == wanted) {
            return Ok(());
        }
        let action = format!("use System V's {} {id}", kind.prefix());
        let why = "no confined command of this sender made it";
        Err(self.note(Refusal::of_action(action, why, WayOut::Unconfined)))
    }
}
