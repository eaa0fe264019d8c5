"""Writes a tiny checkpoint as llama.cpp's converter would, using only Python's standard library.

tests/peers/gguf_check.py compares the two.
"""

import math
import re
import struct
from collections.abc import Mapping
from pathlib import Path

from checkpoints import Checkpoint, head_width
from tensors import Tensor, Tensors

Value = bool | int | float | str | list[int] | list[float] | list[str]
Metadata = dict[str, Value]

VALUE_TYPES = {int: (4, "I"), float: (6, "f"), bool: (7, "?"), str: (8, ""), list: (9, "")}
TENSOR_TYPES = {"F32": 0, "F16": 1, "Q8_0": 8, "BF16": 30, "TQ2_0": 35}
ALIGNMENT = 32
NAMES = {
    "model.embed_tokens": "token_embd",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "self_attn.o_proj": "attn_output",
    r"self_attn.(.)_proj": r"attn_\1",
    "post_attention_layernorm": "ffn_norm",
    r"mlp.(\w+)_proj": r"ffn_\1",
    "model.norm": "output_norm",
    "lm_head": "output",
}


def encoded(value: Value) -> bytes:
    if isinstance(value, str):
        return struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, list):
        head = struct.pack("<IQ", VALUE_TYPES[type(value[0])][0], len(value))
        return head + b"".join(encoded(element) for element in value)
    return struct.pack(f"<{VALUE_TYPES[type(value)][1]}", value)


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % ALIGNMENT)


def save(path: Path, metadata: Mapping[str, Value], tensors: Mapping[str, Tensor]) -> Path:
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata))
    for key, value in metadata.items():
        header += encoded(key) + struct.pack("<I", VALUE_TYPES[type(value)][0]) + encoded(value)
    data = b""
    for name, tensor in tensors.items():
        rank = len(tensor.shape)
        header += encoded(name)
        header += struct.pack(
            f"<I{rank}QIQ", rank, *tensor.shape[::-1], TENSOR_TYPES[tensor.dtype], len(data)
        )
        data += padded(tensor.data)
    path.write_bytes(padded(header) + data)
    return path


def save_split(stem: Path, metadata: Metadata, tensors: Tensors, count: int) -> list[Path]:
    items = list(tensors.items())
    return [
        save(
            Path(f"{stem}-{part + 1:05}-of-{count:05}.gguf"),
            (metadata if part == 0 else {})
            | {"split.no": part, "split.count": count, "split.tensors.count": len(items)},
            dict(items[part::count]),
        )
        for part in range(count)
    ]


def rope_theta(checkpoint: Checkpoint) -> float:
    return float(checkpoint.config.get("rope_parameters", checkpoint.config)["rope_theta"])


def metadata_of(checkpoint: Checkpoint) -> Metadata:
    config = checkpoint.config
    family = config["model_type"]
    own = {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config.get("num_key_value_heads"),
        "attention.key_length": config.get("head_dim"),
        "attention.value_length": config.get("head_dim"),
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "rope.freq_base": rope_theta(checkpoint),
    }
    if family == "llama":
        own |= {"vocab_size": config["vocab_size"], "rope.dimension_count": head_width(config)}
    letters = ["▁", *"abcdefghijklmnopqrstuvwxyz"]
    pieces = ["<unk>", "<s>", "</s>", *letters, *(a + b for a in letters for b in letters[1:])]
    pieces = pieces[: config["vocab_size"]]
    return {
        "general.architecture": family,
        **{f"{family}.{key}": value for key, value in own.items() if value is not None},
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": pieces,
        "tokenizer.ggml.token_type": [2, 3, 3] + [1] * (len(pieces) - 3),
    }


def rope_divisors(checkpoint: Checkpoint) -> list[float]:
    scaling, width = checkpoint.config["rope_scaling"], head_width(checkpoint.config)
    low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
    wavelengths = [2 * math.pi * rope_theta(checkpoint) ** (i / width) for i in range(0, width, 2)]
    turns = [scaling["original_max_position_embeddings"] / length for length in wavelengths]
    kept = [min(max((count - low) / (high - low), 0), 1) for count in turns]
    return [1 / ((1 - share) / scaling["factor"] + share) for share in kept]


def tensors_of(checkpoint: Checkpoint) -> Tensors:
    width = head_width(checkpoint.config)
    paired = [pair + half for pair in range(width // 2) for half in (0, width // 2)]
    tensors: Tensors = {}
    if "rope_scaling" in checkpoint.config:
        tensors["rope_freqs.weight"] = Tensor.of("F32", [width // 2], rope_divisors(checkpoint))
    for own_name, tensor in checkpoint.tensors().items():
        name = own_name
        for pattern, replacement in NAMES.items():
            name = re.sub(pattern, replacement, name)
        rows = list(range(tensor.shape[0]))
        if checkpoint.config["model_type"] == "llama" and re.search(r"attn_[qk]\.", name):
            rows = [head + row for head in rows[::width] for row in paired]
        tensors[name] = tensor.rows(rows)
    return tensors


def write(checkpoint: Checkpoint, path: Path, changes: Mapping[str, Value] | None = None) -> Path:
    return save(path, {**metadata_of(checkpoint), **(changes or {})}, tensors_of(checkpoint))
