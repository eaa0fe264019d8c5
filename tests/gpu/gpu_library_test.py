"""A library for a GPU has the interface of one for the CPU, but swaps no weights under its contexts."""

import json
import sys
from array import array

import harness
from harness import TOLERANCE, new_folder, relative_error, succeed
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

    def test_it_takes_its_rank_s_gpu_and_prints_nothing_while_the_driver_compiles(self) -> None:
        path, counters = library("two", "shared", "--target", "cuda"), new_folder() / "counters.json"
        switches = [
            "PTXSIM_COMPILE_MILLISECONDS=1500",
            "PTXSIM_DEVICE_COUNT=2",
            f"PTXSIM_COUNTERS={counters}",
        ]
        script = f"import libraries, pathlib; libraries.Caller(pathlib.Path({str(path)!r})).predict()"
        result = succeed("env", *switches, "OMPI_COMM_WORLD_LOCAL_RANK=1", sys.executable, "-B", "-c", script)
        self.assertEqual((result.stdout, result.stderr), ("", ""))
        self.assertEqual(json.loads(counters.read_text())["device"], 1)


if __name__ == "__main__":
    harness.main()
