"""Holds the ops that the DSL composes to results from elsewhere: Python's own stable sort and statistics, and
figures recorded from NumPy."""

import math
import statistics
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import harness
import tensors
from harness import FHC, ROOT, new_folder, saved, succeed
from tensors import Tensor, Tensors

SOURCE = ROOT / "tests/models/composites.cpp"

# Each figure is a shape, and the sum of the elements x[i] times cos(i). The solutions are those of
# numpy.linalg.solve on the triangle, and the gradients are its complex-step derivatives.
SOLVED = {
    "lower": ((5, 5, 5), -0.036309584986),
    "upper": ((5, 5, 5), -0.533199173334),
    "right": ((5, 5, 5), -1.228442032125),
    "unit": ((5, 5, 5), -3.466368208194),
}
# These come from numpy.einsum, and for "summed" from a sum over the axes of its ellipsis.
CONTRACTED = {
    "batched": ((2, 4, 2, 5), -5.617999413324),
    "inside": ((5, 1, 2, 4, 2), -4.620215042286),
    "summed": ((5, 2), 8.559199391465),
}


@cache
def program(*options: str) -> Path:
    path = new_folder() / "composites"
    succeed(FHC, "build", SOURCE, *options, "-o", path)
    return path


def call(path: Path, entry: str, inputs: Tensors, *options: object) -> Tensors:
    outputs = new_folder() / "outputs.safetensors"
    succeed(path, "run", entry, "--inputs", saved(inputs), "--outputs", outputs, *options)
    return tensors.load(outputs)


def wave(shape: tuple[int, ...], frequency: float) -> Tensor:
    return Tensor.of("F64", shape, [math.sin(frequency * (i + 1) ** 2) for i in range(math.prod(shape))])


class Ops(harness.TestCase):
    def assert_recorded(self, outputs: Tensors, figures: Mapping[str, tuple[tuple[int, ...], float]]) -> None:
        for name, (shape, figure) in figures.items():
            with self.subTest(name):
                self.assertEqual(outputs[name].shape, shape)
                total = sum(x * math.cos(i) for i, x in enumerate(outputs[name].values()))
                self.assertAlmostEqual(total, figure, delta=1e-10)

    def test_sort_is_stable_and_ranks_nan_highest(self) -> None:
        pool = [-math.inf, 2.0, math.nan, 0.0, -0.0, math.inf, -1.5, 2.0, -math.inf, math.nan, 0.25]
        for length in (1, 7, 150, 200):
            x = [pool[(i * i + i // 3) % len(pool)] for i in range(2 * length)]
            outputs = call(program(), "sort", {"x": Tensor.of("F32", (length, 2), x)})
            self.assertEqual(outputs["latest"].integers(), list(range(length))[-8:])
            for column in (0, 1):
                keys = [(1, 0.0) if math.isnan(value) else (0, value) for value in x[column::2]]
                for name in ("up", "down"):
                    order = sorted(range(length), key=keys.__getitem__, reverse=name == "down")
                    self.assertEqual(outputs[f"{name}.indices"].integers()[column::2], order)
                    self.assertEqual(
                        [repr(value) for value in outputs[f"{name}.values"].values()[column::2]],
                        [repr(x[2 * i + column]) for i in order],
                    )
                    gradient = outputs[f"{name}.gradient"].values()[column::2]
                    self.assertEqual([gradient[i] for i in order], list(range(length)))

    def test_solve_triangular_and_its_gradients(self) -> None:
        a = [x + 3 * (i % 6 == 0) for i, x in enumerate(wave((5, 5), 0.3).values())]
        b = wave((2, 5, 5), 0.7)
        self.assert_recorded(call(program(), "solve", {"a": Tensor.of("F64", (5, 5), a), "b": b}), SOLVED)
        spoiled = [math.nan if i % 5 > i // 5 else x for i, x in enumerate(a)]
        outputs = call(program(), "solve", {"a": Tensor.of("F64", (5, 5), spoiled), "b": b})
        self.assert_recorded(outputs, {name: SOLVED[name] for name in ("lower", "right")})

    def test_einsum_with_an_ellipsis(self) -> None:
        inputs = {"a": wave((2, 1, 2, 3), 0.3), "b": wave((4, 3, 5), 0.7)}
        self.assert_recorded(call(program(), "einsum", inputs), CONTRACTED)


class RunningStatistics(harness.TestCase):
    def test_they_are_written_saved_and_not_decayed(self) -> None:
        rows = [1.0, -3.0, 2.0, 5.0, 4.0, 0.5, 9.0, 1.5]
        batch = {"x": Tensor.of("F32", (4, 2), rows)}
        model = program("--set", "normalised=true", "--set", "data.split=[4,4,0]")
        out = new_folder() / "trained.safetensors"
        data = saved({"x": Tensor.of("F32", (8, 2), rows * 2)})
        succeed(model, "train", "--data", data, "--out", out, "--steps", 3, "--set", "data.split_by=order")
        trained, kept, loss = tensors.load(out), 0.9**3, 0.0
        for column in (0, 1):
            x = rows[column::2]
            mean = (1 - kept) * statistics.mean(x)
            variance = kept + (1 - kept) * statistics.variance(x)
            self.assertAlmostEqual(trained["norm.running_mean"].values()[column], mean, delta=1e-5)
            self.assertAlmostEqual(trained["norm.running_var"].values()[column], variance, delta=1e-5)
            # The loss is the mean of the two squared weights, so its gradient is the weight itself.
            weight = trained["norm.weight"].values()[column]
            self.assertAlmostEqual(weight, (1 - 0.1 * (1 + 0.5)) ** 3, delta=1e-5)
            loss += sum(((value - mean) * weight) ** 2 / (variance + 1e-5) for value in x) / 8
        self.assertAlmostEqual(
            call(model, "evaluate", batch, "--weights", out)["loss"].values()[0], loss, delta=1e-5
        )
        self.assertEqual(set(call(model, "gradients", batch)), {"loss", "grad.norm.weight", "grad.norm.bias"})


if __name__ == "__main__":
    harness.main()
