"""Runs fhc and the programs that it generates. `$FHC` names the compiler."""

import math
import os
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import tensors
from tensors import Tensor

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("FHC_CACHE") or Path.home() / ".cache/fhc")
FHC = Path(os.environ.get("FHC") or ROOT / "build/bin/fhc")
MODEL = ROOT / "models/llama.cpp"
EXPECTED = ROOT / "tests/models/expected.safetensors"
TOLERANCE = 1e-4

Result = subprocess.CompletedProcess[str]


class Failure(Exception):
    """A command failed, or a check did."""


def run(*command: object, stdin: str = "") -> Result:
    words = [str(word) for word in command]
    return subprocess.run(words, input=stdin, capture_output=True, encoding="utf-8", check=False)


def checked(result: Result) -> Result:
    if result.returncode != 0:
        raise Failure(f"{shlex.join(result.args)} ended with {result.returncode}:\n{result.stderr}")
    return result


def succeed(*command: object, stdin: str = "") -> Result:
    return checked(run(*command, stdin=stdin))


def with_peak_memory(*command: object) -> tuple[str, int]:
    """The output, and the peak in bytes. GNU time stands between, as a child inherits our peak."""
    result = succeed("time", "--format=%M", *command)
    return result.stdout, int(result.stderr.split()[-1]) * 1024


@cache
def scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="fhc-test-")


def new_folder() -> Path:
    """It lasts as long as this process, so that tests can share a build."""
    return Path(tempfile.mkdtemp(dir=scratch().name))


@cache
def expected(name: str) -> Tensor:
    """What transformers gave; tests/peers/llama_record.py records it."""
    return tensors.load(EXPECTED)[name]


def relative_error(actual: Sequence[float], reference: Sequence[float]) -> float:
    return math.dist(actual, reference) / math.hypot(*reference)


def memory_target(weight_bytes: int, state_bytes: int) -> float:
    return 1.1 * (weight_bytes + state_bytes) + 100e6


def cpu_info(key: str) -> str:
    found = re.search(rf"^{key}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


def token_file(tokens: Sequence[int]) -> Path:
    path = new_folder() / "tokens.safetensors"
    tensors.save(path, {"tokens": Tensor.of("I32", [len(tokens)], tokens)})
    return path


@dataclass(frozen=True)
class Program:
    path: Path
    emulator: tuple[str, ...] = ()

    def try_call(self, entry: str, tokens: Sequence[int], *options: object) -> tuple[Result, Path]:
        inputs = token_file(tokens)
        outputs = inputs.with_name("logits.safetensors")
        return run(
            *self.emulator, self.path, "run", entry, "--inputs", inputs, "--outputs", outputs, *options
        ), outputs

    def call(self, entry: str, tokens: Sequence[int], *options: object) -> Tensor:
        result, outputs = self.try_call(entry, tokens, *options)
        checked(result)
        return tensors.load(outputs)["logits"]


def build(weights: Path, output: Path, *options: object) -> Program:
    succeed(FHC, "build", MODEL, "--weights", weights, "-o", output, *options)
    return Program(output)


def emit(form: str, weights: Path, *options: object) -> Path:
    return build(weights, new_folder() / f"model.{form}", "--emit", form, *options).path


class Stepper:
    """Calls `next` many times on one state, which a generated program does only to sample from it."""

    def __init__(self, weights: Path, *options: object) -> None:
        self.weights = weights
        assembly = emit("asm", weights, *options)
        self.library = assembly.with_suffix(".so")
        succeed(
            os.environ["FHC_ASSEMBLER"], "-shared", "-x", "assembler", assembly, "-o", self.library, "-lm"
        )

    def feed(self, tokens: Sequence[int], chunks: Sequence[int], threads: int = 1) -> Tensor:
        """A row of logits for the last token of each chunk."""
        inputs = token_file(tokens)
        outputs = inputs.with_name("logits.safetensors")
        succeed(os.environ["FHC_STEPPER"], self.library, self.weights, inputs, outputs, threads, *chunks)
        return tensors.load(outputs)["logits"]


class TestCase(unittest.TestCase):
    def assert_close(self, actual: Tensor, reference: Tensor) -> None:
        error = relative_error(actual.values(), reference.values())
        print(f"{self.id().split('.', 1)[1]}: relative error {error:.1e}")
        self.assertLess(error, TOLERANCE)

    def assert_refused(self, result: Result, *phrases: str, status: int = 1) -> None:
        self.assertEqual((result.returncode, result.stdout), (status, ""), result.stderr)
        for phrase in phrases:
            self.assertIn(phrase, result.stderr)


def present_or_skip(path: Path) -> Path:
    if not path.exists():
        raise unittest.SkipTest(f"{path} is absent")
    return path


def main() -> None:
    """Like the Catch2 programs, ends with 77 if a case skipped and none failed."""
    result = unittest.main(exit=False).result
    for reason in sorted({reason for _, reason in result.skipped}):
        print(f"SKIPPED: {reason}")
    if not result.wasSuccessful():
        sys.exit(1)
    sys.exit(77 if result.skipped else 0)
