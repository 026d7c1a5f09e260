//! Starting the command's process under its rules and its filter.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

use landlock::RulesetCreated;
use nix::sys::signal::SigSet;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

use super::{Executable, filter, restrict};

/// What holds a process from its first instruction on.
pub(super) struct Restraints {
    pub rules: RulesetCreated,
    pub filter: Vec<libc::sock_filter>,
    pub environment: BTreeMap<OsString, OsString>,
    /// The signals that it blocks.
    pub mask: SigSet,
}

/// Starts `executable`, and gives its pid and the descriptor where its trapped calls arrive.
pub(super) fn spawn(executable: Executable, restraints: Restraints) -> io::Result<(u32, OwnedFd)> {
    let Restraints { rules, filter, environment, mask } = restraints;
    let (ours, theirs) = UnixStream::pair()?;
    let mut rules = Some(rules);
    let restrain = move || {
        restrict::enforce(rules.take().ok_or(io::ErrorKind::InvalidInput)?)?;
        send_descriptor(&theirs, &filter::install(&filter)?)?;
        Ok(mask.thread_set_mask()?)
    };
    let mut command = executable.command();
    command.env_clear().envs(environment);
    // SAFETY: the child only makes system calls, and allocates, which the C library keeps safe
    // across a fork.
    let pid = unsafe { command.pre_exec(restrain) }.spawn()?.id();
    drop(command);
    Ok((pid, receive_descriptor(&ours)?))
}

fn send_descriptor(socket: &UnixStream, descriptor: &OwnedFd) -> io::Result<()> {
    let descriptors = [descriptor.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

fn receive_descriptor(socket: &UnixStream) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let received = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    received.ok_or_else(|| io::Error::other("it was killed at once"))
}
