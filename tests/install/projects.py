"""Separate CMake projects that use fhc."""

import shutil
import statistics
import unittest
from dataclasses import dataclass
from pathlib import Path

import harness
from harness import FHC, ROOT, Result, succeed

BUILD = FHC.parents[1]
EXAMPLE = ROOT / "examples/cmake_project"
GCC = ("gcc-12", "g++-12")
CLANG = ("clang-22", "clang++-22")


def need(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program):
            raise unittest.SkipTest(f"{program} is absent")


@dataclass(frozen=True)
class Project:
    """A copy of a project, and its build folder."""

    source: Path
    binary: Path

    @staticmethod
    def copied(original: Path, folder: Path) -> "Project":
        shutil.copytree(original, folder / "my project")
        return Project(folder / "my project", folder / "my build")

    def try_configure(self, *options: str) -> Result:
        return harness.run("cmake", "-S", self.source, "-B", self.binary, "--no-warn-unused-cli", *options)

    def configure(self, *options: str) -> None:
        harness.checked(self.try_configure(*options))

    def build(self) -> int:
        """Gives the number of models that it compiled."""
        result = harness.run("cmake", "--build", self.binary)
        if result.returncode != 0:
            raise harness.Failure(result.stdout + result.stderr)
        return result.stdout.count("Compiling the model")


class ExampleCase(unittest.TestCase):
    def assert_example_runs(self, example: Project, compilers: tuple[str, str], *options: str) -> None:
        need(*compilers, "ninja")
        example.configure(
            "-GNinja", f"-DCMAKE_C_COMPILER={compilers[0]}", f"-DCMAKE_CXX_COMPILER={compilers[1]}", *options
        )
        self.assertEqual((example.build(), example.build()), (1, 0))
        values = [3, 4, 5, 4, 90]
        normal = statistics.NormalDist(statistics.mean(values), statistics.pstdev(values))
        scores = succeed(example.binary / "score", *values).stdout.split()
        for value, score in zip(values, scores, strict=True):
            self.assertAlmostEqual(float(score), min(normal.zscore(value), 1.5), places=5)

        rule = (example.binary / "outliers.fhc/inputs.d").read_text()
        self.assertIn("standard_score.h", rule)
        for folder in (BUILD, ROOT / "dsl"):
            self.assertNotIn(f" {folder}/", rule)
