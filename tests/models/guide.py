"""A tiny model for the script of docs/debugging.md. With PyTorch, this records the dump that is kept."""

import re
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
    (script,) = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/debugging.md").read_text(), re.M | re.S)
    folder = new_folder()
    TINY.write(folder / "SmolLM2-135M-Instruct")
    shutil.copy(token_file(TINY.tokens()), folder)
    succeed("env", "-C", folder, python, "-c", script)
    return folder / "dump.safetensors"


if __name__ == "__main__":
    shutil.copy(dump_by(sys.executable), DUMP)
