"""A program for a GPU trains and resumes, picks its GPU and its kernels, and reports on the driver."""

import json
import sys
import unittest
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import harness
import tensors
from harness import FHC, Result, checked, new_folder, run, succeed
from mpi_test import MPIRUN, build_own_step, new_checkpoint, points, require_mpi, training
from subjects import RECURRENT

SUBJECT = replace(RECURRENT, config={"train": {"batch": 5, "steps": 6, "validate_every": 2, "patience": 0}})

WIDE_HEAD = """#include <fh/fh.h>
int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](fh::Model& m) {
    const fh::Entry entry = m.entry("attend");
    const fh::Tensor x = entry.input("x", fh::f32, {70, 1, 1280});
    entry.output("y", fh::attention(x, x, x));
  });
}
"""


@cache
def program(target: str) -> Path:
    path = new_folder() / "model"
    succeed(FHC, "build", *SUBJECT.build_arguments(), "--target", target, "-o", path)
    return path


@cache
def data() -> Path:
    path = new_folder() / "data.safetensors"
    tensors.save(path, {name: SUBJECT.tensor(name, (23, *x.row)) for name, x in SUBJECT.inputs.items()})
    return path


def train(target: str, *stops: int) -> Path:
    out = new_folder() / "run.safetensors"
    for stop in stops:
        succeed(program(target), "train", "--data", data(), "--out", out, "--steps", stop, "--resume")
    return out


def one_step(*environment: str) -> tuple[Result, Any]:
    """Returns the run of one step, and the interpreter's counters."""
    folder = new_folder()
    command = [program("cuda"), "train", "--data", data(), "--out", folder / "run.safetensors", "--steps", 1]
    result = succeed("env", f"PTXSIM_COUNTERS={folder / 'counters.json'}", *environment, *command)
    return result, json.loads((folder / "counters.json").read_text())


class Commands(harness.TestCase):
    def test_a_resumed_run_ends_like_an_unbroken_one(self) -> None:
        self.assertTrue(train("cuda", 3, 6).read_bytes() == train("cuda", 6).read_bytes())

    def test_it_learns_what_the_cpu_learns(self) -> None:
        ours, theirs = (tensors.load(train(target, 6)) for target in ("cuda", "native"))
        parameters = [name for name in theirs if not name.startswith("training.")]
        self.assertGreater(len(parameters), 0)
        for name in parameters:
            self.assert_close(ours[name], theirs[name])

    def test_debian_12_s_driver_runs_the_portable_kernels_even_on_hopper(self) -> None:
        for device, driver, takes_hopper_s in (
            ("sm_80", 12020, False),
            ("sm_90", 12020, False),
            ("sm_90", 12030, True),
        ):
            _, counters = one_step(f"PTXSIM_DEVICE={device}", f"PTXSIM_DRIVER_VERSION={driver}")
            self.assertEqual(any(launch["overlaps"] for launch in counters["launches"]), takes_hopper_s)
        older = run("env", "PTXSIM_DRIVER_VERSION=12010", program("cuda"), "bench")
        self.assert_refused(older, "it is for CUDA 12.1, and the model needs 12.2")

    def test_a_slow_start_says_that_the_driver_is_compiling(self) -> None:
        result, _ = one_step("PTXSIM_COMPILE_MILLISECONDS=1500")
        self.assertEqual(result.stderr.count("driver is compiling the kernels from PTX"), 1)
        self.assertNotIn("compiling", result.stdout)

    def test_a_launcher_s_local_rank_picks_the_gpu(self) -> None:
        for gpus, variables, chosen in (
            (4, [], 0),
            (4, ["SLURM_LOCALID=3"], 3),
            (4, ["SLURM_LOCALID=0", "OMPI_COMM_WORLD_LOCAL_RANK=2"], 2),
            (2, ["MPI_LOCALRANKID=3"], 1),
            (1, ["SLURM_LOCALID=3"], 0),
        ):
            self.assertEqual(
                one_step(f"PTXSIM_DEVICE_COUNT={gpus}", *variables)[1]["device"], chosen, variables
            )

    def test_two_ranks_train_on_a_gpu_each(self) -> None:
        require_mpi()
        result, model = build_own_step("mean", "--mpi", "--target", "cuda:sm_80")
        checked(result)
        folder, shared, alone = new_folder(), new_checkpoint(), new_checkpoint()
        own_counters = ["sh", "-c", f'PTXSIM_COUNTERS={folder}/$OMPI_COMM_WORLD_RANK exec "$@"', "sh"]
        ranks = [*MPIRUN, "--timeout", 200, "-n", 2, *own_counters]
        succeed("env", "PTXSIM_DEVICE_COUNT=2", *ranks, *training(shared, 5, model, points()))
        self.assertEqual([json.loads((folder / rank).read_text())["device"] for rank in "01"], [0, 1])
        quick = succeed(*training(alone, 5, model, points()))
        self.assertNotIn("compiling", quick.stderr)
        self.assert_close(tensors.load(shared)["w"], tensors.load(alone)["w"])

    def test_a_kernel_that_needs_too_much_shared_memory_is_refused_at_its_line(self) -> None:
        (source := new_folder() / "wide.cpp").write_text(WIDE_HEAD)
        build = [FHC, "build", source, "--emit", "ptx", "-o", source.with_suffix(".ptx"), "--target"]
        self.assert_refused(
            run(*build, "cuda:sm_80"), "wide.cpp:6: ", "shared memory, and the limit is 101376"
        )
        succeed(*build, "cuda:sm_90")

    def test_only_packing_works_without_a_driver(self) -> None:
        bare = ["env", "-u", "LD_LIBRARY_PATH"]
        if run(*bare, sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1')").returncode == 0:
            raise unittest.SkipTest("this machine has a driver")
        succeed(*bare, program("cuda"), "pack", "-o", new_folder() / "packed.fhw")
        self.assert_refused(
            run(*bare, program("cuda"), "bench"), "compiled for an NVIDIA GPU, but there is no driver"
        )


if __name__ == "__main__":
    harness.main()
