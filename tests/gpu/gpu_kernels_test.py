"""What a GPU's speed rests on, as far as it shows without one."""

import json
import math
import os
import re
import shutil
import tomllib
import unittest
from functools import cache
from typing import Any

import harness
from checkpoints import tensor_shapes
from gguf_mixes import mixed_file
from gpu_cases import MODELS, preset
from harness import FHC, MODEL, new_folder, succeed

LAYERS = 3
SHAPE = {"num_hidden_layers": LAYERS, "vocab_size": 1024}
MATRIX_BITS = {"f16": 16.0, "q4_0": 4.5}
LAYER_LAUNCHES = 5  # as docs/gpu.md has it
OTHER_LAUNCHES = 6  # the embedding, two for RoPE's angles, the logits, and two for the top-k
STEPS = 2  # `bench` warms up once


@cache
def decode_counters(storage: str) -> Any:
    program, counters = new_folder() / "qwen", new_folder() / "counters.json"
    options = ["--kv-cache", "f16"] if storage == "f16" else ["--kv-cache", "int8", "--quantize", storage]
    succeed(FHC, "build", *preset("qwen2.5-0.5b", **SHAPE), *options, "--target", "cuda:sm_90", "-o", program)
    decode = ["--prompt-tokens", 0, "--new-tokens", 1, "--repeat", 1]
    succeed("env", f"PTXSIM_COUNTERS={counters}", program, "bench", *decode)
    return json.loads(counters.read_text())


def granite() -> list[object]:
    settings = [
        "--set",
        "num_hidden_layers=1",
        "--set",
        "vocab_size=32",
        "--quantize",
        "q4_0",
        "--kv-cache",
        "f16",
    ]
    return [MODELS / "granite.cpp", "--config", MODELS / "granite-3.1-1b-a400m.toml", *settings]


class Decode(harness.TestCase):
    def test_a_step_is_one_graph_of_few_launches(self) -> None:
        for storage in MATRIX_BITS:
            total = decode_counters(storage)["total"]
            print(f"{storage}: {total['launches'] / STEPS:g} launches for {LAYERS} layers")
            self.assertEqual(total["graph_launches"], STEPS)
            self.assertLessEqual(total["launches"] / STEPS, LAYER_LAUNCHES * LAYERS + OTHER_LAUNCHES)

    def test_the_weights_are_fetched_once(self) -> None:
        config = tomllib.loads((MODELS / "qwen2.5-0.5b.toml").read_text()) | SHAPE
        shapes = tensor_shapes(config).values()
        for storage, bits in MATRIX_BITS.items():
            needed = sum(math.prod(shape) * (bits if len(shape) == 2 else 16) / 8 for shape in shapes)
            weights = min(decode_counters(storage)["allocations"], key=lambda x: abs(x["bytes"] - needed))
            self.assertAlmostEqual(weights["bytes"] / needed, 1, delta=0.01)
            # Every other matmul follows a norm, whose weights each of its blocks reads.
            matmuls = [x for x in decode_counters(storage)["launches"] if "contract" in x["kernel"]]
            rereads = sum(launch["blocks"] - 1 for launch in matmuls[: 4 * LAYERS + 1 : 2])
            ratio = (32 * weights["sectors_loaded"] / STEPS - rereads * 2 * config["hidden_size"]) / needed
            print(f"{storage}: a step fetches {ratio:.3f} times the weights")
            self.assertTrue(1 <= ratio <= 1.1, ratio)


