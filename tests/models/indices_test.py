"""An index that comes from an input is checked before the call, and `fhc check` reports any other."""

import ctypes
import math
from array import array
from collections.abc import Sequence
from functools import cache
from itertools import product

import harness
import tensors
from harness import FHC, ROOT, new_folder, run, succeed
from libraries import Caller, Refusal, Status
from tensors import integers

SOURCE = ROOT / "tests/models/indexed.cpp"
ROWS = 3


@cache
def model() -> Caller:
    path = new_folder() / "libindexed.so"
    succeed(FHC, "build", SOURCE, "--emit", "shared", "--target", "x86-64-v1", "-o", path)
    return Caller(path)


def call(entry: str, ids: Sequence[int], *sizes: int) -> list[float]:
    y = (ctypes.c_float * 64)(*[math.nan] * 64)
    model().call(entry, model().context, *sizes, array("i", ids).tobytes(), y)
    return [value for value in y if not math.isnan(value)]


class Calls(harness.TestCase):
    def refusal(self, entry: str, ids: Sequence[int], *sizes: int) -> str:
        with self.assertRaises(Refusal) as caught:
            call(entry, ids, *sizes)
        self.assertEqual(caught.exception.args[0], Status.REFUSED)
        return str(caught.exception.args[1])

    def test_exactly_the_elements_that_give_a_bad_index_are_refused(self) -> None:
        for entry in ("column", "views", "windows", "joined", "arithmetic", "positions", "chosen", "scanned"):
            with self.subTest(entry):
                refusals = 0
                for position, value in product(range(ROWS * 6), (-1, 6, 7, 15, 9999)):
                    ids = [value if i == position else i % 3 for i in range(ROWS * 6)]
                    indices = call(f"{entry}_indices", ids, ROWS)
                    if all(0 <= index < 7 for index in indices):
                        self.assertEqual(call(entry, ids, ROWS), indices)
                        continue
                    refusals += 1
                    self.assertIn(
                        f"'ids' holds {value} at position {position}", self.refusal(entry, ids, ROWS)
                    )
                self.assertGreater(refusals, 0)

    def test_what_is_clamped_or_masked_on_purpose_is_taken(self) -> None:
        self.assertEqual(call("clamped", [-5, 1, 7, 9999]), [0, 0, 6, 6])
        self.assertEqual(call("masked", [0, -100, 1, 7]), [-1, -1, 0, 6])
        self.assertEqual(
            self.refusal("masked", [0, -100, 8, 7]),
            "input 'ids' holds 8 at position 2, which gives the index 7, outside 0..6",
        )


class Checks(harness.TestCase):
    def test_seeded_inputs_give_indices_in_range(self) -> None:
        succeed(FHC, "check", SOURCE, "--entry", "dated", "--allow-zeros")

    def test_any_other_index_that_is_clamped_is_reported(self) -> None:
        inputs = new_folder() / "inputs.safetensors"
        tensors.save(inputs, {"ids": integers([0, 2, 3, 1])})
        result = run(FHC, "check", SOURCE, "--entry", "squared", "--inputs", inputs)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stdout, r"indexed.cpp:\d+: error: the index 9 is clamped into 0..6")
        tensors.save(inputs, {"ids": integers([0, 2, -3, 1])})
        succeed(FHC, "check", SOURCE, "--entry", "masked", "--inputs", inputs)


if __name__ == "__main__":
    harness.main()
