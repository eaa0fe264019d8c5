"""The build cache serves a build whose inputs are unchanged, and never gives a stale program."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import harness
import tensors
from harness import FHC, Result, new_folder, run, succeed
from tensors import Tensor

SOURCE = """#include <fh/fh.h>
#include "gain.h"
using namespace fh;
int main(int argc, char** argv) {
  return describe(argc, argv, [](Model& m) {
    const Tensor w = m.root().parameter("w", {2}, Fill::constant(0), f32);
    const Tensor unused = m.root().parameter("unused", {1}, Fill::constant(0), f32);
    m.entry("f").output("y", w * gain + m.settings().real("offset", 0));
    m.entry("g").output("y", grad(sum(square(w)), unused));
  });
}
"""


class Project:
    """A folder with its own build cache and a model that computes w * gain + offset."""

    def __init__(self) -> None:
        self.folder = new_folder()
        self.cache, self.program = self.folder / "cache", self.folder / "model"
        self.write("model.cpp", SOURCE)
        self.write("second/gain.h", "constexpr int gain = 2;")
        self.set_weights(1)

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text)

    def set_weights(self, value: float) -> None:
        weights = {"w": Tensor.of("F32", (2,), [value, value]), "unused": Tensor.of("F32", (1,), [0])}
        tensors.save(self.folder / "weights.safetensors", weights)

    def command(self, *options: object, fhc: Path = FHC, limit: str = "") -> list[object]:
        sources = [self.folder / "model.cpp", "-I", self.folder / "first", "-I", self.folder / "second"]
        weights = ["--weights", self.folder / "weights.safetensors"]
        variables = [f"FHC_CACHE={self.cache}", f"FHC_CACHE_MB={limit}"]
        return [
            "env",
            *variables,
            fhc,
            "build",
            *sources,
            *weights,
            "--time-passes",
            "-o",
            self.program,
            *options,
        ]

    def build(self, *options: object, fhc: Path = FHC, limit: str = "") -> Result:
        return succeed(*self.command(*options, fhc=fhc, limit=limit))

    def result(self) -> float:
        succeed(self.program, "run", "f", "--outputs", self.folder / "y.safetensors")
        return tensors.load(self.folder / "y.safetensors")["y"].values()[0]

    def cached_bytes(self) -> int:
        return sum(path.stat().st_size for path in (self.cache / "build").iterdir())


class Caching(harness.TestCase):
    def test_no_change_is_answered_from_the_cache(self) -> None:
        project = Project()
        first, program = project.build().stderr, project.program.read_bytes()
        again = project.build().stderr
        for phrase in ("the program was cached", "pack: up to date"):
            self.assertNotIn(phrase, first)
            self.assertIn(phrase, again)
        self.assertIn("the loss does not depend on 'unused'", again)
        self.assertTrue(project.program.read_bytes() == program)
        self.assertEqual(project.result(), 2)

        with self.subTest("a header"):
            project.write("second/gain.h", "constexpr int gain = 3;")
            self.assertRegex(project.build().stderr, "[1-9][0-9]* kernels were cached")
            self.assertEqual(project.result(), 3)
        with self.subTest("a new header that hides the old one"):
            project.write("first/gain.h", "constexpr int gain = 4;")
            project.build()
            self.assertEqual(project.result(), 4)
        with self.subTest("a setting"):
            project.build("--set", "offset=1")
            self.assertEqual(project.result(), 5)
        with self.subTest("the weights, with their size and time as they were"):
            project.build()
            before = (project.folder / "weights.safetensors").stat()
            project.set_weights(2)
            os.utime(project.folder / "weights.safetensors", ns=(before.st_atime_ns, before.st_mtime_ns))
            project.build()
            self.assertEqual(project.result(), 8)
        with self.subTest("the packed file"):
            project.program.with_suffix(".fhw").unlink()
            self.assertNotIn("up to date", project.build().stderr)
        with self.subTest("the target"):
            self.assertIn("; 0 kernels were cached", project.build("--target", "x86-64-v1").stderr)
            self.assertIn("x86-64-v1", succeed(project.program, "bench", "--repeat", 1).stdout)
        with self.subTest("fhc itself"):
            copy = Path(shutil.copy(FHC, project.folder / "second"))
            for part in ("include", "lib"):
                (project.folder / part).symlink_to(FHC.parents[1] / part)
            project.build(fhc=copy)
            self.assertIn("the program was cached", project.build(fhc=copy).stderr)
            with copy.open("ab") as file:
                file.write(b"\0")
            self.assertIn("; 0 kernels were cached", project.build(fhc=copy).stderr)
        with self.subTest("a header of the DSL, whose functions come compiled"):
            (project.folder / "include").unlink()
            shutil.copytree(FHC.parents[1] / "include", project.folder / "include")
            header = project.folder / "include/fh/model/settings.h"
            header.write_text(
                header.read_text().replace("double otherwise) {", "double otherwise) { ++otherwise;")
            )
            project.build(fhc=copy)
            self.assertEqual(project.result(), 9)

    def test_no_defaulted_function_is_missing_from_the_compiled_dsl(self) -> None:
        sources = "".join(path.read_text() for path in (harness.ROOT / "dsl").rglob("*.h"))
        defaulted = re.findall(r"[^;{}]*=\s*default;", sources)
        self.assertEqual([one for one in defaulted if "always_inline" not in one], [])

    def test_it_is_shared_mended_and_bounded(self) -> None:
        project = Project()
        other = Project()
        other.cache = project.cache
        commands = [[str(word) for word in one.command()] for one in (project, other)]
        builds = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for command in commands]
        self.assertEqual([build.wait() for build in builds], [0, 0])
        self.assertEqual((project.result(), other.result()), (2, 2))

        for path in (project.cache / "build").iterdir():
            path.write_bytes(path.read_bytes()[:-1])
        self.assertIn("; 0 kernels were cached", project.build().stderr)
        self.assertEqual(project.result(), 2)

        self.assertGreater(project.cached_bytes(), 1 << 20)
        project.build("--set", "offset=1", limit="1")
        self.assertLessEqual(project.cached_bytes(), 1 << 20)
        self.assert_refused(run(*project.command(limit="1GB")), "FHC_CACHE_MB", "'1GB'")

    def test_a_cache_that_cannot_be_written_is_passed_over(self) -> None:
        project = Project()
        project.cache.write_text("a file")
        printed = project.build("--print-after", "fuse").stderr
        self.assertRegex(printed, r"(?s)// after fuse\n.*fh\.kernel")
        self.assertEqual(project.result(), 2)
        self.assert_refused(run(*project.command("--print-after", "fuze")), "no pass 'fuze'", "fuse")


if __name__ == "__main__":
    harness.main()
