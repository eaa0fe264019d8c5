// The ways in which a kernel's work falls into pieces.
//
// Cut a result into n equal pieces along an axis. Going back through the ops, one piece of it then needs one
// of n pieces of an operand, or else may need any part of that. So a matmul's rows follow its left operand's
// and need all of its weights; a norm can be cut between its rows, and a convolution between its samples.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// How the pieces of a kernel touch one of its values.
struct AxisSplit {
  int64_t axis = -1;
  /// They keep to their own pieces along the axis if their number divides this. With 1 they go anywhere.
  Dim max_tiles = 1;

  bool is_split() const { return max_tiles != 1; }
};

/// What holds for both.
AxisSplit meet(const AxisSplit& a, const AxisSplit& b);
/// A large extent that divides both.
Dim common_divisor(const Dim& a, const Dim& b);
/// The length of each of `count` pieces, if that is a fixed number.
std::optional<int64_t> tile_extent(const Dim& extent, const Dim& count);

struct KernelSplit {
  DenseMap<Value, AxisSplit> values = DenseMap<Value, AxisSplit>();
  Dim max_tiles = 1; ///< of all the kernel's spaces
};

/// The values over whose elements a block goes when it computes a piece of the kernel: the left operand and
/// the results of its heroes, and what is computed of its own results.
SmallVector<Value> iteration_spaces_of(KernelOp kernel);

/// From the outermost axis on. The kernel has no hero but contractions, or a cumulative sum.
SmallVector<KernelSplit, 0> splits_of(KernelOp kernel);

} // namespace fhc
