//! The seccomp filter, built from the table in `syscalls.txt`.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, sock_filter};

/// Once the supervisor has taken a call, only a fatal signal interrupts it, so none is made twice.
pub(super) const FLAGS: libc::c_ulong =
    libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;

const TABLE: &str = include_str!("syscalls.txt");
const IS_ARM: bool = cfg!(target_arch = "aarch64");
/// `AUDIT_ARCH_AARCH64` or `AUDIT_ARCH_X86_64`.
const ARCHITECTURE: u32 = if IS_ARM { 0xc000_00b7 } else { 0xc000_003e };
/// The calls of the x32 ABI are numbered from here.
const X32: u32 = 0x4000_0000;

/// Offsets in `seccomp_data`.
const NUMBER_AT: u32 = 0;
const ARCHITECTURE_AT: u32 = 4;
const ARGUMENTS_AT: u32 = 16;

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const TRAP: u32 = libc::SECCOMP_RET_USER_NOTIF;
const KILL: u32 = libc::SECCOMP_RET_KILL_PROCESS;
const ABSENT: u32 = fail(libc::ENOSYS);
const REFUSE: u32 = fail(libc::EPERM);

const fn fail(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

/// What the filter leaves to Landlock.
#[derive(Debug, Clone, Copy)]
pub(super) struct Landlocked {
    pub reads: bool,
    pub signals: bool,
}

/// A row of the table.
#[derive(Debug, Clone, Copy)]
pub(super) struct Syscall {
    pub name: &'static str,
    pub number: u32,
    treatment: &'static str,
}

/// The calls that this processor has, by number.
pub(super) fn syscalls() -> Vec<Syscall> {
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
#[derive(Debug, PartialEq, Eq)]
struct Rule(Vec<(Vec<Test>, u32)>, u32);

fn rule(call: Syscall, landlocked: Landlocked) -> Rule {
    let always = |action| Rule(Vec::new(), action);
    let is = |argument, value: i32| (argument, ALL, i64::from(value));
    let lacks = |argument, bits: i32| (argument, i64::from(bits), 0);
    let has_type = |kind: i32| (1, 0xf, i64::from(kind));
    let unix_streams = || {
        [libc::SOCK_STREAM, libc::SOCK_SEQPACKET]
            .map(|kind| (vec![is(0, libc::AF_UNIX), has_type(kind)], ALLOW))
    };
    match call.treatment {
        "allow" => always(ALLOW),
        "trap" => always(TRAP),
        "refuse" => always(REFUSE),
        "signal" | "pidfd_signal" | "fcntl" if landlocked.signals => always(ALLOW),
        "signal" => always(TRAP),
        "fcntl" => {
            const F_SETOWN_EX: i32 = 15;
            let refuse = |command| (vec![is(1, command)], REFUSE);
            Rule(vec![refuse(libc::F_SETOWN), refuse(F_SETOWN_EX)], ALLOW)
        }
        "open" => {
            let flags = if call.name == "open" { 1 } else { 2 };
            let has = |bits: i32| (flags, i64::from(bits), i64::from(bits));
            let mut reads = vec![lacks(flags, libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC)];
            reads.extend((!landlocked.reads).then(|| has(libc::O_DIRECTORY)));
            Rule(vec![(reads, ALLOW), (vec![has(libc::O_PATH)], ALLOW)], TRAP)
        }
        "limit" => Rule(vec![(vec![is(0, 0)], ALLOW)], TRAP),
        "socket" => {
            let mut cases = Vec::from(unix_streams());
            for family in [libc::AF_INET, libc::AF_INET6] {
                cases.extend([0, libc::IPPROTO_TCP].map(|protocol| {
                    (vec![is(0, family), has_type(libc::SOCK_STREAM), is(2, protocol)], ALLOW)
                }));
            }
            cases.extend(
                [libc::NETLINK_ROUTE, libc::NETLINK_SOCK_DIAG]
                    .map(|protocol| (vec![is(0, libc::AF_NETLINK), is(2, protocol)], ALLOW)),
            );
            Rule(cases, fail(libc::EACCES))
        }
        "socketpair" => Rule(unix_streams().into(), fail(libc::EACCES)),
        "send" => {
            let flags = if call.name == "sendmsg" { 2 } else { 3 };
            Rule(vec![(vec![lacks(flags, libc::MSG_FASTOPEN)], ALLOW)], fail(libc::EOPNOTSUPP))
        }
        "setsockopt" => {
            let routes = [libc::IPV6_RTHDR, libc::IPV6_2292PKTOPTIONS];
            let refuse = |option| (vec![is(1, libc::IPPROTO_IPV6), is(2, option)], REFUSE);
            Rule(routes.map(refuse).into(), ALLOW)
        }
        "ioctl" => ioctl_rule(),
        "prctl" => Rule(vec![(vec![is(0, libc::PR_SET_DUMPABLE)], fail(0))], ALLOW),
        "clone" => {
            let namespaces = libc::CLONE_NEWNS
                | libc::CLONE_NEWUSER
                | libc::CLONE_NEWPID
                | libc::CLONE_NEWNET
                | libc::CLONE_NEWIPC
                | libc::CLONE_NEWUTS
                | libc::CLONE_NEWCGROUP;
            Rule(vec![(vec![lacks(0, namespaces)], ALLOW)], REFUSE)
        }
        _ => always(ABSENT),
    }
}

fn ioctl_rule() -> Rule {
    /// FS_IOC_FIEMAP, FICLONE and FICLONERANGE, which change only what is open for writing.
    const HARMLESS: [i64; 3] = [0xc020_660b, 0x4004_9409, 0x4020_940d];
    /// TIOCSTI, TIOCLINUX, FIOSETOWN and SIOCSPGRP.
    const REFUSED: [i64; 4] = [0x5412, 0x541c, 0x8901, 0x8902];
    /// The families of ext4 and all file systems, their versions, XFS, FAT, btrfs, bcachefs and F2FS.
    const FILE_SYSTEMS: [u8; 7] = [b'f', b'v', b'X', b'r', 0x94, 0xbc, 0xf5];
    const PASSES_DATA_IN: i64 = 0x4000_0000;
    let exactly = |request, action| (vec![(1, ALL, request)], action);
    let changes = FILE_SYSTEMS.map(|family| {
        let test = (1, PASSES_DATA_IN | 0xff00, PASSES_DATA_IN | i64::from(family) << 8);
        (vec![test], fail(libc::ENOTTY))
    });
    let listed = HARMLESS.map(|request| exactly(request, ALLOW)).into_iter();
    let listed = listed.chain(REFUSED.map(|request| exactly(request, REFUSE)));
    Rule(listed.chain(changes).collect(), ALLOW)
}

/// The filter for `calls`, which are in order of number.
pub(super) fn compile(calls: &[Syscall], landlocked: Landlocked) -> Vec<sock_filter> {
    // Each rule holds from its number up to the next one's.
    let mut ranges: Vec<(u32, Rule)> = Vec::new();
    let mut add = |from, rule| {
        if ranges.last().is_none_or(|(_, last)| *last != rule) {
            ranges.push((from, rule));
        }
    };
    let mut next = 0;
    for call in calls {
        if call.number > next {
            add(next, Rule(Vec::new(), ABSENT));
        }
        add(call.number, rule(*call, landlocked));
        next = call.number + 1;
    }
    add(next, Rule(Vec::new(), ABSENT));
    add(X32, Rule(Vec::new(), KILL));
    // A tracer cancels a call by giving it the number -1.
    add(u32::MAX, Rule(Vec::new(), ABSENT));
    let start = [load(ARCHITECTURE_AT), jump(BPF_JEQ, ARCHITECTURE, 1, 0), give(KILL)];
    [&start[..], &[load(NUMBER_AT)], &search(&ranges)].concat()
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

fn give(action: u32) -> sock_filter {
    statement(libc::BPF_RET, action)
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
    let attempt = std::thread::Builder::new().spawn(|| install(&[give(ALLOW)]).is_ok());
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
                        _ => args[(k - ARGUMENTS_AT) as usize / 8],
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
        let program = compile(&calls, Landlocked { reads: false, signals: true });
        for number in 0..1000 {
            let rows: Vec<_> = calls.iter().filter(|call| call.number == number).collect();
            let expected = match rows[..] {
                [] | [Syscall { treatment: "absent", .. }] => ABSENT,
                [Syscall { treatment: "allow", .. }] => ALLOW,
                [Syscall { treatment: "trap", .. }] => TRAP,
                [Syscall { treatment: "refuse", .. }] => REFUSE,
                [call] => {
                    let found = rule(*call, Landlocked { reads: false, signals: true });
                    assert_ne!(found, Rule(Vec::new(), ABSENT), "{call:?} has no rule");
                    continue;
                }
                _ => panic!("{rows:?} share a number"),
            };
            assert_eq!(evaluate(&program, ARCHITECTURE, number, [0; 4]), expected, "{rows:?}");
        }
        assert_eq!(evaluate(&program, ARCHITECTURE, X32 + 1, [0; 4]), KILL);
        assert_eq!(evaluate(&program, 0x4000_0003, 1, [0; 4]), KILL);
    }

    #[test]
    fn what_landlock_does_not_hold_is_trapped_or_refused() {
        let calls = syscalls();
        let read_only = libc::O_RDONLY as u32;
        for (number, args, with_landlock, without) in [
            (libc::SYS_openat, [0, 0, read_only, 0], ALLOW, TRAP),
            (libc::SYS_openat, [0, 0, libc::O_TRUNC as u32, 0], TRAP, TRAP),
            (libc::SYS_openat, [0, 0, libc::O_DIRECTORY as u32, 0], ALLOW, ALLOW),
            (libc::SYS_openat, [0, 0, (libc::O_TMPFILE | libc::O_RDWR) as u32, 0], TRAP, TRAP),
            (libc::SYS_tgkill, [7, 7, 9, 0], ALLOW, TRAP),
            (libc::SYS_pidfd_send_signal, [3, 9, 0, 0], ALLOW, ABSENT),
            (libc::SYS_fcntl, [3, libc::F_SETOWN as u32, 7, 0], ALLOW, REFUSE),
            (libc::SYS_fcntl, [3, libc::F_SETFD as u32, 1, 0], ALLOW, ALLOW),
        ] {
            for (is_held, expected) in [(true, with_landlock), (false, without)] {
                let program = compile(&calls, Landlocked { reads: is_held, signals: is_held });
                let found = evaluate(&program, ARCHITECTURE, number as u32, args);
                assert_eq!(found, expected, "call {number} with {args:?}");
            }
        }
    }
}
