"""Prints how fast the interpreter runs a few loops, in processor time, with every check on."""

import time

from standin import Gpu, kernel

THREADS, BLOCKS, TRIPS = 256, 8, 500
SETUP = """mov.u32 %r0, 0; mov.u32 %r1, 0; mov.u32 %r2, 0; mov.u32 %r3, 0; mov.u32 %r15, 0;
    mad.wide.u32 %d0, %t, 16, %base; mov.u32 %r14, dynamic; mad.lo.u32 %r14, %t, 16, %r14;
    st.shared.v4.u32 [%r14], {0, 0, 0, 0}; bar.sync 0;
    .reg .f32 %sum<64>; mov.u64 %d1, dynamic; shr.u64 %d1, %d1, 4; or.b64 %d1, %d1, 0x1000080000;"""
SUMS = "{%r0, %r1, %r2, %r3}"
FOUR, MORE = "{%r4, %r5, %r6, %r7}", "{%r8, %r9, %r10, %r11}"
MMA = f"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {SUMS}, {FOUR}, {{%r8, %r9}}, {SUMS};"
WIDE = ", ".join(f"%sum{i}" for i in range(64))
WGMMA = f"wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {{{WIDE}}}, %d1, %d1, 0, 1, 1, 0, 0;"
LOOPS = {
    "arithmetic": "fma.rn.f32 %r0, %r1, %r1, %r0; mad.lo.u32 %r2, %r2, 3, %t; xor.b32 %r3, %r3, %r2;" * 4,
    "element-wise": "ld.global.f32 %r0, [%at]; fma.rn.f32 %r0, %r0, %r0, %r1; st.global.f32 [%at], %r0;",
    "quantized dot": f"ld.global.v4.u32 {FOUR}, [%d0]; ld.shared.v4.u32 {MORE}, [%r14];"
    + "".join(
        f"and.b32 %r1, %r{4 + i}, 0x0f0f0f0f; dp4a.s32.s32 %r0, %r1, %r{8 + i}, %r0;" for i in range(4)
    ),
    "shuffle": "shfl.sync.bfly.b32 %r1, %r0, 1, 31, -1; add.f32 %r0, %r0, %r1;" * 4,
    "matmul": "cp.async.cg.shared.global [%r14], [%d0], 16; cp.async.wait_all; bar.sync 0;"
    + "".join(f"ldmatrix.sync.aligned.m8n8.x4.shared.b16 {to}, [%r14];" for to in (FOUR, MORE))
    + MMA * 4
    + "bar.sync 0;",
    "wgmma": "fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;"
    + WGMMA * 4
    + "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
}
MULTIPLY_ADDS = {"matmul": 4 * 16 * 8 * 16, "wgmma": 4 * 16 * 128 * 16}  # of a warp in a trip

for name, loop in LOOPS.items():
    gpu = Gpu()
    text = kernel(
        f"{SETUP} again: {loop} add.u32 %r15, %r15, 1; setp.lt.u32 %p0, %r15, {TRIPS}; @%p0 bra again;",
        "sm_90a",
        "8.0",
    )
    gpu.launch(
        gpu.function(text),
        gpu.upload(bytes(16 * THREADS)),
        threads=THREADS,
        blocks=BLOCKS,
        shared=16 * THREADS,
    )
    start = time.process_time()
    gpu.call("cuCtxSynchronize")
    seconds = time.process_time() - start
    rate = gpu.counters()["instructions"] / seconds
    print(f"{name:14} {rate / 1e6:6.0f} million thread-instructions a second")
    if name in MULTIPLY_ADDS:
        rate = MULTIPLY_ADDS[name] * TRIPS * BLOCKS * THREADS / 32 / seconds
        print(f"{'':14} {rate / 1e6:6.0f} million multiply-adds a second")
