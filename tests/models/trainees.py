"""The smallest TFT, Mamba-2, Llama and linear forecaster that train, with data for each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import tensors
from harness import FHC, ROOT, Program, Result, new_folder, run, succeed
from tensors import Tensor

TOKENS = list(b"abcabcab")
ADAPTERS = 'training = true\nlora = {rank = 2, targets = ["q_proj", "down_proj"]}\n'
ADAPTERS += "train = {batch = 2, length = 8, rate = 0.02}\n"


def series_text() -> str:
    """Loads of 100 on working days and 10 on the others."""
    days = ["rest" if row % 7 > 4 else "work" for row in range(140)]
    rows = [
        f"{t},{(100 if day == 'work' else 10) + t % 3},{math.sin(t):.3f},{day}" for t, day in enumerate(days)
    ]
    return "\n".join(["t,load,heat,day", *rows, "140,,,work", "141,,,work", ""])


@dataclass(frozen=True)
class Trainee:
    model: str
    config: str

    @property
    def source(self) -> Path:
        return ROOT / self.model

    @property
    def is_forecaster(self) -> bool:
        return 'targets = ["load"]' in self.config

    def try_build(self, *options: object, emit: str = "exe") -> tuple[Result, Path]:
        path = new_folder() / "model"
        return run(FHC, "build", self.source, *options, "--emit", emit, "-o", path), path

    def build(self, *options: object) -> Path:
        path = new_folder() / "model"
        succeed(FHC, "build", self.source, *options, "-o", path)
        return path

    def results(self, program: Path, *options: object) -> Sequence[float]:
        if not self.is_forecaster:
            return Program(program).call("logits", TOKENS, *options).values()
        path = new_folder() / "outputs.safetensors"
        succeed(program, "predict", "--data", data_of(self), "--tensors", path, *options)
        return tensors.load(path)["prediction"].values()


TFT = Trainee(
    "models/tft.cpp",
    """hidden_size = 4
n_head = 2
train = {batch = 4, rate = 0.02}
[data]
time = "t"
history = 7
horizon = 2
targets = ["load"]
known_categories = ["day"]
categories.day = ["work", "rest"]
quantiles = [0.1, 0.5]
""",
)
MAMBA = Trainee(
    "models/mamba2.cpp",
    """num_hidden_layers = 1
hidden_size = 4
num_heads = 2
head_dim = 4
state_size = 2
n_groups = 1
chunk_size = 4
level_span = 5
context = 8
train = {batch = 4, rate = 0.02}
data = {time = "t", history = 8, horizon = 1, targets = ["load"], observed = ["heat"]}
""",
)
LLAMA = Trainee(
    "models/llama.cpp",
    """training = true
vocab_size = 128
num_hidden_layers = 1
hidden_size = 32
intermediate_size = 32
num_attention_heads = 4
rope_theta = 100
max_position_embeddings = 16
tie_word_embeddings = true
train = {batch = 2, length = 8, rate = 0.02}
""",
)
LINEAR = Trainee(
    "examples/linear_forecast.cpp",
    'data = {time = "t", history = 7, horizon = 2, targets = ["load"]}\ntrain = {batch = 4, steps = 5}\n',
)


def file_of(name: str, text: str) -> Path:
    path = new_folder() / name
    path.write_text(text)
    return path


def call(program: Path, entry: str, checkpoint: Path, **inputs: Tensor) -> tensors.Tensors:
    source, target = new_folder() / "in.safetensors", new_folder() / "out.safetensors"
    tensors.save(source, inputs)
    succeed(program, "run", entry, "--weights", checkpoint, "--inputs", source, "--outputs", target)
    return tensors.load(target)


@cache
def data_of(trainee: Trainee) -> Path:
    return file_of("data.csv", series_text()) if trainee.is_forecaster else file_of("data.txt", "abc" * 100)


@cache
def trainer(trainee: Trainee) -> Path:
    return trainee.build("--config", file_of("config.toml", trainee.config))


@cache
def trained(trainee: Trainee) -> Path:
    path = new_folder() / "run.safetensors"
    succeed(trainer(trainee), "train", "--data", data_of(trainee), "--out", path, "--steps", 12)
    return path
