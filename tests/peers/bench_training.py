"""Times training and streaming beside PyTorch, JAX and ONNX Runtime.

The peers' models are in a script outside the project, which this file runs under the peers' own Python,
with the script's timer replaced by one that takes turns with fhc's program.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from types import ModuleType
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT.parent / "shared" / "train_peers.py"
PYTHON = Path(os.environ.get("FHC_CACHE", Path.home() / ".cache/fhc")) / "peers/bin/python"


class Workload(NamedTuple):
    peer: str
    build: str
    entry: str = "train"
    threads: int = 2


WORKLOADS = {
    "mamba2-train": Workload("mamba2", "models/mamba2.cpp --config models/mamba2-hft.toml"),
    "tft-train": Workload("tft", "models/tft.cpp --config models/tft.toml"),
    "llama-train": Workload("llama", "models/llama.cpp --config models/llama-tiny.toml"),
    "mamba2-stream": Workload(
        "stream", "models/mamba2.cpp --config models/mamba2-hft.toml --set training=false", "step", 1
    ),
}


def why_not() -> str:
    if not SCRIPT.exists():
        return f"{SCRIPT} is absent"
    if not PYTHON.exists():
        return f"install pytorch-cpu, transformers, jax, onnx and onnxruntime from conda-forge as {PYTHON}"
    return ""


def measure(name: str, rounds: int) -> Iterator[tuple[str, list[float], list[float]]]:
    """For each peer its name, and the milliseconds that fhc and it took in each round."""
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch) / name
        build = [os.environ["FHC"], "build", *WORKLOADS[name].build.split(), "-o", str(program)]
        subprocess.run(build, cwd=ROOT, check=True)
        turns = [str(PYTHON), "-B", __file__, name, str(program), str(rounds)]
        lines = subprocess.run(turns, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    for line in lines:
        if line.startswith(name):
            label, _, times = line.removeprefix(name).partition("=")
            ours, theirs = json.loads(times)
            yield " ".join(label.split()), ours, theirs


def take_turns(workload: Workload, program: str, rounds: int) -> None:
    def time_ours(repeats: int) -> float:
        time.sleep(0.5)  # for the peer's threads to stop spinning
        options = f"--entry {workload.entry} --threads {workload.threads} --repeat {repeats} --json"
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
            ours.append(time_ours(repeats // 3))
        return "=" + json.dumps([ours, theirs])

    # All but the script's last statement, which would run it.
    # torch.compile looks the functions' module up by its name.
    names = vars(sys.modules.setdefault("peers", ModuleType("peers")))
    source = SCRIPT.read_text()
    exec(source[: source.rindex("\nfor name in")], names)
    names["median"] = timer
    names[f"bench_{workload.peer}"]()


if __name__ == "__main__":
    take_turns(WORKLOADS[sys.argv[1]], sys.argv[2], int(sys.argv[3]))
