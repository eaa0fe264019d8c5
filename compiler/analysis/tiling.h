// Epilogue fusion: finds the consumers of a contraction that can be computed from one finished tile of it.
//
// A contraction's result is a matrix of rows by N columns, computed a tile at a time. A value that
// depends on it can be computed along with each tile if its own elements fall into the same tiles.
// That holds for element-wise functions. It survives reshapes and transposes, which only rename the
// axes, so a tiling says which of a value's axes spell the row and which the column.
//
// RoPE goes further: it splits the columns into heads, then slices and joins within each head. An
// element then needs other columns, but only those of its own head. So a tiling also says into how
// many equal groups the columns fall such that nothing crosses between groups. A tile that is a whole
// number of groups wide covers the same fraction of the columns in every value, however many it has.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

struct Tiling {
  Axes rows;    ///< The outermost comes first. Axes of extent 1 are in neither list.
  Axes columns; ///< The outermost comes first.
  Dim hero_columns;
  int64_t groups = 0; ///< This is 0 if no consumer combines columns.

  /// A tile's width, in columns of the contraction, must be a multiple of this.
  int64_t group_width() const { return groups == 0 ? 1 : hero_columns.value() / groups; }
};

using Tilings = DenseMap<Value, Tiling>;

Tiling tiling_of(ContractOp hero);

/// Gives the tiling of `op`'s result, if it has one, from those of its operands that come from the tile.
std::optional<Tiling> tiling_of(Operation* op, function_ref<const Tiling*(Value)> of_operand);

/// Gives the tilings of a kernel's contractions and of all that depends on them. An update has its patch's
/// tiling.
Tilings tilings_in(KernelOp kernel);

} // namespace fhc
