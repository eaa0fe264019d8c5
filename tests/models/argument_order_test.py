"""A library's arguments are in the order of the source, whichever C++ compiler builds the model."""

import platform
import re
import shutil
import unittest
from collections.abc import Sequence

import harness
from harness import FHC, ROOT, Result, checked, new_folder, run

SOURCE = ROOT / "tests/models/ordered.cpp"
UNSEQUENCED = ("nested", "helpers", "by_value", "mixed", "constructed", "sizes")
SEQUENCED = ("statements", "braces", "braced_pair", "inside", "loop", "hidden_size")


def line_after_entry(entry: str) -> int:
    """The number of the first line after the entry's own that mentions `b`."""
    lines = SOURCE.read_text().splitlines()
    start = next(i for i, line in enumerate(lines) if f'm.entry("{entry}")' in line)
    return next(i + 1 for i in range(start, len(lines)) if '"b"' in lines[i])


class Order(harness.TestCase):
    def build(self, entries: Sequence[str], *environment: str) -> Result:
        """If that succeeds, each entry must take `a` before `b`."""
        output = new_folder() / "ordered"
        options = [word for entry in entries for word in ("--entry", entry)]
        result = run("env", *environment, FHC, "build", SOURCE, "--emit", "static", *options, "-o", output)
        for entry in entries if result.returncode == 0 else ():
            declaration = output.with_suffix(".h").read_text().split(f"ordered_{entry}(")[1].split(")")[0]
            self.assertEqual(re.findall(r" ([ab]),", declaration), ["a", "b"], entry)
        return result

    def test_an_order_that_the_language_fixes_is_kept(self) -> None:
        checked(self.build(SEQUENCED))

    def test_any_other_is_refused_where_gcc_went_from_right_to_left(self) -> None:
        if platform.machine() != "x86_64":
            raise unittest.SkipTest("GCC evaluates from left to right here")
        for entry in UNSEQUENCED:
            with self.subTest(entry):
                result, place = self.build([entry], "CXX=g++"), f"ordered.cpp:{line_after_entry(entry)}: "
                self.assert_refused(result, place, "'a' and 'b'", "statement of its own", "put 'b' first")

    def test_clang_follows_the_source(self) -> None:
        if not shutil.which("clang++-22"):
            raise unittest.SkipTest("clang++-22 is absent")
        compiler = "c++" if harness.IS_SANITIZED else "clang++-22"  # The sanitizers' wrapper runs Clang.
        checked(self.build(UNSEQUENCED + SEQUENCED, f"CXX={compiler}"))


if __name__ == "__main__":
    harness.main()
