"""Calls the stand-in driver as a program would. `$PTXSIM` names the library."""

import ctypes as c
import os
import re
import struct
import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[3]
LIBRARY = Path(os.environ.get("PTXSIM") or ROOT / "build/tests/ptxsim/libcuda.so.1")

INVALID_VALUE, OUT_OF_MEMORY, INVALID_PTX = 1, 2, 218
ILLEGAL_ADDRESS, TIMEOUT, MISALIGNED, LAUNCH_FAILED = 700, 702, 716, 719
PROGRAMMATIC_STREAM_SERIALIZATION = 6

COUNTERS = (
    *("launches", "graph_launches", "instructions", "global_bytes_loaded", "global_bytes_stored"),
    *("sectors_loaded", "sectors_stored", "shared_bytes_loaded", "shared_bytes_stored", "bank_conflicts"),
    *("local_bytes", "bytes_to_device", "bytes_to_host"),
)

PROLOGUE = """.version {version}
.target {target}
.address_size 64
.extern .shared .align 16 .b8 dynamic[];
.visible .entry k(.param .u64 p) {{
  .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %t, %s, %mine, %r<16>; .reg .b64 %base, %at, %d<4>;
  .shared .align 16 .b8 tile[1024];
  ld.param.u64 %base, [p]; mov.u32 %t, %tid.x; mad.wide.u32 %at, %t, 4, %base;
  mov.u32 %s, tile; mad.lo.u32 %mine, %t, 4, %s;
"""
# In a body with a planted fault, `<wrong~right>` marks where it differs from its twin.
DIFFERENCE = re.compile(r"<([^<>~]*)~([^<>~]*)>")
BODY_LINE = PROLOGUE.count("\n") + 1


def kernel(body: str, target: str = "sm_80", version: str = "7.0") -> str:
    """Thread %t has a word at %at in the buffer at %base, and one at %mine in the shared tile at %s."""
    return PROLOGUE.format(target=target, version=version) + body + "\n  ret;\n}\n"


def words(values: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(values)}I", *(value & 0xFFFFFFFF for value in values))


class DriverError(Exception):
    def __init__(self, call: str, status: int, stderr: str) -> None:
        super().__init__(f"{call} returned {status}\n{stderr}")
        self.call, self.status, self.stderr = call, status, stderr


class Gpu:
    """A fresh context. `switches` are the PTXSIM_ variables, without that prefix."""

    def __init__(self, **switches: object) -> None:
        self.lib = c.CDLL(str(LIBRARY))
        while self.lib.cuDevicePrimaryCtxRelease_v2(0) == 0:
            pass
        variables = {f"PTXSIM_{name.upper()}": str(value) for name, value in switches.items()}
        os.environ.update(variables)
        try:
            self.call("cuInit", 0)
            self.version = self.get("cuDriverGetVersion")
        finally:
            for name in variables:
                del os.environ[name]
        self.call("cuCtxSetCurrent", self.get("cuDevicePrimaryCtxRetain", 0))
        self.call("ptxsimResetCounters")

    def call(self, name: str, *arguments: Any) -> None:
        passed = [c.c_uint64(a) if isinstance(a, int) else a for a in arguments]
        with tempfile.TemporaryFile() as log:
            saved = os.dup(2)
            os.dup2(log.fileno(), 2)
            try:
                status = getattr(self.lib, name)(*passed)
            finally:
                os.dup2(saved, 2)
                os.close(saved)
            if status:
                log.seek(0)
                raise DriverError(name, status, log.read().decode(errors="replace"))

    def get(self, name: str, *arguments: Any) -> int:
        """For the calls whose first argument receives the result."""
        result = c.c_uint64()
        self.call(name, c.byref(result), *arguments)
        return result.value

    def function(self, text: str, name: str = "k") -> int:
        return self.get("cuModuleGetFunction", self.get("cuModuleLoadData", text.encode()), name.encode())

    def allocate(self, size: int) -> int:
        return self.get("cuMemAlloc_v2", size)

    def upload(self, data: bytes) -> int:
        address = self.allocate(len(data))
        self.call("cuMemcpyHtoD_v2", address, data, len(data))
        return address

    def download(self, address: int, count: int) -> list[int]:
        values = (c.c_uint32 * count)()
        self.call("cuMemcpyDtoH_v2", values, address, 4 * count)
        return list(values)

    def launch(
        self,
        function: int,
        *arguments: Any,
        threads: int = 32,
        blocks: int = 1,
        shared: int = 0,
        stream: int = 0,
        overlaps: bool = False,
    ) -> None:
        values = [c.c_uint64(a) if isinstance(a, int) else a for a in arguments]
        pointers = (c.c_void_p * len(values))(*map(c.addressof, values))
        if not overlaps:
            self.call("cuLaunchKernel", function, blocks, 1, 1, threads, 1, 1, shared, stream, pointers, None)
            return
        attribute = c.create_string_buffer(struct.pack("i4xi60x", PROGRAMMATIC_STREAM_SERIALIZATION, 1))
        config = struct.pack(
            "7IPPI4x", blocks, 1, 1, threads, 1, 1, shared, stream, c.addressof(attribute), 1
        )
        self.call("cuLaunchKernelEx", config, function, pointers, None)

    def run(self, body: str, address: int = 0, target: str = "sm_80", **shape: Any) -> int:
        """Runs a body, by default on 256 words that hold their indices, and returns the buffer."""
        address = address or self.upload(words(range(256)))
        self.launch(
            self.function(kernel(body, target, "7.0" if target == "sm_80" else "8.0")), address, **shape
        )
        self.call("cuCtxSynchronize")
        return address

    def end_capture(self, stream: int) -> int:
        graph = c.c_uint64()
        self.call("cuStreamEndCapture", stream, c.byref(graph))
        executable = self.get("cuGraphInstantiateWithFlags", graph, 0)
        self.call("cuGraphDestroy", graph)
        return executable

    def counters(self, name: str | None = None) -> dict[str, int]:
        values = (c.c_uint64 * len(COUNTERS))()
        self.call("ptxsimGetCounters", name and name.encode(), values)
        return dict(zip(COUNTERS, values, strict=True))


class Case(unittest.TestCase):
    def planted(self, status: int, text: str, *bodies: str, **shape: Any) -> None:
        for body in bodies:
            for order in ("forward", "reverse"):
                with self.subTest(body=body, order=order):
                    self.fails(status, text, Gpu(order=order).run, DIFFERENCE.sub(r"\1", body), **shape)
                    Gpu(order=order).run(DIFFERENCE.sub(r"\2", body), **shape)

    def fails(self, status: int, text: str, action: Any, *arguments: Any, **options: Any) -> DriverError:
        with self.assertRaises(DriverError) as caught:
            action(*arguments, **options)
        self.assertEqual(caught.exception.status, status, caught.exception.stderr)
        self.assertIn(text, caught.exception.stderr)
        return caught.exception
