"""The files and the code of docs/debugging.md. Run with PyTorch, it records the dump that the tests keep."""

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


def blocks(language: str) -> list[str]:
    page = (ROOT / "docs/debugging.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


def workplace() -> Path:
    folder = new_folder()
    TINY.write(folder / "checkpoint")
    shutil.copy(token_file(TINY.tokens()), folder)
    (folder / "models").symlink_to(ROOT / "models")
    return folder


def dump_by(python: Path | str) -> Path:
    folder = workplace()
    succeed("env", "-C", folder, python, "-c", *blocks("python"))
    return folder / "dump.safetensors"


if __name__ == "__main__":
    shutil.copy(dump_by(sys.executable), DUMP)
