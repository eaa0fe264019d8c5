"""Builds libraries of embedding/subject.cpp, links programs with them, and calls the shared ones."""

import ctypes
from array import array
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from pathlib import Path

import tensors
from harness import FHC, ROOT, new_folder, succeed
from tensors import Tensor

SOURCES = ROOT / "tests/models/embedding"
SUBJECT = SOURCES / "subject.cpp"
STRICT = ("-Wall", "-Wextra", "-pedantic", "-Werror")
# The library `two` trains its last layer.
SETTINGS = {"one": ("--target", "x86-64-v1"), "two": ("--set", "width=40", "--set", "training=true")}
# These are the values that fill_rows in embedding/check.h gives.
ROWS = Tensor.of("F32", (64, 8), [(i * 37 % 64 - 32) / 16 for i in range(512)])


class Status(IntEnum):
    OK, REFUSED, BAD_ARGUMENT, UNSUPPORTED, NO_RESOURCES, DEVICE_FAILED, BAD_DATA, FILE_ERROR = range(8)


class Refusal(Exception):
    """Its arguments are the status and the message."""


@cache
def library(name: str, kind: str, *options: str) -> Path:
    """The library `two` has its weights embedded."""
    path = new_folder() / f"lib{name}.{'a' if kind == 'static' else 'so'}"
    embedding = ["--embed-weights"] if name == "two" else []
    succeed(FHC, "build", SUBJECT, "--emit", kind, "-o", path, *SETTINGS[name], *embedding, *options)
    return path


def packed(path: Path) -> Path:
    return path.with_name(path.stem.removeprefix("lib") + ".fhw")


@cache
def program(name: str) -> Path:
    path = new_folder() / name
    succeed(FHC, "build", SUBJECT, "-o", path, *SETTINGS[name])
    return path


def predicted_by(executable: Path, *options: object) -> bytes:
    inputs = new_folder() / "inputs.safetensors"
    outputs = inputs.with_name("outputs.safetensors")
    tensors.save(inputs, {"x": ROWS})
    succeed(executable, "run", "predict", "--inputs", inputs, "--outputs", outputs, *options)
    return tensors.load(outputs)["y"].data


def link(compiler: Sequence[str], source: str, paths: Sequence[Path], *last: str) -> Path:
    output = new_folder() / "program"
    folders = [option for path in paths for option in (f"-I{path.parent}", f"-Wl,-rpath,{path.parent}")]
    succeed(*compiler, *STRICT, *folders, SOURCES / source, "-x", "none", *paths, *last, "-o", output)
    return output


class Caller:
    """Weights and a context of a shared library."""

    def __init__(self, path: Path, weights: Path | None = None) -> None:
        self.library, self.prefix = ctypes.CDLL(str(path)), path.stem.removeprefix("lib")
        self.weights, self.context = (ctypes.c_uint64 * 32)(), ctypes.c_void_p()
        if weights:
            self.load(weights)
        else:
            self.call("weights_load_embedded", self.weights)
        self.call("context_create", self.weights, None, ctypes.byref(self.context))

    def function(self, name: str) -> "ctypes._NamedFuncPointer":
        return self.library[f"{self.prefix}_{name}"]

    def call(self, name: str, *arguments: object) -> None:
        message = ctypes.create_string_buffer(256)
        words = [ctypes.c_int64(word) if isinstance(word, int) else word for word in arguments]
        if status := self.function(name)(*words, message):
            raise Refusal(Status(status), message.value.decode())

    def load(self, path: Path) -> None:
        self.call("weights_load_file", self.weights, bytes(path))

    def predict(self) -> bytes:
        y = ctypes.create_string_buffer(len(ROWS.data))
        self.call("predict", self.context, 64, ROWS.data, y)
        return y.raw

    def add(self, value: float) -> float:
        total = (ctypes.c_float * 8)()
        self.call("add", self.context, array("f", [value] * 8).tobytes(), total)
        return float(total[7])

    def train(self) -> float:
        """One step toward the identity; gives the loss before it."""
        outputs = [ctypes.c_float() for _ in ("loss", "rate", "gradient_norm")]
        self.call("train", self.context, 64, ROWS.data, ROWS.data, *map(ctypes.byref, outputs))
        return outputs[0].value

    def saved_state(self) -> bytes:
        """The saved state, padded with zeros to 4096 bytes."""
        room = ctypes.create_string_buffer(4096)
        self.call("state_save", self.context, room, len(room))
        return room.raw

    def restore(self, state: bytes) -> None:
        self.call("state_restore", self.context, state, len(state))
