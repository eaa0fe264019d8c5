// The type of a tensor: its element type and its shape.
#pragma once

#include "fh/core/dim.h"

#include <array>
#include <optional>

namespace fh {

enum class DType : uint8_t { f64, f32, bf16, f16, i8, i32, i64, boolean };
using enum DType;

inline constexpr std::array<std::string_view, 8> dtype_names = {"f64", "f32", "bf16", "f16",
                                                                "i8",  "i32", "i64",  "bool"};

constexpr std::string_view name(DType dtype) { return dtype_names[static_cast<size_t>(dtype)]; }

constexpr std::optional<DType> dtype_named(std::string_view name) {
  for (size_t i = 0; i < dtype_names.size(); ++i)
    if (dtype_names[i] == name) return static_cast<DType>(i);
  return std::nullopt;
}

constexpr int64_t byte_width(DType dtype) {
  constexpr std::array<int64_t, 8> widths = {8, 4, 2, 2, 1, 4, 8, 1};
  return widths[static_cast<size_t>(dtype)];
}

constexpr bool is_float(DType dtype) { return dtype <= f16; }
constexpr bool is_integer(DType dtype) { return dtype >= i8 && dtype <= i64; }

/// Sums and products are accumulated in this type, which is never a 16-bit float.
constexpr DType widened(DType dtype) { return dtype == bf16 || dtype == f16 ? f32 : dtype; }

constexpr Text& operator<<(Text& out, DType dtype) { return out << name(dtype); }

using Shape = List<Dim>;
using Axes = List<int64_t>;

/// The axes [begin, end) of a shape.
constexpr Shape subshape(const Shape& shape, int64_t begin, int64_t end) {
  return {shape.begin() + begin, shape.begin() + end};
}

constexpr Dim element_count(const Shape& shape) {
  Dim count = 1;
  for (const Dim& extent : shape) count = count * extent;
  return count;
}

struct Type {
  DType dtype = f32;
  Shape shape;

  constexpr int64_t rank() const { return std::ssize(shape); }

  /// Negative axes count from the end.
  constexpr int64_t axis(int64_t axis, Site site = Site::current()) const {
    require_at(site, axis >= -rank() && axis < rank(), *this, " has no axis ", axis);
    return axis < 0 ? axis + rank() : axis;
  }
  constexpr const Dim& extent(int64_t which, Site site = Site::current()) const {
    return shape[axis(which, site)];
  }

  constexpr Type with_extent(int64_t which, const Dim& extent, Site site = Site::current()) const {
    Type result = *this;
    result.shape[axis(which, site)] = extent;
    return result;
  }

  /// A dense tensor of this type needs this much memory when every size is at its upper bound.
  constexpr int64_t max_bytes() const {
    Dim bytes = byte_width(dtype);
    for (const Dim& extent : shape) bytes = bytes * std::max<int64_t>(extent.max(), 0);
    return bytes.constant();
  }

  constexpr Text spelling(bool with_bounds) const {
    List<Text> extents;
    for (const Dim& extent : shape) extents.push_back(extent.spelling(with_bounds));
    return text(dtype, extents);
  }

  [[gnu::always_inline]] friend constexpr bool operator==(const Type&, const Type&) = default;
  friend constexpr Text& operator<<(Text& out, const Type& type) { return out << type.spelling(false); }
};

} // namespace fh
