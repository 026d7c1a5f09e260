"""A daemon, `myclaw voice` with its default commands, and a requester.

The sound card is ALSA's file plugin: what is recorded comes from a named pipe, and what is played
goes into a file. No real device or sound server is opened.
"""

import fcntl
import json
import os
import queue
import socket
import subprocess
import threading
from pathlib import Path

import numpy

# sox opens a sound card at this rate, and with two channels.
RATE = 48000
DEADLINE = 600

ALSA = """
pcm.!default {{
    type asym
    playback.pcm {{ type file; slave.pcm {{ type null }}; file "{folder}/speaker"; truncate false }}
    capture.pcm {{
        type file; slave.pcm {{ type null }}; file "/dev/null"; infile "{folder}/microphone"
    }}
}}
"""


def silence(seconds: float) -> numpy.ndarray:
    return numpy.zeros(int(seconds * RATE), numpy.int16)


class Room:
    """Every card in it has the same word, so that what is played can be made beforehand."""

    def __init__(self, binaries: Path, folder: Path, recogniser: Path, word: str) -> None:
        self.folder = folder
        self.myclaw = str(binaries / "myclaw")
        self.lines: queue.Queue[str] = queue.Queue()
        self.processes: list[subprocess.Popen[str]] = []
        self.requests = 0
        self.has_card = False
        self.environment = {
            "HOME": str(folder),
            "MYCLAW_HOME": str(folder / "myclaw"),
            "PATH": "/usr/bin:/bin",
            "OMP_NUM_THREADS": "1",
            # Otherwise sox dithers at random, and no two runs hear the same.
            "SOX_OPTS": "-R",
            "AUDIODRIVER": "alsa",
            "ALSA_CONFIG_PATH": str(folder / "alsa.conf"),
            "PULSE_SERVER": f"unix:{folder}/no-server",
        }
        (folder / "alsa.conf").write_text(ALSA.format(folder=folder))
        (folder / "myclaw").mkdir()
        (folder / "myclaw/voice").symlink_to(recogniser)
        config = f'[pause]\nnormal = "0s"\n[timeout]\ncli = "1d"\n[voice]\nwords = ["{word}"]\n'
        (folder / "myclaw/config.toml").write_text(config)

    def open(self) -> None:
        # It stays open, since a recorder that found it closed would make up sound.
        os.mkfifo(self.folder / "microphone")
        self.microphone = os.open(self.folder / "microphone", os.O_RDWR)
        fcntl.fcntl(self.microphone, fcntl.F_SETPIPE_SZ, 1 << 20)
        self.start("daemon")
        self.wait_for("ready")
        self.start("voice")
        self.wait_for("Listening")
        agent = socket.socket(socket.AF_UNIX)
        agent.settimeout(DEADLINE)
        agent.connect(str(self.folder / "myclaw/agent.sock"))
        self.agent = agent.makefile("rw")

    def close(self) -> None:
        for process in reversed(self.processes):
            process.terminate()
            process.wait()

    def start(self, command: str) -> None:
        process = subprocess.Popen(
            [self.myclaw, command], env=self.environment, stdout=subprocess.PIPE, text=True
        )
        self.processes.append(process)

        def relay() -> None:
            for line in process.stdout or []:
                self.lines.put(line.strip())
            self.lines.put("")

        threading.Thread(target=relay, daemon=True).start()

    def wait_for(self, *starts: str) -> str:
        while not (line := self.lines.get(timeout=DEADLINE)).startswith(starts):
            assert line, "myclaw ended"
        return line

    def ask(self) -> None:
        self.requests += 1
        request = {
            "sender": "cli:ada",
            "channel": "cli",
            "tool_name": "deploy",
            "effect_class": f"deploy:site{self.requests}",
            "summary": "Proceed.",
            "reversibility": "reversible_with_cost",
            "risk": "medium",
        }
        call = {"jsonrpc": "2.0", "id": self.requests, "method": "request", "params": request}
        print(json.dumps(call), file=self.agent, flush=True)
        self.wait_for("Say proceed")
        self.has_card = True

    def answer(self, sound: numpy.ndarray, lead: float) -> tuple[str, str]:
        """Answers a card with `sound`. Gives what was heard, and what became of the request."""
        if not self.has_card:
            self.ask()
        sound = numpy.concatenate([silence(lead), sound, silence(1.6)])
        hiss = numpy.random.default_rng(1).normal(0, 30, len(sound))
        os.write(self.microphone, (sound + hiss).astype(numpy.int16).repeat(2).tobytes())
        heard = self.wait_for("Heard")
        if heard.startswith("Heard a noise") or self.wait_for("").startswith("Nothing is decided"):
            return heard, "undecided"
        self.has_card = False
        while "result" not in (message := json.loads(self.agent.readline())):
            pass
        approval = message["result"]
        if approval["via"] == "explicit":
            return heard, "approved" if approval["granted"] else "denied"
        return heard, "undone"
