"""Ranks under mpirun train as one process does. They all run on this machine, over shared memory."""

import csv
import os
import shlex
import shutil
import signal
import subprocess
import time
import unittest
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import harness
import tensors
from harness import FHC, Result, checked, new_folder, run, saved, succeed
from resume_test import ENDLESS, saved_step
from subjects import RECURRENT
from tensors import Tensor

# A batch of 7 makes uneven shards, and the clip is below every step's norm.
SETTINGS = {"batch": 7, "rate": 0.02, "dropout": 0.2, "clip": 0.02, "validate_every": 5, "patience": 0}
SUBJECT = replace(RECURRENT, config={"train": SETTINGS | {"save_every": 10}})
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPIRUN += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "mpi_yield_when_idle", "1"]
# Slurm 22.05 sets these variables for the script of `sbatch -n 2`, and for each task of its srun.
SBATCH = ["SLURM_JOB_ID=7", "SLURM_NTASKS=2", "SLURM_PROCID=0", "SLURM_LOCALID=0"]
SRUN = [*SBATCH, "SLURM_STEP_ID=0", "SLURM_STEP_NUM_TASKS=2"]

OWN_STEP = """
#include <fh/fh.h>
int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](fh::Model& m) {
    using namespace fh;
    const Text kind = m.settings().string("kind", "mean");
    const Entry train = m.entry("train");
    const Tensor x = train.input("x", f64, {kind == "fixed" ? Dim(5) : m.dim("batch", {.max = 5}), 2});
    const Tensor errors = square(x - m.root().parameter("w", {2}, Fill::constant(3), f64));
    const Tensor loss = kind == "sum" ? sum(errors) : mean(errors);
    train.output("loss", loss);
    if (kind == "state") train.write(m.root().state("seen", f64, {}), mean(x));
    for (const auto& [w, gradient] : grad(loss, m.parameters())) train.write(w, w - 0.1 * tanh(gradient));
  });
}
"""


def default_threads() -> int:
    return int(succeed(program(), "train", "--help").stdout.split("usable core (")[1].split(")")[0])


def require_mpi() -> None:
    if not (shutil.which("mpirun") and shutil.which("mpicc")):
        raise unittest.SkipTest("Open MPI is absent")
    # Open MPI leaks in modules that it unloads, which no suppression can name.
    os.environ["LSAN_OPTIONS"] = "detect_leaks=0"


@cache
def program() -> Path:
    require_mpi()
    path = new_folder() / "model"
    succeed(FHC, "build", *SUBJECT.build_arguments(), "--mpi", "-o", path)
    return path


@cache
def data(rows: int = 163) -> Path:
    return saved({name: SUBJECT.tensor(name, (rows, *x.row)) for name, x in SUBJECT.inputs.items()})


def training(out: Path, steps: int, model: Path | None = None, examples: Path | None = None) -> list[str]:
    options = ("--data", examples or data(), "--out", out, "--steps", steps, "--resume")
    return [str(word) for word in (model or program(), "train", *options)]


def launch(ranks: int, command: list[str]) -> Result:
    return run(*MPIRUN, "--timeout", 200, "-n", ranks, *command) if ranks > 1 else run(*command)


def metrics(out: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(out.with_suffix(".metrics.csv").read_text().splitlines()))


def new_checkpoint() -> Path:
    return new_folder() / "run.safetensors"


@cache
def own_step_source() -> Path:
    path = new_folder() / "own_step.cpp"
    path.write_text(OWN_STEP)
    return path


@cache
def build_own_step(kind: str, *options: object) -> tuple[Result, Path]:
    path = new_folder() / "model"
    return run(FHC, "build", own_step_source(), "--set", f"kind={kind}", "-o", path, *options), path


def points(first: float = 0) -> Path:
    return saved({"x": Tensor.of("F64", (20, 2), [first, *(i * i % 7 for i in range(39))])})


