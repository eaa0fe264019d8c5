// Counts a kernel's operations and bytes, whatever code is generated for it. These are the inputs of a
// roofline model, against which its measured time is judged. A 1 x 4096 x 4096 matmul in bf16, for example,
// has 33.6 million operations and about as many bytes.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// A number that depends on the run-time sizes.
struct Amount {
  /// A part's value is `weight` times the least of its bounds.
  struct Part {
    double weight;
    Shape bounds;
  };

  void add(double weight, const Shape& bounds);
  double at(function_ref<int64_t(const Dim&)> evaluate) const;

  SmallVector<Part> parts;
};

/// A multiply-add is two operations, and any element-wise function one. Causal attention counts the keys that
/// are visible. Bytes are those of the operands and results that are touched, each once.
struct Work {
  Amount float_operations;
  Amount int8_operations;
  Amount bytes;
};

Work work_of(KernelOp kernel);

/// Describes a kernel in a few words, such as "matmul T x 896 x (896 + 128 + 128) bf16".
std::string label_of(KernelOp kernel);

} // namespace fhc
