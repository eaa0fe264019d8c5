"""A stream scales each step by the statistics of the steps so far. provenance_test.py runs these."""

import math
from pathlib import Path
from statistics import fmean

import harness
import tensors
from harness import Library, new_folder, relative_error
from tensors import Tensor
from trainees import MAMBA, call, file_of, trained, trainer


def fading_mean(values: list[float], span: int) -> float:
    return fmean(values, [(1 - 1 / span) ** age for age in reversed(range(len(values)))])


class RunningStatistics(harness.TestCase):
    def test_they_are_the_weighted_mean_and_deviation_so_far(self) -> None:
        """With a head that always gives 1, a forecast lies one deviation above the running level."""
        path, stored = new_folder() / "constant.safetensors", tensors.load(trained(MAMBA))
        head = {"head.weight": Tensor.of("F32", (1, 4), [0] * 4), "head.bias": Tensor.of("F32", (1,), [1])}
        tensors.save(path, stored | head)
        loads, scaled, wanted = [3.0, 1, 4, 1, 5, 9, 2, 6], [], []
        for count, load in enumerate(loads, 1):
            mean = fading_mean(loads[:count], 8)
            deviation = math.sqrt(fading_mean([(x - mean) ** 2 for x in loads[:count]], 8)) or mean / 100
            scaled.append((load - mean) / deviation)
            wanted.append(mean + deviation * (1 + fading_mean(scaled, 5)))
        x = Tensor.of("F32", (1, 8, 2), [value for load in loads for value in (load, 0)])
        self.assertLess(
            relative_error(call(trainer(MAMBA), "sequence", path, x=x)["y"].values(), wanted), 1e-6
        )

    def test_separate_targets_with_patches_stay_apart_and_stream_as_they_run_whole(self) -> None:
        settings = (
            'data.targets=["a", "b"]',
            "separate_targets=true",
            "patch_size=3",
            "streams=2",
            "training=false",
        )
        model = Library(
            MAMBA.source, "--config", file_of("c.toml", MAMBA.config), *(f"--set={one}" for one in settings)
        )
        # Target b of the first stream is target a of the second, so the two must get the same forecasts.
        first = [[math.sin(t), 5 + t * t % 7, math.cos(t)] for t in range(8)]
        second = [[b, t, heat] for t, (_, b, heat) in enumerate(first)]
        both = Tensor.of("F32", (2, 8, 3), [value for row in first + second for value in row])
        steps = [("step", {"x": Tensor.of("F32", (2, 3), a + b)}) for a, b in zip(first, second, strict=True)]
        whole, *stepped = model.calls(Path("-"), [("sequence", {"x": both}), *steps])
        values = whole["y"].values()
        self.assertLess(relative_error(values[1:16:2], values[16::2]), 1e-6)
        self.assertLess(
            relative_error([y for step in stepped for y in step["y"].values()[2:]], values[16:]), 1e-5
        )

    def test_a_stream_sees_no_later_value_and_ends_where_predict_does(self) -> None:
        def outputs(entry: str, name: str, loads: list[float]) -> list[float]:
            rows = [value for step, load in enumerate(loads) for value in (load, math.sin(step))]
            (result,) = call(
                trainer(MAMBA), entry, trained(MAMBA), **{name: Tensor.of("F32", (1, 8, 2), rows)}
            ).values()
            return list(result.values())

        loads = [3.0, 1, 4, 1, 5, 9, 2, 6]
        whole = outputs("sequence", "x", loads)
        self.assertEqual(outputs("sequence", "x", [*loads[:5], 1e4, 1e4, 1e4])[:5], whole[:5])
        self.assertLess(relative_error(outputs("predict", "past", loads), whole[-1:]), 1e-5)
        self.assertLess(
            relative_error([y / 1000 for y in outputs("sequence", "x", [1000 * x for x in loads])], whole),
            1e-4,
        )
