// The loops over a tensor's elements, for a kernel that has the grid and for one that a block runs on a
// piece.
#pragma once

#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

inline constexpr int64_t loop_threads = 256;

/// The box within a tensor that the blocks of a frame go over.
struct Tile {
  Coordinates origin;
  Shape shape;
  bool is_for_one_block = true;

  /// For the whole grid.
  static Tile whole(Value tensor) { return {Coordinates(shape_of(tensor).size()), shape_of(tensor), false}; }
  /// In the tensor, of the piece's element of this number.
  Coordinates at(IndexBuilder& indices, const Index& number) const;
  /// The threads that must have work for no multiprocessor to stand idle.
  int64_t ample_threads() const;
};

using ElementBody = function_ref<void(const Coordinates&, const Lanes&)>;

/// Runs `body` once for each element of a piece of `values`, which have one shape. It shares out the elements
/// so that threads can work together on the reductions that `body` needs to compute those values.
void for_each_element(Kernel& kernel, ArrayRef<Value> values, const Tile& tile, ElementBody body);

/// The same for values that are element-wise functions of `reductions`, which each have a team of threads.
void for_each_reduced(Kernel& kernel, ArrayRef<Value> values, ArrayRef<ReduceOp> reductions, const Tile& tile,
                      ElementBody body);

/// The piece is of `loop_root`.
void emit_loop(Kernel& kernel, const Tile& tile);
void emit_cumsum(Kernel& kernel, CumsumOp op, const Tile& tile);

/// Whether it runs along the axis that is innermost in its operand.
bool is_along_rows(ReduceOp op);
/// The elements that a thread takes at a time.
int64_t lanes_in(const Tile& tile, const Shape& whole);

} // namespace fhc::cuda
