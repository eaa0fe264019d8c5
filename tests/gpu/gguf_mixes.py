"""GGUF files with the mixes of types that llama-quantize writes. Their tensors are holes in the file."""

import math
import struct
import tomllib
from collections.abc import Mapping
from pathlib import Path

from gguf_files import ALIGNMENT, VALUE_TYPES, Metadata, encoded, padded
from gpu_cases import MODELS
from harness import new_folder

# For each type, ggml's number, and the values and the bytes of a block.
TYPES = {
    "f32": (0, 1, 4),
    "q4_0": (2, 32, 18),
    "q4_1": (3, 32, 20),
    "q5_0": (6, 32, 22),
    "q5_1": (7, 32, 24),
    "q8_0": (8, 32, 34),
    "q2_k": (10, 256, 84),
    "q3_k": (11, 256, 110),
    "q4_k": (12, 256, 144),
    "q5_k": (13, 256, 176),
    "q6_k": (14, 256, 210),
    "iq4_nl": (20, 32, 18),
    "iq4_xs": (23, 256, 136),
}
# What a type becomes where its blocks do not divide a row, as in Qwen2.5-0.5B's rows of 896.
FALLBACKS = {
    "q2_k": "iq4_nl",
    "q3_k": "iq4_nl",
    "iq4_xs": "iq4_nl",
    "q4_k": "q5_0",
    "q5_k": "q5_1",
    "q6_k": "q8_0",
}


def mixed_file(preset: str, usual: str, exceptions: Mapping[str, str]) -> Path:
    """Two layers of the preset. The head is Q6_K, and `exceptions` gives other types to the first layer."""
    config = tomllib.loads((MODELS / f"{preset}.toml").read_text())
    family, width, inner = config["model_type"], config["hidden_size"], config["intermediate_size"]
    heads, groups = config["num_attention_heads"], config["num_key_value_heads"]
    keys = width // heads * groups
    own: Metadata = {
        "block_count": 2,
        "context_length": config["max_position_embeddings"],
        "embedding_length": width,
        "feed_forward_length": inner,
        "attention.head_count": heads,
        "attention.head_count_kv": groups,
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "rope.freq_base": float(config["rope_theta"]),
        "vocab_size": config["vocab_size"],
    }
    metadata = {"general.architecture": family} | {f"{family}.{key}": value for key, value in own.items()}

    # GGUF lists the length of a row first.
    tensors = {
        "output_norm.weight": ("f32", [width]),
        "token_embd.weight": (usual, [width, config["vocab_size"]]),
    }
    head = "token_embd.weight" if config["tie_word_embeddings"] else "output.weight"
    tensors[head] = ("q6_k", [width, config["vocab_size"]])
    matrices = {
        "attn_q": [width, width],
        "attn_k": [width, keys],
        "attn_v": [width, keys],
        "attn_output": [width, width],
    }
    matrices |= {"ffn_gate": [width, inner], "ffn_up": [width, inner], "ffn_down": [inner, width]}
    for layer, types in enumerate((exceptions, dict[str, str]())):
        for name in ("attn_norm", "ffn_norm"):
            tensors[f"blk.{layer}.{name}.weight"] = ("f32", [width])
        for name, shape in matrices.items():
            tensors[f"blk.{layer}.{name}.weight"] = (types.get(name, usual), shape)
            if family == "qwen2" and name in ("attn_q", "attn_k", "attn_v"):
                tensors[f"blk.{layer}.{name}.bias"] = ("f32", shape[1:])

    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata))
    for key, value in metadata.items():
        header += encoded(key) + struct.pack("<I", VALUE_TYPES[type(value)][0]) + encoded(value)
    size = 0
    for name, (wanted, shape) in tensors.items():
        number, values, block_bytes = TYPES[FALLBACKS[wanted] if shape[0] % TYPES[wanted][1] else wanted]
        header += encoded(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, number, size)
        size += math.prod(shape) // values * block_bytes
        size += -size % ALIGNMENT
    path = new_folder() / "mixed.gguf"
    with path.open("wb") as file:
        file.truncate(file.write(padded(header)) + size)
    return path
