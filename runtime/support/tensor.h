#pragma once

#include "runtime/core/model.h"
#include "runtime/support/mapped_file.h"

#include <optional>
#include <string>
#include <vector>

namespace fh::io {

using Shape = std::vector<int64_t>;

/// A dense row-major tensor whose bytes belong to someone else. They may lie at any alignment.
struct TensorView {
  std::string name;
  /// In lower case: "bf16", a quantized format such as "q4_k", or a type that no model can use, such as
  /// "u16".
  std::string type;
  Shape shape;
  Bytes bytes;
};

std::string_view type_name(fh_dtype dtype);
std::optional<fh_dtype> find_dtype(std::string_view type);
int64_t element_bytes(fh_dtype dtype);

int64_t element_count(std::span<const int64_t> shape);
/// Whether no extent is negative, and those that are not 0 multiply to less than 2^56. Then no count of
/// bits and no stride overflows, even in an empty tensor.
bool is_possible(std::span<const int64_t> shape);
/// Gives a text such as "[576, 1536]".
std::string shape_text(std::span<const int64_t> shape);

} // namespace fh::io
