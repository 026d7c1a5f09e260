//! What a process gives up before the command runs: rights and descriptors.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetStatus, Scope,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, RawDir, openat};
use rustix::thread::CapabilitySet;

use super::bounds::Bounds;
use super::open::PLAIN_DEVICES;

/// What root keeps: the rights over files that unpacking an archive takes, and low ports.
const KEPT_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::NET_BIND_SERVICE);

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

fn ruleset(handled: impl Into<BitFlags<AccessFs>>) -> io::Result<Ruleset> {
    Ruleset::default().handle_access(handled).map_err(io::Error::other)
}

fn allow(rules: &mut RulesetCreated, below: impl AsFd, access: AccessFs) -> io::Result<()> {
    rules.add_rule(PathBeneath::new(below, access)).map(drop).map_err(io::Error::other)
}

/// Whether Landlock's rules hold below `path`. On 9p, as under WSL, one lasts only while its
/// handle is open.
pub(super) fn keeps_rules(path: &Path) -> bool {
    const V9FS_MAGIC: rustix::fs::FsWord = 0x0102_1997;
    rustix::fs::statfs(path).is_ok_and(|system| system.f_type != V9FS_MAGIC)
}

pub(super) fn enforce(rules: RulesetCreated) -> io::Result<()> {
    match rules.restrict_self().map_err(io::Error::other)?.ruleset {
        RulesetStatus::NotEnforced => Err(io::ErrorKind::Unsupported.into()),
        _ => Ok(()),
    }
}

/// The supervisor opens files for the command. Under any Landlock rules, it cannot look into
/// processes outside either, whatever path in `/proc` it is given.
pub(super) fn supervisor() -> io::Result<()> {
    let mut sets = rustix::thread::capabilities(None)?;
    sets.effective &= KEPT_CAPABILITIES;
    sets.permitted &= KEPT_CAPABILITIES;
    sets.inheritable = CapabilitySet::empty();
    rustix::thread::set_capabilities(None, sets)?;
    let handled = AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::Refer;
    let mut rules = ruleset(handled)?.create().map_err(io::Error::other)?;
    allow(&mut rules, openat(CWD, "/", HANDLE, Mode::empty())?, AccessFs::Refer)?;
    enforce(rules)
}

/// Lets this thread make a socket only below `folder`.
pub(super) fn keep_thread_to(folder: &OwnedFd) -> io::Result<()> {
    let mut rules = ruleset(AccessFs::MakeSock)?.create().map_err(io::Error::other)?;
    allow(&mut rules, folder, AccessFs::MakeSock)?;
    enforce(rules)
}

/// The command's own rules. It can change no file by itself, and signal no process outside. A
/// search reads by itself too: the project but for what it skips, and programs.
pub(super) fn command_rules(bounds: &Bounds) -> io::Result<RulesetCreated> {
    let mut handled = AccessFs::from_write(ABI::V2);
    handled.set(AccessFs::ReadFile, bounds.search_skips().is_some());
    let scoped = ruleset(handled)?.scope(Scope::Signal | Scope::AbstractUnixSocket);
    let mut rules = scoped.and_then(Ruleset::create).map_err(io::Error::other)?;
    let Some(skips) = bounds.search_skips() else { return Ok(rules) };
    let mut hidden = bounds.policy.credential_stores();
    hidden.retain(|store| rustix::fs::access(store, rustix::fs::Access::READ_OK).is_ok());
    hidden.extend_from_slice(skips);
    let project = bounds.project.trees.iter().chain(&bounds.project.git_folders);
    let named = bounds.extra_reach.reads.iter().chain(&bounds.extra_reach.writes);
    let own = bounds.policy.scratch().map(|scratch| &scratch.temporary);
    let open = project.chain(named).chain(own).map(PathBuf::as_path);
    let devices = PLAIN_DEVICES.iter().chain(&["/dev/tty"]).map(Path::new);
    for path in open.chain(bounds.policy.program_folders()).chain(devices) {
        if hidden.iter().any(|secret| secret.starts_with(path)) {
            allow_around(&mut rules, path, &hidden)?;
        } else if let Ok(handle) = openat(CWD, path, HANDLE, Mode::empty()) {
            allow(&mut rules, handle, AccessFs::ReadFile)?;
        }
    }
    if rustix::termios::isatty(io::stdin()) {
        allow(&mut rules, io::stdin(), AccessFs::ReadFile)?;
    }
    Ok(rules)
}

/// Landlock's rules only add, so to hide a path is to allow each thing beside the way to it.
fn allow_around(rules: &mut RulesetCreated, folder: &Path, hidden: &[PathBuf]) -> io::Result<()> {
    let hidden: Vec<_> = hidden.iter().filter(|path| path.starts_with(folder)).cloned().collect();
    let on_the_way: Vec<_> =
        hidden.iter().filter_map(|path| path.strip_prefix(folder).ok()?.iter().next()).collect();
    if on_the_way.len() < hidden.len() {
        return Ok(());
    }
    let mut names: Vec<_> = on_the_way.clone();
    names.sort();
    names.dedup();
    for name in names {
        allow_around(rules, &folder.join(name), &hidden)?;
    }
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let Ok(handle) = openat(CWD, folder, flags, Mode::empty()) else { return Ok(()) };
    let mut buffer = [MaybeUninit::uninit(); 16 << 10];
    let mut entries = RawDir::new(&handle, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        let name = entry.file_name().to_bytes();
        let is_beside = !matches!(name, b"." | b"..")
            && entry.file_type() != FileType::Symlink
            && !on_the_way.iter().any(|part| part.as_encoded_bytes() == name);
        if is_beside
            && let Ok(beside) = openat(&handle, name, HANDLE | OFlags::NOFOLLOW, Mode::empty())
        {
            // What the kernel takes no rule for stays hidden.
            let _ = allow(rules, beside, AccessFs::ReadFile);
        }
    }
    Ok(())
}

/// Keeps every descriptor past the standard three from the command, but for pipes, which a shell's
/// `<(...)` and make's job server are. Gives them all, for the supervisor to close.
pub(super) fn withhold_descriptors() -> io::Result<Vec<RawFd>> {
    let names = std::fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let numbers: Vec<RawFd> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    let is_open = |number: &RawFd| {
        // SAFETY: this process has one thread, and a number that is closed gives only an error.
        let file = unsafe { BorrowedFd::borrow_raw(*number) };
        rustix::fs::fstat(file).is_ok_and(|stat| {
            FileType::from_raw_mode(stat.st_mode) == FileType::Fifo
                || rustix::io::fcntl_setfd(file, rustix::io::FdFlags::CLOEXEC).is_ok()
        })
    };
    Ok(numbers.into_iter().filter(|number| *number > 2).filter(is_open).collect())
}
