#include "runtime/support/tensor.h"

#include <array>
#include <numeric>

namespace fh::io {
namespace {

struct TypeInfo {
  std::string_view name;
  int64_t bytes;
};

/// In the order of fh_dtype.
constexpr std::array<TypeInfo, 8> types{
    {{"f64", 8}, {"f32", 4}, {"bf16", 2}, {"f16", 2}, {"i8", 1}, {"i32", 4}, {"i64", 8}, {"bool", 1}}};

} // namespace

std::string_view type_name(fh_dtype dtype) { return types.at(dtype).name; }

int64_t element_bytes(fh_dtype dtype) { return types.at(dtype).bytes; }

std::optional<fh_dtype> find_dtype(std::string_view type) {
  for (size_t i = 0; i < types.size(); ++i)
    if (types[i].name == type) return static_cast<fh_dtype>(i);
  return std::nullopt;
}

int64_t element_count(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

bool is_possible(std::span<const int64_t> shape) {
  int64_t room = (int64_t{1} << 56) - 1;
  for (const int64_t extent : shape) {
    if (extent < 0 || extent > room) return false;
    if (extent > 0) room /= extent;
  }
  return true;
}

std::string shape_text(std::span<const int64_t> shape) {
  std::string text = "[";
  for (size_t i = 0; i < shape.size(); ++i) text += (i > 0 ? ", " : "") + std::to_string(shape[i]);
  return text + "]";
}

} // namespace fh::io
