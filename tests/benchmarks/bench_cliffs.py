"""Looks for cliffs beside the headline rows: in a group, the time for a unit of work should vary little."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench_report import Report, note

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from harness import FHC, ROOT, new_folder, succeed

# The vocabulary is small, so that the layers take most of the time. Each layer is 8 MB in Q4_0, so together
# they exceed the CPU's caches.
DECODER = "llama.cpp qwen2.5-0.5b vocab_size=4096 num_hidden_layers=8"


@dataclass
class Case:
    name: str
    program: Path
    options: str
    key: str  # a phase or an entry
    units: float
    tokens: int = 1

    def milliseconds(self, threads: int) -> float:
        options = self.options if "--threads" in self.options else f"{self.options} --threads {threads}"
        found = json.loads(succeed(self.program, "bench", *options.split(), "--json").stdout)
        if rate := found.get(f"{self.key}_tokens_per_s"):
            return float(1e3 * self.tokens / rate)
        return float(found["entries"][self.key]["median_us"] / 1e3)


def build(description: str) -> Path:
    """Builds and packs a program. The description names a model's file, its preset and further settings."""
    model, preset, *settings = description.split()
    program = new_folder() / "model"
    config = ROOT / "models" / f"{preset}.toml"
    succeed(
        FHC,
        "build",
        ROOT / "models" / model,
        "--config",
        config,
        *(f"--set={one}" for one in settings),
        "-o",
        program,
    )
    succeed(program, "pack")
    return program


def prefill(name: str, program: Path, tokens: int, units: float, options: str = "") -> Case:
    return Case(
        name,
        program,
        f"--prompt-tokens {tokens} --new-tokens 0 --repeat 3 {options}",
        "prefill",
        units,
        tokens,
    )


def decode(name: str, program: Path, units: float, options: str = "") -> Case:
    return Case(name, program, f"--prompt-tokens 0 --new-tokens 32 --repeat 3 {options}", "decode", units)


def compare(cases: list[Case], unit: str, options: argparse.Namespace, report: Report) -> None:
    note(f"cliffs: timing {cases[0].name} and its neighbours")
    rounds = [[case.milliseconds(options.threads) for case in cases] for _ in range(options.rounds)]
    for number, case in enumerate(cases):
        each = median(times[number] for times in rounds)
        ratio = median(times[number] / times[0] for times in rounds) * cases[0].units / case.units
        report.rows["cliffs"][case.name] = [
            f"{each:.3g} ms",
            f"{each / case.units:.3g} ms {unit}",
            f"{ratio:.2f}",
        ]


def few_tokens(options: argparse.Namespace, report: Report) -> None:
    for kind, setting in {"Q4_0": "quantize=q4_0", "F16": ""}.items():
        program = build(f"{DECODER} {setting}")
        cases = [
            prefill(f"{kind}, a prompt of {count}", program, count, count)
            for count in (1, 2, 3, 4, 5, 8, 16, 64)
        ]
        compare(cases, "a token", options, report)


def odd_widths(options: argparse.Namespace, report: Report) -> None:
    cases = []
    for width, head, inner in ((896, 64, 4864), (895, 62, 4861)):
        program = build(f"{DECODER} hidden_size={width} head_dim={head} intermediate_size={inner}")
        weights = 8 * width * (32 * head + 3 * inner) / 1e8
        name = f"widths {width}, {head} and {inner}"
        cases.append(
            (
                prefill(f"a prompt of 128, {name}", program, 128, weights),
                decode(f"decode, {name}", program, weights),
            )
        )
    for group in zip(*cases, strict=True):
        compare(list(group), "for 10^8 weights", options, report)


def depths(options: argparse.Namespace, report: Report) -> None:
    # With few layers and a narrow MLP, attention takes nearly all the time, and the cache fills quickly.
    program = build(
        f"{DECODER} num_hidden_layers=3 intermediate_size=128 quantize=q4_0 kv_cache=int8 context=8448"
    )
    cases = [
        decode(f"decode at depth {depth}", program, depth / 1024, f"--depth {depth}")
        for depth in (2048, 8192)
    ]
    compare(cases, "for 1,024 keys", options, report)


def batches(options: argparse.Namespace, report: Report) -> None:
    cases = []
    for batch in (32, 1, 512):
        program = build(f"mamba2.cpp mamba2-hft train.batch={batch}")
        cases.append(
            Case(
                f"mamba2-train, batch {batch}",
                program,
                f"--entry train --repeat {3 + 128 // batch}",
                "train",
                batch,
            )
        )
    compare(cases, "a sample", options, report)
    one = Case("mamba2-train, one thread", cases[0].program, f"{cases[0].options} --threads 1", "train", 1)
    several = Case(
        f"mamba2-train, {options.threads} threads",
        one.program,
        cases[0].options,
        "train",
        1 / options.threads,
    )
    compare([several, one], "of a thread", options, report)


def layers(options: argparse.Namespace, report: Report) -> None:
    cases = []
    for count in (24, 240):
        started = time.monotonic()
        program = build(f"llama.cpp llama-tiny training=false num_hidden_layers={count}")
        name = f"a prompt of 64, {count} layers built in {time.monotonic() - started:.0f} s"
        cases.append(prefill(name, program, 64, count))
    report.rows["cliffs"] = {
        name: row for name, row in report.rows["cliffs"].items() if "built in" not in name
    }
    compare(cases, "a layer", options, report)


GROUPS: dict[str, Callable[[argparse.Namespace, Report], None]] = {
    "tokens": few_tokens,
    "widths": odd_widths,
    "depths": depths,
    "batches": batches,
    "layers": layers,
}
