"""Compares an HCT copy of a preset's random weights with the safetensors, and measures the peak memory.

usage: hct_check.py [PRESET]. Llama-3.2-1B needs 15 GB in the temporary folder.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from shutil import copy, rmtree

import numpy as np
from safetensors import safe_open

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
import hct_files
import tensors
from bench_weights import prepare
from checkpoints import cache_bytes
from harness import (
    FHC,
    MODEL,
    Program,
    memory_target,
    new_folder,
    relative_error,
    token_file,
    with_peak_memory,
)
from tensors import Tensor

CONTEXT = 512
TOKENS = list(range(7, 128_000, 16_000))
LAYOUTS: dict[str, tuple[str, Callable[[Tensor], bytes]]] = {
    "HCTN, LZ4": ("F16", partial(hct_files.blocks, block=16384)),
    "HTNS, zstd": ("F32", partial(hct_files.fragment, zstd=True)),
}


def write_twin(source: Path, dtype: str, encode: Callable[[Tensor], bytes]) -> tuple[Path, int]:
    """Copies the checkpoint into HCT files, and returns their folder and the weights' size in bytes."""
    folder, size = new_folder(), 0
    copy(source / "config.json", folder)
    with safe_open(source / "model.safetensors", "numpy") as file:
        for name in list(file.keys()):
            values = file.get_tensor(name).astype(np.float16 if dtype == "F16" else np.float32)
            hct_files.path_of(folder, name).write_bytes(encode(Tensor(dtype, values.shape, values.tobytes())))
            size += values.nbytes
    return folder, size


def check(source: Path, layout: str) -> bool:
    folder, weight_bytes = write_twin(source, *LAYOUTS[layout])
    config = json.loads((source / "config.json").read_text())
    program, outputs = Program(folder / "model"), folder / "logits.out"
    build = (FHC, "build", MODEL, "--weights", folder, "--context", CONTEXT, "--kv-cache", "f32")
    call = (program.path, "run", "logits", "--inputs", token_file(TOKENS), "--outputs", outputs)
    commands = {
        "build": (*build, "-o", program.path),
        "run": call,
        "run --weights": (*call, "--weights", folder),
        "inspect": (FHC, "inspect", folder, "--strict"),
    }
    peaks = {name: with_peak_memory(*command)[1] for name, command in commands.items()}
    logits, reference = tensors.load(outputs)["logits"], program.call("logits", TOKENS, "--weights", source)
    is_equal = logits == reference == program.call("logits", TOKENS)
    rmtree(folder)

    target = memory_target(weight_bytes, cache_bytes(config, CONTEXT, 4))
    error = relative_error(logits.values(), reference.values())
    print(f"{layout}: logits {'equal' if is_equal else f'differ by {error}'}; target {target / 1e6:.0f} MB")
    print(", ".join(f"{name} {peak / 1e6:.0f} MB" for name, peak in peaks.items()), flush=True)
    return is_equal and max(peaks.values()) <= target


if __name__ == "__main__":
    weights = prepare(sys.argv[1] if len(sys.argv) > 1 else "llama-3.2-1b")
    results = [check(weights, layout) for layout in LAYOUTS]
    sys.exit(0 if all(results) else 1)
