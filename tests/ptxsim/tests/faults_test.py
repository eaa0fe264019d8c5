"""A planted fault of each kind is caught, and its near twin passes.

In a body, `<wrong~right>` marks where the two differ.
"""

import unittest

from standin import (
    BODY_LINE,
    ILLEGAL_ADDRESS,
    INVALID_PTX,
    LAUNCH_FAILED,
    MISALIGNED,
    TIMEOUT,
    Case,
    Gpu,
    kernel,
)

PUT = "st.shared.u32 [%mine], %t;"
LOCAL = ".local .align 4 .b8 depot[8];"
LOW_LANES = "setp.lt.u32 %p0, %t, 16;"
FIRST_WARP = "setp.lt.u32 %p0, %t, 32;"
COPY = "cp.async.ca.shared.global [%mine], [%at], 4;"
MATRIX = "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%s];"
COMMIT = "cp.async.commit_group;"


def read_neighbour(distance: int | str) -> str:
    return f"xor.b32 %r1, %t, {distance}; mad.lo.u32 %r1, %r1, 4, %s; ld.shared.u32 %r2, [%r1];"


class Faults(Case):
    def test_unknown_instructions(self) -> None:
        self.planted(
            INVALID_PTX,
            f"line {BODY_LINE}: unknown instruction",
            "<frobnicate~add>.u32 %r0, %t, 1;",
            "add<.wide~>.u32 %r0, %t, 1;",
            "mul<~.lo>.u32 %r0, %t, 3;",
            "bra end; <div~div.rn>.f32 %r0, %t, %t; end:",
        )

    def test_malformed_instructions(self) -> None:
        self.planted(INVALID_PTX, "%d0 has 64 bits", "add.u32 <%d0~%r0>, %t, 1;")
        self.planted(INVALID_PTX, "takes 3 operands", "add.u32 %r0, %t<~, 1>;")
        self.planted(
            INVALID_PTX, "unknown name", "mov.u32 <%r16~%r15>, 0;", "{ .reg .b32 x; <}~> mov.u32 x, 0; <~}>"
        )
        self.planted(INVALID_PTX, "rounding", "cvt<~.rn>.f32.s32 %r0, %t;", "cvt.<rn~rni>.s32.f32 %r0, %t;")
        self.planted(INVALID_PTX, "reads outside p", "ld.param.u32 %r0, [p+<8~4>];")

    def test_out_of_bounds(self) -> None:
        self.planted(
            ILLEGAL_ADDRESS,
            "out of bounds",
            "ld.global.u32 %r0, [%at+<900~896>];",
            "st.global.u8 [%base+<-1~0>], 1;",
            "atom.global.add.u32 %r0, [%base+<1024~1020>], 1;",
            "st.shared.u32 [%mine+<900~896>], %t;",
            ".shared .b32 a, b; st.shared.u32 [a], 0; st.shared.u32 [b], 0; st.shared.u32 [a+<4~0>], 0;",
            "st.shared.u8 [dynamic+<21~20>], 0;",
            LOCAL + "st.local.u32 [depot+<8~4>], 0;",
            "cvt.u64.u32 %d0, %mine; <~cvta.shared.u64 %d0, %d0;> st.u32 [%d0], 0;",
            "cp.async.ca.shared.global [%mine], [%at+1024], 4, <1~0>;",
            shared=21,
        )

    def test_misaligned(self) -> None:
        self.planted(
            MISALIGNED,
            "misaligned",
            "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%base+<8~16>];",
            "st.global.u16 [%at+<1~2>], 0;",
            "st.shared.u64 [%s+<4~8>], 0;",
            LOCAL + "st.local.u32 [depot+<2~4>], 0;",
            "cp.async.ca.shared.global [%mine], [%at+<2~4>], 4, 2;",
            PUT + "bar.sync 0; ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%s+<8~16>];",
        )

    def test_uninitialised_memory(self) -> None:
        self.planted(
            LAUNCH_FAILED,
            "uninitialised memory",
            "st.shared.<u16~u32> [%mine], %t; ld.shared.u32 %r0, [%mine];",
            "<~st.shared.u32 [%mine], 0;> red.shared.add.u32 [%mine], 1;",
            LOCAL + LOW_LANES + "<@%p0~> st.local.u32 [depot], 0; ld.local.u32 %r0, [depot];",
        )

    def test_the_gaps_that_llvm_loads_are_not_checked(self) -> None:
        """The twins differ in whether the gap is used."""
        load = "ld.shared.v2.u32 {%r0, %r1}, [%r2]; add.u32 %r3, %r0, <%r1~1>;"
        low_word = "mad.lo.u32 %r2, %t, 8, %s; st.shared.u32 [%r2], 0;"
        masked = 'st.shared.u16 [%mine], 0; .pragma "used_bytes_mask <0x7~0x3>"; ld.shared.u32 %r0, [%mine];'
        self.planted(LAUNCH_FAILED, "uninitialised memory", low_word + load, masked)
        neighbour = "xor.b32 %r4, %t, 1; mad.lo.u32 %r4, %r4, 8, %s; st.shared.u32 [%r4+4], 0;"
        self.planted(LAUNCH_FAILED, "race", low_word + neighbour + load)
        tail = "mov.u32 %r2, dynamic; st.shared.u32 [%r2], 0; bar.sync 0;"
        self.planted(ILLEGAL_ADDRESS, "out of bounds", tail + load, shared=4)

    def test_a_block_inherits_nothing(self) -> None:
        first = "mov.u32 %r0, %ctaid.x; setp.eq.u32 %p0, %r0, 0; <@%p0~> "
        self.planted(
            LAUNCH_FAILED,
            "uninitialised",
            first + PUT + "ld.shared.u32 %r0, [%mine];",
            LOCAL + first + "st.local.u32 [depot], 0; ld.local.u32 %r0, [depot];",
            first + "mov.u32 %r1, 0; st.global.u32 [%at], %r1;",
            blocks=2,
        )

    def test_uninitialised_global_memory(self) -> None:
        gpu, body = Gpu(), "st.global.u16 [%at], 0; ld.global.{} %r0, [%at];"
        gpu.run(body.format("u16"), gpu.allocate(128))
        self.fails(LAUNCH_FAILED, "uninitialised memory", gpu.run, body.format("u32"), gpu.allocate(128))

    def test_uninitialised_registers(self) -> None:
        store = "st.global.u32 [%at], %r1;"
        self.planted(
            LAUNCH_FAILED,
            "uninitialised register",
            "add.u32 %r1, <%r0~%t>, 1;" + store,
            "setp.eq.u32 %p0, <%r0~%t>, 1; @%p0 bra end; end:",
            "add.u64 %d0, %base, <%d1~4>; ld.global.u32 %r1, [%d0];",
            LOW_LANES + "@%p0 mov.u32 %r0, 1; selp.u32 %r1, <0, %r0~%r0, 0>, %p0;" + store,
            LOW_LANES + "@%p0 mov.u32 %r0, 1; shfl.sync.idx.b32 %r1, %r0, <16~15>, 31, -1;" + store,
            LOW_LANES + "@!%p0 ret; shfl.sync.bfly.b32 %r1, %t, <16~8>, 31, 0xffff;" + store,
        )

    def test_races_between_warps(self) -> None:
        self.planted(
            LAUNCH_FAILED,
            "race",
            PUT + "bar.sync 0;" + PUT + "<~bar.sync 0;>" + read_neighbour(32),
            PUT + "bar.sync 0;" + read_neighbour(32) + "<bar.warp.sync -1;~bar.sync 0;>" + PUT,
            "shr.u32 %r0, %t, 5; st.shared.u32 [%s], <%r0~7>;",
            "shr.u32 %r0, %t, 5; <~mad.lo.u32 %s, %r0, 1, %s;> st.shared.u8 [%s], %r0;",
            "st.shared.u32 [%s], 0; <~bar.sync 0;> red.shared.add.u32 [%s], 1;",
            "st.shared.u32 [%s], 0; bar.sync 0; red.shared.add.u32 [%s], 1;"
            "<~bar.sync 0;> ld.shared.u32 %r0, [%s];",
            PUT + "bar.sync 0; ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [%s]; setp.eq.u32 %p0, %t, 63;"
            "@%p0 st.shared.u8 [%s+<15~16>], 1;",
            threads=64,
        )

    def test_races_within_a_warp(self) -> None:
        halves = LOW_LANES + "selp.b32 %r0, 0xffff, 0xffff0000, %p0; bar.warp.sync %r0;"
        self.planted(
            LAUNCH_FAILED,
            "race",
            PUT + "<~bar.warp.sync -1;>" + read_neighbour(1),
            PUT + "<shfl.sync.idx.b32 %r0, %t, 0, 31, -1;~" + MATRIX + ">" + read_neighbour(1),
            PUT + halves + read_neighbour("<16~8>"),
        )

    def test_named_barriers_order_only_their_warps(self) -> None:
        start = PUT + "bar.sync 0;" + PUT
        pairs = start + "shr.u32 %r0, %t, 6; add.u32 %r0, %r0, 1; bar.sync %r0, 64;"
        self.planted(LAUNCH_FAILED, "race", pairs + read_neighbour("<64~32>"), threads=128)
        handover = start + FIRST_WARP + "@%p0 bar.arrive 1, 64; @!%p0 bar.sync 1, 64; @<!~>%p0 ret;"
        self.planted(LAUNCH_FAILED, "race", handover + read_neighbour(32), threads=64)

    def test_asynchronous_copies(self) -> None:
        read, second = "ld.shared.u32 %r0, [%mine];", "cp.async.ca.shared.global [%mine+512], [%at], 4;"
        self.planted(
            LAUNCH_FAILED,
            "cp.async not waited for",
            COPY + COMMIT + "<bar.sync 0;~cp.async.wait_group 0;>" + read,
            COPY + "<~" + COMMIT + "> cp.async.wait_group 0;" + read,
            COPY + COMMIT + second + COMMIT + "cp.async.wait_group <2~1>;" + read,
            COPY + COMMIT + second + COMMIT + "cp.async.wait_group 1; ld.shared.u32 %r0, [%mine+<512~0>];",
            COPY + "<~cp.async.wait_all;>" + PUT,
        )
        self.planted(
            LAUNCH_FAILED,
            "race",
            COPY + "bar.sync 0; cp.async.wait_all; <~bar.sync 0;>" + read_neighbour(1),
            PUT + "bar.sync 0;" + read_neighbour(1) + "<~bar.sync 0;>" + COPY,
        )

    def test_divergent_barriers(self) -> None:
        self.planted(
            LAUNCH_FAILED,
            "divergent barrier",
            LOW_LANES + "<@%p0~> bar.sync 0;",
            FIRST_WARP + "@%p0 ret; <bar~barrier>.sync 0;",
            LOW_LANES + "@%p0 bra other; <bar.sync 0;~> bra end; other: <bar.sync 0;~> end: bar.sync 0;",
            FIRST_WARP + "@%p0 <bar~barrier>.sync 0; @!%p0 <bar~barrier>.sync 0;",
            "bar.sync 1, <96~64>;",
            FIRST_WARP + "@!%p0 ret; <bar~barrier>.sync 0, 32;",
            FIRST_WARP + "bar.sync 0, 64; @%p0 ret; <bar~barrier>.sync 0, 32;",
            LOW_LANES + "@%p0 shfl.sync.bfly.b32 %r0, %t, 1, 31, <-1~0xffff>; bar.sync 0;",
            "bar.warp.sync <0xffff~-1>;",
            PUT + "bar.sync 0;" + LOW_LANES + "<@%p0~> " + MATRIX,
            threads=64,
        )

    def test_an_endless_loop_times_out(self) -> None:
        loop = "mov.u32 %r0, 0; again: add.u32 %r0, %r0, {}; setp.lt.u32 %p0, %r0, 1000; @%p0 bra again;"
        Gpu(max_iterations=1000).run(loop.format(1))
        self.fails(TIMEOUT, "still loops", Gpu(max_iterations=1000).run, loop.format(0))

    def test_a_fault_is_told_in_full_and_sticks(self) -> None:
        gpu = Gpu()
        address = gpu.upload(bytes(160))
        gpu.launch(gpu.function(kernel("\n  ld.global.u32 %r0, [%at];")), address, threads=64)
        gpu.allocate(4)
        error = self.fails(ILLEGAL_ADDRESS, "", gpu.call, "cuCtxSynchronize")
        self.assertEqual(
            error.stderr.splitlines(),
            [
                "ptxsim: cuCtxSynchronize: out of bounds: read of 4 bytes at global address"
                f" {address + 160:#x}, offset 160 in an allocation of 160 bytes",
                "  in kernel k, block (0, 0, 0), thread (40, 0, 0)",
                f"  at line {BODY_LINE + 1}: ld.global.u32 %r0, [%at];",
            ],
        )
        self.fails(ILLEGAL_ADDRESS, "", gpu.allocate, 4)
        self.fails(ILLEGAL_ADDRESS, "", gpu.download, address, 1)


if __name__ == "__main__":
    unittest.main()
