//! The person's terminal, which a command has only while it runs.
//!
//! Linux cannot take an open file back, and a process that keeps one could read what the person
//! types next. So the command's output gets the terminal only for writing, and a process that can
//! still read it when the command ends is ended too.

use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::epoll;
use rustix::fs::{FileType, Mode, OFlags, fcntl_getfl, fstat, makedev, minor};
use rustix::io::Errno;
use rustix::process::{Signal, getpid, kill_process};
use rustix::termios::isatty;

use super::caller::errno_of;
use super::launch::kill_descendants;
use super::news::News;
use super::signals::is_descendant;
use super::supervisor::{Handled, Shared, Supervisor, spawn};
use crate::platform::{self, Process};

/// A server that is starting has this long to let go of the terminal.
const GRACE: Duration = Duration::from_secs(1);
const LOOK_INTERVAL: Duration = Duration::from_millis(2);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Lent,
    Reclaiming,
    Reclaimed,
}

#[derive(Default)]
pub(super) struct Terminal {
    /// An epoll set of the open files that can read it. The kernel drops one when its last
    /// descriptor closes, wherever that has been passed.
    readers: Option<OwnedFd>,
    devices: Vec<u64>,
    stage: Stage,
}

impl Terminal {
    /// Opens anew those of this process's standard streams that are a terminal, for the command to
    /// inherit.
    pub(super) fn lend_standard_streams(&mut self) -> io::Result<()> {
        for stream in [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()] {
            if !is_terminal(stream) {
                continue;
            }
            let number = stream.as_raw_fd();
            let access =
                if number == 0 { fcntl_getfl(stream)? & OFlags::RWMODE } else { OFlags::WRONLY };
            let flags = access | OFlags::NOCTTY | OFlags::CLOEXEC;
            let open = |path: &str| rustix::fs::open(path, flags, Mode::empty());
            // After `su`, the terminal belongs to the other user.
            if let Ok(own) = open(&format!("/proc/self/fd/{number}")).or_else(|_| open("/dev/tty"))
            {
                // SAFETY: the number stays open, and no other thread uses it.
                unsafe { libc::dup2(own.as_raw_fd(), number) };
            }
            self.lend(stream)?;
        }
        Ok(())
    }

    fn lend(&mut self, file: impl AsFd) -> io::Result<()> {
        if self.stage != Stage::Lent {
            return Err(Errno::NXIO.into());
        }
        if fcntl_getfl(&file)? & OFlags::RWMODE == OFlags::WRONLY {
            return Ok(());
        }
        let readers = match &self.readers {
            Some(readers) => readers,
            None => self.readers.insert(epoll::create(epoll::CreateFlags::CLOEXEC)?),
        };
        epoll::add(readers, &file, epoll::EventData::new_u64(0), epoll::EventFlags::empty())?;
        let device = fstat(&file)?.st_rdev;
        self.devices.extend((!self.devices.contains(&device)).then_some(device));
        Ok(())
    }

    fn can_be_read(&self) -> bool {
        self.readers.as_ref().is_some_and(|readers| {
            let listing = fs::read_to_string(format!("/proc/self/fdinfo/{}", readers.as_raw_fd()));
            !listing.is_ok_and(|listing| !listing.contains("tfd:"))
        })
    }

    fn is_read_by(&self, process: &Process) -> bool {
        let mut files = fs::read_dir(format!("/proc/{}/fd", process.pid)).into_iter().flatten();
        files.any(|link| {
            let is_reading = || {
                let link = link?.path();
                let file = link.metadata()?;
                let is_terminal =
                    file.file_type().is_char_device() && self.devices.contains(&file.rdev());
                // The mode of the link shows how the file was opened.
                io::Result::Ok(is_terminal && link.symlink_metadata()?.mode() & 0o400 != 0)
            };
            is_reading().unwrap_or(false)
        })
    }
}

/// The side of a terminal that programs use, and not the one that plays the screen and keyboard.
fn is_terminal(file: impl AsFd) -> bool {
    fstat(&file).is_ok_and(|stat| {
        FileType::from_raw_mode(stat.st_mode) == FileType::CharacterDevice
            && stat.st_rdev != makedev(5, 2)
            && isatty(&file)
    })
}

impl Supervisor {
    /// Notes a file that the command is about to get, if that is the person's terminal.
    pub(super) fn lend_if_terminal(&mut self, file: &OwnedFd) -> Handled<()> {
        if !is_terminal(file) {
            return Ok(());
        }
        let stat = fstat(file)?;
        let made = self.terminals.get(&minor(stat.st_rdev));
        if made.is_some_and(|made| {
            made.stat.st_rdev == stat.st_rdev
                && fstat(&made.handle).is_ok_and(|now| now.st_nlink > 0)
        }) {
            return Ok(());
        }
        Ok(self.terminal.lend(file).map_err(errno_of)?)
    }
}

impl Shared {
    /// Takes the terminal back from what an ended command left behind. While this says that it is
    /// under way, a `SIGCHLD` is still to tell of its end.
    pub(super) fn is_reclaiming_terminal(self: &Arc<Self>) -> bool {
        let terminal = &mut self.lock().terminal;
        if terminal.stage == Stage::Lent {
            terminal.stage = Stage::Reclaimed;
            if terminal.can_be_read() {
                let shared = self.clone();
                match spawn(move || shared.reclaim_terminal()) {
                    Ok(()) => terminal.stage = Stage::Reclaiming,
                    Err(_) => kill_descendants(0),
                }
            }
        }
        terminal.stage == Stage::Reclaiming
    }

    fn reclaim_terminal(&self) {
        let is_let_go = || {
            let began = Instant::now();
            while self.lock().terminal.can_be_read() && began.elapsed() < GRACE {
                std::thread::sleep(LOOK_INTERVAL);
            }
            !self.lock().terminal.can_be_read()
        };
        let tell = |what: &str| {
            self.reporter.send(&News::Notice(format!(
                "ended {what}, which could have read what you type next. To leave a process \
                 running, start it with `< /dev/null`"
            )));
        };
        if !is_let_go() {
            let left = Process::all().into_iter().flatten().filter(is_descendant);
            for reader in left.filter(|process| self.lock().terminal.is_read_by(process)) {
                platform::signals::send(reader.pid, platform::signals::Signal::SIGKILL);
                tell(&format!("process {} ({})", reader.pid, reader.name));
            }
            if !is_let_go() {
                kill_descendants(0);
                tell("all that the command left running");
            }
        }
        self.lock().terminal.stage = Stage::Reclaimed;
        let _ = kill_process(getpid(), Signal::CHILD);
    }
}
