"""`fhc check` and `--trace` find planted faults, and none where there is none."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import guide
import tensors
from guide import DUMP, TINY
from harness import (
    CACHE,
    FHC,
    MODEL,
    ROOT,
    STAND_IN_DRIVER,
    Result,
    TestCase,
    build,
    checked,
    main,
    new_folder,
    present_or_skip,
    relative_error,
    run,
    succeed,
    token_file,
)
from tensors import Tensor

OWN = ROOT / "tests/models/own_gradient.cpp"
BUILD = FHC.parents[1]
WITH_GPU = f"LD_LIBRARY_PATH={STAND_IN_DRIVER}"


def line_of(file: Path, code: str) -> int:
    (number,) = (i for i, line in enumerate(file.read_text().splitlines(), 1) if code in line)
    return number


def planted(name: str, change: Callable[[Sequence[float]], Sequence[float]]) -> Path:
    contents = TINY.tensors()
    contents[name] = Tensor.of("F32", contents[name].shape, change(contents[name].values()))
    return TINY.write(new_folder(), contents)


def with_nan() -> Path:
    return planted("model.layers.1.input_layernorm.weight", lambda x: [*x[:5], math.nan, *x[6:]])


def check(weights: Path, *options: object, fhc: Path = FHC) -> Result:
    return run("env", WITH_GPU, fhc, "check", MODEL, "--weights", weights, *options)


@cache
def healthy() -> Path:
    return TINY.write(new_folder())


@cache
def own_program() -> Path:
    program = new_folder() / "own"
    succeed(FHC, "build", OWN, "--trace", "-o", program)
    return program


def steps_file(values: Sequence[float]) -> Path:
    path = new_folder() / "x.safetensors"
    tensors.save(path, {"x": Tensor.of("F32", [len(values) // 4, 4], values)})
    return path


class Located(TestCase):
    def assert_located(self, result: Result, file: Path, code: str, *phrases: str) -> None:
        self.assertEqual(result.returncode, 1, result.stdout + result.stderr)
        place = f"{file.name}:{line_of(file, code)}: error: "
        self.assertIn(place + phrases[0], result.stdout)
        for phrase in phrases[1:]:
            self.assertIn(phrase, result.stdout.rpartition(place)[2])


class Health(TestCase):
    def test_the_gradients_of_a_right_model_pass(self) -> None:
        result = checked(check(healthy(), "--set", "training=true", "--entry", "gradients"))
        self.assertIn("gradients agree with finite differences", result.stdout)

    def test_the_hooks_of_the_manual_give_the_recorded_dump(self) -> None:
        fresh = tensors.load(guide.dump_by(present_or_skip(CACHE / "peers/bin/python")))
        for name, saved in tensors.load(DUMP).items():
            if name != "tokens":
                self.assertLess(relative_error(fresh[name].values(), saved.values()), 1e-5, name)


class PlantedFaults(Located):
    def test_zeroed_embedding(self) -> None:
        self.assert_located(
            check(planted("model.embed_tokens.weight", lambda x: [0] * len(x))),
            MODEL,
            "lm::add_decoder(",
            "'model.embed_tokens' is the first value that is all zero",
            "the parameter 'model.embed_tokens.weight', which is all zero",
        )

    def test_nan_in_a_norm(self) -> None:
        self.assert_located(
            check(with_nan()),
            MODEL,
            'norm("input_layernorm"',
            "'model.layers.1.input_layernorm' is the first value that holds NaN",
            "the parameter 'model.layers.1.input_layernorm.weight', which holds NaN",
        )

    def test_transposed_weight(self) -> None:
        name = "model.layers.1.self_attn.o_proj"
        weights = planted(f"{name}.weight", lambda x: [x[i % 32 * 32 + i // 32] for i in range(len(x))])
        self.assert_located(
            check(weights, "--against", DUMP),
            MODEL,
            "lm::self_attention(",
            f"'{name}' is the first value that differs from the file",
            f"the parameter '{name}.weight'",
        )

    def test_wrong_gradient_rule(self) -> None:
        self.assert_located(
            run(FHC, "check", OWN, "--set", "slope=1.01"),
            OWN,
            "return custom_gradient(y,",
            "this gradient rule is wrong",
            "'grad.hidden' is the first gradient that differs",
        )
        self.assertIn("gradients agree", succeed(FHC, "check", OWN, "--kernels").stdout)

    def test_miscompiled_kernel(self) -> None:
        result = check(healthy(), "--entry", "logits", fhc=BUILD / "tests/miscompiling_fhc")
        self.assert_located(
            result,
            MODEL,
            'norm("post_attention_layernorm"',
            "the kernel 'contract",
            f"its lines: llama.cpp:{line_of(MODEL, 'Tensor to_feed')}-{line_of(MODEL, 'Tensor fed')}",
            "'model.layers.0.mlp.act_fn'",
        )
        self.assertNotIn("layers.1", result.stdout)


class Rounding(TestCase):
    def test_quantized_weights_and_cache_pass(self) -> None:
        options = ("--quantize", "q4_0", "--kv-cache", "int8", "--entry", "next", "--kernels")
        self.assertIn("launches agree", checked(check(healthy(), *options)).stdout)


class Tracing(TestCase):
    def trace(self, values: Sequence[float]) -> tuple[str, tensors.Tensors]:
        saved = new_folder() / "trace.safetensors"
        result = succeed(own_program(), "run", "train", "--inputs", steps_file(values), "--trace-file", saved)
        return result.stdout, tensors.load(saved)

    def test_names_in_order_and_stacked_over_a_scan(self) -> None:
        table, values = self.trace([math.sin(i) for i in range(12)])
        forward = ["in", "again", "hidden", "last", "all", "in#2", "loss"]
        self.assertEqual(re.findall(r"^(\S+) +f32", table, re.MULTILINE)[:8], [*forward, "grad.in#2"])
        self.assertEqual(values["hidden"], values["all"])
        # Later steps add to the gradient of each step but the last.
        own, outer = values["grad.hidden"], values["grad.all"]
        self.assertLess(
            relative_error(own.rows([2]).values(), [g + 1 for g in outer.rows([2]).values()]), 1e-6
        )
        self.assertGreater(relative_error(own.rows([1]).values(), outer.rows([1]).values()), 0.01)
        self.assertEqual(values["grad.again.weight"].shape, (4, 4))

    def test_train_reports_the_first_step_and_the_first_bad_one(self) -> None:
        source = ROOT / "examples/linear_forecast.cpp"
        program, data = new_folder() / "linear", new_folder() / "series.csv"
        data.write_text("y\n" + "".join(f"{math.sin(i)}\n" for i in range(400)))
        settings = [
            "data.targets=['y']",
            "data.history=8",
            "data.horizon=2",
            "data.scaling=standard",
            "train.optimizer=sgd",
            "train.rate=1e9",
        ]
        succeed(FHC, "build", source, "--trace", "-o", program, *(f"--set={one}" for one in settings))
        report = run(
            program, "train", "--data", data, "--out", new_folder() / "out", "--steps", 20, "--trace"
        ).stderr
        first, bad, *_ = re.split(r"Call \d+ of entry 'train'", report)[1:]
        self.assertIn("No value is all zero", first)
        self.assertIn("is the first value that holds an infinity", bad)

    def test_a_program_blames_a_parameter(self) -> None:
        traced = build(healthy(), new_folder() / "traced", "--trace").path
        result = succeed(
            traced, "run", "next", "--inputs", token_file([1, 2]), "--weights", with_nan(), "--trace"
        )
        self.assertRegex(result.stdout, r"model.layers.1.input_layernorm +f32.*NaN +<-- first")
        self.assertIn("the parameter 'model.layers.1.input_layernorm.weight', which holds NaN", result.stdout)

    def test_a_program_blames_an_input(self) -> None:
        result = run(own_program(), "run", "train", "--inputs", steps_file([1, 2, math.inf, 4]), "--trace")
        self.assertIn("it reads the input 'x', which holds an infinity", result.stdout)

    def test_names_cost_nothing_when_off(self) -> None:
        named, plain = new_folder() / "named.ll", new_folder() / "plain"
        succeed(FHC, "build", OWN, "--emit", "llvm", "-o", named)
        succeed(FHC, "build", OWN, "--emit", "llvm", "-o", plain, "--set", "names=false")
        # The tables before the functions record the setting.
        self.assertEqual(*(re.findall(r"(?ms)^define .*?^}", path.read_text()) for path in (named, plain)))
        self.assertIn("\ndefine ", plain.read_text())
        succeed(FHC, "build", OWN, "-o", plain)
        self.assert_refused(run(plain, "run", "train", "--trace"), "add --trace to the `fhc build` command")


class Refusals(TestCase):
    def test_a_model_too_large_for_the_evaluator(self) -> None:
        result = run(FHC, "check", MODEL, "--config", ROOT / "models/llama-3-8b.toml")
        self.assert_refused(result, "the evaluator would need", "--against")

    def test_a_dump_with_no_matching_name(self) -> None:
        result = run(FHC, "check", OWN, "--against", steps_file(range(8)))
        self.assertEqual(result.returncode, 1)
        self.assertIn("no tensor in the file has the name and the shape", result.stderr)

    def test_near_misses(self) -> None:
        self.assert_refused(run(FHC, "check", OWN, "--entry", "trian"), "'train'")
        self.assert_refused(run(FHC, "check", OWN, "--size", "step=2"), "'steps'")
        self.assert_refused(run(FHC, "check", OWN, "--against", "cudaa"), "is neither")


if __name__ == "__main__":
    main()
