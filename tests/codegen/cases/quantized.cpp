#include "tests/codegen/cases/blocks.h"
#include "tests/codegen/cases/cases.h"

namespace fh::test {
namespace {

/// Changes the byte that holds the top of a real's exponent.
int moderate(const Real& real, int byte) {
  if (real.dtype == i8) return 120 + (byte & 3);
  if (real.is_scattered) return (byte & 0x8F) | 0x20;
  return real.dtype == f16 ? (byte & 0x87) | 0x20 : (byte & 0x80) | 0x3C;
}

} // namespace

Input random_blocks(const Format& format, int64_t rows, int64_t row_length) {
  const int64_t row_bytes = format.row_bytes(row_length);
  Input bytes(i8, {rows, row_bytes});
  bytes.element = [=](int64_t position, double random) {
    const int64_t at = format.has_header() ? position % row_bytes : position % format.bytes;
    auto byte = static_cast<int>(256 * random);
    // The byte 0x7F would be NaN.
    if (format.codes.is_e4m3 && (byte & 0x7F) == 0x7F) --byte;
    for (const Real& real : {format.scale, format.offset})
      if (real.exists() && at == real.position((8 * byte_width(real.dtype)) - 1) / 8)
        byte = moderate(real, byte);
    return static_cast<int8_t>(byte);
  };
  return bytes;
}

// clang-format off
List<Format> invented_formats() {
  using formats::dense;
  return {
    {.name = "one_bit", .values = 64, .bytes = 12, .codes = {.parts = {dense(0, 1, 64)}, .table = {-1, 1}}, .scale = {8, f32}},
    {.name = "seven_bits", .values = 128, .bytes = 117, .codes = {{dense(5, 7, 128)}, 37}, .scale = {1, bf16}, .offset = {3}, .group = 64,
     .group_scales = {.parts = {dense(0, 3, 2)}, .is_signed = true}},
    {.name = "six_bits", .bytes = 26, .codes = {{dense(2, 6, 32)}, 3}, .scale = {0}},
  };
}
// clang-format on

namespace {

/// With these bytes wherever they are not a scale or an offset.
Input extreme_blocks(const Format& format, int64_t row_length) {
  Input bytes = random_blocks(format, 4, row_length);
  bytes.element = [=, usual = bytes.element](int64_t position, double random) -> Literal {
    const int64_t row_bytes = format.row_bytes(row_length);
    const int64_t at = format.has_header() ? position % row_bytes : position % format.bytes;
    for (const Real& real : {format.scale, format.offset})
      if (real.exists() && at >= real.at && at < real.at + byte_width(real.dtype))
        return usual(position, random);
    return std::array{-1, 0, 127, -128}[position / row_bytes];
  };
  return bytes;
}

// clang-format off
Body product(const Format& format) {
  return [=](Tensor x, Tensor rows) { return contract(x, dequantize(rows, format, x.extent(-1).value())); };
}

void add_format_cases(Cases& cases, const Format& format) {
  const int64_t depth = format.has_header() ? 77 : std::max<int64_t>(96, 2 * format.values);
  cases.push_back({named("decode: ", format.name), {random_blocks(format, 37, depth)},
                   [=](Tensor rows) { return dequantize(rows, format, depth); }, exactly});
  cases.push_back({named("quantized: ", format.name), {{f32, {up_to("T", 15), depth}}, random_blocks(format, 37, depth)}, product(format)});
}

Cases with_shapes() {
  const Dim T = up_to("T", 15), M = up_to("M", 170), several = up_to("T", 9, 2);
  const Format q4_0 = formats::q4_0(), q5_0 = formats::q5_0(), q8_0 = formats::q8_0(), q6_k = formats::q6_k(), q4_k = formats::q4_k();
  const auto in_unit = [](int64_t unit) { return [=](int64_t i) { return i / 32 % 5 == unit; }; };
  Cases cases = {
    {"quantized: many rows", {{f32, {M, 64}}, random_blocks(q4_0, 150, 64)}, product(q4_0), {.calls = each_of("M", {1, 2, 5, 6, 7, 71, 72, 73, 145, 170})}},
    {"quantized: one row, a few and many", {{f32, {M, 512}}, random_blocks(q4_0, 512, 512)}, product(q4_0), {.calls = each_of("M", {1, 2, 16, 17})}},
    {"quantized: very deep", {{f32, {T, 4864}}, random_blocks(q6_k, 19, 4864)}, product(q6_k)},
    {"quantized: one input and one output", {{f32, {T, 1}}, random_blocks(formats::int8(), 1, 1)}, product(formats::int8())},
    {"quantized: batches of transposed rows", {{f32, {2, 32, several}}, random_blocks(q5_0, 9, 32)},
     [=](Tensor x, Tensor w) { return matmul(swap_axes(x, 1, 2), swap_axes(dequantize(w, q5_0, 32), 0, 1)); }},
    {"quantized: zero and tiny activations", {spoiled(spoiled(spoiled({f32, {T, 160}}, 0, in_unit(0)), 1e-40, in_unit(1)), 1e-6, in_unit(2)), random_blocks(q8_0, 9, 160)}, product(q8_0)},
    {"not finite and quantized: stays in its row", {spoiled(spoiled({f32, {T, 64}}, not_a_number, [](int64_t i) { return i == 70; }), infinity, [](int64_t i) { return i == 200; }),
      random_blocks(q4_0, 9, 64)}, product(q4_0)},
    {"quantized: siblings of four types", {{f32, {T, 256}}, random_blocks(q4_k, 24, 256), random_blocks(q6_k, 24, 256), random_blocks(q5_0, 7, 256)},
     [=](const Net& n, Tensor x, Tensor gate, Tensor up, Tensor other) {
       const Tensor h = relu(x) * 2;
       return Tensors{contract(h, dequantize(gate, q4_k, 256)) * contract(h, dequantize(up, q6_k, 256)), contract(h, dequantize(other, q5_0, 256)), nn::linear(n, h, 5)}; }},
    {"quantized: a matrix that is also an output", {{f32, {several, 32}}, random_blocks(q4_0, 9, 32)},
     [=](Tensor x, Tensor rows) { const Tensor w = dequantize(rows, q4_0, 32); return Tensors{contract(x, w), w}; }},
    {"quantized: in a scan", {{f32, {several, 3, 32}}, random_blocks(q8_0, 9, 32)},
     [=](Tensor x, Tensor rows) { const Tensor w = dequantize(rows, q8_0, 32);
       return scan({}, {x}, [&](const Tensors&, const Tensors& step) { return Step{{}, {contract(step[0], w)}}; }).outputs; }},
    {"quantized: a tied table", {between({i32, {T}}, 0, 41)}, [](const Net& n, Tensor tokens) {
       n.model.settings().set("quantize", "q4_0");
       const Tensor table = n.parameter("table", {41, 64}, Fill::uniform(33, 61));
       return contract(gather(table, tokens), table); }},
    {"exact activations", {{f32, {T, 256}}, random_blocks(q4_k, 37, 256)},
     [=](const Net& n, Tensor x, Tensor rows) { n.model.keep_activations_exact(); return contract(x, dequantize(rows, q4_k, 256)); }},
    {"blocks along the other axis, and on the left", {{f32, {several, 37}}, random_blocks(q5_0, 37, 64), {f32, {5, 64}}},
     [=](Tensor x, Tensor rows, Tensor y) { const Tensor w = dequantize(rows, q5_0, 64); return Tensors{matmul(x, w), contract(w, y)}; }},
  };
  for (const Format& format : {q4_0, q5_0, q8_0, q6_k, formats::q5_k(), formats::iq4_nl()}) {
    const auto signs = [](int64_t i, double) { return std::array{3, -3, i % 4 < 2 ? 3 : -3}[i / 256]; };
    Input x(f32, {3, 256});
    x.element = signs;
    cases.push_back({named("quantized: the largest sums of ", format.name), {x, extreme_blocks(format, 256)}, product(format)});
  }
  return cases;
}
// clang-format on

} // namespace

Cases quantized_cases() {
  Cases cases = with_shapes();
  for (const Format& format : joined(formats::all(), invented_formats()))
    if (!format.is_per_tensor) add_format_cases(cases, format);
  return cases;
}

} // namespace fh::test
