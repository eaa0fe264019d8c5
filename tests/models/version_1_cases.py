"""Files of version 1 open whole, and give what they gave. version_1_record.py wrote them."""

import shutil
from array import array
from collections.abc import Sequence
from pathlib import Path

import harness
import tensors
from harness import FHC, ROOT, new_folder, relative_error, run, succeed
from libraries import SUBJECT, Caller
from trainees import ADAPTERS, LLAMA, TFT, Trainee, data_of, file_of, trainer

FIXTURES = ROOT / "tests/models/version_1"
TARGET = ("--target", "x86-64")
LIBRARY_OPTIONS = (*TARGET, "--emit", "shared", "--set", "width=40", "--set", "training=true")
RESUMED_STEPS = 15
# Version 1 did not record these.
LLAMA_SHAPE = LLAMA.config.partition("\n")[2].partition("train =")[0]


class Version1(harness.TestCase):
    def assert_as_before(self, actual: Sequence[float] | bytes, name: str) -> None:
        values = array("f", actual)
        wanted = tensors.load(FIXTURES / "results.safetensors")[name].values()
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
