"""What makes the training presets fast and small, asserted without a clock."""

import re

import harness
from harness import FHC, MODEL, new_folder, succeed

MB = 10**6


def train_entry(model: str, preset: str, *options: str) -> str:
    output = new_folder() / "model.mlir"
    config = MODEL.with_name(f"{preset}.toml")
    succeed(
        FHC, "build", MODEL.with_name(model), "--config", config, *options, "--emit", "mlir", "-o", output
    )
    (entry,) = re.findall(r'^  fh\.entry "train".*?^  }', output.read_text(), re.DOTALL | re.MULTILINE)
    return str(entry)


def number(entry: str, attribute: str) -> int:
    (found,) = re.findall(rf"{attribute} = (\d+)", entry)
    return int(found)


class Plans(harness.TestCase):
    def assert_all_matmuls_run_in_blocks(self, entry: str) -> None:
        (loop,) = re.findall(r"^    \S+ = fh\.loop [^\n]*batch = .*?^    }", entry, re.DOTALL | re.MULTILINE)
        self.assertGreater(loop.count("@contract"), 50)
        self.assertEqual(loop.count("@contract"), entry.count("@contract"))

    def test_a_sample_of_mamba2_fits_in_a_cache_at_any_batch(self) -> None:
        entry = train_entry("mamba2.cpp", "mamba2-hft", "--set", "train.batch=512")
        self.assert_all_matmuls_run_in_blocks(entry)
        self.assertLess(number(entry, "private_bytes"), 4 * MB)
        self.assertLess(number(entry, "arena_bytes"), 512 * MB / 2)
        self.assertLess(entry.count("fh.launch"), 550)

    def test_the_tft_takes_no_weight_gradient_step_by_step(self) -> None:
        entry = train_entry("tft.cpp", "tft")
        self.assert_all_matmuls_run_in_blocks(entry)
        self.assertLess(number(entry, "private_bytes"), 12 * MB)
        self.assertLess(number(entry, "arena_bytes"), 20 * MB)
        scans = re.findall(r"^      \S+ = fh\.loop .*?^      }", entry, re.DOTALL | re.MULTILINE)
        self.assertEqual([scan.count("@contract") for scan in scans], [1, 1, 2, 2])

    def test_the_kernels_of_a_block_can_be_checked_one_by_one(self) -> None:
        model = (MODEL.with_name("mamba2.cpp"), "--config", MODEL.with_name("mamba2-hft.toml"))
        small = ("--set", "num_hidden_layers=1", "--set", "data.history=64", "--size", "batch=3")
        result = succeed(FHC, "check", *model, *small, "--entry", "train", "--kernels", "--no-gradients")
        self.assertIn("launches", result.stdout + result.stderr)


if __name__ == "__main__":
    harness.main()
