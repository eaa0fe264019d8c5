"""On an older CPU a program gives the right answer, or a clear refusal."""

import platform
import shutil
from dataclasses import replace

import harness
from checkpoints import QWEN2
from harness import Program, build, expected, new_folder

QEMU = "qemu-x86_64"
# Emulation is slow, so these stop at the first position whose logits were recorded.
TOKENS = QWEN2.tokens()[: QWEN2.kept_rows()[0] + 1]


def on(cpu: str, program: Program) -> Program:
    return replace(program, emulator=(QEMU, "-cpu", cpu))


class Processors(harness.TestCase):
    def setUp(self) -> None:
        if platform.machine() != "x86_64" or not shutil.which(QEMU):
            self.skipTest(f"this needs {QEMU} on an x86-64 machine")

    def build_for(self, target: str) -> Program:
        return build(QWEN2.write(new_folder()), new_folder() / "qwen2", "--target", target)

    def assert_right(self, program: Program) -> None:
        # Packing again runs the packers on that CPU too.
        weights = QWEN2.write(new_folder())
        self.assert_close(program.call("next", TOKENS, "--weights", weights), expected("qwen2").rows([0]))
        self.assert_close(program.call("next", TOKENS[:1]), expected("qwen2, first token"))

    def assert_lacks(self, program: Program, feature: str) -> None:
        self.assert_refused(program.try_call("next", TOKENS)[0], "this CPU lacks", feature, "--target")

    def test_the_baseline_runs_on_nehalem(self) -> None:
        self.assert_right(on("Nehalem", self.build_for("x86-64")))

    def test_v3_needs_haswell(self) -> None:
        program = self.build_for("x86-64-v3")
        self.assert_right(on("Haswell", program))
        self.assert_lacks(on("Nehalem", program), "avx")

    def test_native_is_right_or_refused(self) -> None:
        program = self.build_for("native")
        for cpu in ("Nehalem", "Haswell"):
            with self.subTest(cpu):
                if on(cpu, program).try_call("next", TOKENS[:1])[0].returncode == 0:
                    self.assert_right(on(cpu, program))
                else:
                    self.assert_lacks(on(cpu, program), "")


if __name__ == "__main__":
    harness.main()
