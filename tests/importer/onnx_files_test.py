"""Files that are damaged, reach outside their folder or hold what fhc lacks; and their options."""

import json
import unittest
from pathlib import Path

import onnx_packages  # noqa: F401

# isort: split
import numpy as np
import onnx

import harness
from graphs import by_onnx_runtime, drawn, parsed, saved
from harness import FHC, ROOT, Result, new_folder, present_or_skip, run, succeed
from imported import Imported

LINEAR = "(float[batch, 40] x) => (float[batch, 8] y) { y = MatMul(x, w) }"
WEIGHTS = drawn(w=(40, 8))


def emit(file: Path, *options: object) -> Result:
    return run(FHC, "build", file, *options, "--emit", "mlir", "-o", new_folder() / "out.mlir")


def field(number: int, contents: bytes) -> bytes:
    """Spells a protobuf field of under 16 KiB. The protobuf package refuses to nest messages deeply."""
    return bytes([number << 3 | 2, len(contents) % 128 + 128, len(contents) // 128]) + contents


def with_external_data(**entries: str) -> Path:
    (folder := new_folder() / "model").mkdir()
    onnx.save(
        parsed(LINEAR, WEIGHTS),
        file := folder / "model.onnx",
        save_as_external_data=True,
        location="data",
        size_threshold=0,
    )
    model = onnx.load(file, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    file.write_bytes(model.SerializeToString())
    return file


class Files(harness.TestCase):
    def test_external_data_is_read_and_never_overwritten(self) -> None:
        file, inputs = with_external_data(), drawn(x=(2, 40))
        np.testing.assert_allclose(
            Imported(file, "--dim=batch=2")(inputs)["y"], inputs["x"] @ WEIGHTS["w"], atol=1e-5
        )
        self.assert_refused(run(FHC, "build", file, "--dim=batch=2", "-o", file.with_name("data")), "data")
        self.assertEqual(file.with_name("data").read_bytes(), WEIGHTS["w"].tobytes())

    def test_external_data_outside_the_folder_is_not_read(self) -> None:
        (outside := new_folder() / "secret").write_bytes(WEIGHTS["w"].tobytes())
        for location in (str(outside), f"../../{outside.parent.name}/secret", "link", "folder/secret"):
            file = with_external_data(location=location)
            file.with_name("link").symlink_to(outside)
            file.with_name("folder").symlink_to(outside.parent)
            self.assert_refused(emit(file, "--dim=batch=1"), "lies outside its folder")
            self.assert_refused(run(FHC, "inspect", file), "lies outside its folder")

    def test_damage_is_named(self) -> None:
        whole = (file := saved(LINEAR, WEIGHTS)).read_bytes()
        for contents, phrase in [
            (b"", "no graph"),
            (whole[: len(whole) // 2], "cut short"),
            (b"version https://git-lfs.github.com/spec/v1\n", "cannot be read as an ONNX model"),
        ]:
            file.write_bytes(contents)
            self.assert_refused(emit(file), "model.onnx", phrase)
        self.assert_refused(
            emit(with_external_data(offset="8")), "'w' has 1272 bytes, but its shape needs 1280"
        )
        self.assert_refused(emit(with_external_data(location="gone")), "gone")

    def test_all_that_is_unsupported_is_listed_at_once(self) -> None:
        file = saved(
            """(float[2, 2] x, int64[2] shape) => (float y, float z, float r) {
              [first] a = Det(x)    [second] y = Det(a)
              [third] z = Relu<slope = 2>(x)    [fourth] r = Reshape(x, shape) }"""
        )
        self.assert_refused(
            emit(file),
            "Det: the op is not supported (node 'first', 'second')",
            "Relu: its attribute 'slope' is not supported (node 'third')",
            "'shape' decides a shape",
        )
        self.assert_refused(
            emit(saved("(float[2] x) => (float[2] y) { y = Relu(x) }", opset=99)), "opset is 99"
        )

    def test_a_function_that_calls_itself_is_refused(self) -> None:
        text = """(float[2] x) => (float[2] y) { y = own.F(x) }
          <domain: "own", opset_import: ["own": 1]> F (a) => (b) { b = own.F(a) }"""
        self.assert_refused(emit(saved(text)), "nested over 64 deep")

    def test_limits_are_named(self) -> None:
        graph = b""
        for _ in range(33):
            graph = field(1, field(5, field(6, graph)))
        (file := new_folder() / "deep.onnx").write_bytes(field(7, graph))
        self.assert_refused(emit(file), "nested over 32 deep")
        endless = """(float[2] x) => (float[2] y) <bool yes = {1}> {
          y = Loop("", yes, x) <body = b (int64 i, bool go, float[2] old) => (bool on, float[2] new) {
            on = Identity(go)    new = Neg(old) }> }"""
        self.assert_refused(emit(saved(endless)), "32 iterations at most")
        self.assert_refused(
            emit(saved("(float[1, 8193, 1] x) => (float y) { y = DFT(x) }")), "from 1 to 8192"
        )

    def test_huge_shapes_allocate_nothing(self) -> None:
        gates = "(float[1, 1, 1] x, float[1, 2000000000, 1] w) => (float y) { y = LSTM(x, w, w) }"
        self.assert_refused(emit(saved(gates)), "must be [directions, 4, inputs]")
        file = saved("(float[n, 1000] x) => (float[n, 1000] y) { y = Neg(x) }")
        sizes = ("--dim=n=100000000", "--size=n=100000000")
        self.assert_refused(run(FHC, "check", file, *sizes), "GB of memory, and is limited to 4")
        pool = "(float[64, 64, 1024, 1024] x) => (float y) { y = MaxPool<kernel_shape = [2, 2]>(x) }"
        self.assertEqual(emit(saved(pool)).stderr, "")

    def test_an_empty_axis_has_no_aspect_ratio(self) -> None:
        text = """(float[0, 2] x) => (float y) <int64[2] sizes = {1, 1}> {
          y = Resize<keep_aspect_ratio_policy = "not_smaller">(x, , , sizes) }"""
        self.assert_refused(emit(saved(text)), "cannot keep the aspect ratio of f32[0, 2]")

    def test_export_refuses_half_an_adapter(self) -> None:
        text = '(float[2, 2] x) => (float[2, 2] y) { a = Mul(x, "fc.weight") y = Add(a, "fc.lora_A.weight") }'
        weights = drawn(**dict.fromkeys(("fc.weight", "fc.lora_A.weight"), (2, 2)))
        output = new_folder() / "merged.safetensors"
        result = run(FHC, "export", saved(text, weights), "--as", "merged", "-o", output)
        self.assert_refused(result, "the adapter of 'fc' cannot be merged")
        self.assertFalse(output.exists())

    def test_a_node_that_is_named_like_a_file_does_not_open_it(self) -> None:
        (secret := new_folder() / "secret").write_text("a password\n")
        model = parsed(LINEAR, WEIGHTS)
        model.graph.node[0].name = str(secret)
        onnx.save(model, file := new_folder() / "model.onnx")
        succeed(FHC, "explain", file, "--dim=batch=1", "--html", page := file.with_name("page.html"))
        self.assertIn(secret.parent.name, page.read_text())
        self.assertNotIn("a password", page.read_text())

    def test_inspect_lists_the_weights(self) -> None:
        report = json.loads(succeed(FHC, "inspect", saved(LINEAR, WEIGHTS), "--json").stdout)
        self.assertEqual([(one["name"], one["shape"]) for one in report["tensors"]], [("w", [8, 40])])


class Options(harness.TestCase):
    def test_mistakes_are_named(self) -> None:
        file = saved(LINEAR, WEIGHTS)
        self.assert_refused(emit(file), "give --dim batch=N")
        self.assert_refused(emit(file, "--dim", "bach=1"), "no dimension 'bach'", "'batch'")
        self.assert_refused(emit(file, "--dim", "batch=many"), "'many' is not a whole number")
        self.assert_refused(emit(file, "--dim", "batch"), "is not NAME=", status=2)
        self.assert_refused(emit(file, "--dim=batch=1", "--fix", "x=1,2"), "2 numbers for f32[1, 40]")
        self.assert_refused(emit(file, "--dim=batch=1", "--state", "y=x"), "f32[1, 40]", "f32[1, 8]")
        self.assert_refused(emit(ROOT / "examples/classifier.cpp", "--dim=batch=1"), "for an ONNX file")

    def test_a_fixed_number_must_fit_the_type_of_its_input(self) -> None:
        for kind, name, largest in (
            ("uint8", "u8", 255),
            ("int16", "i16", 32767),
            ("uint32", "u32", 2**32 - 1),
        ):
            file = saved(f"({kind} x) => (float y) {{ y = Cast<to = 1>(x) }}")
            self.assertEqual(emit(file, f"--fix=x={largest}").stderr, "")
            for number in (largest + 1, -largest - 2):
                self.assert_refused(emit(file, f"--fix=x={number}"), f"{number} does not fit in {name}")

    def test_a_program_takes_other_weights_of_its_own_graph_only(self) -> None:
        model, inputs = Imported(saved(LINEAR, WEIGHTS), "--dim=batch=2"), drawn(x=(2, 40))
        doubled = model(inputs, "--weights", saved(LINEAR, {"w": 2 * WEIGHTS["w"]}))["y"]
        np.testing.assert_array_equal(doubled, 2 * model(inputs)["y"])
        other = saved(LINEAR.replace("y = MatMul(x, w)", "p = MatMul(x, w) y = Relu(p)"), WEIGHTS)
        self.assert_refused(model.try_call(inputs, "--weights", other), "onnx.graph")


class Silero(unittest.TestCase):
    def test_its_library_is_small_and_its_step_is_that_of_onnx_runtime(self) -> None:
        file = present_or_skip(ROOT.parent / "shared/data/onnx/silero_vad_16k_op15.onnx")
        options = ("--dim=batch=1", "--dim=sequence=576:576", "--fix=sr=16000")
        inputs = {key: x / 10 for key, x in drawn(input=(1, 576), state=(2, 1, 128)).items()}
        actual = Imported(file, *options)(inputs)
        for name, wanted in by_onnx_runtime(file, inputs | {"sr": np.array(16000)}).items():
            np.testing.assert_allclose(actual[name], wanted, atol=1e-5)
        succeed(
            FHC,
            "build",
            file,
            *options,
            "--state=stateN=state",
            "--emit=shared",
            "-o",
            path := new_folder() / "libvad.so",
        )
        print(f"Silero's library has {path.stat().st_size} bytes")
        self.assertLess(path.stat().st_size, 150_000)


if __name__ == "__main__":
    harness.main()
