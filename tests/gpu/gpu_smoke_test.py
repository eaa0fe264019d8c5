"""The pack's smoke part reaches each family of kernels, passes on the stand-in, and fails when it should."""

import gzip
import json
import re
import shutil
import sys
from functools import cache
from pathlib import Path

import harness
from harness import Result, new_folder, run, succeed

PACKER = Path(__file__).with_name("gpu_pack.py")
# For each family, a pattern for the name of a kernel, and what its code must and must not have.
FAMILIES: dict[str, dict[str, tuple[str, list[str], list[str]]]] = {
    "families": {
        "float GEMV or GEMM": ("contract", ["fma.rn"], ["mma", "dp4a"]),
        "quantized GEMV": ("contract", ["dp4a"], ["mma"]),
        "16-bit GEMM in one launch": ("contract", ["mma.sync", ".f16.f16"], []),
        "quantized GEMM in one launch": ("contract", ["mma.sync", ".s8.s8"], []),
        "warp-specialised 16-bit GEMM": ("contract", ["wgmma", "cp.async.bulk", "cp.async.cg"], []),
        "warp-specialised quantized GEMM": ("contract", ["wgmma", "cp.async.bulk"], ["cp.async.cg"]),
        "the sum of split-K": (r"contract\w*_part3", [], []),
        "attention for one token": ("attention", ["mma.sync"], []),
        "attention for many, in a launch with surplus threads": ("wave", ["mma.sync", "barrier.sync"], []),
        "the merge of split-KV": (r"attention(_\d+)?_part2", [], []),
        "attention's gradient": ("attention_grad", [], ["mma"]),
        "a long top-k": (r"top_k\w*_part2", [], []),
        "a scatter": ("scatter", [], []),
        "vertical fusion": ("fused", [], []),
        "a recurrence": ("recurrence", [], []),
    },
    "families-tf32": {
        "tf32 GEMM": ("contract", ["wgmma", ".tf32"], []),
        "attention's gradient": ("attention_grad", ["mma.sync"], []),
    },
    "layers": {
        "the sort of rows by expert": (
            r"contract(_\d+)?$",
            ["shfl"],
            ["fma.rn", "mma", "dp4a", "ld.shared", "cvt.rn"],
        ),
        "grouped 16-bit GEMM": (r"contract\w*_part2", ["mma.sync", ".f16.f16"], []),
        "grouped quantized GEMM": (r"contract\w*_part2", ["mma.sync", ".s8.s8"], []),
        "attention for one token over bf16": ("attention", ["movmatrix", ".bf16.bf16"], []),
        "attention for one token over f32": ("attention", ["movmatrix", ".tf32"], []),
        "attention for many over bf16": ("attention", ["ldmatrix", ".bf16.bf16"], []),
        "split-KV on CUDA cores": (r"attention\w*_part2", ["fma.rn.f64"], []),
        "the gradient of modified scores": ("attention_grad", [], ["mma"]),
        "a merge sort": (r"top_k\w*_part6", [], []),
        "warp-specialised bf16 GEMM": ("contract", ["wgmma", ".bf16.bf16"], []),
        "warp-specialised GEMM of transposed weights": ("contract", ["wgmma", ", 1, 1, 1, 0;"], []),
        "f64 GEMV or GEMM": ("contract", ["fma.rn.f64"], []),
        "interleaving in a call": ("interleave", [], []),
    },
    "layers-tf32": {
        "the gradient of modified scores": ("attention_grad", ["mma.sync"], []),
        "a convolution in a vertical fusion": ("fused", ["mma.sync", ".tf32"], []),
    },
    "prefill": {"warp-specialised quantized GEMM": ("contract", ["wgmma", "cp.async.bulk"], ["cp.async.cg"])},
}


@cache
def pack() -> Path:
    succeed(
        sys.executable, "-B", PACKER, folder := new_folder(), "--target", "cuda:sm_90", "--only", *FAMILIES
    )
    return folder


