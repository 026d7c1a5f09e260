"""Finds the daemon, and starts it when none runs."""

import asyncio
import contextlib
import os
import re
import shutil
import subprocess
import sysconfig
import time
from pathlib import Path

from ._errors import Unavailable
from ._types import StrPath

VERSION = "0.3.0"
RETRY_INTERVAL = 0.05
# How long to wait for a daemon that another process is starting or stopping.
OTHER_DAEMON_WAIT = 60.0
# How long to leave a restart to whoever stopped the daemon, and how long to go on trying.
RESTART_GRACE = 2.0
RECONNECT_MAX = 15.0
LINE_BYTES_MAX = 64 << 20

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def _xdg(name: str, default: str) -> Path:
    folder = Path(os.environ.get(name, ""))
    return folder if folder.is_absolute() else Path.home() / default


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


class Home:
    """One installation, found as the `myclaw` command finds it."""

    def __init__(self, home: StrPath | None, socket: StrPath | None, program: StrPath) -> None:
        socket = socket or (None if home else os.environ.get("MYCLAW_SOCKET"))
        if folder := home or os.environ.get("MYCLAW_HOME"):
            state = Path(folder).absolute()
            self._variables = {"MYCLAW_HOME": state}
        else:
            self._variables = {
                "XDG_CONFIG_HOME": _xdg("XDG_CONFIG_HOME", ".config"),
                "XDG_STATE_HOME": _xdg("XDG_STATE_HOME", ".local/state"),
            }
            state = self._variables["XDG_STATE_HOME"] / "myclaw"
        self._socket = Path(socket).absolute() if socket else state / "agent.sock"
        self._lock = state / "lock"
        self._may_start = not socket
        self._program = program

    async def connect(self, *, was_lost: bool) -> Streams:
        """Connects. After a loss, it starts a daemon only if nobody else soon does."""
        if self._may_start and self._had_older_daemon():
            # A newer daemon takes over as it starts. If none is installed, the older one serves.
            with contextlib.suppress(Unavailable):
                await asyncio.to_thread(self._start)
        began = time.monotonic()
        patience = (RESTART_GRACE if self._may_start else RECONNECT_MAX) if was_lost else 0.0
        while True:
            waited = time.monotonic() - began
            try:
                return await asyncio.open_unix_connection(self._socket, limit=LINE_BYTES_MAX)
            except OSError as cause:
                if waited >= (OTHER_DAEMON_WAIT if self._may_start else patience):
                    raise Unavailable(
                        f"cannot connect to {self._socket}: {cause}. Start `myclaw daemon`"
                    ) from cause
            if waited < patience or not await asyncio.to_thread(self._start):
                await asyncio.sleep(RETRY_INTERVAL)

    def _had_older_daemon(self) -> bool:
        """Whether the latest daemon to take the lock is of an earlier release than this package."""
        try:
            holder, _, version = self._lock.read_text().partition("\n")
        except OSError:
            return False
        return holder.startswith("daemon ") and _numbers(version) < _numbers(VERSION)

    def _start(self) -> bool:
        """Starts a daemon. False means that another one holds the home."""
        # The program of the same wheel is found even if its environment is not activated.
        folders = [sysconfig.get_path("scripts"), *os.get_exec_path()]
        program = shutil.which(self._program, path=os.pathsep.join(folders))
        if program is None:
            raise Unavailable(f"no daemon runs, and {self._program} is not on PATH: install it")
        # An agent's environment holds keys that the daemon must not keep.
        kept = {name: os.environ.get(name) for name in ("HOME", "PATH", "MYCLAW_LOG")}
        try:
            # The shell ends at once, so the daemon is no child of this process. Its report ends
            # when it serves or has given up.
            report = subprocess.run(
                ["/bin/sh", "-c", '"$0" daemon --detached &', os.path.abspath(program)],
                env={name: value for name, value in (kept | self._variables).items() if value},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            ).stdout.strip()
        except OSError as cause:
            report = str(cause)
        if report not in ("ready", "taken"):
            why = report or "it ended at once; run `myclaw daemon` to see why"
            raise Unavailable(f"the daemon cannot start: {why}")
        return report == "ready"
