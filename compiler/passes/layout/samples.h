// Finds the ops that treat the samples of a batch one by one.
//
// A batch is a run-time size, so types show the axis that holds it. That axis may be merged with others, as
// in [batch * steps] or [steps * batch]; so each value also has a stride, by which the axis goes to the next
// sample.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

class Samples {
public:
  enum class Role : uint8_t {
    none,     ///< it meets no sample
    separate, ///< each sample of its results depends on that sample alone
    summed,   ///< its result is a sum over the samples
    mixed,    ///< it combines samples in any other way
  };

  Samples(mlir::Block& entry, fh::Symbol batch);

  Role role_of(Operation* op) const { return roles_.at(op); }

  /// The samples lie along `axis`, which is a merged [outer, batch, stride].
  struct Layout {
    int64_t axis;
    int64_t outer;
    int64_t stride;
  };
  std::optional<Layout> layout_of(Value value) const;

  const fh::Symbol batch;

private:
  bool mentions_batch(const Dim& dim) const;
  bool is_regular(Value value) const;
  bool lies_along(Value value, int64_t axis) const;

  Role classify(Operation* op);
  Role by_axes(Operation* op) const;
  Role of_reshape(ReshapeOp op);
  Role of_scan(ScanOp op);

  DenseMap<Operation*, Role> roles_;
  DenseMap<Value, int64_t> strides_; ///< where it is missing, the batch is outermost
};

} // namespace fhc
