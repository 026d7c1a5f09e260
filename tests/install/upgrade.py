"""A user's upgrade from the programs in one folder to those in another, in the middle of work."""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HOSTS = ["claude", "codex", "gemini"]


class User:
    def __init__(self, root):
        self.bin, self.state, self.home = root / "bin", root / "state", root / "home"
        self.project = self.home / "shop"
        self.settings = self.home / ".claude/settings.json"
        for folder in [self.bin, self.state, self.project, self.settings.parent]:
            folder.mkdir(mode=0o700, parents=True)
        self.settings.write_text('{"model": "mine"}\n')
        (self.state / "config.toml").write_text('[pause]\nnormal = "0s"\n')
        self.env = {
            "HOME": str(self.home),
            "MYCLAW_HOME": str(self.state),
            "PATH": f"{self.bin}:/usr/bin:/bin",
        }

    def install(self, programs):
        for name in ["myclaw", "myclaw-ledger"]:
            shutil.copy(programs / name, self.bin / "draft")
            (self.bin / "draft").replace(self.bin / name)

    def start(self, command, **variables):
        return subprocess.Popen(
            ["sh", "-c", command],
            cwd=self.project,
            env=self.env | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def run(self, command):
        return finish(self.start(command))

    def hook(self, event, call_id, tool, tool_input):
        """Starts the hook that the settings name, as Claude Code does."""
        entry = json.loads(self.settings.read_text())["hooks"][event][0]["hooks"][0]
        process = self.start(entry["command"], CLAUDE_PROJECT_DIR=str(self.project))
        fields = {"session_id": "s", "prompt_id": "p", "cwd": str(self.project)}
        fields |= {"hook_event_name": event, "tool_use_id": call_id}
        json.dump(fields | {"tool_name": tool, "tool_input": tool_input}, process.stdin)
        process.stdin.close()
        return process

    def write(self, name, choice):
        """The agent writes a file. Without a choice, a batch has to grant that."""
        call = (name, "Write", {"file_path": str(self.project / name), "content": "new"})
        gate = self.hook("PreToolUse", *call)
        card = choice and self.answer(choice)
        assert '"allow"' in finish(gate)
        (self.project / name).write_text("new")
        finish(self.hook("PostToolUse", *call))
        return card

    def card(self):
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            if (self.state / "approver.sock").exists() and (cards := self.call("pending")):
                return cards[0]
            time.sleep(0.05)
        raise AssertionError("no card came")

    def answer(self, choice):
        card = self.card()
        shown = self.call("show", request_id=card["request_id"])
        self.call("decide", ticket=shown["ticket"], choice=choice, confirm=shown["confirm_word"])
        return card

    def call(self, method, **params):
        with socket.socket(socket.AF_UNIX) as stream:
            stream.connect(str(self.state / "approver.sock"))
            call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            stream.sendall(json.dumps(call).encode() + b"\n")
            answer = json.loads(stream.makefile().readline())
        assert "result" in answer, answer
        return answer["result"]


def finish(process):
    process.stdin.close()
    output = process.stdout.read()
    assert process.wait() == 0, f"{process.args[-1]} failed:\n{output}"
    return output


def upgrade(user, old, new):
    user.install(old)
    for host in HOSTS:
        user.run(f"myclaw hook install {host}")
    (user.project / "precious").write_text("only copy")
    removing = user.start("myclaw run -- rm precious")
    removal = user.answer("approve")["trace_id"]
    finish(removing)
    turn = user.write("first", "batch")["trace_id"]
    outside = {"file_path": str(user.home / "notes/today"), "content": "new"}
    waiting = user.hook("PreToolUse", "waits", "Write", outside)
    waits = user.card()["request_id"]
    old_daemon = user.call("status")["pid"]

    # The old entries in the settings, the old batch and the old hook's wait all go on working.
    user.install(new)
    user.write("second", None)
    assert user.call("status")["pid"] != old_daemon
    assert user.answer("approve")["request_id"] == waits
    assert '"allow"' in finish(waiting), "the old hook lost its verdict in the restart"
    finish(user.hook("PostToolUse", "waits", "Write", outside))
    test = ("test", "Bash", {"command": "npm test"})
    testing = user.hook("PreToolUse", *test)
    user.answer("approve")
    assert '"allow"' in finish(testing)
    finish(user.hook("PostToolUse", *test))

    for host in HOSTS:
        user.run(f"myclaw hook install {host}")
    settings = json.loads(user.settings.read_text())
    assert settings["model"] == "mine" and len(settings["hooks"]["PreToolUse"]) == 1
    assert "CLAUDE_CODE_SHELL_PREFIX" in settings["env"]

    user.run(f"myclaw undo --yes {removal}")
    assert (user.project / "precious").read_text() == "only copy"
    # This turn has a copy from each release. Its test ran unconfined, so the undo is partial.
    report = user.run(f"! myclaw undo --yes {turn}")
    assert report.startswith("Partial"), report
    assert [path.name for path in user.project.iterdir()] == ["precious"], report
    user.run("myclaw daemon stop && myclaw-ledger verify")


def main():
    with tempfile.TemporaryDirectory() as root:
        user = User(Path(root))
        try:
            upgrade(user, Path(sys.argv[1]), Path(sys.argv[2]))
        finally:
            user.start("myclaw daemon stop").communicate()
    print("the first release's home, hooks, batch, waiting card and undo copies went on working")


if __name__ == "__main__":
    main()
