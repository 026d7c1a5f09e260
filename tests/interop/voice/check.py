"""Plays speech and noise into `myclaw voice`, which runs espeak-ng, sox and pocketsphinx.

The sound card is ALSA's file plugin: what is recorded comes from a named pipe, and what is played
goes into a file. No real device or sound server is opened.
"""

import fcntl
import io
import json
import os
import queue
import socket
import subprocess
import sys
import tempfile
import threading
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy
import onnxruntime
from piper import PiperVoice

# sox opens a sound card at this rate, and with two channels.
RATE = 48000
DEADLINE = 90
VOICES = ["ljspeech", "john"]
# The recogniser is not biased towards any word, so it misses some, and a person then says the word
# again. Every try is printed. A sound that must decide nothing is played once.
TRIES = 5

OTHER_WORDS = [
    "Yes.",
    "Okay.",
    "Sure, go ahead.",
    "Approve.",
    "Do not proceed.",
    "Don't proceed.",
    "Never proceed.",
    "Should I proceed?",
    "Proceed later.",
    "Proceeding.",
    "Procedure.",
    "Succeed.",
    "Receipt.",
    "Process.",
    "Say proceed to approve, or no to deny.",
]
NOISES = {
    "white noise": "synth 0.7 whitenoise",
    "pink noise": "synth 1.5 pinknoise fade 0.2 1.5 0.4",
    "a rumble": "synth 1 brownnoise",
    "a beep": "synth 0.6 sine 880",
    "a siren": "synth 1 sine 300-1500",
    "a plucked string": "synth 0.8 pluck A3",
    "knocking": "synth 0.06 brownnoise pad 0 0.15 repeat 3",
}

ALSA = """
pcm.!default {{
    type asym
    playback.pcm {{ type file; slave.pcm {{ type null }}; file "{folder}/speaker"; truncate false }}
    capture.pcm {{
        type file; slave.pcm {{ type null }}; file "/dev/null"; infile "{folder}/microphone"
    }}
}}
"""


def sox(source: list[str], effects: str, given: bytes = b"") -> numpy.ndarray:
    command = ["sox", "-R", "-V1", *source, "-ts16", f"-r{RATE}", "-c1", "-", *effects.split()]
    done = subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True)
    return numpy.frombuffer(done.stdout, numpy.int16)


def speech(voice: PiperVoice, text: str) -> numpy.ndarray:
    """A little different each time, as speech is, and the same from run to run."""
    sound = io.BytesIO()
    with wave.open(sound, "wb") as out:
        voice.synthesize_wav(text, out)
    return sox(["-twav", "-"], "gain -6", sound.getvalue())


def silence(seconds: float) -> numpy.ndarray:
    return numpy.zeros(int(seconds * RATE), numpy.int16)


