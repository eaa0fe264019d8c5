"""Does what docs/tutorial.md says, and runs the programs of examples/embedding."""

import math
import os
import re
import shlex
import unittest

import harness
import tensors
from harness import FHC, ROOT, checked, new_folder, run, succeed

# A block of code, with the name that the text before it asks to save it as.
BLOCK = re.compile(r"(?:as `(?P<file>[\w.]+)`:\n\n)?```(?P<language>\w+)\n(?P<code>.*?)```", re.DOTALL)


class Tutorial(harness.TestCase):
    def test_it_ends_with_a_quantized_model_that_has_learnt_the_cycle(self) -> None:
        folder, printed, promised = new_folder(), "", ""
        path = f"PATH={FHC.parent}:{os.environ['PATH']}"
        for block in BLOCK.finditer((ROOT / "docs/tutorial.md").read_text()):
            if block["file"]:
                (folder / block["file"]).write_text(block["code"])
            elif block["language"] == "sh":
                script = f"cd {shlex.quote(str(folder))}\n{block['code']}"
                printed = succeed("env", path, "bash", "-eo", "pipefail", "-c", script).stdout
            else:
                self.assertEqual(block["language"], "text")
                promised = block["code"]

        cycle = [50 + 20 * math.sin(hour * math.tau / 24) for hour in range(4000, 4006)]
        self.assertEqual(promised.split(), [f"{value:.1f}" for value in cycle])
        for forecast, truth in zip(printed.split(), cycle, strict=True):
            self.assertAlmostEqual(float(forecast), truth, delta=1.5)  # the noise reaches 2
        self.assertEqual(tensors.load(folder / "run-int8.safetensors")["hidden.weight"].dtype, "I8")


class Examples(harness.TestCase):
    def test_they_run(self) -> None:
        result = run(ROOT / "examples/embedding/run.sh", FHC.parents[1])
        print(result.stdout)
        if result.returncode == 77:
            raise unittest.SkipTest("classify.py needs NumPy")
        checked(result)


if __name__ == "__main__":
    harness.main()
