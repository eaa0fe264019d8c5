#!/usr/bin/env python3
"""Checks and times the programs in this folder, which `./dev gpu-pack` made, on this machine's GPU.

  smoke      compares a small case of each family of kernels with the CPU, and repeats a quantized prefill
  parity     compares every element of each case's outputs with the CPU's, and batched texts with single ones
  sanitize   runs the cases of smoke and parity under each tool of compute-sanitizer
  timings    checks each workload's program against the CPU, and times it
  pytorch    times PyTorch on the workloads that have a baseline

The exit status is 1 if a check failed. A part that cannot run here says that it is skipped.
"""

import argparse
import gzip
import importlib.util
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensors
from tensors import Tensors

HERE = Path(__file__).resolve().parent
TOOLS = ["memcheck", "racecheck", "initcheck", "synccheck"]
LONGEST_TEXT = 22
Entry = dict[str, Any]


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


def run(*command: object, is_silent: bool = False) -> str:
    """A command that `is_silent` has failed if it prints anything, as `caller` does for a refused call."""
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if result.returncode != 0 or (is_silent and result.stdout):
        raise Failed(f"{words[0]} ended with {result.returncode}:\n{result.stdout}{result.stderr}".rstrip())
    return result.stdout


def compare(actual: Tensors, expected: Tensors, tolerance: float) -> str:
    """Each element must lie within `tolerance` times the largest magnitude in its tensor."""
    if not expected or actual.keys() != expected.keys():
        raise Failed(f"the outputs are {sorted(actual)}, not {sorted(expected)}")
    worst, count = 0.0, 0
    for name, wanted in expected.items():
        found = actual[name]
        if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
            raise Failed(
                f"{name} is {found.dtype}{list(found.shape)}, not {wanted.dtype}{list(wanted.shape)}"
            )
        count += math.prod(wanted.shape)
        if wanted.dtype not in ("F32", "F64"):
            if found != wanted:
                raise Failed(f"{name} differs")
            continue
        largest = max(map(abs, wanted.values()), default=0.0)
        for index, (a, b) in enumerate(zip(found.values(), wanted.values(), strict=True)):
            if not (math.isfinite(b) and abs(a - b) <= tolerance * largest):
                raise Failed(f"{name}[{index}] is {a:.7g}, and the CPU has {b:.7g} (at most {largest:.3g})")
            worst = max(worst, abs(a - b) / (largest or 1))
    return f"{count} elements within {worst:.1e} of the CPU's (limit {tolerance:.1e})"


def call(model: Path, inputs: Path, entries: Sequence[str], wrapper: Sequence[object] = ()) -> Tensors:
    with tempfile.TemporaryDirectory() as scratch:
        outputs = Path(scratch) / "outputs.safetensors"
        threads = min(len(os.sched_getaffinity(0)), 32)
        run(*wrapper, HERE / "caller", model, "-", inputs, outputs, threads, *entries, is_silent=True)
        return tensors.load(outputs)


def batched(home: Path, case: Entry, wrapper: Sequence[object]) -> str:
    """Texts that share the model's slots must get the logits that each gets alone."""
    output = run(*wrapper, home / "batcher", home / "model.so", "-", case["texts"], LONGEST_TEXT, 1)
    rounds = [json.loads(line) for line in output.splitlines()]
    worst, at_once = (max(one[key] for one in rounds) for key in ("worst_error", "most_at_once"))
    if worst > case["tolerance"]:
        raise Failed(f"the logits of a text in a batch are off by {worst:.1e} from those of the text alone")
    return f"{at_once} texts at once within {worst:.1e} of each alone"


def parity(home: Path, case: Entry, wrapper: Sequence[object] = ()) -> str:
    if "entries" in case:
        actual = call(home / "model.so", home / "inputs.safetensors", case["entries"], wrapper)
        agreement = compare(actual, tensors.load(home / "expected.safetensors"), case["tolerance"])
        return f"{agreement}; {batched(home, case, wrapper)}" if case["texts"] else agreement
    options = ["--weights", home / "weights.gguf", "--prompt", case["prompt"], "--max-tokens", 48]
    text = run(*wrapper, home / "program", "generate", *options)
    if not text.startswith(case["text"]):
        raise Failed(f"the text is {text!r}")
    return "the known text"


def smoke(home: Path, case: Entry) -> str:
    """A case with repeats makes its calls so many times in one process, and all rounds must be equal."""
    count, repeats = len(case["entries"]), case["repeats"]

    def in_round(name: str, number: int) -> str:
        index, own = name.split("/", 1)
        return f"{number * count + int(index)}/{own}"

    inputs, expected = tensors.load(home / "inputs.safetensors"), tensors.load(home / "expected.safetensors")
    repeated = home / "repeated.safetensors"
    tensors.save(repeated, {in_round(name, i): x for i in range(repeats) for name, x in inputs.items()})
    actual = call(home / "model.so", repeated, case["entries"] * repeats)
    first = {name: x for name, x in actual.items() if int(name.split("/")[0]) < count}
    if others := [
        i for i in range(repeats) if any(actual[in_round(name, i)] != x for name, x in first.items())
    ]:
        raise Failed(f"{len(others)} of {repeats} rounds differ from round 0, first round {others[0]}")
    agreement = compare(first, expected, case["tolerance"])
    return f"{agreement}; the same bits {repeats} times" if repeats > 1 else agreement


