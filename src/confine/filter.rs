//! The seccomp filter, built from the table in `syscalls.txt`.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, sock_filter};
use rustix::io::Errno;

use super::refusal::{Refusal, WayOut};
use Action::{Allow, Answer, Refuse, Trap, Withhold};

/// Once the supervisor has taken a call, only a fatal signal interrupts it, so none is made twice.
pub(super) const FLAGS: libc::c_ulong =
    libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;

/// A UDP socket gets a descriptor with these bits set, which is one of the last 64 in each 1024.
pub(super) const DATAGRAM_DESCRIPTOR_BITS: i32 = 0x3c0;

const TABLE: &str = include_str!("syscalls.txt");
const IS_ARM: bool = cfg!(target_arch = "aarch64");
/// `AUDIT_ARCH_AARCH64` or `AUDIT_ARCH_X86_64`.
pub(super) const ARCHITECTURE: u32 = if IS_ARM { 0xc000_00b7 } else { 0xc000_003e };
/// The calls of the x32 ABI are numbered from here. It stands for those of any other ABI too.
pub(super) const FOREIGN: u32 = 0x4000_0000;
/// The name of them all.
pub(super) const FOREIGN_CALL: &str = "foreign";

/// Offsets in `seccomp_data`.
const NUMBER_AT: u32 = 0;
const ARCHITECTURE_AT: u32 = 4;
const ARGUMENTS_AT: u32 = 16;

