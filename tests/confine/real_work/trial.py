"""One piece of work, plain or confined: `python -m real_work.trial NAME HOW TOOLS MYCLAW`.

It starts as root, in an empty folder and in namespaces of its own. It becomes an ordinary user,
whose home is a throw-away layer over the toolchains, and prints what came of the work as JSON.
"""

import ctypes
import fnmatch
import hashlib
import json
import os
import select
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from . import registry
from .table import SETTINGS, TABLE, VARIABLES
from .toolchains import HOME, TOOLCHAINS, USER_ID, with_needs
from .work import Agent, Person, Work

PROJECT = HOME / "code/app"
STATE = HOME / ".myclaw"
BUSES = [Path(f"/run/user/{USER_ID}/bus"), Path("/run/dbus/system_bus_socket")]
STEP_SECONDS_MAX = 300
WAITING = "myclaw: waiting for approval"
CONFIG = '[pause]\nnormal = "0s"\ntutor = "0s"\n'
# These hold times or inode numbers in any project.
VOLATILE = ".git/index .git/objects/pack/* *.pyc"

Json = dict[str, Any]


def mount(source: str, target: str, overlay: str = "") -> None:
    """A bind mount, or an overlay with these options."""
    flags = 0 if overlay else 4096  # MS_BIND
    words = (source.encode(), target.encode(), b"overlay", flags, overlay.encode())
    if ctypes.CDLL(None, use_errno=True).mount(*words) != 0:
        raise OSError(ctypes.get_errno(), f"cannot mount {source} on {target}")


def become_person(tools: Path, myclaw: Path) -> None:
    home = f"home/{HOME.name}"
    for folder in [home, "upper", "work"]:
        Path(folder).mkdir(parents=True)
    os.chown("upper", USER_ID, USER_ID)
    mount("overlay", home, f"lowerdir={tools / HOME.name},upperdir=upper,workdir=work")
    Path(home, ".local/bin/myclaw").touch()
    mount(str(myclaw), f"{home}/.local/bin/myclaw")
    subprocess.run(["mount", "--rbind", "home", HOME.parent], check=True)
    # Java, ssh and PostgreSQL look the user up.
    entries = {"passwd": f"{USER_ID}::{HOME}:/bin/bash", "group": ""}
    for name, rest in entries.items():
        entry = f"{HOME.name}:x:{USER_ID}:{rest}\n"
        Path(name).write_text(Path("/etc", name).read_text() + entry)
        mount(name, f"/etc/{name}")
    for shared in ["/run", "/dev/shm", "/var/tmp", "/tmp"]:
        folder = Path(shared.replace("/", "-"))
        folder.mkdir()
        folder.chmod(0o1777)
        mount(str(folder), shared)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    os.setgroups([])
    os.setgid(USER_ID)
    os.setuid(USER_ID)


