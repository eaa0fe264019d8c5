"""The example project on a real installation of the packages, and on fhc fetched by git, which each compiler
builds from nothing. The build tree is out of the way meanwhile. `./dev check-install` runs this."""

import shutil
import unittest
from pathlib import Path

import harness
from harness import CACHE, ROOT, succeed
from projects import BUILD, CLANG, EXAMPLE, GCC, ExampleCase, Project

# The same folder each time, so that ccache serves a second run.
WORK = CACHE / "install check"
APT = ("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--yes", "--no-install-recommends")


def setUpModule() -> None:
    shutil.rmtree(WORK, ignore_errors=True)
    shutil.copytree(BUILD / "packages", WORK / "packages", ignore=shutil.ignore_patterns("_*"))
    hidden = BUILD.rename(BUILD.with_name(BUILD.name + ".hidden"))
    unittest.addModuleCleanup(hidden.rename, BUILD)


class Packages(ExampleCase):
    def test_they_serve_both_compilers_and_leave_nothing(self) -> None:
        self.assertFalse(Path("/usr/bin/fhc").exists(), "remove the installed fhc first")
        succeed(*APT, "install", *(WORK / "packages").glob("*.deb"))
        try:
            for compilers in (GCC, CLANG):
                self.assert_example_runs(Project.copied(EXAMPLE, WORK / f"package {compilers[0]}"), compilers)
            program = WORK / "classifier"
            model = "/usr/share/doc/fhc/examples/classifier.cpp"
            succeed("/usr/bin/fhc", "build", model, "--target", "aarch64", "-o", program)
            succeed("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", program, "bench", "--repeat", 1)
        finally:
            succeed(*APT, "remove", "fhc-aarch64", "fhc")
        for path in ("bin/fhc", "include/fh", "lib/fhc", "lib/cmake/fhc", "share/fhc", "share/doc/fhc"):
            self.assertFalse(Path("/usr", path).exists(), path)


class Fetched(ExampleCase):
    @classmethod
    def setUpClass(cls) -> None:
        succeed("git", "init", "--bare", "--initial-branch=main", WORK / "fhc.git")
        succeed("git", "-C", WORK / "fhc.git", "fetch", "--update-shallow", ROOT, "HEAD:main")

    def assert_fetch_serves(self, compilers: tuple[str, str]) -> None:
        example = Project.copied(EXAMPLE, WORK / f"fetch {compilers[0]}")
        self.assert_example_runs(example, compilers, f"-DFHC_GIT_URL={(WORK / 'fhc.git').as_uri()}")
        self.assertFalse((example.binary / "_deps/fhc-build/build/tests").exists())

    def test_gcc(self) -> None:
        self.assert_fetch_serves(GCC)

    def test_clang(self) -> None:
        self.assert_fetch_serves(CLANG)


if __name__ == "__main__":
    harness.main()
