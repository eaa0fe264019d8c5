"""GGUF files with seeded random F16 weights, in the shapes of a mixture of experts and of a hybrid."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from harness import CACHE

Shapes = dict[str, tuple[int, ...]]
WIDTH, LAYERS = 1024, 24


@dataclass(frozen=True)
class Shape:
    architecture: str
    vocabulary: int
    keys: dict[str, int | float | list[int]]
    layer: Callable[[int], Shapes]
    # The elements of the cache that each token adds.
    cached: int


def attention(queries: int, keys: int, results: int) -> Shapes:
    projections = {"q": (queries, WIDTH), "k": (keys, WIDTH), "v": (keys, WIDTH), "output": (WIDTH, results)}
    return {f"attn_{name}.weight": shape for name, shape in projections.items()}


def feed_forward(hidden: int, experts: int = 0) -> Shapes:
    stack, suffix = ((experts,), "_exps") if experts else ((), "")
    matrices = {"gate": (hidden, WIDTH), "up": (hidden, WIDTH), "down": (WIDTH, hidden)}
    router: Shapes = {"ffn_gate_inp.weight": (experts, WIDTH)} if experts else {}
    return router | {f"ffn_{name}{suffix}.weight": (*stack, *shape) for name, shape in matrices.items()}


def granite(experts: int) -> Shape:
    """Granite 3.1 1B-A400M has 32 experts. With 0, this is the dense model of its active size."""
    hidden = 512 if experts else 8 * 512
    keys: dict[str, int | float | list[int]] = {
        "feed_forward_length": hidden,
        "attention.head_count": 16,
        "attention.head_count_kv": 8,
        "attention.scale": 0.015625,
        "embedding_scale": 12.0,
        "residual_scale": 0.22,
        "logit_scale": 6.0,
    }
    if experts:
        keys |= {"expert_count": experts, "expert_used_count": 8}
    layer = attention(1024, 512, 1024) | feed_forward(hidden, experts) | {"ffn_norm.weight": (WIDTH,)}
    return Shape("granitemoe" if experts else "granite", 49_155, keys, lambda _: layer, 2 * LAYERS * 512)


def qwen3_5_layer(number: int) -> Shapes:
    shared = feed_forward(3584) | {"post_attention_norm.weight": (WIDTH,)}
    if number % 4 == 3:
        return shared | attention(4096, 512, 2048) | {f"attn_{x}_norm.weight": (256,) for x in "qk"}
    return shared | {
        "attn_qkv.weight": (6144, WIDTH),
        "attn_gate.weight": (2048, WIDTH),
        "ssm_alpha.weight": (16, WIDTH),
        "ssm_beta.weight": (16, WIDTH),
        "ssm_conv1d.weight": (6144, 4),
        "ssm_a": (16,),
        "ssm_dt.bias": (16,),
        "ssm_norm.weight": (128,),
        "ssm_out.weight": (WIDTH, 2048),
    }


QWEN3_5_KEYS: dict[str, int | float | list[int]] = {
    "feed_forward_length": 3584,
    "attention.head_count": 8,
    "attention.head_count_kv": 2,
    "attention.key_length": 256,
    "attention.value_length": 256,
    "rope.dimension_count": 64,
    "rope.dimension_sections": [11, 11, 10, 0],
    "ssm.conv_kernel": 4,
    "ssm.state_size": 128,
    "ssm.group_count": 16,
    "ssm.time_step_rank": 16,
    "ssm.inner_size": 2048,
    "full_attention_interval": 4,
}
SHAPES = {
    "granite-1b-a400m": granite(32),
    "granite-128-experts": granite(128),
    "granite-dense": granite(0),
    "qwen3.5-0.8b": Shape("qwen35", 248_320, QWEN3_5_KEYS, qwen3_5_layer, 2 * 6 * 512),
}


def write(path: Path, shape: Shape) -> None:
    writer = gguf.GGUFWriter(path, shape.architecture, use_temp_file=True)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(shape.vocabulary)
    writer.add_block_count(LAYERS)
    writer.add_context_length(32_768)
    writer.add_embedding_length(WIDTH)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(1e6)
    for key, value in shape.keys.items():
        name = f"{shape.architecture}.{key}"
        if isinstance(value, list):
            writer.add_array(name, value)
        elif isinstance(value, int):
            writer.add_uint32(name, value)
        else:
            writer.add_float32(name, value)

    tensors: Shapes = {"token_embd.weight": (shape.vocabulary, WIDTH), "output_norm.weight": (WIDTH,)}
    for number in range(LAYERS):
        own = shape.layer(number) | {"attn_norm.weight": (WIDTH,)}
        tensors |= {f"blk.{number}.{name}": extents for name, extents in own.items()}
    # Drawing billions of numbers would take minutes, so the tensors are cut from one pool at random places.
    random = np.random.default_rng(1)
    pool = (0.02 * random.standard_normal(2**24 + 43, dtype=np.float32)).astype(np.float16)
    for name, extents in tensors.items():
        values: np.ndarray = np.resize(np.roll(pool, random.integers(len(pool))), extents)
        if len(extents) == 1 or "conv1d" in name or "gate_inp" in name:
            centre = -1 if name.endswith("ssm_a") else 1 if "norm" in name else 0
            values = centre + values.astype(np.float32) * (1 if "gate_inp" in name else 5)
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def prepare(name: str) -> Path:
    """Returns the path of the shape's GGUF file, and writes the file if it is absent."""
    path = CACHE / "bench" / name / "model.gguf"
    if not path.exists():
        print(f"writing random weights into {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path.with_suffix(".partial"), SHAPES[name])
        path.with_suffix(".partial").rename(path)
    return path
