#!/usr/bin/env python3
"""Runs a command with only the system calls and capabilities that Docker gives by default.

The lists follow seccomp/default.json in moby/profiles. Release 20.10 refused two more calls, so
those are refused too, as are any that $ALSO_REFUSED names.
"""

import ctypes
import errno
import os
import platform
import re
import struct
import sys
from pathlib import Path

REFUSED = """
    acct add_key bpf clock_settime delete_module fanotify_init file_getattr file_setattr
    finit_module fsconfig fsmount fsopen fspick get_mempolicy init_module io_uring_enter
    io_uring_register io_uring_setup ioperm iopl kcmp kexec_file_load kexec_load keyctl
    lookup_dcookie lsm_get_self_attr lsm_list_modules lsm_set_self_attr mbind migrate_pages mount
    mount_setattr move_mount move_pages open_by_handle_at open_tree open_tree_attr perf_event_open
    pidfd_getfd pivot_root process_madvise quotactl quotactl_fd reboot request_key set_mempolicy
    set_mempolicy_home_node setdomainname sethostname setns settimeofday swapoff swapon sysfs
    syslog umount2 unshare uprobe uselib userfaultfd ustat vhangup
    process_vm_readv process_vm_writev
"""
SOCKET_FAMILIES = set(range(46)) - {12, 19, 20, 23, 25, 34, 37, 38, 40}
PERSONALITIES = {0, 8, 0x20000, 0x20008, 0xFFFFFFFF}
NAMESPACE_FLAGS = 0x7E020000
# CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID, SETPCAP, NET_BIND_SERVICE, NET_RAW,
# SYS_CHROOT, MKNOD, AUDIT_WRITE and SETFCAP.
CAPABILITIES = {0, 1, 3, 4, 5, 6, 7, 8, 10, 13, 18, 27, 29, 31}
SYS_ADMIN = 21

PR_SET_SECCOMP, PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS, MODE_FILTER = 22, 24, 38, 2
LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
NUMBER_AT, FIRST_ARGUMENT_AT = 0, 16

Instruction = tuple[int, int, int, int]
ALLOW: Instruction = (RETURN, 0, 0, 0x7FFF0000)


def fail(code: int) -> Instruction:
    return (RETURN, 0, 0, 0x00050000 | code)


def numbers() -> dict[str, str]:
    table = (Path(__file__).parents[2] / "src/confine/syscalls.txt").read_text()
    column = 2 if platform.machine() == "aarch64" else 1
    return {row[0]: row[column] for row in re.findall(r"(\w+)=(\d+)/(\d+|-)", table)}


def only_with(values: set[int]) -> list[Instruction]:
    tests = [step for value in values for step in [(IF_EQUAL, 0, 1, value), ALLOW]]
    return [(LOAD, 0, 0, FIRST_ARGUMENT_AT), *tests, fail(errno.EPERM)]


def program() -> list[Instruction]:
    refused = REFUSED.split() + os.environ.get("ALSO_REFUSED", "").split()
    rules = {name: [fail(errno.EPERM)] for name in refused}
    rules["clone3"] = [fail(errno.ENOSYS)]
    rules["socket"] = only_with(SOCKET_FAMILIES)
    rules["personality"] = only_with(PERSONALITIES)
    has_namespace = [(LOAD, 0, 0, FIRST_ARGUMENT_AT), (IF_ANY_BIT, 0, 1, NAMESPACE_FLAGS)]
    rules["clone"] = [*has_namespace, fail(errno.EPERM), ALLOW]
    steps, known = [(LOAD, 0, 0, NUMBER_AT)], numbers()
    for name, rule in rules.items():
        if known[name] != "-":
            steps += [(IF_EQUAL, 0, len(rule), int(known[name])), *rule]
    return [*steps, ALLOW]


def main() -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def prctl(option: int, *arguments: int) -> None:
        if libc.prctl(option, *map(ctypes.c_ulong, [*arguments, 0, 0, 0][:4])) != 0:
            sys.exit(f"prctl {option}: {os.strerror(ctypes.get_errno())}")

    # Only with SYS_ADMIN can a filter leave a process its way to more rights, as Docker's does.
    status = Path("/proc/self/status").read_text()
    if int(status.split("CapEff:")[1].split()[0], 16) >> SYS_ADMIN & 1:
        last = int(Path("/proc/sys/kernel/cap_last_cap").read_text())
        for capability in set(range(last + 1)) - CAPABILITIES:
            prctl(PR_CAPBSET_DROP, capability)
    else:
        prctl(PR_SET_NO_NEW_PRIVS, 1)
    steps = program()
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    header = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    prctl(PR_SET_SECCOMP, MODE_FILTER, ctypes.addressof(header))
    os.execvp(sys.argv[1], sys.argv[1:])


if __name__ == "__main__":
    main()
