//! Which files and sockets the sender's other commands have open, for `lsof` and `fuser`.
//!
//! Landlock hides a process's links in `/proc` from every other command, and from the supervisor.
//! So one thread of the supervisor stays outside Landlock, and looks at them. That takes a trap on
//! every `stat`, so a command gets it only if its sender has a server when it starts, or by a rule.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};

use rustix::io::{Errno, Result};

use crate::confine::caller::{Caller, Reply, checked};
use crate::confine::refusal::{Refusal, WayOut};
use crate::confine::signals::is_descendant;
use crate::confine::supervisor::{Handled, Supervisor, spawn};
use crate::platform::Process;

/// The size of `struct statx`.
const STATX_BYTES: usize = 256;

#[derive(Clone, Copy)]
enum Look {
    /// What the link says, in so many bytes at most.
    Link(usize),
    Stat,
    /// With these flags and this mask.
    Statx(i32, u32),
}

impl Look {
    /// What the call would write into its caller's memory.
    fn at(self, link: PathBuf) -> Result<Vec<u8>> {
        let path = CString::new(link.into_os_string().into_vec()).map_err(|_| Errno::INVAL)?;
        let mut facts = [0_u64; STATX_BYTES / 8];
        let (from, name, place) = (libc::AT_FDCWD, path.as_ptr(), facts.as_mut_ptr());
        let (result, length) = match self {
            Self::Link(room) => {
                let mut text = rustix::fs::readlink(&path, Vec::new())?.into_bytes();
                text.truncate(room);
                return Ok(text);
            }
            // SAFETY: `facts` is larger than what the call writes.
            Self::Stat => (unsafe { libc::stat(name, place.cast()) }, size_of::<libc::stat>()),
            Self::Statx(flags, mask) => {
                // SAFETY: `facts` is as large as what the call writes.
                let result =
                    unsafe { libc::syscall(libc::SYS_statx, from, name, flags, mask, place) };
                (result as i32, STATX_BYTES)
            }
        };
        checked(result)?;
        Ok(facts.iter().flat_map(|word| word.to_ne_bytes()).take(length).collect())
    }
}

type Question = (Look, PathBuf, Sender<Result<Vec<u8>>>);

/// The thread that is outside Landlock.
pub(in crate::confine) struct Onlooker(Sender<Question>);

impl Onlooker {
    /// It has to start before the supervisor restricts itself.
    pub(in crate::confine) fn start() -> io::Result<Self> {
        let (sender, questions) = channel::<Question>();
        spawn(move || {
            questions.iter().for_each(|(look, link, answer)| drop(answer.send(look.at(link))));
        })?;
        Ok(Self(sender))
    }

    fn look(&self, look: Look, link: PathBuf) -> Result<Vec<u8>> {
        let (sender, answer) = channel();
        self.0.send((look, link, sender)).map_err(|_| Errno::IO)?;
        answer.recv().map_err(|_| Errno::IO)?
    }
}

const LINKS: [&str; 3] = ["exe", "cwd", "root"];

fn is_number(part: &str) -> bool {
    part.parse::<u32>().is_ok()
}

fn has_name_of_link(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str());
    name.is_some_and(|name| is_number(name) || LINKS.contains(&name))
}

/// The process whose link this is: to an open file, or to its program, folder or root.
fn owner_of(link: &Path) -> Option<u32> {
    let parts: Vec<_> = link.to_str()?.strip_prefix("/proc/")?.split('/').collect();
    let last = match &parts[1..] {
        ["task", thread, last @ ..] if is_number(thread) => last,
        last => last,
    };
    let is_link = match last {
        ["fd", descriptor] => is_number(descriptor),
        last => matches!(last, [name] if LINKS.contains(name)),
    };
    parts[0].parse().ok().filter(|_| is_link)
}

impl Supervisor {
    /// Takes a `stat` or a `readlink`, by its name. The kernel can safely make any that is left to it.
    pub(in crate::confine) fn look_at_link(&mut self, caller: &Caller, syscall: &str) -> Handled {
        let [first, second, third, fourth, fifth, _] = caller.arguments;
        let room = |bytes: u64| (bytes as i32).max(0) as usize;
        let (from, name, place, look) = match syscall {
            "stat" => (libc::AT_FDCWD, first, second, Look::Stat),
            "readlink" => (libc::AT_FDCWD, first, second, Look::Link(room(third))),
            "newfstatat" => (first as i32, second, third, Look::Stat),
            "readlinkat" => (first as i32, second, third, Look::Link(room(fourth))),
            _ => (first as i32, second, fifth, Look::Statx(third as i32, fourth as u32)),
        };
        let path = caller.text(name).map(PathBuf::from).and_then(|path| match from {
            _ if path.has_root() => Ok(path),
            _ if from == libc::AT_FDCWD || !has_name_of_link(&path) => Err(Errno::NOENT),
            _ => caller.path_at(from).map(|folder| folder.join(path)),
        });
        let owner = path.as_deref().ok().and_then(owner_of).and_then(|pid| Process::of(pid).ok());
        let (Ok(link), Some(owner)) = (path, owner.filter(|owner| !is_descendant(owner))) else {
            return Ok(Reply::Proceed);
        };
        let Some(onlooker) = self.onlooker.as_ref().filter(|_| self.peers.started(&owner)) else {
            self.note_search_for_server();
            // `fuser` prints a line for each link that fails in another way.
            return Err(Errno::NOENT.into());
        };
        let bytes = onlooker.look(look, link)?;
        caller.store(place, &bytes)?;
        Ok(Reply::Value(if matches!(look, Look::Link(_)) { bytes.len() as i64 } else { 0 }))
    }

    /// A program that reads the table of sockets, or a process's links, may be seeking a server.
    pub(in crate::confine) fn note_search_for_server(&mut self) {
        self.seeks_server = true;
        let advice = "To see every process, run `lsof` or `ss` as a command of its own.";
        self.note(Refusal::of_action(
            "show what some processes have open",
            "a confined command sees only into the servers that its agent started before it",
            WayOut::Advice(advice.to_owned()),
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_processs_own_links_have_an_owner() {
        for link in ["7/fd/3", "7/cwd", "7/task/8/fd/0", "7/task/8/exe"] {
            assert_eq!(owner_of(&Path::new("/proc").join(link)), Some(7), "{link}");
        }
        for other in ["7", "7/fd", "7/cwd/a", "7/fd/..", "7/task/../fd/1", "7/../9/cwd", "self/cwd"]
        {
            assert_eq!(owner_of(&Path::new("/proc").join(other)), None, "{other}");
        }
    }
}
