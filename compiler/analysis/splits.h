// Finds the axes along which one kernel's iteration space can be split into independent tiles.
//
// Split a result into n equal tiles along an axis, and propagate that backward through the ops. One tile of
// the result then needs either one of n tiles of an operand, or any part of it. For example, a tile of a
// matmul's rows needs the same rows of the left operand, and all the weights. A norm can be split between its
// rows, and a convolution between its samples.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Describes how the tiles of a kernel access one of its values.
struct AxisSplit {
  int64_t axis = -1;
  /// Each tile keeps to its own part of the axis if the number of tiles divides this. With 1, any tile may
  /// access any element.
  Dim max_tiles = 1;

  bool is_split() const { return max_tiles != 1; }
};

using Demands = DenseMap<Value, AxisSplit>;

/// Gives the split of an operand that follows from a split of its op's result.
AxisSplit demand_on(mlir::OpOperand& operand, const AxisSplit& result);
/// Extends the splits of some of a body's values to all that they are made of. An op that `may_split` refuses
/// is left whole.
Demands propagate(mlir::Block& body, Demands demands,
                  function_ref<bool(Operation&, const AxisSplit&)> may_split = nullptr);
/// Gives the split that satisfies both.
AxisSplit meet(const AxisSplit& a, const AxisSplit& b);
/// Gives a common divisor of two extents: the greatest, if they are static.
Dim common_divisor(const Dim& a, const Dim& b);
/// Gives the extent of each of `count` tiles, if that is a static number.
std::optional<int64_t> tile_extent(const Dim& extent, const Dim& count);

struct KernelSplit {
  Demands values = Demands();
  Dim max_tiles = 1; ///< This holds for all the kernel's iteration spaces.
};

/// Lists the values whose elements a block iterates over when it computes a tile of the kernel: the left
/// operand and the results of its contractions, and the computed parts of its own results.
SmallVector<Value> iteration_spaces_of(KernelOp kernel);

/// Lists the kernel's splits, from the outermost axis on. Its only heroes may be contractions or a cumulative
/// sum.
SmallVector<KernelSplit, 0> splits_of(KernelOp kernel);

} // namespace fhc
