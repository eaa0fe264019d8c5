"""Writes the files of version_1/, and what they gave. `$FHC` must be the compiler of commit 2d23fc1.

usage: version_1_record.py FOLDER. The files remember that folder, so it should have a neutral name.
"""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import tensors
from folding_test import SOURCE
from harness import FHC, succeed
from libraries import SUBJECT, Caller
from tensors import Tensor
from trainees import ADAPTERS, LLAMA, MAMBA, TFT, Trainee, data_of, file_of
from version_1_cases import (
    FIXTURES,
    LIBRARY_OPTIONS,
    LLAMA_SHAPE,
    PANEL,
    RESUMED_STEPS,
    STREAM_OPTIONS,
    TARGET,
    panel_file,
    panel_forecast,
    step_of,
)


def floats(values: Sequence[float] | bytes) -> Tensor:
    if isinstance(values, bytes):
        return Tensor("F32", (len(values) // 4,), values)
    return Tensor.of("F32", (len(values),), values)


def build(trainee: Trainee, config: str, *options: object) -> Path:
    model = FHC.parent.parent / "share/fhc" / trainee.model
    return Trainee(str(model), config).build("--config", file_of("config.toml", config), *TARGET, *options)


def record_run(trainee: Trainee, program: Path, path: Path) -> dict[str, Tensor]:
    train = (program, "train", "--data", data_of(trainee))
    succeed(*train, "--out", path, "--steps", 12)
    resumed = shutil.copy(path, path.with_name("resumed.safetensors"))
    succeed(*train, "--out", resumed, "--steps", RESUMED_STEPS, "--resume")
    return {
        path.stem: floats(trainee.results(program, "--weights", path)),
        f"{path.stem} resumed": floats(trainee.results(program, "--weights", resumed)),
    }


def record_series(folder: Path) -> None:
    program = PANEL.build("--config", file_of("config.toml", PANEL.config), *TARGET)
    path = FIXTURES / "panel.safetensors"
    train = (program, "train", "--data", panel_file(), "--out", folder / path.name, "--resume", "--steps")
    succeed(*train, 12)
    shutil.copy(folder / path.name, path)
    succeed(*train, RESUMED_STEPS)
    results = {
        "panel": floats(panel_forecast(program, path)),
        "panel resumed": floats(panel_forecast(program, folder / path.name)),
    }

    source, config = FHC.parent.parent / "share/fhc" / MAMBA.model, file_of("c.toml", MAMBA.config)
    succeed(FHC, "build", source, "--config", config, *STREAM_OPTIONS, "-o", folder / "libstream.so")
    stream = Caller(folder / "libstream.so", Path(shutil.copy(folder / "stream.fhw", FIXTURES)))
    for load in range(5):
        step_of(stream, load)
    (FIXTURES / "stream.state").write_bytes(stream.saved_state())
    results["stream"] = floats([step_of(stream, load) for load in (7, 8)])
    tensors.save(FIXTURES / "series.safetensors", results)


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True)
    results = record_run(TFT, build(TFT, TFT.config), folder / "tft.safetensors")

    run, base = folder / "llama.safetensors", folder / "int8.safetensors"
    succeed(build(LLAMA, LLAMA.config), "train", "--data", data_of(LLAMA), "--out", run, "--steps", 12)
    succeed(FHC, "quantize", run, "--type", "int8", "-o", base)

    results["int8"] = floats(LLAMA.results(build(LLAMA, LLAMA_SHAPE, "--weights", base)))
    tuner = build(LLAMA, LLAMA_SHAPE + ADAPTERS, "--weights", base)
    results |= record_run(LLAMA, tuner, folder / "adapters.safetensors")

    succeed(FHC, "build", SUBJECT, *LIBRARY_OPTIONS, "-o", folder / "libold.so")
    model = Caller(folder / "libold.so", folder / "old.fhw")
    results["seeded"] = floats(model.predict())
    for _ in range(5):
        model.train()
    model.add(3)
    model.call("save_weights", model.context, bytes(folder / "trained.fhw"))
    (folder / "saved.state").write_bytes(model.saved_state())
    results["library"] = floats(model.predict())
    model.train()
    results["library resumed"] = floats(model.predict())

    succeed(FHC, "build", SOURCE, *TARGET, "--emit", "shared", "-o", folder / "libunfolded.so")
    results["unfolded"] = floats(Caller(folder / "libunfolded.so", folder / "unfolded.fhw").predict())

    FIXTURES.mkdir(exist_ok=True)
    (folder / "old.fhw").rename(folder / "seeded.fhw")
    for name in (
        "tft.safetensors",
        base.name,
        "adapters.safetensors",
        "trained.fhw",
        "seeded.fhw",
        "unfolded.fhw",
        "saved.state",
    ):
        shutil.copy(folder / name, FIXTURES)
    tensors.save(FIXTURES / "results.safetensors", results)
    record_series(folder)


if __name__ == "__main__":
    main()
