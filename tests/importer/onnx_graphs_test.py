"""Graphs as exporters write them, against ONNX Runtime, and the kernels that they become."""

from collections.abc import Mapping
from pathlib import Path

import onnx_packages  # noqa: F401

# isort: split
import numpy as np

import harness
from graphs import by_onnx_runtime, drawn, normal, saved
from harness import FHC, ROOT, new_folder, run, succeed
from imported import Array, Arrays, Imported, load_arrays, save_arrays

ENCODER = """(float[batch, length, 32] x, int64[batch, length] mask) => (float[batch, length, 32] y)
<int64[1] first = {0}, int64[1] two = {2}, int64[2] heads = {4, 8}, int64[2] middle = {1, 2},
 float one = {1}, float second = {2}, float root = {2.828}, float low = {-10000}, float tiny = {1e-5}> {
  mean = ReduceMean<axes = [-1]>(x)    centred = Sub(x, mean)    squares = Pow(centred, second)
  variance = ReduceMean<axes = [-1]>(squares)    raised = Add(variance, tiny)    deviation = Sqrt(raised)
  normed = Div(centred, deviation)
  shape = Shape(x)    leading = Slice(shape, first, two)    split = Concat<axis = 0>(leading, heads)
  q0 = MatMul(normed, wq)    q1 = Reshape(q0, split)    q = Transpose<perm = [0, 2, 1, 3]>(q1)
  k0 = MatMul(normed, wk)    k1 = Reshape(k0, split)    k = Transpose<perm = [0, 2, 3, 1]>(k1)
  v0 = Reshape(x, split)    v = Transpose<perm = [0, 2, 1, 3]>(v0)
  seen = Unsqueeze(mask, middle)
  products = MatMul(q, k)    scaled = Div(products, root)
  MASKING
  weights = Softmax(masked)    mixed = MatMul(weights, v)
  rows = Transpose<perm = [0, 2, 1, 3]>(mixed)    y = Reshape(rows, shape)
}"""
MASKINGS = {
    "added": "m = Cast<to = 1>(seen) n = Sub(one, m) bias = Mul(n, low) masked = Add(scaled, bias)",
    "filled and capped": "m = Cast<to = 9>(seen) t = Tanh(scaled) masked = Where(m, t, low)",
}
CONVOLUTIONS = """(float[batch, 3, 12, 12] x) => (float[batch, 4] y) <float[4] twice = {1, 1, 2, 2}> {
  a0 = Conv<pads = [1, 1, 1, 1]>(x, w1, b)
  a1 = BatchNormalization(a0, b, b, mean, variance)    a = Relu(a1)
  p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a)
  d = Conv<group = 8, auto_pad = "SAME_UPPER">(p, w2)    r = Resize(d, , twice)
  t = ConvTranspose<strides = [2, 2]>(p, w3)    both = Concat<axis = 1>(r, t)
  g = GlobalAveragePool(both)    features = Flatten(g)    y = Gemm<transB = 1>(features, w4)
}"""
FILTERS = drawn(w1=(8, 3, 3, 3), b=(8,), mean=(8,), w2=(8, 1, 3, 3), w3=(8, 8, 2, 2), w4=(4, 16))
FILTERS["variance"] = 20 + normal("variance", 8)
STREAM = """(float[1, 4] x, float[1, 4] old, int64 rate) => (float[1, 4] y, float[1, 4] new)
<int64 usual = {16000}> {
  is_usual = Equal(rate, usual)
  y = If(is_usual) <then_branch = a () => (float[1, 4] t) { m = MatMul(old, w) t = Add(m, x) },
                    else_branch = b () => (float[1, 4] e) { e = Det(x) }>
  new = Tanh(y)
}"""
STREAM_CALLER = r"""
#include "net.h"
#include <stdio.h>
static char memory[NET_CONTEXT_BYTES], arena[NET_ARENA_BYTES(1)];
int main(void) {
  const net_options options = {
      .memory = memory, .memory_bytes = sizeof memory, .arena = arena, .arena_bytes = sizeof arena};
  net_context* context;
  const float x[] = {1, 2, 3, 4};
  float y[4];
  if (net_context_create(NULL, &options, &context, NULL) != NET_OK) return 1;
  for (int step = 0; step < 3; ++step)
    if (net_forward(context, x, y, NULL) != NET_OK) return 1;
  printf("%.9g %.9g %.9g %.9g", y[0], y[1], y[2], y[3]);
}
"""


def relative_error(actual: Array, wanted: Array) -> float:
    return float(np.linalg.norm(actual.astype("f8") - wanted) / np.linalg.norm(wanted))


