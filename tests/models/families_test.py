"""Each family gives transformers' logits: whole and token by token, from GGUF, and in the PTX interpreter.

With FHC_ALL_FAMILIES=1, each runs on both GPU targets.
"""

import json
import math
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path
from unittest import mock

import families
import harness
import tensors
from checkpoints import Config
from families import CHUNK, FAMILIES, Family, folder_of, recorded
from harness import FHC, ROOT, Call, Library, Program, new_folder, relative_error, run, succeed
from tensors import Tensor, integers, stack

# The first has a ring cache and the second a recurrent state. Each can rewind by this many tokens.
REACHES = {"gemma3": CHUNK, "qwen3_5": 0}
# Between them these have every kind of layer.
USUAL_ON_GPU = {"phi3", "qwen3_5_moe", "granitemoehybrid", "gemma2", "gemma4-large", "gpt_oss"}


@cache
def on_cpu(name: str) -> Library:
    return Library(*FAMILIES[name].arguments(folder_of(name)))


@cache
def from_gguf(name: str) -> Program:
    family, program = FAMILIES[name], new_folder() / name
    succeed(FHC, "build", *family.arguments(family.gguf()), "-o", program)
    return Program(program)


def next_call(tokens: Sequence[int], past: int) -> Call:
    return "next", {"tokens": integers(tokens), "past": Tensor.of("I32", [], [past])}


def in_chunks(tokens: Sequence[int], ends: Sequence[int]) -> list[Call]:
    return [next_call(tokens[past:end], past) for past, end in pairwise([0, *ends])]


def uneven_ends(length: int) -> list[int]:
    """Some of these chunks run over the end of a ring."""
    return [end for end in accumulate([3, CHUNK, CHUNK, 1, 2, CHUNK, 3, CHUNK, 1, 1]) if end <= length]


class Logits(harness.TestCase):
    def assert_matches(self, family: Family, library: Library) -> None:
        tokens, expected, ends = family.tokens(), recorded()[family.name], uneven_ends(family.length)
        singly = in_chunks(tokens, range(1, family.length + 1))
        calls = [("logits", {"tokens": integers(tokens)}), *singly, *in_chunks(tokens, ends)]
        whole, *rows = [outputs["logits"] for outputs in library.calls(folder_of(family.name), calls)]
        self.assert_close(whole, expected)
        self.assert_close(stack(rows[: family.length]), expected)
        self.assert_close(stack(rows[family.length :]), expected.rows([end - 1 for end in ends]))
        self.assertEqual(library.warnings, "")

    def test_on_the_cpu(self) -> None:
        for name, family in FAMILIES.items():
            with self.subTest(name):
                self.assert_matches(family, on_cpu(name))

    def test_in_the_interpreter(self) -> None:
        for name, family in FAMILIES.items():
            for gpu in ("sm_80", "sm_90"):
                is_usual = name in USUAL_ON_GPU and gpu == family.gpu
                if not is_usual and not (family.gpu and os.environ.get("FHC_ALL_FAMILIES")):
                    continue
                driver = {"LD_LIBRARY_PATH": str(harness.STAND_IN_DRIVER), "PTXSIM_DEVICE": gpu}
                with self.subTest(name, gpu=gpu), mock.patch.dict(os.environ, driver):
                    arguments = family.arguments(folder_of(name))
                    self.assert_matches(family, Library(*arguments, "--target", f"cuda:{gpu}"))

    def test_from_gguf(self) -> None:
        for name, family in FAMILIES.items():
            if family.gguf_length:
                with self.subTest(name):
                    logits = from_gguf(name).call("logits", family.tokens()[: family.gguf_length])
                    self.assert_close(logits, recorded()[name].rows(range(family.gguf_length)))

    def test_gradients(self) -> None:
        for name, family in FAMILIES.items():
            if not family.has_gradients:
                continue
            library = Library(*family.arguments(folder_of(name)), "--set", "training=true")
            calls = [(entry, {"tokens": family.batch()}) for entry in ("gradients", "train", "train")]
            outputs, *steps = library.calls(folder_of(name), calls)
            prefix = f"{name}/"
            expected = {
                key.removeprefix(prefix): x for key, x in recorded().items() if key.startswith(prefix)
            }
            self.assertEqual(outputs.keys(), expected.keys())
            for key, x in outputs.items():
                error = relative_error(families.sample(x.values()), expected[key].values())
                self.assertLess(error, harness.TOLERANCE, f"{name}: {key}")
            self.assertLess(steps[1]["loss"].values()[0], steps[0]["loss"].values()[0])


