"""A step of a language model: packed rows, adapters, recomputation, logits in blocks, and bf16."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import autocast
import harness
import sequences_test
from checkpoints import random_bytes
from families import FAMILIES, folder_of, sample
from harness import FHC, MODEL, ROOT, Library, new_folder, relative_error, sets, succeed
from tensors import Tensor, Tensors

# The second example begins within a chunk of a recurrence and ends in the next, and the third is shorter
# than a convolution. The first two tokens of each are its prompt.
LENGTHS, PROMPT = [21, 30, 3, 14], 2
TRAINING = ["training=true", "train.batch=1", "train.rate=0.02", "lora.rank=3"]


def row_of(examples: Sequence[Sequence[int]]) -> Tensors:
    tokens = [token for example in examples for token in example]
    starts = [sum(map(len, examples[:i])) for i, example in enumerate(examples) for _ in example]
    ignored = bytes(place < PROMPT for example in examples for place in range(len(example)))
    shape = (1, len(tokens))
    row = {"tokens": Tensor.of("I32", shape, tokens), "ignored": Tensor("BOOL", shape, ignored)}
    return row | ({"starts": Tensor.of("I32", shape, starts)} if len(examples) > 1 else {})


EXAMPLES = [[draw % 29 for draw in random_bytes(str(length), length)] for length in LENGTHS]


class PackedRows(harness.TestCase):
    def assert_packs(self, library: Library, weights: Path | str) -> Tensors:
        """A step comes first, since an adapter's A has no gradient while its B is zero."""
        calls = [("train", row_of(EXAMPLES)), ("gradients", row_of(EXAMPLES))]
        calls += [("gradients", row_of([example])) for example in EXAMPLES]
        _, packed, *apart = library.calls(Path(weights), calls, threads=2)
        counts = [length - PROMPT for length in LENGTHS]
        for name, tensor in packed.items():
            each = zip(*(outputs[name].values() for outputs in apart), strict=True)
            mean = [sum(x * n for x, n in zip(values, counts, strict=True)) / sum(counts) for values in each]
            self.assertLess(relative_error(tensor.values(), mean), harness.TOLERANCE, name)
        return packed

    def family(self, name: str, *settings: str) -> Tensors:
        return self.assert_packs(
            Library(*FAMILIES[name].arguments(folder_of(name)), *sets(*TRAINING, *settings)), folder_of(name)
        )

    def test_the_delta_rule(self) -> None:
        self.assertIn(
            "grad.model.layers.0.linear_attn.in_proj_a.lora_A.weight",
            self.family("qwen3_5", "lora.targets=all-linear"),
        )

    def test_mamba_with_experts_a_router_and_a_tied_head(self) -> None:
        found = self.family(
            "granitemoehybrid", 'lora.targets=["in_proj", "v_proj", "up_proj", "router", "lm_head"]'
        )
        self.assertEqual(
            found["grad.model.layers.1.block_sparse_moe.experts.up_proj.lora_B.weight"].shape, (5, 7, 3)
        )
        self.assertIn("grad.lm_head.lora_A.weight", found)

    def test_learnt_positions_with_and_without_recomputation(self) -> None:
        options = [*sequences_test.settings(sequences_test.GPT2), *sets(*TRAINING)]
        plain, again = (
            self.assert_packs(Library(ROOT / "models/gpt2.cpp", *options, *sets(f"train.recompute={x}")), "-")
            for x in ("false", "true")
        )
        for name, tensor in plain.items():
            self.assertLess(relative_error(again[name].values(), tensor.values()), 1e-5, name)

    def test_every_family(self) -> None:
        if not os.environ.get("FHC_ALL_FAMILIES"):
            self.skipTest("FHC_ALL_FAMILIES=1 tunes every family")
        for name, family in FAMILIES.items():
            if family.gpu:
                with self.subTest(name):
                    self.family(name, "lora.targets=all-linear", "train.recompute=true")
        mamba = sequences_test.settings(sequences_test.RECURRENT)
        self.assert_packs(
            Library(ROOT / "models/mamba2.cpp", *mamba, *sets(*TRAINING, "train.recompute=true")), "-"
        )


