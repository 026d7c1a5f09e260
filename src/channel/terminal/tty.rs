//! `/dev/tty`: taking it, reading and writing it, and giving it back as it was.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex};

use rustix::termios::{
    InputModes, LocalModes, OptionalActions, OutputModes, QueueSelector, SpecialCodeIndex, Termios,
    tcflush, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr,
};

use super::card::Size;
use super::theme::Theme;
use crate::platform::{self, files::lock_for_session};

const BRACKET_PASTES: &str = "\x1b[?2004h";
const PLAIN_PASTES: &str = "\x1b[?2004l";

/// The terminal's modes before and after it was taken. It is static so that they can be put back
/// from another thread, when the one that took it is stuck.
static TAKEN: Mutex<Option<(Arc<File>, Termios, Termios)>> = Mutex::new(None);

/// Puts the terminal's modes back, and drops what was typed and not read.
pub(super) fn restore_modes() {
    let taken = platform::lock(&TAKEN).take();
    let Some((file, earlier, ours)) = taken else { return };
    // A shell that has taken the terminal back has set modes of its own.
    if tcgetattr(&*file)
        .is_ok_and(|now| now.local_modes == ours.local_modes && now.input_modes == ours.input_modes)
    {
        let _ = tcflush(&*file, QueueSelector::IFlush);
        let _ = tcsetattr(&*file, OptionalActions::Now, &earlier);
    }
}

/// The controlling terminal. It is released when this is dropped.
pub(super) struct Tty {
    file: Arc<File>,
    pub theme: Theme,
    is_taken: bool,
}

impl AsFd for Tty {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Tty {
    pub(super) fn open() -> io::Result<Self> {
        let file = File::options().read(true).write(true).open("/dev/tty")?;
        Ok(Self { file: Arc::new(file), theme: Theme::from_env(), is_taken: false })
    }

    /// Its size, or the classic one if it does not know.
    pub(super) fn size(&self) -> Size {
        let window = tcgetwinsize(self).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
        let (columns, rows) = window.map_or((80, 24), |size| (size.ws_col, size.ws_row));
        Size { columns: columns.into(), rows: rows.into() }
    }

    pub(super) fn is_taken(&self) -> bool {
        self.is_taken
    }

    /// Whether this process's job is in the foreground. It fails once the terminal is gone.
    pub(super) fn is_foreground(&self) -> io::Result<bool> {
        Ok(tcgetpgrp(self)? == rustix::process::getpgrp())
    }

    /// Takes it for keys to come one by one and unechoed, unless this job is in the background or
    /// another prompt has it, as under `make -j`, where a `y` for one card could be read by the
    /// other. Says whether it is now taken.
    pub(super) fn take(&mut self) -> io::Result<bool> {
        if !self.is_foreground()? {
            self.release();
        } else if !self.is_taken && lock_for_session(&*self, true) {
            let earlier = tcgetattr(&*self)?;
            let mut ours = earlier.clone();
            ours.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::IEXTEN;
            ours.local_modes |= LocalModes::ISIG;
            ours.input_modes -= InputModes::ICRNL | InputModes::IXON;
            ours.output_modes |= OutputModes::OPOST | OutputModes::ONLCR;
            ours.special_codes[SpecialCodeIndex::VMIN] = 0;
            ours.special_codes[SpecialCodeIndex::VTIME] = 0;
            tcsetattr(&*self, OptionalActions::Now, &ours)?;
            *platform::lock(&TAKEN) = Some((self.file.clone(), earlier, ours));
            self.is_taken = true;
            self.write(self.theme.either(BRACKET_PASTES, ""))?;
        }
        Ok(self.is_taken)
    }

    pub(super) fn release(&mut self) {
        if std::mem::take(&mut self.is_taken) {
            let _ = self.write(self.theme.either(PLAIN_PASTES, ""));
            restore_modes();
            lock_for_session(&*self, false);
        }
    }

    pub(super) fn write(&self, text: &str) -> io::Result<()> {
        (&*self.file).write_all(text.as_bytes())
    }

    /// What has been typed, without waiting for more.
    pub(super) fn read(&self) -> io::Result<Vec<u8>> {
        if !platform::readable([self.as_fd()], Some(std::time::Duration::ZERO))?[0] {
            return Ok(Vec::new());
        }
        if platform::has_hung_up(self) {
            return Err(rustix::io::Errno::IO.into());
        }
        let mut bytes = vec![0; 4096];
        let length = (&*self.file).read(&mut bytes)?;
        bytes.truncate(length);
        Ok(bytes)
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        self.release();
    }
}