def explained(file: Path, *options: object) -> str:
    return succeed(FHC, "explain", file, *options).stdout


def codes(name: str, dtype: type, *shape: int) -> Array:
    spread: Array = np.clip(normal(name, *shape) * 40, -127, 127)
    return (spread + 128 * (dtype is np.uint8)).astype(dtype)


class Case(harness.TestCase):
    def assert_agrees(
        self, file: Path, model: Imported, inputs: Mapping[str, Array], within: float = 1e-5
    ) -> None:
        actual, wanted = model(inputs), by_onnx_runtime(file, inputs)
        self.assertEqual(
            {k: (x.dtype, x.shape) for k, x in actual.items()},
            {k: (x.dtype, x.shape) for k, x in wanted.items()},
        )
        for name, x in wanted.items():
            self.assertLess(relative_error(actual[name], x), within, name)


class Floats(Case):
    def test_spelt_out_attention_is_raised_and_takes_any_size(self) -> None:
        bounds = ("--dim", "batch=3", "--dim", "length=40")
        for masking in MASKINGS.values():
            file = saved(
                ENCODER.replace("MASKING", masking),
                {k: x / 6 for k, x in drawn(wq=(32, 32), wk=(32, 32)).items()},
                13,
            )
            model = Imported(file, *bounds)
            self.assertEqual(model.build.stderr, "")
            for rows, length in ((1, 1), (3, 40), (2, 17)):
                mask = (np.arange(length) < length - np.arange(rows)[:, None]).astype(np.int64)
                self.assert_agrees(file, model, {"x": normal("x", rows, length, 32), "mask": mask})
            self.assertRegex(explained(file, *bounds), r"(?s)kernels.*#\d attention .* mixed\n")
        self.assertIn("The check has passed", succeed(FHC, "check", file, *bounds, "--allow-zeros").stdout)

    def test_convolutions_keep_their_channels_last(self) -> None:
        file = saved(CONVOLUTIONS, FILTERS)
        self.assert_agrees(file, Imported(file, "--dim", "batch=4"), drawn(x=(3, 3, 12, 12)))
        self.assertNotRegex(explained(file, "--dim", "batch=1"), r"writes +f32\[1, (8|16), (6|12), (6|12)\]")

    def test_quantize_rounds_only_the_matrices_that_are_multiplied(self) -> None:
        file = saved(
            "(float[5, 64] x) => (float[5, 64] y) { p = MatMul(x, w) y = Add(p, table) }",
            drawn(w=(64, 64), table=(5, 64)),
        )
        self.assert_agrees(file, Imported(file, "--quantize", "q8_0"), drawn(x=(5, 64)), 0.02)
        self.assertRegex(
            explained(file, "--quantize", "q8_0"), r"(?s)matmul 5 x 64 x 64 q8_0.*weights table f32"
        )

    def test_functions_and_a_loop_over_a_size(self) -> None:
        file = saved(
            """(float[n, 3] x) => (float[3] y, float[n, 3] steps) <int64 zero = {0}> {
              shape = Shape(x)    count = Gather(shape, zero)    start = Gather(x, zero)
              yes = Constant<value = bool {1}>()
              y, steps = Loop(count, yes, start) <
                body = b (int64 i, bool go, float[3] old) => (bool on, float[3] new, float[3] step) {
                row = Gather(x, i)    new = own.Blend<share = 0.25>(old, row)
                on = Identity(go)    step = Neg(new) }>
            }
            <domain: "own", opset_import: ["": 20]>
            Blend <share> (a, b) => (c) {
              s = Constant<value_float: float = @share>() t = Mul(a, s) c = Add(t, b) }"""
        )
        model = Imported(file, "--dim", "n=100")
        for count in (1, 50):
            self.assert_agrees(file, model, drawn(x=(count, 3)))

    def test_recurrent_layers_in_both_directions_with_lengths(self) -> None:
        file = saved(
            """(float[6, 3, 4] x, int32[3] n)
              => (float[6, 2, 3, 5] y, float[2, 3, 5] h, float[6, 1, 3, 5] g) {
              y, h = LSTM<hidden_size = 5, direction = "bidirectional">(x, w, r, b, n)
              g = GRU<hidden_size = 5, direction = "reverse", linear_before_reset = 1>(x, gw, gr, gb, n) }""",
            drawn(w=(2, 20, 4), r=(2, 20, 5), b=(2, 40), gw=(1, 15, 4), gr=(1, 15, 5), gb=(1, 30)),
        )
        self.assert_agrees(file, Imported(file), drawn(x=(6, 3, 4)) | {"n": np.array([6, 1, 4], np.int32)})

    def test_a_range_with_a_step_beyond_32_bits(self) -> None:
        file = saved(
            """(int64 x) => (int64[5] y)
            <int64 zero = {0}, int64 end = {50000000000}, int64 step = {10000000000}> {
              r = Range(zero, end, step)    y = Add(r, x) }"""
        )
        np.testing.assert_array_equal(Imported(file)({"x": np.array(1)})["y"], np.arange(5) * 10**10 + 1)

    def test_a_scale_that_f32_holds_just_below_its_value_loses_no_position(self) -> None:
        file = saved("""(float[1, 1, 10] x) => (float[1, 1, n] y) <float[3] scales = {1, 1, 0.7}> {
          y = Resize<mode = "linear">(x, , scales) }""")
        inputs = drawn(x=(1, 1, 10))
        self.assertEqual(Imported(file)(inputs)["y"].shape, (1, 1, 7))
        self.assert_agrees(file, Imported(file), inputs)

    def test_opset_10_rounds_up_where_it_shrinks(self) -> None:
        text = """(float[1, 1, 20, 5] x) => (float[1, 1, 14, 8] y) <float[4] scales = {1, 1, 0.7, 1.6}> {
          y = Resize(x, scales) }"""
        file = saved(text, {}, 10)
        self.assert_agrees(file, Imported(file), drawn(x=(1, 1, 20, 5)))

    def test_a_while_loop_that_ends_by_its_count(self) -> None:
        file = saved(
            """(float[2] x) => (float[2] y)
            <int64 most = {9223372036854775807}, int64 last = {3}, bool yes = {1}> {
              y = Loop(most, yes, x) <body = b (int64 i, bool go, float[2] old) => (bool on, float[2] new) {
                on = Less(i, last)    new = Add(old, old) }> }"""
        )
        np.testing.assert_array_equal(Imported(file)(drawn(x=(2,)))["y"], 16 * normal("x", 2))

    def test_an_index_out_of_range_refuses_the_call(self) -> None:
        model = Imported(
            saved("(int64[2] i) => (float[2, 3] y) { y = Gather(table, i) }", drawn(table=(5, 3)))
        )
        np.testing.assert_array_equal(model({"i": np.array([-5, 4])})["y"], normal("table", 5, 3)[[0, 4]])
        for index in (-6, 5):
            self.assert_refused(model.try_call({"i": np.array([0, index])}), "'i'")

    def test_a_stream_from_c_with_a_fixed_input_and_state(self) -> None:
        file, folder = saved(STREAM, drawn(w=(4, 4))), new_folder()
        options = ("--fix", "rate=16000", "--state", "new=old", "--emit", "static", "--embed-weights")
        succeed(FHC, "build", file, *options, "-o", folder / "libnet.a")
        (folder / "main.c").write_text(STREAM_CALLER)
        succeed("cc", folder / "main.c", folder / "libnet.a", "-o", folder / "main")
        y = np.zeros((1, 4), np.float32)
        for _ in range(3):
            y = np.tanh(y) @ normal("w", 4, 4) + [1, 2, 3, 4]
        self.assertLess(relative_error(np.array(succeed(folder / "main").stdout.split(), "f8"), y[0]), 1e-5)

    def test_unsigned_types_keep_their_names(self) -> None:
        file, folder = (
            saved("(uint8[2] x) => (uint16[2] y) { w = Cast<to = 4>(x) y = Mul(w, w) }"),
            new_folder(),
        )
        self.assert_agrees(file, model := Imported(file), {"x": np.array([255, 3], np.uint8)})
        self.assert_refused(model.try_call({"x": np.array([1, 3], np.int8)}), "must be u8[2], but is i8")
        succeed(FHC, "build", file, "--emit", "static", "-o", folder / "libnet.a")
        self.assertIn("const uint8_t* x", (folder / "net.h").read_text())

    def test_check_reads_unsigned_inputs_and_outputs(self) -> None:
        file = saved("(uint8[2] x) => (uint8[2] y) { y = Add(x, x) }")
        for y, status in (([144, 200], 0), ([144, 160], 1)):
            arrays = {"x": np.array([200, 100], np.uint8), "y": np.array(y, np.uint8)}
            result = run(FHC, "check", file, "--against", save_arrays(new_folder() / "d.safetensors", arrays))
            self.assertEqual((result.returncode, result.stderr), (status, ""), result.stdout)


