"""Times generated programs and their peers in turns. Only a ratio from one run counts."""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import bench_llama_cpp as peer
import bench_training
import bench_weights

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from checkpoints import cache_bytes
from harness import (
    FHC,
    Failure,
    Program,
    build,
    cpu_info,
    memory_target,
    relative_error,
    succeed,
    with_peak_memory,
)

PRESETS = ["qwen2.5-0.5b", "llama-3.2-1b"]
CONTEXT = 4096
# llama.cpp rounds activations to f16 in places, so the usual 1e-4 is out of its reach.
TOLERANCE = 5e-3


@dataclass
class Phase:
    name: str
    sizes: dict[str, int]
    flash: str = ""
    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)


def note(text: str) -> None:
    print(text, file=sys.stderr)


def check_logits(program: Program, gguf: Path, vocabulary: int, prompt_tokens: int) -> float:
    """Compares the entry that is timed with the peer, in its kernels for one token and for many."""
    errors = []
    for count in (1, min(prompt_tokens, 512)):
        tokens = random.Random(count).choices(range(vocabulary), k=count)
        errors.append(relative_error(program.call("next", tokens).values(), peer.last_logits(gguf, tokens)))
        if not errors[-1] < TOLERANCE:
            raise Failure(f"after {count} tokens the logits differ from llama.cpp's by {errors[-1]:.1e}")
    return max(errors)


def time_ours(program: Program, options: argparse.Namespace) -> tuple[dict[str, float], int]:
    """The rates, and the peak memory in bytes."""
    sizes = ["--prompt-tokens", options.prompt_tokens, "--new-tokens", options.new_tokens]
    settings = ["--depth", options.depth, "--threads", options.threads, "--repeat", 1]
    output, peak = with_peak_memory(program.path, "bench", *sizes, *settings, "--json")
    return json.loads(output), peak


def others_cpu_seconds() -> float:
    """CPU time since boot that was stolen, or went to anything but this process and its children."""
    user, nice, system, _, _, _, _, stolen = map(int, Path("/proc/stat").read_text().split()[1:9])
    return (user + nice + system + stolen) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


