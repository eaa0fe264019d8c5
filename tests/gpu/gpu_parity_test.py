"""The pack's parity part passes against the stand-in, and fails when it should."""

import gzip
import struct
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import harness
import tensors
from gpu_cases import STORIES
from harness import Result, new_folder, present_or_skip, run, succeed

PACKER = Path(__file__).with_name("gpu_pack.py")


@cache
def pack(name: str) -> Path:
    """The pack is moved, as it would be to another machine."""
    succeed(sys.executable, "-B", PACKER, made := new_folder(), "--target", "cuda", "--only", name)
    return made.rename(new_folder() / "moved")


def check(name: str, *environment: str) -> Result:
    script = pack(name) / "check.py"
    return run(
        "env", "-u", "PYTHONPATH", "PTXSIM_DEVICE=sm_90", *environment, sys.executable, script, "parity"
    )


class Parity(harness.TestCase):
    def assert_passes(self, name: str) -> str:
        report = check(name)
        print(report.stdout, end="")
        self.assertRegex(report.stdout, rf"^parity {name} \(\d+ s\) ok", report.stderr)
        self.assertEqual(report.returncode, 0)
        return report.stdout

    def test_rms_norm_and_quantized_products(self) -> None:
        self.assert_passes("operations")

    def test_a_qwen_layer(self) -> None:
        self.assert_passes("qwen-layer")

    def test_attention_over_an_int8_cache(self) -> None:
        self.assert_passes("int8-cache")

    def test_three_steps_of_mamba2(self) -> None:
        self.assert_passes("mamba2")

    def test_three_steps_of_the_tft(self) -> None:
        self.assert_passes("tft")

    def test_two_steps_in_bf16(self) -> None:
        self.assert_passes("llama-bf16")

    def test_a_hybrid_with_experts_alone_and_in_a_batch(self) -> None:
        self.assertIn("3 texts at once", self.assert_passes("granite-hybrid"))

    def test_a_hybrid_with_the_delta_rule(self) -> None:
        self.assert_passes("qwen3.5")

    def test_an_encoder_decoder(self) -> None:
        self.assert_passes("t5")

    def test_stories260k(self) -> None:
        present_or_skip(STORIES)
        self.assert_passes("stories")

    def test_one_wrong_element_fails(self) -> None:
        file = pack("operations") / "parity/operations/expected.safetensors"
        self.addCleanup(file.write_bytes, file.read_bytes())
        expected = tensors.load(file)
        y = expected["0/y"]
        wrong = replace(y, data=y.data[:-4] + struct.pack("<f", y.values()[-1] + 0.01))
        tensors.save(file, expected | {"0/y": wrong})
        report = check("operations")
        self.assertEqual(report.returncode, 1)
        self.assertIn("FAILED: 0/y[895] is", report.stdout)

    def test_a_text_that_its_batch_changes_fails(self) -> None:
        file = pack("granite-hybrid") / "parity/granite-hybrid/batcher.gz"
        self.addCleanup(file.write_bytes, file.read_bytes())
        file.write_bytes(gzip.compress(b"""#!/bin/sh\necho '{"worst_error": 0.002, "most_at_once": 3}'\n"""))
        report = check("granite-hybrid")
        self.assertEqual(report.returncode, 1)
        self.assertIn("FAILED: the logits of a text in a batch are off by 2.0e-03", report.stdout)

    def test_no_gpu_fails(self) -> None:
        report = check("operations", "PTXSIM_DEVICE=none")
        self.assertEqual(report.returncode, 1)
        self.assertIn("the driver finds none", report.stdout)

    def test_another_folder_is_not_replaced(self) -> None:
        (note := new_folder() / "note").write_text("mine")
        self.assert_refused(run(sys.executable, "-B", PACKER, note.parent), "something other than a pack")
        self.assertEqual(note.read_text(), "mine")


if __name__ == "__main__":
    harness.main()