class Room:
    """A daemon, `myclaw voice`, and a requester."""

    def __init__(self, binaries: Path, folder: Path) -> None:
        self.folder = folder
        self.myclaw = str(binaries / "myclaw")
        self.lines: queue.Queue[str] = queue.Queue()
        self.processes: list[subprocess.Popen[str]] = []
        # The last few stay open, since a recorder that found one closed would make up sound.
        self.microphones: list[int] = []
        self.requests = 0
        self.environment = {
            "HOME": str(folder),
            "MYCLAW_HOME": str(folder / "myclaw"),
            "PATH": "/usr/bin:/bin",
            "AUDIODRIVER": "alsa",
            "ALSA_CONFIG_PATH": str(folder / "alsa.conf"),
            "PULSE_SERVER": f"unix:{folder}/no-server",
        }
        (folder / "alsa.conf").write_text(ALSA.format(folder=folder))
        (folder / "myclaw").mkdir()
        (folder / "myclaw/config.toml").write_text('[pause]\nnormal = "0s"\n')

    def open(self) -> None:
        self.new_microphone()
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

    def new_microphone(self) -> None:
        """A fresh pipe, so that nothing of the last sound is left in it."""
        os.mkfifo(self.folder / "next")
        self.microphones.append(os.open(self.folder / "next", os.O_RDWR))
        fcntl.fcntl(self.microphones[-1], fcntl.F_SETPIPE_SZ, 1 << 20)
        os.rename(self.folder / "next", self.folder / "microphone")
        if len(self.microphones) > 3:
            os.close(self.microphones.pop(0))

    def send(self, method: str, params: dict[str, object], call: int | None = None) -> None:
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        print(json.dumps(message | ({"id": call} if call else {})), file=self.agent, flush=True)

    def answer(self, sound: numpy.ndarray, lead: float = 1) -> tuple[str, str]:
        """Answers a new card with `sound`. Gives what was heard, and what became of the request."""
        self.requests += 1
        request_id = f"{self.requests:08}-0000-4000-8000-000000000000"
        request = {
            "request_id": request_id,
            "sender": "cli:ada",
            "channel": "cli",
            "tool_name": "deploy",
            "effect_class": f"deploy:site{self.requests}",
            "summary": "Proceed.",
            "reversibility": "reversible_with_cost",
            "risk": "medium",
        }
        self.send("request", request, self.requests)
        self.wait_for("Request from")
        sound = numpy.concatenate([silence(lead), sound, silence(3)])
        hiss = numpy.random.default_rng(1).normal(0, 8, len(sound))
        self.wait_for("Say proceed")
        os.write(self.microphones[-1], (sound + hiss).astype(numpy.int16).repeat(2).tobytes())

        heard = self.wait_for("Heard")
        self.new_microphone()
        # Whatever those words do has been done by the time that the next thing is said.
        if not heard.startswith("Heard a noise"):
            self.wait_for("")
        self.send("withdraw", {"request_id": request_id})
        approval = json.loads(self.agent.readline())["result"]
        if approval["via"] == "explicit":
            return heard, "approved" if approval["granted"] else "denied"
        return heard, "undone" if "undone" in approval["reason"] else "undecided"


class Case(NamedTuple):
    name: str
    tries: list[numpy.ndarray]
    outcome: str = "undecided"
    lead: float = 1


def cases(models: Path) -> Iterator[Case]:
    onnxruntime.set_seed(1)
    voices = {
        name: PiperVoice.load(models / f"en/en_US/{name}/medium/en_US-{name}-medium.onnx")
        for name in VOICES
    }
    commands = [(name, "Proceed", "approved") for name in voices]
    for name, text, outcome in [*commands, ("john", "No.", "denied"), ("john", "Stop.", "undone")]:
        yield Case(f"{name}: {text}", [speech(voices[name], text) for _ in range(TRIES)], outcome)

    john = voices["john"]
    keyword, refusal = speech(john, "Proceed."), speech(john, "Do not proceed.")
    hesitation = numpy.concatenate([speech(john, "Do not."), silence(0.7), keyword])
    yield Case("john: Do not... proceed.", [hesitation])
    yield Case("john: the end of a refusal", [refusal[len(refusal) // 3 :]], lead=0)
    yield Case("john: Proceed, as the microphone opens", [keyword], lead=0)
    espeak = ["espeak-ng", "-s", "150", "--stdout", OTHER_WORDS[-1]]
    question = subprocess.check_output(espeak)
    yield Case("its own question", [sox(["-twav", "-"], "gain -6", question)])
    for name, effects in NOISES.items():
        yield Case(name, [sox(["-n"], f"{effects} gain -12")])
    for name, voice in voices.items():
        for text in OTHER_WORDS:
            yield Case(f"{name}: {text}", [speech(voice, text)])


def passes(room: Room, case: Case) -> bool:
    for sound in case.tries:
        heard, outcome = room.answer(sound, case.lead)
        print(f"{case.name:50} {outcome:10} {heard}", flush=True)
        if outcome in (case.outcome, "approved", "denied", "undone"):
            return outcome == case.outcome
    return False


def main(binaries: Path, models: Path) -> int:
    with tempfile.TemporaryDirectory(prefix="myclaw") as folder:
        room = Room(binaries, Path(folder))
        try:
            room.open()
            results = {case.name: passes(room, case) for case in cases(models)}
            assert any((room.folder / "speaker").read_bytes()), "nothing was played"
        finally:
            room.close()
    failed = [name for name, is_right in results.items() if not is_right]
    print(f"voice: {len(results) - len(failed)} of {len(results)} cases had the right outcome")
    for name in failed:
        print(f"FAILED {name}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
