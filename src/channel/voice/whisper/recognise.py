"""Prints the words in a WAV file, given the model's folder, a language, the keyword and the file.

The model is prompted with one sample answer, since it otherwise often misspells the keyword. With
two samples it hears "proceed" in "recede", and with the cards' own words "alligator" in "elevator".
The sample also makes it skip sounds that do not fit, so where it hears more with no prompt, that
is what counts.
"""

import json
import sys
import wave
from pathlib import Path

import ctranslate2
import numpy

RATE = 16000
WINDOW = 400
HOP = 160
# Whisper was trained on 30 s. No utterance is longer than this, and it takes a fifth of the time.
SECONDS = 10
TOKENS_MAX = 48
# Whisper makes up words for a noise, but knows when it does.
NO_SPEECH_MAX = 0.6
# So many more letters can be another spelling of the same sounds.
SPELLING_SLACK = 2

# A token spells each byte as a letter: a printable one as itself, and the others from U+0100 on.
PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
OTHER_BYTES = dict(enumerate((byte for byte in range(256) if byte not in PRINTABLE), 256))


def features(path: str, mel_filters: numpy.ndarray) -> numpy.ndarray:
    """The log-mel spectrogram that Whisper takes."""
    with wave.open(path) as sound:
        samples = numpy.frombuffer(sound.readframes(SECONDS * RATE), "<i2") / 32768
    samples = numpy.pad(samples, (WINDOW // 2, SECONDS * RATE - len(samples) + WINDOW // 2))
    frames = numpy.lib.stride_tricks.sliding_window_view(samples, WINDOW)[::HOP][:-1]
    power = abs(numpy.fft.rfft(frames * numpy.hanning(WINDOW + 1)[:-1])) ** 2
    levels = numpy.log10(numpy.maximum(mel_filters @ power.T, 1e-10))
    levels = (numpy.maximum(levels, levels.max() - 8) + 4) / 4
    return numpy.ascontiguousarray(levels[None], numpy.float32)


def tokens(text: str, vocabulary: set[str]) -> list[str]:
    """`text` as the longest tokens that fit, from its start."""
    letters = {byte: letter for letter, byte in OTHER_BYTES.items()}
    rest, found = text.encode().decode("latin-1").translate(letters), []
    while rest:
        found.append(next(rest[:n] for n in range(len(rest), 0, -1) if rest[:n] in vocabulary))
        rest = rest.removeprefix(found[-1])
    return found


def count_letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def recognise(folder: Path, language: str, keyword: str, path: str) -> str:
    model = ctranslate2.models.Whisper(str(folder), compute_type="int8")
    vocabulary = set(json.loads((folder / "vocabulary.json").read_bytes()))
    if f"<|{language}|>" not in vocabulary:
        sys.exit(f"Whisper knows no language {language!r}: correct voice.language")
    sound = features(path, numpy.load(folder / "mel_filters.npy"))
    encoded = model.encode(ctranslate2.StorageView.from_array(sound))

    def transcribe(prompt: list[str]) -> str:
        start = ["<|startoftranscript|>", f"<|{language}|>", "<|transcribe|>", "<|notimestamps|>"]
        [result] = model.generate(
            encoded,
            [prompt + start],
            beam_size=1,
            max_length=TOKENS_MAX,
            return_no_speech_prob=True,
        )
        if result.no_speech_prob > NO_SPEECH_MAX:
            return ""
        spelled = "".join(result.sequences[0]).translate(OTHER_BYTES)
        return spelled.encode("latin-1").decode(errors="replace")

    sample = tokens(f" {keyword.capitalize()}, window.", vocabulary)
    prompted, plain = transcribe(["<|startofprev|>", *sample]), transcribe([])
    has_skipped = prompted and count_letters(plain) > count_letters(prompted) + SPELLING_SLACK
    return plain if has_skipped else prompted


if __name__ == "__main__":
    sys.stdout.buffer.write(recognise(Path(sys.argv[1]), *sys.argv[2:]).encode())
