"""A tiny checkpoint of each family of language models, with seeded values and odd sizes.

tests/peers/families_record.py fills the folder `families`: the tensors' shapes, the logits and gradients of
transformers, and the GGUF file that llama.cpp's converter makes. After adding a row here, run it.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import tensors
from checkpoints import Config, random_bytes
from harness import ROOT, new_folder
from tensors import Tensor, Tensors

RECORDED = ROOT / "tests/models/families"
WINDOW = 5
# The most tokens in a call of `next`. It is so small that a windowed cache is a ring, which a text goes round
# several times.
CHUNK = 4
LENGTH = 27
# A row of training ends within its second chunk of the delta rule.
ROWS, ROW_LENGTH = 2, 37
EXACT = ("--set", "quantize_activations=false")
LETTERS = "abcdefghijklmnopqrstuvwxyz"
VOCABULARY = ["<unk>", "<s>", "</s>", *LETTERS]
# This template leaves out the replies, so each turn rewinds the state over the last reply.
TEMPLATE = "{% for m in messages %}{% if m.role == 'user' %}{{ m.content }}{% endif %}{% endfor %}"

SIZES: Config = {
    "vocab_size": len(VOCABULARY),
    "num_hidden_layers": 2,
    "hidden_size": 30,
    "intermediate_size": 19,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "max_position_embeddings": 83,
    "rms_norm_eps": 1e-3,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


@dataclass(frozen=True)
class Family:
    name: str
    source: str
    config: Config
    # The target of the PTX interpreter, or nothing for a row that only varies the settings of another.
    gpu: str = ""
    options: Sequence[object] = ()
    length: int = LENGTH
    # The GGUF file gives the same logits for this many tokens. With 0 there is no such file.
    gguf_length: int = LENGTH
    has_gradients: bool = False
    # The format of the experts' matrices, as the family's makers publish them; or nothing for f32.
    stored_as: str = ""

    def tokens(self, count: int = 0) -> list[int]:
        return [draw % len(VOCABULARY) for draw in random_bytes(self.name, count or self.length)]

    def batch(self) -> Tensor:
        return Tensor.of("I32", [ROWS, ROW_LENGTH], self.tokens(ROWS * ROW_LENGTH))

    def arguments(self, weights: Path) -> list[Any]:
        return [ROOT / "models" / self.source, "--weights", weights, "--set", f"chunk={CHUNK}", *self.options]

    def write(self, shapes: dict[str, list[int]]) -> Path:
        folder = new_folder()
        config = self.config
        weights: Tensors = {}
        for name, shape in shapes.items():
            is_matrix = ".experts." in name and not name.endswith("bias")
            store = QUANTIZED[self.stored_as] if self.stored_as and is_matrix else plain
            weights |= store(name, shape)
        if self.stored_as and shapes:
            config = config | {"quantization_config": quantization_config(self.stored_as, shapes)}
        (folder / "config.json").write_text(json.dumps(config))
        tensors.save(folder / "model.safetensors", weights)
        return folder

    def gguf(self) -> Path:
        return RECORDED / f"{self.name}.gguf"


def seeded(name: str, shape: Sequence[int]) -> Tensor:
    """The values have 8 significant bits, so that a GGUF file holds them exactly in 16."""
    draws = random_bytes(name, math.prod(shape))
    if "norm" in name:
        return Tensor.of("F32", shape, [0.5 + (draw // 2) / 128 for draw in draws])
    bound = 2.0 ** -(shape[-1].bit_length() // 2 - 1) if len(shape) > 1 else 1
    return Tensor.of("F32", shape, [(draw - 128) / 128 * bound for draw in draws])


def plain(name: str, shape: Sequence[int]) -> Tensors:
    return {name: seeded(name, shape)}


def in_fp8(name: str, shape: Sequence[int]) -> Tensors:
    """The codes are all that are not NaN, and each tile of 128 x 128 has its own scale."""
    codes = bytes(x - 1 if x % 128 == 127 else x for x in random_bytes(name, math.prod(shape)))
    tiles = [math.ceil(extent / 128) for extent in shape]
    scales = Tensor.of(
        "F32", tiles, [(64 + x) * 2.0**-17 for x in random_bytes(name + "_scale", math.prod(tiles))]
    )
    return {name: Tensor("F8_E4M3", tuple(shape), codes), f"{name}_scale_inv": scales}


def in_mxfp4(name: str, shape: Sequence[int]) -> Tensors:
    experts, inputs, outputs = shape
    blocks = (experts, outputs, inputs // 32)
    exponents = bytes(121 + x % 3 for x in random_bytes(name + "_scales", math.prod(blocks)))
    codes = Tensor("U8", (*blocks, 16), bytes(random_bytes(name, math.prod(blocks) * 16)))
    return {f"{name}_blocks": codes, f"{name}_scales": Tensor("U8", blocks, exponents)}


QUANTIZED = {"fp8": in_fp8, "mxfp4": in_mxfp4}


def quantization_config(method: str, shapes: dict[str, list[int]]) -> Config:
    others = sorted({name.removesuffix(".weight") for name in shapes if ".experts." not in name})
    tiles = {"weight_block_size": [128, 128]} if method == "fp8" else {}
    return {"quant_method": method, "modules_to_not_convert": others, "dequantize": True} | tiles


def sample(values: Sequence[float]) -> list[float]:
    """At most 48 elements of a gradient, spread evenly."""
    return list(values[:: math.ceil(len(values) / 48)])


MISTRAL: Config = SIZES | {
    "model_type": "mistral",
    "head_dim": 14,
    "sliding_window": WINDOW,
    "rope_theta": 30.0,
    "rope_scaling": {"rope_type": "yarn", "factor": 3.0, "original_max_position_embeddings": 24},
}
PHI3 = SIZES | {
    "model_type": "phi3",
    "sliding_window": WINDOW,
    "partial_rotary_factor": 0.6,
    "original_max_position_embeddings": 16,
    "rope_theta": 70.0,
    "rope_scaling": {"type": "longrope", "short_factor": [1.0, 1.25, 1.5], "long_factor": [1.5, 3.0, 7.0]},
}
GRANITE = SIZES | {
    "model_type": "granite",
    "attention_bias": True,
    "mlp_bias": True,
    "tie_word_embeddings": True,
    "attention_multiplier": 0.625,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.375,
    "logits_scaling": 1.75,
    "rope_parameters": {"rope_type": "default", "rope_theta": 300.0},
}
VISION: Config = {"hidden_size": 4, "intermediate_size": 2, "patch_size": 2}
GEMMA3 = {
    "model_type": "gemma3",
    "mm_tokens_per_image": 1,
    "vision_config": VISION | {"num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 2},
    "text_config": SIZES
    | {
        "model_type": "gemma3_text",
        "head_dim": 14,
        "query_pre_attn_scalar": 14,
        "sliding_window": WINDOW,
        "num_hidden_layers": 6,
        "hidden_size": 15,
        "rope_theta": 500.0,
        "rope_local_base_freq": 20.0,
        "rope_scaling": {"rope_type": "linear", "factor": 3.0},
    },
}
GEMMA3_TEXT = SIZES | {
    "model_type": "gemma3_text",
    "head_dim": 6,
    "query_pre_attn_scalar": 11,
    "final_logit_softcapping": 4.0,
    "sliding_window": WINDOW,
    "layer_types": ["full_attention", "sliding_attention"],
    "rope_parameters": {
        "full_attention": {"rope_type": "default", "rope_theta": 500.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
    },
}
QWEN3_5_TEXT = SIZES | {
    "model_type": "qwen3_5_text",
    "head_dim": 22,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 7,
    "linear_value_head_dim": 5,
    "linear_conv_kernel_dim": 4,
    "rope_parameters": {"rope_theta": 40.0, "partial_rotary_factor": 0.3, "mrope_section": [1, 1, 1]},
}
QWEN3_5 = {
    "model_type": "qwen3_5",
    "vision_config": VISION
    | {"depth": 1, "num_heads": 1, "out_hidden_size": 30, "num_position_embeddings": 4},
    "text_config": QWEN3_5_TEXT,
}
EXPERTS: Config = {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 7}
QWEN3_MOE = SIZES | EXPERTS | {"model_type": "qwen3_moe", "head_dim": 6, "norm_topk_prob": True}
QWEN3_MOE_PLAIN = QWEN3_MOE | {"norm_topk_prob": False, "mlp_only_layers": [0]}
QWEN3_5_MOE = (
    QWEN3_5_TEXT | EXPERTS | {"model_type": "qwen3_5_moe_text", "shared_expert_intermediate_size": 9}
)
GRANITE_MOE = GRANITE | {
    "model_type": "granitemoe",
    "attention_bias": False,
    "num_local_experts": 5,
    "num_experts_per_tok": 3,
    "intermediate_size": 7,
}
GRANITE_HYBRID = GRANITE_MOE | {
    "model_type": "granitemoehybrid",
    "layer_types": ["mamba", "attention"],
    "position_embedding_type": "nope",
    "shared_intermediate_size": 11,
    "mamba_expand": 2,
    "mamba_n_heads": 12,
    "mamba_d_head": 5,
    "mamba_n_groups": 2,
    "mamba_d_state": 7,
    "mamba_d_conv": 4,
    "mamba_chunk_size": 8,
}
GEMMA2 = SIZES | {
    "model_type": "gemma2",
    "head_dim": 14,
    "query_pre_attn_scalar": 14,
    "sliding_window": WINDOW,
    "attn_logit_softcapping": 1.5,
    "final_logit_softcapping": 4.0,
}
GEMMA4_LARGE = SIZES | {
    "model_type": "gemma4_text",
    "head_dim": 6,
    "num_key_value_heads": 3,
    "per_layer_config": {"1": {"head_dim": 10, "num_key_value_heads": 1}},
    "attention_k_eq_v": True,
    "layer_types": ["sliding_attention", "full_attention"],
    "sliding_window": WINDOW,
    "rope_parameters": {
        "full_attention": {"rope_type": "proportional", "rope_theta": 500.0, "partial_rotary_factor": 0.4},
        "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
    },
    "num_kv_shared_layers": 0,
    "hidden_size_per_layer_input": 0,
    "enable_moe_block": True,
    "num_experts": 5,
    "top_k_experts": 2,
    "moe_intermediate_size": 7,
}
GEMMA4_SMALL = {key: x for key, x in GEMMA4_LARGE.items() if key != "per_layer_config"} | {
    "num_hidden_layers": 4,
    "hidden_size": 15,
    "num_key_value_heads": 1,
    "global_head_dim": 10,
    "attention_k_eq_v": False,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 3,
    "vocab_size_per_layer_input": len(VOCABULARY),
    "enable_moe_block": False,
    "final_logit_softcapping": 4.0,
}
GPT_OSS = SIZES | {
    "model_type": "gpt_oss",
    "head_dim": 14,
    "intermediate_size": 7,
    "sliding_window": WINDOW,
    "num_local_experts": 5,
    "num_experts_per_tok": 2,
    "rope_theta": 30.0,
    "rope_scaling": MISTRAL["rope_scaling"] | {"truncate": False},
}
# These have the sizes that their formats' blocks need, and clamp often.
GPT_OSS_MXFP4 = GPT_OSS | {
    "num_hidden_layers": 1,
    "hidden_size": 32,
    "intermediate_size": 64,
    "swiglu_limit": 0.5,
}
QWEN3_MOE_FP8 = QWEN3_MOE | {
    "num_hidden_layers": 1,
    "hidden_size": 128,
    "num_experts": 3,
    "moe_intermediate_size": 256,
}

FAMILIES = {
    family.name: family
    for family in [
        # The converter drops Mistral's window.
        Family("mistral", "mistral.cpp", MISTRAL, "sm_80", gguf_length=WINDOW),
        Family("phi3", "phi3.cpp", PHI3, "sm_90", ["--set", "long_rope=true"]),
        Family("phi3-short", "phi3.cpp", PHI3, options=["--context", 16], length=16, gguf_length=0),
        Family("granite", "granite.cpp", GRANITE, "sm_80"),
        Family("gemma3", "gemma.cpp", GEMMA3, "sm_90"),
        Family("gemma3-text", "gemma.cpp", GEMMA3_TEXT, gguf_length=0),
        Family("qwen3_5", "qwen3_5.cpp", QWEN3_5, "sm_90", has_gradients=True),
        Family("qwen3_5_moe", "qwen3_5.cpp", QWEN3_5_MOE, "sm_80"),
        Family("qwen3_moe", "qwen3_moe.cpp", QWEN3_MOE, "sm_90", has_gradients=True),
        Family("qwen3_moe-plain", "qwen3_moe.cpp", QWEN3_MOE_PLAIN, gguf_length=0),
        Family("qwen3_moe-fp8", "qwen3_moe.cpp", QWEN3_MOE_FP8, gguf_length=0, stored_as="fp8"),
        Family("granitemoe", "granite.cpp", GRANITE_MOE, "sm_90"),
        Family("granitemoehybrid", "granite.cpp", GRANITE_HYBRID, "sm_80"),
        Family("gemma2", "gemma.cpp", GEMMA2, "sm_80"),
        Family("gemma4-large", "gemma4.cpp", GEMMA4_LARGE, "sm_90"),
        Family("gemma4-small", "gemma4.cpp", GEMMA4_SMALL, "sm_80"),
        Family("gpt_oss", "gpt_oss.cpp", GPT_OSS, "sm_90"),
        Family("gpt_oss-mxfp4", "gpt_oss.cpp", GPT_OSS_MXFP4, "", EXACT, gguf_length=0, stored_as="mxfp4"),
    ]
}


def shapes_of(name: str) -> dict[str, list[int]]:
    return dict(json.loads((RECORDED / "shapes.json").read_text())[name])


@cache
def folder_of(name: str) -> Path:
    return FAMILIES[name].write(shapes_of(name))


@cache
def recorded() -> Tensors:
    return tensors.load(RECORDED / "expected.safetensors")
