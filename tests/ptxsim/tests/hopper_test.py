"""Hopper's asynchronous work: each missing wait or fence is caught, and its near twin passes."""

import ctypes as c
import struct
import unittest

from standin import INVALID_PTX, LAUNCH_FAILED, MISALIGNED, TIMEOUT, Case, Gpu, words

PROXY, BAR = "fence.proxy.async.shared::cta;", "bar.sync 0;"
FIRST = "setp.eq.u32 %p0, %t, 0;"
PUT = "st.shared.u32 [%mine], 0;"
GET = "ld.shared.u32 %r9, [%mine];"

# B is 8 x 16 halves at the tile's start. A is in %r4 to %r7, and the sums are in %r0 to %r3.
OPERANDS = "".join(f"mov.b32 %r{i}, 0;" for i in range(8)) + (
    "shr.u32 %r8, %s, 4; or.b32 %r8, %r8, 0x80000; cvt.u64.u32 %d0, %r8;"
)
FENCE, COMMIT = "wgmma.fence.sync.aligned;", "wgmma.commit_group.sync.aligned;"
DRAIN = "wgmma.wait_group.sync.aligned 0;"
READY = OPERANDS + PUT + PROXY + BAR


def product(first: str = "%r0", signs: str = "1, 1") -> str:
    registers = f"{{{first}, %r1, %r2, %r3}}, {{%r4, %r5, %r6, %r7}}"
    return f"wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {registers}, %d0, 1, {signs}, 0;"


WHOLE = FENCE + product() + COMMIT + DRAIN


def barrier(count: int, at: int = 1016) -> str:
    return f"{FIRST} @%p0 mbarrier.init.shared.b64 [tile+{at}], {count};"


def wait(parity: int | str = 0, at: int | str = 1016) -> str:
    return f"{{again: mbarrier.try_wait.parity.shared.b64 %p1, [tile+{at}], {parity}; @!%p1 bra again;}}"


def expect(count: int | str) -> str:
    return f"@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [tile+1016], {count};"


def fetch(offset: int | str = 0, count: int = 512) -> str:
    opcode = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
    return f"@%p0 {opcode} [%s+{offset}], [%base], {count}, [tile+1016];"


