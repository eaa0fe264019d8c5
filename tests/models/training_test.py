"""Gradients and training follow PyTorch's, which tests/peers/training_record.py records.

A model that is streamed step by step gives what it does for the whole sequence.
"""

import math
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path

import harness
import subjects
import tensors
from harness import FHC, Call, Library, dot_products, new_folder, relative_error, succeed
from subjects import FORECASTER, MAMBA2, STEPS, STREAMS, SUBJECTS, TFT, Subject
from tensors import Tensor, Tensors, integers, stack

TOLERANCES = {"F32": 1e-4, "F64": 1e-10}
STATE: Call = ("state", {})


def recorded(subject: Subject) -> Tensors:
    prefix = f"{subject.name}/"
    everything = tensors.load(subjects.RECORD)
    return {name.removeprefix(prefix): x for name, x in everything.items() if name.startswith(prefix)}


def recorded_gradients(subject: Subject) -> Tensors:
    return {name: x for name, x in recorded(subject).items() if name.startswith("grad.")}


def weights(subject: Subject, zeroed: tuple[str, ...] = ()) -> Path:
    shapes = {name.removeprefix("grad."): x.shape for name, x in recorded_gradients(subject).items()}
    contents = {name: subject.parameter(name, shape) for name, shape in shapes.items()} | subject.scaling()
    for name, x in contents.items():
        if name.endswith(zeroed):
            contents[name] = Tensor(x.dtype, x.shape, bytes(len(x.data)))
    path = new_folder() / "model.safetensors"
    tensors.save(path, contents)
    return path


@cache
def library(name: str) -> Library:
    return Library(*next(subject for subject in SUBJECTS if subject.name == name).build_arguments())


def calls(subject: Subject, all_calls: list[Call], threads: int = 1) -> list[Tensors]:
    return library(subject.name).calls(weights(subject), all_calls, threads)


def training(subject: Subject, steps: int) -> list[Call]:
    return [("train", subject.batch(step)) for step in range(steps)]


class Training(harness.TestCase):
    def test_every_gradient(self) -> None:
        for subject in SUBJECTS:
            with self.subTest(subject.name):
                self.assertEqual(library(subject.name).warnings, "")
                (ours,) = calls(subject, [("gradients", subject.batch(0))])
                theirs = recorded_gradients(subject)
                self.assertEqual(ours.keys() - {"loss"}, theirs.keys())
                errors = {name: relative_error(ours[name].values(), x.values()) for name, x in theirs.items()}
                print(f"{subject.name}: {len(errors)} gradients, the worst off by {max(errors.values()):.1e}")
                for name, error in errors.items():
                    self.assertLess(error, TOLERANCES[subject.dtype], name)

    def test_gradients_in_blocks_of_samples(self) -> None:
        subject = FORECASTER
        roomy = Library(*subject.build_arguments(), "--set", "train.batch=512")
        (ours,) = roomy.calls(weights(subject), [("gradients", subject.batch(0))], threads=2)
        self.assertNotEqual(ours, calls(subject, [("gradients", subject.batch(0))])[0], "the sums' order")
        for name, x in recorded_gradients(subject).items():
            self.assertLess(relative_error(ours[name].values(), x.values()), TOLERANCES[subject.dtype], name)

    def test_ten_steps(self) -> None:
        for subject in SUBJECTS:
            steps = calls(subject, training(subject, STEPS))
            for name in ("loss", "rate", "gradient_norm"):
                with self.subTest(subject.name, output=name):
                    pairs = zip(steps, recorded(subject)[name].values(), strict=True)
                    errors = [abs(step[name].values()[0] / theirs - 1) for step, theirs in pairs]
                    print(f"{subject.name}: {name} off by at most {max(errors):.1e}")
                    self.assertTrue(all(error < TOLERANCES[subject.dtype] for error in errors), errors)

    def test_the_same_bits_after_100_steps_on_any_number_of_threads(self) -> None:
        for subject in SUBJECTS:
            run = [*training(subject, 100), STATE]
            alone = calls(subject, run)
            self.assertEqual(alone[-1]["training.step"].data, (100).to_bytes(8, "little"))
            for threads in (2, 3, 7):
                self.assertTrue(calls(subject, run, threads) == alone, (subject.name, threads))

    def test_a_step_whose_loss_overflows_changes_nothing(self) -> None:
        batch = FORECASTER.batch(0)
        shape = batch["target"].shape
        huge = batch | {"target": Tensor.of("F32", shape, [1e30] * math.prod(shape))}
        _, before, step, after = calls(FORECASTER, [("train", batch), STATE, ("train", huge), STATE])
        self.assertFalse(math.isfinite(step["loss"].values()[0]))
        self.assertTrue(before == after)


class Quantized(harness.TestCase):
    def test_a_tft_in_int8_runs_on_integers_and_stays_close(self) -> None:
        file = new_folder() / "int8.safetensors"
        succeed(FHC, "quantize", weights(TFT), "--type", "int8", "-o", file)
        integers = Library(*TFT.build_arguments(), "--weights", file)
        call = ("predict", {name: x for name, x in TFT.batch(0).items() if name != "target"})
        (ours,), (floats,) = integers.calls(file, [call]), calls(TFT, [call])
        error = relative_error(ours["prediction"].values(), floats["prediction"].values())
        print(f"tft in int8: relative error {error:.1e}")
        self.assertTrue(0 < error < 2e-2, error)
        self.assertGreater(dot_products(integers.path), 0)
        self.assertEqual(dot_products(library(TFT.name).path), 0)


