"""A text's logits do not depend on the others in its batch, on the threads or on what the slots hold.

With FHC_ALL_FAMILIES=1, every family is tried on the CPU and in the PTX interpreter.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import families
import harness
from checkpoints import Config
from families import FAMILIES, folder_of
from harness import FHC, ROOT, Library, new_folder, run, succeed

# Attention has several tiles of keys, a ring wraps, and a recurrence takes a snapshot.
CONTEXT, LONGEST = 400, 330
# Quantized blocks need multiples of 32.
WIDE: Config = {
    "hidden_size": 96,
    "intermediate_size": 64,
    "max_position_embeddings": CONTEXT,
    "vocab_size": 83,
}
DENSE = (
    families.SIZES
    | WIDE
    | {"model_type": "qwen3", "head_dim": 32, "num_attention_heads": 6, "num_key_value_heads": 2}
)
MIXTURE = families.QWEN3_MOE | WIDE | {"head_dim": 32, "moe_intermediate_size": 32}
DELTA_RULE = (
    families.QWEN3_5_TEXT | WIDE | {"num_attention_heads": 4, "head_dim": 40, "linear_value_head_dim": 16}
)
MAMBA = families.GRANITE_HYBRID | WIDE | {"mamba_d_head": 16, "shared_intermediate_size": 32}
RING = families.GEMMA4_SMALL | WIDE | {"sliding_window": 70, "enable_moe_block": True}
GPT2: Config = {"vocab_size": 83, "n_layer": 2, "n_embd": 48, "n_head": 3, "n_positions": CONTEXT}
RECURRENT: Config = {
    "vocab_size": 83,
    "num_hidden_layers": 2,
    "hidden_size": 16,
    "num_heads": 4,
    "head_dim": 8,
    "state_size": 5,
    "n_groups": 2,
}
# Only transformers reads these.
UNREAD = ("mamba_chunk_size", "mamba_d_head", "mlp_bias", "mrope_section", "vocab_size_per_layer_input")


def settings(config: Any, key: str = "") -> Iterator[str]:
    if not isinstance(config, dict | list):
        yield from ("--set", f"{key}={json.dumps(config).strip(chr(34))}")
        return
    for name, value in config.items() if isinstance(config, dict) else enumerate(config):
        if not str(name).endswith("_token_id") and name not in UNREAD:
            yield from settings(value, f"{key}.{name}".removeprefix("."))


def rounds(library: Library, weights: Path | str, texts: int, longest: int, *threads: int) -> list[Config]:
    batcher = Path(os.environ["FHC_CALLER"]).with_name("batcher")
    output = succeed(batcher, library.path, weights, texts, longest, *threads).stdout
    return [json.loads(line) for line in output.splitlines()]


class OnTheCpu(harness.TestCase):
    def assert_same_bits(self, source: str, config: Config, *options: object) -> None:
        chunk = () if source in ("gpt2.cpp", "mamba2.cpp") else ("--set", "chunk=48")
        library = Library(ROOT / "models" / source, *settings(config), *chunk, "--slots", 16, *options)
        self.assertNotIn("warning", library.warnings)
        results = rounds(library, "-", 16, LONGEST, 1, 2, 3)
        self.assertEqual([(one["different_rows"], one["worst_error"]) for one in results], [(0, 0)] * 6)
        self.assertGreater(min(one["rows"] for one in results), 200)
        self.assertGreater(max(one["most_at_once"] for one in results), 10)
        self.assertGreater(min(one["reused_tokens"] for one in results if one["cache"] == "warm"), 255)

    def assert_same_bits_in_both_types(self, source: str, config: Config, *quantized: object) -> None:
        for options in [(), ("--quantize", "q4_0", *quantized)]:
            with self.subTest(options):
                self.assert_same_bits(source, config, *options)

    def test_a_dense_model(self) -> None:
        self.assert_same_bits_in_both_types("llama.cpp", DENSE, "--kv-cache", "int8")

    def test_a_mixture(self) -> None:
        self.assert_same_bits_in_both_types("qwen3_moe.cpp", MIXTURE, "--kv-cache", "f16")

    def test_a_hybrid(self) -> None:
        self.assert_same_bits_in_both_types("qwen3_5.cpp", DELTA_RULE)

    def test_a_hybrid_with_experts_on_the_oldest_instruction_set(self) -> None:
        self.assert_same_bits(
            "granite.cpp", MAMBA, "--target", "x86-64-v1" if os.uname().machine == "x86_64" else "native"
        )

    def test_rings_and_a_shared_cache(self) -> None:
        self.assert_same_bits("gemma4.cpp", RING)

    def test_sums_that_are_taken_in_chunks_on_avx2(self) -> None:
        target = "x86-64-v3" if "avx2" in harness.cpu_info("flags") else "native"
        config = DENSE | {
            "hidden_size": 40,
            "intermediate_size": 4200,
            "dtype": "float16",
            "model_type": "qwen2",
        }
        self.assert_same_bits("llama.cpp", config, "--target", target)

    def test_models_that_write_their_own_entries(self) -> None:
        self.assert_same_bits("gpt2.cpp", GPT2)
        self.assert_same_bits("mamba2.cpp", RECURRENT)


class Families(harness.TestCase):
    """Batched texts are compared with each text alone, which families_test.py compares with transformers."""

    def test_in_the_interpreter(self) -> None:
        chosen = [name for name, family in FAMILIES.items() if family.gpu]
        for name in chosen if os.environ.get("FHC_ALL_FAMILIES") else ("gpt_oss", "granitemoehybrid"):
            family = FAMILIES[name]
            driver = {"LD_LIBRARY_PATH": str(harness.STAND_IN_DRIVER), "PTXSIM_DEVICE": family.gpu}
            with self.subTest(name), mock.patch.dict(os.environ, driver):
                options = ("--slots", 3, "--target", f"cuda:{family.gpu}")
                results = rounds(
                    Library(*family.arguments(folder_of(name)), *options), folder_of(name), 4, 22, 1
                )
                self.assertLess(max(one["worst_error"] for one in results), harness.TOLERANCE)
                self.assertEqual(max(one["most_at_once"] for one in results), 3)

    def test_on_the_cpu(self) -> None:
        for name in FAMILIES if os.environ.get("FHC_ALL_FAMILIES") else ("gpt_oss",):
            family = FAMILIES[name]
            with self.subTest(name):
                library = Library(*family.arguments(folder_of(name)), "--slots", 6)
                results = rounds(library, folder_of(name), 12, family.length, 2)
                self.assertEqual([one["different_rows"] for one in results], [0, 0])


class Slots(harness.TestCase):
    def test_only_a_language_model_has_them(self) -> None:
        result = run(
            FHC, "build", ROOT / "examples/moving_average.cpp", "--slots", 2, "-o", new_folder() / "average"
        )
        self.assert_refused(result, "--slots needs a language model")

    def test_idle_ones_take_no_memory_and_bench_counts_all_sequences(self) -> None:
        program = new_folder() / "dense"
        config = DENSE | {"max_position_embeddings": 32768}
        succeed(
            FHC, "build", harness.MODEL, *settings(config), "--context", 32768, "--slots", 64, "-o", program
        )
        bench = (program, "bench", "--json", "--prompt-tokens", 8, "--new-tokens", 4, "--repeat", 1)
        output, peak = harness.with_peak_memory(*bench, "--sequences", 3, "--depth", "70,5")
        self.assertLess(peak, 100e6)  # The slots have 2 GB.
        report = json.loads(output)
        self.assertEqual((report["sequences"], report["new_tokens"]), (3, 4))
        # A median is under twice the mean, so one sequence gives under 2 tokens a step. A busy machine
        # only lowers the figure, and so gets further tries.
        tries = (json.loads(succeed(*bench, "--sequences", 3).stdout) for _ in range(30))
        in_step = (one["decode_tokens_per_s"] * one["entries"]["next"]["median_us"] / 1e6 for one in tries)
        self.assertTrue(any(2 < tokens < 6 for tokens in in_step))
        self.assert_refused(run(*bench, "--sequences", 65), "--slots 65")


if __name__ == "__main__":
    harness.main()