def serve_message_buses() -> None:
    """Stands in for a desktop's, which many programs try. It hangs up on them."""
    for path in BUSES:
        path.parent.mkdir(parents=True)
        server = socketserver.UnixStreamServer(str(path), socketserver.BaseRequestHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()


def environment_for(work: Work) -> dict[str, str]:
    toolchains = [TOOLCHAINS[name] for name in with_needs(work.toolchains.split())]
    folders = [toolchain.path for toolchain in reversed(toolchains) if toolchain.path]
    variables = VARIABLES | {"HOME": str(HOME), "MYCLAW_HOME": str(STATE), "USER": HOME.name}
    variables["XDG_RUNTIME_DIR"] = str(BUSES[0].parent)
    variables["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={BUSES[0]}"
    variables["PATH"] = ":".join([*folders, "~/.local/bin:/usr/bin:/bin"])
    for more in [*(toolchain.variables for toolchain in toolchains), work.variables]:
        variables |= more
    return {name: value.replace("~/", f"{HOME}/") for name, value in variables.items()}


def picture(volatile: str) -> dict[str, str]:
    """The mode and the content of each path in the project."""
    found = {}
    for path in PROJECT.rglob("*"):
        name = str(path.relative_to(PROJECT))
        if not any(fnmatch.fnmatch(name, pattern) for pattern in f"{VOLATILE} {volatile}".split()):
            content = os.readlink(path) if path.is_symlink() else ""
            if not content and path.is_file():
                content = hashlib.sha256(path.read_bytes()).hexdigest()
            found[name] = f"{path.lstat().st_mode:o} {content}"
    return found


class Trial:
    """A daemon, and a person who has opened the project's batch and answers every card."""

    def __init__(self, work: Work, is_confined: bool) -> None:
        self.work, self.is_confined, self.environment = work, is_confined, environment_for(work)
        PROJECT.mkdir(parents=True)
        STATE.mkdir(0o700)
        for name, text in (SETTINGS | work.files | {"~/.myclaw/config.toml": CONFIG}).items():
            path = HOME / name[2:] if name.startswith("~/") else PROJECT / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o644)
        daemon = subprocess.Popen(
            ["myclaw", "daemon"],
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert daemon.stdout and daemon.stdout.readline(), "the daemon did not start"
        approver = socket.socket(socket.AF_UNIX)
        approver.connect(str(STATE / "approver.sock"))
        self.approver = approver.makefile("rw")
        batch = ["--sender", "codex:~/code/app", f"confined:{PROJECT}/*"]
        opened = self.run(["myclaw", "approvals", "open", *batch])
        assert opened["status"] == 0, opened

    def call(self, method: str, **params: object) -> Any:
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(message), file=self.approver, flush=True)
        answers = (json.loads(line) for line in self.approver)
        answer = next(answer for answer in answers if "id" in answer)
        # A card that a batch has just covered can be neither shown nor decided.
        assert method != "pending" or "result" in answer, answer
        return answer.get("result")

    def answer_cards(self) -> list[str]:
        """Grants what waits, for as long as its card offers, and gives the classes."""
        classes = []
        for request in self.call("pending"):
            if shown := self.call("show", request_id=request["request_id"]):
                choice = next(it for it in ["allow", "batch", "approve"] if it in shown["choices"])
                answer = {"ticket": shown["ticket"], "confirm": shown["confirm_word"]}
                answer |= {"minutes": 60} if choice == "batch" else {}
                verdict = self.call("decide", choice=choice, **answer) or {}
                # A command that ran unconfined would prove nothing.
                note = " (unconfined)" * (verdict.get("reach") == "unconfined")
                classes.append(request["effect_class"].replace(f"{HOME}/", "~/") + note)
        return classes

    def run(self, words: list[str]) -> Json:
        cards, started = [], time.monotonic()
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            process = subprocess.Popen(
                words,
                cwd=PROJECT,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            ended = os.pidfd_open(process.pid)
            while not select.select([ended], [], [], 0.05)[0]:
                cards += self.answer_cards()
                if time.monotonic() > started + STEP_SECONDS_MAX:
                    process.kill()
            os.close(ended)
            output.seek(0)
            text = "".join(line for line in output if not line.startswith(WAITING))
        return {"status": process.wait(), "output": text, "cards": list(dict.fromkeys(cards))}

    def take(self, step: Agent | Person) -> Json:
        words = ["bash", "-c", step.command]
        if isinstance(step, Person) or not (self.is_confined or step.is_undone):
            return self.run(words)
        words = ["myclaw", "hook", "shell", "codex", "--json", json.dumps(step.command)]
        if not step.is_undone:
            return self.run(words)
        if not self.is_confined:
            return {"status": 0, "output": "", "cards": []}
        before, ran = picture(self.work.volatile), self.run(words)
        report = self.run(["myclaw", "undo", "--yes", "--json"])["output"]
        left = sorted(before.items() ^ picture(self.work.volatile).items())
        is_back = json.loads(report)["status"] == "undone" and not left and ran["status"] == 0
        return ran | {"output": "" if is_back else f"{ran['output']}{report}{left[:5]}"}


def main() -> None:
    name, how, tools, myclaw = sys.argv[1:]
    work = TABLE[name]
    become_person(Path(tools), Path(myclaw))
    registry.start()
    serve_message_buses()
    trial = Trial(work, is_confined=how == "confined")
    steps = [trial.take(Agent(step) if isinstance(step, str) else step) for step in work.steps]
    print(json.dumps({"steps": steps, "files": picture(work.volatile)}))


if __name__ == "__main__":
    main()
