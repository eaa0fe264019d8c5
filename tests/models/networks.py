"""Small GPT-2, BERT and ResNet checkpoints from a formula, with a call of each."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import tensors
from checkpoints import Config, random_bytes
from harness import FHC, ROOT, new_folder, succeed
from tensors import Tensor, Tensors

# tests/peers/networks_record.py writes these: the shapes that transformers expects, and its outputs.
SHAPES = ROOT / "tests/models/networks.json"
OUTPUTS = ROOT / "tests/models/networks.safetensors"


def drawn(seed: str, shape: Sequence[int], low: float, high: float, dtype: str = "F32") -> Tensor:
    draws = random_bytes(seed, math.prod(shape))
    return Tensor.of(dtype, shape, [low + (high - low) * draw / 256 for draw in draws])


def indices(seed: str, shape: Sequence[int], count: int) -> Tensor:
    return Tensor.of("I32", shape, [draw % count for draw in random_bytes(seed, math.prod(shape))])


def padded_text(lengths: Sequence[int], vocabulary: int) -> Tensors:
    shape = (len(lengths), max(lengths))
    mask = Tensor.of("I32", shape, [int(i < length) for length in lengths for i in range(shape[1])])
    return {
        "tokens": indices("tokens", shape, vocabulary),
        "segments": indices("segments", shape, 2),
        "mask": mask,
    }


@dataclass(frozen=True)
class Network:
    name: str
    source: str
    config: Config
    entry: str
    inputs: Tensors
    dtype: str = "F32"

    def write(self, shapes: Mapping[str, Sequence[int]]) -> Path:
        def values(name: str, shape: Sequence[int]) -> Tensor:
            if len(shape) == 1 and name.endswith(("weight", "running_var")):
                return drawn(name, shape, 0.5, 1.5, self.dtype)
            bound = 2 / math.sqrt(math.prod(shape[1:])) if len(shape) > 1 else 0.5
            return drawn(name, shape, -bound, bound, self.dtype)

        folder = new_folder()
        (folder / "config.json").write_text(json.dumps(self.config))
        tensors.save(folder / "model.safetensors", {name: values(name, x) for name, x in shapes.items()})
        return folder

    def build(self, weights: Path) -> Path:
        program = new_folder() / self.name
        succeed(FHC, "build", ROOT / "models" / self.source, "--weights", weights, "-o", program)
        return program


def call(program: Path, entry: str, inputs: Tensors) -> Tensors:
    source, target = new_folder() / "inputs.safetensors", new_folder() / "outputs.safetensors"
    tensors.save(source, inputs)
    succeed(program, "run", entry, "--inputs", source, "--outputs", target)
    return tensors.load(target)


GPT2 = Network(
    "gpt2",
    "gpt2.cpp",
    {
        "model_type": "gpt2",
        "vocab_size": 29,
        "n_layer": 2,
        "n_embd": 39,
        "n_head": 3,
        "n_positions": 21,
        "bos_token_id": 0,
        "eos_token_id": 0,
    },
    "logits",
    {"tokens": indices("tokens", [21], 29)},
)
BERT = Network(
    "bert",
    "bert.cpp",
    {
        "model_type": "bert",
        "vocab_size": 29,
        "num_hidden_layers": 2,
        "hidden_size": 21,
        "intermediate_size": 37,
        "num_attention_heads": 3,
        "max_position_embeddings": 19,
    },
    "encode",
    padded_text([19, 1, 7], 29),
)
RESNET = Network(
    "resnet18",
    "resnet.cpp",
    {"architecture": "resnet18", "num_classes": 11, "width": 3, "rows": 67, "columns": 45},
    "classify",
    {"images": drawn("images", [2, 3, 67, 45], -2, 2)},
    "F16",
)
NETWORKS = (GPT2, BERT, RESNET)