/// What a call gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Action {
    Allow,
    /// The supervisor checks it.
    Trap,
    /// The kernel answers with this error, or 0. Nothing is lost by that.
    Answer(i32),
    /// The supervisor notes a refusal, and answers with this error. The words continue "refused
    /// to". Without any, the call is named.
    Refuse(i32, Option<&'static str>),
    /// The same, for what programs try and then do without.
    Withhold(i32, Option<&'static str>),
}

impl Action {
    fn code(self) -> u32 {
        match self {
            Allow => libc::SECCOMP_RET_ALLOW,
            Trap | Refuse(..) | Withhold(..) => libc::SECCOMP_RET_USER_NOTIF,
            Answer(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
        }
    }
}

const ABSENT: Action = Answer(libc::ENOSYS);
const REFUSE: Action = Refuse(libc::EPERM, None);
const NO_RECEIVER: Action = refuse_to(libc::EPERM, "name a receiver for a file's signals");
const NO_SUCH_SOCKET: Action = refuse_to(libc::EACCES, "make a raw or other special socket");

const fn refuse_to(errno: i32, action: &'static str) -> Action {
    Refuse(errno, Some(action))
}

/// What the filter leaves to Landlock.
#[derive(Debug, Clone, Copy)]
pub(super) struct Landlocked {
    pub reads: bool,
    pub signals: bool,
}

/// What the filter traps only for some commands.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Traps {
    /// Making any socket, so that the supervisor has a copy.
    pub sockets: bool,
    /// Following and reading links, which may be a process's.
    pub links: bool,
}

/// A row of the table.
#[derive(Debug, Clone, Copy)]
struct Syscall {
    name: &'static str,
    number: u32,
    treatment: &'static str,
}

/// The calls that this processor has, by number.
fn syscalls() -> Vec<Syscall> {
    let mut rows = Vec::new();
    let mut treatment = "";
    for line in TABLE.lines() {
        if let Some((heading, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            treatment = heading;
        } else if line.starts_with(' ') {
            rows.extend(line.split_ascii_whitespace().filter_map(|entry| {
                let (name, numbers) = entry.split_once('=')?;
                let number = numbers.split('/').nth(IS_ARM.into())?.parse().ok()?;
                Some(Syscall { name, number, treatment })
            }));
        }
    }
    rows.sort_unstable_by_key(|row| row.number);
    rows
}

/// Holds if an argument's lower half, under a mask, has a value. The kernel reads no more than
/// that half of any argument that is tested here.
type Test = (u32, i64, i64);

const ALL: i64 = u32::MAX as i64;

/// The action of the first case whose tests all hold, or else a last one.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Rule(Vec<(Vec<Test>, Action)>, Action);

fn rule(call: Syscall, landlocked: Landlocked, traps: Traps) -> Rule {
    let always = |action| Rule(Vec::new(), action);
    let is = |argument, value: i32| (argument, ALL, i64::from(value));
    let lacks = |argument, bits: i32| (argument, i64::from(bits), 0);
    let has_type = |kind: i32| (1, 0xf, i64::from(kind));
    let may_be_udp =
        || (vec![(0, DATAGRAM_DESCRIPTOR_BITS.into(), DATAGRAM_DESCRIPTOR_BITS.into())], Trap);
    let unix_streams = |action| {
        [libc::SOCK_STREAM, libc::SOCK_SEQPACKET]
            .map(|kind| (vec![is(0, libc::AF_UNIX), has_type(kind)], action))
    };
    match call.treatment {
        "allow" => always(Allow),
        "trap" => always(Trap),
        "refuse" => always(REFUSE),
        // libuv, and so every Node.js, tries for rings of these sizes, and never needs them.
        "withhold" if call.name == "io_uring_setup" => {
            let tries = [64, 256].map(|entries| (vec![is(0, entries)], ABSENT));
            Rule(tries.into(), Withhold(libc::ENOSYS, None))
        }
        "withhold" => always(Withhold(libc::ENOSYS, None)),
        "trace" if call.name != "ptrace" => always(Trap),
        "trace" => {
            let attach = [libc::PTRACE_ATTACH, libc::PTRACE_SEIZE];
            Rule(attach.map(|request| (vec![is(0, request as i32)], Trap)).into(), Allow)
        }
        "signal" if landlocked.signals => always(Allow),
        "signal" => always(Trap),
        "fcntl" => {
            const F_SETOWN_EX: i32 = 15;
            let copies = [libc::F_DUPFD, libc::F_DUPFD_CLOEXEC]
                .map(|command| ([may_be_udp().0, vec![is(1, command)]].concat(), Trap));
            let receivers = [
                (vec![is(1, libc::F_SETOWN), is(2, 0)], Allow),
                (vec![is(1, libc::F_SETOWN)], Trap),
                (vec![is(1, F_SETOWN_EX)], NO_RECEIVER),
            ];
            let receivers = receivers.into_iter().filter(|_| !landlocked.signals);
            Rule(copies.into_iter().chain(receivers).collect(), Allow)
        }
        "look" if traps.links => {
            let has = |argument, bits: i32| (vec![(argument, bits.into(), bits.into())], Allow);
            let not_followed = |flags| {
                vec![has(flags, libc::AT_SYMLINK_NOFOLLOW), has(flags, libc::AT_EMPTY_PATH)]
            };
            match call.name {
                "newfstatat" => Rule(not_followed(3), Trap),
                "statx" => Rule(not_followed(2), Trap),
                _ => always(Trap),
            }
        }
        "look" => always(Allow),
        "user" => always(refuse_to(libc::EPERM, "change its user or its groups")),
        "open" => {
            let flags = if call.name == "open" { 1 } else { 2 };
            let has = |bits: i32| (flags, i64::from(bits), i64::from(bits));
            let mut reads = vec![lacks(flags, libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC)];
            reads.extend((!landlocked.reads).then(|| has(libc::O_DIRECTORY)));
            Rule(vec![(reads, Allow), (vec![has(libc::O_PATH)], Allow)], Trap)
        }
        "limit" => Rule(vec![(vec![is(0, 0)], Allow)], Trap),
        "priority" => {
            const IOPRIO_WHO_PROCESS: i32 = 1;
            let is_io = call.name == "ioprio_set";
            let one = is(0, if is_io { IOPRIO_WHO_PROCESS } else { libc::PRIO_PROCESS as i32 });
            let cases = vec![(vec![one, is(1, 0)], Allow), (vec![one], Trap)];
            Rule(cases, refuse_to(libc::EPERM, "change the priority of a whole group or user"))
        }
        "socket" => {
            let made = if traps.sockets { Trap } else { Allow };
            let mut cases = Vec::from(unix_streams(made));
            for family in [libc::AF_INET, libc::AF_INET6] {
                cases.extend([0, libc::IPPROTO_TCP].map(|protocol| {
                    (vec![is(0, family), has_type(libc::SOCK_STREAM), is(2, protocol)], made)
                }));
                cases.extend([0, libc::IPPROTO_UDP].map(|protocol| {
                    (vec![is(0, family), has_type(libc::SOCK_DGRAM), is(2, protocol)], Trap)
                }));
            }
            cases.extend(
                [libc::NETLINK_ROUTE, libc::NETLINK_SOCK_DIAG]
                    .map(|protocol| (vec![is(0, libc::AF_NETLINK), is(2, protocol)], made)),
            );
            // The C library tries these for the system's log, and desktop programs to watch devices.
            cases.push((
                vec![is(0, libc::AF_UNIX)],
                Withhold(libc::EACCES, Some("make a Unix datagram socket")),
            ));
            cases.push((
                vec![is(0, libc::AF_NETLINK)],
                Withhold(libc::EACCES, Some("hear the kernel's events")),
            ));
            Rule(cases, NO_SUCH_SOCKET)
        }
        "socketpair" => {
            let datagrams = (vec![is(0, libc::AF_UNIX), has_type(libc::SOCK_DGRAM)], Trap);
            Rule(unix_streams(Allow).into_iter().chain([datagrams]).collect(), NO_SUCH_SOCKET)
        }
        "datagram" => Rule(vec![may_be_udp()], Allow),
        "send" => {
            let flags = if call.name == "sendmsg" { 2 } else { 3 };
            let fast_open = (flags, libc::MSG_FASTOPEN.into(), libc::MSG_FASTOPEN.into());
            let refusal = (vec![fast_open], refuse_to(libc::EOPNOTSUPP, "use TCP Fast Open"));
            match call.name {
                "sendto" => Rule(vec![refusal, may_be_udp(), (vec![is(5, 0)], Allow)], Trap),
                _ => Rule(vec![refusal, may_be_udp()], Allow),
            }
        }
        "setsockopt" => {
            let refuse = |level, action| {
                move |option| (vec![is(1, level), is(2, option)], refuse_to(libc::EPERM, action))
            };
            let routes = [libc::IPV6_RTHDR, libc::IPV6_2292PKTOPTIONS];
            let mut cases =
                Vec::from(routes.map(refuse(libc::IPPROTO_IPV6, "choose a route for IPv6")));
            for (level, own) in [
                (libc::IPPROTO_IP, [libc::IP_ADD_MEMBERSHIP, libc::IP_ADD_SOURCE_MEMBERSHIP]),
                (libc::IPPROTO_IPV6, [libc::IPV6_ADD_MEMBERSHIP, libc::IPV6_JOIN_ANYCAST]),
            ] {
                let joins =
                    own.into_iter().chain([libc::MCAST_JOIN_GROUP, libc::MCAST_JOIN_SOURCE_GROUP]);
                cases.extend(joins.map(refuse(level, "join a multicast group")));
            }
            Rule(cases, Allow)
        }
        "ioctl" => ioctl_rule(),
        "prctl" => Rule(vec![(vec![is(0, libc::PR_SET_DUMPABLE)], Answer(0))], Allow),
        "clone" => {
            let namespaces = libc::CLONE_NEWNS
                | libc::CLONE_NEWUSER
                | libc::CLONE_NEWPID
                | libc::CLONE_NEWNET
                | libc::CLONE_NEWIPC
                | libc::CLONE_NEWUTS
                | libc::CLONE_NEWCGROUP;
            Rule(
                vec![(vec![lacks(0, namespaces)], Allow)],
                refuse_to(libc::EPERM, "make a namespace"),
            )
        }
        _ => always(ABSENT),
    }
}

fn ioctl_rule() -> Rule {
    /// FS_IOC_FIEMAP, FICLONE and FICLONERANGE, which change only what is open for writing.
    const HARMLESS: [i64; 3] = [0xc020_660b, 0x4004_9409, 0x4020_940d];
    const NO_TYPING: Action = refuse_to(libc::EPERM, "type into a terminal");
    /// TIOCSTI, TIOCLINUX, FIOSETOWN and SIOCSPGRP.
    const REFUSED: [(i64, Action); 4] =
        [(0x5412, NO_TYPING), (0x541c, NO_TYPING), (0x8901, NO_RECEIVER), (0x8902, NO_RECEIVER)];
    /// The families of ext4 and all file systems, their versions, XFS, FAT, btrfs, bcachefs and F2FS.
    const FILE_SYSTEMS: [u8; 7] = [b'f', b'v', b'X', b'r', 0x94, 0xbc, 0xf5];
    const PASSES_DATA_IN: i64 = 0x4000_0000;
    let exactly = |request, action| (vec![(1, ALL, request)], action);
    let changes = FILE_SYSTEMS.map(|family| {
        let test = (1, PASSES_DATA_IN | 0xff00, PASSES_DATA_IN | i64::from(family) << 8);
        (vec![test], refuse_to(libc::ENOTTY, "change a file by its file system's own means"))
    });
    let listed = HARMLESS.map(|request| exactly(request, Allow)).into_iter();
    let listed = listed.chain(REFUSED.map(|(request, action)| exactly(request, action)));
    Rule(listed.chain(changes).collect(), Allow)
}

pub(super) struct Filter {
    /// The rule of each call, in order of number.
    rules: Vec<(Syscall, Rule)>,
    pub traps: Traps,
}

/// Why a call has come to the supervisor.
pub(super) enum Trapped {
    /// It has this name.
    ToCheck(&'static str),
    ToRefuse(Errno, Refusal),
}

impl Filter {
    pub(super) fn new(landlocked: Landlocked, traps: Traps) -> Self {
        let rules = syscalls().into_iter().map(|call| (call, rule(call, landlocked, traps)));
        Self { rules: rules.collect(), traps }
    }

    pub(super) fn explain(&self, number: u32, arguments: &[u64; 6]) -> Result<Trapped, Errno> {
        if number >= FOREIGN {
            return Ok(Trapped::ToCheck(FOREIGN_CALL));
        }
        let row = self.rules.binary_search_by_key(&number, |(call, _)| call.number);
        let (call, Rule(cases, otherwise)) = &self.rules[row.map_err(|_| Errno::NOSYS)?];
        let holds = |&(index, mask, value): &Test| {
            arguments[index as usize] as u32 & mask as u32 == value as u32
        };
        let case = cases.iter().find(|(tests, _)| tests.iter().all(holds));
        let (errno, action, way_out) = match case.map_or(*otherwise, |(_, action)| *action) {
            Trap => return Ok(Trapped::ToCheck(call.name)),
            Refuse(errno, action) => (errno, action, WayOut::Unconfined),
            Withhold(errno, action) => (errno, action, WayOut::SeldomNeeded),
            Allow | Answer(_) => return Err(Errno::NOSYS),
        };
        let action = action.map_or_else(|| format!("call {}", call.name), str::to_owned);
        let refusal = Refusal::of_action(action, "no confined command can do that", way_out);
        Ok(Trapped::ToRefuse(Errno::from_raw_os_error(errno), refusal))
    }

    /// The program for the kernel.
    pub(super) fn compile(&self) -> Vec<sock_filter> {
        // Each rule holds from its number up to the next one's.
        let mut ranges: Vec<(u32, Rule)> = Vec::new();
        let mut add = |from, rule| {
            if ranges.last().is_none_or(|(_, last)| *last != rule) {
                ranges.push((from, rule));
            }
        };
        let mut next = 0;
        for (call, rule) in &self.rules {
            if call.number > next {
                add(next, Rule(Vec::new(), ABSENT));
            }
            add(call.number, rule.clone());
            next = call.number + 1;
        }
        add(next, Rule(Vec::new(), ABSENT));
        add(FOREIGN, Rule(Vec::new(), Trap));
        // A tracer cancels a call by giving it the number -1.
        add(u32::MAX, Rule(Vec::new(), ABSENT));
        let start = [load(ARCHITECTURE_AT), jump(BPF_JEQ, ARCHITECTURE, 1, 0), give(Trap)];
        [&start[..], &[load(NUMBER_AT)], &search(&ranges)].concat()
    }
}

/// A binary search for the range of the number that is loaded.
fn search(ranges: &[(u32, Rule)]) -> Vec<sock_filter> {
    if let [(_, rule)] = ranges {
        return apply(rule);
    }
    let (lower, upper) = ranges.split_at(ranges.len() / 2);
    let (from, lower) = (upper[0].0, search(lower));
    let choice = match u8::try_from(lower.len()) {
        Ok(length) => vec![jump(BPF_JGE, from, length, 0)],
        Err(_) => vec![jump(BPF_JGE, from, 0, 1), jump(BPF_JA, lower.len() as u32, 0, 0)],
    };
    [choice, lower, search(upper)].concat()
}

fn apply(Rule(cases, otherwise): &Rule) -> Vec<sock_filter> {
    let mut program = Vec::new();
    for (tests, action) in cases {
        let mut case = vec![give(*action)];
        for &(argument, mask, value) in tests.iter().rev() {
            let mut test = vec![load(ARGUMENTS_AT + 8 * argument)];
            test.extend((mask != ALL).then(|| statement(BPF_ALU | BPF_AND, mask as u32)));
            test.push(jump(BPF_JEQ, value as u32, 0, case.len() as u8));
            case.splice(..0, test);
        }
        program.extend(case);
    }
    program.push(give(*otherwise));
    program
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_ABS, offset)
}

fn jump(comparison: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { jt: if_true, jf: if_false, ..statement(BPF_JMP | comparison, value) }
}

fn give(action: Action) -> sock_filter {
    statement(libc::BPF_RET, action.code())
}

/// Puts this thread, and all that it starts, under `program`. Trapped calls come to the result.
pub(super) fn install(program: &[sock_filter]) -> io::Result<OwnedFd> {
    rustix::thread::set_no_new_privs(true)?;
    let program =
        libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // SAFETY: the kernel only reads the program, which outlives the call.
    match unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, FLAGS, &raw const program)
    } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, and nothing else owns it.
        listener => Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) }),
    }
}

