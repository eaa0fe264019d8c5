// INT8 in safetensors: an I8 tensor NAME, with NAME_scale and perhaps NAME_zero_point beside it.
// Its values are (NAME - NAME_zero_point) * NAME_scale. docs/checkpoints.md has the details.
#pragma once

#include "runtime/support/tensor.h"

#include <map>

namespace fh::io {

inline constexpr const char* int8_scale_suffix = "_scale";
inline constexpr const char* int8_zero_point_suffix = "_zero_point";

class Int8Tensors {
public:
  /// Replaces each such set with one tensor, whose type is its format's name and whose bytes are its codes. A
  /// vector is decoded to f32 instead, since formats are only for matrices. The tensors must be sorted by
  /// name, and `file` is for messages.
  void gather(std::vector<TensorView>& tensors, const std::string& file);

  bool holds(const TensorView& tensor) const {
    return numbers_.contains(tensor.name) && tensor.type != "f32";
  }
  /// Some channels of such a tensor, as the rows of its format.
  std::vector<std::byte> rows_of(const TensorView& tensor, size_t first, size_t count) const;

private:
  /// For each matrix, this holds a scale and an offset per channel, or one pair for all channels. For a
  /// vector, it holds the decoded values.
  std::map<std::string, std::vector<float>> numbers_;
};

} // namespace fh::io
