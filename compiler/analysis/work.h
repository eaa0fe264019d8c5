// What a kernel has to do, whatever code is generated for it: the yardstick for its measured time.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// A number that depends on the run-time sizes.
struct Amount {
  /// `weight` times the least of the bounds.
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

/// "matmul T x 896 x (896 + 128 + 128) bf16"
std::string label_of(KernelOp kernel);

} // namespace fhc
