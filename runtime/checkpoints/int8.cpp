#include "runtime/checkpoints/int8.h"

#include "fh/formats/formats.h"
#include "runtime/checkpoints/safetensors.h"
#include "runtime/support/reals.h"

#include <cmath>
#include <cstring>
#include <set>

namespace fh::io {
namespace {

[[noreturn]] void reject(const std::string& file, const TensorView& tensor, const std::string& problem) {
  throw std::runtime_error(file + ": tensor '" + tensor.name + "' " + problem);
}

bool is_per_channel(const Shape& numbers, const Shape& codes) {
  return codes.size() >= 2 && !numbers.empty() && numbers[0] == codes[0] &&
         element_count(numbers) == codes[0];
}

std::vector<float> read_scales(const TensorView& scales, const TensorView& codes, const std::string& file) {
  const std::optional<fh_dtype> dtype = find_dtype(scales.type);
  if (!dtype || !is_real(*dtype)) reject(file, scales, "is " + scales.type + ", but scales must be floats");
  if (element_count(scales.shape) != 1 && !is_per_channel(scales.shape, codes.shape))
    reject(file, scales,
           "has the shape " + shape_text(scales.shape) + ", but '" + codes.name + "' is " +
               shape_text(codes.shape) + " and takes one scale, or one for each channel of its first axis");
  std::vector<float> values(element_count(scales.shape));
  convert_reals(scales.bytes, *dtype, std::as_writable_bytes(std::span(values)), FH_F32);
  if (!std::ranges::all_of(values, [](float scale) { return std::isfinite(scale); }))
    reject(file, scales, "holds NaN or infinity");
  return values;
}

/// Zero points may be wider than the codes, because PyTorch saves them as i32 or i64.
std::vector<float> read_zero_points(const TensorView& points, const TensorView& scales,
                                    const std::string& file) {
  if (points.type != "i8" && points.type != "i32" && points.type != "i64")
    reject(file, points, "is " + points.type + ", but zero points must be i8, i32 or i64");
  if (element_count(points.shape) != element_count(scales.shape))
    reject(file, points,
           "has the shape " + shape_text(points.shape) + ", but its scales have " + shape_text(scales.shape));
  const size_t width = element_bytes(*find_dtype(points.type)), spare_bits = 64 - 8 * width;
  std::vector<float> values;
  for (size_t at = 0; at < points.bytes.size(); at += width) {
    int64_t point = 0;
    std::memcpy(&point, &points.bytes[at], width);
    point = point << spare_bits >> spare_bits;
    if (point < INT8_MIN || point > INT8_MAX)
      reject(file, points, "holds " + std::to_string(point) + ", which is not in [-128, 127]");
    values.push_back(static_cast<float>(point));
  }
  return values;
}

} // namespace

void Int8Tensors::gather(std::vector<TensorView>& tensors, const std::string& file) {
  std::set<std::string> absorbed;
  for (TensorView& tensor : tensors) {
    const TensorView* scale_tensor = find_tensor(tensors, tensor.name + int8_scale_suffix);
    if (tensor.type != "i8" || tensor.bytes.empty() || scale_tensor == nullptr) continue;
    const TensorView* point_tensor = find_tensor(tensors, tensor.name + int8_zero_point_suffix);
    const std::vector<float> scales = read_scales(*scale_tensor, tensor, file);
    const std::vector<float> points = point_tensor != nullptr
                                          ? read_zero_points(*point_tensor, *scale_tensor, file)
                                          : std::vector<float>(scales.size());
    absorbed.insert({tensor.name + int8_scale_suffix, tensor.name + int8_zero_point_suffix});

    std::vector<float>& numbers = numbers_[tensor.name];
    if (tensor.shape.size() < 2) {
      for (const std::byte code : tensor.bytes)
        numbers.push_back((static_cast<float>(static_cast<int8_t>(code)) - points[0]) * scales[0]);
      tensor.type = "f32";
      tensor.bytes = std::as_bytes(std::span(numbers));
      continue;
    }
    for (size_t i = 0; i < scales.size(); ++i)
      numbers.insert(numbers.end(), {scales[i], -scales[i] * points[i]});
    const formats::Int8 kind{.is_asymmetric = point_tensor != nullptr,
                             .is_per_tensor = !is_per_channel(scale_tensor->shape, tensor.shape)};
    tensor.type = formats::int8(kind).name.view();
  }
  std::erase_if(tensors, [&](const TensorView& tensor) { return absorbed.contains(tensor.name); });
}

std::vector<std::byte> Int8Tensors::rows_of(const TensorView& tensor, size_t first, size_t count) const {
  const Format& format = *formats::named(tensor.type);
  const std::vector<float>& numbers = numbers_.at(tensor.name);
  const int64_t length = format.row_length(tensor.shape), row_bytes = format.row_bytes(length);
  std::vector<std::byte> rows(count * row_bytes);
  for (size_t row = first; row < first + count; ++row) {
    std::byte* const header = &rows[(row - first) * row_bytes];
    std::memcpy(header, &numbers[format.is_per_tensor ? 0 : 2 * row], format.header_bytes);
    std::memcpy(header + format.header_bytes, &tensor.bytes[row * length], length);
  }
  return rows;
}

} // namespace fh::io