@contextmanager
def endless_job(out: Path) -> Iterator[tuple[subprocess.Popen[bytes], list[int]]]:
    """Two ranks that have saved some steps: their mpirun, and their process ids."""
    command = [*MPIRUN, "--timeout", "200", "-n", "2", *training(out, ENDLESS)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        try:
            while job.poll() is None and saved_step(out) == 0:
                time.sleep(0.01)
            yield job, [int(pid) for pid in succeed("pgrep", "-P", job.pid).stdout.split()]
        finally:
            job.terminate()


class Following(harness.TestCase):
    def assert_follows(self, out: Path, command: list[str]) -> None:
        """`command` is the same training in one process."""
        succeed(*command)
        pairs = zip(metrics(out), metrics(Path(command[command.index("--out") + 1])), strict=True)
        errors = [
            abs(float(ours[key]) / float(figure) - 1)
            for ours, theirs in pairs
            for key, figure in theirs.items()
            if figure
        ]
        print(f"{self.id().split('.', 1)[1]}: relative error {max(errors):.1e}")
        self.assertLess(max(errors), 1e-4)


class Ranks(Following):
    def test_two_ranks_follow_one_process(self) -> None:
        out = new_checkpoint()
        result = checked(launch(2, training(out, 20)))
        self.assert_follows(out, training(new_checkpoint(), 20))
        self.assertGreater(min(float(step["gradient_norm"]) for step in metrics(out)), SETTINGS["clip"])
        self.assertEqual((result.stdout.count("steps: 20"), result.stderr.count("step 20/20")), (1, 1))
        self.assertIn(f"threads in this one: {max(default_threads() // 2, 1)}", result.stderr)
        self.assertNotIn("warning", result.stderr)

    def test_ranks_of_a_pmix_launcher_join(self) -> None:
        """mpirun stands in for `srun --mpi=pmix`: it too is a PMIx server, and its own variable is hidden."""
        for variables in (SRUN, []):
            hidden = ["env", "-u", "OMPI_COMM_WORLD_SIZE", *variables]
            result = checked(launch(2, [*hidden, *training(new_checkpoint(), 2)]))
            self.assertEqual(result.stdout.count("steps: 2"), 1)
            self.assertIn("2 ranks share each batch", result.stderr)

    def test_ranks_that_mpi_does_not_find_are_refused(self) -> None:
        out = new_checkpoint()
        result = run("env", "RANK=0", "WORLD_SIZE=2", *training(out, 2))
        self.assert_refused(result, "one of 2 ranks (WORLD_SIZE=2)", "MPI finds 1")
        self.assertFalse(out.exists())

    def test_a_killed_rank_ends_the_job_and_three_resume_it(self) -> None:
        out = new_checkpoint()
        with endless_job(out) as (job, ranks):
            os.kill(ranks[1], signal.SIGKILL)
            self.assertNotEqual(job.wait(60), 0)
        step, copy = saved_step(out), Path(shutil.copy(out, new_checkpoint()))
        result = checked(launch(3, training(out, step + 10)))
        self.assertIn(f"resuming after step {step}", result.stderr)
        self.assertEqual(saved_step(out), step + 10)
        self.assert_follows(out, training(copy, step + 10))

    def test_asking_one_rank_to_stop_saves_the_run(self) -> None:
        out = new_checkpoint()
        with endless_job(out) as (job, ranks):
            os.kill(ranks[1], signal.SIGTERM)
            self.assertEqual(job.wait(60), 130)
        self.assertEqual(saved_step(out), len(metrics(out)))

    def test_ranks_that_differ_are_refused(self) -> None:
        out = new_checkpoint()
        result = run(*MPIRUN, "-n", 1, *training(out, 5), ":", "-n", 1, *training(out, 5, examples=data(60)))
        self.assert_refused(result, "ranks 0 and 1 differ")
        self.assert_refused(launch(3, training(out, 5, examples=data(2))), "too small for 3 ranks")
        self.assertFalse(out.exists())

    def test_an_update_of_the_model_s_own(self) -> None:
        require_mpi()
        result, model = build_own_step("mean", "--mpi")
        checked(result)
        out = new_checkpoint()
        checked(launch(2, training(out, 20, model, points())))
        self.assert_follows(out, training(new_checkpoint(), 20, model, points()))

        out = new_checkpoint()
        self.assert_refused(launch(2, training(out, 20, model, points(1e200))), "the loss is infinite")
        self.assertEqual(list(tensors.load(out)["w"].values()), [3, 3])

    def test_a_loss_that_is_no_mean_is_refused(self) -> None:
        require_mpi()
        _, model = build_own_step("sum", "--mpi")
        out = new_checkpoint()
        self.assert_refused(launch(2, training(out, 1, model, points())), "not a mean")
        self.assertFalse(out.exists())


class WithoutMpi(harness.TestCase):
    def test_a_plain_program_refuses_to_be_one_of_several(self) -> None:
        _, model = build_own_step("mean")
        self.assertNotIn("libmpi", succeed("objdump", "-p", model).stdout)
        out = new_checkpoint()
        for variables in (
            ["OMPI_COMM_WORLD_SIZE=2"],
            ["PMI_SIZE=2"],
            SRUN,
            # An srun within the shell of salloc inherits this.
            ["SLURM_PTY_PORT=4000", *SRUN],
            ["SLURM_PROCID=0", "PMIX_RANK=0", "SLURM_NTASKS=2"],
            ["PMIX_RANK=0"],
            ["PALS_RANKID=1"],
            ["FLUX_JOB_SIZE=2"],
            ["RANK=0", "WORLD_SIZE=2"],
        ):
            result = run("setsid", "--wait", "env", *variables, *training(out, 1, model, points()))
            self.assert_refused(result, "--mpi", variables[-1])
            self.assertFalse(out.exists())

    def test_a_lone_process_trains_within_a_larger_allocation(self) -> None:
        _, model = build_own_step("mean")
        for variables in (
            SBATCH,
            [*SRUN, "SLURM_STEP_NUM_TASKS=1", "PMIX_RANK=0"],
            [*SRUN, "OMPI_COMM_WORLD_SIZE=1"],
            ["WORLD_SIZE=2"],
        ):
            succeed("env", *variables, *training(new_checkpoint(), 1, model, points()))

    def test_a_command_in_the_shell_of_srun_trains(self) -> None:
        _, model = build_own_step("mean")
        command = ["env", *SRUN, "SLURM_PTY_PORT=4000", *training(new_checkpoint(), 1, model, points())]
        self.assertIn("steps: 1", succeed("script", "-qec", shlex.join(command), "/dev/null").stdout)

    def test_steps_that_cannot_be_shared(self) -> None:
        for kind, *phrases in (
            ("fixed", "cpp:8", "a run-time size"),
            ("state", "cpp:12", "the state 'seen'"),
        ):
            self.assert_refused(build_own_step(kind, "--mpi", "--emit", "mlir")[0], *phrases)

    def test_a_missing_mpi_is_named(self) -> None:
        arguments = ("build", own_step_source(), "--mpi", "-o", new_folder() / "model")
        self.assert_refused(run("env", "MPICC=absent-mpicc", FHC, *arguments), "libopenmpi-dev")


if __name__ == "__main__":
    harness.main()
