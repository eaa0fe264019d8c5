"""A step of training on a GPU is few, wide launches."""

import re
from dataclasses import dataclass
from functools import cache

import harness
from gpu_cases import preset
from harness import FHC, new_folder, succeed

MAX_LAUNCHES = {"mamba2-hft": 45, "tft": 26, "llama-tiny": 129}  # as docs/gpu.md has them
MULTIPROCESSORS = 132
TARGET = ["--target", "cuda:sm_90", "--tf32"]


@dataclass(frozen=True)
class Launch:
    blocks: int
    jobs: list[str]


@cache
def step_of(name: str) -> list[Launch]:
    """Lists the launches of a step. A loop of launches does not parse, and so fails the test."""
    lowered = new_folder() / "model.mlir"
    succeed(FHC, "build", *preset(name), *TARGET, "--emit", "mlir", "-o", lowered)
    listing = succeed(
        FHC.with_name("fh-opt"), lowered, *TARGET, "--fh-list-launches", "-o", "/dev/null"
    ).stdout
    lines = listing.split("entry train\n")[1].split("entry ")[0].splitlines()
    found = [re.findall(r"^  wave \d+: \w+, (\d+) blocks of \d+: (.*)", line)[0] for line in lines]
    return [Launch(int(blocks), jobs.split(" | ")) for blocks, jobs in found]


class Step(harness.TestCase):
    def test_it_is_few_launches(self) -> None:
        for name, limit in MAX_LAUNCHES.items():
            print(f"{name}: {len(step_of(name))} launches")
            self.assertLessEqual(len(step_of(name)), limit)

    def test_few_launches_leave_half_the_gpu_idle(self) -> None:
        """Those are sums that end in one number, a recurrence over 32 samples, and RoPE's frequencies.

        For an embedding's gradient, six more sort the 1,024 tokens.
        """
        for name in MAX_LAUNCHES:
            narrow = [launch for launch in step_of(name) if 2 * launch.blocks < MULTIPROCESSORS]
            self.assertLessEqual(len(narrow), 5 + 6 if name == "llama-tiny" else 4, narrow)

    def test_the_last_launch_updates_every_parameter(self) -> None:
        # The embedding, 9 tensors in each of 6 layers, and the last norm.
        self.assertGreaterEqual(len(step_of("llama-tiny")[-1].jobs), 1 + 9 * 6 + 1)


if __name__ == "__main__":
    harness.main()
