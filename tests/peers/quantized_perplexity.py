"""A model's perplexity in fhc and in llama.cpp, on the files that llama-quantize makes of an F16 GGUF.

usage: FHC=build/bin/fhc python3 tests/peers/quantized_perplexity.py F16.gguf TEXT [KIND...]
"""

import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
import bench_llama_cpp as peer
from harness import FHC, new_folder, succeed

WINDOW, WINDOWS = 512, 6
KINDS = ["F16", "Q8_0", "Q4_0", "Q4_K_M"]


def ours(model: Path, text: Path, *options: str) -> float:
    program = new_folder() / "model"
    succeed(FHC, "build", "--weights", model, "--context", WINDOW, *options, "-o", program)
    line = succeed(program, "perplexity", "--file", text, "--window", WINDOW, "--windows", WINDOWS).stdout
    return float(line.split()[1])


def theirs(model: Path, text: Path) -> float:
    run = succeed(peer.PERPLEXITY, "-m", model, "-f", text, "-c", WINDOW, "--chunks", WINDOWS)
    return float(re.findall(r"PPL = ([\d.]+)", run.stdout + run.stderr)[-1])


def main() -> None:
    f16, text = map(Path, sys.argv[1:3])
    peer.prepare()
    for kind in sys.argv[3:] or KINDS:
        model = f16 if kind == "F16" else peer.quantized(f16, kind)
        plain, narrow, reference = (
            ours(model, text),
            ours(model, text, "--kv-cache", "int8"),
            theirs(model, text),
        )
        print(
            f"{kind}: {plain:.3f} against llama.cpp's {reference:.3f} ({plain / reference - 1:+.2%}); "
            f"with an int8 cache {narrow:.3f} ({narrow / plain - 1:+.2%})",
            flush=True,
        )


if __name__ == "__main__":
    main()