class Hopper(Case):
    def caught(self, text: str, *bodies: str, status: int = LAUNCH_FAILED) -> None:
        self.planted(status, text, *bodies, target="sm_90a", threads=128)

    def test_wgmma_needs_the_specific_target(self) -> None:
        self.fails(INVALID_PTX, "needs .target sm_90a", Gpu().run, FENCE, target="sm_90")

    def test_registers_in_flight(self) -> None:
        issued = READY + FENCE + product() + COMMIT
        self.caught(
            "wgmma not waited for: this reads the sums",
            f"{issued} <~{DRAIN}> st.global.u32 [%at], %r1; {DRAIN}",
            f"{issued} mov.b32 %r10, %r1; <~{DRAIN}> st.global.u32 [%at], %r10; {DRAIN}",
            f"{issued} {product()} {COMMIT} wgmma.wait_group.sync.aligned <1~0>; neg.f32 %r9, %r1;",
            f"{READY} {FENCE} {product()} <~{COMMIT}> {DRAIN} neg.f32 %r9, %r1;",
        )
        self.caught("overwrites the A registers", f"{issued} <~{DRAIN}> mov.b32 %r5, 1; {DRAIN}")
        self.caught("overwrites the sums", f"{issued} <~{DRAIN}> mov.b32 %r1, %t; {DRAIN}")
        self.caught("the warp exits", f"{issued} <~{DRAIN}>")

    def test_sums_may_change_names_in_flight(self) -> None:
        chain = FENCE + product() + "mov.b32 %r10, %r0;" + product("%r10") + "mov.b32 %r0, %r10;"
        Gpu().run(READY + chain + COMMIT + DRAIN + "st.global.u32 [%at], %r0;", target="sm_90a", threads=128)

    def test_missing_wgmma_fence(self) -> None:
        rest = product() + COMMIT + DRAIN
        self.caught(
            "missing wgmma.fence",
            f"{READY} <~{FENCE}> {rest}",
            f"{READY} {WHOLE} add.f32 %r2, %r2, %r2; <~{FENCE}> {rest}",
            f"{READY} {FENCE} and.b32 %r10, %t, 0; mov.b32 %r6, %r10; <~{FENCE}> {rest}",
        )

    def test_shared_memory_that_a_wgmma_reads(self) -> None:
        issued = READY + FENCE + product() + COMMIT
        self.caught("wgmma or bulk copy not waited for", f"{issued} <~{DRAIN}> {BAR} {PUT} {DRAIN}")
        last_writes = "setp.eq.u32 %p1, %t, 64; @%p1 st.shared.u32 [%s], 1;"
        self.caught("race", f"{issued} {DRAIN} <~{BAR}> {last_writes}")

    def test_missing_proxy_fence(self) -> None:
        copy, arrived = "cp.async.ca.shared.global [%mine], [%at], 4;", "cp.async.wait_all;"
        self.caught(
            "missing proxy fence",
            f"{OPERANDS} {PUT} <~{PROXY}> {BAR} {WHOLE}",
            f"{OPERANDS} {PUT} {BAR} <~{PROXY}> {WHOLE}",
            f"{OPERANDS} {PUT} {FIRST} <@%p0~> {PROXY} {BAR} {WHOLE}",
            f"{OPERANDS} {copy} <{PROXY}{arrived}~{arrived}{PROXY}> {BAR} {WHOLE}",
            f"{barrier(1)} {PUT} <~{PROXY}> {BAR} {expect(512)} {fetch()} {wait()}",
        )

    def test_a_warpgroup_acts_as_one(self) -> None:
        own = "shr.u32 %r9, %t, <6~7>; cvt.u64.u32 %d1, %r9; add.u64 %d0, %d0, %d1;"
        self.caught(
            "divergent warpgroup",
            READY + own + WHOLE,
            f"{READY} setp.ge.u32 %p1, %t, <96~128>; @%p1 ret; {WHOLE}",
        )

    def test_negation(self) -> None:
        gpu = Gpu()
        ones = "".join(f"mov.b32 %r{i}, 0x3c003c00;" for i in range(4, 8)) + "st.shared.u32 [%mine], %r4;"
        body = OPERANDS + ones + PROXY + BAR + FENCE + product(signs="1, -1") + COMMIT + DRAIN
        result = gpu.run(body + "st.global.u32 [%at], %r3;", target="sm_90a", threads=128)
        self.assertEqual(words(gpu.download(result, 128)), struct.pack("f", -16) * 128)

    def test_bulk_copies_end_only_at_their_mbarrier(self) -> None:
        start = barrier(1) + BAR
        self.caught(
            "mbarrier not waited for",
            f"{start} {expect(512)} {fetch()} {BAR} <~{wait()}> {GET} {wait()}",
            f"{start} {expect(512)} {fetch()} {BAR} {wait('<1~0>')} {GET} {wait()}",
            f"{start} {expect('<256~512>')} {fetch(0, 256)} {fetch(256, 256)} {wait()} {GET}",
            f"{start} {expect(512)} {fetch()} <~{wait()}>",
        )
        self.caught(
            "lacks 0 of 1 arrivals, and 16 bytes",
            start + expect("<528~512>") + fetch() + wait(),
            status=TIMEOUT,
        )
        self.caught("is no multiple of 16", start + expect(512) + fetch("<8~16>") + wait(), status=MISALIGNED)
        self.caught("no mbarrier is initialised", f"{barrier(1)} {BAR} {wait(1, '<1008~1016>')}")

    def test_a_stage_is_refilled_only_after_its_readers_arrive(self) -> None:
        arrive = "mbarrier.arrive.shared.b64 _, [tile+1008];"
        first = barrier(1) + barrier(128, 1008) + BAR + expect(512) + fetch() + wait()
        again = f"@!%p0 bra done; {wait(0, 1008)} {expect(512)} {fetch()} {wait(1)} done:"
        self.caught("race", f"{first} <{arrive}{GET}~{GET}{PROXY}{arrive}> {again}")

    def test_a_bulk_copy_needs_a_fence_after_ordinary_reads(self) -> None:
        arrive = "mbarrier.arrive.shared.b64 _, [tile+1008];"
        first = barrier(1) + barrier(128, 1008) + BAR + expect(512) + fetch() + wait()
        freed = f"@!%p0 bra done; {wait(0, 1008)}"
        refill = f"{expect(512)} {fetch()} {wait(1)} done:"
        wide = "ld.shared.v4.u32 {%r10, %r11, %r12, %r13}, [%s];"
        self.caught(
            "no fence.proxy.async since the read",
            f"{first} {GET} <~{PROXY}> {arrive} {freed} {refill}",
            f"{first} <{PROXY}{GET}~{GET}{PROXY}> {arrive} {freed} {refill}",
            f"{first} {GET} {arrive} {freed} <~{PROXY}> {refill}",
            f"{first} {GET} setp.eq.u32 %p2, %t, 40; <@!%p2~> {PROXY} {arrive} {freed} {refill}",
            # A wgmma that reads the same bytes needs no fence, and does not hide the ordinary read.
            f"{OPERANDS} {first} <{wide}~> {WHOLE} {arrive} {freed} {refill}",
        )

    def test_cp_async_arrives_at_an_mbarrier(self) -> None:
        copy = "cp.async.ca.shared.global [%mine], [%at], 4;"
        copy += "cp.async.mbarrier.arrive.noinc.shared.b64 [tile+1016];"
        self.caught("not waited for", f"{barrier(128)} {BAR} {copy} <~{wait()}> {GET}")

    def test_lanes_that_wait_let_the_others_of_their_warp_run(self) -> None:
        late = f"@%p0 bra issue; back: {wait()} {GET} ret; issue: {expect(512)} {fetch()} bra back;"
        Gpu().run(barrier(1) + BAR + late, target="sm_90a")

    def test_bulk_stores(self) -> None:
        store = (
            "@%p0 cp.async.bulk.global.shared::cta.bulk_group [%base], [%s], 512; cp.async.bulk.commit_group;"
        )
        drain = "cp.async.bulk.wait_group.read 0;"
        self.caught("missing proxy fence", f"{FIRST} {PUT} <~{PROXY}> {BAR} {store} {drain}")
        self.caught("bulk copy not waited for", f"{FIRST} {PUT} {PROXY} {BAR} {store} <~{drain}> {BAR} {PUT}")

    def test_a_box_is_stored_only_within_its_tensor(self) -> None:
        gpu = Gpu()
        tensor, room = gpu.upload(bytes(4 * 24)), (c.c_char * 192)()
        tensor_map = (c.c_char * 128).from_buffer(room, -c.addressof(room) % 64)
        shape = (struct.pack("2Q", 8, 3), struct.pack("Q", 32), words([8, 2]), words([1, 1]))
        gpu.call("cuTensorMapEncodeTiled", tensor_map, 2, 2, tensor, *shape, 0, 0, 0, 0)
        body = f"""add.u32 %r0, %t, 1; st.shared.u32 [%mine], %r0; {PROXY} {BAR} elect.sync _|%p0, -1;
            @%p0 cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%base, {{4, 2}}], [%s];
            cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
        gpu.run(body, gpu.upload(bytes(tensor_map)), target="sm_90a")
        self.assertEqual(gpu.download(tensor, 24), [0] * 20 + [1, 2, 3, 4])

    def test_stmatrix_conflicts_by_its_phases(self) -> None:
        for stride, conflicts in ((16, 0), (32, 4)):
            gpu = Gpu()
            store = "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%r0], {%t, %t, %t, %t};"
            gpu.run(f"mad.lo.u32 %r0, %t, {stride}, %s; {store}", target="sm_90")
            self.assertEqual(gpu.counters()["bank_conflicts"], conflicts)


if __name__ == "__main__":
    unittest.main()
