"""On an older or a foreign CPU a program gives the right answer, or a clear refusal."""

import json
import os
from dataclasses import replace
from functools import cache

import harness
from checkpoints import QWEN2
from emulation import build_for, on
from harness import Program, expected, new_folder, succeed

# Emulation is slow, so these stop at the first position whose logits were recorded.
TOKENS = QWEN2.tokens()[: QWEN2.kept_rows()[0] + 1]


@cache
def qwen2(target: str) -> Program:
    return build_for(target, QWEN2.write(new_folder()))


def forced(instruction_set: str, program: Program) -> Program:
    return replace(program, emulator=("env", f"FHC_INSTRUCTION_SET={instruction_set}", *program.emulator))


def bench(program: Program) -> dict[str, object]:
    counts = ("--prompt-tokens", 0, "--new-tokens", 1, "--repeat", 1)
    return dict(json.loads(succeed(*program.emulator, program.path, "bench", *counts, "--json").stdout))


class Processors(harness.TestCase):
    def assert_right(self, program: Program) -> None:
        # Packing again runs the packers on that CPU too.
        weights = QWEN2.write(new_folder())
        self.assert_close(program.call("next", TOKENS, "--weights", weights), expected("qwen2").rows([0]))
        self.assert_close(program.call("next", TOKENS[:1]), expected("qwen2, first token"))

    def assert_lacks(self, program: Program, *phrases: str) -> None:
        self.assert_refused(program.try_call("next", TOKENS)[0], "this CPU lacks", *phrases)

    def test_x86_64_picks_its_kernels(self) -> None:
        self.assert_right(on("Nehalem", qwen2("x86-64")))
        for cpu, instruction_set in (("Nehalem", "x86-64-v1"), ("Haswell", "x86-64-v3")):
            self.assertEqual(bench(on(cpu, qwen2("x86-64")))["instruction_set"], instruction_set)

    def test_a_forced_instruction_set_gives_the_bits_of_an_older_cpu(self) -> None:
        old, new = on("Nehalem", qwen2("x86-64")), on("Haswell", qwen2("x86-64"))
        bits = old.call("next", TOKENS[:9])
        self.assertFalse(new.call("next", TOKENS[:9]) == bits)
        self.assertTrue(forced("x86-64-v1", new).call("next", TOKENS[:9]) == bits)
        self.assertTrue(forced("x86-64-v1", qwen2("x86-64")).call("next", TOKENS[:9]) == bits)

    def test_an_instruction_set_that_cannot_be_forced(self) -> None:
        program = on("Haswell", qwen2("x86-64"))
        self.assert_lacks(forced("x86-64-v4", program), "avx512f", "FHC_INSTRUCTION_SET")
        self.assert_refused(forced("avx", program).try_call("next", [1])[0], "'avx'", "x86-64-v1, x86-64-v3")

    def test_v3_needs_haswell(self) -> None:
        self.assert_right(on("Haswell", qwen2("x86-64-v3")))
        self.assert_lacks(on("Nehalem", qwen2("x86-64-v3")), "avx", "--target")

    def test_x86_64_is_v3_where_that_is_the_best(self) -> None:
        every, v3 = on("Haswell", qwen2("x86-64")), on("Haswell", qwen2("x86-64-v3"))
        self.assertTrue(every.call("next", [1, 2], "--weights", f"{v3.path}.fhw") == v3.call("next", [1, 2]))

    def test_native_is_right_or_refused(self) -> None:
        for cpu in ("Nehalem", "Haswell"):
            program = on(cpu, qwen2("native"))
            with self.subTest(cpu):
                if program.try_call("next", TOKENS[:1])[0].returncode == 0:
                    self.assert_right(program)
                else:
                    self.assert_lacks(program, "--target")

    def test_aarch64_needs_dot_products(self) -> None:
        self.assert_right(on("neoverse-n1", qwen2("aarch64")))
        self.assert_lacks(on("cortex-a53", qwen2("aarch64")), "dotprod")

    def test_the_default_thread_count_follows_taskset(self) -> None:
        one_cpu = ("taskset", "-c", str(min(os.sched_getaffinity(0))))
        self.assertEqual(bench(replace(qwen2("native"), emulator=one_cpu))["threads"], 1)


if __name__ == "__main__":
    harness.main()
