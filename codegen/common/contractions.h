// The contractions of a kernel, which share their left operand, and how its results follow from their tiles.
#pragma once

#include "codegen/common/kernel.h"
#include "compiler/analysis/tiling.h"

namespace fhc {

/// The contractions of one width. Their columns are computed side by side, since consumers may combine them.
struct SiblingSet {
  Dim columns;
  int64_t group_width = 1;   ///< a block's columns must be a multiple of this
  int64_t block_columns = 0; ///< for the back end to choose
  SmallVector<ContractOp> heroes;
};

class Contractions {
public:
  explicit Contractions(KernelOp kernel);

  Dim row_count() const { return element_count(row_shape); }
  Dim batch_count() const { return element_count(batch_shape); }
  const Dim& k_extent() const { return shape_of(left).back(); }

  /// The yielded values that the sibling set's tiles determine.
  SmallVector<Value> results_of(const SiblingSet& sibling_set) const;
  /// A value may have more or fewer columns in each group than its contractions have.
  Dim own_columns(Value yielded) const;
  Index own_columns(Value yielded, const SiblingSet& sibling_set, const Index& hero_columns) const;
  /// Gives coordinates in the yielded value's computed part. `row` counts through all batches, and `column`
  /// counts the value's own columns.
  Coordinates coordinates(IndexBuilder& indices, Value yielded, const Index& row, const Index& column) const;
  /// The row, through all batches, of an element of a contraction.
  Index row_of(IndexBuilder& indices, const Coordinates& coordinates) const;

  Value left;
  DType dtype;
  bool is_quantized;   ///< the left operand is quantized to int8
  bool has_row_scales; ///< with one scale for each row
  bool may_round;      ///< the compute type allows shorter floats
  /// This is the number of experts if the rows should be sorted by expert, and otherwise 0. Sorting pays if
  /// each matrix of the batch meets one row, and there can be more rows than experts.
  int64_t sorted_experts = 0;
  Shape batch_shape;
  Shape row_shape;
  SmallVector<SiblingSet> sibling_sets;

private:
  SiblingSet& sibling_set_of(const Dim& columns);

  SmallVector<Value> yielded_;
  Tilings tilings_;
};

/// Gives the place of a batch's right operand among the matrices in its buffer. For a mixture of experts that
/// is the chosen one.
Index matrix_number(Kernel& kernel, ContractOp op, const Coordinates& batch);

} // namespace fhc
