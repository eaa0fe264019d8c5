"""Times networks on their real weights, beside ONNX Runtime, OpenVINO and torch.compile."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import bench_ceilings
import bench_peers
from bench_report import Report, Speed, note, summary

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from harness import CACHE, FHC, ROOT, Failure, succeed

COMPILED_PEERS = CACHE / "bench/networks"


@dataclass(frozen=True)
class Workload:
    repository: str
    source: str
    entry: str
    tokens: int = 0  # in one call
    past: int = 0  # already in the cache
    target: float = 1

    @property
    def folder(self) -> Path:
        return CACHE / "models" / self.repository.split("/")[1]

    @property
    def settings(self) -> list[str]:
        """`bench` times an entry at its bounds, unless it is a language model's."""
        if self.entry == "next":
            return []
        return ["--set", "batch=1", *(["--set", f"context={self.tokens}"] if self.tokens else [])]

    @property
    def bench_options(self) -> list[object]:
        if self.entry != "next":
            return ["--entry", self.entry]
        if self.past:
            return ["--prompt-tokens", 0, "--new-tokens", 1, "--depth", self.past]
        return ["--prompt-tokens", self.tokens, "--new-tokens", 0]


GPT2 = ("openai-community/gpt2", "gpt2.cpp", "next")
MINILM = ("sentence-transformers/all-MiniLM-L6-v2", "bert.cpp", "encode")
WORKLOADS = {
    "GPT-2, a prompt of 128": Workload(*GPT2, 128),
    "GPT-2, decode at depth 128": Workload(*GPT2, 1, past=128),
    "MiniLM, 16 tokens": Workload(*MINILM, 16),
    "MiniLM, 128 tokens": Workload(*MINILM, 128, target=1.3),
    "ResNet-18, 224 x 224": Workload("timm/resnet18.a1_in1k", "resnet.cpp", "classify", target=1.3),
    "MobileNetV2, 224 x 224": Workload(
        "timm/mobilenetv2_100.ra_in1k", "mobilenet_v2.cpp", "classify", target=1.2
    ),
}


def download_file(repository: str, name: str) -> Path:
    endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    file = CACHE / "models" / repository.split("/")[1] / name
    if not file.exists():
        note(f"downloading {repository}/{name}")
        partial = file.with_suffix(".partial")
        address = f"{endpoint}/{repository}/resolve/main/{name}"
        succeed("curl", "--fail", "--location", "--create-dirs", "--output", partial, address)
        partial.replace(file)
    return file


def download(repository: str, *further_files: str) -> Path:
    for name in ("model.safetensors", *further_files):
        download_file(repository, name)
    return download_file(repository, "config.json").parent


def take_turns(name: str, program: Path, options: argparse.Namespace) -> subprocess.CompletedProcess[str]:
    environment = bench_peers.environment() | {
        "TORCHINDUCTOR_CACHE_DIR": str(COMPILED_PEERS),
        "TORCHINDUCTOR_FREEZING": "1",
    }
    script = Path(__file__).with_name("bench_networks_turns.py")
    command = [bench_peers.PYTHON, "-B", script, name, program, options.threads, options.rounds]
    words = [str(word) for word in command]
    return subprocess.run(words, env=environment, stdout=subprocess.PIPE, text=True, check=False)


def measure(name: str, options: argparse.Namespace, report: Report) -> None:
    if reason := bench_peers.prepare():
        note(f"SKIPPED: {name}: {reason}")
        return
    work = WORKLOADS[name]
    download(work.repository)
    note(f"{name}: building, and compiling the peers")
    COMPILED_PEERS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=COMPILED_PEERS) as scratch:
        program = Path(scratch) / "network"
        succeed(
            FHC,
            "build",
            ROOT / "models" / work.source,
            "--weights",
            work.folder,
            *work.settings,
            "-o",
            program,
        )
        turns = take_turns(name, program, options)
        if turns.returncode != 0:
            raise Failure(f"{name}: the peers' script ended with {turns.returncode}")
        (amounts,) = bench_ceilings.work(program, *work.bench_options, "--threads", options.threads).values()
        ceilings = bench_ceilings.ceilings(program, options.threads)

    found = json.loads(turns.stdout.splitlines()[-1])
    report.facts["other peers"] = found["versions"]
    ours, peers = found["times"].pop("fhc"), found["times"]
    bound = max(ceilings, key=lambda kind: amounts[kind] / ceilings[kind])
    shares = [1e3 * amounts[bound] / ceilings[bound] / each for each in ours]
    best = min(peers, key=lambda peer: median(peers[peer]))
    report.speeds[name] = Speed(
        "ms", best, work.target, bound, ours, peers[best], shares, found["other_load"]
    )
    others = [f"{summary(times)} ms, {peer}" for peer, times in peers.items() if peer != best]
    report.rows["networks"][name] = [f"{found['error']:.1e}", "; ".join(others)]
