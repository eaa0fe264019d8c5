"""What `fhc explain` estimates for decode, against a trial of the same structure that ran on an H200."""

import json
from functools import cache
from typing import Any

import harness
from gpu_cases import preset
from harness import FHC, succeed

# Tokens a second at depth 128, in bf16 and Q4_0, as hand-written kernels gave on an H200.
TRIALS = {"llama-3-8b": (251, 655), "llama-3.2-1b": (1246, 2631), "qwen2.5-0.5b": (1644, 2443)}
STORAGES = (("--set", "dtype=bfloat16"), ("--quantize", "q4_0"))


@cache
def decode_step(name: str, storage: tuple[str, str], past: int = 127, **settings: int) -> Any:
    options = [*preset(name, **settings), *storage, "--kv-cache", "f16", "--target", "cuda:sm_90", "--tf32"]
    sizes = ["--entry", "next", "--size", "chunk=1", "--size", f"past={past}"]
    return json.loads(succeed(FHC, "explain", *options, *sizes, "--json").stdout)["entries"][0]


class Decode(harness.TestCase):
    def test_the_estimates_are_within_a_quarter_of_the_trial(self) -> None:
        for name, rates in TRIALS.items():
            for storage, rate in zip(STORAGES, rates, strict=True):
                estimate = 1 / decode_step(name, storage)["estimated_seconds"]
                print(f"{name} {storage[1]}: {estimate:.0f} tokens a second against {rate}")
                self.assertAlmostEqual(estimate / rate, 1, delta=0.25)

    def test_the_kernels_add_up_to_the_step(self) -> None:
        step = decode_step("qwen2.5-0.5b", STORAGES[0])
        total = sum(kernel["estimated_seconds"] * kernel["iterations"] for kernel in step["kernels"])
        self.assertAlmostEqual(total / step["estimated_seconds"], 1)

    def test_a_layer_is_five_launches_or_six_with_a_long_cache(self) -> None:
        for past, launches in ((127, 5), (4000, 6)):
            few, more = (decode_step("llama-3-8b", STORAGES[1], past, num_hidden_layers=n) for n in (2, 3))
            self.assertEqual(more["launches"] - few["launches"], launches)


if __name__ == "__main__":
    harness.main()
