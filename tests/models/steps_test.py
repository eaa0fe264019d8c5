"""What a step of training leaves alone. The figures are PyTorch's, in f64, for the same inputs."""

import ctypes
import math
from array import array
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import harness
import mpi_test
import tensors
from harness import FHC, ROOT, checked, new_folder, run, succeed
from libraries import Caller, Refusal
from tensors import Tensor

SOURCE = ROOT / "tests/models/stepping.cpp"
IGNORED = -100


@cache
def library() -> Path:
    path = new_folder() / "libstepping.so"
    succeed(FHC, "build", SOURCE, "--emit", "shared", "--embed-weights", "--target", "x86-64-v1", "-o", path)
    return path


def loss_and_gradient(entry: str, labels: Sequence[int]) -> tuple[float, list[float]]:
    model, loss, gradient = Caller(library()), ctypes.c_float(), (ctypes.c_float * 20)()
    logits = array("f", map(math.sin, range(20))).tobytes()
    model.call(entry, model.context, 4, logits, array("i", labels).tobytes(), ctypes.byref(loss), gradient)
    return loss.value, list(gradient)


def step(model: Caller, entry: str, x: Sequence[float]) -> float:
    outputs = [ctypes.c_float() for _ in ("loss", "rate", "gradient_norm")]
    model.call(entry, model.context, array("f", x).tobytes(), *map(ctypes.byref, outputs))
    return outputs[0].value


def values(model: Caller) -> list[float]:
    """The seven parameters, the running mean and the count of calls."""
    found = (ctypes.c_float * 9)()
    model.call("values", model.context, found)
    return list(found)


class Steps(harness.TestCase):
    def test_cross_entropy_ignores_labels_of_minus_100(self) -> None:
        for entry, labels, wanted, column in [
            ("whole", [1, 4, IGNORED, IGNORED], 1.3672445, [-0.343746, 0.052024, 0, 0]),
            ("shifted", [77, 1, IGNORED, 4], 0.9606950, [-0.343746, 0, 0.032, 0]),
        ]:
            with self.subTest(entry):
                loss, gradient = loss_and_gradient(entry, labels)
                self.assertLess(math.dist([loss, *gradient[1::5]], [wanted, *column]), 1e-5)
                self.assertEqual(gradient[15:], [0] * 5)
                for label in (-1, 5, -101):
                    with self.assertRaisesRegex(
                        Refusal, f"'labels' holds {label} at position 2, outside 0..4"
                    ):
                        loss_and_gradient(entry, [1, 1, label, 1])
                loss, gradient = loss_and_gradient(entry, [IGNORED] * 4)
                self.assertEqual((math.isnan(loss), gradient), (True, [0] * 20))

    def test_a_parameter_that_no_loss_reaches_does_not_decay(self) -> None:
        # The third parameter has a gradient of zero, which differs from having none: it does decay.
        for entry, reached in [
            ("adamw", [0.574974, 0.574974, 0.857375]),
            ("sgd", [-0.592336, -0.261408, 0.731375]),
        ]:
            with self.subTest(entry):
                model = Caller(library())
                for _ in range(3):
                    step(model, entry, [0.5, 0.25])
                self.assertLess(math.dist(values(model)[:3], reached), 1e-5)
                self.assertEqual(values(model)[3:7], [1] * 4)

    def test_a_loss_that_is_not_finite_changes_no_state(self) -> None:
        for entry in ("adamw", "sgd"):
            with self.subTest(entry):
                model = Caller(library())
                step(model, entry, [0.5, 0.25])
                before = model.saved_state()
                self.assertEqual(step(model, entry, [1e30, 1e30]), math.inf)
                self.assertEqual(values(model)[7:], [0.1875, 1])
                self.assertEqual(model.saved_state(), before)


def examples(last_label: int) -> Path:
    """Rows have from 0 to 3 labels that count. The first label of each is never read."""
    rows = [[9, *(IGNORED if i < row % 4 else (row + i) % 5 for i in range(3))] for row in range(20)]
    rows[13][3] = last_label
    labels = Tensor.of("I32", (20, 4), [label for row in rows for label in row])
    x = Tensor.of("F32", (20, 4, 2), [math.sin(i * i) for i in range(160)])
    return harness.saved({"x": x, "labels": labels})


def classifier(*options: str) -> Path:
    path = new_folder() / "classifier"
    succeed(FHC, "build", SOURCE, "--set", "classifier=true", "--set", "train.batch=7", *options, "-o", path)
    return path


class Command(harness.TestCase):
    def test_train_takes_ignored_labels_and_names_the_row_of_a_bad_one(self) -> None:
        program = classifier()
        succeed(*mpi_test.training(mpi_test.new_checkpoint(), 3, program, examples(2)))
        result = run(*mpi_test.training(mpi_test.new_checkpoint(), 3, program, examples(5)))
        self.assert_refused(result, "tensor 'labels' holds 5 in row 13, outside 0..4")

    def test_the_validation_loss_is_the_mean_over_its_labels(self) -> None:
        # The last 13 rows make a batch of 12, and one of row 19 alone, which has no label.
        program = classifier(
            "--set", "train.batch=12", "--set", "data.split=[7, 13, 0]", "--set", "data.split_by=order"
        )
        out, data = mpi_test.new_checkpoint(), examples(2)
        succeed(*mpi_test.training(out, 1, program, data))
        given, weight = tensors.load(data), tensors.load(out)["head.weight"].values()
        x, labels, losses = given["x"].values(), array("i", given["labels"].data), []
        for at in (i for i in range(4 * 7, 4 * 20) if i % 4 < 3 and labels[i + 1] != IGNORED):
            logits = [weight[2 * c] * x[2 * at] + weight[2 * c + 1] * x[2 * at + 1] for c in range(5)]
            losses.append(math.log(sum(map(math.exp, logits))) - logits[labels[at + 1]])
        reported = float(mpi_test.metrics(out)[-1]["validation_loss"])
        self.assertAlmostEqual(reported, sum(losses) / len(losses), places=5)

    def test_ranks_divide_by_the_labels_of_the_whole_batch(self) -> None:
        mpi_test.require_mpi()
        program, losses = classifier("--mpi"), []
        for ranks in (1, 4):  # the first of four has one row, which may have no label
            out = mpi_test.new_checkpoint()
            result = checked(mpi_test.launch(ranks, mpi_test.training(out, 12, program, examples(2))))
            self.assertNotIn("warning", result.stderr)
            losses.append([float(row["loss"]) for row in mpi_test.metrics(out)])
        self.assertLess(harness.relative_error(*losses), 1e-6)


if __name__ == "__main__":
    harness.main()
