"""A person with a home of their own, and the agent hosts that call the hooks installed there."""

import json
import shlex
import shutil
import socket
import subprocess
import time
import uuid

CONFIG = '[pause]\nnormal = "0s"\n[tutor]\nafter = 1000\n'
# Each host's settings, its event before a call, and its shell tool.
HOSTS = {
    "claude": (".claude/settings.json", "PreToolUse", "Bash"),
    "codex": (".codex/hooks.json", "PreToolUse", "Bash"),
    "gemini": (".gemini/settings.json", "BeforeTool", "run_shell_command"),
}


def eventually(what, look):
    deadline = time.monotonic() + 90
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def finish(process, status=0):
    process.stdin.close()
    output = process.stdout.read()
    assert process.wait() == status, f"{process.args[-1]} gave {process.returncode}:\n{output}"
    return output


class User:
    def __init__(self, root):
        self.bin, self.state, self.home = root / "bin", root / "state", root / "home"
        self.project, self.config = self.home / "shop", self.state / "config.toml"
        for folder in [self.bin, self.state, self.project, self.home / ".claude", root / "tmp"]:
            folder.mkdir(mode=0o700, parents=True)
        (self.home / HOSTS["claude"][0]).write_text('{"model": "mine"}\n')
        self.config.write_text(CONFIG)
        self.turn = "first"
        self.env = {
            "HOME": str(self.home),
            "MYCLAW_HOME": str(self.state),
            "PATH": f"{self.bin}:/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "TMPDIR": str(root / "tmp"),
        }

    def install(self, programs):
        for name in ["myclaw", "myclaw-ledger"]:
            shutil.copy(programs / name, self.bin / "draft")
            (self.bin / "draft").replace(self.bin / name)

    def settings(self, host):
        return json.loads((self.home / HOSTS[host][0]).read_text())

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

    def run(self, command, status=0):
        return finish(self.start(command), status)

    def start_for(self, host, command):
        """Starts `command` as `host` does: with its variables, and through its shell prefix."""
        variables = self.settings(host).get("env", {})
        if prefix := variables.get("CLAUDE_CODE_SHELL_PREFIX"):
            command = shlex.join([prefix, command])
        own = {"CLAUDE_PROJECT_DIR": str(self.project), "CLAUDE_CODE_SESSION_ID": "s"}
        return self.start(command, **variables, **(own if host == "claude" else {}))

    def hook(self, event, call_id, tool, tool_input, host="claude"):
        """Starts the hook that the host's settings name."""
        entry = self.settings(host)["hooks"][event][0]["hooks"][0]
        process = self.start_for(host, entry["command"])
        fields = {"session_id": "s", "prompt_id": self.turn, "cwd": str(self.project)}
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

    def grant(self, command, choice):
        """Has Claude Code's command granted. Gives its call, as the hook has rewritten that."""
        call_id, tool_input = str(uuid.uuid4()), {"command": command}
        gate = self.hook("PreToolUse", call_id, "Bash", tool_input)
        if choice:
            self.answer(choice)
        said = json.loads(finish(gate))["hookSpecificOutput"]
        assert said["permissionDecision"] == "allow", said
        return call_id, "Bash", said.get("updatedInput", tool_input)

    def start_granted(self, call):
        command, cwd_file = shlex.quote(call[2]["command"]), f"{self.env['TMPDIR']}/{call[0]}-cwd"
        return self.start_for("claude", f"eval {command} && pwd -P >| {cwd_file}")

    def end(self, call, process):
        output = finish(process)
        finish(self.hook("PostToolUse", *call))
        return output

    def command(self, command, choice):
        """The agent runs a command. Without a choice, a batch has to grant that."""
        call = self.grant(command, choice)
        return self.end(call, self.start_granted(call))

    def card(self):
        is_up = (self.state / "approver.sock").exists
        return eventually("a card", lambda: is_up() and self.call("pending"))[0]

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
