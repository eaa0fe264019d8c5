"""Runs fhc and the programs that it generates. `$FHC` names the compiler."""

import math
import os
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path

import tensors
from tensors import Tensor, Tensors, integers, stack

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("FHC_CACHE") or Path.home() / ".cache/fhc")
FHC = Path(os.environ.get("FHC") or ROOT / "build/bin/fhc")
MODEL = ROOT / "models/llama.cpp"
EXPECTED = ROOT / "tests/models/expected.safetensors"
STAND_IN_DRIVER = FHC.parents[1] / "tests/ptxsim"
TOLERANCE = 1e-4
# Only a build with FHC_SANITIZE has these wrappers of the compilers.
IS_SANITIZED = (FHC.parents[1] / "compilers").is_dir()

Result = subprocess.CompletedProcess[str]
Call = tuple[str, Tensors]


class Failure(Exception):
    """A command failed, or a check did."""


def skip_if_sanitized(reason: str) -> None:
    if IS_SANITIZED:
        raise unittest.SkipTest(f"under the sanitizers, {reason}")


def run(*command: object, stdin: str = "") -> Result:
    words = [str(word) for word in command]
    if "--emit=shared" in words or ("--emit", "shared") in pairwise(words):
        skip_if_sanitized("a shared library lacks their runtime")
    return subprocess.run(words, input=stdin, capture_output=True, encoding="utf-8", check=False)


def checked(result: Result) -> Result:
    if result.returncode != 0:
        raise Failure(f"{shlex.join(result.args)} ended with {result.returncode}:\n{result.stderr}")
    return result


def succeed(*command: object, stdin: str = "") -> Result:
    return checked(run(*command, stdin=stdin))


def with_peak_memory(*command: object) -> tuple[str, int]:
    """The output, and the peak in bytes. GNU time measures it, as a direct child would inherit our peak."""
    result = succeed("time", "--format=%M", *command)
    skip_if_sanitized("freed memory is held back, so a peak means nothing")
    return result.stdout, int(result.stderr.split()[-1]) * 1024


def sets(*settings: str) -> list[str]:
    return [word for setting in settings for word in ("--set", setting)]


def assignments(settings: Mapping[str, object]) -> list[str]:
    return sets(*(f"{key}={value}" for key, value in settings.items()))


@cache
def under_thread_sanitizer() -> tuple[str, ...]:
    """Gives the words before an instrumented command, which cannot live with very random addresses."""
    fixed = ("setarch", "-R") if run("setarch", "-R", "true").returncode == 0 else ()
    return ("env", "TSAN_OPTIONS=halt_on_error=1", *fixed)


def symbols_in(program: object) -> str:
    skip_if_sanitized("the linker keeps code that is unused")
    return succeed("nm", "--demangle", program).stdout


@cache
def scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="fhc-test-")


def new_folder() -> Path:
    """The folder lasts as long as this process, so that tests can share a build."""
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


def dot_products(binary: Path) -> int:
    """Counts the x86 instructions in the binary that multiply and add integers."""
    return len(re.findall("pdpbusd|pmaddubsw|pmaddwd", succeed("objdump", "-d", binary).stdout))


def saved(contents: Tensors, name: str = "tensors") -> Path:
    path = new_folder() / f"{name}.safetensors"
    tensors.save(path, contents)
    return path


def token_file(tokens: Sequence[int]) -> Path:
    return saved({"tokens": integers(tokens)}, "tokens")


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


class Library:
    """A model for many calls on one state; see caller.cpp."""

    def __init__(self, model: Path, *options: object) -> None:
        assembly = new_folder() / "model.s"
        self.path = assembly.with_suffix(".so")
        self.warnings = succeed(FHC, "build", model, "--emit", "asm", "-o", assembly, *options).stderr
        succeed(os.environ["FHC_ASSEMBLER"], "-shared", assembly, "-o", self.path, "-lm")

    def try_calls(self, weights: Path, calls: Sequence[Call], threads: int = 1) -> tuple[list[Tensors], str]:
        """The outputs of each call, and the messages of those that were refused."""
        source, target = new_folder() / "inputs.safetensors", new_folder() / "outputs.safetensors"
        numbered = {f"{i}/{name}": x for i, (_, inputs) in enumerate(calls) for name, x in inputs.items()}
        tensors.save(source, numbered)
        entries = [entry for entry, _ in calls]
        result = succeed(os.environ["FHC_CALLER"], self.path, weights, source, target, threads, *entries)
        outputs: list[Tensors] = [{} for _ in calls]
        for key, tensor in tensors.load(target).items():
            number, name = key.split("/")
            outputs[int(number)][name] = tensor
        return outputs, result.stdout

    def calls(self, weights: Path, calls: Sequence[Call], threads: int = 1) -> list[Tensors]:
        outputs, refusals = self.try_calls(weights, calls, threads)
        if refusals:
            raise Failure(refusals)
        return outputs


class Stepper:
    """Calls Llama's `next` many times on one state."""

    def __init__(self, weights: Path, *options: object) -> None:
        self.weights = weights
        self.library = Library(MODEL, "--weights", weights, *options)

    def feed(self, tokens: Sequence[int], chunks: Sequence[int], threads: int = 1) -> Tensor:
        """A row of logits for the last token of each chunk."""
        calls = [
            ("next", {"tokens": integers(tokens[past:end]), "past": Tensor.of("I32", [], [past])})
            for past, end in pairwise(accumulate(chunks, initial=0))
        ]
        return stack([outputs["logits"] for outputs in self.library.calls(self.weights, calls, threads)])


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
