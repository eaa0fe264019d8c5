"""The environment of the peers that run in Python."""

import os
import shutil
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from bench_report import note

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from harness import CACHE, succeed

PEERS = CACHE / "peers"
PYTHON = PEERS / "bin/python"
PACKAGES = [
    "python=3.12",
    "pytorch-cpu",
    "transformers",
    "peft",
    "jax",
    "jaxlib=*=cpu*",
    "onnx",
    "onnxruntime=*=*cpu*",
    "timm",
    "torchvision=*=*cpu*",
    "pysoundfile",
]
# These come from PyPI, and without their dependencies, one of which would send telemetry.
WHEELS = ["openvino", "ctranslate2", "onnxscript", "onnx_ir"]


def prepare() -> str:
    """Installs what is missing, or says why it cannot."""
    if not all(any(PEERS.glob(f"conda-meta/{package.split('=')[0]}-[0-9]*")) for package in PACKAGES):
        if shutil.which("micromamba") is None:
            return f"install micromamba, or {' '.join(PACKAGES)} from conda-forge in {PEERS}"
        note(f"installing the peers in {PEERS}")
        action = "install" if PEERS.exists() else "create"
        succeed("micromamba", action, "-y", "-p", PEERS, "-c", "conda-forge", *PACKAGES)
    if not all(any(PEERS.glob(f"lib/python3*/site-packages/{wheel}")) for wheel in WHEELS):
        succeed(PYTHON, "-m", "pip", "install", "--no-deps", *WHEELS)
    return ""


def environment() -> dict[str, str]:
    return os.environ | {
        # conda-forge's PyTorch keeps this library apart. Unless it is loaded, torch.compile's probe for
        # vector instructions fails, and it silently generates scalar code.
        "LD_PRELOAD": str(PEERS / "lib/libsleef.so"),
        # Without these, malloc would map and unmap the larger tensors in every call.
        "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
        "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    }


def require_vectors() -> None:
    """Exits unless torch.compile can vectorise. It must run under the peers' Python."""
    if not import_module("torch._inductor.cpu_vec_isa").pick_vec_isa():
        sys.exit("torch.compile finds no vector instructions, so its times would mean nothing")


def versions() -> str:
    """Lists the peers' versions. It must run under the peers' Python."""
    return ", ".join(f"{package} {version(package)}" for package in ("torch", "jax", "onnxruntime", *WHEELS))