def smoke(folder: Path, name: str, *environment: str) -> Result:
    command = [sys.executable, folder / "check.py", "smoke", name, "--repeats", 2]
    return run("env", "-u", "PYTHONPATH", "PTXSIM_DEVICE=sm_90", *environment, *command)


def binary(name: str) -> bytes:
    return gzip.decompress((pack() / "smoke" / name / "model.so.gz").read_bytes())


def copy_of_pack() -> Path:
    return Path(shutil.copytree(pack(), new_folder() / "pack"))


class Smoke(harness.TestCase):
    def assert_fails(self, folder: Path, *phrases: str) -> None:
        report = smoke(folder, "families")
        self.assertEqual(report.returncode, 1, report.stdout)
        for phrase in phrases:
            self.assertIn(phrase, report.stdout)

    def assert_fails_with_ptx(self, pattern: bytes, replacement: bytes, *phrases: str) -> None:
        """The replacement is padded, since the PTX lies within a library."""
        spoiled, count = re.subn(pattern, lambda found: replacement.ljust(len(found[0])), binary("families"))
        self.assertGreater(count, 0)
        folder = copy_of_pack()
        (folder / "smoke/families/model.so.gz").write_bytes(gzip.compress(spoiled, 1))
        self.assert_fails(folder, *phrases)

    def test_each_family_runs_and_agrees_with_the_cpu(self) -> None:
        for name, families in FAMILIES.items():
            counters = new_folder() / "counters.json"
            report = smoke(pack(), name, f"PTXSIM_COUNTERS={counters}")
            print(report.stdout, end="")
            self.assertRegex(report.stdout, rf"^smoke {name} \(\d+ s\) ok", report.stderr)
            self.assertEqual("the same bits 2 times" in report.stdout, name == "prefill")

            code = dict(re.findall(r"\.entry (\w+)\((.*?)\n}\n", binary(name).decode("latin-1"), re.DOTALL))
            launched = json.loads(counters.read_text())["kernels"]
            for family, (pattern, present, absent) in families.items():
                bodies = [code[kernel] for kernel in launched if re.match(f"fh_{pattern}", kernel)]
                found = any(
                    all(x in body for x in present) and not any(x in body for x in absent) for body in bodies
                )
                self.assertTrue(found, f"{name} lacks {family}")

    def test_a_prefill_is_repeated_200_times_by_default(self) -> None:
        self.assertEqual(
            json.loads((pack() / "manifest.json").read_text())["smoke"]["prefill"]["repeats"], 200
        )

    def test_one_bit_in_a_later_round_fails(self) -> None:
        folder = copy_of_pack()
        manifest = json.loads((folder / "manifest.json").read_text())
        manifest["smoke"]["families"]["repeats"] = 2
        (folder / "manifest.json").write_text(json.dumps(manifest))
        (folder / "caller").write_text(
            f"""#!{sys.executable}
import dataclasses, pathlib, subprocess, sys, tensors
subprocess.run(["{pack() / "caller"}", *sys.argv[1:]], check=True)
outputs = tensors.load(pathlib.Path(sys.argv[4]))
name = max(outputs, key=lambda name: int(name.split("/")[0]))
data = outputs[name].data
outputs[name] = dataclasses.replace(outputs[name], data=bytes([data[0] ^ 1]) + data[1:])
tensors.save(pathlib.Path(sys.argv[4]), outputs)
"""
        )
        self.assert_fails(folder, "1 of 2 rounds differ")

    def test_a_stage_that_is_freed_without_a_proxy_fence_fails(self) -> None:
        last_fence = rb"fence\.proxy\.async\.shared::cta;(?=\s+bar\.warp\.sync)"
        self.assert_fails_with_ptx(last_fence, b"", "missing proxy fence", "since the read")

    def test_an_aligned_barrier_that_surplus_threads_skip_fails(self) -> None:
        self.assert_fails_with_ptx(rb"\tbarrier\.sync", b"\tbar.sync", "exited without a bar.sync")


if __name__ == "__main__":
    harness.main()
