"""Files of version 1 still open, and give the results that version_1_record.py recorded with them.

provenance_test.py runs these cases.
"""

import shutil
from array import array
from collections.abc import Sequence
from ctypes import c_float
from datetime import date, timedelta
from pathlib import Path

import harness
import tensors
from harness import FHC, ROOT, new_folder, relative_error, run, succeed
from libraries import SUBJECT, Caller
from trainees import ADAPTERS, LINEAR, LLAMA, MAMBA, TFT, Trainee, data_of, file_of, trainer

FIXTURES = ROOT / "tests/models/version_1"
TARGET = ("--target", "x86-64")
LIBRARY_OPTIONS = (*TARGET, "--emit", "shared", "--set", "width=40", "--set", "training=true")
RESUMED_STEPS = 15
# Version 1 did not record the settings of a model's shape, so a build must be given them.
LLAMA_SHAPE = LLAMA.config.partition("\n")[2].partition("train =")[0]

# Its series end at different dates and lack weekends, so today's split and calendar would give other windows.
PANEL = Trainee(
    LINEAR.model,
    LINEAR.config.replace('time = "t"', 'time = "t", series = "id", gaps = "fill"').replace(
        "steps = 5", "steps = 15"
    ),
)
STREAM_OPTIONS = (*TARGET, "--emit", "shared", "--set", "training=false", "--entry", "step")


def panel_file() -> Path:
    days = [date(2024, 1, 1) + timedelta(day) for day in range(110) if day % 7 < 5]
    rows = [
        f"{name},{day},{level + day.day % 5}\n"
        for name, level in (("a", 50), ("b", 80))
        for day in days[:level]
    ]
    return file_of("panel.csv", "id,t,load\n" + "".join(rows))


def panel_forecast(program: Path, weights: Path) -> list[float]:
    printed = succeed(program, "predict", "--data", panel_file(), "--weights", weights).stdout
    return [float(line.rpartition(",")[2]) for line in printed.splitlines()[1:]]


def step_of(stream: Caller, load: float) -> float:
    forecast = (c_float * 1)()
    stream.call("step", stream.context, (c_float * 2)(load, 1), forecast)
    return float(forecast[0])


class Version1(harness.TestCase):
    def assert_as_before(self, actual: Sequence[float] | bytes, name: str) -> None:
        values = array("f", actual)
        recorded = tensors.load(FIXTURES / "results.safetensors") | tensors.load(
            FIXTURES / "series.safetensors"
        )
        wanted = recorded[name].values()
        self.assertLess(relative_error(values, wanted), 1e-5, name)

    def check_run(self, trainee: Trainee, program: Path, name: str) -> None:
        path = Path(shutil.copytree(FIXTURES, new_folder() / "copy")) / f"{name}.safetensors"
        self.assert_as_before(trainee.results(program, "--weights", path), name)
        succeed(
            program, "train", "--data", data_of(trainee), "--out", path, "--steps", RESUMED_STEPS, "--resume"
        )
        self.assert_as_before(trainee.results(program, "--weights", path), f"{name} resumed")

    def test_a_training_checkpoint(self) -> None:
        self.check_run(TFT, trainer(TFT), "tft")

    def test_several_series_keep_their_split_and_spacing(self) -> None:
        program, path = trainer(PANEL), Path(shutil.copy(FIXTURES / "panel.safetensors", new_folder()))
        self.assert_as_before(panel_forecast(program, path), "panel")
        for steps in (RESUMED_STEPS - 1, RESUMED_STEPS):
            succeed(program, "train", "--data", panel_file(), "--out", path, "--steps", steps, "--resume")
        self.assert_as_before(panel_forecast(program, path), "panel resumed")

    def test_a_streams_saved_state_and_packed_file(self) -> None:
        library = new_folder() / "libstream.so"
        succeed(
            FHC,
            "build",
            MAMBA.source,
            "--config",
            file_of("c.toml", MAMBA.config),
            *STREAM_OPTIONS,
            "-o",
            library,
        )
        stream = Caller(library, FIXTURES / "stream.fhw")
        stream.restore((FIXTURES / "stream.state").read_bytes())
        self.assert_as_before([step_of(stream, load) for load in (7, 8)], "stream")

    def test_it_is_held_to_what_it_records(self) -> None:
        weights = ("--weights", FIXTURES / "tft.safetensors", "--set", "hidden_size=4", "--set", "n_head=2")
        self.assert_as_before(TFT.results(TFT.build(*weights, "--set", "training=false")), "tft")
        result = TFT.try_build(*weights, "--set", 'data.categories.day=["rest", "work"]', emit="mlir")[0]
        self.assert_refused(result, "day = [work, rest]", "day = [rest, work]")

    def test_an_int8_file_and_adapters_on_it(self) -> None:
        shape, base = file_of("shape.toml", LLAMA_SHAPE), FIXTURES / "int8.safetensors"
        self.assert_as_before(LLAMA.results(LLAMA.build("--weights", base, "--config", shape)), "int8")
        without_settings = LLAMA.build("--weights", FIXTURES / "adapters.safetensors", "--config", shape)
        self.assert_as_before(LLAMA.results(without_settings), "adapters")
        tuner = LLAMA.build("--weights", base, "--config", file_of("lora.toml", LLAMA_SHAPE + ADAPTERS))
        self.check_run(LLAMA, tuner, "adapters")

    def test_a_saved_state_and_packed_files(self) -> None:
        folder = new_folder()
        build = (FHC, "build", SUBJECT, *LIBRARY_OPTIONS, "-o", folder / "libold.so")
        shutil.copy(FIXTURES / "trained.fhw", folder / "old.fhw")
        self.assert_refused(run(*build), "old.fhw, which may hold trained weights", "--overwrite")
        shutil.copy(FIXTURES / "seeded.fhw", folder / "old.fhw")
        succeed(*build)

        self.assert_as_before(Caller(folder / "libold.so", FIXTURES / "trained.fhw").predict(), "library")
        model = Caller(folder / "libold.so", folder / "old.fhw")
        self.assert_as_before(model.predict(), "seeded")
        model.restore((FIXTURES / "saved.state").read_bytes())
        self.assert_as_before(model.predict(), "library")
        self.assertEqual(model.add(1), 4)
        model.train()
        self.assert_as_before(model.predict(), "library resumed")
