import asyncio
import contextlib
import inspect
import json
import os
import signal
import socket
import tempfile
import time
from pathlib import Path

import pytest

DEADLINE = 90


def pytest_pyfunc_call(pyfuncitem):
    """Runs an `async` test in a loop of its own."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    given = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    asyncio.run(asyncio.wait_for(test(**given), DEADLINE))
    return True


class Person:
    """Answers cards on the approver socket of a temporary home."""

    def __init__(self, state):
        self.state = state

    def call(self, method, **params):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.state / "approver.sock"))
            with connection.makefile("rw") as lines:

                def send(method, params):
                    call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
                    print(json.dumps(call), file=lines, flush=True)
                    return json.loads(lines.readline())["result"]

                if method == "decide":
                    shown = send("show", {"request_id": params.pop("request_id")})
                    params |= {"ticket": shown["ticket"], "confirm": shown["confirm_word"]}
                return send(method, params)

    async def pending(self, count=1):
        while True:
            with contextlib.suppress(OSError):
                if len(pending := self.call("pending")) == count:
                    return pending
            await asyncio.sleep(0.01)

    async def answer(self, choice, reason=None):
        [request] = await self.pending()
        self.call("decide", request_id=request["request_id"], choice=choice, reason=reason)
        return request

    async def grant(self, work, choice="approve"):
        return (await asyncio.gather(work, self.answer(choice)))[0]

    def daemon_pid(self):
        with contextlib.suppress(OSError, IndexError):
            pid = int((self.state / "lock").read_text().split()[1])
            if bytes(self.state) in Path(f"/proc/{pid}/environ").read_bytes():
                return pid
        return None

    def kill_daemon(self):
        if pid := self.daemon_pid():
            os.kill(pid, signal.SIGKILL)
            while self.daemon_pid() == pid:
                time.sleep(0.01)


@pytest.fixture
def person(monkeypatch):
    # The path of a socket has to be short, which that of `tmp_path` need not be.
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        state, project = root / "state", root / "home/project"
        project.mkdir(parents=True)
        state.mkdir()
        (state / "config.toml").write_text('[pause]\nnormal = "0s"\ntutor = "0s"\n')
        monkeypatch.setenv("HOME", str(project.parent))
        monkeypatch.setenv("MYCLAW_HOME", str(state))
        monkeypatch.setenv("PATH", os.environ["MYCLAW_BIN_DIR"] + ":/usr/bin:/bin")
        monkeypatch.delenv("MYCLAW_SOCKET", raising=False)
        monkeypatch.chdir(project)
        person = Person(state)
        yield person
        person.kill_daemon()
