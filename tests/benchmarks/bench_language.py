"""Times language models beside llama.cpp and ik_llama.cpp."""

import argparse
import json
import random
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import bench_ceilings
import bench_families
import bench_llama_cpp as peer
import bench_weights
from bench_report import OtherLoad, Report, Speed, note

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from checkpoints import cache_bytes
from harness import FHC, Failure, Program, checked, memory_target, relative_error, succeed, with_peak_memory

CONTEXT = 4096
IK = "ik_llama.cpp"


@dataclass(frozen=True)
class Workload:
    preset: str
    kind: str
    targets: tuple[float | None, float | None] = (None, None)  # of prefill and decode, over the best peer
    depth: int = 0  # if not 0, only decoding is timed, with an int8 cache

    def __str__(self) -> str:
        return f"{self.preset} {self.kind}" + (f" at depth {self.depth}" if self.depth else "")

    @property
    def tolerance(self) -> float:
        """llama.cpp rounds activations to f16 in places. Our rounding to bytes adds up over the layers."""
        return 5e-3 if self.kind == "F16" else 0.1


WORKLOADS = [
    Workload("qwen2.5-0.5b", "F16", (1.0, 1.2)),
    Workload("qwen2.5-0.5b", "Q8_0", (2.6, 1.4)),
    Workload("qwen2.5-0.5b", "Q4_0", (2.6, 1.6)),
    Workload("qwen2.5-0.5b", "Q4_K_M", (2.5, 1.5)),
    Workload("qwen2.5-0.5b", "Q4_0", (None, 2.0), depth=4096),
    Workload("llama-3.2-1b", "F16"),
    Workload("llama-3.2-1b", "Q4_K_M", (1.9, 1.3)),
    Workload("granite-1b-a400m", "Q4_0", (2.3, 1.6)),
    Workload("granite-1b-a400m", "Q4_K_M", (2.1, 1.5)),
    Workload("granite-dense", "Q4_0"),
    Workload("granite-128-experts", "Q4_0"),
    Workload("qwen3.5-0.8b", "Q4_0", (3.0, 1.8)),
]


def check_logits(program: Program, work: Workload, gguf: Path, vocabulary: int, prompt_tokens: int) -> float:
    """Compares the entry that is timed with the peer, in its kernels for one token and for many."""
    exact = gguf if work.kind == "F16" else peer.dequantized(gguf)
    errors = []
    for count in (1, min(prompt_tokens, 512)):
        tokens = random.Random(count).choices(range(vocabulary), k=count)
        wanted = peer.last_logits(exact, tokens)
        errors.append(relative_error(program.call("next", tokens).values(), wanted))
        if errors[-1] < work.tolerance:
            continue
        # A random hybrid magnifies the rounding of activations, in llama.cpp's quantized kernels too.
        theirs = relative_error(peer.last_logits(gguf, tokens), wanted)
        if not errors[-1] < 1.25 * theirs:
            raise Failure(f"after {count} tokens the logits differ from llama.cpp's by {errors[-1]:.1e}")
    return max(errors)


def seconds_to_first_token(program: Program, gguf: Path, rounds: int) -> tuple[float, float]:
    """Times fhc and llama.cpp from the start of a process to its logits for a short prompt."""

    def seconds(action: Callable[[], object]) -> float:
        started = time.monotonic()
        action()
        return time.monotonic() - started

    prompt = range(1, 9)
    pairs = [
        (
            seconds(lambda: checked(program.try_call("next", prompt)[0])),
            seconds(lambda: peer.last_logits(gguf, prompt)),
        )
        for _ in range(rounds)
    ]
    return median(ours for ours, _ in pairs), median(theirs for _, theirs in pairs)