class Experts(harness.TestCase):
    def test_a_step_is_one_graph_that_fetches_only_the_chosen_experts(self) -> None:
        program, counters = new_folder() / "granite", new_folder() / "counters.json"
        succeed(FHC, "build", *granite(), "--target", "cuda:sm_90", "-o", program)
        decode = ["--prompt-tokens", 0, "--new-tokens", 1, "--repeat", 1]
        succeed("env", f"PTXSIM_COUNTERS={counters}", program, "bench", *decode)
        counted = json.loads(counters.read_text())
        self.assertEqual(counted["total"]["graph_launches"], STEPS)

        width, bytes_each = 1024, MATRIX_BITS["q4_0"] / 8
        expert = 3 * 512 * width * bytes_each
        others = (3 * width + 32) * width * bytes_each + 32 * width * 4  # attention, embedding and router
        weights = min(counted["allocations"], key=lambda x: abs(x["bytes"] - 32 * expert - others))
        # All that is fetched beyond one reading of the other weights counts against the experts.
        ratio = (32 * weights["sectors_loaded"] / STEPS - others) / (8 * expert)
        print(f"a step fetches {ratio:.3f} times the chosen experts' bytes")
        self.assertTrue(1 <= ratio <= 1.15, ratio)


# These have few kernels that the others lack, and ptxas takes long.
on_request = unittest.skipUnless(
    os.environ.get("FHC_EVERY_TARGET"), "FHC_EVERY_TARGET=1 assembles further models"
)


class Assembler(harness.TestCase):
    def check(self, *arguments: object, gpu: str = "sm_90a") -> None:
        ptxas = shutil.which("ptxas") or shutil.which("/usr/local/cuda/bin/ptxas")
        if ptxas is None:
            raise unittest.SkipTest("ptxas is not installed")
        ptx = new_folder() / "model.ptx"
        succeed(FHC, "build", *arguments, "--target", f"cuda:{gpu[:5]}", "--emit", "ptx", "-o", ptx)
        log = succeed(ptxas, "-v", f"-arch={gpu}", ptx, "-o", ptx.with_suffix(".cubin")).stderr
        frames = dict(re.findall(r"Function properties for (\w+)\s+(.*)", log))
        self.assertEqual(len(frames), ptx.read_text().count(".entry "))
        clean = "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
        self.assertEqual({name: frame for name, frame in frames.items() if frame != clean}, {})
        self.assertNotRegex(log, r"C75\d\d|serialized")

    def test_qwen(self) -> None:
        self.check(*preset("qwen2.5-0.5b", num_hidden_layers=2), "--kv-cache", "f16", "--tf32")

    def test_llama_quantized(self) -> None:
        self.check(
            *preset("llama-3-8b", num_hidden_layers=2), "--kv-cache", "int8", "--quantize", "q4_0", "--tf32"
        )

    @on_request
    def test_llama_quantized_before_hopper(self) -> None:
        options = ["--kv-cache", "int8", "--quantize", "q4_0"]
        self.check(*preset("llama-3-8b", num_hidden_layers=2), *options, gpu="sm_80")

    @on_request
    def test_qwen_as_llama_quantize_writes_q4_0(self) -> None:
        self.check(MODEL, "--weights", mixed_file("qwen2.5-0.5b", "q4_0", {"ffn_down": "q4_1"}))

    def test_qwen_in_q4_k_m_before_hopper(self) -> None:
        file = mixed_file("qwen2.5-0.5b", "q4_k", {"attn_v": "q6_k", "ffn_down": "q6_k"})
        self.check(MODEL, "--weights", file, gpu="sm_80")

    @on_request
    def test_llama_with_a_table_of_codes(self) -> None:
        file = mixed_file("llama-3.2-1b", "iq4_xs", {"attn_v": "q5_k", "ffn_down": "q5_k"})
        self.check(MODEL, "--weights", file)

    def test_granite_with_experts(self) -> None:
        self.check(*granite())

    def test_llama_training(self) -> None:
        self.check(*preset("llama-tiny", num_hidden_layers=2), "--tf32")

    @on_request
    def test_mamba2(self) -> None:
        self.check(*preset("mamba2-hft", num_hidden_layers=2), "--tf32")

    @on_request
    def test_tft(self) -> None:
        self.check(*preset("tft"), "--tf32")


if __name__ == "__main__":
    harness.main()
