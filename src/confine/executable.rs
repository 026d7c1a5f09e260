//! The program of a command, confined or not.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// A program and its arguments. It inherits the folder, the standard streams and the environment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Executable {
    /// Its path, or a name to look for on `PATH`.
    pub program: OsString,
    /// Its arguments, the name that it goes by first.
    pub argv: Vec<OsString>,
}

impl Executable {
    /// What starts it with no restraints.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        if let [name, arguments @ ..] = &self.argv[..] {
            command.arg0(name).args(arguments);
        }
        command
    }
}
