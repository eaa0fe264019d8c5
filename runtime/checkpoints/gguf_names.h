// Where a model's parameters lie in a GGUF file, and in which order their rows do.
#pragma once

#include "runtime/support/tensor.h"

#include <map>

namespace fh::io {

struct GgufName {
  std::string name;
  /// If not 0, the file interleaves the halves of each run of so many rows: 0, 4, 1, 5, 2, 6, 3, 7.
  int64_t paired_rows = 0;
};

/// The keys are the model's own names for the parameters.
using GgufNames = std::map<std::string, GgufName, std::less<>>;

enum class RowOrder : uint8_t { model, gguf };

/// The tensor's bytes, from the other order into `to`. Rows move whole, so they may be of any type.
std::vector<std::byte> reorder_rows(const TensorView& tensor, int64_t paired_rows, RowOrder to);

} // namespace fh::io
