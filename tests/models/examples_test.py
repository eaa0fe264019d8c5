"""Runs the programs of examples/embedding."""

import unittest

import harness
from harness import FHC, ROOT, checked, run


class Examples(harness.TestCase):
    def test_they_run(self) -> None:
        harness.skip_if_sanitized("a shared library lacks their runtime")
        result = run(ROOT / "examples/embedding/run.sh", FHC.parents[1])
        print(result.stdout)
        if result.returncode == 77:
            raise unittest.SkipTest("classify.py needs NumPy")
        checked(result)


if __name__ == "__main__":
    harness.main()
