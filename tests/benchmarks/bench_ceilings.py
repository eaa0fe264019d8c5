"""Reads a program's roofline figures: the machine's peak rates, and the work that the program does."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from harness import succeed

# For each ceiling, its key in `bench --ceilings` and that of the work in `bench --profile`.
KEYS = {
    "f32": ("f32_gflop_per_s", "float_operations"),
    "int8": ("int8_gop_per_s", "int8_operations"),
    "memory": ("read_gb_per_s", "bytes"),
}


def ceilings(program: Path, threads: int) -> dict[str, float]:
    """Measures the machine's peak rates, in operations or bytes a second."""
    found = json.loads(succeed(program, "bench", "--ceilings", "--threads", threads, "--json").stdout)
    return {name: found["ceilings"][key] * 1e9 for name, (key, _) in KEYS.items()}


def describe(rates: dict[str, float]) -> str:
    units = {"f32": "GFLOP/s in f32", "int8": "GOP/s in int8", "memory": "GB/s read"}
    return ", ".join(f"{rates[name] / 1e9:.0f} {unit}" for name, unit in units.items())


def work(program: Path, *options: object) -> dict[str, dict[str, float]]:
    """Counts the operations and bytes in one timed round of each phase or entry."""
    profiles = json.loads(succeed(program, "bench", *options, "--repeat", 1, "--profile", "--json").stdout)[
        "profile"
    ]
    return {
        phase: {
            name: profile["calls"] * sum(kernel[key] for kernel in profile["kernels"])
            for name, (_, key) in KEYS.items()
        }
        for phase, profile in profiles.items()
    }