def take_turns(
    work: Workload, program: Program, gguf: Path, options: argparse.Namespace, report: Report
) -> int:
    """Times fhc and the fastest peer in alternating rounds, and returns fhc's peak memory in bytes."""
    depth = work.depth or options.depth
    tokens = {"prefill": 0 if work.depth else options.prompt_tokens, "decode": options.new_tokens}
    settings = ["--prompt-tokens", tokens["prefill"], "--new-tokens", tokens["decode"]]
    settings += ["--depth", depth, "--threads", options.threads]
    amounts = bench_ceilings.work(program.path, *settings)

    def time_peer(phase: str, chosen: str) -> float:
        sizes = {"prompt" if phase == "prefill" else "new": tokens[phase]}
        if chosen == IK:
            return peer.ik_rate(gguf, **sizes, threads=options.threads) or 0
        return peer.rate(
            gguf, **sizes, depth=depth, threads=options.threads, options=chosen.removeprefix("llama.cpp")
        )

    flags = ["-fa on", "-fa off", *(["-fa on -ctk q8_0 -ctv q8_0"] if work.depth else [])]
    choices = [*(f"llama.cpp {each}" for each in flags), *([] if depth else [IK])]
    bounds = {"prefill": "f32" if work.kind == "F16" else "int8", "decode": "memory"}
    speeds = {}
    for phase, target in zip(tokens, work.targets, strict=True):
        if tokens[phase] > 0:
            trials = {choice: time_peer(phase, choice) for choice in choices}
            note(
                f"{work}: the peers' {phase} reaches "
                + ", ".join(f"{rate:.1f} with {key}" for key, rate in trials.items())
            )
            speeds[phase] = Speed("tokens/s", max(trials, key=trials.__getitem__), target, bounds[phase])

    peak, load = 0, OtherLoad()
    for number in range(options.rounds):
        ceilings = bench_ceilings.ceilings(program.path, options.threads)
        output, memory = with_peak_memory(program.path, "bench", *settings, "--repeat", 1, "--json")
        peak = max(peak, memory)
        for phase, speed in speeds.items():
            speed.ours.append(json.loads(output)[f"{phase}_tokens_per_s"])
            speed.theirs.append(time_peer(phase, speed.peer))
            each_token = amounts[phase][speed.ceiling] / tokens[phase]
            speed.shares.append(each_token * speed.ours[-1] / ceilings[speed.ceiling])
            note(f"{work}: round {number + 1}, {phase}: {speed.ours[-1]:.1f} against {speed.theirs[-1]:.1f}")
    report.facts["ceilings"] = bench_ceilings.describe(ceilings)
    for phase, speed in speeds.items():
        speed.other_load = load.cores()
        report.speeds[f"{work}, {phase}"] = speed
    return peak


def weights_for(preset: str) -> tuple[Path, int, int]:
    """The F16 file, its vocabulary's size, and the elements of the cache that each token adds."""
    if shape := bench_families.SHAPES.get(preset):
        return bench_families.prepare(preset), shape.vocabulary, shape.cached
    config = bench_weights.read_preset(preset)
    return (
        bench_weights.prepare(preset) / bench_weights.GGUF_NAME,
        config["vocab_size"],
        cache_bytes(config, 1, 1),
    )


def measure(work: Workload, options: argparse.Namespace, report: Report) -> None:
    report.facts["language peer"] = peer.prepare()
    gguf, vocabulary, cached = weights_for(work.preset)
    if work.kind != "F16":
        gguf = peer.quantized(gguf, work.kind)
    context = max(CONTEXT, (work.depth or options.depth) + options.prompt_tokens + options.new_tokens)

    # Beside the peer's weights, so that both are mapped from one file system.
    with tempfile.TemporaryDirectory(dir=peer.SOURCE.parent) as scratch:
        note(f"{work}: building and checking")
        started = time.monotonic()
        cache = "int8" if work.depth else "f16"
        program = Program(Path(scratch) / work.preset)
        succeed(
            FHC, "build", "--weights", gguf, "--kv-cache", cache, "--context", context, "-o", program.path
        )
        build_seconds = time.monotonic() - started
        error = check_logits(program, work, gguf, vocabulary, options.prompt_tokens)
        peak = take_turns(work, program, gguf, options, report)
        first_token = seconds_to_first_token(program, gguf, options.rounds)

    limit = memory_target(gguf.stat().st_size, cached * context * (1 if work.depth else 2))
    report.rows["inference"][str(work)] = [
        f"{build_seconds:.1f} s",
        f"{peak / 1e6:.0f} MB",
        f"{limit / 1e6:.0f} MB" + ("" if peak <= limit else ", **missed**"),
        *(f"{seconds:.2f} s" for seconds in first_token),
        f"{error:.1e}",
    ]
