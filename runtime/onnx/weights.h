// How a tensor of an ONNX file is shown as one of a checkpoint. A matmul's weight is shown as [N, K], which
// is what `--quantize` and the integer kernels need, although ONNX stores it as [K, N].
#pragma once

#include "runtime/onnx/uses.h"

namespace fh::onnx {

struct Weight {
  enum class Form : uint8_t {
    plain,  ///< keeps its shape. An unsigned type is shown as the signed one of the same bits, and 16 bits as
            ///< i32.
    matrix, ///< is floats, as [N, K]
    int8,   ///< is the format of that name, with scales of 1. Unsigned codes are lowered by 128.
    nibbles ///< is the blocks of a MatMulNBits, with their scales and zero points, as q4_0 or q4_1
  };

  /// Chooses the form by what the graph does with the tensor.
  static Weight of(const TensorProto& tensor, const Uses& uses, const std::string& name);

  /// Whether the view lacks its bytes, which `converted` then gives.
  bool needs_conversion() const { return view.bytes.empty() && source->count() > 0; }
  std::vector<std::byte> converted() const;

  const TensorProto* source = nullptr;
  io::TensorView view = {};
  Form form = Form::plain;
  /// For a matrix, the source's axes are put in this order, and all but the first are merged.
  std::vector<int64_t> order = {};
  const TensorProto* scales = nullptr;
  const TensorProto* zero_points = nullptr;
};

} // namespace fh::onnx
