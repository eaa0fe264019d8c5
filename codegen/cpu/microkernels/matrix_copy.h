// Copies a matrix whose elements may be cheaper to read down its columns than along its rows.
#pragma once

#include "codegen/cpu/kernel.h"

namespace fhc::cpu {

struct MatrixCopy {
  Index rows;
  Index columns;
  DType dtype;
  /// The lanes run along either index.
  function_ref<Val(Index row, Index column, const Lanes&)> read;
  /// The lanes always run along the row.
  function_ref<void(Index row, Index column, Val, const Lanes&)> write;
};

void copy_along_rows(Kernel& kernel, const MatrixCopy& copy);
/// Reads square tiles down their columns, and transposes them in registers.
void copy_transposing(Kernel& kernel, const MatrixCopy& copy);

/// The same for exactly `width` columns, a multiple of the lanes. Each has its own code, so that what `read`
/// does with its number is done at compile time. Rows are written up to a multiple of the lanes.
void copy_transposing_unrolled(Kernel& kernel, const MatrixCopy& copy, int64_t width);

} // namespace fhc::cpu
