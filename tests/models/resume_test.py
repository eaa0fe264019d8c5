"""A run of `train` that is killed and resumed ends like an unbroken one."""

import subprocess
import time
from dataclasses import replace
from pathlib import Path

import harness
import tensors
from harness import FHC, new_folder, succeed
from subjects import RECURRENT

ENDLESS = 10_000_000
SETTINGS = {"batch": 5, "steps": ENDLESS, "final_rate": 1e-4, "dropout": 0.2, "save_every": 37, "patience": 0}


def saved_step(checkpoint: Path) -> int:
    if not checkpoint.exists():
        return 0
    return int.from_bytes(tensors.load(checkpoint)["training.step"].data, "little")


class Resume(harness.TestCase):
    def test_killed_three_times_on_different_threads(self) -> None:
        folder = new_folder()
        program, data = folder / "model", folder / "data.safetensors"
        subject = replace(RECURRENT, config={"train": SETTINGS})
        succeed(FHC, "build", *subject.build_arguments(), "-o", program)
        tensors.save(data, {name: subject.tensor(name, (63, *x.row)) for name, x in subject.inputs.items()})

        def train(out: Path, steps: int, threads: int) -> list[str]:
            options = ("--data", data, "--out", out, "--steps", steps, "--threads", threads, "--resume")
            return [str(word) for word in (program, "train", *options)]

        unbroken, broken = folder / "unbroken.safetensors", folder / "broken.safetensors"
        for threads in (2, 3, 1):
            start = saved_step(broken)
            with subprocess.Popen(train(broken, ENDLESS, threads), stderr=subprocess.DEVNULL) as process:
                try:
                    while process.poll() is None and saved_step(broken) == start:
                        time.sleep(0.01)
                finally:
                    process.kill()
            self.assertGreater(saved_step(broken), start)

        last = saved_step(broken) + 20
        succeed(*train(broken, last, 7))
        succeed(*train(unbroken, last, 1))
        self.assertEqual(saved_step(broken), last)
        self.assertTrue(broken.read_bytes() == unbroken.read_bytes())


if __name__ == "__main__":
    harness.main()
