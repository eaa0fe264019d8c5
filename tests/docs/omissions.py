"""The commands of the manual that its test leaves out, and why. It runs every other."""

import os
import re
import shutil
from dataclasses import dataclass

from harness import CACHE, FHC, ROOT

WHOLE = bool(os.environ.get("FHC_WHOLE_MANUAL"))
PEERS = CACHE / "peers/bin"
DATA = ROOT.parent / "shared/data"
# What the pages tell the reader to fetch, and where it may be found.
DOWNLOADS = {
    "ETTh1.csv": DATA / "series/ETTh1.csv",
    "hour.csv": DATA / "series/bike-hour.csv",
    "shakespeare.txt": DATA / "text/shakespeare.txt",
}


@dataclass(frozen=True)
class Omission:
    pattern: str
    reason: str
    applies: bool = True


def has(*tools: str) -> bool:
    return all(shutil.which(tool) for tool in tools)


def slow(pattern: str) -> Omission:
    return Omission(pattern, "it is slow; FHC_WHOLE_MANUAL=1 runs it", not WHOLE)


HAS_AARCH64 = (
    has("aarch64-linux-gnu-g++", "qemu-aarch64")
    and (FHC.parents[1] / "lib/fhc/aarch64-linux-gnu/libfh_main.a").exists()
)

OMISSIONS = [
    Omission(r"\./dev test|^ctest ", "it is what runs this test"),
    Omission(
        r"\./dev (package|check-install)|^sudo ",
        "it needs root or makes packages; ./dev check-install runs it",
    ),
    Omission(
        r"\./dev (lint|bench|fuzz|sanitize|gpu-pack)|build/tests/bin/|onnx_suite", "it takes many minutes"
    ),
    Omission(r"^\S+ serve\b", "it runs until it is stopped; serve_test runs it"),
    Omission(r"-o (minilm|reranker)$", "it downloads a model; encoders_test builds small ones"),
    Omission(
        r"-o (whisper|t5|vit)\b|--data pets",
        "it downloads a model; images_test and encoder_decoders_test build small ones",
    ),
    Omission(r"^gpu-pack/", "it needs a GPU"),
    Omission(r" PROGRAM$", "it stands for a program of the reader's"),
    slow(r"\./dev (?!help)|^ninja "),
    slow(r"chat-lora|-o smol-gpu|--mpi|--text|--config examples/(?!linear-demo)|^python3 "),
    Omission(r"--mpi", "it needs Open MPI", not has("mpicc", "mpirun")),
    Omission(r"--target aarch64", "it needs the cross compiler, its runtime and qemu", not HAS_AARCH64),
    *(Omission(re.escape(name), f"it needs {name}", not path.exists()) for name, path in DOWNLOADS.items()),
]


def reason_to_omit(command: str) -> str | None:
    return next((one.reason for one in OMISSIONS if one.applies and re.search(one.pattern, command)), None)
