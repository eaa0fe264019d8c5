// A kernel's tensors, as the generators of every back end read and write them.
#pragma once

#include "codegen/common/elements.h"

namespace fhc {

class Kernel {
public:
  /// `tensors` has a pointer for each argument and then each result.
  Kernel(KernelOp op, Builder& builder, mlir::ValueRange tensors, int64_t reduction_lanes);
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  Buffer argument(Value tensor);
  /// The memory of a yielded value.
  Buffer result(Value yielded);

  /// What has to be computed to store `yielded`: for an update only the patch.
  static Value computed_part(Value yielded);
  /// Stores elements of that part.
  void store(Value yielded, const Coordinates& coordinates, Val value, const Lanes& lanes);
  /// Computes elements of that part, and stores them.
  void produce(Value yielded, const Coordinates& coordinates, const Lanes& lanes);

  /// Computes and stores the elements of every result of a kernel without a hero. The coordinates are those
  /// of `loop_root`.
  void produce_all(const Coordinates& coordinates, const Lanes& lanes);

  /// The axis along which `tensor` is cheapest to read, if any is.
  std::optional<int64_t> adjacent_axis(Value tensor) const;

  KernelOp op;
  Builder& code;
  IndexBuilder indices;
  Elements elements;

protected:
  ~Kernel() = default;

private:
  mlir::ValueRange tensors_;
  DenseMap<Value, int64_t> adjacent_axes_;
};

struct Reductions {
  bool along_rows = false;
  int64_t largest_input = 0;
};

Reductions find_reductions(KernelOp kernel);
/// Gives the reductions from which a value of a kernel is computed.
SmallVector<ReduceOp> reductions_under(Value value);

/// Gives the value whose shape is the iteration space of a kernel without a hero. A reshape's operand lies in
/// memory as its result does, and has the more telling axes.
Value loop_root(KernelOp kernel);

} // namespace fhc
