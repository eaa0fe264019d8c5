// Fourier transforms and their windows. A transform is a matmul in f64, so it takes quadratic time.
#include "compiler/import/onnx/call.h"

namespace fh::onnx {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;
constexpr int64_t max_transform_length = 8192;

/// Transforms [..., samples, 1 or 2] into [..., count, 2]. Samples that are lacking from `length` count as
/// zeros.
Tensor transform(const Call& c, const Tensor& signal, int64_t length, const Dim& count, bool is_inverse) {
  require(length > 0 && length <= max_transform_length, "its length must be from 1 to ",
          max_transform_length);
  const Dim samples = min(signal.extent(-2), length);
  const Tensor x = convert(slice(signal, -2, 0, samples), f64);
  const Tensor angles = convert(c.model().range(0, length), f64) *
                        ((is_inverse ? 1 : -1) * full_turn / static_cast<double>(length));
  const Tensor phases = (unsqueeze(c.model().range(0, count), 1) * c.model().range(0, samples)) % length;
  const auto times = [&](int64_t part, const Tensor& table) {
    return contract(at(x, -1, part), gather(table, phases));
  };
  if (x.extent(-1) == 1) return stack({times(0, cos(angles)), times(0, sin(angles))}, -1);
  require(x.extent(-1) == 2, "the last axis of ", signal.type(), " must hold a real or a complex number");
  return stack({times(0, cos(angles)) - times(1, sin(angles)), times(0, sin(angles)) + times(1, cos(angles))},
               -1);
}

Tensor dft(const Call& c) {
  const int64_t axis = c.has(2) ? c.constant(2) : c.integer("axis", c.opset() < 20 ? 1 : -2);
  const bool is_inverse = c.flag("inverse");
  const bool is_one_sided = c.flag("onesided");
  const Tensor x = swap_axes(c[0], axis, -2);
  const int64_t given = x.extent(-2).value();
  const int64_t usual = is_inverse && is_one_sided ? 2 * (given - 1) : given;
  const int64_t length = c.has(1) ? c.constant(1) : usual;
  if (!is_inverse)
    return swap_axes(transform(c, x, length, is_one_sided ? (length / 2) + 1 : length, false), axis, -2);
  if (!is_one_sided) return swap_axes(transform(c, x, length, length, true) / length, axis, -2);
  // Each frequency between the ends also stands for its conjugate.
  const Tensor twice = convert(positions(x, -2), i64) * 2;
  const Tensor copies =
      convert(twice <= length, x.dtype()) + convert((twice > 0) & (twice < length), x.dtype());
  return swap_axes(slice(transform(c, x * copies, length, length, true), -1, 0, 1) / length, axis, -2);
}

Tensor stft(const Call& c) {
  const int64_t length = c.has(3) ? c.constant(3) : (c.has(2) ? c[2].extent(0) : c[0].extent(1)).value();
  const Tensor signal = c[0].rank() == 2 ? unsqueeze(c[0], 2) : c[0];
  const Tensor frames = windows(signal, 1, length, c.constant(1));
  const Tensor weighted = swap_axes(c.has(2) ? frames * c[2] : frames, -1, -2);
  return transform(c, weighted, length, c.flag("onesided", true) ? (length / 2) + 1 : length, false);
}

Value cosine_window(const Call& c, double mean, double first, double second) {
  const int64_t length = c.constant(0);
  const int64_t period = c.flag("periodic", true) ? length : length - 1;
  const Tensor angles = convert(c.model().range(0, length), f64) * (full_turn / static_cast<double>(period));
  return {mean - (first * cos(angles)) + (second * cos(2 * angles)),
          c.element_attribute("output_datatype").value_or(Element::f32)};
}

} // namespace

Definitions spectral_ops() {
  return {
      {"BlackmanWindow", [](const Call& c) { return cosine_window(c, 0.42, 0.5, 0.08); }},
      {"DFT", dft},
      {"HammingWindow", [](const Call& c) { return cosine_window(c, 25.0 / 46, 21.0 / 46, 0); }},
      {"HannWindow", [](const Call& c) { return cosine_window(c, 0.5, 0.5, 0); }},
      {"STFT", stft},
  };
}

} // namespace fh::onnx