def stream(number: int) -> Tensors:
    return {"stream": Tensor.of("I32", [], [number])}


def row(x: Tensor, index: int) -> Tensor:
    return Tensor(x.dtype, x.shape[1:], x.rows([index]).data)


class Streaming(harness.TestCase):
    LENGTH = 41

    def series(self, seed: int) -> Tensor:
        return FORECASTER.tensor(f"series {seed}", (self.LENGTH, 3))

    def whole(self, series: Tensor) -> Tensor:
        return row(calls(FORECASTER, [("sequence", {"x": stack([series])})])[0]["y"], 0)

    def steps(self, series: list[Tensor], times: range) -> list[Call]:
        return [("step", {"x": stack([row(one, time) for one in series])}) for time in times]

    def of_stream(self, outputs: list[Tensors], number: int) -> Tensor:
        return stack([row(step["y"], number) for step in outputs])

    def test_step_by_step(self) -> None:
        series = [self.series(seed) for seed in range(STREAMS)]
        outputs = calls(FORECASTER, self.steps(series, range(self.LENGTH)))
        for number, one in enumerate(series):
            self.assert_close(self.of_stream(outputs, number), self.whole(one))

    def test_every_length_around_a_chunk(self) -> None:
        series = self.series(0)
        stepped = self.of_stream(calls(FORECASTER, self.steps([series] * STREAMS, range(17))), 0)
        for length in (1, 2, 7, 8, 9, 17):
            self.assert_close(self.whole(series.rows(range(length))), stepped.rows(range(length)))

    def test_one_stream_is_reset_and_warmed_up_while_the_others_go_on(self) -> None:
        first, old, last, new = (self.series(seed) for seed in range(4))
        before = self.steps([first, old, last], range(20))
        warm_up = [("warm_up", stream(1) | {"x": new.rows(part)}) for part in (range(2), range(2, 20))]
        after = self.steps([first, new, last], range(20, self.LENGTH))
        outputs = calls(FORECASTER, [*before, ("reset", stream(1)), *warm_up, *after])
        self.assert_close(outputs[22]["y"], self.whole(new).rows(range(2, 20)))
        for number, one in enumerate((first, new, last)):
            self.assert_close(
                self.of_stream(outputs[23:], number), self.whole(one).rows(range(20, self.LENGTH))
            )

    def test_bad_input_is_refused_and_the_state_stays(self) -> None:
        start = self.steps([self.series(0)] * STREAMS, range(3))
        for bad, message in (
            (("step", {"x": Tensor.of("F32", (STREAMS, 3), [1] * 8 + [math.nan])}), "NaN"),
            (("warm_up", stream(0) | {"x": Tensor.of("F32", (2, 3), [1] * 5 + [math.inf])}), "infinity"),
            (("reset", stream(STREAMS)), "'stream'"),
        ):
            outputs, refusals = library(FORECASTER.name).try_calls(
                weights(FORECASTER), [*start, STATE, bad, STATE]
            )
            self.assertIn(message, refusals)
            self.assertEqual(outputs[-2], {})
            self.assertTrue(outputs[-3] == outputs[-1])

    def test_a_long_run_of_zeros_leaves_no_denormals(self) -> None:
        """Without biases the state decays to zero, and so passes through the range of denormals."""
        quiet: Call = ("step", {"x": Tensor.of("F32", (STREAMS, 3), [0] * 3 * STREAMS)})
        run = self.steps([self.series(0)] * STREAMS, range(9)) + ([STATE] + [quiet] * 20) * 100
        outputs = library(FORECASTER.name).calls(
            weights(FORECASTER, ("input_proj.bias", "conv1d.bias", "mean")), run
        )
        magnitudes = [
            [
                abs(value)
                for name, x in state.items()
                if name.endswith(("_state", "sums"))
                for value in x.values()
            ]
            for state in outputs[9::21]
        ]
        smallest = min(value for state in magnitudes for value in state if value != 0)
        self.assertTrue(2.0**-126 <= smallest < 2.0**-120, smallest)
        self.assertLess(sum(map(bool, magnitudes[-1])), sum(map(bool, magnitudes[0])) / 2)

    def test_the_language_model_goes_on_where_it_was(self) -> None:
        tokens = MAMBA2.tensor("text", (41,), 23).integers()
        ends = list(accumulate([1, 1, 2, 9, 1, 17, 1, 9]))
        chunks: list[Call] = [("next", {"tokens": integers(tokens[a:b])}) for a, b in pairwise([0, *ends])]
        whole, *stepped = calls(MAMBA2, [("logits", {"tokens": integers(tokens)}), *chunks])
        self.assert_close(
            stack([step["logits"] for step in stepped]), whole["logits"].rows([end - 1 for end in ends])
        )


if __name__ == "__main__":
    harness.main()
