"""Speech from Piper and noises from sox. Speech is kept, since it is slow to make."""

import hashlib
import io
import json
import subprocess
import wave
from pathlib import Path

import numpy
import onnxruntime
from piper import PiperConfig, PiperVoice, SynthesisConfig
from room import RATE

VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}


def sox(source: list[str], effects: str, given: bytes = b"") -> numpy.ndarray:
    command = ["sox", "-R", "-V1", *source, "-ts16", f"-r{RATE}", "-c1", "-", *effects.split()]
    done = subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True)
    return numpy.frombuffer(done.stdout, numpy.int16)


class Speakers:
    """A little different each time, as speech is, and the same from run to run."""

    def __init__(self, tools: Path, seed: int) -> None:
        onnxruntime.set_seed(seed)
        self.tools = tools
        self.kept = tools / f"speech-{seed}"
        self.kept.mkdir(exist_ok=True)
        self.loaded: dict[str, PiperVoice] = {}

    def voice(self, name: str) -> PiperVoice:
        if name not in self.loaded:
            path = self.tools / "voices" / VOICES[name]
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = options.inter_op_num_threads = 1
            config = PiperConfig.from_dict(json.loads(Path(f"{path}.json").read_bytes()))
            session = onnxruntime.InferenceSession(path, options)
            self.loaded[name] = PiperVoice(config=config, session=session)
        return self.loaded[name]

    def say(self, name: str, text: str, slowness: float = 1) -> numpy.ndarray:
        path = self.kept / hashlib.sha256(f"{name} {text} {slowness}".encode()).hexdigest()
        if not path.exists():
            sound = io.BytesIO()
            with wave.open(sound, "wb") as out:
                self.voice(name).synthesize_wav(text, out, SynthesisConfig(length_scale=slowness))
            path.write_bytes(sound.getvalue())
        return sox(["-twav", str(path)], "gain -6")
