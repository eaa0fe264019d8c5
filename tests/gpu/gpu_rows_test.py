"""The structure of a decode step's matmuls on Hopper."""

import json
import re
from functools import cache
from typing import Any

import harness
from gpu_cases import preset
from harness import FHC, new_folder, succeed

# The feed-forward width is deep enough to tempt the compiler into a sum in parts.
MODEL = [*preset("qwen2.5-0.5b", num_hidden_layers=1, vocab_size=1024, context=2), "--target", "cuda:sm_90"]
STORAGE = {"f16": ["--kv-cache", "f16"], "q4_0": ["--kv-cache", "int8", "--quantize", "q4_0"]}
# Queries, keys and values; output; gate and up; down; logits.
BLOCKS = {"f16": [160, 224, 264, 224, 256], "q4_0": [62, 112, 264, 112, 128]}
STEPS = 2  # `bench` warms up once


@cache
def decode(storage: str) -> tuple[Any, bytes]:
    """Returns the interpreter's counters, and the program."""
    program, counters = new_folder() / "qwen", new_folder() / "counters.json"
    succeed(FHC, "build", *MODEL, *STORAGE[storage], "-o", program)
    one_token = ["--prompt-tokens", 0, "--new-tokens", 1, "--repeat", 1]
    succeed("env", f"PTXSIM_COUNTERS={counters}", program, "bench", *one_token)
    return json.loads(counters.read_text()), program.read_bytes()


def matmuls(storage: str) -> list[Any]:
    launches = [x for x in decode(storage)[0]["launches"] if x["kernel"].startswith("fh_contract")]
    return launches[: len(launches) // STEPS]


class Rows(harness.TestCase):
    def test_each_matmul_is_one_launch_that_spreads_as_far_as_its_columns_allow(self) -> None:
        for storage, blocks in BLOCKS.items():
            self.assertEqual([launch["blocks"] for launch in matmuls(storage)], blocks)
            self.assertEqual([name for name in decode(storage)[0]["kernels"] if "reduce" in name], [])

    def test_no_lanes_meet_in_a_bank(self) -> None:
        for storage in STORAGE:
            kernels = decode(storage)[0]["kernels"]
            self.assertEqual(
                {kernels[launch["kernel"]]["bank_conflicts"] for launch in matmuls(storage)}, {0}
            )

    def test_weights_are_asked_for_before_the_wait(self) -> None:
        for storage in STORAGE:
            program = decode(storage)[1]
            for launch in matmuls(storage):
                start = program.index(f".entry {launch['kernel']}(".encode())
                early = program[start : program.index(b"griddepcontrol.wait", start)]
                self.assertGreaterEqual(len(re.findall(rb"ld\.global\.(?:v4\.b32|v2\.b64)", early)), 4)


if __name__ == "__main__":
    harness.main()
