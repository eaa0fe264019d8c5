"""`fhc quantize` on files of tensors: what it writes, what it reports and what it refuses."""

import json
import math
import resource
import struct
import subprocess
from array import array
from pathlib import Path

import harness
import tensors
from harness import FHC, Result, checked, new_folder, run, saved
from subjects import uniform
from tensors import Tensor, Tensors

INT8 = ("int8", "int8_asymmetric", "int8_tensor", "int8_tensor_asymmetric")


def matrix(rows: int, columns: int, first: float | None = None) -> Tensor:
    values = uniform(f"{rows} {columns}", rows * columns)
    return Tensor.of("F32", (rows, columns), values if first is None else [first, *values[1:]])


def try_quantize(source: Path, kind: str, *options: object) -> tuple[Result, Path]:
    output = new_folder() / "out"
    return run(FHC, "quantize", source, "--type", kind, "-o", output, *options), output


def quantize(source: Path, kind: str, *options: object) -> tuple[dict[str, str], Path]:
    """The lines of the report, by their first words, and the file."""
    result, output = try_quantize(source, kind, *options)
    return {line.split()[0]: line for line in checked(result).stdout.splitlines()}, output


def dequantized(contents: Tensors, name: str) -> list[float]:
    codes, scales = array("b", contents[name].data), contents[f"{name}_scale"].values()
    points = contents.get(f"{name}_zero_point")
    zeros = array("b", points.data if points else bytes(len(scales)))
    length = len(codes) // len(scales)
    return [(code - zeros[i // length]) * scales[i // length] for i, code in enumerate(codes)]


class Int8(harness.TestCase):
    def test_each_kind_is_within_a_hundredth(self) -> None:
        values = [-2 + 4.5 * i / 599 for i in range(600)]
        source = saved({"w": Tensor.of("F32", (4, 50, 3), values)})
        for kind in INT8:
            report, output = quantize(source, kind)
            contents = tensors.load(output)
            self.assertEqual((contents["w"].dtype, contents["w"].shape), ("I8", (4, 50, 3)))
            self.assertEqual(contents["w_scale"].shape, () if "tensor" in kind else (4, 1, 1))
            self.assertEqual("w_zero_point" in contents, "asymmetric" in kind)
            errors = [abs(a - b) for a, b in zip(dequantized(contents, "w"), values, strict=True)]
            self.assertLess(max(errors), 1e-2, kind)
            relative, largest = report["w"].split()[-2:]
            self.assertAlmostEqual(float(largest) / max(errors), 1, delta=0.01)
            self.assertAlmostEqual(float(relative[:-1]) / 100, math.hypot(*errors) / math.hypot(*values), 4)

    def test_thousands_of_tensors_are_quick_and_small(self) -> None:
        source = saved(dict.fromkeys((f"layer.{i}.weight" for i in range(3288)), matrix(16, 128)))
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        report, output = quantize(source, "int8_asymmetric")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = sum(after[:2]) - sum(before[:2])
        print(f"{report['wrote']} in {seconds:.2f} s of CPU time")
        self.assertIn("3288 tensors", report["quantized"])
        self.assertLess(seconds, 2)
        self.assertLess(output.stat().st_size, 0.3 * source.stat().st_size)

    def test_vectors_stay_unless_they_are_asked_for(self) -> None:
        contents = {"bias": Tensor.of("F32", [3], [-2, 0.3, 2.5]), "steps": tensors.integers([1, 2])}
        contents |= {"scaling.past.mean": contents["bias"], "scalar": Tensor.of("F32", [], [0.1])}
        self.assertEqual(tensors.load(quantize(saved(contents), "int8")[1]), contents)
        asked = tensors.load(quantize(saved(contents), "int8", "--vectors")[1])
        self.assertLess(math.dist(dequantized(asked, "bias"), contents.pop("bias").values()), 2e-2)
        self.assertEqual({name: asked[name] for name in contents}, contents)

    def test_zeros_get_a_positive_scale(self) -> None:
        for kind in INT8:
            contents = tensors.load(quantize(saved({"w": Tensor("F32", (2, 5), bytes(40))}), kind)[1])
            self.assertGreater(min(contents["w_scale"].values()), 0)
            self.assertEqual(dequantized(contents, "w"), [0] * 10)

    def test_the_file_carries_its_text_and_not_the_state_of_training(self) -> None:
        carried = {"training.file.tokenizer_config.json": Tensor("U8", (2,), b"{}")}
        source = saved({"w": matrix(2, 32), "training.latest.w": matrix(2, 32)} | carried)
        source.with_name("config.json").write_text('{"model_type": "own"}')
        contents = tensors.load(quantize(source, "int8")[1])
        self.assertEqual(contents.keys(), {"w", "w_scale", "training.file.config.json", *carried})
        self.assertEqual(contents["training.file.config.json"].data, b'{"model_type": "own"}')

    def test_a_name_that_is_taken_keeps_its_tensor(self) -> None:
        contents = {"w": matrix(2, 32), "w_scale": Tensor.of("F32", [2], [3, 4])}
        report, output = quantize(saved(contents), "int8")
        self.assertIn("'w_scale', which is taken", report["w"])
        self.assertEqual(tensors.load(output), contents)


class EveryFile(harness.TestCase):
    def test_what_no_format_holds_is_left_and_named(self) -> None:
        flawed = {
            "empty": (Tensor("F32", (0, 32), b""), "is empty"),
            "nan": (matrix(2, 32, math.nan), "NaN"),
            "infinite": (matrix(2, 32, -math.inf), "infinity"),
            "mask": (matrix(2, 32, -3.4e38), "the limit of"),
            "vector": (Tensor.of("F32", [2], [1, math.nan]), "NaN"),
        }
        source = saved({name: tensor for name, (tensor, _) in flawed.items()} | {"good": matrix(2, 32)})
        for kind in ("int8", "q4_0"):
            report, output = quantize(source, kind)
            self.assertIn("quantized 1 tensor,", report["quantized"])
            for name, (tensor, reason) in flawed.items():
                self.assertRegex(report[name], f"f32 +f32 .*{reason}")
                self.assertIn(tensor.data, output.read_bytes())

    def test_rows_that_do_not_divide_fall_back(self) -> None:
        source = saved(
            {f"rows_{n}": matrix(2, n) for n in (512, 896, 172)} | {"output.weight": matrix(2, 256)}
        )
        report, output = quantize(source, "Q4_K")
        self.assertRegex(report["rows_512"], r"f32 +q4_k .*\d$")
        self.assertRegex(report["rows_896"], "f32 +q5_0 .*not whole q4_k blocks")
        self.assertRegex(report["rows_172"], "f32 +f32 .*not whole q4_k blocks")
        self.assertRegex(report["output.weight"], "f32 +q6_k ")
        self.assertEqual(struct.unpack_from("<4sIQ", output.read_bytes()), (b"GGUF", 3, 4))

    def test_a_full_disk_leaves_the_old_file_and_no_other(self) -> None:
        source, output = saved({"w": matrix(256, 256)}), new_folder() / "out"
        output.write_text("old")
        for kind in ("int8", "q4_0"):
            result = subprocess.run(
                [FHC, "quantize", source, "--type", kind, "-o", output],
                capture_output=True,
                text=True,
                check=False,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
            )
            self.assert_refused(result, "cannot write", str(output))
            self.assertEqual([path.read_text() for path in output.parent.iterdir()], ["old"])

    def test_bad_input_leaves_no_file(self) -> None:
        source = saved({"w": matrix(2, 32)})
        cut = new_folder() / "cut.safetensors"
        cut.write_bytes(source.read_bytes()[:-1])
        with_config = saved({"w": matrix(2, 32)}).with_name("config.json")
        with_config.write_text("{}")
        adapters = source.with_name("adapters.safetensors")
        header = json.dumps({"__metadata__": {"fhc.base": str(source)}}).encode()
        adapters.write_bytes(struct.pack("<Q", len(header)) + header)
        for given, kind, phrase in (
            (adapters, "int8", "trained on top of"),
            (cut, "int8", "truncated"),
            (quantize(source, "int8")[1], "q4_0", "'w' is int8 already"),
            (quantize(source, "q8_0")[1], "q4_0", "'w' is q8_0 already"),
            (with_config.parent, "q4_0", "--model"),
            (saved({"mask": Tensor("BOOL", (1,), b"\1")}), "q4_0", "'mask' is bool[1]"),
        ):
            result, output = try_quantize(given, kind)
            self.assert_refused(result, phrase)
            self.assertEqual(list(output.parent.iterdir()), [])
        self.assert_refused(try_quantize(source, "q7")[0], "q7", "q4_0", status=2)

    def test_an_input_is_not_overwritten(self) -> None:
        source = saved({"w": matrix(2, 32)})
        config = source.with_name("config.json")
        config.write_text("{}")
        for output in (source, config):
            before = output.read_bytes()
            self.assert_refused(
                run(FHC, "quantize", source.parent, "--type", "int8", "-o", output), "an input"
            )
            self.assertEqual(output.read_bytes(), before)


if __name__ == "__main__":
    harness.main()
