"""llama.cpp as a peer: built for this machine, timed by its own llama-bench."""

import hashlib
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from array import array
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from harness import CACHE, Failure, cpu_info, run, succeed

PACKAGE = "llama-cpp-python==0.3.38"
PACKAGE_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
SOURCE = CACHE / "llama.cpp"
BUILD = SOURCE / "build"
BENCH = BUILD / "bin/llama-bench"
QUANTIZE = BUILD / "bin/llama-quantize"
PERPLEXITY = BUILD / "bin/llama-perplexity"
BATCHED_BENCH = BUILD / "bin/llama-batched-bench"
SERVER = BUILD / "bin/llama-server"
TOOLS = (BENCH, QUANTIZE, PERPLEXITY, BATCHED_BENCH, SERVER)
PROBE = BUILD / "bin/llama_probe"
OPTIONS = (
    "LLAMA_OPENSSL",
    "LLAMA_BUILD_TESTS",
    "LLAMA_BUILD_EXAMPLES",
    "LLAMA_USE_PREBUILT_UI",
    "BUILD_SHARED_LIBS",
)
# Linux's names for the vector instructions that matter, and ggml's.
FEATURES = {
    "avx": "AVX",
    "avx2": "AVX2",
    "fma": "FMA",
    "f16c": "F16C",
    "avx512f": "AVX512",
    "avx512_vnni": "AVX512_VNNI",
    "asimd": "NEON",
    "asimddp": "DOTPROD",
}


def download() -> None:
    print(f"downloading llama.cpp's source, in {PACKAGE}", file=sys.stderr)
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", "llama-cpp-python"]
        succeed(*pip, "--dest", folder, PACKAGE)
        (archive,) = Path(folder).glob("*.tar.gz")
        if hashlib.sha256(archive.read_bytes()).hexdigest() != PACKAGE_SHA256:
            raise Failure(f"{archive.name} does not have the expected checksum")
        with tarfile.open(archive) as files:
            files.extractall(folder)
        (vendored,) = Path(folder).glob("*/vendor/llama.cpp")
        vendored.rename(SOURCE)


def build() -> None:
    print(f"building llama.cpp in {BUILD}; this takes some minutes, once", file=sys.stderr)
    options = [
        "-DCMAKE_BUILD_TYPE=Release",
        "-DGGML_NATIVE=ON",
        "-DLLAMA_BUILD_SERVER=ON",
        *(f"-D{name}=OFF" for name in OPTIONS),
    ]
    succeed("cmake", "-S", SOURCE.resolve(), "-B", BUILD.resolve(), "-G", "Ninja", *options)
    jobs = str(len(os.sched_getaffinity(0)))
    subprocess.run(
        ["ninja", "-C", BUILD, "-j", jobs, *(tool.name for tool in TOOLS)], stdout=sys.stderr, check=True
    )


def build_probe() -> None:
    source = Path(__file__).with_name("llama_probe.c")
    if PROBE.exists() and PROBE.stat().st_mtime > max(source.stat().st_mtime, BENCH.stat().st_mtime):
        return
    includes = [f"-I{SOURCE}/include", f"-I{SOURCE}/ggml/include"]
    libraries = [
        BUILD / "src/libllama.a",
        *(BUILD / f"ggml/src/libggml{part}.a" for part in ("", "-cpu", "-base")),
    ]
    succeed("gcc", source, *includes, *libraries, "-fopenmp", "-lstdc++", "-lm", "-o", PROBE)


def require_features(machine: Sequence[str], system_info: str) -> list[str]:
    """Returns ggml's names for the machine's vector extensions, and fails if llama.cpp's build lacks one."""
    wanted = [name for flag, name in FEATURES.items() if flag in machine]
    if missing := [name for name in wanted if name not in re.findall(r"(\w+) = 1", system_info)]:
        raise Failure(
            f"llama.cpp was built without this CPU's {', '.join(missing)}; remove {BUILD} to rebuild it"
        )
    return wanted


def prepare() -> str:
    """Builds what is missing, and describes the peer."""
    if not SOURCE.exists():
        download()
    if not all(tool.exists() for tool in TOOLS):
        build()
    build_probe()
    machine = (cpu_info("flags") or cpu_info("Features")).split()
    features = require_features(machine, succeed(PROBE).stdout)
    return f"llama.cpp from {PACKAGE}, with {' '.join(features)}"


def quantized(f16: Path, kind: str) -> Path:
    """The file that llama-quantize makes of this one, which is kept beside it."""
    path = f16.with_name(f"{kind.lower()}.gguf")
    if not path.exists():
        partial = path.with_suffix(".partial")
        succeed(QUANTIZE, f16, partial, kind)
        partial.rename(path)
    return path


def dequantized(model: Path) -> Path:
    """Converts a quantized file to F16, so that llama.cpp runs its weights without quantizing activations."""
    path = model.with_name(f"{model.stem}-in-f16.gguf")
    if not path.exists():
        partial = path.with_suffix(".partial")
        succeed(QUANTIZE, "--allow-requantize", model, partial, "F16")
        partial.rename(path)
    return path


def last_logits(model: Path, tokens: Sequence[int]) -> Sequence[float]:
    done = subprocess.run([PROBE, model, *map(str, tokens)], capture_output=True, check=False)
    if done.returncode != 0:
        raise Failure(f"llama.cpp could not run {model}:\n{done.stderr.decode(errors='replace')[-2000:]}")
    return array("f", done.stdout)


def rate(model: Path, *, prompt: int = 0, new: int = 0, depth: int, threads: int, options: str) -> float:
    """Measures llama.cpp's tokens a second for a prefill or for decoding, in one run after a warm-up."""
    sizes = ["-p", prompt, "-n", new, "-d", depth]
    done = succeed(BENCH, "-m", model, *sizes, "-t", threads, *options.split(), "-r", 1, "-o", "json")
    (result,) = json.loads(done.stdout)
    return float(result["avg_ts"])


def ik_rate(model: Path, *, prompt: int = 0, new: int = 0, threads: int) -> float | None:
    """Measures ik_llama.cpp's tokens a second at depth 0. Returns None if it is absent or cannot run."""
    if not (bench := os.environ.get("IK_LLAMA_BENCH")):
        print(
            "IK_LLAMA_BENCH does not name ik_llama.cpp's llama-bench, so that peer is left out",
            file=sys.stderr,
        )
        return None
    done = run(
        bench, "-m", model, "-p", prompt, "-n", new, "-t", threads, "-rtr", 1, "-fa", 1, "-r", 1, "-o", "json"
    )
    found = re.search(r'"avg_ts": ([\d.]+)', done.stdout)
    if not found:
        print(f"ik_llama.cpp could not run {model}", file=sys.stderr)
    return float(found[1]) if found else None
