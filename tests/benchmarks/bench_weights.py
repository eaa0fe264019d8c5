"""Seeded random F16 weights in a preset's shape: a Hugging Face folder, and a GGUF with the same values."""

import json
import math
import shutil
import sys
import tomllib
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from checkpoints import Config, head_width, tensor_shapes
from harness import CACHE, ROOT

GGUF_NAME = "model.gguf"
Array = NDArray[Any]


def read_preset(preset: str) -> Config:
    return tomllib.loads((ROOT / "models" / f"{preset}.toml").read_text())


def random_tensors(config: Config) -> dict[str, Array]:
    random = np.random.default_rng(1)
    tensors = {}
    for name, shape in tensor_shapes(config).items():
        values = random.standard_normal(shape, dtype=np.float32)
        tensors[name] = (1 + 0.1 * values if "norm" in name else 0.02 * values).astype(np.float16)
    return tensors


def rope_divisors(config: Config) -> Array:
    """Llama 3's scaling as llama.cpp takes it: the number by which to divide each frequency."""
    scaling, width = config["rope_scaling"], head_width(config)
    frequencies = config["rope_theta"] ** (-np.arange(0, width, 2) / width)
    turns = frequencies * scaling["original_max_position_embeddings"] / (2 * math.pi)
    kept = np.interp(turns, [scaling["low_freq_factor"], scaling["high_freq_factor"]], [0, 1])
    return np.asarray(1 / (kept + (1 - kept) / scaling["factor"]), np.float32)


def pair_neighbours(matrix: Array, width: int) -> Array:
    """llama.cpp rotates neighbouring elements of a Llama's heads, where transformers pairs their halves."""
    return matrix.reshape(-1, 2, width // 2, matrix.shape[1]).swapaxes(1, 2).reshape(matrix.shape)


def write_gguf(path: Path, config: Config, tensors: dict[str, Array]) -> None:
    family = config["model_type"]
    writer = gguf.GGUFWriter(path, family)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    if "rope_scaling" in config:
        writer.add_tensor("rope_freqs.weight", rope_divisors(config))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], config["num_hidden_layers"])
    for name, values in tensors.items():
        stored = values if values.ndim == 2 else values.astype(np.float32)
        if family == "llama" and name.endswith(("q_proj.weight", "k_proj.weight")):
            stored = pair_neighbours(stored, head_width(config))
        gguf_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        assert gguf_name is not None, name
        writer.add_tensor(gguf_name, stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def prepare(preset: str) -> Path:
    """The folder that holds both forms. It is written once, and again if the preset changes."""
    config = read_preset(preset)
    folder = CACHE / "bench" / preset
    marker = folder / "config.json"
    if marker.exists() and json.loads(marker.read_text()) == config:
        return folder
    print(f"writing random weights into {folder}", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    tensors = random_tensors(config)
    save_file(tensors, folder / "model.safetensors")
    write_gguf(folder / GGUF_NAME, config, tensors)
    marker.write_text(json.dumps(config, indent=2))
    return folder


if __name__ == "__main__":
    print(prepare(sys.argv[1]))