class Rewinding(harness.TestCase):
    def after_a_detour(self, name: str, calls: Sequence[Call]) -> list[Tensor]:
        """The state has taken the first 19 tokens, and then others up to a length of 23."""
        tokens = [*FAMILIES[name].tokens()[:19], 7, 7, 7, 7]
        before = in_chunks(tokens, [4, 8, 12, 16, 19, 23])
        return [x["logits"] for x in on_cpu(name).calls(folder_of(name), [*before, *calls])[len(before) :]]

    def test_a_ring_goes_back_as_far_as_it_declares(self) -> None:
        tokens = FAMILIES["gemma3"].tokens()
        calls = [next_call([tokens[past]], past) for past in (19, 20, 19, 20, 21)]
        expected = recorded()["gemma3"].rows([19, 20, 19, 20, 21])
        self.assert_close(stack(self.after_a_detour("gemma3", calls)), expected)

    def test_any_other_call_gives_nan_until_the_text_starts_again(self) -> None:
        for name, reach in REACHES.items():
            first = next_call(FAMILIES[name].tokens()[:1], 0)
            # The last case goes back twice, each time by less than the ring's reach.
            for pasts in ([22 - reach, 23 - reach], [24, 25], [20, 18]):
                with self.subTest(name, pasts=pasts):
                    *rows, anew = self.after_a_detour(name, [*(next_call([5], x) for x in pasts), first])
                    wrong = rows[1:] if reach and pasts[0] == 20 else rows
                    self.assertTrue(all(map(math.isnan, stack(wrong).values())))
                    self.assert_close(anew, recorded()[name].rows([0]))

    def test_a_ring_refuses_to_overrun_the_context(self) -> None:
        _, refusals = on_cpu("mistral").try_calls(folder_of("mistral"), [next_call([1, 2], 82)])
        self.assertIn("over the limit", refusals)

    def test_a_rewound_chat_equals_a_fresh_one(self) -> None:
        messages = ["thequickbrownfox", "jumps", "overthelazydog"]
        for name in REACHES:
            program = from_gguf(name).path
            # The template drops each reply. A ring can go back over the short ones, and not over the long.
            for count in (CHUNK, 4 * CHUNK):
                with self.subTest(name, count=count):
                    options = ("--max-tokens", count, "--temperature", 0, "--threads", 1)
                    chat = succeed(program, "chat", *options, stdin="\n".join(messages) + "\n").stdout
                    fresh = [
                        succeed(program, "chat", *options, stdin=text + "\n").stdout
                        for text in accumulate(messages)
                    ]
                    self.assertEqual(chat, "".join(fresh))
                    self.assertGreater(max(len(reply.strip()) for reply in fresh[:2]), count // 2)


class State(harness.TestCase):
    def test_a_windowed_layer_holds_under_a_tenth_of_a_global_one(self) -> None:
        config = families.GEMMA3_TEXT | {"sliding_window": 512, "head_dim": 256, "context": 32768}
        (file := new_folder() / "config.json").write_text(json.dumps(config))
        graph = new_folder() / "model.mlir"
        built = succeed(
            FHC, "build", ROOT / "models/gemma.cpp", "--config", file, "--emit", "mlir", "-o", graph
        )
        self.assertNotIn("copies", built.stderr)

        def elements(layer: int) -> int:
            shapes = re.findall(
                rf"fh.state @\S*layers\.{layer}\.\S+ : !fh.tensor<f32\[(.*?)\]", graph.read_text()
            )
            self.assertEqual(len(shapes), 2)
            return sum(math.prod(map(int, shape.split(","))) for shape in shapes)

        self.assertEqual(elements(0), 2 * 32768 * 256)
        self.assertLess(elements(1), elements(0) / 10)

    def test_the_delta_rule_gives_the_same_bits_in_any_chunks(self) -> None:
        library = Library(ROOT / "tests/models/delta_rule.cpp")
        x = families.seeded("delta", [41, 3, 95])

        def fed(ends: Sequence[int], threads: int) -> bytes:
            calls: list[Call] = [("steps", {"x": x.rows(range(*span))}) for span in pairwise([0, *ends])]
            *steps, state = library.calls(Path("-"), [*calls, ("state", {})], threads)
            self.assertTrue(all(map(math.isfinite, state["memory"].values())))
            return b"".join(step["y"].data for step in steps) + state["memory"].data

        whole = fed([41], 1)
        self.assertTrue(fed(range(1, 42), 1) == whole)
        self.assertTrue(fed([1, 3, 20, 21, 41], 3) == whole)


class QuantizedExperts(harness.TestCase):
    """The checkpoint holds f32 experts one by one, in sizes that are whole blocks."""

    def test_a_build_and_a_written_file_quantize_them_alike(self) -> None:
        family = replace(FAMILIES["qwen3_moe-fp8"], stored_as="")
        folder, file = family.write(families.shapes_of(family.name)), new_folder() / "q8_0.gguf"
        written = succeed(FHC, "quantize", folder, "--type", "q8_0", "-o", file).stdout
        self.assertRegex(written, r"ffn_gate_exps.weight .*q8_0")
        self.assertNotRegex(written, r"ffn_gate_inp.weight .*q8_0")

        def logits(weights: Path, *options: str) -> Sequence[float]:
            program = new_folder() / "model"
            succeed(FHC, "build", *family.arguments(weights), "--context", 32, *options, "-o", program)
            return Program(program).call("logits", family.tokens()[:3]).values()

        built = logits(folder, "--quantize", "q8_0")
        self.assertLess(relative_error(logits(file), built), harness.TOLERANCE)
        self.assertTrue(1e-4 < relative_error(built, logits(folder)) < 0.05)

    def test_a_value_past_the_format_keeps_its_stack_in_floats_whatever_its_height(self) -> None:
        family = replace(FAMILIES["qwen3_moe-fp8"], stored_as="")
        shapes = families.shapes_of(family.name)
        for name, shape in shapes.items():
            if ".experts." in name:
                shapes = shapes | {name: [shape[0], 7] if "down_proj" in name else [7, shape[1]]}
        folder = replace(family, config=family.config | {"moe_intermediate_size": 7}).write(shapes)
        weights, name = (
            tensors.load(folder / "model.safetensors"),
            "model.layers.0.mlp.experts.0.up_proj.weight",
        )
        large = Tensor.of("F32", shapes[name], [1e9] * math.prod(shapes[name]))
        folder = Path(shutil.copytree(folder, new_folder() / "large"))
        tensors.save(folder / "model.safetensors", weights | {name: large})
        built = succeed(
            FHC,
            "build",
            *family.arguments(folder),
            "--quantize",
            "q8_0",
            "--emit",
            "mlir",
            "-o",
            new_folder() / "out",
        )
        self.assertRegex(built.stderr, "up_proj.weight' holds a value past")


class Refusals(harness.TestCase):
    def assert_each_refused(self, name: str, changes: Config, *, gguf: bool = False) -> None:
        family = FAMILIES[name]
        arguments = family.arguments(family.gguf() if gguf else folder_of(name))
        for key, value in changes.items():
            with self.subTest(name, key=key):
                assignment = ("--set", f"{key}={value}")
                result = run(
                    FHC, "build", *arguments, *assignment, "--emit", "mlir", "-o", new_folder() / "out"
                )
                self.assert_refused(result, key.removesuffix(".0").rpartition(".")[2])
                self.assertNotIn("has no setting", result.stderr)

    def test_settings_with_which_the_peers_would_compute_something_else(self) -> None:
        self.assert_each_refused(
            "mistral", {"model_type": "mixtral", "rope_theta": "nan", "layer_types.0": "x"}
        )
        self.assert_each_refused("mistral", {"llama.rope.scaling.yarn_beta_fast": 16}, gguf=True)
        self.assert_each_refused(
            "phi3", {"long_rope": "false", "partial_rotary_factor": 0.5, "hidden_act": "gelu"}
        )
        self.assert_each_refused("granite", {"sliding_window": 8, "logits_scaling": 0})
        self.assert_each_refused("granitemoehybrid", {"layer_types.0": "x", "mamba_n_heads": 7})
        self.assert_each_refused("qwen3_moe", {"num_experts_per_tok": 6})
        self.assert_each_refused("gemma4-large", {"per_layer_config.1.sliding_window": 3})
        self.assert_each_refused("gemma4-large", {"rope_parameters.full_attention.partial_rotary_factor": 2})
        gemma = {
            "attn_logit_softcapping": 50,
            "use_bidirectional_attention": "true",
            "hidden_activation": "gelu",
        }
        self.assert_each_refused("gemma3", {f"text_config.{key}": value for key, value in gemma.items()})
        self.assert_each_refused("qwen3_5", {"text_config.layer_types.0": "sliding_attention"})

    def test_a_checkpoint_that_gguf_would_change_is_not_written_as_one(self) -> None:
        options = ("--type", "q8_0", "--model", ROOT / "models/gemma.cpp", "-o", new_folder() / "out.gguf")
        self.assert_refused(run(FHC, "quantize", folder_of("gemma3"), *options), "how GGUF spells it")

    def test_a_program_refuses_the_other_form_of_its_weights(self) -> None:
        result, _ = from_gguf("gemma3").try_call("next", [1], "--weights", folder_of("gemma3"))
        self.assert_refused(result, "but this program has")


if __name__ == "__main__":
    harness.main()