class Quantized(Case):
    def assert_on_integers(self, text: str, weights: Arrays, inputs: Arrays, kernel: str) -> None:
        file = saved(text, weights)
        self.assert_agrees(file, Imported(file), inputs, 0.02)
        self.assertIn(kernel, explained(file))

    def test_pairs_around_a_matmul_and_a_convolution(self) -> None:
        weights = {
            "w": codes("w", np.uint8, 32, 48), "ws": abs(normal("ws", 48)), "wz": codes("wz", np.uint8, 48),
            "f": codes("f", np.int8, 32, 32, 3), "fs": abs(normal("fs", 32)), "fz": np.zeros(32, np.int8),
        }  # fmt: skip
        text = """(float[2, 32, 9] x) => (float[2, 9, 48] y) <float s = {0.03}, uint8 z = {120}> {
          q = QuantizeLinear(x, s, z)    d = DequantizeLinear(q, s, z)
          filters = DequantizeLinear<axis = 0>(f, fs, fz)    c = Conv<pads = [1, 1]>(d, filters)
          rows = Transpose<perm = [0, 2, 1]>(c)
          matrix = DequantizeLinear(w, ws, wz)    y = MatMul(rows, matrix) }"""
        self.assert_on_integers(text, weights, drawn(x=(2, 32, 9)), "18 x 96 x 32 int8")
        self.assertIn("18 x 32 x 48 int8", explained(saved(text, weights)))

    def test_dynamic_quantization(self) -> None:
        text = """(float[7, 70] x) => (float[7, 20] y) <float ws = {0.01}, uint8 wz = {131}> {
          q, s, z = DynamicQuantizeLinear(x)    sums = MatMulInteger(q, w, z, wz)
          real = Cast<to = 1>(sums)    both = Mul(s, ws)    y = Mul(real, both) }"""
        self.assert_on_integers(
            text, {"w": codes("w", np.uint8, 70, 20)}, drawn(x=(7, 70)), "7 x 70 x 20 int8"
        )

    def test_matmul_n_bits(self) -> None:
        text = """(float[3, 192] x) => (float[3, 16] y) {{
          y = com.microsoft.MatMulNBits<K = 192, N = 16, bits = {}, block_size = {}>(x, w, s{}) }}"""
        for bits, block, zeros, kernel in (
            (4, 32, "", "q4_0"),
            (4, 64, ", z", "q4_1"),
            (4, 16, ", z", "f32"),
            (8, 32, "", "f32"),
        ):
            blocks = 192 // block
            weights = {
                "w": codes("w", np.uint8, 16, blocks, block * bits // 8),
                "s": abs(normal("s", 16, blocks)),
            }
            weights |= {"z": codes("z", np.uint8, 16, (blocks + 1) // 2)} if zeros else {}
            self.assert_on_integers(
                text.format(bits, block, zeros), weights, drawn(x=(3, 192)), f"x 16 {kernel}"
            )


class FromTheDsl(Case):
    def test_the_example_tunes_an_imported_network(self) -> None:
        file, folder = saved(CONVOLUTIONS, FILTERS), new_folder()
        pictures = sorted((ROOT / "tests/models/pictures").glob("*.png"))[:2]
        for name, picture in zip("ab", pictures, strict=True):
            (folder / "pets" / name).mkdir(parents=True)
            for number in range(10):
                (folder / "pets" / name / f"{number}.png").write_bytes(picture.read_bytes())
        settings = [
            f"backbone.file={file}",
            "backbone.features=features",
            "rows=12",
            "columns=12",
            "train.batch=4",
            "train.rate=0.02",
        ]
        build = (
            FHC,
            "build",
            ROOT / "examples/finetune_onnx.cpp",
            "--data",
            folder / "pets",
            *(f"--set={one}" for one in settings),
        )
        succeed(*build, "--weights", file, "-o", tuner := folder / "tuner")
        succeed(
            tuner,
            "train",
            "--data",
            folder / "pets",
            "--out",
            tuned := folder / "tuned.safetensors",
            "--steps",
            60,
        )
        lines = succeed(tuner, "classify", "--weights", tuned, *pictures).stdout.splitlines()
        self.assertEqual([line.split()[0] for line in lines], ["0", "1"])

        learnt = load_arrays(tuned)
        self.assertGreater(relative_error(learnt["w1"], FILTERS["w1"]), 0.01)
        np.testing.assert_array_equal(learnt.get("mean", FILTERS["mean"]), FILTERS["mean"])
        other = saved(CONVOLUTIONS.replace("Relu", "Tanh"), FILTERS)
        self.assert_refused(run(*build, "--weights", other, "-o", folder / "other"), "another graph")


if __name__ == "__main__":
    harness.main()
