"""Records PyTorch's gradients and first steps of training for the subjects of tests/models.

    python tests/peers/training_record.py                 rewrites tests/models/training.safetensors
    python tests/peers/training_record.py --checkpoints   trains with $FHC, and loads the results by name

It needs torch, transformers and safetensors, and `pip install --no-deps neuralforecast`.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch.optim import lr_scheduler

import training_models as models

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
import subjects
import tensors
from harness import FHC, TOLERANCE, new_folder, succeed
from subjects import Subject
from tensors import Tensor, Tensors

DTYPES = {"F32": torch.float32, "F64": torch.float64, "I32": torch.int32}
PEERS = {
    subjects.LLAMA.name: (models.language_model, models.language_loss),
    subjects.MAMBA2.name: (models.language_model, models.language_loss),
    subjects.FORECASTER.name: (models.forecaster, models.forecaster_loss),
    subjects.FORECASTER_F64.name: (models.forecaster, models.forecaster_loss),
    subjects.TFT.name: (models.tft, models.tft_loss),
    subjects.RECURRENT.name: (models.recurrent, models.recurrent_loss),
}


def to_torch(x: Tensor) -> Any:
    flat = torch.frombuffer(bytearray(x.data), dtype=DTYPES[x.dtype])
    return (flat.double() if flat.is_floating_point() else flat.long()).reshape(x.shape)


def create(subject: Subject) -> Any:
    """Builds the subject's model in f64. transformers' models stay in f32, since they round to it inside."""
    make = PEERS[subject.name][0]
    return make(subject.config) if make is models.language_model else make(subject.config).double()


def loss_of(model: Any, subject: Subject, inputs: Tensors, scaling: dict[str, Any]) -> Any:
    batch = {name: to_torch(x) for name, x in inputs.items()}
    for name in subject.scaled:
        mean, deviation = scaling[f"scaling.{name}.mean"], scaling[f"scaling.{name}.deviation"]
        batch[name] = (batch[name] - mean) / deviation
        if name == "past":
            batch["target"] = (batch["target"] - mean[0]) / deviation[0]
    return PEERS[subject.name][1](model, subject.config, batch)


def optimizer_for(model: Any, train: dict[str, Any]) -> tuple[Any, Any]:
    rate, decay = train["rate"], train["weight_decay"]
    if train.get("optimizer") == "sgd":
        sgd = torch.optim.SGD(model.parameters(), rate, momentum=train["momentum"], weight_decay=decay)
        return sgd, lr_scheduler.ConstantLR(sgd, 1)
    adamw = torch.optim.AdamW(model.parameters(), rate, (0.9, train["beta2"]), weight_decay=decay)
    warmup = train["warmup"]
    phases = [
        lr_scheduler.LinearLR(adamw, 1 / warmup, total_iters=warmup - 1),
        lr_scheduler.CosineAnnealingLR(adamw, train["steps"] - warmup, train["final_rate"]),
    ]
    return adamw, lr_scheduler.SequentialLR(adamw, phases, [warmup])


def record(subject: Subject) -> Tensors:
    model, train = create(subject), subject.config["train"]
    for name, parameter in model.named_parameters():
        parameter.data.copy_(to_torch(subject.parameter(name, parameter.shape)))
    scaling = {name: to_torch(x) for name, x in subject.scaling().items()}
    optimizer, schedule = optimizer_for(model, train)

    results: Tensors = {}
    rows = []
    for step in range(subjects.STEPS):
        optimizer.zero_grad()
        loss = loss_of(model, subject, subject.batch(step), scaling)
        loss.backward()
        for name, parameter in model.named_parameters() if step == 0 else ():
            if parameter.grad is None:
                print(f"{subject.name} never uses {name}")
            else:
                results[f"grad.{name}"] = Tensor.of(
                    subject.dtype, parameter.shape, parameter.grad.flatten().tolist()
                )
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), train.get("clip", torch.inf))
        rows.append((loss.item(), schedule.get_last_lr()[0], norm.item()))
        optimizer.step()
        schedule.step()
    for name, column in zip(("loss", "rate", "gradient_norm"), zip(*rows, strict=True), strict=True):
        results[name] = Tensor.of(subject.dtype, [subjects.STEPS], column)
    return {f"{subject.name}/{name}": x for name, x in results.items()}


def write_data(subject: Subject, folder: Path) -> Path:
    if "tokens" in subject.inputs:
        (folder / "text.txt").write_bytes(bytes(subject.tensor("text", [5000], 23).integers()))
        return folder / "text.txt"
    data = subject.config["data"]
    kinds = ("targets", "observed", "known", "static")
    columns = {name: 0 for kind in kinds for name in data.get(kind, [])} | data.get("categories", {})
    fixed = data.get("static", []) + data.get("static_categories", [])
    cells = [
        [1] * 400 if name in fixed else to_torch(subject.tensor(name, [400], limit)).tolist()
        for name, limit in columns.items()
    ]
    lines = [",".join(map(str, line)) for line in (columns, *zip(*cells, strict=True))]
    (folder / "series.csv").write_text("\n".join(lines) + "\n")
    return folder / "series.csv"


def checkpoint_error(subject: Subject) -> float:
    """Trains with fhc, loads the checkpoint into PyTorch, and returns the relative error of a loss."""
    folder = new_folder()
    program, checkpoint = folder / "model", folder / "trained.safetensors"
    source, target = folder / "inputs.safetensors", folder / "outputs.safetensors"
    if "tokens" in subject.inputs:
        subject = replace(subject, config=subject.config | {"vocab_size": 256})
    succeed(FHC, "build", *subject.build_arguments(), "-o", program)
    succeed(program, "train", "--data", write_data(subject, folder), "--out", checkpoint)
    tensors.save(source, subject.batch(0))
    succeed(program, "run", "gradients", "--weights", checkpoint, "--inputs", source, "--outputs", target)

    model, stored = create(subject), load_file(checkpoint)
    unexpected = model.load_state_dict(stored, strict=False).unexpected_keys
    assert all(name.startswith(("training.", "scaling.")) for name in unexpected), unexpected
    loss = loss_of(model, subject, subject.batch(0), stored)
    loss.backward()
    assert all(name in stored for name, x in model.named_parameters() if x.grad is not None)
    return abs(float(loss.item()) / tensors.load(target)["loss"].values()[0] - 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--checkpoints", action="store_true")
    if not parser.parse_args().checkpoints:
        tensors.save(subjects.RECORD, {k: x for one in subjects.SUBJECTS for k, x in record(one).items()})
        return 0
    errors = {one.name: checkpoint_error(one) for one in (subjects.LLAMA, subjects.MAMBA2, subjects.TFT)}
    for name, error in errors.items():
        print(f"{name}: PyTorch's loss from the checkpoint differs by {error:.1e}")
    return 0 if all(error < TOLERANCE for error in errors.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
