"""The calls of ptxsim.h: arenas and counters."""

import ctypes as c
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from standin import (
    ILLEGAL_ADDRESS,
    LAUNCH_FAILED,
    Case,
    Gpu,
    kernel,
)

READ, WRITE = "ld.global.u32 %r0, [%at];", "st.global.u32 [%at], %t;"


class Arenas(Case):
    def play(self, *script: tuple[str, int], replays: int = 1) -> None:
        """Captures and replays steps, each on 128 bytes at an offset in one arena."""
        gpu = Gpu()
        arena, stream = gpu.upload(bytes(1024)), gpu.get("cuStreamCreate", 0)
        functions = {"read": gpu.function(kernel(READ)), "write": gpu.function(kernel(WRITE))}
        gpu.call("cuStreamBeginCapture_v2", stream, 0)
        for step, offset in script:
            if step in functions:
                gpu.launch(functions[step], arena + offset, stream=stream)
            else:
                gpu.call("ptxsim" + step.title(), arena + offset, 128, stream)
        graph = gpu.end_capture(stream)
        for _ in range(replays):
            gpu.call("cuGraphLaunch", graph, stream)
        gpu.call("cuStreamSynchronize", stream)

    def test_buffers_take_turns(self) -> None:
        first = ("declare", 0), ("write", 0), ("read", 0), ("retire", 0)
        self.play(*first, ("declare", 64), ("write", 64), ("read", 64), ("retire", 64), replays=3)

    def test_only_live_buffers_may_be_touched(self) -> None:
        self.fails(
            ILLEGAL_ADDRESS, "after the live buffer at 0 to 128", self.play, ("declare", 0), ("write", 4)
        )
        self.fails(
            ILLEGAL_ADDRESS,
            "out of bounds",
            self.play,
            ("declare", 0),
            ("write", 0),
            ("retire", 0),
            ("read", 0),
        )

    def test_a_new_buffer_is_uninitialised(self) -> None:
        old = ("declare", 0), ("write", 0), ("retire", 0)
        self.fails(LAUNCH_FAILED, "uninitialised", self.play, *old, ("declare", 0), ("read", 0))

    def test_each_replay_is_checked(self) -> None:
        script = ("write", 512), ("declare", 0)
        self.play(*script)
        self.fails(ILLEGAL_ADDRESS, "out of bounds", self.play, *script, replays=2)

    def test_live_buffers_do_not_overlap(self) -> None:
        self.play(("declare", 0), ("declare", 128), replays=2)
        self.fails(LAUNCH_FAILED, "overlaps", self.play, ("declare", 0), ("declare", 127))
        self.fails(LAUNCH_FAILED, "cuts", self.play, ("declare", 0), ("retire", 64))


class Counters(Case):
    def test_bytes_and_sectors(self) -> None:
        for stride, offset, sectors in ((4, 0, 4), (4, 4, 5), (0, 0, 1), (32, 0, 32), (-16, 496, 16)):
            gpu, share = Gpu(), c.c_uint64()
            address = gpu.run(
                f"mad.wide.s32 %d0, %t, {stride}, %base; ld.global.u32 %r0, [%d0+{offset}];" + WRITE
            )
            gpu.call("ptxsimGetSectorsLoaded", address, c.byref(share))
            counters = gpu.counters("k")
            names = "global_bytes_loaded", "sectors_loaded", "sectors_stored", "instructions"
            self.assertEqual([counters[name] for name in names], [128, sectors, 4, 9 * 32])
            self.assertEqual(share.value, sectors)

    def test_bank_conflicts(self) -> None:
        word, vector = "st.shared.u32 [%r0], 0;", "st.shared.v2.u64 [%r0], {0, 0};"
        cases = (word, 4, 0), (word, 0, 0), (word, 8, 1), (word, 128, 31), (word, 132, 0)
        for store, stride, conflicts in (*cases, (vector, 16, 0), (vector, 128, 28), (vector, 144, 0)):
            gpu = Gpu()
            gpu.run(f"mov.u32 %s, dynamic; mad.lo.u32 %r0, %t, {stride}, %s;" + store, shared=8192)
            self.assertEqual(gpu.counters()["bank_conflicts"], conflicts, (store, stride))

    def test_they_are_written_at_exit(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "counters.json"
            script = f"import standin; standin.Gpu().run({WRITE!r}, blocks=2)"
            environment = os.environ | {"PTXSIM_COUNTERS": str(path)}
            subprocess.run(
                [sys.executable, "-Bc", script], env=environment, cwd=Path(__file__).parent, check=True
            )
            written = json.loads(path.read_text())
        gpu = Gpu()
        gpu.run(WRITE, blocks=2)
        launch = {"kernel": "k", "blocks": 2, "threads": 32, "shared_bytes": 1024, "overlaps": False}
        counted = {"total": gpu.counters(), "kernels": {"k": gpu.counters("k")}}
        self.assertEqual(
            written, counted | {"device": 0, "bank_conflicts": [], "launches": [launch], "allocations": []}
        )
        self.assertEqual(written["kernels"]["k"]["global_bytes_stored"], 256)


if __name__ == "__main__":
    unittest.main()