class LogitsInBlocks(harness.TestCase):
    """The last block is short, and the head is trained, so that its gradient is summed over the blocks."""

    ROWS, LENGTH, VOCABULARY = 2, 531, 4001
    SIZES = (
        "hidden_size=8",
        "intermediate_size=8",
        "num_hidden_layers=1",
        "num_attention_heads=1",
        "training=true",
    )
    OPTIONS = (MODEL, *sets(*SIZES, f"vocab_size={VOCABULARY}"), "--entry", "gradients")

    def test_gradients_are_the_evaluators(self) -> None:
        sizes = sets(f"train.batch={self.ROWS}", f"train.length={self.LENGTH}")
        succeed(FHC, "check", *self.OPTIONS, *sizes, "--size", f"batch={self.ROWS}", "--no-gradients")

    def test_the_logits_are_never_stored(self) -> None:
        settings = sets(
            "train.batch=7", "train.length=2048", "lora.rank=2", 'lora.targets=["q_proj", "lm_head"]'
        )
        text = succeed(
            FHC, "build", *self.OPTIONS[:-2], *settings, "--emit", "mlir", "-o", "/dev/stdout"
        ).stdout
        for entry in ("train", "evaluate"):
            (arena,) = re.findall(rf'fh.entry "{entry}" attributes {{arena_bytes = (\d+)(?!.*narrowed)', text)
            self.assertLess(int(arena), 4 * 7 * 2048 * self.VOCABULARY / 3)


class MixedPrecision(harness.TestCase):
    def assert_follows_autocast(self, *options: object) -> Tensors:
        weights = autocast.CHECKPOINT.write(new_folder())
        library = Library(MODEL, "--weights", weights, *sets(*autocast.SETTINGS), *options)
        batch = {"tokens": autocast.batch()}
        gradients, *steps = library.calls(
            weights, [("gradients", batch), *[("train", batch)] * autocast.STEPS]
        )
        recorded = json.loads(autocast.RECORDED.read_text())
        for name, expected in recorded["gradients"].items():
            self.assertLess(
                relative_error(sample(gradients[name].values()), expected), autocast.GRADIENT_TOLERANCE, name
            )
        for step, expected in zip(steps, recorded["losses"], strict=True):
            self.assertAlmostEqual(step["loss"].values()[0] / expected, 1, delta=autocast.LOSS_TOLERANCE)
        return gradients

    def test_both_back_ends_round_alike_and_follow_autocast(self) -> None:
        on_cpu = self.assert_follows_autocast()
        driver = {"LD_LIBRARY_PATH": str(harness.STAND_IN_DRIVER), "PTXSIM_DEVICE": "sm_80"}
        with mock.patch.dict(os.environ, driver):
            on_gpu = self.assert_follows_autocast("--target", "cuda:sm_80")
        self.assertLess(relative_error(on_gpu["loss"].values(), on_cpu["loss"].values()), 1e-3)

    def test_a_gpu_multiplies_on_tensor_cores_in_bf16(self) -> None:
        weights = autocast.CHECKPOINT.write(new_folder())
        ptx = harness.emit("ptx", weights, *sets(*autocast.SETTINGS), "--target", "cuda:sm_80").read_text()
        kernels = {text.partition("(")[0]: text for text in ptx.split(".entry ")[1:]}
        in_bf16 = {name for name, text in kernels.items() if re.search(r"mma\.sync\S*\.bf16\.bf16", text)}
        self.assertIn("fh_attention_grad_part2", in_bf16)
        self.assertGreaterEqual(len(in_bf16), 5)


if __name__ == "__main__":
    harness.main()
