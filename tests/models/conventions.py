"""Tiny checkpoints in the less usual forms that transformers and PEFT read.

tests/peers/conventions_record.py records the logits that those give for each.
"""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import tensors
from checkpoints import LLAMA, Checkpoint, Config, random_values
from harness import ROOT, new_folder
from networks import GPT2, SHAPES, drawn
from tensors import Tensor, Tensors

RECORDED = ROOT / "tests/models/conventions.safetensors"
TOKENS = [3, 17, 5, 28, 0, 11, 23]
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"

PLAIN = replace(LLAMA, name="conventions").with_config(
    without=["attention_bias", "mlp_bias"], hidden_size=36, intermediate_size=32, vocab_size=29
)
# Both have tied embeddings, and state rope_theta twice. The value that counts is 7.
TIED = PLAIN.with_config(
    tie_word_embeddings=True, rope_parameters={"rope_type": "default", "rope_theta": 7.0}
)
SCALED = PLAIN.with_config(
    without=["rope_theta"],
    tie_word_embeddings=True,
    rope_scaling={"rope_type": "default", "rope_theta": 7.0},
    rope_parameters={"rope_type": "default", "rope_theta": 90.0},
)


def written(checkpoint: Checkpoint, change: Callable[[Tensors], Tensors] = dict) -> Path:
    return checkpoint.write(new_folder(), change(checkpoint.tensors()))


def with_equal_head(contents: Tensors) -> Tensors:
    return contents | {HEAD: contents[EMBEDDING]}


def with_other_head(contents: Tensors) -> Tensors:
    return contents | {HEAD: PLAIN.tensors()[HEAD]}


def with_head_alone(contents: Tensors) -> Tensors:
    return {HEAD if name == EMBEDDING else name: x for name, x in contents.items()}


def without_prefix(contents: Tensors) -> Tensors:
    return {name.removeprefix("model."): x for name, x in contents.items()}


def first_gpt2() -> Path:
    """A checkpoint as GPT-2 was first published: its names lack a prefix, and it stores a causal mask."""
    shapes = json.loads(SHAPES.read_text())["gpt2"]
    bare = {name.removeprefix("transformer."): shape for name, shape in shapes.items()}
    return GPT2.write(bare | {"h.0.attn.bias": [1, 1, 21, 21]})


def lora(module: str, outputs: int, inputs: int, rank: int = 2) -> Tensors:
    a, b = ("embedding_A", "embedding_B") if "embed" in module else ("A.weight", "B.weight")
    shapes = {f"{module}.lora_{a}": (rank, inputs), f"{module}.lora_{b}": (outputs, rank)}
    return {
        name: drawn(name, shape, -0.5 / math.sqrt(rank), 0.5 / math.sqrt(rank))
        for name, shape in shapes.items()
    }


def attention_lora(query_rank: int = 2, layers: tuple[int, ...] = (0, 1)) -> Tensors:
    contents: Tensors = {}
    for layer in layers:
        contents |= lora(f"model.layers.{layer}.self_attn.q_proj", 30, 36, query_rank)
        contents |= lora(f"model.layers.{layer}.self_attn.v_proj", 30, 36)
    return contents


def retrained(name: str, shape: tuple[int, ...]) -> Tensors:
    return {name: Tensor.of("F32", shape, random_values("retrained", name, shape))}


@dataclass(frozen=True)
class Adapter:
    contents: Tensors
    settings: Config = field(default_factory=dict)

    def write(self, folder: Path, **changes: object) -> Path:
        usual = {"peft_type": "LORA", "r": 2, "lora_alpha": 3, "target_modules": ["q_proj", "v_proj"]}
        (folder / "adapter_config.json").write_text(json.dumps(usual | self.settings | changes))
        wrapped = {f"base_model.model.{name}": x for name, x in self.contents.items()}
        tensors.save(folder / "adapter_model.safetensors", wrapped)
        return folder


USUAL = Adapter(attention_lora())
ADAPTERS = {
    "usual": USUAL,
    "patterns": Adapter(
        attention_lora(query_rank=5),
        {
            "target_modules": r".*\.\d+\.self_attn\.(?!k)[qv]_proj",
            "use_rslora": True,
            "rank_pattern": {"q_proj": 5},
            # The first pattern that matches counts, although the second sorts before it.
            "alpha_pattern": {r"layers\.1\.self_attn\.v_proj": 11, r"1\.self_attn\.v_proj": 99},
        },
    ),
    "one layer and saved modules": Adapter(
        attention_lora(layers=(1,)) | retrained(HEAD, (29, 36)) | retrained("model.norm.weight", (36,)),
        {"layers_to_transform": [1], "modules_to_save": ["lm_head", "model.norm"]},
    ),
}
# Each of these changes one of two tied matrices, and so unties them.
UNTYING_ADAPTERS = {
    "adapted embedding": Adapter(lora("model.embed_tokens", 36, 29), {"target_modules": ["embed_tokens"]}),
    "adapted head": Adapter(lora("lm_head", 29, 36), {"target_modules": ["lm_head"]}),
    "saved embedding": Adapter(
        attention_lora() | retrained(EMBEDDING, (29, 36)), {"modules_to_save": ["embed_tokens"]}
    ),
}
# The matrix of attn.c_proj is square, so its shape does not show that GPT-2 has it transposed.
GPT2_ADAPTER = Adapter(
    lora("transformer.h.1.attn.c_attn", 117, 39) | lora("transformer.h.1.attn.c_proj", 39, 39),
    {"target_modules": ["attn.c_attn", "attn.c_proj"], "layers_to_transform": 1},
)


def cases() -> Mapping[str, Callable[[], Path]]:
    """For each case whose logits are recorded, the function that writes its folder."""

    def beside(base: Checkpoint, adapter: Adapter) -> Callable[[], Path]:
        return lambda: adapter.write(written(base))

    return {
        "plain": lambda: written(PLAIN),
        "no prefix": lambda: written(PLAIN, without_prefix),
        "equal head": lambda: written(TIED, with_equal_head),
        "head alone": lambda: written(TIED, with_head_alone),
        "other head": lambda: written(SCALED, lambda contents: without_prefix(with_other_head(contents))),
        "gpt2": lambda: GPT2_ADAPTER.write(first_gpt2()),
        **{name: beside(PLAIN, adapter) for name, adapter in ADAPTERS.items()},
        **{name: beside(SCALED, adapter) for name, adapter in UNTYING_ADAPTERS.items()},
    }
