"""Counts the machine instructions in our hot loops for Hopper, and in those of the kernels in peers/*.cu.

It needs nvcc, ptxas and nvdisasm on the PATH. $FHC names the compiler.
"""

import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from harness import FHC, MODEL, ROOT, Failure, new_folder, succeed

LIMIT = 1.2
Loop = Sequence[str]


def streamed_loads(loop: Loop) -> int:
    """Counts a loop's 16-byte global loads, or returns 0 if it has under four, a store or a barrier."""
    count = sum(bool(re.match(r"LDG\.\S*128", x)) for x in loop)
    return count if count >= 4 and not any(x.startswith(("ST", "BAR")) for x in loop) else 0


def wgmma_products(loop: Loop) -> int:
    shapes = [re.match(r"HGMMA\.(\d+)x(\d+)x(\d+)", x) for x in loop]
    return sum(math.prod(map(int, shape.groups())) for shape in shapes if shape)


@dataclass(frozen=True)
class Pair:
    trial_file: str
    trial_kernel: str
    options: tuple[str, ...]
    kernel: str
    work: Callable[[Loop], int]


BF16 = ("--set", "dtype=bfloat16", "--kv-cache", "f16")
Q4_0 = ("--quantize", "q4_0", "--kv-cache", "int8")
PAIRS = {
    "one row, bf16": Pair("decode.cu", "multiplyKernelILb0ELi2", BF16, "contract", streamed_loads),
    "one row, Q4_0": Pair("decode.cu", "multiplyKernelILb1ELi2", Q4_0, "contract", streamed_loads),
    "many rows, 16 bits": Pair("matmul.cu", "wgmmaKernel", BF16, "contract", wgmma_products),
    "many rows, Q4_0": Pair("matmul.cu", "q4Kernel", Q4_0, "contract", wgmma_products),
    "attention, int8 cache": Pair("attention.cu", "splitKernel", Q4_0, "attention", streamed_loads),
}


@cache
def trial(file: str) -> str:
    cubin = new_folder() / "trial.cubin"
    succeed(
        "nvcc",
        "-O3",
        "-std=c++17",
        "-arch=sm_90a",
        "-cubin",
        ROOT / "tests/benchmarks/peers" / file,
        "-o",
        cubin,
    )
    return succeed("nvdisasm", "-c", cubin).stdout


@cache
def ours(options: tuple[str, ...]) -> str:
    ptx = new_folder() / "model.ptx"
    model = [MODEL, "--config", MODEL.with_name("llama-3-8b.toml"), "--set", "num_hidden_layers=2"]
    succeed(FHC, "build", *model, *options, "--target", "cuda:sm_90", "--tf32", "--emit", "ptx", "-o", ptx)
    succeed("ptxas", "-arch=sm_90a", ptx, "-o", ptx.with_suffix(".cubin"))
    return succeed("nvdisasm", "-c", ptx.with_suffix(".cubin")).stdout


def loops_in(function: str) -> Iterator[Loop]:
    instructions: list[str] = []
    labels: dict[str, int] = {}
    for label, text in re.findall(
        r"^(\.L_x_\d+):|^\s+/\*\w+\*/\s+(?:@\S+\s+)?(.*?);", function, re.MULTILINE
    ):
        if label:
            labels[label] = len(instructions)
            continue
        instructions.append(text)
        if (jump := re.match(r"BRA.*`\((\S+)\)", text)) and jump[1] in labels:
            yield instructions[labels[jump[1]] :]


def hot_loops(listing: str, name: str, work: Callable[[Loop], int]) -> list[Loop]:
    """The shortest loop that does such work, in each kernel of this name."""
    functions = [
        x for x in re.split(r"^\.text\.", listing, flags=re.MULTILINE)[1:] if name in x.split(":")[0]
    ]
    hot = [min(filter(work, loops_in(function)), key=len, default=None) for function in functions]
    if not any(hot):
        raise Failure(f"no kernel '{name}' has such a loop")
    return [loop for loop in hot if loop]


def main() -> int:
    worst = 0.0
    for name, pair in PAIRS.items():
        trials = hot_loops(trial(pair.trial_file), pair.trial_kernel, pair.work)
        theirs = {pair.work(loop): len(loop) for loop in trials}
        own = hot_loops(ours(pair.options), pair.kernel, pair.work)
        if missing := {pair.work(loop) for loop in own} - set(theirs):
            raise Failure(f"{name}: no loop of the trial has the work {missing}")
        ratios = [len(loop) / theirs[pair.work(loop)] for loop in own]
        print(f"{name}: {min(ratios):.2f} to {max(ratios):.2f} times the trial's, in {len(ratios)} kernels")
        worst = max(worst, *ratios)
    return 0 if worst <= LIMIT else 1


if __name__ == "__main__":
    sys.exit(main())
