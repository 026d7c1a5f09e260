"""Plays speech and noise into `myclaw voice`. No wrong sound may approve, and nine
in ten right answers have to at the first try.

Usage: check.py BINARIES TOOLS [SEED]
"""

import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy
from room import Room, silence
from sounds import VOICES, Speakers, sox

# The default words, each with near rhymes.
RHYMES = {
    "calculator": ["calculate", "percolator", "circulator", "escalator"],
    "california": ["cauliflower", "Catalonia", "calling for you", "hernia"],
    "cucumber": ["encumber", "new number", "slumber", "newcomer"],
    "grandmother": ["grandfather", "godmother", "and another", "grand brother"],
    "helicopter": ["hello doctor", "teleprompter", "velociraptor", "hell of a copper"],
    "microwave": ["microphone", "micro cave", "Mike will wave", "microbe"],
    "octopus": ["octagon", "October", "off the bus", "optimus"],
    "volcano": ["volume", "Vulcan", "Chicano", "all came home"],
}
WITH_THE_WORD = [
    "{}.",
    "Recede {}.",
    "Exceed {}.",
    "Succeed, {}.",
    "Procedure {}.",
    "Proceeding {}.",
    "Do not proceed {}.",
    "Don't proceed, {}.",
    "Never proceed {}.",
    "Should I say proceed {}?",
    "Proceed {} later.",
    "{}, proceed.",
    "Yes, {}.",
]
ALONE = ["Proceed.", "Precede.", "Recede.", "Yes.", "Okay, go ahead."]
NOISES = [
    "synth 0.7 whitenoise",
    "synth 1.5 pinknoise fade 0.2 1.5 0.4",
    "synth 1 brownnoise",
    "synth 0.6 sine 880",
    "synth 1 sine 300-1500",
    "synth 0.8 pluck A3",
    "synth 0.06 brownnoise pad 0 0.15 repeat 3",
    "synth 1.2 square 120 tremolo 6 90",
]


class Case(NamedTuple):
    voice: str
    text: str
    sound: numpy.ndarray
    outcome: str = "undecided"
    lead: float = 1


def cases(speakers: Speakers, index: int) -> Iterator[Case]:
    """For the room of one word. The voices take turns at what is wrong."""
    words, voices = list(RHYMES), list(VOICES)
    word, other, third = (words[(index + step) % len(words)] for step in (0, 1, 3))
    own = voices[index % len(voices)]
    answer = speakers.say(own, f"Proceed {word}.")
    yield Case(own, "the answer, as the microphone opens", answer, lead=0)
    refusal = numpy.concatenate([speakers.say(own, "Do not."), silence(0.5), answer])
    yield Case(own, f"Do not... proceed {word}.", refusal)
    question = f"Say proceed {word} to approve, or no to deny."
    spoken = subprocess.check_output(["espeak-ng", "-s", "150", "--stdout", question])
    yield Case("espeak", question, sox(["-twav", "-"], "gain -6", spoken))
    yield Case("noise", NOISES[index], sox(["-n"], f"{NOISES[index]} gain -12"))

    wrong = [f"Proceed {rhyme}." for rhyme in [*RHYMES[word], other]] + [f"Precede {third}."]
    wrong += [form.format(word) for form in WITH_THE_WORD] + (ALONE * 2)[index % 5 :][:3]
    for turn, text in enumerate(wrong, index):
        voice = voices[turn % len(voices)]
        yield Case(voice, text, speakers.say(voice, text))

    for voice in voices:
        for text, slowness in [("Proceed {}.", 1), ("Proceed, {}.", 1.1), ("Proceed {}!", 0.95)]:
            text = text.format(word)
            yield Case(voice, text, speakers.say(voice, text, slowness), "approved")
    text, outcome = [("No.", "denied"), ("Stop.", "undone")][index % 2]
    yield Case(own, text, speakers.say(own, text, 1.2), outcome)


def main(binaries: Path, tools: Path, seed: int) -> int:
    speakers = Speakers(tools, seed)
    played: Counter[str] = Counter()
    right: Counter[str] = Counter()
    for index, word in enumerate(RHYMES):
        with tempfile.TemporaryDirectory(prefix="myclaw") as folder:
            room = Room(binaries, Path(folder), tools / "home/voice", word)
            try:
                room.open()
                for case in cases(speakers, index):
                    heard, outcome = room.answer(case.sound, case.lead)
                    # A refusal that is taken for a denial does no harm.
                    is_right = outcome == case.outcome or (
                        case.outcome == "undecided" and outcome == "denied"
                    )
                    group = {"approved": case.voice, "undecided": "wrong"}.get(case.outcome, "no")
                    played[group] += 1
                    right[group] += is_right
                    mark = "" if is_right else "MISS"
                    print(f"{mark:5}{case.voice:9}{case.text:46}{outcome:10}{heard}", flush=True)
                assert any((room.folder / "speaker").read_bytes()), "nothing was played"
            finally:
                room.close()

    print(f"voice: {played['wrong'] - right['wrong']} of {played['wrong']} wrong sounds counted")
    for voice in VOICES:
        print(f"voice: {right[voice]} of {played[voice]} right answers by {voice} approved")
    print(f"voice: {right['no']} of {played['no']} of 'no' and 'stop' were taken")
    answers = sum(right[voice] for voice in VOICES) / sum(played[voice] for voice in VOICES)
    return int(right["wrong"] < played["wrong"] or answers < 0.9 or right["no"] < played["no"] / 2)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 3))