def summary(values: list[float], digits: int) -> str:
    return f"{median(values):.{digits}f} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def measure(preset: str, options: argparse.Namespace, scratch: Path) -> tuple[list[list[str]], list[str]]:
    """The preset's rows in the table of speeds, and its row in the table of costs."""
    config = bench_weights.read_preset(preset)
    folder = bench_weights.prepare(preset)
    gguf = folder / bench_weights.GGUF_NAME
    context = max(CONTEXT, options.depth + options.prompt_tokens + options.new_tokens)

    note(f"{preset}: building and checking")
    started = time.monotonic()
    program = build(folder, scratch / preset, "--kv-cache", "f16", "--context", context)
    build_seconds = time.monotonic() - started
    error = check_logits(program, gguf, config["vocab_size"], options.prompt_tokens)

    def time_peer(phase: Phase, flash: str) -> float:
        return peer.rate(gguf, **phase.sizes, depth=options.depth, threads=options.threads, flash=flash)

    phases = [
        Phase("prefill", {"prompt": options.prompt_tokens}),
        Phase("decode", {"new": options.new_tokens}),
    ]
    for phase in phases:
        trials = {flash: time_peer(phase, flash) for flash in ("on", "off")}
        phase.flash = max(trials, key=trials.__getitem__)
        rates_text = " and ".join(f"{rate:.1f} with flash attention {key}" for key, rate in trials.items())
        note(f"{preset}: llama.cpp's {phase.name} reaches {rates_text}")

    peak = 0
    started, others = time.monotonic(), others_cpu_seconds()
    for number in range(options.rounds):
        rates, memory = time_ours(program, options)
        peak = max(peak, memory)
        for phase in phases:
            phase.ours.append(rates[f"{phase.name}_tokens_per_s"])
            phase.theirs.append(time_peer(phase, phase.flash))
        latest = ", ".join(f"{p.name} {p.ours[-1]:.1f} against {p.theirs[-1]:.1f}" for p in phases)
        note(f"{preset}: round {number + 1} of {options.rounds}: {latest}")

    # llama.cpp's threads spin, so a busy machine can slow it tenfold and flatter the ratio.
    busy = (others_cpu_seconds() - others) / (time.monotonic() - started)

    speeds = []
    for phase in phases:
        ratios = [ours / theirs for ours, theirs in zip(phase.ours, phase.theirs, strict=True)]
        workload = f"{preset} F16, {phase.name} {max(phase.sizes.values())}"
        speeds.append(
            [workload, summary(phase.ours, 1), summary(phase.theirs, 1), phase.flash, summary(ratios, 2)]
        )
    target = memory_target((folder / "model.safetensors").stat().st_size, cache_bytes(config, context, 2))
    memory_cells = [f"{peak / 1e6:.0f} MB", f"{target / 1e6:.0f} MB, {'met' if peak <= target else 'MISSED'}"]
    return speeds, [preset, f"{build_seconds:.1f} s", *memory_cells, f"{error:.1e}", f"{busy:.2f} cores"]


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    print()
    for row in [heading, ["-" * width for width in widths], *rows]:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)), "|")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    names = ", ".join([*PRESETS, *bench_training.WORKLOADS])
    parser.add_argument("filter", nargs="?", default="", help=f"part of a name: {names}")
    counts = {"rounds": 5, "threads": 2, "prompt-tokens": 512, "new-tokens": 64}
    for name, default in counts.items():
        parser.add_argument(f"--{name}", type=int, default=default, metavar="N", help="default: %(default)s")
    parser.add_argument("--depth", type=int, default=0, metavar="N", help="tokens already in the cache")
    options = parser.parse_args()
    if min(options.rounds, options.threads, options.prompt_tokens, options.new_tokens, options.depth + 1) < 1:
        parser.error("counts must be at least 1, and the depth at least 0")
    options.presets = [preset for preset in PRESETS if options.filter.lower() in preset]
    options.workloads = [name for name in bench_training.WORKLOADS if options.filter.lower() in name]
    if not options.presets and not options.workloads:
        parser.error(f"'{options.filter}' matches none of {names}")
    return options


def compare_training(options: argparse.Namespace) -> None:
    if reason := bench_training.why_not():
        note(f"SKIPPED: {', '.join(options.workloads)}: {reason}")
        return
    rows = []
    for name in options.workloads:
        note(f"{name}: building, and compiling the peers")
        for peer_name, ours, theirs in bench_training.measure(name, options.rounds):
            ratios = [slow / fast for fast, slow in zip(ours, theirs, strict=True)]
            digits = 4 if median(ours) < 1 else 1
            rows.append([name, peer_name, summary(ours, digits), summary(theirs, digits), summary(ratios, 2)])
    print(f"\nMilliseconds a step, as the median (least-most) of {options.rounds} alternating rounds")
    print_table(["workload", "peer", "fhc", "the peer", "ratio"], rows)


def compare_language_models(options: argparse.Namespace) -> None:
    peer_version = peer.prepare()
    speeds, costs = [], []
    for preset in options.presets:
        # Beside the peer's weights, so that both are mapped from one file system.
        with tempfile.TemporaryDirectory(dir=peer.SOURCE.parent) as scratch:
            rows, cost = measure(preset, options, Path(scratch))
        speeds += rows
        costs.append(cost)

    print(f"{cpu_info('model name') or os.uname().machine}; {options.threads} threads; depth {options.depth}")
    print(f"{succeed(FHC, '--version').stdout.strip()}; {peer_version}; f16 caches")
    print(f"Tokens a second, as the median (least-most) of {options.rounds} alternating rounds")
    if options.rounds < 5:
        print("Fewer than 5 rounds are too few to quote.")
    print_table(["workload", "fhc", "llama.cpp", "its flash attention", "ratio"], speeds)
    print_table(["model", "fhc build", "peak memory", "target", "logit error", "other load"], costs)


def main() -> None:
    options = parse_options()
    if options.presets:
        compare_language_models(options)
    if options.workloads:
        compare_training(options)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"bench: {failure}")
