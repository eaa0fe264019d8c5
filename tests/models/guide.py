"""A tiny model for examples/dump_modules.py. With PyTorch, this records the dump that is kept."""

import shutil
import sys
from pathlib import Path

from checkpoints import Checkpoint
from harness import ROOT, new_folder, succeed, token_file

DUMP = ROOT / "tests/models/hooks.safetensors"
TINY = Checkpoint(
    "tiny",
    {
        "model_type": "llama",
        "vocab_size": 31,
        "num_hidden_layers": 2,
        "hidden_size": 32,
        "intermediate_size": 40,
        "num_attention_heads": 2,
        "max_position_embeddings": 32,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
    },
    "F32",
    length=3,
    kept=3,
)


def dump_by(python: Path | str) -> Path:
    weights, dump = new_folder() / "tiny", new_folder() / "dump.safetensors"
    TINY.write(weights)
    succeed(python, ROOT / "examples/dump_modules.py", weights, token_file(TINY.tokens()), dump)
    return dump


if __name__ == "__main__":
    shutil.copy(dump_by(sys.executable), DUMP)
