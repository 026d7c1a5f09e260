//! A real pseudo-terminal, and the screen that a person would see on it.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread::JoinHandle;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::Signal;
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::process::shell_code;
use super::{DEADLINE, eventually, send_signal};

struct Display {
    parser: vt100::Parser,
    bytes: Vec<u8>,
    is_closed: bool,
}

type Shared = Arc<(Mutex<Display>, Condvar)>;

/// A command whose controlling terminal this is. It is killed when this is dropped.
pub struct Pty {
    child: Child,
    master: Option<Arc<File>>,
    display: Shared,
    reader: JoinHandle<()>,
}

impl Pty {
    /// Starts `command` with the terminal as its three standard files. To redirect one, start a
    /// shell that does.
    pub fn spawn(mut command: Command, columns: u16, rows: u16) -> Self {
        let (master, slave) = open_pair().unwrap();
        tcsetwinsize(&master, window(columns, rows)).unwrap();
        let terminal = slave.try_clone().unwrap();
        command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        let take_terminal = move || {
            // This fails where the command already leads a session, which is as good.
            let _ = rustix::process::setsid();
            Ok(rustix::process::ioctl_tiocsctty(&terminal)?)
        };
        // SAFETY: both calls are async-signal-safe and touch no memory.
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();
        drop(command);

        let parser = vt100::Parser::new(nonzero(rows), nonzero(columns), 0);
        let display = Display { parser, bytes: Vec::new(), is_closed: false };
        let display = Arc::new((Mutex::new(display), Condvar::new()));
        let master = Arc::new(File::from(master));
        let (source, sink) = (Arc::downgrade(&master), display.clone());
        let reader = std::thread::spawn(move || relay(&source, &sink));
        Self { child, master: Some(master), display, reader }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    fn master(&self) -> &File {
        self.master.as_ref().expect("the terminal was hung up")
    }

    /// Types these keys all at once. Enter is `\r`, and Ctrl-C is `\x03`.
    pub fn send(&self, keys: &str) {
        self.master().write_all(keys.as_bytes()).unwrap();
    }

    /// Looks at the screen, with its cells, colours and modes.
    pub fn inspect<T>(&self, look: impl FnOnce(&vt100::Screen) -> T) -> T {
        look(self.display.0.lock().unwrap().parser.screen())
    }

    /// The text on the screen.
    pub fn screen(&self) -> String {
        self.inspect(vt100::Screen::contents)
    }

    /// All that was ever written to the terminal, escape sequences included.
    pub fn transcript(&self) -> String {
        String::from_utf8_lossy(&self.display.0.lock().unwrap().bytes).into_owned()
    }

    /// Waits until the screen is `wanted`, and gives its text.
    #[track_caller]
    pub fn wait_until(&self, what: &str, wanted: impl Fn(&vt100::Screen) -> bool) -> String {
        let (display, changed) = &*self.display;
        let goes_on =
            |display: &mut Display| !display.is_closed && !wanted(display.parser.screen());
        let guard = changed.wait_timeout_while(display.lock().unwrap(), DEADLINE, goes_on);
        let screen = guard.unwrap().0.parser.screen().clone();
        assert!(wanted(&screen), "the screen never showed {what}:\n{}", screen.contents());
        screen.contents()
    }

    /// Waits until `text` is anywhere on the screen, and gives the screen's text.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(&format!("{text:?}"), |screen| screen.contents().contains(text))
    }

    /// Waits until `text` is on the cursor's row, as a live prompt is and an earlier one is not.
    #[track_caller]
    pub fn wait_for_prompt(&self, text: &str) -> String {
        self.wait_until(&format!("the prompt {text:?}"), |screen| {
            let row = screen.rows(0, u16::MAX).nth(screen.cursor_position().0.into());
            row.is_some_and(|row| row.contains(text))
        })
    }

    /// Waits until a card's prompt is armed, and types `line` and Enter.
    #[track_caller]
    pub fn answer(&self, line: &str) {
        self.wait_for_prompt("[y/N]");
        self.send(&format!("{line}\r"));
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.display.0.lock().unwrap().parser.set_size(nonzero(rows), nonzero(columns));
        tcsetwinsize(self.master(), window(columns, rows)).unwrap();
    }

    /// Whether the terminal is as a shell would hand it over: lines, echo and Ctrl-C all on, the
    /// cursor shown on the normal screen, and pastes not bracketed.
    pub fn is_restored(&self) -> bool {
        let cooked = LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
        tcgetattr(self.master()).unwrap().local_modes.contains(cooked)
            && self.inspect(|screen| {
                !screen.hide_cursor() && !screen.alternate_screen() && !screen.bracketed_paste()
            })
    }

    pub fn signal(&self, signal: Signal) {
        send_signal(self.pid(), signal);
    }

    /// Closes the terminal, as closing its window does.
    pub fn hang_up(&mut self) {
        self.master = None;
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits until the command has ended and all its output is on the screen. Gives its status as
    /// a shell would.
    #[track_caller]
    pub fn wait(&mut self) -> i32 {
        let status = eventually("the command to end", || self.child.try_wait().unwrap());
        eventually("the terminal to be closed", || self.reader.is_finished().then_some(()));
        shell_code(status)
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if let (true, Ok(display)) = (std::thread::panicking(), self.display.0.lock()) {
            eprintln!(
                "--- screen of process {}:\n{}",
                self.pid(),
                display.parser.screen().contents()
            );
        }
    }
}

/// Both ends are closed on exec, so that the children of other tests do not hold them open.
fn open_pair() -> rustix::io::Result<(OwnedFd, OwnedFd)> {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    grantpt(&master)?;
    unlockpt(&master)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave = rustix::fs::open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    Ok((master, slave))
}

/// Feeds the screen until either end is closed. It holds the master only for one short poll at a
/// time, so that a hang-up really closes it.
fn relay(master: &Weak<File>, shared: &Shared) {
    let (display, changed) = &**shared;
    let mut buffer = [0; 16 << 10];
    while let Some(master) = master.upgrade() {
        if poll(&mut [PollFd::new(master.as_fd(), PollFlags::POLLIN)], 50u8) != Ok(1) {
            continue;
        }
        let Ok(length @ 1..) = (&*master).read(&mut buffer) else { break };
        let mut display = display.lock().unwrap();
        display.parser.process(&buffer[..length]);
        display.bytes.extend_from_slice(&buffer[..length]);
        changed.notify_all();
    }
    display.lock().unwrap().is_closed = true;
    changed.notify_all();
}

fn window(columns: u16, rows: u16) -> Winsize {
    Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }
}

fn nonzero(size: u16) -> NonZeroU16 {
    NonZeroU16::new(size).unwrap()
}
