"""What a library and its build accept and refuse. library_test.py runs these."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import harness
import tensors
from checkpoints import random_values
from harness import FHC, new_folder, run, succeed
from libraries import ROWS, SETTINGS, SUBJECT, Caller, Refusal, Status, library, packed, predicted_by, program
from tensors import Tensor


def one() -> Caller:
    return Caller(library("one", "shared"), packed(library("one", "shared")))


def two() -> Caller:
    return Caller(library("two", "shared"))


class Case(harness.TestCase):
    @contextmanager
    def refused(self, status: Status, phrase: str) -> Iterator[None]:
        with self.assertRaises(Refusal) as caught:
            yield
        self.assertEqual(caught.exception.args[0], status, caught.exception.args[1])
        self.assertIn(phrase, caught.exception.args[1])


class WeightFiles(Case):
    def test_a_bad_file_is_refused_and_the_old_weights_stay(self) -> None:
        model, folder = one(), new_folder() / ("é" * 120)
        before, good = model.predict(), packed(library("one", "shared")).read_bytes()
        folder.mkdir()
        for contents, phrase in [
            (b"", "truncated: it has 0 of"),
            (good[:20], "truncated: it has 20 of"),
            (good[:-1], "truncated"),
            (good + b"\0", "goes on after the weights"),
            (b"GGUF" + good, "not a file of packed weights"),
            (good[:8] + b"\2" + good[9:], "format version 2"),
            (good[:16] + bytes(8) + good[24:], "signature differs"),
            (good[:24] + b"\xff" * 8 + good[32:], "header is inconsistent"),
        ]:
            (folder / "bad.fhw").write_bytes(contents)
            with self.subTest(phrase), self.refused(Status.BAD_DATA, phrase):
                model.load(folder / "bad.fhw")
        with self.refused(Status.FILE_ERROR, "absent.fhw: No such file"):
            model.load(folder / "absent.fhw")
        with self.refused(Status.FILE_ERROR, "Is a directory"):
            model.load(folder)
        with self.refused(Status.BAD_ARGUMENT, "not aligned to 64"):
            model.call("weights_load_memory", model.weights, ctypes.c_void_p(8), len(good))
        with self.refused(Status.BAD_ARGUMENT, "--embed-weights"):
            model.call("weights_load_embedded", model.weights)
        self.assertEqual(model.predict(), before)

    def test_weights_must_agree_with_the_settings_that_are_compiled_in(self) -> None:
        shapes = {"first.weight": (96, 8), "first.bias": (96,), "second.weight": (8, 96)}
        contents = {k: Tensor.of("F32", v, random_values("settings", k, v)) for k, v in shapes.items()}

        def packed_with(config: str) -> Path:
            folder = new_folder()
            tensors.save(folder / "model.safetensors", contents)
            (folder / "config.json").write_text(config)
            succeed(FHC, "build", SUBJECT, *SETTINGS["one"], "--weights", folder, "-o", folder / "packed")
            return folder / "packed.fhw"

        same = packed_with('{"step": 0.5, "comment": "not compiled in"}')
        model = Caller(library("one", "shared", "--weights", str(same.parent)), same)
        with self.refused(Status.BAD_DATA, "has the default step = 0.1, but this library has step = 0.5"):
            model.load(packed_with('{"comment": ""}'))
        other = packed_with('{"step": 2}')
        with self.refused(Status.BAD_DATA, "has step = 2, but this library has step = 0.5"):
            model.load(other)

    def test_closed_weights_refuse_calls_until_a_load(self) -> None:
        model = one()
        model.add(1)
        model.function("weights_close")(model.weights)
        with self.refused(Status.BAD_ARGUMENT, "no weights are loaded"):
            model.add(1)
        model.load(packed(library("one", "shared")))
        self.assertEqual(model.add(1), 2)

    def test_too_little_memory_is_refused(self) -> None:
        model, room = one(), ctypes.create_string_buffer(64)
        for field, phrase in [(3, "context's memory has 64 bytes"), (5, "arena has 64 bytes")]:
            options = (ctypes.c_uint64 * 7)()
            options[field], options[field + 1] = ctypes.addressof(room), len(room)
            with self.refused(Status.BAD_ARGUMENT, phrase):
                model.call("context_create", model.weights, options, ctypes.byref(ctypes.c_void_p()))


class States(Case):
    def test_it_is_saved_restored_and_reset(self) -> None:
        first, second = one(), one()
        first.add(3)
        second.restore(first.saved_state())
        first.call("state_reset", first.context)
        self.assertEqual((first.add(1), second.add(1)), (1, 4))

    def test_a_bad_state_or_input_changes_nothing(self) -> None:
        model = one()
        good = model.saved_state()
        model.add(5)
        for state, phrase in [
            (b"", "truncated"),
            (good[:63], "truncated: it has 63 of"),
            (two().saved_state(), "another model's"),
            (bytes(len(good)), "not a saved state"),
        ]:
            with self.subTest(phrase), self.refused(Status.BAD_DATA, phrase):
                model.restore(state)
        with self.refused(Status.REFUSED, "NaN or infinity"):
            model.add(float("inf"))
        with self.refused(Status.BAD_ARGUMENT, "was given 4"):
            model.call("state_save", model.context, ctypes.create_string_buffer(4), 4)
        self.assertEqual(model.add(1), 6)


class Training(Case):
    def test_saved_weights_serve_the_library_and_the_program(self) -> None:
        model, path = two(), new_folder() / "trained.fhw"
        fresh, losses = model.predict(), [model.train() for _ in range(20)]
        self.assertLess(losses[-1], losses[0] / 2)
        trained = model.predict()
        model.call("save_weights", model.context, bytes(path))
        self.assertTrue(predicted_by(program("two"), "--weights", path) == trained)

        other = two()
        self.assertTrue(other.predict() == fresh)
        other.load(path)
        self.assertTrue(other.predict() == trained)

    def test_two_outputs_in_one_buffer_are_refused(self) -> None:
        model, room = two(), (ctypes.c_float * 2)()
        before = model.saved_state()
        with self.refused(Status.BAD_ARGUMENT, "output 'gradient_norm' overlaps output 'loss'"):
            model.call("train", model.context, 64, ROWS.data, ROWS.data, room, ctypes.byref(room, 4), room)
        self.assertEqual(model.saved_state(), before)

    def test_a_failed_save_leaves_nothing(self) -> None:
        model, frozen, folder = two(), one(), new_folder()
        with self.refused(Status.FILE_ERROR, "No such file"):
            model.call("save_weights", model.context, bytes(folder / "absent/x.fhw"))
        with self.refused(Status.FILE_ERROR, "Is a directory"):
            model.call("save_weights", model.context, bytes(folder))
        with self.refused(Status.BAD_ARGUMENT, "trains no parameter"):
            frozen.call("save_weights", frozen.context, bytes(folder / "x.fhw"))
        self.assertEqual(list(folder.iterdir()), [])


class Building(Case):
    def test_a_refused_build_writes_and_replaces_nothing(self) -> None:
        folder = new_folder()
        (folder / "mine.h").write_text("int mine;\n")
        for options, phrase in [
            (("--emit", "static", "-o", folder / "mine"), "mine.h, which fhc did not write"),
            (("--emit", "static", "-o", folder / "libx.so"), "a static library ends in .a"),
            (("--emit", "static", "-o", f"{folder}/"), "names a folder"),
            (("--emit", "shared", "-o", folder / "3d"), "'3d' cannot be a library's prefix"),
            (("--emit", "shared", "-o", folder / "x", "--name", "class"), "'class' cannot be"),
            (("--emit", "shared", "-o", folder / "x", "--entry", "predcit"), "'predict'"),
            (("-o", folder / "x", "--embed-weights"), "need --emit static or shared"),
        ]:
            with self.subTest(phrase):
                self.assert_refused(run(FHC, "build", SUBJECT, *options), phrase)
        self.assertEqual([path.read_text() for path in folder.iterdir()], ["int mine;\n"])

    def test_files_follow_the_output_and_symbols_the_name(self) -> None:
        folder = new_folder() / "a b"
        folder.mkdir()
        options = ("--emit", "shared", "--name", "Other", "--entry", "add", "--target", "x86-64-v4")
        succeed(FHC, "build", SUBJECT, *options, "-o", folder / "my-model")
        names = {"libmy-model.so", "my-model.h", "my-model.hpp", "my-model.fhw"}
        self.assertEqual({path.name for path in folder.iterdir()}, names)
        self.assertTrue(hasattr(ctypes.CDLL(str(folder / "libmy-model.so")), "Other_add"))
        self.assertIn("#define OTHER_ADD_X_COUNT 8\n", (folder / "my-model.h").read_text())
