"""A library holds one whole model, and its functions destroy no file. library_test.py runs these."""

import re
import shutil
from functools import cache
from pathlib import Path

import tensors
from checkpoints import random_values
from harness import FHC, new_folder, run, succeed
from libraries import SETTINGS, SUBJECT, Caller, Status, library, packed, predicted_by, program
from library_cases import Case
from tensors import Tensor

READERS = {"weights_load_file"}
WRITERS = {"save_weights", "save_checkpoint"}


@cache
def base(seed: str) -> Path:
    shapes = {"first.weight": (40, 8), "first.bias": (40,), "second.weight": (8, 40)}
    path = new_folder() / "base.safetensors"
    tensors.save(path, {k: Tensor.of("F32", v, random_values(seed, k, v)) for k, v in shapes.items()})
    succeed(program("two"), "pack", "--weights", path, "-o", path.with_suffix(".fhw"))
    return path


def learner() -> Caller:
    model = Caller(library("two", "shared", "--weights", str(base("base"))))
    model.train()
    return model


def save(model: Caller, function: str, path: Path) -> None:
    model.call(function, model.context, bytes(path))


class WholeModels(Case):
    def test_a_swap_takes_the_trained_parameters_too(self) -> None:
        model = learner()
        model.add(2)
        model.load(base("other").with_suffix(".fhw"))
        self.assertTrue(model.predict() == predicted_by(program("two"), "--weights", base("other")))
        self.assertEqual(model.add(1), 3)

    def test_a_checkpoint_finds_its_frozen_matrices_in_its_base(self) -> None:
        model, path = learner(), new_folder() / "trained.safetensors"
        save(model, "save_checkpoint", path)
        self.assertEqual(set(tensors.load(path)), {"first.bias", "second.weight"})
        self.assertTrue(predicted_by(program("two"), "--weights", path) == model.predict())
        result = run(FHC, "build", SUBJECT, "--weights", path, "--set", "step=2", "-o", path.with_name("out"))
        self.assert_refused(result, "step = 0.1", "step = 2")

    def test_no_checkpoint_is_saved_without_its_frozen_matrices(self) -> None:
        model, path = Caller(library("two", "shared")), new_folder() / "trained.safetensors"
        with self.refused(Status.UNSUPPORTED, "would lack the frozen matrices"):
            save(model, "save_checkpoint", path)
        self.assertFalse(path.exists())

    def test_nothing_that_was_trained_is_joined_to_other_frozen_parameters(self) -> None:
        model = learner()
        state = model.saved_state()
        model.load(base("other").with_suffix(".fhw"))
        with self.refused(Status.BAD_DATA, "other frozen parameters"):
            model.restore(state)
        with self.refused(Status.BAD_DATA, "other frozen matrices"):
            save(model, "save_checkpoint", new_folder() / "trained.safetensors")

    def test_what_was_trained_is_refused_under_other_settings(self) -> None:
        model, path = learner(), new_folder() / "trained.fhw"
        save(model, "save_weights", path)
        other = Caller(library("two", "shared", "--weights", str(base("base")), "--set", "step=2"))
        with self.refused(
            Status.BAD_DATA, "trained with the default step = 0.1, but this library has step = 2"
        ):
            other.load(path)
        with self.refused(Status.BAD_DATA, "other settings"):
            other.restore(model.saved_state())


class SavedFiles(Case):
    def test_every_function_that_takes_a_path_is_listed(self) -> None:
        header = library("two", "shared").with_name("two.h").read_text()
        self.assertEqual(set(re.findall(r"two_(\w+)\([^)]*const char\*", header)), READERS | WRITERS)

    def test_no_function_replaces_what_the_weights_came_from(self) -> None:
        model, moved = learner(), new_folder() / "base.safetensors"
        (link := new_folder() / "link").symlink_to(base("base"))
        before = base("base").read_bytes()
        for function in WRITERS:
            for path in (base("base"), link):
                with self.refused(Status.FILE_ERROR, "also an input"):
                    save(model, function, path)
        self.assertTrue(base("base").read_bytes() == before)

        base("base").rename(moved)
        self.addCleanup(moved.rename, base("base"))
        model.load(base("other").with_suffix(".fhw"))
        for function in WRITERS:
            for path in (moved, base("other")):
                with self.refused(Status.FILE_ERROR, "also an input"):
                    save(model, function, path)

    def test_each_replaces_only_weights_of_its_own_kind(self) -> None:
        model, folder = learner(), new_folder()
        for function in WRITERS:
            save(model, function, folder / function)
        model.load(folder / "save_weights")
        for function in WRITERS:
            save(model, function, folder / function)
            with self.refused(Status.FILE_ERROR, "holds trained weights"):
                save(model, function, folder / (WRITERS - {function}).pop())

    def test_a_rebuild_replaces_saved_weights_only_when_told(self) -> None:
        path = new_folder() / "libtwo.so"
        save(learner(), "save_weights", packed(path))
        kept = shutil.copy(packed(path), path.with_name("kept"))
        build = (FHC, "build", SUBJECT, *SETTINGS["two"], "--emit", "shared", "-o", path)
        self.assert_refused(run(*build), "two.fhw, which holds trained weights", "--overwrite")
        self.assertTrue(packed(path).read_bytes() == Path(kept).read_bytes())
        succeed(*build, "--overwrite")
        self.assertFalse(packed(path).read_bytes() == Path(kept).read_bytes())