/// Whether another supervisor's filter is in the way. A thread of its own tries, and ends.
pub(super) fn has_listener() -> bool {
    let attempt = std::thread::Builder::new().spawn(|| install(&[give(Allow)]).is_ok());
    !attempt.is_ok_and(|thread| thread.join().unwrap_or(false))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the kernel would answer.
    fn evaluate(program: &[sock_filter], architecture: u32, number: u32, args: [u32; 4]) -> u32 {
        let (mut at, mut value) = (0, 0);
        loop {
            let sock_filter { code, jt, jf, k } = program[at];
            let branch = |holds| usize::from(if holds { jt } else { jf });
            at += 1;
            match u32::from(code) {
                libc::BPF_RET => return k,
                code if code == BPF_LD | BPF_ABS => {
                    value = match k {
                        NUMBER_AT => number,
                        ARCHITECTURE_AT => architecture,
                        _ => args.get((k - ARGUMENTS_AT) as usize / 8).copied().unwrap_or(0),
                    }
                }
                code if code == BPF_ALU | BPF_AND => value &= k,
                code if code == BPF_JMP | BPF_JA => at += k as usize,
                code if code == BPF_JMP | BPF_JEQ => at += branch(value == k),
                _ => at += branch(value >= k),
            }
        }
    }

    #[test]
    fn each_call_gets_what_the_table_says_and_any_other_is_absent() {
        let calls = syscalls();
        let program =
            Filter::new(Landlocked { reads: false, signals: true }, Traps::default()).compile();
        for number in 0..1000 {
            let rows: Vec<_> = calls.iter().filter(|call| call.number == number).collect();
            let expected = match rows[..] {
                [] | [Syscall { treatment: "absent", .. }] => ABSENT,
                [Syscall { treatment: "allow", .. }] => Allow,
                [Syscall { treatment: "trap", .. }] => Trap,
                [Syscall { treatment: "refuse", .. }] => REFUSE,
                [call] => {
                    let found =
                        rule(*call, Landlocked { reads: false, signals: true }, Traps::default());
                    assert_ne!(found, Rule(Vec::new(), ABSENT), "{call:?} has no rule");
                    continue;
                }
                _ => panic!("{rows:?} share a number"),
            };
            assert_eq!(
                evaluate(&program, ARCHITECTURE, number, [0; 4]),
                expected.code(),
                "{rows:?}"
            );
        }
        assert_eq!(evaluate(&program, ARCHITECTURE, FOREIGN + 1, [0; 4]), Trap.code());
        assert_eq!(evaluate(&program, 0x4000_0003, 1, [0; 4]), Trap.code());
    }

    #[test]
    fn what_landlock_does_not_hold_is_trapped_or_refused() {
        let read_only = libc::O_RDONLY as u32;
        for (number, args, with_landlock, without) in [
            (libc::SYS_openat, [0, 0, read_only, 0], Allow, Trap),
            (libc::SYS_openat, [0, 0, libc::O_TRUNC as u32, 0], Trap, Trap),
            (libc::SYS_openat, [0, 0, libc::O_DIRECTORY as u32, 0], Allow, Allow),
            (libc::SYS_openat, [0, 0, (libc::O_TMPFILE | libc::O_RDWR) as u32, 0], Trap, Trap),
            (libc::SYS_tgkill, [7, 7, 9, 0], Allow, Trap),
            (libc::SYS_pidfd_send_signal, [3, 9, 0, 0], Trap, Trap),
            (libc::SYS_fcntl, [3, libc::F_SETOWN as u32, 7, 0], Allow, Trap),
            (libc::SYS_fcntl, [3, libc::F_SETFD as u32, 1, 0], Allow, Allow),
        ] {
            for (is_held, expected) in [(true, with_landlock), (false, without)] {
                let program =
                    Filter::new(Landlocked { reads: is_held, signals: is_held }, Traps::default())
                        .compile();
                let found = evaluate(&program, ARCHITECTURE, number as u32, args);
                assert_eq!(found, expected.code(), "call {number} with {args:?}");
            }
        }
    }
}
