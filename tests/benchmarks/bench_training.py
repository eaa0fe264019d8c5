"""Times training and streaming beside PyTorch, JAX and ONNX Runtime.

The peers' models are in peers/train_peers.py, which this file runs under the peers' own Python,
with the script's timer replaced by one that takes turns with fhc's program.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import NamedTuple

import bench_ceilings
import bench_peers
from bench_report import OtherLoad, Report, Speed, note, summary

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from harness import FHC, ROOT, new_folder, succeed, with_peak_memory


class Workload(NamedTuple):
    peer: str
    model: str
    preset: str
    target: float
    entry: str = "train"
    threads: int | None = None  # if it does not follow --threads


WORKLOADS = {
    "mamba2-train": Workload("mamba2", "mamba2.cpp", "mamba2-hft.toml", 4),
    "tft-train": Workload("tft", "tft.cpp", "tft.toml", 2.6),
    "llama-train": Workload("llama", "llama.cpp", "llama-tiny.toml", 1.5),
    "cnn-train": Workload("cnn", "cnn.cpp", "cnn.toml", 1.3),
    "mamba2-stream": Workload("stream", "mamba2.cpp", "mamba2-hft.toml", 12, "step", 1),
}


def jitter(program: Path, options: list[object], rounds: int) -> list[str]:
    loop = new_folder() / "bare_loop"
    succeed("gcc", "-O2", Path(__file__).with_name("bare_loop.c"), "-o", loop)
    ours, bare = [], []
    for _ in range(rounds):
        (found,) = json.loads(succeed(program, "bench", *options, "--json").stdout)["entries"].values()
        ours.append(found["p999_us"] / found["median_us"])
        bare.append(float(succeed(loop, found["median_us"]).stdout))
    return [summary(ours), summary(bare)]


def measure(name: str, options: argparse.Namespace, report: Report) -> None:
    if reason := bench_peers.prepare():
        note(f"SKIPPED: {name}: {reason}")
        return
    note(f"{name}: building, and compiling the peers")
    work, program, models = WORKLOADS[name], new_folder() / name, ROOT / "models"
    trains, threads = work.entry == "train", work.threads or options.threads
    started = time.monotonic()
    succeed(
        FHC,
        "build",
        models / work.model,
        "--config",
        models / work.preset,
        *([] if trains else ["--set", "training=false"]),
        "-o",
        program,
    )
    build_seconds = time.monotonic() - started

    load = OtherLoad()
    turns = [str(bench_peers.PYTHON), "-B", __file__, name, str(program), str(options.rounds), str(threads)]
    speeds, peer_peaks = [], []
    output = subprocess.run(
        turns, env=bench_peers.environment(), check=True, stdout=subprocess.PIPE, text=True
    )
    for line in output.stdout.splitlines():
        if line.startswith(name):
            label, _, times = line.removeprefix(name).partition("=")
            ours, theirs, peak, report.facts["other peers"] = json.loads(times)
            ours, theirs = ([each * (1 if trains else 1e3) for each in side] for side in (ours, theirs))
            speeds.append(
                Speed("ms" if trains else "µs", " ".join(label.split()), work.target, "f32", ours, theirs)
            )
            note(f"{name}: {summary(ours)} against {summary(theirs)} of {speeds[-1].peer}")
            peer_peaks.append(peak)

    best = report.speeds[name] = min(speeds, key=lambda speed: median(speed.ratios))
    best.other_load = load.cores()
    settings: list[object] = ["--entry", work.entry, "--threads", threads]
    operations = bench_ceilings.work(program, *settings)[work.entry]["f32"]
    least_seconds = operations / bench_ceilings.ceilings(program, threads)["f32"]
    best.shares = [least_seconds * (1e3 if trains else 1e6) / each for each in best.ours]
    if trains:
        peak = with_peak_memory(program, "bench", *settings)[1]
        report.rows["training"][name] = [
            f"{build_seconds:.1f} s",
            f"{peak / 1e6:.0f} MB",
            f"{peer_peaks[0] / 1e6:.0f} MB",
        ]
    else:
        report.rows["jitter"][name] = jitter(program, settings, options.rounds)


def take_turns(workload: Workload, program: str, rounds: int, threads: int) -> None:
    def time_ours() -> float:
        time.sleep(0.5)  # for the peer's threads to stop spinning
        options = f"--entry {workload.entry} --threads {threads} --json"
        output = subprocess.run([program, "bench", *options.split()], check=True, stdout=subprocess.PIPE)
        return float(json.loads(output.stdout)["entries"][workload.entry]["median_us"]) / 1e3

    def time_once(step: Callable[[], object]) -> float:
        start = time.perf_counter()
        step()
        return (time.perf_counter() - start) * 1e3

    def timer(step: Callable[[], object], repeats: int) -> str:
        ours, theirs = [], []
        for _ in range(rounds):
            samples = [time_once(step) for _ in range(2 + repeats // 3)]
            theirs.append(median(samples[2:]))
            ours.append(time_ours())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        return "=" + json.dumps([ours, theirs, peak, bench_peers.versions()])

    bench_peers.require_vectors()
    names = vars(import_module("peers.train_peers"))
    names["median"] = timer
    names["torch"].set_num_threads(threads)
    names[f"bench_{workload.peer}"]()


if __name__ == "__main__":
    take_turns(WORKLOADS[sys.argv[1]], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
