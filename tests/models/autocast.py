"""A small model that trains in bf16. tests/peers/autocast_record.py records it under PyTorch's autocast."""

from checkpoints import LLAMA, random_bytes
from harness import ROOT
from tensors import Tensor

RECORDED = ROOT / "tests/models/autocast.json"
CHECKPOINT = LLAMA.with_config(
    vocab_size=64,
    num_hidden_layers=1,
    hidden_size=64,
    intermediate_size=96,
    num_attention_heads=2,
    head_dim=32,
)
ROWS, LENGTH, STEPS, RATE = 2, 64, 3, 0.003
SETTINGS = [
    "training=true",
    "train.precision=bf16",
    f"train.batch={ROWS}",
    f"train.length={LENGTH}",
    f"train.rate={RATE}",
]
# Autocast also rounds each matmul's result, by up to 2^-9, and a gradient depends on some twenty of those.
LOSS_TOLERANCE, GRADIENT_TOLERANCE = 4e-3, 4e-2


def batch() -> Tensor:
    return Tensor.of("I32", [ROWS, LENGTH], [draw % 64 for draw in random_bytes("autocast", ROWS * LENGTH)])
