"""A library for a GPU has the interface of one for the CPU, but swaps no weights under its contexts."""

from array import array

import harness
from harness import TOLERANCE, new_folder, relative_error
from libraries import Caller, Status, library
from library_cases import Case


class Library(Case):
    def test_it_trains_saves_and_restores_like_the_cpu(self) -> None:
        path, saved = library("two", "shared", "--target", "cuda"), new_folder() / "trained.fhw"
        gpu, cpu = Caller(path), Caller(library("two", "shared"))
        fresh = gpu.predict()
        for model in (gpu, cpu):
            model.train()
        trained = gpu.predict()
        self.assertLess(relative_error(array("f", trained), array("f", cpu.predict())), TOLERANCE)

        gpu.call("save_weights", gpu.context, bytes(saved))
        self.assertTrue(Caller(path, saved).predict() == trained)
        with self.refused(Status.UNSUPPORTED, "cannot be swapped"):
            gpu.load(saved)

        state = gpu.saved_state()
        gpu.call("state_reset", gpu.context)
        self.assertTrue(gpu.predict() == fresh != trained)
        gpu.restore(state)
        self.assertTrue(gpu.predict() == trained)
        cpu.restore(state)


if __name__ == "__main__":
    harness.main()
