"""Launches that overlap: a clash with any kernel that may still run is caught, in a stream and in a graph."""

import unittest

from standin import DIFFERENCE, LAUNCH_FAILED, Case, Gpu, kernel, words

RELEASE, WAIT = "griddepcontrol.launch_dependents;", "griddepcontrol.wait;"
READ, WRITE = "ld.global.u32 %r0, [%at];", "st.global.u32 [%at], %t;"
ELSEWHERE = "st.global.u32 [%at+512], %t;"
NOT_WAITED = "this thread has not run griddepcontrol.wait"


def run(bodies: list[str], *, in_graph: bool = False, threads: int = 32) -> None:
    """Each body is a kernel, named k1, k2 and so on. The word `copy` stands for a fill between two."""
    gpu = Gpu()
    buffer, stream = gpu.upload(words(range(256))), gpu.get("cuStreamCreate", 1)
    functions = [
        gpu.function(kernel(body, "sm_90", "8.0").replace("entry k", f"entry k{i}"), f"k{i}")
        for i, body in enumerate(bodies, 1)
        if body != "copy"
    ]
    if in_graph:
        gpu.call("cuStreamBeginCapture_v2", stream, 0)
    for body in bodies:
        if body == "copy":
            gpu.call("cuMemsetD8Async", buffer + 1000, 0, 1, stream)
        else:
            gpu.launch(functions.pop(0), buffer, threads=threads, stream=stream, overlaps=True)
    if in_graph:
        graph = gpu.end_capture(stream)
        gpu.call("cuGraphLaunch", graph, stream)
        gpu.call("cuGraphLaunch", graph, stream)
    gpu.call("cuStreamSynchronize", stream)


class Overlap(Case):
    def clash(self, text: str, *bodies: str, threads: int = 32) -> None:
        wrong, right = ([DIFFERENCE.sub(side, body) for body in bodies] for side in (r"\1", r"\2"))
        for in_graph in (False, True):
            with self.subTest(bodies=bodies, in_graph=in_graph):
                self.fails(LAUNCH_FAILED, text, run, wrong, in_graph=in_graph, threads=threads)
                run(right, in_graph=in_graph, threads=threads)

    def test_each_kind_of_clash(self) -> None:
        for first, second, verb in ((WRITE, READ, "write"), (READ, WRITE, "read"), (WRITE, WRITE, "write")):
            late = f"<{second}{WAIT}~{WAIT}{second}>"
            self.clash(f"kernel k1 may still {verb}: {NOT_WAITED}", RELEASE + first, late)

    def test_reads_and_other_bytes_do_not_clash(self) -> None:
        self.clash(NOT_WAITED, f"<{WRITE}~{READ}>", READ)
        self.clash(NOT_WAITED, "st.global.u8 [%at+1], %t;", "ld.global.u8 %r0, [%at+<1~2>];")

    def test_a_kernel_that_never_waits_leaves_earlier_ones_running(self) -> None:
        text = "kernel k1 may still write: a kernel between them never runs griddepcontrol.wait"
        self.clash(text, WRITE, f"<~{WAIT}>", WAIT + READ)
        self.clash(text, WRITE, f"<~{WAIT}>", WAIT, WAIT, WAIT + READ)
        run([WRITE, ELSEWHERE, WAIT + "ld.global.u32 %r0, [%at+512];"])

    def test_a_later_reader_does_not_hide_an_earlier_one(self) -> None:
        self.clash("kernel k1 may still read", READ, f"<~{WAIT}>" + READ, WAIT + WRITE)

    def test_releasing_before_the_wait_lets_kernels_pile_up(self) -> None:
        middle = f"<{RELEASE}{WAIT}~{WAIT}{RELEASE}>"
        self.clash(f"kernel k1 may still write: {NOT_WAITED}", WRITE, middle, READ + WAIT)
        self.clash(f"kernel k1 may still write: {NOT_WAITED}", WRITE, middle, RELEASE + WAIT, READ + WAIT)

    def test_a_wait_counts_for_other_threads_after_a_barrier(self) -> None:
        body = f"setp.eq.u32 %p0, %t, 0; @%p0 {WAIT} <~bar.sync 0;> {READ}"
        self.clash(NOT_WAITED, WRITE, body, threads=64)

    def test_no_wait_orders_a_non_coherent_load(self) -> None:
        self.clash("ld.global.nc is not ordered", WRITE, WAIT + "ld.global<.nc~>.u32 %r0, [%at];")

    def test_a_fill_ends_the_overlap(self) -> None:
        self.clash(NOT_WAITED, WRITE, "<~copy>", READ)


if __name__ == "__main__":
    unittest.main()
