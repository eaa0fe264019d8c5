"""Tiny Hugging Face checkpoints from a formula, so that only their logits need to be kept."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tensors
from tensors import Tensor

Config = dict[str, Any]


def head_width(config: Config) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def kv_width(config: Config) -> int:
    return head_width(config) * int(config.get("num_key_value_heads") or config["num_attention_heads"])


def cache_bytes(config: Config, context: int, element_bytes: int) -> int:
    return 2 * int(config["num_hidden_layers"]) * kv_width(config) * context * element_bytes


def tensor_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    width, inner = config["hidden_size"], config["intermediate_size"]
    queries = head_width(config) * config["num_attention_heads"]
    output_bias, mlp_bias = config.get("attention_bias"), config.get("mlp_bias")
    qkv_bias = output_bias or config["model_type"] == "qwen2"
    projections = {
        "self_attn.q_proj": (queries, width, qkv_bias),
        "self_attn.k_proj": (kv_width(config), width, qkv_bias),
        "self_attn.v_proj": (kv_width(config), width, qkv_bias),
        "self_attn.o_proj": (width, queries, output_bias),
        "mlp.gate_proj": (inner, width, mlp_bias),
        "mlp.up_proj": (inner, width, mlp_bias),
        "mlp.down_proj": (width, inner, mlp_bias),
    }
    shapes: dict[str, tuple[int, ...]] = {"model.embed_tokens.weight": (config["vocab_size"], width)}
    for index in range(config["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        shapes[f"{layer}.input_layernorm.weight"] = shapes[f"{layer}.post_attention_layernorm.weight"] = (
            width,
        )
        if config["model_type"] == "qwen3":
            for norm in ("q_norm", "k_norm"):
                shapes[f"{layer}.self_attn.{norm}.weight"] = (head_width(config),)
        for name, (outputs, inputs, has_bias) in projections.items():
            shapes[f"{layer}.{name}.weight"] = (outputs, inputs)
            if has_bias:
                shapes[f"{layer}.{name}.bias"] = (outputs,)
    shapes["model.norm.weight"] = (width,)
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (config["vocab_size"], width)
    return shapes


def random_bytes(seed: str, count: int) -> bytes:
    """A hash gives the same bytes on every machine and in every version of Python."""
    return hashlib.shake_128(seed.encode()).digest(count)


def random_values(seed: str, name: str, shape: Sequence[int]) -> list[float]:
    """Multiples of a power of two with at most 8 significant bits, which every float type holds exactly."""
    draws = random_bytes(f"{seed} {name}", math.prod(shape))
    if "norm" in name:
        return [0.5 + (draw // 2) / 128 for draw in draws]
    is_projection = "proj.weight" in name
    bound = 2.0 ** -(shape[1].bit_length() // 2 - 1) if is_projection else 1
    return [(draw - 128) / 128 * bound for draw in draws]


@dataclass(frozen=True)
class Checkpoint:
    """`name` seeds the values. The logits of the last `kept` of `length` tokens are recorded."""

    name: str
    config: Config
    dtype: str
    length: int
    kept: int
    shards: int = 1

    def tokens(self) -> list[int]:
        return [draw % self.config["vocab_size"] for draw in random_bytes(self.name, self.length)]

    def kept_rows(self) -> range:
        return range(self.length - self.kept, self.length)

    def tensors(self) -> dict[str, Tensor]:
        return {
            name: Tensor.of(self.dtype, shape, random_values(self.name, name, shape))
            for name, shape in tensor_shapes(self.config).items()
        }

    def with_config(self, *, without: Sequence[str] = (), **changes: Any) -> "Checkpoint":
        kept = {key: value for key, value in self.config.items() if key not in without}
        return replace(self, config=kept | changes)

    def write(self, folder: Path, contents: Mapping[str, Tensor] | None = None) -> Path:
        """Writes `contents`, or else its own tensors."""
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.config, indent=2))
        items = list((contents or self.tensors()).items())
        if self.shards == 1:
            tensors.save(folder / "model.safetensors", dict(items))
            return folder
        places: dict[str, str] = {}
        for shard in range(self.shards):
            file = f"model-{shard + 1:05}-of-{self.shards:05}.safetensors"
            part = dict(items[shard :: self.shards])
            tensors.save(folder / file, part)
            places |= dict.fromkeys(part, file)
        (folder / "model.safetensors.index.json").write_text(
            json.dumps({"metadata": {}, "weight_map": places})
        )
        return folder


# No size is a multiple of a vector's width, and the tokens fill the context.
LLAMA = Checkpoint(
    "llama",
    {
        "model_type": "llama",
        "vocab_size": 53,
        "num_hidden_layers": 2,
        "hidden_size": 39,
        "intermediate_size": 67,
        "num_attention_heads": 3,
        "head_dim": 10,
        "max_position_embeddings": 83,
        "rms_norm_eps": 1e-2,
        "rope_theta": 300.0,
        "attention_bias": True,
        "mlp_bias": True,
        "tie_word_embeddings": False,
        "torch_dtype": "float32",
    },
    "F32",
    length=83,
    kept=83,
)
OTHER_LLAMA = replace(LLAMA, name="other llama", kept=8)

QWEN2 = Checkpoint(
    "qwen2",
    {
        "model_type": "qwen2",
        "vocab_size": 47,
        "num_hidden_layers": 3,
        "hidden_size": 126,
        "intermediate_size": 131,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "max_position_embeddings": 601,
        "rms_norm_eps": 1e-6,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
        "tie_word_embeddings": True,
        "dtype": "float16",
    },
    "F16",
    length=601,
    kept=97,
)
QWEN3 = replace(QWEN2, name="qwen3", length=37, kept=9).with_config(
    model_type="qwen3", head_dim=18, num_hidden_layers=2
)

# Llama 3.2's RoPE. Its scaling changes only the slow rotations, so it takes a long text to show.
LLAMA3_SCALING = {
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
LLAMA3 = Checkpoint(
    "llama3",
    {
        "model_type": "llama",
        "vocab_size": 251,
        "num_hidden_layers": 1,
        "hidden_size": 46,
        "intermediate_size": 19,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 64,
        "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-5,
        "rope_theta": 5e5,
        "rope_scaling": {"rope_type": "llama3", **LLAMA3_SCALING},
        "tie_word_embeddings": True,
        "torch_dtype": "bfloat16",
    },
    "BF16",
    length=20001,
    kept=8,
    shards=3,
)
