"""Results that no recording covers: of what LLVM prints, and of written PTX. `$PTXSIM_CLANG` names Clang."""

import ctypes as c
import os
import random
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

from standin import Case, Gpu, kernel, words

TWINS = Path(__file__).with_name("twins.c")
CLANG = os.environ.get("PTXSIM_CLANG", "clang-22")


class Arguments(c.Structure):
    _fields_ = (("out", c.c_uint64), ("source", c.c_uint64), ("weights", c.c_int16 * 4))


def clang(*options: str) -> str:
    command = [CLANG, "-ffreestanding", "-ffp-contract=off", "-fno-math-errno", str(TWINS), *options]
    return subprocess.check_output(command, text=True)


class Compiled(Case):
    def test_llvm_s_ptx_agrees_with_its_host_code(self) -> None:
        blocks, threads, weights = 5, 100, (2, -3, 5, -7)
        count = blocks * threads
        data = random.Random(1).randbytes(16 * count)
        source, expected = c.create_string_buffer(data), (c.c_uint32 * (16 * count))()
        with tempfile.TemporaryDirectory() as folder:
            clang("-shared", "-fPIC", "-o", f"{folder}/twins.so", "-lm")
            host = c.CDLL(f"{folder}/twins.so")
        for thread in range(count):
            host.compute(c.byref(Arguments(c.addressof(expected), c.addressof(source), weights)), thread)

        for level in ("-O0", "-O2"):
            with self.subTest(level):
                gpu = Gpu(device="sm_80")
                # Without a version of PTX, Clang takes that of the CUDA toolkit, or else one that is too old.
                target = ("--target=nvptx64", "-march=sm_80", "--cuda-feature=+ptx80")
                function = gpu.function(clang(*target, level, "-g", "-S", "-o", "-"))
                out = gpu.allocate(c.sizeof(expected))
                gpu.launch(
                    function, Arguments(out, gpu.upload(data), weights), blocks=blocks, threads=threads
                )
                got = gpu.download(out, len(expected))
                self.assertEqual({i % 16 for i, word in enumerate(expected) if got[i] != word}, set())


def f32(value: float) -> int:
    return int.from_bytes(struct.pack("<f", value), "little")


class Written(Case):
    def results(self, body: str, threads: int = 32) -> list[int]:
        gpu = Gpu()
        return gpu.download(gpu.run(body + "st.global.u32 [%at], %r0;", threads=threads), threads)

    def test_single_results(self) -> None:
        cases = {
            "{ .reg .f32 x; mov.f32 x, -1.5e0; { .reg .f32 x; mov.f32 x, 2.0; } mov.b32 %r0, x; }": f32(-1.5),
            "{ bra l; trap; l: } { bra l; trap; l: mov.u32 %r0, 010; }": 8,
            "mov.b64 %d0, 0x1122334455667788; mov.b64 {_, %h0, %h1, _}, %d0;"
            "mov.b32 %r0, {%h1, %h0};": 0x55663344,
            "mov.b64 %d0, 0x180000000; cvt.s64.s32 %d0, %d0; mov.b64 {_, %r0}, %d0;": 0xFFFFFFFF,
            "st.global.u8 [%at], 0x80; ld.global.s8 %d0, [%at]; mov.b64 {_, %r0}, %d0;": 0xFFFFFFFF,
            "setp.lt.and.s32 %p0|%p1, 2, 1, 1; selp.u32 %r1, 1, 0, %p0; selp.u32 %r0, 2, %r1, %p1;": 2,
            "mov.b32 %r1, 0x3c000000; mov.b32 %r2, 0x3c00; setp.lt.f16x2 %p0|%p1, %r2, %r1;"
            "selp.u32 %r1, 1, 0, %p0; selp.u32 %r0, 2, %r1, %p1;": 2,
            "cvt.rm.f32.u32 %r0, %t;": 0,
            "cvt.rp.f16.f32 %h0, 0f3F800001; cvt.rm.f16.f32 %h1, 0fBF800001;"
            "mov.b32 %r0, {%h0, %h1};": 0xBC013C01,
            "cvt.rn.relu.f16x2.f32 %r0, 1.0, -1.0;": 0x3C000000,
            "add.sat.s32 %r0, 0x7fffffff, 5;": 0x7FFFFFFF,
            "atom.global.cas.b32 %r1, [%at], 0, 5; atom.global.inc.u32 %r1, [%at], 9;"
            "atom.global.exch.b32 %r0, [%at], 0;": 6,
        }
        for body, expected in cases.items():
            self.assertEqual(self.results(body, threads=1), [expected], body)

    def test_lanes_meet_again_after_a_block_that_lies_out_of_line(self) -> None:
        body = """mov.u32 %r1, %t; setp.lt.u32 %p0, %t, 5; @%p0 bra cold;
            join: redux.sync.add.u32 %r0, %r1, -1; activemask.b32 %r2; and.b32 %r0, %r0, %r2; bra end;
            cold: add.u32 %r1, %r1, 100; bra join;
            end:"""
        self.assertEqual(self.results(body), [sum(range(32)) + 500] * 32)

    def test_a_warp_may_spin_until_another_has_run(self) -> None:
        body = """setp.ge.u32 %p0, %t, 32; @%p0 st.volatile.global.u32 [%base+512], 7;
            again: ld.volatile.global.u32 %r0, [%base+512]; setp.ne.u32 %p1, %r0, 7; @%p1 bra again;"""
        self.assertEqual(self.results(body, threads=64), [7] * 64)

    def test_barriers_that_reduce(self) -> None:
        body = """setp.lt.u32 %p0, %t, 35; bar.red.popc.u32 %r0, 0, !%p0;
            bar.red.and.pred %p1, 0, %p0; @%p1 add.u32 %r0, %r0, 100;
            bar.red.or.pred %p1, 0, %p0; @%p1 add.u32 %r0, %r0, 1000;"""
        self.assertEqual(self.results(body, threads=40), [1005] * 40)

    def test_one_generic_access_reaches_two_spaces(self) -> None:
        body = """st.shared.u32 [%mine], 77; cvt.u64.u32 %d0, %mine; cvta.shared.u64 %d0, %d0;
            setp.lt.u32 %p0, %t, 2; selp.b64 %d0, %d0, %at, %p0; ld.u32 %r0, [%d0];"""
        self.assertEqual(self.results(body, threads=4), [77, 77, 2, 3])

    def test_variables_of_a_module(self) -> None:
        variables = ".const .align 4 .b8 c[8] = {1, 2}; .global .f32 g[2] = {0f3F800000, 2.5};"
        variables += ".global .u64 pointer = generic(g)+4;\n.visible"
        body = """ld.const.u32 %r0, [c]; ld.const.u32 %r1, [c+4]; ld.global.u32 %r2, [g];
            ld.global.u64 %d0, [pointer]; ld.u32 %r3, [%d0];
            st.global.v4.u32 [%base], {%r0, %r1, %r2, %r3};"""
        gpu = Gpu()
        out = gpu.upload(words([0] * 4))
        gpu.launch(gpu.function(kernel(body).replace(".visible", variables)), out)
        self.assertEqual(gpu.download(out, 4), [0x0201, 0, f32(1), f32(2.5)])


if __name__ == "__main__":
    unittest.main()
