// A value of an ONNX graph, as a tensor of the DSL.
//
// The DSL has no unsigned types and none of 16-bit integers. Such a value is held in a wider signed type, and
// wrapped after arithmetic. Only u64 has none, and is held as the bits of an i64.
#pragma once

#include "runtime/onnx/protos.h"

#include <fh/model/model.h>

namespace fh::onnx {

/// A weight that the integer kernels can multiply. As [N, K], it is (matrix - zero) * scale.
struct QuantizedWeight {
  Tensor matrix = {};
  Tensor zero = {};  ///< is one number or one for each row, or is not set
  Tensor scale = {}; ///< likewise
};

struct Value {
  Value() = default;
  /// Without an element type, an op's result is boolean or else has the type of its first input.
  Value(const Tensor& tensor, Element element = Element::undefined) : tensor(tensor), element(element) {}

  Tensor tensor;
  Element element = Element::undefined;
  QuantizedWeight quantized = {};
  Tensor stored = {}; ///< is set if the value lies in memory in a narrower type
};
using Values = List<Value>;

/// Gives the type that holds the value. Throws if fhc has none.
DType held_as(Element element);
/// Gives the type in which it lies in a weight, an input or an output.
DType stored_as(Element element);
Element element_of(DType dtype);
Value from_stored(const Tensor& stored, Element element);
/// `numbers` has one number for all the elements, or one for each.
Tensor literal_tensor(Model& model, const std::vector<Literal>& numbers, const Type& type);

/// Brings the result of integer arithmetic back into the range of its type.
Tensor wrapped(const Tensor& x, Element element);
/// Maps u64 to i64 in the same order, and back. Any other type stays as it is.
Tensor ordered(const Tensor& x, Element element);
/// The result has yet to be converted to the type that holds it.
Value cast(const Value& x, Element to);

// ONNX has the channels second, and the DSL's convolutions have them last. A convolution's result is
// therefore a transpose, which the ops that follow look through. So a chain of them moves no data.
Tensor channels_last(const Tensor& x);
Tensor channels_second(const Tensor& x);

/// Lets an op work with the channels last if its operands have them so, and otherwise changes nothing.
class Layout {
public:
  Layout() = default;
  explicit Layout(const Tensor& x);
  static Layout common_to(const Values& operands);

  /// The operand may have fewer axes, as in broadcasting.
  Tensor enter(const Tensor& operand) const;
  Tensor leave(const Tensor& result) const { return rank_ == 0 ? result : channels_second(result); }
  /// Gives the place of an axis, which must not be negative, in an operand that has entered.
  int64_t axis(int64_t axis) const;

private:
  int64_t rank_ = 0; ///< is 0 unless the channels are last
};

Tensor convert_in_layout(const Tensor& x, DType dtype);

} // namespace fh::onnx
