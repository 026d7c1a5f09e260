"""A user's upgrade in the middle of work: upgrade.py OLD_VERSION OLD_PROGRAMS NEW_PROGRAMS."""

import json
import sys
import tempfile
from pathlib import Path

from user import CONFIG, HOSTS, User, eventually, finish

# What `myclaw policy suggest` advised in 0.2.0.
RULE_FOR_BASH = '[[policy.tool]]\nmatch = ["Bash"]\neffect = "none"\n'


class Work:
    """What any release leaves: hooks, a deleted file, a batch, and a card that waits."""

    def __init__(self, user, hosts):
        self.user = user
        for host in hosts:
            user.run(f"myclaw hook install {host}")
        (user.project / "precious").write_text("only copy")
        removing = user.start("myclaw run -- rm precious")
        self.removal = user.answer("approve")["trace_id"]
        finish(removing)
        self.turn = user.write("first", "batch")["trace_id"]

    def wait_on_card(self):
        outside = {"file_path": str(self.user.home / "notes/today"), "content": "new"}
        self.call = ("waits", "Write", outside)
        self.hook = self.user.hook("PreToolUse", *self.call)
        self.card = self.user.card()["request_id"]
        self.daemon = self.user.call("status")["pid"]

    def goes_on(self):
        """The old batch, the old hook's wait and the old entries in the settings all work."""
        user = self.user
        user.write("second", None)
        assert user.call("status")["pid"] != self.daemon
        assert user.answer("approve")["request_id"] == self.card
        assert '"allow"' in finish(self.hook), "the old hook lost its verdict in the restart"
        finish(user.hook("PostToolUse", *self.call))
        for host, (_, event, tool) in HOSTS.items():
            gate = user.hook(event, "asks", tool, {"command": "git reset --hard"}, host)
            assert user.answer("deny")["sender"].startswith(host)
            assert '"deny"' in finish(gate), host

    def undo(self, status):
        """Its turn has copies from both releases."""
        user = self.user
        user.run(f"myclaw undo --yes {self.removal}")
        assert (user.project / "precious").read_text() == "only copy"
        report = undo(user, self.turn, status)
        assert [path.name for path in user.project.iterdir()] == ["precious"], report
        assert problems(user) == [], problems(user)
        user.run("myclaw daemon stop && myclaw-ledger verify")


def undo(user, turn, status):
    report = user.run(f"myclaw undo --yes {turn}", int(status != "Undone"))
    assert report.startswith(status), report
    return report


def problems(user):
    """What `doctor` finds broken, but for the trust that only Codex itself can record."""
    checks = json.loads(user.run("myclaw doctor --json || true"))
    found = [check["message"] for check in checks if check["health"] == "broken"]
    return [message for message in found if "until you trust it" not in message]


def from_0_1(user, new):
    work = Work(user, HOSTS)
    work.wait_on_card()

    user.install(new)
    work.goes_on()
    # Nothing confines this command yet, so its turn cannot be proved undone.
    finish(user.hook("PostToolUse", *user.grant("npm test", "approve")))

    for host in HOSTS:
        user.run(f"myclaw hook install {host}")
    settings = user.settings("claude")
    assert settings["model"] == "mine" and len(settings["hooks"]["PreToolUse"]) == 1
    assert "CLAUDE_CODE_SHELL_PREFIX" in settings["env"]
    work.undo("Partial")


def from_0_2(user, new):
    work = Work(user, [*HOSTS, "opencode"])
    user.command("mkdir made; date > made/by-old; rm first", None)
    not_started = user.grant("date > made/by-old-token", None)
    user.turn = "long"
    # Its text does not say what it writes last, so no card has covered that.
    across = user.grant('touch early; read last; touch late "$last"', None)
    running = user.start_granted(across)
    eventually("the command to start", (user.project / "early").exists)
    work.wait_on_card()
    user.turn = "first"
    user.config.write_text(CONFIG + RULE_FOR_BASH)

    user.install(new)
    [rule, plugin] = problems(user)
    assert "Bash" in rule and "myclaw hook install opencode" in plugin, (rule, plugin)
    user.config.write_text(CONFIG)
    user.run("myclaw hook install opencode")
    work.goes_on()

    # The old prefix confines, and the old release's token and supervisor are still understood.
    user.end(not_started, user.start_granted(not_started))
    confined = user.command("date > made/by-new; grep NoNewPrivs /proc/self/status", None)
    assert confined.split() == ["NoNewPrivs:", "1"], confined
    print(user.home / "outside", file=running.stdin, flush=True)
    held = user.answer("approve")
    user.end(across, running)
    assert (user.home / "outside").exists()
    undo(user, held["trace_id"], "Partial")
    assert not (user.home / "outside").exists()
    work.undo("Undone")


def main():
    version, old, new = sys.argv[1:]
    with tempfile.TemporaryDirectory() as root:
        user = User(Path(root))
        try:
            user.install(Path(old))
            {"0.1.0": from_0_1, "0.2.0": from_0_2}[version](user, Path(new))
        finally:
            user.start("myclaw daemon stop").communicate()
    print(f"the home, hooks, batch, waiting card and undo copies of {version} went on working")


if __name__ == "__main__":
    main()
