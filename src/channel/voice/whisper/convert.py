"""Downloads OpenAI's Whisper model, and stores it in the folder named as CTranslate2 reads it."""

import json
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy
from ctranslate2.converters.transformers import WhisperLoader
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

MODEL = "openai/whisper-base"
REVISION = "e37978b90ca9030d5170a5c07aadb050351a65bb"
FILES = ["config.json", "model.safetensors", "preprocessor_config.json", "tokenizer.json"]


def as_modules(source: Path) -> SimpleNamespace:
    """The weights, laid out as CTranslate2's loader expects of PyTorch, which is far larger."""
    config = json.loads((source / "config.json").read_bytes())
    root = SimpleNamespace(config=SimpleNamespace(**config))
    for name, weights in load_file(source / "model.safetensors").items():
        *path, last = name.split(".")
        module = root
        for part in path:
            module = vars(module).setdefault(part, SimpleNamespace(bias=None))
        setattr(module, last, weights)
    for half in (root.model.encoder, root.model.decoder):
        half.layers = [getattr(half.layers, str(n)) for n in range(root.config.encoder_layers)]
        half.config = root.config
    root.proj_out = root.model.decoder.embed_tokens
    return root


class Loader(WhisperLoader):  # type: ignore[misc]
    """Takes arrays as they are."""

    def set_linear(self, spec: SimpleNamespace, module: SimpleNamespace) -> None:
        spec.weight = module.weight
        if module.bias is not None:
            spec.bias = module.bias


def convert(source: Path, target: Path) -> None:
    modules = as_modules(source)
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    vocabulary = tokenizer["model"]["vocab"] | added
    spec = Loader().get_model_spec(modules)
    spec.register_vocabulary(sorted(vocabulary, key=vocabulary.get))
    spec.config.suppress_ids = modules.config.suppress_tokens
    spec.config.suppress_ids_begin = modules.config.begin_suppress_tokens
    spec.config.alignment_heads = [(modules.config.decoder_layers - 1, 0)]
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))
    filters = json.loads((source / "preprocessor_config.json").read_text())["mel_filters"]
    numpy.save(target / "mel_filters.npy", numpy.array(filters, numpy.float32))


if __name__ == "__main__":
    target = Path(sys.argv[1])
    with tempfile.TemporaryDirectory(dir=target) as source:
        for name in FILES:
            hf_hub_download(MODEL, name, revision=REVISION, local_dir=source)
        convert(Path(source), target)
