"""Tiny models to train, with weights and data from a formula, so that only PyTorch's results are kept."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from checkpoints import Config, random_bytes
from harness import ROOT, new_folder
from tensors import Tensor, Tensors

RECORD = ROOT / "tests/models/training.safetensors"
BATCH = 5
STEPS = 10
ADAMW = {
    "batch": BATCH,
    "steps": STEPS,
    "rate": 0.005,
    "final_rate": 0.001,
    "warmup": 3,
    "weight_decay": 0.1,
    "beta2": 0.95,
    "clip": 0.5,
}


def uniform(seed: str, count: int) -> list[float]:
    """Multiples of 1/128 in [-1, 1)."""
    return [(draw - 128) / 128 for draw in random_bytes(seed, count)]


@dataclass(frozen=True)
class Input:
    row: tuple[int, ...]
    limit: int = 0  # If it is set, the input holds integers below it.


@dataclass(frozen=True)
class Subject:
    name: str
    source: str
    config: Config
    inputs: Mapping[str, Input]
    dtype: str = "F32"
    scaled: Sequence[str] = field(default=())  # the inputs that the model scales

    def build_arguments(self) -> tuple[Path, str, Path]:
        config = new_folder() / "config.json"
        config.write_text(json.dumps(self.config))
        return ROOT / self.source, "--config", config

    def parameter(self, name: str, shape: Sequence[int]) -> Tensor:
        values = uniform(f"{self.name} {name}", math.prod(shape))
        if name.endswith(("norm.weight", "norm_f.weight", "ln.weight", "deviation")):
            values = [1 + value / 2 for value in values]
        elif len(shape) == 2:
            values = [value * 2.0 ** (1 - shape[1].bit_length() // 2) for value in values]
        return Tensor.of(self.dtype, shape, values)

    def scaling(self) -> Tensors:
        names = {f"scaling.{x}.{part}": x for x in self.scaled for part in ("mean", "deviation")}
        return {name: self.parameter(name, self.inputs[x].row[-1:]) for name, x in names.items()}

    def tensor(self, seed: str, shape: Sequence[int], limit: int = 0) -> Tensor:
        seed, count = f"{self.name} {seed}", math.prod(shape)
        if limit:
            return Tensor.of("I32", shape, [draw % limit for draw in random_bytes(seed, count)])
        return Tensor.of(self.dtype, shape, [2 * value for value in uniform(seed, count)])

    def batch(self, step: int) -> Tensors:
        """Some batches are short, as the last one of an epoch is."""
        rows = {4: 1, 7: 3}.get(step % STEPS, BATCH)
        return {
            name: self.tensor(f"{step} {name}", (rows, *x.row), x.limit) for name, x in self.inputs.items()
        }


TEXT = {"training": True, "vocab_size": 23, "num_hidden_layers": 2, "train": ADAMW | {"length": 37}}
TOKENS = {"tokens": Input((37,), 23)}

LLAMA = Subject(
    "llama",
    "models/llama.cpp",
    TEXT
    | {
        "model_type": "llama",
        "hidden_size": 12,
        "intermediate_size": 19,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 6,
        "max_position_embeddings": 64,
        "tie_word_embeddings": True,
    },
    TOKENS,
)

# The steps fill no whole number of chunks.
BACKBONE = {"hidden_size": 10, "num_heads": 4, "head_dim": 5, "state_size": 3, "chunk_size": 8}
MAMBA2 = Subject(
    "mamba2",
    "models/mamba2.cpp",
    TEXT | BACKBONE | {"model_type": "mamba2", "n_groups": 1, "tie_word_embeddings": False, "context": 64},
    TOKENS,
)

STREAMS = 3
FORECASTER = Subject(
    "forecaster",
    "models/mamba2.cpp",
    BACKBONE
    | {
        "num_hidden_layers": 2,
        "n_groups": 2,
        "level_span": 5,
        "streams": STREAMS,
        "context": 64,
        "data": {"kind": "series", "history": 21, "horizon": 2, "targets": ["a"], "observed": ["b", "c"]},
        "train": ADAMW,
    },
    {"past": Input((21, 3)), "target": Input((2, 1))},
    scaled=["past"],
)
FORECASTER_F64 = replace(
    FORECASTER,
    name="forecaster in f64",
    config=FORECASTER.config | {"dtype": "float64", "num_hidden_layers": 1, "level_span": 3},
    dtype="F64",
)

# Each selection has three variables or more. The layer norm of two is nearly constant, and leaves gradients
# of which f32 keeps only four digits, in PyTorch too.
TFT = Subject(
    "tft",
    "models/tft.cpp",
    {
        "hidden_size": 6,
        "n_head": 2,
        "data": {
            "kind": "series",
            "history": 9,
            "horizon": 4,
            "targets": ["y"],
            "observed": ["a"],
            "known": ["b", "c"],
            "static": ["d", "e"],
            "observed_categories": ["weather"],
            "known_categories": ["day"],
            "static_categories": ["shop"],
            "categories": {"weather": 3, "day": 7, "shop": 4},
            "quantiles": [0.1, 0.5, 0.9],
        },
        "train": ADAMW,
    },
    {
        "past": Input((9, 2)),
        "known": Input((13, 2)),
        "static": Input((2,)),
        "past_categories": Input((9, 1), 3),
        "known_categories": Input((13, 1), 7),
        "static_categories": Input((1,), 4),
        "target": Input((4, 1)),
    },
    scaled=["past", "known", "static"],
)

RECURRENT = Subject(
    "recurrent",
    "tests/models/recurrent.cpp",
    {"train": {"batch": BATCH, "optimizer": "sgd", "rate": 0.3, "momentum": 0.8, "weight_decay": 0.05}},
    {"x": Input((11, 3)), "target": Input((11, 2))},
)

SUBJECTS = (LLAMA, MAMBA2, FORECASTER, FORECASTER_F64, TFT, RECURRENT)
