"""A stream scales each step by the steps up to it."""

import math

import harness
from harness import relative_error
from tensors import Tensor
from trainees import MAMBA, call, trained, trainer


class RunningStatistics(harness.TestCase):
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
