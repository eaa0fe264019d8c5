"""Packed weights hold what depends only on frozen parameters, and open whichever folds they have."""

from array import array
from functools import cache
from pathlib import Path

import harness
import tensors
from harness import FHC, ROOT, new_folder, relative_error, succeed
from libraries import Caller, Refusal, predicted_by

SOURCE = ROOT / "tests/models/folding.cpp"
FIXTURES = ROOT / "tests/models/version_1"


def built(name: str, *options: object) -> Path:
    path = new_folder() / name
    succeed(FHC, "build", SOURCE, "--target", "x86-64", *options, "-o", path)
    return path


@cache
def library(*options: object) -> tuple[Path, Path]:
    path = built("libfolding.so", "--emit", "shared", *options)
    return path, path.with_name("folding.fhw")


class Folding(harness.TestCase):
    def test_a_file_of_version_1_is_folded_as_it_is_opened(self) -> None:
        old = FIXTURES / "unfolded.fhw"
        path, packed = library()
        result = Caller(path, packed).predict()
        wanted = tensors.load(FIXTURES / "results.safetensors")["unfolded"].values()
        self.assertLess(relative_error(array("f", result), wanted), 1e-5)
        self.assertTrue(Caller(path, old).predict() == result)
        program = built("folding")
        self.assertTrue(predicted_by(program) == predicted_by(program, "--weights", old) == result)
        succeed(program, "pack", "--weights", old, "-o", migrated := new_folder() / "new.fhw")
        self.assertTrue(migrated.read_bytes()[1 << 16 :] == packed.read_bytes()[1 << 16 :])

    def test_a_stored_file_that_lacks_the_sources_keeps_opening(self) -> None:
        """folded.fhw is the packed file of `library()`. A new hash of folds needs a migration."""
        path, packed = library()
        self.assertTrue(
            Caller(path, SOURCE.with_name("folded.fhw")).predict() == Caller(path, packed).predict()
        )

    def test_no_model_runs_the_folds_of_another(self) -> None:
        (path, packed), (edited, own) = (
            library("--set", "joins=false", "--set", f"offset={x}") for x in (1, 2)
        )
        self.assertFalse(Caller(path, packed).predict() == Caller(edited, own).predict())
        self.assertTrue(Caller(edited, packed).predict() == Caller(edited, own).predict())
        # This file has dropped the sources, so it cannot be folded again.
        with self.assertRaisesRegex(Refusal, "other folds and not their sources"):
            Caller(library("--set", "offset=2")[0], library()[1])


if __name__ == "__main__":
    harness.main()