def sanitize(home: Path, case: Entry) -> str:
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if sanitizer is None:
        raise Skipped("compute-sanitizer is not installed")
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch) / "log"
        for tool in TOOLS:
            try:
                parity(home, case, [sanitizer, "--tool", tool, "--error-exitcode", 1, "--log-file", log])
            except Failed as error:
                report = log.read_text(errors="replace")[:4000] if log.exists() else ""
                if "Device not supported" in report:
                    raise Skipped("compute-sanitizer does not support this device") from error
                raise Failed(f"{tool}: {error}\n{report}") from error
    return f"clean under {', '.join(TOOLS)}"


def timings(home: Path, workload: Entry) -> str:
    entry, inputs = workload["entry"], home / "inputs.safetensors"
    with tempfile.TemporaryDirectory() as scratch:
        outputs, numbered = Path(scratch) / "outputs.safetensors", Path(scratch) / "numbered.safetensors"
        run(home / "program", "run", entry, "--inputs", inputs, "--outputs", outputs)
        tensors.save(numbered, {f"0/{name}": x for name, x in tensors.load(inputs).items()})
        expected = {
            name.removeprefix("0/"): x for name, x in call(home / "cpu.so", numbered, [entry]).items()
        }
        agreement = compare(tensors.load(outputs), expected, workload["tolerance"])
    report = json.loads(run(home / "program", "bench", "--json", *workload["bench"]))
    rates = [
        f"{phase} {report[key]:.0f} tokens/s"
        for phase in ("prefill", "decode")
        if (key := f"{phase}_tokens_per_s") in report
    ]
    figures = ", ".join(rates) or f"{report['entries'][entry]['median_us'] / 1e3:.3f} ms a step"
    return f"{figures}; {agreement}"


def pytorch(home: Path, workload: Entry) -> str:
    if not workload["peer"] or not (home / workload["peer"][0]).exists():
        raise Skipped("the pack has no baseline for it")
    if importlib.util.find_spec("torch") is None:
        raise Skipped(f"{sys.executable} cannot import torch")
    script, *arguments = workload["peer"]
    try:
        return "\n" + run(sys.executable, home / script, *arguments).rstrip()
    except Failed as error:
        if "ModuleNotFoundError" in str(error):
            raise Skipped(str(error).splitlines()[-1]) from error
        raise


def unpack(source: Path, target: Path) -> Path:
    for file in source.iterdir():
        if file.suffix == ".gz":
            (target / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
            (target / file.stem).chmod(0o755)
        else:
            shutil.copy(file, target)
    return target


CHECKS: dict[str, list[Callable[[Path, Entry], str]]] = {
    "smoke": [smoke, sanitize],
    "parity": [parity, sanitize],
    "timings": [timings, pytorch],
}
PARTS = [check.__name__ for check in (smoke, parity, sanitize, timings, pytorch)]


def main() -> None:
    manifest = json.loads((HERE / "manifest.json").read_text())
    listing = "\n".join(f"{folder}: {' '.join(names)}" for folder, names in manifest.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "part", nargs="?", choices=PARTS, help="default: all, with each workload beside PyTorch"
    )
    parser.add_argument("names", nargs="*", help="default: all of the part's cases or workloads")
    parser.add_argument("--repeats", type=int, metavar="N", help="of the prefills in smoke; default: 200")
    options = parser.parse_args()
    if options.repeats is not None and options.repeats < 2:
        parser.error("--repeats must be at least 2")
    for case in manifest["smoke"].values():
        if options.repeats and case["repeats"] > 1:
            case["repeats"] = options.repeats
    steps = [
        (check, folder, name)
        for folder, checks in CHECKS.items()
        for name in manifest[folder]
        for check in checks
        if options.part in (None, check.__name__)
    ]
    known = [name for _, _, name in steps]
    for name in options.names:
        if name not in known:
            parser.error(f"{options.part} has no '{name}'; it has {', '.join(known)}")

    failed = False
    for check, folder, name in steps:
        if options.names and name not in options.names:
            continue
        start = time.monotonic()
        try:
            with tempfile.TemporaryDirectory() as home:
                outcome = f"ok: {check(unpack(HERE / folder / name, Path(home)), manifest[folder][name])}"
        except Skipped as reason:
            outcome = f"SKIPPED: {reason}"
        except (Failed, OSError) as error:
            outcome, failed = f"FAILED: {error}", True
        print(f"{check.__name__} {name} ({time.monotonic() - start:.0f} s) {outcome}", flush=True)
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
